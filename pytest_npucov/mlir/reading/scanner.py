"""Cuts lifted text into segments, and searches each distinct line for its boundaries only once."""

import re
from collections.abc import Iterator, Mapping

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
    """For an op that is taken in one piece with its block, the segment of each line. Its `text` is
    then all that follows the first line."""


def scan(text: str, first_line: int) -> Iterator[tuple[Segment, int]]:
    """Yield each segment of a text that ends in a newline, with the number of its line.

    The first time that a line is met, `SegmentSearch` finds its segment token by token. A later
    equal line is only looked up, provided that the line after it surely starts something new.
    """
    whole_lines: dict[str, Segment] = {}
    distinct: dict[tuple[object, ...], Segment] = {}
    wrapped: dict[str, list[Segment]] = {}
    blocks = _Blocks(text, whole_lines)
    regions: list[tuple[Inside, int]] = []  # each with the offset after its brace
    line, position, line_end = first_line, 0, 0
    known: Segment | None = None  # what the line at `position` was when it last stood alone
    while True:
        while known is not None and known.form is not None:  # most lines are one plain op
            following = text.find("\n", line_end + 1)
            after = whole_lines.get(text[line_end + 1 : following])
            if after is None:
                break
            yield known, line
            known, line, position, line_end = after, line + 1, line_end + 1, following
        segment, first = known, line
        if segment is not None:
            end, last = line_end, line
            may_fold = segment.opens is not None and len(regions) < limits.NESTING_DEPTH
            if may_fold and (whole := blocks.after(segment, end)):
                segment, end, last = whole, end + len(whole.text), line + len(whole.parts) - 1
            start = end + 1
            line_end = text.find("\n", start)
            known = whole_lines.get(text[start:line_end])
            is_whole = known is not None or starts_op_on_new_line(text, end)
            if is_whole and (
                segment.before is None or (regions and segment.before == regions[-1][0])
            ):
                line, position = last + 1, start
            else:
                segment = None
        if segment is None:
            found = _NOT_SPACE.search(text, position)
            if found is None:
                break
            start = found.start()
            first += text.count("\n", position, start)
            starts_line = first > line or text[position - 1] == "\n"
            segment, end = _wrapped_at(text, start, wrapped) or _segment_at(
                text, start, regions, distinct, wrapped
            )
            line, position, known = first + segment.text.count("\n"), end, None
            if rest := _REST_OF_LINE.match(text, end):
                if starts_line and line == first and not segment.borrowed_dialect:
                    whole_lines[text[text.rfind("\n", 0, start) + 1 : rest.end() - 1]] = segment
                line, position = line + 1, rest.end()
                line_end = text.find("\n", position)
                known = whole_lines.get(text[position:line_end])
        if segment.before is not None:
            regions.pop()
        if segment.opens is not None:
            regions.append((segment.opens, end))
            if len(regions) > limits.NESTING_DEPTH:
                cause = f"regions are nested more than {limits.NESTING_DEPTH} deep"
                raise BadSyntax(cause, text.rindex("{", 0, end))
        yield segment, first
    if regions:
        opening = text.rindex("{", 0, regions[-1][1])
        raise BadSyntax("the file ends before this '{' is closed", opening)


class _Blocks:
    """Takes an op with one block of plain ops in one piece, if each of its lines was met before."""

    def __init__(self, text: str, whole_lines: Mapping[str, Segment]) -> None:
        self._text, self._whole_lines = text, whole_lines
        self._latest: dict[Segment, list[Segment]] = {}

    def after(self, head: Segment, end: int) -> Segment | None:
        """Return the whole op whose first line is `head` and ends at `end`, if there is one."""
        text, alike = self._text, self._latest.get(head, ())
        for whole in alike:
            if text.startswith(whole.text, end) and text[end + len(whole.text)] == "\n":
                return whole
        new = None if head.before else self._by_lines(head, end)
        if new:
            self._latest[head] = [new, *alike][:_MOST_ALIKE]
        return new

    def _by_lines(self, head: Segment, start: int) -> Segment | None:
        text, parts, end = self._text, [head], start
        while len(parts) < _MOST_JOINED_LINES:
            before, end = end, text.find("\n", end + 1)
            part = self._whole_lines.get(text[before + 1 : end])
            if part is None or part.opens is not None:
                break
            parts.append(part)
            if part.before == head.opens:
                counts = sum(part.values for part in parts), sum(part.labels for part in parts)
                rest = text[start:end]
                return Segment(Kind.OP, rest, head.offset, *counts, None, None, "", None, (*parts,))
            if part.form is None and not (len(parts) == 2 and part.kind is Kind.BLOCK):
                break
        return None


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
