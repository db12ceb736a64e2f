import pytest

from pytest_npucov.npu.plan import plan
from pytest_npucov.npu.simulate import simulate


def test_time_ranks_the_steps_and_flops_do_not(net, toy, toy_with):
    net.matmul(net.map("gelu", "erf", net.input(8, 8, dtype="f32")), 2, result="bf16")
    x = net.input(8, 8)
    for _ in range(4):
        x = net.matmul(net.map("sort", "cmp", x), 8)
    before = simulate(net.graph, toy)
    steps = plan(before)
    assert (steps[0].kind, steps[0].dtypes, steps[0].kernels) == ("sort", ("bf16",), 4)
    assert steps[0].reason == "the target has no sort kernel"
    assert (
        steps[0].latency_ms == simulate(net.graph, toy_with('[[kernel]]\nkind = "sort"')).latency_ms
    )
    assert (steps[-1].percent, steps[-1].partitions, steps[-1].transfer_bytes) == (100, 1, 0)
    assert sum(step.saved_ms for step in steps) == pytest.approx(
        before.latency_ms - steps[-1].latency_ms
    )
    assert plan(before, steps=1) == steps[:1]


def test_a_step_that_loses_time_is_kept_only_if_later_ones_repay_it(net, toy_with):
    net.map("scan", "add", net.map("sort", "cmp", net.input(8, 8)))
    simulation = simulate(net.graph, toy_with("link.latency_us = 10_000"))
    first, second = plan(simulation)
    assert first.saved_ms < 0 < first.saved_ms + second.saved_ms
    assert plan(simulation, steps=1) == []


def test_a_missing_part_brings_its_composites_along(net, toy):
    x = net.map("scan", "add", net.input(8, 8))
    net.map("elementwise", "add", net.map("scan", "add", x))
    net.compose("rope", 2)
    assert [(step.kind, step.kernels) for step in plan(simulate(net.graph, toy))] == [("scan", 2)]


def test_with_npu_ops_the_plan_is_what_is_left_to_lower(net, toy):
    x = net.matmul(net.matmul(net.input(8, 8), 8, lowered=True), 8)
    net.map("elementwise", "add", x)
    steps = plan(simulate(net.graph, toy))
    assert [(step.kind, step.kernels) for step in steps] == [("matmul", 1), ("elementwise", 1)]
    assert steps[0].reason == "not lowered, although the target could take it"


def test_a_model_that_is_all_on_the_npu_needs_no_plan(net, toy):
    net.matmul(net.input(8, 8), 8)
    assert plan(simulate(net.graph, toy)) == []
