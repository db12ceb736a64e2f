"""Completes a graph when the walk is over, with what needs the whole program to be known."""

from collections.abc import Mapping, Sequence

from pytest_npucov.graph.kernel import Buffer, Dispatch, Graph, Kernel
from pytest_npucov.importer.interpret.compiled import devices
from pytest_npucov.importer.interpret.compiled.bodies import without_starting_values
from pytest_npucov.importer.interpret.values import multiply
from pytest_npucov.importer.interpret.walker import Walker

# Work in these dialects that stands outside any dispatch shows that none have been formed yet.
_UNDISPATCHED = tuple(
    f"{name}." for name in "linalg iree_linalg_ext tm_tensor torch onnx tosa stablehlo chlo".split()
)
_COMMANDS = ("flow.tensor.", "stream.", "tensor.", "iree_encoding.")
_BEFORE_ALLOCATION = (
    "stream.async.",
    "stream.tensor.dispatch",
    "stream.tensor.sizeof",
    "flow.tensor.",
)
_LAUNCHES = (".dispatch", ".dispatch.extern")


def finish(walker: Walker) -> None:
    graph = walker.graph
    multiply([*walker.finished, walker.frame])
    walked = walker.walked_ops()
    is_stream = any(name.startswith("stream.") for name in walked)
    kept: set[Buffer | None] = {*graph.outputs}
    kept.update([buffer for dispatch in graph.all_dispatches for buffer in dispatch.writes])
    kept.update(
        [b for path in walker.state for b in walker.globals.get(path, walker.unknown).buffers]
    )
    needed = without_starting_values(graph.kernels, kept)
    loose = {kernel.op for kernel in needed if kernel.dispatch is None}
    launches = is_stream or graph.all_dispatches or any(op.endswith(_LAUNCHES) for op in loose)
    if launches and not any(op.startswith(_UNDISPATCHED) for op in loose):
        kept.update([b for k in graph.kernels if _is_command(k) for b in k.outputs])
        graph.kernels = without_starting_values(graph.kernels, kept)
        _dispatch_the_rest(graph, walker.command_steps)
    else:
        graph.kernels = needed
    _fill_dispatches(graph)
    graph.devices = walker.symbols.devices
    devices.settle(graph, walker.symbols.default_device, follows_readers=not is_stream)
    if walker.preloaded or graph.state:
        _drop_unused_weights(graph, walker.preloaded)
    _add_uniform_weights(graph)
    if is_stream and not any(name.startswith(_BEFORE_ALLOCATION) for name in walked):
        sizes = [each.size and each.size * each.trips for each in walker.allocations]
        graph.transient_bytes = None if None in sizes else sum(filter(None, sizes))
        graph.requests = walker.requests
        for asked, memory in walker.lasting.items():
            if memory.extents:
                asked.buffer = max(memory.extents, key=lambda extent: extent.size).buffer


def _is_command(kernel: Kernel) -> bool:
    moves = kernel.op.startswith(_COMMANDS) and not kernel.op.endswith((*_LAUNCHES, ".call"))
    return moves and kernel.dispatch is None


def _dispatch_the_rest(graph: Graph, steps: Mapping[Kernel, int]) -> None:
    """Give each kernel outside the dispatches one of its own, in program order."""
    for kernel in graph.kernels:
        if kernel.dispatch is None:
            when = kernel.trips, kernel.load_time, kernel.entry
            kernel.dispatch = Dispatch(kernel.line, kernel.device, *when, _is_command(kernel))
            kernel.dispatch.step = steps.get(kernel)
    ordered = dict.fromkeys([kernel.dispatch for kernel in graph.kernels] + [*graph.all_dispatches])
    graph.all_dispatches = list(filter(None, ordered))


def _fill_dispatches(graph: Graph) -> None:
    """List each dispatch's kernels, and find the boundaries that no loads and stores gave."""
    for kernel in graph.kernels:
        if dispatch := kernel.dispatch:
            dispatch.kernels.append(kernel)
            dispatch.device = dispatch.device or kernel.device
    open_ended = [each for each in graph.all_dispatches if not (each.reads or each.writes)]
    if not open_ended:
        return
    leaving = set(graph.outputs)
    for kernel in graph.kernels:
        leaving.update([b for b in kernel.inputs if _dispatch_of(b) is not kernel.dispatch])
    for dispatch in open_ended:
        _find_boundary(dispatch, leaving)


def _dispatch_of(buffer: Buffer) -> Dispatch | None:
    return buffer.producer.dispatch if buffer.producer else None


def _find_boundary(dispatch: Dispatch, leaving: set[Buffer]) -> None:
    """A dispatch reads what it does not make. It writes what others read, or it does not."""
    inside = {buffer for kernel in dispatch.kernels for buffer in kernel.inputs}
    for kernel in dispatch.kernels:
        work, trips = kernel.work, kernel.trips // max(dispatch.trips, 1)
        sizes = [t.bytes or 0 for t in work.inputs] if work.is_free else work.read_bytes
        if work.kind == "dma" and len(dispatch.kernels) > 1:  # it fetches for the others
            sizes = [min(work.bytes, tensor.bytes or 0) for tensor in work.inputs]
        for buffer, size in zip(kernel.inputs, sizes, strict=False):
            if size and _dispatch_of(buffer) is not dispatch:
                taken = max(min(size * trips, buffer.tensor.bytes or 0), size)
                dispatch.reads[buffer] = max(dispatch.reads.get(buffer, 0), taken)
        for buffer in kernel.outputs:
            if buffer in leaving or buffer not in inside:
                whole = buffer.tensor.bytes or 0
                dispatch.writes[buffer] = min(work.written_bytes * trips, whole)


def _add_uniform_weights(graph: Graph) -> None:
    """Make a weight of each constant that is used as one, although it repeats a single number.

    A bias of zeros is the same weight as the bias that training makes of it. Such a constant is an
    operand of a GEMM, or floats that a kernel spreads over a larger result. One that is as large as
    an elementwise result is only a way to write a scalar.
    """
    for kernel in graph.kernels:
        for buffer in kernel.inputs:
            if buffer.role == "constant" and (size := buffer.tensor.elements or 0) > 1:
                work = kernel.work
                is_spread = any(size < (tensor.elements or 0) for tensor in work.outputs)
                computes = work.group != "memory" or work.kind == "broadcast"
                if len(work.gemms) == 1 or (is_spread and computes and buffer.tensor.is_float):
                    buffer.role = "weight"
                    graph.weights.append(buffer)


def _drop_unused_weights(graph: Graph, preloaded: Sequence[Buffer]) -> None:
    """Keep the weights that the walked entry points use, as the earlier levels do."""
    used = {buffer for kernel in graph.kernels for buffer in kernel.inputs}.union(graph.outputs)
    unused = (set(preloaded) - used).union(graph.state)
    graph.weights = [weight for weight in graph.weights if weight not in unused]
