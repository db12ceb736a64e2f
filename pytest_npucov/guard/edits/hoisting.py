"""Recognises work on weights that moved between load time and call time in another form.

A kernel that is aligned with itself tells so directly. But hoisted work may have been worked out by
the compiler, and left only a constant, and work in a call may be part of a composite.
"""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from pytest_npucov.graph.stored.nodes import WEIGHT, Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Edit, Gravity


def with_hoisting(
    edits: list[Edit], is_constant: Callable[[Node], bool], partners: Mapping[Node, Node]
) -> list[Edit]:
    """Return the edits, with the kind of those changed that are such a move."""
    earlier = {new: old for old, new in partners.items()}
    lone = [
        edit for edit in edits if not (edit.old and edit.new) and edit.gravity is Gravity.PRICED
    ]
    prepared = [edit for edit in edits if edit.node.load_time or edit.node.work.kind == WEIGHT]
    kinds: dict[Edit, str] = {}
    for edit in lone:
        node = edit.node
        if node.work.kind == WEIGHT or not is_constant(node):
            continue
        if node.load_time:
            if node.work.computes and _has_kept_weight(node, earlier if edit.new else partners):
                kinds[edit] = findings.TO_LOAD_TIME if edit.new else findings.TO_CALL_TIME
        elif node.inputs and prepared:
            kinds[edit] = findings.TO_CALL_TIME if edit.new else findings.TO_LOAD_TIME
    return [replace(edit, kind=kinds[edit]) if edit in kinds else edit for edit in edits]


def _has_kept_weight(node: Node, others: Mapping[Node, Node]) -> bool:
    """Return whether the other build has a kernel's weight as it was, and so does the work."""
    return any(each in others and others[each].work.is_named for each in node.inputs)
