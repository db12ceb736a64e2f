"""Rewrites a kernel into the passes that the hardware can run, as the NPU's compiler would."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.cost.problems import is_transposed, width_of
from pytest_npucov.npu.target.hardware import Passes, has_slopes
from pytest_npucov.npu.target.sizes import along

Engine = Literal["conv", "depthwise", "pool", "vector", "dma"]
Pair = tuple[int, int]
"""A size along the height, and along the width."""

_COPIES = ("quantize", "cast", "copy", "slice", "broadcast")
_TALLEST_MATRIX = 16
"""The rows of a matrix are laid out as an image that is about square, but no taller than this."""


class Image(NamedTuple):
    height: int
    width: int
    channels: int
    bits: int

    @property
    def elements(self) -> int:
        return self.height * self.width * self.channels

    @property
    def bytes(self) -> float:
        return self.elements * self.bits / 8


class Pass(NamedTuple):
    """One run of the hardware over an image."""

    engine: Engine
    source: Image
    result: Image
    taps: Pair = (1, 1)
    """Of the window as it is run, with any zeros that stand for a dilation."""
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    upscale: int = 1
    """The source is stretched by this much along both axes as it is read."""
    repeats: int = 1
    weights: int = 0
    """How many each repeat reads, without the zeros."""
    operand: int | None = 0
    """Which of the kernel's inputs is the source; None for the result of the pass before."""
    is_preparatory: bool = False
    """Its result is only for the next pass."""


def passes_of(work: Work, limits: Passes) -> list[Pass]:
    """Return a kernel's passes, or none if it is not of a kind that runs in passes."""
    tensors = (*work.inputs, *work.outputs)
    if not work.inputs or len(work.outputs) != 1 or not all(t.elements for t in tensors):
        return []
    source, result = image_of(work.inputs[0]), image_of(work.outputs[0])
    if work.window:
        return _of_window(work, limits)
    if work.gemms:
        return _of_matmul(work)
    if work.kind == "reduction":
        return _of_reduction(work)
    if work.kind == "interpolate":
        return _of_resize(work)
    if work.kind == "transpose":
        return [Pass("dma", source, source)]
    if work.kind in ("elementwise", "softmax") or has_slopes(work):
        return [Pass("vector", result._replace(bits=source.bits), result)]
    if work.kind == "concat":
        parts = map(image_of, work.inputs)
        return [Pass("pool", part, part, operand=n) for n, part in enumerate(parts)]
    if work.kind == "pad":
        return _of_pad(source, result)
    if work.kind in _COPIES or work.group == "activation":
        # A copy is a pool with a window of one element.
        return [Pass("pool", result._replace(bits=source.bits), result)]
    return []


def image_of(tensor: Tensor, layout: str = "") -> Image:
    """Return a tensor as one image. Without a layout, its last axis is the channels."""
    sizes = along(tensor, layout, "hwc")
    if None in sizes:
        *outer, width, channels = (1, 1, *(size or 1 for size in tensor.shape or ()))
        sizes = [math.prod(outer), width, channels]
    height, width, channels = (size or 1 for size in sizes)
    return Image(height, width, channels, width_of(tensor.dtype))


def _pair(sizes: Sequence[int]) -> Pair:
    height, width = (1, 1, *sizes)[-2:]
    return height, width


def _of_window(work: Work, limits: Passes) -> list[Pass]:
    layout, window = work.traits.layout, work.window
    if window is None or len(window.taps) > 2 or None in along(work.inputs[0], layout, "hwc"):
        return []
    source, result = image_of(work.inputs[0], layout), image_of(work.outputs[0], layout)
    repeats = (work.outputs[0].elements or 0) // result.elements
    taps, strides = _pair(window.taps), _pair(window.strides)
    engine: Engine = "pool"
    weights = 0
    if work.gemms:
        groups = work.gemms[0].batch
        weights = math.prod(taps) * source.channels // groups * result.channels
        engine = "depthwise" if 1 < groups == source.channels else "conv"
        if engine == "conv":
            source = source._replace(channels=source.channels // groups)
            result = result._replace(channels=result.channels // groups)
            repeats, weights = repeats * groups, weights // groups
    whole = Pass(engine, source, result, taps, strides, repeats=repeats, weights=weights)
    if is_transposed(work):
        # With zeros between the source's pixels it is an ordinary convolution.
        return [whole._replace(strides=(1, 1), upscale=max(strides))]
    whole = _dilated(whole, _pair(work.traits.dilations), limits.max_dilation)
    if limits.max_stride and max(strides) > limits.max_stride:
        whole = _unrolled(whole)
    return [whole]


def _dilated(whole: Pass, dilations: Pair, most: int | None) -> Pass:
    """Let the hardware do the largest factor of each dilation that it can, and zeros the rest.

    If it dilates by 2 at most, 3 taps with a dilation of 6 become 7 taps with a dilation of 2.
    """
    taps, kept = [], []
    for count, dilation in zip(whole.taps, dilations, strict=True):
        factor = min(most or dilation, dilation)
        while dilation % factor:
            factor -= 1
        taps.append((count - 1) * (dilation // factor) + 1)
        kept.append(factor)
    return whole._replace(taps=_pair(taps), dilations=_pair(kept))


def _unrolled(whole: Pass) -> Pass:
    """Return a pass for each pixel of the result, which needs no stride."""
    height, width = reach(whole)
    return whole._replace(
        source=whole.source._replace(height=height, width=width),
        result=whole.result._replace(height=1, width=1),
        strides=(1, 1),
        repeats=whole.repeats * whole.result.height * whole.result.width,
    )


def reach(each: Pass) -> Pair:
    """Return how many pixels of the source a window spans."""
    return _pair([(n - 1) * step + 1 for n, step in zip(each.taps, each.dilations, strict=True)])


def _of_pad(source: Image, result: Image) -> list[Pass]:
    """Return a copy of the source, and one of the border from a constant."""
    added = max(result.elements - source.elements, 1)
    border = Image(1, max(added // result.channels, 1), result.channels, result.bits)
    if result.channels > source.channels:
        border = result._replace(channels=result.channels - source.channels)
    return [Pass("pool", source, source), Pass("pool", border, border, operand=1)]


def _of_matmul(work: Work) -> list[Pass]:
    if len(work.gemms) > 1:
        return []
    batch, m, n, k = work.gemms[0]
    height = min(math.isqrt(m), _TALLEST_MATRIX)
    while m % height:
        height -= 1
    source = Image(height, m // height, k, width_of(work.dtype))
    return [Pass("conv", source, source._replace(channels=n), repeats=batch, weights=n * k)]


def _of_reduction(work: Work) -> list[Pass]:
    """Return a window over the reduced axes: a pool for an extreme, and else weights of one."""
    tensor, axes = work.inputs[0], work.traits.axes
    if not axes or not tensor.shape:
        return []
    inner = math.prod(size or 1 for size in tensor.shape[len(tensor.shape) + max(axes) + 1 :])
    outer = max((tensor.elements or 0) // (inner * work.reduced), 1)
    source = Image(outer, work.reduced, inner, width_of(tensor.dtype))
    is_sum = any(step.op == "sum" for step in work.formula)
    engine: Engine = "depthwise" if is_sum else "pool"
    return [Pass(engine, source, source._replace(width=1), taps=(1, work.reduced))]


def _of_resize(work: Work) -> list[Pass]:
    """Return passes that each double the image. To interpolate, the last also averages."""
    source, whole = (image_of(t, work.traits.layout) for t in (work.inputs[0], work.outputs[0]))
    scale = max(round(whole.height / source.height), round(whole.width / source.width), 1)
    is_linear = work.traits.mode != "nearest" and source.height * source.width > 1
    if is_linear and work.traits.variant == "half_pixel":
        # It copies the source to give it a border. Each of the four pixels that are made from one
        # has its own weights, and a pass that strides over the whole result.
        weighing = Pass("depthwise", whole, whole, taps=(2, 2), repeats=4, operand=None)
        return [Pass("pool", source, source, is_preparatory=True), weighing]
    found: list[Pass] = []
    while source.height * source.width > 1 and 2 ** (len(found) + 1) < scale:
        doubled = source._replace(height=2 * source.height, width=2 * source.width)
        operand = None if found else 0
        found.append(Pass("pool", source, doubled, upscale=2, operand=operand, is_preparatory=True))
        source = doubled
    taps = (scale, scale) if is_linear else (1, 1)
    return [*found, Pass("pool", source, whole, taps, upscale=2, operand=None if found else 0)]
