"""In a square, a row and a column have the same sizes, so a wrong broadcast changes no shape."""

import pytest

from tests.fixtures.dumps import Guarded
from tests.fixtures.programs import ANYTHING, failures

OTHER_DATA = "kernels that get other data"
ROW, COLUMN, SQUARE, WIDE = "1x8", "8x1", "8x8", "8x16"


def tensor(shape):
    return f"tensor<{shape}xf32>"


def vtensor(shape):
    return f"!torch.vtensor<[{shape.replace('x', ',')}],f32>"


def in_torch(seen):
    return f"""func.func @main(%m: {vtensor(SQUARE)}, %v: {vtensor("8")}) -> {vtensor(SQUARE)} {{
      %axis = torch.constant.int {int(seen == COLUMN)}
      %s = torch.aten.unsqueeze %v, %axis : {vtensor("8")}, !torch.int -> {vtensor(seen)}
      %y = torch.aten.mul.Tensor %m, %s : {vtensor(SQUARE)}, {vtensor(seen)} -> {vtensor(SQUARE)}
      return %y : {vtensor(SQUARE)}
    }}"""


def in_onnx(seen):
    return f"""func.func @main(%m: {tensor(SQUARE)}, %v: {tensor("8")}) -> {tensor(SQUARE)} {{
      %axis = onnx.Constant dense<{int(seen == COLUMN)}> : tensor<1xi64>
      %s = "onnx.Unsqueeze"(%v, %axis) : ({tensor("8")}, tensor<1xi64>) -> {tensor(seen)}
      %y = "onnx.Mul"(%m, %s) : ({tensor(SQUARE)}, {tensor(seen)}) -> {tensor(SQUARE)}
      return %y : {tensor(SQUARE)}
    }}"""


def spread(name, seen, *, by_axis=False):
    if by_axis:
        return f"""{name} = stablehlo.broadcast_in_dim %v, dims = [{int(seen == ROW)}]
            : ({tensor("8")}) -> {tensor(SQUARE)}"""
    return f"""{name}_seen = stablehlo.reshape %v : ({tensor("8")}) -> {tensor(seen)}
      {name} = stablehlo.broadcast_in_dim {name}_seen, dims = [0, 1]
          : ({tensor(seen)}) -> {tensor(SQUARE)}"""


def stablehlo(*lines, result=SQUARE):
    head = f"func.func @main(%m: {tensor(SQUARE)}, %v: {tensor('8')}) -> {tensor(result)} {{"
    return "\n".join([head, *lines, f"return %y : {tensor(result)}", "}"])


def in_stablehlo(seen, *, by_axis=False):
    product = f"%y = stablehlo.multiply %m, %s : {tensor(SQUARE)}"
    return stablehlo(spread("%s", seen, by_axis=by_axis), product)


@pytest.mark.parametrize(
    ("level", "written"), [("torch", in_torch), ("onnx", in_onnx), ("stablehlo", in_stablehlo)]
)
def test_a_row_in_the_place_of_a_column_fails_under_any_policy(tmp_path, level, written):
    found = Guarded(tmp_path, written(COLUMN), ANYTHING, level).against(written(ROW))
    assert failures(found) == {OTHER_DATA}
    (finding,) = found.findings
    assert "mul f32 8x8 gets an operand that is broadcast along another axis" in finding.details[0]


def test_the_axis_counts_however_the_broadcast_is_written(tmp_path):
    guarded = Guarded(tmp_path, in_stablehlo(COLUMN), ANYTHING, "stablehlo")
    assert OTHER_DATA not in failures(guarded.against(in_stablehlo(COLUMN, by_axis=True)))
    assert OTHER_DATA in failures(guarded.against(in_stablehlo(ROW, by_axis=True)))


def test_a_broadcast_does_not_repeat_one_along_another_axis(tmp_path):
    def joined(first, *broadcasts):
        types = f"({tensor(SQUARE)}, {tensor(SQUARE)}) -> {tensor(WIDE)}"
        concat = f"%y = stablehlo.concatenate {first}, %b, dim = 1 : {types}"
        return stablehlo(*broadcasts, spread("%b", ROW), concat, result=WIDE)

    def failures_without(first):
        guarded = Guarded(tmp_path, joined("%a", spread("%a", first)), ANYTHING, "stablehlo")
        return failures(guarded.against(joined("%b")))

    assert failures_without(COLUMN) == {OTHER_DATA}
    assert failures_without(ROW) == set()


def test_a_transpose_that_moves_past_a_kernel_turns_its_broadcast(tmp_path):
    turn = f"stablehlo.transpose {{}}, dims = [1, 0] : ({tensor(SQUARE)}) -> {tensor(SQUARE)}"
    scale = f"stablehlo.multiply {{}}, %s : {tensor(SQUARE)}"
    end = f"%y = stablehlo.tanh %b : {tensor(SQUARE)}"
    old = stablehlo(
        spread("%s", COLUMN), f"%a = {scale.format('%m')}", f"%b = {turn.format('%a')}", end
    )
    new = stablehlo(
        spread("%s", ROW), f"%a = {turn.format('%m')}", f"%b = {scale.format('%a')}", end
    )
    assert not Guarded(tmp_path, old, ANYTHING, "stablehlo").against(new).failed


def two_steps(first, second, reads):
    """`m * first`, and `reads * second`. The result is their sum."""
    return stablehlo(
        spread("%s", first),
        spread("%t", second),
        f"%a = stablehlo.multiply %m, %s : {tensor(SQUARE)}",
        f"%b = stablehlo.multiply {reads}, %t : {tensor(SQUARE)}",
        f"%y = stablehlo.add %a, %b : {tensor(SQUARE)}",
    )


@pytest.mark.parametrize(("reads", "expected"), [("%m", set()), ("%a", {OTHER_DATA})])
def test_two_kernels_may_swap_their_broadcasts_only_if_they_read_the_same(
    tmp_path, reads, expected
):
    guarded = Guarded(tmp_path, two_steps(ROW, COLUMN, reads), ANYTHING, "stablehlo")
    assert failures(guarded.against(two_steps(COLUMN, ROW, reads))) == expected


@pytest.mark.parametrize("way", [1, -1])
def test_a_broadcast_may_be_spelt_as_a_concat(tmp_path, way):
    parts, types = ", ".join(["%column"] * 8), ", ".join([tensor(COLUMN)] * 8)
    joined = f"""%column = stablehlo.reshape %v : ({tensor("8")}) -> {tensor(COLUMN)}
      %s = stablehlo.concatenate {parts}, dim = 1 : ({types}) -> {tensor(SQUARE)}"""
    rest = spread("%t", ROW), f"%y = stablehlo.multiply %s, %t : {tensor(SQUARE)}"
    old, new = [stablehlo(first, *rest) for first in (spread("%s", COLUMN), joined)][::way]
    assert OTHER_DATA not in failures(Guarded(tmp_path, old, ANYTHING, "stablehlo").against(new))
