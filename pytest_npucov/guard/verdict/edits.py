"""Judges the edits of a level by their gravity."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.comparison import Comparison
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.edits.fusion import REGROUPED
from pytest_npucov.guard.findings import Figure, Status
from pytest_npucov.guard.policy import Policy
from pytest_npucov.guard.verdict.ignoring import Ignoring
from pytest_npucov.guard.verdict.shifts import ShiftJudge
from pytest_npucov.manifest.levels import SOURCE_LEVELS, is_as_exported

_HARD = (Gravity.LOSS, Gravity.UNPRICED)
_PLACEMENTS = (findings.DEVICE, findings.FELL_BACK, findings.SLOWER_ENGINE)


class EditJudge:
    def __init__(
        self, comparison: Comparison, policy: Policy, ignoring: Ignoring, shifts: ShiftJudge
    ) -> None:
        self._comparison, self._policy = comparison, policy
        self._ignoring, self._shifts = ignoring, shifts
        self._old_counts = cache(self._count_old)

    def figures(self, level: str) -> Iterator[Figure]:
        """Yield a row for each kind of edit. Priced ones count among their kind of kernel."""
        groups: dict[tuple[Gravity, str, bool], list[Edit]] = {}
        for edit in self._comparison.edits.get(level, ()):
            key = self._gravity(edit, level), _subject(edit), self._ignoring.covers(edit)
            groups.setdefault(key, []).append(edit)
        for (gravity, subject, is_ignored), edits in groups.items():
            first = edits[0]
            old, new = 0, sum(node.trips for node in {edit.node for edit in edits})
            if not first.subject:
                old = self._old_counts(level)[_kind_of(first.node)]
                new = old + sum(map(_more, edits))
            status = "ignored" if is_ignored else self._status(level, gravity, edits)
            where = first.kind, "kernels", "", level, _quantity(first, gravity)
            yield Figure(*where, subject, old, new, status, is_detail=gravity is Gravity.PRICED)

    def _gravity(self, edit: Edit, level: str) -> Gravity:
        comparison = self._comparison
        is_exported = level == comparison.shared_levels[0] and is_as_exported(level)
        if level not in comparison.deciding_levels:
            is_hard = is_exported and edit.gravity in _HARD and not edit.is_form
            return edit.gravity if is_hard else Gravity.PRICED
        return Gravity.PRICED if self._is_timed(edit, level) else edit.gravity

    def _is_timed(self, edit: Edit, level: str) -> bool:
        """Return whether an edit that the dumps cannot price is left to the model's time."""
        may_be = edit.gravity is Gravity.UNPRICED and edit.kind in findings.TIMED
        return may_be and level not in SOURCE_LEVELS and self._shifts.has_price

    def _count_old(self, level: str) -> Counter[tuple[str, bool]]:
        counts: Counter[tuple[str, bool]] = Counter()
        for node in self._comparison.nodes(level, of_new=False):
            counts[_kind_of(node)] += node.trips
        return counts

    def _status(self, level: str, gravity: Gravity, edits: list[Edit]) -> Status:
        policy = self._policy
        if gravity in _HARD:
            return "failed"
        if gravity is Gravity.GAIN:
            return "improved" if policy.allow_improvements else "failed"
        if gravity is Gravity.PRICED and policy.allow_respelling and self._comparison.has_prices:
            return "tolerated"
        left = [edit for edit in edits if not self._is_means(edit, gravity)]
        if not left:
            return "improved"
        went = sum(edit.old.trips for edit in left if edit.old)
        came = sum(edit.new.trips for edit in left if edit.new)
        tolerance = policy.tolerance(_quantity(left[0], gravity))
        if tolerance.allows(self._old_counts(level)[_kind_of(left[0].node)], max(went, came)):
            return "tolerated"
        return "tolerated" if all(map(self._is_left_to_a_figure, left)) else "failed"

    def _is_means(self, edit: Edit, gravity: Gravity) -> bool:
        """Return whether an edit is how its area improved. Another device must be the NPU."""
        if gravity is Gravity.PRICED:
            return self._shifts.has_improved(edit)
        return edit.kind in _PLACEMENTS and self._shifts.has_improved(edit, "on_host")

    def _is_left_to_a_figure(self, edit: Edit) -> bool:
        """Return whether the policy has a tolerance on the figure that an edit moves."""
        if edit.subject == REGROUPED:
            return "dispatches" in self._policy.tolerances
        is_resized = edit.old and edit.new and edit.kind in (findings.SHAPE, findings.WEIGHTS)
        return bool(is_resized) and "flops" in self._policy.tolerances


def _kind_of(node: Node) -> tuple[str, bool]:
    return node.work.label, node.load_time


def _subject(edit: Edit) -> str:
    if edit.subject:
        return edit.subject
    work = edit.node.work
    words = f"{work.label} kernels" if work.computes or work.moves_data else f"{work.kind} buffers"
    return f"{words} at load time" if edit.node.load_time else words


def _quantity(edit: Edit, gravity: Gravity) -> str:
    """Return the name of the tolerance that applies, or of why none does."""
    if gravity in _HARD:
        return "dtype" if edit.kind == findings.DTYPE else findings.VETO
    return "fallbacks" if edit.kind in _PLACEMENTS else "ops"


def _more(edit: Edit) -> int:
    """Return how many more kernels of its node's kind an edit makes."""
    if edit.new is None:
        return -edit.node.trips
    return 0 if edit.old and _kind_of(edit.old) == _kind_of(edit.new) else edit.new.trips
