"""One ONNX op at a time, from both importers. Result types are those of a run in ONNX Runtime."""

import pytest

pytest.importorskip("onnxruntime")

import numpy as np
import onnxruntime
from onnx import helper

from pytest_npucov.graph.tensor import Quantisation
from pytest_npucov.graph.traits import Traits
from tests.fixtures.onnx_ops import DTYPES, IMPORTERS, analysed, tensor_like

_NUMPY = {short: name for name, short in DTYPES.items()}


def array(spelt):
    """`2x3xf32` is a tensor of ones, and `2xi64=1,2` one of these values."""
    type_, _, values = spelt.partition("=")
    *sizes, dtype = type_.split("x")
    content = np.array([float(word) for word in (values or "1").split(",")])
    return np.resize(content, tuple(map(int, sizes))).astype(_NUMPY[dtype])


def node_of(op, operands, attributes, results=1):
    """The node and its inputs. `ms.` is ONNX Runtime's domain, and a dash leaves an operand out."""
    words = operands.split()
    names = ["" if word == "-" else f"a{at}" for at, word in enumerate(words)]
    inputs = {name: array(word) for name, word in zip(names, words, strict=True) if name}
    domain = "com.microsoft" if op.startswith("ms.") else None
    outputs = [f"r{at}" for at in range(results)]
    node = helper.make_node(op.removeprefix("ms."), names, outputs, domain=domain, **attributes)
    return node, inputs


def run(node, inputs):
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    results = list(map(helper.make_empty_tensor_value_info, node.output))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "one", declared, results)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


U8, I8 = "f32 ui8=0", "f32 i8=0"
GQA = {"num_heads": 4, "kv_num_heads": 2}
NBITS = {"K": 64, "N": 6, "bits": 4, "block_size": 32}
# The op, its operands and attributes, its number of results, its kind and its GEMM FLOPs.
RUNS = [
    ("ms.TransposeMatMul", "7x3xf32 7x5xf32", {"transA": 1}, 1, "matmul", 2 * 3 * 5 * 7),
    (
        "ms.FusedMatMul",
        "3x2x7xf32 5x2x7xf32",
        {"transBatchA": 1, "transBatchB": 1, "transB": 1},
        1,
        "batch_matmul",
        2 * 2 * 3 * 5 * 7,
    ),
    ("ms.MatMulInteger16", "3x7xi16 7x5xi16", {}, 1, "quantized_matmul", 210),
    ("ms.QGemm", f"3x7xui8 {U8} 7x5xi8 {I8}", {}, 1, "quantized_matmul", 210),
    ("ms.MatMulNBits", "3x64xf32 6x2x16xui8 6x2xf32", NBITS, 1, "quantized_matmul", 2304),
    (
        "ms.MatMulBnb4",
        "3x64xf32 192xui8 12xf32",
        {"K": 64, "N": 6, "block_size": 32, "quant_type": 1},
        1,
        "quantized_matmul",
        2 * 3 * 64 * 6,
    ),
    (
        "ms.MoE",
        "3x8xf32 3x16xf32 16x24x8xf32 - 16x8x12xf32",
        {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1},
        1,
        "matmul",
        2 * 3 * 2 * (24 * 8 + 8 * 12),
    ),
    (
        "ms.QMoE",
        "3x16xf32 3x4xf32 4x64x8xui8 4x64xf32 - 4x16x16xui8 4x16xf32",
        {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "expert_weight_bits": 4},
        1,
        "quantized_matmul",
        2 * 3 * 2 * (64 * 16 + 16 * 32),
    ),
    (
        "ms.QLinearConv",
        f"1x7x7x4xui8 {U8} 6x4x3x3xi8 {I8} {U8}",
        {"channels_last": 1, "strides": [2, 2]},
        1,
        "quantized_conv",
        2 * 9 * 6 * 36,
    ),
    ("ms.CausalConvWithState", "1x4x9xf32 4x1x3xf32", {}, 2, "depthwise_conv", 2 * 9 * 4 * 3),
    ("ms.NhwcMaxPool", "1x6x6x3xui8", {"kernel_shape": [2, 2], "strides": [2, 2]}, 1, "pool", 0),
    ("ms.QLinearGlobalAveragePool", f"1x7x7x5xui8 {U8} {U8}", {"channels_last": 1}, 1, "pool", 0),
    (
        "ms.GroupQueryAttention",
        "1x3x64xf32 - - - - 1xi32=2 i32=3",
        GQA,
        3,
        "attention",
        4 * 4 * 3 * 3 * 8,
    ),
    (
        "ms.GroupQueryAttention",
        "1x1x32xf32 1x1x16xf32 1x1x16xf32 1x2x64x8xf32 1x2x64x8xf32 1xi32=4 i32=5",
        GQA,
        3,
        "attention",
        4 * 4 * 5 * 8,
    ),
    (
        "ms.MultiHeadAttention",
        "1x1x16xf32 1x1x16xf32 1x1x16xf32 - - - 1x2x4x8xf32 1x2x4x8xf32",
        {"num_heads": 2},
        3,
        "attention",
        4 * 2 * 5 * 8,
    ),
    (
        "ms.QAttention",
        "1x3x8xui8 8x24xi8 24xf32 f32 f32",
        {"num_heads": 2},
        1,
        "attention",
        2 * 3 * 8 * 24 + 4 * 3 * 3 * 8,
    ),
    (
        "ms.LinearAttention",
        "1x3x8xf32 1x3x8xf32 1x3x12xf32",
        {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"},
        2,
        "recurrent",
        3 * 2 * 2 * (2 * 4 * 6),
    ),
    (
        "ms.DynamicQuantizeLSTM",
        "5x2x3xf32 1x3x16xi8 1x4x16xi8 - - - - - 1xf32 1xi8=0 1xf32 1xi8=0",
        {"hidden_size": 4},
        3,
        "recurrent",
        2 * 5 * 2 * 16 * (3 + 4),
    ),
    ("ms.RotaryEmbedding", "1x3x16xf32 1x3xi64 99x4xf32 99x4xf32", {}, 1, "rope", 0),
    (
        "ms.EmbedLayerNormalization",
        "2x5xi32 - 99x16xf32 32x16xf32 - 16xf32 16xf32",
        {},
        2,
        "embedding",
        0,
    ),
    (
        "ms.GatherBlockQuantized",
        "99x16xui8 2x5xi64 99x2xf32",
        {"block_size": 16, "bits": 4},
        1,
        "embedding",
        0,
    ),
    ("ms.LinearAttentionGate", "1x3x4xf32 4xf32 4xf32 1x3x4xf32", {}, 2, "activation", 0),
    (
        "ms.MRotaryEmbedding",
        "1x3x24xf32 3x1x3xi64 99x6xf32 99x6xf32",
        {"mrope_section": [2, 2, 2], "num_heads": 2},
        1,
        "rope",
        0,
    ),
    ("ms.GatedRMSNorm", "3x16xf32 8xf32 3x16xf32", {}, 1, "rms_norm", 0),
    ("ms.QLinearSoftmax", f"3x9xui8 {U8} {U8}", {"opset": 13}, 1, "softmax", 0),
    ("ms.QLinearConcat", f"{U8} 2x9xui8 {U8} 3x9xui8 {U8}", {"axis": 0}, 1, "concat", 0),
    ("ms.QLinearWhere", f"3x9xi1 3x9xui8 {U8} 9xui8 {U8} {U8}", {}, 1, "elementwise", 0),
    ("ms.CDist", "3x7xf32 5x7xf32", {}, 1, "reduction", 0),
    ("ms.UnfoldTensor", "2x9xf32", {"size": 3, "step": 2}, 1, "gather", 0),
    ("ms.CropAndResize", "1x3x9x9xf32 5x4xf32 5xi32=0 2xi32=4,6", {}, 1, "roi", 0),
    ("ms.ExpandDims", "3x9xf32 i32=1", {}, 1, None, 0),
    ("LRN", "1x6x3x3xf32", {"size": 3}, 1, "group_norm", 0),
    ("STFT", "1x64x1xf32 i64=8 16xf32", {}, 1, "fft", 0),
    ("Range", "f32=0 f32=1 f32=0.3", {}, 1, "elementwise", 0),
    (
        "ConvTranspose",
        "1x4x5x5xf32 4x6x3x3xf32",
        {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
        1,
        "transposed_conv",
        2 * 25 * 4 * 54,
    ),
]


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize("case", RUNS, ids=lambda case: case[0])
def test_an_op_without_types_gets_those_of_a_run(case, importer):
    *op, kind, flops = case
    node, inputs = node_of(*op)
    pytest.importorskip("onnxruntime", minversion="1.32")  # earlier ones lack some of these ops
    expected = run(node, inputs)
    kernels, results = analysed(node, inputs, expected, importer)
    assert results == list(map(tensor_like, expected))
    found = [(k.uncosted, k.work.kind, k.work.gemm_flops) for k in kernels]
    assert found == [(None, kind, flops)] * bool(kind)


PACKED = "6x2x16xui8 6x2xf32 -"
# ONNX Runtime has no CPU kernel for these, so their first result's shape is from their definition.
UNRUN = [
    ("GemmFastGelu", "2x3x7xf32 7x5xf32 5xf32", {}, "2x3x5xf32", 2 * 6 * 5 * 7),
    ("GemmFloat8", "3x7xf32 5x7xf32", {"transB": 1}, "3x5xf32", 210),
    ("MatMulBlockQuantizedFp4Weight", "3x64xf16 6x32xui8 6x4xui8 f32", {}, "3x6xf16", 2304),
    ("MatMulNBitsMlp", f"3x64xf32 - - {PACKED} {PACKED}", NBITS, "3x6xf32", 2 * 2304),
    (
        "MatMulNBitsQkv",
        f"3x64xf32 - 64xf32 {PACKED} {PACKED} {PACKED}",
        {"Nq": 6, "Nkv": 2},
        "3x6xf32",
        2 * 3 * 64 * (6 + 2 + 2),
    ),
    (
        "DecoderMaskedMultiHeadAttention",
        "1x1x48xf32 - - - - 1x2x64x8xf32 1x2x64x8xf32 1xi32=3",
        {"num_heads": 2},
        "1x1x16xf32",
        4 * 2 * (3 + 1) * 8,
    ),
    (
        "DecoderMaskedSelfAttention",
        "1x1x16xf32 16x48xf32 48xf32 - 2x1x2x64x8xf32 - 1xi32=3",
        {"num_heads": 2},
        "1x1x16xf32",
        2 * 16 * 48 + 4 * 2 * (3 + 1) * 8,
    ),
    ("NhwcFusedConv", "1x8x8x4xf16 6x4x3x3xf16", {}, "1x6x6x6xf16", 2 * 36 * 6 * 36),
    (
        "SkipGroupNorm",
        "1x8x8x4xf32 4xf32 4xf32 1x4xf32",
        {"groups": 2, "activation": 1},
        "1x8x8x4xf32",
        0,
    ),
    ("BiasAdd", "2x9x4xf32 4xf32 2x9x4xf32", {}, "2x9x4xf32", 0),
    ("BiasSoftmax", "2x9xf32 9xf32", {}, "2x9xf32", 0),
    ("RelativePositionBias", "32x4xf32 1xi64=5 1xi64=7", {}, "1x4x5x7xf32", 0),
    ("TorchEmbedding", "99x8xf32 2x5xi64", {}, "2x5x8xf32", 0),
    ("QLinearReduceMean", f"3x9xui8 {U8} {U8}", {"axes": [1], "keepdims": 0}, "3xui8", 0),
]


@pytest.mark.parametrize(("op", "operands", "attributes", "result", "flops"), UNRUN)
def test_an_op_without_types_gets_those_of_its_definition(op, operands, attributes, result, flops):
    (kernel,), results = analysed(*node_of(f"ms.{op}", operands, attributes), [array(result)])
    assert (kernel.uncosted, str(results[0]), kernel.work.gemm_flops) == (None, result, flops)


def work_of(op, operands, attributes, importer="torch-mlir", dtype="f32"):
    (kernel,), _ = analysed(*node_of(op, operands, attributes), [array(dtype)], importer)
    assert not kernel.uncosted
    return kernel.work


IMAGE, FILTERS, HEADS = "1x4x8x8xf32", "6x4x3x3xf32", "1x2x5x8xf32"
TRAITS = [
    (
        "Conv",
        f"{IMAGE} {FILTERS}",
        {"dilations": [2, 1], "pads": [1, 0, 2, 0]},
        Traits("nchw_fchw", (2, 1), ((1, 2), (0, 0))),
    ),
    (
        "Conv",
        f"{IMAGE} {FILTERS}",
        {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
        Traits("nchw_fchw", padding=((1, 0), (1, 0))),
    ),
    ("ms.NhwcConv", "1x8x8x4xf32 6x3x3x4xf32", {}, Traits("nhwc_fhwc")),
    ("ConvTranspose", f"{IMAGE} 4x6x3x3xf32", {}, Traits("nchw_cfhw", variant="transposed")),
    ("AveragePool", IMAGE, {"kernel_shape": [2, 2]}, Traits("nchw", variant="average")),
    ("ms.GroupNorm", "1x8x8x4xf32 4xf32 4xf32", {"groups": 2}, Traits("nhwc", axes=(-3, -2, -1))),
    ("Pad", f"{IMAGE} 8xi64", {"mode": "reflect"}, Traits(padding_mode="reflect")),
    ("ArgMin", IMAGE, {"axis": 1}, Traits(variant="argmin", axes=(-3,))),
    ("ReduceMean", f"{IMAGE} 2xi64=3,2", {}, Traits(axes=(-2, -1))),
    ("Resize", f"{IMAGE} - 4xf32=1,1,2,3", {"mode": "cubic"}, Traits(scale=(2, 3), mode="cubic")),
    ("Attention", f"{HEADS} {HEADS} {HEADS}", {"is_causal": 1}, Traits(mask=False, causal=True)),
    ("Attention", f"{HEADS} {HEADS} {HEADS} 5x5xi1", {}, Traits(mask=True, causal=False)),
    (
        "DequantizeLinear",
        "6x64xi8 f32 i8=5",
        {},
        Traits(quantisation=Quantisation("per-tensor", None, False)),
    ),
    (
        "DequantizeLinear",
        "6x64xi8 6xf32 6xi8=0",
        {"axis": 0},
        Traits(quantisation=Quantisation("per-channel", None, True)),
    ),
    (
        "DequantizeLinear",
        "6x64xi8 6x2xf32",
        {"block_size": 32},
        Traits(quantisation=Quantisation("per-group", 32, True)),
    ),
    (
        "ms.MatMulNBits",
        "3x64xf32 6x2x16xui8 6x2xf32 6x1xui8",
        NBITS,
        Traits(variant="4-bit", quantisation=Quantisation("per-group", 32, False)),
    ),
]


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize(("op", "operands", "attributes", "traits"), TRAITS)
def test_an_op_has_its_traits(op, operands, attributes, traits, importer):
    assert work_of(op, operands, attributes, importer).traits == traits


@pytest.mark.parametrize(
    "operands",
    ["1x3x2x3x8xf32", "1x3x16xf32 1x3x2x2x8xf32", "1x3x16xf32 1x2x3x8xf32 1x2x3x8xf32"],
)
def test_attention_is_the_same_however_its_operands_are_packed(operands):
    assert work_of("ms.MultiHeadAttention", operands, {"num_heads": 2}).shape == "2x3x3x8"


@pytest.mark.parametrize(
    ("op", "operands"),
    [("ScatterND", "4096x16xf32 1x1xi64 1x16xf32"), ("TensorScatter", "1x4096x16xf32 1x1x16xf32")],
)
def test_an_update_in_place_costs_the_row_that_it_writes(op, operands):
    work = work_of(op, operands, {})
    assert (work.written_bytes, max(work.read_bytes)) == (64, 64)


def test_two_tokens_read_only_the_experts_that_they_pick():
    work = work_of("ms.MoE", "2x8xf32 2x64xf32 64x12x8xf32 - 64x8x12xf32", {"k": 2})
    assert work.read_bytes[1:3] == (4 * 12 * 8 * 4,) * 2


def test_a_gate_that_splits_its_input_reads_all_of_it_and_works_on_half():
    whole = work_of("ms.BiasSplitGelu", "3x32xf32 32xf32", {})
    assert (whole.read_bytes[0], whole.written_bytes) == (3 * 32 * 4, 3 * 16 * 4)
