"""TOML tables read strictly: a wrong type or an unknown key is an error with its line."""

import math
import re
import sys
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import read_text, shown

_KEY_PART = r"""[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}\.){{100}}")
_FLATTEN = "Flatten it: no setting is more than a few tables deep."


@dataclass(frozen=True)
class Table:
    """One table of a settings file. Getters return None for a key that is absent."""

    data: Mapping[str, Any]
    file: str
    keys: tuple[str, ...] = ()
    source: str = field(default="", repr=False)
    ordinal: int = 0
    """Which table of an array of tables this is."""

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def error(self, key: str, cause: str, remedy: str) -> NpucovError:
        """Return an error about `key`, placed on the line where it is written."""
        name = ".".join(filter(None, (*self.keys, key)))
        return NpucovError(self.place(key), f"{name} {cause}".lstrip(), remedy)

    def allow(self, *known: str) -> "Table":
        """Refuse every other key."""
        for key in self.data:
            if key not in known:
                raise self.error(key, "is not a known key", suggest(key, known))
        return self

    def require(self, *keys: str) -> "Table":
        for key in keys:
            if key not in self.data:
                raise self.error(key, "is missing", f"Add {key} = ... to this table.")
        return self

    def text(self, key: str, choices: Collection[str] | None = None) -> str | None:
        value: str | None = self._get(key, str, "a string in quotes")
        if value is not None:
            self._choose(key, value, choices)
        return value

    def flag(self, key: str) -> bool | None:
        value: bool | None = self._get(key, bool, "true or false")
        return value

    def integer(self, key: str, least: int = 0) -> int | None:
        value: int | None = self._get(key, int, "a whole number")
        if value is not None and value < least:
            raise self.error(key, f"is {value}", f"Give a whole number of {least} or more.")
        return value

    def number(self, key: str, *, positive: bool = False, most: float = math.inf) -> float | None:
        """Return a finite number that is not negative."""
        value: float | None = self._get(key, (int, float), "a number")
        if value is None or (
            0 <= value <= min(most, sys.float_info.max) and (value or not positive)
        ):
            return value
        limit = f", up to {most:g}" if math.isfinite(most) else ""
        wanted = "above zero" if positive else "of zero or more"
        raise self.error(key, f"is {value}", f"Give a number {wanted}{limit}.")

    def texts(self, key: str, choices: Collection[str] | None = None) -> tuple[str, ...] | None:
        """Return a list of strings. One string stands for a list of one."""
        value = self._get(key, (str, list), "a string or a list of strings")
        if value is None:
            return None
        values = (value,) if isinstance(value, str) else tuple(value)
        for item in values:
            if not isinstance(item, str):
                raise self.error(key, f"holds {item!r}", "Give a list of strings in quotes.")
            self._choose(key, item, choices)
        return values

    def table(self, key: str) -> "Table":
        """Return a nested table, which is empty when it is absent."""
        data = self._get(key, dict, "a table") or {}
        return Table(data, self.file, (*self.keys, key), self.source)

    def tables(self, key: str) -> list["Table"]:
        """Return an array of tables, which is empty when it is absent."""
        items = self._get(key, list, f"an array of tables, each headed [[{key}]]") or []
        if not all(isinstance(item, dict) for item in items):
            raise self.error(key, "holds something that is not a table", f"Head each [[{key}]].")
        keys = (*self.keys, key)
        return [Table(item, self.file, keys, self.source, n) for n, item in enumerate(items)]

    def _get(self, key: str, kind: type | tuple[type, ...], wanted: str) -> Any:
        value = self.data.get(key)
        if value is None or (isinstance(value, kind) and isinstance(value, bool) == (kind is bool)):
            return value
        raise self.error(key, f"is {value!r}", f"Give {wanted}.")

    def _choose(self, key: str, value: str, choices: Collection[str] | None) -> None:
        if choices is not None and value not in choices:
            raise self.error(key, f"cannot be {value!r}", suggest(value, choices))

    def place(self, key: str) -> str:
        """Return the file and line where `key` is written."""
        # tomllib keeps no positions, so follow the keys through the text.
        position, found = 0, False
        steps = [*self.keys, *self.keys[-1:] * self.ordinal, key]
        for step in filter(None, steps):
            name = re.escape(step)
            written = re.compile(rf"""(?m)^[^#\n]*?(?<![\w-])["']?{name}["']?\s*(?=[=.\]])""")
            line_start = self.source.rfind("\n", 0, position) + 1
            matches = (m for m in written.finditer(self.source, line_start) if m.end() > position)
            if match := next(matches, None):
                position, found = match.end(), True
        line = self.source.count("\n", 0, position) + 1
        return f"{self.file}:{line}" if found else self.file


def read_table(path: Path) -> Table:
    """Return the top-level table of a TOML file."""
    source = read_text(path)
    try:
        _refuse_deep_keys(source, path)
        return Table(tomllib.loads(source), shown(path), source=source)
    except RecursionError:
        raise NpucovError(shown(path), "is nested too deeply to read", _FLATTEN) from None
    except tomllib.TOMLDecodeError as error:
        cause, _, position = str(error).partition(" (at ")
        lines = source.split("\n")
        numbers = [int(number) for number in re.findall(r"\d+", position)]
        line, column = numbers or (len(lines), len(lines[-1]) + 1)
        raise NpucovError(
            f"{shown(path)}:{line}:{column}",
            f"is not valid TOML: {cause}",
            "Mend the syntax here.",
            f"{lines[line - 1].expandtabs(1)}\n{' ' * (column - 1)}^",
        ) from None
    except ValueError:  # Python refuses to convert thousands of digits
        raise NpucovError(shown(path), "holds a number that is too long", "Shorten it.") from None


def _refuse_deep_keys(source: str, path: Path) -> None:
    """tomllib takes quadratic time over a key of many parts, and no repr can show its tables."""
    if found := _DEEP_KEY.search(source):
        line = source.count("\n", 0, found.start()) + 1
        raise NpucovError(f"{shown(path)}:{line}", "is nested too deeply to read", _FLATTEN)
