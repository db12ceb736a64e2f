"""A gain in one place, or a change that is ignored, excuses nothing in another."""

import pytest

from tests.fixtures.manifests import (
    ADD,
    IMPROVE,
    LENIENT,
    MATMUL,
    OTHER,
    TRANSPOSE,
    K,
    compare,
    model,
    statuses,
)

HEAD = K("matmul f32 8x100x64", layer="head", flops=500, cycles=500)


def fused(layer, apart):
    """A matmul and two sums in one layer, of which `apart` have a dispatch of their own."""
    adds = [
        ADD.but(layer=layer, dispatch=f"{layer}{at}" if at < apart else layer) for at in range(2)
    ]
    return [MATMUL.but(layer=layer, dispatch=layer), *adds]


def test_dispatches_that_one_block_saves_do_not_pay_for_anothers():
    old, new = (
        model(*fused("layers.0", 0), *fused("layers.1", 2)),
        model(*fused("layers.0", 1), *fused("layers.1", 0)),
    )
    assert statuses(compare(old, new, IMPROVE)) == {"dispatches": "failed"}
    assert statuses(compare(old, new, f"{IMPROVE}tolerance.dispatches = 1")) == {
        "dispatches": "improved"
    }
    assert statuses(compare(old, new, "tolerance.dispatches = 1")) == {"dispatches": "failed"}
    assert statuses(compare(old, new, "tolerance.dispatches = 2")) == {"dispatches": "tolerated"}


def test_an_exchange_of_dispatches_between_blocks_fails_although_the_total_is_the_same():
    old, new = (
        model(*fused("layers.0", 0), *fused("layers.1", 1)),
        model(*fused("layers.0", 1), *fused("layers.1", 0)),
    )
    assert [(f.subject, f.old, f.new, f.status) for f in compare(old, new, IMPROVE).figures] == [
        ("dispatches", 3, 3, "failed")
    ]


def test_within_a_block_costs_are_netted():
    old = model(MATMUL, TRANSPOSE.but(layer="layers.0.a"), K("gelu f32 8", layer="layers.0.a"))
    new = model(MATMUL, K("copy f32 8", cycles=10, flops=0), K("gelu f32 8", layer="layers.0.a"))
    assert not compare(old, new, IMPROVE).failed


def test_blocks_that_exchange_a_kernel_by_fusion_are_one_area():
    add = ADD.but(layer=OTHER.layer)
    old = model(
        MATMUL.but(dispatch="a"), add.but(dispatch="b", cycles=300), OTHER.but(dispatch="c")
    )
    new = model(
        MATMUL.but(dispatch="a", cycles=1100),
        add.but(dispatch="a", cycles=1),
        OTHER.but(dispatch="c"),
    )
    assert not compare(old, new, IMPROVE).failed


@pytest.mark.parametrize(
    ("worse", "figures"),
    [
        ({"flops": 1001}, {}),
        ({"host": "refused"}, {}),
        ({}, {"weights": [(MATMUL.layer, "w", "f32", 1)]}),
        ({}, {"fingerprint": "b"}),
    ],
)
def test_less_time_is_no_improvement_if_something_else_got_worse(worse, figures):
    old, copy = model(MATMUL, TRANSPOSE), K("copy f32 8", cycles=1, flops=0)
    assert not compare(old, model(MATMUL, copy), IMPROVE).failed
    assert (
        statuses(compare(old, model(MATMUL.but(**worse), copy, **figures), IMPROVE))["copy kernels"]
        == "failed"
    )


def test_other_kernels_at_the_same_cost_are_no_improvement():
    assert compare(
        model(MATMUL, TRANSPOSE), model(MATMUL, K("copy f32 8", flops=0)), IMPROVE
    ).failed


def test_more_arithmetic_is_a_means_only_in_the_area_that_gains():
    old = model(MATMUL, ADD, TRANSPOSE, OTHER, ADD.but(layer=OTHER.layer))
    here = model(MATMUL, ADD.but(flops=150), OTHER, ADD.but(layer=OTHER.layer))
    there = model(MATMUL, ADD, OTHER, ADD.but(layer=OTHER.layer, flops=150))
    assert [statuses(compare(old, new, IMPROVE))["other_flops"] for new in (here, there)] == [
        "improved",
        "failed",
    ]


def test_work_that_moves_onto_the_npu_may_take_its_memory_and_a_partition():
    old = model(MATMUL.but(host="refused"), OTHER)
    assert not compare(old, model(MATMUL, OTHER, peak=5000, partitions=2), IMPROVE).failed
    swapped = statuses(
        compare(old, model(MATMUL, OTHER.but(host="refused"), ADD, peak=5000), IMPROVE)
    )
    assert swapped["simulated peak memory"] == "failed"


def test_a_fallback_is_not_paid_for_by_others_that_end():
    old = model(MATMUL, TRANSPOSE.but(host="no", trips=5), OTHER)
    found = statuses(
        compare(old, model(MATMUL, OTHER, K("sort f32 8", OTHER.layer, host="no")), IMPROVE),
        "coverage",
    )
    assert (found["fallbacks"], found["sort on the host"], found["transpose on the host"]) == (
        "failed",
        "failed",
        "improved",
    )


def test_coverage_may_fall_when_the_npu_only_has_less_to_do():
    host = HEAD.but(host="too wide")
    assert (
        statuses(compare(model(MATMUL, MATMUL, host), model(MATMUL, host), IMPROVE))["NPU coverage"]
        == "improved"
    )
    larger = model(MATMUL, MATMUL, host.but(flops=501))
    assert (
        statuses(compare(model(MATMUL, MATMUL, host), larger, IMPROVE))["NPU coverage"] == "failed"
    )


@pytest.mark.parametrize(("points", "status"), [(50, "tolerated"), (49, "failed")])
def test_a_tolerance_on_coverage_is_in_points(points, status):
    found = compare(
        model(MATMUL, OTHER), model(MATMUL, OTHER.but(host="no")), f"tolerance.coverage = {points}"
    )
    assert statuses(found)["NPU coverage"] == status


def test_when_nothing_is_lowered_any_more_coverage_falls_to_zero():
    old = model(
        MATMUL.but(name="npu.matmul bf16->f32 8x64x64"),
        HEAD.but(host="not lowered"),
        basis="lowered",
    )
    (coverage,) = [
        f for f in compare(old, model(MATMUL, HEAD), IMPROVE).figures if f.quantity == "coverage"
    ]
    assert (coverage.new, coverage.status) == (0, "failed")


GROWN = [
    HEAD.but(name="matmul f32 8x900x64", flops=4500, cycles=4500, host="too wide"),
    TRANSPOSE.but(layer="head"),
]
IGNORE = 'ignore_layers = "head"\n'


def test_all_that_an_ignored_layer_costs_is_ignored():
    found = compare(model(MATMUL, HEAD), model(MATMUL, *GROWN, peak=9000, partitions=2), IGNORE)
    assert (set(statuses(found).values()), found.findings, found.layers) == ({"ignored"}, [], [])


def test_an_ignored_change_excuses_nothing_on_another_target():
    assert compare(model(MATMUL, HEAD), model(MATMUL, *GROWN, fingerprint="b"), IGNORE).failed


def test_an_ignored_layer_is_taken_out_of_the_totals():
    wider = MATMUL.but(name="matmul bf16->f32 8x65x64", flops=1015, cycles=1015)
    old, new = model(MATMUL, HEAD), model(wider, *GROWN)
    assert not compare(old, new, f'{IGNORE}tolerance = "1%"').failed
    found = statuses(compare(old, new, f'{IGNORE}tolerance = "0.9%"'))
    assert {subject for subject, status in found.items() if status == "failed"} == {
        *("gemm_flops", "matmul kernels", "simulated latency", "simulated energy")
    }
    assert {
        found[subject] for subject in ("fallbacks", "matmul on the host", "test.transpose")
    } == {"ignored"}


def test_an_ignored_layer_hides_no_fallback_of_another():
    found = compare(
        model(MATMUL, ADD, HEAD), model(MATMUL.but(host="no", flops=999), ADD, *GROWN), IGNORE
    )
    assert set(statuses(found, "coverage").values()) == {"failed"}


@pytest.mark.parametrize("rule", [IGNORE, 'ignore_ops = "transpose"', 'ignore_ops = "test.trans*"'])
def test_an_ignored_change_excuses_no_dispatch_elsewhere(rule):
    head, extra = HEAD.but(dispatch="h"), TRANSPOSE.but(layer="head", dispatch="t")
    old = model(*fused("layers.0", 0), head)
    assert not compare(old, model(*fused("layers.0", 0), head, extra), rule).failed
    assert (
        statuses(compare(old, model(*fused("layers.0", 1), head, extra), rule))["dispatches"]
        == "failed"
    )


def test_an_ignored_op_excuses_no_dispatch_in_its_own_layer():
    new = model(*fused("layers.0", 1), TRANSPOSE.but(layer="layers.0", dispatch="t"))
    assert compare(model(*fused("layers.0", 0)), new, 'ignore_ops = "transpose"').failed


def test_an_ignored_kernel_may_ride_in_the_dispatch_of_another_layer():
    old = model(MATMUL.but(dispatch="a"), HEAD.but(dispatch="h"))
    new = model(
        MATMUL.but(dispatch="a", cycles=1010),
        TRANSPOSE.but(layer="head", dispatch="a"),
        HEAD.but(dispatch="h"),
    )
    assert not compare(old, new, IGNORE).failed


@pytest.mark.parametrize(
    ("transient", "status"), [(150, "ignored"), (50, "ignored"), (151, "failed"), (49, "failed")]
)
def test_an_ignored_layer_accounts_for_no_more_memory_than_its_buffers(transient, status):
    old = model(HEAD.but(dispatch="h"), transient=100)
    new = model(
        HEAD.but(dispatch="h"),
        TRANSPOSE.but(layer="head", dispatch="t", written=50),
        transient=transient,
    )
    assert statuses(compare(old, new, IGNORE))["transient_bytes"] == status


def test_an_ignored_unknown_op_passes_and_another_does_not():
    magic = K("unknown:acme.magic f32 (8)->(8)", "head", flops=None, op="acme.magic")
    old = model(MATMUL, HEAD)
    for rule in (IGNORE, 'ignore_ops = "acme.*"'):
        assert (
            statuses(compare(old, model(MATMUL, HEAD, magic), rule))["uncosted acme.magic"]
            == "ignored"
        )
    both = model(MATMUL, HEAD, magic, magic.but(layer=MATMUL.layer))
    assert statuses(compare(old, both, LENIENT + IGNORE))["uncosted acme.magic"] == "failed"


@pytest.mark.parametrize(("allowed", "status"), [(0.0001, "improved"), (0.00009, "failed")])
def test_energy_that_one_block_saves_does_not_pay_for_anothers(allowed, status):
    old = model(MATMUL, OTHER, TRANSPOSE.but(layer=OTHER.layer, trips=3))
    found = compare(
        old, model(MATMUL, TRANSPOSE, OTHER), f"{IMPROVE}tolerance.energy = {allowed:f}"
    )
    assert statuses(found)["simulated energy"] == status


def test_coverage_is_judged_as_if_the_ignored_layer_had_not_changed():
    sort = K("sort f32 8", flops=500, host="no sort")
    larger = [HEAD.but(name="matmul f32 8x900x64", flops=4500), ADD.but(layer="head", flops=1000)]
    old, new = model(MATMUL, sort, HEAD), model(MATMUL, sort.but(flops=1000), *larger)
    # Without the head's change, 1,500 of 2,000 FLOPs became 1,500 of 2,500: 15 points fewer.
    found = [statuses(compare(old, new, f"{IGNORE}tolerance.coverage = {n}")) for n in (15, 14.9)]
    assert [each["NPU coverage"] for each in found] == ["tolerated", "failed"]


def test_a_kind_may_be_new_on_the_host_where_fewer_kernels_are_there_in_all():
    old = model(MATMUL, TRANSPOSE.but(host="no", trips=3))
    found = compare(old, model(MATMUL, K("copy f32 8", flops=0, host="no")), IMPROVE)
    assert (found.failed, statuses(found)["copy on the host"]) == (False, "improved")


def test_fallbacks_of_one_kind_are_counted_over_their_shapes_and_less_the_ignored_ones():
    first, second = (HEAD.but(name=f"matmul f32 8x{n}x64", host="too wide") for n in (100, 200))
    found = compare(model(MATMUL, first), model(MATMUL.but(flops=1001), first, second), IGNORE)
    (figure,) = [f for f in found.figures if f.subject == "matmul on the host"]
    assert (figure.old, figure.new, figure.status) == (1, 2, "ignored")


def test_a_model_that_loses_every_known_cost_fails_and_has_no_figures_of_zero():
    found = compare(model(MATMUL), model(MATMUL.but(flops=None)), LENIENT)
    unknown = {f.subject for f in found.figures if f.new is None and f.status == "failed"}
    assert unknown == {
        "NPU coverage",
        "simulated latency",
        "simulated energy",
        "simulated peak memory",
    }
    assert compare(model(MATMUL.but(flops=None)), model(MATMUL), LENIENT).failed
