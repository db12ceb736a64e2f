import pytest

from pytest_npucov import load_model

A, B, C = "tensor<8x64xf32>", "tensor<64x32xf32>", "tensor<8x32xf32>"
ARGUMENTS = f"%a: {A}, %b: {B}, %c: {C}"
MATMUL = f"%1 = linalg.matmul ins(%a, %b : {A}, {B}) outs(%c : {C}) -> {C}"
FLOPS = 2 * 8 * 64 * 32
GROUP = f"""%0 = "acme.group"(%a) ({{
^bb0(%i: index, %x: {A}):
  {MATMUL.replace("%a", "%x")}
  "acme.yield"(%1) : ({C}) -> ()
}}) {{count = 3, name = "block"}} : ({A}) -> {C}
%2 = math.exp %0 : {C}"""


def test_a_container_runs_its_body_once_and_passes_its_data_through(dialect, graph_of, flops):
    own = dialect('op = "acme.group"\nkind = "container"')
    graph = graph_of(ARGUMENTS, GROUP, dialect=own)
    matmul, after = graph.kernels
    assert (flops(graph), matmul.lowered, graph.dispatches) == (FLOPS, False, {})
    assert (matmul.inputs[0].role, after.inputs) == ("input", matmul.outputs)


def test_a_dispatch_puts_its_body_on_the_npu_and_in_its_layer(dialect, graph_of):
    own = dialect('op = "acme.group"\nkind = "dispatch"\nlayer = "name"')
    graph = graph_of(ARGUMENTS, GROUP, dialect=own)
    matmul, after = graph.kernels
    assert (matmul.lowered, matmul.layer, after.lowered) == (True, "block", False)
    assert matmul.dispatch.kernels == [matmul]
    assert matmul.dispatch.bytes >= 4 * (8 * 64 + 64 * 32 + 8 * 32)


@pytest.mark.parametrize(
    ("trips", "expected"),
    [('trips = "count"', 3 * FLOPS), ("trips = 0", 0), ('trips = "absent"', None), ("", None)],
)
def test_a_loop_multiplies_its_body_or_leaves_it_uncosted(
    trips, expected, dialect, graph_of, flops
):
    own = dialect(f'op = "acme.group"\nkind = "loop"\n{trips}')
    assert flops(graph_of(ARGUMENTS, GROUP, dialect=own)) == expected


@pytest.mark.parametrize("kind", ["free", "view", "empty", "constant", "relu", "dma"])
def test_no_other_kind_hides_what_a_region_holds(kind, dialect, graph_of):
    graph = graph_of(ARGUMENTS, GROUP, dialect=dialect(f'op = "acme.group"\nkind = "{kind}"'))
    (matmul,) = [kernel for kernel in graph.kernels if kernel.op == "linalg.matmul"]
    assert "not described as a container, a dispatch or a loop" in matmul.uncosted


@pytest.mark.parametrize("kind", ["free", "container"])
def test_a_loop_or_call_that_is_known_is_followed_whatever_a_table_says(
    kind, dialect, graph_of, flops
):
    own = dialect(f'op = ["scf.*", "func.call"]\nkind = "{kind}"')
    body = f"""%0 = arith.constant 0 : index
    %1 = arith.constant 1 : index
    %5 = arith.constant 5 : index
    scf.for %i = %0 to %5 step %1 {{
      func.call @inner(%a, %b, %c) : ({A}, {B}, {C}) -> ()
    }}"""
    inner = f"func.func private @inner({ARGUMENTS}) {{\n{MATMUL}\nreturn\n}}"
    assert flops(graph_of(ARGUMENTS, body, beside=inner, dialect=own)) == 5 * FLOPS


def test_the_scalar_body_of_a_described_op_is_its_formula(dialect, graph_of):
    own = dialect('op = "acme.reduce"\nkind = "reduction"\nformula = "sum(a)"')
    body = f"""%0 = "acme.reduce"(%a) ({{
    ^bb0(%x: f32, %y: f32):
      %1 = "acme.addf"(%x, %y) : (f32, f32) -> f32
      "acme.yield"(%1) : (f32) -> ()
    }}) : ({A}) -> tensor<8xf32>"""
    (kernel,) = graph_of(ARGUMENTS, body, dialect=own).kernels
    assert (kernel.uncosted, kernel.work.flops) == (None, 8 * 64)


def test_a_dispatch_may_name_a_function_and_is_uncosted_without_it(dialect, graph_of, flops):
    own = dialect('op = "acme.launch"\nkind = "dispatch"')
    body = f"acme.launch @inner(%a, %b, %c) : ({A}, {B}, {C}) -> ()"
    inner = f"func.func @inner({ARGUMENTS}) {{\n{MATMUL}\nreturn\n}}"
    free = graph_of(
        ARGUMENTS,
        body,
        beside=inner,
        dialect=dialect('op = "acme.launch"\nsymbol = "inner"\nkind = "free"'),
    )
    assert "not described as a call" in free.kernels[0].uncosted
    graph = graph_of(ARGUMENTS, body, beside=inner, dialect=own)
    assert (flops(graph), graph.dispatches) == (FLOPS, {"main": 1})
    assert flops(graph_of(ARGUMENTS, body, dialect=own)) is None


def test_a_loop_names_the_attribute_that_it_lacks(dialect, graph_of):
    own = dialect('op = "acme.group"\nkind = "loop"\ntrips = "cuont"')
    reason = graph_of(ARGUMENTS, GROUP, dialect=own).kernels[0].uncosted
    assert reason.endswith("acme.group, whose trips are not known: it has no attribute cuont")


def test_a_weight_that_only_a_transfer_reads_is_in_memory(tmp_path):
    (tmp_path / "acme.toml").write_text(
        '[[dialect]]\nop = "acme.load"\nkind = "dma"\n[[dialect]]\nargument = "acme.name"'
    )
    (tmp_path / "m.mlir").write_text(
        f"""func.func @f(%a: {B} {{acme.name = "a.weight"}}, %b: {B} {{acme.name = "b.weight"}}) {{
        %0 = "acme.load"(%a) : ({B}) -> {B}
        %1 = "acme.load"(%b) : ({B}) -> {B}
        return\n}}"""
    )
    profile = load_model(tmp_path / "m.mlir", dialects=[tmp_path / "acme.toml"]).profile()
    assert profile.peak_memory_bytes == 3 * 4 * 64 * 32  # both weights, and one copy at a time
