"""The attributes and optional operands that change what one of Intel's ops computes."""

import pytest

X = "1x2x4x4xf16"  # 32 elements
LARGER = "1x2x8x8xf16"  # 128 elements
QUANTISED = "1x2x4x4x!quant.uniform<u8:f16,0.5>"
CHANNELS = "1x2x1x1xf16"
CONV = "pads_begin = [0, 0], pads_end = [0, 0], strides = [1, 1]"
FILTERED = f"{X} 2x2x1x1xf16"
SCATTERED = "9x4xf16 2x4xsi32 2x4xf16"
CLAMP = "clamp = {min = 0.0 : f64, max = 6.0 : f64}"


def resize(mode, antialias="false"):
    return f"attr = #IE.Interpolate<mode = <{mode}>, antialias = {antialias}, pads_end = [0, 0]>"


def post_op(name):
    return f'post_op = #IE.PostOp<name = "IE.{name}", attrs = {{}}>'


def ppe(mode):
    return f"opaque_ppe = #VPU.PPEInt<mode = <{mode}>, clamp_low = 0 : i64>"


def reduction(name):
    return f"reduction = #IE.scatter_elements_update_reduction_type<{name}>"


def segments(sizes):
    return f"operandSegmentSizes = array<i32: {sizes}>"


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "result", "other_flops"),
    [
        ("IE.Interpolate", resize("NEAREST", "true"), X, LARGER, 0),
        ("IE.Interpolate", resize("LINEAR"), X, LARGER, 128 * (4 + 3)),
        ("VPU.Interpolate", resize("LINEAR_ONNX"), X, LARGER, 128 * (4 + 3)),
        ("IE.Interpolate", resize("LINEAR"), "4x4xf16", "8x8xf16", 64 * (4 + 3)),
        ("IE.Interpolate", resize("CUBIC"), X, LARGER, 128 * (16 + 15)),
        ("IE.Convolution", f"{CONV}, {post_op('Sigmoid')}", FILTERED, X, 4 * 32),
        ("IE.Convolution", f"{CONV}, static_scale = 1.0 : f32", FILTERED, X, 0),
        ("IE.Convolution", f"{CONV}, static_scale = 0.5 : f32, {post_op('LeakyRelu')}, {CLAMP}", FILTERED, X, (1 + 4 + 2) * 32),
        ("VPU.Add", post_op("ReLU"), f"{X} {X}", X, 2 * 32),
        ("VPU.NCE.Convolution", f"rawFilterShape = [2, 2, 1, 1], {ppe('LRELU')}", f"{FILTERED} 2x1x1x4xsi32", X, (1 + 1) * 32),
        ("VPU.NCE.Eltwise", ppe("ADD"), f"{X} {X}", X, 32),
        ("VPU.NCE.Eltwise", ppe("LRELUX"), f"{X} {X}", X, (1 + 2) * 32),
        ("VPU.NCE.Reduce", "op_type = #VPU.reduce_type<MEAN>", X, "1x1x4x4xf16", 32 + 16),
        ("VPU.NCE.Reduce", "op_type = #VPU.reduce_type<SUMOFSQUARES>", X, "1x1x4x4xf16", 2 * 32),
        ("IE.Quantize", "", X, QUANTISED, 5 * 32),
        ("IE.Dequantize", "", QUANTISED, X, 2 * 32),
        ("VPU.NCE.Permute", "", X, QUANTISED, 5 * 32),
        ("IE.PermuteQuantize", "", X, X, 0),
        ("IE.LeakyRelu", "negative_slope = 0.1", X, X, 4 * 32),
        ("IE.Selu", "", X, X, 6 * 32),
        ("IE.Swish", "", X, X, 4 * 32),
        ("IE.Swish", "beta_value = 1.0 : f64", X, X, 4 * 32),
        ("IE.Swish", "beta_value = 1.7 : f64", X, X, 5 * 32),
        ("IE.Swish", "", f"{X} 1xf16", X, 5 * 32),
        ("IE.BatchNormInference", "gamma_value = [0.5, 2.0]", X, X, 4 * 32 + 2 * 2),
        # A norm has five steps for each element, and four for each run that it normalises.
        ("IE.MVN", "across_channels = false, normalize_variance = true", X, X, 5 * 32 + 4 * 2),
        ("IE.MVN", "across_channels = true, normalize_variance = false", X, X, 2 * 32 + 1),
        ("IE.MVN6", f"axes_value = [1], {segments('1, 0, 1, 0')}", f"{X} {CHANNELS}", X, 6 * 32 + 4 * 16),
        ("IE.GroupNormalization", "num_groups = 1", f"{X} {CHANNELS} {CHANNELS}", X, 7 * 32 + 4),
        ("IE.NormalizeL2", "axes_value = [1]", X, X, 3 * 32 + 2 * 16),
        ("IE.NormalizeIE", "across_spatial = true", f"{X} {CHANNELS}", X, 4 * 32 + 2),
        ("IE.LogSoftmax", "axisInd = 1", X, X, 5 * 32 + 16),
        ("IE.ScatterElementsUpdate", reduction("NONE"), SCATTERED, "9x4xf16", 0),
        ("IE.ScatterElementsUpdate", reduction("SUM"), "9x4xsi32 2x4xsi32 2x4xsi32 1xsi32", "9x4xsi32", 8),
    ],
)  # fmt: skip
def test_an_op_on_tensors(name, attributes, operands, result, other_flops, generic):
    kernel = generic(name, attributes, operands, result)
    assert (kernel.uncosted, kernel.work.other_flops) == (None, other_flops)


# Each sums six rows of 8 into two.
@pytest.mark.parametrize(
    ("name", "attributes", "others", "steps", "other_bytes"),
    [
        ("IE.EmbeddingBagPackedSum", "", "2x3xsi32", 1, 24),
        ("VPU.EmbeddingBagPackedSum", "", "2x3xsi32 2x3xf16", 2, 24 + 12),
        ("IE.EmbeddingBagOffsetsSum", segments("1, 1, 1, 1, 0"), "6xsi32 2xsi32 si32", 1, 24 + 8 + 4),
        ("IE.EmbeddingBagOffsetsSum", segments("1, 1, 1, 0, 1"), "6xsi32 2xsi32 6xf16", 2, 24 + 8 + 12),
        ("IE.EmbeddingSegmentsSum", segments("1, 1, 1, 0, 0, 1"), "6xsi32 6xsi32 6xf16", 2, 48 + 12),
        ("VPU.EmbeddingSegmentsSum", f"indices_value = {[*range(6)]}, per_sample_weights_value = {[0.5] * 6}", "", 2, 0),
    ],
)  # fmt: skip
def test_a_bag_reads_and_sums_the_rows_that_it_picks(
    name, attributes, others, steps, other_bytes, generic
):
    work = generic(name, attributes, f"99x8xf16 {others}", "2x8xf16").work
    assert (work.other_flops, work.bytes) == (steps * 48, 96 + other_bytes + 32)


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "reason"),
    [
        ("IE.Interpolate", resize("LINEAR", "true"), LARGER, "antialiasing"),
        ("IE.Interpolate", resize("LANCZOS"), LARGER, "its mode"),
        ("IE.Add", post_op("Mish"), f"{X} {X}", "its post_op"),
        ("VPU.NCE.Eltwise", ppe("FLEXARB"), f"{X} {X}", "its PPE"),
        ("IE.ScatterElementsUpdate", reduction("MEAN"), SCATTERED, "its reduction"),
    ],
)
def test_what_cannot_be_counted_is_listed(name, attributes, operands, reason, generic):
    assert reason in generic(name, attributes, operands, X).uncosted


def shave(name, attrs, result=X, runs=1):
    """A task from %x to %y, which holds this many runs."""
    x, y = f"memref<{X}>", f"memref<{result}>"
    run = f"VPUIP.SW.Kernel.run {{attrs = [{attrs}]}}(%a, %b) : {x}, {y}\n"
    operands = f"inputs(%x as %a: {x}) outputs(%y as %b: {y})"
    return f"%r = VPUIP.SW.Kernel @VPU.SW::@builtin_{name} {operands} -> {y} {{\n{run * runs}}}"


@pytest.fixture
def kernels(graph_of):
    def build(*tasks, result=X):
        body = "\n".join(task.replace("%r", f"%r{at}") for at, task in enumerate(tasks))
        return graph_of(f"%x: memref<{X}>, %y: memref<{result}>", body).kernels

    return build


@pytest.mark.parametrize(
    ("name", "attrs", "result", "other_flops"),
    [
        ("MaxPool", "[1, 3, 3], [1, 1, 1], [0, 1, 1], [0, 1, 1]", X, 9 * 32),
        ("AvgPool", "[1, 3, 3], [1, 1, 1], [0, 0, 0], [0, 0, 0], 0", "1x2x2x2xf16", (9 + 1) * 8),
        ("MVN", "false, true, 6.0E-4", X, 5 * 32 + 4 * 2),
        ("MVN", "true, false, 6.0E-4", X, 2 * 32 + 1),
        ("GroupNormalization", "1.0E-4, 2", X, 5 * 32 + 4 * 2),
        ("NormalizeL2", "1.0E-4, 0, 1, [1]", X, 3 * 32 + 2 * 16),
        ("Swish", "1.000000e+00", X, 4 * 32),
        ("Swish", "1.700000e+00", X, 5 * 32),
    ],
)
def test_a_shave_kernel_takes_its_attributes_from_its_run(
    name, attrs, result, other_flops, kernels
):
    (kernel,) = kernels(shave(name, attrs, result), result=result)
    assert (kernel.uncosted, kernel.work.other_flops) == (None, other_flops)


def test_tasks_that_differ_only_inside_have_their_own_costs(kernels):
    tasks = [shave("Interpolate", f"{mode}, 1, 0, 0, [0.0, 0.0]", LARGER) for mode in range(4)]
    found = kernels(*tasks, result=LARGER)
    assert [kernel.work.other_flops for kernel in found] == [0, 7 * 128, 7 * 128, 31 * 128]
    assert [kernel.work.traits.mode for kernel in found[2:]] == ["linear", "cubic"]


def test_a_task_with_several_runs_is_listed_unless_it_only_moves(kernels):
    computing, moving = kernels(shave("Exp", "", runs=2), shave("MemPermute", "", runs=2))
    assert ("several runs" in computing.uncosted, moving.uncosted) == (True, None)


def test_a_dpu_task_takes_its_activation_from_its_ppe(kernels):
    x = f"memref<{X}>"
    task = f"""%r = VPUIP.NCEClusterTask {{task_type = #VPUIP.nce_task_type<ELTWISE>}} input(%x : {x}) weights(%x : {x}) outputs(%y : {x}) -> {x} variants : {{
      DPUTask {{outEnd = [3, 3, 1], outStart = [0, 0, 0]}}
    }} PPE : {{
      PPETask {{MODE}}
    }}"""
    found = kernels(*(task.replace("MODE", ppe(mode)) for mode in ("NOOP", "LPRELU")))
    assert [kernel.work.other_flops for kernel in found] == [32, (1 + 4) * 32]
