"""Which kernel left or joined which dispatch, when several are alike."""

from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.differences.difference import Difference
from pytest_npucov.guard.policy import Policy
from tests.fixtures.manifests import ADD, MATMUL, K, model

CONV, GELU = K("conv f32 8x8x9 window 3x3"), K("gelu f32 8x64")
WIDE = ADD.but(name="elementwise:add bf16 8x128")


def built(*dispatches):
    return model(
        *(k.but(dispatch=str(at)) for at, kernels in enumerate(dispatches) for k in kernels)
    )


def moves(old, new):
    sides = (baselines_of(side, Policy()) for side in (old, new))
    found = Difference(*sides, Policy()).moves["stream"]
    return sorted((m.way, m.times, str(m.kernel), m.partner and m.partner.kind) for m in found)


def test_each_follower_accounts_for_one_new_dispatch():
    fused = built([MATMUL, ADD, ADD], [CONV, ADD], [ADD])
    apart = built([MATMUL], [CONV], [ADD], [ADD], [ADD], [ADD])
    assert moves(fused, apart) == [("left", 1, ADD.name, "conv"), ("left", 2, ADD.name, "matmul")]
    assert moves(apart, fused) == [
        ("joined", 1, ADD.name, "conv"),
        ("joined", 2, ADD.name, "matmul"),
    ]


def test_a_follower_is_not_used_twice_for_two_layers():
    other = ADD.but(layer="layers.1")
    old, new = built([MATMUL, ADD], [CONV, other]), built([MATMUL], [CONV], [ADD], [other])
    assert moves(old, new) == [("left", 1, ADD.name, "conv"), ("left", 1, ADD.name, "matmul")]


def test_a_follower_of_the_same_size_is_preferred():
    old, new = built([CONV, WIDE], [MATMUL, ADD]), built([CONV], [MATMUL], [ADD], [WIDE])
    assert moves(old, new) == [("left", 1, WIDE.name, "conv"), ("left", 1, ADD.name, "matmul")]


def test_of_two_new_dispatches_only_the_one_without_new_work_is_lost_fusion():
    old, new = built([MATMUL, ADD, ADD]), built([MATMUL, ADD], [ADD], [ADD])
    assert moves(old, new) == [("left", 1, ADD.name, "matmul")]
    assert moves(new, old) == [("joined", 1, ADD.name, "matmul")]


def test_new_work_in_one_layer_does_not_explain_a_new_dispatch_in_another_too():
    other = ADD.but(layer="layers.1")
    old, new = built([MATMUL, other]), built([MATMUL], [ADD], [other])
    assert moves(old, new) == [("left", 1, ADD.name, "matmul")]


def test_a_kernel_that_is_spelt_with_other_sizes_when_it_is_fused_has_still_left():
    assert (
        moves(built([MATMUL, WIDE], [GELU, ADD]), built([MATMUL], [GELU], [ADD], [ADD]))[-1][0]
        == "left"
    )


def test_a_dispatch_that_only_begins_with_another_kernel_is_no_change_of_fusion():
    assert moves(built([MATMUL, GELU]), built([CONV, GELU])) == []
    assert moves(built([MATMUL, GELU]), built([MATMUL.but(name="matmul f32 8x8x8"), GELU])) == []


def test_a_movement_that_is_replaced_inside_its_dispatch_has_not_left_it():
    pad, copy = K("pad f32 10x10", flops=0), K("copy f32 8x8", flops=0)
    assert moves(built([CONV, pad]), built([CONV, copy])) == []
