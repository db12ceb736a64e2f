import difflib
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_npucov.graph.stored.folding import FoldedGraph, fold, level_of, merge, unfold
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import Key
from pytest_npucov.guard.baselines.store import baseline_text
from pytest_npucov.guard.policy import Policy
from tests.fixtures.programs import Op, after, blocks, changed, model, nodes_of, without


def facts(nodes):
    """Return all that each node holds, with its edges as addresses."""

    def address(node):
        return node.layer, node.id, node.number

    return {
        address(node): (
            *(node.work, node.sizes, node.trips, node.load_time, node.device, node.entry),
            *(node.leads, node.is_command, node.writes),
            *(list(map(address, edges)) for edges in (node.inputs, node.joins)),
        )
        for node in nodes
    }


def through_json(graph):
    return msgspec.json.decode(msgspec.json.encode(graph), type=FoldedGraph)


def rows(graph):
    return {key: row for section in graph.sections.values() for key, row in section.items()}


names = st.sampled_from(
    ["0", "1", "7", "007", "a", "mlp", "", "a:b", "#", "x|y", "{0}", "%41", "/", "~2", " "]
)
layers = st.lists(names, max_size=4).map(".".join)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(layers, st.integers(0, 9), st.booleans(), st.booleans()), min_size=1, max_size=12
    )
)
def test_any_graph_comes_back_whole_whatever_its_layers_are_called(steps):
    ops = []
    for at, (layer, source, has_weight, fused) in enumerate(steps):
        other = "w:weight" if has_weight else ["x", *(op.name for op in ops)][source % (at + 1)]
        last = ops[-1].name if ops else "x"
        ops.append(Op(f"n{at}", "a - b", f"{last} {other}", layer, fused=fused and at > 0))
    nodes = nodes_of(ops)
    assert facts(unfold(through_json(fold(nodes)))) == facts(nodes)


def test_what_is_rare_comes_back_too():
    ops = changed(blocks(2), "act0", trips=3, device="cpu")
    ops = [Op("t", "transpose", "w:.table", load_time=True), *changed(ops, "up0", inputs="x t")]
    nodes = nodes_of(ops)
    assert facts(unfold(through_json(fold(nodes)))) == facts(nodes)


def test_the_table_does_not_grow_with_the_number_of_blocks():
    few, many = (rows(fold(nodes_of(blocks(count)))) for count in (4, 400))
    assert len(few) == len(many) == 11
    assert many["{1..399}.up:matmul"][1] == ["#-1:add", ":weight"]


def test_a_module_that_is_called_several_times_is_one_row():
    ops = [Op(f"n{at}", "tanh(a)", "x", "act") for at in range(5)]
    assert "act:tanh~{1..4}" in rows(fold(nodes_of(ops)))  # the fifth writes the result


def test_a_node_that_all_blocks_read_does_not_keep_them_apart():
    ops = [
        Op(f"n{at}", "a * b", f"{f'n{at - 1}' if at else 'x'} mask", f"layers.{at}")
        for at in range(9)
    ]
    assert "{1..8}:mul" in rows(fold(nodes_of([Op("mask", "exp(a)", "y", "layers.0"), *ops])))


@pytest.mark.parametrize(
    "edit",
    [
        lambda ops: without(ops, "act20"),
        lambda ops: after(ops, "down20", "transpose"),
        lambda ops: changed(ops, "out20", fused=True),
        lambda ops: changed(ops, "down20", dtype="f16"),
    ],
)
def test_a_change_in_one_block_changes_a_few_lines(edit):
    old, new = (
        baseline_text(baselines_of(model(ops), Policy())[Key("kernels")]).splitlines()
        for ops in (blocks(40), edit(blocks(40)))
    )
    lines = [line for line in difflib.ndiff(old, new) if line[0] in "+-"]
    assert 0 < len(lines) <= 12
    assert any('"20' in line for line in lines)


def test_the_order_of_independent_ops_does_not_change_the_table():
    left, right = Op("l", "tanh(a)", "x", "left"), Op("r", "exp(a)", "x", "right")
    join = Op("j", "a + b", "l r")
    assert fold(nodes_of([left, right, join])) == fold(nodes_of([right, left, join]))


def test_levels_share_their_rows_and_come_apart_again():
    graphs = {
        "input": fold(nodes_of(blocks(), dispatched=False)),
        "stream": fold(nodes_of(blocks())),
    }
    works, parts = merge(graphs)
    assert [part.levels for part in parts] == [["input"], ["input", "stream"], ["stream"]]
    assert {level: level_of(works, parts, level) for level in graphs} == graphs


def test_works_of_one_title_stay_apart_when_their_short_hashes_meet():
    ops = [Op(f"n{at}", "tanh(a)", "x", f"l{at}", spelt=f"test.v{at}") for at in range(200)]
    nodes = nodes_of(ops)
    assert facts(unfold(through_json(fold(nodes)))) == facts(nodes)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"#.up:add"', '"#.gone:add"', "which the table lacks"),
        ('"#.up:add"', '"#.down:matmul"', "cycle"),
        ('["#.up:add"]', "[]", "other inputs than its work"),
        ('["#.up:add"]', "7", "Expected `array`"),
        ("{0..2}:tanh", "{0..2:tanh", "stray brace"),
    ],
)
def test_a_table_that_does_not_hold_together_is_refused(old, new, cause):
    text = json.dumps(msgspec.to_builtins(fold(nodes_of(blocks()))))
    assert old in text
    with pytest.raises(ValueError, match=cause):
        unfold(msgspec.json.decode(text.replace(old, new), type=FoldedGraph))
