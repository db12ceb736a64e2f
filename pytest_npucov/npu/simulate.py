"""One call of a model on a target, in cycles."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_npucov.graph.kernel import Graph, Kernel
from pytest_npucov.npu.cost.analytical import Bound, Cost, Costs
from pytest_npucov.npu.dataflow import Dataflow
from pytest_npucov.npu.placement import Placed, place
from pytest_npucov.npu.target.hardware import PowerState
from pytest_npucov.npu.target.loading import Target

COST_MODEL_VERSION = 1
"""Raised whenever the same graph and target would give other cycles."""


@dataclass(frozen=True, slots=True)
class Timed:
    """A kernel's share of one call: all its trips, and the transfers that it causes."""

    placed: Placed
    cycles: int
    bound: Bound
    peak_cycles: int
    """What its arithmetic would take at the NPU's peak rate; 0 on the host."""
    dram_bytes: int
    transfer_cycles: int
    transfer_bytes: int
    fused: bool
    """It runs as the tail of its producer."""
    partition: int | None
    """Which NPU partition it is in, from 0; None on the host."""

    @property
    def utilisation(self) -> float:
        return self.peak_cycles / self.cycles if self.cycles else 0.0


@dataclass(frozen=True, eq=False)
class Simulation:
    """Kernels run one after another, so the parts sum to the total."""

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
    peak_memory_bytes: int
    """Of the NPU's DRAM, weights included."""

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
    """`placed` saves placing the graph's kernels again."""
    costs = Costs(target, target.state(power_state))
    placed = place(graph.kernels, target) if placed is None else placed
    per_call = [entry for entry in placed if not entry.kernel.load_time]
    flow = Dataflow(per_call, graph.outputs, target.vector.fuse)
    kernels = _time(per_call, flow, costs)
    return Simulation(
        graph=graph,
        target=target,
        state=costs.state,
        placed=tuple(placed),
        kernels=tuple(kernels),
        uncosted=tuple(entry.kernel for entry in per_call if entry.kernel.uncosted),
        cycles=sum(timed.cycles for timed in kernels),
        partitions=len({timed.partition for timed in kernels} - {None}),
        transfer_bytes=sum(timed.transfer_bytes for timed in kernels),
        peak_memory_bytes=flow.peak_bytes(),
    )


def time_kernels(graph: Graph, placed: Sequence[Placed], costs: Costs) -> list[Timed]:
    """Only the times, for trying many placements of one graph with one cost model."""
    per_call = [entry for entry in placed if not entry.kernel.load_time]
    return _time(per_call, Dataflow(per_call, graph.outputs, costs.target.vector.fuse), costs)


def _time(placed: Sequence[Placed], flow: Dataflow, costs: Costs) -> list[Timed]:
    link_cycles, link_bytes = [0] * len(placed), [0] * len(placed)
    for unit_index, size, times in flow.crossings:
        link_cycles[flow.owner[unit_index]] += costs.transfer_cycles(size) * times
        link_bytes[flow.owner[unit_index]] += size * times
    timed: list[Timed] = []
    columns = (flow.units, flow.owner, flow.on_npu, flow.spared_bytes, flow.fused, flow.stage)
    previous = -1
    for unit, owner, on_npu, spared, fused, stage in zip(*columns, strict=True):
        entry = placed[owner]
        if unit.uncosted or (entry.kernel is not unit and entry.kernel.uncosted):
            continue
        cost = costs.npu(unit, spared, fused) if on_npu else costs.host(unit)
        if owner == previous:
            timed[-1] = _with_part(timed[-1], cost, unit.trips, stage)
            continue
        previous, trips, link = owner, unit.trips, link_cycles[owner]
        cycles = cost.cycles * trips
        timed.append(
            Timed(
                entry,
                cycles + link,
                "transfer" if link > cycles else cost.bound,
                cost.peak_cycles * trips,
                cost.dram_bytes * trips,
                link,
                link_bytes[owner],
                fused,
                stage // 2 if on_npu else None,
            )
        )
    return timed


def _with_part(whole: Timed, cost: Cost, trips: int, stage: int) -> Timed:
    """A composite that runs as its parts, with one more of them."""
    cycles = cost.cycles * trips
    return Timed(
        whole.placed,
        whole.cycles + cycles,
        cost.bound if cycles > whole.cycles else whole.bound,
        whole.peak_cycles + cost.peak_cycles * trips,
        whole.dram_bytes + cost.dram_bytes * trips,
        whole.transfer_cycles,
        whole.transfer_bytes,
        whole.fused,
        stage // 2,
    )
