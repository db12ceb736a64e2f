"""The cycles of a launch that runs as passes, where memory is read and written in bursts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_npucov.graph.work import Work
from pytest_npucov.npu.cost.loads import Task
from pytest_npucov.npu.cost.passes import blocks
from pytest_npucov.npu.cost.passes.blocks import Block
from pytest_npucov.npu.cost.passes.jobs import Job, MemoryName, Place, constants_memory, job_of
from pytest_npucov.npu.cost.passes.lowering import Image, Pass
from pytest_npucov.npu.cost.problems import efficiency_of, round_up, width_of
from pytest_npucov.npu.cost.protocol import Bound, Cost
from pytest_npucov.npu.cost.vector import VectorUnit
from pytest_npucov.npu.launches import Launch
from pytest_npucov.npu.target.hardware import PowerState, by_name
from pytest_npucov.npu.target.loading import Target


class _Memory(NamedTuple):
    bytes_per_cycle: float
    burst_bytes: int | None
    latency_cycles: int


@dataclass
class _Traffic:
    """What one repeat of a pass asks of the memories."""

    cycles: dict[str, float] = field(default_factory=dict)
    """For each stream of transfers. The streams run beside each other."""
    wait_cycles: float = 0
    """For the first block to arrive and the last to leave, which nothing overlaps."""
    off_chip_bytes: float = 0


class PassModel:
    """Costs launches on a target that has `[passes]`, in one power state."""

    def __init__(self, target: Target, state: PowerState) -> None:
        self._target = target
        self._vector = VectorUnit(target)
        self._costs: dict[Job, Sequence[Cost]] = {}
        self._blocks: dict[Pass, Block] = {}
        memory, weights = target.memory, target.weights
        dram_rate = float(target.dram_bytes_per_cycle(state))
        self._memories: dict[MemoryName, _Memory] = {
            "dram": _Memory(dram_rate, memory.dram_burst_bytes, target.dma.setup_cycles),
            "on_chip": _Memory(
                memory.on_chip_bytes_per_cycle,
                memory.on_chip_burst_bytes,
                memory.on_chip_latency_cycles,
            ),
            "weights": _Memory(
                weights.bytes_per_cycle or 1, weights.burst_bytes, weights.latency_cycles
            ),
        }

    def launch_costs(self, launch: Launch) -> Sequence[Cost] | None:
        """Return a cost for each of the launch's kernels, or None if it does not run in passes."""
        job = job_of(launch, self._target)
        if job is None:
            return None
        if job not in self._costs:
            self._costs[job] = self._of_job(job)
        return self._costs[job]

    def _of_job(self, job: Job) -> list[Cost]:
        target, work = self._target, job.works[job.main]
        vector, stage = self._scalar_cycles(job)
        bits = width_of(job.works[-1].outputs[0].dtype)
        cycles = compute_bound = off_chip_bytes = 0.0
        for lowered in job.passes:
            each = lowered._replace(result=lowered.result._replace(bits=bits))
            if each not in self._blocks:
                self._blocks[each] = blocks.choose_block(each, target)
            block = self._blocks[each]
            share = 1 / (len(job.passes) * each.repeats)
            traffic = self._traffic(each, block, job, share)
            busy = self._arithmetic(each, block, job) + sum(vector) * share
            busy = max(busy, stage * share) + traffic.wait_cycles
            moving = traffic.cycles.values()
            longest = max(busy, *moving) if target.dma.overlap else busy + sum(moving)
            cycles += (target.launch_cycles + longest) * each.repeats
            off_chip_bytes += traffic.off_chip_bytes * each.repeats
            if busy >= max(moving):
                compute_bound += (target.launch_cycles + longest) * each.repeats
        bound: Bound = "compute" if 2 * compute_bound >= cycles else "memory"
        costs = [Cost(own, bound, own) for own in vector]
        own = max(math.ceil(round(cycles, 6)) - sum(vector), 0) + vector[job.main]
        peak = min(self._peak_cycles(work), own)
        costs[job.main] = Cost(own, bound, peak, math.ceil(round(off_chip_bytes, 6)))
        return costs

    def _scalar_cycles(self, job: Job) -> tuple[list[int], int]:
        """Return each kernel's time on the vector unit, and the time in the output stage."""
        vector, stage = [0] * len(job.works), 0
        for index, work in enumerate(job.works):
            if index != job.main or work.gemms:
                task = Task(work, 1, stage="prelude" if index < job.main else "tail")
                vector[index], passing = self._vector.split(task)
                stage = max(stage, passing)
        return vector, stage

    def _peak_cycles(self, work: Work) -> int:
        matrix = self._target.matrix
        if not work.gemms:
            return self._vector.cycles(work)
        peak = by_name(matrix.rate, work.dtype) * float(matrix.macs_per_cycle)
        return math.ceil(work.gemm_flops / 2 / peak)

    def _arithmetic(self, each: Pass, block: Block, job: Job) -> float:
        target, work = self._target, job.works[job.main]
        if each.engine != "vector":
            rate = by_name(target.matrix.rate, work.dtype) * float(efficiency_of(work, target))
            return blocks.array_time(each, block, target) / rate
        # It also works on the channels that fill up a brick, in which a softmax keeps its sums.
        brick = target.passes.brick_channels if work.kind == "softmax" else job.result.brick
        channels = each.result.channels
        return self._vector.cycles(work) * round_up(channels, brick or 1) / channels

    def _traffic(self, each: Pass, block: Block, job: Job, share: float) -> _Traffic:
        """Return the traffic of one repeat, which is `share` of the whole kernel."""
        target, traffic = self._target, _Traffic()
        sources: Sequence[Place | None] = job.sources
        if each.engine != "vector":
            sources = [job.between if each.operand is None else job.sources[each.operand]]
        for place in filter(None, sources):
            waste = self._waste(place, each.source, block.source, is_write=False)
            size = blocks.fetched_bytes(each, block, place.brick, target)
            self._move(traffic, place.memory, waste * size)
            self._wait(traffic, place.memory, waste * _first(block.source, each.source).bytes)
        result, last = each.result, _first(block.result, each.result)
        place = job.between if each.is_preparatory else job.result
        waste = self._waste(place, result, block.result, is_write=True)
        stored = result._replace(channels=round_up(result.channels, place.brick or 1))
        self._move(traffic, place.memory, waste * stored.bytes)
        self._wait(traffic, place.memory, waste * last.bytes)
        self._move(traffic, "dram", job.other_bytes * share)
        if each.weights:
            self._move_weights(traffic, each, block, job)
        if each.engine == "vector":
            traffic.wait_cycles = 0  # its blocks follow those of the pass before without a gap
        elif speed := target.output_stage.elements_per_cycle:
            traffic.wait_cycles += last.elements / speed
        return traffic

    def _move_weights(self, traffic: _Traffic, each: Pass, block: Block, job: Job) -> None:
        """Add the weights, biases and scales, which each repeat fetches and each block reads."""
        target, memory = self._target, constants_memory(self._target)
        # Each group of a convolution has weights of its own, and a batch may share them.
        groups = job.weight_count / each.weights
        size = job.constant_bytes * target.weights.compression / max(groups, 1)
        slots = blocks.depth_of(each, target) * round_up(each.result.channels, target.matrix.cols)
        doublings = math.log2(max(slots / each.weights, 1))
        size += each.weights * doublings * target.weights.gap_bits / 8
        # The weights of a repeat are fetched during the one before, in a stream of their own.
        stream = "ahead" if each.repeats > 1 else memory
        self._move(traffic, memory, size, stream)
        traffic.cycles[stream] += self._memories[memory].latency_cycles
        if (readings := blocks.blocks_across(each, block)) > 1:
            self._move(traffic, "on_chip", size * (1 + readings))

    def _waste(self, place: Place, image: Image, block: Image, *, is_write: bool) -> float:
        """Return how many bytes a memory moves for each one that a block needs, since whatever
        does not lie together with the rest takes a burst of its own."""
        widest_write = self._target.passes.brick_channels
        if place.brick:
            together = place.brick * block.width
        elif is_write and widest_write and block.channels > widest_write:
            together = widest_write
        elif block.channels == image.channels and image.bits == 8:  # pixels of bytes run together
            together = block.channels * block.width
        else:
            together = block.channels
        burst_bits = 8 * (self._memories[place.memory].burst_bytes or 0)
        return max(burst_bits / (together * image.bits), 1)

    def _move(self, traffic: _Traffic, memory: MemoryName, size: float, stream: str = "") -> None:
        cycles, stream = size / self._memories[memory].bytes_per_cycle, stream or memory
        traffic.cycles[stream] = traffic.cycles.get(stream, 0) + cycles
        if memory != "on_chip":
            traffic.off_chip_bytes += size

    def _wait(self, traffic: _Traffic, memory: MemoryName, size: float) -> None:
        rate, _, latency = self._memories[memory]
        traffic.wait_cycles += latency + size / rate


def _first(block: Image, image: Image) -> Image:
    """Return the part of an image that its first block covers."""
    return Image(*map(min, block, image))
