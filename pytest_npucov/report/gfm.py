"""Pieces of GitHub-flavoured Markdown in which a user's text stays text.

A backslash does not stop GitHub from making mentions and links, but a code span does. So whatever
is not a plain word or a number goes into one.
"""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from pytest_npucov.report.text import shorten
from pytest_npucov.support.errors import printable

_NAME_WIDTH, _TEXT_WIDTH, _LINES = 160, 600, 12
_PLAIN = re.compile(r"\(?([A-Za-z]+(['-][a-z]+)*|[-+]?[0-9][0-9,]*(\.[0-9]+)?%?|->)\)?[,.;:]?")
_WORD = re.compile(r"(?:\[[\d, ]*\]|\S)+")
"""A list of numbers, such as the tile `[8, 64]`, is one word."""
_COMMIT = re.compile(r"[0-9a-fA-F]{7}")


def folded(title: str, *blocks: str, is_open: bool = False) -> str:
    """Return blocks that show only their title until they are opened. The title is HTML."""
    tag = "<details open>" if is_open else "<details>"
    start = f"{tag}<summary>{title}</summary>"
    return "\n\n".join(filter(None, [start, *blocks, "</details>"]))


def head(headers: Sequence[str], align: str) -> str:
    return f"{row(headers)}\n{row(['--:' if side == 'r' else ':--' for side in align])}"


def row(cells: Iterable[object]) -> str:
    """Return a table row. Pipes are escaped, since one ends a cell even inside a code span."""
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def prose(text: str, in_html: bool = False) -> str:
    """Return a sentence with each word that could be markup, a link or a mention set as code."""
    pieces, set_as = [], tagged if in_html else code
    for is_plain, words in groupby(
        _WORD.findall(shorten(printable(text), _TEXT_WIDTH)), key=_is_plain
    ):
        joined = " ".join(words)
        core = joined.rstrip(",.;:") or joined
        pieces.append(joined if is_plain else set_as(core, _TEXT_WIDTH) + joined[len(core) :])
    return " ".join(pieces)


def _is_plain(word: str) -> bool:
    return bool(_PLAIN.fullmatch(word)) and not _COMMIT.search(word)


def code(text: str, width: int = _NAME_WIDTH) -> str:
    text = shorten(printable(text), width) or " "
    ticks = "`" * (_longest_ticks(text) + 1)
    if "`" in text:
        text = f" {text} "
    return f"{ticks}{text}{ticks}"


def tagged(text: str, width: int = _NAME_WIDTH) -> str:
    """Return text as code for an HTML block, inside which Markdown is not read."""
    return f"<code>{html.escape(shorten(printable(text), width))}</code>"


def fenced(lines: Sequence[str], language: str = "text") -> str:
    if len(lines) > _LINES:  # a compiler's last words, and the remedy, are at the end
        lines = [lines[0], f"({len(lines) - _LINES + 1} lines cut)", *lines[2 - _LINES :]]
    text = "\n".join(shorten(printable(line), _TEXT_WIDTH) for line in lines)
    fence = "`" * max(_longest_ticks(text) + 1, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
