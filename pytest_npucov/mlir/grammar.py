"""The Lark parser, and the syntax nodes that it builds."""

from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.affine import AffineMap, Expression
from pytest_npucov.mlir.syntax import BadSyntax, Dense, Group, Shaped, Statement, String, unquote


def parse(text: str, start: str) -> Any:
    """Return the tree of a text by the rule `start`: a statement, an item or items."""
    try:
        return _parser().parse(text, start=start)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        offset = len(text) if ended else error.pos_in_stream or 0
        found = "this op ends too early" if ended else f"{text[offset]!r} is not expected here"
        raise BadSyntax(found, offset) from None


@cache
def _parser() -> Lark:
    package = Path(__file__).resolve().parent.parent
    installed = package / "grammars"
    folder = installed if installed.is_dir() else package.parent / "grammars"
    # Lark's own cache would unpickle a predictable file in the shared temp folder.
    return Lark(
        (folder / "mlir.lark").read_text(encoding="utf-8"),
        parser="lalr",
        start=["statement", "item", "items"],
        transformer=_Nodes(),
    )


class _Nodes(Transformer[Token, Any]):
    """Builds syntax nodes as Lark reduces the rules of the same names."""

    def statement(self, children: list[Any]) -> Statement:
        return Statement(children[0], str(children[1]), children[2])

    def result(self, children: list[Token]) -> int:
        return int(children[1]) if len(children) > 1 else 1

    def results(self, children: list[Any]) -> tuple[Any, ...]:
        return tuple(children)

    items = expressions = variables = results

    def parametric(self, children: list[Any]) -> Group:
        return Group("<", children[1], str(children[0]))

    def shaped(self, children: list[Any]) -> Shaped:
        name, _, sizes = "".join(children[0].split()).partition("<")
        words = sizes.split("x")[:-1]
        shape = tuple(int(word) if word.isdigit() and len(word) < 64 else None for word in words)
        return Shaped(name, None if "*" in words else shape, children[1])

    def bracketed(self, children: list[Any]) -> Group:
        return Group(str(children[0]), children[1])

    def word(self, children: list[Token]) -> str:
        return str(children[0])

    sigil_name = placeholder = variable = word

    def string(self, children: list[Token]) -> String:
        return String(unquote(children[0]))

    def number(self, children: list[Token]) -> int | float:
        text = str(children[0])
        if "x" in text:
            return int(text, 16)
        return int(text) if text.lstrip("-").isdigit() else float(text)

    def dense(self, children: list[Token]) -> Dense:
        name, _, rest = children[0].partition("<")
        return Dense(rest[:-1].strip(), name.strip() == "dense_resource")

    def symbols(self, children: list[tuple[str, ...]]) -> tuple[str, ...]:
        return children[0] if children else ()

    def binary(self, children: list[Any]) -> tuple[str, Any, Any]:
        return str(children[1]), children[0], children[2]

    def signed(self, children: list[Any]) -> tuple[str, int, Any]:
        return str(children[0]), 0, children[1]

    def affine_map(self, children: list[Any]) -> AffineMap:
        opening, dimensions, symbols, results = children
        positions = {name: at for at, name in enumerate([*dimensions, *symbols])}

        def bind(tree: Any, depth: int) -> Expression:
            if depth > limits.NESTING_DEPTH:
                raise BadSyntax("this affine map is nested too deeply", opening.start_pos)
            if isinstance(tree, int):
                return tree
            if isinstance(tree, tuple):
                return tree[0], bind(tree[1], depth + 1), bind(tree[2], depth + 1)
            if tree not in positions:
                raise BadSyntax(f"this affine map does not declare {tree}", opening.start_pos)
            return "variable", positions[tree], 0

        return AffineMap(len(dimensions), tuple(bind(result, 0) for result in results))
