"""Lark, applied once to each distinct statement and once to each distinct atom in them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

from lark import Lark, Token, Transformer, UnexpectedInput

from pytest_npucov.mlir.affine import AffineMap, Expression
from pytest_npucov.mlir.reading import limits
from pytest_npucov.mlir.syntax import STRING, BadSyntax, Dense, Group, Node, Shaped, String, unquote

# Statements that differ only in these have one tree. None of them can hold a value or an alias.
_ATOM = re.compile(
    rf"""( {STRING}
         | tensor (?<![-\w.$!\#]tensor) <[^<>"%@({{!\#]*+>
         | !torch\.vtensor <[^<>"%@({{!\#]*+>
         | dense (?<![-\w.$!\#]dense) (?:_resource)? <(?:{STRING}|[^<>"%@]++)*+>
         | affine_map (?<![\w.$!\#]affine_map) <[^<>]*->[^<>]*+>
         | \[ (?: [-\d, ]++ | \[[-\d, ]*+\] | "\w*+" )*+ \] (?!\s*x)
         | [-\d] (?<=[ (].) (?:(?<=\d)|\d)
           (?: [\w.+-]*+ (?=\ :|$|[,)]) (?<![x.+-]) | \d*+ (?=>) )
         | \#map\d*+ (?![-\w$.<])
         )""",
    re.VERBOSE,
)
_CACHED = 1 << 14
# A long list may say one thing hundreds of times, as in `%: !stream.resource<*>{%}, %: ...`.
_LONG = 400
_PLAIN = r'[^][(){}<>"]'
_ENTRY = rf'(?:[^][(){{}}<>",]++|[(\[{{<]{_PLAIN}*+[)\]}}>])++'
_LISTED = re.compile(f",{_ENTRY}")
_RUN = re.compile(rf"(?:,{_ENTRY}(?=,))++")
_RUN_MARK = "$$run"
_INDENT = re.compile(r"\n\s*+")


class Statement(NamedTuple):
    """A parsed statement. Its items still hold placeholders and the names of aliases."""

    result_sizes: tuple[int, ...]
    name: str
    items: tuple[Node, ...]


def parse_statement(text: str) -> tuple[Statement, list[Node]]:
    """Return the tree of a statement, and the atoms that belong at its `§` marks."""
    pieces = _ATOM.split(text)
    try:
        outline = "§".join(pieces[::2])
        is_long = len(outline) > _LONG and _RUN_MARK not in outline
        statement = _parse_by_runs(outline) if is_long else _parse_cached(outline, "statement")
        return statement, [*map(_parse_atom, pieces[1::2])]
    except BadSyntax:
        # Lifting is only a shortcut: the text as written decides, and places the error.
        return _parse(text, "statement"), []


@lru_cache(_CACHED)
def _parse_atom(text: str) -> Node:
    """Most distinct atoms are strings and whole numbers, which are one token and need no parser."""
    if text[0] == '"':
        return String(unquote(text))
    return int(text) if text.isdigit() and len(text) <= 64 else cast(Node, _parse(text, "item"))


def _parse_by_runs(text: str) -> Statement:
    """Parse a statement with a mark for each run of entries, and equal entries only once."""
    runs: dict[str, tuple[Node, ...]] = {}

    def marked(run: re.Match[str]) -> str:
        mark = f"{_RUN_MARK}{len(runs)}"
        runs[mark] = tuple(chain.from_iterable(map(parse_items, _LISTED.findall(run[0]))))[1:]
        return f", {mark}"

    def expanded(items: Sequence[Node]) -> tuple[Node, ...]:
        found: list[Node] = []
        for item in items:
            if isinstance(item, Group | Shaped):
                found.append(replace(item, items=expanded(item.items)))
            else:
                found += runs.pop(item, (item,)) if isinstance(item, str) else (item,)
        return tuple(found)

    results, equals, rest = _INDENT.sub(" ", text).partition("=")
    short: Statement = _parse_cached(results + equals + _RUN.sub(marked, rest), "statement")
    statement = short._replace(items=expanded(short.items)) if runs else short
    # A mark is left over if it stood where there are no items, such as in `dense<...>`.
    return _parse(text, "statement") if runs else statement


def parse_items(text: str) -> tuple[Node, ...]:
    return cast(tuple[Node, ...], _parse_cached(text, "items"))


def _parse(text: str, start: str) -> Any:
    try:
        return parser().parse(text, start=start)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        offset = len(text) if ended else error.pos_in_stream or 0
        found = "this op ends too early" if ended else f"{text[offset]!r} is not expected here"
        raise BadSyntax(found, offset) from None


_parse_cached = lru_cache(_CACHED)(_parse)


@cache
def parser() -> Lark:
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

    def sizes(self, children: list[Token]) -> Group:
        items = [item for size in children[0][1:-1].split(",") for item in (int(size), ",")]
        return Group("[", tuple(items[:-1]))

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
