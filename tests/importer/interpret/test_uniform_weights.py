import pytest

ROWS = "tensor<8x4xf32>"


def weights_of(graph_of, content, shape, use):
    constant = f'%c = "tosa.const"() <{{values = dense<{content}> : {shape}}}> : () -> {shape}'
    graph = graph_of(f"%x: {ROWS}", f"{constant}\n%y = {use}")
    return [weight.tensor.bytes for weight in graph.weights]


@pytest.mark.parametrize("content", ["0.0", "0.5", "[[1.0, 2.0, 3.0, 4.0]]"])
def test_a_bias_is_a_weight_whatever_its_values(graph_of, content):
    use = f"tosa.add %x, %c : ({ROWS}, tensor<1x4xf32>) -> {ROWS}"
    assert weights_of(graph_of, content, "tensor<1x4xf32>", use) == [16]


def test_a_matrix_of_one_number_is_a_weight(graph_of):
    use = f"linalg.matmul ins(%x, %c : {ROWS}, tensor<4x4xf32>) outs(%x : {ROWS}) -> {ROWS}"
    assert weights_of(graph_of, "0.5", "tensor<4x4xf32>", use) == [64]


@pytest.mark.parametrize("shape", [ROWS, "tensor<1x1xf32>"])
def test_a_scalar_that_is_written_as_a_tensor_is_no_weight(graph_of, shape):
    use = f"tosa.maximum %x, %c : ({ROWS}, {shape}) -> {ROWS}"
    assert weights_of(graph_of, "0.0", shape, use) == []
