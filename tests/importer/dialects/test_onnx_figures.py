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
    ("Custom", 'function_name = "GatherBlockQuantized", block_size = 32', "99x32xui8 3xi64 99x2xf32", "3x64xf32", 0, 96 + 24 + 24 + 768),
    ("NonZero", "", "99xf32", "1x2xi64", 99, 396 + 16),
    ("Compress", "", "99xf32 99xi1", "2xf32", 0, 8 + 99 + 8),
    ("Attention", "softcap = 30.0 : f32", "1x1x2x4xf32 1x1x3x4xf32 1x1x3x4xf32", "1x1x2x4xf32", 6 * (5 + 3), 32 + 96 + 32),
    ("Custom", 'function_name = "GemmFloat8", activation = "NONE"', "3x8xf32 8x2xf32", "3x2xf32", 0, 96 + 64 + 24),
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


def test_a_norm_that_also_gives_its_sum_writes_it_for_the_next_layer(graph_of):
    x, w = "tensor<3x8xf32>", "tensor<8xf32>"
    body = f"""%r:4 = "onnx.Custom"(%a, %a, %w, %w) {{function_name = "SkipSimplifiedLayerNormalization"}}
        : ({x}, {x}, {w}, {w}) -> ({x}, none, none, {x})
    %s = "onnx.Exp"(%r#3) : ({x}) -> {x}"""
    norm, reader = graph_of(f"%a: {x}, %w: {w}", body).kernels
    assert (sum(norm.work.read_bytes), norm.work.written_bytes) == (2 * 96 + 2 * 32, 2 * 96)
    assert reader.inputs[0].producer is norm
