"""What a description can see of an op besides its attributes and its operands in order."""

import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module
from pytest_npucov.support.errors import NpucovError

A, B, C, BIAS = "memref<8x16xf16>", "memref<16x4xf16>", "memref<8x4xf16>", "memref<4xf16>"
ARGUMENTS = f"%a: {A}, %b: {B}, %c: {C}, %bias: {BIAS}, %map: {A}"
FLOPS = 2 * 8 * 16 * 4
GEMM = """op = "acme.gemm"
kind = "matmul"
keywords = { data = "lhs", mask = "ignore", weights = "rhs", bias = "bias", into = "output" }"""


@pytest.mark.parametrize(
    ("operands", "additions"),
    [
        (f"data(%a : {A}) weights(%b : {B}) into(%c : {C})", 0),
        (f"data(%a : {A}) mask(%map : {A}) weights(%b : {B}) into(%c : {C})", 0),
        ("weights = %b, data = %a, bias = %bias, into = %c", 32),
        ("(data = %a, weights = %b) into %c", 0),
    ],
)
def test_keywords_give_operands_their_roles(operands, additions, dialect, graph_of):
    (kernel,) = graph_of(ARGUMENTS, f"acme.gemm {operands}", dialect=dialect(GEMM)).kernels
    assert (kernel.work.gemm_flops, kernel.work.other_flops) == (FLOPS, additions)
    assert [buffer.name for buffer in kernel.inputs[:2]] == ["0", "1"]


def test_in_the_generic_form_segments_stand_for_keywords(dialect, graph_of):
    sizes = "operandSegmentSizes = array<i32: 1, 1, 1, 0, 1>"
    body = f'"acme.gemm"(%a, %map, %b, %c) <{{{sizes}}}> : ({A}, {A}, {B}, {C}) -> ()'
    (kernel,) = graph_of(ARGUMENTS, body, dialect=dialect(GEMM)).kernels
    assert (kernel.work.flops, kernel.work.read_bytes) == (FLOPS, (256, 128))


def test_an_op_without_a_keyword_that_it_needs_is_uncosted(dialect, graph_of):
    (kernel,) = graph_of(ARGUMENTS, "acme.gemm data(%a) into(%c)", dialect=dialect(GEMM)).kernels
    assert kernel.uncosted


def test_a_buffer_that_is_both_written_and_returned_holds_the_result(dialect, graph_of):
    body = f"%r = acme.gemm data(%a) weights(%b) into(%c) -> {C}\nmemref.copy %c, %c : {C} to {C}"
    gemm, copy = graph_of(ARGUMENTS, body, dialect=dialect(GEMM)).kernels
    assert copy.inputs == gemm.outputs


@pytest.mark.parametrize(
    ("type_", "size"),
    [
        ("!acme.buffer<2x8xf16, @SRAM, {banks = 2 : i64}>", 32),
        ("!acme.buffer<8x!quant.uniform<u8:f16, 0.5>>", 8),
        ("!acme.future<data = tensor<2x8xf32>, ready>", 64),
        ("!acme.buffer<?x8xf16>", None),
        ("!acme.grid<8x8>", None),
        ("!acme.list<tensor<8xf32>>", None),
    ],
)
def test_a_dialects_own_type_may_be_a_tensor(type_, size, dialect, graph_of):
    own = dialect('op = "acme.relu"\nkind = "relu"\ntensor_types = ["!acme.future"]')
    (kernel,) = graph_of(f"%a: {type_}", f"%0 = acme.relu %a : {type_}", dialect=own).kernels
    assert (None if kernel.uncosted else kernel.work.written_bytes) == size


@pytest.mark.parametrize(
    ("fits", "op", "other"),
    [
        ('when."!acme.job" = "dsp"', ": !acme.job<dsp>", ": !acme.job<array>"),
        ("when.type.bank = 2", ": !acme.job<bank = 2>", ": !acme.job<bank = 3>"),
        ('when.unit = "@DMA"', "{unit = @DMA}", "{unit = @DSP}"),
        ('when.encoding = "@SRAM"', ": memref<8xi8, @SRAM>", ": memref<8xi8, @DDR>"),
        ('symbol = "copy"', "@library::@copy", "@library::@sort"),
        ('symbol = "copy_#"', '"copy_12"', '"copy_back"'),
    ],
)
def test_a_table_fits_by_types_and_symbols(fits, op, other, dialect, graph_of):
    own = dialect(f'op = "acme.run"\nkind = "dma"\nbytes = 4\n{fits}')
    body = f"%0 = acme.run {op}\n%1 = acme.run {other}\n%2 = acme.run {op}"
    kinds = [kernel.work.kind for kernel in graph_of("", body, dialect=own).kernels]
    assert kinds == ["dma", "unknown", "dma"]


def test_one_table_may_name_an_op_and_a_symbol_of_another(dialect, graph_of):
    own = dialect('op = ["acme.relu", "acme.call@relu"]\nkind = "relu"')
    ops = ("acme.relu", "acme.call @relu", "acme.call @sort")
    body = "\n".join(f"%{at} = {op}(%a) : {A}" for at, op in enumerate(ops))
    kinds = [kernel.work.kind for kernel in graph_of(ARGUMENTS, body, dialect=own).kernels]
    assert kinds == ["relu", "relu", "unknown"]


@pytest.mark.parametrize(
    ("expression", "size"),
    [("prod(lists[1]) * element_bits // 8", 2 * 6 * 2), ("numbers[0] * type.burst", 5 * 64)],
)
def test_an_expression_reads_what_stands_bare(expression, size, dialect, graph_of):
    own = dialect(f'op = "acme.dma"\nkind = "dma"\nbytes = "{expression}"')
    body = "%n = arith.constant 6 : index\n%0 = acme.dma(%a[0, 0] [2, %n]) times 5 : !acme.q<burst = 64>"
    (kernel,) = graph_of(ARGUMENTS, body, dialect=own).kernels
    assert kernel.work.bytes == size


@pytest.mark.parametrize(("place", "layer"), [("location", "fc"), ("callsite", "net.block.fc")])
def test_a_call_site_names_the_callee_or_the_whole_stack(place, layer, dialect, graph_of):
    own = dialect(f'op = "acme.relu"\nkind = "relu"\nlayer = "{place}"')
    where = 'loc(callsite(fused["fc", "act"] at callsite("block"("m.py":3:1) at "net")))'
    (kernel,) = graph_of(ARGUMENTS, f"%0 = acme.relu %a : {A} {where}", dialect=own).kernels
    assert kernel.layer == layer


@pytest.mark.parametrize("kind", ["free", "call", "container"])
def test_an_op_that_names_the_entry_point_does_not_run_it_again(kind, dialect, flops):
    text = f"""acme.network entry : @main inputs : {{
      Info "a" : tensor<8x16xf16>
    }}
    func.func @main({ARGUMENTS}) {{
      linalg.matmul ins(%a, %b : {A}, {B}) outs(%c : {C})
      return
    }}"""
    own = dialect(f'op = "acme.network"\nkind = "{kind}"')
    assert flops(build_graph(parse_module(text), dialect=own)) == FLOPS


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('op = "a.b"\nkind = "relu"\nkeywords.w = "filter"', "keywords.w cannot be 'filter'"),
        ('memories = { DRAM = "*", SRAM = "1" }', "memories.DRAM takes every tensor"),
        ('memories = { SRAM = "1" }', "fewer than two"),
        ('memories = { SRAM = 1, DRAM = "*" }', "memories.SRAM is 1"),
        ('tiles."*" = [32, 0]', r"is \[32, 0\]"),
        ('tensor_types = "!acme.future<*>"', "no dialect's type"),
    ],
)
def test_a_slip_is_refused_on_its_line(table, said, dialect):
    with pytest.raises(NpucovError, match=rf"npu.toml:\d: .*{said}"):
        dialect(table)
