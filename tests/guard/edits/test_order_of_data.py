"""With square tensors, other data can reach a kernel although every kernel and shape stays."""

import pytest

from tests.fixtures.dumps import Guarded
from tests.fixtures.programs import (
    ANYTHING,
    LENIENT,
    Op,
    after,
    changed,
    compare,
    failures,
    without,
)

OTHER_DATA = "kernels that get other data"
SCORES = [
    Op("q", "matmul", "x w:weight", "q"),
    Op("k", "matmul", "y w:weight", "k"),
    Op("kt", "transpose", "k", ""),
    Op("s", "matmul", "q kt", "", spelt="torch.aten.mm"),
    Op("p", "softmax", "s", ""),
]
GATE = """
func.func @main(%x: tensor<4x16xf32>) -> tensor<4x8xf32> {
  %a = stablehlo.slice %x [0:4, 0:8] : (tensor<4x16xf32>) -> tensor<4x8xf32>
  %b = stablehlo.slice %x [0:4, 8:16] : (tensor<4x16xf32>) -> tensor<4x8xf32>
  %g = stablehlo.tanh %b : tensor<4x8xf32>
  %y = stablehlo.multiply %a, %g : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
"""


def details(diagnosis):
    return " ".join(line for finding in diagnosis.findings for line in finding.details)


def test_a_product_whose_operands_change_places_fails_under_any_policy():
    swapped = changed(changed(SCORES, "kt", inputs="q"), "s", inputs="k kt")
    diagnosis = compare(SCORES, swapped, ANYTHING)
    assert failures(diagnosis) == {OTHER_DATA}
    assert "has its operands the other way round" in details(diagnosis)


def test_they_may_change_places_if_the_result_is_transposed():
    swapped = changed(changed(SCORES, "kt", inputs="q"), "s", inputs="k kt")
    assert not compare(SCORES, after(swapped, "s", "transpose"), ANYTHING).failed


@pytest.mark.parametrize(("way", "said"), [(1, "no longer gets"), (-1, "now gets")])
def test_the_one_transpose_before_an_exported_product_may_not_come_or_go(way, said):
    diagnosis = compare(*[SCORES, without(SCORES, "kt")][::way], ANYTHING)
    assert failures(diagnosis) == {OTHER_DATA}
    assert f"{said} matmul bf16 16x16x16 transposed" in details(diagnosis)


def test_it_may_go_where_the_product_can_take_it_in():
    old = changed(SCORES, "s", spelt="linalg.generic")
    assert not compare(old, without(old, "kt"), LENIENT).failed


def test_two_that_cancel_around_an_activation_may_go():
    old = after(SCORES, "kt", "tanh(a)")
    old = after(old, old[3].name, "transpose")
    assert not compare(old, without(without(old, old[4].name), "kt"), LENIENT).failed


def test_slices_that_change_places_fail_under_any_policy(tmp_path):
    swapped = GATE.replace("tanh %b", "tanh %a").replace("multiply %a", "multiply %b")
    diagnosis = Guarded(tmp_path, GATE, ANYTHING).against(swapped)
    assert failures(diagnosis) == {OTHER_DATA}
    assert "now gets another part of input f32 4x16" in details(diagnosis)


def test_slices_may_be_made_in_another_order(tmp_path):
    lines = GATE.splitlines()
    lines[2], lines[3] = lines[3], lines[2]
    assert not Guarded(tmp_path, GATE).against("\n".join(lines)).figures


SPLIT = """
!t = !torch.vtensor<[4,8],f32>
func.func @main(%x: !torch.vtensor<[4,16],f32>) -> !torch.vtensor<[4,16],f32> {
  %int1 = torch.constant.int 1
  %int8 = torch.constant.int 8
  %s = torch.aten.split.Tensor %x, %int8, %int1 : !torch.vtensor<[4,16],f32>, !torch.int, !torch.int -> !torch.list<vtensor>
  %p:2 = torch.prim.ListUnpack %s : !torch.list<vtensor> -> !t, !t
  %a = torch.aten.tanh %p#0 : !t -> !t
  %b = torch.aten.exp %p#1 : !t -> !t
  %l = torch.prim.ListConstruct %a, %b : (!t, !t) -> !torch.list<vtensor>
  %y = torch.aten.cat %l, %int1 : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[4,16],f32>
  return %y : !torch.vtensor<[4,16],f32>
}
"""


@pytest.mark.parametrize(
    "new",
    [
        SPLIT.replace("tanh %p#0", "tanh %p#1").replace("exp %p#1", "exp %p#0"),
        SPLIT.replace("ListConstruct %a, %b", "ListConstruct %b, %a"),
    ],
    ids=["split", "concat"],
)
def test_the_results_of_a_split_and_the_inputs_of_a_concat_keep_their_places(tmp_path, new):
    assert failures(Guarded(tmp_path, SPLIT, ANYTHING).against(new)) == {OTHER_DATA}


def test_a_cast_does_not_hide_the_transpose_before_it():
    old = after(SCORES, "kt", "copy")
    assert failures(compare(old, without(old, "kt"), ANYTHING)) == {OTHER_DATA}


def test_the_transpose_may_go_if_its_source_is_written_otherwise():
    new = changed(without(SCORES, "kt"), "k", spelt="test.transposed_matmul")
    assert not compare(SCORES, new, ANYTHING).failed


def judged(tmp_path, old, new):
    return Guarded(tmp_path, old, ANYTHING, "stablehlo").against(new)


def shuffled(groups, each, rest="8"):
    split, turned = f"tensor<{groups}x{each}x{rest}xf32>", f"tensor<{each}x{groups}x{rest}xf32>"
    order = [1, 0, *range(2, 3 + rest.count("x"))]
    return f"""func.func @main(%x: tensor<12x8xf32>) -> tensor<12x8xf32> {{
      %a = stablehlo.reshape %x : (tensor<12x8xf32>) -> {split}
      %b = stablehlo.transpose %a, dims = {order} : ({split}) -> {turned}
      %c = stablehlo.reshape %b : ({turned}) -> tensor<12x8xf32>
      %y = stablehlo.tanh %c : tensor<12x8xf32>
      return %y : tensor<12x8xf32>
    }}"""


def test_a_shuffle_of_other_groups_gives_other_data(tmp_path):
    found = judged(tmp_path, shuffled(2, 6), shuffled(6, 2))
    assert failures(found) == {OTHER_DATA}
    assert "transpose f32 6x2x8 is now transpose f32 2x6x8" in details(found)
    assert not judged(tmp_path, shuffled(2, 6), shuffled(2, 6, "2x4")).failed
    assert not judged(tmp_path, shuffled(2, 6, "2x4"), shuffled(2, 6)).failed


def test_a_transpose_may_have_other_axes_if_its_reader_has_another_shape_too(tmp_path):
    def turned(shape, order):
        return f"""func.func @main(%x: tensor<2x3x5xf32>) -> tensor<f32> {{
          %zero = stablehlo.constant dense<0.0> : tensor<f32>
          %t = stablehlo.transpose %x, dims = {order} : (tensor<2x3x5xf32>) -> {shape}
          %y = stablehlo.reduce(%t init: %zero) applies stablehlo.add across dimensions = [0, 1, 2]
              : ({shape}, tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }}"""

    sides = turned("tensor<3x2x5xf32>", [1, 0, 2]), turned("tensor<5x2x3xf32>", [2, 0, 1])
    assert OTHER_DATA not in failures(judged(tmp_path, *sides))


def summed(cut=""):
    """The sum of the tanh of 16 values, or of the 8 that a slice before or after it leaves."""
    whole, half = "tensor<16xf32>", "tensor<8xf32>"
    lines = {
        "": f"%b = stablehlo.tanh %x : {whole}",
        "before": f"""%a = stablehlo.slice %x [0:8] : ({whole}) -> {half}
            %b = stablehlo.tanh %a : {half}""",
        "after": f"""%a = stablehlo.tanh %x : {whole}
            %b = stablehlo.slice %a [0:8] : ({whole}) -> {half}""",
    }
    return f"""func.func @main(%x: {whole}) -> tensor<f32> {{
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      {lines[cut]}
      %y = stablehlo.reduce(%b init: %zero) applies stablehlo.add across dimensions = [0]
          : ({half if cut else whole}, tensor<f32>) -> tensor<f32>
      return %y : tensor<f32>
    }}"""


def test_a_new_slice_that_leaves_data_out_is_a_loss_and_an_earlier_one_is_not(tmp_path):
    found = judged(tmp_path, summed(), summed("before"))
    assert OTHER_DATA in failures(found)
    assert "tanh f32 8 gets only a slice of what elementwise:tanh f32 16 got" in details(found)
    assert OTHER_DATA not in failures(judged(tmp_path, summed("after"), summed("before")))


@pytest.mark.parametrize(("way", "said"), [(1, "now"), (-1, "no longer")])
def test_a_result_may_not_gain_or_lose_a_transpose(tmp_path, way, said):
    plain = """func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
      %y = stablehlo.tanh %x : tensor<4x8xf32>
      return %y : tensor<4x8xf32>
    }"""
    turned = plain.replace("-> tensor<4x8", "-> tensor<8x4").replace(
        "return %y : tensor<4x8xf32>",
        """%t = stablehlo.transpose %y, dims = [1, 0] : (tensor<4x8xf32>) -> tensor<8x4xf32>
        return %t : tensor<8x4xf32>""",
    )
    found = judged(tmp_path, *[plain, turned][::way])
    assert failures(found) == {OTHER_DATA}
    assert f"result 0 is {said} elementwise:tanh f32 4x8 transposed" in details(found)


def residual(skip, move):
    whole, half = "tensor<8x8xf32>", "tensor<4x8xf32>"
    moves = {
        "transpose": f"%m = stablehlo.transpose %x, dims = [1, 0] : ({whole}) -> {whole}",
        "roll": f"""%a = stablehlo.slice %x [0:4, 0:8] : ({whole}) -> {half}
          %b = stablehlo.slice %x [4:8, 0:8] : ({whole}) -> {half}
          %m = stablehlo.concatenate %b, %a, dim = 0 : ({half}, {half}) -> {whole}""",
    }
    return f"""func.func @main(%x: {whole}) -> {whole} {{
      {moves[move]}
      %t = stablehlo.tanh %m : {whole}
      %y = stablehlo.add {skip}, %t : {whole}
      return %y : {whole}
    }}"""


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("move", ["transpose", "roll"])
def test_a_residual_may_not_take_the_rearranged_tensor_for_its_own(tmp_path, move, way):
    found = judged(tmp_path, *[residual("%x", move), residual("%m", move)][::way])
    assert failures(found) == {OTHER_DATA}
    assert "now, which gives it the same data in another order" in details(found)


@pytest.mark.parametrize("way", [1, -1])
def test_a_kernel_may_read_a_copy_for_its_source(tmp_path, way):
    text = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %m = linalg.copy ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
      %t = stablehlo.tanh %m : tensor<8xf32>
      %y = stablehlo.add SKIP, %t : tensor<8xf32>
      return %y : tensor<8xf32>
    }"""
    found = judged(tmp_path, *[text.replace("SKIP", skip) for skip in ("%x", "%m")][::way])
    assert not found.failed
    assert "elementwise:add f32 8 reads" in details(found)


def test_a_kernel_may_change_places_with_a_transpose(tmp_path):
    def ordered(first, second):
        ops = {
            "tanh": "stablehlo.tanh {} : tensor<8x8xf32>",
            "turn": "stablehlo.transpose {}, dims = [1, 0] : (tensor<8x8xf32>) -> tensor<8x8xf32>",
        }
        return f"""func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {{
          %a = {ops[first].format("%x")}
          %b = {ops[second].format("%a")}
          %y = stablehlo.add %b, %x : tensor<8x8xf32>
          return %y : tensor<8x8xf32>
        }}"""

    assert not judged(tmp_path, ordered("tanh", "turn"), ordered("turn", "tanh")).failed
