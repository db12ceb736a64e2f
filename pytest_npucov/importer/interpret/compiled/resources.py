"""Allocates `stream` resources, and follows tensors into and out of them."""

from collections.abc import Sequence

from msgspec.structs import replace

from pytest_npucov.graph.kernel import Buffer
from pytest_npucov.graph.tensor import Tensor, bits_of
from pytest_npucov.importer.interpret.compiled import runtime
from pytest_npucov.importer.interpret.memory import Extent, Place, Resource
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.facts import Facts, refined, tensor_of
from pytest_npucov.importer.toolkit.printed.operands import Argument, Order
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import Group, Shaped, items_of

_SOURCE = Order("source")
_SIZED = Order("size")
_SUBVIEW = Order("source offset", "source source_size offset")
_AWAITED = Order("timepoint first", "first")


def lifetime_of(op: Op) -> str:
    """Return the word in the last type such as `!stream.resource<transient>` that an op names."""
    listed = [node for item in op.form.items for node in items_of(item, "(") or (item,)]
    types = [node for node in listed if isinstance(node, Group) and node.name == "!stream.resource"]
    return str(types[-1].items[0]) if types and types[-1].items else ""


def at(walker: Walker, place: Place | None) -> Value:
    """Return a value that is a resource."""
    return Value(walker.unknown.facts, walker.unknown.key, place=place)


def allocated(walker: Walker, lifetime: str = "", size: int | None = None) -> Value:
    """Return a new resource that holds nothing."""
    return at(walker, Place(Resource(lifetime, size, walker.device)))


def shifted(resource: Value, offset: Value) -> Place | None:
    """Return where a resource points, moved by a value that holds an offset."""
    return resource.place and resource.place.shifted(offset.integer)


def ranged(given: Sequence[Value], argument: Argument) -> Value:
    """Return an argument of a dispatch. A resource points to the start of the range it is given."""
    value = given[argument.value]
    if argument.offset is None or value.place is None:
        return value
    return Value(value.facts, value.key, place=value.place.shifted(given[argument.offset].integer))


def updatable(value: Value) -> Value:
    """Return a copy of a resource for an op to update, since the operand keeps its content."""
    if value.place is None:
        return value
    memory = replace(value.place.memory, extents=[*value.place.memory.extents])
    return replace(value, place=Place(memory, value.place.offset))


def unranged(updated: Value, original: Value) -> Value:
    """Return an updated resource, pointing where it did before a range of it was chosen."""
    if updated.place is None or original.place is None:
        return updated
    return replace(updated, place=Place(updated.place.memory, original.place.offset))


def read(walker: Walker, place: Place | None, seen: Tensor, is_typed: bool = True) -> list[Extent]:
    """Return the buffers in which a tensor lies. There is always at least one.

    `is_typed` is false for a copy, which sees only bytes.
    """
    pieces = place.read(seen.bytes) if place else []
    if not pieces:
        is_weight = place and place.memory.lifetime == "constant" and place.offset is not None
        buffer = walker.weight(seen, "") if is_weight else Buffer(seen, "computed")
        pieces = [Extent(0, seen.bytes or 0, buffer)]
        if place and is_weight:
            place.write(seen.bytes, buffer)
    for piece in pieces:
        walker.consumed.add(piece.buffer)
        if is_typed and piece.buffer in walker.untyped:
            _give_type(walker, piece.buffer, seen)
    return pieces


def live(walker: Walker, place: Place, seen: Tensor) -> list[Extent]:
    """Return what a tensor holds into which a part is about to be stored.

    A transient resource is not cleared between its uses. What has been read already is taken to
    be left over from another tensor, since the parts of a new one are read only when it is whole.
    """
    pieces = place.read(seen.bytes)
    if place.memory.lifetime == "transient":
        pieces = [piece for piece in pieces if piece.buffer not in walker.consumed]
    return pieces


def forget_left_overs(walker: Walker, place: Place, size: int | None) -> None:
    """Mark as unwritten what a copy would take along from an earlier owner of transient bytes.

    IREE may copy a tensor of which only a part is written yet. The rest then holds remains of a
    buffer that has been read, and that its successor has begun to overwrite.
    """
    if place.memory.lifetime != "transient" or len(pieces := place.read(size)) < 2:
        return
    for piece in pieces:
        left = sum(each.size for each in place.memory.extents if each.buffer is piece.buffer)
        if piece.buffer in walker.consumed and left < (piece.buffer.tensor.bytes or 0):
            unwritten = Buffer(Tensor((piece.size,), "i8"), "computed")
            Place(place.memory, piece.start).write(piece.size, unwritten)


def _give_type(walker: Walker, buffer: Buffer, seen: Tensor) -> None:
    """Parameters are loaded as bytes, so the first dispatch that reads one tells its type."""
    size = buffer.tensor.bytes
    bits = bits_of(seen.dtype) or 8
    if seen.dtype == "i1":  # each takes a byte
        bits = 8
    walker.untyped.discard(buffer)
    is_whole = size is None or size == seen.bytes
    buffer.tensor = seen if is_whole else Tensor(((size or 0) * 8 // bits,), seen.dtype)


def encoded(walker: Walker, op: Op, names: Names, which: int = 0) -> Tensor | None:
    """Return the first or the last tensor type that a `stream.tensor` op names.

    Its dynamic sizes are filled in where the op names only one such type.
    """
    site = walker.site(op, names)
    attributes = ("encoding", "source_encoding", "update_encoding", "result_encoding")
    written = [*map(site.attribute, attributes), site.attribute("target_encoding"), *op.form.items]
    types = [tensor_of(node) for node in written if isinstance(node, Shaped)]
    tensor = types[which] if types else None
    first = 0 if op.name.endswith(("sizeof", "empty", "constant")) else 1
    if tensor and len(types) == 1:
        return site.with_sizes(tensor, range(first, len(site.operands)))
    return tensor


def _allocate(walker: Walker, op: Op, names: Names) -> None:
    lifetime = walker.once(lifetime_of, op)
    size = walker.named(_SIZED, op, names)["size"].integer
    memory = Resource(lifetime, size, walker.device)
    if lifetime == "transient":
        runtime.allocate_transient(walker, size)
    elif lifetime in ("external", "variable"):
        walker.lasting[runtime.request(walker, op, "result", size)] = memory
    walker.define(op, names, [at(walker, Place(memory))])


def _pack(walker: Walker, op: Op, names: Names) -> None:
    """Give each slice an offset of its own. The compiler has yet to choose them and the total."""
    count = op.form.result_count - 1
    offsets: list[int | None] = [0]
    for size in [value.integer for value in walker.operands(op, names)[-count:]]:
        offsets.append(None if size is None or offsets[-1] is None else offsets[-1] + size)
    walker.define(op, names, [walker.value(Facts(None, n)) for n in (None, *offsets[:count])])


def _subview(walker: Walker, op: Op, names: Names) -> None:
    given = walker.named(_SUBVIEW, op, names)
    walker.define(op, names, [at(walker, shifted(given["source"], given["offset"]))])


def _await(walker: Walker, op: Op, names: Names) -> None:
    runtime.request(walker, op, "wait")
    first = walker.once(_AWAITED, op).get("first", 0)
    walker.define(op, names, walker.operands(op, names)[first : first + op.form.result_count])


def _same(walker: Walker, op: Op, names: Names) -> None:
    walker.define(op, names, [walker.named(_SOURCE, op, names)["source"]])


def _size(walker: Walker, op: Op, names: Names) -> None:
    place = walker.named(_SOURCE, op, names)["source"].place
    size = place.memory.size if place and place.offset == 0 else None
    walker.define(op, names, [walker.value(Facts(None, size))])


def _size_of(walker: Walker, op: Op, names: Names) -> None:
    tensor = encoded(walker, op, names)
    walker.define(op, names, [walker.value(Facts(None, tensor and tensor.bytes))])


def _import(walker: Walker, op: Op, names: Names) -> None:
    source, tensor = walker.named(_SOURCE, op, names)["source"], encoded(walker, op, names)
    place = Place(Resource("external", tensor.bytes if tensor else None, walker.device))
    if walker.once(lifetime_of, op) == "transient":  # the scratch that the caller gives
        place.memory.lifetime = "transient"
        runtime.allocate_transient(walker, place.memory.size or runtime.scratch_size(walker))
    if tensor and source.buffer:
        source.buffer.tensor = refined(tensor, source.buffer.tensor.shape)
        place.write(source.buffer.tensor.bytes, source.buffer)
    walker.define(op, names, [at(walker, place)])


def _export(walker: Walker, op: Op, names: Names) -> None:
    """A tensor that was written in parts is exported as a list of them."""
    source, tensor = walker.named(_SOURCE, op, names)["source"], encoded(walker, op, names)
    pieces = read(walker, source.place, tensor) if tensor and not walker.rehearsing else []
    parts = tuple([walker.value(Facts(), piece.buffer) for piece in pieces])
    whole = replace(walker.unknown, items=parts)
    walker.define(op, names, [parts[0] if len(parts) == 1 else whole])


HANDLERS: dict[str, Handler] = {
    "stream.resource.alloc": _allocate,
    "stream.resource.alloca": _allocate,
    "stream.resource.subview": _subview,
    "stream.resource.pack": _pack,
    "stream.resource.size": _size,
    "stream.timepoint.await": _await,
    "stream.tensor.sizeof": _size_of,
    "stream.tensor.import": _import,
    "stream.tensor.export": _export,
    **dict.fromkeys(
        ["stream.async.alloca", "stream.tensor.empty"],
        lambda walker, op, names: walker.define(op, names, [allocated(walker)]),
    ),
    **dict.fromkeys(
        "stream.async.barrier stream.async.cast stream.timepoint.barrier"
        " stream.resource.transients".split(),
        _same,
    ),
}
