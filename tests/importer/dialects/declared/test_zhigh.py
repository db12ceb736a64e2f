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


def test_a_stickified_tensor_takes_whole_pages(graph_of):
    sticks = 'tensor<3x70xf16, #zhigh.layout<{dataLayout = "2D"}>>'
    body = f'%0 = "zhigh.Stick"(%a) : (tensor<3x70xf32>) -> {sticks}'
    (kernel,) = graph_of("%a: tensor<3x70xf32>", body).kernels
    assert kernel.work.written_bytes == 2 * 4096


@pytest.mark.parametrize(("device", "place"), [("nnpa", (True, False)), ("cpu", (False, True))])
def test_an_onnx_op_runs_on_its_device(device, place, generic):
    kernel = generic("onnx.MatMul", f'device = "{device}"', "3x7xf32 7x5xf32", "3x5xf32")
    assert (kernel.lowered, kernel.on_host, kernel.work.gemm_flops) == (*place, 210)
