"""The alignment itself.

It starts from what is certain: arguments, results and named weights, and then nodes whose whole
past, or whole future, is the same in both graphs. From each pair it grows along the edges. The
unpaired neighbours of the two nodes are compared by the strictest likeness first, and a looser one
is tried only when no pair anywhere can use a stricter one. So in

    old:  x -> matmul -> tanh -> matmul -> y
    new:  x -> matmul ---------> matmul -> y

the first matmul is found from `x` and the second from `y`, and `tanh` is left over. Each pair is
looked at once for each likeness, so the time is near to linear in the nodes.
"""

import heapq
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count

from pytest_npucov.graph.alignment.likeness import (
    Likeness,
    fingerprints,
    identity,
    in_layer,
    same_job,
    same_size,
    same_work,
)
from pytest_npucov.graph.stored.nodes import Node, readers_of

_MOST_BEHIND_MOVES = 64
"""How many neighbours are looked for behind unpaired movements of data."""


def align(old: list[Node], new: list[Node]) -> dict[Node, Node]:
    """Return the new node for each old one that has one.

    In graphs without edges, nodes are paired only within their layer.
    """
    inputs = {node: node.inputs for node in (*old, *new)}
    readers = readers_of(old) | readers_of(new)
    past = fingerprints(old, inputs) | fingerprints(new, inputs)
    future = fingerprints(old[::-1], readers) | fingerprints(new[::-1], readers)
    has_edges = any(inputs.values())

    # Each stage is a likeness, and whether several nodes that are alike are paired in their order.
    stages: list[tuple[Likeness, bool]] = [
        (in_layer(same_work), False),
        (same_work, False),
        (future.get, False),
        (past.get, False),
        (in_layer(same_size), False),
        (same_work, True),
        (same_size, True),
        (in_layer(same_job), True),
        (same_job, True),
    ]
    pairs = _Pairs(stages, inputs, readers)
    pairs.match(old, new, identity, in_order=False)
    if has_edges:
        pairs.grow(stages=1)
        pairs.match(old, new, lambda node: (past[node], future[node]), in_order=True)
        pairs.match(old, new, past.get, in_order=False)
        pairs.match(old, new, future.get, in_order=False)
        pairs.grow()
    for likeness in (same_work, same_size, same_job):
        pairs.match(old, new, in_layer(likeness), in_order=True)
        pairs.grow()
        if has_edges and likeness is same_work:
            # A transpose that goes here has nothing to do with one that comes there.
            ours, theirs = ([n for n in side if n.work.computes] for side in (old, new))
            pairs.match(ours, theirs, likeness, in_order=True)
            pairs.grow()
    return pairs.partners


class _Pairs:
    def __init__(
        self,
        stages: Sequence[tuple[Likeness, bool]],
        *directions: Mapping[Node, Sequence[Node]],
    ) -> None:
        self.partners: dict[Node, Node] = {}
        self._paired: set[Node] = set()
        self._stages, self._directions = stages, directions
        self._waiting: list[tuple[int, int, Node]] = []
        """The pairs that may still grow, by the stage that each is to try next."""
        self._turns = count()

    def match(
        self, old: Iterable[Node], new: Iterable[Node], likeness: Likeness, *, in_order: bool
    ) -> None:
        """Pair the nodes that are alike. Without `in_order`, only where there is no choice."""
        theirs = self._grouped(new, likeness)
        for key, ours in self._grouped(old, likeness).items() if theirs else ():
            others = theirs.get(key, ())
            if in_order or len(ours) == len(others) == 1:
                for one, other in zip(ours, others, strict=False):
                    self.partners[one] = other
                    self._paired.update((one, other))
                    heapq.heappush(self._waiting, (0, next(self._turns), one))

    def grow(self, stages: int | None = None) -> None:
        """Pair the neighbours of pairs, by all stages or only the first few."""
        while self._waiting and self._waiting[0][0] < (stages or len(self._stages)):
            stage, _, node = heapq.heappop(self._waiting)
            likeness, in_order = self._stages[stage]
            has_choices = False
            for neighbours in self._directions:
                ours = self._unpaired_beside(node, neighbours)
                if ours and (theirs := self._unpaired_beside(self.partners[node], neighbours)):
                    self.match(ours, theirs, likeness, in_order=in_order)
                    has_choices = True
            if has_choices and stage + 1 < len(self._stages):
                heapq.heappush(self._waiting, (stage + 1, next(self._turns), node))

    def _grouped(self, nodes: Iterable[Node], likeness: Likeness) -> dict[Hashable, list[Node]]:
        groups: dict[Hashable, list[Node]] = {}
        for node in nodes:
            if node not in self._paired and (key := likeness(node)) is not None:
                groups.setdefault(key, []).append(node)
        return groups

    def _unpaired_beside(self, node: Node, neighbours: Mapping[Node, Sequence[Node]]) -> list[Node]:
        """Return the unpaired neighbours, also those behind an unpaired movement of data."""
        found = list(dict.fromkeys([each for each in neighbours[node] if each not in self._paired]))
        most = len(found) + _MOST_BEHIND_MOVES
        seen = set(found)
        for each in found:  # grows as it goes
            if each.work.moves_data and len(found) < most:
                for further in neighbours[each][:_MOST_BEHIND_MOVES]:
                    if further not in seen and further not in self._paired:
                        seen.add(further)
                        found.append(further)
        return found
