"""Changes that no tolerance passes, and that are no improvement however much time they save."""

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
    kinds,
    model,
    statuses,
)

INT8 = MATMUL.but(name="quantized_matmul i8->i32 8x64x64")
CONV = K("conv f32 64x8x27 window 3x3", traits={"layout": "nhwc_hwcf"})
ATTENTION = K("attention f16 4x8x8x16", traits={"mask": "yes"})
GELU = K("gelu bf16 8x64")
UNKNOWN = K("matmul f32 (?x64,64x128)->(?x128)", flops=None)
LOWERED = MATMUL.but(name="npu.matmul bf16->f32 8x64x64", op="npu.mm")
WEIGHT, BIAS = (MATMUL.layer, "weight", "i4", 64), (MATMUL.layer, "bias", "f32", 8)


def faster(kernel, **changes):
    return kernel.but(cycles=1, **changes)


HARD = {
    "int8 becomes f32, and the kind with it": (
        [INT8],
        [faster(INT8, name="matmul f32 8x64x64")],
        "dtype",
    ),
    "wider and of another size": ([INT8], [faster(INT8, name="matmul f32 8x64x66")], "dtype"),
    "a wider accumulator": (
        [MATMUL.but(name="matmul f16 8x64x64")],
        [faster(MATMUL, name="matmul f16->f32 8x64x64")],
        "dtype",
    ),
    "only the narrower input widens": (
        [MATMUL.but(name="matmul f16*i8 8x8x8")],
        [faster(MATMUL, name="matmul f16 8x8x8")],
        "dtype",
    ),
    "only the wider input widens": (
        [MATMUL.but(name="matmul f16*i8->f32 8x8x8")],
        [faster(MATMUL, name="matmul f32*i8->f32 8x8x8")],
        "dtype",
    ),
    "a wider activation, spelt otherwise": (
        [K("relu bf16 8x64")],
        [faster(K("elementwise:max f32 512"))],
        "dtype",
    ),
    "a wider copy": ([TRANSPOSE], [faster(TRANSPOSE, name="transpose f32 64x8")], "dtype"),
    "one widens as another narrows": (
        [INT8, K("matmul f32 8x8x8")],
        [faster(INT8, name="matmul f32 8x64x64"), faster(K("quantized_matmul i8->i32 8x8x8"))],
        "dtype",
    ),
    "uncosted work grows": (
        [UNKNOWN],
        [UNKNOWN.but(name="matmul f32 (?x64,64x65536)->(?x65536)")],
        "newly uncosted",
    ),
    "uncosted work goes": ([UNKNOWN], [], "uncosted work gone"),
    "a trip count becomes unknown": (
        [ADD],
        [ADD.but(flops=None, traits={"cost": "unknown"})],
        "newly uncosted",
    ),
    "lowering stops": ([LOWERED], [faster(MATMUL)], "fell back to the host"),
    "layout": ([CONV], [faster(CONV, traits={"layout": "nchw_fchw"})], "layout"),
    "dilation": ([CONV], [faster(CONV, traits={**CONV.traits, "dilation": "2x2"})], "dilation"),
    "a mask goes": ([ATTENTION], [faster(ATTENTION, traits={})], "mask"),
    "a mask goes in fusing": (
        [ATTENTION.but(name="unfused_attention f16 4x8x8x16")],
        [faster(ATTENTION, traits={})],
        "mask",
    ),
    "causality": (
        [ATTENTION],
        [faster(ATTENTION, traits={"mask": "yes", "causal": "yes"})],
        "causality",
    ),
    "a wrapper goes with its kernel": (
        [ADD.but(traits={"composite": "acme.op"})],
        [faster(K("relu bf16 8x64"))],
        "composite",
    ),
    "an attribute": (
        [LOWERED.but(traits={"attribute tile": "64"})],
        [faster(LOWERED, traits={"attribute tile": "8"})],
        "attribute",
    ),
    "an encoding": (
        [ADD.but(traits={"result encoding": "dram"})],
        [faster(ADD, traits={"result encoding": "l1"})],
        "encoding",
    ),
    "a bias goes from its op": (
        [MATMUL.but(traits={"bias": "yes"})],
        [faster(MATMUL)],
        "operand gone",
    ),
}


@pytest.mark.parametrize(("old", "new", "kind"), HARD.values(), ids=HARD)
def test_only_a_rule_to_ignore_passes(old, new, kind):
    keep = K("gelu bf16 8x64")
    old, new = model(keep, *old, OTHER, TRANSPOSE.but(layer=OTHER.layer)), model(keep, *new, OTHER)
    found = compare(old, new, LENIENT)
    assert found.failed
    assert [each[0] for each in kinds(found) if each != ["op count"]] == [kind]
    assert {
        f.check for f in found.figures if f.kind == kind and f.quantity in ("veto", "dtype")
    } == {"kernels", "layers"}
    assert not compare(old, new, f'{IMPROVE}ignore_layers = "layers.0"').failed


def test_a_trait_is_named_with_its_old_and_new_value():
    new = model(CONV.but(traits={"layout": "nchw_fchw"}), CONV.but(layer=OTHER.layer))
    (finding,) = compare(model(CONV, CONV.but(layer=OTHER.layer)), new).findings
    assert finding.details == ["conv f32 64x8x27 window 3x3: layout nhwc_hwcf -> nchw_fchw"]
    assert (finding.layers, finding.kernels, finding.line) == ([CONV.layer], [], 1)


def test_a_symmetry_that_one_side_does_not_know_is_no_drift():
    unknown, symmetric, asymmetric = (
        model(INT8.but(traits={"quantisation": "per-tensor", **known}))
        for known in ({}, {"weights": "symmetric"}, {"weights": "asymmetric"})
    )
    assert compare(unknown, symmetric).figures == compare(asymmetric, unknown).figures == []
    assert kinds(compare(symmetric, asymmetric, LENIENT)) == [["quantisation"]]


def test_a_long_value_is_cut_to_where_it_differs():
    old, new = (
        model(ADD.but(traits={"input encoding": f"{'a' * 200}{word}{'z' * 200}"}))
        for word in ("dram", "l1")
    )
    (detail,) = compare(old, new).findings[0].details
    assert ("adramz" in detail, "al1z" in detail, len(detail) < 200) == (True, True, True)


@pytest.mark.parametrize(
    ("weights", "kind", "detail"),
    [
        ([WEIGHT], "weight gone", "the weight 'bias' (8 x f32) is no longer read"),
        (
            [(*WEIGHT[:2], "i8", 64), BIAS],
            "dtype",
            "the weight 'weight' is stored as i8, and was stored as i4",
        ),
    ],
)
def test_a_weight_that_is_gone_or_wider_is_no_improvement(weights, kind, detail):
    found = compare(
        model(MATMUL, weights=[WEIGHT, BIAS]), model(faster(MATMUL), weights=weights), LENIENT
    )
    assert (found.failed, kinds(found), found.findings[0].details[0]) == (True, [[kind]], detail)


def test_a_constant_without_a_name_is_gone_only_if_none_like_it_is_left():
    first, second = ((kernel.layer, "", "f16", 64) for kernel in (MATMUL, OTHER))
    twice, once, never = (model(MATMUL, OTHER, weights=w) for w in ([first, second], [first], []))
    assert not compare(twice, once, IMPROVE).failed
    assert (
        compare(once, never, LENIENT).findings[0].details[0]
        == "a weight (64 x f16) is no longer read"
    )
    (finding,) = compare(once, twice, IMPROVE).findings
    assert (finding.kind, finding.details) == (
        "weights",
        ["its weights in memory take 64 B, and took 0 B", "+1 weight of 64 x f16"],
    )


def test_a_weight_that_is_renamed_or_narrower_or_resized_is_not_gone():
    old = model(MATMUL, weights=[BIAS])
    assert compare(old, model(MATMUL, weights=[(BIAS[0], "b", "f32", 8)])).figures == []
    assert not compare(old, model(MATMUL, weights=[(*BIAS[:2], "f16", 8)]), IMPROVE).failed
    assert not compare(old, model(MATMUL, weights=[(*BIAS[:3], 7)]), IMPROVE).failed


SOFT = {
    "a composite falls apart": (
        [K("softmax f32 8x64")],
        [faster(K("reduction:sum f32 8x64")), faster(K("elementwise:exp f32 8x64"))],
        ["fusion lost"],
    ),
    "attention is spelt out": (
        [ATTENTION],
        [faster(ATTENTION, name="unfused_attention f16 4x8x8x16"), faster(TRANSPOSE)],
        ["fusion lost"],
    ),
    "work moves to call time": (
        [TRANSPOSE.but(load_time=True), K("copy f32 8"), K("copy f32 8")],
        [faster(TRANSPOSE)],
        ["moved to call time"],
    ),
    "work moves into a composite": (
        [K("elementwise:sqrt f32 8", load_time=True), K("batch_norm f32 8x64")],
        [faster(K("batch_norm f32 8x64"), flops=108)],
        ["moved to call time"],
    ),
    "a sum goes": ([ADD], [], ["operand gone"]),
    "one of two residuals goes": ([ADD, ADD], [ADD], ["operand gone"]),
    "an activation goes": ([GELU], [], ["operand gone"]),
    "a norm goes": ([K("rms_norm bf16 8x64")], [], ["operand gone"]),
    "a product goes": ([K("matmul f32 8x8x8")], [], ["operand gone"]),
    "an NPU kernel goes": ([K("npu.dma i8 64", flops=0)], [], ["op count"]),
}


@pytest.mark.parametrize(("old", "new", "kind"), SOFT.values(), ids=SOFT)
def test_no_improvement_but_a_tolerance_may_pass(old, new, kind):
    old, new = model(MATMUL, *old), model(MATMUL, *new)
    found = compare(old, new, f"{IMPROVE}allow_respelling = true")
    assert (found.failed, kinds(found)) == (True, [kind])
    assert not compare(
        old, new, 'tolerance = { ops = 9, flops = 999, latency = "99%", energy = "99%" }'
    ).failed


IMPROVEMENTS = {
    "a narrower dtype": (
        [K("matmul f32 8x8x8")],
        [faster(K("quantized_matmul i8->i32 8x8x8"))],
        ["op count"],
    ),
    "a narrower dtype of one kind": (
        [K("matmul f32 8x8x8")],
        [faster(K("matmul bf16->f32 8x8x8"))],
        ["dtype"],
    ),
    "a narrower cast comes with it": (
        [K("cast i8->f32 8"), TRANSPOSE],
        [faster(K("cast f32->f16 8"))],
        ["op count"],
    ),
    "a second copy of some work goes": ([ADD, GELU, ADD, GELU], [ADD, GELU], ["op count"]),
    "a bound goes": ([K("elementwise:max f32 8")], [], ["op count"]),
    "parts become a composite": (
        [ADD, K("reduction:sum bf16 8x64")],
        [faster(K("softmax bf16 8x64"), flops=999)],
        ["fusion gained"],
    ),
    "masked attention is fused": (
        [ATTENTION.but(name="unfused_attention f16 4x8x8x16"), TRANSPOSE],
        [faster(ATTENTION, traits={"causal": "yes", "rank": "3"})],
        ["fusion gained"],
    ),
    "work is hoisted": ([ADD], [ADD.but(load_time=True)], ["moved to load time"]),
    "a product is hoisted": (
        [K("matmul f32 8x8x8")],
        [K("matmul f32 8x8x8", load_time=True)],
        ["moved to load time"],
    ),
    "a kernel is lowered": (
        [K("matmul f32 8x8x8", host="not lowered")],
        [K("npu.matmul f32 8x8x8")],
        ["op count"],
    ),
    "a bias joins its product": (
        [K("matmul f32 8x8x8"), ADD],
        [K("matmul f32 8x8x8", traits={"bias": "yes"})],
        ["op count"],
    ),
    "a bias leaves its product and pays": (
        [K("matmul f32 8x8x8", traits={"bias": "yes"})],
        [faster(K("matmul f32 8x8x8")), faster(ADD)],
        ["op count"],
    ),
    "load-time work goes": ([TRANSPOSE.but(load_time=True)], [], ["op count"]),
}


@pytest.mark.parametrize(("old", "new", "kind"), IMPROVEMENTS.values(), ids=IMPROVEMENTS)
def test_these_fail_by_default_and_pass_as_improvements(old, new, kind):
    old, new = model(MATMUL, *old), model(MATMUL, *new)
    assert compare(old, new).failed
    found = compare(old, new, IMPROVE)
    assert (set(statuses(found).values()), kinds(found)) == ({"improved"}, [kind])
