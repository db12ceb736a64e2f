"""Each limit of a data sheet takes what it should, and refuses the rest in words."""

import pytest

from pytest_npucov.graph.tensor import Quantisation, Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm, Window
from pytest_npucov.npu.placement import place
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.npu.target.loading import load_target
from pytest_npucov.support.errors import NpucovError


@pytest.fixture
def reason(net, toy_with):
    """Return the reason of the net's last kernel under rules for its kind, one for each text."""

    def ask(*texts):
        rules = "".join(f'[[kernel]]\nkind = "{net.last.work.kind}"\n{text}\n' for text in texts)
        return place(net.graph.kernels, toy_with(rules))[-1].reason

    return ask


def add_conv(net):
    """A 3x5 window with stride 1x2 and dilation 2x1, from 24 to 40 channels of a 16x20 image."""
    traits = Traits("nhwc_fhwc", (2, 1), ((2, 2), (1, 2)), quantisation=Quantisation("per-channel"))
    work = {"gemms": (Gemm(1, 160, 40, 360),), "window": Window((3, 5), (1, 2)), "traits": traits}
    image, weights = net.input(1, 16, 20, 24, dtype="i16"), net.input(40, 3, 5, 24, dtype="i8")
    weights.role = "weight"
    net.add("conv", [image, weights], Tensor((1, 16, 10, 40), "i32"), work)


@pytest.mark.parametrize(
    ("takes", "refuses", "words"),
    [
        ('layouts = "nhwc"', 'layouts = ["nchw"]', "the layout nchw, not nhwc_fhwc"),
        ('layouts = "nhwc_fhwc"', 'layouts = "nhwc_hwcf"', "the layout nhwc_hwcf, not nhwc_fhwc"),
        ("max.dilation = 2", "max.dilation = 1", "a dilation of at most 1, not 2"),
        (
            "max.dilation_width = 1",
            "max.dilation_height = 1",
            "a dilation height of at most 1, not 2",
        ),
        ('padding_modes = "same"', 'padding_modes = "valid"', "the padding mode valid, not same"),
        ("max.padding = 2", "max.padding = 0", "padding of at most 0, not 2"),
        ("max.window_height = 3", "max.window_width = 3", "a window width of at most 3, not 5"),
        ("max.window_area = 15", "max.window_area = 14", "a window area of at most 14, not 15"),
        ("max.stride_height = 1", "max.stride_width = 1", "a stride width of at most 1, not 2"),
        ("one_of.window = [3, 5]", "one_of.window = [1, 3]", "a window of 1 or 3, not 3x5"),
        (
            'one_of.stride = "1x2"',
            'one_of.stride = ["1x1", "2x2"]',
            "a stride of 1x1 or 2x2, not 1x2",
        ),
        (
            "multiple_of.input_channels = 12",
            "multiple_of.output_channels = 12",
            "a count of output channels that is a multiple of 12, not 40",
        ),
        ("max.height = 16", "max.width = 16", "an image width of at most 16, not 20"),
        ("max.images = 1", "min.images = 2", "a number of images of at least 2, not 1"),
        (
            'operand_dtypes = [["i8", "i16"], "i8"]',
            'operand_dtypes = ["i16", "i16"]',
            "operand 2 in i16, not i8",
        ),
        ('result_dtypes = "i32"', 'result_dtypes = "i8"', "the result dtype i8, not i32"),
        (
            'granularities = "per-channel"',
            'granularities = "per-tensor"',
            "the quantisation granularity per-tensor, not per-channel",
        ),
        ('variants = "plain"', 'variants = "transposed"', "the variant transposed, not plain"),
    ],
)
def test_a_limit_on_a_convolution(net, reason, takes, refuses, words):
    add_conv(net)
    assert (reason(takes), reason(refuses)) == ("", f"conv needs {words}")


def test_a_layout_that_is_not_known_meets_no_limit(net, reason):
    net.matmul(net.input(8, 8), 8)
    assert reason('layouts = "nhwc"') == "matmul needs the layout nhwc, and its own is not known"


def test_the_reduced_axes_and_their_lengths(net, reason):
    work = {"reduced": 48, "traits": Traits(axes=(-4, -3, -2))}
    net.add("reduction", [net.input(1, 6, 8, 4)], Tensor((4,), "bf16"), work)
    assert reason("axes = [-3, -2]\nmax.reduced_axis = 8") == ""
    assert reason("axes = -1") == "reduction needs the reduced axis -1, not -3"
    assert reason("max.reduced_axis = 7") == "reduction needs a reduced axis of at most 7, not 8"


def test_a_resize_by_its_scale_and_mode(net, reason):
    work = {"traits": Traits(scale=(1.5, 2.0), mode="linear")}
    net.add("interpolate", [net.input(1, 4, 4, 8)], Tensor((1, 6, 8, 8), "bf16"), work)
    assert reason('one_of.scale = [1.5, 2.0]\nresize_modes = "linear"') == ""
    assert reason("one_of.scale = [2, 4]") == "interpolate needs a scale of 2 or 4, not 1.5x2"
    assert reason('resize_modes = "nearest"').endswith("the resize mode nearest, not linear")


def test_the_reason_comes_from_the_rule_for_the_kernels_own_variant(net, reason):
    work = {"window": Window((9, 9), (1, 1)), "traits": Traits(variant="average")}
    net.add("pool", [net.input(1, 9, 9, 8)], Tensor((1, 1, 1, 8), "bf16"), work)
    found = reason('variants = "max"', 'variants = "average"\nmax.window = 8')
    assert found == "pool needs a window of at most 8, not 9"


def test_static_shapes(net, reason):
    net.add("relu", [net.input(None, 8)], Tensor((None, 8), "bf16"), {"uncosted": "dynamic"})
    assert reason("static_shapes = true") == "relu needs static shapes, not ?x8xbf16"


def test_weights_are_constant_also_when_they_are_dequantised_in_each_call(net, toy_with):
    stored = net.input(8, 8, dtype="i4", role="weight")
    expanded = net.add("dequantize", [stored], Tensor((8, 8), "bf16"))
    net.matmul(net.input(8, 8), 8)
    like = net.last
    for operand in (expanded, net.input(8, 8), net.input(8, 8, role="state")):
        net.matmul(net.input(8, 8), 8)
        net.last.work, net.last.inputs = like.work, (like.inputs[0], operand)
    target = toy_with('[[kernel]]\nkind = "matmul"\nconstant_weights = true')
    placed = place(net.graph.kernels[1:], target)
    assert [entry.on_npu for entry in placed] == [True, True, False, False]
    assert "needs constant weights" in placed[-1].reason


@pytest.mark.parametrize(("step", "allowed"), [("add", True), ("exp", False)])
def test_epilogues_limit_both_real_and_assumed_fusion(net, toy_with, step, allowed):
    target = toy_with('[[kernel]]\nkind = "matmul"\nepilogues = ["relu", "add"]')
    net.map("elementwise", step, net.matmul(net.input(8, 8), 8))
    assert simulate(net.graph, target).launches == (1 if allowed else 2)
    net.dispatch(2)
    refused = "matmul cannot be followed by elementwise in its dispatch"
    assert place(net.graph.kernels, target)[0].reason == ("" if allowed else refused)


def target_with_predicate(folder, body):
    (folder / "limits.py").write_text(f"def check(kernel):\n    {body}\n")
    (folder / "npu.toml").write_text('[[kernel]]\nkind = "matmul"\npredicate = "limits.py:check"')
    return load_target("npu.toml", folder)


def test_a_predicate_is_asked_about_each_kernel_and_is_in_the_fingerprint(net, tmp_path):
    net.matmul(net.matmul(net.input(8, 8), 8, layer="body"), 8, layer="head")
    net.last.work = net.graph.kernels[0].work
    target = target_with_predicate(tmp_path, 'return "no room" if kernel.layer == "head" else None')
    reasons = [entry.reason for entry in place(net.graph.kernels, target)]
    assert reasons == ["", "matmul is refused by the target's predicate: no room"]
    assert target.fingerprint != target_with_predicate(tmp_path, "return None").fingerprint


@pytest.mark.parametrize(
    ("body", "message"),
    [("return False", "is False"), ("return 1 / 0", r"limits\.py:2: .*ZeroDivisionError")],
)
def test_a_faulty_predicate_is_named(net, tmp_path, body, message):
    net.matmul(net.input(8, 8), 8)
    with pytest.raises(NpucovError, match=message):
        place(net.graph.kernels, target_with_predicate(tmp_path, body))
