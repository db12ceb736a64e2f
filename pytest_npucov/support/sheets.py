"""Reads CSV files as programs write them, and as spreadsheets save them again."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import read_text, shown

MOST_CYCLES = 10**18
_DELIMITERS = ",;\t"
_MOST_TITLE_LINES = 20
_CUT = "Write the file again, or fill the row."


def csv_rows(
    path: Path, needed: Sequence[str], remedy: str, open_ended: str = ""
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the place and the cells of each row, by the lower-case names of the columns.

    The header is the first line with all the `needed` columns, so a title may stand above it. The
    cells of the column `open_ended` may hold delimiters without being quoted.
    """
    lines = io.StringIO(read_text(path), newline="").readlines()
    headers = [
        (at, delimiter, [name.strip().strip('"').lower() for name in line.split(delimiter)])
        for at, line in enumerate(lines[:_MOST_TITLE_LINES] or [""])
        for delimiter in _DELIMITERS
    ]
    start, delimiter, header = max(headers, key=lambda each: len({*needed} & {*each[2]}))
    for name in needed:
        if header.count(name) != 1:
            raise NpucovError(shown(path), f"needs one column called {name}", remedy)
    reader = csv.reader(lines[start:], delimiter=delimiter, strict=True)
    try:
        rows = [(f"{shown(path)}:{start + reader.line_num}", row) for row in reader]
    except csv.Error as error:
        place = f"{shown(path)}:{start + reader.line_num}"
        raise NpucovError(place, f"is not valid CSV: {error}", "Mend the quotes here.") from None
    header = [name.strip().lower() for name in rows[0][1]]
    for place, cells in rows[1:]:
        if not "".join(cells).strip():
            continue
        if len(cells) > len(header) and open_ended and open_ended in header:
            at = header.index(open_ended)
            spread = slice(at, at + len(cells) - len(header) + 1)
            cells[spread] = [delimiter.join(cells[spread])]
        if len(cells) != len(header):
            cause = f"has {len(cells)} cells under {len(header)} columns"
            quote = "Put quotes around a cell that holds a comma."
            raise NpucovError(place, cause, quote if len(cells) > len(header) else _CUT)
        yield place, {name: cell.strip() for name, cell in zip(header, cells, strict=True)}


def cycles_in(text: str, place: str, unit: str = "cycles") -> int:
    """Return a cell as whole cycles, or bytes, rounded up."""
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        cause = f"has {text!r} {unit}, whose {text[-4]!r} may mark thousands"
        raise NpucovError(place, cause, "Write whole numbers, without separators.")
    try:
        cycles = int(text) if text.isdigit() else float(text)
    except ValueError:
        cycles = math.nan
    if not 0 <= cycles <= MOST_CYCLES:
        remedy = "Give a plain number of zero or more."
        raise NpucovError(place, f"has {text[:40]!r} {unit}", remedy)
    return math.ceil(cycles)
