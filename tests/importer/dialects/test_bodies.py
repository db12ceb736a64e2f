"""Ops whose scalar body, padding or subscripts decide their cost."""

import pytest

F = "tensor<f32>"
ROW = "tensor<9xf32>"


def body(*names):
    """A StableHLO body that applies these binary ops in turn."""
    lines = [f"%v{n + 1} = stablehlo.{name} %v{n}, %y : {F}" for n, name in enumerate(names)]
    return "\n".join(
        [f"({{ ^bb0(%v0: {F}, %y: {F}):", *lines, f"stablehlo.return %v{len(names)} : {F} }})"]
    )


@pytest.mark.parametrize(
    ("padding", "names", "kind", "detail", "flops"),
    [
        ("8, 0", ["add"], "scan", "add", 9),
        ("0, 8", ["maximum"], "scan", "max", 9),
        ("8, 0", ["subtract", "maximum"], "scan", "max+sub", 18),
        ("4, 4", ["add"], "pool", "sum", 81),
        ("4, 4", ["subtract", "maximum"], "pool", "reduce+sub", 162),
    ],
)
def test_only_a_window_that_is_padded_on_one_side_is_a_scan(
    padding, names, kind, detail, flops, graph_of
):
    window = f"window_dimensions = array<i64: 9>, padding = dense<[[{padding}]]> : tensor<1x2xi64>"
    op = f'%r = "stablehlo.reduce_window"(%a, %z) <{{{window}}}> {body(*names)} : ({ROW}, {F}) -> {ROW}'
    (kernel,) = graph_of(f"%a: {ROW}, %z: {F}", op).kernels
    assert (kernel.work.kind, kernel.work.detail, kernel.work.other_flops) == (kind, detail, flops)


@pytest.mark.parametrize(("names", "flops", "old"), [([], 0, 0), (["add", "maximum"], 100, 36)])
def test_a_scatter_runs_its_body_for_each_update(names, flops, old, graph_of):
    types = f"{ROW}, tensor<50x1xi32>, tensor<50xf32>"
    op = f'%r = "stablehlo.scatter"(%a, %i, %u) {body(*names)} : ({types}) -> {ROW}'
    (kernel,) = graph_of(f"%a: {ROW}, %i: tensor<50x1xi32>, %u: tensor<50xf32>", op).kernels
    work = kernel.work
    assert (work.other_flops, work.read_bytes, work.written_bytes) == (flops, (old, 200, 200), 36)


def test_a_body_with_an_op_that_has_no_rule_is_uncosted(graph_of):
    op = f'%r = "stablehlo.all_reduce"(%a) {body("blend")} : ({ROW}) -> {ROW}'
    (kernel,) = graph_of(f"%a: {ROW}", op).kernels
    assert kernel.uncosted == "its body holds stablehlo.blend, which has no rule there"


def test_an_all_reduce_adds_each_element(graph_of):
    op = f'%r = "stablehlo.all_reduce"(%a) {body("add")} : ({ROW}) -> {ROW}'
    assert [kernel.work.other_flops for kernel in graph_of(f"%a: {ROW}", op).kernels] == [9]


def test_a_constant_of_shardy_is_no_kernel(graph_of):
    ops = f"%c = sdy.constant dense<2.0> : {ROW}\n%r = stablehlo.add %a, %c : {ROW}"
    assert [(k.op, k.uncosted) for k in graph_of(f"%a: {ROW}", ops).kernels] == [
        ("stablehlo.add", None)
    ]


@pytest.mark.parametrize("subscripts", ["7, d0", "d0 * 8, 0"])
def test_a_generic_reads_only_what_its_subscripts_reach(subscripts, graph_of):
    maps = f"affine_map<(d0) -> ({subscripts})>, affine_map<(d0) -> (d0)>"
    op = f"""%r = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
        ins(%a : tensor<72x9xf32>) outs(%e : {ROW}) {{
        ^bb0(%x: f32, %y: f32):
          %z = math.exp %x : f32
          linalg.yield %z : f32
        }} -> {ROW}"""
    (kernel,) = graph_of(f"%a: tensor<72x9xf32>, %e: {ROW}", op).kernels
    assert kernel.work.read_bytes == (36,)


def test_a_resize_of_an_unknown_mode_is_not_taken_for_the_nearest(graph_of):
    small, large = "tensor<1x2x2x1xf32>", "tensor<1x4x4x1xf32>"
    op = f'%r = "tosa.resize"(%a) {{mode = "BICUBIC"}} : ({small}) -> {large}'
    (kernel,) = graph_of(f"%a: {small}", op).kernels
    assert kernel.uncosted == "its mode is neither BILINEAR nor NEAREST_NEIGHBOR"
