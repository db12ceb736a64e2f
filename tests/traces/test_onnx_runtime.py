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


def sized(node, op, inputs, outputs):
    sides = {"input_type_shape": inputs, "output_type_shape": outputs}
    return node("n", op, 0, 5, **{key: [{"float": d} for d in dims] for key, dims in sides.items()})


PAST, PRESENT, BUFFER = [1, 2, 4, 8], [1, 2, 5, 8], [1, 2, 64, 8]


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "flops"),
    [
        ("QLinearConv", [[1, 7, 7, 4], [], [], [6, 4, 3, 3]], [[1, 3, 3, 6]], 2 * 9 * 6 * 36),
        ("QLinearConv", [[1, 4, 7, 7], [], [], [4, 1, 3, 3]], [[1, 4, 5, 5]], 2 * 25 * 4 * 9),
        ("ConvTranspose", [[1, 4, 5, 5], [4, 6, 3, 3]], [[1, 6, 11, 11]], 2 * 25 * 4 * 54),
        ("Einsum", [[2, 3, 7], [2, 7, 5]], [[2, 3, 5]], 2 * 2 * 3 * 5 * 7),
        ("Einsum", [[2, 9, 4, 8], [2, 9, 4, 8]], [[2, 4, 9, 9]], 2 * 2 * 4 * 9 * 9 * 8),
        ("Einsum", [[6, 6], [6, 6]], [[6, 6]], 2 * 6 * 6 * 6),
        ("Einsum", [[6, 6, 7], [6, 6, 7]], [[6, 6]], None),  # ijk,ijk->ij or ijk,jlk->il
        ("MultiHeadAttention", [[1, 3, 16], [1, 5, 16], [1, 5, 8]], [[1, 3, 8]], 2 * 15 * 24),
        ("MultiHeadAttention", [[1, 3, 2, 3, 8]], [[1, 3, 16]], 4 * 9 * 16),
        ("MultiHeadAttention", [[1, 1, 16]] * 3 + [PAST] * 2, [[1, 1, 16], PRESENT], 4 * 5 * 16),
        ("GroupQueryAttention", [[1, 5, 64], [1], []], [[1, 5, 32], PRESENT], 4 * 25 * 32),
        ("Attention", [[1, 3, 8], [24]], [[1, 3, 8]], 2 * 3 * 8 * 24 + 4 * 9 * 8),
        ("Attention", [[1, 4, 3, 8], PRESENT, PRESENT], [[1, 4, 3, 8]], 4 * 4 * 15 * 8),
        ("GroupQueryAttention", [[1, 1, 64], BUFFER, BUFFER], [[1, 1, 32], BUFFER], None),
        ("QLinearConv", [[1, 7, 7, 4], [], [], [], [], [], [], [6]], [[1, 3, 3, 6]], None),
        ("ConvTranspose", [[1, 4, 5, 5], [6]], [[1, 6, 11, 11]], None),
    ],
)
def test_a_gemm_has_its_flops_or_a_note_says_that_it_has_none(
    write, node, op, inputs, outputs, flops
):
    profile = read_trace(write([sized(node, op, inputs, outputs)]))
    assert profile.events[0].ops == flops
    assert any(op in note for note in profile.notes) == (flops is None)


def test_a_kernel_without_a_node_goes_by_its_own_name(write, span, node, run):
    owned = span("relu", 9, 5, "Kernel", parent_name="r_kernel_time")
    replayed = span("void ampere_sgemm_128<float>(float*)", 20, 70, "Kernel")
    profile = read_trace(write([node("r", "Relu", 1, 2, CUDA), owned, replayed, run(0, 100)]))
    assert {name: (op.group, op.self_us) for name, op in profile.ops.items()} == {
        "ampere_sgemm_128": ("gemm", 70),
        "Relu": ("activation", 5),
    }
    assert "1 of 2 device events were launched by no node" in profile.notes[0]


def test_every_event_that_is_not_read_is_counted_in_a_note(write, span, node, run):
    others = [span("call", 2, 1, category) for category in ("Api", "Api", "Node", "A", "B", "C")]
    notes = read_trace(write([node("r", "Relu", 1, 2), *others, run(0, 9)])).notes
    assert [int(note.split()[0]) for note in notes] == [2, 1, 1, 2]
