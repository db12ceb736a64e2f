"""The launches of one call: the compiler's dispatches, or where it has none, assumed ones."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from pytest_npucov.graph.kernel import Buffer, Dispatch, Graph, Kernel, is_constant, leaves
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.judge import Judge
from pytest_npucov.npu.placement import Placed
from pytest_npucov.npu.target.kernel_rules import arithmetic, only_addresses
from pytest_npucov.npu.target.loading import Target

_POINTWISE_KINDS = ("elementwise", "cast", "quantize", "dequantize", "batch_norm")


@dataclass(slots=True, eq=False)
class Launch:
    """Kernels that start together on one side, and keep the values between them to themselves."""

    kernels: list[Kernel]
    """In dataflow order. A composite is here whole only if it runs whole."""
    on_npu: bool
    trips: int
    is_command: bool = False
    """The DMA engine does it, so it does not pay the target's `launch_cycles`."""
    reads: dict[Buffer, int] = field(default_factory=dict)
    writes: dict[Buffer, int] = field(default_factory=dict)
    """The bytes of each buffer that cross its boundary in one trip."""
    is_view: bool = False
    """The NPU does it by addressing alone, so it costs nothing."""
    paid_bytes: int = 0
    """How much of that traffic the dump's own DMA ops already pay for."""
    kept: Collection[Buffer] = ()
    """The buffers that stay on chip from one launch to another."""
    in_place: Collection[Buffer] = ()
    """The parts of concats and pads that are written straight into the whole."""
    row_major: Collection[Buffer] = ()
    """The images that cannot be stored in bricks of a few channels."""
    cycles: int = 0
    """What one trip takes, once it has been simulated."""


def form_launches(
    placed: Sequence[Placed], graph: Graph, target: Target
) -> tuple[list[Launch], dict[Kernel, int]]:
    """Return the launches in an order that can run, and for each of their kernels the position in
    `placed` of the kernel that it is, or is a part of. `placed` holds no load-time kernels."""
    judge = Judge(target.rules)
    owners: dict[Kernel, int] = {}
    groups: dict[object, Launch] = {}
    for position, entry in enumerate(placed):
        for kernel, key in _pieces(entry, judge):
            owners[kernel] = position
            on_npu = entry.on_npu != (kernel in entry.strays)
            launch = groups.get((key, on_npu))
            if launch is None:
                groups[key, on_npu] = Launch([kernel], on_npu, kernel.trips)
            else:
                launch.kernels.append(kernel)
    launches = list(groups.values())
    readers = _readers(launches)
    results = set(graph.outputs)
    if target.vector.fuse or target.output_stage.steps:
        launches = _fuse_tails(launches, readers, results, target)
    if target.weights.dequantise_on_load:
        launches = _fuse_preludes(launches, readers, results)
    real: dict[Dispatch, Launch] = {}
    for launch in launches:
        dispatch = launch.kernels[0].dispatch
        if dispatch is not None and len(dispatch.kernels) == len(launch.kernels):
            launch.kernels, launch.trips = dispatch.kernels, dispatch.trips
            launch.reads, launch.writes = dispatch.reads, dispatch.writes
            launch.is_command = dispatch.is_command
            real[dispatch] = launch
        else:
            _find_boundary(launch, readers, results)
            launch.is_view = launch.is_command = _is_view(launch, readers, target)
        is_free = launch.kernels[0].work.is_free and len(launch.kernels) == 1
        launch.is_command |= is_free or _only_transfers(launch)
    if len(real) == len(launches):
        launches = [real[dispatch] for dispatch in graph.all_dispatches if dispatch in real]
    elif real:
        launches = _producers_first(launches)
    if not graph.memories:  # else a kernel's own tensors say what it takes from DRAM
        _credit_dma(launches)
    return launches, owners


def _pieces(entry: Placed, judge: Judge) -> Iterable[tuple[Kernel, object]]:
    """Return what really runs of a kernel in a call, each piece with the key of its launch."""
    kernel = entry.kernel
    if not kernel.parts:
        return ((kernel, kernel.dispatch or kernel),)
    parts = leaves(kernel.parts)
    per_call = [part for part in parts if not part.load_time]
    if any(part.dispatch for part in per_call) or kernel.lowered:
        return [(part, part.dispatch or part) for part in per_call]
    if entry.by_parts and entry.on_npu:  # a part may be a composite that the target takes whole
        own = (Placed(p, True, "", True, judge.support(p).by_parts) for p in kernel.parts)
        return [piece for p in own if not p.kernel.load_time for piece in _pieces(p, judge)]
    if len(per_call) < len(parts):
        return [(part, (kernel, part.trips)) for part in per_call]
    return ((kernel, kernel),)


def _readers(launches: Iterable[Launch]) -> dict[Buffer, list[Kernel]]:
    readers: dict[Buffer, list[Kernel]] = {}
    for launch in launches:
        for kernel in launch.kernels:
            for buffer in kernel.inputs:
                found = readers.get(buffer)
                if found is None:
                    readers[buffer] = [kernel]
                elif found[-1] is not kernel:
                    found.append(kernel)
    return readers


def _find_boundary(
    launch: Launch, readers: dict[Buffer, list[Kernel]], results: set[Buffer]
) -> None:
    """Work out what a launch reads and writes, where no dispatch says so."""
    kernels, reads, writes = launch.kernels, launch.reads, launch.writes
    for kernel in kernels:
        work = kernel.work
        for buffer, size in zip(kernel.inputs, work.read_bytes, strict=False):
            if buffer not in writes and size >= reads.get(buffer, 0):
                reads[buffer] = size
        if len(kernel.outputs) == 1:
            writes[kernel.outputs[0]] = work.written_bytes
        else:
            sizes = (tensor.bytes or 0 for tensor in work.outputs)
            writes.update(zip(kernel.outputs, sizes, strict=False))
    if len(kernels) > 1:
        members = set(kernels)
        for buffer in [b for b in writes if b in readers and b not in results]:
            if members.issuperset(readers[buffer]):
                del writes[buffer]


def _is_view(launch: Launch, readers: dict[Buffer, list[Kernel]], target: Target) -> bool:
    """Return whether a launch needs no copy. To be written in place, the parts of a concat must
    be made in this call, and for it alone."""
    kernel = launch.kernels[0]
    if kernel.work.kind not in target.memory.views or len(launch.kernels) > 1 or not launch.on_npu:
        return False
    parts = kernel.inputs if kernel.work.kind == "concat" else ()
    return all(buffer.role == "computed" and len(readers[buffer]) == 1 for buffer in parts)


def _producers_first(launches: list[Launch]) -> list[Launch]:
    """Return the launches in their order, except that each comes after those that it reads from."""
    makers = {b: launch for launch in launches for k in launch.kernels for b in k.outputs}
    done: dict[Launch, None] = {}
    seen: set[Launch] = set()
    pending = launches[::-1]
    while pending:
        launch = pending[-1]
        if launch in seen:
            done[pending.pop()] = None
            continue
        seen.add(launch)
        sources = [makers.get(buffer) for kernel in launch.kernels for buffer in kernel.inputs]
        pending += [source for source in reversed(sources) if source and source not in seen]
    return list(done)


def _fuse_tails(
    launches: list[Launch],
    readers: dict[Buffer, list[Kernel]],
    results: set[Buffer],
    target: Target,
) -> list[Launch]:
    """Join each pointwise kernel to the launch before it, if nothing else reads what it takes.

    Of two launches that it could join, it takes the one with more work, so that the order of the
    operands does not matter. The joined launch runs where the pointwise kernel stood.
    """
    judge = Judge(target.rules)
    pointwise: dict[Work, tuple[int, ...]] = {}
    open_ends: dict[Buffer, Launch] = {}
    kept: dict[Launch, None] = {}
    for launch in launches:
        kernel = launch.kernels[-1]
        if launch.on_npu and not (kernel.dispatch or kernel.lowered or kernel.uncosted):
            work = kernel.work
            if work not in pointwise:
                pointwise[work] = _pointwise_inputs(work) if _may_be_tail(work, target) else ()
            heads = [
                head
                for position in pointwise[work]
                if (head := open_ends.get(kernel.inputs[position])) and head.trips == launch.trips
                if judge.takes_tail(head.kernels[0], work)
            ]
            if heads and len(launch.kernels) == 1:
                head = max(heads, key=_weight) if len(heads) > 1 else heads[0]
                del kept[head]
                head.kernels.append(kernel)
                launch = head
            if len(kernel.outputs) == 1 and work.kind not in ("insert", "scatter"):
                (result,) = kernel.outputs
                if len(readers.get(result, ())) == 1 and result not in results:
                    open_ends[result] = launch
        kept[launch] = None
    return list(kept)


def _fuse_preludes(
    launches: list[Launch], readers: dict[Buffer, list[Kernel]], results: set[Buffer]
) -> list[Launch]:
    """Join the launches that only convert weights to the one GEMM that reads what they make."""
    prepared: dict[Buffer, Launch] = {}
    kept = dict.fromkeys(launches)
    for launch in launches:
        kernels = launch.kernels
        if not launch.on_npu or any(k.dispatch or k.lowered or k.uncosted for k in kernels):
            continue
        inner = {buffer for kernel in kernels for buffer in kernel.outputs}
        inputs = dict.fromkeys(b for kernel in kernels for b in kernel.inputs if b not in inner)
        converts = all(k.work.kind in _POINTWISE_KINDS or only_addresses(k) for k in kernels)
        converts &= bool(inputs) and all(b in prepared or is_constant(b) for b in inputs)
        if converts or kernels[0].work.gemms:
            for before in [prepared[b] for b in inputs if b in prepared]:
                if before.trips == launch.trips:
                    kernels[:0] = before.kernels
                    del kept[before]
        made = kernels[-1].outputs
        if converts and len(made) == 1 == len(readers.get(made[0], ())) and made[0] not in results:
            prepared[made[0]] = launch
    return list(kept)


def _weight(launch: Launch) -> list[tuple[int, int, int]]:
    return [(k.work.gemm_flops, k.work.other_flops, k.work.bytes) for k in launch.kernels]


def _may_be_tail(work: Work, target: Target) -> bool:
    """Return whether a target fuses such work: any, or else only what its output stage does."""
    converts = work.kind in ("quantize", "cast") or work.group == "activation"
    return target.vector.fuse or (converts and arithmetic(work) <= set(target.output_stage.steps))


def _pointwise_inputs(work: Work) -> tuple[int, ...]:
    """Return the inputs of which each element goes into just one element of the result."""
    pointwise = work.kind in _POINTWISE_KINDS or work.group == "activation"
    if not pointwise or work.gemms or not work.outputs:
        return ()
    size = work.outputs[0].elements
    return tuple(n for n, tensor in enumerate(work.inputs) if tensor.elements == size)


def _only_transfers(launch: Launch) -> bool:
    return all(kernel.work.kind == "dma" for kernel in launch.kernels)


def _credit_dma(launches: Iterable[Launch]) -> None:
    """Explicit DMA ops move the data of the lowered kernels after them, so it counts once."""
    moved = 0
    for launch in launches:
        kernel = launch.kernels[0]
        if kernel.lowered and not kernel.uncosted:
            if _only_transfers(launch):
                moved += sum(each.work.bytes * each.trips for each in launch.kernels)
            elif launch.trips and moved:
                traffic = sum(launch.reads.values()) + sum(launch.writes.values())
                launch.paid_bytes = min(moved // launch.trips, traffic)
                moved -= launch.paid_bytes * launch.trips
