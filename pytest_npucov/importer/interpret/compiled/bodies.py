"""Works out what the body of a dispatch does, once for all the launches that look the same.

A body is walked with a stand-in buffer for each tensor that it loads. A launch then copies the
body's kernels, and puts the real buffers in place of the stand-ins.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from operator import attrgetter

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Step, Work
from pytest_npucov.importer import registry
from pytest_npucov.importer.interpret.memory import Place, Resource
from pytest_npucov.importer.interpret.offsets import Offsets
from pytest_npucov.importer.interpret.ports import Body, Port
from pytest_npucov.importer.interpret.regions import run_region
from pytest_npucov.importer.interpret.symbols import Function
from pytest_npucov.importer.interpret.values import Frame, Names, Value, multiply
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.facts import Content, Facts, tensor_of
from pytest_npucov.mlir.ir import Op

_PLACE = attrgetter("place")


def body_of(
    walker: Walker, function: Function, passed: Sequence[Value]
) -> tuple[Body, dict[Port, Value]]:
    """Return what a function does with these arguments, and what each of its ports is given.

    The content of tensors is left out of the body, since `stream` does not show it.
    """
    known = list(passed)
    for at, value in enumerate(passed):
        if value.facts.const is not None and value.facts.tensor:
            known[at] = walker.value(Facts(value.facts.tensor))
    offsets: dict[str, int | None] = {}
    if any(map(_PLACE, passed)):
        known, offsets = _without_offsets(walker, function, known)
    key = (function.op, *[value.key for value in known])
    body = walker.bodies.get(key)
    if body is None:
        body = walker.bodies[key] = _walk(walker, function, known)
    given = {}
    for port in body.ports.values():
        value = passed[port.argument] if port.argument < len(passed) else walker.unknown
        place = value.place and value.place.shifted(offsets.get(port.offset) if port.offset else 0)
        given[port] = Value(value.facts, value.key, None, (), place) if place else value
    return body, given


def _without_offsets(
    walker: Walker, function: Function, passed: list[Value]
) -> tuple[list[Value], dict[str, int | None]]:
    """Return the arguments with those that are only offsets unknown, and the offsets by name."""
    found = walker.offsets.get(function.op)
    if found is None:
        ops = [op for block in function.op.regions[0] for op in block.ops]
        found = walker.offsets[function.op] = Offsets.of(ops)
    names, rest = {}, []
    for (name, _), value in zip(function.arguments, passed, strict=False):
        rest.append(value if name in found.needed else walker.unknown)
        number = value.facts.const
        if isinstance(number, int) and number < 0:  # 32 bits without a sign are printed with one
            value = walker.value(Facts(None, number % (1 << 32)))
        names[name] = value
    if found.ops:
        walker.run(found.ops, names)
    return rest, {k: names.get(name, walker.unknown).integer for k, name in found.sources.items()}


def _walk(walker: Walker, function: Function, passed: Sequence[Value]) -> Body:
    body, values = Body(), []
    for at, (_, type_) in enumerate(function.arguments):
        given = passed[at] if at < len(passed) else walker.unknown
        value = walker.value(given.facts.typed(tensor_of(type_)))
        if value.facts.tensor:
            body.open(at, "", value)
        elif type_ == "!stream.binding":
            value.place = Place(Resource())
            body.bindings[value.place.memory] = at
        values.append(value)
    names = dict(zip([name for name, _ in function.arguments], values, strict=True))
    frame = Frame(function.scope, runs=1)
    with walker.apart(body, frame), walker.inside(function.op):
        run_region(walker, function.op, function.op.regions[0], names, values)
        multiply([*walker.finished, frame])
    _skip_widened_flags(body)
    for port in body.ports.values():
        if (written := port.cell.buffer) and written is not port.whole:  # a memref
            port.content, port.written = written, port.tensor.bytes or 0
    body.kernels = without_starting_values(body.kernels, {p.content for p in body.ports.values()})
    _count_reads(body)
    return body


def _skip_widened_flags(body: Body) -> None:
    """Leave out the casts between `i1` and `i8` that `stream` puts after loads and before stores.

    They only say that a flag is stored in a byte, which is how it is counted at every level.
    """
    same: dict[Buffer | None, Buffer] = {}
    for kernel in body.kernels[:]:
        kernel.inputs = tuple([same.get(b, b) for b in kernel.inputs]) if same else kernel.inputs
        if body.bindings and kernel.op in ("arith.trunci", "arith.extui") and kernel.inputs:
            source, result = kernel.work.inputs[0], kernel.work.outputs[0]
            if {source.dtype, result.dtype} == {"i1", "i8"}:
                same[kernel.outputs[0]] = kernel.inputs[0]
                body.kernels.remove(kernel)
    for port in body.ports.values():
        port.content = same.get(port.content, port.content)


def without_starting_values(kernels: Sequence[Kernel], kept: set[Buffer | None]) -> list[Kernel]:
    """Leave out the fills that only start an accumulator: they are part of the kernel that sums.

    These are the fills whose result is no kernel's input, and is not among `kept`.
    """
    read = kept.union(*[kernel.inputs for kernel in kernels])
    return [
        k for k in kernels if k.work.kind != "fill" or k.lowered or not read.isdisjoint(k.outputs)
    ]


def _count_reads(body: Body) -> None:
    """Note how much is read of each loaded part: what its hungriest reader takes."""
    for kernel in body.kernels:
        for buffer, size in zip(kernel.inputs, kernel.work.read_bytes, strict=False):
            if load := body.loads.get(buffer):
                taken = min(size * kernel.trips, (buffer.tensor.bytes or 0) * load.trips)
                load.port.reads[load.part] = max(load.port.reads.get(load.part, 0), taken)
            elif buffer.role in ("weight", "constant") and buffer.number is None:
                body.inlined[buffer] = max(body.inlined.get(buffer, 0), size)


def _subspan(walker: Walker, op: Op, names: Names) -> None:
    site, body = walker.site(op, names), walker.body
    binding = next(iter(walker.operands(op, names)), walker.unknown).place
    if not site.results or site.results[0] is None:
        walker.define(op, names)
        return
    cell = walker.value(Facts(site.with_sizes(site.result, range(2, len(site.operands)))))
    if body and binding and binding.memory in body.bindings and not walker.rehearsing:
        body.open(body.bindings[binding.memory], "".join(op.operands[1:2]), cell)
    walker.define(op, names, [cell])


def _interface(walker: Walker, op: Op, names: Names) -> None:
    """Define a binding of an executable that is dumped by itself. Its dynamic sizes come last."""
    site = walker.site(op, names)
    tensor = next(iter(site.results), None)
    count, shape = len(site.operands), (tensor.shape if tensor else None) or ()
    open_sizes = range(max(count - shape.count(None), 0), count)
    tensor = tensor and site.with_sizes(tensor, open_sizes)
    walker.define(op, names, [walker.value(Facts(tensor), tensor and Buffer(tensor, "input"))])


def _port(walker: Walker, cell: Value) -> Port | None:
    """Return the port that a value stands for. A `tie_shape` may have told more of its sizes."""
    port = walker.body.ports.get(cell.buffer) if walker.body and cell.buffer else None
    if port is None or walker.rehearsing:
        return None
    port.tensor = cell.facts.typed(port.tensor).tensor or port.tensor
    return port


def _load(walker: Walker, op: Op, names: Names) -> None:
    """A load is only addressing: the kernel that reads its result pays for the bytes."""
    walker.apply(registry.rule_for(op.form), op, names)
    port = _port(walker, names.get(op.operands[0], walker.unknown)) if op.operands else None
    loaded = names.get(op.results[0]) if op.results else None
    if walker.body and port and loaded and (tensor := loaded.facts.tensor):
        port.is_loaded = True
        is_whole = tensor.elements == port.tensor.elements
        part: Hashable = None if is_whole else (op.form, *op.operands[1:])
        loaded.buffer = port.content or walker.body.load(port, part, tensor, walker.trips)


def _store(walker: Walker, op: Op, names: Names) -> None:
    value, cell, *_ = *walker.operands(op, names), walker.unknown, walker.unknown
    body, port, part = walker.body, _port(walker, cell), value.facts.tensor
    if body is None or port is None or part is None or value.facts.const is Content.UNWRITTEN:
        return
    buffer = value.materialised() or Buffer(part, "computed")
    if 0 < (part.elements or 0) < (port.tensor.elements or 0):
        work = effects.movement("insert", [part, port.tensor], [port.tensor])
        work = addressing(work) if buffer.producer else work
        stored, size = walker.emit(work, op, [buffer, port.content or port.whole]), part.bytes
        port.content = stored.outputs[0]
    else:
        port.tensor = Facts(part).typed(port.tensor).tensor or part
        port.content = buffer if buffer.producer else _copied(walker, op, body, buffer, part)
        if port.tensor.tile:
            _pad_result(port.content, port.tensor.tile)
        size = _changed_bytes(body, port, port.content)
    total = port.written + (size or 0) * walker.trips
    port.written = min(total, port.tensor.bytes or total)


def _pad_result(buffer: Buffer, tile: tuple[int, ...]) -> None:
    """Let the kernel that makes a buffer write whole tiles. Only the port's type shows them."""
    if kernel := buffer.producer:
        buffer.tensor = buffer.tensor.stored(buffer.tensor.memory, tile)
        kernel.work = replace(kernel.work, outputs=tuple([each.tensor for each in kernel.outputs]))


def addressing(work: Work) -> Work:
    """Return the work as one that costs nothing, since it only tells where its data lies."""
    formula = tuple([step._replace(runs=0) for step in work.formula])
    return replace(work, formula=formula, uncosted=None, is_free=True)


def _copied(walker: Walker, op: Op, body: Body, buffer: Buffer, tensor: Tensor) -> Buffer:
    """Emit the kernel for a value that is stored as it was loaded, or that is a constant."""
    load = body.loads.get(buffer)
    if buffer.number is not None:
        formula = (Step("const", value=buffer.number),)
        work = replace(effects.movement("fill", [], [tensor]), formula=formula)
        return walker.emit(work, op, []).outputs[0]
    if load and load.part:
        work = effects.movement("slice", [load.port.tensor], [tensor])
    else:
        work = effects.movement("copy", [tensor], [tensor])
    return walker.emit(work, op, [buffer]).outputs[0]


def _changed_bytes(body: Body, port: Port, stored: Buffer) -> int | None:
    """Return how much a store of a whole tensor writes.

    If scatters and inserts made the tensor from what the same port held, they work in place, and
    only their updates are written. If they started from another port, all of that is copied.
    """
    updates, base = 0, stored
    while (kernel := base.producer) and (at := kernel.work.updated) is not None:
        updates += kernel.work.written_bytes * kernel.trips
        base = kernel.inputs[at]
    load = body.loads.get(base)
    if load and load.port is port:
        return updates
    if load:
        load.port.reads[load.part] = base.tensor.bytes or 0
    return port.tensor.bytes


HANDLERS: dict[str, Handler] = {
    "stream.binding.subspan": _subspan,
    "hal.interface.binding.subspan": _interface,
    **{f"{dialect}.dispatch.tensor.load": _load for dialect in ("flow", "iree_tensor_ext")},
    **{f"{dialect}.dispatch.tensor.store": _store for dialect in ("flow", "iree_tensor_ext")},
}
