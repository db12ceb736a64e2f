"""A simulation as time, energy and throughput: for a model, a layer, a kind or one kernel."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Generic, Self, TypeVar

from pytest_npucov.graph.kernel import Graph, Kernel
from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.graph.table import KernelTable, Partial
from pytest_npucov.layers.selection import layers_within
from pytest_npucov.npu.checked import Unchecked, unchecked_kernels
from pytest_npucov.npu.coverage import LEAVE_OUT, Uncosted, share
from pytest_npucov.npu.decoding import NAME_THE_ENTRIES, Decoding, decoding_of
from pytest_npucov.npu.events import TRANSFER, Event, Profiler, ProfileReport, Throughput
from pytest_npucov.npu.expansions import Expansion, expansions_of
from pytest_npucov.npu.simulate import Simulation, Timed, simulate
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.npu.timeline import timeline_json
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import write_text

Traces = TypeVar("Traces")

_NO_TIME = "Give the sizes or describe the op; an unknown time is not zero."


class Profile(Generic[Traces]):
    """The simulated profile of one call, or of a part of it."""

    def __init__(
        self, simulation: Simulation, measured: Traces | None = None, partial: Partial = "allow"
    ) -> None:
        self.simulation = simulation
        self.measured = measured
        """What was measured on real hardware, for the whole model."""
        self._partial = partial
        self._patterns: tuple[str, ...] = ()
        self._layers: set[str] | None = None

    def __repr__(self) -> str:
        left_out = f", {len(self.uncosted)} uncosted left out" if self.uncosted else ""
        if self.unchecked:
            left_out += ", partly outside what the target was checked on"
        where = f"{self.simulation.target.name} at {self.power_state}"
        latency_ms = self._sum("", self.kernels).latency_ms
        return f"<Profile {latency_ms:.4g} ms simulated on {where}{left_out}>"

    @cached_property
    def kernels(self) -> tuple[Timed, ...]:
        """Each costed kernel with its cycles, bound and utilisation, in program order."""
        return tuple(t for t in self.simulation.kernels if self._holds(t.placed.kernel))

    @property
    def uncosted(self) -> list[Uncosted]:
        """The kernels that no figure here includes."""
        return [
            Uncosted.of(entry)
            for entry in self.simulation.placed
            if entry.kernel.uncosted and not entry.kernel.load_time
            if self._holds(entry.kernel)
        ]

    @property
    def unchecked(self) -> list[Unchecked]:
        """The kernels outside the range that the target was checked on, the longest first."""
        return unchecked_kernels(replace(self.simulation, kernels=self.kernels))

    @property
    def power_state(self) -> str:
        return self.simulation.state.name

    @cached_property
    def throughput(self) -> Throughput:
        self._check_total()
        return self._sum(" ".join(self._patterns) or "model", self.kernels)

    @property
    def cycles(self) -> int:
        return self.throughput.cycles

    @property
    def latency_ms(self) -> float:
        return self.throughput.latency_ms

    @property
    def energy_mj(self) -> float:
        return self.throughput.energy_mj

    @property
    def gops(self) -> float:
        return self.throughput.gops

    @property
    def gops_per_watt(self) -> float:
        return self.throughput.gops_per_watt

    @property
    def utilisation(self) -> float:
        """From 0 to 1: the share of the time that the NPU's arithmetic needs at its peak rate."""
        return self.throughput.utilisation

    @property
    def peak_memory_bytes(self) -> int:
        """Return the whole model's peak, also in a layer's profile, since they share the memory."""
        remedy = "Give input_shapes or a rule for the op, or set allow_uncosted = true."
        KernelTable(self.simulation.uncosted).checked(self._partial, "npu_profile", remedy)
        return self.simulation.peak_memory_bytes

    @property
    def peak_activation_bytes(self) -> int:
        """Return the part of `peak_memory_bytes` that is neither weights nor state."""
        return self.peak_memory_bytes - self.simulation.resident_bytes

    @property
    def decoding(self) -> Decoding:
        """Return a language model's speed, cache and bounds. They are the whole model's."""
        found = decoding_of(self.simulation)
        if found is None:
            raise NpucovError("npu_profile", "has no prefill or decode step", NAME_THE_ENTRIES)
        KernelTable(self.simulation.uncosted).checked(self._partial, "npu_profile", LEAVE_OUT)
        return found

    @property
    def expansions(self) -> list[Expansion]:
        """Return the quantised weights of the whole model that the compiler writes out wider."""
        KernelTable(self.simulation.uncosted).checked(self._partial, "npu_profile", LEAVE_OUT)
        return expansions_of(self.simulation)

    @property
    def fusion(self) -> str:
        """Return `compiler` if the launches are the dump's dispatches, and else `assumed`."""
        return self.simulation.fusion

    @property
    def gemm_percent(self) -> float | None:
        """The GEMM group's share of the time, which transfers are not part of."""
        gemms = (t for t in self.kernels if t.placed.kernel.work.group == GEMM)
        return share(sum(t.cycles - t.transfer_cycles for t in gemms), self.cycles)

    @cached_property
    def events(self) -> tuple[Event, ...]:
        """Return an event for each kernel with all its trips, and one for its transfers."""
        mhz, events, clock = self.simulation.state.mhz, [], 0
        npu_watts, host_watts = self.simulation.state.watts, self.simulation.target.host.watts
        for timed in self.simulation.kernels:
            kernel, on_npu = timed.placed.kernel, timed.placed.on_npu
            start, clock = clock, clock + timed.cycles
            if not self._holds(kernel):
                continue
            work, link = kernel.work, timed.transfer_cycles
            name = _name(kernel)
            if link:
                where = (TRANSFER, TRANSFER, kernel.layer, "link")
                label = f"{timed.transfer_bytes} bytes for {name}"
                events.append(Event(label, start / mhz, link / mhz, 0, host_watts, *where))
            own = timed.cycles - link
            on_its_side = timed.npu_cycles == (own if on_npu else 0)
            watts = npu_watts if on_npu else host_watts
            if not on_its_side:  # a composite whose dispatches are on both sides
                watts = host_watts + (npu_watts - host_watts) * timed.npu_cycles / own
            events.append(
                Event(
                    name,
                    (start + link) / mhz,
                    own / mhz,
                    KernelTable([kernel]).flops,
                    watts,
                    work.kind,
                    work.group,
                    kernel.layer,
                    "npu" if on_npu else "host",
                    work.shape,
                )
            )
        return tuple(events)

    def report(self) -> ProfileReport:
        self._check_total()
        return ProfileReport.of(self.events)

    def by_layer(self) -> dict[str, ProfileReport]:
        """Each module's own time, without its children's, the longest first."""
        return self._by(lambda event: event.layer)

    def by_kind(self) -> dict[str, ProfileReport]:
        return self._by(lambda event: event.kind)

    def by_group(self) -> dict[str, ProfileReport]:
        """Return the time of GEMMs, of each other group of kernels, and of transfers."""
        return self._by(lambda event: event.group)

    def cycles_by_bound(self) -> dict[str, int]:
        """The cycles of the kernels that compute, memory, the host or transfers hold back."""
        self._check_total()
        totals = dict.fromkeys(("compute", "memory", "host", "transfer"), 0)
        for timed in self.kernels:
            totals[timed.bound] += timed.cycles
        return totals

    def cycles_by_source(self) -> dict[str, int]:
        """Return the cycles from the target's `table`, its `python` model and the `analytical` one.

        A source that the target lacks is left out. The host and transfers are always analytical.
        """
        self._check_total()
        totals: dict[str, int] = dict.fromkeys(self.simulation.target.own_costs.sources, 0)
        for timed in self.kernels:
            totals[timed.source] += timed.npu_cycles
            totals["analytical"] += timed.cycles - timed.npu_cycles
        return totals

    def heaviest(self, count: int) -> list[Throughput]:
        """The distinct kernels that take the most time, each with all its instances."""
        alike: dict[str, list[Timed]] = {}
        for timed in self.kernels:
            alike.setdefault(_name(timed.placed.kernel), []).append(timed)
        totals = (self._sum(name, members) for name, members in alike.items())
        return sorted(totals, key=lambda total: (-total.cycles, total.name))[:count]

    def throughput_of(self, timed: Timed) -> Throughput:
        """Return the figures of one of `kernels`, as it runs in the model."""
        return self._sum(_name(timed.placed.kernel), [timed])

    def within(self, pattern: str) -> Self:
        """The part in the modules that a path or glob names, and below them."""
        kernels = (entry.kernel for entry in self.simulation.placed)
        layers = (k.layer for k in kernels if not k.load_time and self._holds(k))
        part = self._copy()
        part._layers, part._patterns = layers_within(pattern, layers), (*self._patterns, pattern)
        if not part.kernels:
            why = part.uncosted[0].reason
            raise NpucovError(f"within({pattern!r})", f"has only uncosted kernels: {why}", _NO_TIME)
        return part

    def at(self, power_state: str) -> Self:
        """Return the profile of the same kernels in another of the target's power states."""
        old, other = self.simulation, self._copy()
        other.simulation = simulate(old.graph, old.target, power_state, old.placed)
        return other

    def write_timeline(self, path: str | Path) -> None:
        """Write the events as a Chrome trace, which ui.perfetto.dev opens."""
        title = f"simulated on {self.simulation.target.name} at {self.power_state}"
        left_out = f", {len(self.uncosted)} uncosted kernels left out" if self.uncosted else ""
        if self.unchecked:
            left_out += ", partly outside what the target was checked on"
        write_text(Path(path), timeline_json(self.events, title + left_out))

    def _check_total(self) -> None:
        unknown = KernelTable(self.simulation.uncosted).where(self._holds)
        unknown.checked(self._partial, "npu_profile", LEAVE_OUT)

    def _holds(self, kernel: Kernel) -> bool:
        return self._layers is None or kernel.layer in self._layers

    def _copy(self) -> Self:
        other = copy.copy(self)
        for cached in ("kernels", "throughput", "events"):
            other.__dict__.pop(cached, None)
        return other

    def _by(self, key: Callable[[Event], str]) -> dict[str, ProfileReport]:
        self._check_total()
        return Profiler(self.events).report_by(key)

    def _sum(self, name: str, kernels: Sequence[Timed]) -> Throughput:
        cycles, peak_cycles = sum(t.cycles for t in kernels), sum(t.peak_cycles for t in kernels)
        npu_cycles = sum(timed.npu_cycles for timed in kernels)
        ops = KernelTable(timed.placed.kernel for timed in kernels).flops
        if not cycles:
            return Throughput(name, 0, 0.0, ops, 0.0, 0.0)
        state, host = self.simulation.state, self.simulation.target.host
        watts = (npu_cycles * state.watts + (cycles - npu_cycles) * host.watts) / cycles
        return Throughput(name, cycles, cycles / state.mhz / 1e3, ops, watts, peak_cycles / cycles)


def kernel_throughput(kernel: Kernel, target: Target, power_state: str | None = None) -> Throughput:
    """Simulate one trip of a kernel alone, from DRAM to DRAM, wherever the target puts it."""
    if why := kernel.uncosted:
        raise NpucovError(f"{kernel.op} on line {kernel.line}", f"is uncosted: {why}", _NO_TIME)
    graph = Graph([_once(kernel)], outputs=list(kernel.outputs))
    profile: Profile[None] = Profile(simulate(graph, target, power_state))
    return profile.throughput_of(profile.kernels[0])


def _once(kernel: Kernel) -> Kernel:
    """Return the kernel as one trip outside any dispatch. Its load-time parts stay so."""
    parts = tuple(p if p.load_time and not kernel.load_time else _once(p) for p in kernel.parts)
    return replace(kernel, trips=1, load_time=False, parts=parts, dispatch=None, device="")


def _name(kernel: Kernel) -> str:
    return f"{kernel.work.kind} {kernel.work.dtype} {kernel.work.shape}"
