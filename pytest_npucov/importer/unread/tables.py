"""The list of noise, and what is known of the attributes of built-in ops."""

import re
import tomllib
from collections.abc import Iterable
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct


class Noise(Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of noise.toml, which explains the fields."""

    what: str
    reason: str
    ops: str = ""
    names: str = ""
    value: str = ""


class _Entry(Struct, forbid_unknown_fields=True):
    """One entry of built_in.toml, which explains the fields."""

    ops: str
    positions: str = ""
    renamed: dict[str, str] = {}
    read: str = ""
    relative: str = ""
    bare: bool = False


class Treatment(Enum):
    SKIPPED = "It is noise, or a rule carries all of it into the graph."
    RELATIVE = "It is compared where nothing else has changed."
    COMPARED = "It is compared wherever it is."


@cache
def noise_list() -> list[Noise]:
    return msgspec.convert(_tables("noise.toml")["noise"], list[Noise])


@cache
def _entries() -> list[_Entry]:
    return msgspec.convert(_tables("built_in.toml")["op"], list[_Entry])


def _tables(file: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(file).read_text(encoding="utf-8"))


class Known:
    """What the two tables say of one op."""

    def __init__(self, op: str) -> None:
        entries = [entry for entry in _entries() if _matches(op, entry.ops)]
        self.positions = [name for entry in entries for name in entry.positions.split()]
        self.renamed = {old: new for entry in entries for old, new in entry.renamed.items()}
        self.reads_bare = any(entry.bare for entry in entries)
        self._entries = entries
        self._noise = [entry for entry in noise_list() if _matches(op, entry.ops)]
        self._treatments: dict[str, tuple[Treatment, list[str]]] = {}

    def treatment(self, name: str, value: str | None = None) -> Treatment:
        """Without a value, an attribute is skipped only if it is whatever its value."""
        if name not in self._treatments:
            self._treatments[name] = self._of_name(name)
        treatment, idle_values = self._treatments[name]
        if value is not None and any(re.fullmatch(each, value) for each in idle_values):
            return Treatment.SKIPPED
        return treatment

    def _of_name(self, name: str) -> tuple[Treatment, list[str]]:
        values = [entry.value for entry in self._noise if _covers(name, [entry.names])]
        if "" in values or _covers(name, (entry.read for entry in self._entries)):
            return Treatment.SKIPPED, []
        if _covers(name, (entry.relative for entry in self._entries)):
            return Treatment.RELATIVE, values
        return Treatment.COMPARED, values


known_of = cache(Known)


def _covers(name: str, lists: Iterable[str]) -> bool:
    """Return whether a list has this name, or that of a struct which it is a key of."""
    outer = [name[: dot.start()] for dot in re.finditer(r"\.", name)]
    return any(_matches(each, globs) for globs in lists if globs for each in (name, *outer))


def _matches(name: str, globs: str) -> bool:
    """`fnmatch` would compile each of some hundreds of globs, in every process."""
    exact, starred = _parts(globs)
    if name in exact:
        return True
    for head, middle, tail in starred:
        if name.startswith(head) and name.endswith(tail) and middle in name:
            return True
    return False


@cache
def _parts(globs: str) -> tuple[set[str], list[tuple[str, str, str]]]:
    starred = []
    for glob in globs.split():
        if "*" in glob:
            head, *middle, tail = glob.split("*")
            starred.append((head, "".join(middle), tail))
    return set(globs.split()), starred
