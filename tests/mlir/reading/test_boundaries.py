"""Which ops a text holds: none swallowed by another, and no attribute taken for one."""

import pytest

CASES = {
    "one a line": ("%a = arith.constant 1 : i32\n%b = arith.addi %a, %a : i32", "arith.constant arith.addi"),
    "several on a line": ("%n = torch.constant.none torch.aten._assert %n npu.sync", "torch.constant.none torch.aten._assert npu.sync"),
    "wrapped without indentation": ("%0 =\nlinalg.fill\nins(%a : f32)\nouts(%b : tensor<4xf32>)\n->\ntensor<4xf32>", "linalg.fill"),
    "several results": ("a.b %x\n%p, %q:2 = c.d", "a.b c.d"),
    "generic": ('"a.b"() : () -> () %0 = "c.d"(%x) <{e = 1}> {f.g} : (i1) -> i1', "a.b c.d"),
    "generic with two regions": ('"a.b"() ({ "c.d"() : () -> () }, {\n}) : () -> ()', "a.b c.d"),
    "generic after a long gap": ('"a.b"() (' + " " * 300 + '{ "c.d"() : () -> () }) : () -> ()', "a.b c.d"),
    "a wrapped name": ('%0 = torch.operator\n"onnx.Relu"(%a) : (i1) -> i1', "torch.operator"),
    "a name that is applied": ("%0 = stablehlo.reduce(%a init: %b) applies stablehlo.add across dimensions = [0] : (f32) -> f32", "stablehlo.reduce"),
    "else": ("scf.if %c {\n  a.b %x\n}\nelse {\n  c.d %x\n}", "scf.if a.b c.d"),
    "dropped prefixes": ("module { func.func @f() { call @g() : () -> () return } }", "builtin.module func.func func.call func.return"),
    "a dropped prefix with a result": ("func.func @f() {\n  a.b\n  %0 = constant @g : () -> ()\n}", "func.func a.b func.constant"),
    "a private dialect that drops prefixes": ("npu.kernel @k {\n  sync\n  %0 = load %a : i8\n  store %0\n  loop {\n    sync\n  }\n}", "npu.kernel npu.sync npu.load npu.store npu.loop npu.sync"),
    "one bare line under two dialects": ("a.f {\n  %0 = x 1\n}\nb.f {\n  %0 = x 1\n}", "a.f a.x b.f b.x"),
    "a wrapped op in a private dialect": ("npu.f {\n  %0 = arith.constant\n  dense<5> : i8\n}", "npu.f arith.constant"),
    "a wrapped string": ('vm.trace\n"event"(%a) : i32', "vm.trace"),
    "a keyword with a dot": ("%0 = npu.matmul mode.fast %a, %b : f32", "npu.matmul"),
    "call as a keyword": ("npu.launch call @k : i1", "npu.launch"),
    "a unit attribute": ("%0 = arith.addi %a, %b {\n  my.flag\n} : i32", "arith.addi"),
    "a unit attribute after a region": ("scf.for %i = %a to %b step %c {\n} {\n  my.unroll\n}", "scf.for"),
    "unit attributes of a function": ("func.func @f() attributes {\n  my.flag\n} {\n  return\n}", "func.func func.return"),
    "a dictionary with dotted keys": ("a.b {c.d = 1, e.f}", "a.b"),
    "a body of one op": ("spirv.func @f() { npu.halt }", "spirv.func npu.halt"),
    "a list of one pattern": ("transform.apply_patterns to %f { transform.apply_patterns.cse } : !t", "transform.apply_patterns transform.apply_patterns.cse"),
    "a region deep in brackets": ("hal.extern objects({ #t if(%d: i1) -> i1 {\n  %a, %b = hal.query : i1, i1\n} = [1] })", "hal.extern hal.query"),
    "a block named like an op": ("vm.func @f() {\n  vm.br ^call\n^call:\n  vm.return\n}", "vm.func vm.br vm.return"),
    "a block before a signature": ("llvm.func @f() {\n  llvm.invoke @g() to ^a unwind ^b : () -> ()\n^a: llvm.return\n}", "llvm.func llvm.invoke llvm.return"),
    "a bound that looks like a result": ("affine.for\n%i = max #m(%a) to 4 {\n}", "affine.for"),
    "comparisons in a set": ("affine.if affine_set<(d0) : (d0 - 1 >= 0, d0 <= 4)>(%i) {\n}\na.b", "affine.if a.b"),
    "code in strings": ('a.b {s = "} // %x = c.d @y {-# \\" §¶ é"}\ne.f', "a.b e.f"),
    "code in comments": ('a.b // " { %x = c.d §¶ é\n// ----------\ne.f', "a.b e.f"),
    "a banner in a function": ("func.func @f() {\n// ------------\n  return\n}", "func.func func.return"),
    "trailers": ('a.b {-# x: { y: "#-}" } #-} a.c\n{-#\n#-}\n', "a.b a.c"),
    "tabs": ("func.func\t@f()\t{\n\treturn\n}", "func.func func.return"),
}  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_ops_are_told_apart(names, text, expected):
    assert names(text) == expected


def test_a_line_that_was_once_a_whole_op_may_go_on(ops):
    _, _, wrapped = ops("%0 = a.b %x\n%0 = a.b %x\n%0 = a.b %x\n  , %y")
    assert wrapped.operands == ["x", "y"]


def test_each_op_has_the_line_on_which_it_starts(ops):
    text = "// one\n\na.f {\n  %0 = a.b %x,\n    %y a.c\n  %0 = a.d\n  %0 = a.d\n}\n// -----\na.g"
    assert [op.line for op in ops(text)] == [3, 4, 5, 6, 7, 10]
