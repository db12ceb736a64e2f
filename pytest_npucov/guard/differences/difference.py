"""All that differs between two sets of baselines, before the policy judges any of it."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from itertools import chain

from pytest_npucov.guard.baselines.records import (
    Baselines,
    CoverageBaseline,
    Key,
    OnTarget,
    ProfileBaseline,
)
from pytest_npucov.guard.differences.areas import Areas, Number
from pytest_npucov.guard.differences.contents import unfolded
from pytest_npucov.guard.differences.deltas import level_deltas
from pytest_npucov.guard.differences.fusion import find_moves
from pytest_npucov.guard.differences.vetoes import find_vetoes
from pytest_npucov.guard.policy import Policy

ByLayer = dict[str, Number]


class Difference:
    def __init__(self, old: Baselines, new: Baselines, policy: Policy) -> None:
        """The policy says only what is ignored."""
        self.old, self.new = old, new
        self.levels = level_deltas(old, new, policy)
        self.moves = {name: find_moves(level) for name, level in self.levels.items()}
        self.vetoes = {name: find_vetoes(level) for name, level in self.levels.items()}
        placed_anew = (layer for target in new.targets for layer in self.extra_on_host(target))
        self.areas = Areas(self.levels, chain(*self.moves.values()), placed_anew)

    @cached_property
    def on_targets(self) -> list[tuple[Key, OnTarget, OnTarget]]:
        """Return the coverage and profile baselines that both sides have."""
        pairs = ((key, self.old.get(key), self.new[key]) for key in self.new)
        return [
            (k, a, b) for k, a, b in pairs if isinstance(a, OnTarget) and isinstance(b, OnTarget)
        ]

    @cached_property
    def same_targets(self) -> bool:
        return all(old.target == new.target for _, old, new in self.on_targets)

    def extra(self, level: str, total: str) -> ByLayer:
        """Return how much more of one of a level's totals each layer that changed has."""
        delta = self.levels[level]
        return {layer: own.extra(total) for layer, own in (delta.by_layer | delta.ignored).items()}

    def extra_ms(self, target: str) -> ByLayer | None:
        """Return how much longer each layer takes, or None if the times cannot be compared."""
        old, new = (side.of(ProfileBaseline, target) for side in (self.old, self.new))
        if old is None or new is None or old.level != new.level:
            return None
        extra: ByLayer = {}
        before, after = old.simulated_cycles_by_layer, new.simulated_cycles_by_layer
        same = before.items() & after.items() if old.simulated_mhz == new.simulated_mhz else set()
        for sign, side in ((-1, old), (1, new)):
            differing = dict(sorted(side.simulated_cycles_by_layer.items() - same))
            for layer, cycles in unfolded(differing).items():
                extra[layer] = extra.get(layer, 0) + sign * (milliseconds(cycles, side) or 0)
        return {layer: ms for layer, ms in extra.items() if ms}

    def extra_on_host(self, target: str, figure: str = "count") -> ByLayer:
        """Return how many more kernels, or FLOPs, each layer has on the host."""
        old, new = (side.of(CoverageBaseline, target) for side in (self.old, self.new))
        extra: ByLayer = {}
        if old and new and old.level == new.level and old != new:
            for sign, side in ((-1, old), (1, new)):
                for layer, share in unfolded(side.on_host_by_layer).items():
                    extra[layer] = extra.get(layer, 0) + sign * getattr(share, figure)
        return {layer: amount for layer, amount in extra.items() if amount}

    @cached_property
    def improved_layers(self) -> set[str]:
        """Return the layers that changed, in areas where that was for the better."""
        vetoed = (layer for by_layer in self.vetoes.values() for layer in by_layer)
        areas = self.areas.improved(self._costs(), vetoed) if self.same_targets else set()
        changed = {layer for level in self.levels.values() for layer in level.by_layer}
        return {layer for layer in changed if self.areas.of(layer) in areas}

    def _costs(self) -> Iterator[tuple[str, ByLayer]]:
        for level in self.levels:
            for total in ("gemm_flops", "dispatches", "weight_bytes"):
                yield level, self.extra(level, total)
        for key, _, new in self.on_targets:
            is_profile = isinstance(new, ProfileBaseline)
            yield new.level, (self.extra_ms if is_profile else self.extra_on_host)(key.target) or {}


def milliseconds(cycles: int | None, profile: ProfileBaseline) -> Fraction | None:
    mhz = Fraction(str(profile.simulated_mhz))
    return None if cycles is None or not mhz else cycles / mhz / 1000
