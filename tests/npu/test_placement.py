from dataclasses import replace

import pytest

from pytest_npucov import load_model
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Gemm, Window
from pytest_npucov.npu.judge import Judge
from pytest_npucov.npu.placement import place

SOFTMAX = "reduce_max sub exp sum div"


def rule(kind, text=""):
    return f'[[kernel]]\nkind = "{kind}"\n{text}\n'


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        (rule("matmul"), ""),
        (rule("conv"), "the target has no matmul kernel"),
        (
            rule("matmul", 'dtypes = ["f8E4M3FN", "bf16"]'),
            "matmul needs bf16 or f8E4M3FN inputs, not f32",
        ),
        (rule("matmul", 'accumulators = "i32"'), "matmul needs to accumulate in i32, not f32"),
        (rule("matmul", "max.k = 24"), ""),
        (rule("matmul", "max.k = 23"), "matmul needs k of at most 23, not 24"),
        (rule("matmul", "min.m = 17"), "matmul needs m of at least 17, not 16"),
        (rule("matmul", "multiple_of.n = 16"), "matmul needs n that is a multiple of 16, not 40"),
        (
            rule("matmul", "max.elements = 900"),
            "matmul needs a tensor size of at most 900, not 960",
        ),
        (rule("matmul", "max.k = 8") + rule("matmul", "max.m = 16"), ""),
        (
            rule("matmul", 'dtypes = "i8"') + rule("matmul", "max.m = 8"),
            "matmul needs m of at most 8, not 16",
        ),
    ],
)
def test_a_fallback_has_its_reason_in_words(net, target_of, rules, reason):
    net.matmul(net.input(16, 24, dtype="f32"), 40)
    (placed,) = place(net.graph.kernels, target_of(rules))
    assert (placed.on_npu, placed.supported, placed.reason) == (not reason, not reason, reason)


def test_both_matrix_operands_need_a_supported_dtype(net, toy):
    net.matmul(net.input(8, 8), 8, weights="i8")
    assert place(net.graph.kernels, toy)[0].reason == "matmul needs bf16 inputs, not i8"


def test_unit_dimensions_do_not_count_towards_the_rank(net, target_of):
    net.map("elementwise", "add", net.input(1, 4, 1, 4))
    net.map("elementwise", "add", net.input(2, 4, 4))
    placed = place(net.graph.kernels, target_of(rule("elementwise", "max.rank = 2")))
    assert [entry.on_npu for entry in placed] == [True, False]


def test_an_unknown_size_does_not_meet_a_limit(net, target_of):
    x = net.input(None, 8)
    net.add("matmul", [x, x], x.tensor, {"uncosted": "m is dynamic"})
    assert place(net.graph.kernels, target_of(rule("matmul")))[0].on_npu
    (placed,) = place(net.graph.kernels, target_of(rule("matmul", "max.m = 64")))
    assert placed.reason == "matmul has sizes that are not known"


def test_the_default_target_leaves_a_large_window_on_the_host(net, built_in):
    x, w = net.input(1, 3, 14, 14), net.input(8, 3, 7, 7)
    work = {"gemms": (Gemm(1, 64, 8, 147),), "window": Window((7, 7), (1, 1))}
    net.add("conv", [x, w], Tensor((1, 8, 8, 8), "bf16"), work)
    assert (
        place(net.graph.kernels, built_in("default"))[0].reason
        == "conv needs a window of at most 5, not 7"
    )


@pytest.mark.parametrize("form", ["one op", "composite"])
@pytest.mark.parametrize(
    ("rules", "on_npu", "by_parts", "words"),
    [
        (rule("softmax"), True, False, ""),
        (rule("elementwise") + rule("reduction"), True, True, "as its parts"),
        (rule("elementwise"), False, False, "of its parts, the target has no reduction kernel"),
        (
            rule("elementwise", 'steps = ["sub", "div"]') + rule("reduction"),
            False,
            False,
            "cannot do exp",
        ),
    ],
)
def test_a_softmax_is_taken_whole_or_as_its_parts(
    net, target_of, form, rules, on_npu, by_parts, words
):
    x = net.input(4, 16)
    if form == "one op":
        net.map("softmax", SOFTMAX, x)
    else:
        for step in SOFTMAX.split():
            x = net.map("reduction" if step in ("reduce_max", "sum") else "elementwise", step, x)
        net.compose("softmax", 5)
    (placed,) = place(net.graph.kernels, target_of(rules))
    assert (placed.on_npu, placed.by_parts) == (on_npu, by_parts)
    assert words in placed.reason


def test_a_composite_is_judged_by_the_operands_of_its_gemm(net, target_of):
    quantised = net.add("quantize", [net.input(8, 8, dtype="f32")], Tensor((8, 8), "i8"))
    net.matmul(quantised, 8)
    net.compose("dynamic_int8_matmul", 2)
    assert place(net.graph.kernels, target_of(rule("dynamic_int8_matmul", 'dtypes = "i8"')))[
        0
    ].on_npu


def test_with_npu_ops_in_the_dump_the_compiler_decides(net, toy):
    for dtype in ("bf16", "f32"):
        net.matmul(net.input(8, 8, dtype=dtype), 8, lowered=True)
        net.matmul(net.input(8, 8, dtype=dtype), 8)
    assert [(p.on_npu, p.supported, p.reason) for p in place(net.graph.kernels, toy)] == [
        (True, True, ""),
        (False, True, "not lowered, although the target could take it"),
        (True, False, "lowered, although matmul needs bf16 inputs, not f32"),
        (False, False, "not lowered, and matmul needs bf16 inputs, not f32"),
    ]


def test_a_long_list_of_dtypes_is_not_recited(net, built_in):
    net.map("elementwise", "add", net.input(8, dtype="i64"))
    assert (
        place(net.graph.kernels, built_in("default"))[0].reason
        == "elementwise does not take i64 inputs"
    )


def test_a_reason_that_a_composite_shares_with_its_part_is_given_once(repository):
    model = load_model(repository / "tests/npu/data/vela/with_fallbacks.tosa.mlir.xz")
    composite = next(kernel for kernel in model.graph().kernels if kernel.parts)
    whole = replace(composite, parts=(replace(composite, parts=()),))
    assert Judge([]).support(whole).reason == f"the target has no {whole.work.kind} kernel"
