"""Kernels that read other nodes, in a level where nothing else changed."""

from collections.abc import Iterator, Mapping

from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.edits.losses import OTHER_DATA

_KEEPING_ORDER = ("copy", "cast", "broadcast")


def rewiring_edits(partners: Mapping[Node, Node], is_source: bool) -> Iterator[Edit]:
    """A kernel may get the same values from another place, but not its old ones rearranged.

    That is only certain in an exported model whose movements of data all stay where they were.
    """
    rewired = {old: new for old, new in _wired(partners) if _reads_others(old, new, partners)}
    is_certain = is_source and not any(node.work.moves_data for node in rewired)
    for old, new in rewired.items():
        detail = f"{new.name} reads {', '.join(each.name for each in new.inputs)} now"
        was, now = {partners[node] for node in old.inputs}, set(new.inputs)
        went, came = was - now, now - was
        if is_certain and (went & _rearranged_into(came) or came & _rearranged_into(went)):
            detail += ", which gives it the same data in another order"
            yield Edit(findings.DATAFLOW, Gravity.LOSS, old, new, OTHER_DATA, detail)
        else:
            yield Edit(findings.DATAFLOW, Gravity.PRICED, old, new, "rewired kernels", detail)


def _wired(partners: Mapping[Node, Node]) -> Iterator[tuple[Node, Node]]:
    """Yield the pairs whose inputs all have partners."""
    paired = set(partners.values())
    for old, new in partners.items():
        if all(node in partners for node in old.inputs) and paired.issuperset(new.inputs):
            yield old, new


def _reads_others(old: Node, new: Node, partners: Mapping[Node, Node]) -> bool:
    return not old.work.is_free and set(map(partners.get, old.inputs)) != set(new.inputs)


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
