"""Judges the figures that moved, area by area, so that a gain here pays for no loss there."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

from pytest_npucov.guard.baselines.records import CoverageBaseline, KernelsBaseline, ProfileBaseline
from pytest_npucov.guard.comparison import Comparison, Shift
from pytest_npucov.guard.edits.edit import Edit
from pytest_npucov.guard.figures import Number
from pytest_npucov.guard.findings import Figure, Status
from pytest_npucov.guard.policy import Policy
from pytest_npucov.guard.verdict.ignoring import Ignoring
from pytest_npucov.npu.target.loading import is_made_up

_Area: TypeAlias = str | None
_WHOLE_MODEL: _Area = None
"""The area of a figure that has no layers."""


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
        return any(self._comparison.areas.of(node.layer) in improved for node in edit.nodes)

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
        if max(rises, falls) <= shift.row.noise * shift.old:
            return "ignored"
        if 0 < abs(shift.new - shift.old) <= shift.row.stray and not self._comparison.edits:
            return "ignored"
        tolerance = self._policy.tolerance(shift.row.tolerance or "")
        if tolerance.allows(shift.old, max(rises, falls)):
            return "tolerated"
        unpaid = [n for area, n in worse.items() if n > 0 and not self._is_outvoted(shift, area)]
        if self._may_improve(shift) and tolerance.allows(shift.old, sum(unpaid)):
            return "improved"
        return "failed"

    def _only_moves(self, shift: Shift) -> bool:
        """A call that only moves data has no coverage. Its edits tell whether the work could go."""
        flops = self._comparison.shift_of("flops", shift.key.target)
        return shift.row.unit == "%" and flops is not None and not flops.new

    def _decides(self, shift: Shift) -> bool:
        """A made-up target decides nothing, unless the policy sets a tolerance on its figure."""
        row, tolerances = shift.row, self._policy.tolerances
        if row.name == "traffic_bytes":  # a tolerance on time covers what only stands for time
            return "latency" not in tolerances
        if row.evidence == "dumps" or row.tolerance in tolerances:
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
            is_known = shift.old is not None and shift.new is not None
            if shift.row.tolerance is not None and is_known and self._decides(shift):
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
