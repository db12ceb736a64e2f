import pytest


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "result", "flops"),
    [
        ("MatMul", "transposeB = 1 : si64", "3x7xf16 5x7xf16 none", "3x5xf16", 210),
        ("QuantizedMatMul", "", "3x7xi8 f32 f32 7x5xi8 f32 f32 none none none none none", "3x5xf16 f32 f32", 210),
        ("Conv2D", "strides = [1, 1]", "1x6x6x4xf16 3x3x4x8xf16 8xf16", "1x4x4x8xf16", 2 * 16 * 8 * 36),
        ("LSTM", "hidden_size = 9 : si64", "3x5x7xf16 none none 1x7x36xf16 none 1x9x36xf16 none", "3x1x5x9xf16 1x1x5x9xf16", 3 * 2 * 5 * 36 * (7 + 9)),
    ],
)  # fmt: skip
def test_a_product_costs_what_its_definition_says(
    name, attributes, operands, result, flops, generic
):
    kernel = generic(f"zhigh.{name}", attributes, operands, result)
    assert (kernel.uncosted, kernel.work.gemm_flops, kernel.lowered) == (None, flops, True)


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "result", "other_flops"),
    [
        ("Gelu", 'approximate = "tanh"', "8xf16", "8xf16", 8 * 8),
        ("QuantizedStick", "", "8xf32 f32 f32", "8xi8 f32 f32", 5 * 8),
        ("QuantizedStick", "", "8xf32 none none", "8xi8 f32 f32", (2 + 5) * 8),
        ("QuantizedStick", "", "8xf32 none none", "8xf16 f32 f32", 2 * 8),
        ("QuantizedStick", "", "8xi8 f32 f32", "8xi8 f32 f32", 0),
        ("LSTM", "hidden_size = 9 : si64", "3x5x7xf16 none none 1x7x36xf16 none 1x9x36xf16 none", "3x1x5x9xf16 1x1x5x9xf16", 6 * 3 * 5 * 36),
        ("GRU", "hidden_size = 9 : si64", "3x5x7xf16 none 2x7x27xf16 none 2x9x27xf16 none", "3x2x5x9xf16", 6 * 2 * 3 * 5 * 27),
    ],
)  # fmt: skip
def test_attributes_and_operands_decide_the_other_work(
    name, attributes, operands, result, other_flops, generic
):
    kernel = generic(f"zhigh.{name}", attributes, operands, result)
    assert (kernel.uncosted, kernel.work.other_flops) == (None, other_flops)


@pytest.mark.parametrize("name", ["Stick", "Unstick", "F32ToDLF16", "FixGRUYh"])
def test_the_host_converts_layouts(name, generic):
    kernel = generic(f"zhigh.{name}", "", "3x7xf32", "3x7xf16")
    assert (kernel.uncosted, kernel.lowered, kernel.on_host) == (None, False, True)


def test_a_reshape_moves_nothing(graph_of):
    body = (
        '%0 = "zhigh.Reshape"(%a, %s) : (tensor<4x32x64xf16>, tensor<2xi64>) -> tensor<128x64xf16>'
    )
    assert not graph_of("%a: tensor<4x32x64xf16>, %s: tensor<2xi64>", body).kernels


def test_a_stickified_tensor_takes_whole_pages(graph_of):
    sticks = 'tensor<3x70xf16, #zhigh.layout<{dataLayout = "2D"}>>'
    body = f'%0 = "zhigh.Stick"(%a) : (tensor<3x70xf32>) -> {sticks}'
    (kernel,) = graph_of("%a: tensor<3x70xf32>", body).kernels
    assert kernel.work.written_bytes == 2 * 4096


@pytest.mark.parametrize(("device", "place"), [("nnpa", (True, False)), ("cpu", (False, True))])
def test_an_onnx_op_runs_on_its_device(device, place, generic):
    kernel = generic("onnx.MatMul", f'device = "{device}"', "3x7xf32 7x5xf32", "3x5xf32")
    assert (kernel.lowered, kernel.on_host, kernel.work.gemm_flops) == (*place, 210)
