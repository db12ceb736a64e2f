"""The sizes of a kernel that a rule can limit, and the words for them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pytest_npucov.graph.tensor import Quantisation, Tensor
from pytest_npucov.graph.work import Gemm, Work

Values = Sequence[float | None]
"""A size for each axis or GEMM. None is unknown, and no values means that it does not apply."""


class Size(NamedTuple):
    words: str
    of: Callable[[Work], Values]


def along(tensor: Tensor, layout: str, axes: str) -> list[int | None]:
    """Return an image's sizes along some of the axes `ndhwc`. One that it lacks has size 1."""
    image = layout.partition("_")[0]
    if tensor.shape is None or len(tensor.shape) != len(image):
        return [None] * len(axes)
    return [tensor.shape[image.index(axis)] if axis in image else 1 for axis in axes]


def quantisations(work: Work) -> list[Quantisation]:
    """Return how a kernel's inputs are quantised, as far as its op or their types tell."""
    found = [work.traits.quantisation, *(tensor.quantisation for tensor in work.inputs)]
    return [quantisation for quantisation in found if quantisation]


def _largest(values: Iterable[int | None]) -> Values:
    values = list(values)
    return [None] if None in values else [max((value or 0 for value in values), default=0)]


def _rank(work: Work) -> Values:
    # Unit dimensions come and go between levels, so they must not decide a placement.
    shapes = (tensor.shape for tensor in (*work.inputs, *work.outputs))
    return _largest(None if shape is None else sum(n != 1 for n in shape) for shape in shapes)


def _of_gemms(size: Callable[[Gemm], int]) -> Callable[[Work], Values]:
    def sizes(work: Work) -> Values:
        if work.uncosted and not work.gemms:
            return [None]
        return [size(gemm) for gemm in work.gemms]

    return sizes


def _scales(work: Work) -> Values:
    if work.kind == "interpolate" and not work.traits.scale:
        return [None]
    return work.traits.scale


def _taps(work: Work) -> tuple[int, ...]:
    return work.window.taps if work.window else ()


def _strides(work: Work) -> tuple[int, ...]:
    return work.window.strides if work.window else ()


def _dilations(work: Work) -> tuple[int, ...]:
    return work.traits.dilations or (1,) * len(_taps(work))


def _image(axis: str) -> Callable[[Work], Values]:
    return lambda work: along(work.inputs[0], work.traits.layout, axis) if work.inputs else [None]


def _channels(work: Work, *, inputs: bool) -> Values:
    """Return the channels of a convolution or image, k or n of a matmul, or else the last axis."""
    if work.gemms:
        batch, _, n, k = work.gemms[0]
        groups = batch if work.window else 1
        return [groups * (k // max(math.prod(_taps(work)), 1) if inputs else n)]
    tensors = work.inputs if inputs else work.outputs
    if tensors and work.traits.layout:
        return along(tensors[0], work.traits.layout, "c")
    return [None] if not tensors or tensors[0].shape is None else tensors[0].shape[-1:]


def _reduced_axes(work: Work) -> Values:
    shape, axes = work.inputs[0].shape if work.inputs else None, work.traits.axes
    return [shape[axis] for axis in axes] if shape and axes else [work.reduced]


def _for_each_axis(name: str, values: Callable[[Work], Values]) -> dict[str, Size]:
    """Return the size along every axis, and along the last two. A 1-D window has only a width."""
    return {
        name: Size(f"a {name}", values),
        f"{name}_height": Size(f"a {name} height", lambda work: values(work)[-2:-1]),
        f"{name}_width": Size(f"a {name} width", lambda work: values(work)[-1:]),
    }


SIZES = {
    "batch": Size("a batch", _of_gemms(lambda gemm: gemm.batch)),
    "m": Size("m", _of_gemms(lambda gemm: gemm.m)),
    "n": Size("n", _of_gemms(lambda gemm: gemm.n)),
    "k": Size("k", _of_gemms(lambda gemm: gemm.k)),
    "rank": Size("a rank", _rank),
    "elements": Size(
        "a tensor size", lambda work: _largest(t.elements for t in (*work.inputs, *work.outputs))
    ),
    "reduced": Size("a reduced length", lambda work: [work.reduced]),
    "reduced_axis": Size("a reduced axis", _reduced_axes),
    **_for_each_axis("window", _taps),
    **_for_each_axis("stride", _strides),
    **_for_each_axis("dilation", _dilations),
    "window_area": Size("a window area", lambda w: [math.prod(_taps(w))] if w.window else []),
    "padding": Size("padding", lambda work: [n for pair in work.traits.padding for n in pair]),
    "images": Size("a number of images", _image("n")),
    "height": Size("an image height", _image("h")),
    "width": Size("an image width", _image("w")),
    "input_channels": Size("a count of input channels", lambda w: _channels(w, inputs=True)),
    "output_channels": Size("a count of output channels", lambda w: _channels(w, inputs=False)),
    "scale": Size("a scale", _scales),
    "group_size": Size(
        "a group size", lambda work: [q.group_size for q in quantisations(work) if q.group_size]
    ),
}
