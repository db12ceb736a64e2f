"""An op whose lines have all been met before is taken in one piece, and reads the same."""

import pytest

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.ir import FoldedRegion, label_text

GENERIC = """\
%r{n} = linalg.generic @head{n} ins(%a{n} : f32) {{
^bb0(%in{n}: f32):
  %sum{n} = arith.addf %in{n}, %outer{n} : f32
  linalg.yield %sum{n}, @inner{n} : f32
}} to %tail{n}, @tail{n} : f32
"""


def repeated(template, times=4):
    return "".join(template.format(n=n) for n in range(times))


def test_a_repeated_op_keeps_its_own_names_symbols_and_lines(ops):
    op, add, yield_ = ops(repeated(GENERIC))[6:9]
    assert isinstance(op.regions, FoldedRegion)
    assert (op.line, op.names, op.symbols) == (11, ["r2", "a2", "tail2"], ["head2", "tail2"])
    ((block,),) = op.regions
    assert (block.label.line, block.arguments, block.ops) == (12, [("in2", "f32")], [add, yield_])
    assert (add.line, add.names) == (13, ["sum2", "in2", "outer2"])
    assert (yield_.line, yield_.names, yield_.symbols) == (14, ["sum2"], ["inner2"])


def test_a_repeated_op_that_goes_on_in_the_next_line_is_read_whole(ops):
    *_, op, _, _ = ops(repeated(GENERIC) + "  -> tensor<4xf32>\n")
    assert op.form.result_types[0].shape == (4,)


def test_a_repeated_region_keeps_its_blocks_apart(ops):
    text = repeated("scf.execute_region {{\n  %{n} = x.a\n^next:\n  %b{n} = x.b\n}}\n")
    owners = [op for op in ops(text) if op.regions]
    assert [[len(block.ops) for block in op.regions[0]] for op in owners] == [[1, 1]] * 4


@pytest.mark.parametrize("times", [0, 3])
def test_a_repeated_op_counts_towards_the_depth_of_nesting(refusal, times):
    depth = limits.NESTING_DEPTH
    nested = "%0 = x.y {\n" * depth + repeated(GENERIC, 2) + "}\n" * depth
    assert "nested more than" in str(refusal(repeated(GENERIC, times) + nested))


def test_an_op_of_several_lines_is_not_cut_where_an_earlier_one_ended(ops):
    wrapped = "stream.cmd.dispatch @f {\n  ro %a\n}"
    found = ops("\n".join([wrapped, wrapped, wrapped + "\n  : i1", wrapped + ", %b", "%r = x.y"]))
    assert [(op.line, op.operands, ":" in op.form.items) for op in found] == [
        (1, ["a"], False),
        (4, ["a"], False),
        (7, ["a"], True),
        (11, ["a", "b"], False),
        (14, [], False),
    ]


def test_lines_keep_their_numbers_in_a_long_text(ops):
    found = ops("%r = x.y {\n  x.yield\n}\n\n" * 3000 + "\n" * 9000 + "%r = x.z\n" * 5000)
    expected = [*range(1, 12000, 4), *range(21001, 26001)]
    assert [op.line for op in found if op.name != "x.yield"] == expected


def test_an_op_is_not_taken_for_a_known_one_that_it_only_starts_with(ops):
    body = "%r = x.y {\n  x.first\n}"
    text = f"{body}\n" * 3 + f"{body} : f32\n" + "%r = x.y {\n  x.first\n  x.first\n}\n"
    found = [op for op in ops(text) if op.name == "x.y"]
    assert [op.line for op in found] == [1, 4, 7, 10, 13]
    assert [op.form.result_types for op in found] == [(), (), (), ("f32",), ()]
    assert [len(op.regions[0][0].ops) for op in found] == [1, 1, 1, 1, 2]


def test_the_keys_of_parameters_share_one_form_and_other_strings_stay(ops):
    constant = '%k = util.buffer.constant : !util.buffer = "{}"\n'
    text = "".join(map(constant.format, ["a.weight", "b/bias", "two words"]))
    first, second, third = ops(text)
    assert first.form is second.form
    assert [label_text(*op.labels) for op in (first, second)] == ["a.weight", "b/bias"]
    assert not first.symbols
    assert third.form.items[-1].text == "two words"
