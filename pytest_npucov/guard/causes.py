"""Groups the kernels that went and came into causes, and names each."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.guard import findings
from pytest_npucov.guard.deltas import Delta, Item, LevelDelta

# Kinds that are one step of arithmetic or movement. Any other stands for several.
_PLAIN = frozenset(
    {"elementwise", "reduction", "scan", "unknown", "relu", "matmul", "batch_matmul"}
)


@dataclass
class Cause:
    """Layers that changed in the same way, at the first level where they did."""

    level: str
    kinds: list[str]
    sites: list[str]
    """For each block that changed, the module that encloses its changed layers."""
    by_level: dict[str, dict[str, Delta]] = field(default_factory=dict)
    """The changes by layer, at its own level and at those that follow from it."""

    def delta(self, level: str) -> Delta:
        return Delta.total(self.by_level.get(level, {}).values())


def find_causes(deltas: Mapping[str, LevelDelta]) -> list[Cause]:
    """A block that already changed at an earlier level is taken to follow from that."""
    causes: list[Cause] = []
    cause_of: dict[str, Cause] = {}
    for level, delta in deltas.items():
        blocks: dict[str, dict[str, Delta]] = {}
        for layer, change in delta.by_layer.items():
            # A kernel that layers share changes hands when one of them stops using it.
            only_moved = bool(causes) and change.items.isdisjoint(delta.overall.items)
            if not only_moved or _block_of(layer) in cause_of:
                blocks.setdefault(_block_of(layer), {})[layer] = change
        alike: dict[object, Cause] = {}
        for block, layers in blocks.items():
            cause = cause_of.get(block)
            if cause is None:
                total = Delta.total(layers.values())
                kinds = _kinds(total, layers, delta)
                likeness = (*kinds, *(_without_shapes(side) for side in (total.went, total.came)))
                if likeness not in alike:
                    causes.append(alike.setdefault(likeness, Cause(level, kinds, [])))
                cause = cause_of[block] = alike[likeness]
                cause.sites.append(_enclosing(_heaviest(layers, delta)))
            cause.by_level.setdefault(level, {}).update(layers)
    return causes


def _block_of(layer: str) -> str:
    """The repeated block that a layer is in: its path up to the first of its last indices."""
    names = layer.split(".")
    indices = [at for at, name in enumerate(names) if name.isdigit()]
    # `layers.3.mlp.0` is in the block `layers.3`: a last index only counts a Sequential's steps.
    inner = [at for at in indices if at < len(names) - 1] or indices
    return ".".join(names[: inner[-1] + 1]) if inner else layer


def _heaviest(layers: Mapping[str, Delta], level: LevelDelta) -> list[str]:
    """Without the neighbours that only gained or lost a cast or a copy."""
    flops = {layer: level.flops(delta.went + delta.came) for layer, delta in layers.items()}
    return [layer for layer in layers if 20 * flops[layer] >= max(flops.values())]


def _enclosing(layers: Iterable[str]) -> str:
    shared = []
    for names in zip(*(layer.split(".") for layer in layers), strict=False):
        if len(set(names)) > 1:
            break
        shared.append(names[0])
    return ".".join(shared)


def _without_shapes(side: Counter[Item]) -> frozenset[tuple[str, str, bool]]:
    return frozenset((item.name.label, item.name.dtypes, item.load_time) for item in side)


def _kinds(total: Delta, layers: Mapping[str, Delta], level: LevelDelta) -> list[str]:
    """The kinds of finding that describe a change, the most telling first."""
    if layers.keys() <= level.added_layers:
        return [findings.LAYER_ADDED]
    if layers.keys() <= level.removed_layers:
        return [findings.LAYER_REMOVED]
    pairs = [
        (old, new) for old in total.went for new in total.came if old.name.kind == new.name.kind
    ]
    in_place = [(old.name, new.name) for old, new in pairs if old.load_time == new.load_time]
    retyped = [
        (old, new) for old, new in in_place if old.shape == new.shape and old.dtypes != new.dtypes
    ]
    resized = [(old, new) for old, new in in_place if old[:2] == new[:2] and old.shape != new.shape]
    at_load, per_call = (_net(total, load_time) for load_time in (True, False))
    wholes = _wholes(total.came) - _wholes(total.went)
    applies = {
        findings.FELL_BACK: any(old.is_lowered and not new.is_lowered for old, new in in_place),
        findings.DTYPE: any(old.kind != "cast" for old, _ in retyped),
        findings.FUSION_LOST: wholes < 0 < per_call,
        findings.FUSION_GAINED: per_call < 0 < wholes,
        findings.TO_CALL_TIME: at_load < 0 < per_call,
        findings.TO_LOAD_TIME: per_call < 0 < at_load,
        findings.SHAPE: any(
            GROUP_OF.get(old.kind) != "memory" or not per_call for old, _ in resized
        ),
        findings.LAYER_ADDED: not level.added_layers.isdisjoint(layers),
        findings.LAYER_REMOVED: not level.removed_layers.isdisjoint(layers),
    }
    return [kind for kind, holds in applies.items() if holds] or [findings.OP_COUNT]


def _net(delta: Delta, load_time: bool) -> int:
    came, went = (
        sum(n for i, n in side.items() if i.load_time == load_time)
        for side in (delta.came, delta.went)
    )
    return came - went


def _wholes(side: Counter[Item]) -> int:
    """How many are fused kernels, with one that a front end wrote as one op counting for more."""
    weights = {"attention": 2, "unfused_attention": 1}
    return sum(
        count * weights.get(item.name.kind, 1)
        for item, count in side.items()
        if item.name.kind not in _PLAIN and GROUP_OF.get(item.name.kind) != "memory"
    )
