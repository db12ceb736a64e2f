"""All that differs between two sets of baselines, before a policy says what it means."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard.areas import Areas
from pytest_npucov.guard.baselines.comparable import comparable
from pytest_npucov.guard.baselines.records import (
    Baselines,
    CensusBaseline,
    CoverageBaseline,
    Figures,
    FiguresBaseline,
    KernelsBaseline,
    Key,
    LayersBaseline,
)
from pytest_npucov.guard.edits.attributes import loose_attribute_edits, swap_edit
from pytest_npucov.guard.edits.comparing import Aligned, compare_graphs
from pytest_npucov.guard.edits.edit import Edit
from pytest_npucov.guard.edits.generated import compare_generated, is_generated
from pytest_npucov.guard.figures import BY_NAME, TIMES, Number, Row, reported_row
from pytest_npucov.manifest.levels import SOURCE_LEVELS
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import FIRST_ANALYSIS

_ROUNDING = 1e-9
"""The share of a total within which sums of floats cannot be told apart."""


@dataclass(frozen=True)
class Shift:
    """How one figure moved. Null stands for unknown."""

    row: Row
    key: Key
    entry: str
    level: str
    old: Number | None
    new: Number | None
    by_layer: Mapping[str, Number] | None
    """How much more each layer has, if both sides know their shares."""

    def beyond_rounding(self, amount: Number) -> Number:
        is_noise = isinstance(amount, float) and abs(amount) <= _ROUNDING * abs(self.old or 0)
        return 0 if is_noise else amount


class Comparison:
    """Only the baselines that both sides have are compared."""

    def __init__(self, old: Baselines, new: Baselines, manifest: Manifest | None = None) -> None:
        """`manifest`, if there is one, is what `new` was made from."""
        self._whole = old, new
        self.has_prices = all(
            each.analysis != FIRST_ANALYSIS for side in (old, new) for each in side.values()
        )
        """The first analysis had no traffic or memory, so it cannot show that an edit is free."""
        old, new = comparable(old, new, manifest)
        self.old = Baselines({key: old[key] for key in new if key in old})
        self.new = Baselines({key: new[key] for key in self.old})
        self.levels = list(dict.fromkeys([*self.new.levels, *self.old.levels]))
        self.shared_levels = [
            level for level in self.levels if level in self.old.levels and level in self.new.levels
        ]

    @cached_property
    def graphs(self) -> dict[str, Aligned]:
        """Return the levels whose graphs differ."""
        old, new = self.old.of(KernelsBaseline), self.new.of(KernelsBaseline)
        found = {}
        for level in self.shared_levels if old and new and old != new else ():
            if old and new and level in old.levels and level in new.levels:
                graph = old.graph(level)
                if graph is None or graph != new.graph(level):
                    sides = old.nodes(level), new.nodes(level)
                    if is_generated(sides[0] or sides[1]):
                        found[level] = compare_generated(*sides)
                    else:
                        found[level] = compare_graphs(
                            *sides, has_edges=graph is not None, is_source=level in SOURCE_LEVELS
                        )
        return found

    @cached_property
    def edits(self) -> dict[str, list[Edit]]:
        """Return the edits of each level that has any."""
        found = {level: list(graph.edits) for level, graph in self.graphs.items()}
        old, new = self.old.of(CensusBaseline), self.new.of(CensusBaseline)
        for level in self.shared_levels:
            if old and new and old.idle_attributes != new.idle_attributes:
                was, now = (side.idle_attributes.get(level, {}) for side in (old, new))
                edits = found.setdefault(level, [])
                counts = old.levels.get(level, {}), new.levels.get(level, {})
                edits += list(loose_attribute_edits(was, now, counts, edits))
            if old and new and self._has_swapped_attributes(old, new, level):
                found[level] = [swap_edit()]
        return {level: found[level] for level in self.shared_levels if found.get(level)}

    def _has_swapped_attributes(self, old: CensusBaseline, new: CensusBaseline, level: str) -> bool:
        """Return whether the graph and the counts are as they were, but not who has which value."""
        owners = {side.attribute_owners.get(level, "") for side in (old, new)} - {""}
        if len(owners) < 2 or old.idle_attributes.get(level) != new.idle_attributes.get(level):
            return False
        return self.old.of(KernelsBaseline) is not None and level not in self.graphs

    @cached_property
    def deciding_levels(self) -> list[str]:
        """Return the last level that has figures and all after it, and those of the targets."""
        figures = [each for each in self.new.values() if isinstance(each, FiguresBaseline)]
        with_figures = {each.level for each in figures}
        levels = self.shared_levels
        last = max(map(levels.index, with_figures.intersection(levels)), default=len(levels) - 1)
        return [level for at, level in enumerate(levels) if at >= last or level in with_figures]

    @cached_property
    def areas(self) -> Areas:
        return Areas(self.graphs[level] for level in self.deciding_levels if level in self.graphs)

    @cached_property
    def edited_areas(self) -> set[str]:
        edits = [edit for level in self.deciding_levels for edit in self.edits.get(level, ())]
        return {self.areas.of(edit.node.layer) for edit in edits}

    @cached_property
    def shifts(self) -> list[Shift]:
        found: list[Shift] = []
        for key, new in self.new.items():
            old = self.old[key]
            if isinstance(old, FiguresBaseline) and isinstance(new, FiguresBaseline) and old != new:
                if isinstance(old, LayersBaseline) and isinstance(new, LayersBaseline):
                    found += _reported_shifts(key, old, new)
                found += _shifts(key, "", new, old.figures, _as_judged(old, new))
                for entry in sorted(old.entries.keys() & new.entries.keys()):
                    found += _shifts(key, entry, new, old.entries[entry], new.entries[entry])
        return found

    @cached_property
    def time(self) -> str:
        """Return the name of the model's reported time, if both sides have one.

        A time that kept every digit while a lesser one moved may not have been taken again.
        """
        known = list(filter(self.has_figure, TIMES))
        return next(filter(self.shift_of, known), known[0]) if known else ""

    def has_figure(self, name: str) -> bool:
        """Return whether both sides know a figure that rests on no target."""
        sides = self.old.of(LayersBaseline), self.new.of(LayersBaseline)
        return all(side and side.figures.totals.get(name) is not None for side in sides)

    def nodes(self, level: str, *, of_new: bool = True) -> list[Node]:
        """Return all nodes of one side's level, whether or not it differs."""
        kernels = self._whole[of_new].of(KernelsBaseline)
        return kernels.nodes(level) if kernels and level in kernels.levels else []

    def shift_of(self, name: str, target: str = "", entry: str = "") -> Shift | None:
        """Return how a figure moved on a target or, if it has none, in the dumps."""
        for shift in self.shifts:
            if (shift.row.name, shift.entry) == (name, entry) and shift.key.target in ("", target):
                return shift
        return None


def _as_judged(old: FiguresBaseline, new: FiguresBaseline) -> Figures:
    """A build that lowers nothing any more has no coverage, whatever the target could take."""
    bases = [side.basis for side in (old, new) if isinstance(side, CoverageBaseline)]
    if bases in (["lowered", "rules"], ["reported", "rules"]):
        return Figures(new.figures.totals | {"coverage_percent": 0}, new.figures.layers)
    return new.figures


def _shifts(
    key: Key, entry: str, baseline: FiguresBaseline, old: Figures, new: Figures
) -> Iterator[Shift]:
    """Yield the figures that moved. One that the old side lacks was not guarded then."""
    if old == new:
        return
    old_shares, new_shares = old.by_layer(), new.by_layer()
    for name, row in BY_NAME.items():
        if name not in old.totals or (name not in new.totals and baseline.format == 1):
            continue
        level = baseline.taken_at.get(name, baseline.level)
        totals = old.totals[name], new.totals.get(name)
        by_layer = _by_layer(*totals, old_shares.get(name, {}), new_shares.get(name, {}))
        if totals[0] != totals[1] or by_layer:
            yield Shift(row, key, entry, level, *totals, by_layer)


def _reported_shifts(key: Key, old: LayersBaseline, new: LayersBaseline) -> Iterator[Shift]:
    """One that came or went is unknown on the other side, and so is one in another unit."""
    old_shares, new_shares = old.figures.by_layer(), new.figures.by_layer()
    for name, figure in (old.reported | new.reported).items():
        if old.format == 1 and not figure.is_own:  # it held nothing that a compiler reports
            continue
        was, now = old.figures.totals.get(name), new.figures.totals.get(name)
        if old.reported.get(name, figure).unit != figure.unit:
            was = None
        by_layer = _by_layer(was, now, old_shares.get(name, {}), new_shares.get(name, {}))
        if was != now or by_layer:
            yield Shift(reported_row(name, figure), key, "", figure.origin, was, now, by_layer)


def _by_layer(
    was: Number | None,
    now: Number | None,
    before: Mapping[str, Number],
    after: Mapping[str, Number],
) -> dict[str, Number] | None:
    """Return how much more each layer has, or None unless both sides know their shares."""
    if not ((before or after) and (before or not was) and (after or not now)):
        return None
    layers = [layer for layer in {**before, **after} if before.get(layer) != after.get(layer)]
    return {layer: after.get(layer, 0) - before.get(layer, 0) for layer in layers}
