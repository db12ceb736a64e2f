"""Judges the figures that moved, area by area, so that a gain here pays for no loss there."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

from pytest_npucov.graph.reported import BUSY_CYCLES, CYCLES, LATENCY
from pytest_npucov.guard.baselines.records import CoverageBaseline, KernelsBaseline, ProfileBaseline
from pytest_npucov.guard.comparison import Comparison, Shift
from pytest_npucov.guard.edits.edit import Edit
from pytest_npucov.guard.figures import FALLBACKS, Number, limit_key
from pytest_npucov.guard.findings import Figure, Status
from pytest_npucov.guard.policy import Policy
from pytest_npucov.guard.verdict.ignoring import Ignoring
from pytest_npucov.layers.tree import parent
from pytest_npucov.npu.target.loading import is_made_up

_Area: TypeAlias = str | None
_WHOLE_MODEL: _Area = None
"""The area of a figure that has no layers."""
_SEQUENCING = 0.05
"""The share by which work may take longer than its engines are busy, since it must be started."""
_HANDED_OVER = 0.01
"""The share of a simulated figure that other fusion may shift between areas at no cost in all."""
_ESTIMATES_OF_TIME = ("simulated_latency_ms", "simulated_energy_mj", "traffic_bytes")


class _Spread(NamedTuple):
    worse: dict[_Area, Number]
    """By how much the figure got worse in each area where it moved. A gain is negative."""
    ignored: Number


class ShiftJudge:
    def __init__(self, comparison: Comparison, policy: Policy, ignoring: Ignoring) -> None:
        self._comparison, self._policy, self._ignoring = comparison, policy, ignoring

    def figures(self) -> Iterator[Figure]:
        for shift in self._comparison.shifts:
            if shift.row.tolerance is not None and (status := self._status(shift)):
                yield _figure(shift, status)

    def has_improved(self, edit: Edit | None = None, figure: str = "") -> bool:
        """Return whether the policy takes a gain, in an edit's area or anywhere, as a reason."""
        improved: set[_Area] = set()
        for shift, areas in self._gains if self._policy.allow_improvements else ():
            if figure in ("", shift.row.name):
                improved |= areas
        # A gain that has no layers is put down to whatever changed, if no area claims one.
        if edit is None or improved == {_WHOLE_MODEL}:
            return bool(improved)
        if improved and not figure and self._has_gained(self._comparison.time):
            return True
        return any(self._comparison.areas.of(node.layer) in improved for node in edit.nodes)

    @cached_property
    def has_price(self) -> bool:
        """Return whether a figure tells what a change costs that the dumps cannot price.

        That is the model's time, unless a fallback is tolerated, since that saves NPU time. Where
        a compiler reports that work has left the host, its schedule is the means to that.
        """
        comparison = self._comparison
        fallbacks = [shift for shift in comparison.shifts if shift.row.name in FALLBACKS]
        rises = any(more > 0 for shift in fallbacks for more in self._spread(shift).worse.values())
        if comparison.time:
            return not (rises and "fallbacks" in self._policy.tolerances)
        coverages = [comparison.new.of(CoverageBaseline, shift.key.target) for shift in fallbacks]
        is_reported = any(each and each.basis == "reported" for each in coverages)
        return is_reported and any(map(self._has_gained, FALLBACKS))

    def _has_gained(self, name: str) -> bool:
        return any(shift.row.name == name for shift, _ in self._gains)

    def _status(self, shift: Shift) -> Status | None:
        if shift.old is None or shift.new is None:
            return "failed" if self._decides(shift) and not self._only_moves(shift) else "noted"
        worse, ignored = self._spread(shift)
        if not worse:
            return "ignored" if ignored else None
        if not self._decides(shift):
            return "noted"
        rises = sum(amount for amount in worse.values() if amount > 0)
        falls = -sum(amount for amount in worse.values() if amount < 0)
        # Where no kernel changed, a share that went from one layer to another is only order.
        moved = max(rises, falls) if self._comparison.edits else abs(rises - falls)
        if shift.row.noise and moved <= shift.row.noise * shift.old:
            return "ignored"
        if 0 < abs(shift.new - shift.old) <= shift.row.stray and not self._comparison.edits:
            return "ignored"
        tolerance = self._policy.tolerance_on(shift.row)
        if tolerance.allows(shift.old, max(rises, falls)):
            return "tolerated"
        unpaid = [n for area, n in worse.items() if n > 0 and not self._is_outvoted(shift, area)]
        if shift.row.evidence == "simulation" and rises <= min(falls, _HANDED_OVER * shift.old):
            unpaid = []
        if shift.row.name == CYCLES and rises and not unpaid:
            unpaid = [self._beyond_what_left_the_host(rises)]
        if self._may_improve(shift) and tolerance.allows(shift.old, sum(unpaid)):
            return "improved"
        return "failed"

    def _beyond_what_left_the_host(self, more_cycles: Number) -> Number:
        """Return the part of a rise in cycles that the layers which had fallbacks cannot explain.

        Their siblings count too, since they may take the work in by fusion. So does the work that
        no layer has, such as loading the sequencer's code.
        """
        busy = self._comparison.shift_of(BUSY_CYCLES)
        if busy is None or busy.by_layer is None:
            return 0
        had = {""}
        for baseline in self._comparison.old.values():
            if isinstance(baseline, CoverageBaseline):
                shares = baseline.figures.by_layer()
                had.update(layer for name in FALLBACKS for layer in shares.get(name, ()))
        modules = set(map(parent, had)) - {""}
        explained: Number = 0
        for layer, more in busy.by_layer.items():
            if more > 0 and (layer in had or parent(layer) in modules):
                explained += more
        return max(more_cycles - explained * (1 + _SEQUENCING), 0)

    def _only_moves(self, shift: Shift) -> bool:
        """A call that only moves data has no coverage. Its edits tell whether the work could go."""
        flops = self._comparison.shift_of("flops", shift.key.target)
        return shift.row.name == "coverage_percent" and flops is not None and not flops.new

    def _decides(self, shift: Shift) -> bool:
        """The best evidence of time decides. A made-up target decides nothing.

        A tolerance on a made-up target's figure, or on the compiler's cycles, says that it does.
        """
        row, tolerances, time = shift.row, self._policy.tolerances, self._comparison.time
        if row.evidence == "compiler" and row.name == CYCLES and time == LATENCY:
            return limit_key(CYCLES) in tolerances
        if time and row.name in _ESTIMATES_OF_TIME:
            return False
        if row.name == "traffic_bytes":  # a tolerance on time covers what only stands for time
            return "latency" not in tolerances
        if row.is_reported or row.evidence == "dumps" or row.tolerance in tolerances:
            return True
        target = shift.key.target
        coverage = self._comparison.new.of(CoverageBaseline, target)
        if row.evidence == "placement" and coverage and coverage.basis != "rules":
            return True
        baseline = coverage or self._comparison.new.of(ProfileBaseline, target)
        return not (baseline and is_made_up(target, baseline.target))

    def _spread(self, shift: Shift) -> _Spread:
        sign = -1 if shift.row.higher_is_better else 1
        rest = (shift.new or 0) - (shift.old or 0)
        worse: dict[_Area, Number] = {}
        ignored: Number = 0
        handed_on = self._handed_on(shift)
        for layer, more in (shift.by_layer or {}).items():
            if layer in handed_on:
                continue
            rest -= more
            if self._ignoring.covers_layer(layer):
                ignored += abs(more)
            else:
                area = self._area_of(layer, shift)
                worse[area] = worse.get(area, 0) + sign * more
        if shift.by_layer is None or handed_on:
            ignored = min(abs(rest), self._ignorable(shift))
            rest -= ignored if rest > 0 else -ignored
        worse[_WHOLE_MODEL] = worse.get(_WHOLE_MODEL, 0) + sign * rest
        kept = {area: amount for area, amount in worse.items() if shift.beyond_rounding(amount)}
        return _Spread(kept, ignored)

    def _area_of(self, layer: str, shift: Shift) -> _Area:
        """In a simulation, an area without edits only feels what happened elsewhere."""
        area = self._comparison.areas.of(layer)
        if shift.row.is_reported:
            return _WHOLE_MODEL
        if shift.row.evidence == "simulation" and area not in self._comparison.edited_areas:
            return _WHOLE_MODEL
        return area

    def _handed_on(self, shift: Shift) -> set[str]:
        """Return the layers whose share of a shared figure only moved because others changed."""
        if not shift.row.is_shared:
            return set()
        layers = set(shift.by_layer or ())
        if (shift.new or 0) <= (shift.old or 0):
            return layers
        areas, edited = self._comparison.areas, self._comparison.edited_areas
        untouched = {layer for layer in layers if layer and areas.of(layer) not in edited}
        # An area that changed leaves at most one other alone with what they shared.
        if len(set(map(areas.of, untouched))) > len(edited):
            return {""}
        return {"", *untouched}

    def _ignorable(self, shift: Shift) -> Number:
        """Return how far ignored layers may have moved a figure that has no layers."""
        most: Number = 0
        for name in shift.row.follows:
            followed = self._comparison.shift_of(name, shift.key.target)
            if followed and (ignored := self._spread(followed).ignored):
                most += ignored if followed.row.unit == shift.row.unit else float("inf")
        return most

    @cached_property
    def _gains(self) -> list[tuple[Shift, set[_Area]]]:
        """Return each figure that improved, with the areas where it did."""
        found = []
        for shift in self._comparison.shifts:
            if shift.old is None or shift.new is None or shift.row.tolerance is None:
                continue
            tolerance = self._policy.tolerance_on(shift.row)
            is_noise = shift.row.is_reported and tolerance.allows(shift.old, shift.new - shift.old)
            if self._decides(shift) and not is_noise:
                worse = self._spread(shift).worse
                if areas := {area for area, amount in worse.items() if amount < 0}:
                    found.append((shift, areas))
        return found

    def _is_outvoted(self, shift: Shift, area: _Area) -> bool:
        for gain, areas in self._gains:
            is_stronger = gain.row.name in shift.row.outvoted_by and gain.entry in ("", shift.entry)
            is_same_run = not shift.key.target or gain.key.target in ("", shift.key.target)
            is_here = area is _WHOLE_MODEL or area in areas or gain.by_layer is None
            if is_stronger and is_same_run and is_here:
                return True
        return False

    def _may_improve(self, shift: Shift) -> bool:
        """Without edges, less arithmetic or fewer weights cannot be told from a loss."""
        sides = self._comparison.old.of(KernelsBaseline), self._comparison.new.of(KernelsBaseline)
        has_edges = all(side is not None and side.format > 1 for side in sides)
        is_of_work = shift.row.unit == "FLOP" or shift.row.name == "weight_bytes"
        return self._policy.allow_improvements and (has_edges or not is_of_work)


def _figure(shift: Shift, status: Status) -> Figure:
    row = shift.row
    subject = f"{row.words} of @{shift.entry}" if shift.entry else row.words
    where = row.kind, shift.key.check, shift.key.target, shift.level, row.tolerance or ""
    figure = Figure(*where, subject, shift.old, shift.new, status, row.is_detail)
    figure.unit, figure.name, figure.entry = row.unit, row.name, shift.entry
    return figure
