"""The other FLOPs and the bytes of single ONNX ops, by arithmetic on their definitions."""

import pytest

PICKED = "99x8xf32 3x1xi64 3x8xf32"
# The op, its attributes, operands and result, its other FLOPs and its bytes.
FIGURES = [
    ("ScatterND", "", PICKED, "99x8xf32", 0, 24 + 96 + 96),
    ("ScatterND", 'reduction = "add"', PICKED, "99x8xf32", 24, 96 + 24 + 96 + 96),
    ("GatherND", "", "99x8xf16 30x2xi64", "30xf16", 0, 60 + 480 + 60),
    ("ClipV6", "min = 0.0 : f32, max = 6.0 : f32", "3x8xf32", "3x8xf32", 48, 192),
    ("GridSample", 'mode = "nearest"', "1x4x8x8xf32 1x2x2x2xf32", "1x4x2x2xf32", 0, 64 + 32 + 64),
    ("Resize", 'mode = "linear"', "4x4xf32", "8x8xf32", 64 * 7, 64 + 256),
    ("Custom", 'function_name = "FusedGemm", activation = "Relu"', "3x8xf32 8x2xf32", "3x2xf32", 6, 96 + 64 + 24),
    ("Custom", 'function_name = "FusedConv", activation = "Relu"', "1x2x3x3xf32 4x2x1x1xf32 4xf32 1x4x3x3xf32", "1x4x3x3xf32", 3 * 36, 72 + 32 + 16 + 2 * 144),
    ("Custom", 'function_name = "GatherBlockQuantized", block_size = 32', "99x32xui8 3xi64 99x2xf32", "3x64xf32", 192, 96 + 24 + 24 + 768),
    ("NonZero", "", "99xf32", "1x2xi64", 99, 396 + 16),
    ("Compress", "", "99xf32 99xi1", "2xf32", 0, 8 + 99 + 8),
    ("Attention", "softcap = 30.0 : f32", "1x1x2x4xf32 1x1x3x4xf32 1x1x3x4xf32", "1x1x2x4xf32", 6 * (5 + 3), 32 + 96 + 32),
    ("Custom", 'function_name = "GemmFloat8", activation = "NONE"', "3x8xf32 8x2xf32", "3x2xf32", 0, 96 + 64 + 24),
    ("ScatterElements", "", "8xf32 8xi64 8xf32", "8xf32", 0, 64 + 32 + 32),
    ("TensorScatter", "", "1x2x99x8xf32 1x2x1x8xf32 1xi64", "1x2x99x8xf32", 0, 64 + 8 + 64),
    ("GatherND", "", "50x50xi64 30x2xi64", "30xi64", 0, 240 + 480 + 240),
    ("Gemm", "alpha = 2.0 : f32, beta = 0.5 : f32", "3x8xf32 8x2xf32 2xf32", "3x2xf32", 6 + 6 + 2, 96 + 64 + 8 + 24),
    ("Gemm", "alpha = 1.0 : f32, beta = 1.0 : f32", "3x8xf32 8x2xf32 2xf32", "3x2xf32", 6, 96 + 64 + 8 + 24),
    ("Mean", "", "8xf32 8xf32 8xf32", "8xf32", 3 * 8, 4 * 32),
    ("RotaryEmbedding", "rotary_embedding_dim = 16 : si64", "1x2x4x64xf32 99x8xf32 99x8xf32 1x4xi64", "1x2x4x64xf32", 3 * 2 * 4 * 16, 2 * 2048 + 2 * 128 + 32),
    ("RoiAlign", "sampling_ratio = 2 : si64", "1x3x9x9xf32 2x4xf32 2xi64", "2x3x1x1xf32", 6 * (16 + 15), 6 * 16 * 4 + 32 + 16 + 24),
]  # fmt: skip


@pytest.mark.parametrize(("op", "attributes", "operands", "result", "flops", "size"), FIGURES)
def test_attributes_decide_what_an_op_computes_and_moves(
    op, attributes, operands, result, flops, size, graph_of
):
    types = {f"%a{at}": f"tensor<{spelt}>" for at, spelt in enumerate(operands.split())}
    signature = f"({', '.join(types.values())}) -> tensor<{result}>"
    body = f'%r = "onnx.{op}"({", ".join(types)}) {{{attributes}}} : {signature}'
    (kernel,) = graph_of(", ".join(map(": ".join, types.items())), body).kernels
    assert (kernel.uncosted, kernel.work.other_flops, kernel.work.bytes) == (None, flops, size)


@pytest.mark.parametrize(("side", "reason"), [(16, None), (4, "antialiasing widens its window")])
def test_antialiasing_is_uncosted_where_an_image_shrinks(side, reason, graph_of):
    image, result = "tensor<8x8xf32>", f"tensor<{side}x{side}xf32>"
    body = f'%r = "onnx.Resize"(%a) {{mode = "linear", antialias = 1}} : ({image}) -> {result}'
    assert graph_of(f"%a: {image}", body).kernels[0].uncosted == reason
    image, result = (f"!torch.vtensor<[1,1,{n},{n}],f32>" for n in (8, side))
    body = f"%r = torch.aten._upsample_bilinear2d_aa %a : {image} -> {result}"
    assert graph_of(f"%a: {image}", body).kernels[0].uncosted == reason


def runtime_op(graph_of, name, attributes, operands, results):
    """The work of one of ONNX Runtime's ops. An operand `-` is absent."""
    arguments, values, types = [], [], []
    for at, spelt in enumerate(operands.split()):
        values.append("%none" if spelt == "-" else f"%a{at}")
        types.append("none" if spelt == "-" else f"tensor<{spelt}>")
        if spelt != "-":
            arguments.append(f"%a{at}: tensor<{spelt}>")
    made = [f"tensor<{spelt}>" for spelt in results.split()]
    body = f"""%none = "onnx.NoValue"() : () -> none
    %r:{len(made)} = "onnx.Custom"({", ".join(values)}) {{function_name = "{name}", {attributes}}}
        : ({", ".join(types)}) -> ({", ".join(made)})"""
    (kernel,) = graph_of(", ".join(arguments), body).kernels
    assert kernel.uncosted is None
    return kernel.work


# Three tokens and four heads of 8. The softmax has five steps on each of 4 x 3 x 3 scores.
@pytest.mark.parametrize(
    ("name", "attributes", "operands", "more"),
    [
        ("GroupQueryAttention", "kv_num_heads = 2", "1x3x32xf32 1x3x16xf32 1x3x16xf32", 0),
        ("GroupQueryAttention", "kv_num_heads = 2, do_rotary = 1", "1x3x32xf32 1x3x16xf32 1x3x16xf32 - - - - 99x4xf32 99x4xf32", 3 * 3 * (4 + 2) * 8),
        ("GroupQueryAttention", "kv_num_heads = 2, do_rotary = 1", "1x3x64xf32 - - - - - - 99x2xf32 99x2xf32", 3 * 3 * (4 + 2) * 4),
        ("MultiHeadAttention", "scale = 1.0", "1x3x32xf32 1x3x32xf32 1x3x32xf32 96xf32", 3 * 96),
        ("Attention", "do_rotary = 1", "1x3x16xf32 16x96xf32 96xf32", 3 * 96 + 3 * 3 * (4 + 4) * 8),
        ("Attention", "do_rotary = 1, rotary_embedding_dim = 4", "1x3x16xf32 16x96xf32", 3 * 3 * (4 + 4) * 4),
    ],
)  # fmt: skip
def test_attention_counts_its_own_bias_and_rotation(name, attributes, operands, more, graph_of):
    work = runtime_op(graph_of, name, f"num_heads = 4, {attributes}", operands, "1x3x32xf32")
    assert work.other_flops == 5 * 36 + more


def test_attention_that_projects_also_writes_its_cache(graph_of):
    operands, results = "1x1x16xf32 16x96xf32 - - 2x1x4x5x8xf32", "1x1x32xf32 2x1x4x6x8xf32"
    work = runtime_op(graph_of, "Attention", "num_heads = 4", operands, results)
    assert work.written_bytes == 4 * (32 + 2 * 4 * 6 * 8)


@pytest.mark.parametrize("op", ["RoiAlign", "MaxRoiPool"])
def test_regions_whose_sizes_decide_the_work_are_uncosted(op, graph_of):
    image, regions = "tensor<1x3x9x9xf32>", "tensor<2x4xf32>"
    body = f'%r = "onnx.{op}"(%a, %b) : ({image}, {regions}) -> tensor<2x3x1x1xf32>'
    (kernel,) = graph_of(f"%a: {image}, %b: {regions}", body).kernels
    assert kernel.uncosted == "the sizes of its regions decide how many points it samples"


def test_a_norm_that_also_gives_its_sum_writes_it_for_the_next_layer(graph_of):
    x, w = "tensor<3x8xf32>", "tensor<8xf32>"
    body = f"""%r:4 = "onnx.Custom"(%a, %a, %w, %w) {{function_name = "SkipSimplifiedLayerNormalization"}}
        : ({x}, {x}, {w}, {w}) -> ({x}, none, none, {x})
    %s = "onnx.Exp"(%r#3) : ({x}) -> {x}"""
    norm, reader = graph_of(f"%a: {x}, %w: {w}", body).kernels
    assert (sum(norm.work.read_bytes), norm.work.written_bytes) == (2 * 96 + 2 * 32, 2 * 96)
    assert reader.inputs[0].producer is norm
