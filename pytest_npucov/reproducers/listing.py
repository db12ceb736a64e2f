"""The text of a dump's ops and aliases. A reproducer is made of that text, and not printed anew.

Custom syntax belongs to each dialect, so only the dump's own words are sure to be valid.
"""

import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import pairwise

from pytest_npucov.mlir.excerpts import without_locations
from pytest_npucov.mlir.ir import Block, Module, Op
from pytest_npucov.mlir.syntax import STRING
from pytest_npucov.support.errors import NpucovError

_ALIAS = re.compile(r"\s*+([#!][\w$.-]++)\s*+=")
_BRACKET = re.compile(rf"{STRING}|//.*|[][(){{}}]")
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Listing:
    def __init__(self, text: str, module: Module) -> None:
        """`module` is what `text` was parsed into."""
        self.file = module.file
        self._lines = ["", *text.split("\n")]  # so that the first is number 1
        self._aliases: dict[str, list[tuple[int, str]]] = {}
        self._following: dict[Op, Op] = {}
        for ops in [*module.parts, *(b.ops for op in module.walk() for b in _blocks(op))]:
            self._following.update(pairwise(ops))
        for number, line in enumerate(self._lines):
            if found := _ALIAS.match(line):
                self._take_alias(found[1], number)

    def _take_alias(self, name: str, first: int) -> None:
        last = self._balanced(first, first)
        text = "\n".join(self._lines[first : last + 1]).strip()
        self._aliases.setdefault(name, []).append((first, text))
        self._lines[first : last + 1] = [""] * (last + 1 - first)

    def alias(self, name: str, near: Op) -> tuple[int, str] | None:
        """Return an alias's line and definition. The pieces of a file may each have their own."""
        earlier = [each for each in self._aliases.get(name, ()) if each[0] < near.line]
        return earlier[-1] if earlier else None

    def text(self, op: Op, replaced: Mapping[Op, Sequence[str]] | None = None) -> str:
        """Return an op without its indent and locations, with other lines for some ops in it."""
        lines = self._lines[op.line : self._last_line(op) + 1]
        for inner in sorted(replaced or (), key=lambda each: -each.line):
            first, last = inner.line - op.line, self._last_line(inner) - op.line
            margin = lines[first].removesuffix(lines[first].lstrip())
            lines[first : last + 1] = [margin + line for line in (replaced or {})[inner]]
        return _tidy(lines)

    def frame(self, container: Op) -> tuple[str, str]:
        """Return the text of an op before and after the ops of its one block."""
        inside = container.regions[0][0].ops
        opening = self._lines[container.line : inside[0].line]
        closing = self._lines[self._last_line(inside[-1]) + 1 : self._last_line(container) + 1]
        return _tidy(opening), _tidy(closing)

    def _last_line(self, op: Op) -> int:
        last = self._balanced(op.line, _last_inside(op).line)
        following = self._following.get(op)
        start = self._lines[op.line].lstrip()
        starts_line = not op.form.result_count or start.startswith(f"%{op.names[0]}")
        if not starts_line or (following and following.line <= last):
            remedy = "Print it with one op on a line, as mlir-opt does."
            raise NpucovError(f"{self.file}:{op.line}", "has several ops on this line", remedy)
        return following.line - 1 if following else last

    def _balanced(self, first: int, least: int) -> int:
        """Return the first line from `least` on at which all brackets since `first` are closed."""
        depth = 0
        for number in range(first, len(self._lines)):
            depth += sum(_DEPTHS.get(mark, 0) for mark in _BRACKET.findall(self._lines[number]))
            if depth <= 0 and number >= least:
                return number
        return len(self._lines) - 1


def _blocks(op: Op) -> list[Block]:
    return [block for region in op.regions for block in region]


def _last_inside(op: Op) -> Op:
    while filled := [block for block in _blocks(op) if block.ops]:
        op = filled[-1].ops[-1]
    return op


def _tidy(lines: Sequence[str]) -> str:
    bare = [line.rstrip() for line in without_locations("\n".join(lines)).split("\n")]
    return textwrap.dedent("\n".join(filter(None, bare)))
