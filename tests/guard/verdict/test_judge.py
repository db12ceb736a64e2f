"""Figures, tolerances, improvements, levels and rules to ignore."""

import pytest

from pytest_npucov.graph.traits import Traits
from pytest_npucov.guard.figures import ROWS, TIMES
from pytest_npucov.manifest.schema import RequestData
from tests.fixtures.programs import (
    ANYTHING,
    IMPROVE,
    LENIENT,
    TAKES_ALL,
    Op,
    after,
    blocks,
    changed,
    compare,
    failures,
    model,
    without,
)

NET = blocks()
FUSED = changed(NET, "act0", fused=True)
UNFUSED = changed(NET, "bias2", fused=False)
BOTH = changed(FUSED, "bias2", fused=False)
SIMULATED = 'latency = "99%", energy = "99%", memory = "99%"'


def statuses(diagnosis):
    return {figure.subject: figure.status for figure in diagnosis.figures}


def figure(diagnosis, subject):
    (found,) = (each for each in diagnosis.figures if each.subject == subject)
    return found


def test_the_same_program_has_nothing_to_tell():
    found = compare(NET, blocks())
    assert (found.failed, found.figures, found.findings, found.notes) == (False, [], [], [])


def test_an_improvement_fails_by_default_and_says_that_it_is_one():
    found = compare(NET, FUSED)
    assert (found.failed, found.is_improvement, found.is_respelling) == (True, True, False)
    assert (figure(found, "dispatches").old, figure(found, "dispatches").new) == (12, 11)
    assert set(statuses(compare(NET, FUSED, IMPROVE)).values()) == {"improved"}
    assert not compare(NET, UNFUSED).is_improvement


def test_a_gain_in_one_block_does_not_pay_for_a_loss_in_another():
    found = compare(NET, BOTH, LENIENT)
    dispatches = figure(found, "dispatches")
    assert (dispatches.old, dispatches.new, dispatches.status) == (12, 12, "failed")


def test_a_gain_pays_for_a_loss_in_its_own_block():
    new = changed(
        changed(changed(NET, "bias1", fused=False), "act1", fused=True), "out1", fused=True
    )
    assert not compare(NET, new, IMPROVE).failed


def test_a_change_that_reaches_into_the_next_block_joins_the_two():
    old = after(NET, "out0", "transpose", layer="layers.1")
    assert not compare(old, changed(old, "up1", fused=True), IMPROVE).failed


@pytest.mark.parametrize(
    ("allowed", "fails"), [(2, False), (1, True), ('"17%"', False), ('"16%"', True)]
)
def test_a_tolerance_counts_the_rises_of_all_blocks_and_none_of_the_falls(allowed, fails):
    new = changed(BOTH, "bias1", fused=False)
    assert (
        compare(NET, new, f"tolerance = {{ dispatches = {allowed}, {SIMULATED} }}").failed == fails
    )


def test_a_tolerance_holds_in_both_directions():
    settings = f"tolerance = {{ dispatches = 1, {SIMULATED} }}"
    assert statuses(compare(NET, FUSED, settings))["dispatches"] == "tolerated"
    assert "dispatches" in failures(compare(NET, changed(FUSED, "act1", fused=True), settings))


def test_an_improvement_may_come_with_a_rise_that_is_within_tolerance():
    new = changed(changed(BOTH, "act1", fused=True), "out1", fused=True)
    assert compare(NET, new, f"{IMPROVE}tolerance = {{ {SIMULATED} }}").failed
    assert not compare(NET, new, f"{IMPROVE}tolerance = {{ dispatches = 1, {SIMULATED} }}").failed


def test_a_weak_figure_does_not_outvote_fewer_dispatches_in_its_block():
    slow = after(FUSED, "act0", "copy", fused=True, size=512)
    found = compare(NET, slow, LENIENT)
    assert figure(found, "simulated latency").new > figure(found, "simulated latency").old
    assert statuses(found)["simulated latency"] == "improved"
    elsewhere = after(FUSED, "act2", "copy", fused=True, size=512)
    assert "simulated latency" in failures(compare(NET, elsewhere, LENIENT))


def test_a_count_of_the_compiler_is_outvoted_by_nothing():
    old, new = model(NET, transient=1000), model(FUSED, transient=1001)
    assert failures(compare(old, new, LENIENT)) == {"transient memory"}
    assert not compare(old, new, f"{LENIENT}tolerance.memory = 1").failed


def test_a_figure_that_is_no_longer_known_fails():
    found = compare(model(NET, transient=1000), model(NET), ANYTHING)
    assert failures(found) == {"transient memory"}


def test_less_memory_is_the_reason_for_an_edit_that_gains_nothing_else():
    old, new = (
        model(NET, transient=1000),
        model(changed(NET, "up1", spelt="test.other"), transient=900),
    )
    assert not compare(old, new, IMPROVE).failed


def test_a_gain_elsewhere_passes_no_respelling():
    found = compare(NET, changed(FUSED, "up2", spelt="test.other"), IMPROVE)
    assert failures(found) == {"kernels in other ops"}


def test_the_simulated_peak_may_move_a_little_with_the_order_of_ops():
    old, new = model(NET), model(NET)
    peak = old.profile.peak_memory_bytes
    for more, fails in ((peak // 10, False), (peak // 10 + 1, True)):
        new.targets["npu"].profile.peak_memory_bytes = peak + more
        assert compare(old, new).failed == fails


def test_before_dispatches_the_traffic_tells_more_movement_from_less():
    plain, moved = (
        model(ops, dispatched=False, target="default") for ops in (NET, after(NET, "act1", "copy"))
    )
    assert failures(compare(plain, moved, LENIENT)) == {"traffic"}
    assert not compare(moved, plain, IMPROVE).failed


def test_a_made_up_target_decides_nothing_unless_a_tolerance_names_its_figure():
    old, new = (
        model(NET, target="default"),
        model(after(NET, "act1", "copy", fused=True, size=64), target="default"),
    )
    new.levels["stream"].all_dispatches = old.levels["stream"].all_dispatches  # the same traffic
    found = compare(old, new, LENIENT)
    assert (found.failed, statuses(found)["simulated latency"]) == (False, "noted")
    assert failures(compare(old, new, f'{LENIENT}tolerance.latency = "1%"')) == {
        "simulated latency"
    }


def test_a_kernel_that_a_target_no_longer_takes_is_a_fallback_and_not_the_compilers_doing():
    found = compare(
        model(NET), model(NET, target=TAKES_ALL.replace("'elementwise', ", "")), LENIENT
    )
    assert {"fallbacks", "NPU coverage"} <= failures(found)
    assert found.notes == [
        "The target npu changed since the baseline was stored; that is not the compiler's doing."
    ]
    (finding,) = found.findings
    assert finding.kind == "fell back to the host"
    assert {(k.kernel, k.count) for k in finding.fallbacks} == {
        ("elementwise:add bf16 16x16", 6),
        ("elementwise:tanh bf16 16x16", 3),
        ("matmul bf16 16x16x16", 3),  # those that share a dispatch with a sum
    }


def test_less_work_on_the_npu_lowers_its_share_for_the_better():
    on_host = changed(NET, "act2", dtype="f32")
    twice = [
        *on_host[:3],
        Op("again", "tanh(a)", "bias0"),
        *changed(on_host[3:], "out0", inputs="again down0"),
    ]
    found = compare(twice, changed(on_host, "out0", inputs="act0 down0"), IMPROVE)
    assert figure(found, "NPU coverage").new < figure(found, "NPU coverage").old
    assert not found.failed


def with_levels(torch=NET, opt=NET, stream=NET):
    return model(stream, earlier={"torch": torch, "global-opt": opt})


def test_what_only_an_earlier_level_shows_is_a_respelling():
    for opt in (after(NET, "act1", "transpose"), without(NET, "act1")):
        found = compare(with_levels(), with_levels(opt=opt))
        assert (found.failed, found.is_respelling, found.first_level) == (True, True, "global-opt")
        assert found.unchanged_levels == ["torch"]
        assert not compare(with_levels(), with_levels(opt=opt), "allow_respelling = true").failed


def test_a_transpose_that_the_last_level_fuses_away_blocks_no_improvement():
    new = with_levels(opt=after(NET, "act0", "transpose"), stream=FUSED)
    assert not compare(with_levels(), new, IMPROVE).failed


@pytest.mark.parametrize(
    "torch", [without(NET, "act1"), changed(NET, "up1", traits=Traits(causal=True))]
)
def test_nothing_may_be_lost_of_the_model_as_it_was_exported(torch):
    found = compare(with_levels(), with_levels(torch=torch), ANYTHING)
    assert (found.failed, found.first_level) == (True, "torch")


def test_a_level_that_came_or_went_fails():
    fewer = model(NET, earlier={"torch": NET})
    for old, new, kind in (
        (fewer, with_levels(), "level added"),
        (with_levels(), fewer, "level removed"),
    ):
        found = compare(old, new, ANYTHING)
        assert (found.failed, [(f.kind, f.level) for f in found.findings]) == (
            True,
            [(kind, "global-opt")],
        )


def test_the_compiler_is_blamed_only_if_the_exported_model_is_the_same():
    note = "The model as exported (torch) is the same, so the compiler or its flags changed."
    assert compare(with_levels(), with_levels(stream=UNFUSED)).notes == [note]
    assert (
        compare(with_levels(), with_levels(torch=without(NET, "act1"), stream=UNFUSED)).notes == []
    )


def test_an_ignored_layer_is_taken_out_and_the_rest_is_judged():
    grown = after(changed(NET, "down2", dtype="f32", size=256), "act2", "transpose")
    assert not compare(NET, grown, 'ignore_layers = "layers.2"').failed
    found = compare(NET, changed(grown, "bias0", fused=False), 'ignore_layers = "layers.2"')
    assert {"dispatches", "simulated latency"} <= failures(found)
    assert [finding.layers for finding in found.findings] == [["layers.0.up"]]


def test_an_ignored_layer_excuses_only_as_much_memory_as_it_moves():
    grown = changed(NET, "down2", size=17)
    for more, fails in ((100, False), (10_000, True)):
        found = compare(
            model(NET, transient=1000),
            model(grown, transient=1000 + more),
            'ignore_layers = "layers.2"',
        )
        assert found.failed == fails


@pytest.mark.parametrize("rule", ["transpose", "test.trans*"])
def test_an_ignored_op_excuses_its_layer_unless_more_changed_there(rule):
    moved = after(NET, "act1", "transpose")
    assert not compare(NET, moved, f'ignore_ops = "{rule}"').failed
    assert "dispatches" in failures(
        compare(NET, after(moved, "act1", "copy"), f'ignore_ops = "{rule}"')
    )


def with_waits(count):
    found = model(NET)
    level = found.levels["stream"]
    level.op_counts["npu.wait"], level.idle_npu_ops = count, ["npu.wait"]
    return found


def test_a_wait_may_not_go_and_one_more_needs_a_tolerance():
    assert failures(compare(with_waits(2), with_waits(1), ANYTHING)) == {"npu.wait"}
    assert failures(compare(with_waits(2), with_waits(3), LENIENT)) == {"npu.wait"}
    assert not compare(with_waits(2), with_waits(3), "tolerance.ops = 1").failed
    assert not compare(with_waits(2), with_waits(1), 'ignore_ops = "npu.wait"').failed


def test_each_row_names_only_rows_and_has_a_finding_if_it_is_judged():
    names = [row.name for row in ROWS]
    assert len(set(names)) == len(names)
    for row in ROWS:
        assert {*names, *TIMES}.issuperset((*row.outvoted_by, *row.follows))
        assert bool(row.kind) == (row.tolerance is not None)


def with_executables(own):
    """All blocks share their executables, except for the first `own` dispatches."""
    manifest = model(blocks())
    for at, dispatch in enumerate(manifest.levels["stream"].all_dispatches):
        dispatch.executable = f"own{at}" if at < own else f"shared{at % 4}"
    return manifest


@pytest.mark.parametrize(("own", "fails"), [(1, False), (2, True)])
def test_one_executable_more_is_noise_where_no_kernel_changed(own, fails):
    assert compare(with_executables(0), with_executables(own)).failed == fails


def test_an_ignored_last_block_takes_over_the_memory_of_the_result():
    sides = [model(blocks(count)) for count in (3, 4)]
    for manifest, layer in zip(sides, ("layers.2", "layers.3"), strict=True):
        manifest.levels["stream"].requests = [RequestData("result", 1, layer, 512, 1, "main")]
    assert not compare(*sides, 'ignore_layers = ["layers.3"]').failed


def test_a_tolerance_on_latency_covers_the_traffic():
    sides = [model(ops, dispatched=False) for ops in (NET, after(NET, "out1", "transpose"))]
    assert "traffic" in failures(compare(*sides, LENIENT))
    assert "traffic" not in failures(compare(*sides, LENIENT + 'tolerance.latency = "900%"'))


def test_what_the_compiler_left_on_the_host_decides_on_a_made_up_target_too():
    old = [op.but(device="npu") for op in NET]
    sides = (
        model(ops, target="default", npu_devices=["npu"])
        for ops in (old, changed(old, "down1", device="cpu"))
    )
    assert "fallbacks" in failures(compare(*sides))


def test_a_rise_within_tolerance_beside_a_respelling_is_not_called_an_improvement():
    new = model(changed(NET, "act1", spelt="test.other"), transient=1010)
    found = compare(model(NET, transient=1000), new, 'tolerance.memory = "5%"')
    assert (found.failed, found.is_improvement) == (True, False)
