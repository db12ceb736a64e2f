import pytest

from pytest_npucov import load_model
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module

NO_PAD = "#VPU.Padding<left = 0 : i64, right = 0 : i64, top = 0 : i64, bottom = 0 : i64>"
PADS = "pads_begin = [0, 0], pads_end = [0, 0], strides = [1, 1]"


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "result", "kind", "flops", "engine"),
    [
        ("IE.Convolution", PADS, "1x4x6x6xf16 8x4x3x3xf16", "1x8x4x4xf16", "conv", 2 * 16 * 8 * 36, ""),
        ("IE.GroupConvolution", PADS, "1x4x6x6xf16 2x4x2x3x3xf16", "1x8x4x4xf16", "grouped_conv", 2 * 16 * 8 * 18, ""),
        ("IE.TransposedConvolution", "strides = [2, 2]", "1x4x5x5xf16 6x4x2x2xf16", "1x6x10x10xf16", "transposed_conv", 2 * 25 * 4 * 6 * 4, ""),
        ("IE.FullyConnected", "", "3x7xf16 5x7xf16 1x5xf16", "3x5xf16", "matmul", 210 + 15, ""),
        ("VPU.MatMul", "transpose_b", "3x7xf16 5x7xf16", "3x5xf16", "matmul", 210, "SHAVE"),
        ("VPU.NCE.DepthConvolution", f"rawFilterShape = [16, 1, 3, 3], pad = {NO_PAD}", "1x16x6x6xf16 16x16x1x1xf16 16x1x1x4xsi32", "1x16x4x4xf16", "depthwise_conv", (2 * 9 + 1) * 16 * 16, "DPU"),
        ("VPU.NCE.MatMul", "", "2x1x32x7x1xf16 2x16x32x1x1xf16 2x16x1x1x4xsi32", "2x1x16x7x1xf16", "batch_matmul", (2 * 32 + 1) * 2 * 7 * 16, "DPU"),
        ("VPU.NCE.Eltwise", "op_type = #VPU.eltwise_type<ADD>", "1x16x2x2xf16 1x16x2x2xf16", "1x16x2x2xf16", "elementwise", 64, "DPU"),
        ("VPU.Add", "", "1x16x2x2xf16 1x16x2x2xf16", "1x16x2x2xf16", "elementwise", 64, "SHAVE"),
        ("VPU.Copy", "out_mem_space = @CMX_NN", "1x16xf16", "1x16xf16", "dma", 0, ""),
    ],
)  # fmt: skip
def test_an_op_costs_what_its_definition_says(
    name, attributes, operands, result, kind, flops, engine, generic
):
    kernel = generic(name, attributes, operands, result)
    assert (kernel.uncosted, kernel.work.kind, kernel.work.flops) == (None, kind, flops)
    assert (kernel.lowered, kernel.engine) == (name.startswith("VPU."), engine)


IMAGE = "memref<1x16x7x6xf16, [@CMX_NN, 0]>"
FILTER = "memref<32x16x3x3xf16, [@CMX_NN, 0]>"
MAP = "memref<32x1x1x256xi1, [@CMX_NN, 0]>"
RESULT = "memref<1x32x5x4xf16, [@CMX_NN, 0]>"
WITH_HALO = "!VPUIP.ITIBuffer<1x32x6x4xf16, [@CMX_NN, 0], inwardHaloRegions = [#VPUIP.HaloRegionAttr<shape = [1, 32, 1, 4]>]>"


def tasks(made=RESULT, address=0):
    return f"""module @net {{
  module @VPU.SW {{
    func.func private @builtin_SoftMax(memref<*xf16, @CMX_NN>, memref<*xf16, @CMX_NN>)
  }}
  IE.MemoryResource 4096 bytes of @DDR
  IE.CNNNetwork entryPoint : @main inputsInfo : {{
    DataInfo "x" : tensor<1x16x7x6xf16>
  }} outputsInfo : {{
    DataInfo "y" : tensor<1x32x5x4xf16>
  }}
  func.func @main(%x: memref<1x16x7x6xf16, @DDR>) {{
    %done = VPURT.ConfigureBarrier<{address}> -> !VPURT.Barrier
    %in = VPURT.DeclareBuffer <CMX_NN> [0] <{address}> -> {IMAGE}
    %sums = VPURT.DeclareBuffer <CMX_NN> [0] <4096> -> {made}
    %out = VPURT.DeclareBuffer <CMX_NN> [0] <8192> -> {RESULT}
    %map = VPURT.DeclareBuffer <CMX_NN> [0] <9472> -> {MAP}
    %w = const.Declare {FILTER} = dense<"0x0102"> : tensor<32x16x3x3xf32>, [#const.CastElemType<f16>]
    VPURT.Task updates(%done : !VPURT.Barrier) {{
      %0 = VPUIP.NNDMA {{port = 0 : i64}} inputs(%x : memref<1x16x7x6xf16, @DDR>) outputs(%in : {IMAGE}) -> {IMAGE}
    }}
    VPURT.Task waits(%done : !VPURT.Barrier) {{
      %0 = VPUIP.NCEClusterTask {{kernel_padding = {NO_PAD}, kernel_size = [3, 3], kernel_strides = [1, 1], task_type = #VPUIP.nce_task_type<CONV>}} input(%in : {IMAGE}) weights(%w : {FILTER}) weights_sparsity_map(%map : {MAP}) parent_input(%in : {IMAGE}) parent_output(%sums : {made}) outputs(%sums : {made}) -> {made} variants : {{
        DPUTask {{outEnd = [3, 4, 31], outStart = [0, 0, 0]}}
      }} PPE : {{
      }} loc(fused<{{name = "stem"}}>["stem", "cluster_0"])
    }}
    VPURT.Task {{
      %0 = VPUIP.SW.Kernel {{resultSegmentSizes = array<i32: 1, 0, 0>}} @VPU.SW::@builtin_SoftMax inputs(%sums as %a: {RESULT}) outputs(%out as %b: {RESULT}) on tile 0 -> {RESULT} {{
        VPUIP.SW.Kernel.run(%a, %b) : {RESULT}, {RESULT}
      }}
    }}
    return
  }}
}}"""


@pytest.mark.parametrize("made", [RESULT, WITH_HALO], ids=["plain", "halo"])
def test_tasks_run_on_their_engines_and_a_halo_is_not_computed(made):
    graph = build_graph(parse_module(tasks(made)))
    copy, conv, softmax = graph.kernels
    assert [kernel.engine for kernel in graph.kernels] == ["", "DPU", "SHAVE"]
    assert (conv.work.gemm_flops, conv.layer) == (2 * 20 * 32 * 144, "stem")
    assert (conv.inputs[0], softmax.inputs) == (copy.outputs[0], conv.outputs)
    assert copy.work.bytes_by_memory == {"DDR": 1344, "CMX_NN": 1344}
    assert [weight.tensor.bytes for weight in graph.weights] == [2 * 32 * 144]


def test_addresses_and_barriers_are_noise(tmp_path, npucov):
    for address in (0, 64):
        (tmp_path / str(address)).mkdir()
        (tmp_path / str(address) / "net.mlir").write_text(tasks(address=address))
    assert list(load_model(tmp_path / "0", pipeline="intel").census) == ["VPUIP"]
    assert npucov("diff", tmp_path / "0", tmp_path / "64", "--pipeline", "intel")[0] == 0


def test_a_result_passes_out_of_an_async_task(graph_of):
    body = f"""%token, %r = async.execute -> !async.value<{IMAGE}> {{
      %0 = VPUIP.NNDMA inputs(%x : {IMAGE}) outputs(%y : {IMAGE}) -> {IMAGE}
      async.yield %0 : {IMAGE}
    }}
    %ready = async.await %r : !async.value<{IMAGE}>
    %1 = VPUIP.NNDMA inputs(%ready : {IMAGE}) outputs(%x : {IMAGE}) -> {IMAGE}"""
    first, second = graph_of(f"%x: {IMAGE}, %y: {IMAGE}", body).kernels
    assert second.inputs == first.outputs


def reported(timing=900, cost=70, used=1024, chip=4096):
    memories = f"""module @UsedMemory {{
    IE.MemoryResource {used} bytes of @DDR
  }}
  IE.MemoryResource {chip} bytes of @DDR {{VPU.bandwidth = 8 : i64}}"""
    text = tasks().replace("IE.MemoryResource 4096 bytes of @DDR", memories)
    text = text.replace("IE.CNNNetwork", f"IE.CNNNetwork {{inferenceTiming = {timing} : i64}}")
    return text.replace("{port = 0 : i64}", f"{{cycleCost = {cost} : i64, port = 0 : i64}}")


def test_the_compilers_own_figures_are_read(tmp_path):
    (tmp_path / "net.mlir").write_text(reported())
    figures = load_model(tmp_path, pipeline="intel").figures
    assert [figures[name] for name in ("cycles", "task_cycles", "ddr_bytes")] == [900, 70, 1024]


@pytest.mark.parametrize(
    ("change", "is_better"),
    [
        ({"timing": 800}, True),
        ({"timing": 950}, False),
        ({"cost": 80}, False),
        ({"used": 512}, True),
        ({"used": 2048}, False),
        ({"chip": 2048}, False),
    ],
)
def test_the_compilers_own_figures_are_guarded(change, is_better, tmp_path, npucov):
    (tmp_path / "old.mlir").write_text(reported())
    (tmp_path / "new.mlir").write_text(reported(**change))
    status, said, _ = npucov("diff", tmp_path / "old.mlir", tmp_path / "new.mlir")
    assert (status, "it is an improvement" in said) == (1, is_better)


def test_a_move_to_the_shave_is_a_fallback_and_its_reverse_an_improvement(tmp_path, npucov):
    x = "tensor<1x16x8x8xf16>"
    ops = {
        "dpu": "VPU.NCE.Eltwise(%x, %y) {op_type = #VPU.eltwise_type<ADD>}",
        "shave": "VPU.Add(%x, %y) {auto_broadcast = #IE.auto_broadcast_type<NUMPY>}",
    }
    for name, op in ops.items():
        text = f"func.func @main(%x: {x}, %y: {x}) -> {x} {{\n%0 = {op} -> {x}\nreturn %0 : {x}\n}}"
        (tmp_path / f"{name}.mlir").write_text(text)
    dpu, shave = tmp_path / "dpu.mlir", tmp_path / "shave.mlir"
    assert "runs on SHAVE, and ran on DPU" in npucov("diff", dpu, shave)[1]
    assert "it is an improvement" in npucov("diff", shave, dpu)[1]
