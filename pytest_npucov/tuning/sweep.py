"""Dispatches: an operation with a schedule. Collections of them are swept and ranked."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from pytest_npucov.graph.tensor import spell_shape
from pytest_npucov.npu.cost.loads import Product
from pytest_npucov.npu.cost.problems import problems_of
from pytest_npucov.npu.cost.protocol import Bound
from pytest_npucov.npu.cost.tiling import Problem, Schedule, Tiler, divide_up
from pytest_npucov.npu.cost.vector import VectorUnit
from pytest_npucov.npu.events import Throughput
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.tuning.operation import Operation


@dataclass(frozen=True)
class TunedDispatch:
    """One way to run one operation."""

    operation: Operation
    schedule: Schedule

    def __post_init__(self) -> None:
        if min(self.schedule) < 1:
            raise NpucovError(self.name, "has a size below 1", "Make each 1 or more.")
        pieces = divide_up(self.operation.gemm.k, self.schedule.tile_k)
        if self.schedule.split_k > pieces:
            cause = f"splits k {self.schedule.split_k} ways, but it has only {pieces} tiles"
            raise NpucovError(self.name, cause, "Use a smaller tile or split.")

    @property
    def name(self) -> str:
        *tile, stages, split_k = self.schedule
        return f"{self.operation.name}_tile{spell_shape(tuple(tile))}_stages{stages}_split{split_k}"

    @property
    def is_fused(self) -> bool:
        """Whether it does more than the GEMM before it stores the result."""
        return bool(self.operation.epilogue)


class DispatchCollection:
    """The schedules of one operation, each once, in the order added."""

    def __init__(self, operation: Operation, dispatches: Iterable[TunedDispatch] = ()) -> None:
        self.operation = operation
        self._dispatches: dict[TunedDispatch, None] = {}
        for dispatch in dispatches:
            self.add(dispatch)

    def __iter__(self) -> Iterator[TunedDispatch]:
        return iter(self._dispatches)

    def __len__(self) -> int:
        return len(self._dispatches)

    def add(self, dispatch: TunedDispatch) -> None:
        if dispatch.operation != self.operation:
            cause = f"does not belong in the collection of {self.operation.name}"
            raise NpucovError(dispatch.name, cause, "Give each operation its own collection.")
        self._dispatches[dispatch] = None

    def matching(self, pattern: str | re.Pattern[str]) -> "DispatchCollection":
        """Return the dispatches whose name contains a match of a regular expression."""
        return DispatchCollection(self.operation, (d for d in self if re.search(pattern, d.name)))


@dataclass(frozen=True)
class Ranked:
    """A dispatch with its simulated cost, from DRAM to DRAM."""

    dispatch: TunedDispatch
    throughput: Throughput
    compute_cycles: int
    """On one array, without stalls."""
    dram_bytes: int
    on_chip_bytes: int
    fits: bool
    """Whether the target has room for its tiles."""
    bound: Bound


def sweep(
    operation: Operation,
    target: Target,
    tiles: Sequence[tuple[int, int, int]] = (),
    stages: Sequence[int] = (),
    splits: Sequence[int] = (),
) -> DispatchCollection:
    """Return a dispatch for each combination of choices, by default those of the cost model.

    Tiles that were not asked for are left out when they do not fit, unless nothing does.
    """
    tiler = Tiler(target, target.state())
    problem = _problem(operation, target)
    tried = [Schedule(*row) for row in tiler.schedules(problem).tolist()]
    _, m, n, k = operation.gemm
    cut = [(min(tile_m, m), min(tile_n, n), min(tile_k, k)) for tile_m, tile_n, tile_k in tiles]
    choices = product(
        cut or dict.fromkeys(schedule[:3] for schedule in tried),
        stages or dict.fromkeys(schedule.stages for schedule in tried),
        splits or dict.fromkeys(schedule.split_k for schedule in tried),
    )
    schedules = [Schedule._make((*tile, stage, split)) for tile, stage, split in choices]
    # If none is possible, the first is kept so that it raises the error which says why.
    schedules = [s for s in schedules if s.split_k <= divide_up(k, s.tile_k)] or schedules[:1]
    if not tiles:
        needs = tiler.estimate(problem, tiler.table(problem, schedules)).on_chip_bytes.tolist()
        room = target.memory.on_chip_bytes
        fitting = [s for s, need in zip(schedules, needs, strict=True) if need <= room]
        schedules = fitting or schedules[:1]
    return DispatchCollection(operation, (TunedDispatch(operation, s) for s in schedules))


def rank(
    collection: DispatchCollection, target: Target, power_state: str | None = None
) -> list[Ranked]:
    """Return the dispatches with their costs, the fastest first and those that do not fit last."""
    state, dispatches = target.state(power_state), list(collection)
    if not dispatches:
        return []
    tiler, problem = Tiler(target, state), _problem(collection.operation, target)
    estimates = tiler.estimate(problem, tiler.table(problem, [d.schedule for d in dispatches]))
    ops = collection.operation.kernel().work.flops
    peak = tiler.peak_cycles(problem) + problem.vector_cycles
    limits = [target.matrix.max_tile.get(axis) for axis in "mnk"]
    ranked = []
    for dispatch, *row in zip(dispatches, *(column.tolist() for column in estimates), strict=True):
        cycles, array, compute, memory, dram_bytes, on_chip_bytes = row
        cycles += target.launch_cycles
        latency_ms = cycles / state.mhz / 1e3
        throughput = Throughput(dispatch.name, cycles, latency_ms, ops, state.watts, peak / cycles)
        fits = on_chip_bytes <= target.memory.on_chip_bytes and all(
            size <= (limit or size) for size, limit in zip(dispatch.schedule, limits, strict=False)
        )
        bound: Bound = "compute" if compute >= memory else "memory"
        ranked.append(Ranked(dispatch, throughput, array, dram_bytes, on_chip_bytes, fits, bound))
    return sorted(
        ranked, key=lambda r: (not r.fits, r.throughput.cycles, r.dram_bytes, r.on_chip_bytes)
    )


def dispatch_throughput(
    dispatch: TunedDispatch, target: Target, power_state: str | None = None
) -> Throughput:
    """Return the simulated figures of one dispatch, which must fit on chip."""
    (ranked,) = rank(DispatchCollection(dispatch.operation, [dispatch]), target, power_state)
    if not ranked.fits:
        raise NpucovError(dispatch.name, f"does not fit on {target.name}", "Use a smaller tile.")
    return ranked.throughput


def _problem(operation: Operation, target: Target) -> Problem:
    work = operation.kernel().work
    (problem,) = problems_of(work, [Product(work)], target)
    vector_cycles = VectorUnit(target).cycles(work)
    return replace(problem, once_bytes=work.bytes, vector_cycles=vector_cycles)
