"""Reads the keys that are about types and not about ops: widths, memories, tiles and wrappers."""

import re
from collections.abc import Iterable, Iterator

from pytest_npucov.importer.toolkit.storage import Storage
from pytest_npucov.support.tables import Table

TYPE_KEYS = ("widths", "memories", "tiles", "tensor_types")
_MOST_BITS = 4096
_LARGEST_TILE = 1 << 20


def read_widths(table: Table) -> Iterator[tuple[str, int]]:
    widths = table.table("widths")
    for element in widths:
        if not element.startswith("!") or isinstance(widths.data[element], dict):
            remedy = 'Write the type in quotes, as in widths = { "!acme.fp4" = 4 }.'
            raise widths.error(element, "is no element type of a dialect", remedy)
        bits = widths.integer(element, least=1) or 0
        if bits > _MOST_BITS:
            raise widths.error(element, f"is {bits}", f"Give at most {_MOST_BITS} bits.")
        yield "".join(element.split()), bits


def read_storage(table: Table) -> Storage:
    return Storage(tuple(_memories(table)), tuple(_tiles(table)), _tensor_types(table))


def joined(parts: Iterable[Storage]) -> Storage:
    """Return all that the parts say. An NPU has one list of memories, so the first decides."""
    whole = Storage()
    for part in parts:
        whole = Storage(
            whole.memories or part.memories,
            (*whole.tiles, *part.tiles),
            (*whole.tensor_types, *part.tensor_types),
        )
    return whole


def _memories(table: Table) -> Iterator[tuple[str, tuple[str, ...]]]:
    memories = table.table("memories")
    if "memories" in table and len(memories.data) < 2:
        remedy = 'List all in one table, the fastest first: { SRAM = "*@SRAM*", DRAM = "*" }.'
        raise table.error("memories", "names fewer than two memories", remedy)
    for name in memories:
        if not re.fullmatch(r"\w[\w-]*", name):
            raise memories.error(name, "is no name for a memory", "Give each memory one word.")
        globs = memories.texts(name) or ()
        if "*" in globs and name != list(memories)[-1]:
            remedy = 'Put the fastest memory first. Only the last may be "*".'
            raise memories.error(name, "takes every tensor", remedy)
        yield name, globs


def _tiles(table: Table) -> Iterator[tuple[str, tuple[int, ...]]]:
    tiles = table.table("tiles")
    for glob, sizes in tiles.data.items():
        is_list = isinstance(sizes, list) and sizes
        if not is_list or not all(type(n) is int and 0 < n <= _LARGEST_TILE for n in sizes):
            remedy = 'Give a glob of encodings and its tile, as in tiles."*tiled*" = [32, 32].'
            raise tiles.error(glob, f"is {sizes!r}", remedy)
        yield glob, tuple(sizes)


def _tensor_types(table: Table) -> tuple[str, ...]:
    names = table.texts("tensor_types") or ()
    for name in names:
        if not name.startswith("!") or "<" in name:
            remedy = 'Give its name without parameters, as in "!acme.future".'
            raise table.error("tensor_types", f"has {name!r}, which is no dialect's type", remedy)
    return names
