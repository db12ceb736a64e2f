from pytest_npucov.npu.events import Event
from pytest_npucov.traces.compare import Pair, compare


def gemm(us, shape):
    return Event("mm", 0, us, group="gemm", shape=shape)


def test_sides_pair_by_group_and_shape_and_what_one_lacks_is_not_zero():
    simulated = [
        gemm(30, "8x8x8"),
        gemm(30, "8x8x8"),
        gemm(5, "1x2x3"),
        Event("add", 0, 5, group="arithmetic", shape="64"),
    ]
    result = compare(
        simulated, [gemm(80, "8x8x8"), gemm(10, ""), Event("view", 0, 10, group="memory")]
    )
    assert result.total == Pair("total", 70, 100)
    assert result.groups == (
        Pair("gemm", 65, 90),
        Pair("memory", None, 10),
        Pair("arithmetic", 5, None),
    )
    assert result.gemm_shapes == (Pair("8x8x8", 60, 80), Pair("", None, 10), Pair("1x2x3", 5, None))
    assert [pair.error for pair in result.gemm_shapes] == [-0.25, None, None]


def test_a_trace_without_shapes_is_compared_by_group_alone():
    assert compare([gemm(1, "8x8x8")], [gemm(2, "")]).gemm_shapes == ()
