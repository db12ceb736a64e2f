"""ONNX's products, convolutions, attention and recurrent layers, with ONNX Runtime's own."""

import math
from collections.abc import Sequence

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Gemm
from pytest_npucov.importer.dialects.onnx.shapes import number, numbers, slid
from pytest_npucov.importer.op_table import Ops
from pytest_npucov.importer.toolkit import gemms
from pytest_npucov.importer.toolkit.einsum import einsum
from pytest_npucov.importer.toolkit.facts import Shape, Unknown, refined
from pytest_npucov.importer.toolkit.recurrent import recurrence
from pytest_npucov.importer.toolkit.shapes import result_by
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site


def _product(right: int, others: Sequence[int] = (), bias: int | None = None) -> Rule:
    """By where the op has its second matrix, its scales and zero points, and its bias."""

    def matrix(site: Site, at: int, flag: str) -> tuple[int, ...]:
        shape = site.shape(at)
        return (*shape[:-2], *reversed(shape[-2:])) if number(site, flag, 0) else shape

    def rule(site: Site) -> Effect:
        if number(site, "transBatchA", 0) or number(site, "transBatchB", 0):
            raise Unknown("its batch axes are transposed")
        gemm, shape = gemms.broadcast_gemm(matrix(site, 0, "transA"), matrix(site, right, "transB"))
        reads = [at for at in (0, right, *others, bias) if at is not None and at in site.tensors]
        result = refined(site.result, shape)
        return gemms.matmul(site, reads, gemm, [result], bias=bias in site.tensors)

    return rule


def _packed_product(site: Site) -> Effect:
    *rows, depth = site.shape(0)
    gemm = Gemm(1, math.prod(rows), (numbers(site, "N"))[0], depth)
    result = refined(site.result, (*rows, gemm.n))
    return gemms.matmul(site, site.tensors, gemm, [result], bias=5 in site.tensors, scaled=True)


def _spread(site: Site) -> Shape | None:
    """The result of a transposed convolution."""
    (batch, _, *spatial), (_, filters, *taps) = site.shape(0), site.shape(1)
    rank, pads = len(taps), numbers(site, "pads")
    strides, gaps = (numbers(site, name) or (1,) * rank for name in ("strides", "dilations"))
    extra = numbers(site, "output_padding") or (0,) * rank
    if site.word("torch.onnx.auto_pad").startswith("SAME") or numbers(site, "output_shape"):
        return None
    sizes = [
        (size - 1) * strides[n] + extra[n] + (taps[n] - 1) * gaps[n] + 1 - sum(pads[n::rank])
        for n, size in enumerate(spatial)
    ]
    return batch, filters * number(site, "group", 1), *sizes


def _convolution(filters: int, bias: int | None = None, transposed: bool = False) -> Rule:
    def shape(site: Site) -> Shape | None:
        count, _, *taps = site.shape(filters)
        return _spread(site) if transposed else slid(site, taps, count)

    return lambda site: gemms.channels_first_convolution(
        site,
        [0, filters, *([] if bias is None else [bias])],
        result_by(site, shape),
        numbers(site, "strides"),
        number(site, "group", 1),
        transposed,
    )


def _by_heads(site: Site, at: int, heads: int) -> tuple[int, ...]:
    """Batch, heads, length and depth, from those or from batch, length and heads x depth."""
    shape = site.shape(at)
    return shape if len(shape) == 4 else (shape[0], heads, shape[1], shape[2] // heads)


def _attention(past: int) -> Rule:
    """`past` is the operand that holds the cached keys."""

    def rule(site: Site) -> Effect:
        if site.tensors[:3] != (0, 1, 2) or site.attribute("torch.onnx.qkv_hidden_sizes"):
            raise Unknown("its query, key and value are packed together")
        heads = number(site, "q_num_heads", number(site, "num_heads", 0))
        shared = number(site, "kv_num_heads", heads)
        batch, heads, queries, depth = _by_heads(site, 0, heads)
        _, shared, keys, value_size = _by_heads(site, 2, shared)
        if site.op.form.wrapped_name == "onnx.GroupQueryAttention":
            # Its cache may be a buffer of fixed size, so it is told the length that counts.
            keys = _total_length(site)
        elif past in site.tensors:
            keys += site.shape(past)[2]
        flat, split = (batch, queries, heads * value_size), (batch, heads, queries, value_size)
        caches = [refined(t, (batch, shared, keys, depth)) for t in site.results[1:3] if t]
        outputs = [refined(site.result, split if len(site.shape(0)) == 4 else flat), *caches]
        scores = Gemm(batch * heads, queries, keys, depth)
        return gemms.attention(site, site.tensors, scores, value_size, outputs)

    return rule


def _total_length(site: Site) -> int:
    length = site.integer(6)
    if length is None and 3 in site.tensors:
        raise Unknown("how much of its cache is used is only known at run time")
    return site.shape(1)[1] if length is None else length


def _standard_or_fused(site: Site) -> Effect:
    """ONNX Runtime has an older `Attention` of its own, which also projects its input."""
    if site.attribute("torch.onnx.num_heads") is None:
        return _attention(4)(site)
    (batch, length, width), heads = site.shape(0), number(site, "num_heads", 1)
    sizes = numbers(site, "qkv_hidden_sizes") or (site.shape(1)[1] // 3,) * 3
    keys = length + (site.shape(4)[3] if 4 in site.tensors else 0)
    scores = Gemm(batch * heads, length, keys, sizes[0] // heads)
    outputs = [refined(site.result, (batch, length, sizes[2]))]
    effect = gemms.attention(site, site.tensors, scores, sizes[2] // heads, outputs)
    return gemms.with_more(effect, [Gemm(1, batch * length, sum(sizes), width)])


def _recurrent(site: Site) -> Effect:
    steps, batch, _ = site.shape(0)
    directions, _, hidden = site.shape(2)
    weights = [site.shape(at)[1:] for at in (1, 2)] * directions
    shapes = [(steps, directions, batch, hidden), *[(directions, batch, hidden)] * 2]
    if number(site, "layout", 0):
        shapes = [(steps, batch, directions, hidden), *[(steps, directions, hidden)] * 2]
    pairs = zip(site.results, shapes, strict=False)
    outputs = [refined(tensor or Tensor((0,), "i8"), shape) for tensor, shape in pairs]
    return recurrence(site, weights, steps * batch, outputs)


def _einsum(site: Site) -> Effect:
    return einsum(site, site.word("torch.onnx.equation"), list(site.tensors))


OPS = Ops()
OPS.add("matmul", {"MatMul FusedMatMul": _product(1), "Gemm FusedGemm": _product(1, bias=2)})
OPS.add("matmul", Einsum=_einsum)
OPS.add(
    "quantized_matmul",
    MatMulInteger=_product(1, (2, 3)),
    MatMulIntegerToFloat=_product(1, (2, 3, 4, 5), 6),
    DynamicQuantizeMatMul=_product(1, (2, 3), 4),
    QLinearMatMul=_product(3, (1, 2, 4, 5, 6, 7)),
    QGemm=_product(3, (1, 2, 4, 5, 7, 8), 6),
    MatMulNBits=_packed_product,
)
OPS.add("conv", {"Conv FusedConv": _convolution(1, 2)})
OPS.add("quantized_conv", ConvInteger=_convolution(1), QLinearConv=_convolution(3, 8))
OPS.add("transposed_conv", ConvTranspose=_convolution(1, 2, transposed=True))
OPS.add("attention", Attention=_standard_or_fused, MultiHeadAttention=_attention(6))
OPS.add("attention", GroupQueryAttention=_attention(3))
OPS.add("recurrent", {"LSTM GRU RNN": _recurrent})
