"""Cuts lifted text into segments, and searches each distinct line for its boundaries only once."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.forms import Form
from pytest_npucov.mlir.reading.boundaries import (
    Inside,
    Kind,
    SegmentSearch,
    starts_op_on_new_line,
)
from pytest_npucov.mlir.syntax import BadSyntax

_NOT_SPACE = re.compile(r"\S")
_REST_OF_LINE = re.compile(r"[^\S\n]*+\n")
_MOST_JOINED_LINES = 32
_MOST_ALIKE = 16
_LONGEST_FIRST_LINE = 1000
_WINDOW_LINES = 1 << 12
_WINDOW = re.compile(rf"(?>.*+\n){{0,{_WINDOW_LINES}}}+")


class Segment(Struct, eq=False):
    """A distinct piece of text between two boundaries, without the braces of its regions."""

    kind: Kind
    text: str
    offset: int
    """Where in the text it first occurs."""
    values: int
    labels: int
    before: Inside | None
    opens: Inside | None
    borrowed_dialect: str
    form: Form | None = None
    """Set by the reader on a segment that is a whole op."""
    parts: "tuple[Segment, ...]" = ()
    """For an op that is taken in one piece with its block, the segment of each line."""


def scan(text: str, first_line: int) -> Iterator[tuple[Segment, int]]:
    """Yield each segment of a text that ends in a newline, with the number of its line.

    The first time that a line is met, `SegmentSearch` finds its segment token by token. A later
    equal line is only looked up, provided that the line after it surely starts something new.
    """
    lines: list[str] = []  # those from number `base` on: all at once could take ten times the text
    base = due = 0
    whole_lines: dict[str, Segment] = {}
    distinct: dict[tuple[object, ...], Segment] = {}
    wrapped: dict[str, list[Segment]] = {}
    joined: dict[tuple[Segment, ...], Segment] = {}
    regions: list[tuple[Inside, int]] = []  # each with the offset after its brace
    index = position = 0
    known: Segment | None = None  # what the line at `position` was when it last stood alone
    while True:
        segment, first = known, index
        if segment is not None:
            if index >= due:
                base, lines = index, _next_lines(text, position)
                due = base + _WINDOW_LINES - _MOST_JOINED_LINES - 1
            here = index - base
            end, last = position + len(lines[here]), index
            if segment.opens is not None and len(regions) < limits.NESTING_DEPTH:
                following = lines[here + 1 : here + _MOST_JOINED_LINES]
                if parts := _whole_op(segment, following, whole_lines):
                    segment = joined.get(parts) or joined.setdefault(parts, _join(parts))
                    last += len(parts) - 1
                    end += sum(map(len, following[: last - index])) + last - index
            known = whole_lines.get(lines[last + 1 - base])
            is_whole = known is not None or starts_op_on_new_line(text, end)
            if is_whole and (
                segment.before is None or (regions and segment.before == regions[-1][0])
            ):
                index, position = last + 1, end + 1
            else:
                segment = None
        if segment is None:
            found = _NOT_SPACE.search(text, position)
            if found is None:
                break
            start = found.start()
            first += text.count("\n", position, start)
            starts_line = first > index or text[position - 1] == "\n"
            segment, end = _wrapped_at(text, start, wrapped) or _segment_at(
                text, start, regions, distinct, wrapped
            )
            index, position, known = first + segment.text.count("\n"), end, None
            if rest := _REST_OF_LINE.match(text, end):
                if starts_line and index == first and not segment.borrowed_dialect:
                    whole_lines[text[text.rfind("\n", 0, start) + 1 : rest.end() - 1]] = segment
                index, position = index + 1, rest.end()
                known = whole_lines.get(text[position : text.find("\n", position)])
        if segment.before is not None:
            regions.pop()
        if segment.opens is not None:
            regions.append((segment.opens, end))
            if len(regions) > limits.NESTING_DEPTH:
                cause = f"regions are nested more than {limits.NESTING_DEPTH} deep"
                raise BadSyntax(cause, text.rindex("{", 0, end))
        yield segment, first_line + first
    if regions:
        opening = text.rindex("{", 0, regions[-1][1])
        raise BadSyntax("the file ends before this '{' is closed", opening)


def _next_lines(text: str, start: int) -> list[str]:
    window = _WINDOW.match(text, start)
    return window[0].split("\n") if window else []


def _whole_op(
    head: Segment, following: Sequence[str], whole_lines: Mapping[str, Segment]
) -> tuple[Segment, ...]:
    """Return the segments of an op with one block of plain ops, if each line was met before."""
    parts = [head]
    for line in following if head.before is None else ():
        part = whole_lines.get(line)
        if part is None or part.opens is not None:
            break
        parts.append(part)
        if part.before == head.opens:
            return tuple(parts)
        if part.form is None and not (len(parts) == 2 and part.kind is Kind.BLOCK):
            break
    return ()


def _join(parts: tuple[Segment, ...]) -> Segment:
    counts = sum(part.values for part in parts), sum(part.labels for part in parts)
    return Segment(Kind.OP, "", parts[0].offset, *counts, None, None, "", parts=parts)


def _wrapped_at(
    text: str, start: int, wrapped: Mapping[str, list[Segment]]
) -> tuple[Segment, int] | None:
    """Return an op of several lines that was met before, by its first line, and its end."""
    line_end = text.find("\n", start, start + _LONGEST_FIRST_LINE)
    for segment in wrapped.get(text[start:line_end], ()) if line_end > 0 else ():
        end = start + len(segment.text)
        if text.startswith(segment.text, start) and starts_op_on_new_line(text, end):
            return segment, end
    return None


def _segment_at(
    text: str,
    start: int,
    regions: list[tuple[Inside, int]],
    distinct: dict[tuple[object, ...], Segment],
    wrapped: dict[str, list[Segment]],
) -> tuple[Segment, int]:
    before = regions[-1][0] if regions and text[start] == "}" else None
    around = regions[-2:-1] if before else regions[-1:]
    extent = SegmentSearch(text, start, before, around[0][0].dialect if around else None)
    kind, end, opens = extent.find()
    start += before is not None
    body = text[start : end - (opens is not None)]
    key = body, before, opens, extent.borrowed
    if key not in distinct:
        counts = body.count("%"), body.count("@")
        distinct[key] = Segment(kind, body, start, *counts, before, opens, extent.borrowed)
        first_line, newline, _ = body.partition("\n")
        if newline and kind is Kind.OP and not (opens or extent.borrowed):
            wrapped[first_line] = [distinct[key], *wrapped.get(first_line, ())][:_MOST_ALIKE]
    return distinct[key], end
