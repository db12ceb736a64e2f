"""What went and what came between two sets of baselines, level by level and layer by layer."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Self, TypeVar

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.guard.baselines.records import (
    UNNAMED_DEVICE,
    Baselines,
    KernelsBaseline,
    LayerGroup,
    LayersBaseline,
    LevelKernels,
)
from pytest_npucov.guard.differences.contents import (
    Contents,
    DispatchItem,
    Item,
    WeightItem,
    contents_of_both,
    flattened,
    level_counts,
    on_known_symmetry,
)
from pytest_npucov.guard.policy import Policy
from pytest_npucov.layers.tree import parent

T = TypeVar("T", Item, DispatchItem, WeightItem)


@dataclass
class Delta(Generic[T]):
    went: Counter[T] = field(default_factory=Counter)
    came: Counter[T] = field(default_factory=Counter)

    @classmethod
    def between(cls, old: Counter[T], new: Counter[T]) -> Self:
        """Return the difference. What only has its shape flattened neither went nor came."""
        sides = old - new, new - old
        flat: list[Counter[T]] = [Counter(), Counter()]
        for counts, side in zip(flat, sides, strict=True):
            for item, count in side.items():
                counts[item.flat] += count
        for side in sides:
            same = flat[0] & flat[1]
            for item in sorted(side):
                taken = min(side[item], same[item.flat])
                side[item] -= taken
                same[item.flat] -= taken
        return cls(+sides[0], +sides[1])

    @classmethod
    def total(cls, deltas: Iterable["Delta[T]"]) -> Self:
        """Return the sum. What went in one layer and came in another does not cancel."""
        total = cls()
        for delta in deltas:
            total.went.update(delta.went)
            total.came.update(delta.came)
        return total

    def where(self, test: Callable[[T], object]) -> Self:
        went, came = ({i: n for i, n in side.items() if test(i)} for side in (self.went, self.came))
        return type(self)(Counter(went), Counter(came))

    def grouped(self, key: Callable[[T], object]) -> dict[object, Self]:
        groups: dict[object, Self] = {}
        for item in sorted(self.items):
            group = groups.setdefault(key(item), type(self)())
            for own, whole in ((group.went, self.went), (group.came, self.came)):
                if item in whole:
                    own[item] = whole[item]
        return groups

    def net(self, weight: Callable[[T], int]) -> int:
        """Return the weight of what came, less that of what went."""
        came, went = (sum(weight(i) * n for i, n in s.items()) for s in (self.came, self.went))
        return came - went

    @property
    def items(self) -> set[T]:
        return self.went.keys() | self.came.keys()

    def __bool__(self) -> bool:
        return bool(self.went or self.came)


@dataclass
class LayerDelta:
    """How one layer changed at one level."""

    old: Contents = field(default_factory=Contents)
    new: Contents = field(default_factory=Contents)
    kernels: Delta[Item] = field(default_factory=Delta)
    dispatches: Delta[DispatchItem] = field(default_factory=Delta)
    weights: Delta[WeightItem] = field(default_factory=Delta)

    @classmethod
    def between(cls, old: Contents, new: Contents) -> "LayerDelta":
        kernels = Delta.between(*on_known_symmetry(old.kernels, new.kernels))
        weights = Delta.between(old.weights, new.weights)
        return cls(old, new, kernels, Delta.between(old.dispatches, new.dispatches), weights)

    def extra(self, total: str) -> int:
        return self.new.totals[total] - self.old.totals[total]

    @property
    def devices(self) -> tuple[Counter[str], Counter[str]]:
        """Return the executions on each device, old and new. One that has no name stays itself."""
        old, new = self.old.devices.copy(), self.new.devices.copy()
        if not (old and new):
            del old[UNNAMED_DEVICE], new[UNNAMED_DEVICE]
        return old, new

    @property
    def kernels_moved(self) -> int:
        """Return how many executions are on another device than they were."""
        old, new = self.devices
        if bool(old) != bool(new):  # the only device got a name, or lost it
            return (old or new).total() if self.old.kernels and self.new.kernels else 0
        return min((old - new).total(), (new - old).total())

    def __bool__(self) -> bool:
        changed = self.kernels or self.dispatches or self.weights or self.kernels_moved
        return bool(changed or +self.old.totals != +self.new.totals)


@dataclass
class LevelDelta:
    """How one level that both sides have changed."""

    old: LevelKernels
    new: LevelKernels
    by_layer: dict[str, LayerDelta] = field(default_factory=dict)
    """The layers that changed, without what is ignored."""
    ignored: dict[str, LayerDelta] = field(default_factory=dict)
    """The layers in which all that changed is ignored."""
    overall: Delta[Item] = field(default_factory=Delta)
    """The change of the whole level's kernels by name, without what is ignored."""
    ignored_ops: set[str] = field(default_factory=set)
    """The ops of the kernels whose change is ignored."""
    added_layers: set[str] = field(default_factory=set)
    removed_layers: set[str] = field(default_factory=set)
    kept_weights: set[WeightItem] = field(default_factory=set)
    """The dtypes and sizes of the weights that any layer has now."""

    def __bool__(self) -> bool:
        return bool(self.by_layer or self.overall)

    @property
    def is_excused(self) -> bool:
        """Return whether something changed, and all of it is ignored."""
        return bool(self.ignored or self.ignored_ops) and not self

    @cached_property
    def kernels(self) -> Delta[Item]:
        return Delta.total(layer.kernels for layer in self.by_layer.values())

    def flops_of(self, item: Item) -> int:
        """Return the FLOPs of one execution, on average over the kernels of that name."""
        for level in (self.new, self.old):
            if total := (level.load_time if item.load_time else level.per_call).get(str(item.name)):
                return (total.flops or 0) // max(total.count, 1)
        return 0

    def ops_of(self, item: Item) -> set[str]:
        phases = (
            level.load_time if item.load_time else level.per_call for level in (self.old, self.new)
        )
        totals = (phase.get(str(item.name)) for phase in phases)
        return {op for total in totals if total for op in total.op.split()}


def level_deltas(old: Baselines, new: Baselines, policy: Policy) -> dict[str, LevelDelta]:
    """Return the change of each level that both sides have, in the order of lowering."""
    kernels = [(b.levels if (b := side.of(KernelsBaseline)) else {}) for side in (old, new)]
    layers = [(c.levels if (c := side.of(LayersBaseline)) else {}) for side in (old, new)]
    deltas = {}
    for name in new.levels:
        has_kernels, has_layers = (all(name in side for side in s) for s in (kernels, layers))
        if has_kernels or has_layers:
            nothing = LevelKernels({}, {}, {}, {})
            before, after = (side[name] if has_kernels else nothing for side in kernels)
            delta = deltas[name] = LevelDelta(before, after)
            groups = [side[name] if has_layers else [] for side in layers]
            if delta.old != delta.new or groups[0] != groups[1]:
                _fill(delta, groups[0], groups[1], policy)
    return deltas


def _fill(level: LevelDelta, old: list[LayerGroup], new: list[LayerGroup], policy: Policy) -> None:
    def is_counted(item: Item) -> bool:
        ops = level.ops_of(item)
        by_op = ops and all(policy.ignores("ignore_ops", op) for op in ops)
        return not by_op and not policy.ignores("ignore_ops", item.name.kind)

    before, after = contents_of_both(old, new, level.old, level.new)
    changed = {
        layer: delta
        for layer in sorted({*before, *after})
        if before.get(layer) is not after.get(layer)
        and before.get(layer) != after.get(layer)
        and (
            delta := LayerDelta.between(before.get(layer, Contents()), after.get(layer, Contents()))
        )
    }
    level.ignored = {k: d for k, d in changed.items() if policy.ignores("ignore_layers", k)}
    skipped = Delta.total(delta.kernels for delta in level.ignored.values())
    everything = Delta.total(delta.kernels for delta in changed.values())
    unseen = skipped.items | {item for item in everything.items if not is_counted(item)}
    for layer, delta in changed.items():
        if layer not in level.ignored:
            is_left = _leave_out(delta, is_counted, {flattened(item.name) for item in unseen})
            (level.by_layer if is_left else level.ignored)[layer] = delta

    counts = level_counts(level.old), level_counts(level.new)
    for side, other in zip(counts, (skipped.came, skipped.went), strict=True):
        for item, count in other.items() if side else ():
            side[item._replace(traits=())] += count
    overall = Delta.between(*counts)
    level.overall = overall.where(is_counted)
    unseen |= overall.items - level.overall.items
    level.ignored_ops = {op for item in unseen for op in level.ops_of(item) or [item.name.kind]}
    with_kernels = [[k for k, held in side.items() if held.kernels] for side in (before, after)]
    worked = {layer for layer, delta in level.by_layer.items() if delta.kernels}
    level.added_layers, level.removed_layers = (worked - _modules(side) for side in with_kernels)
    level.kept_weights = {weight.flat for held in after.values() for weight in held.weights}


def _leave_out(
    delta: LayerDelta, is_counted: Callable[[Item], bool], unseen: set[KernelName]
) -> bool:
    """Take the ignored kernels out of a layer's change, and return whether any change is left."""
    whole, delta.kernels = delta.kernels, delta.kernels.where(is_counted)
    is_touched = whole != delta.kernels

    def without_unseen(side: Counter[DispatchItem]) -> Counter[tuple[KernelName, ...]]:
        rest = (
            tuple(sorted(k for k in d.flat.kernels if k not in unseen)) for d in side.elements()
        )
        return Counter(filter(None, rest))

    if any(unseen.intersection(each.flat.kernels) for each in delta.dispatches.items):
        is_touched = True
        if without_unseen(delta.dispatches.went) == without_unseen(delta.dispatches.came):
            delta.dispatches = Delta()
    return not is_touched or bool(delta.kernels or delta.dispatches or delta.kernels_moved)


def _modules(layers: Iterable[str]) -> set[str]:
    """Return the layers and every module that encloses one."""
    found = {""}
    for layer in layers:
        while layer not in found:
            found.add(layer)
            layer = parent(layer)
    return found


def block_of(layer: str) -> str:
    """Return the repeated block that a layer is in, or the layer itself if it is in none.

    `layers.3.mlp.0` is in the block `layers.3`: a last index only counts a Sequential's steps.
    """
    names = layer.split(".")
    indices = [at for at, name in enumerate(names) if name.isdigit()]
    inner = [at for at in indices if at < len(names) - 1] or indices
    return ".".join(names[: inner[-1] + 1]) if inner else layer
