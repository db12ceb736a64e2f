"""Divides a change into areas, so that a gain in one hides no loss in another.

An area is a repeated block, together with the blocks that it exchanged kernels with by fusion.
Within an area, costs are netted: fusing ops makes some counts rise and others fall, and the time
tells which way it went. Between areas they never are.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from pytest_npucov.guard.differences.deltas import LevelDelta, block_of
from pytest_npucov.guard.differences.fusion import Move
from pytest_npucov.layers.tree import lineage

Number = int | Fraction


class Spread(NamedTuple):
    """How the change of a total is spread over the areas."""

    rises: Number = 0
    """The sum over the areas in which it rose."""
    falls: Number = 0
    ignored: Number = 0
    """Its net change in the layers that are ignored."""


class Areas:
    def __init__(
        self, levels: Mapping[str, LevelDelta], moves: Iterable[Move], placed_anew: Iterable[str]
    ) -> None:
        """`placed_anew` are further layers that changed: those that are placed otherwise."""
        self._levels = levels
        layers = [*placed_anew, *(layer for level in levels.values() for layer in level.by_layer)]
        self._joined = {block: block for block in map(block_of, layers)}
        pairs = [(move.layer, move.partner_layer) for move in moves]
        for layer, other in (*pairs, *(p for level in levels.values() for p in _sharing(level))):
            self._joined[self.of(layer) or ""] = self.of(other) or ""

    def of(self, layer: str) -> str | None:
        """Return the area that a layer is in, or None if nothing in its block changed."""
        block = block_of(layer)
        while block in self._joined and self._joined[block] != block:
            block = self._joined[block]
        return block if block in self._joined else None

    def netted(self, level: str, extra: Mapping[str, Number]) -> dict[str, Number]:
        """Return the sum for each area of the figures by layer, without the ignored layers."""
        ignored = self._levels[level].ignored if level in self._levels else {}
        sums: dict[str, Number] = {}
        for layer, amount in extra.items():
            if amount and layer not in ignored and (area := self.of(layer)) is not None:
                sums[area] = sums.get(area, 0) + amount
        return sums

    def spread(self, level: str, extra: Mapping[str, Number]) -> Spread:
        sums = self.netted(level, extra).values()
        ignored = self._levels[level].ignored if level in self._levels else {}
        return Spread(
            sum(amount for amount in sums if amount > 0),
            -sum(amount for amount in sums if amount < 0),
            sum(extra.get(layer, 0) for layer in ignored),
        )

    def improved(
        self, costs: Iterable[tuple[str, Mapping[str, Number]]], vetoed: Iterable[str]
    ) -> set[str]:
        """Return the areas without a veto in which something got better and nothing worse.

        Each of `costs` is a level, with how much more of one cost each layer has there.
        """
        better, worse = set(), set(map(self.of, vetoed))
        for level, extra in costs:
            for area, amount in self.netted(level, extra).items():
                worse.update([area] * (amount > 0))
                better.update([area] * (amount < 0))
        went, came = Counter[str | None](), Counter[str | None]()
        for delta in self._levels.values():
            for layer, own in delta.by_layer.items():
                went[self.of(layer)] += own.kernels.went.total()
                came[self.of(layer)] += own.kernels.came.total()
        only_went = {area for area in +went if area is not None and not came[area]}
        return (better | only_went) - worse


def _sharing(level: LevelDelta) -> Iterator[tuple[str, str]]:
    """Yield each layer that shares a weight now, and the layer around it that has the weight."""
    for layer, own in level.by_layer.items():
        for outer in ("", *lineage(layer)) if own.extra("weight_bytes") < 0 else ():
            around = level.by_layer.get(outer)
            if around and around.extra("weight_bytes") > 0 and not around.kernels:
                yield layer, outer
