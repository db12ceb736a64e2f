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


@pytest.mark.parametrize(
    ("subscripts", "loops", "result", "kind"),
    [
        ("d0, d0", "d0", ROW, "slice"),
        ("3, d0", "d0", ROW, "slice"),
        ("3, d1", "d0, d1", "tensor<20x9xf32>", "broadcast"),
    ],
)
def test_a_generic_that_copies_a_row_or_a_diagonal_reads_only_that(
    subscripts, loops, result, kind, graph_of
):
    maps = f"affine_map<({loops}) -> ({subscripts})>, affine_map<({loops}) -> ({loops})>"
    kinds = ", ".join('"parallel"' for _ in loops.split())
    op = f"""%r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins(%a : tensor<9x9xf32>) outs(%e : {result}) {{
        ^bb0(%x: f32, %y: f32):
          linalg.yield %x : f32
        }} -> {result}"""
    (kernel,) = graph_of(f"%a: tensor<9x9xf32>, %e: {result}", op).kernels
    assert (kernel.work.kind, kernel.work.read_bytes) == (kind, (36,))


def test_a_pad_runs_its_body_for_each_element_of_the_border(graph_of):
    op = f"""%r = tensor.pad %a low[2] high[1] {{
        ^bb0(%i: index):
          %n = arith.index_cast %i : index to i32
          %x = arith.sitofp %n : i32 to f32
          %y = math.exp %x : f32
          tensor.yield %y : f32
        }} : {ROW} to tensor<12xf32>"""
    (kernel,) = graph_of(f"%a: {ROW}", op).kernels
    assert (kernel.uncosted, kernel.work.flops, kernel.work.bytes) == (None, 3, 36 + 48)


def test_a_pool_reads_the_data_that_it_adds_to(graph_of):
    image, taps, result = "tensor<1x8x4xf32>", "tensor<5xf32>", "tensor<1x4x4xf32>"
    op = (
        f"%r = linalg.pooling_nwc_sum ins(%a, %w : {image}, {taps}) outs(%o : {result}) -> {result}"
    )
    (kernel,) = graph_of(f"%a: {image}, %w: {taps}, %o: {result}", op).kernels
    assert (kernel.work.flops, kernel.work.read_bytes) == (16 * 5, (128, 64))


def test_a_scatter_with_an_update_for_each_element_does_not_read_the_old_ones(graph_of):
    places = "tensor<9x1xi32>"
    op = f'%r = "stablehlo.scatter"(%a, %i, %u) {body()} : ({ROW}, {places}, {ROW}) -> {ROW}'
    (kernel,) = graph_of(f"%a: {ROW}, %i: {places}, %u: {ROW}", op).kernels
    assert (kernel.work.read_bytes, kernel.work.written_bytes) == ((0, 36, 36), 36)


def test_one_number_that_is_put_into_many_places_is_read_once(graph_of):
    table, rows, one = (f"!torch.vtensor<{t}>" for t in ("[99,8],f32", "[3],si64", "[],f32"))
    ops = f"""%no = torch.constant.bool false
    %at = torch.prim.ListConstruct %i : ({rows}) -> !torch.list<vtensor>
    %r = torch.aten.index_put %a, %at, %x, %no : {table}, !torch.list<vtensor>, {one}, !torch.bool -> {table}"""
    (kernel,) = graph_of(f"%a: {table}, %i: {rows}, %x: {one}", ops).kernels
    assert (kernel.work.read_bytes, kernel.work.written_bytes) == ((0, 24, 4), 96)


@pytest.mark.parametrize(
    ("beta", "alpha", "flops", "bias_bytes"), [(1, 1, 6, 8), (3, 2, 6 + 6 + 2, 8), (0, 2, 6, 0)]
)
def test_the_factors_of_addmm_count(beta, alpha, flops, bias_bytes, graph_of):
    c, a, b, r = (f"!torch.vtensor<[{sizes}],f32>" for sizes in ("2", "3,8", "8,2", "3,2"))
    ops = f"""%beta = torch.constant.int {beta}
    %alpha = torch.constant.int {alpha}
    %r = torch.aten.addmm %c, %a, %b, %beta, %alpha : {c}, {a}, {b}, !torch.int, !torch.int -> {r}"""
    (kernel,) = graph_of(f"%c: {c}, %a: {a}, %b: {b}", ops).kernels
    assert (kernel.work.other_flops, kernel.work.bytes) == (flops, 96 + 64 + bias_bytes + 24)


@pytest.mark.parametrize("as_operands", [True, False])
@pytest.mark.parametrize(
    ("per_channel", "scale32", "scales"), [("true", "true", 40), ("true", "false", 24), ("false", "true", 0)]
)  # fmt: skip
def test_a_rescale_reads_a_multiplier_and_a_shift_for_each_channel(
    per_channel, scale32, scales, as_operands, graph_of
):
    count, bits = 8 if per_channel == "true" else 1, 32 if scale32 == "true" else 16
    types = {"%a": "tensor<2x8xi32>"}
    attributes = f"per_channel = {per_channel}, scale32 = {scale32}"
    if as_operands:
        types |= {"%m": f"tensor<{count}xi{bits}>", "%s": f"tensor<{count}xi8>"}
    else:
        ones = ", ".join("1" * count)
        attributes += f", multiplier = array<i32: {ones}>, shift = array<i8: {ones}>"
    signature = f"({', '.join(types.values())}) -> tensor<2x8xi8>"
    op = f"%r = tosa.rescale {', '.join(types)} {{{attributes}}} : {signature}"
    (kernel,) = graph_of(", ".join(map(": ".join, types.items())), op).kernels
    assert kernel.work.bytes == 64 + scales + 16


def test_a_table_is_read_once_for_each_index(graph_of):
    op = "%r = tosa.table %a, %t : (tensor<8xi8>, tensor<256xi8>) -> tensor<8xi8>"
    (kernel,) = graph_of("%a: tensor<8xi8>, %t: tensor<256xi8>", op).kernels
    assert kernel.work.read_bytes == (8, 8)


def test_a_resize_of_an_unknown_mode_is_not_taken_for_the_nearest(graph_of):
    small, large = "tensor<1x2x2x1xf32>", "tensor<1x4x4x1xf32>"
    op = f'%r = "tosa.resize"(%a) {{mode = "BICUBIC"}} : ({small}) -> {large}'
    (kernel,) = graph_of(f"%a: {small}", op).kernels
    assert kernel.uncosted == "its mode is neither BILINEAR nor NEAREST_NEIGHBOR"
