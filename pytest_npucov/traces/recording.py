"""What every reader makes of its file: calls of ops, each in an iteration.

A long trace has millions of calls of a few hundred different things, so a call is a row
of integer columns that points at a shared `CallOrigin`. Times are whole nanoseconds: nesting by
timestamps needs exact comparisons.
"""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pytest_npucov.traces.profile import CallOrigin, Flow

IntColumn = NDArray[np.int64]

OUTSIDE = -1
"""The iteration of a call that is in none."""
MOST_SITES = 50_000
"""Shapes are dropped beyond this many sites, so that ever-changing ones cannot fill memory."""
_LATEST_US = 4 * 10**15  # the sum of two times in nanoseconds still fits 64 bits


class BadTrace(Exception):
    """A cause and a remedy. Whoever opened the file adds the place."""


@dataclass(frozen=True, eq=False)
class Recording:
    """`site`, `iteration` and `time_ns` have an entry for each call, in the order of time."""

    flow: Flow
    sites: Sequence[CallOrigin]
    site: IntColumn
    iteration: IntColumn
    time_ns: IntColumn
    wall_ns: IntColumn
    """The length of each iteration."""
    idle_ns: IntColumn | None
    """The part of each iteration in which no op ran; None if the file cannot tell."""
    step: str = ""
    clock: Literal["host", "device"] = "host"
    notes: tuple[str, ...] = ()
    runs: int | None = None
    """Set when the profiler did the statistics: the one iteration stands for this many."""
    totals_us: Mapping[str, float] = field(default_factory=dict)
    """With `runs`, the time of each op over all of them."""


class Spans:
    """A growing table of stretches of time, with two numbers that mean what the reader likes."""

    def __init__(self) -> None:
        self._cells = array("q")

    def __len__(self) -> int:
        return len(self._cells) // 5

    def add(self, record: Mapping[str, object], what: int, where: int, link: int = -1) -> None:
        start = nanoseconds(record, "ts")
        # An event that was still open when profiling stopped has a negative duration.
        end = start + max(nanoseconds(record, "dur"), 0)
        self._cells.extend((start, end, what, where, link))

    def take(self) -> tuple[IntColumn, IntColumn, IntColumn, IntColumn, IntColumn]:
        """Return the columns start, end, what, where and link, and empty the table."""
        cells, self._cells = self._cells, array("q")
        start, end, what, where, link = np.frombuffer(cells, np.int64).reshape(-1, 5).T
        return start, end, what, where, link


def nanoseconds(record: Mapping[str, object], key: str, unit_ns: int = 1000) -> int:
    value = record.get(key)
    if isinstance(value, str) and value.replace(".", "", 1).isdecimal():
        value = Decimal(value)
    if isinstance(value, (int, Decimal)) and -_LATEST_US < value < _LATEST_US:
        time = round(value * unit_ns)
        if abs(time) < 1000 * _LATEST_US:
            return time
    found = f"{value!s:.40}" if key in record else "missing"
    raise BadTrace(
        f"the {key} of {str(record.get('name'))[:60]!r} is {found}, which is not a time",
        "Use the file as the profiler wrote it.",
    )


def unread_notes(unread: Counter[str], sites: int) -> list[str]:
    """Return the notes on what a reader left out: events, by category, and shapes."""
    named = unread.most_common(3)
    notes = [f"{n} events of the category {category!r:.100} are not read." for category, n in named]
    if rest := unread.total() - sum(n for _, n in named):
        notes.append(f"{rest} events of other categories are not read.")
    if sites > MOST_SITES:
        notes.append(f"Shapes are kept for the first {MOST_SITES} different calls only.")
    return notes


def total_by(index: IntColumn, values: IntColumn, size: int) -> IntColumn:
    """Return the sum of the values at each index."""
    totals = np.zeros(size, np.int64)
    np.add.at(totals, index, values)
    return totals


def window_of(times: IntColumn, starts: IntColumn, ends: IntColumn) -> IntColumn:
    """Return, for each time, which of the sorted windows holds it, or OUTSIDE."""
    if not len(starts):
        return np.full(len(times), OUTSIDE)
    index = np.searchsorted(starts, times, side="right") - 1
    return np.where((index >= 0) & (times <= ends[index]), index, OUTSIDE)


def covered(starts: IntColumn, ends: IntColumn, iteration: IntColumn, count: int) -> IntColumn:
    """Return, for each iteration, the time in which at least one of its spans ran."""
    order = np.lexsort((starts, iteration))
    bounds = np.searchsorted(iteration[order], np.arange(count + 1))
    totals = np.zeros(count, np.int64)
    for index in range(count):
        rows = order[bounds[index] : bounds[index + 1]]
        if len(rows):
            reached = np.maximum.accumulate(ends[rows])
            gaps = np.maximum(starts[rows[1:]] - reached[:-1], 0)
            totals[index] = reached[-1] - starts[rows[0]] - gaps.sum()
    return totals


def parents(
    starts: IntColumn, ends: IntColumn, threads: IntColumn, may_hold: NDArray[np.bool_]
) -> IntColumn:
    """Return the span that most closely encloses each, or -1. They come by thread, outer first."""
    found = np.full(len(starts), -1)
    result, end_of = found.data, ends.data
    stack: list[int] = []
    current = None
    rows = zip(starts.data, end_of, threads.data, may_hold.data, strict=True)
    for index, (start, end, thread, holds) in enumerate(rows):
        if thread != current:
            stack, current = [], thread
        while stack and (start >= end_of[stack[-1]] or end > end_of[stack[-1]]):
            stack.pop()
        if stack:
            result[index] = stack[-1]
        if holds:
            stack.append(index)
    return found


def nearest(parent: IntColumn, wanted: NDArray[np.bool_]) -> IntColumn:
    """Return, for each span, the closest wanted one among itself and its ancestors, or -1."""
    found = np.where(wanted, np.arange(len(parent)), parent)
    while (pending := np.flatnonzero((found >= 0) & ~wanted[found])).size:
        found[pending] = found[found[pending]]
    return found


def outermost(parent: IntColumn, wanted: NDArray[np.bool_]) -> IntColumn:
    """Return, for each span, the farthest wanted one among itself and its ancestors, or -1."""
    above = np.where(parent >= 0, nearest(parent, wanted)[parent], -1)
    return nearest(parent, wanted & (above < 0))


def self_times(starts: IntColumn, ends: IntColumn, parent: IntColumn) -> IntColumn:
    lengths, inner = ends - starts, parent >= 0
    return np.maximum(lengths - total_by(parent[inner], lengths[inner], len(parent)), 0)
