"""The shape of a region's jumps: the order of its blocks, and the loops that they form."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

Onward: TypeAlias = Callable[[int], Sequence[int]]
"""Gives the blocks that a block may jump to. A block is its position in the region."""


class JumpLoop(NamedTuple):
    """Blocks with one jump back to the first of them, and one way out, as `scf.for` is lowered."""

    header: int
    members: frozenset[int]
    tester: int
    """The block that leaves the loop or goes on: the header, or the one that jumps back."""
    exit: int
    tests_first: bool
    """The other blocks come after the test, so they run once less than it does."""


def in_order(start: int, onward: Onward) -> list[int]:
    """Return the blocks that can be reached, each before those that it jumps forward to."""
    order, seen, path = [], {start}, [(start, iter(onward(start)))]
    while path:
        target = next((to for to in path[-1][1] if to not in seen), None)
        if target is None:
            order.append(path.pop()[0])
        else:
            seen.add(target)
            path.append((target, iter(onward(target))))
    return order[::-1]


def on_every_path_once(order: Sequence[int], onward: Onward) -> set[int]:
    """Return the blocks that run exactly once: those that no jump passes over in `order`."""
    place = {at: n for n, at in enumerate(order)}
    change = [0] * (len(order) + 1)
    for at in order:
        for there in [place[to] for to in onward(at)] or [len(order)]:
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


def loops_of(onward: Onward) -> dict[int, JumpLoop]:
    """Return the loops that have the shape of a `JumpLoop`, by their headers."""
    place = {at: n for n, at in enumerate(in_order(0, onward))}
    sources: dict[int, list[int]] = {at: [] for at in place}
    for at in place:
        for to in onward(at):
            sources[to].append(at)
    cycles = {}
    for header, found in sources.items():
        if latches := [at for at in found if place[at] >= place[header]]:
            cycles[header] = latches, _reaching(header, latches, sources)
    loops = {}
    for header, (latches, members) in cycles.items():
        exits = [(at, to) for at in members for to in onward(at) if to not in members]
        if len(latches) != 1 or len(exits) != 1 or 0 in members:
            continue
        tester, exit_ = exits[0]
        is_nested = any(tester in cycles[at][1] for at in members - {header} if at in cycles)
        if tester in (header, *latches) and len(onward(tester)) == 2 and not is_nested:
            loops[header] = JumpLoop(header, members, tester, exit_, tester not in latches)
    return loops


def _reaching(header: int, latches: list[int], sources: dict[int, list[int]]) -> frozenset[int]:
    """Return the header, and the blocks that lead to a jump back without passing through it."""
    members, pending = {header}, list(latches)
    while pending:
        if (at := pending.pop()) not in members:
            members.add(at)
            pending += sources[at]
    return frozenset(members)
