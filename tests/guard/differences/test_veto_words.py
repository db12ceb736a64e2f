"""What the table of figures and the finding say of a veto, and how many kernels they count."""

import pytest

from tests.fixtures.manifests import ADD, IMPROVE, LENIENT, MATMUL, K, compare, kinds, model

UNKNOWN = K("matmul f32 (?x64,64x128)->(?x128)", flops=None)
LOWERED = MATMUL.but(name="npu.matmul bf16->f32 8x64x64", op="npu.mm")
MASKED = K("unfused_attention f16 4x8x8x16", traits={"mask": "yes"})
BARE = K("attention f16 4x8x8x16")
BIASED = MATMUL.but(traits={"bias": "yes"})
WIDE = MATMUL.but(name="matmul f32 8x64x64")
LAYER = MATMUL.layer


def vetoes(old, new, old_weights=(), new_weights=()):
    found = compare(model(*old, weights=old_weights), model(*new, weights=new_weights), LENIENT)
    own = (f for f in found.figures if f.check == "kernels" and f.quantity in ("veto", "dtype"))
    return {figure.subject: figure.new for figure in own}


def conv(layout):
    return K("conv f32 64x8x27 window 3x3", traits={"layout": layout})


ROWS = {
    "uncosted kernels that changed": ([ADD], [ADD, UNKNOWN, UNKNOWN], 2),
    "kernels that are no longer lowered": ([LOWERED] * 3, [LOWERED, MATMUL, MATMUL], 2),
    "kernels with a wider dtype": ([MATMUL] * 2, [WIDE] * 3, 2),
    "kernels whose layout changed": ([conv("nhwc")] * 3, [conv("nchw")] * 2, 2),
    "attention kernels that lost their mask": ([MASKED] * 3, [MASKED, BARE, BARE], 2),
    "biases that are gone": ([BIASED] * 3, [BIASED, MATMUL, MATMUL], 2),
}


@pytest.mark.parametrize("words", ROWS)
def test_a_row_of_the_table_counts_the_kernels(words):
    old, new, count = ROWS[words]
    assert vetoes(old, new) == {words: count}


def test_a_row_of_the_table_counts_the_weights():
    one, two = (LAYER, "one", "i8", 8), (LAYER, "two", "i8", 8)
    wide = [(LAYER, name, "f16", 8) for name in ("one", "two")]
    assert vetoes([MATMUL], [MATMUL], [one, two], wide) == {"weights with a wider dtype": 2}
    assert vetoes([MATMUL], [MATMUL], [one, two], []) == {"weights that are gone": 2}


def test_a_weight_is_compared_with_itself_and_only_a_wider_one_is_vetoed():
    old = [(LAYER, "a", "i8", 8), (LAYER, "b", "f32", 8), (LAYER, "c", "f16", 8)]
    new = [(LAYER, "b", "f16", 8), (LAYER, "z", "i8", 8), (LAYER, "c", "bf16", 8)]
    assert vetoes([MATMUL], [MATMUL], old, new) == {}


def test_the_weight_that_is_named_as_gone_is_not_one_that_only_changed():
    old = model(MATMUL, weights=[(LAYER, "a", "f32", 8), (LAYER, "b", "f32", 4)])
    found = compare(old, model(MATMUL, weights=[(LAYER, "a", "f16", 8)]))
    assert found.findings[0].details[0] == "the weight 'b' (4 x f32) is no longer read"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([MASKED, MASKED], [BARE.but(traits=MASKED.traits)]),
        ([BIASED, BIASED], [BIASED]),
        ([BIASED, MATMUL], [MATMUL, K("relu bf16 8x64")]),
        ([BIASED], [MATMUL.but(load_time=True)]),
        ([K("transpose i8 8x8", flops=0)], [K("elementwise:exp f32 8x8")]),
        ([K("elementwise:exp f16 8")], [K("elementwise:log f32 16")]),
        ([K("elementwise:exp f16 8")], [K("matmul f32 8x8x8")]),
        ([MATMUL, K("npu.dma i8 64", flops=0)], [MATMUL, ADD]),
    ],
)
def test_what_goes_with_its_kernel_or_is_other_work_is_no_hard_veto(old, new):
    assert vetoes(old, new) == {}


def test_several_values_of_a_trait_are_all_named():
    old, new = model(conv("a"), conv("b")), model(conv("c"), conv("d"))
    assert compare(old, new).findings[0].details == [
        "conv f32 64x8x27 window 3x3: layout a or b -> c or d"
    ]


def test_a_wrapper_is_told_of_its_product_and_not_of_its_other_kernels():
    old, new = (
        model(*(kernel.but(traits={"composite": name}) for kernel in (ADD, MATMUL)))
        for name in ("acme.a", "acme.b")
    )
    assert compare(old, new).findings[0].details == [f"{MATMUL.name}: composite acme.a -> acme.b"]


def test_a_trait_that_has_no_kind_of_finding_is_its_own():
    old, new = (model(ADD.but(traits={"scale": scale})) for scale in ("2", "4"))
    assert kinds(compare(old, new, LENIENT)) == [["scale"]]


def test_a_lost_bias_is_said():
    (finding,) = compare(model(BIASED), model(MATMUL)).findings
    assert finding.details == ["a bias is no longer added"]


@pytest.mark.parametrize(
    ("whole", "details"),
    [
        ("softmax f32 8x64", ["the composite softmax is no longer whole"]),
        ("conv f32 64x8x27 window 3x3", []),
        ("attention f32 4x8x8x16", []),
    ],
)
def test_the_composite_that_fell_apart_is_named_unless_it_was_one_op(whole, details):
    old = model(K("elementwise:exp f32 8"), K(whole), K("transpose f32 8x8"))
    parts = [K("matmul f32 8x8x8"), *[K("reduction:sum f32 8x64")] * 3]
    (finding,) = compare(old, model(*parts)).findings
    assert (finding.kind, finding.details) == ("fusion lost", details)


def test_a_composite_may_give_way_to_one_faster_kernel():
    old, new = model(K("gelu f32 8x64")), model(K("elementwise:max f32 8x64", cycles=1))
    assert not compare(old, new, IMPROVE).failed


def test_a_product_of_several_steps_that_goes_is_no_improvement():
    old = model(MATMUL, K("elementwise:exp+mul f32 8"))
    assert compare(old, model(MATMUL), IMPROVE).failed
