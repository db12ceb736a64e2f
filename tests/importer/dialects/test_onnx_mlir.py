"""What onnx-mlir's dialect has besides ONNX's ops, and sequences, against hand arithmetic."""

import pytest

T = "tensor<4x4xf32>"
PRODUCT = f'%m = "onnx.MatMul"(%a, %a) : ({T}, {T}) -> {T}'


def names(graph):
    return [(kernel.uncosted or kernel.work.kind, kernel.work.shape) for kernel in graph.kernels]


def test_variants_and_outdated_ops_share_the_rules_of_onnx(graph_of):
    body = """%none = "onnx.NoValue"() {value} : () -> none
    %w = onnx.Constant dense<1.0> : tensor<6x4x3x3xf32>
    %c = "onnx.Conv"(%x, %w, %none) {auto_pad = "NOTSET", group = 1 : si64, pads = [1, 1, 1, 1]} : (tensor<1x4x8x8xf32>, tensor<6x4x3x3xf32>, none) -> tensor<*xf32>
    %p = "onnx.MaxPoolSingleOut"(%c) <{kernel_shape = [2, 2], strides = [2, 2]}> : (tensor<*xf32>) -> tensor<*xf32>
    %m = "onnx.ReduceMeanV13"(%p) {axes = [2], keepdims = 0 : si64} : (tensor<*xf32>) -> tensor<*xf32>
    %d = "onnx.Dim"(%m) {axis = 1 : si64} : (tensor<*xf32>) -> tensor<1xi64>
    %rest = onnx.Constant {value_ints = [-1]} : tensor<1xi64>
    %s = "onnx.Concat"(%d, %rest) {axis = 0 : si64} : (tensor<1xi64>, tensor<1xi64>) -> tensor<2xi64>
    %r = "onnx.Reshape"(%m, %s) : (tensor<*xf32>, tensor<2xi64>) -> tensor<*xf32>
    %g = "onnx.Custom"(%r, %r) {domain_name = "com.microsoft", function_name = "FusedMatMul", transB = 1 : si64} : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %u = "onnx.Custom"(%g) {function_name = "Ours"} : (tensor<*xf32>) -> tensor<6xf32>"""
    entry = '"onnx.EntryPoint"() {func = @main} : () -> ()'
    assert names(graph_of("%x: tensor<1x4x8x8xf32>", body, beside=entry)) == [
        ("conv", "64x6x36 window 3x3"),
        ("pool", "6x4x4 window 2x2 stride 2x2"),
        ("reduction", "6x4x4"),
        ("matmul", "6x6x4"),
        ("there is no rule for Ours", "6"),
    ]


@pytest.mark.parametrize(("flag", "expected"), [("true", 128), ("false", 0)])
def test_the_then_branch_is_the_first_region(flag, expected, graph_of, flops):
    body = f"""%flag = onnx.Constant dense<{flag}> : tensor<i1>
    %r = "onnx.If"(%flag) ({{
      {PRODUCT}
      onnx.Yield %m : {T}
    }}, {{
      onnx.Yield %a : {T}
    }}) : (tensor<i1>) -> {T}"""
    assert flops(graph_of(f"%a: {T}", body)) == expected


def test_the_work_in_a_loop_and_in_a_fused_op_counts(graph_of, flops):
    body = f"""%five = onnx.Constant dense<5> : tensor<i64>
    %none = "onnx.NoValue"() {{value}} : () -> none
    %r = "onnx.Loop"(%five, %none, %x) ({{
    ^bb0(%i: tensor<i64>, %on: tensor<i1>, %y: {T}):
      %f = "onnx.Fused"(%y) ({{
      ^bb0(%a: tensor<*xf32>):
        {PRODUCT}
        onnx.Yield %m : {T}
      }}) {{kind = "square"}} : ({T}) -> {T}
      onnx.Yield %on, %f : tensor<i1>, {T}
    }}) : (tensor<i64>, none, {T}) -> {T}"""
    assert flops(graph_of(f"%x: {T}", body)) == 5 * 128


def test_a_tensor_is_split_into_a_sequence_and_stacked_from_one(graph_of):
    listed, open_ = "!onnx.Seq<tensor<*xf32>>", "tensor<*xf32>"
    body = f"""%three = onnx.Constant dense<3> : tensor<i64>
    %last = onnx.Constant dense<-1> : tensor<i64>
    %s = "onnx.SplitToSequence"(%a, %three) {{axis = 1 : si64}} : (tensor<4x8xf32>, tensor<i64>) -> {listed}
    %p = "onnx.SequenceAt"(%s, %last) : ({listed}, tensor<i64>) -> {open_}
    %l = "onnx.SequenceConstruct"(%p, %p, %p) : ({open_}, {open_}, {open_}) -> {listed}
    %c = "onnx.ConcatFromSequence"(%l) {{axis = 0 : si64, new_axis = 1 : si64}} : ({listed}) -> {open_}"""
    assert names(graph_of("%a: tensor<4x8xf32>", body)) == [("slice", "4x2"), ("concat", "3x4x2")]


@pytest.mark.parametrize(
    ("node", "layer"),
    [
        ("/layer1/layer1.0/conv1/MatMul_1", "layer1.0.conv1"),
        ("/blocks.3/fc/MatMul-/blocks.3/Add_7", "blocks.3.fc"),
        ("/MatMul", ""),
        ("onnx.MatMul_12", ""),
    ],
)
def test_a_node_is_in_the_module_that_its_name_holds(node, layer, graph_of):
    named = PRODUCT.replace(") :", f') {{onnx_node_name = "{node}"}} :', 1)
    assert [kernel.layer for kernel in graph_of(f"%a: {T}", named).kernels] == [layer]
