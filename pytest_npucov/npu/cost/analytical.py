"""The analytical cost model, which works out the cycles of each distinct kernel once."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from pytest_npucov.graph.kernel import Kernel, gemm_parts
from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.graph.work import FREE_STEPS, REDUCING_STEPS, TRANSCENDENTAL_STEPS, Gemm, Work
from pytest_npucov.npu.cost.host import host_load, host_us
from pytest_npucov.npu.cost.tiling import Problem, Tiler, divide_up
from pytest_npucov.npu.target.hardware import OTHER, PowerState, exact
from pytest_npucov.npu.target.loading import Target

Bound = Literal["compute", "memory", "host", "transfer"]

# These steps only move data, which is counted as traffic.
_NO_VECTOR_WORK = FREE_STEPS | {"move", "load", "bitcast"}
_USUAL_BITS = 32


@dataclass(frozen=True, slots=True)
class Cost:
    """The cost of one trip of a kernel, in cycles of the NPU's clock."""

    cycles: int
    bound: Bound
    peak_cycles: int = 0
    """What the NPU's arithmetic would take at its peak rate."""
    dram_bytes: int = 0


class Costs:
    """The cost model for one target in one power state."""

    def __init__(self, target: Target, state: PowerState) -> None:
        self.target = target
        self.state = state
        self._tiler = Tiler(target, state)
        self._step_cycles = {name: exact(cost) for name, cost in target.vector.cycles.items()}
        self._on_npu: dict[object, Cost] = {}
        self._on_host: dict[Work, Cost] = {}
        self._problems: dict[Problem, Cost] = {}

    def npu(self, kernel: Kernel, spared_bytes: int = 0, fused: bool = False) -> Cost:
        """Return the cost on the NPU, less `spared_bytes` of traffic and, if fused, the launch."""
        key = (kernel.work, spared_bytes, fused)
        cost = self._on_npu.get(key)
        if cost is None:
            cost = self._run(kernel, max(kernel.work.bytes - spared_bytes, 0))
            if not fused and kernel.work.kind != "dma":
                cost = replace(cost, cycles=cost.cycles + self.target.launch_cycles)
            self._on_npu[key] = cost
        return cost

    def host(self, kernel: Kernel) -> Cost:
        cost = self._on_host.get(kernel.work)
        if cost is None:
            dtype = next((work.dtype for work in gemm_parts(kernel)), None)
            microseconds = host_us(host_load(kernel.work, dtype), self.target.host)
            cost = self._on_host[kernel.work] = Cost(self._cycles(microseconds), "host")
        return cost

    def transfer_cycles(self, size_bytes: int) -> int:
        """Return the cycles that one transfer between the host and the NPU takes."""
        link = self.target.link
        return self._cycles(link.latency_us + size_bytes / link.gb_per_s / 1e3)

    def vector_cycles(self, work: Work) -> int:
        vector, cycles = self.target.vector, self._step_cycles
        runs: dict[str, int] = {}
        for step in work.formula:
            if step.op not in _NO_VECTOR_WORK:
                runs[step.op] = runs.get(step.op, 0) + step.runs
        lanes_each = divide_up(_bits(work.dtype), vector.lane_bits)
        total = Fraction()
        for op, count in runs.items():
            family = "transcendental" if op in TRANSCENDENTAL_STEPS else OTHER
            each = cycles.get(op) or cycles.get(family) or cycles[OTHER]
            total += each * divide_up(count * lanes_each, vector.lanes)
        return math.ceil(total)

    def problems(self, kernel: Kernel, once_bytes: int) -> list[Problem]:
        """Return a kernel's GEMMs. The first also bears its scalar work and its traffic."""
        problems = [problem for work in gemm_parts(kernel) for problem in _problems_of(work)]
        if kernel.work.kind.endswith("attention") and len(problems) == 2:
            scores, mixing = problems
            if scores.gemm.batch * scores.gemm.m * scores.gemm.n * mixing.gemm.n == mixing.macs:
                passes = (scores.pass_bytes[0], scores.pass_bytes[1] + mixing.pass_bytes[1])
                problems = [replace(scores, pass_bytes=passes, value_width=mixing.gemm.n)]
        problems = [problem for problem in problems if problem.macs]
        vector = self.vector_cycles(kernel.work)
        carrier = [replace(p, once_bytes=once_bytes, vector_cycles=vector) for p in problems[:1]]
        return carrier + problems[1:]

    def _cycles(self, microseconds: float) -> int:
        return math.ceil(microseconds * self.state.mhz)

    def _run(self, kernel: Kernel, once_bytes: int) -> Cost:
        problems = self.problems(kernel, once_bytes) if kernel.work.gemms else []
        if not problems:
            return self._stream(kernel.work, once_bytes)
        costs = [self._tile(problem) for problem in problems]
        return Cost(
            sum(cost.cycles for cost in costs),
            max(costs, key=lambda cost: cost.cycles).bound,
            sum(cost.peak_cycles for cost in costs),
            sum(cost.dram_bytes for cost in costs),
        )

    def _tile(self, problem: Problem) -> Cost:
        if problem not in self._problems:
            estimates, row = self._tiler.best(problem)
            is_compute = estimates.compute_cycles[row] >= estimates.memory_cycles[row]
            self._problems[problem] = Cost(
                int(estimates.cycles[row]),
                "compute" if is_compute else "memory",
                self._tiler.peak_cycles(problem) + problem.vector_cycles,
                int(estimates.dram_bytes[row]),
            )
        return self._problems[problem]

    def _stream(self, work: Work, dram_bytes: int) -> Cost:
        """Return the cost of work without a GEMM, which passes through the vector unit once."""
        target, vector = self.target, self.vector_cycles(work)
        if work.reduced * _bits(work.dtype) > 8 * target.memory.on_chip_bytes:
            # A row that does not fit is read again for whatever follows each reduction.
            passes = sum(step.op in REDUCING_STEPS for step in work.formula[:-1])
            dram_bytes += passes * max(work.read_bytes, default=0)
        transfers = max(len(work.inputs) + len(work.outputs), 1) if dram_bytes else 0
        setup = transfers * target.dma.setup_cycles
        dma = divide_up(dram_bytes, self._tiler.dram_rate) + setup
        on_chip = 0 if work.kind == "dma" else divide_up(dram_bytes, self._tiler.on_chip_rate)
        cycles = max(vector, dma, on_chip) if target.dma.overlap else vector + dma + on_chip
        bound: Bound = "compute" if vector >= max(dma, on_chip) else "memory"
        return Cost(cycles, bound, vector, dram_bytes)


def _bits(dtype: str | None) -> int:
    return (dtype and bits_of(dtype)) or _USUAL_BITS


def _problems_of(work: Work) -> list[Problem]:
    """Return a problem for each GEMM. Input n + 1 is the right-hand operand of GEMM n."""
    problems = []
    for position, gemm in enumerate(work.gemms):
        batch, m, n, k = gemm
        tensors = [*work.inputs[:1], *work.inputs[position + 1 : position + 2]]
        if len(tensors) == 2 and not position:
            counts = [tensor.elements or 0 for tensor in tensors]
            if counts[0] == batch * n * k != counts[1]:  # the weights come first
                tensors.reverse()
        bits = [_bits(t.dtype) for t in tensors] if len(tensors) == 2 else [_bits(work.dtype)] * 2
        # A convolution's windows are gathered by the DMA engine, and a shared operand is stored
        # once, so a pass reads the tensor and not the matrix that it stands for.
        elements = [batch * m * k, batch * n * k]
        if len(tensors) == 2:
            elements = [min(e, t.elements or e) for e, t in zip(elements, tensors, strict=True)]
        if len(work.gemms) == 1 and batch > 1 and elements[1] == n * k:
            gemm = Gemm(1, batch * m, n, k)
        passes = (divide_up(elements[0] * bits[0], 8), divide_up(elements[1] * bits[1], 8))
        sum_bits = _bits(work.accumulator)
        problems.append(Problem(gemm, work.dtype, (bits[0], bits[1]), sum_bits, passes, 0))
    return problems
