"""Tells a cause once, however many models it touched."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from pytest_npucov.guard.findings import OP_COUNT, UNCOSTED, Finding, KernelChange
from pytest_npucov.report.review import ModelChange


class Hit(Struct, frozen=True):
    """A cause in one model."""

    model: str
    finding: Finding
    slowdown: float
    """The finding's simulated time as a share of the model's old latency; 0 if that is unknown."""


class SharedCause(Struct, frozen=True):
    """One cause in each model that it touched, the costliest first."""

    hits: list[Hit]

    @property
    def models(self) -> list[str]:
        return [hit.model for hit in self.hits]

    @property
    def finding(self) -> Finding:
        """Return the findings as one, with their kernels and their costs added up.

        Details cannot be added up. Each model gives one in turn, under its name unless all have it.
        """
        each = [hit.finding.details for hit in self.hits]
        shared = set(each[0]).intersection(*each[1:])
        details = [
            line if line in shared else f"{model}: {line}"
            for turn in zip_longest(*each)
            for model, line in zip(self.models, turn, strict=True)
            if line
        ]
        whole = _as_one([hit.finding for hit in self.hits])
        return replace(whole, details=list(dict.fromkeys(details)))


def shared_causes(changes: Sequence[ModelChange]) -> list[SharedCause]:
    """Return the causes of all the models' findings, the costliest first.

    Two findings have one cause if they are of one kind and first show at one level. Within one
    model, and for a mere change of op counts, a kind of kernel must also have come or gone in both:
    `+4 transpose` in a decoder joins `+1 transpose` in a CNN, and `+1 gather` does not.

    Cost is the share of each model's simulated latency, added up, so that a large model does not
    drown the small ones. An unknown cost ranks first.
    """
    hits = [
        Hit(change.model, finding, _slowdown(change, finding))
        for change in changes
        if change.diagnosis
        for finding in change.diagnosis.findings
    ]
    alike: dict[tuple[str, str], list[tuple[set[object], dict[str, list[Hit]]]]] = {}
    for hit in sorted(hits, key=lambda hit: -abs(hit.slowdown)):
        kind, marks = hit.finding.kind, _marks(hit.finding)
        causes = alike.setdefault((kind, hit.finding.level), [])
        fitting = [found for first, found in causes if not first.isdisjoint(marks)]
        fitting += (found for _, found in causes if kind != OP_COUNT and hit.model not in found)
        by_model = next(iter(fitting), None)
        if by_model is None:
            causes.append((marks, by_model := {}))
        by_model.setdefault(hit.model, []).append(hit)
    return sorted((_cause(found) for causes in alike.values() for _, found in causes), key=_rank)


def _cause(by_model: dict[str, list[Hit]]) -> SharedCause:
    hits = [
        Hit(model, _as_one([hit.finding for hit in own]), sum(hit.slowdown for hit in own))
        for model, own in by_model.items()
    ]
    return SharedCause(sorted(hits, key=lambda hit: -abs(hit.slowdown)))


def _marks(finding: Finding) -> set[object]:
    changes = finding.kernels or finding.fallbacks
    return {(each.kind, each.count > 0) for each in changes} or {None}


def _slowdown(change: ModelChange, finding: Finding) -> float:
    """Return the share on the target where it is largest."""
    latencies = {name: totals["simulated_latency_ms"] for name, totals in change.before.items()}
    times = finding.simulated_ms_by_target or dict.fromkeys(latencies, finding.simulated_ms or 0)
    shares = [time / whole for name, time in times.items() if (whole := latencies.get(name))]
    return max(shares, key=abs, default=0)


def _rank(cause: SharedCause) -> tuple[bool, float, float, int, int]:
    found = [hit.finding for hit in cause.hits]
    return (
        found[0].kind != UNCOSTED,
        -sum(abs(hit.slowdown) for hit in cause.hits),
        -sum(abs(each.simulated_ms or 0) for each in found),
        -sum(abs(each.dispatches) for each in found),
        -len(found),
    )


def _as_one(found: Sequence[Finding]) -> Finding:
    first, *others = found
    if not others:
        return first
    times = [each.simulated_ms for each in found if each.simulated_ms is not None]
    targets = dict.fromkeys(name for each in found for name in each.simulated_ms_by_target)
    is_by_target = all(each.simulated_ms_by_target for each in found)
    return replace(
        first,
        also=list(dict.fromkeys(kind for each in found for kind in each.also)),
        layers=[layer for each in found for layer in each.layers],
        kernels=_added_up(change for each in found for change in each.kernels),
        fallbacks=_added_up(change for each in found for change in each.fallbacks),
        details=list(dict.fromkeys(line for each in found for line in each.details)),
        flops=sum(each.flops for each in found),
        dispatches=sum(each.dispatches for each in found),
        traffic_bytes=sum(each.traffic_bytes for each in found),
        simulated_ms=sum(times) if times else None,
        simulated_ms_by_target={
            name: sum(each.simulated_ms_by_target.get(name, 0) for each in found)
            for name in targets
            if is_by_target
        },
    )


def _added_up(changes: Iterable[KernelChange]) -> list[KernelChange]:
    totals: dict[object, KernelChange] = {}
    for change in changes:
        key = change.kernel, change.count > 0, change.load_time, change.host_reason, change.target
        totals.setdefault(key, replace(change, count=0)).count += change.count
    return list(totals.values())
