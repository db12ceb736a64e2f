import re

import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.dialects.declared import dialect as described
from pytest_npucov.importer.dialects.declared.dialect import Dialect, read_dialect
from pytest_npucov.mlir.reading.reader import parse_module
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.tables import read_table

A, B, C = "tensor<3x7xf32>", "tensor<7x5xf32>", "tensor<3x5xf32>"
ARGUMENTS = f"%a: {A}, %b: {B}, %t: tensor<5x7xf32>, %v: tensor<9x3xf32>"
GEMM = f'%r = "acme.gemm"(%a, %b) : ({A}, {B}) -> {C}'
HOOKED = 'op = "acme.*"\nhook = "hooks.py:describe"'


def test_the_examples_in_the_docs_give_the_table_in_the_docs(repository, tmp_path):
    page = (repository / "docs/dialects.md").read_text().partition("## What an op does")[2]

    def blocks(language):
        return "\n".join(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL))

    (tmp_path / "acme.toml").write_text(blocks("toml"))
    (tmp_path / "acme_ops.py").write_text(blocks("python"))
    own = read_dialect(read_table(tmp_path / "acme.toml").tables("dialect"), tmp_path)
    kernels = build_graph(parse_module(blocks("mlir")), dialect=own).kernels
    rows = [f"| `{k.op}` | {k.work.kind} | {k.work.flops:,} | {k.work.bytes:,} |" for k in kernels]
    assert rows == re.findall(r"\| `acme\..*", page)
    assert all(kernel.lowered and not kernel.uncosted for kernel in kernels)
    assert (own.kinds, own.has_hooks) == (("fused_mlp", "swiglu"), True)


def test_a_symbol_pattern_tells_calls_apart(dialect, graph_of):
    own = dialect('op = "func.call"\nsymbol = "uk_mm*"\nkind = "matmul"')
    body = "\n".join(
        f"%{name} = func.call @{name}(%a, %b) : ({A}, {B}) -> {C}" for name in ("uk_mm", "other")
    )
    kernels = graph_of(ARGUMENTS, body, dialect=own).kernels
    assert [(k.work.kind, k.lowered) for k in kernels] == [("matmul", True), ("unknown", False)]


def test_a_convolution_is_sized_by_its_layout(dialect, graph_of):
    own = dialect('op = "acme.conv"\nkind = "conv"\nlayout = "nhwc_hwcf"')
    x, w = "tensor<1x9x9x4xf32>", "tensor<3x3x2x6xf32>"
    body = f'%r = "acme.conv"(%x, %w) {{strides = [2, 2]}} : ({x}, {w}) -> tensor<1x4x4x6xf32>'
    (kernel,) = graph_of(f"%x: {x}, %w: {w}", body, dialect=own).kernels
    assert (kernel.work.kind, kernel.work.gemm_flops) == ("grouped_conv", 2 * 16 * 6 * 18)


def test_an_op_that_a_hook_does_not_describe_is_uncosted(dialect, graph_of, flops):
    own = dialect(HOOKED, "def describe(op):\n    return None")
    assert flops(graph_of(ARGUMENTS, GEMM, dialect=own)) is None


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
        graph_of(ARGUMENTS, GEMM, dialect=own)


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
        ('op = "a.b"', "kind is missing"),
        ('op = "a.b"\nsteps."expp(a)" = 1', "Did you mean 'exp'"),
        ('op = "a.b"\nsteps."a + k" = "a[0] / 2"', "division is written //"),
        ('op = "a.b"\nplacement = "gpu"', "placement cannot be 'gpu'"),
        ('op = "a.b"\nkind = "matmul"\nsizes.rsh = "[1, 2]"', "Did you mean 'rhs'"),
        ('op = "a.b"\nkind = "matmul"\nsizes.rhs = "lhs[0] / 2"', "division is written //"),
        ('op = "a.b"\nkind = "matmul"\nsizes.rhs = "open(x)"', "may call only prod"),
        ('op = "a.b"\nkind = "container"\ntrips = 2', 'only for the kind "loop"'),
        ("widths.fp4 = 4", "is no element type"),
        ('widths."!a.b" = 0', "1 or more"),
        (HOOKED, "names describe, which hooks.py lacks"),
    ],
)
def test_a_faulty_table_gives_a_clear_error(table, message, dialect):
    with pytest.raises(NpucovError, match=message):
        dialect(table)


def test_a_description_is_lowered_unless_it_gives_another_placement(dialect, generic):
    def placed(line):
        own = dialect(f'op = "top.Relu"\nkind = "relu"\n{line}')
        kernel = generic("top.Relu", "tile = 2", "4xf32", "4xf32", dialect=own)
        return kernel.lowered, kernel.on_host, kernel.attributes

    assert placed("") == (True, False, (("tile", "2"),))
    assert placed('placement = "source"') == (False, False, (("tile", "2"),))
    assert placed('placement = "host"') == (False, True, (("tile", "2"),))


def test_a_table_without_a_kind_also_reaches_built_in_ops(dialect, generic):
    own = dialect('op = "ttnn.*"\nnoise = ["config.seed_*"]')
    attributes = "config = #ttnn.config<grid = 8x8, seed_a = 1, mode = fast>"
    kernel = generic("ttnn.relu", attributes, "4xf32", "4xf32", dialect=own)
    assert kernel.attributes == (("config.grid", "8x8"), ("config.mode", "fast"))


def test_sizes_come_from_attributes_or_else_from_defaults(dialect, generic):
    own = dialect("""op = "acme.conv"
    kind = "conv"
    layout = "nchw_fchw"
    defaults.group = 1
    sizes.filter = "[result[1], image[1] // group, *kernel]"
    """)

    def conv(attributes):
        return generic("acme.conv", attributes, "1x4x6x6xf32 999xf32", "1x8x4x4xf32", dialect=own)

    assert conv("kernel = [3, 3]").work.gemm_flops == 2 * 16 * 8 * 4 * 9
    assert conv("kernel = [3, 3], group = 2").work.gemm_flops == 2 * 16 * 8 * 2 * 9
    assert conv("").uncosted == "it has no attribute kernel"
    assert "cannot be worked out" in conv("kernel = [3, 3], group = 0").uncosted


def test_an_element_type_of_its_own_has_a_width_only_where_it_is_declared(dialect, generic):
    table = 'op = "acme.gemm"\nkind = "matmul"\n'
    op = "acme.gemm", "", "8x64xf16 64x32x!acme.fp4", "8x32xf16"
    kernel = generic(*op, dialect=dialect(table + 'widths."!acme.fp4" = 4'))
    assert kernel.work.read_bytes == (8 * 64 * 2, 64 * 32 // 2)
    assert kernel.inputs[1].tensor.bytes == 64 * 32 // 2
    assert "width of the element type !acme.fp4" in generic(*op, dialect=dialect(table)).uncosted


def test_tables_and_hooks_see_encodings(dialect, generic):
    hook = "def describe(op):\n    return {'kind': 'dma'} if 'dram' in op.operands[0].encoding else None"
    own = dialect(
        f'op = "acme.move"\nwhen.encoding = "*rom*"\nkind = "pack"\n[[dialect]]\n{HOOKED}', hook
    )
    moves = [("dram", "rom"), ("dram", "sram"), ("sram", "sram")]
    kernels = [
        generic("acme.move", "", f'4xf32,"{a}"', f'4xf32,"{b}"', dialect=own) for a, b in moves
    ]
    assert [kernel.work.kind for kernel in kernels] == ["pack", "dma", "unknown"]


def test_a_layer_comes_from_an_attribute_or_else_from_the_location(dialect, graph_of):
    own = dialect('op = "acme.relu"\nkind = "relu"\nlayer = ["node", "location"]')
    body = f"""%0 = acme.relu %a {{node = "/stem/act"}} : {A} loc("other")
    %1 = acme.relu %0 : {A} loc("head.act"("model.py":1:1))
    %2 = acme.relu %1 : {A} loc("model.py":2:1)"""
    kernels = graph_of(ARGUMENTS, body, dialect=own).kernels
    assert [kernel.layer for kernel in kernels] == ["stem.act", "head.act", ""]
    assert kernels[0].attributes == ()


@pytest.mark.parametrize("name", ["in", "byte-count"])
def test_bytes_may_name_an_attribute_that_is_no_expression(name, dialect, generic):
    own = dialect(f'op = "acme.dma"\nkind = "dma"\nbytes = "{name}"')
    assert generic("acme.dma", f'"{name}" = 64', "", "", dialect=own).work.bytes == 64
    assert "has no attribute" in generic("acme.dma", "", "", "", dialect=own).uncosted


def test_a_guess_never_counts_as_known(dialect, graph_of):
    own = dialect('op = "acme.gemm"\nkind = "matmul"\nplacement = "npu"\nguess = true')
    (kernel,) = graph_of(ARGUMENTS, GEMM, dialect=own).kernels
    assert ("guess" in kernel.uncosted, kernel.lowered) == (True, False)


def test_a_kind_of_the_users_may_be_called_loop(dialect, generic):
    own = dialect('op = "acme.op"\nkind = "loop"\nformula = "a * a"')
    assert generic("acme.op", "", "6xf32", "6xf32", dialect=own).work.flops == 6


def test_a_table_without_a_kind_places_and_names_ops_that_have_a_built_in_rule(dialect, graph_of):
    own = dialect('op = "math.*"\nlayer = "location"\nplacement = "host"')
    (kernel,) = graph_of(ARGUMENTS, f'%0 = math.exp %a : {A} loc("head")', dialect=own).kernels
    assert (kernel.layer, kernel.on_host, kernel.work.flops) == ("head", True, 21)


def test_a_dump_reads_only_the_built_in_descriptions_that_it_uses(graph_of, monkeypatch):
    asked = []
    monkeypatch.setattr(described, "_built_in", lambda vendor: asked.append(vendor) or Dialect())
    graph_of(ARGUMENTS, f"%0 = math.exp %a : {A}\n%1 = tpu.Relu %0 : {A}", dialect=Dialect())
    assert set(asked) == {"sophgo"}
