import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import parse_module
from pytest_npucov.support.errors import NpucovError

T = "tensor<4x4xf32>"
ONE = 2 * 4 * 4 * 4
ARGUMENTS = f"%a: {T}, %n: index, %flag: i1"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(11))
CONSTANTS += "%yes = arith.constant true\n%no = arith.constant false\n"
MM = f"%m = linalg.matmul ins(%a, %a : {T}, {T}) outs(%a : {T}) -> {T}\n"


def jumps(name, start, limit, body):
    """A loop as `scf.for` is lowered."""
    return f"""cf.br ^test{name}({start} : index)
    ^test{name}(%i{name}: index):
      %t{name} = arith.cmpi slt, %i{name}, {limit} : index
      cf.cond_br %t{name}, ^body{name}, ^end{name}
    ^body{name}:
      {body}%next{name} = arith.addi %i{name}, %c1 : index
      cf.br ^test{name}(%next{name} : index)
    ^end{name}:
"""


def scf_while(start, test, step, limit="%c10"):
    return f"""%r:2 = scf.while (%i = {start}, %l = {limit}) : (index, index) -> (index, index) {{
      %t = arith.cmpi {test} : index
      scf.condition(%t) %i, %l : index, index
    }} do {{
    ^bb0(%j: index, %k: index):
      {MM} %next = arith.{step} : index
      scf.yield %next, %k : index, index
    }}"""


RUNS = {
    "uneven step": (f"scf.for %i = %c1 to %c8 step %c3 {{\n{MM}}}", 3),
    "no trips": (f"scf.for %i = %c8 to %c1 step %c1 {{\n{MM}}}", 0),
    "nested": (
        f"scf.for %i = %c0 to %c3 step %c1 {{\naffine.for %j = 0 to 10 step 2 {{\n{MM}}}\n}}",
        15,
    ),
    "run-time bound": (f"scf.for %i = %c0 to %n step %c1 {{\n{MM}}}", None),
    "triangular": (
        f"scf.for %i = %c0 to %c3 step %c1 {{\nscf.for %j = %c0 to %i step %c1 {{\n{MM}}}\n}}",
        None,
    ),
    "computed bound": (
        f"%b = arith.muli %c2, %c3 : index\nscf.for %i = %c0 to %b step %c1 {{\n{MM}}}",
        6,
    ),
    "forall": (f"scf.forall (%i, %j) in (2, %c3) {{\n{MM}}}", 6),
    "forall with steps": (f"scf.forall (%i) = (2) to (10) step (4) {{\n{MM}}}", 2),
    "parallel": (
        f"scf.parallel (%i, %j) = (%c0, %c1) to (%c4, %c3) step (%c2, %c1) {{\n{MM}scf.reduce\n}}",
        4,
    ),
    "affine parallel": (f"affine.parallel (%i, %j) = (0, 0) to (2, 5) {{\n{MM}}}", 10),
    "bound is an expression": (f"affine.parallel (%i) = (0) to (%c4 + 1) {{\n{MM}}}", None),
    "affine minimum": (
        f"affine.for %i = 0 to min affine_map<()[s] -> (s * 2, 7)>()[%c3] {{\n{MM}}}",
        6,
    ),
    "while up": (scf_while("%c0", "slt, %i, %l", "addi %j, %c3"), 4),
    "while inclusive": (scf_while("%c1", "sle, %i, %l", "addi %j, %c3"), 4),
    "while down": (scf_while("%c5", "sgt, %i, %c0", "subi %j, %c1"), 5),
    "while never": (scf_while("%c10", "slt, %i, %l", "addi %j, %c1"), 0),
    "while doubling": (scf_while("%c1", "slt, %i, %l", "muli %j, %c2"), None),
    "while for ever": (scf_while("%c0", "ne, %i, %l", "addi %j, %c3"), None),
    "while to a run-time limit": (scf_while("%c0", "slt, %i, %l", "addi %j, %c1", "%n"), None),
    "taken branch": (f"scf.if %yes {{\n{MM}}}", 1),
    "skipped branch": (f"scf.if %no {{\n{MM}}}", 0),
    "run-time branch": (f"scf.if %flag {{\n{MM}}}", None),
    "switch": (
        f"scf.index_switch %c2\ncase 1 {{\nscf.yield\n}}\ncase 2 {{\n{MM}scf.yield\n}}\ndefault {{\n}}",
        1,
    ),
    "jump back": (f"cf.br ^a\n^a:\n{MM}cf.cond_br %flag, ^a, ^b\n^b:", None),
    "jumps, tested first": (jumps("a", "%c2", "%c8", MM), 6),
    "jumps, no trips": (jumps("a", "%c8", "%c2", MM), 0),
    "jumps, run-time bound": (jumps("a", "%c0", "%n", MM), None),
    "jumps, nested": (jumps("a", "%c0", "%c3", jumps("b", "%c0", "%c4", MM)), 12),
    "jumps, nested by the counter": (jumps("a", "%c0", "%c3", jumps("b", "%c0", "%ia", MM)), None),
    "jumps, one after another": (jumps("a", "%c0", "%c3", MM) + jumps("b", "%c0", "%c4", MM), 7),
    "jumps around a branch": (
        jumps("a", "%c0", "%c3", f"cf.cond_br %flag, ^x, ^y\n^x:\n{MM}cf.br ^y\n^y:\n"),
        None,
    ),
    "jumps, left early": (
        jumps("a", "%c0", "%c3", f"{MM}cf.cond_br %flag, ^x, ^enda\n^x:\n"),
        None,
    ),
    "jumps, tested last": (
        f"cf.br ^a(%c0 : index)\n^a(%i: index):\n{MM}%j = arith.addi %i, %c1 : index\n"
        "%t = arith.cmpi sge, %j, %c5 : index\ncf.cond_br %t, ^b, ^a(%j : index)\n^b:",
        5,
    ),
    "after a join": (f"cf.cond_br %flag, ^a, ^b\n^a:\ncf.br ^b\n^b:\n{MM}", 1),
    "unknown region": (f'"acme.repeat"() ({{\n{MM}}}) : () -> ()', None),
    "declaration": ("func.call @outside() : () -> ()", None),
}


@pytest.mark.parametrize("name", RUNS)
def test_work_counts_as_often_as_it_runs(name, graph_of, flops):
    body, runs = RUNS[name]
    graph = graph_of(ARGUMENTS, CONSTANTS + body, beside="func.func private @outside()")
    assert flops(graph) == (None if runs is None else runs * ONE)


def test_a_loop_whose_tensor_grows_is_uncosted(graph_of):
    t = "tensor<?x4xf32>"
    body = f"""{CONSTANTS} %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %a) -> ({t}) {{
      %y = tensor.concat dim(0) %x, %x : ({t}, {t}) -> {t}
      scf.yield %y : {t}
    }}
    %z = math.exp %r : {t}"""
    graph = graph_of(f"%a: {t}", body, input_shapes=[(2, 4)])
    assert [bool(kernel.uncosted) for kernel in graph.kernels] == [True, True]


def test_a_size_that_depends_on_a_branch_is_unknown_after_it(graph_of, flops):
    t = "tensor<?xf32>"
    body = f"%r = scf.if %f -> ({t}) {{\nscf.yield %a : {t}\n}} else {{\nscf.yield %b : {t}\n}}\n%z = math.exp %r : {t}"
    arguments = f"%a: {t}, %b: {t}, %f: i1"
    assert flops(graph_of(arguments, body, input_shapes=[(2,), (3,)])) is None
    assert flops(graph_of(arguments, body, input_shapes=[(3,), (3,)])) == 0


def test_a_tree_of_calls_that_fans_out_is_counted_exactly(graph_of, flops):
    def call(n):
        return f"func.call @f{n}(%a) : ({T}) -> ()\n"

    inner = [f"func.func private @f{n}(%a: {T}) {{\n{call(n + 1) * 3}return\n}}" for n in range(40)]
    leaf = f"func.func private @f40(%a: {T}) {{\n{MM}return\n}}"
    assert flops(graph_of(f"%a: {T}", call(0), beside="\n".join([*inner, leaf]))) == 3**40 * ONE


def test_recursion_is_refused(graph_of):
    with pytest.raises(NpucovError, match="@main calls itself"):
        graph_of("", "func.call @main() : () -> ()")


def test_entry_points_are_kept_apart_and_can_be_chosen():
    text = "".join(
        f"func.func @{name}(%a: {T}) {{\n{MM}return\n}}\n" for name in ("prefill", "decode")
    )
    module = parse_module(text)
    assert [k.entry for k in build_graph(module).kernels] == ["prefill", "decode"]
    assert [k.entry for k in build_graph(module, entry="decode").kernels] == ["decode"]
    with pytest.raises(NpucovError, match="Did you mean 'decode'"):
        build_graph(module, entry="decod")


@pytest.mark.parametrize(
    ("shapes", "cause"), [([(4, 5)], "input 0 is 4x4"), ([(4,), (4,)], "takes 1 tensors")]
)
def test_input_shapes_must_fit_the_entry_point(shapes, cause, graph_of):
    with pytest.raises(NpucovError, match=cause):
        graph_of(f"%a: {T}", MM, input_shapes=shapes)


@pytest.mark.parametrize(
    ("loop", "end", "trips"),
    [
        ("scf.for unsigned %i = %a to %b step %one : i8 {", "}", 200),
        ("scf.for %i = %a to %b step %one : i8 {", "}", 0),
        (
            '"scf.for"(%a, %b, %one) <{unsignedCmp}> ({\n^bb0(%i: i8):',
            "}) : (i8, i8, i8) -> ()",
            200,
        ),
    ],
)
def test_an_unsigned_bound_is_not_negative(graph_of, loop, end, trips):
    bounds = (
        "%a = arith.constant 0 : i8\n%b = arith.constant -56 : i8\n%one = arith.constant 1 : i8"
    )
    graph = graph_of(
        "%x: tensor<4xf32>", f"{bounds}\n{loop}\n%y = math.exp %x : tensor<4xf32>\n{end}"
    )
    assert sum(kernel.trips for kernel in graph.kernels) == trips


def test_a_pasted_fragment_has_the_types_that_it_writes(flops):
    text = "%y = linalg.matmul ins(%a, %b : tensor<8x64xf32>, tensor<64x24xf32>) outs(%c : tensor<8x24xf32>) -> tensor<8x24xf32>"
    assert flops(build_graph(parse_module(text))) == 2 * 8 * 64 * 24


def test_the_bindings_of_an_executable_are_its_inputs(graph_of):
    whole = "!flow.dispatch.tensor<readonly:tensor<?x8xf32>>{%n}"
    (kernel,) = graph_of(
        "",
        f"""%n = arith.constant 3 : index
        %in = hal.interface.binding.subspan set(0) binding(0) type(storage_buffer) : {whole}
        %x = flow.dispatch.tensor.load %in, offsets = [0, 0], sizes = [%n, 8], strides = [1, 1] : {whole} -> tensor<?x8xf32>
        %y = math.exp %x : tensor<?x8xf32>""",
    ).kernels
    assert (kernel.uncosted, kernel.work.flops, kernel.inputs[0].role) == (None, 24, "input")
