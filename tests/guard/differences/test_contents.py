"""A layer's contents are read back from the baselines as they were in the manifest."""

from collections import Counter

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import KernelsBaseline, LayersBaseline
from pytest_npucov.guard.differences.contents import Item, contents_by_layer
from pytest_npucov.guard.differences.deltas import Delta
from tests.fixtures.manifests import ADD, MATMUL, model, policy_of


def item(name, load_time=False, **traits):
    return Item(KernelName.parse(name), load_time, tuple(traits.items()))


def contents(*kernels, with_level=True, **more):
    stored = baselines_of(model(*kernels, **more), policy_of())
    level = stored.of(KernelsBaseline).levels["stream"] if with_level else None
    return contents_by_layer(stored.of(LayersBaseline).levels["stream"], level)[MATMUL.layer]


def test_each_kernel_has_the_traits_of_its_own_variant_and_phase():
    usual, first, second, hoisted = (ADD.but(traits={"layout": layout}) for layout in "abcd")
    found = contents(usual, usual, usual, first, first, second, hoisted.but(load_time=True))
    assert found.kernels == {
        item(ADD.name, layout="a"): 3,
        item(ADD.name, layout="b"): 2,
        item(ADD.name, layout="c"): 1,
        item(ADD.name, True, layout="d"): 1,
    }


def test_without_the_kernels_baseline_the_usual_traits_are_not_known():
    found = contents(ADD.but(traits={"layout": "a"}), with_level=False)
    assert found.kernels == {item(ADD.name): 1}


def test_alike_dispatches_share_their_bytes_and_a_command_is_told_apart():
    copies = (
        ADD.but(dispatch=name, written=n) for name, n in (("a", 10), ("b", 11), ("command", 4))
    )
    found = contents(*copies).dispatches
    assert {(each.is_command, each.written): n for each, n in found.items()} == {
        (False, 10): 2,
        (True, 4): 1,
    }


def test_a_weights_name_may_hold_spaces():
    (weight,) = contents(ADD, weights=[(MATMUL.layer, "a b c", "f16", 64)]).weights
    assert (weight.name, weight.dtype, str(weight.elements)) == ("a b c", "f16", "64")


def test_shapes_that_flatten_alike_cancel_one_for_one():
    wide, tall, flat = (item(f"relu f32 {shape}") for shape in ("2x8", "8x2", "16"))
    delta = Delta.between(Counter({wide: 2, tall: 2}), Counter({flat: 1}))
    assert (delta.went.total(), delta.came) == (3, {})
    delta = Delta.between(Counter({wide: 2, tall: 2}), Counter({flat: 3}))
    assert (delta.went.total(), delta.came) == (1, {})
