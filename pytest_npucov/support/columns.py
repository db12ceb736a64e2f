"""Stores linked objects, such as a graph of kernels, as plain data that runs nothing when loaded.

Values of one type are stored together, as a column. A column of dataclasses is a list of their
numbers, and each of their fields becomes a column in turn; a column of tuples is their lengths and
one column of all their items. So `[Pair(1, "a"), Pair(2, "b")]` is kept as `[1, 2]` and
`["a", "b"]`. Python loops once for each column and not for each value, which is fast. Cycles and
long chains need no recursion, and an object that was shared is shared again. Dataclasses must be
hashable, and those that are equal come back as one.

Nothing here knows a class's fields, so a class can gain one without a change to this module.
"""

import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from itertools import chain, count, islice, repeat
from operator import attrgetter, is_
from types import NoneType
from typing import Any

import msgspec

_PLAIN = {NoneType, bool, int, float, str}
_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
_Column = Sequence[Any]
"""The name of an encoding, followed by its data."""


def to_columns(root: object) -> bytes:
    """Return an object and all that it reaches as MessagePack.

    It raises OverflowError for an integer past 64 bits, and ValueError for text that is no Unicode.
    """
    writer = _Writer()
    top, blocks = writer.column([root]), []
    while writer.waiting:
        kind, objects = writer.waiting.popleft()
        names = [field.name for field in fields(kind)]
        columns = {name: writer.column(list(map(attrgetter(name), objects))) for name in names}
        blocks.append((_name(kind), len(objects), columns))
    return msgspec.msgpack.encode((top, blocks))


def from_columns(data: bytes, package: str) -> Any:
    """Return what `to_columns` stored. Only classes of `package` are made, and none is called."""
    top, blocks = msgspec.msgpack.decode(data)
    reader = _Reader(package)
    groups = [list(map(object.__new__, repeat(reader.kind(name), n))) for name, n, _ in blocks]
    reader.objects += chain.from_iterable(groups)
    for objects, (_, _, columns) in zip(groups, blocks, strict=True):
        for name, column in columns.items():
            deque(map(object.__setattr__, objects, repeat(name), reader.values(column)), 0)
    return reader.values(top)[0]


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__name__}"


class _Writer:
    def __init__(self) -> None:
        self.waiting: deque[tuple[Any, list[Any]]] = deque()
        """Dataclasses that have a number, in its order, and whose fields are not stored yet."""
        self._numbers: dict[Any, int] = defaultdict(count(1).__next__, {None: 0})

    def column(self, values: Sequence[Any]) -> _Column:
        if len(values) > 1 and all(map(is_, values, repeat(values[0]))):
            return "same", len(values), self.column(values[:1])
        kinds = set(map(type, values))
        if kinds == {str}:
            places: dict[str, int] = defaultdict(count().__next__)
            return "shared", list(map(places.__getitem__, values)), ("plain", list(places))
        if kinds <= _PLAIN:
            return "plain", values
        if len(real := kinds - {NoneType}) == 1 and is_dataclass(kind := real.pop()):
            return "objects", self._numbered(kind, values)
        if len(kinds) > 1:
            order = list(dict.fromkeys(map(type, values)))
            parts = [self.column([v for v in values if type(v) is kind]) for kind in order]
            return "mixed", list(map(order.index, map(type, values))), parts
        ids = list(map(id, values))
        if len(set(ids)) < len(ids):
            distinct = dict(zip(ids, values, strict=True))
            position = dict(zip(distinct, count()))
            return "shared", list(map(position.get, ids)), self.column(list(distinct.values()))
        return self._containers(kinds.pop(), values)

    def _numbered(self, kind: Any, values: Sequence[Any]) -> list[int]:
        numbers, before = self._numbers, len(self._numbers)
        found = list(map(numbers.__getitem__, values))  # one that is new gets the next number
        if new := list(islice(reversed(numbers), len(numbers) - before)):
            self.waiting.append((kind, new[::-1]))
        return found

    def _containers(self, kind: type, values: Sequence[Any]) -> _Column:
        if hasattr(kind, "_fields"):
            # A subclass of a named tuple may keep more beside its items.
            extras = [vars(value) for value in values] if kind.__dictoffset__ else []
            columns = list(map(self.column, zip(*values, strict=True)))
            return "named", _name(kind), columns, self.column(extras)
        if kind is not dict and kind not in _CONTAINERS.values():
            raise TypeError(f"cannot store a {kind.__name__}")
        sizes, items = list(map(len, values)), self.column(list(chain.from_iterable(values)))
        if kind is dict:
            held = list(chain.from_iterable(map(dict.values, values)))
            return "dict", sizes, items, self.column(held)
        return kind.__name__, sizes, items


class _Reader:
    def __init__(self, package: str) -> None:
        self.objects: list[Any] = [None]
        self._package = package

    def kind(self, name: str) -> Any:
        module, _, own = name.partition(":")
        kind = vars(sys.modules[module])[own] if module in sys.modules else None
        is_record = isinstance(kind, type) and (is_dataclass(kind) or hasattr(kind, "_fields"))
        if not (is_record and f"{kind.__module__}.".startswith(f"{self._package}.")):
            raise ValueError(f"{name} is no record of {self._package}")
        return kind

    def values(self, column: _Column) -> list[Any]:
        match column:
            case "plain", list(values):
                return values
            case "same", length, one:
                return self.values(one) * int(length)
            case "objects", numbers:
                return list(map(self.objects.__getitem__, numbers))
            case "shared", positions, distinct:
                return list(map(self.values(distinct).__getitem__, positions))
            case "mixed", choices, parts:
                sources = [iter(self.values(part)) for part in parts]
                return list(map(next, map(sources.__getitem__, choices)))
            case "named", name, columns, extras:
                rows = zip(*map(self.values, columns), strict=True)
                made = list(map(tuple.__new__, repeat(self.kind(name)), rows))
                for value, extra in zip(made, self.values(extras), strict=False):
                    vars(value).update(extra)
                return made
            case "dict", sizes, keys, held:
                return _cut(dict, sizes, zip(self.values(keys), self.values(held), strict=True))
            case name, sizes, items:
                return _cut(_CONTAINERS[name], sizes, self.values(items))
        raise ValueError("no column")


def _cut(kind: Any, sizes: Iterable[int], items: Iterable[Any]) -> list[Any]:
    """Return containers of these sizes, filled with the items in order."""
    return list(map(kind, map(islice, repeat(iter(items)), sizes)))
