"""A node tells the axis that it reduces from another of the same length."""

import pytest

from pytest_npucov.graph.stored.flattening import flatten
from pytest_npucov.importer.build import build_graph
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.mlir.reading.reader import parse_module

# The axis of size 1 must not upset the count.
X, LESS, KEPT = "tensor<4x4x1x4xf32>", "tensor<4x1x4xf32>", "tensor<?x?x?x?xf32>"
V, ANY = "!torch.vtensor<[4,4,1,4],f32>", "!torch.vtensor<[?,?,?,?],f32>"
STRIDES = {0: 16, 1: 4}
TORCH = """%axis = torch.constant.int AXIS
  %none = torch.constant.none
  %yes = torch.constant.bool true
  %axes = torch.prim.ListConstruct %axis : (!torch.int) -> !torch.list<int>
  %r = torch.aten."""
ONNX = """%axis = torch.operator "onnx.Constant"() {torch.onnx.value = dense<AXIS> : tensor<1xsi64>} : () -> !torch.vtensor<[1],si64>
  %r = torch.operator """
WITH_AXIS = f"(%v, %axis) : ({V}, !torch.vtensor<[1],si64>) -> {ANY}"
OPS = {
    "torch softmax": f"{TORCH}softmax.int %v, %axis, %none : {V}, !torch.int, !torch.none -> {V}",
    "torch scan": f"{TORCH}cumsum %v, %axis, %none : {V}, !torch.int, !torch.none -> {V}",
    "torch sum": f"{TORCH}sum.dim_IntList %v, %axes, %yes, %none : {V}, !torch.list<int>, !torch.bool, !torch.none -> {ANY}",
    "onnx softmax": f'{ONNX}"onnx.Softmax"(%v) {{torch.onnx.axis = AXIS : si64}} : ({V}) -> {V}',
    "onnx norm": f'{ONNX}"onnx.MeanVarianceNormalization"(%v) {{torch.onnx.axes = [AXIS : si64]}} : ({V}) -> {V}',
    "onnx scan": f'{ONNX}"onnx.CumSum"{WITH_AXIS}',
    "onnx sum": f'{ONNX}"onnx.ReduceSum"{WITH_AXIS}',
    "tosa sum": f"%r = tosa.reduce_sum %x {{axis = AXIS : i32}} : ({X}) -> {KEPT}",
    "stablehlo sum": f"""%z = stablehlo.constant dense<0.0> : tensor<f32>
      %r = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [AXIS] : ({X}, tensor<f32>) -> {LESS}""",
    "linalg softmax": f"%r = linalg.softmax dimension(AXIS) ins(%x : {X}) outs(%x : {X}) -> {X}",
    "linalg sum": f"%r = linalg.reduce {{ arith.addf }} ins(%x : {X}) outs(%less : {LESS}) dimensions = [AXIS]",
    "linalg scan": f"""%r:2 = iree_linalg_ext.scan dimension(AXIS) inclusive(true) ins(%x : {X}) outs(%x, %less : {X}, {LESS}) {{
      ^bb0(%a: f32, %b: f32):
        %s = arith.addf %a, %b : f32
        iree_linalg_ext.yield %s : f32
      }} -> {X}, {LESS}""",
    "linalg argmax": f"""%r:2 = iree_linalg_ext.arg_compare dimension(AXIS) ins(%x : {X}) outs(%less, %less : {LESS}, {LESS}) {{
      ^bb0(%a: f32, %b: f32):
        %c = arith.cmpf ogt, %a, %b : f32
        iree_linalg_ext.yield %c : i1
      }} -> {LESS}, {LESS}""",
}


def reductions(graph):
    return [node.work.reduces for node in flatten(graph)[0] if node.work.reduces]


def reductions_of(body):
    text = f"func.func @main(%x: {X}, %less: {LESS}, %v: {V}) {{\n{body}\nreturn\n}}"
    return reductions(analyse(build_graph(parse_module(text))))


@pytest.mark.parametrize("axis", STRIDES)
@pytest.mark.parametrize("op", OPS)
def test_an_axis_is_its_length_and_its_stride(op, axis):
    assert reductions_of(OPS[op].replace("AXIS", str(axis))) == [(4, STRIDES[axis])]


@pytest.mark.parametrize(("axes", "want"), [("1, 3", (16, 1)), ("0, 3", (16, 1, 16))])
def test_axes_that_are_not_adjacent_each_have_a_stride(axes, want):
    text = OPS["stablehlo sum"].replace("AXIS", axes).replace(LESS, "tensor<4x1xf32>")
    assert reductions_of(text) == [want]


@pytest.mark.parametrize("in_dispatch", [False, True])
def test_a_generic_has_the_axis_of_its_data_whichever_operand_that_is(generic, in_dispatch):
    body = "%d = arith.subf %x, %mean : f32; %y = arith.addf %d, %o : f32; linalg.yield %y : f32"
    graph = generic("mean=n x=kun -> o=un", body, in_dispatch=in_dispatch)
    assert reductions(graph) == [(8, 5)]
