"""From the calls of many iterations to medians, spreads and one typical iteration."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.support.figures import counted
from pytest_npucov.traces.profile import Attribution, CallOrigin, MeasuredOp, MeasuredProfile, Stint
from pytest_npucov.traces.recording import OUTSIDE, BadTrace, IntColumn, Recording, total_by


def summarise(
    recording: Recording,
    source: str,
    attribution: Attribution,
    groups: Mapping[str, str],
    warmup: int | None,
) -> MeasuredProfile:
    # Profilers leave a last, empty step behind.
    ran = np.unique(recording.iteration[recording.iteration != OUTSIDE])
    if not len(ran):
        raise BadTrace(
            f"has no op within any {recording.step!r}", "Profile whole runs of the model."
        )
    warmup = _warmup(recording, len(ran), warmup)
    kept = ran[warmup:]
    calls = _Calls(recording, kept)
    ops, steady = _ops(recording, calls, groups)
    if not any(op.median_us for op in ops.values()):
        raise BadTrace(
            "has no op that takes time in a typical iteration",
            "Profile several whole runs of the same model.",
        )
    notes = list(recording.notes)
    if not steady:
        notes.append("The iterations do not all run the same ops, so counts are medians too.")

    wall_ns = recording.wall_ns[kept]
    typical = int(np.argsort(wall_ns, kind="stable")[(len(kept) - 1) // 2])
    stints, order = _typical_iteration(recording.sites, calls, typical, ops)
    idle_ns, spread_ns = recording.idle_ns, _spread(wall_ns)
    return MeasuredProfile(
        source=source,
        flow=recording.flow,
        attribution=attribution,
        clock=recording.clock,
        step=recording.step,
        iterations=recording.runs or len(kept),
        warmup=warmup,
        latency_ms=float(np.median(wall_ns)) / 1e6,
        latency_spread_ms=None if spread_ns is None else spread_ns / 1e6,
        unattributed_ms=None if idle_ns is None else float(np.median(idle_ns[kept])) / 1e6,
        outside_ms=int(recording.time_ns[recording.iteration == OUTSIDE].sum()) / 1e6,
        ops=ops,
        notes=tuple(notes),
        stints=stints,
        _order=order,
    )


def _warmup(recording: Recording, iterations: int, asked: int | None) -> int:
    if recording.runs:  # the profiler left its own warm-up out
        return 0
    if asked is None:
        return int(iterations > 1)
    if not 0 <= asked < iterations:
        raise BadTrace(
            f"has {counted(iterations, 'iteration')}, so {asked} cannot be left out as warm-up",
            f"Give a warm-up from 0 to {iterations - 1}, or profile more iterations.",
        )
    return asked


class _Calls:
    """The calls in the iterations that count, which are numbered from zero again."""

    def __init__(self, recording: Recording, kept: IntColumn) -> None:
        rows = np.isin(recording.iteration, kept)
        self.site, self.time_ns = recording.site[rows], recording.time_ns[rows]
        self.iteration = np.searchsorted(kept, recording.iteration[rows])
        self.iterations = len(kept)

    def series(self, key_of_site: IntColumn) -> Iterator[tuple[int, IntColumn, IntColumn]]:
        """Yield each key that has calls, with its count and its time in each iteration."""
        keys = key_of_site[self.site]
        order = np.argsort(keys, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            iteration = self.iteration[rows]
            counts = np.bincount(iteration, minlength=self.iterations)
            times = total_by(iteration, self.time_ns[rows], self.iterations)
            yield int(keys[rows[0]]), counts, times


def _ops(
    recording: Recording, calls: _Calls, groups: Mapping[str, str]
) -> tuple[dict[str, MeasuredOp], bool]:
    """Return the ops, and whether every iteration has as many calls of each."""
    sites = recording.sites
    names, name_of = _numbered([site.name for site in sites])
    _, place_of = _numbered([f"{site.device}\0{site.name}" for site in sites])
    site_of = dict(zip(place_of.tolist(), sites, strict=True))
    devices: dict[str, dict[str, int]] = {}
    steady = True
    for place, counts, _ in calls.series(place_of):
        steady &= bool(counts.min() == counts.max())
        # The upper median, so that an op with a median time above zero has a call.
        if count := int(np.sort(counts)[len(counts) // 2]):
            devices.setdefault(site_of[place].name, {})[site_of[place].device] = count

    times = {key: (float(np.median(ns)), _spread(ns)) for key, _, ns in calls.series(name_of)}
    totals_ns = total_by(name_of[recording.site], recording.time_ns, len(names))
    ops = {}
    for index in np.unique(recording.site).tolist():
        site, key = sites[index], int(name_of[index])
        if site.name in ops:
            continue
        median_ns, spread_ns = times.get(key, (0.0, None))
        placed = dict(sorted(devices.get(site.name, {}).items()))
        ops[site.name] = MeasuredOp(
            name=site.name,
            group=_group(site, groups),
            fused=site.fused,
            count=sum(placed.values()),
            devices=placed,
            self_us=recording.totals_us.get(site.name, int(totals_ns[key]) / 1e3),
            median_us=median_ns / 1e3,
            spread_us=None if spread_ns is None else spread_ns / 1e3,
        )
    return dict(sorted(ops.items(), key=lambda item: (-item[1].median_us, item[0]))), steady


def _group(site: CallOrigin, groups: Mapping[str, str]) -> str:
    if site.name in groups:  # TensorRT's names have brackets, which a glob would read
        return groups[site.name]
    chosen = (group for glob, group in groups.items() if fnmatchcase(site.name, glob))
    return next(chosen, GROUP_OF[site.kind])


def _typical_iteration(
    sites: Sequence[CallOrigin], calls: _Calls, typical: int, ops: Mapping[str, MeasuredOp]
) -> tuple[tuple[Stint, ...], Sequence[int]]:
    """Return the calls of one iteration. Each op's median is shared out among its sites."""
    weights: dict[str, dict[int, tuple[int, float]]] = {name: {} for name in ops}
    absent: dict[str, int] = {}
    for index, counts, times in calls.series(np.arange(len(sites))):
        if counts[typical]:
            # Where shapes change with every iteration, a site has no median of its own.
            weight = float(np.median(times) or times[typical] or 1)
            weights[sites[index].name][index] = (int(counts[typical]), weight)
        else:
            absent.setdefault(sites[index].name, index)

    stints: list[Stint] = []
    stint_of = np.full(len(sites), -1)
    missed: list[int] = []
    for name, op in ops.items():
        if not op.count and not op.median_us:
            continue
        if not weights[name]:
            weights[name][absent[name]] = (op.count or 1, 1.0)
            missed += [len(stints)] * (op.count or 1)
        scale = op.median_us / sum(weight for _, weight in weights[name].values())
        for index, (count, weight) in weights[name].items():
            stint_of[index] = len(stints)
            stints.append(Stint(sites[index], op.group, count, weight * scale))
    order = stint_of[calls.site[calls.iteration == typical]]
    return tuple(stints), array("q", order[order >= 0].tobytes()) + array("q", missed)


def _numbered(keys: Sequence[str]) -> tuple[list[str], IntColumn]:
    numbers: dict[str, int] = {}
    column = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    return list(numbers), column


def _spread(values: NDArray[np.int64]) -> float | None:
    if len(values) < 2:
        return None
    low, high = np.percentile(values, (25, 75))
    return float(high - low)
