"""Takes comments and names out of MLIR text, so that statements of one shape become equal."""

import re
from dataclasses import dataclass

from pytest_npucov.support.errors import NpucovError

_VALUE = re.compile(r"%([-\w$.]++(?:#\d+)?)")
_SYMBOLS = r'@[-\w$.]+|@"(?:[^"\\\n]|\\.)*"|::"[^"\n\\]*"'
_LABEL = re.compile(f"({_SYMBOLS})")
_LABEL_OR_LOCATION = re.compile(rf'({_SYMBOLS}|\(#loc\d*\)|\("[^"\n\\]*":\d+:\d+\))')
# Runs up to the next comment, or the next string that the patterns above could mistake for code.
_ORDINARY = re.compile(r'(?:[^"/]++|"[^"\\\n%@#]*+(?<!::)"|/(?!/))*+')
_SPECIAL = re.compile(r'//[^\n]*|"(?:[^"\\\n]|\\.)*+"|"[^\n]*')
_HEX_ESCAPES = {ord(mark): f"\\{ord(mark):02X}" for mark in "%@#:"}
_EXCERPT_WIDTH = 90


@dataclass(frozen=True, slots=True)
class Lifted:
    """`text` has `%` for each of `values` and `@` for each of `labels`, on the same lines."""

    text: str
    values: list[str]
    labels: list[str]
    original: str
    file: str
    first_line: int

    def error(self, cause: str, offset: int) -> NpucovError:
        """An error at an offset of `text`, shown in the line as the user wrote it."""
        index = self.text.count("\n", 0, offset)
        start = self.text.rfind("\n", 0, offset) + 1
        line = self.original.split("\n", index + 1)[index].expandtabs(1)
        values = iter(self.values[self.text.count("%", 0, start) :])
        labels = iter(self.labels[self.text.count("@", 0, start) :])
        before = self.text[start:offset]
        column = len(before) + sum(len(next(values, "")) for _ in range(before.count("%")))
        column += sum(len(next(labels, "@")) - 1 for _ in range(before.count("@")))
        column = min(column, len(line))
        left = max(0, column - _EXCERPT_WIDTH // 2) if column > _EXCERPT_WIDTH - 10 else 0
        cut_short = "ends" in cause
        return NpucovError(
            f"{self.file}:{self.first_line + index}:{column + 1}",
            cause,
            "The dump looks cut short. Make it again, and check that the compiler finished."
            if cut_short
            else "Check that this file is MLIR as the compiler wrote it.",
            f"{line[left : left + _EXCERPT_WIDTH]}\n{' ' * (column - left)}^",
        )


def lift(original: str, file: str, first_line: int) -> Lifted:
    original = f"{original}\n"
    pieces = _VALUE.split(_without_comments(original))
    text, values = "%".join(pieces[::2]), pieces[1::2]
    pieces = (_LABEL_OR_LOCATION if "loc(" in text else _LABEL).split(text)
    lifted = Lifted("@".join(pieces[::2]), values, pieces[1::2], original, file, first_line)
    if lifted.text.count("%") != len(values) or lifted.text.count("@") != len(lifted.labels):
        raise _nameless(original, file, first_line)
    return lifted


def _without_comments(text: str) -> str:
    """Also escapes what is in a string and looks like a name, which keeps the string's value."""
    kept, position = [], 0
    while (ordinary := _ORDINARY.match(text, position)) and (
        special := _SPECIAL.match(text, ordinary.end())
    ):
        kept.append(ordinary[0])
        if special[0][0] == '"':
            kept.append(special[0].translate(_HEX_ESCAPES))
        position = special.end()
    return "".join([*kept, text[position:]]) if kept else text


def _nameless(original: str, file: str, first_line: int) -> NpucovError:
    text = _without_comments(original)
    mark = re.search(r'%(?![-\w$.])|@(?![-\w$.]|"(?:[^"\\\n]|\\.)*")', text)
    offset = mark.start() if mark else 0
    cut_short = not text[offset + 1 :].strip()
    cause = "the file ends in the middle of a name" if cut_short else "a name must follow this mark"
    return Lifted(text, [], [], original, file, first_line).error(cause, offset)
