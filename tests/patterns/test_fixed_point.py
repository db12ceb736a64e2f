"""Quantised TFLite ops, as `tosa-converter-for-tflite` spells them, come back as those ops."""

from collections import Counter
from pathlib import Path

import pytest

from pytest_npucov.graph.kernel import leaves
from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module, read_module
from pytest_npucov.patterns.composites import form_composites


def composed(module):
    graph = build_graph(module)
    kernels = form_composites(graph)
    assert Counter(leaves(kernels)) == Counter(graph.kernels)  # none is lost or used twice
    return kernels


def converted(name):
    return composed(read_module(Path(__file__).parent / f"data/tflite/{name}.mlir.xz"))


@pytest.mark.parametrize(
    ("name", "expected", "variant", "axes"),
    [
        ("add", "elementwise:add i8 32x32x16", "", ()),
        ("squared_difference", "elementwise:mul+sub i8 32x32x16", "", ()),
        ("leaky_relu", "activation i8 32x32x16", "", ()),
        ("prelu", "activation i8 32x32x16", "", ()),
        ("sigmoid_i16", "activation i16 8x32", "table", ()),
        ("mean", "reduction:div+sum i8 32x32x16", "mean", (-3, -2)),
        ("resize", "interpolate i8 32x32x16", "", ()),
        ("softmax_i8", "softmax i8 64x100", "", (-1,)),
        ("softmax_i16", "softmax i16 8x32", "", (-1,)),
        ("folded_layer_norm", "layer_norm i8 8x32", "", (-1,)),
        ("rms_norm", "rms_norm i8 8x32", "", (-1,)),
    ],
)
def test_it_is_one_kernel_on_the_narrow_type(name, expected, variant, axes):
    (kernel,) = converted(name)
    traits = kernel.work.traits
    assert (str(KernelName.of(kernel)), traits.variant, traits.axes) == (expected, variant, axes)


def test_it_costs_what_the_op_does_and_not_what_its_spelling_does():
    (add,), (softmax,) = converted("add"), converted("softmax_i8")
    assert (add.work.flops, add.work.bytes) == (32 * 32 * 16, 3 * 32 * 32 * 16)
    assert (softmax.work.flops, softmax.work.reduced) == (5 * 64 * 100, 100)


@pytest.mark.parametrize(
    ("name", "kind", "granularity"),
    [("conv", "quantized_conv", "per-channel"), ("dense", "quantized_matmul", "per-tensor")],
)
def test_a_gemm_keeps_its_rescale_which_tells_how_its_weights_are_scaled(name, kind, granularity):
    product, rescale, *_ = (kernel.work for kernel in converted(name))
    assert (product.kind, rescale.traits.variant) == (kind, "rescale")
    assert product.traits.quantisation == (granularity, None, True)


def test_two_transformer_blocks_have_their_norms_attention_and_dense_layers():
    kinds = Counter(kernel.work.kind for kernel in converted("transformer"))
    del kinds["quantize"], kinds["transpose"]
    each = {"layer_norm": 2, "unfused_attention": 1, "quantized_matmul": 6, "elementwise": 2}
    assert kinds == {kind: 2 * count for kind, count in (each | {"activation": 1}).items()}


NARROW, WIDE = "tensor<4x8xi8>", "tensor<4x8xi32>"
SHARED = f"""func.func @main(%x: {NARROW}, %y: {NARROW}) {{
  %a = tosa.rescale %x : ({NARROW}) -> {WIDE}
  %b = tosa.rescale %y : ({NARROW}) -> {WIDE}
  %sum = tosa.add %a, %b : ({WIDE}, {WIDE}) -> {WIDE}
  %first = tosa.rescale %sum : ({WIDE}) -> {NARROW}
  %product = tosa.mul %a, %b : ({WIDE}, {WIDE}) -> {WIDE}
  %second = tosa.rescale %product : ({WIDE}) -> {NARROW}
  return %first, %second, RESULT
}}"""


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("%x", ["add i8", "mul i8"]),
        ("%a", [" i8", "add i8", "mul i8"]),
        ("%sum", [" i8", " i8", "add i32", " i32", "mul i8"]),
    ],
)
def test_ops_may_share_a_rescale_and_a_wide_value_that_is_read_elsewhere_stays(result, expected):
    kernels = composed(parse_module(SHARED.replace("RESULT", result)))
    assert [f"{kernel.work.detail} {kernel.work.dtype}" for kernel in kernels] == expected
