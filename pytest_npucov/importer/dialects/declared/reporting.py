"""The keys with which a table says that ops report a launch, or a figure."""

import re
from dataclasses import dataclass
from typing import get_args

from pytest_npucov.graph.readings import How
from pytest_npucov.support.tables import Table

KEYS = ("launch", "figures")
LAUNCHES = ("gemm", "other", "none")


@dataclass(frozen=True)
class Gauge:
    """How one figure is read from the ops that a table fits."""

    name: str
    how: How
    amount: str | int
    """The attribute that holds it, or what each op counts for."""
    unit: str
    higher_is_better: bool
    explains: bool


def read_gauges(table: Table) -> tuple[Gauge, ...]:
    figures = table.table("figures")
    return tuple(_gauge(name, figures) for name in figures)


def check_figure_name(name: str, figures: Table) -> None:
    if not re.fullmatch(r"\w[\w-]*", name):
        raise figures.error(name, "cannot name a figure", "Use letters, digits, _ and -.")


def read_unit(table: Table) -> str:
    unit = table.text("unit") or ""
    if not re.fullmatch(r"[\w%/. -]{0,20}", unit):
        raise table.error("unit", f"cannot be {unit!r}", "Give a short word, such as ms or B.")
    return "B" if unit == "bytes" else unit


def _gauge(name: str, figures: Table) -> Gauge:
    check_figure_name(name, figures)
    table = figures.table(name).allow(*get_args(How), "unit", "better", "explains")
    given = [how for how in get_args(How) if how in table]
    if len(given) != 1:
        remedy = 'Name the attribute under one of them, as in sum = "cycles".'
        raise figures.error(name, "needs one of sum, max and end", remedy)
    amount = table.data[given[0]]
    if type(amount) not in (str, int):
        remedy = "Give the name of an attribute, or the whole number that each op counts for."
        raise table.error(given[0], f"is {amount!r}", remedy)
    is_higher = table.text("better", ("lower", "higher")) == "higher"
    unit, explains = read_unit(table), bool(table.flag("explains"))
    return Gauge(name, given[0], amount, unit, is_higher, explains)
