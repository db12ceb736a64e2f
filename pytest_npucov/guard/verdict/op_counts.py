"""Judges the counts of ops. They only spell the kernels, but for the NPU's ops that make none."""

from collections import Counter
from collections.abc import Iterator

from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines.records import CensusBaseline
from pytest_npucov.guard.comparison import Comparison
from pytest_npucov.guard.findings import Figure, Status
from pytest_npucov.guard.policy import Policy
from pytest_npucov.guard.verdict.ignoring import Ignoring
from pytest_npucov.guard.verdict.shifts import ShiftJudge


def op_count_figures(
    comparison: Comparison, level: str, policy: Policy, ignoring: Ignoring, shifts: ShiftJudge
) -> Iterator[Figure]:
    old, new = comparison.old.of(CensusBaseline), comparison.new.of(CensusBaseline)
    if not (old and new and level in old.levels and level in new.levels):
        return
    before, after = _counts(old, level, policy), _counts(new, level, policy)
    # Op counts have no layers. Beside an ignored edit, the other edits show what else changed.
    edits = comparison.edits.get(level, ())
    is_excused = any(ignoring.covers(edit) and not edit.attribute for edit in edits)
    for op in sorted({*before, *after}):
        was, now = before[op], after[op]
        if was == now:
            continue
        kind, quantity = findings.OP_COUNT, "ops"
        status: Status = "tolerated" if policy.tolerance("ops").allows(was, now - was) else "failed"
        if op in old.npu_ops or op in new.npu_ops:
            kind = findings.NPU_OP
        if kind == findings.NPU_OP and now < was:  # such as a wait
            quantity, status = findings.VETO, "failed"
        elif kind == findings.NPU_OP and not shifts.has_price:
            pass  # one more of the NPU's ops is no respelling
        elif is_excused:
            status = "ignored"
        elif policy.allow_respelling:
            status = "tolerated"
        elif status == "failed" and shifts.has_improved():
            status = "improved"
        if policy.ignores("ignore_ops", op):
            status = "ignored"
        yield Figure(kind, "census", "", level, quantity, op, was, now, status)


def _counts(census: CensusBaseline, level: str, policy: Policy) -> Counter[str]:
    counts = Counter(census.levels[level])
    if policy.bookkeeping and census.bookkeeping:
        counts.update(census.bookkeeping.get(level, {}))
    return counts
