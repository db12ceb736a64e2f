"""External kernels: dispatches and calls of code that the compiler did not generate.

A `[[dialect]]` table describes such a kernel by its op and its tensors. Later levels have neither:
the op becomes a `stream.cmd.dispatch`, say, and its operands become ranges of bytes. So the op is
looked up in an earlier dump of the model, by its symbol and its sizes, and that op is walked in
its place, on this level's buffers.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from msgspec.structs import replace

from pytest_npucov.graph.kernel import Buffer
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.importer import registry
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.dialects.declared.rules import rule_by
from pytest_npucov.importer.interpret import calls
from pytest_npucov.importer.interpret.compiled import dispatches, resources
from pytest_npucov.importer.interpret.compiled.bodies import body_of
from pytest_npucov.importer.interpret.values import External, Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.facts import Facts
from pytest_npucov.importer.toolkit.printed import operands
from pytest_npucov.importer.toolkit.printed.affinities import running_device
from pytest_npucov.importer.toolkit.site import Declined, Rule, Site
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import String, items_of

_ON_TENSORS = ("func.call", "util.call", "flow.call", "flow.dispatch", "hal.dispatch.extern")
_ON_RESOURCES = (
    *("stream.tensor.dispatch", "stream.async.dispatch", "stream.cmd.dispatch"),
    *("stream.async.call", "stream.cmd.call"),
)
_UNDESCRIBED = (
    "it runs a kernel whose body is not in the dump; describe it as an earlier dump has it,"
    " and keep that dump beside this one"
)


class _Operand(NamedTuple):
    """A tensor, a buffer view or a range of a resource that an external kernel is given."""

    value: Value
    size: int | None
    is_read: bool = True
    is_written: bool = False


def followed(dialect: Dialect, handler: Handler, first: Op) -> Handler:
    """Return the handler, made to find external kernels if ops of this form can run one."""
    is_stream = first.name in _ON_RESOURCES
    if not is_stream and first.name not in _ON_TENSORS:
        return handler
    rule = rule_by(dialect, first.form.name)
    may_be_described = any(map(dialect.knows, _ON_TENSORS))

    def follow(walker: Walker, op: Op, names: Names) -> None:
        if walker.rehearsing or walker.body:
            handler(walker, op, names)
            return
        site = walker.site(op, names) if rule else None
        is_described = rule and site and _describes(rule, site)
        if is_described and site and not is_stream and _is_typed(walker, site):
            weights = _weight_names(walker.operands(op, names))
            walker.externals.append(External(op, site.operands, site.results, weights))
            handler(walker, op, names)
        elif may_be_described and _walk_earlier_op(walker, op, names):
            return
        elif is_stream and not is_described and calls.callee(walker, op) is None:
            _walk_undescribed(walker, op, names)
        else:
            handler(walker, op, names)

    return follow if is_stream or may_be_described else handler


def _describes(rule: Rule, site: Site) -> bool:
    try:
        registry.apply(rule, site)
    except Declined:
        return False
    return True


def _is_typed(walker: Walker, site: Site) -> bool:
    """Return whether an op takes tensors, and not the buffer views that stand for them."""
    words = [node for item in site.op.form.items for node in items_of(item, "(") or (item,)]
    return "!hal.buffer_view" not in words and not walker.once(resources.lifetime_of, site.op)


def _weight_names(values: Sequence[Value]) -> frozenset[str]:
    held = [extent.buffer for v in values if v.place for extent in v.place.read(None)]
    buffers = [*held, *(buffer for value in values for buffer in value.buffers)]
    return frozenset(buffer.name for buffer in buffers if buffer.role == "weight")


def _given(walker: Walker, op: Op, names: Names) -> list[_Operand]:
    """Return the data that an op is given. At `stream.cmd`, its results' places come last."""
    values = walker.operands(op, names)
    is_bound = op.name == "stream.cmd.dispatch"
    if is_bound and (function := calls.callee(walker, op)):  # its bindings may have been merged
        passed = dispatches.bound_arguments(walker, op, names, function)
        _, given = body_of(walker, function, passed)
        return [_Operand(value, port.tensor.bytes) for port, value in given.items()]
    found = []
    for argument in walker.once(operands.bindings if is_bound else operands.arguments, op):
        value = resources.ranged(values, argument)
        tensor = value.facts.tensor
        size = (
            tensor and tensor.bytes if argument.length is None else values[argument.length].integer
        )
        if tensor or value.place or value.buffers:
            found.append(_Operand(value, size, argument.access != 2, argument.access > 1))
    return found


def _symbols(op: Op) -> list[str]:
    """Return the names in an op's reference to its kernel, which ends with the function's."""
    written = [op.form.attributes.get("export_name"), op.form.attributes.get("export")]
    texts = [node.text for node in (*written, *op.form.items[:1]) if isinstance(node, String)]
    return texts or [name for name in op.symbols if name != running_device(op)]


def _layout(external: External) -> tuple[list[int], list[int | None]]:
    """Return the positions of an op's tensor operands, and which of those each result updates."""
    op = external.op
    taken = [each.value for each in operands.arguments(op) if external.facts[each.value].tensor]
    names = [op.operands[at] for at in taken]
    tied = [None if at is None else op.operands[at] for at in operands.ties(op)]
    return taken, [names.index(name) if name in names else None for name in tied]


def _fits(external: External, given: Sequence[_Operand], has_results: bool) -> bool:
    taken, ties = _layout(external)
    tensors = [external.facts[at].tensor for at in taken]
    if not has_results:
        tensors += [t for t, tie in zip(external.results, ties, strict=True) if tie is None]
    sizes = [tensor and tensor.bytes for tensor in tensors]
    return len(sizes) == len(given) and all(
        None in (size, each.size) or size == each.size
        for size, each in zip(sizes, given, strict=True)
    )


def _earlier_op(walker: Walker, op: Op, names: Names) -> tuple[External, list[_Operand]] | None:
    """Find the op of an earlier dump. Of several that fit, one with the same weights is taken."""
    if op.name.endswith("call") and calls.callee(walker, op):
        return None
    symbols = set(_symbols(op))
    alike = [each for each in walker.earlier() if symbols.intersection(_symbols(each.op)[-1:])]
    if not alike:
        return None
    given = _given(walker, op, names)
    fitting = [each for each in alike if _fits(each, given, not op.name.startswith("stream.cmd."))]
    weights = _weight_names([each.value for each in given])

    def likeness(each: External) -> tuple[bool, ...]:
        return symbols >= set(_symbols(each.op)), each.weights == weights, each not in walker.found

    return (max(fitting, key=likeness), given) if fitting else None


def _walk_earlier_op(walker: Walker, op: Op, names: Names) -> bool:
    """Walk the described op that this one was made from. Return whether there is one."""
    found = _earlier_op(walker, op, names)
    if found is None:
        return False
    (external, given), old = found, found[0].op
    taken, ties = _layout(external)
    walker.found.add(external)
    inner = dict(zip(old.operands, map(walker.value, external.facts), strict=True))
    with dispatches.launched(walker, op) if op.name in _ON_RESOURCES else nullcontext():
        for at, operand in zip(taken, given, strict=False):
            value = inner[old.operands[at]]
            value.buffer = _buffer(walker, op, operand.value, value.facts.tensor)
            value.device = operand.value.device
        walker.run([replace(old, line=op.line, regions=())], inner)
    places, results = iter(given[len(taken) :]), []
    for name, tie in zip(old.results, ties, strict=True):
        result = inner[name]
        if tie is not None and result.buffer is None:  # its description writes into the operand
            result = inner[old.operands[taken[tie]]]
        home = next(places, None) if tie is None else given[tie]
        results.append(_stored(walker, op, result, home))
    walker.define(op, names, results[: op.form.result_count])
    return True


def _buffer(walker: Walker, op: Op, value: Value, tensor: Tensor | None) -> Buffer | None:
    if value.place is None or tensor is None:
        return next(iter(value.buffers), None)
    return dispatches.joined(walker, op, tensor, resources.read(walker, value.place, tensor))


def _stored(walker: Walker, op: Op, result: Value, home: _Operand | None) -> Value:
    """Put a result where the op says, and return it as the op does: a tensor or a resource."""
    if op.name not in _ON_RESOURCES or result.buffer is None:
        return result
    resource = home.value if home else resources.allocated(walker)
    resource = resources.updatable(resource) if op.results else resource
    if resource.place:
        resource.place.write(result.buffer.tensor.bytes, result.buffer)
    return resource


def _walk_undescribed(walker: Walker, op: Op, names: Names) -> None:
    """Emit an uncosted kernel that still joins what it reads to what it writes."""
    given = _given(walker, op, names)
    inputs = [
        piece.buffer
        for value, size, is_read, _ in given
        if is_read
        for piece in resources.read(walker, value.place, Tensor((size,), "i8"), is_typed=False)
    ]
    homes = [*(each for each in given if each.is_written), *[None] * op.form.result_count]
    tensors = tuple([Tensor((home and home.size,), "i8") for home in homes])
    seen = tuple([buffer.tensor for buffer in inputs])
    work = Work("unknown", seen, tensors, "?", detail=op.name, uncosted=_UNDESCRIBED)
    outputs = walker.emit(work, op, inputs).outputs
    walker.untyped.update(outputs)
    made = [walker.value(Facts(buffer.tensor), buffer) for buffer in outputs]
    results = [_stored(walker, op, *pair) for pair in zip(made, homes, strict=True)]
    walker.define(op, names, results[: op.form.result_count])
