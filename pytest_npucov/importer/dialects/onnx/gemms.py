"""ONNX's matrix products and recurrent layers, with ONNX Runtime's own."""

import math
from collections.abc import Sequence

from pytest_npucov.graph.tensor import Quantisation, Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm
from pytest_npucov.importer.dialects.onnx.arithmetic import with_activation
from pytest_npucov.importer.dialects.onnx.attributes import (
    count,
    number,
    op_name,
    present,
    ranked,
    word,
)
from pytest_npucov.importer.op_table import Ops, seen_as
from pytest_npucov.importer.toolkit import gemms
from pytest_npucov.importer.toolkit.effects import with_traits
from pytest_npucov.importer.toolkit.einsum import einsum
from pytest_npucov.importer.toolkit.facts import refined
from pytest_npucov.importer.toolkit.recurrent import recurrence
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.traits import quantisation_by


def _matrix(site: Site, at: int, side: str) -> tuple[int, ...]:
    """Return an operand's shape after the transposes that the op does itself."""
    shape = site.shape(at)
    if number(site, f"transBatch{side}", 0):  # the first axis moves to just before the last
        shape = (*shape[1:-1], *shape[:1], *shape[-1:])
    return (*shape[:-2], *reversed(shape[-2:])) if number(site, f"trans{side}", 0) else shape


def _product(
    right: int,
    others: Sequence[int] = (),
    bias: int | None = None,
    scales: tuple[int, int] | None = None,
) -> Rule:
    """Return a product's rule, from the positions of its operands.

    `others` are all its scales and zero points, and `scales` are those two of the second matrix.
    """

    def rule(site: Site) -> Effect:
        gemm, shape = gemms.broadcast_gemm(_matrix(site, 0, "A"), _matrix(site, right, "B"))
        reads, result = present(site, 0, right, *others, bias), refined(site.result, shape)
        effect = gemms.matmul(site, reads, gemm, [result], bias=bias in site.tensors)
        beta = site.real("torch.onnx.beta", "beta") if bias in site.tensors else None
        effect = gemms.with_factors(effect, site.real("torch.onnx.alpha", "alpha"), beta)
        fused = "gelu" if op_name(site) == "GemmFastGelu" else word(site, "activation").lower()
        found = Traits(variant=fused, quantisation=scales and quantisation_by(site, *scales))
        return with_traits(with_activation(site, effect), found)

    return rule


def blockwise(site: Site, depth: int, zero_points: int | None, default: int = 0) -> Traits:
    """Return the traits of weights that have a scale for each block of `block_size`."""
    size, symmetric = number(site, "block_size", default), not present(site, zero_points)
    found = Quantisation("per-group", size, symmetric)
    if not 0 < size < depth:
        found = Quantisation("per-channel", None, symmetric)
    bits = number(site, "bits", number(site, "expert_weight_bits", 0))
    return Traits(variant=f"{bits}-bit" if bits else "", quantisation=found)


def _packed_product(bias: int | None, zero_points: int | None = None, block: int = 0) -> Rule:
    """Return the rule of a product whose weights are packed in blocks, a row for each column."""

    def rule(site: Site) -> Effect:
        *rows, depth = site.shape(0) or (1,)
        columns = number(site, "N", 0) or ranked(site, 1, 2)[0]
        gemm, result = Gemm(1, math.prod(rows), columns, depth), (*rows, columns)
        outputs, has_bias = [refined(site.result, result)], bias in site.tensors
        effect = gemms.matmul(site, site.tensors, gemm, outputs, bias=has_bias, scaled=True)
        return with_traits(effect, blockwise(site, depth, zero_points, block))

    return rule


def _packed_products(columns: Sequence[str], results: Sequence[str]) -> Rule:
    """Return the rule of several packed products of one input, given their widths' attributes."""

    def rule(site: Site) -> Effect:
        *rows, depth = site.shape(0) or (1,)
        first, *others = (Gemm(1, math.prod(rows), count(site, n), depth) for n in columns)
        widths = [*(count(site, name) for name in results), depth]
        outputs = [refined(t, (*rows, n)) for t, n in zip(site.results, widths, strict=False) if t]
        weights = [0, *range(3, 3 * len(columns) + 1, 3)]
        reads = [*weights, *(at for at in site.tensors if at not in weights)]
        effect = gemms.with_more(gemms.matmul(site, reads, first, outputs, scaled=True), others)
        return with_traits(effect, blockwise(site, depth, None))

    return rule


def _grouped(site: Site) -> Effect:
    """Each row is multiplied by the matrices that it picks. No other matrix is read."""
    (rows, depth), picks = ranked(site, 0, 2), ranked(site, 2, 2)[1]
    groups, *matrix = ranked(site, 1, 3)
    columns = matrix[0 if number(site, "transB", 0) else 1]
    site = seen_as(site, {1: (min(groups, rows * picks), *matrix)})
    gemm, result = Gemm(1, rows * picks, columns, depth), (rows, picks, columns)
    outputs = [refined(site.result, result)]
    effect = gemms.matmul(site, site.tensors, gemm, outputs, bias=3 in site.tensors)
    return with_traits(effect, Traits(variant="grouped"))


def _experts(matrices: Sequence[int], zero_points: int | None = None) -> Rule:
    """Return the rule of a mixture of experts, in which each token passes through `k` MLPs."""

    def rule(site: Site) -> Effect:
        shape, experts = ranked(site, 0, 2, 3), ranked(site, matrices[0], 3)[0]
        rows, width = math.prod(shape[:-1]) * count(site, "k", 1), shape[-1]
        is_packed = zero_points is not None
        each = 8 // min(count(site, "expert_weight_bits", 4), 8) if is_packed else 1
        weights, products = present(site, *matrices), []
        for at in weights:
            inner = math.prod(site.shape(at)[1:]) * each // max(width, 1)
            products.append(
                Gemm(1, rows, *((width, inner) if at == matrices[1] else (inner, width)))
            )
        others = [at for at in site.tensors[1:] if at not in weights]
        stacks = {at: site.shape(at) for at in site.tensors[2:]}
        used = {at: (min(experts, rows), *s[1:]) for at, s in stacks.items() if s[:1] == (experts,)}
        outputs = [refined(site.result, shape)]
        effect = gemms.matmul(seen_as(site, used), [0, *weights, *others], products[0], outputs)
        found = blockwise(site, width, zero_points) if is_packed else Traits()
        return with_traits(gemms.with_more(effect, products[1:]), found._replace(variant="grouped"))

    return rule


def _recurrent(site: Site) -> Effect:
    steps, batch, _ = ranked(site, 0, 3)
    order = -1 if op_name(site) == "DynamicQuantizeLSTM" else 1  # its matrices are transposed
    directions = ranked(site, 2, 3)[0]
    weights = [ranked(site, at, 3)[1:][::order] for at in (1, 2)]
    hidden = weights[1][1]
    shapes = [(steps, directions, batch, hidden), *[(directions, batch, hidden)] * 2]
    if number(site, "layout", 0):
        shapes = [(steps, batch, directions, hidden), *[(steps, directions, hidden)] * 2]
    pairs = zip(site.results, shapes, strict=False)
    outputs = [refined(tensor or Tensor((0,), "i8"), shape) for tensor, shape in pairs]
    return recurrence(site, weights * directions, steps * batch, outputs)


OPS = Ops()
OPS.add("matmul", {"MatMul FusedMatMul FusedMatMulActivation TransposeMatMul": _product(1)})
OPS.add("matmul", {"Gemm FusedGemm GemmFastGelu": _product(1, bias=2)})
OPS.add("matmul", GemmFloat8=_product(1, (3, 4, 5), 2), GroupedMatMul=_grouped)
OPS.add("matmul", Einsum=lambda site: einsum(site, word(site, "equation"), list(site.tensors)))
OPS.add("matmul", MoE=_experts((2, 4, 6)))
OPS.add(
    "quantized_matmul",
    MatMulInteger=_product(1, (2, 3), scales=(3, 3)),
    MatMulInteger16=_product(1),
    MatMulIntegerToFloat=_product(1, (2, 3, 4, 5), 6, (3, 5)),
    DynamicQuantizeMatMul=_product(1, (2, 3), 4, (2, 3)),
    QLinearMatMul=_product(3, (1, 2, 4, 5, 6, 7), scales=(4, 5)),
    QGemm=_product(3, (1, 2, 4, 5, 7, 8), 6, (4, 5)),
    MatMulNBits=_packed_product(5, 3),
    MatMulBnb4=_packed_product(None),
    MatMulBlockQuantizedFp4Weight=_packed_product(5, block=16),
    MatMulBlockQuantizedFp8Weight=_packed_product(4, block=128),
    MatMulNBitsMlp=_packed_products(["N", "N"], ["N"]),
    MatMulNBitsQkv=_packed_products(["Nq", "Nkv", "Nkv"], ["Nq", "Nkv", "Nkv"]),
    QMoE=_experts((2, 5, 8), zero_points=11),
)
OPS.add("recurrent", {"LSTM GRU RNN DynamicQuantizeLSTM": _recurrent})
