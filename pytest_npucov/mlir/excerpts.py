"""Lines of a dump that are fit to be quoted in public: they hold no weights and no paths."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from pytest_npucov.mlir.reading.source import stream_source
from pytest_npucov.mlir.syntax import STRING

_LOCATION_OR_COMMENT = re.compile(rf"{STRING}|//.*|\s*(?<![\w.$%@#!])loc\(")
_BRACKET = re.compile(rf"{STRING}|[()]")
# Strides and paddings are short lists of i64. Any other literal may have been learnt.
_SIZES = r"[-\d\[\], ]{1,60}> : (?:tensor|vector)<[\dx]*(?:i64|index)>"
_DENSE = re.compile(
    rf"\b(dense_resource|dense|sparse|opaque)<(?!{_SIZES})(?>{STRING}|[^<>])*+(?:>|$)"
)
_FLOAT = r"-?(?:\d++\.\d*+(?:[eE][-+]?\d++)?|0x[0-9A-Fa-f]++)(?: ?: ?-?\w++)?"
_INTEGER = r"-?\d++(?: : \w++)?"
_MANY_NUMBERS = re.compile(
    rf"(?<![\w.])(?:{_FLOAT}(?>[\[\] ]*+,[\[\] ]*+{_FLOAT})++|{_INTEGER}(?>, ?{_INTEGER}){{16,}}+)"
)
_STRING = re.compile(STRING)
_LONGEST_STRING = 100
# The maps are aliases that an excerpt does not define, and the iterators say little without them.
_LOOP_NEST = re.compile(
    r"indexing_maps = \[(?>[^][]++|\[[^][]*+\])*+\](?:, iterator_types = \[[^][]*+\])?"
)


def read_lines(path: Path, numbers: Collection[int]) -> dict[int, str]:
    """Return these lines of a dump, counted from 1. What follows the last of them is not read."""
    found: dict[int, str] = {}
    last, number, unfinished = max(numbers, default=0), 1, b""
    with closing(stream_source(path)) as pieces:
        for piece in pieces:
            *lines, unfinished = (unfinished + piece).split(b"\n")
            for line in lines:
                if number in numbers:
                    found[number] = line.decode(errors="replace")
                number += 1
            if number > last:
                return found
    if number in numbers:
        found[number] = unfinished.decode(errors="replace")
    return found


def excerpt(text: Mapping[int, str], starts: Sequence[int], *, with_bodies: bool) -> list[str]:
    """Return the ops that start on these lines, each line after its number."""
    quoted = []
    for start in starts:
        if text.get(start, "").strip():
            body = _body(text, start) if with_bodies else []
            margin = _indent(text[start])
            quoted += [f"{number}: {quotable(text[number][margin:])}" for number in (start, *body)]
    return quoted


def _body(text: Mapping[int, str], start: int) -> list[int]:
    """Return the lines in an op's region as far as `text` has them, without the block's label."""
    found, number = [], start + 1
    if not without_locations(text[start]).rstrip().endswith("{"):
        return []
    while number in text:
        if not text[number].lstrip().startswith("^"):
            if _indent(text[number]) <= _indent(text[start]):
                break
            found.append(number)
        number += 1
    return found


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def quotable(line: str) -> str:
    """Return a line with `...` for its literals, its paths and its indexing maps."""
    line = _DENSE.sub(r"\1<...>", without_locations(line))
    line = _MANY_NUMBERS.sub("...", _LOOP_NEST.sub("...", line))
    return _STRING.sub(_unless_private, line).rstrip()


def _unless_private(string: re.Match[str]) -> str:
    text = string[0]
    is_data = len(text) > _LONGEST_STRING or text.startswith('"0x')
    return '"..."' if is_data or "/" in text or "\\" in text else text


def without_locations(text: str) -> str:
    """Return IR without its `loc(...)` and its comments. Both may name the author's files."""
    kept, start, position = [], 0, 0
    while found := _LOCATION_OR_COMMENT.search(text, position):
        position = found.end()
        if found[0].startswith('"'):
            continue
        if found[0].endswith("loc(") and not found[0].startswith("//"):
            position = _closing(text, position)
        kept.append(text[start : found.start()])
        start = position
    return "".join([*kept, text[start:]])


def _closing(text: str, position: int) -> int:
    """Return the place after the `)` that closes a parenthesis which is open at `position`."""
    depth = 1
    for found in _BRACKET.finditer(text, position):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if not depth:
            return found.end()
    return len(text)
