"""Launches of dispatches: their kernels, and the bytes that cross their boundaries."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from operator import attrgetter
from typing import Any

from pytest_npucov.graph.kernel import Buffer, Dispatch, Kernel
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.importer.interpret.branches import group
from pytest_npucov.importer.interpret.calls import callee, elsewhere
from pytest_npucov.importer.interpret.compiled import resources, runtime
from pytest_npucov.importer.interpret.compiled.bindings import check_bindings
from pytest_npucov.importer.interpret.compiled.bodies import addressing, body_of
from pytest_npucov.importer.interpret.memory import Extent
from pytest_npucov.importer.interpret.ports import Body, Port
from pytest_npucov.importer.interpret.regions import with_regions
from pytest_npucov.importer.interpret.symbols import Function
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.facts import Facts
from pytest_npucov.importer.toolkit.printed import operands
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import Group

_FIELDS = attrgetter(*[field.name for field in fields(Kernel)])
_WITH_RESULTS = ("flow.dispatch", "stream.tensor.dispatch", "stream.async.dispatch")
_OF_AN_EXPORT = (*_WITH_RESULTS, "stream.cmd.dispatch")


@contextmanager
def launched(walker: Walker, op: Op) -> Iterator[Dispatch]:
    """Make one dispatch of the kernels that are emitted meanwhile.

    Unless its reads or writes are set, they are worked out from its kernels when the walk ends.
    """
    outer = walker.dispatch
    dispatch = _begin(walker, op)
    if op.name in _OF_AN_EXPORT and op.symbols:  # the body is elsewhere, so only its name is known
        dispatch.executable = dispatch.export = op.symbols[-1]
    yield dispatch
    walker.dispatch = outer


def _begin(walker: Walker, op: Op) -> Dispatch:
    """Return the dispatch that is being walked, which is a new one if there was none."""
    if walker.dispatch is None:
        walker.dispatch = Dispatch(op.line, walker.device, walker.trips, walker.load_time)
        if not walker.rehearsing:
            walker.dispatch.entry, walker.dispatch.step = walker.entry, runtime.next_step(walker)
            walker.graph.all_dispatches.append(walker.dispatch)
            walker.frame.repeated.append(walker.dispatch)
    return walker.dispatch


def _launch(
    walker: Walker, op: Op, names: Names, function: Function, values: Sequence[Value], device: str
) -> list[Value]:
    """Run a body on tensors or resources. Return the arguments as they are afterwards."""
    outer, dispatch = walker.dispatch, _begin(walker, op)
    dispatch.device = device
    if function.name:
        dispatch.executable, dispatch.export = function.scope[-1], function.name
    body, given = body_of(walker, function, values)
    if body.bindings and not body.is_checked:
        body.is_checked = True
        check_bindings(body, _lengths(walker, op, names, function))
    real = _bind_reads(walker, op, dispatch, given)
    dispatch.reads.update(body.inlined)
    _copy_kernels(walker, dispatch, body, real)
    walker.dispatch = outer
    after = [*values, *[walker.unknown] * (len(function.arguments) - len(values))]
    for port, value in given.items():
        if port.content:
            buffer, place = real.get(port.content) or port.content, value.place
            dispatch.writes[buffer] = dispatch.writes.get(buffer, 0) + port.written
            if place:
                place.write(port.size, buffer)
            else:
                after[port.argument] = walker.value(Facts(port.tensor), buffer)
    return after


def _lengths(walker: Walker, op: Op, names: Names, function: Function) -> list[int | None]:
    """Return the bytes of the range that each argument is bound to, where the op tells them."""
    listed: Sequence[operands.Argument | None] = walker.once(operands.arguments, op)
    if op.name == "stream.cmd.dispatch":
        bound = iter(walker.once(operands.bindings, op))
        types = [type_ for _, type_ in function.arguments]
        listed = [next(bound, None) if type_ == "!stream.binding" else None for type_ in types]
    given = walker.operands(op, names)
    return [given[each.length].integer if each and each.length else None for each in listed]


def _bind_reads(
    walker: Walker, op: Op, dispatch: Dispatch, given: dict[Port, Value]
) -> dict[Buffer, Buffer | None]:
    """Set the dispatch's reads, and return the real buffer for each stand-in of its body.

    There is none where the body only adds a part to memory that holds nothing yet.
    """
    real: dict[Buffer, Buffer | None] = {}
    taken: dict[Hashable, int] = {}
    for port, value in given.items():
        if not port.reads:
            continue
        pieces = _pieces(walker, value, port)
        whole = pieces[0].buffer if len(pieces) == 1 else joined(walker, op, port.tensor, pieces)
        for stand_in in port.stand_ins:
            real[stand_in] = whole
        total, size = port.read_bytes, port.size
        key = (*pieces[:1], size, *port.reads)  # a tensor that is passed twice is read once
        before = taken.get(key, 0)
        left = max(min(total, size) - before, 0)
        taken[key] = before + left
        for piece in pieces if total else ():
            share = left if piece is pieces[-1] else min(left, total * piece.size // size)
            dispatch.reads[piece.buffer] = dispatch.reads.get(piece.buffer, 0) + share
            left -= share
    return real


def _pieces(walker: Walker, value: Value, port: Port) -> list[Extent]:
    """Return what a port holds when the dispatch starts."""
    is_read = port.is_loaded or port.read_bytes > 0
    if value.place:
        return (resources.read if is_read else resources.live)(walker, value.place, port.tensor)
    buffer = value.buffer or (value.materialised() if is_read else None)
    if buffer is None and is_read:
        buffer = Buffer(port.tensor, "computed")
    return [Extent(0, port.size, buffer)] if buffer else []


def joined(walker: Walker, op: Op, tensor: Tensor, pieces: Sequence[Extent]) -> Buffer | None:
    """Return one buffer for parts that were written side by side. Joining them costs nothing."""
    parts = list(dict.fromkeys([piece.buffer for piece in pieces]))
    if len(parts) < 2:
        return next(iter(parts), None)
    work = effects.movement("concat", [part.tensor for part in parts], [tensor])
    return walker.emit(addressing(work), op, parts).outputs[0]


def _copy_kernels(
    walker: Walker, dispatch: Dispatch, body: Body, real: dict[Buffer, Buffer | None]
) -> None:
    """Add the body's kernels to the graph, and the buffers that they write to `real`."""
    for pattern in body.kernels:
        kernel = Kernel(*_FIELDS(pattern))
        inputs: tuple[Any, ...] = tuple(map(real.get, pattern.inputs, pattern.inputs))
        if not all(inputs):
            if kernel.work.kind == "insert":
                kernel.work, inputs = _first_insert(kernel.work), inputs[:1]
            inputs = tuple([b or Buffer(pattern.inputs[0].tensor, "computed") for b in inputs])
        kernel.inputs, kernel.outputs = inputs, ()
        for stand_in in pattern.outputs:
            made = real[stand_in] = Buffer(stand_in.tensor, "computed", "", kernel, stand_in.number)
            kernel.outputs += (made,)
        kernel.trips *= walker.trips
        kernel.load_time, kernel.entry = walker.load_time, walker.entry
        kernel.uncosted = kernel.uncosted or walker.doubt
        kernel.dispatch, kernel.device, kernel.wrapper = dispatch, dispatch.device, walker.wrapper
        walker.add(kernel)


def _first_insert(work: Work) -> Work:
    """Return an insert as it is when the tensor that it writes into holds nothing yet."""
    alone = effects.movement("insert", work.inputs[:1], work.outputs)
    return addressing(alone) if work.is_free else alone


def _with_results(walker: Walker, op: Op, names: Names, function: Function) -> None:
    """Launch an op that returns its outputs. Those that are not tied are further arguments."""
    listed, given = walker.once(operands.arguments, op), walker.operands(op, names)
    values = [resources.ranged(given, argument) for argument in listed]
    homes: list[int] = []
    for tie in walker.once(operands.ties, op):
        home = None if tie is None else _tied_argument(op, function, listed, tie, homes)
        homes.append(len(values) if home is None else home)
        if homes[-1] == len(values):
            is_stream = op.name.startswith("stream.")
            values.append(resources.allocated(walker) if is_stream else walker.unknown)
        else:
            values[homes[-1]] = resources.updatable(values[homes[-1]])
    device = walker.device or next((v.device for v in values if v.facts.tensor and v.device), "")
    after, results = _launch(walker, op, names, function, values, device), []
    for at, declared in zip(homes, walker.declared_results(op), strict=True):
        result = after[at]
        if result.place is None:
            result = walker.alias(result, Facts(result.facts.tensor).typed(declared))
            result.device = device
        elif at < len(listed):
            result = resources.unranged(result, given[listed[at].value])
        results.append(result)
    walker.define(op, names, results)


def _tied_argument(
    op: Op, function: Function, listed: Sequence[operands.Argument], tie: int, taken: list[int]
) -> int | None:
    """Return the first argument that is the operand `tie`, may be written, and is not taken."""
    for at, (argument, (_, type_)) in enumerate(zip(listed, function.arguments, strict=False)):
        is_tied = op.operands[argument.value] == op.operands[tie]
        if is_tied and at not in taken and not _is_read_only(type_):
            return at
    return None


def _is_read_only(type_: object) -> bool:
    return isinstance(type_, Group) and "readonly" in type_.items


def _workgroups(walker: Walker, op: Op, names: Names) -> None:
    _with_results(walker, op, names, Function(op, "", walker.frame.scope, True))


def _region(walker: Walker, op: Op, names: Names) -> None:
    with launched(walker, op):
        group(walker, op, names)


def _executable(walker: Walker, op: Op, names: Names) -> Function | None:
    """Return the function that a dispatch runs. One that is not in the dump is walked here."""
    function = None if walker.rehearsing else callee(walker, op)
    if function and function.in_executable:
        return function
    with launched(walker, op):
        walker.apply(elsewhere, op, names)
    return None


def _dispatch(walker: Walker, op: Op, names: Names) -> None:
    if function := _executable(walker, op, names):
        _with_results(walker, op, names, function)


def bound_arguments(walker: Walker, op: Op, names: Names, function: Function) -> list[Value]:
    """Give a `stream.cmd.dispatch`'s resources to the bindings, and its scalars to the rest."""
    given = walker.operands(op, names)
    scalars = iter([given[argument.value] for argument in walker.once(operands.arguments, op)])
    bound = iter([resources.ranged(given, each) for each in walker.once(operands.bindings, op)])
    return [
        next(bound if type_ == "!stream.binding" else scalars, walker.unknown)
        for _, type_ in function.arguments
    ]


def _command(walker: Walker, op: Op, names: Names) -> None:
    if function := _executable(walker, op, names):
        values = bound_arguments(walker, op, names, function)
        _launch(walker, op, names, function, values, walker.device)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(_WITH_RESULTS, _dispatch),
    "flow.dispatch.workgroups": with_regions(_workgroups),
    "flow.dispatch.region": _region,
    "stream.cmd.dispatch": _command,
}
