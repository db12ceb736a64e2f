"""Figures and tables as text. Whatever comes from a user's file stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

from pytest_npucov.graph.paths import unfold_path
from pytest_npucov.layers.tree import lineage, repeated
from pytest_npucov.support.errors import NpucovError, printable, some

WIDTH = 100
_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=(?:[kMGT]?B|ms|mJ)\b)")


def shorten(text: str, width: int) -> str:
    """Cut out the middle, since both ends of a path or a name tell the most."""
    if len(text) <= width:
        return text
    head = (width - 3) // 3
    return f"{text[:head]}...{text[len(text) - (width - 3 - head) :]}"


def layer_name(path: str) -> str:
    """Return a layer's path for display. The empty path, of the model itself, is `(root)`."""
    return path or "(root)"


def some_layers(paths: Sequence[str], most: int) -> str:
    return some(list(map(layer_name, outermost(paths))), most)


def outermost(folded: Sequence[str]) -> list[str]:
    """Return folded paths without those that are inside another of them.

    What narrows the place down stays: the only child that is listed, and the blocks of a list
    below the root or a wrapper.
    """
    unfolded = {text: [text] for text in folded}
    for text in folded:
        with suppress(NpucovError):  # then the braces are part of a name
            unfolded[text] = unfold_path(text)
    listed = {path for paths in unfolded.values() for path in paths}
    children: dict[str, set[str]] = {}
    for path in listed:
        for parent, child in pairwise(lineage(path)):
            children.setdefault(parent, set()).add(child)

    def is_inside(path: str) -> bool:
        outer = [each for each in lineage(path)[1:-1] if each in listed and len(children[each]) > 1]
        return any(repeated(each) or not repeated(path) for each in outer)

    return [text for text, paths in unfolded.items() if not all(map(is_inside, paths))]


def wrapped(text: str, indent: str = "") -> list[str]:
    """Return lines of at most WIDTH columns. A path, a name or a figure is never broken."""
    lines = textwrap.wrap(
        _BEFORE_A_UNIT.sub("\0", printable(text)),  # printable text has no NUL of its own
        WIDTH,
        initial_indent=indent,
        subsequent_indent=f"{indent}    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], align: str, *, wraps: bool = False
) -> str:
    """Return a table that is at most WIDTH wide. `align` has an l or an r for each column.

    A cell that is too long loses its middle, or with `wraps` goes on in the next line.
    """
    from tabulate import tabulate

    cells = [[printable(str(cell)) for cell in row] for row in rows]

    def measured() -> tuple[list[int], list[int]]:
        least = [max(map(len, h.split("\n"))) + 2 for h in headers]  # tabulate pads headers by two
        return least, [max([pad, *(len(row[n]) for row in cells)]) for n, pad in enumerate(least)]

    if sum(measured()[1]) + 2 * (len(headers) - 1) > WIDTH:  # rather two lines than cut names
        headers = ["\n".join(header.rsplit(" ", 1)) for header in headers]
    least, widths = measured()
    words = [n for n, side in enumerate(align) if side == "l"]
    while sum(widths) + 2 * (len(widths) - 1) > WIDTH:
        widest = max(words, key=lambda n: widths[n] - max(least[n], 12), default=None)
        if widest is None or widths[widest] <= max(least[widest], 12):
            break
        widths[widest] -= 1
    # tabulate strips leading blanks, which would flatten a tree; a blank glyph stands in.
    fit = _broken if wraps else shorten
    fitted = [
        [fit(cell, width).replace(" ", "\u2800") for cell, width in zip(row, widths, strict=True)]
        for row in cells
    ]
    sides = ["left" if side == "l" else "right" for side in align] if cells else None
    text = tabulate(fitted, list(headers), disable_numparse=True, colalign=sides)
    return text.replace("\u2800", " ")


def _broken(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    return "\n".join(textwrap.wrap(text, width, subsequent_indent="  ", break_on_hyphens=False))


def csv_text(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return CSV in which a spreadsheet takes no cell for a formula. None is an empty cell."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(headers)
    writer.writerows([_inert(cell) for cell in row] for row in rows)
    return buffer.getvalue()


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
