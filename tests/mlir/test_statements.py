"""The shortcuts around Lark give what Lark gives for the whole text."""

import pytest

from pytest_npucov.mlir import grammar, statements


@pytest.mark.parametrize(
    "text",
    [
        "tensor<f32>",
        "tensor<0x4xi1>",
        "tensor<2x03xf8E4M3FN>",
        "tensor<?x4xbf16>",
        "!torch.vtensor<[1,050],bf16>",
        "!torch.vtensor<[],i1>",
        "!torch.vtensor<[2,],f8E4M3FN>",
        "!torch.vtensor<[?,4],si8>",
        "12",
        '"a\\n"',
        "#map2",
        "[1, 08]",
        "[1,2]",
        "[-1, 2]",
        "!stream.resource<constant>",
        "[<umin = 0, umax = 8>, <umin = 1>]",
    ],
)
def test_an_atom_is_what_the_grammar_makes_of_it(text):
    _, (atom,) = statements.parse_statement(f"acme.op {text}")
    assert repr(atom) == repr(grammar.parse(text, "item"))


def test_a_long_list_keeps_each_entry_in_its_place():
    entries = ["%: !a.b<*>{%}", "<low = a, high = b>", "[c, d]", "e"]
    text = f"acme.op({', '.join(entries[n * n % 7 % 4] for n in range(90))})"
    assert repr(statements.parse_statement(text)[0]) == repr(grammar.parse(text, "statement"))
