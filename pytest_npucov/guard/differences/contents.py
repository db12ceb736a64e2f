"""What a layer holds at one level, read back from the baselines in a form that can be compared."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

from msgspec import Struct, field

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.kinds import GEMM, GROUP_OF
from pytest_npucov.guard.baselines.records import COMMAND, MEMBERS_APART, LayerGroup, LevelKernels
from pytest_npucov.layers.paths import unfold_path

_Value = TypeVar("_Value")


class Item(NamedTuple):
    """Kernels with one name and the same traits, either in a call or at load time."""

    name: KernelName
    load_time: bool = False
    traits: tuple[tuple[str, str], ...] = ()

    @property
    def flat(self) -> "Item":
        return self._replace(name=flattened(self.name))

    @property
    def moves_data(self) -> bool:
        return GROUP_OF.get(self.name.kind) == "memory"

    @property
    def is_uncosted(self) -> bool:
        return self.name.shape.startswith("(") or ("cost", "unknown") in self.traits


class DispatchItem(NamedTuple):
    """Dispatches that run the same kernels, with the bytes that one of them moves."""

    kernels: tuple[KernelName, ...]
    """The first is the one that the others are fused into."""
    is_command: bool = False
    read: int = 0
    written: int = 0

    @property
    def flat(self) -> "DispatchItem":
        first, *others = map(flattened, self.kernels)
        return self._replace(kernels=(first, *sorted(others)))


class WeightItem(NamedTuple):
    name: str
    """Relative to its layer; `-` if it has none."""
    dtype: str
    elements: str

    @property
    def flat(self) -> "WeightItem":
        """A weight that only has another name is the same weight."""
        return self._replace(name="")


class Contents(Struct):
    kernels: Counter[Item] = field(default_factory=Counter)
    dispatches: Counter[DispatchItem] = field(default_factory=Counter)
    weights: Counter[WeightItem] = field(default_factory=Counter)
    devices: Counter[str] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    """Its share of those totals of the level that have layers."""


@lru_cache(maxsize=4096)
def flattened(name: KernelName) -> KernelName:
    """Return the name with its shape as a count of elements, so that `24x64` is `1536`.

    The sizes of a GEMM and of a window say more than how many elements there are, and are kept.
    """
    sizes = name.shape.split("x")
    if GROUP_OF.get(name.kind, GEMM) == GEMM or not all(size.isdecimal() for size in sizes):
        return name
    return name._replace(shape=str(math.prod(map(int, sizes))))


def on_known_symmetry(*sides: Counter[Item]) -> list[Counter[Item]]:
    """Return the kernels without the symmetry of their weights, where one side does not know it.

    A dump may not show the zero points, as when they are in a parameter file.
    """
    unknown = {
        item.name
        for side in sides
        for item in side
        if "quantisation" in (traits := dict(item.traits)) and "weights" not in traits
    }
    found: list[Counter[Item]] = [Counter() for _ in sides]
    for counts, side in zip(found, sides, strict=True):
        for item, count in side.items():
            kept = (t for t in item.traits if t[0] != "weights" or item.name not in unknown)
            counts[item._replace(traits=tuple(kept)) if unknown else item] += count
    return found


def unfolded(by_path: Mapping[str, _Value]) -> dict[str, _Value]:
    """Return figures that are stored under folded paths, with an entry for each layer."""
    return {layer: value for path, value in by_path.items() for layer in unfold_path(path)}


def level_counts(level: LevelKernels) -> Counter[Item]:
    """Return how many kernels of each name a level has, whatever their traits."""
    return Counter(
        {
            Item(KernelName.parse(name), load_time): total.count
            for load_time, totals in ((False, level.per_call), (True, level.load_time))
            for name, total in totals.items()
        }
    )


def contents_by_layer(groups: list[LayerGroup], level: LevelKernels | None) -> dict[str, Contents]:
    """`level` gives the usual traits of each name, and the device if there is only one."""
    held: dict[str, Contents] = {}
    for group in groups:
        held |= unfolded(dict.fromkeys(group.layers, _contents(group, level)))
    return held


def contents_of_both(
    old: list[LayerGroup], new: list[LayerGroup], old_level: LevelKernels, new_level: LevelKernels
) -> tuple[dict[str, Contents], dict[str, Contents]]:
    """Return each side's contents by layer. A group that did not change is worked out once."""

    def outside_groups(level: LevelKernels) -> list[object]:
        phases = level.per_call, level.load_time
        traits = [{name: t.traits for name, t in totals.items() if t.traits} for totals in phases]
        return [*traits, set(level.devices)]

    is_alike = outside_groups(old_level) == outside_groups(new_level)
    same = [group for group in new if is_alike and group in old]
    shared = contents_by_layer(same, new_level)
    before, after = (
        shared | contents_by_layer([group for group in groups if group not in same], level)
        for groups, level in ((old, old_level), (new, new_level))
    )
    return before, after


def _contents(group: LayerGroup, level: LevelKernels | None) -> Contents:
    found = Contents(totals=Counter(group.totals), devices=Counter(group.devices))
    unusual: Counter[tuple[str, bool]] = Counter()
    for variant in group.variants:
        traits = tuple(sorted(variant.traits.items()))
        found.kernels[Item(KernelName.parse(variant.kernel), variant.load_time, traits)] += (
            variant.count
        )
        unusual[variant.kernel, variant.load_time] += variant.count
    for load_time, counts in ((False, group.per_call), (True, group.load_time)):
        totals = (level.load_time if load_time else level.per_call) if level else {}
        for name, count in counts.items():
            traits = tuple(sorted(totals[name].traits.items())) if name in totals else ()
            found.kernels[Item(KernelName.parse(name), load_time, traits)] += (
                count - unusual[name, load_time]
            )
    found.kernels = +found.kernels
    for names, total in group.dispatches.items():
        is_command = names.endswith(COMMAND)
        kernels = tuple(map(KernelName.parse, names.removesuffix(COMMAND).split(MEMBERS_APART)))
        read, written = ((size or 0) // max(total.count, 1) for size in (total.read, total.written))
        found.dispatches[DispatchItem(kernels, is_command, read, written)] = total.count
        found.totals["dispatches"] += total.count * (not is_command)
    found.weights.update(WeightItem(*[*text.rsplit(" ", 2), "", ""][:3]) for text in group.weights)
    if level and len(level.devices) == 1:
        found.devices.update(dict.fromkeys(level.devices, sum(group.per_call.values())))
    return found
