"""Movements of data that give a kernel other values, although no arithmetic is lost."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from operator import mul

from pytest_npucov.graph.stored.nodes import RESULT, Node, readers_of
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.edits.losses import OTHER_DATA


def shuffle_edits(old: list[Node], partners: Mapping[Node, Node]) -> Iterator[Edit]:
    """Yield the transposes that have other axes between the very same kernels."""

    def is_as_it_was(node: Node) -> bool:
        now = partners.get(node)
        return now is not None and (node.work, node.sizes) == (now.work, now.sizes)

    turned = [was for was, now in partners.items() if _has_other_axes(was, now)]
    readers = readers_of(old) if turned else {}
    for was in turned:
        # One that is only moved further may be made up for by the next.
        users = [node for node in readers[was] if node.work.kind != "transpose"]
        if users == readers[was] and all(map(is_as_it_was, (*was.inputs, *users))):
            detail = f"{was.name} is now {partners[was].name}, which gives another order"
            yield Edit(findings.DATAFLOW, Gravity.LOSS, was, partners[was], OTHER_DATA, detail)


def _has_other_axes(was: Node, now: Node) -> bool:
    """`12x2x25` may be `12x2x5x5` with two axes joined, but it is never `2x12x25`."""
    if not was.work.kind == now.work.kind == "transpose" or was.size != now.size:
        return False
    ours, theirs = ({*accumulate((size or 1 for size in n.sizes), mul)} for n in (was, now))
    return not (ours <= theirs or theirs <= ours)


def cut_edits(
    old: list[Node],
    new: list[Node],
    partners: Mapping[Node, Node],
    is_constant: Callable[[Node], bool],
) -> Iterator[Edit]:
    """Yield the kernels of an exported model that a new slice leaves with a part of their data.

    That is no loss if a later slice went, or if new kernels may do the rest.
    """
    paired = set(partners.values())
    came = [node for node in new if node not in paired and not is_constant(node)]
    if any(node.work.computes for node in came):
        return
    if any(node.work.kind == "slice" and node not in partners for node in old):
        return
    slices = {node for node in came if node.work.kind == "slice"}
    for was, now in partners.items() if slices else ():
        if now.work.computes and now.elements < was.elements and not slices.isdisjoint(now.inputs):
            detail = f"{now.name} gets only a slice of what {was.name} got"
            yield Edit(findings.OPERAND_GONE, Gravity.LOSS, was, now, OTHER_DATA, detail)


def result_edits(partners: Mapping[Node, Node]) -> Iterator[Edit]:
    """Yield the results of an exported model that gained or lost the one transpose before them."""
    for was, now in partners.items():
        if was.work.kind != RESULT or not (was.inputs and now.inputs):
            continue
        (before, was_turned), (after, is_turned) = (_behind(n.inputs[0]) for n in (was, now))
        is_same = partners.get(before) is after and before.sizes == after.sizes
        if is_same and was_turned != is_turned and _has_one_order(was if was_turned else now):
            verb = "now" if is_turned else "no longer"
            detail = f"{now.id} is {verb} {after.name} transposed"
            yield Edit(findings.SIGNATURE, Gravity.LOSS, was, now, OTHER_DATA, detail)


def _behind(node: Node) -> tuple[Node, bool]:
    is_transpose = node.work.kind == "transpose" and len(node.inputs) == 1
    return node.inputs[0] if is_transpose else node, is_transpose


def _has_one_order(result: Node) -> bool:
    """Another move may undo the transpose, and a square kernel may get its operands transposed."""
    (transpose,) = result.inputs
    source = transpose.inputs[0]
    return not source.work.moves_data and source.sizes != transpose.sizes
