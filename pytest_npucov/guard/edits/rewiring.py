"""Kernels that read other nodes, in a level where nothing else changed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.edits.losses import OTHER_DATA

_KEEPING_ORDER = ("copy", "cast", "broadcast")


class _Rewired(NamedTuple):
    old: Node
    new: Node
    went: set[Node]
    came: set[Node]
    """The nodes of the new build that it no longer reads, and those that it now does."""


def rewiring_edits(partners: Mapping[Node, Node], is_source: bool) -> Iterator[Edit]:
    """A kernel may get the same values from another place, but not its old ones rearranged.

    That is only certain in an exported model whose movements of data all stay where they were.
    """
    rewired = list(_rewired(partners))
    is_certain = is_source and not any(each.old.work.moves_data for each in rewired)
    for old, new, went, came in rewired:
        detail = f"{new.name} reads {', '.join(each.name for each in new.inputs)} now"
        if is_certain and (went & _rearranged_into(came) or came & _rearranged_into(went)):
            detail += ", which gives it the same data in another order"
            yield Edit(findings.DATAFLOW, Gravity.LOSS, old, new, OTHER_DATA, detail)
        else:
            yield Edit(findings.DATAFLOW, Gravity.PRICED, old, new, "rewired kernels", detail)


def _rewired(partners: Mapping[Node, Node]) -> Iterator[_Rewired]:
    """Yield the pairs that read other nodes, all of which are in both builds."""
    paired = set(partners.values())
    for old, new in partners.items():
        if all(node in partners for node in old.inputs) and paired.issuperset(new.inputs):
            was, now = {partners[node] for node in old.inputs}, set(new.inputs)
            if was != now and not old.work.is_free:
                yield _Rewired(old, new, went=was - now, came=now - was)


def _rearranged_into(ends: set[Node]) -> set[Node]:
    """Return the nodes whose data comes to these through moves alone, and in another order."""
    found: set[Node] = set()
    waiting = [(node, False) for node in ends]
    while waiting:
        node, is_rearranged = waiting.pop()
        if node in found:
            continue
        if is_rearranged:
            found.add(node)
        if node.work.moves_data:
            is_rearranged = is_rearranged or node.work.kind not in _KEEPING_ORDER
            waiting += [(source, is_rearranged) for source in node.inputs]
    return found
