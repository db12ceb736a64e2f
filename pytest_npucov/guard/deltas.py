"""Which kernels went and came between two sets of baselines, layer by layer."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.guard.baselines import (
    Baselines,
    KernelsBaseline,
    LayerGroup,
    LayersBaseline,
    LevelKernels,
)
from pytest_npucov.guard.policy import Policy
from pytest_npucov.layers.paths import unfold_path
from pytest_npucov.layers.tree import lineage
from pytest_npucov.manifest.levels import in_order


class Item(NamedTuple):
    """Kernels of one name, in one phase."""

    name: KernelName
    load_time: bool


@dataclass
class Delta:
    went: Counter[Item] = field(default_factory=Counter)
    came: Counter[Item] = field(default_factory=Counter)

    @classmethod
    def between(cls, old: Counter[Item], new: Counter[Item]) -> "Delta":
        return cls(old - new, new - old)

    @classmethod
    def total(cls, deltas: Iterable["Delta"]) -> "Delta":
        """What went in one layer and came in another does not cancel."""
        total = cls()
        for delta in deltas:
            total.went.update(delta.went)
            total.came.update(delta.came)
        return total

    def only(self, items: Iterable[Item]) -> "Delta":
        kept = set(items)
        went, came = (
            {i: n for i, n in side.items() if i in kept} for side in (self.went, self.came)
        )
        return Delta(Counter(went), Counter(came))

    @property
    def items(self) -> set[Item]:
        return {*self.went, *self.came}

    def __bool__(self) -> bool:
        return bool(self.went or self.came)


@dataclass(frozen=True)
class LevelDelta:
    """One level that both sides have."""

    old_counts: Counter[Item]
    overall: Delta
    """From the kernels baseline, without what is ignored."""
    by_layer: dict[str, Delta]
    """From the layers baseline: the layers that changed, without what is ignored."""
    added_layers: frozenset[str]
    removed_layers: frozenset[str]
    flops_each: dict[Item, int]
    in_ignored_layers: bool
    of_ignored_ops: bool
    """Whether anything changed there."""

    @property
    def is_excused(self) -> bool:
        """Something changed, and all of it is ignored. Totals cannot leave that part out."""
        ignored = self.in_ignored_layers or self.of_ignored_ops
        return ignored and not self.overall and not self.by_layer

    def flops(self, counts: Counter[Item]) -> int:
        return sum(self.flops_each.get(item, 0) * count for item, count in counts.items())


def level_deltas(old: Baselines, new: Baselines, policy: Policy) -> dict[str, LevelDelta]:
    kernels = [(b.levels if (b := side.of(KernelsBaseline)) else {}) for side in (old, new)]
    layers = [(c.levels if (c := side.of(LayersBaseline)) else {}) for side in (old, new)]
    return {
        level: _level_delta(
            [side[level] if level in kernels[0] else None for side in kernels],
            [side[level] if level in layers[0] else None for side in layers],
            policy,
        )
        for level in in_order(kernels[1])
    }


def _level_delta(
    kernels: list[LevelKernels | None], layers: list[list[LayerGroup] | None], policy: Policy
) -> LevelDelta:
    counts: list[Counter[Item]] = [Counter(), Counter()]
    flops_each: dict[Item, int] = {}
    ops: dict[Item, set[str]] = {}
    for side, level in zip(counts, kernels, strict=True):
        for load_time, totals in enumerate((level.per_call, level.load_time) if level else ()):
            for name, total in totals.items():
                item = Item(KernelName.parse(name), bool(load_time))
                side[item] = total.count
                flops_each[item] = (total.flops or 0) // max(total.count, 1)
                ops.setdefault(item, set()).update(total.op.split())

    def counted(item: Item) -> bool:
        by_op = ops.get(item) and all(policy.ignores("ignore_ops", op) for op in ops[item])
        return not by_op and not policy.ignores("ignore_ops", item.name.kind)

    before, after = ({} if layers[0] == layers[1] else _unfolded(side or []) for side in layers)
    changed = {
        layer: Delta.between(before.get(layer, Counter()), after.get(layer, Counter()))
        for layer in sorted({*before, *after})
        if before.get(layer) != after.get(layer)
    }
    skipped = Delta.total(
        d for layer, d in changed.items() if policy.ignores("ignore_layers", layer)
    )
    overall = Delta.between(counts[0] + skipped.came, counts[1] + skipped.went)
    by_layer = {
        layer: kept
        for layer, delta in changed.items()
        if not policy.ignores("ignore_layers", layer)
        and (kept := delta.only(filter(counted, delta.items)))
    }
    return LevelDelta(
        old_counts=counts[0],
        overall=overall.only(filter(counted, overall.items)),
        by_layer=by_layer,
        added_layers=frozenset(by_layer.keys() - _modules(before)),
        removed_layers=frozenset(by_layer.keys() - _modules(after)),
        flops_each=flops_each,
        in_ignored_layers=bool(skipped),
        of_ignored_ops=not all(map(counted, overall.items)),
    )


def _unfolded(groups: list[LayerGroup]) -> dict[str, Counter[Item]]:
    held: dict[str, Counter[Item]] = {}
    for group in groups:
        phases = enumerate((group.per_call, group.load_time))
        counts = Counter(
            {
                Item(KernelName.parse(name), bool(late)): n
                for late, kernels in phases
                for name, n in kernels.items()
            }
        )
        held |= {layer: counts for folded in group.layers for layer in unfold_path(folded)}
    return held


def _modules(layers: Iterable[str]) -> set[str]:
    """The layers and everything that encloses them."""
    return {"", *(module for layer in layers for module in lineage(layer))}
