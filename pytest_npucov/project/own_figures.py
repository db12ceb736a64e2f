"""A team's own figures: what `figures.NAME` in the config says, and the number in that file."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_npucov.graph.reported import CYCLES, ReportedFigure
from pytest_npucov.guard.figures import BY_NAME, TIMES, Number, rounded
from pytest_npucov.importer.dialects.declared.reporting import check_figure_name, read_unit
from pytest_npucov.support.errors import NpucovError, some, suggest
from pytest_npucov.support.files import read_text, shown
from pytest_npucov.support.sheets import csv_rows
from pytest_npucov.support.tables import Table

_WAYS = ("column", "key", "pattern")
_OF_A_FILE = (*_WAYS, "unit", "better")
_PLAIN = re.compile(r"[+-]?(\d{1,30}\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_MAYBE_A_TOTAL = ("", "sum", "sum:")
_ROUNDING = 0.02
"""The share by which rounded rows may miss their total."""
_BUILD_IT = "Make the build write it, or mend the path."


class _Row(NamedTuple):
    place: str
    label: str
    amount: Number


@dataclass(frozen=True)
class OwnFigure:
    place: str
    """Where the config names it."""
    file: str | None
    """From the config's folder. Without one, the table sets limits on a figure of the compiler."""
    way: str
    """`column`, `key` or `pattern`; empty for the size of the file."""
    wanted: str
    unit: str
    higher_is_better: bool
    is_global: bool


def refined_figures(
    known: Mapping[str, OwnFigure], table: Table, is_global: bool
) -> dict[str, OwnFigure]:
    """Add a table's `figures`. One that gives only limits keeps the file that is known for it."""
    found, figures = dict(known), table.table("figures")
    for name in figures:
        own = _own_figure(name, figures, is_global)
        if own.file is not None or name not in found:
            found[name] = own
    return found


def _own_figure(name: str, figures: Table, is_global: bool) -> OwnFigure:
    check_figure_name(name, figures)
    if name in BY_NAME:
        raise figures.error(name, "is a figure that npucov works out", "Give yours another name.")
    table = figures.table(name).allow("file", *_OF_A_FILE, "tolerance", "budget")
    if not table.data or any(key in table for key in _OF_A_FILE):
        table.require("file")
    way, *others = [key for key in _WAYS if key in table] or [""]
    if others:
        raise table.error(others[0], f"is given beside {way}", "Keep one of them.")
    wanted = table.text(way) or ""
    if way == "pattern":
        _check_pattern(table, wanted)
    if name in TIMES and "file" in table and not way:
        remedy = "Add column, key or pattern."
        raise table.error("file", f"would give its size, but {name} is the model's time", remedy)
    is_higher = table.text("better", ("lower", "higher")) == "higher"
    if is_higher and name in TIMES:
        remedy = "Give a rate another name."
        raise table.error("better", f"is higher, but {name} is the model's time", remedy)
    unit = read_unit(table) or ("" if way else "B")
    place = figures.place(name)
    return OwnFigure(place, table.text("file"), way, wanted, unit, is_higher, is_global)


def _check_pattern(table: Table, pattern: str) -> None:
    remedy = r"Put one pair of brackets around the number, as in 'took ([\d.]+) s'."
    try:
        groups = re.compile(pattern).groups
    except (re.error, OverflowError) as error:
        raise table.error("pattern", f"is no regular expression: {error}", remedy) from None
    if groups != 1:
        raise table.error("pattern", f"has {groups} groups", remedy)


def with_own_figures(
    reported: Mapping[str, ReportedFigure], figures: Mapping[str, OwnFigure], base: Path
) -> dict[str, ReportedFigure]:
    """Return the compiler's figures and the team's, which take the place of those named alike."""
    found = dict(reported)
    for name, figure in figures.items():
        if figure.file is not None:
            file = base / figure.file
            value = _value(name, figure, file)
            about = figure.unit, figure.higher_is_better, file.name
            found[name] = ReportedFigure(value, *about, is_own=True)
        elif name not in reported and not figure.is_global:
            cause = f"figures.{name} has no file, and the compiler reports no such figure"
            remedy = f"Add file = ... to it. {suggest(name, reported) if reported else ''}"
            raise NpucovError(figure.place, cause, remedy.strip())
    return found


def _value(name: str, figure: OwnFigure, file: Path) -> Number:
    about = f"figures.{name} at {figure.place}"
    if not file.is_file():
        raise NpucovError(shown(file), f"is not there ({about})", _BUILD_IT)
    if not file.stat().st_size:  # a build that failed is no improvement
        raise NpucovError(shown(file), f"is empty ({about})", _BUILD_IT)
    if not figure.way:
        return file.stat().st_size
    if figure.way == "column":
        value = _of_column(file, figure.wanted, about, figure.unit == "B" or name == CYCLES)
    else:
        value = (_of_key if figure.way == "key" else _of_pattern)(file, figure.wanted, about)
    if name in TIMES and value <= 0:
        raise NpucovError(shown(file), f"gives a time of {value} ({about})", "Time it again.")
    return value


def _of_column(file: Path, column: str, about: str, is_whole: bool) -> Number:
    """Return the column's sum. A row that is the total of the others does not count again."""
    column = column.strip().lower()
    ambiguous = r"[1-9]\d{0,2}[,.]\d{3}" if is_whole else r"[1-9]\d{0,2},\d{3}"
    rows = []
    for place, cells in csv_rows(file, [column], f"Mend the file, or {about}."):
        if re.fullmatch(ambiguous, cell := cells[column]):
            cause = f"has {cell!r}, whose mark may be for thousands or decimals ({about})"
            raise NpucovError(place, cause, "Write plain numbers, with no mark for thousands.")
        words = [text for text in cells.values() if re.search(r"[^\d\s.,%+-]", text)]
        label = next(filter(_TOTAL.fullmatch, words), words[0] if words else "")
        rows.append(_Row(place, label, _number(cell, place, about)))
    if not rows:
        raise NpucovError(shown(file), f"has no row under its header ({about})", _BUILD_IT)
    return rounded(_sum_of(rows, about))


def _sum_of(rows: Sequence[_Row], about: str) -> Number:
    whole = sum(row.amount for row in rows)
    are_labelled = sum(not row.label for row in rows) <= 1
    for row in rows if len(rows) > 1 else ():
        is_called_so = _TOTAL.fullmatch(row.label)
        may_be = is_called_so or (are_labelled and row.label.lower() in _MAYBE_A_TOTAL)
        if may_be and math.isclose(row.amount, whole - row.amount, rel_tol=_ROUNDING):
            return row.amount
        if is_called_so:
            cause = f"has a {row.label!r} that is not the sum of the other rows ({about})"
            raise NpucovError(row.place, cause, "Take the number that you mean with a pattern.")
    return whole


def _of_key(file: Path, key: str, about: str) -> Number:
    try:
        found = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise NpucovError(shown(file), f"is not valid JSON: {error}", _BUILD_IT) from None
    rest = key
    while rest:
        if isinstance(found, list):
            found = {str(at): item for at, item in enumerate(found)}
        names = list(found) if isinstance(found, dict) else []
        # A name may hold dots itself.
        fitting = [name for name in names if f"{rest}.".startswith(f"{name}.")]
        if not fitting:
            remedy = suggest(rest.partition(".")[0], names) if names else "Mend the key."
            raise NpucovError(shown(file), f"has no key {key} ({about})", remedy)
        name = max(fitting, key=len)
        found, rest = found[name], rest[len(name) + 1 :]
    return _number(found if isinstance(found, str) else json.dumps(found), shown(file), about)


def _of_pattern(file: Path, pattern: str, about: str) -> Number:
    text = read_text(file)
    found = {_number(each, shown(file), about) for each in re.findall(pattern, text, re.MULTILINE)}
    if not found:
        cause = f"has nothing that matches {pattern!r} ({about})"
        raise NpucovError(shown(file), cause, "Check the build, or mend the pattern.")
    if len(found) > 1:  # a log that is appended to has the figures of earlier builds too
        numbers = some(list(map(str, sorted(found))), 3)
        cause = f"has several numbers that match {pattern!r}: {numbers} ({about})"
        raise NpucovError(shown(file), cause, "Write the log anew, or narrow the pattern.")
    return found.pop()


def _number(written: str, place: str, about: str) -> Number:
    text = written.strip().removesuffix("%").rstrip()
    text = text.replace(",", "" if _THOUSANDS.fullmatch(text) else ".")
    if not (_PLAIN.fullmatch(text) and math.isfinite(float(text))):
        cause = f"has {written[:40]!r}, which is no number ({about})"
        raise NpucovError(place, cause, "Give a plain number, without a unit.")
    return int(text) if text.lstrip("+-").isdigit() else float(text)
