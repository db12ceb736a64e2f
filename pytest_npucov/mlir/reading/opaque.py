"""Puts in quotes the text of dialects' attributes and types that the grammar cannot read.

MLIR lets a dialect write any text between the angle brackets of `#name<...>` or `!name<...>`, as
long as its brackets balance. Nearly all dialects write tokens, which rules can pick from, so this
is tried only on a file that has failed to parse: `#a.b<x != 5%>` becomes `#a.b<"x != 5%">`.
"""

import re
from functools import lru_cache

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.statements import parse_items
from pytest_npucov.mlir.syntax import STRING, BadSyntax

_OPENING = r"[#!][\w$.-]++<(?![\w ,.?*]*+>|\[[\d,?]*+\],\w++>)"  # the plainest are passed over
_UP_TO_BODY = re.compile(rf'(?>[^"/#!]++|{STRING}|//[^\n]*+|(?!{_OPENING})[/#!])*+{_OPENING}')
_BRACKET = re.compile(
    rf'(?>[^][(){{}}<>"#!-]++|{STRING}|->?|(?!{_OPENING})[#!])*+({_OPENING}|.)', re.S
)
_NAMED = re.compile(rf"{STRING}|@(?:[-\w$.]++|{STRING})")
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}


def with_odd_text_quoted(text: str) -> str:
    """Return the same lines. From the first bracket that does not balance, nothing is changed."""
    kept: list[str] = []
    position = 0
    while opening := _UP_TO_BODY.match(text, position):
        found = _body(text, opening.end(), 0)
        if found is None:
            break
        kept += opening[0], found[0]
        position = found[1]
    return "".join([*kept, text[position:]])


def _body(text: str, start: int, depth: int) -> tuple[str, int] | None:
    """Return the readable form of the text up to the closing `>`, and where that text ends."""
    pieces, expected, position = [], [">"], start
    while found := _BRACKET.match(text, position, start + limits.STATEMENT_CHARACTERS):
        token, position = found[1], found.end()
        pieces.append(found[0])
        if len(token) > 1:  # an inner attribute, which may be the only one at fault
            inner = _body(text, position, depth + 1) if depth < limits.NESTING_DEPTH else None
            if inner is None:
                return None
            pieces.append(inner[0])
            position = inner[1]
        elif token in _CLOSING:
            expected.append(_CLOSING[token])
        elif token != expected.pop():
            return None
        elif not expected:
            body = "".join(pieces)[:-1]
            return (
                f"{body if _is_readable(body) else _quoted(text[start : position - 1])}>",
                position,
            )
    return None


@lru_cache(1 << 10)
def _is_readable(body: str) -> bool:
    code = _NAMED.sub('""', body)
    if not code.isascii() or any(mark in code for mark in ("%", "@", "//")):
        return False
    try:
        parse_items(code)
    except BadSyntax:
        return False
    return True


def _quoted(body: str) -> str:
    escaped = " ".join(body.split()).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"' + "\n" * body.count("\n")
