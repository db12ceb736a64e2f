"""The verdict's promises, on generated graphs and policies."""

from hypothesis import Phase, assume, given, note, settings
from hypothesis import strategies as st

from pytest_npucov.graph.paths import unfold_path
from tests.fixtures.programs import (
    ANYTHING,
    IMPROVE,
    LENIENT,
    Op,
    after,
    changed,
    compare,
    model,
    without,
)

seeded = settings(
    max_examples=100, derandomize=True, deadline=None, database=None, phases=[Phase.generate]
)
UNARY = ["tanh(a)", "exp(a)", "max(a, 0)", "softmax", "gelu", "a * 0.5"]
BINARY = ["a + b", "a * b", "a - b"]
POLICIES = ["", IMPROVE, LENIENT, f'{LENIENT}tolerance = "3%"\n', "tolerance.ops = 5\n"]


@st.composite
def programs(draw):
    """Draw three to five blocks. Each op reads the one before it, and may read any earlier one."""
    ops = []
    for block in range(draw(st.integers(3, 5))):
        start = ops[-1].name if ops else "x"
        ops.append(Op(f"b{block}", "matmul", f"{start} w:weight", f"layers.{block}.first"))
        for step in range(draw(st.integers(2, 5))):
            name, last, layer = f"b{block}s{step}", ops[-1].name, f"layers.{block}"
            kind = draw(st.sampled_from(["matmul", "bias", "unary", "binary", "move"]))
            if kind == "matmul":
                op = Op(name, "matmul", f"{last} w:weight", f"{layer}.m{step}")
            elif kind == "bias":
                op = Op(name, "a + b", f"{last} w:bias", f"{layer}.m{step}")
            elif kind == "unary":
                op = Op(name, draw(st.sampled_from(UNARY)), last, layer)
            elif kind == "binary":
                op = Op(name, draw(st.sampled_from(BINARY)), f"{last} {start}", layer)
            else:
                op = Op(name, "transpose", last, layer)
            ops.append(op.but(fused=kind != "matmul" and draw(st.booleans())))
        # Every block ends in something to gain, and in a kernel that no test edits.
        ops.append(Op(f"spare{block}", "copy", ops[-1].name, f"layers.{block}"))
        ops.append(Op(f"end{block}", "sin(a)", f"spare{block}", f"layers.{block}"))
    return ops


def block_of(op):
    return ".".join(op.layer.split(".")[:2])


def editable(ops):
    return st.sampled_from([op for op in ops if op.name.startswith("b") and op.does != "transpose"])


def losses(ops, op):
    """Return the ways to lose something at one op."""
    found = [
        changed(ops, op.name, dtype="f32"),
        changed(ops, op.name, trips=2),
        changed(ops, op.name, attributes=(("tile", "1"),)),
        changed(ops, op.name, does="cos(a)"),
    ]
    if op.name != ops[0].name:
        found.append(without(ops, op.name))
    if op.does in BINARY and "w:" not in op.inputs:
        first, second = op.inputs.split()
        found.append(changed(ops, op.name, inputs=f"{first} {first}"))
        if op.does == "a - b":
            found.append(changed(ops, op.name, inputs=f"{second} {first}"))
    return found


def slowdowns(ops, op):
    found = [after(ops, op.name, "pack")]
    if op.fused:
        found.append(changed(ops, op.name, fused=False))
    return found


def harmless(ops, data):
    """Rename the model, exchange the operands of sums and products, and move a label."""
    prefix = data.draw(st.sampled_from(["layers", "model.blocks"]))
    found = []
    for op in ops:
        if op.does in ("a + b", "a * b") and data.draw(st.booleans()):
            op = op.but(inputs=" ".join(op.inputs.split()[::-1]))
        if op.does == "a * 0.5":
            op = op.but(does=data.draw(st.sampled_from(["a * 0.25", "0.5 * a"])))
        if "w:" not in op.inputs and data.draw(st.integers(0, 9)) == 0:
            op = op.but(layer="layers.0")
        found.append(op.but(layer=op.layer.replace("layers", prefix)))
    return found


@seeded
@given(programs(), st.booleans(), st.booleans(), st.data())
def test_any_harmless_rewrite_passes(ops, named, dispatched, data):
    options = {"named": named, "dispatched": dispatched}
    found = compare(model(ops, **options), model(harmless(ops, data), **options))
    assert (found.failed, found.findings) == (False, [])


@seeded
@given(programs(), st.booleans(), st.data())
def test_any_single_edit_is_found_in_its_block_and_in_no_other(ops, named, data):
    op = data.draw(editable(ops))
    new = data.draw(st.sampled_from(losses(ops, op) + slowdowns(ops, op)))
    found = compare(model(ops, named=named), model(new, named=named))
    layers = {
        layer
        for finding in found.findings
        for path in finding.layers
        for layer in unfold_path(path)
    }
    assert found.failed
    note(f"{ops}\n{new}\n{found.findings}")
    assert {".".join(layer.split(".")[:2]) for layer in layers} == {block_of(op)}
    twins = [each.layer for each in ops if (each.does, block_of(each)) == (op.does, block_of(op))]
    assert not layers.isdisjoint(twins)  # of two equal ops in a row, either may be the one


@seeded
@given(programs(), st.booleans(), st.booleans(), st.sampled_from([*POLICIES, ANYTHING]), st.data())
def test_a_loss_fails_under_every_policy_that_does_not_name_it(
    ops, named, dispatched, policy, data
):
    op = data.draw(editable(ops))
    new = data.draw(st.sampled_from(losses(ops, op)))
    others = sorted({block_of(each) for each in ops} - {block_of(op)})
    policy += f'ignore_layers = {others}\nignore_ops = ["transpose"]\n'
    options = {"named": named, "dispatched": dispatched}
    assert compare(model(ops, **options), model(new, **options), policy).failed


@seeded
@given(programs(), st.booleans(), st.sampled_from(POLICIES), st.booleans(), st.data())
def test_an_unrelated_gain_or_an_ignored_layer_turns_no_failure_into_a_pass(
    ops, dispatched, policy, ignores, data
):
    op = data.draw(editable(ops))
    worse = data.draw(st.sampled_from(losses(ops, op) + slowdowns(ops, op)))
    old = model(ops, dispatched=dispatched)
    assume(compare(old, model(worse, dispatched=dispatched), policy).failed)
    other = data.draw(
        st.sampled_from(
            [each for each in ops if "spare" in each.name and block_of(each) != block_of(op)]
        )
    )
    both = without(worse, other.name)
    if ignores:
        both = changed(worse, other.name, size=128, dtype="f32")
        policy += f'ignore_layers = "{block_of(other)}"'
    assert compare(old, model(both, dispatched=dispatched), policy).failed


@seeded
@given(programs(), st.booleans(), st.booleans(), st.data())
def test_a_gain_alone_passes_when_improvements_are_allowed(ops, named, dispatched, data):
    spare = data.draw(st.sampled_from([op for op in ops if "spare" in op.name]))
    options = {"named": named, "dispatched": dispatched}
    old, new = model(ops, **options), model(without(ops, spare.name), **options)
    assert compare(old, new).is_improvement
    assert not compare(old, new, IMPROVE).failed
