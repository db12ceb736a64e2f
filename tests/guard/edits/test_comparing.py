"""Each kind of edit: its finding, and what passes it."""

import pytest
from msgspec.structs import replace

from pytest_npucov.graph.traits import Traits
from pytest_npucov.guard.edits.comparing import compare_graphs
from pytest_npucov.guard.edits.edit import Gravity
from tests.fixtures.programs import (
    ANYTHING,
    IMPROVE,
    LENIENT,
    Op,
    after,
    block,
    blocks,
    changed,
    compare,
    failures,
    kinds,
    model,
    nodes_of,
    without,
)

NET = blocks()


def at_up(**changes):
    return changed(NET, "up1", **changes)


def traits(**given):
    return at_up(traits=Traits(**given))


def softmax(axis):
    return changed(NET, "act1", does="softmax", traits=Traits(axes=(axis,)))


@pytest.mark.parametrize(
    ("old", "new", "kind", "said"),
    [
        (NET, at_up(dtype="f32"), "dtype", None),
        (NET, at_up(dtype="f16"), "dtype", None),
        (NET, at_up(trips=2), "trip count", "matmul bf16 16x16x16 runs 2 times, and ran 1 times"),
        (at_up(trips=2), NET, "trip count", None),
        (at_up(lowered=True), NET, "fell back to the host", None),
        (softmax(-1), softmax(-2), "axis", "softmax bf16 16x16 reduces 16 elements that lie 16 apart, and reduced 16 elements that lie 1 apart"),
        (traits(layout="nhwc"), traits(layout="nchw"), "layout", "matmul bf16 16x16x16: layout nhwc -> nchw"),
        (traits(mask=True), NET, "mask", "matmul bf16 16x16x16: mask yes -> none"),
        (NET, traits(dilations=(2, 2)), "dilation", "matmul bf16 16x16x16: dilation none -> 2x2"),
        (at_up(attributes=(("tile", "8"),)), at_up(attributes=(("tile", "4"),)), "attribute", "matmul bf16 16x16x16: tile 8 -> 4"),
        (NET, after(NET, "up1", "magic"), "newly uncosted", None),
        (after(NET, "up1", "magic"), NET, "uncosted work gone", None),
        (after(NET, "up1", "magic"), after(NET, "up1", "magic", size=32), "newly uncosted", None),
    ],
)  # fmt: skip
def test_only_a_rule_to_ignore_passes_these(old, new, kind, said):
    found = compare(old, new, ANYTHING)
    assert found.failed
    (finding,) = (each for each in found.findings if kind in (each.kind, *each.also))
    assert said is None or said in finding.details
    assert any(layer.startswith("layers.1") for layer in finding.layers)
    ignored = compare(old, new, f'{ANYTHING}ignore_layers = "layers.1"')
    assert failures(ignored) == set()


@pytest.mark.parametrize("side", [8, 32])
def test_another_signature_is_neither_an_improvement_nor_tolerated(side):
    found = compare(model(NET), model(NET, side=side), ANYTHING)
    assert failures(found) == {"arguments and results that changed"}
    assert kinds(found) == ["signature"]
    assert f"input 0 was bf16 16x16, and is bf16 {side}x{side}" in found.findings[0].details


def test_an_argument_that_came_or_is_no_longer_read_is_another_signature():
    two = changed(NET, "out2", inputs="y down2")
    assert "signature" in kinds(compare(NET, two))
    assert "signature" in kinds(compare(two, NET))


def test_a_narrower_dtype_is_an_improvement_and_no_matter_of_degree():
    assert not compare(at_up(dtype="f32"), NET, IMPROVE).failed
    assert "kernels with a narrower dtype" in failures(
        compare(at_up(dtype="f32"), NET, 'tolerance = "10000%"')
    )


def test_floats_in_the_place_of_whole_numbers_are_no_narrower_dtype():
    assert not compare(at_up(dtype="i64"), at_up(dtype="i32"), ANYTHING).failed
    found = compare(at_up(dtype="i64"), at_up(dtype="f32"), ANYTHING)
    assert "kernels with another dtype" in failures(found)


def test_a_movement_of_another_dtype_is_judged_by_its_bytes():
    old, new = (after(NET, "act1", "copy", dtype=dtype) for dtype in ("i8", "f16"))
    assert compare(old, new, LENIENT).failed
    assert not compare(old, new, ANYTHING).failed


def test_smaller_weights_are_no_improvement():
    assert failures(compare(NET, at_up(size=8), LENIENT)) == {"weights that shrank"}
    assert not compare(NET, at_up(size=8), ANYTHING).failed


def test_a_tolerance_on_flops_lets_a_shape_change():
    others = 'latency = "99%", energy = "99%", memory = "99%"'
    assert not compare(NET, at_up(size=17), f'tolerance = {{ flops = "5%", {others} }}').failed
    assert "GEMM FLOPs" in failures(
        compare(NET, at_up(size=17), f'tolerance = {{ flops = "1%", {others} }}')
    )
    assert "matmul kernels" in failures(compare(NET, at_up(size=17), f"tolerance = {{ {others} }}"))


def test_the_axis_of_a_softmax_may_follow_a_transpose():
    old = softmax(-1)
    new = after(softmax(-2), "bias1", "transpose")
    assert "kernels that reduce another axis" not in failures(compare(old, new))


def test_another_op_for_the_same_kernel_is_a_respelling():
    found = compare(NET, at_up(spelt="test.generic"))
    assert (found.failed, found.is_respelling, kinds(found)) == (True, True, ["spelling"])
    assert compare(NET, at_up(spelt="test.generic"), IMPROVE).failed
    assert not compare(NET, at_up(spelt="test.generic"), "allow_respelling = true").failed


def test_a_kernel_that_reads_an_equal_value_from_another_place_is_a_respelling():
    copies = [Op("one", "copy", "x"), Op("other", "transpose", "x")]
    old = [
        *copies,
        Op("l", "exp(a)", "one"),
        Op("r", "tanh(a)", "other"),
        Op("sum", "a + b", "l r"),
    ]
    new = changed(changed(old, "l", inputs="other"), "r", inputs="one")
    found = compare(old, new)
    assert (found.failed, found.is_respelling, kinds(found)) == (True, True, ["dataflow"])


def test_a_layer_that_came_or_went_is_called_so():
    longer = NET + block(3, "out2")
    assert compare(NET, longer).findings[0].layers == ["layers.3", "layers.3.down", "layers.3.up"]
    assert kinds(compare(NET, longer)) == ["layer added"]
    found = compare(longer, NET, ANYTHING)
    assert (found.failed, kinds(found)[0]) == (True, "layer removed")
    assert not compare(longer, NET, 'ignore_layers = "layers.3"').failed


def test_other_names_for_layers_and_weights_are_no_drift():
    renamed = [op.but(layer=op.layer.replace("layers", "encoder.blocks")) for op in NET]
    assert not compare(NET, renamed).failed


def test_a_kernel_that_only_gets_another_layer_is_no_drift():
    assert not compare(NET, changed(NET, "act1", layer="layers.2")).failed


@pytest.mark.parametrize(
    ("old", "new", "kind", "said", "dispatches"),
    [
        (NET, changed(NET, "bias1", fused=False), "fusion lost", "elementwise:add bf16 16x16 left the dispatch of matmul bf16 16x16x16", 1),
        (NET, changed(NET, "act1", fused=True), "fusion gained", "elementwise:tanh bf16 16x16 joined the dispatch of matmul bf16 16x16x16", -1),
        (NET, after(NET, "act1", "broadcast"), "fusion lost", "broadcast bf16 16x16 now has a dispatch of its own", 1),
        (after(NET, "act1", "broadcast"), NET, "fusion gained", "broadcast bf16 16x16 no longer has a dispatch of its own", -1),
        (changed(NET, "act1", fused=True), changed(NET, "down1", fused=True), "fusion changed", "elementwise:tanh bf16 16x16 went from the dispatch of matmul bf16 16x16x16 to that of matmul bf16 16x16x16", 0),
    ],
)  # fmt: skip
def test_a_change_of_fusion_names_the_kernel_and_the_dispatch(old, new, kind, said, dispatches):
    (finding,) = compare(old, new).findings
    assert (finding.kind, finding.details, finding.dispatches) == (kind, [said], dispatches)


def test_another_main_kernel_of_the_same_dispatch_is_no_change():
    pair = [Op("l", "matmul", "x w:weight", "a"), Op("r", "matmul", "x w:weight", "b", fused=True)]
    old = [*pair, Op("sum", "a + b", "l r", "")]
    assert not compare(old, changed(old, "l", layer="c", inputs="x w:.a.weight")).failed


def test_another_device_is_an_improvement_only_on_the_way_to_the_npu():
    on_npu = [op.but(device="npu") for op in NET]
    one_on_cpu = changed(on_npu, "down1", device="cpu")
    old, new = (model(ops, npu_devices=["npu"]) for ops in (on_npu, one_on_cpu))
    found = compare(old, new, LENIENT)
    assert {"kernels on another device", "fallbacks", "data moved between devices"} <= failures(
        found
    )
    assert (
        "matmul bf16 16x16x16 is on the device @cpu, and was on @npu" in found.findings[0].details
    )
    assert not compare(new, old, LENIENT).failed
    assert "kernels on another device" in failures(compare(one_on_cpu, on_npu, LENIENT))


def test_an_attribute_passes_with_the_line_that_its_finding_gives():
    old, new = ([op.but(attributes=(("tile[0]", n),)) for op in NET] for n in "84")
    (finding,) = compare(old, new).findings
    assert finding.details[0] == "matmul bf16 16x16x16 and 14 more kernels: tile[0] 8 -> 4"
    line = finding.details[1].partition("to pass it: ")[2]
    assert not compare(old, new, line).failed
    assert compare(old, without(new, "act1"), line).failed


def test_an_op_that_became_a_composite_of_several_is_no_respelling():
    old = nodes_of(after(NET, "out1", "softmax"), dispatched=False)
    new = nodes_of(after(NET, "out1", "softmax"), dispatched=False)
    (softmax,) = (node for node in new if node.work.kind == "softmax")
    softmax.work = replace(softmax.work, ops=())
    (edit,) = compare_graphs(old, new).edits
    assert (edit.kind, edit.gravity, edit.new) == ("fusion lost", Gravity.WORSE, softmax)
    (edit,) = compare_graphs(new, old).edits
    assert (edit.gravity, edit.old) == (Gravity.PRICED, softmax)
    assert edit.detail.endswith("is written as test.softmax, and was several ops")


def test_without_edges_a_kernel_that_goes_is_a_loss_unless_it_ran_at_load_time():
    def gravities(ops):
        edits = compare_graphs(nodes_of(ops), nodes_of(without(ops, "act1")), has_edges=False).edits
        return [(edit.old.work.detail, edit.gravity) for edit in edits]

    assert gravities(NET) == [("tanh", Gravity.LOSS)]
    assert gravities(changed(NET, "act1", load_time=True)) == [("tanh", Gravity.PRICED)]


def test_a_wider_constant_is_judged_by_its_bytes_and_is_no_loss():
    old = [Op("table", "sin(a)", "w:t", load_time=True), Op("y", "a * b", "x table")]
    nameless = (nodes_of(ops, named=False) for ops in (old, changed(old, "table", dtype="f32")))
    edits = [edit for edit in compare_graphs(*nameless).edits if edit.new.work.detail != "mul"]
    assert {(edit.old.work.dtypes, edit.new.work.dtypes, edit.gravity) for edit in edits} == {
        (("bf16",), ("f32",), Gravity.PRICED)
    }


def test_a_tolerance_on_flops_passes_no_new_kernel():
    more = after(NET, "out1", "transpose", fused=True)
    assert "transpose kernels" in failures(compare(NET, more, 'tolerance.flops = "50%"'))


@pytest.mark.parametrize(("allowed", "fails"), [("30%", True), ("40%", False)])
def test_a_share_of_ops_is_of_all_kernels_of_that_kind(allowed, fails):
    old = NET
    for at in range(3):
        old = after(old, f"out{at}", "copy", fused=True)
    new = after(old, "act1", "copy", fused=True)
    found = compare(old, new, f'tolerance.ops = "{allowed}"')
    assert ("copy kernels" in failures(found)) == fails
