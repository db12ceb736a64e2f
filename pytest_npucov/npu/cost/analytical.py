"""The analytical cost model, which works out the cycles of each distinct launch once."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_npucov.graph.work import REDUCING_STEPS
from pytest_npucov.npu.cost.host import host_load, host_us
from pytest_npucov.npu.cost.loads import Load, Loads, Task
from pytest_npucov.npu.cost.passes.model import PassModel
from pytest_npucov.npu.cost.problems import problems_of, width_of
from pytest_npucov.npu.cost.protocol import Bound, Cost
from pytest_npucov.npu.cost.tiling import Problem, Tiler, divide_up
from pytest_npucov.npu.cost.vector import VectorUnit
from pytest_npucov.npu.launches import Launch
from pytest_npucov.npu.target.hardware import PowerState, exact
from pytest_npucov.npu.target.loading import Target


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
        self._vector = VectorUnit(target)
        self._loads = Loads(target)
        self._passes = PassModel(target, state) if target.runs_in_passes else None
        self._costs: dict[Load, Sequence[Cost]] = {}
        self._runs: dict[Problem, _Run] = {}

    def launch_costs(self, launch: Launch) -> Sequence[Cost]:
        if self._passes and launch.on_npu and (in_passes := self._passes.launch_costs(launch)):
            return in_passes
        load = self._loads.of(launch)
        costs = self._costs.get(load)
        if costs is None:
            costs = self._costs[load] = self._on_npu(load) if load.on_npu else self._on_host(load)
        return costs

    def transfer_cycles(self, size_bytes: int) -> int:
        link = self.target.link
        return self._cycles(link.latency_us + size_bytes / link.gb_per_s / 1e3)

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
            times.append(own + task.dram_bytes / host.gb_per_s / 1e3)
        overhead = 0 if all(task.work.is_free for task in load.tasks) else host.overhead_us
        cycles = self._cycles(round(overhead + math.fsum(times), 9))
        weights = [self._cycles(time) for time in times]
        return [Cost(share, "host") for share in _share_out(cycles, weights, load.tasks)]

    def _on_npu(self, load: Load) -> list[Cost]:
        """Cost a launch as a whole, then share that out by each kernel's arithmetic and bytes."""
        tasks, tiler = load.tasks, self._tiler
        scalar = [[n * task.repeats for n in self._vector.split(task)] for task in tasks]
        peaks = [vector for vector, _ in scalar]
        traffic = [task.dram_bytes + self._wasted_bytes(task) for task in tasks]
        vector, once_bytes = sum(peaks), sum(traffic)
        busy = list(peaks)
        runs = []
        for index, problem in self._problems(tasks, once_bytes, vector):
            run, repeats = self._tile(problem), tasks[index].repeats
            runs.append(_Run(*(figure * repeats for figure in run)))
            peaks[index] += tiler.peak_cycles(problem) * repeats
            busy[index] += (run.compute_cycles - problem.vector_cycles) * repeats
            traffic[index] += (run.dram_bytes - problem.once_bytes) * repeats
        runs = runs or [self._stream(load, vector, once_bytes)]
        cycles, compute, memory, _ = map(sum, zip(*runs, strict=True))
        # The output stage, the weights' own memory and the scratchpad work beside all that.
        output = max(stage for _, stage in scalar)
        feeds = [self._feed_cycles(task) for task in tasks]
        weights, kept = map(sum, zip(*feeds, strict=True))
        latency = self.target.weights.latency_cycles if weights else 0
        if not self.target.dma.overlap:
            cycles = max(cycles, output) + weights + latency + kept
        elif self.target.dma.prefetch:
            cycles = max(cycles, output, weights + latency, kept)
        else:
            cycles = max(cycles, output, weights, kept) + latency
        cycles += 0 if load.is_command else self.target.launch_cycles
        is_compute = max(compute, output) >= max(memory, weights, kept)
        bound: Bound = "compute" if is_compute else "memory"
        sizes = [
            own + divide_up(size, tiler.dram_rate) + feed[0]
            for own, size, feed in zip(busy, traffic, feeds, strict=True)
        ]
        rows = zip(_share_out(cycles, sizes, tasks), peaks, traffic, tasks, strict=True)
        return [
            Cost(share, bound, min(peak, share), size + task.weight_bytes)
            for share, peak, size, task in rows
        ]

    def _feed_cycles(self, task: Task) -> tuple[int, int]:
        """Return the time for a task's weights in their own memory, and for its data on chip."""
        rate = exact(self.target.weights.bytes_per_cycle or 1) if task.weight_bytes else 1
        kept = divide_up(task.kept_bytes, self._tiler.on_chip_rate)
        return divide_up(task.weight_bytes, rate), kept

    def _wasted_bytes(self, task: Task) -> int:
        """Return what a task takes from DRAM beyond reading and writing each tensor once."""
        work, memory = task.work, self.target.memory
        if work.gemms or work.reduced * width_of(work.dtype) <= 8 * memory.on_chip_bytes:
            return 0
        # A row that does not fit on chip is read again after each reduction.
        passes = sum(step.op in REDUCING_STEPS for step in work.formula[:-1])
        return passes * max(work.read_bytes, default=0) * task.repeats

    def _problems(
        self, tasks: Sequence[Task], once_bytes: int, vector: int
    ) -> list[tuple[int, Problem]]:
        """Return each GEMM with the position of its task, bearing a part of the launch's traffic
        and scalar work. The parts go by its operands, so the order of ops does not matter."""
        found = [
            (index, problem, max(sum(problem.pass_bytes), 1))
            for index, task in enumerate(tasks)
            for problem in problems_of(task.work, task.products, self.target)
        ]
        whole = sum(size * tasks[index].repeats for index, _, size in found)
        return [
            (n, replace(p, once_bytes=once_bytes * s // whole, vector_cycles=vector * s // whole))
            for n, p, s in found
        ]

    def _tile(self, problem: Problem) -> _Run:
        if problem not in self._runs:
            found, row = self._tiler.best(problem)
            columns = (found.cycles, found.compute_cycles, found.memory_cycles, found.dram_bytes)
            self._runs[problem] = _Run(*(int(column[row]) for column in columns))
        return self._runs[problem]

    def _stream(self, load: Load, vector: int, dram_bytes: int) -> _Run:
        """Return the time of a launch without a GEMM, which passes through the vector unit once."""
        dma = self.target.dma
        waits = 1 if dma.prefetch and dma.overlap else max(load.streams, 1)
        setup = waits * dma.setup_cycles if dram_bytes else 0
        dram = divide_up(dram_bytes, self._tiler.dram_rate) + setup
        on_chip = 0 if load.is_command else divide_up(dram_bytes, self._tiler.on_chip_rate)
        cycles = max(vector, dram, on_chip) if dma.overlap else vector + dram + on_chip
        return _Run(cycles, vector, max(dram, on_chip), dram_bytes)


def _share_out(total: int, weights: Sequence[int], tasks: Sequence[Task]) -> list[int]:
    """Split `total` in proportion to `weights`. The heaviest costed task takes the remainder."""
    if len(weights) == 1:
        return [total]
    whole = sum(weights) or 1
    shares = [total * weight // whole for weight in weights]
    heaviest = max(range(len(weights)), key=lambda n: (tasks[n].repeats > 0, weights[n]))
    shares[heaviest] += total - sum(shares)
    return shares
