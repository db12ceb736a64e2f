"""The analytical cost model, which works out the cycles of each distinct launch once."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from pytest_npucov.graph.work import FREE_STEPS, REDUCING_STEPS, TRANSCENDENTAL_STEPS, Work
from pytest_npucov.npu.cost.host import host_load, host_us
from pytest_npucov.npu.cost.loads import Load, Task, load_of
from pytest_npucov.npu.cost.problems import problems_of, width_of
from pytest_npucov.npu.cost.protocol import Bound, Cost
from pytest_npucov.npu.cost.tiling import Problem, Tiler, divide_up
from pytest_npucov.npu.launches import Launch
from pytest_npucov.npu.target.hardware import OTHER, PowerState, exact
from pytest_npucov.npu.target.loading import Target

# These steps only move data, which is counted as traffic.
_NO_VECTOR_WORK = FREE_STEPS | {"move", "load", "bitcast"}


class _Run(NamedTuple):
    """The time of a GEMM, or of a launch without one, and the parts that it is made of."""

    cycles: int
    compute_cycles: int
    memory_cycles: int
    dram_bytes: int


class AnalyticalModel:
    """The cost model that follows from a target's hardware figures, in one power state."""

    def __init__(self, target: Target, state: PowerState) -> None:
        self.target = target
        self.state = state
        self._tiler = Tiler(target, state)
        self._step_cycles = {name: exact(cost) for name, cost in target.vector.cycles.items()}
        self._costs: dict[Load, Sequence[Cost]] = {}
        self._runs: dict[Problem, _Run] = {}
        self._vector_cycles: dict[Work, int] = {}

    def launch_costs(self, launch: Launch) -> Sequence[Cost]:
        load = load_of(launch)
        costs = self._costs.get(load)
        if costs is None:
            costs = self._costs[load] = self._on_npu(load) if load.on_npu else self._on_host(load)
        return costs

    def transfer_cycles(self, size_bytes: int) -> int:
        link = self.target.link
        return self._cycles(link.latency_us + size_bytes / link.gb_per_s / 1e3)

    def vector_cycles(self, work: Work) -> int:
        """Return the cycles that the vector unit takes for the formula of a work."""
        if work.is_free:
            return 0
        if work not in self._vector_cycles:
            vector, cycles = self.target.vector, self._step_cycles
            runs: dict[str, int] = {}
            for step in work.formula:
                if step.op not in _NO_VECTOR_WORK:
                    runs[step.op] = runs.get(step.op, 0) + step.runs
            lanes_each = divide_up(width_of(work.dtype), vector.lane_bits)
            total = Fraction()
            for op, count in runs.items():
                family = "transcendental" if op in TRANSCENDENTAL_STEPS else OTHER
                each = cycles.get(op) or cycles.get(family) or cycles[OTHER]
                total += each * divide_up(count * lanes_each, vector.lanes)
            self._vector_cycles[work] = math.ceil(total)
        return self._vector_cycles[work]

    def _cycles(self, microseconds: float) -> int:
        return math.ceil(microseconds * self.state.mhz)

    def _on_host(self, load: Load) -> list[Cost]:
        host, times = self.target.host, []
        for task in load.tasks:
            dtype = task.products[0].work.dtype if task.products else None
            asked = replace(host_load(task.work, dtype), bytes=0)
            if task.work.is_free or (len(load.tasks) > 1 and task.work.group == "memory"):
                asked = replace(asked, elements=0)  # the others' loads and stores do the moving
            own = (host_us(asked, host) - host.overhead_us) * task.repeats
            times.append(own + task.traffic_bytes / host.gb_per_s / 1e3)
        overhead = 0 if all(task.work.is_free for task in load.tasks) else host.overhead_us
        cycles = self._cycles(round(overhead + math.fsum(times), 9))
        weights = [self._cycles(time) for time in times]
        return [Cost(share, "host") for share in _share_out(cycles, weights, load.tasks)]

    def _on_npu(self, load: Load) -> list[Cost]:
        """Cost a launch as a whole, then share that out by each kernel's arithmetic and bytes."""
        tasks = load.tasks
        peaks = [self.vector_cycles(task.work) * task.repeats for task in tasks]
        traffic = [task.traffic_bytes + self._rereads(task) for task in tasks]
        vector, once_bytes = sum(peaks), sum(traffic)
        busy = list(peaks)
        runs = []
        for index, problem in _carrying(tasks, once_bytes, vector):
            run, repeats = self._tile(problem), tasks[index].repeats
            runs.append(run._replace(cycles=run.cycles * repeats))
            peaks[index] += self._tiler.peak_cycles(problem) * repeats
            busy[index] += (run.compute_cycles - problem.vector_cycles) * repeats
            traffic[index] += (run.dram_bytes - problem.once_bytes) * repeats
        runs = runs or [self._stream(load, vector, once_bytes)]
        longest = max(runs)
        bound: Bound = "compute" if longest.compute_cycles >= longest.memory_cycles else "memory"
        cycles = sum(run.cycles for run in runs)
        cycles += 0 if load.is_command else self.target.launch_cycles
        rate = self._tiler.dram_rate
        weights = [own + divide_up(size, rate) for own, size in zip(busy, traffic, strict=True)]
        rows = zip(_share_out(cycles, weights, tasks), peaks, traffic, strict=True)
        return [Cost(share, bound, min(peak, share), size) for share, peak, size in rows]

    def _rereads(self, task: Task) -> int:
        """Return the bytes read again after each reduction, for a row that does not fit on chip."""
        work = task.work
        row_bits = work.reduced * width_of(work.dtype)
        if work.gemms or row_bits <= 8 * self.target.memory.on_chip_bytes:
            return 0
        passes = sum(step.op in REDUCING_STEPS for step in work.formula[:-1])
        return passes * max(work.read_bytes, default=0) * task.repeats

    def _tile(self, problem: Problem) -> _Run:
        if problem not in self._runs:
            found, row = self._tiler.best(problem)
            columns = (found.cycles, found.compute_cycles, found.memory_cycles, found.dram_bytes)
            self._runs[problem] = _Run(*(int(column[row]) for column in columns))
        return self._runs[problem]

    def _stream(self, load: Load, vector: int, dram_bytes: int) -> _Run:
        """Return the time of a launch without a GEMM, which passes through the vector unit once."""
        dma = self.target.dma
        setup = max(load.streams, 1) * dma.setup_cycles if dram_bytes else 0
        dram = divide_up(dram_bytes, self._tiler.dram_rate) + setup
        on_chip = 0 if load.is_command else divide_up(dram_bytes, self._tiler.on_chip_rate)
        cycles = max(vector, dram, on_chip) if dma.overlap else vector + dram + on_chip
        return _Run(cycles, vector, max(dram, on_chip), dram_bytes)


def _carrying(tasks: Sequence[Task], once_bytes: int, vector: int) -> list[tuple[int, Problem]]:
    """Return each GEMM with the position of its task, bearing its part of the launch's traffic and
    scalar work. The parts go by the size of the operands, so the order of ops does not matter."""
    found = [
        (index, problem)
        for index, task in enumerate(tasks)
        for problem in problems_of(task.products, task.work.kind)
    ]
    sizes = [max(sum(problem.pass_bytes), 1) for _, problem in found]
    whole = sum(size * tasks[index].repeats for size, (index, _) in zip(sizes, found, strict=True))
    parts = [(once_bytes * size // whole, vector * size // whole) for size in sizes]
    return [
        (index, replace(problem, once_bytes=traffic, vector_cycles=cycles))
        for (index, problem), (traffic, cycles) in zip(found, parts, strict=True)
    ]


def _share_out(total: int, weights: Sequence[int], tasks: Sequence[Task]) -> list[int]:
    """Split `total` in proportion to `weights`. The heaviest costed task takes the remainder."""
    if len(weights) == 1:
        return [total]
    whole = sum(weights) or 1
    shares = [total * weight // whole for weight in weights]
    heaviest = max(range(len(weights)), key=lambda n: (tasks[n].repeats > 0, weights[n]))
    shares[heaviest] += total - sum(shares)
    return shares
