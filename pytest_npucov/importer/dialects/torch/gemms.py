"""The torch dialect's matmuls, convolutions and attention."""

import math
from collections.abc import Callable

from pytest_npucov.graph.work import Gemm
from pytest_npucov.importer.dialects.torch import shapes as torch_shapes
from pytest_npucov.importer.op_table import Ops
from pytest_npucov.importer.toolkit import gemms
from pytest_npucov.importer.toolkit.einsum import einsum
from pytest_npucov.importer.toolkit.facts import Shape, Unknown, refined, static
from pytest_npucov.importer.toolkit.recurrent import recurrence
from pytest_npucov.importer.toolkit.shapes import reduced, result_by
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site


def _linear(site: Site) -> Effect:
    *rows, depth = site.shape(0)
    columns = site.shape(1)[:-1]
    gemm = Gemm(1, math.prod(rows), math.prod(columns), depth)
    result = refined(site.result, (*rows, *columns))
    return gemms.matmul(site, site.tensors, gemm, [result], bias=2 in site.tensors)


def _summed_batches(site: Site) -> Effect:
    batch, m, k = site.shape(1)
    return gemms.matmul(site, [1, 2, 0], Gemm(1, m, site.shape(2)[-1], batch * k), bias=True)


def _scaled(site: Site) -> Effect:
    m, k = site.shape(0)
    gemm = Gemm(1, m, site.shape(1)[-1], k)
    return gemms.matmul(site, site.tensors, gemm, scaled=True)


def _convolution(groups: int, is_transposed: Callable[[Site], object]) -> Rule:
    """By where the op has its number of groups, which also tells where it has the rest."""

    def shape(site: Site) -> Shape:
        if is_transposed(site):
            return torch_shapes.spread(site, (3, 4, 7, 5, 8) if groups == 8 else (3, 4, 5, 7, 6))
        filters, _, *taps = site.shape(1)
        return torch_shapes.slid(site, filters, taps, (3, 4, 5))

    def rule(site: Site) -> Effect:
        if is_transposed(site) is None:
            raise Unknown("whether it is transposed is not a constant")
        return gemms.channels_first_convolution(
            site,
            [0, 1, 2],
            result_by(site, shape),
            [stride or 1 for stride in site.sizes(3) or ()],
            site.integer(groups) or 0,
            bool(is_transposed(site)),
        )

    return rule


def _attention(site: Site) -> Effect:
    *batch, queries, depth = site.shape(0)
    keys, value_size = site.shape(1)[-2], site.shape(2)[-1]
    # Keys may have fewer heads than queries, or queries fewer batches than keys.
    others = zip(batch, site.shape(1)[-2 - len(batch) : -2], strict=False)
    batch = [max(pair) for pair in others] if len(site.shape(1)) == len(batch) + 2 else batch
    scores = Gemm(math.prod(batch), queries, keys, depth)
    outputs = [refined(site.result, (*batch, queries, value_size))]
    return gemms.attention(site, site.tensors, scores, value_size, outputs)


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
    return gemms.broadcast_matmul(site, [1, 2, 0], bias=True)


def _packed_product(site: Site) -> Effect:
    return gemms.matmul(site, [0, 1, 2], Gemm(1, site.shape(0)[0], *site.shape(1)))


_ATTENTIONS = """scaled_dot_product_attention _scaled_dot_product_attention_math
    _scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu
    _scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention"""

OPS = Ops()
OPS.add("matmul", {"matmul mm mv dot vdot linalg_matmul": _product, "linear inner": _linear})
OPS.add("matmul", {"addmm addmv _addmm_activation": _biased_product}, addbmm=_summed_batches)
OPS.add("matmul", tensordot=_tensordot, einsum=lambda site: einsum(site, site.const(0), [1]))
OPS.add("batch_matmul", bmm=_product, baddbmm=_biased_product, bilinear=_bilinear)
OPS.add("quantized_matmul", _int_mm=_product, _scaled_mm=_scaled)
OPS.add("quantized_matmul", _weight_int8pack_mm=_packed_product)
OPS.add("conv", {"conv1d conv2d conv3d": _convolution(6, lambda site: False)})
OPS.add("conv", {"convolution _convolution": _convolution(8, lambda site: site.const(6))})
OPS.add("transposed_conv", {f"conv_transpose{n}d": _convolution(6, lambda _: True) for n in "123"})
OPS.add("attention", {_ATTENTIONS: _attention})
OPS.add("recurrent", {"lstm gru rnn_tanh rnn_relu": _recurrent})
