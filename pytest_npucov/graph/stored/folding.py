"""The table of a graph's nodes, in which one row stands for the same node of many blocks.

    "model.layers": {
      "{1..11}.norm:rms_norm": ["rms_norm f32 #5c", ["#-1:add~2", ":weight"], [24, 64], 1, 6144]
    }

`addresses` explains the keys. The columns are the work, the inputs, the sizes, the dispatches, the
bytes written, and a table of whatever is rare. The sizes are null if they are those of the first
input. The dispatches are the number that the node leads, and the nodes whose dispatches it joins.
Trailing columns that say nothing are left out.

No row depends on the position of another, so a change in one block changes only its own rows.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from pytest_npucov.graph.exports import LAUNCHES
from pytest_npucov.graph.kernel_name import spell_dtypes
from pytest_npucov.graph.stored.addresses import (
    Address,
    References,
    addresses_in,
    keys_of,
    place_of,
    shared_nodes,
)
from pytest_npucov.graph.stored.nodes import Node, StoredWork
from pytest_npucov.support.errors import NpucovError

Sections: TypeAlias = dict[str, dict[str, list[Any]]]
Works: TypeAlias = dict[str, StoredWork]
"""By a title for people, which is never read back as data."""

_AT_LOAD_TIME = " @load"
_SHORT_HASH, _LONG_HASH = 2, 16


class FoldedGraph(Struct):
    works: Works
    sections: Sections


class SharedRows(Struct):
    """The rows that are in just these levels."""

    levels: list[str]
    sections: Sections


class _Rare(Struct, frozen=True, omit_defaults=True):
    trips: int = 1
    entry: str = ""
    device: str = ""
    is_command: bool = False
    engine: str = ""
    slowness: int = 0


class _Row(Struct, frozen=True, array_like=True):
    work: str
    inputs: tuple[str, ...] = ()
    sizes: tuple[int | None, ...] | None = None
    dispatches: int | str | tuple[int | str, ...] = 0
    writes: int = 0
    rare: _Rare = _Rare()


_EMPTY: list[object] = [None, (), None, 0, 0, {}]


def fold(nodes: Sequence[Node]) -> FoldedGraph:
    titles = _titles({node.work for node in nodes})
    references = References([(node.layer, node.id, node.number) for node in nodes])
    shared = shared_nodes(nodes)
    alike: dict[tuple[str, str, _Row], dict[str, list[int]]] = {}
    for node in nodes:
        title = titles[node.work] + _AT_LOAD_TIME if node.load_time else titles[node.work]
        inputs = tuple([references.write(node, each, each in shared) for each in node.inputs])
        sizes = None if node.inputs and node.inputs[0].sizes == node.sizes else node.sizes
        rare = _Rare(
            node.trips, node.entry, node.device, node.is_command, node.engine, node.slowness
        )
        row = _Row(title, inputs, sizes, _dispatches(node, references), node.writes, rare)
        place = place_of(node.layer)
        numbers = alike.setdefault((place.section, node.id, row), {})
        numbers.setdefault(place.rest, []).append(node.number)
    sections: Sections = {}
    for (section, id_, row), numbers in alike.items():
        rows = sections.setdefault(section, {})
        rows.update(dict.fromkeys(keys_of(id_, numbers), _columns(row)))
    return FoldedGraph(_by_title(titles), sections)


def unfold(graph: FoldedGraph) -> list[Node]:
    """Return the nodes, producers first. Raises ValueError if the table does not hold together."""
    try:
        return _unfold(graph)
    except KeyError as error:
        raise ValueError(f"a row names {error}, which the table lacks") from None
    except CycleError:
        raise ValueError("its rows form a cycle") from None
    except (msgspec.ValidationError, NpucovError) as error:
        raise ValueError(str(error)) from None


def merge(graphs: Mapping[str, FoldedGraph]) -> tuple[Works, list[SharedRows]]:
    """Return the graphs of several levels as one table, with each work and each row once."""
    titles = _titles({work for graph in graphs.values() for work in graph.works.values()})
    found: dict[tuple[str, str, bytes], tuple[list[Any], list[str]]] = {}
    for level, graph in graphs.items():
        new = {old: titles[work] for old, work in graph.works.items()}
        new |= {old + _AT_LOAD_TIME: title + _AT_LOAD_TIME for old, title in new.items()}
        for section, rows in graph.sections.items():
            for key, (title, *others) in rows.items():
                row = [new[title], *others]
                _, levels = found.setdefault((section, key, msgspec.json.encode(row)), (row, []))
                levels.append(level)
    parts: dict[tuple[str, ...], Sections] = {}
    for (section, key, _), (row, levels) in found.items():
        parts.setdefault(tuple(levels), {}).setdefault(section, {})[key] = row
    order = sorted(parts, key=lambda levels: [list(graphs).index(level) for level in levels])
    shared = [SharedRows(list(levels), parts[levels]) for levels in order]
    return _by_title(titles), shared


def level_of(works: Works, parts: Iterable[SharedRows], level: str) -> FoldedGraph:
    """Return one level of a merged table."""
    sections: Sections = {}
    for part in parts:
        for section, rows in part.sections.items() if level in part.levels else ():
            sections.setdefault(section, {}).update(rows)
    titles = {str(row[0]) for rows in sections.values() for row in rows.values() if row}
    titles = {title.removesuffix(_AT_LOAD_TIME) for title in titles}
    return FoldedGraph({title: work for title, work in works.items() if title in titles}, sections)


def _unfold(graph: FoldedGraph) -> list[Node]:
    nodes: dict[Address, Node] = {}
    rows: dict[Node, _Row] = {}
    # In the order of the keys, so that a file gives the same list as the table that it was made of.
    for section, by_key in sorted(graph.sections.items()):
        for key in sorted(by_key):
            row = msgspec.convert(by_key[key], _Row)
            work = graph.works[row.work.removesuffix(_AT_LOAD_TIME)]
            if work.steps and len(work.steps) != len(row.inputs):
                raise ValueError(f"the row {key} has other inputs than its work")
            for address in addresses_in(section, key):
                node = nodes[address] = Node(work, (), *address, writes=row.writes)
                node.load_time = row.work.endswith(_AT_LOAD_TIME)
                rare = row.rare
                node.trips, node.entry, node.device = rare.trips, rare.entry, rare.device
                node.is_command = rare.is_command
                node.engine, node.slowness = rare.engine, rare.slowness
                rows[node] = row
    references = References(nodes)
    for node, row in rows.items():
        node.inputs = tuple([nodes[references.read(node, text)] for text in row.inputs])
        for each in row.dispatches if isinstance(row.dispatches, tuple) else [row.dispatches]:
            if isinstance(each, int):
                node.leads = each
            else:
                node.joins += (nodes[references.read(node, each)],)
    ordered = list(TopologicalSorter({node: node.inputs for node in rows}).static_order())
    for node in ordered:
        if (sizes := rows[node].sizes) is not None:
            node.sizes = sizes
        elif node.inputs:
            node.sizes = node.inputs[0].sizes
    return ordered


def _titles(works: set[StoredWork]) -> dict[StoredWork, str]:
    """A title ends in a short hash of the work, so that it stays as others come and go."""
    full = {}
    for work in works:
        label = work.kind if work.kind == LAUNCHES else work.label.replace("elementwise:", "")
        digest = hashlib.sha256(json.dumps(msgspec.to_builtins(work)).encode()).hexdigest()
        full[work] = f"{label} {spell_dtypes(work.dtypes, work.result)} #", digest
    taken = Counter(words + digest[:_SHORT_HASH] for words, digest in full.values())
    titles = {}
    for work, (words, digest) in full.items():
        short = words + digest[:_SHORT_HASH]
        titles[work] = short if taken[short] == 1 else words + digest[:_LONG_HASH]
    return titles


def _by_title(titles: Mapping[StoredWork, str]) -> Works:
    return {titles[work]: work for work in sorted(titles, key=titles.__getitem__)}


def _dispatches(node: Node, references: References) -> int | str | tuple[int | str, ...]:
    if not node.joins:
        return node.leads
    joins = [references.write(node, main) for main in node.joins]
    if node.leads:
        return node.leads, *joins
    return joins[0] if len(joins) == 1 else tuple(joins)


def _columns(row: _Row) -> list[Any]:
    """Return a row as it comes back from JSON."""
    columns: list[Any] = msgspec.to_builtins(row)
    while columns[-1] == _EMPTY[len(columns) - 1]:
        columns.pop()
    return [list(column) if isinstance(column, tuple) else column for column in columns]
