from dataclasses import replace

import pytest

from pytest_npucov.npu.coverage import Coverage, Fallback, share
from pytest_npucov.npu.placement import place
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.support.errors import NpucovError


@pytest.fixture
def coverage(net, toy):
    net.matmul(net.input(64, 64), 64, load_time=True, layer="m.init")
    net.matmul(net.input(8, 8), 8, trips=3, layer="m.layers.1.mlp")
    net.matmul(net.input(8, 8, dtype="f32"), 4, layer="m.layers.10")
    net.matmul(net.input(8, 8, dtype="f32"), 4, layer="m.layers.10")
    net.matmul(net.input(64, 64), 64, uncosted="run-time trip count", layer="m.loop")
    return Coverage(place(net.graph.kernels, toy))


def test_only_costed_per_call_work_counts_each_trip(coverage):
    assert (coverage.npu_flops, coverage.total_flops, coverage.percent) == (3072, 4096, 75)
    assert [(entry.layer, entry.reason) for entry in coverage.uncosted] == [
        ("m.loop", "run-time trip count")
    ]


def test_like_fallbacks_of_a_layer_are_one_entry(coverage):
    reason = "matmul needs bf16 inputs, not f32"
    assert coverage.fallbacks == [
        Fallback("matmul", "8x4x8", "f32", "m.layers.10", 3, reason, 1024, 2)
    ]


def test_within_takes_whole_path_components_and_what_is_below(coverage):
    assert coverage.within("m.layers.1").fallbacks == []
    assert coverage.within("*.mlp").percent == 100
    assert coverage.within("m.layers.1?").percent == 0
    assert coverage.within("m.layers").total_flops == 4096


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [("m.layrs.1", "m.layers.1"), ("layers.1", "*.layers.1"), ("*.mpl", "*.mlp")],
)
def test_a_selection_of_nothing_is_an_error_with_a_near_match(coverage, pattern, hint):
    with pytest.raises(NpucovError) as error:
        coverage.within(pattern)
    assert repr(hint) in error.value.remedy


def test_nothing_costed_is_not_full_coverage(coverage):
    assert coverage.within("m.loop").percent is None
    assert Coverage([]).percent is None


def test_an_uncosted_fallback_has_no_flops_rather_than_zero(net, toy):
    net.map("sort", "cmp", net.input(8), uncosted="no rule")
    assert [fallback.flops for fallback in Coverage(place(net.graph.kernels, toy)).fallbacks] == [
        None
    ]


def test_a_share_is_100_only_when_exact():
    assert share(10**30 - 1, 10**30) < 100


def test_lowered_coverage_stands_beside_what_the_target_could_take(net, toy):
    net.matmul(net.matmul(net.input(8, 8), 8, lowered=True), 8)
    coverage = Coverage(place(net.graph.kernels, toy))
    assert (coverage.lowered, coverage.percent, coverage.supported_percent) == (True, 50, 100)
    assert [fallback.supported for fallback in coverage.fallbacks] == [True]


def test_a_simulation_adds_time_partitions_and_transfers(net, toy):
    x = net.matmul(net.input(8, 8), 8, layer="a")
    net.matmul(net.map("sort", "cmp", x, layer="b"), 8, layer="c")
    simulation = simulate(net.graph, toy)
    coverage = Coverage(simulation.placed, simulation)
    assert (coverage.partitions, coverage.transfer_bytes) == (2, 256)
    assert coverage.time_percent == pytest.approx(100 * 2 * 163 / (2 * 163 + 420 + 2 * 114))
    assert (coverage.within("c").partitions, coverage.within("c").time_percent) == (1, 100)
    with pytest.raises(NpucovError, match="no simulation"):
        _ = Coverage(simulation.placed).partitions


def test_one_uncosted_part_makes_a_composite_uncosted(net, toy):
    net.map(
        "elementwise", "mul", net.map("reduction", "sum", net.input(8), uncosted="dynamic size")
    )
    net.compose("rms_norm", 2)
    coverage = Coverage(place(net.graph.kernels, toy))
    assert (coverage.percent, [entry.reason for entry in coverage.uncosted]) == (
        None,
        ["dynamic size"],
    )
    assert simulate(net.graph, toy).kernels == ()


def test_a_kernel_that_only_says_where_data_lies_is_no_fallback(net, toy):
    x = net.map("sort", "cmp", net.input(8))
    net.add("concat", [x], x.tensor, {"is_free": True})
    placed = [replace(entry, on_npu=False) for entry in place(net.graph.kernels, toy)]
    assert [fallback.kind for fallback in Coverage(placed).fallbacks] == ["sort"]
