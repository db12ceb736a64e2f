"""A measured profile: what one typical iteration of a trace spent its time on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.events import Event, ProfileReport

Flow = Literal["pytorch", "onnxruntime", "tensorrt"]
Attribution = Literal["self", "top-level"]

ATTRIBUTIONS: tuple[Attribution, ...] = ("self", "top-level")
CPU_PROVIDER = "CPUExecutionProvider"
HOST_DEVICES = ("cpu", CPU_PROVIDER)


class CallOrigin(NamedTuple):
    """An op with its operands and its place: the calls of one site do the same thing."""

    name: str
    kind: str
    device: str
    fused: bool = False
    layer: str = ""
    work: Work | None = None
    """What a call computes, when the trace has the shapes to tell."""
    part_of: Work | None = None
    """The GEMM of an enclosing op, which has the FLOPs, when this op only carries it out."""


class Stint(NamedTuple):
    """The calls of one site in the median iteration."""

    site: CallOrigin
    group: str
    calls: int
    time_us: float

    def event(self, start_us: float = 0.0, calls: int = 1) -> Event:
        site = self.site
        work = site.part_of or site.work
        gemm = work if work and work.gemms else None
        return Event(
            name=site.name,
            start_us=start_us,
            duration_us=self.time_us * calls / self.calls,
            ops=None if gemm is None else 0 if site.part_of else gemm.gemm_flops * calls,
            kind=site.kind,
            group=self.group,
            layer=site.layer,
            device=site.device,
            shape=gemm.shape if gemm else "",
        )


@dataclass(frozen=True)
class MeasuredOp:
    """All the calls of one op. Medians and spreads are over the iterations after warm-up."""

    name: str
    group: str
    fused: bool
    count: int
    """Calls in an iteration."""
    devices: Mapping[str, int]
    """Calls in an iteration, by device or execution provider."""
    self_us: float
    """Summed over the whole trace, warm-up included. By top-level op, with the ops inside."""
    median_us: float
    """The time of all its calls in an iteration."""
    spread_us: float | None
    """The interquartile range of that time; None unless the file has several iterations."""


@dataclass(frozen=True)
class MeasuredProfile:
    """One trace. Shares are of the time in ops, between 0 and 1."""

    source: str
    flow: Flow
    attribution: Attribution
    clock: Literal["host", "device"]
    """Whose time the ops have: the CPU's, or that of the kernels that they launched."""
    step: str
    """The event that marks an iteration; "" if the trace has none."""
    iterations: int
    """How many the medians are taken over."""
    warmup: int
    """How many came before those and are left out."""
    latency_ms: float
    """The median length of an iteration."""
    latency_spread_ms: float | None
    unattributed_ms: float | None
    """The median time in an iteration in which no op ran; None if the file cannot tell."""
    outside_ms: float
    """The time of ops that ran in no iteration, over the whole trace."""
    ops: Mapping[str, MeasuredOp] = field(repr=False)
    """By name, the longest first."""
    notes: tuple[str, ...]
    """What a reader of the figures should know."""
    stints: tuple[Stint, ...] = field(repr=False, compare=False)
    """`events` in brief, for this package's own use."""
    _order: Sequence[int] = field(repr=False)

    @cached_property
    def events(self) -> tuple[Event, ...]:
        """Return the calls of the median iteration, end to end. An op's sum to its median."""
        events, clock_us = [], 0.0
        for index in self._order:
            events.append(self.stints[index].event(clock_us))
            clock_us += events[-1].duration_us
        return tuple(events)

    def report(self) -> ProfileReport:
        """Return the totals over `events`."""
        return _report(self.stints)

    def by_group(self) -> dict[str, ProfileReport]:
        """Return a report for each group, the longest first."""
        return self._report_by(lambda stint: stint.group)

    def by_device(self) -> dict[str, ProfileReport]:
        """Return a report for each device or execution provider, the longest first."""
        return self._report_by(lambda stint: stint.site.device)

    def by_gemm_shape(self) -> dict[str, ProfileReport]:
        """Return a report for each GEMM shape that the trace records, the longest first."""
        reports = self._report_by(lambda s: s.event().shape if s.group == GEMM else "")
        return {shape: report for shape, report in reports.items() if shape}

    @property
    def group_shares(self) -> dict[str, float]:
        return _shares(self.by_group())

    @property
    def gemm_share(self) -> float:
        return self.group_shares.get(GEMM, 0.0)

    @property
    def provider_shares(self) -> dict[str, float]:
        """Return the shares by execution provider or, outside ONNX Runtime, by device."""
        return _shares(self.by_device())

    @property
    def cpu_fallback_share(self) -> float | None:
        """Return the share on ONNX Runtime's CPU provider, or None for other profilers."""
        return self.provider_shares.get(CPU_PROVIDER, 0.0) if self.flow == "onnxruntime" else None

    def _report_by(self, key: Callable[[Stint], str]) -> dict[str, ProfileReport]:
        members: dict[str, list[Stint]] = {}
        for stint in self.stints:
            members.setdefault(key(stint), []).append(stint)
        reports = {name: _report(stints) for name, stints in members.items()}
        return dict(sorted(reports.items(), key=lambda item: (-item[1].total_time_us, item[0])))


def _report(stints: Sequence[Stint]) -> ProfileReport:
    # One event for each stint, since an iteration can have millions of calls.
    report = ProfileReport.of(stint.event(calls=stint.calls) for stint in stints)
    return replace(report, event_count=sum(stint.calls for stint in stints))


def _shares(reports: Mapping[str, ProfileReport]) -> dict[str, float]:
    total_us = sum(report.total_time_us for report in reports.values())
    return {name: report.total_time_us / total_us for name, report in reports.items()}
