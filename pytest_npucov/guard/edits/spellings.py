"""Which words may differ between two stretches of a graph that spell one function otherwise.

A softmax is one op in one build and five in the next, and the two need not agree on how often they
add or scale. But a sigmoid in its place differs in just such words, so they are only left out where
one side can be a spelling of the other.
"""

from collections.abc import Sequence

from pytest_npucov.graph.stored.arithmetic import DIRECTIONS
from pytest_npucov.graph.stored.nodes import Node

_INCIDENTAL = DIRECTIONS.union("add mul neg invert scale shift choose sum reduce_max max".split())
# A select over a whole tensor picks what a scatter or a gather picks by its indices.
_PICKING = DIRECTIONS.union(["choose", "index"])
PICKING_KINDS = frozenset({"scatter", "gather"})
_PLAIN_KINDS = frozenset("elementwise reduction relu matmul batch_matmul conv".split())
_FUNCTION_GROUPS = ("activation", "softmax", "normalisation")
_CURVES = frozenset({"exp", "erf", "tanh", "log"})
"""The words that tell one smooth activation from another."""


def excused_words(
    old: Sequence[Node], new: Sequence[Node], changed: tuple[Sequence[Node], Sequence[Node]]
) -> frozenset[str]:
    """`old` and `new` are the nodes of each stretch, and `changed` those that compute otherwise."""
    was, now = changed
    picks_otherwise = _picking(old) != _picking(new) or all(map(_finds_a_position, changed))
    excused = _PICKING if picks_otherwise else frozenset()
    if len(was) == len(now) == 1:
        if _is_same_curve(was[0], now[0]):
            return excused | _INCIDENTAL | {"abs"}
        if _is_another_function(was[0], now[0]):
            return excused
    return excused | _INCIDENTAL if _functions(old) != _functions(new) else excused


def _picking(nodes: Sequence[Node]) -> set[str]:
    return {node.work.kind for node in nodes} & PICKING_KINDS


def _finds_a_position(nodes: Sequence[Node]) -> bool:
    """An argmax compares and selects, whether or not its op says so."""
    return any(dict(node.work.attributes).get("variant") in ("argmax", "argmin") for node in nodes)


def _functions(nodes: Sequence[Node]) -> set[str]:
    """Return the kinds that stand for several steps, such as a softmax."""
    return {node.work.kind for node in nodes if node.work.computes} - _PLAIN_KINDS


def _is_same_curve(old: Node, new: Node) -> bool:
    """A pattern has checked a whole composite, so its kind and its curves say which it is."""
    if old.work.group != "activation" or old.work.kind != new.work.kind:
        return False
    was, now = (_CURVES.intersection(" ".join(node.work.steps).split()) for node in (old, new))
    return bool(was) and was == now and not (old.work.ops and new.work.ops)


def _is_another_function(old: Node, new: Node) -> bool:
    """Return whether one whole function took the place of another."""
    works = old.work, new.work
    if {work.kind for work in works} == {"layer_norm", "group_norm"}:
        return old.work.reduces[:1] != new.work.reduces[:1]
    others = [work for work in works if work.group not in _FUNCTION_GROUPS and work.kind != "scan"]
    are_single_steps = all(work.kind == "elementwise" and work.detail.isalpha() for work in others)
    return len(others) < 2 and are_single_steps
