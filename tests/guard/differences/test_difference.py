"""The differences by layer, and the areas that they fall into, before a policy judges them."""

from fractions import Fraction

import pytest
from msgspec.structs import replace

from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import ProfileBaseline
from pytest_npucov.guard.differences.difference import Difference, milliseconds
from tests.fixtures.manifests import ADD, MATMUL, OTHER, TRANSPOSE, model, policy_of

LAYER = MATMUL.layer
COPY = TRANSPOSE.but(cycles=0)


def difference(old, new, settings=""):
    policy = policy_of(settings)
    return Difference(baselines_of(old, policy), baselines_of(new, policy), policy)


def test_cycles_become_milliseconds_at_the_clock_of_their_own_profile():
    profile = baselines_of(model(MATMUL), policy_of()).of(ProfileBaseline, "npu")
    assert milliseconds(500, replace(profile, simulated_mhz=250.0)) == Fraction(2, 1000)
    assert milliseconds(None, profile) is None
    assert milliseconds(500, replace(profile, simulated_mhz=0.0)) is None


def test_each_layer_has_its_own_extra_time_and_kernels_on_the_host():
    slow = MATMUL.but(cycles=3000, host="no rule")
    found = difference(model(MATMUL, OTHER, ADD.but(host="no rule")), model(slow, slow, OTHER))
    assert found.extra_ms("npu") == {LAYER: Fraction(49, 10)}
    assert found.extra_on_host("npu") == {LAYER: 1}
    assert found.extra_on_host("npu", "flops") == {LAYER: 1900}
    assert (found.extra_ms("other"), found.extra_on_host("other")) == (None, {})


def test_times_of_different_levels_are_not_compared():
    found = difference(model(MATMUL, at="flow"), model(MATMUL.but(cycles=5, host="no rule")))
    assert (found.extra_ms("npu"), found.extra_on_host("npu")) == (None, {})


def test_a_block_in_which_nothing_changed_is_in_no_area():
    areas = difference(model(MATMUL, OTHER), model(MATMUL, OTHER, ADD)).areas
    assert (areas.of("layers.0.other"), areas.of(OTHER.layer)) == ("layers.0", None)
    extra = {LAYER: 5, "layers.0.other": -2, OTHER.layer: 9}
    assert areas.netted("stream", extra) == {"layers.0": 3}
    assert areas.spread("stream", extra) == (3, 0, 0)
    assert areas.spread("stream", {LAYER: -1}) == (0, 1, 0)


def test_what_an_ignored_layer_costs_does_not_spoil_its_blocks_gain():
    old = model(MATMUL, TRANSPOSE, ADD.but(layer="layers.0.noisy"))
    new = model(MATMUL, ADD.but(layer="layers.0.noisy", name="gelu f32 8", cycles=900))
    assert difference(old, new, 'ignore_layers = "*.noisy"').improved_layers == {LAYER}


NEXT = COPY.but(layer="layers.0.zzz")
IMPROVED = {
    "a kernel that costs nothing goes": ([COPY], [], {LAYER}),
    "it goes and another comes in the same block": ([NEXT], [COPY.but(name="copy i8 8")], set()),
    "it comes in the later layer": ([COPY], [NEXT.but(name="copy i8 8")], set()),
    "a kernel that costs nothing comes": ([], [COPY], set()),
    "one microsecond is saved": (
        [COPY.but(cycles=2)],
        [COPY.but(name="copy i8 8", cycles=1)],
        {LAYER},
    ),
    "the same time is spent otherwise": (
        [COPY.but(cycles=2)],
        [NEXT.but(name="copy i8 8", cycles=2)],
        set(),
    ),
}


@pytest.mark.parametrize(("old", "new", "layers"), IMPROVED.values(), ids=IMPROVED)
def test_an_area_improves_by_a_lower_cost_or_by_only_losing_kernels(old, new, layers):
    kept = (MATMUL, MATMUL.but(layer=NEXT.layer))
    assert difference(model(*kept, *old), model(*kept, *new)).improved_layers == layers


def test_a_dispatch_more_spoils_a_gain_in_time():
    old = model(MATMUL.but(dispatch="a"), ADD.but(dispatch="a"))
    new = model(MATMUL.but(dispatch="a", cycles=1), ADD.but(dispatch="b"))
    assert difference(old, new).improved_layers == set()
    assert difference(new, old).extra("stream", "dispatches") == {LAYER: -1}


def test_a_kernels_flops_and_ops_are_those_of_its_own_phase():
    hoisted = ADD.but(load_time=True, flops=7, op="test.hoisted")
    level = difference(model(MATMUL), model(MATMUL, ADD, ADD, hoisted)).levels["stream"]
    found = {item.load_time: level.flops_of(item) for item in level.kernels.came}
    assert (found, level.kernels.net(level.flops_of)) == ({False: 100, True: 7}, 207)
    ops = {item.load_time: set(level.ops_of(item)) for item in level.kernels.came}
    assert ops == {False: {"test.elementwise"}, True: {"test.hoisted"}}
    assert (
        difference(model(MATMUL, ADD, ADD), model(MATMUL))
        .levels["stream"]
        .kernels.net(lambda item: 3)
        == -6
    )
