"""One torch op at a time: its traits, and its work against hand arithmetic."""

import re

import pytest

from pytest_npucov.graph.tensor import Quantisation
from pytest_npucov.graph.traits import Traits

_SCALARS = {bool: "bool", int: "int", float: "float"}


def vtensor(spelt):
    *sizes, dtype = spelt.split("x")
    return f"!torch.vtensor<[{','.join(sizes)}],{dtype}>"


@pytest.fixture
def kernels_of(graph_of):
    """The kernels of some ops, each given as its name, its result and its operands.

    A tensor is `2x3xf32`, or `2xsi8=0` for a constant, and `...` is the last op's result.
    """

    def build(*ops):
        arguments, lines = [], []

        def value(operand):
            if operand is ...:
                return last
            if isinstance(operand, list):
                names, types = zip(*map(value, operand), strict=True) if operand else ((), ())
                type_, signature = "!torch.list<int>", f"({', '.join(types)}) -> !torch.list<int>"
                text = f"torch.prim.ListConstruct {', '.join(names)} : {signature}"
            elif operand is None:
                type_, text = "!torch.none", "torch.constant.none"
            elif not isinstance(operand, str):
                kind = _SCALARS[type(operand)]
                type_, text = f"!torch.{kind}", f"torch.constant.{kind} {str(operand).lower()}"
            elif "=" in operand:
                spelt, content = operand.split("=")
                type_ = vtensor(spelt)
                text = f"torch.vtensor.literal(dense<{content}> : tensor<{spelt}>) : {type_}"
            elif re.search(r"\d$", operand):
                arguments.append(f"%a{len(arguments)}: {vtensor(operand)}")
                return tuple(arguments[-1].split(": "))
            else:
                type_, text = "!torch.str", f'torch.constant.str "{operand}"'
            lines.append(f"%v{len(lines)} = {text}")
            return f"%v{len(lines) - 1}", type_

        for op, result, *operands in ops:
            names, types = zip(*map(value, operands), strict=True)
            last = f"%v{len(lines)}", vtensor(result)
            name = op if "." in op else f"aten.{op}"
            signature = f"({', '.join(types)}) -> {last[1]}"
            lines.append(
                f'{last[0]} = torch.operator "torch.{name}"({", ".join(names)}) : {signature}'
            )
        return graph_of(", ".join(arguments), "\n".join(lines)).kernels

    return build


IMAGE, FILTERS, OPEN = "1x4x8x8xf32", "6x4x3x3xf32", "?x?x?x?xf32"
HEADS, WEIGHTS = "1x2x5x8xf32", "6x64xsi8"
PER_GROUP = Quantisation("per-group", 16, True)
TRAITS = [
    (("conv2d", OPEN, IMAGE, FILTERS, None, [1, 1], [0], [1], 1), Traits("nchw_fchw")),
    (
        ("convolution", OPEN, IMAGE, FILTERS, None, [1, 1], [1, 0], [2, 1], False, [0, 0], 1),
        Traits("nchw_fchw", (2, 1), ((1, 1), (0, 0))),
    ),
    (
        ("conv1d", "?x?x?xf32", "1x4x8xf32", "6x4x4xf32", None, [1], "same", [1], 1),
        Traits("ncw_fcw", padding=((1, 2),)),
    ),
    (
        ("conv_transpose2d", OPEN, IMAGE, "4x6x3x3xf32", None, [2, 2], [0, 0], [1, 1], 1, [3, 3]),
        Traits("nchw_cfhw", (3, 3), variant="transposed"),
    ),
    (
        ("max_pool2d", OPEN, IMAGE, [2, 2], [], [1, 1], [2, 2], False),
        Traits("nchw", (2, 2), ((1, 1), (1, 1)), variant="max"),
    ),
    (("adaptive_avg_pool2d", OPEN, IMAGE, [1, 1]), Traits("nchw", variant="average")),
    (("pad", OPEN, IMAGE, [1, 1], "replicate", None), Traits(padding_mode="edge")),
    (("reflection_pad2d", OPEN, IMAGE, [1, 1, 1, 1]), Traits(padding_mode="reflect")),
    (("argmax", "1x8x8xsi64", IMAGE, 1, False), Traits(variant="argmax", axes=(-3,))),
    (("mean", "1x4xf32", IMAGE, [3, 2], False, None), Traits(axes=(-2, -1))),
    (("sum", "f32", IMAGE, 6), Traits(axes=(-3, -2, -1))),
    (("softmax", IMAGE, IMAGE, 2, None), Traits(axes=(-2,))),
    (
        ("upsample_bilinear2d", OPEN, IMAGE, None, False, [2.0, 1.5]),
        Traits(scale=(2, 1.5), mode="linear"),
    ),
    (
        ("scaled_dot_product_attention", HEADS, HEADS, HEADS, HEADS, None, 0.0, True),
        Traits(mask=False, causal=True),
    ),
    (
        (
            "_scaled_dot_product_flash_attention_for_cpu",
            *(HEADS, HEADS, HEADS, HEADS, 0.0, False, "5x5xf32"),
        ),
        Traits(mask=True, causal=False),
    ),
    (
        ("quantized_decomposed.dequantize_per_tensor", "6x64xf32", WEIGHTS, 0.5, 3, -128, 127, 1),
        Traits(quantisation=Quantisation("per-tensor", None, False)),
    ),
    (
        ("quantized_decomposed.dequantize_per_channel", "6x64xf32", WEIGHTS, "6xf32", "6xsi64=0"),
        Traits(quantisation=Quantisation("per-channel", None, True)),
    ),
    (
        ("quantized_decomposed.dequantize_per_channel", "6x64xf32", WEIGHTS, "6xf32", "6xsi64"),
        Traits(quantisation=Quantisation("per-channel", None, None)),
    ),
    (
        (
            "quantized_decomposed.dequantize_per_channel_group",
            *("6x64xf32", WEIGHTS, "6x4xf32", None, -8, 7, 1, 16, 6),
        ),
        Traits(quantisation=PER_GROUP),
    ),
    (
        ("torchao.dequantize_affine", "6x64xf32", WEIGHTS, [1, 16], "6x4xf32", None, 1),
        Traits(quantisation=PER_GROUP),
    ),
    (
        ("torchao.quantize_affine", WEIGHTS, "6x64xf32", [1, 64], "6xf32", "6xsi8=1", 1),
        Traits(quantisation=Quantisation("per-channel", None, False)),
    ),
]


@pytest.mark.parametrize(("op", "traits"), TRAITS, ids=[op[0] for op, _ in TRAITS])
def test_an_op_has_its_traits(op, traits, kernels_of):
    (kernel,) = kernels_of(op)
    assert (kernel.uncosted, kernel.work.traits) == (None, traits)


def test_a_zero_point_reaches_the_dequantisation_and_a_scale_does_not(kernels_of):
    def traits(scale, zero_point):
        made = "_make_per_tensor_quantized_tensor", "6x64x!torch.qint8", WEIGHTS, scale, zero_point
        (kernel,) = kernels_of(made, ("dequantize", "6x64xf32", ...))
        return kernel.work.traits

    assert traits(0.5, 0) == traits(0.25, 0) != traits(0.5, 5)
    assert traits(0.5, 5).quantisation.symmetric is False


ROWS = "3x64xbf16"
PRODUCTS = [
    (("_grouped_mm", "?x?xbf16", ROWS, "8x64x6xbf16", "8xsi32"), 2 * 3 * 64 * 6),
    (("_grouped_mm", "?x?x?xbf16", "8x3x64xbf16", "8x64x6xbf16", None), 2 * 8 * 3 * 64 * 6),
    (("_grouped_mm", "?x?xbf16", "8x3x64xbf16", "64x48xbf16", "8xsi32"), 2 * 3 * 64 * 48),
    (("_weight_int4pack_mm_for_cpu", "?x?xbf16", ROWS, "6x32xui8", 32, "2x6x2xbf16"), 6 * 64 * 6),
    (("_dyn_quant_matmul_4bit", "?x?xf32", "3x64xf32", "999xui8", 32, 64, 6), 2 * 3 * 64 * 6),
]


@pytest.mark.parametrize(("op", "expected"), PRODUCTS)
def test_a_packed_or_grouped_product_has_its_flops(op, expected, kernels_of):
    (kernel,) = kernels_of(op)
    assert (kernel.uncosted, kernel.work.gemm_flops) == (None, expected)


def test_three_tokens_read_no_more_than_three_experts(kernels_of):
    (kernel,) = kernels_of(PRODUCTS[0][0])
    assert kernel.work.read_bytes[1] == 3 * 64 * 6 * 2


CACHE, ROW = "2x4096x8xf32", "2x1x8xf32"
UPDATES = [
    ("index_copy", CACHE, CACHE, 1, "1xsi64", ROW),
    ("index_put", CACHE, CACHE, [None, "1xsi64"], ROW, False),
    ("index_put", CACHE, CACHE, [None, "1xsi64"], "f32", False),
    ("index_fill", CACHE, CACHE, 1, "1xsi64", 0.0),
    ("slice_scatter", CACHE, CACHE, ROW, 1, 7, 8, 1),
    ("select_scatter", CACHE, CACHE, "2x8xf32", 1, 7),
    ("scatter", CACHE, CACHE, 1, "2x1x8xsi64", ROW),
    ("scatter", CACHE, CACHE, 1, "2x1x8xsi64", "2x100x8xf32"),
    ("scatter", CACHE, CACHE, 1, "2x1x8xsi64", 1.0),
]


@pytest.mark.parametrize("op", UPDATES, ids=lambda op: op[0])
def test_an_update_in_place_costs_the_row_that_it_writes(op, kernels_of):
    (kernel,) = kernels_of(op)
    assert kernel.work.written_bytes == 2 * 8 * 4
    assert sum(kernel.work.read_bytes) <= 2 * 8 * (4 + 8)


def test_a_collective_moves_this_devices_bytes_and_its_wait_is_free(kernels_of):
    gather = "_c10d_functional.all_gather_into_tensor", "?x?xf32", "2x8xf32", 4, "world"
    (kernel,) = kernels_of(gather, ("_c10d_functional.wait_tensor", "?x?xf32", ...))
    work = kernel.work
    assert (work.kind, work.traits.variant, work.bytes) == ("collective", "all_gather", 64 + 256)


def test_an_embedding_bag_reads_only_the_rows_that_it_sums(kernels_of):
    (kernel,) = kernels_of(("embedding_bag", "2x8xf32", "1000x8xf32", "6xsi64", "2xsi64"))
    assert (kernel.work.kind, kernel.work.other_flops) == ("embedding", 6 * 8)
    assert kernel.work.read_bytes[0] <= 6 * 8 * 4


def test_counting_tokens_for_experts_goes_once_over_the_tokens(kernels_of):
    (kernel,) = kernels_of(("histc", "?xf32", "24xf32", 4, 0, 3))
    assert (str(kernel.work.outputs[0]), kernel.work.other_flops) == ("4xf32", 2 * 24)


TABLE, ROWS, PICKS = "99x8xf32", "3x8xf32", "3x8xsi64"
# By the schemas of ATen: the op, its other FLOPs, and its bytes.
FIGURES = [
    (("scatter", TABLE, TABLE, 0, PICKS, ROWS), 0, 192 + 96 + 96),
    (("scatter_add", TABLE, TABLE, 0, PICKS, ROWS), 24, 96 + 192 + 96 + 96),
    (("scatter_reduce", TABLE, TABLE, 0, PICKS, ROWS, "amax", True), 24, 96 + 192 + 96 + 96),
    (("index_put", TABLE, TABLE, ["3xsi64"], ROWS, True), 24, 96 + 24 + 96 + 96),
    (("index_put", TABLE, TABLE, ["3xsi64"], ROWS, False), 0, 24 + 96 + 96),
    (("gather", ROWS, TABLE, 0, PICKS, False), 0, 96 + 192 + 96),
    (("embedding_bag", ROWS, TABLE, "30xsi64", "3xsi64"), 240, 30 * 32 + 240 + 96),
    (
        ("onnx.rotary_embedding", HEADS, HEADS, "1x5xsi64", "99x4xf32", "99x4xf32"),
        240,
        640 + 40 + 160,
    ),
    (("constant_pad_nd", ROWS, TABLE, [0, 0, 0, -96], 0), 0, 96 + 96),
    (("aten.sort.stable", TABLE, TABLE, True, 0, False), 99 * 8 * 7, 2 * 99 * 32),
    (("add", ROWS, ROWS, ROWS, 2), 48, 3 * 96),
    (("add", ROWS, ROWS, ROWS, 1), 24, 3 * 96),
    (("div", ROWS, ROWS, ROWS, "floor"), 48, 3 * 96),
    (("glu", "3x4xf32", ROWS, 1), 12 * 5, 96 + 48),
    (("dropout", ROWS, ROWS, 0.5, True), 24 * 3, 2 * 96),
    (("_addmm_activation", "3x3xf32", "3xf32", ROWS, "8x3xf32", 1, 1, False), 18, 12 + 192 + 36),
    (("grid_sampler", "1x4x2x2xf32", IMAGE, "1x2x2x2xf32", 1, 0, False), 0, 64 + 32 + 64),
    (("grid_sampler", "1x4x2x2xf32", IMAGE, "1x2x2x2xf32", 2, 0, False), 16 * 31, 1024 + 32 + 64),
]


@pytest.mark.parametrize(("op", "flops", "size"), FIGURES, ids=[each[0][0] for each in FIGURES])
def test_flags_and_modes_decide_what_an_op_computes_and_moves(op, flops, size, kernels_of):
    (kernel,) = kernels_of(op)
    assert (kernel.uncosted, kernel.work.other_flops, kernel.work.bytes) == (None, flops, size)
