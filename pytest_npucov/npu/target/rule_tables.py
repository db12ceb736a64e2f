"""Reads the `[[kernel]]` tables of a target file, and gives a rule back as such a table."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from pytest_npucov.npu.target.choices import CHOICES
from pytest_npucov.npu.target.dtypes import STEPS, check_dtype
from pytest_npucov.npu.target.kernel_rules import FLAGS, TESTS, KernelRule, Limit, Names
from pytest_npucov.npu.target.sizes import SIZES
from pytest_npucov.support.hooks import load_hook
from pytest_npucov.support.tables import Table

_KEYS = (
    *("kind", "dtypes", "accumulators", "steps", "operand_dtypes", "epilogues", "predicate"),
    *("one_of", *TESTS, *CHOICES, *FLAGS),
)
_NUMBER = r"(0\.\d*[1-9]|[1-9]\d*(\.\d*[1-9])?|0)"
_EMPTY = ("is empty, so the rule takes nothing", "Name at least one.")


def read_rules(table: Table, kinds: Collection[str]) -> list[KernelRule]:
    """Return the rules of one `[[kernel]]` table, one for each kind that it names."""
    table.allow(*_KEYS).require("kind")
    epilogues = table.texts("epilogues", {*kinds, *STEPS})
    rule = KernelRule(
        "",
        _dtypes(table, "dtypes"),
        _dtypes(table, "accumulators"),
        _names(table, "steps", STEPS),
        _limits(table),
        tuple(sorted(_sets(table))),
        tuple(_choices(table)),
        tuple(_operand_dtypes(table)),
        tuple(flag for flag in FLAGS if table.flag(flag)),
        None if epilogues is None else tuple(sorted(set(epilogues))),
        table.text("predicate") or "",
        load_hook(table, "predicate") if "predicate" in table else None,
    )
    return [replace(rule, kind=kind) for kind in _names(table, "kind", kinds)]


def rule_table(rule: KernelRule) -> dict[str, Any]:
    """Return a rule with the keys of its table, leaving out those that allow anything."""
    lists = {"dtypes": rule.dtypes, "accumulators": rule.accumulators, "steps": rule.steps}
    record: dict[str, Any] = {"kind": rule.kind} | {k: names for k, names in lists.items() if names}
    for test, size, value in rule.limits:
        record.setdefault(test, {})[size] = value
    return record | later_keys(rule)


def later_keys(rule: KernelRule) -> dict[str, Any]:
    """Return the keys that a rule has beyond its kind, dtypes, accumulators, steps and limits."""
    keys = {
        "one_of": dict(rule.one_of),
        **dict(rule.choices),
        "operand_dtypes": rule.operand_dtypes,
        **dict.fromkeys(rule.flags, True),
        "predicate": rule.predicate,
    }
    found = {key: value for key, value in keys.items() if value}
    return found if rule.epilogues is None else found | {"epilogues": rule.epilogues}


def _names(table: Table, key: str, choices: Collection[str] | None = None) -> Names:
    names = table.texts(key, choices)
    if names == ():
        raise table.error(key, *_EMPTY)
    return tuple(sorted(set(names or ())))


def _dtypes(table: Table, key: str) -> Names:
    names = _names(table, key)
    for name in names:
        check_dtype(table, key, name)
    return names


def _operand_dtypes(table: Table) -> Iterator[Names]:
    key = "operand_dtypes"
    operands = table.data.get(key, [])
    if not isinstance(operands, list):
        remedy = 'Give a dtype or a list for each operand, as in [["i8", "i16"], "i8"].'
        raise table.error(key, f"is {operands!r}", remedy)
    return (_dtypes(replace(table, data={key: operand}), key) for operand in operands)


def _as_texts(table: Table, key: str) -> Names:
    """Return a value or a list of values, with numbers as they would be written."""
    given = table.data[key]
    values = given if isinstance(given, list) else [given]
    if not values:
        raise table.error(key, *_EMPTY)
    return tuple(sorted({str(value).removesuffix(".0") for value in values}, key=_natural))


def _natural(text: str) -> tuple[int, str]:
    return (len(text) if text[-1:].isdigit() else 0), text


def _choices(table: Table) -> Iterator[tuple[str, Names]]:
    for key in (key for key in CHOICES if key in table):
        values = _as_texts(table, key)
        for value in values:
            if remedy := CHOICES[key].remedy(value):
                raise table.error(key, f"cannot be {value!r}", remedy)
        yield key, values


def _sizes(table: Table, test: str) -> Table:
    """Return a test's sizes as keys of the rule itself, so that an error finds this rule's line."""
    sizes = replace(table, data={f"{test}.{k}": v for k, v in table.table(test).data.items()})
    return sizes.allow(*(f"{test}.{size}" for size in SIZES))


def _sets(table: Table) -> Iterator[tuple[str, Names]]:
    sizes = _sizes(table, "one_of")
    for key in sizes:
        values = _as_texts(sizes, key)
        for value in values:
            if not re.fullmatch(f"{_NUMBER}(x{_NUMBER})*", value):
                raise sizes.error(key, f"holds {value!r}", 'Give numbers, or shapes such as "3x3".')
        yield key.partition(".")[2], values


def _limits(table: Table) -> tuple[Limit, ...]:
    found: dict[tuple[str, str], int] = {}
    for test in TESTS:
        sizes = _sizes(table, test)
        for key in sizes:
            least = 0 if key == "max.padding" else 1
            found[test, key.partition(".")[2]] = sizes.integer(key, least) or least
    for size in SIZES:
        if found.get(("min", size), 0) > found.get(("max", size), math.inf):
            raise table.error("min", f"puts {size} above its max", "Make min the smaller one.")
    return tuple(sorted(Limit(test, size, value) for (test, size), value in found.items()))
