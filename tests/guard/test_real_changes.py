"""Changes that IREE makes between releases and flags, each cut down to a few kernels."""

from tests.fixtures.manifests import ADD, IMPROVE, MATMUL, TRANSPOSE, K, compare, kinds, model

CONV = K("conv f32 64x8x27 window 3x3")
SPREAD = K("broadcast f32 4x576", flops=0)
MASK = K("elementwise:cmp+select f32 8x8", cycles=0)


def built(*dispatches, **more):
    kernels = (k.but(dispatch=str(at)) for at, own in enumerate(dispatches) for k in own)
    return model(*kernels, **more)


def test_a_broadcast_that_comes_with_its_own_dispatch_is_lost_fusion():
    fused, apart = built([MATMUL]), built([SPREAD], [MATMUL])
    (lost,), (gained,) = compare(fused, apart).findings, compare(apart, fused).findings
    assert (lost.kind, lost.also, gained.kind) == ("fusion lost", [], "fusion gained")
    assert lost.details == ["broadcast f32 4x576 now has its own dispatch"]
    assert gained.details == ["broadcast f32 4x576 no longer has its own dispatch"]


def test_a_transpose_that_the_model_asks_for_or_that_was_hoisted_is_no_lost_fusion():
    old = built([MATMUL], earlier={"torch": [MATMUL]})
    new = built([TRANSPOSE], [MATMUL], earlier={"torch": [TRANSPOSE, MATMUL]})
    assert kinds(compare(old, new)) == [["op count"]]
    hoisted = built([TRANSPOSE.but(load_time=True)], [MATMUL])
    assert kinds(compare(hoisted, built([TRANSPOSE], [MATMUL]))) == [["moved to call time"]]


def test_a_follower_that_changes_its_dispatch_is_found_although_it_is_flattened():
    total, flat = K("reduction:sum f32 8x64"), ADD.but(name="elementwise:add bf16 512", cycles=200)
    (finding,) = compare(built([CONV, ADD], [total]), built([CONV], [total, flat])).findings
    assert finding.details == [
        f"{flat.name} moved from the dispatch of {CONV.name} to that of {total.name}"
    ]


def test_a_follower_has_not_moved_if_its_first_kernel_is_only_replaced():
    found = compare(built([CONV, ADD]), built([MATMUL, ADD]))
    assert [finding.details for finding in found.findings] == [[]]


def test_weights_that_need_no_transpose_any_more_did_not_move_to_call_time():
    old = built([TRANSPOSE.but(load_time=True)], [MATMUL], [ADD])
    new = built([MATMUL, ADD.but(cycles=1, flops=200)])
    assert not compare(old, new, IMPROVE).failed


def test_a_mask_may_be_computed_again_inside_a_dispatch_if_that_saves_traffic():
    old = built([MASK.but(load_time=True)], [MATMUL], [ADD])
    assert not compare(old, built([MATMUL, MASK, ADD.but(cycles=1)]), IMPROVE).failed
    assert compare(old, built([MASK.but(written=99)], [MATMUL, ADD.but(cycles=1)]), IMPROVE).failed


def test_work_that_leaves_a_composite_for_load_time_is_said_to():
    norm, root = K("batch_norm f32 8x64"), K("elementwise:sqrt f32 8", load_time=True)
    found = compare(model(norm.but(flops=108)), model(root, norm))
    assert kinds(found) == [["moved to load time"]]


def test_a_sum_that_only_changes_its_layer_is_not_gone():
    found = compare(model(MATMUL, ADD.but(layer="")), model(MATMUL, ADD))
    assert found.findings
    assert all("operand gone" not in k for k in kinds(found))


def test_a_table_of_indices_without_a_name_is_no_weight_that_is_gone():
    old = model(MATMUL, weights=[(MATMUL.layer, "", "i64", 128)])
    assert not compare(old, model(MATMUL), IMPROVE).failed


def test_masks_that_each_layer_computed_may_become_one_that_is_hoisted():
    shared = K("elementwise:cmp+rem+select f32 64", "", load_time=True)
    found = compare(model(MATMUL, MASK), model(shared, MATMUL))
    assert found.findings
    assert all("operand gone" not in each for each in kinds(found))


def test_a_bias_that_is_gone_is_told_once_although_it_becomes_a_sum():
    old = model(MATMUL, ADD, earlier={"torch": [MATMUL.but(traits={"bias": "yes"})]})
    (finding,) = compare(old, model(MATMUL, earlier={"torch": [MATMUL]})).findings
    assert (finding.level, finding.later_levels) == ("torch", ["stream"])


def test_a_command_is_not_counted_with_the_dispatches_of_the_same_kernel():
    copy = K("copy f32 32", flops=0)
    alone = [copy.but(dispatch="a"), copy.but(dispatch="b")]
    (finding,) = compare(model(copy.but(dispatch="command"), *alone), model(*alone)).findings
    assert finding.dispatches == 0


def test_an_update_in_place_is_an_improvement_on_a_select_of_the_whole_cache():
    rewritten, scatter = K("elementwise:select f16 4096x64"), K("scatter f16 4096x64", cycles=1)
    assert not compare(model(MATMUL, rewritten), model(MATMUL, scatter), IMPROVE).failed


def test_a_second_device_moves_no_kernel_that_stays_on_the_one_without_a_name():
    stays, goes = (kernel.but(device="__device_0") for kernel in (MATMUL, ADD))
    (finding,) = compare(model(stays, goes), model(stays, goes.but(device="cpu"))).findings
    assert finding.details == ["1 kernel moved from the device without a name to the device @cpu"]


def test_a_new_layer_is_told_with_its_weights():
    head = MATMUL.but(layer="head")
    new = model(MATMUL, head, weights=[("head", "weight", "i8", 64)])
    (finding,) = compare(model(MATMUL), new).findings
    assert finding.details == ["its weights in memory take 64 B, and took 0 B"]


def test_a_call_that_has_no_arithmetic_left_may_still_be_an_improvement():
    old, new = (
        model(K("elementwise:select f16 4096")),
        model(K("scatter f16 4096", flops=0, cycles=1)),
    )
    assert not compare(old, new, IMPROVE).failed
    assert compare(model(MATMUL, TRANSPOSE), model(TRANSPOSE), IMPROVE).failed


def test_two_copies_of_a_weight_may_become_one_in_the_layer_around_them():
    kernels = MATMUL.but(layer="first"), MATMUL.but(layer="second")
    twice = model(*kernels, weights=[(kernel.layer, "", "i8", 64) for kernel in kernels])
    once = model(*kernels, weights=[("", "", "i8", 64)])
    assert not compare(twice, once, IMPROVE).failed
    assert compare(once, twice, IMPROVE).failed
