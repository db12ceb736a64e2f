"""Finds where statements and regions begin and end. What they say is left to the grammar.

Printed IR has one op a line, but people wrap ops and put several on a line, so `_Extent` goes by
tokens: results, open brackets, and a word or mark that still wants something after it. A line
that it has once found to be a whole segment is not looked at again.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.forms import QUALIFIED, Form
from pytest_npucov.mlir.grammar import BadSyntax

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_RESULTS = r"%(?:\s*:\s*\d+)?+(?:\s*,\s*%(?:\s*:\s*\d+)?+)*+\s*=\s*"
_BARE = rf"(?:{'|'.join(QUALIFIED)}|yield)(?![\w$.])"
_DOTTED = r"[A-Za-z_][\w$]*+\.[\w$.]++"
_GENERIC = rf"{_STRING}(?=\s*\([\s%,]*+\))"
_OP_NAME = rf"(?:{_DOTTED}|{_BARE}|{_GENERIC})"

_HEAD = re.compile(rf"{_RESULTS}({_STRING}|[A-Za-z_][\w$.]*)|({_OP_NAME})")
_ALIAS = re.compile(r"[#!][\w$.-]+\s*=(?![=>])")
_BLOCK = re.compile(r"\^[-\w$.]+\s*")
_STARTS = re.compile(rf"{_RESULTS}{_OP_NAME}|{_OP_NAME}(?!\s*=)")
_STARTS_BARE = re.compile(rf"{_RESULTS}[A-Za-z_]")
_SURELY_NEXT = re.compile(rf"\s*(?:{_RESULTS}{_OP_NAME}|\}})")
_REGION = re.compile(rf"\s*(?:\^|{_RESULTS}[A-Za-z_\"]|{_OP_NAME}\s*+(?![=,}}]))")
_LONE_NAME = re.compile(rf"(\s*)({_OP_NAME})?\s*\}}\s*(:|ins\b)?")
_TOKEN = re.compile(rf"\s*+({_STRING}|[!#]?[\w$.]++(?:<[\w\s,.?*\[\]]*+>)?|[-=]>|[<>]=|\S)")
_BRACKET = re.compile(rf'(?:[^][(){{}}<>"=-]++|{_STRING}|[-=]>?|[<>]=|<[\w\s,.?*]*+>)*+(.)', re.S)
_PARENS = re.compile(rf'(?:[^()"]++|{_STRING})*+([()])')
_SPACE = re.compile(r"\s*")
_REST_OF_LINE = re.compile(r"[^\S\n]*\n")

_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_WANT_MORE = frozenset({"=", ",", ":", "->", "=>", "applies", "to", "into", "as", "attributes"})
_WRAP_A_NAME = ("operator", "ukernel")


class Kind(Enum):
    OP = auto()
    """An op, up to its end or its first region."""
    TAIL = auto()
    """From the `}` of a region to the end of the op, or to its next region."""
    BLOCK = auto()
    ALIAS = auto()


class _Inside(NamedTuple):
    """How an op stood when one of its regions opened."""

    brackets: str
    is_generic: bool


@dataclass(slots=True, eq=False)
class Segment:
    """A distinct piece of text between two boundaries, without the braces of its regions."""

    kind: Kind
    text: str
    values: int
    labels: int
    before: _Inside | None
    opens: _Inside | None
    form: Form | None = None


def scan(text: str) -> Iterator[tuple[Segment, int]]:
    """Each segment of text that ends in a newline, with the number of its line from 0."""
    lines = text.split("\n")
    whole_lines: dict[str, Segment] = {}
    distinct: dict[tuple[object, ...], Segment] = {}
    regions: list[tuple[_Inside, int]] = []
    index = position = line_start = 0
    while True:
        line = lines[index]
        segment = whole_lines.get(line) if position == line_start else None
        if (
            segment is not None
            and (segment.before is None or (regions and segment.before == regions[-1][0]))
            and (lines[index + 1] in whole_lines or _SURELY_NEXT.match(text, position + len(line)))
        ):
            first = index
            index += 1
            end = position + len(line)
            position = line_start = end + 1
        else:
            start = _skip_space(text, position)
            if start == len(text):
                break
            first = index + text.count("\n", position, start)
            alone = position == line_start or first > index
            before = regions[-1][0] if regions and text[start] == "}" else None
            kind, end, opens = _Extent(text, start, before).find()
            body = text[start + (kind is Kind.TAIL) : end - (opens is not None)]
            key = (body, before, opens)
            segment = distinct.get(key) or distinct.setdefault(
                key, Segment(kind, body, body.count("%"), body.count("@"), before, opens)
            )
            index, position = first + body.count("\n"), end
            if rest := _REST_OF_LINE.match(text, end):
                if alone and index == first:
                    whole_lines[lines[first]] = segment
                index += 1
                position = line_start = rest.end()
        if segment.before is not None:
            regions.pop()
        if segment.opens is not None:
            regions.append((segment.opens, end))
            if len(regions) > limits.NESTING_DEPTH:
                raise BadSyntax(
                    f"regions are nested more than {limits.NESTING_DEPTH} deep", end - 1
                )
        yield segment, first
    if regions:
        opening = text.rindex("{", 0, regions[-1][1])
        raise BadSyntax("the file ends before this '{' is closed", opening)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


class _Extent:
    """The search for the end of one segment."""

    def __init__(self, text: str, start: int, before: _Inside | None) -> None:
        self.text, self.start, self.before = text, start, before
        self.open = [(bracket, start) for bracket in before.brackets] if before else []
        self.is_generic = before is not None and before.is_generic
        self.name = ""
        self.previous = "}"

    def find(self) -> tuple[Kind, int, _Inside | None]:
        """The segment's kind, its end, and whether a region opens there."""
        text, start = self.text, self.start
        if self.before is not None:
            return Kind.TAIL, *self._run(start + 1)
        if head := _HEAD.match(text, start):
            self.previous = self.name = head[1] or head[2]
            self.is_generic = self.name[0] == '"'
            return Kind.OP, *self._run(head.end())
        if alias := _ALIAS.match(text, start):
            self.previous = "="
            return Kind.ALIAS, self._run(alias.end(), regions=False)[0], None
        if end := self._block_label_end(start):
            return Kind.BLOCK, end, None
        raise BadSyntax(
            "this '}' closes nothing" if text[start] == "}" else "expected an op", start
        )

    def _run(self, position: int, regions: bool = True) -> tuple[int, _Inside | None]:
        text, still_open = self.text, self.open
        while found := (_BRACKET if still_open else _TOKEN).match(text, position):
            token, at = found[1], found.start(1)
            if at - self.start > limits.STATEMENT_CHARACTERS:
                megabytes = limits.STATEMENT_CHARACTERS >> 20
                raise BadSyntax(
                    f"this op is longer than {megabytes} MiB without weights", self.start
                )
            if token in _CLOSING:
                if token == "{" and regions and self._opens_region(found.end()):
                    brackets = "".join(bracket for bracket, _ in still_open)
                    return found.end(), _Inside(brackets, self.is_generic)
                still_open.append((token, at))
                if len(still_open) > limits.NESTING_DEPTH:
                    raise BadSyntax(
                        f"brackets are nested more than {limits.NESTING_DEPTH} deep", at
                    )
            elif token == '"':
                raise BadSyntax("this string is not closed on its line", at)
            elif still_open:
                bracket, opened = still_open.pop()
                if token != _CLOSING[bracket]:
                    raise BadSyntax(f"this {bracket!r} is closed by a {token!r}", opened)
            elif token == "}" or self._starts_next(token, position, at):
                return position, None
            elif token in (")", "]", ">"):
                raise BadSyntax(f"this {token!r} closes nothing", at)
            self.previous, position = token, found.end()
        if still_open:
            bracket, opened = still_open[-1]
            raise BadSyntax(f"the file ends before this {bracket!r} is closed", opened)
        if self.previous in _WANT_MORE:
            raise BadSyntax("the file ends in the middle of this op", self.start)
        return position, None

    def _opens_region(self, after: int) -> bool:
        """Whether the `{` before `after` holds ops, and not attributes or sizes."""
        if len(self.open) > 1 or (self.open and self.open[0][0] != "("):
            return False
        if self.is_generic:
            return (
                bool(self.open) and self.text[max(after - 200, 0) : after - 1].rstrip()[-1] in "(,"
            )
        if _REGION.match(self.text, after):
            return True
        lone = _LONE_NAME.match(self.text, after)
        if lone is None or self.open or self.previous in _WANT_MORE:
            return False
        space, name, signature = lone.groups()
        # `{ x.y }` is a unit attribute or an op without operands.
        if name is None or name.endswith(("return", "yield", "terminator")):
            return True
        return "\n" in space and not signature

    def _starts_next(self, token: str, gap: int, at: int) -> bool:
        if self.previous in _WANT_MORE:
            return False
        text, first = self.text, token[0]
        if first == "^":
            return bool(self._block_label_end(at))
        if first in "#!":
            return _ALIAS.match(text, at) is not None and "\n" in text[gap:at]
        if _STARTS.match(text, at):
            return first != '"' or self.previous is not self.name or self._begins_its_line(gap, at)
        return (
            first == "%" and bool(_STARTS_BARE.match(text, at)) and self._begins_its_line(gap, at)
        )

    def _begins_its_line(self, gap: int, at: int) -> bool:
        """Whether the token is first on a line that is indented no deeper than the op."""
        newline = self.text.rfind("\n", gap, at)
        if newline < 0 or (
            self.previous is self.name and any(w in self.name for w in _WRAP_A_NAME)
        ):
            return False
        return at - newline <= self.start - self.text.rfind("\n", 0, self.start)

    def _block_label_end(self, at: int) -> int:
        """Where `^name(...):` ends, or 0 if this is only a mention of a block."""
        name = _BLOCK.match(self.text, at)
        if name is None:
            return 0
        position, depth = name.end(), 0
        while self.text.startswith("(", position) or depth:
            paren = _PARENS.match(self.text, position)
            if paren is None:
                raise BadSyntax("the file ends before this '(' is closed", name.end())
            position, depth = paren.end(), depth + (1 if paren[1] == "(" else -1)
            if depth > limits.NESTING_DEPTH:
                raise BadSyntax(f"brackets are nested more than {limits.NESTING_DEPTH} deep", at)
        position = _skip_space(self.text, position)
        return position + 1 if self.text.startswith(":", position) else 0
