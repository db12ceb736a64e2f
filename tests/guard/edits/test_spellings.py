"""Another spelling of a function passes when lenient, and another function does not."""

from itertools import permutations

import pytest

from pytest_npucov import load_model
from pytest_npucov.api.model import manifest_of
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.policy import Policy
from tests.fixtures.manifests import policy_of
from tests.fixtures.programs import ANYTHING, LENIENT

T = "!torch.vtensor<[4,8,16],f32>"
PLAIN = "relu silu sigmoid hardswish hardsigmoid mish relu6 exp neg selu log_sigmoid erf".split()
AXIS = f"%h, %two, %none : {T}, !torch.int, !torch.none -> {T}"
FUNCTIONS = {name: f"%y = torch.aten.{name} %h : {T} -> {T}" for name in PLAIN} | {
    "gelu": f"%y = torch.aten.gelu %h, %exact : {T}, !torch.str -> {T}",
    "softmax": f"%y = torch.aten.softmax.int {AXIS}",
    "log_softmax": f"%y = torch.aten.log_softmax.int {AXIS}",
    "cumsum": f"%y = torch.aten.cumsum {AXIS}",
    "layer_norm": f"""%y = torch.aten.layer_norm %h, %last, %none, %none, %half, %no : {T},
        !torch.list<int>, !torch.none, !torch.none, !torch.float, !torch.bool -> {T}""",
    "rms_norm": f"""%y = torch.aten.rms_norm %h, %last, %none, %half : {T},
        !torch.list<int>, !torch.none, !torch.float -> {T}""",
    "group_norm": f"""%y = torch.aten.group_norm %h, %two, %none, %none, %half, %no : {T},
        !torch.int, !torch.none, !torch.none, !torch.float, !torch.bool -> {T}""",
}
GELU_BY_ERF = f"""
    %a = torch.aten.mul.Scalar %h, %half : {T}, !torch.float -> {T}
    %b = torch.aten.mul.Scalar %h, %root : {T}, !torch.float -> {T}
    %c = torch.aten.erf %b : {T} -> {T}
    %d = torch.aten.add.Scalar %c, %one, %one : {T}, !torch.int, !torch.int -> {T}
    %y = torch.aten.mul.Tensor %a, %d : {T}, {T} -> {T}"""


def exported(body):
    return f"""func.func @main(%x: {T}, %m: !torch.vtensor<[16,16],f32>) -> {T} {{
    %exact = torch.constant.str "none"
    %one = torch.constant.int 1
    %two = torch.constant.int 2
    %width = torch.constant.int 16
    %last = torch.prim.ListConstruct %width : (!torch.int) -> !torch.list<int>
    %none = torch.constant.none
    %half = torch.constant.float 5.000000e-01
    %root = torch.constant.float 7.071070e-01
    %no = torch.constant.bool false
    %h = torch.aten.matmul %x, %m : {T}, !torch.vtensor<[16,16],f32> -> {T}
    {body}
    return %y : {T}
    }}"""


@pytest.fixture
def stored(tmp_path_factory):
    def store(source, later=""):
        folder = tmp_path_factory.mktemp("build")
        (folder / "model.torch.mlir").write_text(source)
        if later:
            (folder / "model.1.input.mlir").write_text(later)
        return baselines_of(manifest_of(load_model(folder)), Policy())

    return store


def passes(old, new, settings=LENIENT):
    return not diagnose(old, new, policy_of(settings)).failed


def test_no_function_may_take_the_place_of_another(stored):
    builds = {name: stored(exported(body)) for name, body in FUNCTIONS.items()}
    pairs = permutations(builds, 2)
    assert [pair for pair in pairs if passes(*map(builds.get, pair))] == []


def test_a_gelu_that_is_spelt_out_loses_no_arithmetic(stored, mlp):
    old, new = (stored(exported(body), mlp()) for body in (FUNCTIONS["gelu"], GELU_BY_ERF))
    assert passes(old, new)
    assert passes(new, old)
    assert not passes(old, stored(exported(FUNCTIONS["erf"]), mlp()), ANYTHING)


def test_a_function_may_be_written_in_steps_that_no_pattern_knows(stored, mlp):
    """`sigmoid(x)` is also `exp(x) / (exp(x) + 1)`."""
    steps = f"""%e = torch.aten.exp %h : {T} -> {T}
    %d = torch.aten.add.Scalar %e, %one, %one : {T}, !torch.int, !torch.int -> {T}
    %y = torch.aten.div.Tensor %e, %d : {T}, {T} -> {T}"""
    old, new = (stored(exported(body), mlp()) for body in (FUNCTIONS["sigmoid"], steps))
    assert passes(old, new)
    assert passes(new, old)


def convolution(by_hand):
    image, padded = (f"!torch.vtensor<[1,4,{side},{side}],f32>" for side in (8, 10))
    weight, sizes = "!torch.vtensor<[4,4,3,3],f32>", "!torch.list<int>"
    pad = f"""%p = torch.aten.constant_pad_nd %x, %all, %zero : {image}, {sizes}, !torch.int
        -> {padded}"""
    operands, read = ("%p, %w, %none, %ones, %zeros", padded)
    if not by_hand:
        pad, operands, read = "", "%x, %w, %none, %ones, %ones", image
    pair = f"(!torch.int, !torch.int) -> {sizes}"
    return f"""func.func @main(%x: {image}, %w: {weight}) -> {image} {{
    %none = torch.constant.none
    %zero = torch.constant.int 0
    %one = torch.constant.int 1
    %zeros = torch.prim.ListConstruct %zero, %zero : {pair}
    %ones = torch.prim.ListConstruct %one, %one : {pair}
    %all = torch.prim.ListConstruct %one, %one, %one, %one : (!torch.int, !torch.int, {pair[1:]}
    {pad}
    %y = torch.aten.conv2d {operands}, %ones, %one : {read}, {weight}, !torch.none, {sizes},
        {sizes}, {sizes}, !torch.int -> {image}
    return %y : {image}
    }}"""


def test_padding_by_hand_matters_only_at_a_level_that_decides(stored, mlp):
    assert passes(stored(convolution(False), mlp()), stored(convolution(True), mlp()))
    assert not passes(stored(convolution(True)), stored(convolution(False)))


def stacked(shape, offsets, sizes):
    whole = f"tensor<{shape}xf32>"
    strides = ", ".join("1" * len(sizes.split()))
    return f"""func.func @main(%x: tensor<8x16xf32>) -> {whole} {{
    %e = tensor.empty() : {whole}
    %y = tensor.insert_slice %x into %e[{offsets}] [{sizes}] [{strides}] : tensor<8x16xf32> into {whole}
    return %y : {whole}
    }}"""


def test_offsets_are_compared_only_in_tensors_of_one_rank(stored):
    old = stored(stacked("8x4x16", "0, 1, 0", "8, 1, 16"))
    assert passes(old, stored(stacked("8x64", "0, 16", "8, 16")))
    assert not passes(old, stored(stacked("8x4x16", "0, 2, 0", "8, 1, 16")))


def position(order, as_one_op):
    rows, best, where = "tensor<4x8xf32>", "tensor<4xf32>", "tensor<4xi64>"
    operands = f"ins(%x : {rows}) outs(%b, %w : {best}, {where})"
    op = f"""iree_linalg_ext.arg_compare dimension(1) {operands} {{
    ^bb0(%new: f32, %old: f32):
      %c = arith.cmpf {order}, %new, %old : f32
      iree_linalg_ext.yield %c : i1"""
    if not as_one_op:
        op = f"""linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
          affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}}
          {operands} {{
    ^bb0(%new: f32, %old: f32, %at: i64):
      %j = linalg.index 1 : index
      %k = arith.index_cast %j : index to i64
      %m = arith.minimumf %new, %old : f32
      %c = arith.cmpf {order}, %new, %old : f32
      %s = arith.select %c, %k, %at : i64
      linalg.yield %m, %s : f32, i64"""
    return f"""func.func @main(%x: {rows}) -> {where} {{
    %b = tensor.empty() : {best}
    %w = tensor.empty() : {where}
    %r:2 = {op}
    }} -> {best}, {where}
    return %r#1 : {where}
    }}"""


def test_an_argmin_may_become_one_op_but_no_argmax(stored):
    old = stored(position("olt", as_one_op=False))
    assert passes(old, stored(position("olt", as_one_op=True)), ANYTHING)
    assert not passes(old, stored(position("ogt", as_one_op=True)), ANYTHING)


def test_other_arithmetic_on_indices_is_a_respelling(stored):
    def halved(more):
        return f"""func.func @main(%x: tensor<4xf32>) -> tensor<8xf32> {{
        %two = arith.constant 2 : index
        %e = tensor.empty() : tensor<8xf32>
        %y = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
            outs(%e : tensor<8xf32>) {{
        ^bb0(%out: f32):
          %i = linalg.index 0 : index
          %j = arith.divui %i, %two : index
          {more and "%k = arith.minui %j, %two : index"}
          %v = tensor.extract %x[{"%k" if more else "%j"}] : tensor<4xf32>
          linalg.yield %v : f32
        }} -> tensor<8xf32>
        return %y : tensor<8xf32>
        }}"""

    found = diagnose(stored(halved("")), stored(halved("clamped")), Policy())
    assert (found.failed, found.is_respelling) == (True, True)
