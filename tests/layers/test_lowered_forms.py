"""The form that the compiler gives a kernel does not decide its layer."""

from pathlib import Path

from pytest_npucov.importer.build import build_graph
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.mlir.reading.reader import parse_module, read_module

SAMPLES = Path(__file__).parents[2] / "sample_models"


def test_locations_move_no_kernel_of_a_dispatch_if_the_structure_tells_the_layers(sample):
    def layers(source_layers):
        (path,) = (SAMPLES / "tiny_decoder").glob("*.stream.*")
        graph = build_graph(read_module(path))
        for weight in graph.weights:
            weight.name = ""
        for kernel in graph.kernels:
            kernel.origin = "model.mlir", 1
        source = sample("tiny_decoder", "torch").graph
        return [k.layer for k in analyse(graph, (), source_layers, lambda: source).kernels]

    assert layers(lambda file: {1: "elsewhere"}) == layers(None)


def layers_of(arguments, body):
    text = f"func.func @main({arguments}) {{\n{body}\nreturn\n}}"
    return [(k.work.kind, k.layer) for k in analyse(build_graph(parse_module(text))).kernels]


def test_a_product_of_gathered_windows_is_named_as_the_convolution_that_it_is():
    body = """%e = tensor.empty() : tensor<6x3xf32>
      %windows = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i + j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%x : tensor<8xf32>) outs(%e : tensor<6x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<6x3xf32>
      %y = linalg.matmul ins(%windows, %w : tensor<6x3xf32>, tensor<3x3xf32>) outs(%e : tensor<6x3xf32>) -> tensor<6x3xf32>"""
    assert layers_of("%x: tensor<8xf32>, %w: tensor<3x3xf32>", body)[-1] == ("matmul", "conv_0")


def test_an_encoding_comes_off_in_the_layer_that_made_the_result():
    plain, encoded = "tensor<8x8xf32>", "tensor<8x8xf32, #iree_encoding.testing<>>"
    body = f"""%e = tensor.empty() : {encoded}
      %y = linalg.matmul ins(%x, %w : {plain}, {plain}) outs(%e : {encoded}) -> {encoded}
      %z = iree_encoding.unset_encoding %y : {encoded} -> {plain}"""
    found = layers_of(f"%x: {plain}, %w: {plain}", body)
    assert found == [("matmul", "linear_0"), ("pack", "linear_0")]
