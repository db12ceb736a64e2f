import pytest

from pytest_npucov.importer.dialects.declared.dialect import BUILT_IN

A, B, C = "tensor<3x7xf32>", "tensor<7x5xf32>", "tensor<3x5xf32>"
ARGUMENTS = f"%a: {A}, %b: {B}, %t: tensor<5x7xf32>, %v: tensor<9x3xf32>"


@pytest.mark.parametrize(
    ("op", "kind", "expected"),
    [
        (f"%r = npu_isa.matmul_mxu0 %a, %b regs = (0, 2, 1) : {A}, {B} -> {C}", "matmul", 210),
        (f"%r = npu_schedule.matmul_tile %a, %t : {A}, tensor<5x7xf32> -> {C}", "matmul", 210),
        (
            f'%r = npu_kernel.ukernel_generic "npu_uk_matmul_f8E4M3FN_f8E4M3FN_f32"(%a, %b) : {A}, {B} -> {C}',
            "matmul",
            210,
        ),
        (
            f'%r = npu_schedule.ukernel_launch "npu_uk_gemma_attention_bf16_bf16"(%a, %t, %t) : {A}, tensor<5x7xf32>, tensor<5x7xf32> -> {A}',
            "attention",
            420 + 5 * 15,
        ),
        (
            f'%r = npu_kernel.ukernel_generic "npu_uk_elementwise_add"(%a, %a) : {A}, {A} -> {A}',
            "elementwise",
            21,
        ),
        (f"%r = npu_isa.vreduce_sum %a regs = (0, 1) : {A} -> tensor<3xf32>", "reduction", 21),
        (f"%r = npu_schedule.softmax_fragment %a : {A} -> {A}", "softmax", 5 * 21),
        (f"%r = npu_kernel.matmul %a, %v : {A}, tensor<9x3xf32> -> {C}", "matmul", None),
        (f'%r = npu_kernel.ukernel_generic "npu_uk_novel"(%a) : {A} -> {A}', "unknown", None),
        ('npu_isa.native_inst "vadd.bf16" {vd = 1 : i64}', "unknown", None),
    ],
)
def test_a_built_in_npu_op_is_lowered_and_costed(op, kind, expected, graph_of):
    (kernel,) = graph_of(ARGUMENTS, op).kernels
    assert (kernel.lowered, kernel.work.kind) == (True, kind)
    assert (None if kernel.uncosted else kernel.work.flops) == expected


def test_a_dma_moves_the_bytes_that_it_names_and_a_wait_is_free(graph_of):
    body = f"""npu_isa.dma_load rd = 2, base = 0, size = 6144, flag = 0
    npu_isa.dma_wait flag = 0
    npu_isa.dma_store %a rs1 = 0, base = 64, size = 84, flag = 1 : {A}
    npu_isa.native_inst "dma.load.ch0" {{size = 32 : i64}}"""
    kernels = graph_of(ARGUMENTS, body).kernels
    assert [(k.work.kind, k.work.bytes, k.uncosted) for k in kernels] == [
        ("dma", n, None) for n in (6144, 84, 32)
    ]


@pytest.mark.parametrize(
    ("symbol", "operands", "result", "gemm_flops"),
    [
        ("gemma_mlp_f8E4M3FN_f8E4M3FN_f32", "8x32xf16 32x48xf16", "8x48xf32", 2 * 2 * 8 * 32 * 48),
        ("gemma_attention_bf16_bf16", "8x32xf16 40x32xf16", "8x32xf32", 2 * 2 * 8 * 40 * 32),
        ("requant", "32x32xbf16", "32x32xf8E4M3FN", 0),
    ],
)
def test_a_microkernel_costs_what_merlin_lowers_it_to(
    symbol, operands, result, gemm_flops, generic
):
    kernel = generic("npu_kernel.ukernel_generic", f'symbol = "npu_uk_{symbol}"', operands, result)
    assert (kernel.uncosted, kernel.work.gemm_flops) == (None, gemm_flops)


def test_scores_that_are_typed_like_the_query_have_their_real_size(graph_of):
    q, k = "tensor<2x50x16xbf16>", "tensor<2x70x16xbf16>"
    body = f"""%0 = npu_isa.matmul_mxu0 %q, %k regs = (3, 0, 0) : {q}, {k} -> {q}
    %1 = npu_isa.vexp %0 regs = (5, 4) : {q} -> {q}
    %2 = npu_isa.matmul_mxu0 %1, %k regs = (9, 8, 1) : {q}, {k} -> {q}"""
    kernels = graph_of(f"%q: {q}, %k: {k}", body).kernels
    scores = 2 * 50 * 70
    assert [k.work.flops for k in kernels] == [2 * scores * 16, scores, 2 * scores * 16]


def test_gemmini_takes_its_weights_transposed_and_its_image_without_a_batch(generic):
    matmul = generic("gemmini.matmul", "", "16x32xi8 64x32xi8", "16x64xi32")
    sizes = "strideH = 2, strideW = 2, dilationH = 1, dilationW = 1"
    conv = generic("gemmini.conv2d", sizes, "3x9x9xi8 8x3x3x3xi8", "8x4x4xi32")
    assert (matmul.work.shape, matmul.lowered) == ("16x64x32", True)
    assert conv.work.shape == "16x8x27 window 3x3 stride 2x2"


def test_an_npu_op_keeps_its_attributes_but_not_its_registers(graph_of):
    body = f"""npu_isa.dma_load rd = 2, base = 4096, size = 64, flag = 1
    %0 = npu_isa.matmul_mxu0 %a, %b regs = (0, 2, 1) {{tile_sizes = [8, 8]}} : {A}, {B} -> {C}
    %1 = "npu_isa.matmul_mxu0"(%a, %b) <{{rd = 4 : i64, rs1 = 5 : i64, rs2 = 6 : i64}}> {{tile_sizes = array<i64: 8, 8>}} : ({A}, {B}) -> {C}"""
    load, custom, generic = (k.attributes for k in graph_of(ARGUMENTS, body).kernels)
    assert load == (("size", "64"),)
    assert custom == generic == (("tile_sizes", "[8, 8]"),)


def test_a_wait_is_an_npu_op_although_it_does_no_work():
    npu = ["npu_isa.dma_wait", "npu_isa.matmul_mxu0", "npu_isa.not_yet_described", "tpu.Conv2D"]
    others = ["linalg.matmul", "top.Conv", "ttnn.reshape", "tpu.GenericCpu", "acme.wait"]
    assert [name for name in npu + others if BUILT_IN.is_npu_op(name)] == npu
