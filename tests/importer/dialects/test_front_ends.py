"""One op at a time, against hand arithmetic."""

import re

import pytest

from pytest_npucov.importer.vocabulary import is_bookkeeping, is_known_op


def vtensor(spelt):
    *sizes, dtype = spelt.split("x")
    return f"!torch.vtensor<[{','.join(sizes)}],{dtype}>"


def signature(operands, result, spell):
    """Arguments, their uses and the op's type, from `2x3xf32 3x4xf32`. A dash is left out."""
    types = ["!torch.none" if each == "-" else spell(each) for each in operands.split()]
    arguments = ", ".join(f"%a{n}: {type_}" for n, type_ in enumerate(types))
    uses = ", ".join(f"%a{n}" for n in range(len(types)))
    return arguments, uses, f"({', '.join(types)}) -> {spell(result)}"


ONNX = [
    ("Gemm", "7x3xf32 5x7xf32", "?x?xf32", "transA = 1, transB = 1", "matmul", 2 * 3 * 5 * 7),
    ("MatMul", "2x3x7xf32 7x5xf32", "f32", "", "matmul", 2 * 6 * 5 * 7),
    ("MatMulInteger", "3x7xui8 7x5xsi8", "3x5xsi32", "", "quantized_matmul", 210),
    (
        "QLinearMatMul",
        "3x7xui8 f32 ui8 7x5xsi8 f32 si8 f32 ui8",
        "3x5xui8",
        "",
        "quantized_matmul",
        210,
    ),
    (
        "MatMulNBits",
        "1x3x32xf32 5x1x16xui8 5xf32",
        "1x3x5xf32",
        "K = 32, N = 5",
        "quantized_matmul",
        2 * 3 * 5 * 32,
    ),
    (
        "Conv",
        "1x4x9x9xf32 6x2x3x3xf32",
        "?x?x?x?xf32",
        "group = 2, strides = [2, 2], pads = [1, 1, 1, 1]",
        "grouped_conv",
        2 * 25 * 6 * 18,
    ),
    (
        "Conv",
        "1x4x9xf32 6x4x3xf32",
        "?x?x?xf32",
        'auto_pad = "SAME_UPPER", strides = [2]',
        "conv",
        2 * 5 * 6 * 12,
    ),
    (
        "QLinearConv",
        "1x4x5xui8 f32 ui8 6x4x3xsi8 f32 si8 f32 ui8",
        "1x6x3xui8",
        "",
        "quantized_conv",
        2 * 3 * 6 * 12,
    ),
    (
        "ConvTranspose",
        "1x4x5x5xf32 4x6x2x2xf32",
        "?x?x?x?xf32",
        "strides = [2, 2]",
        "transposed_conv",
        2 * 25 * 4 * 24,
    ),
    (
        "Attention",
        "2x4x3x8xf32 2x2x5x8xf32 2x2x5x6xf32",
        "2x4x3x6xf32",
        "",
        "attention",
        2 * 8 * 3 * 5 * (8 + 6),
    ),
    (
        "Attention",
        "1x3x8xf32 8x24xf32 24xf32",
        "1x3x8xf32",
        "num_heads = 2",
        "attention",
        2 * 3 * 8 * 24 + 4 * 3 * 3 * 8,
    ),
    (
        "MultiHeadAttention",
        "1x1x8xf32 1x1x8xf32 1x1x8xf32 - - - 1x2x4x4xf32 1x2x4x4xf32",
        "1x1x8xf32",
        "num_heads = 2",
        "attention",
        4 * 5 * 8,
    ),
    (
        "GroupQueryAttention",
        "1x1x8xf32 1x1x4xf32 1x1x4xf32 1x1x64x4xf32 1x1x64x4xf32 1xsi32 si32",
        "1x1x8xf32",
        "num_heads = 2, kv_num_heads = 1",
        "unknown",
        None,
    ),
    ("Einsum", "2x3x7xf32 2x7x5xf32", "2x3x5xf32", 'equation = "...ij,...jk"', "batch_matmul", 420),
    (
        "Einsum",
        "3x7xf32 7x5xf32 5x2xf32",
        "3x2xf32",
        'equation = "ij,jk,kl->il"',
        "matmul",
        210 + 60,
    ),
    ("Einsum", "3x7xf32 1x5xf32", "3x5xf32", 'equation = "ij,jk->ik"', "elementwise", 0),
    ("Einsum", "3x7x4xf32 7x5xf32", "3x5xf32", 'equation = "ijz,jk->ik"', "matmul", 210),
    ("GlobalAveragePool", "1x4x5x5xf32", "?x?x?x?xf32", "", "pool", 0),
    ("MatMul", "?x3x7xf32 7x5xf32", "?x3x5xf32", "", "matmul", None),
    ("NonZero", "4xf32", "1x?xsi64", "", "unknown", None),
]


@pytest.mark.parametrize(("op", "operands", "result", "attributes", "kind", "expected"), ONNX)
def test_an_onnx_op_has_its_kind_and_flops(
    op, operands, result, attributes, kind, expected, graph_of, flops
):
    arguments, uses, types = signature(operands, result, vtensor)
    written = re.sub(r"(\w+ =)", r"torch.onnx.\1", attributes)
    graph = graph_of(arguments, f'%r = torch.operator "onnx.{op}"({uses}) {{{written}}} : {types}')
    assert ([kernel.work.kind for kernel in graph.kernels], flops(graph)) == ([kind], expected)


LAYOUT = "dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>"
BUILTIN = [
    (
        "tosa.transpose_conv2d",
        "1x5x5x4xf32 6x2x2x4xf32 6xf32",
        "1x10x10x6xf32",
        "stride = array<i64: 2, 2>",
        "transposed_conv",
        2 * 25 * 4 * 24,
    ),
    (
        "tosa.conv3d",
        "1x3x3x3x4xi8 6x2x2x2x4xi8 6xi32",
        "1x2x2x2x6xi32",
        "",
        "quantized_conv",
        2 * 8 * 6 * 32,
    ),
    (
        "tosa.depthwise_conv2d",
        "1x5x5x4xf32 3x3x4x2xf32 8xf32",
        "1x3x3x8xf32",
        "",
        "depthwise_conv",
        2 * 9 * 8 * 9,
    ),
    ("tosa.fully_connected", "3x7xf32 5x7xf32 5xf32", "3x5xf32", "", "matmul", 210),
    ("tosa.clamp", "4xf32", "4xf32", "min_fp = 0.0 : f32, max_fp = 3.4E+38 : f32", "relu", 0),
    (
        "tosa.max_pool2d",
        "1x4x4x3xf32",
        "1x2x2x3xf32",
        "kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>",
        "pool",
        0,
    ),
    ("stablehlo.dot", "3x7xf32 7xf32", "3xf32", "", "matmul", 42),
    (
        "stablehlo.dot_general",
        "7x2x3xf32 2x5x7xf32",
        "2x3x5xf32",
        "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [1], rhs_batching_dimensions = [0], lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [2]>",
        "batch_matmul",
        420,
    ),
    (
        "stablehlo.convolution",
        "1x9x4xf32 3x2x6xf32",
        "1x?x6xf32",
        f"{LAYOUT}, feature_group_count = 2, rhs_dilation = array<i64: 2>",
        "grouped_conv",
        2 * 5 * 6 * 6,
    ),
    (
        "stablehlo.convolution",
        "1x5x4xf32 2x4x6xf32",
        "1x8x6xf32",
        f"{LAYOUT}, lhs_dilation = array<i64: 2>",
        "transposed_conv",
        2 * 5 * 4 * 12,
    ),
    (
        "stablehlo.gather",
        "9x7xf32 5x1xi32",
        "5x7xf32",
        "dimension_numbers = #stablehlo.gather<start_index_map = [0]>, slice_sizes = array<i64: 1, 7>",
        "embedding",
        0,
    ),
    ("chlo.broadcast_add", "3x1xf32 5xf32", "?x?xf32", "", "elementwise", 0),
    ("stablehlo.custom_call", "4xf32", "4xf32", "", "unknown", None),
]


@pytest.mark.parametrize(("op", "operands", "result", "attributes", "kind", "expected"), BUILTIN)
def test_a_tosa_or_stablehlo_op_has_its_kind_and_flops(
    op, operands, result, attributes, kind, expected, graph_of, flops
):
    arguments, uses, types = signature(operands, result, "tensor<{}>".format)
    graph = graph_of(arguments, f'%r = "{op}"({uses}) {{{attributes}}} : {types}')
    assert ([kernel.work.kind for kernel in graph.kernels], flops(graph)) == ([kind], expected)


def test_a_window_reduction_compares_every_tap(graph_of):
    body = """%r = "stablehlo.reduce_window"(%a, %z) <{window_dimensions = array<i64: 1, 3, 3>, window_strides = array<i64: 1, 2, 2>}> ({
    ^bb0(%x: tensor<f32>, %y: tensor<f32>):
      %m = stablehlo.maximum %x, %y : tensor<f32>
      stablehlo.return %m : tensor<f32>
    }) : (tensor<2x9x9xf32>, tensor<f32>) -> tensor<2x4x4xf32>"""
    (kernel,) = graph_of("%a: tensor<2x9x9xf32>, %z: tensor<f32>", body).kernels
    assert (kernel.work.kind, kernel.work.detail, kernel.work.flops) == (
        "pool",
        "reduce_max",
        32 * 9,
    )


T, FLAG, COUNT = vtensor("4x4xf32"), vtensor("i1"), vtensor("si64")
PRODUCT = f'%m = torch.operator "onnx.MatMul"(%a, %a) : ({T}, {T}) -> {T}'
CONSTANTS = f"""%five = torch.operator "onnx.Constant"() {{torch.onnx.value = dense<5> : tensor<si64>}} : () -> {COUNT}
%yes = torch.operator "onnx.Constant"() {{torch.onnx.value = dense<true> : tensor<i1>}} : () -> {FLAG}"""


@pytest.mark.parametrize(("again", "expected"), [("%on", 5 * 128), ("%flag", None)])
def test_an_onnx_loop_runs_to_its_limit_unless_it_may_stop(again, expected, graph_of, flops):
    body = f"""{CONSTANTS}
    %r = torch.operator "onnx.Loop"(%five, %yes, %a) : ({COUNT}, {FLAG}, {T}) -> {T} {{
    ^bb0(%i: {COUNT}, %on: {FLAG}, %x: {T}):
      {PRODUCT}
      torch.operator_terminator {again}, %m : {FLAG}, {T}
    }}"""
    assert flops(graph_of(f"%a: {T}, %flag: {FLAG}", body)) == expected


def test_the_then_branch_of_an_onnx_if_is_its_second_region(graph_of, flops):
    body = f"""{CONSTANTS}
    %r = torch.operator "onnx.If"(%yes) : ({FLAG}) -> {T} {{
      torch.operator_terminator %a : {T}
    }}, {{
      {PRODUCT}
      torch.operator_terminator %m : {T}
    }}"""
    assert flops(graph_of(f"%a: {T}", body)) == 128


def test_bookkeeping_is_what_does_no_work():
    idle = "arith.constant tensor.empty torch.prim.ListConstruct cf.assert util.global.load func.call hal.tensor.import tensor.cast torch.aten.mul.int onnx.Constant linalg.fill tensor.expand_shape torch.aten.view torch.aten.flatten.using_ints torch.aten.squeeze.dim flow.tensor.reshape tosa.reshape stablehlo.reshape onnx.Unsqueeze".split()
    busy = "stream.cmd.fill flow.tensor.clone torch.aten.view_as_real torch.aten.permute tensor.extract_slice torch.aten.mul.Tensor flow.dispatch stream.cmd.dispatch arith.mulf npu_isa.dma_load acme.constant".split()
    assert [name for name in idle + busy if is_bookkeeping(name)] == idle


def test_a_misspelt_op_is_not_known():
    real = "torch.aten.mm torch.aten.add.Tensor linalg.conv_2d_nchw_fchw scf.for util.func onnx.Conv tosa.matmul npu_isa.vexp".split()
    slips = (
        "torch.aten.mmm linalg.matmull linalg.conv_2d_nchw_fchx onnx.conv acme.gemm matmul".split()
    )
    assert [name for name in real + slips if is_known_op(name)] == real


def test_a_torch_matmul_takes_its_inner_size_from_either_side(graph_of, flops):
    a, b, c = vtensor("3x?xf32"), vtensor("7x5xf32"), vtensor("3x5xf32")
    graph = graph_of(f"%a: {a}, %b: {b}", f"%r = torch.aten.mm %a, %b : {a}, {b} -> {c}")
    assert flops(graph) == 2 * 3 * 7 * 5
