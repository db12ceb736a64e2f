"""Each cause is told once, at its first level, with its cost and a line."""

import pytest

from pytest_npucov.report.diagnosis import headline
from tests.fixtures.programs import (
    Op,
    after,
    blocks,
    changed,
    compare,
    kinds,
    model,
    without,
)

NET = blocks(4)


def everywhere(ops):
    return model(ops, earlier={"torch": ops, "global-opt": ops})


def test_like_edits_of_several_blocks_are_one_finding():
    new = changed(changed(NET, "bias1", fused=False), "bias3", fused=False)
    found = compare(NET, new)
    (finding,) = found.findings
    assert finding.layers == ["layers.{1,3}.up"]
    assert finding.details == [
        "2 x elementwise:add bf16 16x16 left the dispatch of matmul bf16 16x16x16"
    ]
    # Each sum now writes its input, 512 bytes, and reads it back.
    assert (finding.dispatches, finding.traffic_bytes, finding.flops) == (2, 2 * 2 * 512, 0)
    latency = next(figure for figure in found.figures if figure.name == "simulated_latency_ms")
    assert finding.simulated_ms == pytest.approx(latency.new - latency.old)
    assert (finding.file, finding.line) == ("dump.mlir", 107)  # the dispatch of the seventh op


def test_a_change_is_told_at_its_first_level_with_what_follows_from_it():
    new = after(changed(NET, "up2", dtype="f32"), "bias2", "copy")
    found = compare(everywhere(NET), everywhere(new))
    (finding,) = found.findings
    assert (finding.kind, finding.level) == ("dtype", "torch")
    assert finding.later_levels == ["global-opt", "stream"]
    assert "fell back to the host" in finding.also
    told = {(each.kernel, each.count, bool(each.host_reason)) for each in finding.kernels}
    assert told == {
        ("matmul bf16 16x16x16", -1, False),
        ("matmul f32 16x16x16", 1, True),
        ("copy bf16 16x16", 1, False),
    }
    assert (finding.line, found.layers[0]) == (11, "layers.2.up")


def test_a_movement_at_one_level_does_not_explain_a_fusion_at_the_next():
    new = model(changed(NET, "bias1", fused=False), earlier={"torch": after(NET, "act1", "copy")})
    found = compare(model(NET, earlier={"torch": NET}), new)
    assert [(f.kind, f.level) for f in found.findings] == [
        ("fusion lost", "stream"),
        ("op count", "torch"),
    ]


def test_other_kernels_that_come_are_other_findings():
    new = after(after(NET, "act0", "copy"), "act3", "transpose")
    found = compare(model(NET, dispatched=False), model(new, dispatched=False))
    assert sorted(f.layers for f in found.findings) == [["layers.0"], ["layers.3"]]


def test_a_loss_comes_before_what_costs_more():
    new = after(without(NET, "bias0"), "act3", "copy", size=256)
    assert kinds(compare(NET, new)) == ["arithmetic gone", "fusion lost"]


def test_an_uncosted_kernel_comes_first_with_its_reason():
    found = compare(NET, after(without(NET, "act0"), "act3", "magic"))
    assert found.findings[0].kind == "newly uncosted"
    assert found.findings[0].kernels[0].uncosted_reason == "there is no rule"


def test_a_layer_that_changed_has_its_kernels_on_both_sides():
    (change,) = compare(NET, after(NET, "act1", "copy")).layer_changes
    assert (change.layer, change.level, change.dispatches) == ("layers.1", "stream", 1)
    assert change.new == change.old | {"copy bf16 16x16": 1}


def spread(*order):
    """Return a program that makes two large buffers and uses each once, in this order."""
    ops = {
        "a": Op("a", "copy", "x", "experts.0", size=64),
        "use a": Op("use_a", "a + b", "x a", "experts.0"),
        "b": Op("b", "copy", "y", "experts.1", size=64),
        "use b": Op("use_b", "a + b", "use_a b", "experts.1"),
    }
    return [ops[name] for name in order]


def test_a_finding_about_memory_names_the_buffer_that_now_lives_longer():
    old = model(spread("a", "use a", "b", "use b"), transient=9000)
    new = model(spread("a", "b", "use a", "use b"), transient=9000 + 8192)
    (finding,) = (each for each in compare(old, new).findings if each.kind == "memory")
    assert finding.details == [
        "transient memory 9 kB -> 17.2 kB",
        "+1 buffer of 8.19 kB at the peak, written by copy bf16 64x64",
    ]


def test_a_small_buffer_is_not_blamed_for_a_large_growth():
    old, new = model(NET, transient=1000), model(after(NET, "act1", "copy"), transient=1_000_000)
    finding = compare(old, new).findings[-1]
    assert (finding.kind, finding.layers) == ("memory", [])
    assert finding.details[1].startswith("no large buffer came, went or lives longer")


def test_what_an_ignored_layer_costs_is_in_no_other_layers_finding():
    lost = without(blocks(), "out1", keeps=1)
    alone = compare(blocks(), lost).findings[0]
    both = compare(blocks(), after(lost, "act0", "exp(a)"), 'ignore_layers = ["layers.0"]')
    assert both.findings[0].flops == alone.flops == -16 * 16


def test_a_headline_names_a_loss_before_what_it_saves():
    found = compare(NET, without(NET, "act1"))
    assert headline(found).startswith("arithmetic gone; dispatches 16 -> 15")
