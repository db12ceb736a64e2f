"""Names the buffers that account for a change of the compiler's transient memory."""

from collections import Counter

from pytest_npucov.graph.paths import fold_paths
from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.causes import direction
from pytest_npucov.guard.causes.telling import Teller
from pytest_npucov.guard.comparison import Comparison, Shift
from pytest_npucov.guard.figures import Number
from pytest_npucov.guard.findings import Finding
from pytest_npucov.support.figures import counted, old_and_new, scaled

_MOST_KINDS = 3
_TELLING_SHARE = 0.2
"""Buffers of one kind explain a change only if they amount to this much of it."""
_SAME_SIZE = 0.05
"""The share by which padding may set a change apart from the size of one buffer."""
_SAME_BUFFERS = (
    "no large buffer came, went or lives longer, so they are aligned or packed otherwise"
)


def memory_finding(shift: Shift, comparison: Comparison, teller: Teller) -> Finding:
    """Buffers that are newly live at the peak come first, and then those that are newly written."""
    finding = Finding(findings.MEMORY, shift.level, direction=direction.of_shift(shift))
    finding.details.append(f"{shift.row.words} {old_and_new(shift.old, shift.new, 'B')}")
    if shift.old is None or shift.new is None:
        teller.place(finding)
        return finding
    more = shift.new - shift.old
    writers, where = _telling(_live_anew(comparison, shift.level, more > 0), more), " at the peak"
    if not writers:
        writers, where = _telling(_written_anew(comparison, shift.level, more > 0), more), ""
    for (size, name), count in Counter((node.writes, node.name) for node in writers).items():
        buffers = f"{'+' if more > 0 else '-'}{counted(count, 'buffer')} of {scaled(size, 'B')}"
        finding.details.append(f"{buffers}{where}, written by {name}")
    if not writers:
        writers = _as_large(comparison.nodes(shift.level, of_new=more > 0), more)
        finding.details.append(_repacked(writers[0], more) if writers else _SAME_BUFFERS)
    finding.layers = fold_paths(node.layer for node in writers)
    teller.place(finding, writers if more > 0 else ())
    return finding


def _telling(writers: list[Node], more: Number) -> list[Node]:
    """Return those of the few kinds that amount to most, and to enough."""
    alike: dict[tuple[int, str], list[Node]] = {}
    for node in writers:
        alike.setdefault((node.writes, node.name), []).append(node)
    kinds = sorted(alike.values(), key=lambda nodes: -nodes[0].writes * len(nodes))[:_MOST_KINDS]
    enough = _TELLING_SHARE * abs(more)
    return [node for nodes in kinds if nodes[0].writes * len(nodes) >= enough for node in nodes]


def _as_large(nodes: list[Node], more: Number) -> list[Node]:
    """Return the writers of buffers that are about as large as the whole change."""
    return [node for node in nodes if abs(node.writes - abs(more)) <= _SAME_SIZE * abs(more)]


def _repacked(writer: Node, more: Number) -> str:
    room = f"one {'more' if more > 0 else 'fewer'} of {scaled(writer.writes, 'B')}"
    return f"the buffers are packed otherwise, with room for {room}, such as {writer.name} writes"


def _live_anew(comparison: Comparison, level: str, grew: bool) -> list[Node]:
    """Return the writers of what the larger side has live at its peak, and the other has not."""
    live = comparison.shift_of("live_bytes")
    if not (live and live.by_layer and live.old is not None and live.new is not None):
        return []
    if (live.new > live.old) != grew or live.new == live.old:
        return []
    room = {layer: more if grew else -more for layer, more in live.by_layer.items()}
    nodes = comparison.nodes(level, of_new=grew)
    found = []
    for node in sorted(nodes, key=lambda node: -node.writes):
        if 0 < node.writes <= room.get(node.layer, 0):
            room[node.layer] -= node.writes
            found.append(node)
    # The peak may only have moved to another block, and then like buffers left it as these came.
    spare = Counter(-more for more in room.values() if more < 0)
    kept = []
    for node in found:
        spare[node.writes] -= 1
        if spare[node.writes] < 0:
            kept.append(node)
    return kept


def _written_anew(comparison: Comparison, level: str, grew: bool) -> list[Node]:
    graph = comparison.graphs.get(level)
    if graph is None:
        return []
    nodes, others = graph.old, graph.partners
    if grew:
        nodes, others = graph.new, {new: old for old, new in graph.partners.items()}
    return [node for node in nodes if node.writes > (others[node].writes if node in others else 0)]
