"""Which way a finding goes, and how a changed layer's kernels are launched and placed."""

import pytest

from tests.fixtures.programs import TAKES_ALL, after, blocks, changed, compare, model, without

NET = blocks(2)
UNFUSED = changed(NET, "bias1", fused=False)
COPYING = after(NET, "act1", "copy")


@pytest.mark.parametrize(
    ("old", "new", "direction"),
    [
        (NET, UNFUSED, "worse"),
        (UNFUSED, NET, "better"),
        (NET, COPYING, "worse"),
        (COPYING, NET, "better"),
        (NET, without(NET, "act1"), "worse"),  # it saves a dispatch, and is a loss
        (NET, after(NET, "act1", "magic"), "worse"),
        (NET, changed(NET, "act1", attributes=(("tile", "8"),)), ""),
    ],
)
def test_a_finding_is_better_only_if_it_saves_and_loses_nothing(old, new, direction):
    assert compare(old, new).findings[0].direction == direction


@pytest.mark.parametrize(("now", "direction"), [(8192, "worse"), (1024, "better")])
def test_a_finding_of_a_figure_goes_the_way_of_that_figure(now, direction):
    (finding,) = compare(model(NET, transient=4096), model(NET, transient=now)).findings
    assert finding.direction == direction


def test_a_layer_whose_fusion_changed_has_its_dispatches_on_both_sides():
    (change,) = compare(NET, UNFUSED).layer_changes
    assert change.old == change.new
    old, new = (
        [(each.dispatches, each.fused_into, each.fused_with) for each in side]
        for side in (change.old_kernels, change.new_kernels)
    )
    assert old == [(0, ["matmul bf16 16x16x16"], []), (1, [], ["elementwise:add"])]
    assert new == [(1, [], []), (1, [], [])]


def test_a_layer_that_only_fell_back_has_both_places():
    narrower = TAKES_ALL.replace("'matmul', ", "")
    change, *_ = compare(model(NET), model(NET, target=narrower)).layer_changes
    (old,), (new,) = change.old_kernels, change.new_kernels
    assert (change.layer, new.kernel) == ("layers.0.down", "matmul bf16 16x16x16")
    assert ([*old.on_host.values()], [*new.on_host.values()]) == ([False], [True])
