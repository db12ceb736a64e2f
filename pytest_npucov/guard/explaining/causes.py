"""Groups the layers that changed into causes, and says what kind of change each is."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pytest_npucov.guard import findings
from pytest_npucov.guard.differences.contents import Item, flattened
from pytest_npucov.guard.differences.deltas import Delta, LayerDelta, LevelDelta, block_of
from pytest_npucov.guard.differences.difference import Difference
from pytest_npucov.guard.differences.fusion import Move, lone_movers
from pytest_npucov.guard.differences.vetoes import Veto, moved_to_call_time, wholes
from pytest_npucov.manifest.levels import SOURCE_LEVELS

_Marks = Counter[tuple[str, bool]]
"""How many kernels of each label came (True) or went (False), or changed their dispatch."""
_NEIGHBOUR_SHARE = 20
_NOT_FUSION = (findings.TO_CALL_TIME, findings.TO_LOAD_TIME, findings.DEVICE)
_KIND_OF_MOVE = {
    "left": findings.FUSION_LOST,
    "joined": findings.FUSION_GAINED,
    "moved": findings.FUSION_MOVED,
}


@dataclass
class Cause:
    """Layers that changed in the same way, at the first level where they did."""

    level: str
    kinds: list[str]
    places: list[str] = field(default_factory=list)
    """For each block that changed, the module that encloses its changed layers."""
    by_level: dict[str, dict[str, LayerDelta]] = field(default_factory=dict)
    """The changes by layer, at its own level and at those that follow from it."""
    moves: list[Move] = field(default_factory=list)
    vetoes: list[Veto] = field(default_factory=list)
    """These two are of its own level."""
    later_moves: list[Move] = field(default_factory=list)
    """The changes of fusion in its layers at a later level, which its kernels do not show."""
    lone: Delta[Item] = field(default_factory=Delta)
    """The kernels that only move data, and that now have or no longer have their own dispatch."""

    def kernels(self, level: str) -> Delta[Item]:
        return Delta.total(own.kernels for own in self.by_level.get(level, {}).values())


@dataclass
class _BlockChange:
    """How one block changed at one level."""

    layers: dict[str, LayerDelta] = field(default_factory=dict)
    moves: list[Move] = field(default_factory=list)
    vetoes: list[Veto] = field(default_factory=list)

    @cached_property
    def kernels(self) -> Delta[Item]:
        return Delta.total(own.kernels for own in self.layers.values())

    @cached_property
    def size(self) -> int:
        """Return how much changed, apart from the bytes and the followers of dispatches."""
        of_layers = (
            len(own.kernels.items)
            + len(own.weights.items)
            + own.kernels_moved
            + abs(own.extra("dispatches"))
            for own in self.layers.values()
        )
        return len(self.moves) + len(self.vetoes) + sum(of_layers)

    @property
    def marks(self) -> _Marks:
        marks: _Marks = Counter()
        kernels = self.kernels
        for came, side in ((False, kernels.went), (True, kernels.came)):
            for item, count in side.items():
                marks[item.name.label, came] += count
        for move in self.moves:
            marks[move.kernel.label, move.way == "left"] += move.times
        return marks


def find_causes(difference: Difference) -> list[Cause]:
    """Return the causes. A block's change follows from an earlier one of the same kernels."""
    causes: list[Cause] = []
    earlier: dict[str, list[tuple[Cause, _Marks]]] = {}
    last = next(reversed(difference.levels), None)
    for name, level in difference.levels.items():
        alike: dict[object, Cause] = {}
        blocks = _blocks(difference, name, earlier)
        main: Cause | None = None
        for block in sorted(blocks, key=lambda block: -blocks[block].size):
            change = blocks[block]
            marks, known = change.marks, earlier.setdefault(block, [])
            found = (
                c
                for c, seen in reversed(known)
                if _follows(change, marks, seen) or _lowers(change, c)
            )
            cause = next(found, None)
            # Dispatches that only read or run a little more, because of a change next to them.
            cause = cause or (None if change.size else main)
            if cause is None:
                kinds = _kinds(change, level)
                if (likeness := _likeness(change, kinds)) not in alike:
                    causes.append(alike.setdefault(likeness, Cause(name, kinds)))
                cause = alike[likeness]
                cause.places += _places(change, level)
                cause.moves += change.moves
                cause.vetoes += change.vetoes
            elif change.moves and not cause.moves and name == last:
                cause.later_moves += change.moves
                kinds = [_KIND_OF_MOVE[move.way] for move in change.moves]
                cause.kinds = list(dict.fromkeys([*cause.kinds, *kinds]))
            main = main or (cause if change.size else None)
            known.append((cause, marks))
            cause.by_level.setdefault(name, {}).update(change.layers)
    for cause in causes:
        _add_lone_movers(cause)
    return causes


def _add_lone_movers(cause: Cause) -> None:
    """Call it fusion where the dispatches changed through kernels that only move data.

    A broadcast that its reader did is no kernel there, so it comes together with its dispatch.
    """
    layers = list(cause.by_level.values())[-1].values()
    extra = sum(own.extra("dispatches") for own in layers)
    kind = findings.FUSION_LOST if extra > 0 else findings.FUSION_GAINED
    if cause.level in SOURCE_LEVELS or {kind, *_NOT_FUSION}.intersection(cause.kinds):
        return
    lone = lone_movers(layers)
    if lone.net(lambda item: 1) * extra > 0:
        cause.lone = lone
        is_all = len(cause.by_level) == 1 and all(
            i.moves_data for i in cause.kernels(cause.level).items
        )
        vague = findings.DISPATCHES, findings.OP_COUNT if is_all else ""
        cause.kinds = [*(each for each in cause.kinds if each not in vague), kind]


def _blocks(
    difference: Difference, name: str, earlier: Mapping[str, object]
) -> dict[str, _BlockChange]:
    """Return a level's changes by block. A dispatch that a kernel left counts with that kernel."""
    level, blocks = difference.levels[name], dict[str, _BlockChange]()
    net = {flattened(item.name) for item in level.overall.items}
    for move in difference.moves[name]:
        blocks.setdefault(block_of(move.layer), _BlockChange()).moves.append(move)
    partners = {move.partner_layer: block_of(move.layer) for move in difference.moves[name]}
    for layer, own in level.by_layer.items():
        block, vetoes = block_of(layer), difference.vetoes[name].get(layer, [])
        if block not in blocks and layer in partners and not (own.kernels or vetoes):
            block = partners[layer]
        # A kernel that layers share changes hands when one of them stops using it.
        changed_hands = own.kernels and net.isdisjoint(flattened(i.name) for i in own.kernels.items)
        if not (earlier and changed_hands) or vetoes or block in earlier or block in blocks:
            change = blocks.setdefault(block, _BlockChange())
            change.layers[layer] = own
            change.vetoes += vetoes
    return blocks


def _follows(change: _BlockChange, marks: _Marks, earlier: _Marks) -> bool:
    """Return whether a kernel that computes, or half of all that changed, had changed before."""
    computing = {item.name.label for item in change.kernels.items if not item.moves_data}
    shared = [mark for mark in marks if mark in earlier]
    same = sum(marks[mark] for mark in shared)
    return any(label in computing for label, _ in shared) or 2 * same >= marks.total()


def _lowers(change: _BlockChange, cause: Cause) -> bool:
    """Return whether only layers changed in which an operand or a trait had changed before.

    A bias that a linear op lost is a sum that is gone at the next level, with another label.
    """
    is_same_place = change.layers.keys() <= cause.by_level[cause.level].keys()
    return bool(change.layers) and is_same_place and any(veto.is_hard for veto in cause.vetoes)


def _likeness(change: _BlockChange, kinds: list[str]) -> object:
    """Return what blocks must share to be told as one. Changes of fusion are always told as one."""
    kernels = change.kernels
    sides = () if change.moves else (kernels.went, kernels.came)
    return *kinds, *(frozenset((*item.name[:2], item.load_time) for item in s) for s in sides)


def _places(change: _BlockChange, level: LevelDelta) -> list[str]:
    """Return the modules to name, without neighbours that only gained or lost a cast or a copy."""
    if change.moves:
        return [move.layer for move in change.moves]
    flops = {
        layer: Delta(came=own.kernels.went + own.kernels.came).net(level.flops_of)
        for layer, own in change.layers.items()
    }
    most = max(flops.values())
    return [_common_module(layer for layer in flops if _NEIGHBOUR_SHARE * flops[layer] >= most)]


def _common_module(layers: Iterable[str]) -> str:
    shared = []
    for names in zip(*(layer.split(".") for layer in layers), strict=False):
        if len(set(names)) > 1:
            break
        shared.append(names[0])
    return ".".join(shared)


def _kinds(change: _BlockChange, level: LevelDelta) -> list[str]:
    """Return the kinds of finding that describe a change, the most telling first."""
    layers, kernels = change.layers, change.kernels
    if layers.keys() <= level.added_layers:
        return [findings.LAYER_ADDED]
    if layers.keys() <= level.removed_layers:
        return [findings.LAYER_REMOVED]
    per_call = kernels.net(lambda item: not item.load_time)
    retyped = _differ(
        kernels,
        lambda item: (item.name.kind, flattened(item.name).shape),
        lambda item: item.name.dtypes,
    )
    resized = _differ(kernels, lambda item: item.name[:2], lambda item: item.name.shape)
    ways = {move.way for move in change.moves}
    applies = {
        findings.DEVICE: any(own.kernels_moved for own in layers.values()),
        findings.DTYPE: any(item.name.kind != "cast" for item in retyped),
        findings.FUSION_LOST: "left" in ways,
        findings.FUSION_GAINED: "joined" in ways or per_call < 0 < wholes(kernels),
        findings.FUSION_MOVED: "moved" in ways,
        findings.TO_LOAD_TIME: moved_to_call_time(kernels, layers.values(), sign=-1),
        findings.SHAPE: any(not item.moves_data or not per_call for item in resized),
        findings.LAYER_ADDED: not level.added_layers.isdisjoint(layers),
        findings.LAYER_REMOVED: not level.removed_layers.isdisjoint(layers),
    }
    kinds = [veto.kind for veto in change.vetoes if veto.kind != findings.OP_COUNT]
    kinds += [kind for kind, holds in applies.items() if holds]
    otherwise = {
        findings.OP_COUNT: kernels,
        findings.WEIGHTS: any(own.weights or own.extra("weight_bytes") for own in layers.values()),
        findings.DISPATCHES: any(own.dispatches for own in layers.values()),
        findings.FLOPS: True,
    }
    return list(dict.fromkeys(kinds)) or [next(kind for kind, holds in otherwise.items() if holds)]


def _differ(
    delta: Delta[Item], same: Callable[[Item], object], other: Callable[[Item], str]
) -> list[Item]:
    """Return the kernels that went, where one came that has the `same` and differs in `other`."""
    groups = delta.grouped(lambda item: (same(item), item.load_time)).values()
    return [
        item
        for group in groups
        if group.came and set(map(other, group.went)) != set(map(other, group.came))
        for item in group.went
    ]
