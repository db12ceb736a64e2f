"""Turns the few figures of a data sheet into those of a target, and refuses those that clash."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

from pytest_npucov.graph.kinds import GEMM, GROUP_OF
from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.npu.target.dtypes import check_dtype
from pytest_npucov.npu.target.hardware import BLOCK, DRAM_RATES, OTHER, KeyPath, Setting
from pytest_npucov.npu.target.kernel_rules import KernelRule
from pytest_npucov.support.tables import Table

KEY = "data_sheet"
STATED, DERIVED, ASSUMED = "published", "derived", "assumed"
_STATE = "nominal"
_MEGABYTE = 2**20
# What each key stands for, and the range outside which it must be in another unit.
_KEYS: dict[str, tuple[tuple[KeyPath, ...], float, float, str]] = {
    "mhz": ((("power",),), 10, 10_000, "MHz: 1.2 GHz is 1200"),
    "cores": ((("matrix", "count"),), 1, 1e6, "whole cores"),
    "sram_mb": ((("memory", "on_chip_bytes"),), 0.001, 65_536, "MB: 512 kB is 0.5"),
    "dram_gb_per_s": (DRAM_RATES, 0.001, 100_000, "GB/s: 800 MB/s is 0.8"),
    "watts": ((("power",),), 1e-6, 100_000, "watts: 300 mW is 0.3"),
}
_RATES = (("matrix", "rate"), ("matrix", "peak_macs_per_cycle"))
_MOST_TOPS, _MOST_TOPS_PER_WATT, _MOST_CELLS = 1e6, 1000, 2**24
_USUAL_TOPS_PER_WATT = 4
_RATES_OF_A_CELL, _ROUNDING = (1, 2, 4), 0.1
"""A cell does this many products of some dtype in a cycle, give or take a data sheet's rounding."""
_TOPS_REMEDY = "Give 10^12 operations a second, two for a multiply-accumulate: 512 GOPS is 0.512."

Marked = dict[KeyPath, tuple[Setting, str]]
"""Figures, each with how it is known."""


@dataclass(frozen=True)
class DataSheet:
    """A `[data_sheet]` table. What it does not state is None."""

    table: Table
    tops: Mapping[str, float]
    mhz: float
    cores: int | None
    sram_mb: float | None
    dram_gb_per_s: float | None
    watts: float | None

    def macs_per_cycle(self, dtype: str) -> float:
        """Return the multiply-accumulates of all cores together."""
        return self.tops[dtype] * 1e6 / 2 / self.mhz

    def replaces(self, path: KeyPath) -> bool:
        """Return whether an inherited figure would contradict this sheet."""
        prefixes = [*_RATES, ("power_state",)]
        prefixes += [prefix for key in self.table if key in _KEYS for prefix in _KEYS[key][0]]
        return any(path[: len(prefix)] == prefix for prefix in prefixes)


def read_data_sheet(file: Table, own: Iterable[KeyPath] = ()) -> DataSheet | None:
    """Return a file's data sheet, if it has one. `own` are the other figures in that file."""
    if KEY not in file:
        return None
    table = file.table(KEY).allow("tops", *_KEYS).require("tops", "mhz")
    for key, (_, least, most, unit) in _KEYS.items():
        value = table.number(key, positive=True)
        if value is not None and not least <= value <= most:
            raise table.error(key, f"is {value}, which no NPU has", f"Give it in {unit}.")
    sheet = DataSheet(
        table,
        _tops(table),
        float(table.data["mhz"]),
        table.integer("cores", least=1),
        *(table.number(key) for key in ("sram_mb", "dram_gb_per_s", "watts")),
    )
    for path in filter(sheet.replaces, own):
        stated = (key for key in table if key in _KEYS and _stands_for(key, path))
        cause = f"already decides {'.'.join(path)}, which this file also gives"
        raise table.error(next(stated, "tops"), cause, "Give only one of the two.")
    _refuse_contradictions(sheet)
    return sheet


def _stands_for(key: str, path: KeyPath) -> bool:
    return any(path[: len(prefix)] == prefix for prefix in _KEYS[key][0])


def _tops(table: Table) -> dict[str, float]:
    if not isinstance(table.data["tops"], dict) or not table.data["tops"]:
        remedy = "Give it for each dtype, as in tops = { i8 = 8, bf16 = 4 }."
        raise table.error("tops", "names no dtype", remedy)
    tops, found = table.table("tops"), {}
    for dtype in tops:
        check_dtype(tops, dtype, dtype)
        found[dtype] = float(tops.number(dtype, positive=True, most=_MOST_TOPS) or 0)
    if "i8" in found:
        found.setdefault("ui8", found["i8"])
    return found


def _is_integer(dtype: str) -> bool:
    return dtype.startswith(("i", "ui"))


def _refuse_contradictions(sheet: DataSheet) -> None:
    tops = sheet.table.table("tops")
    for wide, narrow in permutations(tops, 2):
        is_wider = (bits_of(wide) or 0) > (bits_of(narrow) or math.inf)
        is_alike = _is_integer(wide) == _is_integer(narrow)
        if is_wider and is_alike and sheet.tops[wide] > sheet.tops[narrow]:
            cause = f"is {sheet.tops[wide]:g}, more than the {sheet.tops[narrow]:g} of {narrow}"
            raise tops.error(wide, cause, "A wider dtype is no faster. Are the two swapped?")
    cores = sheet.cores or 1
    for dtype in tops:
        macs = sheet.macs_per_cycle(dtype) / cores
        if not 0.5 <= macs <= _MOST_CELLS:
            cause = (
                f"is {sheet.tops[dtype]:g}, which at {sheet.mhz:g} MHz takes {macs:.3g} "
                "multiply-accumulates in each cycle of each core"
            )
            raise tops.error(dtype, cause, _TOPS_REMEDY)
        if sheet.watts and sheet.tops[dtype] / sheet.watts > _MOST_TOPS_PER_WATT:
            cause = f"is {sheet.tops[dtype]:g}, which no NPU does on {sheet.watts:g} watts"
            raise tops.error(dtype, cause, _TOPS_REMEDY)
    fewest = min(map(sheet.macs_per_cycle, sheet.tops))
    if sheet.sram_mb and sheet.sram_mb * _MEGABYTE < fewest:
        cause = f"is {sheet.sram_mb:g}, under a byte for each of {fewest:,.0f} multipliers"
        raise sheet.table.error("sram_mb", cause, "Give the SRAM of all cores together, in MB.")


def sheet_figures(
    sheet: DataSheet, own: Mapping[KeyPath, Setting], inherited: Mapping[KeyPath, Setting]
) -> Marked:
    """Return the figures that follow from a sheet, and those that are guessed to suit its size."""
    known = {**inherited, **own}
    cores = sheet.cores or _whole(own, "matrix", "count") or 1
    units = cores
    if known.get(("matrix", "dataflow")) == BLOCK:
        for axis in "height", "width":
            units *= _whole(known, "matrix", "positions", axis) or 1
    rows, cols = _shape(sheet, units, own)
    rates = {dtype: sheet.macs_per_cycle(dtype) / (units * rows * cols) for dtype in sheet.tops}
    watts = sheet.watts or max(sheet.tops.values()) / _USUAL_TOPS_PER_WATT
    figures: Marked = {
        ("matrix", "count"): (cores, STATED if sheet.cores else ASSUMED),
        ("matrix", "rows"): (rows, ASSUMED),
        ("matrix", "cols"): (cols, ASSUMED),
        **{("matrix", "rate", d): (float(f"{rate:.6g}"), DERIVED) for d, rate in rates.items()},
        ("matrix", "rate", OTHER): (float(f"{min(rates.values()) / 4:.6g}"), ASSUMED),
        ("power", _STATE, "mhz"): (sheet.mhz, STATED),
        ("power", _STATE, "watts"): (float(watts), STATED if sheet.watts else ASSUMED),
        # As in the default target, these grow with the arrays that they feed.
        ("vector", "lanes"): (2 * cols * cores, ASSUMED),
        ("memory", "on_chip_bytes_per_cycle"): (4.0 * cols * cores, ASSUMED),
    }
    if sheet.sram_mb:
        figures["memory", "on_chip_bytes"] = round(sheet.sram_mb * _MEGABYTE), STATED
        if ("memory", "keep_activations") not in known:
            figures["memory", "keep_activations"] = "whole", ASSUMED
    if sheet.dram_gb_per_s:
        figures["memory", "dram_gb_per_s"] = float(sheet.dram_gb_per_s), STATED
    return {path: figure for path, figure in figures.items() if path not in own}


def _whole(figures: Mapping[KeyPath, Setting], *path: str) -> int | None:
    value = figures.get(path)
    return value if isinstance(value, int) else None


def _shape(sheet: DataSheet, units: int, own: Mapping[KeyPath, Setting]) -> tuple[int, int]:
    """Return the rows and columns of one array: the file's own, or else powers of two that are
    about equal, with a cell for each product of the fastest dtype of 8 bits or more."""
    dtypes = [dtype for dtype in sheet.tops if (bits_of(dtype) or 8) >= 8] or list(sheet.tops)
    fastest = max(dtypes, key=lambda dtype: sheet.tops[dtype])
    cells = sheet.macs_per_cycle(fastest) / units
    rows, cols = _whole(own, "matrix", "rows"), _whole(own, "matrix", "cols")
    if rows and cols:
        rates = [sheet.macs_per_cycle(dtype) / (units * rows * cols) for dtype in sheet.tops]
        if not any(abs(r / usual - 1) <= _ROUNDING for r in rates for usual in _RATES_OF_A_CELL):
            peak = 2 * units * rows * cols * sheet.mhz / 1e6
            cause = f"contradicts arrays of {rows} x {cols}, which together give {peak:.3g} TOPS"
            remedy = "Check cores and mhz, or leave out matrix.rows and matrix.cols."
            raise sheet.table.error("tops", cause, remedy)
        return rows, cols
    if rows:
        return rows, _power_of_two(cells / rows)
    cols = cols or _power_of_two(math.sqrt(cells))
    return _power_of_two(cells / cols), cols


def _power_of_two(size: float) -> int:
    return 1 << max(round(math.log2(size)), 0)


def for_its_dtypes(rules: Iterable[KernelRule], sheet: DataSheet) -> Iterator[KernelRule]:
    """Yield the default target's rules, but for products: it takes those of any kind and size,
    in just the dtypes that have TOPS."""
    yield from (rule for rule in rules if GROUP_OF[rule.kind] != GEMM)
    for kind, group in GROUP_OF.items():
        if group == GEMM:
            yield KernelRule(kind, tuple(sorted(sheet.tops)))
