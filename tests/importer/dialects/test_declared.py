import re

import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.dialects.declared.dialect import read_dialect
from pytest_npucov.mlir.reading.reader import parse_module
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.tables import read_table

A, B, C = "tensor<3x7xf32>", "tensor<7x5xf32>", "tensor<3x5xf32>"
ARGUMENTS = f"%a: {A}, %b: {B}, %t: tensor<5x7xf32>, %v: tensor<9x3xf32>"
GEMM = f'%r = "acme.gemm"(%a, %b) : ({A}, {B}) -> {C}'
HOOKED = 'op = "acme.*"\nhook = "hooks.py:describe"'


@pytest.fixture
def dialect(tmp_path):
    def read(table, hook="", heading="[[dialect]]\n"):
        (tmp_path / "hooks.py").write_text(hook)
        (tmp_path / "npu.toml").write_text(heading + table)
        return read_dialect(read_table(tmp_path / "npu.toml").tables("dialect"), tmp_path)

    return read


@pytest.mark.parametrize(
    ("op", "kind", "expected"),
    [
        (f"%r = npu_isa.matmul_mxu0 %a, %b regs = (0, 2, 1) : {A}, {B} -> {C}", "matmul", 210),
        (f"%r = npu_schedule.matmul_tile %a, %t : {A}, tensor<5x7xf32> -> {C}", "matmul", 210),
        (
            f'%r = npu_kernel.ukernel_generic "npu_uk_matmul_f8E4M3FN_f8E4M3FN_f32"(%a, %b) : {A}, {B} -> {C}',
            "matmul",
            210,
        ),
        (
            f'%r = npu_schedule.ukernel_launch "npu_uk_gemma_attention_bf16_bf16"(%a, %t, %t) : {A}, tensor<5x7xf32>, tensor<5x7xf32> -> {A}',
            "attention",
            420 + 5 * 15,
        ),
        (
            f'%r = npu_kernel.ukernel_generic "npu_uk_elementwise_add"(%a, %a) : {A}, {A} -> {A}',
            "elementwise",
            21,
        ),
        (f"%r = npu_isa.vreduce_sum %a regs = (0, 1) : {A} -> tensor<3xf32>", "reduction", 21),
        (f"%r = npu_schedule.softmax_fragment %a : {A} -> {A}", "softmax", 5 * 21),
        (f"%r = npu_kernel.matmul %a, %v : {A}, tensor<9x3xf32> -> {C}", "matmul", None),
        (f'%r = npu_kernel.ukernel_generic "npu_uk_novel"(%a) : {A} -> {A}', "unknown", None),
        ('npu_isa.native_inst "vadd.bf16" {vd = 1 : i64}', "unknown", None),
    ],
)
def test_a_built_in_npu_op_is_lowered_and_costed(op, kind, expected, graph_of):
    (kernel,) = graph_of(ARGUMENTS, op).kernels
    assert (kernel.lowered, kernel.work.kind) == (True, kind)
    assert (None if kernel.uncosted else kernel.work.flops) == expected


def test_a_dma_moves_the_bytes_that_it_names_and_a_wait_is_free(graph_of):
    body = f"""npu_isa.dma_load rd = 2, base = 0, size = 6144, flag = 0
    npu_isa.dma_wait flag = 0
    npu_isa.dma_store %a rs1 = 0, base = 64, size = 84, flag = 1 : {A}
    npu_isa.native_inst "dma.load.ch0" {{size = 32 : i64}}"""
    kernels = graph_of(ARGUMENTS, body).kernels
    assert [(k.work.kind, k.work.bytes, k.uncosted) for k in kernels] == [
        ("dma", n, None) for n in (6144, 84, 32)
    ]


def test_the_examples_in_the_docs_give_the_table_in_the_docs(repository, tmp_path):
    page = (repository / "docs/dialects.md").read_text()

    def blocks(language):
        return "\n".join(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL))

    (tmp_path / "acme.toml").write_text(blocks("toml"))
    (tmp_path / "acme_ops.py").write_text(blocks("python"))
    own = read_dialect(read_table(tmp_path / "acme.toml").tables("dialect"), tmp_path)
    kernels = build_graph(parse_module(blocks("mlir")), own_rule=own.rule_for).kernels
    rows = [f"| `{k.op}` | {k.work.kind} | {k.work.flops:,} | {k.work.bytes:,} |" for k in kernels]
    assert rows == re.findall(r"\| `acme\..*", page)
    assert all(kernel.lowered and not kernel.uncosted for kernel in kernels)
    assert (own.kinds, own.files) == (("fused_mlp", "swiglu"), (tmp_path / "acme_ops.py",))


def test_a_symbol_pattern_tells_calls_apart(dialect, graph_of):
    own = dialect('op = "func.call"\nsymbol = "uk_mm*"\nkind = "matmul"')
    body = "\n".join(
        f"%{name} = func.call @{name}(%a, %b) : ({A}, {B}) -> {C}" for name in ("uk_mm", "other")
    )
    kernels = graph_of(ARGUMENTS, body, own_rule=own.rule_for).kernels
    assert [(k.work.kind, k.lowered) for k in kernels] == [("matmul", True), ("unknown", False)]


def test_a_convolution_is_sized_by_its_layout(dialect, graph_of):
    own = dialect('op = "acme.conv"\nkind = "conv"\nlayout = "nhwc_hwcf"')
    x, w = "tensor<1x9x9x4xf32>", "tensor<3x3x2x6xf32>"
    body = f'%r = "acme.conv"(%x, %w) {{strides = [2, 2]}} : ({x}, {w}) -> tensor<1x4x4x6xf32>'
    (kernel,) = graph_of(f"%x: {x}, %w: {w}", body, own_rule=own.rule_for).kernels
    assert (kernel.work.kind, kernel.work.gemm_flops) == ("grouped_conv", 2 * 16 * 6 * 18)


def test_an_op_that_a_hook_does_not_describe_is_uncosted(dialect, graph_of, flops):
    own = dialect(HOOKED, "def describe(op):\n    return None")
    assert flops(graph_of(ARGUMENTS, GEMM, own_rule=own.rule_for)) is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "return op.attributes['tile']",
            r"hooks\.py:2: the hook hooks\.py:describe raised KeyError\('tile'\) on acme\.gemm",
        ),
        ("return 7", "acme.gemm: is 7"),
        ("return {'kind': 'matmul', 'gemms': [(1, 2, 3)]}", "batch, m, n, k"),
        ("return {'kind': 'mine', 'formula': 'a + b'}", "has the new kind 'mine'"),
    ],
)
def test_a_faulty_hook_gives_a_clear_error(line, message, dialect, graph_of):
    own = dialect(HOOKED, f"def describe(op):\n    {line}")
    with pytest.raises(NpucovError, match=message):
        graph_of(ARGUMENTS, GEMM, own_rule=own.rule_for)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('op = "a.b"\nkind = "matmull"', r"npu\.toml:3: .*\n.*Did you mean 'matmul'"),
        ('kind = "matmul"', "op is missing"),
        ('op = "a.b"\nkind = "matmul"\noperands = ["lhs", "bias"]', "must name one rhs"),
        ('op = "a.b"\nkind = "elementwise"', "formula is missing"),
        ('op = "a.b"\nkind = "elementwise"\nformula = "expp(a)"', "Did you mean 'exp'"),
        ('op = "a.b"\nkind = "elementwise"\nformula = "a +"', "is no formula"),
        ('op = "a.b"\nkind = "conv"\nlayout = "nhwc"', "layout cannot be"),
        ('op = "a.b"\nhook = "gone.py:describe"', "is not a file"),
        ('op = "a.b"\nhook = "no_such_module:describe"', "ModuleNotFoundError"),
        (HOOKED, "names describe, which hooks.py lacks"),
    ],
)
def test_a_faulty_table_gives_a_clear_error(table, message, dialect):
    with pytest.raises(NpucovError, match=message):
        dialect(table)
