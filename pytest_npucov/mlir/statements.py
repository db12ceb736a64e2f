"""Parses statements so that Lark sees each only once, whatever its types and numbers."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, cast

from msgspec.structs import replace

from pytest_npucov.mlir import grammar
from pytest_npucov.mlir.syntax import (
    STRING,
    BadSyntax,
    Group,
    Node,
    Shaped,
    Statement,
    String,
    unquote,
)

# As in the list `[1, 8]`, or the range `<umin = 0, umax = 8>`.
_NUMBER = r"(?:[a-z]++[ ]=[ ])?[0-9]{1,18}"
_NUMBERS = rf"{_NUMBER}(?>,[ ]{_NUMBER})*+"
# Statements that differ only in these have one tree. None of them can hold a value or an alias.
_ATOM = re.compile(
    rf"""( {STRING}
         | tensor (?<![-\w.$!\#]tensor) <[^<>"%@({{!\#]*+>
         | vector (?<![-\w.$!\#]vector) <[^<>"%@({{!\#]*+>
         | ![\w.]++ <[a-z]++>
         | \[ <{_NUMBERS}> (?>,[ ]<{_NUMBERS}>)*+ \]
         | !torch\.vtensor <[^<>"%@({{!\#]*+>
         | dense (?<![-\w.$!\#]dense) (?:_resource)? <(?>{STRING}|[^<>"%@]++)*+>
         | affine_map (?<![\w.$!\#]affine_map) <[^<>]*->[^<>]*+>
         | \[ (?> [-\d, ]++ | \[[-\d, ]*+\] | "\w*+" )*+ \] (?!\s*x)
         | [-\d] (?<=[ (].) (?:(?<=\d)|\d)
           (?: [\w.+-]*+ (?=\ :|$|[,)]) (?<![x.+-]) | \d*+ (?=>) )
         | \#(?:map|config|pipeline_layout)\d*+ (?![-\w$.<])
         )""",
    re.VERBOSE,
)
_PLAIN_TYPE = re.compile(r"(tensor|vector)<((?>[0-9]{1,18}x)*+)((?:b?f|i)[0-9]\w*+)>")
_PLAIN_TORCH_TYPE = re.compile(r"(!torch\.vtensor)<(\[(?>[0-9]{1,18},?)*+\]),([a-z]\w*+)>")
_PLAIN_GROUP = re.compile(rf"[<\[]{_NUMBERS}[>\]]")
_CACHED = 1 << 14
# A long list may say one thing hundreds of times, as in `%: !stream.resource<*>{%}, %: ...`.
_LONG = 100
_PLAIN = r'[^][(){}<>"]'
_ENTRY = rf'(?>[^][(){{}}<>",]++|[(\[{{<]{_PLAIN}*+[)\]}}>])++'
_LISTED = re.compile(f",{_ENTRY}")
_RUN = re.compile(rf"(?>,{_ENTRY}(?=,))++")
_RUN_MARK = "$$run"
_INDENT = re.compile(r"\n\s*+")


def parse_statement(text: str) -> tuple[Statement, list[Node]]:
    """Return the tree of a statement, and the atoms that belong at its `§` marks."""
    pieces = _ATOM.split(text)
    try:
        bare = "§".join(pieces[::2])
        is_long = len(bare) > _LONG and _RUN_MARK not in bare
        statement = _parse_by_runs(bare) if is_long else _parse_cached(bare, "statement")
        return statement, [*map(_parse_atom, pieces[1::2])]
    except BadSyntax:
        # Lifting is only a shortcut: the text as written decides, and places the error.
        return grammar.parse(text, "statement"), []


@lru_cache(_CACHED)
def _parse_atom(text: str) -> Node:
    """Most distinct atoms are strings, aliases, plain numbers and tensors, and need no parser."""
    if text[0] == '"':
        return String(unquote(text))
    if text[0] == "#":
        return text
    if text.isdigit() and len(text) <= 64:
        return int(text)
    if plain := _PLAIN_TYPE.fullmatch(text):
        return Shaped(plain[1], tuple(map(int, plain[2].split("x")[:-1])), (plain[3],))
    if plain := _PLAIN_TORCH_TYPE.fullmatch(text):
        sizes = [word if word == "," else int(word) for word in re.findall(r",|\d+", plain[2])]
        return Group("<", (Group("[", tuple(sizes)), ",", plain[3]), plain[1])
    if text.startswith("[<"):  # an executable lists a range for each launch, and most are equal
        pieces = re.split(r"(?<=>)(,) ", text[1:-1])
        return Group("[", tuple(piece if piece == "," else _parse_atom(piece) for piece in pieces))
    if _PLAIN_GROUP.fullmatch(text):
        words = text[1:-1].replace(",", " ,").split()
        return Group(text[0], tuple(int(word) if word.isdigit() else word for word in words))
    return cast(Node, grammar.parse(text, "item"))


@lru_cache(1 << 10)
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
    return grammar.parse(text, "statement") if runs else statement


def parse_definition(text: str) -> tuple[tuple[Node, ...], list[Node]]:
    """Return the items that an alias stands for, and the atoms that belong at their `§` marks."""
    pieces = _ATOM.split(text)
    try:
        return parse_items("§".join(pieces[::2])), [*map(_parse_atom, pieces[1::2])]
    except BadSyntax:
        return parse_items(text), []


def parse_items(text: str) -> tuple[Node, ...]:
    return cast(tuple[Node, ...], _parse_cached(text, "items"))


@lru_cache(_CACHED)
def _parse_cached(text: str, start: str) -> Any:
    return grammar.parse(text, start)
