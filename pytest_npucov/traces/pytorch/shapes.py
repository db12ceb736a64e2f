"""The work of an ATen call. PyTorch records inputs only, so results are worked out."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.traces import shapes
from pytest_npucov.traces.op_kinds import is_gemm, moves_no_data
from pytest_npucov.traces.shapes import DTYPES, KnownShape, shape_from, sizes

SHAPES_KEY = "Input Dims"
TYPES_KEY = "Input type"
VALUES_KEY = "Concrete Inputs"
KINDS_WITH_VALUES = ("conv", "transposed_conv", "pool", "interpolate")
"""Those whose work depends on arguments that are not tensors, such as a stride."""


@dataclass(frozen=True)
class _Call:
    tensors: Mapping[int, Tensor]
    """By argument position."""
    listed: tuple[Tensor, ...]
    """Those of arguments that are lists of tensors."""
    values: Mapping[int, str]

    @property
    def dtype(self) -> str:
        return next(iter(self.tensors.values())).dtype if self.tensors else "f32"

    def shape(self, position: int) -> KnownShape:
        return sizes(self.tensors[position]) if position in self.tensors else ()

    def numbers(self, position: int, axes: int) -> KnownShape:
        """A list of integers, one for each axis; empty if it was not recorded."""
        found = tuple(map(int, re.findall(r"\d{1,9}", self.values.get(position, ""))))
        return found * axes if len(found) == 1 else found if len(found) == axes else ()


def work_of(name: str, kind: str, args: Mapping[str, object]) -> Work | None:
    dims, types, values = (args.get(key) for key in (SHAPES_KEY, TYPES_KEY, VALUES_KEY))
    if not isinstance(dims, list) or not isinstance(types, list):
        return None
    tensors, listed = {}, []
    for position, (dim, spelling) in enumerate(zip(dims, map(str, types), strict=False)):
        if (shape := shape_from(dim)) is not None and spelling.lower() in DTYPES:
            tensors[position] = Tensor(shape, DTYPES[spelling.lower()])
        elif spelling == "TensorList" and isinstance(dim, list):
            # The trace does not give the element type of a list.
            listed += [Tensor(shape, "f32") for shape in map(shape_from, dim) if shape]
    texts = dict(enumerate(map(str, values))) if isinstance(values, list) else {}
    call = _Call(tensors, tuple(listed), texts)
    if is_gemm(kind):
        rule = _GEMM_RULES.get(name.removeprefix("aten::"))
        return rule(call) if rule else None
    if kind == "unknown" or moves_no_data(name):
        return None
    result = _RESULTS.get(kind, _broadcast)(call)
    inputs = (*tensors.values(), *listed)
    if result is None or not inputs:
        return None
    if kind in ("copy", "fill") and name.endswith("_"):  # the first argument is only written
        inputs = inputs[1:]
    return shapes.plain(kind, inputs, [Tensor(result, call.dtype)])


def _matmul(left: int, call: _Call) -> Work | None:
    return shapes.matmul(call.shape(left), call.shape(left + 1), call.dtype)


def _linear(call: _Call) -> Work | None:
    return shapes.matmul(call.shape(0), call.shape(1)[::-1], call.dtype)


def _attention(call: _Call) -> Work | None:
    return shapes.attention(call.shape(0), call.shape(1), call.shape(2), call.dtype)


def _convolution(call: _Call) -> Work | None:
    image, weight = call.shape(0), call.shape(1)
    axes = len(weight) - 2
    strides, pads, dilations = (call.numbers(position, axes) for position in (3, 4, 5))
    if len(image) != len(weight) or not (strides and pads and dilations) or 0 in strides:
        return None
    reaches = [gap * (taps - 1) + 1 for gap, taps in zip(dilations, weight[2:], strict=True)]
    along = list(zip(image[2:], reaches, strides, pads, strict=True))
    if call.values.get(6) == "True":
        extra, groups = call.numbers(7, axes) or (0,) * axes, call.numbers(8, 1) or (1,)
        grown = [(size - 1) * stride - 2 * pad + reach for size, reach, stride, pad in along]
        result = (image[0], weight[1] * groups[0], *map(sum, zip(grown, extra, strict=True)))
        return shapes.convolution(image, weight, result, strides, call.dtype, transposed=True)
    shrunk = [(size + 2 * pad - reach) // stride + 1 for size, reach, stride, pad in along]
    return shapes.convolution(image, weight, (image[0], weight[0], *shrunk), strides, call.dtype)


# Every convolution passes through `aten::convolution`, which has all the arguments.
_GEMM_RULES: dict[str, Callable[[_Call], Work | None]] = {
    **dict.fromkeys(
        ("mm", "bmm", "matmul", "mv", "dot", "_int_mm", "_scaled_mm"), partial(_matmul, 0)
    ),
    **dict.fromkeys(("addmm", "addmv", "baddbmm", "_addmm_activation"), partial(_matmul, 1)),
    **dict.fromkeys(("linear", "mkldnn_linear", "mkldnn::_linear_pointwise"), _linear),
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
    **dict.fromkeys(
        (
            "scaled_dot_product_attention",
            "_scaled_dot_product_flash_attention",
            "_scaled_dot_product_flash_attention_for_cpu",
            "_scaled_dot_product_efficient_attention",
            "_scaled_dot_product_cudnn_attention",
        ),
        _attention,
    ),
}


def _broadcast(call: _Call) -> KnownShape:
    return shapes.broadcast(*map(sizes, call.tensors.values()))


def _like_first(call: _Call) -> KnownShape:
    return call.shape(0)


def _pooled(call: _Call) -> KnownShape:
    image = call.shape(0)
    axes = max(len(image) - 2, 0)
    if len(call.values) <= 2:  # adaptive: the second argument is the size of the result
        return (*image[:2], *call.numbers(1, axes))
    strides = call.numbers(2, axes) or call.numbers(1, axes) or (1,) * axes
    return (*image[:2], *(-(-n // max(s, 1)) for n, s in zip(image[2:], strides, strict=True)))


def _resized(call: _Call) -> KnownShape | None:
    image = call.shape(0)
    size = call.numbers(1, len(image) - 2)
    return (*image[:2], *size) if size else None


_RESULTS: dict[str, Callable[[_Call], KnownShape | None]] = {
    "pool": _pooled,
    "interpolate": _resized,
    "reduction": lambda call: (),
    "concat": lambda call: (sum(math.prod(sizes(tensor)) for tensor in call.listed),),
    "embedding": lambda call: (*call.shape(1), *call.shape(0)[1:]),
    "gather": lambda call: None,
    **dict.fromkeys(
        ("layer_norm", "rms_norm", "batch_norm", "group_norm", "scatter", "pad"), _like_first
    ),
}
