"""Reads a file of MLIR into ops."""

import re
from pathlib import Path

from pytest_npucov.mlir.forms import Aliases, Form
from pytest_npucov.mlir.grammar import BadSyntax
from pytest_npucov.mlir.ir import Block, Module, Op
from pytest_npucov.mlir.lifting import Lifted, lift
from pytest_npucov.mlir.scanner import Kind, Segment, scan
from pytest_npucov.mlir.source import read_source
from pytest_npucov.mlir.surroundings import pieces_of, short_resources
from pytest_npucov.mlir.syntax import REGION
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown
from pytest_npucov.support.memory import collector_paused

_MOST_RESULTS = 1 << 16
_NO_LABELS: tuple[str, ...] = ()
_FIRST_WORD = re.compile(r'[^=]*?=\s*"?(\w+)|"?(\w+)')


def read_module(path: Path) -> Module:
    """Read text, compressed text or bytecode."""
    return parse_module(read_source(path), shown(path))


def parse_module(text: str, file: str = "<text>", first_line: int = 1) -> Module:
    """Parse MLIR text. `file` and `first_line` say where it came from."""
    with collector_paused():
        parts = [
            _Assembler(lift(piece, file, first_line + index)).assemble()
            for index, piece in pieces_of(text, file)
        ]
    module = Module(file, [part for part in parts if part], short_resources(text))
    if all(op.name == "builtin.module" for op in module.walk()):
        raise NpucovError(
            file,
            "holds no ops" if text.strip() else "is empty",
            "Make the dump again, and check that the compiler finished.",
        )
    return module


class _Assembler:
    """Joins the scanner's segments and the lifted names into ops."""

    def __init__(self, lifted: Lifted) -> None:
        self._lifted = lifted
        self._aliases = Aliases()
        self._forms: dict[tuple[Segment, ...], Form] = {}
        # For each op whose region is open: its segments, the op so far, and where it will go.
        self._open: list[
            tuple[tuple[Segment, ...], list[str], list[str], int, list[list[Block]]]
        ] = []

    def assemble(self) -> list[Op]:
        try:
            return self._assemble()
        except BadSyntax as error:
            raise self._lifted.error(error.cause, error.offset) from None

    def _assemble(self) -> list[Op]:
        values, all_labels = self._lifted.values, self._lifted.labels
        first_line, opened = self._lifted.first_line, self._open
        top: list[Op] = []
        ops = top
        value_at = label_at = 0
        for segment, index in scan(self._lifted.text):
            names = values[value_at : (value_at := value_at + segment.values)]
            labels: list[str] | tuple[str, ...] = _NO_LABELS
            if segment.labels:
                labels = all_labels[label_at : (label_at := label_at + segment.labels)]
            kind = segment.kind
            if kind is Kind.OP and segment.opens is None:
                form = segment.form or self._form((segment,), index)
                ops.append(Op(form, names, labels, first_line + index))
            elif kind is Kind.OP:
                ops = []
                opened.append(((segment,), names, list(labels), index, [[Block(None, ops)]]))
            elif kind is Kind.TAIL:
                segments, head_names, head_labels, start, regions = opened.pop()
                segments += (segment,)
                head_names += names
                head_labels += labels
                if segment.opens is not None:
                    ops = []
                    regions.append([Block(None, ops)])
                    opened.append((segments, head_names, head_labels, start, regions))
                else:
                    form = self._forms.get(segments) or self._form(segments, start)
                    ops = opened[-1][4][-1][-1].ops if opened else top
                    ops.append(Op(form, head_names, head_labels, first_line + start, regions))
            elif kind is Kind.BLOCK and opened:
                form = segment.form or self._form((segment,), index)
                label, blocks = Op(form, names, labels, first_line + index), opened[-1][4][-1]
                if blocks[-1].label is None and not ops:
                    blocks[-1].label = label
                else:
                    ops = []
                    blocks.append(Block(label, ops))
            elif kind is Kind.ALIAS:
                name, _, definition = segment.text.partition("=")
                self._aliases.define(name.strip(), definition, labels)
            else:
                raise BadSyntax("this block is in no region", self._offset(segment, index))
        return top

    def _form(self, segments: tuple[Segment, ...], index: int) -> Form:
        head = segments[0]
        parent = _FIRST_WORD.match(self._open[-1][0][0].text[:80]) if self._open else None
        dialect = (parent[1] or parent[2]) if parent else "builtin"
        try:
            form = Form(REGION.join(segment.text for segment in segments), self._aliases, dialect)
            if form.result_count > _MOST_RESULTS:
                raise BadSyntax(f"this op has more than {_MOST_RESULTS} results")
        except BadSyntax as error:
            within = error.offset if error.offset <= len(head.text) else 0
            raise BadSyntax(error.cause, self._offset(head, index) + within) from None
        if len(segments) == 1:
            head.form = form
        else:
            self._forms[segments] = form
        return form

    def _offset(self, segment: Segment, index: int) -> int:
        text = self._lifted.text
        return text.find(segment.text, len(text) - len(text.split("\n", index)[-1]))
