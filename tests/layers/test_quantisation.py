import pytest

from pytest_npucov.graph.kernel import Buffer, Graph, Kernel
from pytest_npucov.graph.tensor import Quantisation, Tensor
from pytest_npucov.graph.work import Gemm, Step, Work
from pytest_npucov.layers.analysis import analyse

N, K = 64, 256


def traits_after(dtype, *steps, role="weight"):
    """The traits of a matmul whose weights went through steps: an op and its other operand."""
    graph, full = Graph(), Tensor((N, K), "f16")

    def add(kind, op, *inputs, **more):
        leaves = [Step("input", value=at) for at in range(len(inputs))]
        formula = (*leaves, Step(op, tuple(range(len(inputs))), N * K))
        work = Work(kind, tuple(b.tensor for b in inputs), (full,), "f16", formula=formula, **more)
        output = Buffer(full, "computed")
        output.producer = Kernel(work, op, 1, inputs, (output,))
        graph.kernels.append(output.producer)
        return output

    weights = add("cast", "cast", Buffer(Tensor((N, K), dtype), role))
    for op, count, *number in steps:
        other = Buffer(Tensor((count,), "f16"), "weight", "", None, *number)
        weights = add("elementwise", op, add("broadcast", "move", other), weights)
    add(
        "matmul", "gemm", Buffer(Tensor((1, K), "f16"), "input"), weights, gemms=(Gemm(1, 1, N, K),)
    )
    analyse(graph)
    return graph.kernels[-1].work.traits


@pytest.mark.parametrize(
    ("steps", "quantisation"),
    [
        ([], None),
        ([("mul", 1)], Quantisation("per-tensor", None, True)),
        ([("mul", N)], Quantisation("per-channel", None, True)),
        ([("mul", N * K // 32)], Quantisation("per-group", 32, True)),
        ([("sub", N), ("mul", N)], Quantisation("per-channel", None, False)),
        ([("sub", N, 0.0), ("mul", N)], Quantisation("per-channel", None, True)),
    ],
)
def test_the_scales_and_zero_points_on_the_way_tell_the_quantisation(steps, quantisation):
    assert traits_after("i8", *steps).quantisation == quantisation


@pytest.mark.parametrize("dtype", ["i4", "i8", "f8E4M3FN", "i32"])
def test_a_gemm_tells_the_type_in_which_its_weights_are_stored(dtype):
    assert traits_after(dtype, ("mul", N)).stored_dtype == dtype


def test_weights_may_be_passed_as_an_input():
    assert traits_after("i8", ("mul", N), role="input").stored_dtype == "i8"


def test_scaled_floats_are_not_quantised():
    traits = traits_after("f32", ("mul", N))
    assert (traits.quantisation, traits.stored_dtype) == (None, "")
