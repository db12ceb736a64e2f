"""Operands that are broadcast along another axis, as a row in the place of a column."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.edits.losses import OTHER_DATA

_Broadcasts: TypeAlias = Counter[tuple[int, ...]]


def broadcast_edits(
    old: list[Node], new: list[Node], partners: Mapping[Node, Node]
) -> Iterator[Edit]:
    """Two kernels that read the same nodes may be paired crosswise, so they count together."""
    if not any(node.work.broadcasts for node in old):
        return
    if _transposed(new) != set(map(partners.get, _transposed(old))):
        return  # a transpose that comes, goes or moves may be what turns the axes
    gained: dict[frozenset[Node], _Broadcasts] = {}
    suspects = []
    for was, now in partners.items():
        if was.work.kind != "broadcast" and was.size == now.size:
            before, after = _broadcasts(was), _broadcasts(now)
            if before - after and after - before:
                suspects.append((was, now))
                together = gained.setdefault(_sources(now), Counter())
                together.update(after)
                together.subtract(before)
    for was, now in suspects:
        if any(gained[_sources(now)].values()):
            detail = f"{now.name} gets an operand that is broadcast along another axis"
            yield Edit(findings.AXIS, Gravity.LOSS, was, now, OTHER_DATA, detail)


def _broadcasts(node: Node) -> _Broadcasts:
    """Count the broadcasts of a kernel's operands, whether it does them or another op has."""
    found = Counter(node.work.broadcasts)
    for source in node.inputs:
        if source.work.kind == "broadcast":
            found += _broadcasts(source)
    return found


def _sources(node: Node) -> frozenset[Node]:
    """Return what a kernel reads, as it is before any broadcast."""
    found: set[Node] = set()
    for source in node.inputs:
        found |= _sources(source) if source.work.kind == "broadcast" else {source}
    return frozenset(found)


def _transposed(nodes: list[Node]) -> set[Node]:
    return {source for node in nodes if node.work.kind == "transpose" for source in node.inputs}
