"""Tells which kernels left a dispatch, joined one, or went from one to another."""

from collections.abc import Iterator, Mapping

from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Edit, Gravity

REGROUPED = "kernels in another dispatch"


def fusion_edits(old: list[Node], new: list[Node], partners: Mapping[Node, Node]) -> Iterator[Edit]:
    """A kernel that left a dispatch now leads one, so the count of those tells the direction."""
    members = _members(old) | _members(new)
    earlier = {after: before for before, after in partners.items()}
    for before, after in partners.items():
        left = [main for main in before.joins if partners.get(main) not in after.joins]
        joined = [main for main in after.joins if earlier.get(main) not in before.joins]
        more = after.leads - before.leads
        if not (more or left or joined) or before.load_time or after.load_time:
            continue
        was = {partners.get(node) for node in _mates(before, members)} - {None}
        now = {node for node in _mates(after, members) if node in earlier}
        if was == now and before.leads + len(before.joins) == after.leads + len(after.joins):
            continue  # only another of the same kernels is now the main one
        others = (*left, *joined)
        if others and not any(main in partners or main in earlier for main in others):
            # Its main kernel came or went, and it only took that one's place or gave it up.
            yield Edit(findings.OP_COUNT, Gravity.PRICED, before, after, REGROUPED)
            continue
        if more > 0:
            kind, verb = findings.FUSION_LOST, "is split over more dispatches"
            if left:
                verb = f"left the dispatch of {left[0].name}"
        elif more < 0:
            kind, verb = findings.FUSION_GAINED, "takes fewer dispatches"
            if joined:
                verb = f"joined the dispatch of {joined[0].name}"
        elif left and joined and not after.work.is_free:
            kind = findings.FUSION_MOVED
            verb = f"went from the dispatch of {left[0].name} to that of {joined[0].name}"
        else:
            continue
        detail = f"{after.name} {verb}"
        yield Edit(kind, Gravity.PRICED, before, after, REGROUPED, detail, None, others)


def _members(nodes: list[Node]) -> dict[Node, list[Node]]:
    """Return the kernels that are fused into each main kernel."""
    members: dict[Node, list[Node]] = {}
    for node in nodes:
        for main in node.joins:
            members.setdefault(main, []).append(node)
    return members


def _mates(node: Node, members: Mapping[Node, list[Node]]) -> set[Node]:
    """Return all kernels of the dispatches that a kernel runs in."""
    mains = (node, *node.joins)
    return {each for main in mains for each in (main, *members.get(main, ()))}
