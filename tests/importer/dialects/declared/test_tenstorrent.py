import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.mlir.reading.reader import parse_module, read_module

DOT = "batch_dims_lhs = array<i64: 0>, batch_dims_rhs = array<i64: 0>, contract_dims_lhs = array<i64: 1>, contract_dims_rhs = array<i64: 2>"
FLAT = "batch_size = 1, input_height = 6, input_width = 6, in_channels = 4, out_channels = 8, kernel_size = array<i32: 3, 3>, groups = 2"


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "result", "kind", "expected"),
    [
        ("ttir.dot_general", DOT, "2x7x3xf32 2x5x7xf32", "2x3x5xf32", "batch_matmul", 2 * 2 * 3 * 5 * 7),
        ("ttnn.linear", "transpose_b = true", "3x7xf32 5x7xf32 5xf32", "3x5xf32", "matmul", 210 + 15),
        ("ttnn.matmul", 'activation = "relu"', "3x7xf32 7x5xf32", "3x5xf32", "matmul", 210 + 15),
        ("ttir.conv2d", "stride = 1", "1x6x6x4xf32 8x4x3x3xf32", "1x4x4x8xf32", "conv", 2 * 16 * 8 * 36),
        ("ttir.conv2d", "channel_dim = 1, height_dim = 2, width_dim = 3", "1x4x6x6xf32 8x4x3x3xf32", "1x8x4x4xf32", "conv", 2 * 16 * 8 * 36),
        ("ttnn.conv2d", FLAT, "1x1x36x4xf32 1x1x36x8xf32", "1x1x16x8xf32", "grouped_conv", 2 * 16 * 8 * 18),
        ("ttir.conv_transpose2d", "stride = 2", "1x5x5x4xf32 4x6x2x2xf32", "1x10x10x6xf32", "transposed_conv", 2 * 25 * 4 * 6 * 4),
        ("ttir.max_pool2d", "kernel = 2 : i32, stride = 2 : i32", "1x4x4x3xf32", "1x2x2x3xf32", "pool", 48),
        ("ttnn.scaled_dot_product_attention_decode", "", "1x2x4x8xf32 2x1x16x8xf32 2x1x16x8xf32", "1x2x4x8xf32", "attention", (4 * 8 + 5) * 2 * 4 * 16),
        ("ttnn.paged_scaled_dot_product_attention_decode", "", "1x2x4x8xf32 99x1x32x8xf32 99x1x32x8xf32 2x3xi32", "1x2x4x8xf32", "attention", (4 * 8 + 5) * 2 * 4 * 96),
        ("ttir.sum", "dim_arg = [0 : i32], keep_dim = false", "5x3xf32", "3xf32", "reduction", 15),
        ("ttir.fill_cache", "", "2x64xf32 2x4xf32", "", "insert", 0),
    ],
)  # fmt: skip
def test_an_op_costs_what_its_definition_says(
    name, attributes, operands, result, kind, expected, generic
):
    kernel = generic(name, attributes, operands, result)
    assert (kernel.uncosted, kernel.work.kind, kernel.work.flops) == (None, kind, expected)
    assert kernel.lowered == name.startswith("ttnn.")


@pytest.mark.parametrize(
    ("segments", "has_mask"), [("1, 1, 1, 1, 0", True), ("1, 1, 1, 0, 1", False)]
)
def test_segments_tell_which_optional_operand_is_there(segments, has_mask, generic):
    attributes = f"is_causal = false, operandSegmentSizes = array<i32: {segments}>"
    kernel = generic(
        "ttir.scaled_dot_product_attention", attributes, "1x2x8x8xf32 " * 4, "1x2x8x8xf32"
    )
    assert (kernel.work.traits.mask, kernel.work.traits.causal) == (has_mask, False)


def test_a_destination_operand_is_not_read(graph_of):
    x = "tensor<4xf32>"
    body = f'%e = ttir.empty() : {x}\n%r = "ttir.add"(%a, %a, %e) : ({x}, {x}, {x}) -> {x}'
    (kernel,) = graph_of(f"%a: {x}", body).kernels
    assert kernel.work.bytes == 3 * 16


@pytest.fixture
def mlp(repository):
    return repository / "tests/data/tenstorrent_mlp/mlp.ttnn.mlir"


def test_parameters_name_the_layers_and_cached_work_runs_at_load_time(mlp):
    graph = analyse(build_graph(read_module(mlp)))
    assert [(k.work.kind, k.layer, k.load_time) for k in graph.kernels] == [
        ("cast", "mlp.up", True),
        ("matmul", "mlp.up", False),
        ("gelu", "mlp", False),
        ("matmul", "mlp.down", False),
    ]
    assert graph.kernels[1].work.read_bytes == (32 * 64 * 2, 64 * 128)  # block floats take a byte


def test_a_tensor_that_moves_from_dram_to_l1_has_another_encoding(mlp):
    def result_of_gelu(text):
        (gelu,) = [k for k in build_graph(parse_module(text)).kernels if k.op == "ttnn.gelu"]
        return gelu.work.outputs[0].encoding

    text = mlp.read_text()
    assert "l1" in result_of_gelu(text)
    assert "l1" not in result_of_gelu(text.replace("bf16>, #l1>", "bf16>, #dram>"))
