"""What may change without failing, and the limits that hold whatever the baseline says."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import NamedTuple

from pytest_npucov.guard.figures import ROWS, Row, limit_key, rounded
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.tables import Table

KEYS = (
    "tolerance",
    "ignore_ops",
    "ignore_layers",
    "ignore_attributes",
    "allow_improvements",
    "allow_respelling",
    "allow_uncosted",
    "bookkeeping",
    "fail_under",
    "budget",
)
MEASURED = "measured_latency"
"""Measured time is noisy, so only a tolerance that names it applies to it."""
IGNORING = ("ignore_ops", "ignore_layers", "ignore_attributes")
QUANTITIES = tuple(dict.fromkeys(["ops", *(row.tolerance for row in ROWS if row.tolerance)]))
BUDGETS = (
    *(row.budget for row in ROWS if row.budget),
    "measured_latency_ms",
    "tokens_per_second",
    "first_token_ms",
    "kv_cache_bytes",
    "fits_in_memory",
    "prefill_bound",
    "decode_bound",
)
_FLAGS = ("allow_improvements", "allow_respelling", "allow_uncosted", "bookkeeping")
_PERCENT = re.compile(r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*%\s*")


class Tolerance(NamedTuple):
    """A change passes if it is within either."""

    absolute: Fraction = Fraction(0)
    relative: Fraction = Fraction(0)

    def allows(self, old: float, distance: float) -> bool:
        """The last digits of a float are left out, so that 3% more is within 3%."""
        was, more = (Fraction(str(rounded(number))) for number in (old, distance))
        return abs(more) <= max(self.absolute, self.relative * abs(was))


class IgnoreRule(NamedTuple):
    """A glob of ops, layers or attributes to ignore."""

    key: str
    pattern: str
    place: str
    is_global: bool

    def matches(self, name: str) -> bool:
        """A rule for a layer also covers everything below it."""
        globs = [self.pattern, *([f"{self.pattern}.*"] if self.key == "ignore_layers" else [])]
        return name == self.pattern or any(fnmatchcase(name, glob) for glob in globs)


class Expectation(NamedTuple):
    level: str
    op: str
    least: int
    most: int | None
    place: str


class Evidence(NamedTuple):
    """What the settings say of the hardware. A limit does not hold on what they leave open."""

    names_target: bool
    names_npu_devices: bool


@dataclass(frozen=True)
class Policy:
    """Strict unless told otherwise."""

    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    ignored: tuple[IgnoreRule, ...] = ()
    allow_improvements: bool = False
    allow_respelling: bool = False
    allow_uncosted: bool = False
    bookkeeping: bool = False
    fail_under: float | None = None
    budgets: Mapping[str, float | str] = field(default_factory=dict)
    """A number, or for `prefill_bound` and `decode_bound` the word that is wanted."""

    def tolerance(self, quantity: str) -> Tolerance:
        return self.tolerances.get(quantity, Tolerance())

    def tolerance_on(self, row: Row) -> Tolerance:
        """A figure's own tolerance comes before that of its quantity."""
        return self.tolerances.get(limit_key(row.name), self.tolerance(row.tolerance or ""))

    def ignores(self, key: str, name: str) -> bool:
        return any(rule.key == key and rule.matches(name) for rule in self.ignored)

    def refined_by(self, table: Table, *, is_global: bool) -> "Policy":
        """A table's settings replace these one by one; its rules to ignore are added."""
        budget = table.table("budget").allow(*BUDGETS)
        budgets = {**self.budgets, **{key: _read_budget(budget, key) for key in budget}}
        tolerances = {**self.tolerances, **_read_tolerances(table)}
        figures = table.table("figures")
        for name in figures:
            own = figures.table(name)
            if "tolerance" in own:
                tolerances[limit_key(name)] = _read_tolerance(own, "tolerance")
            if (most := own.number("budget")) is not None:
                budgets[limit_key(name)] = most
        floor = table.number("fail_under", most=100)
        flags = {key: table.flag(key) for key in _FLAGS}
        rules = [
            IgnoreRule(key, pattern, table.place(key), is_global)
            for key in IGNORING
            for pattern in table.texts(key) or ()
        ]
        return Policy(
            tolerances=tolerances,
            ignored=(*self.ignored, *rules),
            fail_under=self.fail_under if floor is None else floor,
            budgets={key: value for key, value in budgets.items() if value is not False},
            **{key: getattr(self, key) if flag is None else flag for key, flag in flags.items()},
        )

    def with_floor(self, floor: float | None) -> "Policy":
        return self if floor is None else replace(self, fail_under=floor)


def given_floor(floor: float | None, flag: str) -> float | None:
    """The floor that a command line gives."""
    if floor is not None and not 0 <= floor <= 100:
        raise NpucovError(flag, f"is {floor:g}", "Give a percentage from 0 to 100.")
    return floor


def _read_budget(budgets: Table, key: str) -> float | str:
    if key == "fits_in_memory":
        return bool(budgets.flag(key))
    if key.endswith("_bound"):
        return budgets.text(key, ("compute", "memory")) or ""
    return budgets.number(key) or 0


def _read_tolerances(table: Table) -> dict[str, Tolerance]:
    if "tolerance" not in table:
        return {}
    if isinstance(table.data["tolerance"], str):
        return dict.fromkeys(QUANTITIES, _read_tolerance(table, "tolerance"))
    if not isinstance(table.data["tolerance"], dict):
        remedy = 'Give a share such as "2%", or name the quantity: tolerance = { ops = 2 }.'
        raise table.error("tolerance", f"is {table.data['tolerance']!r}", remedy)
    each = table.table("tolerance").allow(*QUANTITIES, MEASURED)
    return {quantity: _read_tolerance(each, quantity) for quantity in each}


def _read_tolerance(table: Table, key: str) -> Tolerance:
    """`2`, `"5%"`, or a list of both."""
    written = table.data[key]
    absolute = relative = Fraction(0)
    for value in written if isinstance(written, list) else [written]:
        if isinstance(value, str) and (percent := _PERCENT.fullmatch(value)):
            relative = Fraction(percent[1]) / 100
        elif type(value) in (int, float) and 0 <= value < float("inf"):
            absolute = Fraction(str(value))
        else:
            remedy = 'Give a number of zero or more, a share such as "2%", or a list of both.'
            raise table.error(key, f"is {written!r}", remedy)
    return Tolerance(absolute, relative)


def read_expectations(table: Table) -> tuple[Expectation, ...]:
    """`[expect.LEVEL]` tables of `"op" = 3` or `"op" = { min = 1, max = 4 }`."""
    return tuple(found for level in table for found in _expectations(level, table.table(level), ""))


def _expectations(level: str, table: Table, prefix: str) -> list[Expectation]:
    found = []
    for key, value in table.data.items():
        op, place = prefix + key, table.place(key)
        if isinstance(value, list) and len(value) == 2:
            bounds = replace(
                table, data={"min": value[0], "max": value[1]}, keys=(*table.keys, key)
            )
        elif not isinstance(value, dict):
            count = table.integer(key) or 0
            found.append(Expectation(level, op, count, count, place))
            continue
        elif value and value.keys() <= {"min", "max"}:
            bounds = table.table(key)
        elif value:  # TOML reads a dotted name without quotes as tables inside each other
            found += _expectations(level, table.table(key), f"{op}.")
            continue
        else:
            raise table.error(key, "expects nothing", "Give a count, or a min, a max or both.")
        least = bounds.integer("min") or 0
        found.append(Expectation(level, op, least, bounds.integer("max", least), place))
    return found
