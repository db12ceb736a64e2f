"""Takes comments and names out of MLIR text, so that statements of one shape become equal.

Every step keeps the lines where they are, and a search starts from one literal character where
it can, which is several times quicker than a choice of them.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from pytest_npucov.mlir.syntax import MASK, STRING, TRAILER, BadSyntax
from pytest_npucov.support.errors import NpucovError, printable

_NAME = "[-A-Za-z0-9_$.]"
_VALUE = re.compile(rf"%({_NAME}++(?:#[0-9]++|))")
_SYMBOL = rf"@(?:{_NAME}++|{STRING})"
_KEY = 'util.buffer.constant : !util.buffer = "'
# Other labels, by a text without which there is none: parameter names and locations.
_RARER_LABELS = {
    '::"': f"::{STRING}",
    _KEY: rf'"(?<={re.escape(_KEY)})[\w./-]++"',
    "loc(": rf"\((?:#loc[0-9]*+|{STRING}:[0-9]++:[0-9]++)\)",
}
_NAMELESS = re.compile(rf'%(?!{_NAME})|@(?!{_NAME}|")')
_STRING = re.compile(STRING)
_UP_TO_COMMENT = re.compile(rf'(?>[^"/\n]++|{STRING}|/(?!/))*+(?=//)')
# Ends before a string that the patterns above could mistake for code, or that is not closed.
_UP_TO_ODD_STRING = re.compile(r'(?>[^"]++|"[^"\\\n%@#]*+(?<!::)")*+(?=")')
_UP_TO_FOREIGN = re.compile(rf"(?>[\0-!#-\x7f\s]++|{STRING})*+(?=.)")
_BATCH_CHARACTERS = 1 << 16
_EXCERPT_WIDTH = 90


class Lifted(Struct, frozen=True):
    """`text` has `%` for each of `values` and `@` for each of `labels`, on the same lines."""

    text: str
    values: list[str]
    labels: list[str]

    def place(self, offset: int) -> tuple[int, int]:
        """Return the line and column, from 0, that an offset of `text` had before the lifting."""
        text = self.text
        start = text.rfind("\n", 0, offset) + 1
        values = self.values[text.count("%", 0, start) : text.count("%", 0, offset)]
        labels = self.labels[text.count("@", 0, start) : text.count("@", 0, offset)]
        lifted = sum(map(len, values)) + sum(map(len, labels)) - len(labels)
        return text.count("\n", 0, offset), offset - start + lifted


def lift(original: str, file: str, first_line: int) -> Lifted:
    text = _without_comments(original if original.endswith("\n") else f"{original}\n")
    try:
        text = _with_strings_masked(text)
        if not text.isascii() and (foreign := _UP_TO_FOREIGN.match(text)):
            raise BadSyntax(f"{text[foreign.end()]!r} is not expected here", foreign.end())
        text = _without_trailers(text)
        return _without_names(text)
    except BadSyntax as error:
        place = Lifted(text, [], []).place(error.offset)
        raise syntax_error(error.cause, original, place, file, first_line) from None


def syntax_error(
    cause: str, original: str, place: tuple[int, int], file: str, first_line: int
) -> NpucovError:
    """Return an error that shows the line as the user wrote it, with a caret."""
    index, column = place
    found = re.match(rf"(?>.*+\n){{0,{index}}}+(.*+)", original)
    line = found[1].replace("\t", " ") if found else ""
    left = column - _EXCERPT_WIDTH // 2 if column > _EXCERPT_WIDTH - 10 else 0
    margin = " " * len(printable(line[left:column]))
    return NpucovError(
        f"{file}:{first_line + index}:{column + 1}",
        cause,
        "The dump looks cut short. Make it again, and check that the compiler finished."
        if cause.startswith("the file ends")
        else "Check that this file is MLIR as the compiler wrote it.",
        f"{printable(line[left : left + _EXCERPT_WIDTH])}\n{margin}^",
    )


def _without_comments(text: str) -> str:
    kept, position, line_end = [], 0, 0
    while (slash := text.find("/", line_end)) >= 0:
        line_end = text.index("\n", slash)
        if code := _UP_TO_COMMENT.match(text, text.rfind("\n", 0, slash) + 1):
            kept.append(text[position : code.end()])
            position = line_end
    return "".join([*kept, text[position:]])


def _with_strings_masked(text: str) -> str:
    kept: list[str] = []
    position = 0
    while ordinary := _UP_TO_ODD_STRING.match(text, position):
        string = _STRING.match(text, ordinary.end())
        if string is None:
            is_last = text[text.index("\n", ordinary.end()) :].isspace()
            cause = "the file ends inside this string" if is_last else "this string is not closed"
            raise BadSyntax(cause, ordinary.end())
        kept += ordinary[0], string[0].translate(MASK)
        position = string.end()
    return "".join([*kept, text[position:]])


def _without_trailers(text: str) -> str:
    """Drop each `{-# ... #-}`, in which MLIR keeps resources."""
    kept: list[str] = []
    position = 0
    while opening := TRAILER.search(text, position):
        start = opening.start()
        end = text.find("#-}", start + 3) + 3
        if end < start + 3:
            raise BadSyntax("the file ends before this '{-#' is closed", start)
        last_line = end - max(text.rfind("\n", start, end) + 1, start)
        kept += text[position:start], "\n" * text.count("\n", start, end), " " * last_line
        position = end
    return "".join([*kept, text[position:]])


def _without_names(text: str) -> Lifted:
    shapes: list[str] = []
    values: list[str] = []
    labels: list[str] = []
    for batch in _batches(text):
        pieces = _VALUE.split(batch)
        values += pieces[1::2]
        batch = "%".join(pieces[::2])
        rarer = [pattern for sign, pattern in _RARER_LABELS.items() if sign in batch]
        pieces = re.split(f"({'|'.join([_SYMBOL, *rarer])})", batch)
        labels += pieces[1::2]
        shapes.append("@".join(pieces[::2]))
    shape = "".join(shapes)
    if (shape.count("%"), shape.count("@")) != (len(values), len(labels)):
        at = next(_NAMELESS.finditer(text)).start()
        is_last = text[at + 1 :].isspace()
        raise BadSyntax("the file ends inside this name" if is_last else "a name must follow", at)
    return Lifted(shape, values, labels)


def _batches(text: str) -> Iterator[str]:
    """Yield whole lines, a few at a time. Split all at once, a text takes ten times its size."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BATCH_CHARACTERS) + 1 or len(text)
        yield text[start:end]
        start = end
