"""The attributes of NPU ops that do no work, and the figures of each entry point."""

import pytest

from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import ProfileBaseline
from pytest_npucov.guard.diagnosis import diagnose
from tests.fixtures.manifests import (
    ADD,
    LENIENT,
    MATMUL,
    OTHER,
    TRANSPOSE,
    compare,
    kinds,
    model,
    policy_of,
    statuses,
)


def waits(count, **queues):
    idle = {"npu.wait": {"queue": queues}} if queues else {}
    ops = {"npu.wait": count} if count else {}
    return model(MATMUL, ops=ops, npu_ops=list(ops), idle=idle)


def rows(found):
    return [(f.subject, f.old, f.new, f.status) for f in found.figures if f.kind == "attribute"]


def test_each_value_that_gave_way_and_each_that_took_its_place_is_a_row():
    found = compare(waits(4, a=1, b=2, c=1), waits(4, a=1, b=1, d=2), LENIENT)
    assert rows(found) == [
        ("npu.wait with queue = b", 2, 1, "failed"),
        ("npu.wait with queue = c", 1, 0, "failed"),
        ("npu.wait with queue = d", 0, 2, "failed"),
    ]
    assert (kinds(found), found.is_respelling) == ([["attribute"]], False)
    assert {figure.quantity for figure in found.figures} == {"veto"}


def test_an_attribute_that_no_op_has_any_more_counts_as_none():
    assert rows(compare(waits(2, a=2), waits(2))) == [
        ("npu.wait with queue = a", 2, 0, "failed"),
        ("npu.wait with queue = none", 0, 2, "failed"),
    ]


@pytest.mark.parametrize("other", [waits(0), waits(1, a=1), waits(3, a=2, b=1)])
def test_ops_that_only_come_or_go_change_no_attribute(other):
    assert rows(compare(waits(2, a=2), other)) == rows(compare(other, waits(2, a=2))) == []


def test_a_rule_to_ignore_the_op_passes_its_attributes():
    found = compare(waits(1, a=1), waits(1, b=1), 'ignore_ops = "npu.wait"')
    assert (found.failed, set(statuses(found).values())) == (False, {"ignored"})


def test_an_npu_op_does_not_end_the_census():
    old, new = (model(MATMUL, ops={"a.wait": n, "b.op": n}, npu_ops=["a.wait"]) for n in (1, 2))
    assert statuses(compare(old, new)) == {"a.wait": "failed", "b.op": "failed"}


def test_a_respelling_that_is_allowed_keeps_its_counts():
    old, new = (model(MATMUL, ops={"b.op": n}) for n in (1, 2))
    (figure,) = compare(old, new, "allow_respelling = true").figures
    assert (figure.old, figure.new, figure.status) == (1, 2, "tolerated")


def test_a_rule_for_an_op_holds_where_no_kernel_changed():
    old, new = (model(MATMUL, ops={"b.op": n}) for n in (1, 2))
    assert statuses(compare(old, new, 'ignore_ops = "b.op"')) == {"b.op": "ignored"}


def test_a_veto_counts_up_from_zero_and_a_new_layer_is_named():
    wide = MATMUL.but(name="matmul f32 8x64x64")
    found = compare(model(MATMUL), model(wide, OTHER))
    figures = {f.subject: (f.old, f.new) for f in found.figures}
    assert figures["kernels with a wider dtype"] == figures[OTHER.layer] == (0, 1)


def by_entry(old, new, settings, kernels=(MATMUL, MATMUL)):
    policy, sides = policy_of(settings), []
    for cycles, last in zip((old, new), kernels, strict=True):
        sides.append(baselines_of(model(OTHER, last), policy))
        sides[-1].of(ProfileBaseline, "npu").simulated_cycles_by_entry = cycles
    return diagnose(*sides, policy, None)


def test_one_entry_point_may_not_slow_down_by_what_another_gains():
    old, new = {"a": 1500, "b": 500, "gone": 1}, {"a": 1400, "b": 600, "new": 1}
    found = by_entry(old, new, 'tolerance.latency = "10%"')
    assert [(f.subject, f.old, f.new, f.status, f.quantity) for f in found.figures] == [
        ("simulated latency of @a", 1.5, 1.4, "tolerated", "latency"),
        ("simulated latency of @b", 0.5, 0.6, "failed", "latency"),
    ]


def test_an_ignored_layers_time_is_not_held_against_its_entry_point():
    kernels = TRANSPOSE, ADD.but(cycles=200)
    assert not by_entry({"a": 1100}, {"a": 1200}, 'ignore_layers = "layers.0"', kernels).failed
