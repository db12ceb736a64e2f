"""Where the iterations of a PyTorch trace begin and end."""

from collections.abc import Mapping

import numpy as np

from pytest_npucov.support.errors import suggest
from pytest_npucov.traces.recording import BadTrace, IntColumn

STEP = "ProfilerStep"
# An annotation around each run holds all calls but a few that make inputs. One around each
# layer misses more: the embeddings and the head.
_LEAST_SHARE_OF_CALLS = 0.98


def find_steps(
    marks: Mapping[str, tuple[IntColumn, IntColumn]],
    starts: IntColumn,
    ends: IntColumn,
    asked: str | None,
) -> tuple[str, IntColumn, IntColumn]:
    """Return the annotation that marks iterations, or "", with the start and end of each.

    `marks` has the annotations by name, in order of time. `starts` and `ends` are of the calls.
    """
    if asked is not None and asked not in marks:
        raise BadTrace(f"has no annotation named {asked!r}", suggest(asked, marks))
    times = np.sort(starts)
    windows = {name: _outer(*spans) for name, spans in marks.items()}
    held = {name: _held(times, *spans) for name, spans in windows.items()}
    if asked is not None and not held[asked].any():
        raise BadTrace(f"has no op inside {asked!r}", "Name the annotation around each run.")

    def runs(name: str) -> int:
        return int(np.count_nonzero(held[name]))

    fitting = [name for name in marks if held[name].sum() >= _LEAST_SHARE_OF_CALLS * len(times)]
    if STEP in marks and runs(STEP) and STEP not in fitting:
        fitting.append(STEP)
    chosen = asked or min(
        fitting,
        key=lambda name: (runs(name) == 1, name != STEP, runs(name), name),
        default="",
    )
    if chosen:
        return chosen, *windows[chosen]
    return "", starts.min(keepdims=True), ends.max(keepdims=True)


def _outer(starts: IntColumn, ends: IntColumn) -> tuple[IntColumn, IntColumn]:
    """Return the spans without those that lie within an earlier one."""
    kept = np.append(True, ends[1:] > np.maximum.accumulate(ends)[:-1])
    return starts[kept], ends[kept]


def _held(times: IntColumn, starts: IntColumn, ends: IntColumn) -> IntColumn:
    """Return how many of the sorted times each window holds before the next begins."""
    after = np.searchsorted(times, ends, side="right")
    before = np.searchsorted(times, starts)
    after[:-1] = np.minimum(after[:-1], before[1:])
    return after - before
