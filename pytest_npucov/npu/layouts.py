"""How images lie in memory on an NPU that runs in passes: inside which others, and in what order.

An image is best stored in bricks, a few channels at a time, where a block of it lies together. It
must be row-major if it is seen from outside the NPU, or in two shapes, or is cut within a brick.
"""

from collections.abc import Iterator, Sequence

from pytest_npucov.graph.kernel import Buffer, Graph, Kernel
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.cost.passes.lowering import image_of, passes_of
from pytest_npucov.npu.launches import Launch
from pytest_npucov.npu.target.kernel_rules import has_constant_weights
from pytest_npucov.npu.target.loading import Target

_CANNOT_WRITE_IN_PLACE = ("concat", "pad", "slice", "transpose")
_View = tuple[int, int] | None
"""The width and the channels with which a launch sees a buffer; None if it needs plain rows."""


def lay_out(launches: Sequence[Launch], graph: Graph, target: Target) -> dict[Buffer, Buffer]:
    """Tell each launch which buffers are written in place and which are row-major. Return, for
    each buffer that is a part of another, that other one."""
    readers: dict[Buffer, list[Launch]] = {}
    makers: dict[Buffer, Launch] = {}
    for launch in launches:
        makers.update(dict.fromkeys(launch.writes, launch))
        for buffer in launch.reads:
            readers.setdefault(buffer, []).append(launch)
    homes: dict[Buffer, Buffer] = {}
    in_place: set[Buffer] = set()
    for launch in launches:
        kernel = launch.kernels[0]
        kind = kernel.work.kind
        if not launch.on_npu or kernel.dispatch or kind not in target.memory.views:
            continue
        if kind == "pad" and launch.is_view:
            launch.is_view = launch.is_command = _is_window_padding(kernel, readers)
        if kind in ("slice", "pad") and launch.is_view and kernel.inputs:
            homes[kernel.outputs[0]] = kernel.inputs[0]
        elif kind in ("concat", "pad") and len(launch.kernels) == 1:
            for part in kernel.inputs:
                is_private = len(readers.get(part, ())) == 1 and part not in graph.outputs
                if is_private and _writes_anywhere(makers.get(part)):
                    in_place.add(part)
                    homes[part] = kernel.outputs[0]
            if kind == "concat":
                launch.is_view = launch.is_command = in_place.issuperset(kernel.inputs)
    for buffer in homes:
        while homes[buffer] in homes:
            homes[buffer] = homes[homes[buffer]]
    row_major = _row_major(launches, graph, homes, target)
    for launch in launches:
        launch.in_place, launch.row_major = in_place, row_major
    return homes


def _is_window_padding(pad: Kernel, readers: dict[Buffer, list[Launch]]) -> bool:
    """Return whether only windows read a pad, which can make its border as they go."""
    work = pad.work
    if not work.inputs or image_of(work.inputs[0]).channels != image_of(work.outputs[0]).channels:
        return False
    windows = [launch.kernels[0].work.window for launch in readers.get(pad.outputs[0], ())]
    return bool(windows) and all(window and max(window.taps, default=1) > 1 for window in windows)


def _writes_anywhere(maker: Launch | None) -> bool:
    if maker is None or not maker.on_npu:
        return False
    return maker.kernels[-1].work.kind not in _CANNOT_WRITE_IN_PLACE


def _row_major(
    launches: Sequence[Launch], graph: Graph, homes: dict[Buffer, Buffer], target: Target
) -> set[Buffer]:
    views: dict[Buffer, set[_View]] = {buffer: {None} for buffer in graph.outputs}
    for launch in launches:
        for buffer, view in _views(launch, target):
            views.setdefault(buffer, set()).add(view if buffer.role == "computed" else None)
    wholes = {homes.get(b, b) for b, seen in views.items() if len(seen) > 1 or None in seen}
    return {buffer for buffer in views if homes.get(buffer, buffer) in wholes}


def _views(launch: Launch, target: Target) -> Iterator[tuple[Buffer, _View]]:
    kernel = launch.kernels[0]
    work = kernel.work
    passes = passes_of(work, target.passes) if launch.on_npu else []
    if not passes or _needs_rows(kernel, target):
        yield from ((buffer, None) for buffer in (*launch.reads, *launch.writes))
        return
    is_matmul = bool(work.gemms) and not work.window
    for buffer, tensor in zip(kernel.inputs, work.inputs, strict=False):
        image = passes[0].source if is_matmul else image_of(tensor, work.traits.layout)
        is_regrouped = work.kind == "reduction" and passes[0].source.channels != image.channels
        yield buffer, None if is_regrouped else (image.width, image.channels)
    image = passes[0].result if is_matmul else image_of(work.outputs[0], work.traits.layout)
    is_interleaved = work.kind == "interpolate" and passes[-1].repeats > 1
    for buffer in launch.writes:
        yield buffer, None if is_interleaved else (image.width, image.channels)


def _needs_rows(kernel: Kernel, target: Target) -> bool:
    work = kernel.work
    if work.gemms:
        return not has_constant_weights(kernel)
    if work.kind in ("concat", "slice"):
        return _cuts_a_brick(work, target.passes.brick_channels or 1)
    if work.kind == "elementwise":
        # Without a broadcast, a few channels are better done as one long row.
        is_narrow = image_of(work.outputs[0]).channels < target.matrix.cols
        return is_narrow and all(tensor.shape == work.outputs[0].shape for tensor in work.inputs)
    return work.kind in ("transpose", "softmax")


def _cuts_a_brick(work: Work, brick: int) -> bool:
    whole, parts = work.outputs[0], work.inputs[:-1]
    if work.kind == "slice":
        whole, parts = work.inputs[0], work.outputs
    sizes = (image_of(part).channels for part in parts)
    return any(size != image_of(whole).channels and size % brick for size in sizes)
