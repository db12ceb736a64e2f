"""The torch dialect's matmuls, convolutions and attention."""

import math
from collections.abc import Callable
from functools import partial

from pytest_npucov.graph.formula import WHOLE, steps_in
from pytest_npucov.graph.tensor import Quantisation
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm
from pytest_npucov.importer.dialects.torch import shapes as torch_shapes
from pytest_npucov.importer.dialects.torch.windows import window_traits
from pytest_npucov.importer.op_table import Ops, seen_as
from pytest_npucov.importer.registry import name_of
from pytest_npucov.importer.toolkit import gemms
from pytest_npucov.importer.toolkit.effects import with_steps, with_traits
from pytest_npucov.importer.toolkit.einsum import einsum
from pytest_npucov.importer.toolkit.facts import Shape, Unknown, refined, static
from pytest_npucov.importer.toolkit.recurrent import recurrence
from pytest_npucov.importer.toolkit.shapes import reduced, result_by
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.traits import quantisation_by


def _linear(site: Site) -> Effect:
    *rows, depth = site.shape(0)
    columns = site.shape(1)[:-1]
    gemm = Gemm(1, math.prod(rows), math.prod(columns), depth)
    result = refined(site.result, (*rows, *columns))
    return gemms.matmul(site, site.tensors, gemm, [result], bias=2 in site.tensors)


def _summed_batches(site: Site) -> Effect:
    batch, m, k = site.shape(1)
    effect = gemms.matmul(site, [1, 2, 0], Gemm(1, m, site.shape(2)[-1], batch * k), bias=True)
    return gemms.with_factors(effect, site.const(4), site.const(3))


def _scaled(site: Site) -> Effect:
    gemm, shape = gemms.broadcast_gemm(site.shape(0), site.shape(1))
    effect = gemms.matmul(site, site.tensors, gemm, [refined(site.result, shape)], scaled=True)
    bias = 8 if "_v2" in name_of(site.op.form) else 4
    if bias in site.tensors:
        effect = with_steps(effect, ["add"])
    return with_traits(effect, Traits(quantisation=_scales_of_weights(site, gemm)))


def _scales_of_weights(site: Site, gemm: Gemm) -> Quantisation | None:
    """The scales of `_scaled_mm` are one in all, one for each column, or one for each block."""
    count = site.tensor(3).elements if 3 in site.tensors else None
    if not count:
        return None
    return quantisation_by(site, 3, None, None if count == gemm.n else gemm.n * gemm.k // count)


def _grouped(scaled: bool, site: Site) -> Effect:
    """Each group of rows or columns has a matrix of its own, as the experts of a layer do.

    The work does not depend on how the rows are shared out. One side may hold all the groups in
    two axes, and the other one matrix for each.
    """
    left, right = site.shape(0), site.shape(1)
    if {len(left), len(right)} - {2, 3}:
        raise Unknown("its operands are not matrices or stacks of them")
    (m, k), n = left[-2:], right[-1]
    shape = {(3, 3): (left[0], m, n), (2, 2): (None, m, n)}.get((len(left), len(right)), (m, n))
    if (len(left), len(right)) == (2, 3):  # no more experts are read than there are rows
        site = seen_as(site, {1: (min(right[0], m), k, n)})
    gemm = Gemm(left[0] if len(left) == len(right) == 3 else 1, m, n, k)
    effect = gemms.matmul(site, site.tensors, gemm, [refined(site.result, shape)], scaled=scaled)
    return with_traits(effect, Traits(variant="grouped"))


def _four_bit(columns: Callable[[Site], int | None], site: Site) -> Effect:
    """The weights are packed in a layout of the back end's own, so `columns` counts them."""
    rows, depth, count = site.shape(0)[:-1], site.shape(0)[-1:], columns(site)
    if count is None:
        raise Unknown("its number of columns is not a constant")
    gemm = Gemm(1, math.prod(rows), count, math.prod(depth))
    result = refined(site.result, (*rows, count))
    effect = gemms.matmul(site, site.tensors, gemm, [result], scaled=True)
    size = site.integer(2)
    found = Quantisation("per-channel") if size == gemm.k else Quantisation("per-group", size)
    return with_traits(effect, Traits(quantisation=found))


def _convolution(groups: int, is_transposed: Callable[[Site], object]) -> Rule:
    """Return a convolution's rule. Where it has its groups also tells where it has the rest."""

    def shape(site: Site) -> Shape:
        if is_transposed(site):
            return torch_shapes.spread(site, (3, 4, 7, 5, 8) if groups == 8 else (3, 4, 5, 7, 6))
        filters, _, *taps = site.shape(1)
        return torch_shapes.slid(site, filters, taps, (3, 4, 5))

    def rule(site: Site) -> Effect:
        if is_transposed(site) is None:
            raise Unknown("whether it is transposed is not a constant")
        effect = gemms.channels_first_convolution(
            site,
            [0, 1, 2],
            result_by(site, shape),
            [stride or 1 for stride in site.sizes(3) or ()],
            site.integer(groups) or 0,
            bool(is_transposed(site)),
            has_bias=2 in site.tensors,
        )
        layout = "nc*_cf*" if is_transposed(site) else "nc*_fc*"
        dilations = 7 if is_transposed(site) and groups == 6 else 5
        return with_traits(effect, window_traits(site, layout, site.shape(1)[2:], 4, dilations))

    return rule


def _attention(causal: int, site: Site) -> Effect:
    """`causal` is the position of `is_causal`. Any tensor after the third is a mask."""
    if min(len(site.shape(at)) for at in range(3)) < 2:
        raise Unknown("its query, key and value are not all matrices")
    *batch, queries, depth = site.shape(0)
    keys, value_size = site.shape(1)[-2], site.shape(2)[-1]
    # Keys may have fewer heads than queries, or queries fewer batches than keys.
    others = zip(batch, site.shape(1)[-2 - len(batch) : -2], strict=False)
    batch = [max(pair) for pair in others] if len(site.shape(1)) == len(batch) + 2 else batch
    scores = Gemm(math.prod(batch), queries, keys, depth)
    outputs = [refined(site.result, (*batch, queries, value_size))]
    effect = gemms.attention(site, site.tensors, scores, value_size, outputs)
    flag = site.integer(causal) if causal < len(site.operands) else False
    found = Traits(mask=len(site.tensors) > 3, causal=None if flag is None else bool(flag))
    return with_traits(effect, found)


def _tensordot(site: Site) -> Effect:
    sides = [(site.shape(at), static(site.sizes(at + 2))) for at in (0, 1)]
    rows, columns = (math.prod(static(reduced(*side, keep=False))) for side in sides)
    return gemms.matmul(site, [0, 1], Gemm(1, rows, columns, gemms.product(*sides[0])))


def _recurrent(site: Site) -> Effect:
    """The third operand lists the matrices and biases of every layer and direction."""
    if not site.items(2):
        raise Unknown("its sequences are packed")
    weights = [static(tensor.shape) for tensor in site.items(2) if len(tensor.shape or ()) == 2]
    *rows, _ = site.shape(0)
    states = [refined(t, site.items(1)[0].shape) for t in site.results[1:] if t]
    outputs = [refined(site.result, (*rows, None)), *states]
    return recurrence(site, weights, math.prod(rows), outputs)


def _bilinear(site: Site) -> Effect:
    features, first, second = site.shape(2)
    rows = math.prod(site.shape(0)[:-1])
    gemm = Gemm(1, rows, features * second, first)
    effect = gemms.matmul(site, [0, 2, 1, 3], gemm, bias=3 in site.tensors)
    return gemms.with_more(effect, [Gemm(rows, 1, features, second)])


def _product(site: Site) -> Effect:
    return gemms.broadcast_matmul(site, [0, 1])


def _biased_product(site: Site) -> Effect:
    """`beta * bias + alpha * product`. With a beta of 0 the bias is not read."""
    beta, alpha = site.const(3), site.const(4)
    if beta == 0:
        return gemms.with_factors(gemms.broadcast_matmul(site, [1, 2]), alpha)
    effect = gemms.broadcast_matmul(site, [1, 2, 0], bias=True)
    return gemms.with_factors(effect, alpha, beta)


def _activated_product(site: Site) -> Effect:
    """The last operand says whether the activation is GELU, and not ReLU."""
    text = WHOLE["gelu" if site.const(5) is True else "relu"]
    return with_steps(_biased_product(site), steps_in(text))


def _eight_bit(site: Site) -> Effect:
    gemm, shape = gemms.broadcast_gemm(site.shape(0), site.shape(1)[::-1])
    effect = gemms.matmul(site, [0, 1, 2], gemm, [refined(site.result, shape)])
    return with_traits(effect, Traits(quantisation=quantisation_by(site, 2, None)))


# Where each op has `is_causal`.
_ATTENTIONS = {
    "scaled_dot_product_attention _scaled_dot_product_attention_math": 5,
    "_scaled_dot_product_fused_attention_overrideable": 5,
    "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu": 4,
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention": 6,
}
_FOUR_BIT = """_weight_int4pack_mm _weight_int4pack_mm_for_cpu
    _weight_int4pack_mm_with_scales_and_zeros"""


OPS = Ops()
OPS.add("matmul", {"matmul mm mv dot vdot linalg_matmul": _product, "linear inner": _linear})
OPS.add("matmul", {"addmm addmv": _biased_product}, addbmm=_summed_batches)
OPS.add("matmul", _addmm_activation=_activated_product)
OPS.add("matmul", tensordot=_tensordot, einsum=lambda site: einsum(site, site.const(0), [1]))
OPS.add("batch_matmul", bmm=_product, baddbmm=_biased_product, bilinear=_bilinear)
OPS.add("matmul", {"_grouped_mm grouped_mm grouped_mm_fallback": partial(_grouped, False)})
OPS.add(
    "quantized_matmul",
    {
        "_scaled_mm _scaled_mm_v2": _scaled,
        "_scaled_grouped_mm _scaled_grouped_mm_v2": partial(_grouped, True),
        _FOUR_BIT: partial(_four_bit, lambda site: next(iter(site.shape(3)[1:]), None)),
        "_dyn_quant_matmul_4bit": partial(_four_bit, lambda site: site.integer(4)),
    },
    _int_mm=_product,
    _weight_int8pack_mm=_eight_bit,
)
OPS.add("conv", {"conv1d conv2d conv3d": _convolution(6, lambda site: False)})
OPS.add("conv", {"convolution _convolution": _convolution(8, lambda site: site.const(6))})
OPS.add("transposed_conv", {f"conv_transpose{n}d": _convolution(6, lambda _: True) for n in "123"})
OPS.add("attention", {names: partial(_attention, at) for names, at in _ATTENTIONS.items()})
OPS.add("recurrent", {"lstm gru rnn_tanh rnn_relu": _recurrent})
