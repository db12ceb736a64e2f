"""A kernel that computes may go only if it repeated a survivor, was hoisted, or joined another."""

import pytest

from tests.fixtures.programs import (
    ANYTHING,
    IMPROVE,
    LENIENT,
    Op,
    after,
    blocks,
    changed,
    compare,
    failures,
    kinds,
    model,
    without,
)

NET = blocks()
GONE = "arithmetic or operands that are gone"


def details(diagnosis):
    return [line for finding in diagnosis.findings for line in finding.details]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("new", "layer", "said"),
    [
        (without(NET, "act1"), "layers.1", "elementwise:tanh bf16 16x16 is gone, and no other kernel does its work"),
        (without(NET, "bias1"), "layers.1.up", "elementwise:add bf16 16x16 is gone, and no other kernel does its work"),
        (without(NET, "out1", keeps=1), "layers.1", "elementwise:add bf16 16x16 is gone, and with it the use of elementwise:add bf16 16x16 of layers.0"),
        (changed(NET, "out1", inputs="down1 down1"), "layers.1", "elementwise:add bf16 16x16 no longer reads elementwise:add bf16 16x16 of layers.0"),
        (changed(NET, "act1", does="exp(a)"), "layers.1", "elementwise:tanh bf16 16x16 is gone, and no other kernel does its work"),
    ],
)  # fmt: skip
def test_a_loss_is_told_at_its_kernel_and_nothing_but_ignoring_passes_it(new, layer, said, named):
    old, new = model(NET, named=named), model(new, named=named)
    found = compare(old, new, ANYTHING)
    assert GONE in failures(found)
    assert said in details(found)
    assert layer in found.findings[0].layers
    assert not compare(old, new, f'{ANYTHING}ignore_layers = "layers.1"').failed
    assert compare(old, new, f'{ANYTHING}ignore_layers = "layers.0"').failed


def test_a_weight_that_is_gone_is_named():
    said = "the weight 'layers.1.up.bias' is no longer read"
    assert said in details(compare(NET, without(NET, "bias1")))


def test_a_kernel_that_reads_the_weight_of_another_block_has_lost_its_own():
    new = changed(NET, "down1", inputs="act1 w:.layers.0.down.weight")
    assert "the weight 'layers.1.down.weight' is no longer read" in details(
        compare(NET, new, ANYTHING)
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a - b", "b - a"),
        ("a + b", "a - b"),
        ("a / b", "b / a"),
        ("a * b", "a / b"),
        ("max(a, 0) + b", "max(a + b, 0)"),
        ("max(a, b)", "min(a, b)"),
        ("a + 0.5 * b", "a + b"),
        ("a + b + a", "a + b"),
        ("a * b * a", "a * b"),
        ("tanh(tanh(a)) + b", "tanh(a) + b"),
    ],
)
def test_another_function_of_the_same_operands_fails(old, new):
    assert compare(changed(NET, "out1", does=old), changed(NET, "out1", does=new), ANYTHING).failed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a + b", "b + a"),
        ("a / 8 + b", "a * 0.125 + b"),
        ("a - 1 + b", "a + -1 + b"),
        ("rsqrt(a) * b", "b / sqrt(a)"),
        ("a ** 2 + b", "a * a + b"),
        ("a ** 3 + b", "a * a * a + b"),
        ("a ** 0.5 + b", "sqrt(a) + b"),
        ("a - b", "a + -b"),
    ],
)
def test_another_spelling_of_one_function_is_no_loss(old, new):
    assert not compare(
        changed(NET, "out1", does=old), changed(NET, "out1", does=new), ANYTHING
    ).failed


def test_a_kernel_may_become_part_of_another():
    new = changed(without(NET, "act1"), "bias1", does="tanh(a + b)")
    assert not compare(NET, new, LENIENT).failed
    assert GONE not in failures(compare(new, NET))


def test_a_kernel_may_go_that_repeated_another():
    twice = [
        *NET[:3],
        Op("again", "tanh(a)", "bias0"),
        *changed(NET[3:], "out0", inputs="again down0"),
    ]
    once = changed(NET, "out0", inputs="act0 down0")
    assert not compare(twice, once, IMPROVE).failed
    assert GONE not in failures(compare(once, twice))


def test_a_long_chain_may_go_that_repeated_another():
    def chain(name):
        return [Op(f"{name}{at}", "exp(a)", f"{name}{at - 1}" if at else "x") for at in range(20)]

    twice = [*chain("a"), *chain("b"), Op("both", "a - b", "a19 b19")]
    once = [*chain("a"), Op("both", "a - b", "a19 a19")]
    assert not compare(twice, once, IMPROVE).failed


def prepared(**fields):
    root = Op("root", "sqrt(a)", "w:.layers.0.up.weight", "layers.0.up", **fields)
    return [root, *changed(NET, "up0", inputs="x root")]


def test_work_on_weights_may_move_to_load_time_and_not_back():
    hoisted = compare(prepared(), prepared(load_time=True), IMPROVE)
    assert (hoisted.failed, kinds(hoisted)) == (False, ["moved to load time"])
    back = compare(prepared(load_time=True), prepared(), LENIENT)
    assert (back.failed, kinds(back)) == (True, ["moved to call time"])


def test_work_on_a_named_weight_may_not_simply_go():
    assert GONE in failures(compare(prepared(load_time=True), NET, ANYTHING))


def test_the_compiler_may_work_out_a_constant_itself():
    old, new = model(prepared(load_time=True), named=False), model(NET, named=False)
    assert not compare(old, new, LENIENT).failed
    assert kinds(compare(new, model(prepared(), named=False), LENIENT)) == ["op count"]


def test_work_on_a_weight_is_kept_inside_the_kernel_that_takes_it_over():
    root = Op("root", "sqrt(a)", "w:.scale", load_time=True)
    old = [root, Op("scaled", "a / b", "x root")]
    found = compare(old, [Op("scaled", "a / sqrt(b)", "x w:.scale")])
    assert GONE not in failures(found)
    assert kinds(found)[0] == "moved to call time"


@pytest.mark.parametrize("move", ["transpose", "copy", "pack"])
def test_data_movement_may_always_go(move):
    assert not compare(after(NET, "act1", move), NET, IMPROVE).failed


def test_a_store_whose_result_no_kernel_reads_may_not_go():
    stored = [*NET[:5], Op("store", "scatter", "out0"), *NET[5:]]
    assert GONE in failures(compare(stored, NET, ANYTHING))
    unread = [*NET[:5], Op("spare", "transpose", "out0"), *NET[5:]]
    assert not compare(unread, NET, IMPROVE).failed


def test_a_scatter_may_take_the_place_of_a_select_over_the_whole_cache():
    old = [Op("update", "select(a, b, c)", "y x x")]
    assert GONE not in failures(compare(old, [Op("update", "scatter", "y x")]))
    assert GONE in failures(compare(old, [Op("update", "copy", "y x")]))


def test_a_kernel_whose_result_is_no_longer_read_is_a_loss():
    old = [Op("side", "exp(a)", "x"), Op("kept", "dma", "side"), *NET]
    found = compare(old, [old[0], *NET], ANYTHING)
    assert "the result of elementwise:exp bf16 16x16 is no longer used" in details(found)


def test_an_op_of_the_npu_that_shows_no_operands_may_not_go():
    found = compare([Op("blind", "matmul", "", lowered=True), *NET], NET, ANYTHING)
    assert "npu.matmul bf16 16x16x16 is gone" in details(found)


def test_new_arithmetic_is_no_improvement_but_a_tolerance_covers_it():
    faster = after(changed(NET, "act1", fused=True), "act1", "exp(a)", fused=True)
    assert failures(compare(NET, faster, LENIENT)) == {"kernels of new arithmetic"}
    assert not compare(NET, faster, f"{LENIENT}tolerance.ops = 1").failed


def test_a_function_may_be_formed_of_its_steps_and_may_not_lose_one():
    steps = changed(NET, "act1", does="a * 0.5 * (erf(a * 0.7) + 1) * 1.0")
    whole = changed(NET, "act1", does="gelu")
    assert GONE not in failures(compare(steps, whole))
    assert GONE in failures(compare(whole, changed(NET, "act1", does="a * 0.5 * (a + 1)")))


def test_a_source_that_comes_by_two_ways_must_keep_the_arithmetic_of_both():
    old = [
        Op("left", "tanh(a)", "x"),
        Op("right", "exp(a)", "x"),
        Op("y", "matmul", "left right"),
    ]
    new = [Op("y", "matmul", "x x")]
    told = " ".join(details(compare(old, new, ANYTHING)))
    assert "elementwise:tanh bf16 16x16 is gone" in told
    assert "elementwise:exp bf16 16x16 is gone" in told


def test_a_sum_repeats_another_whose_operands_are_in_the_other_order():
    once = [
        Op("m", "matmul", "x w:weight", "up"),
        Op("a", "a + b", "m w:bias", "up"),
        Op("y", "a * b", "a a", ""),
    ]
    twice = [*once[:2], Op("b", "a + b", "w:bias m", "up"), Op("y", "a * b", "a b", "")]
    assert "kernels of new arithmetic" not in failures(compare(once, twice, LENIENT))
