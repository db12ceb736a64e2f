"""Kernels that go, where the words of the arithmetic alone could not tell whether that is a loss."""

import pytest
from msgspec.structs import replace

from pytest_npucov.graph.stored.flattening import flatten
from pytest_npucov.graph.stored.nodes import RESULT, constants_of
from pytest_npucov.guard.edits.comparing import compare_graphs
from pytest_npucov.guard.edits.edit import Gravity
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module
from tests.fixtures.dumps import Guarded
from tests.fixtures.programs import ANYTHING, failures

GONE = "arithmetic or operands that are gone"
MAPS = "tensor<1x3x8x8xf32>"
PEAKS = f"""func.func @main(%x: {MAPS}) -> {MAPS} {{
  %one = onnx.Constant dense<1> : tensor<i64>
  %heat = "onnx.Sigmoid"(%x) : ({MAPS}) -> {MAPS}
  %top = "onnx.MaxPoolSingleOut"(%heat) {{kernel_shape = [3, 3], pads = [1, 1, 1, 1]}}
      : ({MAPS}) -> {MAPS}
  %is = "onnx.Equal"(%top, %heat) : ({MAPS}, {MAPS}) -> tensor<1x3x8x8xi1>
  %mask = "onnx.Cast"(%is) {{to = f32}} : (tensor<1x3x8x8xi1>) -> {MAPS}
  %peaks = "onnx.Mul"(%heat, %mask) : ({MAPS}, {MAPS}) -> {MAPS}
  %mean = "onnx.AveragePool"(%peaks) {{kernel_shape = [3, 3], pads = [1, 1, 1, 1]}}
      : ({MAPS}) -> {MAPS}
  %sums = "onnx.CumSum"(%mean, %one) : ({MAPS}, tensor<i64>) -> {MAPS}
  %y = "onnx.Tanh"(%sums) : ({MAPS}) -> {MAPS}
  return %y : {MAPS}
}}"""


def bypassed(nodes, gone, source):
    """Return a copy in which `source` stands for `gone`, without what is then unread."""

    def inputs(node):
        return [source if each is gone else each for each in node.inputs]

    live = {node for node in nodes if node.work.kind == RESULT}
    for node in reversed(nodes):
        if node in live:
            live.update(inputs(node))
    copies = {}
    for node in filter(live.__contains__, nodes):
        copies[node] = replace(node, inputs=tuple(copies[each] for each in inputs(node)))
    return list(copies.values())


def test_any_stretch_that_is_bypassed_is_a_loss():
    nodes, _ = flatten(build_graph(parse_module(PEAKS)))
    assert not any(node.work.uncosted for node in nodes)
    constants, ancestors, tried = constants_of(nodes), {}, set()
    for node in nodes:
        data = [each for each in node.inputs if each not in constants]
        ancestors[node] = {far for near in data for far in (near, *ancestors[near])}
        for source in ancestors[node] if node.work.computes else ():
            edits = compare_graphs(nodes, bypassed(nodes, node, source)).edits
            assert any(edit.gravity is Gravity.LOSS for edit in edits), (node, source)
            tried.add(node.work.kind)
    assert tried == {"sigmoid", "pool", "elementwise", "scan"}


ROWS, INDICES = "tensor<6xf32>", "tensor<6xi64>"
STEPS = "%m = arith.muli %a, %four : i64\n%k = arith.addi %m, %b : i64"


def generic(name, inputs, result, body):
    arguments = ", ".join(f"%{letter}: i64" for letter in "ab"[: len(inputs)])
    maps = ", ".join(["affine_map<(d) -> (d)>"] * (len(inputs) + 1))
    return f"""{name}_out = tensor.empty() : {result}
      {name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(inputs)} : {", ".join([INDICES] * len(inputs))}) outs({name}_out : {result}) {{
      ^bb0({arguments}, %o: {result[-4:-1]}):
        {body}
      }} -> {result}"""


def lookup(steps, *, is_fused):
    """`table[4 * i + j]`, with the steps in a kernel of their own or in the gather's."""
    load = """%at = arith.index_cast {} : i64 to index
        %v = tensor.extract %table[%at] : tensor<40xf32>
        linalg.yield %v : f32"""
    kernels = [generic("%y", ["%i", "%j"], ROWS, f"{steps}\n{load.format('%k')}")]
    if not is_fused:
        kernels = [
            generic("%places", ["%i", "%j"], INDICES, f"{steps}\nlinalg.yield %k : i64"),
            generic("%y", ["%places"], ROWS, load.format("%a")),
        ]
    head = f"func.func @main(%table: tensor<40xf32>, %i: {INDICES}, %j: {INDICES}) -> {ROWS} {{"
    lines = head, "%four = arith.constant 4 : i64", *kernels, f"return %y : {ROWS}", "}"
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("steps", "expected"), [(STEPS, set()), ("%k = arith.addi %a, %b : i64", {GONE})]
)
def test_arithmetic_on_indices_may_go_into_its_gather_but_only_whole(tmp_path, steps, expected):
    guarded = Guarded(tmp_path, lookup(STEPS, is_fused=False), ANYTHING)
    assert failures(guarded.against(lookup(steps, is_fused=True))) == expected


def test_arithmetic_on_indices_that_leaves_its_gather_is_nothing_new(tmp_path):
    guarded = Guarded(tmp_path, lookup(STEPS, is_fused=True), ANYTHING)
    found = guarded.against(lookup(STEPS, is_fused=False))
    assert failures(found) == {"other FLOPs", "NPU coverage"}  # a subscript's steps cost nothing
