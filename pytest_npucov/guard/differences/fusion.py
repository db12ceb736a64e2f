"""Tells which kernels left a dispatch, joined one, or moved from one to another.

A dispatch is known by its first kernel, which the others are fused into. When a layer has one more
dispatch that begins with `add`, and no more `add` kernels than before, that `add` has left some
other dispatch. Among the dispatches that went, the nearest that had it as a follower is that one.
A gain of fusion is the same search with the two sides exchanged.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.guard.differences.contents import DispatchItem, Item, flattened
from pytest_npucov.guard.differences.deltas import Delta, LayerDelta, LevelDelta
from pytest_npucov.layers.tree import lineage

_Side = Callable[[Delta[DispatchItem]], Counter[DispatchItem]]


class Move(NamedTuple):
    way: Literal["left", "joined", "moved"]
    kernel: KernelName
    times: int
    layer: str
    """That of the dispatch which came or went."""
    partner: KernelName | None
    """The first kernel of the dispatch that it left or joined; None for a composite that is now
    split over more or fewer dispatches of its own."""
    partner_layer: str
    origin: KernelName | None = None
    """For a kernel that moved, the first kernel of the dispatch that it was in before."""


def find_moves(level: LevelDelta) -> list[Move]:
    """Return the changes of fusion at one level."""
    changed = {layer: delta for layer, delta in level.by_layer.items() if delta.dispatches}
    went, came = (_Followers(changed, side) for side in (lambda d: d.went, lambda d: d.came))
    arrived: Counter[KernelName] = Counter()
    for item in level.overall.items:
        arrived[flattened(item.name)] += (level.overall.came[item] - level.overall.went[item]) * (
            not item.load_time
        )
    went.surplus, came.surplus = went.counts - came.counts, came.counts - went.counts
    net = arrived.copy()

    def is_replaced(move: Move) -> bool:
        """A follower has not moved if a matmul only took the place of its convolution."""
        old, new = (net[flattened(name or move.kernel)] for name in (move.origin, move.partner))
        return old < 0 < new

    moves: list[Move] = []
    for layer, delta in changed.items():
        for name, extra in _first_kernels(delta).items():
            moves += _explain(name, extra, layer, delta, went if extra > 0 else came, arrived)
        moves += _remade(layer, delta)
    return moves + [move for move in _exchanges(went, came) if not is_replaced(move)]


class _Followers:
    """The kernels that were fused into others, in the dispatches of one side."""

    def __init__(self, changed: dict[str, LayerDelta], side: _Side) -> None:
        self.places: dict[KernelName, Counter[tuple[str, KernelName]]] = {}
        self.counts: Counter[str] = Counter()
        self.surplus: Counter[str] = Counter()
        """By label, how many more followers this side has than the other."""
        for layer, delta in changed.items():
            for dispatch, count in side(delta.dispatches).items():
                for kernel in dispatch.kernels[1:]:
                    self.places.setdefault(kernel, Counter())[layer, dispatch.kernels[0]] += count
                    self.counts[kernel.label] += count
        self._by_label: dict[str, list[KernelName]] = {}
        for kernel in sorted(self.places):
            self._by_label.setdefault(kernel.label, []).append(kernel)

    def take(
        self, name: KernelName, layer: str, most: int
    ) -> Iterator[tuple[str, KernelName, int]]:
        """Yield the layers and first kernels of the nearest dispatches with such a follower."""
        options = [
            (
                flattened(kernel) != flattened(name),
                -len({*lineage(layer)}.intersection(lineage(place[0]))),
                place,
                kernel,
            )
            for kernel in self._by_label.get(name.label, ())
            for place in +self.places[kernel]
        ]
        for is_unlike, _, place, kernel in sorted(options):
            count = min(most, self.places[kernel][place])
            count = min(count, self.surplus[name.label]) if is_unlike else count
            if count > 0:
                self.places[kernel][place] -= count
                self.surplus[name.label] -= count
                most -= count
                yield *place, count


def _firsts(dispatches: Delta[DispatchItem]) -> Delta[Item]:
    """Return the change of the kernels that dispatches begin with."""
    went, came = (
        Counter(Item(dispatch.kernels[0]) for dispatch in side.elements())
        for side in (dispatches.went, dispatches.came)
    )
    return Delta.between(went, came)


def _first_kernels(delta: LayerDelta) -> dict[KernelName, int]:
    """Return how many more of a layer's dispatches begin with each kernel, where that changed."""
    firsts = _firsts(delta.dispatches)
    return {item.name: firsts.came[item] - firsts.went[item] for item in sorted(firsts.items)}


def _explain(
    name: KernelName,
    extra: int,
    layer: str,
    delta: LayerDelta,
    followers: _Followers,
    arrived: Counter[KernelName],
) -> Iterator[Move]:
    way: Literal["left", "joined"] = "left" if extra > 0 else "joined"
    sign, flat = (1 if extra > 0 else -1), flattened(name)
    # A kernel that came, or went, together with its dispatch is a change of work, not of fusion.
    with_work = min(max(sign * arrived[flat], 0), abs(extra))
    arrived[flat] -= sign * with_work
    rest = abs(extra) - with_work
    for partner_layer, partner, count in followers.take(name, layer, rest):
        rest -= count
        yield Move(way, name, count, layer, partner, partner_layer)
    leads = (
        any(flattened(dispatch.kernels[0]) == flat for dispatch in side.dispatches)
        for side in (delta.old, delta.new)
    )
    if rest and all(leads) and not Item(name).moves_data and delta.extra("dispatches") * sign > 0:
        yield Move(way, name, rest, layer, None, layer)


def _remade(layer: str, delta: LayerDelta) -> Iterator[Move]:
    """Yield the fused movements of data that are now spelt otherwise, and run by themselves.

    A pad that its reader did, for example, becomes a fill and a copy into memory.
    """
    kernels, dispatches = delta.kernels.where(lambda item: item.moves_data), delta.dispatches
    ways: tuple[Literal["left", "joined"], ...] = ("left", "joined")
    for way, step in zip(ways, (1, -1), strict=True):
        gone, instead = (
            {flattened(i.name) for i in s} for s in (kernels.went, kernels.came)[::step]
        )
        fused, apart = (dispatches.went, dispatches.came)[::step]
        if any(flattened(each.kernels[0]) in instead for each in apart):
            for each, count in sorted(fused.items()):
                followers = (name for name in each.kernels[1:] if flattened(name) in gone)
                yield from (
                    Move(way, name, count, layer, each.kernels[0], layer) for name in followers
                )


def _exchanges(went: _Followers, came: _Followers) -> Iterator[Move]:
    """Yield the followers that are now fused into another kernel, with no dispatch more or less."""
    sides: dict[KernelName, list[Counter[tuple[str, KernelName]]]] = {}
    names: dict[KernelName, KernelName] = {}
    for at, side in enumerate((went, came)):
        for kernel in sorted(side.places):
            names[flat := flattened(kernel)] = kernel
            sides.setdefault(flat, [Counter(), Counter()])[at] += side.places[kernel]
    for flat, (before, after) in sorted(sides.items()):
        pairs = zip(*(sorted(s.elements()) for s in (before - after, after - before)), strict=False)
        for ((was_in, origin), (layer, partner)), count in Counter(pairs).items():
            if origin.label != partner.label:
                yield Move("moved", names[flat], count, layer, partner, was_in, origin)


def lone_movers(layers: Iterable[LayerDelta]) -> Delta[Item]:
    """Return the first kernels of the dispatches that came or went, if they only move data."""
    dispatches = Delta.total(own.dispatches for own in layers).where(lambda d: not d.is_command)
    return _firsts(dispatches).where(lambda item: item.moves_data)
