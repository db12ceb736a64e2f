"""The stored graph of a level that is compared as written: a node for each dispatch, no edges.

A node is at the layer that its dispatch has at the last costed level, and its work says what it
runs there: `operands` names the main kernel, and `detail` is a hash of those fused into it. Where
the compiler lists the launches inside a dispatch, each layer has a node for those on each engine.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator

from pytest_npucov.graph.exports import DISPATCH, EXECUTABLE_TARGET, LAUNCHES, Export, WrittenLevel
from pytest_npucov.graph.reported import HOST, Launch
from pytest_npucov.graph.stored.nodes import Node, StoredWork
from pytest_npucov.manifest.schema import DispatchData, LevelData, Manifest

_NUMBERING = re.compile(r".*(?:dispatch|encoding)_\d+_?")
"""The start of an export's name, which shifts when another dispatch comes or goes."""
_SERIAL_NUMBER = re.compile(r"_\d+$")
_HASH_DIGITS = 6


def written_nodes(manifest: Manifest, name: str) -> list[tuple[Node, int]]:
    """Return a written level's nodes, each with the line of its export."""
    level = manifest.written_levels[name]
    found = []
    for target, settings in level.targets.items():
        work = StoredWork(EXECUTABLE_TARGET, operands=target, attributes=_attributes(settings))
        found.append((Node(work, (), ""), 1))
    costed = _last_outlined(manifest)
    launches: dict[str, list[DispatchData]] = {}
    for dispatch in costed.all_dispatches if costed else ():
        launches.setdefault(dispatch.export, []).append(dispatch)
    for export in level.exports:
        nodes = list(_launches(export, launches.get(export.name, []), costed)) if costed else []
        found += [(node, export.line) for node in nodes or [_by_its_name(export)]]
    if level.launches:
        for node, _ in found:  # such a dispatch holds many layers
            node.layer = ""
        found += _on_engines(level)
    numbers: Counter[tuple[str, str]] = Counter()
    for node, _ in sorted(found, key=lambda each: (each[0].work.operands, each[0].work.detail)):
        node.id = node.work.kind
        numbers[node.layer, node.id] += 1
        node.number = numbers[node.layer, node.id]
    return found


def _on_engines(level: WrittenLevel) -> Iterator[tuple[Node, int]]:
    """The size of each is the number of its distinct programs, which more tiles do not move."""
    alike: dict[tuple[str, str], list[Launch]] = {}
    for launch in level.launches:
        alike.setdefault((launch.layer, launch.engine), []).append(launch)
    for (layer, engine), own in alike.items():
        programs = Counter(_SERIAL_NUMBER.sub("", launch.program) for launch in own)
        listed = ", ".join(f"{programs[name]} x {name}" for name in sorted(programs))
        distinct = len({launch.program for launch in own})
        node = Node(StoredWork(LAUNCHES, detail=listed, operands=engine), (distinct,), layer)
        node.engine, node.slowness = engine, [*level.engines, HOST].index(engine)
        yield node, max(own, key=lambda launch: launch.is_gemm).line


def _last_outlined(manifest: Manifest) -> LevelData | None:
    for name, level in reversed(manifest.levels.items()):
        if name not in manifest.written_levels and any(d.export for d in level.all_dispatches):
            return level
    return None


def _attributes(settings: dict[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((f"attribute {name}", value) for name, value in settings.items()))


def _launches(export: Export, dispatches: list[DispatchData], costed: LevelData) -> Iterator[Node]:
    """Each has its FLOPs as its size, so that a finding can start with the largest.

    It leads one dispatch, by which the comparison knows that a costed level counts it.
    """
    attributes = _attributes(export.attributes)
    for dispatch in dispatches:
        works = [costed.works[costed.kernels[at].work] for at in dispatch.kernels]
        main, *others = [work.name for work in works if not work.is_free] or [_kind_of(export)]
        fused = ""
        if others:
            fused = hashlib.sha256(repr(sorted(others)).encode()).hexdigest()[:_HASH_DIGITS]
        work = StoredWork(DISPATCH, detail=fused, operands=main, attributes=attributes)
        flops = sum(work.flops or 0 for work in works)
        yield Node(work, (flops,), dispatch.layer, load_time=dispatch.load_time, leads=1)


def _by_its_name(export: Export) -> Node:
    work = StoredWork(
        DISPATCH, operands=_kind_of(export), attributes=_attributes(export.attributes)
    )
    return Node(work, (), "")


def _kind_of(export: Export) -> str:
    """Return `matmul_32x96x64_f32` for `main_dispatch_7_matmul_32x96x64_f32`."""
    return _NUMBERING.sub("", export.name)
