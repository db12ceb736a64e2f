"""How the stored table names a node: in the key of its row, and in the rows that read it.

A section holds the layers below one module. The key `{0..11}.mlp.gate|up:matmul~{1..3}` of the
section `model.layers` stands for the first three matmuls of `gate` and of `up` in twelve blocks.

A reference is relative to the node that reads, so that it is the same in every block:

    :weight                   in the reader's own layer
    #.norm:rms_norm           in the reader's block
    #-1:add~2                 the second sum of the block before
    model/rotary:cos          in another section, which is named by as much of its end as is needed

Without a number, a reference means the node that has the reader's own, or else the only one.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple
from urllib.parse import unquote

from pytest_npucov.graph.paths import fold_paths, is_index, unfold_path
from pytest_npucov.graph.stored.nodes import Node

_MARKS = re.compile(r"[%:/#|~{}]")
_MOST_READING_BLOCKS = 3
"""A node that more blocks read is one that they share, and is named by its own index."""


class Address(NamedTuple):
    layer: str
    id: str
    number: int


class Place(NamedTuple):
    """A layer, cut before its first index, or else before its last name."""

    section: str
    rest: str
    indices: tuple[int, ...]


@lru_cache(maxsize=1 << 14)
def place_of(layer: str) -> Place:
    names = layer.split(".")
    numbered = list(filter(is_index, names))
    cut = names.index(numbered[0]) if numbered else len(names) - 1
    if not all(names):  # an empty name could not be told from none
        cut = 0
    indices = tuple(map(int, numbered))
    return Place(".".join(names[:cut]), ".".join(names[cut:]), indices)


def keys_of(id_: str, numbers_by_rest: dict[str, list[int]]) -> Iterator[str]:
    """Yield the fewest keys for the nodes of one section that have equal rows."""
    alike: dict[tuple[int, ...], list[str]] = {}
    for rest, numbers in numbers_by_rest.items():
        alike.setdefault(tuple(sorted(numbers)), []).append(rest)
    for numbers_, rests in alike.items():
        suffix = "" if numbers_ == (1,) else f"~{fold_paths(map(str, numbers_))[0]}"
        for path in fold_layers(tuple(rests)):
            yield f"{path}:{_escaped(id_)}{suffix}"


def addresses_in(section: str, key: str) -> Iterator[Address]:
    path, _, name = key.rpartition(":")
    id_, _, numbers = name.partition("~")
    for layer, number in product(unfold_layers(section, path), unfold_path(numbers or "1")):
        yield Address(layer, unquote(id_), int(number))


@lru_cache(maxsize=4096)
def fold_layers(rests: tuple[str, ...]) -> list[str]:
    """Return layers of one section with their indices folded, and siblings as in `mlp.gate|up`."""
    siblings: dict[tuple[str, bool], list[str]] = {}
    for path in fold_paths(map(_escaped, rests)):
        stem, dot, last = path.replace("..", "\0").rpartition(".")
        siblings.setdefault((stem + dot, last.startswith("{")), []).append(last)
    folded = (stem + "|".join(names) for (stem, _), names in siblings.items())
    return [path.replace("\0", "..") for path in folded]


def unfold_layers(section: str, path: str) -> list[str]:
    stem, dot, lasts = path.replace("..", "\0").rpartition(".")
    folded = [(stem + dot + last).replace("\0", "..") for last in lasts.split("|")]
    return [_joined(section, unquote(rest)) for each in folded for rest in unfold_path(each)]


class References:
    """Writes and reads the references of one graph."""

    def __init__(self, addresses: Iterable[tuple[str, str, int]]) -> None:
        self._addresses = set(addresses)
        layers = {layer for layer, _, _ in self._addresses}
        self._ends = _shortest_ends({place_of(layer).section for layer in layers})
        self._sections = {end: section for section, end in self._ends.items()}
        self._paths: dict[tuple[str, str, bool], str] = {}
        self._layers: dict[tuple[str, str], str] = {}

    def write(self, reader: Node, source: Node, is_shared: bool = False) -> str:
        path = ""
        if source.layer != reader.layer:
            key = reader.layer, source.layer, is_shared
            path = self._paths.get(key) or self._paths.setdefault(key, self._path(*key))
        text = f"{path}:{_escaped(source.id)}"
        if source.number == self._meant(reader, source.layer, source.id):
            return text
        return f"{text}~{source.number}"

    def read(self, reader: Node, reference: str) -> Address:
        path, _, name = reference.rpartition(":")
        id_, _, number = name.partition("~")
        layer, id_ = reader.layer, unquote(id_)
        if path:
            key = layer, path
            layer = self._layers.get(key) or self._layers.setdefault(key, self._layer(*key))
        return Address(layer, id_, int(number) if number else self._meant(reader, layer, id_))

    def _meant(self, reader: Node, layer: str, id_: str) -> int:
        if reader.number > 1 and (layer, id_, reader.number) in self._addresses:
            return reader.number
        return 1

    def _path(self, reader: str, source: str, is_shared: bool) -> str:
        own, other = place_of(reader), place_of(source)
        bases = iter(() if is_shared else own.indices)
        names = []
        for name in other.rest.split("."):
            base = next(bases, None) if is_index(name) else None
            if base is None:
                names.append(_escaped(name))
            else:
                names.append(f"#{int(name) - base:+}".removesuffix("+0"))
        path = ".".join(names)
        if other.section == own.section and path:
            return path
        return f"{_escaped(self._ends[other.section])}/{path}"

    def _layer(self, reader: str, path: str) -> str:
        own = place_of(reader)
        end, slash, rest = path.rpartition("/")
        bases = iter(own.indices)
        names = []
        for name in rest.split("."):
            if name.startswith("#"):
                names.append(str(next(bases, 0) + int(name[1:] or 0)))
            else:
                names.append(unquote(name))
        return _joined(self._sections[unquote(end)] if slash else own.section, ".".join(names))


def shared_nodes(nodes: Sequence[Node]) -> set[Node]:
    """Return the nodes of a block that many blocks read, such as a mask."""
    blocks: dict[Node, set[tuple[int, ...]]] = {}
    for node in nodes:
        for source in node.inputs:
            if source.layer != node.layer and place_of(source.layer).indices:
                blocks.setdefault(source, set()).add(place_of(node.layer).indices[:1])
    return {node for node, readers in blocks.items() if len(readers) > _MOST_READING_BLOCKS}


def _shortest_ends(sections: set[str]) -> dict[str, str]:
    """Return for each section the fewest last names that no other ends with, or else all."""
    owners: dict[str, list[str]] = {}
    for section in sections:
        names = section.split(".")
        for at in range(len(names)):
            owners.setdefault(".".join(names[at:]), []).append(section)
    ends = {section: section for section in sections}
    for end, (section, *others) in owners.items():
        if not others and len(end) < len(ends[section]):
            ends[section] = end
    return ends


def _joined(section: str, rest: str) -> str:
    return f"{section}.{rest}" if section else rest


@lru_cache(maxsize=4096)
def _escaped(name: str) -> str:
    """Return a name with the marks of keys and references written as in a URL."""
    escaped = _MARKS.sub(lambda mark: f"%{ord(mark[0]):02X}", name)
    return escaped.replace("..", ".%2E").replace("\0", "%00")
