"""Cuts the IR out of what surrounds it: colours, diagnostics, separators, resource trailers."""

import re
from collections.abc import Iterator

from pytest_npucov.support.errors import NpucovError

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SEPARATOR = re.compile(r"^// -----.*", re.MULTILINE)
_TRAILER = re.compile(r"^[ \t]*\{-#", re.MULTILINE)
# A blob starts with four bytes that give its alignment.
_RESOURCE = re.compile(r'^ *"?([^\s"]{1,500})"?: "0x[0-9A-F]{8}((?:[0-9A-F]{2}){1,128})"', re.M)
# A message, the op that it may quote on indented lines, or the source line with its caret.
_DIAGNOSTIC = re.compile(
    r"""^(?: (?![ \t%"\#!^}]|//) [^\n"]{0,300}? (?<![\w-]) )? (?:warning|note|remark|error):\ .*
        (?: \n.* \n[ \t]*\^[~ ]*$
          | (?<=operation:\ ) \n\S.* (?: (?:\n(?:[ \t^].*|\}.*\{))*+ \n\}.* )?
        )?""",
    re.MULTILINE | re.VERBOSE | re.IGNORECASE,
)


def pieces_of(text: str, file: str) -> Iterator[tuple[int, str]]:
    """The IR between `// -----` separators, each piece with the number of its line from 0."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "// -----" not in text:
        yield 0, _bare(text, file, 0)
        return
    if text.count("// -----// IR Dump ") > 1:
        raise NpucovError(
            file,
            "is a log of several passes, not one dump",
            f"Read it with: npucov passes {file}",
        )
    index = 0
    for piece in _SEPARATOR.split(text):
        yield index, _bare(piece, file, index)
        index += piece.count("\n")


def short_resources(text: str) -> dict[str, bytes]:
    """By name. A name that several pieces of the file define is left out."""
    start = text.find("{-#")
    found: dict[str, bytes] = {}
    for name, digits in _RESOURCE.findall(text, start) if start >= 0 else ():
        found[name] = b"" if name in found else bytes.fromhex(digits)
    return {name: data for name, data in found.items() if data}


def _bare(text: str, file: str, index: int) -> str:
    """Blank what is not IR, and keep the lines where they are."""
    if any(word in text for word in ("arning: ", "note: ", "emark: ", "rror: ", "ARNING: ")):
        text = _DIAGNOSTIC.sub(lambda found: "\n" * found[0].count("\n"), text)
    while "{-#" in text and (trailer := _TRAILER.search(text, max(text.find("{-#") - 80, 0))):
        start, end = trailer.start(), text.find("#-}", trailer.end())
        if end < 0:
            line = index + text.count("\n", 0, start) + 1
            raise NpucovError(
                f"{file}:{line}:1",
                "the file ends before this '{-#' is closed",
                "The dump looks cut short. Make it again, and check that the compiler finished.",
                "{-#\n^",
            )
        text = text[:start] + "\n" * text.count("\n", start, end) + text[end + 3 :]
    return text
