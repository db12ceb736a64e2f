"""Compares an op's symbol and attributes with what a table's `symbol` and `when` ask for."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase, translate
from functools import cache

_INDEXED = re.compile(r"(.+)\[(\d{1,9})\]")


def is_symbol(name: str, wanted: str) -> bool:
    """Compare a symbol with a glob, in which `#` stands for a number."""
    return fnmatchcase(name, wanted) or ("#" in wanted and bool(_numbered(wanted).match(name)))


@cache
def _numbered(wanted: str) -> re.Pattern[str]:
    return re.compile(translate(wanted).replace(re.escape("#"), r"\d++"))


def looked_up(values: Mapping[str, object], name: str) -> object:
    """Return the value that a name in `when` stands for, which may be `*.mode` or `sizes[0]`."""
    if "*" in name:
        return next((values[known] for known in values if fnmatchcase(known, name)), None)
    if indexed := _INDEXED.fullmatch(name):
        listed, at = values.get(indexed[1]), int(indexed[2])
        return listed[at] if isinstance(listed, tuple) and at < len(listed) else None
    return values.get(name)


def is_like(value: object, wanted: object) -> bool:
    """Compare an attribute with what `when` asks for. A string there is a glob."""
    if isinstance(wanted, str):
        return value is not None and fnmatchcase(str(value), wanted)
    return value == (tuple(wanted) if isinstance(wanted, list) else wanted)
