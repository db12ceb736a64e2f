"""Walks a region's blocks. Those on every path count once; the others run or not at run time."""

from collections.abc import Sequence

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.facts import Facts, tensor_of
from pytest_npucov.importer.toolkit.printed.control import jumps_of
from pytest_npucov.mlir.ir import Block, Op
from pytest_npucov.mlir.syntax import Node

BRANCH = "it is behind a branch that is decided at run time"

_Jump = tuple[int, list[int]]
"""The block that is jumped to, and the slots of the values that it is passed."""


def with_regions(handler: Handler, count: int = 1) -> Handler:
    """Wrap a handler so that it skips ops with too few regions, and loops being tried out."""

    def guarded(walker: Walker, op: Op, names: Names) -> None:
        if len(op.regions) >= count and not walker.rehearsing:
            handler(walker, op, names)
        else:
            walker.define(op, names)

    return guarded


def bind(
    walker: Walker, names: Names, declared: Sequence[tuple[str, Node]], values: Sequence[Value]
) -> None:
    """Give arguments their values, as far as there are any, and else their declared types."""
    for at, (name, type_) in enumerate(declared):
        tensor = tensor_of(type_)
        if at >= len(values):
            names[name] = walker.opaque(tensor)
        else:
            facts = values[at].facts.typed(tensor)
            is_same = facts == values[at].facts
            names[name] = values[at] if is_same else walker.alias(values[at], facts)


def merged(
    walker: Walker, choices: Sequence[Sequence[Value]], declared: Sequence[Tensor | None] = ()
) -> list[Value]:
    """Merge the values that several branches yield, keeping only the types that they share."""
    if len(choices) == 1:
        return list(choices[0])
    results = []
    for at, (first, *others) in enumerate(zip(*choices, strict=False)):
        agree = all(other.facts.tensor == first.facts.tensor for other in others)
        tensor = first.facts.tensor if agree else next(iter(declared[at:]), None)
        results.append(walker.alias(first, Facts(tensor)))
    return results


def run_region(
    walker: Walker, owner: Op, blocks: Sequence[Block], names: Names, values: Sequence[Value] = ()
) -> list[Value]:
    """Walk a region whose entry block takes `values`, and return what it yields."""
    if blocks[0].label is not None:
        bind(walker, names, blocks[0].arguments, values)
    if len(blocks) == 1:
        return walker.run(blocks[0].ops, names)
    index_of = {block.label.name: at for at, block in enumerate(blocks) if block.label}
    jumps = [
        [(index_of[label], used) for label, used in jumps_of(block) if label in index_of]
        for block in blocks
    ]
    order = _reverse_postorder(jumps)
    certain = _on_every_path_once(order, jumps)
    arrivals: dict[int, list[list[Value]]] = {}
    returns = []
    for at in order:
        block = blocks[at]
        if at:
            passed = merged(walker, arrivals[at])
            if at not in certain:  # a jump back, which is not yet walked, may pass anything
                passed = [walker.alias(value, Facts()) for value in passed]
            bind(walker, names, block.arguments, passed)
        with walker.inside(owner, doubt=None if at in certain else BRANCH):
            yielded = walker.run(block.ops, names)
        for target, used in jumps[at]:
            sent = [names.get(block.ops[-1].names[slot], walker.unknown) for slot in used]
            arrivals.setdefault(target, []).append(sent)
        if not jumps[at]:
            returns.append(yielded)
    return merged(walker, returns)


def _reverse_postorder(jumps: Sequence[Sequence[_Jump]]) -> list[int]:
    order, seen, path = [], {0}, [(0, iter(jumps[0]))]
    while path:
        onward = path[-1][1]
        target = next((to for to, _ in onward if to not in seen), None)
        if target is None:
            order.append(path.pop()[0])
        else:
            seen.add(target)
            path.append((target, iter(jumps[target])))
    return order[::-1]


def _on_every_path_once(order: list[int], jumps: Sequence[Sequence[_Jump]]) -> set[int]:
    """Return the blocks that run exactly once: those that no jump passes over in `order`."""
    place = {at: n for n, at in enumerate(order)}
    change = [0] * (len(order) + 1)
    for at in order:
        for there in [place[to] for to, _ in jumps[at]] or [len(order)]:
            here = place[at]
            first, end = (here + 1, there) if there > here else (there, here + 1)
            change[first] += 1
            change[end] -= 1
    certain, crossing = set(), 0
    for n, at in enumerate(order):
        crossing += change[n]
        if not crossing:
            certain.add(at)
    return certain
