"""Cuts the IR out of what surrounds it: colours, the compiler's messages and separators."""

import re
from collections.abc import Iterator

from pytest_npucov.mlir.op_names import QUALIFIED
from pytest_npucov.mlir.syntax import TRAILER
from pytest_npucov.support.errors import NpucovError

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*+[A-Za-z]|\ufeff")
# A blob starts with four bytes that give its alignment.
_RESOURCE = re.compile(r'^ *"?([^\s"]{1,500})"?: "0x[0-9A-F]{8}((?:[0-9A-F]{2}){1,128})"', re.M)
_SEPARATOR = re.compile(r"// -----(?<![^\n]// -----)[ \t]*+$", re.MULTILINE)
_PASS_HEADER = re.compile(r"// (?:-----//|\*\*\*) IR Dump (?:Before|After) ")

_SEVERITY = re.compile(
    r":(?<=[a-z]:)(?:(?<=warning:)|(?<=note:)|(?<=remark:)|(?<=error:))", re.IGNORECASE
)
_MESSAGE = re.compile(
    r"""(?: (?![\s\#!^]) (?:(?!//)[^"%{}]){1,400}? :\d++:[ ]  # a file and a line
          | loc\(.{1,2000}?\):[ ]
          | [\w./\\-]++:[ ]  # a tool
        )?
        (?:fatal\ |\w{0,40}?)(?:warning|note|remark|error):""",
    re.VERBOSE | re.IGNORECASE,
)
_CARET = re.compile(r"[ \t~]*+\^[~ ]*+$")
_PYTHON_WARNING = re.compile(r"\.py:\d+: \w*Warning: ")
# Generous, because prose that is kept is an error, while IR that is dropped would be a misread.
_IR = re.compile(
    rf"""\s*+(?: [%"^}})] | // | \{{-\# | [\#!][\w$.-]++\s*+= | (?!e\.g\.|i\.e\.)[A-Za-z_]\w*+\.\w
               | (?:{"|".join(QUALIFIED)}|yield)\b )""",
    re.VERBOSE,
)


def pieces_of(text: str, file: str) -> Iterator[tuple[int, str]]:
    """Yield the IR between `// -----` separators, each piece with its line number from 0."""
    if "\x1b" in text or "\ufeff" in text:
        text = _INVISIBLE.sub("", text)
    has_comments = "/" in text
    if has_comments and len(_PASS_HEADER.findall(text)) > 1:
        remedy = f"Read it with: npucov passes {file}"
        raise NpucovError(file, "is a log of several passes, not one dump", remedy)
    if _SEVERITY.search(text):
        text = _without_messages(text)
    index = 0
    for piece in _SEPARATOR.split(text) if has_comments else [text]:
        yield index, piece
        index += piece.count("\n") if has_comments else 0


def _without_messages(text: str) -> str:
    """Blank the lines of the compiler's messages, and keep the other lines where they are."""
    lines = text.split("\n")
    at = 0
    while at < len(lines):
        end = _message_end(lines, at) if _opens_message(lines[at]) else at
        lines[at:end] = [""] * (end - at)
        at = max(end, at + 1)
    return "\n".join(lines)


def _opens_message(line: str) -> bool:
    return bool(_SEVERITY.search(line) and _MESSAGE.match(line))


def _message_end(lines: list[str], first: int) -> int:
    """Return the line after a message and the op, the prose or the source line that it quotes."""
    at = first + 1
    if _PYTHON_WARNING.search(lines[first]):
        quotes_source = at < len(lines) and lines[at].startswith("  ")
        return at + 1 if quotes_source else at
    if lines[first].rstrip().endswith(":") and at < len(lines):
        at = _quoted_op_end(lines, at)
    has_prose = False
    while at < len(lines) and not _opens_message(lines[at]):
        if at + 1 < len(lines) and _CARET.match(lines[at + 1]):
            return at + 2
        if _IR.match(lines[at]) or (lines[at][:1].isspace() and not has_prose):
            break
        has_prose = has_prose or bool(lines[at])
        at += 1
    return at


def _quoted_op_end(lines: list[str], first: int) -> int:
    """Return the line after a quoted op with regions, which MLIR prints without indenting it."""
    if lines[first][:1].isspace() or not lines[first].rstrip().endswith("{"):
        return first
    for at in range(first + 1, len(lines)):
        if _opens_message(lines[at]):
            break
        if lines[at].startswith("}") and not lines[at].rstrip().endswith("{"):
            return at + 1
    return first


def short_resources(text: str) -> dict[str, bytes]:
    """Return the data of short resources by name, leaving out names that are defined twice."""
    trailer = TRAILER.search(text)
    found: dict[str, bytes] = {}
    for name, digits in _RESOURCE.findall(text, trailer.start()) if trailer else ():
        found[name] = b"" if name in found else bytes.fromhex(digits)
    return {name: data for name, data in found.items() if data}
