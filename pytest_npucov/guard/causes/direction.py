"""Whether a finding is for the worse or for the better. In doubt it is neither."""

from collections.abc import Sequence

from pytest_npucov.guard import findings
from pytest_npucov.guard.causes.grouping import Cause
from pytest_npucov.guard.comparison import Shift
from pytest_npucov.guard.edits.edit import Gravity
from pytest_npucov.guard.findings import Direction, Finding

_UNLIKELY = {(findings.FUSION_GAINED, "worse"), (findings.FUSION_LOST, "better")}


def of_cause(cause: Cause, finding: Finding) -> Direction:
    """The edits' gravity decides, then the compiler's counts, and only then the simulated time."""
    gravities = {edit.gravity for edit in cause.all_edits}
    times = [finding.simulated_ms or 0, *finding.simulated_ms_by_target.values()]
    if Gravity.LOSS in gravities:
        return "worse"
    if finding.kind == findings.SLOWER_ENGINE:
        return "worse"
    if finding.kind == findings.ENGINE and Gravity.UNPRICED not in gravities:
        return "better"
    if findings.FELL_BACK in (finding.kind, *finding.also):
        return "" if _of_first_that_moved(times) == "better" else "worse"
    is_priced = Gravity.UNPRICED not in gravities
    direction = _of_first_that_moved(
        [finding.dispatches],
        times,
        [finding.traffic_bytes, finding.flops],
        [sum(change.count for change in finding.kernels if is_priced and not change.load_time)],
        [-1 if Gravity.GAIN in gravities else 0],
    )
    # What has no price, or is no improvement in itself, is not made one by what it saves.
    if direction == "better" and (Gravity.WORSE in gravities or not is_priced):
        return ""
    # A cause is charged with all that its layers cost, so a cost against its name may be another's.
    if (finding.kind, direction) in _UNLIKELY:
        return ""
    return direction


def of_shift(shift: Shift) -> Direction:
    if shift.old is None or shift.new is None:
        return ""
    more = shift.new - shift.old
    return _of_first_that_moved([-more if shift.row.higher_is_better else more])


def _of_first_that_moved(*costs: Sequence[float]) -> Direction:
    moved = next(filter(any, costs), ())
    rose, fell = any(more > 0 for more in moved), any(more < 0 for more in moved)
    if rose == fell:
        return ""
    return "worse" if rose else "better"
