"""The copies and fills of the `stream` dialect, in each of its phases.

`stream.cmd` ops write into memory that they are given. The `stream.tensor` and `stream.async`
ops that come before them return a new resource.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pytest_npucov.graph.kernel import Buffer
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Step, Work
from pytest_npucov.importer.interpret.branches import group
from pytest_npucov.importer.interpret.compiled import devices, resources, runtime
from pytest_npucov.importer.interpret.memory import Extent, Place
from pytest_npucov.importer.interpret.regions import with_regions
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.printed.affinities import device_of
from pytest_npucov.importer.toolkit.printed.operands import Order
from pytest_npucov.mlir.ir import Op

_SOURCE_AND_SIZE = Order("source ... size")
_TARGET_AFFINITIES = ("target_affinity", "result_affinity")  # the second is the older name
# An op without a target makes one, and an offset that it lacks is 0.
_COPIES = {
    "stream.cmd.copy": Order(
        "source start target offset size", "source _ start target _ offset size"
    ),
    "stream.async.copy": Order(
        "source start _ target offset _ size", "target _ offset _ source _ start _ size"
    ),
    "stream.async.update": Order("source target offset _ size", "target _ offset _ source size"),
    "stream.async.slice": Order("source start ... size", "source _ start ... size"),
    "stream.async.clone": _SOURCE_AND_SIZE,
    "stream.tensor.clone": _SOURCE_AND_SIZE,
}
_FILLS = {
    "stream.cmd.fill": Order("value target offset size", "target _ offset size value"),
    "stream.async.fill": Order("value target offset _ size", "target _ offset _ size value"),
    "stream.async.splat": Order("... value size"),
    "stream.tensor.splat": Order("value ... size"),
}


def _target(walker: Walker, op: Op, names: Names, given: dict[str, Value]) -> Place | None:
    """Define the op's result, if it has one, and return where it writes."""
    if "target" not in given:
        target = resources.allocated(walker, size=given["size"].integer)
    else:
        target = resources.updatable(given["target"]) if op.results else given["target"]
    walker.define(op, names, [target][: op.form.result_count])
    return resources.shifted(target, given["offset"]) if "offset" in given else target.place


def _copy(walker: Walker, op: Op, names: Names) -> None:
    given = walker.named(_COPIES[op.name], op, names)
    source, size = given["source"], given["size"].integer
    start = resources.shifted(source, given["start"]) if "start" in given else source.place
    target = _target(walker, op, names, given)
    if walker.rehearsing:
        return
    if start:
        resources.forget_left_overs(walker, start, size)
    pieces = resources.read(walker, start, Tensor((size,), "i8"), is_typed=False)
    way = walker.ways.get(op) or [place.memory.device for place in (start, target) if place]
    if len(set(way)) == 2 and (op in walker.ways or all(way)):
        _transfer(walker, op, way, pieces, size)
        if start and target:
            start.copy_to(target, size)
        return
    if len(pieces) == 1 and target and _insert(walker, op, pieces[0], target, size):
        return
    tensors = [_seen(piece, size) for piece in pieces]
    made = tensors[0] if len(pieces) == 1 else Tensor((size,), "i8")
    buffer = _emit(walker, op, effects.movement("copy", tensors, [made]), pieces)
    if target:
        target.write(size, buffer)


def _insert(walker: Walker, op: Op, piece: Extent, target: Place, size: int | None) -> bool:
    """Emit a copy into a part of a tensor as an update in place. Return whether it is one."""
    held = resources.live(walker, target, Tensor((size,), "i8"))
    whole = held[0].buffer.tensor if len(held) == 1 else None
    extents = [each for each in target.memory.extents if whole and each.buffer is held[0].buffer]
    if not (whole and size and len(extents) == 1 and size < extents[0].size == whole.bytes):
        return False
    if target.offset is not None and held[0].size < size:
        return False
    work = effects.movement("insert", [_seen(piece, size), whole], [whole])
    buffer = _emit(walker, op, work, [piece, held[0]])
    Place(target.memory, extents[0].start).write(whole.bytes, buffer)
    return True


def _transfer(
    walker: Walker, op: Op, way: Sequence[str], pieces: Sequence[Extent], size: int | None
) -> None:
    for piece in pieces:
        devices.transfer(walker, op, way, piece.buffer, size and (piece.size or size))


def _async_transfer(walker: Walker, op: Op, names: Names) -> None:
    """On one device this only changes the lifetime of a resource."""
    given = walker.named(_SOURCE_AND_SIZE, op, names)
    source, size = given["source"], given["size"].integer
    ends = device_of(op, "from", "source_affinity"), device_of(op, "to", *_TARGET_AFFINITIES)
    way = [device or walker.device for device in ends]
    if all(way) and way[0] != way[1] and not walker.rehearsing:
        pieces = resources.read(walker, source.place, Tensor((size,), "i8"), is_typed=False)
        _transfer(walker, op, way, pieces, size)
    walker.define(op, names, [source])


def _execute(walker: Walker, op: Op, names: Names) -> None:
    runtime.request(walker, op, "submission")
    walker.step = walker.step or 0
    _serial(walker, op, names)


def _serial(walker: Walker, op: Op, names: Names) -> None:
    _find_ways(walker, op)
    group(walker, op, names)


def _concurrent(walker: Walker, op: Op, names: Names) -> None:
    """All its commands start in the same step, and it lasts as long as the longest."""
    _find_ways(walker, op)
    first = last = walker.step or 0
    with walker.inside(op):
        for command in op.regions[0][0].ops:
            walker.step = first
            walker.run([command], names)
            last = max(last, walker.step)
    walker.step = last


def _find_ways(walker: Walker, op: Op) -> None:
    """Find the copies in a list of commands that go between devices.

    IREE writes such a copy after an `invalidate from(device)`, or before a `flush to(device)`.
    """
    here = walker.device or walker.symbols.default_device
    for first, second in pairwise(op.regions[0][0].ops if op.regions else ()):
        pair = first.form.name, second.form.name
        if pair == ("stream.cmd.invalidate", "stream.cmd.copy"):
            walker.ways[second] = device_of(first, "from", "source_affinity") or here, here
        elif pair == ("stream.cmd.copy", "stream.cmd.flush"):
            source = walker.ways.get(first, (here,))[0]
            walker.ways[first] = source, device_of(second, "to", "source_affinity") or here


def _seen(piece: Extent, size: int | None) -> Tensor:
    """Return a piece's own type if all of it is copied, and else its bytes."""
    is_whole = size is not None and piece.size == piece.buffer.tensor.bytes
    return piece.buffer.tensor if is_whole else Tensor((size and piece.size,), "i8")


def _emit(walker: Walker, op: Op, work: Work, pieces: Sequence[Extent]) -> Buffer:
    kernel = walker.emit(work, op, [piece.buffer for piece in pieces])
    if (step := runtime.next_step(walker)) is not None:
        walker.command_steps[kernel] = step
    return kernel.outputs[0]


def _fill(walker: Walker, op: Op, names: Names) -> None:
    given = walker.named(_FILLS[op.name], op, names)
    target, size = _target(walker, op, names, given), given["size"].integer
    if not walker.rehearsing:
        is_zero = given["value"].facts.const == 0  # in any type; another value is only bits
        work = effects.movement("fill", [], [Tensor((size,), "i8")])
        formula = (Step("const", value=0.0 if is_zero else None),)
        buffer = _emit(walker, op, replace(work, formula=formula), [])
        if target:
            target.write(size, buffer)


def _on_tensors(kind: str, order: Order, *sources: str) -> Handler:
    """Return the handler of a `stream.tensor` op that makes a tensor from those of `sources`."""

    def handler(walker: Walker, op: Op, names: Names) -> None:
        given, result = walker.named(order, op, names), resources.allocated(walker)
        first, last = (resources.encoded(walker, op, names, which) for which in (0, -1))
        if first and last and result.place and not walker.rehearsing:
            tensors = [first, last][: len(sources)]
            seen = zip(sources, tensors, strict=True)
            pieces = [resources.read(walker, given[name].place, t)[0] for name, t in seen]
            buffer = _emit(walker, op, effects.movement(kind, tensors, [last]), pieces)
            result.place.write(last.bytes, buffer)
        walker.define(op, names, [result])

    return handler


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(_COPIES, _copy),
    **dict.fromkeys(_FILLS, _fill),
    "stream.tensor.slice": _on_tensors("slice", Order("source"), "source"),
    "stream.tensor.encode": _on_tensors("pack", Order("source"), "source"),
    "stream.tensor.update": _on_tensors(
        "insert", Order("update target", "target _ _ _ update"), "update", "target"
    ),
    "stream.async.transfer": _async_transfer,
    "stream.cmd.execute": _execute,
    "stream.cmd.serial": _serial,
    "stream.cmd.concurrent": with_regions(_concurrent),
}
