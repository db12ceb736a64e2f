import pytest

from pytest_npucov.traces.reading import read_trace

QNN, CUDA = "QNNExecutionProvider", "CUDAExecutionProvider"


@pytest.fixture
def run(span):
    return lambda ts, dur, tid=1: span("model_run", ts, dur, "Session", tid)


def test_time_on_the_cpu_provider_is_the_share_that_fell_back(write, span, node, run):
    profile = read_trace(
        write(
            [
                span("session_initialization", 0, 9000, "Session"),
                span("a_fence_before", 10000, 3, "Node", op_name="FusedMatMul"),
                node("a", "FusedMatMul", 10005, 60, QNN),
                node("b", "Add", 10065, 15, QNN),
                node("c", "Add", 10080, 25),
                run(10000, 110),
            ]
        )
    )
    assert profile.provider_shares == {QNN: 0.75, "CPUExecutionProvider": 0.25}
    assert (profile.cpu_fallback_share, profile.latency_ms, profile.unattributed_ms) == (
        0.25,
        0.11,
        0.01,
    )
    assert profile.ops["Add"].devices == {"CPUExecutionProvider": 1, QNN: 1}
    assert (profile.ops["FusedMatMul"].group, profile.ops["FusedMatMul"].fused) == ("gemm", True)


def test_a_loops_body_is_not_counted_twice(write, node, run):
    path = write(
        [
            node("m", "MatMul", 2, 40),
            node("m", "MatMul", 45, 40),
            node("loop", "Loop", 1, 90),
            run(0, 100),
        ]
    )
    assert {n: op.self_us for n, op in read_trace(path).ops.items()} == {"MatMul": 80, "Loop": 10}
    assert {n: op.self_us for n, op in read_trace(path, attribution="top-level").ops.items()} == {
        "Loop": 90
    }


def test_a_node_shorter_than_the_clock_is_not_inside_its_neighbour(write, node, run):
    path = write([node("r", "Reshape", 5, 1), node("m", "MatMul", 5, 40), run(0, 50)])
    assert read_trace(path).ops["MatMul"].self_us == 40


def test_runs_that_overlap_are_told_apart_by_thread(write, node, run):
    nodes = [
        node("m", "MatMul", ts, 10, tid=tid) for ts, tid in ((1, 1), (30, 1), (21, 2), (40, 2))
    ]
    profile = read_trace(write([*nodes, run(0, 50, 1), run(20, 50, 2)]), warmup=0)
    assert (profile.ops["MatMul"].count, profile.ops["MatMul"].spread_us) == (2, 0)


def test_a_gpu_node_has_the_time_of_its_kernels_or_a_warning(write, span, node, run):
    kernel = span("sgemm", 9, 70, "Kernel", parent_name="m_kernel_time", op_name="MatMul")
    assert (
        read_trace(write([node("m", "MatMul", 1, 5, CUDA), kernel, run(0, 100)]))
        .ops["MatMul"]
        .self_us
        == 70
    )
    queued = read_trace(write([node("m", "MatMul", 1, 5, CUDA), run(0, 100)]))
    assert "time to queue" in queued.notes[0]
    assert queued.cpu_fallback_share == 0


def test_a_compiled_partition_is_opaque_whatever_its_name(write, node, run):
    name = "TRTKernel_graph_conv_net_1234567890123456_0"
    profile = read_trace(write([node("p", name, 1, 5, "TensorrtExecutionProvider"), run(0, 9)]))
    assert (profile.ops[name].group, profile.ops[name].fused) == ("other", True)
    assert "compiled part of the graph" in profile.notes[0]


@pytest.mark.parametrize(
    ("op", "inputs", "output", "shape"),
    [
        ("MatMul", [[2, 8, 16]], [2, 8, 4], "16x4x16"),
        ("Gemm", [[16, 8], [4]], [8, 4], "8x4x16"),
        ("FusedMatMul", [[1, 3, 8, 5], [1, 3, 7, 5]], [1, 3, 8, 7], "3x8x7x5"),
        (
            "Conv",
            [[1, 3, 224, 224], [64, 3, 7, 7]],
            [1, 64, 112, 112],
            "12544x64x147 window 7x7 stride 2x2",
        ),
        ("Conv", [[1, 2, 4, 4], [6, 2, 3, 3]], [1, 6, 2, 2], None),
    ],
)
def test_gemm_shapes_do_without_packed_weights_and_attributes(
    write, node, op, inputs, output, shape
):
    shapes = {
        "input_type_shape": [{"float": dims} for dims in inputs],
        "output_type_shape": [{"float": output}],
    }
    (event,) = read_trace(write([node("n", op, 0, 5, **shapes)])).events
    if shape:
        assert event.shape == shape
    else:  # two strides fit these sizes, and the work is the same for both
        assert event.ops == 2 * 4 * 6 * 18
