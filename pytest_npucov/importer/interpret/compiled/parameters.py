"""Follows weights into `stream` resources: from parameter files, and from the dump's own data."""

from collections.abc import Iterator, Sequence

from pytest_npucov.graph.kernel import Buffer
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.interpret.compiled import resources, runtime
from pytest_npucov.importer.interpret.constants import name_of
from pytest_npucov.importer.interpret.memory import Place, Resource
from pytest_npucov.importer.interpret.values import Names
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.facts import Facts, tensor_of
from pytest_npucov.importer.toolkit.literals import number_of
from pytest_npucov.importer.toolkit.printed import operands
from pytest_npucov.importer.toolkit.printed.operands import Order
from pytest_npucov.mlir.ir import Op, label_text
from pytest_npucov.mlir.syntax import Group, Label, Node, Shaped, String, items_of

_SOURCE = Order("source start")
_FILE = Order("source start", "source _ start")
_FILE_READ = Order("source start target offset size", "source start target _ offset size")


def _weight(walker: Walker, tensor: Tensor, name: str) -> Buffer:
    buffer = walker.weight(tensor, name)
    walker.preloaded.append(buffer)
    return buffer


def _parameters(walker: Walker, op: Op, names: Names) -> None:
    """Load parameters, each into a new resource or else into a range of a given one."""
    site, given = walker.site(op, names), walker.operands(op, names)
    results = []
    for key, start, size, target, offset in walker.once(operands.parameters, op):
        if isinstance(key, Label):
            name = label_text(op.labels[key.index])
        else:
            name = key.text if isinstance(key, String) else str(site.const(key) or "")
        if target is None or offset is None:
            results.append(resources.allocated(walker, "constant", site.integer(size)))
            place = results[-1].place
        else:
            results = [given[target]][: op.form.result_count - 1]
            place = resources.shifted(given[target], given[offset])
        if place and not walker.rehearsing:
            is_new = name not in walker.weights
            tensor = Tensor((site.integer(size),), "i8")
            if is_new or not site.integer(start):
                buffer = _weight(walker, tensor, name)
            else:  # another part of the same parameter
                buffer = _weight(walker, tensor, "")
                buffer.name, is_new = name, True
            if is_new:
                walker.untyped.add(buffer)
            place.write(tensor.bytes, buffer)
            if not walker.load_time:  # a model has thousands, and no figure counts those
                runtime.request(walker, op, "parameter", tensor.bytes, buffer)
    walker.define(op, names, results)


def _typed_values(items: Sequence[Node]) -> Iterator[tuple[Node, Shaped]]:
    """Yield each `value : type` among these items, those inside a `#util.composite` included."""
    for at, item in enumerate(items):
        type_ = items[at + 2] if items[at + 1 : at + 2] == (":",) and at + 2 < len(items) else None
        is_composite = isinstance(item, Group) and item.name == "#util.composite"
        if isinstance(item, Group) and (is_composite or (not item.name and item.bracket != "(")):
            yield from _typed_values(item.items)
        elif isinstance(type_, Shaped) and not isinstance(item, str) and not items_of(item, "("):
            yield item, type_


def _data(walker: Walker, op: Op, content: Node, tensor: Tensor) -> Buffer:
    """Return the buffer for data that the dump holds. One number throughout is no weight."""
    name, number = name_of(op, content), number_of(content, tensor.dtype)
    if name or number is None or (isinstance(number, tuple) and tensor.is_float):
        return _weight(walker, tensor, name)
    return Buffer(
        tensor, "constant", number=float(number) if isinstance(number, int | float) else None
    )


def _constant(walker: Walker, op: Op, names: Names) -> None:
    """Lay out the tensors of a constant one after another. A vector between them is padding."""
    text = op.form.attributes.get("value", op.form.items[-1] if op.form.items else None)
    if isinstance(text, Label | String):  # such as the name of a parameter
        name = text.text if isinstance(text, String) else label_text(op.labels[text.index])
        walker.define(op, names, [walker.value(Facts(None, name))])
        return
    place, size = Place(Resource("constant")), 0
    for content, type_ in () if walker.rehearsing else _typed_values(op.form.items):
        tensor = tensor_of(type_) or Tensor(None, "?")
        if type_.name == "tensor":
            place.shifted(size).write(tensor.bytes, _data(walker, op, content, tensor))
        size += tensor.bytes or 0
    place.memory.size = size or None
    walker.define(op, names, [resources.at(walker, place)])


def _constants(walker: Walker, op: Op, names: Names) -> None:
    """Give each constant of a list a resource of its own."""
    results = []
    for content, type_ in () if walker.rehearsing else _typed_values(op.form.items):
        tensor = tensor_of(type_) or Tensor(None, "?")
        place = Place(Resource("constant", tensor.bytes))
        place.write(tensor.bytes, _data(walker, op, content, tensor))
        results.append(resources.at(walker, place))
    walker.define(op, names, results[: op.form.result_count])


def _source(walker: Walker, order: Order, op: Op, names: Names) -> Place:
    given = walker.named(order, op, names)
    return resources.shifted(given["source"], given["start"]) or Place(Resource("constant"))


def _mapped(walker: Walker, op: Op, names: Names) -> None:
    """Use constant data where it lies. The first result tells whether that worked."""
    place = _source(walker, _SOURCE, op, names)
    walker.define(op, names, [walker.unknown, resources.at(walker, place)])


def _file(walker: Walker, op: Op, names: Names) -> None:
    walker.define(op, names, [resources.at(walker, _source(walker, _FILE, op, names))])


def _read_file(walker: Walker, op: Op, names: Names) -> None:
    given = walker.named(_FILE_READ, op, names)
    if target := resources.shifted(given["target"], given["offset"]):
        _source(walker, _FILE_READ, op, names).copy_to(target, given["size"].integer)
    walker.define(op, names)


HANDLERS: dict[str, Handler] = {
    **{
        f"stream.{phase}parameter.{way}": _parameters
        for phase in ("", "cmd.", "async.", "tensor.")
        for way in ("load", "gather", "read")
    },
    **dict.fromkeys(
        ["util.buffer.constant", "stream.tensor.constant", "stream.async.constant"], _constant
    ),
    "stream.resource.constants": _constants,
    "stream.resource.try_map": _mapped,
    "stream.file.constant": _file,
    "stream.file.read": _read_file,
}
