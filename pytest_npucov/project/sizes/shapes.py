"""Shapes and named sizes as users write them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import prod

from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.tables import Table

Shape = tuple[int | None, ...]
"""None leaves a size dynamic."""

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_NAMED = re.compile(rf"\{{ *({_NAME.pattern}) *(?:([-+]) *(\d{{1,9}}) *)?\}}", re.ASCII)
_LARGEST_SIZE = 10**18 - 1
_MOST_COMBINATIONS = 256


@dataclass(frozen=True)
class Sizing:
    """One value for each named size, and the shapes that say where the names go."""

    values: Mapping[str, int]
    shapes: Mapping[str, tuple[str, ...]]
    """As they are written, by entry point. Those under "" are for any entry point."""
    swept: tuple[str, ...] = ()
    """The names that the config gives a list of values."""
    place: str = field(default="", repr=False)
    is_narrowed: bool = False
    """The command line chose one of the entry points, so some shapes may be for the others."""

    @property
    def suffix(self) -> str:
        """Return what tells this model from the others of its sweep, such as `-context-128`."""
        return "".join(f"-{name}-{self.values[name]}" for name in self.swept)

    def shape(self, text: str) -> Shape:
        """Return the sizes of a shape such as `1x{context+1}`."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in self.values:
                cause = f"{text!r} uses {found[1]!r}, which has no value among the sizes"
                hint = suggest(found[1], self.values) if self.values else "Give it one."
                raise NpucovError(self.place, cause, hint)
            return str(self.values[found[1]] + int(f"{found[2] or ''}{found[3] or 0}"))

        return parse_shape(_NAMED.sub(value, text), self.place)


def names_in(shapes: Iterable[str]) -> set[str]:
    return {found[1] for text in shapes for found in _NAMED.finditer(text)}


def parse_shape(text: str, place: str, may_be_open: bool = False) -> Shape:
    """Return the sizes in a shape such as `1x96`. A tensor without axes is `scalar`."""
    sizes = [] if text.strip() == "scalar" else text.lower().replace(" ", "").split("x")
    if not all(re.fullmatch(r"[0-9]{1,18}|\?" if may_be_open else "[0-9]{1,18}", n) for n in sizes):
        remedy = "Write sizes like 1x96, or scalar. A named size goes in braces: 1x{context}."
        raise NpucovError(place, f"{text!r} is not a shape", remedy)
    return tuple(None if size == "?" else int(size) for size in sizes)


def read_sizings(table: Table) -> list[Sizing]:
    """Return each combination of a model's `sizes`, with its `input_shapes`.

    The list is empty if there is only a plain list of shapes, or nothing at all.
    """
    sizes, by_entry = table.table("sizes"), isinstance(table.data.get("input_shapes"), dict)
    if by_entry:
        each = table.table("input_shapes")
        shapes = {entry.removeprefix("@"): each.texts(entry) or () for entry in each}
    else:
        shapes = {"": table.texts("input_shapes") or ()}
    used = names_in(text for own in shapes.values() for text in own)
    if "sizes" in table and not sizes.data:
        raise table.error("sizes", "is empty", "Write sizes = { context = [128, 1024] }.")
    if not (sizes.data or used or (by_entry and shapes)):
        return []
    choices = [_values(sizes, name) for name in sizes]
    if (count := prod(map(len, choices))) > _MOST_COMBINATIONS:
        remedy = f"Each is checked as a model of its own; give at most {_MOST_COMBINATIONS}."
        raise table.error("sizes", f"has {count:,} combinations", remedy)
    swept = tuple(name for name in sizes if isinstance(sizes.data[name], list))
    place = table.place("input_shapes" if "input_shapes" in table else "sizes")
    sizings = [
        Sizing(dict(zip(sizes, values, strict=True)), shapes, swept, place)
        for values in product(*choices)
    ]
    for sizing, own in product(sizings, shapes.values()):
        for text in own:
            sizing.shape(text)
    # A lone name may be left to the dump's signature. Of several, each must be given its place.
    for name in sizes if len(sizes.data) > 1 or shapes.get("") else ():
        if name not in used:
            remedy = f'Say which axes it sizes, as in input_shapes = ["1x{{{name}}}"].'
            raise sizes.error(name, "is in none of the input shapes", remedy)
    return sizings


def plain_shapes(table: Table, may_be_open: bool) -> tuple[Shape, ...]:
    """Return the `input_shapes` of a model for which `read_sizings` finds nothing."""
    texts = () if table.data.get("input_shapes") == {} else table.texts("input_shapes") or ()
    return tuple(parse_shape(text, table.place("input_shapes"), may_be_open) for text in texts)


def _values(sizes: Table, name: str) -> list[int]:
    if not _NAME.fullmatch(name):
        raise sizes.error(name, "cannot name a size", "Use letters, digits and underscores.")
    written = sizes.data[name]
    values = written if isinstance(written, list) else [written]
    if not values or not all(type(n) is int and 0 < n <= _LARGEST_SIZE for n in values):
        remedy = "Give a whole number above zero, or in a config a list of them."
        raise sizes.error(name, f"is {written!r}", remedy)
    if len(set(values)) < len(values):
        raise sizes.error(name, "lists a value twice", "List each once.")
    return values
