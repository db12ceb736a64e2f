"""A level whose weights have no names gets the layers of the source level.

The dumps in `data/` are small ONNX models, and what IREE made of them.
"""

from collections import Counter
from pathlib import Path

import pytest

from pytest_npucov.graph.kernel import leaves
from pytest_npucov.importer.build import build_graph
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.layers.weights import trace_weights
from pytest_npucov.mlir.reading.reader import read_module

DATA = Path(__file__).parent / "data"
# Each block takes 4 tokens from a width of 8 to 16, and back.
BLOCKS = {f"layers.{n}.{name}": 2 * 4 * 8 * 16 for n in (0, 1) for name in ("up", "down")}


def built(model, level, shapes=()):
    return build_graph(read_module(DATA / model / f"{level}.mlir.xz"), input_shapes=shapes)


def lowered(model, shapes=()):
    source = analyse(built(model, "source", shapes))
    return analyse(built(model, "lowered", shapes), source_graph=lambda: source)


def without_names(graph, source):
    for weight in graph.weights:
        weight.name = ""
    return analyse(graph, source_graph=lambda: source)


def gemm_flops(graph):
    found = Counter()
    for kernel in graph.kernels:
        if not kernel.load_time:
            found[kernel.layer] += kernel.work.gemm_flops * kernel.trips
    return +found


def test_a_dynamically_quantised_product_is_in_the_module_of_its_bias():
    graph = analyse(built("dynamic_int8", "source"))
    assert gemm_flops(graph) == BLOCKS
    assert [k.layer for k in graph.kernels if k.work.kind == "quantize"] == list(BLOCKS)


def test_a_lookup_that_is_folded_away_loses_no_other_name():
    assert gemm_flops(lowered("folded_lookup")) == {**BLOCKS, "head": 2 * 8 * 2}


@pytest.mark.parametrize("shapes", [[(1, 4), (1, 4)], ()], ids=["static", "dynamic"])
def test_each_table_stays_in_its_module(shapes):
    graph = lowered("two_tables", shapes)
    found = {(w.layer, w.stored_bytes) for w in trace_weights(graph, leaves(graph.kernels))}
    assert {("front.tokens", 100 * 8 * 4), ("front.segments", 2 * 8 * 4)} <= found


def test_a_convolution_keeps_its_layer_as_a_matmul():
    pixels = 12 * 12
    want = {"patch": 6 * 4 * 2 * 2, "spatial": 6 * 3 * 3, "classes": 2 * 6}
    assert gemm_flops(lowered("im2col")) == {name: 2 * pixels * n for name, n in want.items()}


def test_an_integer_product_has_the_sums_of_its_weights_its_quantiser_and_its_bias():
    kernels = lowered("qdq").kernels
    sums = [k.layer for k in kernels if (k.work.kind, k.work.dtype) == ("reduction", "i32")]
    assert sums == ["c1", "dw", "pw", "c2", "fc1", "fc2"]
    steps = [k.work.detail for k in kernels if k.layer == "dw" and k.work.kind == "elementwise"]
    quantising, of_weights = ["div", "round", "add", "max", "min"], ["mul", "mul"]
    assert steps == [*quantising, *of_weights, "sub", "mul", "mul", "add"]


@pytest.mark.parametrize("model", ["tiny_decoder", "small_cnn"])
def test_gemm_flops_are_in_the_modules_that_pytorch_names(sample, model, level):
    source = sample(model, "torch")
    graph = without_names(sample(model, level).build(), source.graph)
    assert gemm_flops(graph) == source.truth["gemm_flops_by_module"]


def test_each_product_of_a_large_model_is_where_its_name_would_put_it(sample):
    """It has three like towers, a dead layer, and projections that share their quantised input."""

    def layers(graph):
        return {part.line: part.layer for part in leaves(graph.kernels) if part.work.gemms}

    named = sample("smolvla_fp8", "global-opt")
    graph = without_names(named.build(), sample("smolvla_fp8", "torch").graph)
    assert layers(graph) == layers(named.graph)


def test_the_order_of_like_products_decides_nothing(analysed):
    def block(step):
        projections = [f"{name} linear x attn.{name}.weight" for name in "qkv"][::step]
        halves = ["g linear a mlp.gate.weight", "u linear a mlp.up.weight"][::step]
        attention = "s mm q k; p softmax.int s; a mm p v"
        return analysed("; ".join([*projections, attention, *halves, "h silu g; r mul.Tensor h u"]))

    source, graph = block(1), block(-1)
    graph.kernels = leaves(graph.kernels)
    for kernel in graph.kernels:
        kernel.layer = ""
    found = [k.layer for k in without_names(graph, source).kernels if k.work.gemms]
    assert found == ["attn.v", "attn.k", "attn.q", "attn", "mlp.up", "mlp.gate"]


def test_nothing_carries_over_from_another_model(sample):
    other = sample("small_cnn", "torch").graph
    graph = without_names(sample("tiny_decoder", "global-opt").build(), other)
    assert "blocks.1.attention_0.query" in gemm_flops(graph)
