"""The verdict, in four steps.

1. What is ignored is taken out.
2. A loss fails. So does an unpriced edit, unless the model's time is there to price it.
3. A figure that rose in any area fails beyond its tolerance, unless it is weak and a stronger one
   fell in that area. One that only fell is an improvement.
4. Whatever else differs is a respelling, or the means of an improvement in its area.

Edits count at the levels that decide. An earlier level only explains, so its edits are respellings,
except that nothing may be lost of the model as it was exported.
"""

from collections.abc import Iterator

from pytest_npucov.guard import findings
from pytest_npucov.guard.comparison import Comparison
from pytest_npucov.guard.findings import Figure
from pytest_npucov.guard.policy import Policy
from pytest_npucov.guard.verdict.edits import EditJudge
from pytest_npucov.guard.verdict.ignoring import Ignoring
from pytest_npucov.guard.verdict.measured import measured_figures
from pytest_npucov.guard.verdict.op_counts import op_count_figures
from pytest_npucov.guard.verdict.shifts import ShiftJudge


def judge(comparison: Comparison, policy: Policy) -> list[Figure]:
    """Return all that differs, each with its status. The model fails if any of them does."""
    ignoring = Ignoring(comparison, policy)
    shifts = ShiftJudge(comparison, policy, ignoring)
    edits = EditJudge(comparison, policy, ignoring, shifts)
    found = list(_levels(comparison))
    for level in comparison.shared_levels:
        found += op_count_figures(comparison, level, policy, ignoring, shifts)
        found += edits.figures(level)
    found += shifts.figures()
    found += measured_figures(comparison.old, comparison.new, policy, comparison.time)
    return found


def _levels(comparison: Comparison) -> Iterator[Figure]:
    """Yield the levels that came or went."""
    checks = [key.check for key in comparison.old if key.check in ("census", "kernels")]
    for level in comparison.levels:
        if level in comparison.shared_levels:
            continue
        kind, old, new = findings.LEVEL_REMOVED, 1, 0
        if level in comparison.new.levels:
            kind, old, new = findings.LEVEL_ADDED, 0, 1
        for check in checks:
            yield Figure(kind, check, "", level, findings.LEVEL, "level", old, new, "failed")
