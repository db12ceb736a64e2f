"""Which kernels to build next, by the simulated time that each would save."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_npucov.graph.kernel import Kernel, input_dtypes, leaves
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


@dataclass(frozen=True)
class SharedStep:
    """A kernel to build for several models."""

    kind: str
    dtypes: tuple[str, ...]
    reason: str
    saved_percent: float
    """The mean over all the models of the share of today's latency that it saves."""
    models: dict[str, PlanStep]
    """What it does to each model in which some kernel moves."""


class _State(NamedTuple):
    """One model, once some steps are done."""

    today: Simulation
    model: CostModel
    target: Target
    placed: Sequence[Placed]
    timed: Sequence[Timed]
    cycles: int


class _Option(NamedTuple):
    """What one more kernel would move in one model, before that is simulated."""

    target: Target
    placed: dict[Kernel, Placed]
    cycles_at_stake: int


_States = dict[str, _State]
_Progress = Callable[[int, int], None] | None


def plan(simulation: Simulation, steps: int = 10, progress: _Progress = None) -> list[PlanStep]:
    """Return the steps, each the best after those before it, up to the lowest latency."""
    return [after[""] for _, after in _steps({"": simulation}, steps, progress)]


def shared_plan(
    simulations: Mapping[str, Simulation], steps: int = 10, progress: _Progress = None
) -> list[SharedStep]:
    """Return the steps for several models on one target.

    A step is worth the share of each model's time that it saves, so that a large model does not
    drown the small ones.
    """
    found = []
    for share, after in _steps(simulations, steps, progress):
        helped = {name: step for name, step in after.items() if step.kernels}
        first = next(iter(after.values()))
        percent = 100 * share / len(simulations)
        found.append(SharedStep(first.kind, first.dtypes, first.reason, percent, helped))
    return found


def _steps(
    simulations: Mapping[str, Simulation], most: int, progress: _Progress
) -> list[tuple[float, dict[str, PlanStep]]]:
    """Return the sum of the shares that each step saves, and what it does to each model."""
    states = {
        name: _State(s, AnalyticalModel(s.target, s.state), s.target, s.placed, s.kernels, s.cycles)
        for name, s in simulations.items()
    }
    found: list[tuple[float, dict[str, PlanStep]]] = []
    totals = [_cost(states)]
    while len(found) < most:
        reasons = {k: v for state in states.values() for k, v in _missing(state.timed).items()}
        if not reasons:
            break
        missing, after = _best(sorted(reasons), states)
        done = {n: _step(missing, reasons[missing], states[n], after[n]) for n in states}
        states = after
        totals.append(_cost(states))
        found.append((totals[-2] - totals[-1], done))
        if progress:
            progress(len(found), most)
    return found[: totals.index(min(totals))]


def _cost(states: _States) -> float:
    return sum(_share(state.cycles, state) for state in states.values())


def _share(cycles: int, state: _State) -> float:
    return cycles / max(state.today.cycles, 1)


def _step(missing: _Missing, reason: str, before: _State, after: _State) -> PlanStep:
    cycles_per_ms = before.today.state.mhz * 1e3
    moved = zip(before.timed, after.timed, strict=True)
    return PlanStep(
        *missing,
        reason=reason,
        kernels=sum(
            new.placed.kernel.trips
            for old, new in moved
            if new.placed.on_npu and not old.placed.on_npu
        ),
        saved_ms=(before.cycles - after.cycles) / cycles_per_ms,
        latency_ms=after.cycles / cycles_per_ms,
        percent=Coverage(after.placed).percent,
        partitions=count_partitions(after.timed),
        transfer_bytes=sum(timed.transfer_bytes for timed in after.timed),
    )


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


def _best(candidates: Sequence[_Missing], states: _States) -> tuple[_Missing, _States]:
    by_model = {name: _options(candidates, state) for name, state in states.items()}
    at_stake = {
        missing: sum(_share(by_model[n][missing].cycles_at_stake, states[n]) for n in states)
        for missing in candidates
    }
    tried: list[tuple[_Missing, _States]] = []
    for missing in sorted(candidates, key=lambda missing: -at_stake[missing]):
        # Simulating is slow, and moving kernels saves little more than the time they take now.
        if any(_cost(states) - _cost(after) > _MARGIN * at_stake[missing] for _, after in tried):
            break
        tried.append((missing, {n: _taken(by_model[n][missing], states[n]) for n in states}))
    return min(tried, key=lambda attempt: _cost(attempt[1]))


def _options(candidates: Sequence[_Missing], state: _State) -> dict[_Missing, _Option]:
    compiled = any(entry.basis != "rules" for entry in state.placed)
    on_host = {t.placed.kernel: t.cycles for t in state.timed if not t.placed.on_npu}
    unsettled = [entry.kernel for entry in state.placed if entry.strays or not entry.on_npu]
    options = {}
    for missing in candidates:
        target = replace(state.target, rules=(*state.target.rules, KernelRule(*missing)))
        if compiled:  # what is merely supported stays where the compiler left it
            placed = _lowered(missing, on_host)
        else:
            placed = {entry.kernel: entry for entry in place(unsettled, target)}
        at_stake = sum(on_host.get(kernel, 0) for kernel, entry in placed.items() if entry.on_npu)
        options[missing] = _Option(target, placed, at_stake)
    return options


def _taken(option: _Option, state: _State) -> _State:
    whole = [option.placed.get(entry.kernel, entry) for entry in state.placed]
    if whole == list(state.placed):
        return state._replace(target=option.target)
    timed = time_kernels(state.today.graph, whole, option.target, state.model)
    cycles = sum(each.cycles for each in timed)
    return state._replace(target=option.target, placed=whole, timed=timed, cycles=cycles)
