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


@pytest.mark.parametrize("pool", [16, 1024])
def test_a_paged_cache_costs_the_pages_that_its_table_names(pool, generic):
    operands = f"1x2x8x64xbf16 {pool}x2x32x64xbf16 {pool}x2x32x64xbf16 2x4xsi32"
    name = "ttnn.paged_scaled_dot_product_attention_decode"
    pages = 2 * 4 * (2 * 32 * 64 * 2)
    assert generic(name, "", operands, "1x2x8x64xbf16").work.read_bytes == (2048, pages, pages, 32)


@pytest.mark.parametrize(("attributes", "rows"), [("token_index = 0 : ui32", 1), ("", 32)])
def test_a_rotary_embedding_reads_the_rows_of_its_tokens(attributes, rows, generic):
    operands = "1x8x32x64xbf16 1x1x8192x64xbf16 1x1x8192x64xbf16"
    work = generic("ttnn.rotary_embedding", attributes, operands, "1x8x32x64xbf16").work
    assert work.read_bytes[1:] == (rows * 128, rows * 128)
    assert work.other_flops == 3 * 8 * 32 * 64


def test_a_bias_may_spread_the_product(generic):
    work = generic("ttnn.linear", "", "6x7xf32 7x5xf32 4x6x5xf32", "4x6x5xf32").work
    assert (work.gemm_flops, work.other_flops) == (2 * 6 * 5 * 7, 4 * 6 * 5)


@pytest.mark.parametrize(("how", "flops"), [("sum", 24), ("max", 24), ("invalid", 0)])
def test_a_scatter_that_reduces_does_so_once_for_each_update(how, flops, generic):
    attributes = f"dim = 0 : i32, scatter_reduce_type = #ttcore.reduce_type<{how}>"
    work = generic("ttir.scatter", attributes, "99x8xf32 3x8xi32 3x8xf32", "99x8xf32").work
    assert work.other_flops == flops


def test_a_function_that_was_hoisted_to_the_cpu_is_costed_on_the_host():
    x = "tensor<4x4xf32>"
    text = f"""
    ttcore.device_module {{ builtin.module {{
      func.func @main(%x: {x}) -> {x} {{
        %r = call @hoisted(%x) {{ttir.cpu_hoisted_call}} : ({x}) -> {x}
        return %r : {x}
      }}
      func.func private @hoisted({x}) -> {x}
    }} }}
    ttcore.cpu_module {{ builtin.module {{
      func.func @hoisted(%a: {x}) -> {x} {{
        %r = "ttir.matmul"(%a, %a) : ({x}, {x}) -> {x}
        return %r : {x}
      }}
    }} }}"""
    (kernel,) = build_graph(parse_module(text)).kernels
    assert (kernel.uncosted, kernel.work.gemm_flops, kernel.on_host) == (None, 128, True)
