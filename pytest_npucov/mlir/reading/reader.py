"""Reads a file of MLIR into ops."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_npucov.mlir.aliases import Aliases, BadAlias
from pytest_npucov.mlir.forms import Form
from pytest_npucov.mlir.ir import Block, FoldedRegion, Module, Op
from pytest_npucov.mlir.reading.boundaries import Kind
from pytest_npucov.mlir.reading.lifting import Lifted, lift, syntax_error
from pytest_npucov.mlir.reading.opaque import with_odd_text_quoted
from pytest_npucov.mlir.reading.scanner import Segment, scan
from pytest_npucov.mlir.reading.source import read_source
from pytest_npucov.mlir.reading.surroundings import pieces_of, short_resources
from pytest_npucov.mlir.syntax import REGION, BadSyntax
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown
from pytest_npucov.support.speed import collector_paused


def read_module(path: Path) -> Module:
    """Read text, compressed text or bytecode."""
    return parse_module(read_source(path), shown(path))


def parse_module(text: str, file: str = "<text>", first_line: int = 1) -> Module:
    """Parse MLIR text that holds some op. `file` and `first_line` say where it came from."""
    module = Module(file, parse_parts(text, file, first_line), short_resources(text))
    if all(op.name == "builtin.module" for op in module.walk()):
        raise NpucovError(
            file,
            "holds no ops" if text.strip() else "is empty",
            "Make the dump again, and check that the compiler finished.",
        )
    return module


def parse_parts(text: str, file: str, first_line: int) -> list[list[Op]]:
    """Return the top-level ops of each piece between separators that has any."""
    parts = []
    with collector_paused():
        for index, piece in pieces_of(text, file):
            try:
                parts.append(_parse_piece(piece, file, first_line + index))
            except NpucovError:
                if (quoted := with_odd_text_quoted(piece)) == piece:
                    raise
                parts.append(_parse_piece(quoted, file, first_line + index))
    return [part for part in parts if part]


def _parse_piece(text: str, file: str, first_line: int) -> list[Op]:
    lifted = lift(text, file, first_line)
    try:
        return _Assembler().assemble(lifted, first_line)
    except BadSyntax as error:
        place = lifted.place(error.offset)
        raise syntax_error(error.cause, text, place, file, first_line) from None


class _Unfinished(NamedTuple):
    """An op of which a region is open."""

    segments: list[Segment]
    names: list[str]
    labels: list[str]
    line: int
    regions: list[list[Block]]
    siblings: list[Op]


class _Assembler:
    """Joins the scanner's segments and the lifted names into ops."""

    def __init__(self) -> None:
        self._aliases = Aliases()
        self._forms: dict[tuple[Segment, ...], Form] = {}
        self._bodies: dict[Segment, tuple[Form, tuple[Form, ...]]] = {}
        self._open: list[_Unfinished] = []

    def assemble(self, lifted: Lifted, first_line: int) -> list[Op]:
        all_values, all_labels = lifted.values, lifted.labels
        ops: list[Op] = []
        value_at = label_at = 0
        for segment, line in scan(lifted.text, first_line):
            names = all_values[value_at : (value_at := value_at + segment.values)]
            labels: Sequence[str] = ()
            if segment.labels:
                labels = all_labels[label_at : (label_at := label_at + segment.labels)]
            if segment.form is not None:
                ops.append(Op(segment.form, names, labels, line))
            elif segment.parts:
                ops.append(self._folded(segment, names, labels, line))
            elif segment.before is not None or segment.opens is not None:
                ops = self._add_brace(segment, names, labels, line, ops)
            else:
                ops = self._add_other(segment, names, labels, line, ops)
        return ops

    def _folded(self, segment: Segment, names: list[str], labels: Sequence[str], line: int) -> Op:
        """Return an op that the scanner took in one piece with its region."""
        head, tail = segment.parts[0], segment.parts[-1]
        if segment not in self._bodies:
            inner = tuple(self._form((part,)) for part in segment.parts[1:-1])
            self._bodies[segment] = self._form((head, tail)), inner
        form, inner = self._bodies[segment]
        names_end, labels_end = len(names) - tail.values, len(labels) - tail.labels
        region = FoldedRegion(
            inner, names[head.values : names_end], labels[head.labels : labels_end], line + 1
        )
        own_labels = labels and [*labels[: head.labels], *labels[labels_end:]]
        return Op(form, names[: head.values] + names[names_end:], own_labels or (), line, region)

    def _add_brace(
        self, segment: Segment, names: list[str], labels: Sequence[str], line: int, ops: list[Op]
    ) -> list[Op]:
        """Add a segment that ends or begins a region. Return the list that the next op goes in."""
        if segment.before is None:
            op = _Unfinished([segment], names, list(labels), line, [], ops)
        else:
            op = self._open.pop()
            op.segments.append(segment)
            op.names.extend(names)
            op.labels.extend(labels)
        if segment.opens is not None:
            block = Block(None, [])
            op.regions.append([block])
            self._open.append(op)
            return block.ops
        form = self._form(tuple(op.segments))
        op.siblings.append(Op(form, op.names, op.labels or (), op.line, op.regions))
        return op.siblings

    def _add_other(
        self, segment: Segment, names: list[str], labels: Sequence[str], line: int, ops: list[Op]
    ) -> list[Op]:
        """Add a block label, an alias or a new op. Return the list that the next op goes in."""
        if segment.kind is Kind.BLOCK:
            if not self._open:
                raise BadSyntax("this block is in no region", segment.offset)
            label = Op(self._form((segment,)), names, labels, line)
            blocks = self._open[-1].regions[-1]
            if ops or blocks[-1].label is not None:
                blocks.append(Block(label, []))
            blocks[-1].label = label
            return blocks[-1].ops
        if segment.kind is Kind.ALIAS:
            self._aliases.define(segment.text, labels, segment.offset)
        else:
            segment.form = self._form((segment,))
            ops.append(Op(segment.form, names, labels, line))
        return ops

    def _form(self, segments: tuple[Segment, ...]) -> Form:
        form = self._forms.get(segments)
        if form is None:
            text = REGION.join([segment.text for segment in segments])
            try:
                form = Form(text, self._aliases, segments[0].borrowed_dialect)
            except BadAlias:
                raise
            except BadSyntax as error:
                raise BadSyntax(error.cause, _offset_in_text(segments, error.offset)) from None
            self._forms[segments] = form
        return form


def _offset_in_text(segments: Sequence[Segment], offset: int) -> int:
    for segment in segments:
        if offset <= len(segment.text):
            break
        offset -= len(segment.text) + len(REGION)
    return segment.offset + offset
