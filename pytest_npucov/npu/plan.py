"""Which kernels to build next, by the simulated time that each would save."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_npucov.graph.kernel import Graph, Kernel, input_dtypes, leaves
from pytest_npucov.npu.cost.analytical import AnalyticalModel
from pytest_npucov.npu.cost.protocol import CostModel
from pytest_npucov.npu.coverage import Coverage
from pytest_npucov.npu.placement import Placed, place
from pytest_npucov.npu.simulate import Simulation, Timed, count_partitions, time_kernels
from pytest_npucov.npu.target.kernel_rules import KernelRule
from pytest_npucov.npu.target.loading import Target

_MARGIN = 2


@dataclass(frozen=True)
class PlanStep:
    """A kernel to build, and the model once it and all the steps before it are done."""

    kind: str
    dtypes: tuple[str, ...]
    reason: str
    """Why the costliest of them is on the host before this step."""
    kernels: int
    """Executions that move to the NPU, of composites that it completes too."""
    saved_ms: float
    """Transfers included. Negative for a step that only pays together with later ones."""
    latency_ms: float
    percent: float | None
    partitions: int
    transfer_bytes: int


class _Missing(NamedTuple):
    kind: str
    dtypes: tuple[str, ...]


class _State(NamedTuple):
    target: Target
    placed: Sequence[Placed]
    timed: Sequence[Timed]
    cycles: int


def plan(
    simulation: Simulation, steps: int = 10, progress: Callable[[int, int], None] | None = None
) -> list[PlanStep]:
    """Return the steps, each the best after those before it, up to the lowest latency."""
    graph, model = simulation.graph, AnalyticalModel(simulation.target, simulation.state)
    state = _State(simulation.target, simulation.placed, simulation.kernels, simulation.cycles)
    cycles_per_ms = simulation.state.mhz * 1e3
    found: list[PlanStep] = []
    totals = [state.cycles]
    while len(found) < steps and (reasons := _missing(state.timed)):
        missing, after = _best(sorted(reasons), state, graph, model)
        moved = zip(state.timed, after.timed, strict=True)
        found.append(
            PlanStep(
                *missing,
                reason=reasons[missing],
                kernels=sum(
                    new.placed.kernel.trips
                    for old, new in moved
                    if new.placed.on_npu and not old.placed.on_npu
                ),
                saved_ms=(state.cycles - after.cycles) / cycles_per_ms,
                latency_ms=after.cycles / cycles_per_ms,
                percent=Coverage(after.placed).percent,
                partitions=count_partitions(after.timed),
                transfer_bytes=sum(timed.transfer_bytes for timed in after.timed),
            )
        )
        state = after
        totals.append(state.cycles)
        if progress:
            progress(len(found), steps)
    return found[: totals.index(min(totals))]


def _key(kernel: Kernel) -> _Missing:
    return _Missing(kernel.work.kind, tuple(sorted(input_dtypes(kernel))))


def _missing(timed: Sequence[Timed]) -> dict[_Missing, str]:
    """Return what could be built. A kernel that only shares a dispatch with those needs nothing."""
    on_host = (t.placed for t in sorted(timed, key=lambda t: t.cycles) if not t.placed.on_npu)
    return {_key(p.kernel): p.reason for p in on_host if p.basis != "rules" or not p.supported}


def _lowered(missing: _Missing, on_host: Collection[Kernel]) -> dict[Kernel, Placed]:
    """Return the placements once the compiler moves these kernels, each with its dispatch."""
    moved = {part.dispatch or k for k in on_host if _key(k) == missing for part in leaves([k])}
    return {k: Placed(k, True, "", True) for k in on_host if (k.dispatch or k) in moved}


def _best(
    candidates: Sequence[_Missing], state: _State, graph: Graph, model: CostModel
) -> tuple[_Missing, _State]:
    compiled = any(entry.basis != "rules" for entry in state.placed)
    on_host = {t.placed.kernel: t.cycles for t in state.timed if not t.placed.on_npu}
    unsettled = [entry.kernel for entry in state.placed if entry.strays or not entry.on_npu]
    options = []
    for missing in candidates:
        target = replace(state.target, rules=(*state.target.rules, KernelRule(*missing)))
        if compiled:  # what is merely supported stays where the compiler left it
            placed = _lowered(missing, on_host)
        else:
            placed = {entry.kernel: entry for entry in place(unsettled, target)}
        at_stake = sum(on_host.get(kernel, 0) for kernel, entry in placed.items() if entry.on_npu)
        options.append((at_stake, missing, target, placed))
    tried: list[tuple[_Missing, _State]] = []
    for at_stake, missing, target, placed in sorted(options, key=lambda option: -option[0]):
        # Simulating is slow, and moving kernels saves little more than the time they take now.
        if any(state.cycles - after.cycles > _MARGIN * at_stake for _, after in tried):
            break
        whole = [placed.get(entry.kernel, entry) for entry in state.placed]
        timed = time_kernels(graph, whole, target, model)
        tried.append((missing, _State(target, whole, timed, sum(t.cycles for t in timed))))
    return min(tried, key=lambda attempt: attempt[1].cycles)
