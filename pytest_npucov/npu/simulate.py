"""One call of a model on a target, in cycles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pytest_npucov.graph.kernel import Graph, Kernel
from pytest_npucov.npu.cost.analytical import AnalyticalModel
from pytest_npucov.npu.cost.protocol import Bound, CostModel
from pytest_npucov.npu.dataflow import crossings, partitions
from pytest_npucov.npu.launches import Launch, form_launches
from pytest_npucov.npu.layouts import lay_out
from pytest_npucov.npu.memory import Lifetimes, keep_as_compiled, keep_on_chip
from pytest_npucov.npu.placement import Placed, place
from pytest_npucov.npu.target.hardware import PowerState
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.npu.target.own_costs import OwnCosts, Source

COST_MODEL_VERSION = 3
"""Raised whenever the same graph and target would give other cycles."""


@dataclass(slots=True)
class Timed:
    """A kernel's share of one call: all its trips, and the transfers that it causes."""

    placed: Placed
    cycles: int = 0
    bound: Bound = "compute"
    peak_cycles: int = 0
    """What its arithmetic would take at the NPU's peak rate; 0 on the host."""
    dram_bytes: int = 0
    transfer_cycles: int = 0
    transfer_bytes: int = 0
    fused: bool = False
    """It runs in a launch that another kernel begins."""
    partition: int | None = None
    """Which NPU partition it is in, from 0; None on the host."""
    npu_cycles: int = 0
    """The part of `cycles` in which the NPU works. A composite may run on both sides."""
    source: Source = "analytical"
    """Where `npu_cycles` come from."""

    @property
    def utilisation(self) -> float:
        return self.peak_cycles / self.cycles if self.cycles else 0.0


@dataclass(frozen=True, eq=False)
class Simulation:
    """One call. Launches run one after another, so the kernels' shares sum to the total."""

    graph: Graph = field(repr=False)
    target: Target
    state: PowerState
    placed: tuple[Placed, ...] = field(repr=False)
    """Every kernel of the graph."""
    kernels: tuple[Timed, ...] = field(repr=False)
    """The costed per-call kernels, in program order."""
    uncosted: tuple[Kernel, ...] = field(repr=False)
    """The per-call kernels that are left out. With any, `cycles` is only a lower bound."""
    cycles: int
    partitions: int
    """The fewest separate stays on the NPU that the dependencies allow."""
    transfer_bytes: int
    launches: int
    """In one call, on either side. Commands are not counted."""
    resident_bytes: int
    """The weights and the state that the NPU uses."""
    peak_activation_bytes: int
    """The most that inputs, results and the values between launches take at once."""
    schedule: Sequence[Launch] = field(repr=False)
    """The launches, in the order in which they run."""
    cost_model: CostModel = field(repr=False)

    @property
    def fusion(self) -> Literal["compiler", "assumed"]:
        """Return whether the launches are the dump's own dispatches, or this module's guess."""
        return "compiler" if self.graph.is_dispatched else "assumed"

    @property
    def peak_memory_bytes(self) -> int:
        return self.resident_bytes + self.peak_activation_bytes

    @property
    def latency_ms(self) -> float:
        return self.cycles / self.state.mhz / 1e3

    @property
    def device_memory_bytes(self) -> int:
        return self.target.memory.dram_bytes

    @property
    def fits_in_memory(self) -> bool:
        return self.peak_memory_bytes <= self.device_memory_bytes


def simulate(
    graph: Graph,
    target: Target,
    power_state: str | None = None,
    placed: Sequence[Placed] | None = None,
) -> Simulation:
    """Return one simulated call. Without `placed`, the kernels are placed as by default."""
    state = target.state(power_state)
    placed = place(graph.kernels, target) if placed is None else placed
    per_call = [entry for entry in placed if not entry.kernel.load_time]
    launches, owners = _launches(per_call, graph, target)
    lifetimes = Lifetimes(launches, graph)
    model = AnalyticalModel(target, state)
    kernels = _time(per_call, graph, launches, owners, model)
    _use_own_costs(kernels, target.own_costs)
    return Simulation(
        graph=graph,
        target=target,
        state=state,
        placed=tuple(placed),
        kernels=tuple(kernels),
        uncosted=tuple(entry.kernel for entry in per_call if entry.kernel.uncosted),
        cycles=sum(timed.cycles for timed in kernels),
        partitions=count_partitions(kernels),
        transfer_bytes=sum(timed.transfer_bytes for timed in kernels),
        launches=sum(launch.trips for launch in launches if not launch.is_command),
        resident_bytes=lifetimes.resident_bytes(target.weights.compression),
        peak_activation_bytes=lifetimes.peak_activation_bytes,
        schedule=launches,
        cost_model=model,
    )


def time_kernels(
    graph: Graph, placed: Sequence[Placed], target: Target, model: CostModel
) -> list[Timed]:
    """Return only the times, for trying many placements of one graph with one cost model."""
    per_call = [entry for entry in placed if not entry.kernel.load_time]
    kernels = _time(per_call, graph, *_launches(per_call, graph, target), model)
    _use_own_costs(kernels, target.own_costs)
    return kernels


def count_partitions(kernels: Iterable[Timed]) -> int:
    return len({timed.partition for timed in kernels} - {None})


def _launches(
    placed: Sequence[Placed], graph: Graph, target: Target
) -> tuple[list[Launch], dict[Kernel, int]]:
    launches, owners = form_launches(placed, graph, target)
    homes = lay_out(launches, graph, target) if target.runs_in_passes else {}
    if graph.memories:
        keep_as_compiled(launches, graph)
    elif target.memory.keep_activations != "none":
        keep_on_chip(launches, graph, target.memory, homes)
    return launches, owners


def _use_own_costs(kernels: Iterable[Timed], costs: OwnCosts) -> None:
    """Replace the NPU's share of each kernel for which the target has cycles of its own."""
    for timed in kernels if costs.table or costs.hook else ():
        kernel = timed.placed.kernel
        if timed.placed.on_npu and (found := costs.cycles(kernel)):
            cycles, timed.source = found[0] * kernel.trips, found[1]
            timed.cycles += cycles - timed.npu_cycles
            timed.npu_cycles, timed.peak_cycles = cycles, min(timed.peak_cycles, cycles)


def _time(
    placed: Sequence[Placed],
    graph: Graph,
    launches: Sequence[Launch],
    owners: dict[Kernel, int],
    model: CostModel,
) -> list[Timed]:
    """Cost each launch, and add its kernels' shares to the placed kernels that they belong to."""
    timed = [Timed(entry) for entry in placed]
    longest = [-1] * len(placed)
    for launch, partition in zip(launches, partitions(launches), strict=True):
        trips, kernels = launch.trips, launch.kernels
        for kernel, cost in zip(kernels, model.launch_costs(launch), strict=True):
            owner, cycles = owners[kernel], cost.cycles * trips
            launch.cycles += cost.cycles
            whole = timed[owner]
            whole.cycles += cycles
            whole.peak_cycles += cost.peak_cycles * trips
            whole.dram_bytes += cost.dram_bytes * trips
            if partition is not None:
                whole.npu_cycles += cycles
                whole.partition = max(whole.partition or 0, partition)
            if cycles > longest[owner]:
                longest[owner], whole.bound = cycles, cost.bound
                whole.fused = owner != owners[kernels[0]]
    chosen = all(entry.basis == "devices" for entry in placed)
    # Once the compiler has allocated memory, it has also written every transfer that it needs.
    infer = not chosen or graph.transient_bytes is None
    for payer, size, times in crossings(launches, graph.transfers if chosen else (), infer=infer):
        whole, cycles = timed[owners[payer]], model.transfer_cycles(size) * times
        whole.cycles += cycles
        whole.transfer_cycles += cycles
        whole.transfer_bytes += size * times
        if 2 * whole.transfer_cycles > whole.cycles:
            whole.bound = "transfer"
    return [whole for whole in timed if not whole.placed.kernel.uncosted]
