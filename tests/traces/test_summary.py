import pytest

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.traces.reading import read_trace


@pytest.fixture
def runs(chrome, span):
    """A cold run, then five, one of which was interrupted. Each has 7 us in no op."""
    events = []
    for index, (mm, mine) in enumerate(
        [(900, 50), (30, 10), (34, 12), (500, 8), (32, 9), (28, 11)]
    ):
        start = 1000 * index
        events += [
            span(f"ProfilerStep#{index}", start, mm + mine + 7, "user_annotation"),
            span("aten::mm", start + 1, mm),
            span("mylib::frobnicate", start + mm + 3, mine),
        ]
    return chrome(*events, span("ProfilerStep#6", 6000, 2, "user_annotation"))


def test_an_op_has_its_median_and_spread_after_the_first_iteration(runs):
    profile = read_trace(runs)
    mm = profile.ops["aten::mm"]
    assert (profile.iterations, profile.warmup) == (5, 1)
    assert (mm.count, mm.median_us, mm.spread_us, mm.self_us) == (1, 32, 34 - 30, 1524)
    assert (profile.latency_ms, profile.latency_spread_ms, profile.unattributed_ms) == (
        0.048,
        0.006,
        0.007,
    )


def test_events_are_one_iteration_of_medians_end_to_end(runs):
    profile = read_trace(runs)
    assert [(e.name, e.start_us, e.duration_us, e.group) for e in profile.events] == [
        ("aten::mm", 0, 32, "gemm"),
        ("mylib::frobnicate", 32, 10, "other"),
    ]
    assert (profile.report().event_count, profile.report().total_time_us) == (2, 42)
    assert profile.report().total_ops is None
    assert profile.gemm_share == 32 / 42


def test_warm_up_can_be_set_but_not_to_everything(runs):
    assert read_trace(runs, warmup=0).ops["aten::mm"].median_us == 33
    last = read_trace(runs, warmup=5).ops["aten::mm"]
    assert (last.median_us, last.spread_us) == (28, None)
    with pytest.raises(NpucovError, match="has 6 iterations, so 6 cannot be left out"):
        read_trace(runs, warmup=6)


def test_the_first_glob_that_matches_regroups_an_op(runs):
    profile = read_trace(runs, groups={"mylib::*": "gemm", "*frob*": "memory"})
    assert profile.group_shares == {"gemm": 1.0}
    with pytest.raises(NpucovError, match="Did you mean 'normalisation'"):
        read_trace(runs, groups={"*": "normalization"})


def test_iterations_that_differ_keep_each_ops_median(chrome, span):
    events = []
    for index, length in enumerate([10, 20, 30]):
        shapes = {"Input Dims": [[length, 2], [2, 2]], "Input type": ["float", "float"]}
        events += [
            span("run", 100 * index, 50 + index, "user_annotation"),
            span("aten::mm", 100 * index, length, **shapes),
        ]
    events += [span("aten::cat", 40, 4), span("aten::cat", 240, 6), span("aten::sort", 140, 5)]
    profile = read_trace(chrome(*events), warmup=0)
    assert [(e.name, e.duration_us) for e in profile.events] == [("aten::mm", 20), ("aten::cat", 4)]
    assert (profile.ops["aten::sort"].count, profile.ops["aten::sort"].self_us) == (0, 5)
    assert "do not all run the same ops" in profile.notes[0]
