"""Profile events and their totals, the same for simulated and for measured time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

TRANSFER = "transfer"
"""The kind and the group of the events in which data crosses between host and NPU."""


@dataclass(frozen=True, slots=True)
class Event:
    """A stretch of time spent on one thing. `ops` and `watts` are None when unknown."""

    name: str
    start_us: float
    duration_us: float
    ops: int | None = None
    watts: float | None = None
    kind: str = ""
    group: str = "other"
    layer: str = ""
    device: str = ""
    shape: str = ""

    @property
    def gops(self) -> float | None:
        return _gops(self.ops, self.duration_us)

    @property
    def gops_per_watt(self) -> float | None:
        gops = self.gops
        return gops / self.watts if gops is not None and self.watts else None


@dataclass(frozen=True, slots=True)
class ProfileReport:
    """Totals over events. A total is None if any event leaves it unknown."""

    event_count: int
    total_time_us: float
    total_ops: int | None
    peak_watts: float | None
    energy_mj: float | None

    @classmethod
    def of(cls, events: Iterable[Event]) -> "ProfileReport":
        events = list(events)
        counted = all(event.ops is not None for event in events)
        metered = all(event.watts is not None for event in events)
        microjoules = sum((event.watts or 0.0) * event.duration_us for event in events)
        return cls(
            event_count=len(events),
            total_time_us=sum((event.duration_us for event in events), 0.0),
            total_ops=sum(event.ops or 0 for event in events) if counted else None,
            peak_watts=max((e.watts or 0.0 for e in events), default=0.0) if metered else None,
            energy_mj=microjoules / 1e3 if metered else None,
        )

    @property
    def latency_ms(self) -> float:
        return self.total_time_us / 1e3

    @property
    def gops(self) -> float | None:
        """Average throughput; 0 when no time passed."""
        return _gops(self.total_ops, self.total_time_us)

    @property
    def gops_per_watt(self) -> float | None:
        if self.total_ops is None or not self.energy_mj:
            return None
        return self.total_ops / self.energy_mj / 1e6


class Profiler:
    """Records events and reports on them."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._events = list(events)

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(self._events)

    def record(self, event: Event) -> None:
        self._events.append(event)

    def clear(self) -> None:
        self._events.clear()

    def report(self) -> ProfileReport:
        return ProfileReport.of(self._events)

    def report_by(self, key: Callable[[Event], str]) -> dict[str, ProfileReport]:
        """Return a report for each value of `key`, the longest first."""
        members: dict[str, list[Event]] = {}
        for event in self._events:
            members.setdefault(key(event), []).append(event)
        reports = {name: ProfileReport.of(events) for name, events in members.items()}
        return dict(sorted(reports.items(), key=lambda item: (-item[1].total_time_us, item[0])))


def _gops(ops: int | None, microseconds: float) -> float | None:
    if ops is None:
        return None
    return ops / microseconds / 1e3 if microseconds else 0.0


@dataclass(frozen=True, slots=True)
class Throughput:
    """The simulated figures of one thing, as a benchmark records them."""

    name: str
    cycles: int
    latency_ms: float
    ops: int
    watts: float
    """The average."""
    utilisation: float
    """The share of the time that its arithmetic would take at the NPU's peak rate."""

    @property
    def energy_mj(self) -> float:
        return self.watts * self.latency_ms

    @property
    def gops(self) -> float:
        return self.ops / self.latency_ms / 1e6 if self.latency_ms else 0.0

    @property
    def gops_per_watt(self) -> float:
        return self.gops / self.watts if self.watts else 0.0
