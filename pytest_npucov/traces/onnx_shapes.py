"""The work of a node in an ONNX Runtime profile.

A profile has the shapes of a node's inputs and results, but none of its attributes. It also leaves
out the inputs that are not given, and the weights that the runtime packed when it loaded the model.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, product

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Gemm, Work
from pytest_npucov.importer.dialects.onnx.ops import OPS as ONNX
from pytest_npucov.importer.op_table import VIEW
from pytest_npucov.importer.toolkit.facts import Facts
from pytest_npucov.traces import shapes
from pytest_npucov.traces.op_kinds import UNKNOWN, is_gemm
from pytest_npucov.traces.shapes import KnownShape, sizes

_MOST_READINGS = 256


def work_of(op: str, kind: str, inputs: list[Tensor], outputs: list[Tensor]) -> Work | None:
    """Return the work of a node, or None if the profile does not tell it."""
    if not is_gemm(kind):
        is_idle = kind == UNKNOWN or ONNX.kinds.get(op) == VIEW
        return None if is_idle else shapes.plain(kind, inputs, outputs)
    if not inputs or not outputs or not all(sizes(outputs[0])) or op not in _SIZERS:
        return None
    return _SIZERS[op](op, inputs, outputs)


def _matmul(op: str, inputs: list[Tensor], outputs: list[Tensor]) -> Work | None:
    """The sizes follow from the left operand and the result, whatever is packed or transposed."""
    left, result = sizes(inputs[0]), sizes(outputs[0])
    right = sizes(inputs[1]) if len(inputs) > 1 else ()
    if len(left) < 2 or len(result) < len(left):
        return None
    m, n = result[-2:]
    k = left[-1] if left[-2] == m else math.prod(left) // math.prod(result[:-1])
    # Quantised weights have three axes too, but they are blocks and no batch.
    batch = right[:-2] if len(inputs) == 2 and inputs[1].dtype == inputs[0].dtype else ()
    batch = result[:-2] if math.prod(batch) > 1 else ()
    return shapes.matmul((*result[:-1], k), (*batch, k, n), inputs[0].dtype) if k else None


def _convolution(op: str, inputs: list[Tensor], outputs: list[Tensor]) -> Work | None:
    """The filters are the next input of the image's rank. Their count tells where channels are."""
    image, result, transposed = sizes(inputs[0]), sizes(outputs[0]), op == "ConvTranspose"
    alike = [shape for shape in map(sizes, inputs[1:]) if len(shape) == len(image) == len(result)]
    if len(image) < 3 or not alike or (alike == [result] and "Fused" in op):  # only its addend
        return None

    def turned(shape: KnownShape) -> KnownShape:
        return shape[0], shape[-1], *shape[1:-1]

    weight = turned(alike[0]) if op == "NhwcConv" else alike[0]
    layouts = [(image, result), (turned(image), turned(result))]
    for before, after in layouts[::-1] if op.startswith(("Nhwc", "QLinear")) else layouts:
        wide, narrow = (after, before) if transposed else (before, after)
        strides = tuple(map(_stride, wide[2:], narrow[2:], weight[2:]))
        work = shapes.convolution(before, weight, after, strides, inputs[0].dtype, transposed)
        if work and narrow[1] == weight[0]:
            return work
    return None


def _stride(before: int, after: int, taps: int) -> int:
    """Return the stride that fits the sizes of an axis with the usual padding."""
    ratio = max(round(before / max(after, 1)), 1)
    fitting = (
        stride
        for padding in ((taps - 1) // 2 * 2, 0)
        for stride in (ratio, *range(1, min(taps, 64) + 1))
        if (before + padding - taps) // stride + 1 == after
    )
    return next(fitting, ratio)


def _einsum(op: str, inputs: list[Tensor], outputs: list[Tensor]) -> Work | None:
    """The equation is not recorded, so it counts only if the sizes allow just one product."""
    if len(inputs) != 2:
        return None
    left, right, result = (Counter(sizes(tensor)) for tensor in (*inputs, outputs[0]))
    lengths = sorted({*left, *right, *result} - {1})
    choices = product(*(_roles(n, left[n], right[n], result[n]) for n in lengths))
    readings = list(islice(choices, _MOST_READINGS))
    found = {Gemm(*map(math.prod, zip(*each, strict=True))) for each in readings if each}
    fitting = [gemm for gemm in found if gemm.k > 1]
    if len(fitting) != 1 or len(readings) == _MOST_READINGS:
        return None
    batch, m, n, k = fitting[0]
    return shapes.matmul((batch, m, k), (batch, k, n), inputs[0].dtype)


def _roles(length: int, left: int, right: int, result: int) -> Iterator[Gemm]:
    """Yield each way to share out the axes of one length, given how many each tensor has.

    A batch axis is in all three tensors, and a row, a column or a summed axis is in two. So two
    axes in each are either two batch axes, or one of each other role.
    """
    for batch in range(min(left, right, result) + 1):
        others, odd = divmod(left + right + result - 3 * batch, 2)
        counts = [others - (absent - batch) for absent in (right, left, result)]
        if not odd and min(counts) >= 0:
            yield Gemm(length**batch, *(length**count for count in counts))


def _attention(op: str, inputs: list[Tensor], outputs: list[Tensor]) -> Work | None:
    """Only operands with an axis for heads tell their number. The FLOPs do not depend on it."""
    query, result = sizes(inputs[0]), sizes(outputs[0])
    others = [sizes(tensor) for tensor in inputs[1:]]
    cache = next((shape for shape in map(sizes, outputs[1:2]) if len(shape) > 3), ())
    # When Q, K and V are packed into one operand, the next is a cache, a bias or a mask.
    key_ranks = []
    if op == "GroupQueryAttention":
        key_ranks = [3]
    elif len(query) < 5:
        key_ranks = [3, 4, 5]
    key = others[0] if others and len(others[0]) in key_ranks else ()
    if len(query) < 3 or len(result) not in (3, 4) or cache in others[2 if key else 0 :]:
        return None  # a cache that does not grow is a buffer, of which an unknown part is used
    batch, rows = result[0], result[-2]
    value_width = math.prod(result) // (batch * rows)
    width = math.prod(query) // (batch * rows) if key else value_width
    projections = []
    if op == "QAttention" or (op == "Attention" and not key):
        if not others or not others[0]:
            return None
        projections = [Gemm(1, batch * rows, others[0][-1], query[-1])]  # as wide as its bias
        width = (others[0][-1] - value_width) // 2
    keys = cache[-2] if cache else key[2 if len(key) == 4 else 1] if key else rows
    depth = next((shape[-1] for shape in (cache, key, query) if len(shape) > 3), width)
    heads = max(width // max(depth, 1), 1)
    operands = [(rows, width), (keys, width), (keys, value_width)]
    dtype = inputs[0].dtype
    split = [Facts(Tensor((batch, heads, n, size // heads), dtype)) for n, size in operands]
    work = shapes.by_rule("scaled_dot_product_attention", split, Tensor(None, dtype))
    return work and replace(work, gemms=(*work.gemms, *projections))


_SIZERS: dict[str, Callable[[str, list[Tensor], list[Tensor]], Work | None]] = {
    op: sizer
    for sizer, ops in {
        _matmul: """MatMul FusedMatMul FusedMatMulActivation TransposeMatMul MatMulInteger
            MatMulInteger16 MatMulIntegerToFloat DynamicQuantizeMatMul QLinearMatMul MatMulNBits
            MatMulBnb4 Gemm FusedGemm GemmFastGelu GemmFloat8 QGemm""",
        _convolution: """Conv FusedConv NhwcConv NhwcFusedConv ConvInteger QLinearConv
            ConvTranspose CausalConvWithState""",
        _einsum: "Einsum",
        _attention: "Attention QAttention MultiHeadAttention GroupQueryAttention",
    }.items()
    for op in ops.split()
}
