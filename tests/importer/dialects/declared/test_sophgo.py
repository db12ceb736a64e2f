from pathlib import Path

import pytest

from pytest_npucov import load_model
from pytest_npucov.importer.build import build_graph
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.mlir.reading.reader import read_module
from pytest_npucov.npu.placement import place
from pytest_npucov.npu.target.loading import load_target

# The stem, four blocks at 56 x 56, three stages that halve the image, and the classifier.
RESNET18_PRODUCTS = (
    112**2 * 64 * 3 * 49
    + 4 * 56**2 * 64 * 64 * 9
    + sum(
        side**2 * c * (c // 2 * 9 + c // 2 + 3 * c * 9)
        for side, c in [(28, 128), (14, 256), (7, 512)]
    )
    + 512 * 1000
)


@pytest.fixture
def resnet(repository):
    folder = repository / "tests/data/sophgo_resnet18"
    return lambda level: analyse(build_graph(read_module(folder / f"resnet18.{level}.mlir.xz")))


@pytest.mark.parametrize("level", ["top", "tpu", "final"])
def test_every_level_of_a_real_model_has_the_same_products_and_layers(level, resnet, flops):
    graph = resnet(level)
    assert flops(graph) == 2 * RESNET18_PRODUCTS
    assert {kernel.lowered for kernel in graph.kernels} == {level != "top"}
    layers = [kernel.layer for kernel in graph.kernels if kernel.work.gemms]
    assert (layers[0], layers[2], layers[-1]) == ("conv1.relu", "layer1.0.conv2", "fc")


# PyTorch's own counter gives the first figure of each. It leaves out the LSTM's 16 steps.
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(f"cnn{level}", 2_840_736) for level in ("", "_bm1684x_int8_sym_tpu")],
        *[
            (f"encoder{level}", 1_507_328 + 16 * 2 * (64 + 32) * 4 * 32)
            for level in ("", "_bm1684x_w4f16_final", "_bm1688_int8_sym_final", "_cv183x_bf16_tpu")
        ],
    ],
)
def test_other_models_and_chips_have_the_products_that_pytorch_counts(name, expected, flops):
    graph = build_graph(read_module(Path(__file__).parent / f"data/{name}.mlir.xz"))
    assert flops(graph) == expected


def test_a_group_is_one_dispatch_and_each_op_outside_it_another(resnet):
    # Two casts, the last pool and the classifier are outside the one group.
    assert resnet("final").dispatches == {"main": 5}


def test_addresses_and_calibration_are_noise_and_tiles_are_not(resnet):
    kernels = resnet("final").kernels
    assert not [t for k in kernels for t in (*k.work.inputs, *k.work.outputs) if t.encoding]
    names = {name for kernel in kernels for name, _ in kernel.attributes}
    assert {"ginfo.h_slice", "use_3ic_optimize"} <= names
    assert not names & {"ginfo.out_addr", "multiplier", "multipliers", "rshift", "rshifts"}


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "result", "kind", "expected"),
    [
        ("top.Conv", "kernel_shape = [3], strides = [1], pads = [0, 0]", "1x4x10xf32 6x4x3xf32 none", "1x6x8xf32", "conv", 2 * 8 * 6 * 12),
        ("tpu.Conv2D", "kernel_shape = [3, 3], group = 4", "1x4x6x6xf16 1x4x1x64xf16 none", "1x4x4x4xf16", "depthwise_conv", 2 * 16 * 4 * 9),
        ("top.Deconv", "kernel_shape = [2, 2], strides = [2, 2]", "1x4x5x5xf32 6x4x2x2xf32 none", "1x6x10x10xf32", "transposed_conv", 2 * 25 * 4 * 6 * 4),
        ("top.MatMul", "", "1x8x2x2xf32 32x5xf32 5xf32", "1x5xf32", "matmul", 2 * 32 * 5 + 5),
        ("top.MatMul", "do_relu = true", "3x4xf32 4x5xf32 none", "3x5xf32", "matmul", 2 * 60 + 15),
        ("tpu.MatMul", "hdim_is_batch = true, right_transpose = true", "1x10x4x8xf16 1x12x4x8xf16 none none none", "1x10x4x12xf16", "batch_matmul", 2 * 4 * 10 * 12 * 8),
        ("tpu.A16MatMul", "weight_bits = 4", "2x64xf16 32x32xui8 32x1xf16 32x1xui8 none", "2x32xf16", "quantized_matmul", 2 * 2 * 64 * 32),
        ("tpu.FAttention", "batch = 1, q_head = 4, kv_head = 2, dim = 8, mq = 3, mk = 5", "1x3x32xf16 1x5x16xf16 1x5x16xf16 none none", "1x3x32xf16", "attention", (4 * 8 + 5) * 4 * 3 * 5),
        ("tpu.Active", "mode = #tpu<active_mode SILU>", "4x8xf16", "4x8xf16", "silu", 4 * 32),
        ("tpu.Pool2D", "kernel_shape = [2, 2], pool_mode = #tpu<pool_mode Max>", "1x3x4x4xf16", "1x3x2x2xf16", "pool", 48),
        ("top.Add", "", "4xf32 4xf32 4xf32", "4xf32", "elementwise", 8),
        ("top.Reduce", 'axes = [1], mode = "ReduceSum"', "2x5x3xf32", "2x3xf32", "reduction", 30),
        ("tpu.TopK", "axis = 1, K = 2", "3x8xf32 none", "none 3x2xf32", "sort", 24 * 3),
    ],
)  # fmt: skip
def test_an_op_costs_what_its_definition_says(
    name, attributes, operands, result, kind, expected, generic
):
    kernel = generic(name, attributes, operands, result)
    assert (kernel.uncosted, kernel.work.kind, kernel.work.flops) == (None, kind, expected)


SCATTER = "99x8xf32 3x1xsi32 3x8xf32 none"
CONV = "1x4x6x6xf16 1x2x1x64xf16 none"
MERGED = "kernel_shape = [3, 3], coeff_merged = true, with_bias = true"
IMAGE = "1x2x4x4xf32"
QUANTISED = "8x!quant.uniform<i8:f32,0.5>"
DEFORM = f"{IMAGE} 1x18x2x2xf32 1x9x2x2xf32 none"
FLEX = "batch = 1, q_head = 2, kv_head = 1, qk_d = 8, v_d = 4, mq = 3, mk = 5"


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "result", "other_flops", "size"),
    [
        ("tpu.ScatterND", "reduction = 0 : i32", SCATTER, "99x8xf32", 0, 12 + 2 * 96),
        *[("tpu.ScatterND", f"reduction = {n} : i32", SCATTER, "99x8xf32", 24, 12 + 3 * 96) for n in range(1, 6)],
        ("top.ScatterElements", "axis = 0, reduction = 1", "99x8xf32 3x8xf32 3x8xf32", "99x8xf32", 24, 4 * 96),
        ("top.ScatterElements", "axis = 0, reduction = 0", "3x8xf32 3x8xf32 3x8xf32", "3x8xf32", 0, 3 * 96),
        ("tpu.IndexPut", "accumulate = true", SCATTER, "99x8xf32", 24, 12 + 3 * 96),
        ("tpu.A16Gather", "weight_bits = 4", "999x32xui8 3xsi32 999x2xf16 999x2xui8", "3x64xf16", 2 * 192, 96 + 12 + 12 + 6 + 384),
        ("tpu.Conv2D", MERGED, CONV, "1x2x4x4xf16", 32, 288 + 256 + 64),
        ("tpu.Conv2D", f"{MERGED}, do_relu = true, relu_limit = 6.0 : f64", CONV, "1x2x4x4xf16", 3 * 32, 288 + 256 + 64),
        ("tpu.Conv2D", "kernel_shape = [3, 3], do_leaky_relu = true", CONV, "1x2x4x4xf16", 4 * 32, 288 + 256 + 64),
        ("tpu.Conv2D", f"{MERGED}, do_leaky_relu = true", CONV, "1x2x4x4xf16", (1 + 4) * 32, 288 + 256 + 64),
        ("top.Add", "coeff = [1.0, 1.0]", "8xf32 8xf32", "8xf32", 8, 96),
        ("top.Add", "coeff = [1.0, -1.0]", "8xf32 8xf32", "8xf32", 8, 96),
        ("top.Add", "coeff = [-1.0, -1.0]", "8xf32 8xf32", "8xf32", 3 * 8, 96),
        ("tpu.Add", "coeff = [0.5, 1.0, 2.0], do_relu = true", "8xf32 " * 3, "8xf32", (2 + 2 + 1) * 8, 128),
        ("top.Sub", "coeff = [1.0, 0.5]", "8xf32 8xf32", "8xf32", 2 * 8, 96),
        ("tpu.Cast", "", "8xf32", QUANTISED, 5 * 8, 40),
        ("tpu.Cast", "", QUANTISED, "8xf32", 2 * 8, 40),
        ("tpu.Cast", "", QUANTISED, "8x!quant.uniform<u8:f32,0.25:3>", 6 * 8, 16),
        ("tpu.Cast", "with_scale = false", QUANTISED, "8xf32", 0, 40),
        ("tpu.Cast", "", "8x!quant.calibrated<f32<-4.0:4.0>>", "8xf16", 0, 48),
        ("tpu.GenericCpu", 'cpu_op_name = "quant"', "8xf32", QUANTISED, 5 * 8, 40),
        ("tpu.GenericCpu", 'cpu_op_name = "quant"', QUANTISED, "8xf32", 2 * 8, 40),
        ("top.Sigmoid", "log = true", "8xf32", "8xf32", 5 * 8, 64),
        ("tpu.Active", "mode = #tpu<active_mode LOG_SIGMOID>", "8xf32", "8xf32", 5 * 8, 64),
        ("top.Sigmoid", "scale = 1.0 : f64, bias = 0.0 : f64", "8xf32", "8xf32", 4 * 8, 64),
        ("top.Sigmoid", "scale = 2.0 : f64, bias = -1.0 : f64", "8xf32", "8xf32", 6 * 8, 64),
        ("tpu.Scale", "", f"{IMAGE} 1x2x1x1xf32 1x2x1x1xf32 none", IMAGE, 2 * 32, 256 + 16),
        ("tpu.Scale", "", f"{IMAGE} 1x2x1x1xf32 1x2x1x1xf32 1x2x1x1xi8", IMAGE, 3 * 32, 256 + 18),
        ("top.Normalize", "", f"{IMAGE} 1x2x1x1xf32", IMAGE, 4 * 32 + 2 * 16, 256 + 8),
        ("top.Normalize", "across_spatial = true", f"{IMAGE} 1x2x1x1xf32", IMAGE, 4 * 32 + 2, 256 + 8),
        ("tpu.DeformGather", "", f"{IMAGE} 1x18x2x2xf32 none none", "1x18x2x2xf32", 7 * 72, 128 + 2 * 288),
        ("tpu.DeformGather", "use_mask = true", DEFORM, "1x18x2x2xf32", 8 * 72, 128 + 2 * 288 + 144),
        ("top.AddConst", "do_relu = true, relu_limit = -1.0 : f64", "8xf32", "8xf32", 2 * 8, 64),
        ("top.AddConst", "do_relu = true, relu_limit = 0.5 : f64", "8xf32", "8xf32", 3 * 8, 64),
        ("top.Relu", "relu_limit = 6.0 : f64", "8xf32", "8xf32", 2 * 8, 64),
        ("top.Swish", "beta = 1.7 : f64", "8xf32", "8xf32", 5 * 8, 64),
        ("top.Mul", "", "8xf32 " * 6, "8xf32", 5 * 8, 7 * 32),
        ("top.LRN", "size = 5", IMAGE, IMAGE, 32 * (2 * 5 + 4), 256),
        ("tpu.C2CAllReduce", "", "8xf32 8xf32", "8xf32", 8, 64),
        ("tpu.Concat", "only_merge = true", "8xf32 8xf32", "16xf32", 0, 0),
        ("tpu.Move", "", "8xf32 4xf32", "8xf32 4xf32", 0, 48),
        ("top.Interp", 'mode = "linear"', "1x1x2x2x2xf32 none", "1x1x4x4x4xf32", 64 * (8 + 7), 32 + 256),
        ("top.GridSampler", "mode = 0", f"{IMAGE} 1x3x3x2xf32", "1x2x3x3xf32", 18 * 7, 128 + 72 + 72),
        ("tpu.GenericCpu", 'cpu_op_name = "interp", param = {coordinate_transformation_mode = "half_pixel"}', IMAGE, "1x2x6x6xf32", 72 * 7, 128 + 288),
        ("tpu.GenericCpu", 'cpu_op_name = "interp", param = {coordinate_transformation_mode = "nearest"}', IMAGE, "1x2x6x6xf32", 0, 128 + 288),
        ("tpu.RoiAlign", "sampling_ratio = 2", f"{IMAGE} 1x5xf32", "1x2x2x2xf32", 8 * 31, 128 + 20 + 32),
        ("tpu.FlexAttention", FLEX, "1x3x16xf32 1x5x8xf32 1x5x4xf32 none none none", "1x3x8xf32 none", 5 * 30, 192 + 160 + 80 + 96),
    ],
)  # fmt: skip
def test_attributes_decide_what_an_op_computes_and_moves(
    name, attributes, operands, result, other_flops, size, generic
):
    kernel = generic(name, attributes, operands, result)
    work = kernel.work
    assert (kernel.uncosted, work.other_flops, work.bytes) == (None, other_flops, size)


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "reason"),
    [
        ("top.RoiAlign", "sampling_ratio = 0", f"{IMAGE} 1x5xf32", "the sizes of its regions"),
        ("top.Add", "", f"{IMAGE} " * 9, "more inputs than the 8"),
    ],
)
def test_what_cannot_be_counted_is_listed(name, attributes, operands, reason, generic):
    assert reason in generic(name, attributes, operands, IMAGE).uncosted


# Three queries of 16 features attend to five keys of 12, in two heads of 4.
@pytest.mark.parametrize(
    ("name", "attributes", "weights", "biases"),
    [
        ("top.Attention", "dim = 4", "16x8 none 12x8 none 12x8 none 8x16 none", 0),
        ("top.Attention", "dim = 0", "16x8 8 12x8 8 12x8 8 8x16 16", 3 * 8 + 2 * 5 * 8 + 3 * 16),
        ("top.Attention", "dim = 4", "16x8 none 12x8 none 12x8 8 8x16 none", 5 * 8),
        ("tpu.Attention", "dim = 4, has_bias = 9", "48x8 24 none none none none none none", 3 * 8 + 3 * 16),
    ],
)  # fmt: skip
def test_a_fused_attention_has_its_softmax_and_its_biases(
    name, attributes, weights, biases, generic
):
    typed = " ".join(each if each == "none" else f"{each}xf32" for each in weights.split())
    operands = f"1x3x16xf32 1x5x12xf32 none {typed} none"
    work = generic(name, f"head = 2, {attributes}", operands, "1x3x16xf32").work
    scores = 2 * 3 * 5
    assert work.gemm_flops == 2 * (2 * 3 * 16 * 8 + 2 * 5 * 12 * 8 + 2 * scores * 4)
    assert work.other_flops == 5 * scores + biases


def test_a_bias_still_counts_when_it_is_merged_into_its_filter(resnet):
    def steps(level):
        return sum(k.work.other_flops for k in resnet(level).kernels if k.work.gemms)

    assert steps("final") == steps("tpu") > 0


def test_an_op_that_the_compiler_left_to_the_host_is_not_lowered(generic):
    kernel = generic("tpu.GenericCpu", 'cpu_op_name = "nms"', "9x4xf32", "3xf32")
    assert (kernel.lowered, kernel.on_host) == (False, True)
    kernel = generic("tpu.GenericCpu", 'cpu_op_name = "quant"', "9x4xf32", "9x4xi8")
    (placed,) = place([kernel], load_target("default"))
    assert (placed.on_npu, placed.reason) == (False, "the compiler left it to the host")


def test_weights_that_a_group_loads_are_in_its_traffic_and_in_memory(resnet, repository):
    weights = 11_678_912  # of ResNet-18's convolutions and classifier, at one byte each
    assert sum(sum(each.reads.values()) for each in resnet("final").all_dispatches) > weights
    profile = load_model(repository / "tests/data/sophgo_resnet18").profile()
    assert weights < profile.peak_memory_bytes < 1.2 * weights
