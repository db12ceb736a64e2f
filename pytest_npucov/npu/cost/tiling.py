"""The cycles of a tiled GEMM or attention, for many schedules at once.

Everything is integer arithmetic, so a result is the same on every machine.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from pytest_npucov.graph.work import Gemm
from pytest_npucov.npu.target.hardware import BLOCK, Matrix, PowerState, by_name, exact
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.support.speed import LateModule

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
else:
    np = LateModule("numpy")  # a cached run needs none, and its threads would rule out a fork

Column: TypeAlias = "NDArray[Any]"
"""One integer for each schedule: int64, or Python's own where that could overflow."""

STAGES = (1, 2, 3)
_DOUBLINGS = 10
_MOST_SPLITS = 16


class Schedule(NamedTuple):
    """How a GEMM is cut up. For attention, m counts queries and n keys."""

    tile_m: int
    tile_n: int
    tile_k: int
    stages: int = 1
    """Buffers for each operand's tiles; with two or more, loading overlaps computing."""
    split_k: int = 1
    """Into how many independent partial sums k is divided."""


@dataclass(frozen=True)
class Problem:
    """A GEMM with everything that its cost depends on."""

    gemm: Gemm
    dtype: str
    operand_bits: tuple[int, int]
    accumulator_bits: int
    pass_bytes: tuple[int, int]
    """What it takes to read each operand once more. For attention, the second is K and V."""
    once_bytes: int
    """The traffic if every tensor moved only once."""
    vector_cycles: int = 0
    value_width: int = 0
    """For attention, the head size of V; the scores then never leave the chip."""
    efficiency: Fraction = Fraction(1)
    least_cycles: int = 0
    """What the arrays take at least, whatever the schedule."""
    is_systolic: bool = True
    """If not, the arrays take just `least_cycles`."""

    @property
    def macs(self) -> int:
        batch, m, n, k = self.gemm
        return batch * m * n * (k + self.value_width)


class ScheduleCosts(NamedTuple):
    """A column for each figure, and a row for each schedule. Launching is not included."""

    cycles: Column
    array_cycles: Column
    """On one array, without stalls."""
    compute_cycles: Column
    """On all arrays, with the vector work."""
    memory_cycles: Column
    dram_bytes: Column
    on_chip_bytes: Column


def divide_up(amount: Any, rate: Any) -> Any:
    """Divide integers or columns and round up. `rate` may be a Fraction."""
    if isinstance(rate, Fraction):
        amount, rate = amount * rate.denominator, rate.numerator
    return -(-amount // rate)


def array_cycles(matrix: Matrix, sizes: tuple[Any, Any, Any], tile: tuple[Any, Any, Any]) -> Any:
    """Return the cycles of a tiled m x n x k product, at one MAC for each cell and cycle."""
    m, n, k = zip(sizes, tile, strict=True)
    rows, cols = matrix.rows, matrix.cols
    # Two axes are laid over the array; the third streams through it, between fill and drain.
    on_rows, on_cols, streamed, fill_and_drain = {
        "ws": (k, n, m, 2 * rows + cols - 2),
        "is": (k, m, n, 2 * rows + cols - 2),
        "os": (m, n, k, rows + cols - 2),
        BLOCK: (k, n, m, 0),
    }[matrix.dataflow]
    folds = _folds(*on_rows, rows) * _folds(*on_cols, cols)
    return folds * (divide_up(*streamed) * fill_and_drain + streamed[0])


def _folds(size: Any, tile: Any, edge: int) -> Any:
    return size // tile * divide_up(tile, edge) + divide_up(size % tile, edge)


class Tiler:
    """Costs schedules on one target in one power state."""

    def __init__(self, target: Target, state: PowerState) -> None:
        self.target = target
        self.dram_rate = target.dram_bytes_per_cycle(state)
        self.on_chip_rate = exact(target.memory.on_chip_bytes_per_cycle)

    def rate(self, problem: Problem) -> Fraction:
        """Return the multiply-accumulates that a busy cell does in a cycle."""
        return exact(by_name(self.target.matrix.rate, problem.dtype)) * problem.efficiency

    def peak_cycles(self, problem: Problem) -> int:
        """Return the cycles that the matrix units would take if no cell were ever idle."""
        rate = self.rate(problem) / problem.efficiency * self.target.matrix.macs_per_cycle
        cycles: int = divide_up(problem.macs, rate)
        return cycles

    def schedules(self, problem: Problem) -> Column:
        """Return the schedules that a kernel chooses from, a row each, the smallest first.

        They do not depend on memory size or bandwidth, so more of either never costs time.
        """
        matrix, (_, m, n, k) = self.target.matrix, problem.gemm
        edge_m = matrix.cols if matrix.dataflow == "is" else matrix.rows
        axes = [
            _tile_sizes(m, edge_m, matrix.max_tile.get("m")),
            _tile_sizes(n, matrix.cols, matrix.max_tile.get("n")),
            [k] if problem.value_width else _tile_sizes(k, matrix.rows, matrix.max_tile.get("k")),
            list(STAGES if self.target.dma.overlap else STAGES[:1]),
            [1] if problem.value_width else _tile_sizes(min(matrix.count, _MOST_SPLITS), 1, None),
        ]
        kind = self._integers(problem)
        grids: tuple[Column, ...] = np.meshgrid(
            *(np.array(axis, dtype=kind) for axis in axes), indexing="ij"
        )
        rows = np.stack([grid.ravel() for grid in grids], axis=1)
        usable: Column = rows[rows[:, 4] <= divide_up(k, rows[:, 2])]
        return usable

    def table(self, problem: Problem, schedules: list[Schedule]) -> Column:
        """Return the given schedules as the rows that `estimate` takes."""
        small = max(max(schedule[3:]) for schedule in schedules) <= _MOST_SPLITS
        rows = [(*map(min, s[:3], problem.gemm[1:]), *s[3:]) for s in schedules]
        return np.array(rows, dtype=self._integers(problem) if small else object)

    def best(self, problem: Problem) -> tuple[ScheduleCosts, int]:
        """Return all estimates, and the row of the fastest that fits or else of the smallest."""
        estimates = self.estimate(problem, self.schedules(problem))
        fits = estimates.on_chip_bytes <= self.target.memory.on_chip_bytes
        fits[0] = True
        rows = np.flatnonzero(fits)
        rows = rows[estimates.cycles[rows] == estimates.cycles[rows].min()]
        return estimates, int(rows[np.argmin(estimates.dram_bytes[rows])])

    def estimate(self, problem: Problem, schedules: Column) -> ScheduleCosts:
        target, (batch, m, n, k) = self.target, problem.gemm
        tile_m, tile_n, tile_k, stages, split = schedules.T
        across_m, across_n = divide_up(m, tile_m), divide_up(n, tile_n)
        across_k = divide_up(k, tile_k)
        a_bits, b_bits = problem.operand_bits
        sum_bits, width = problem.accumulator_bits, problem.value_width
        array = array_cycles(target.matrix, (m, n, k), (tile_m, tile_n, tile_k))
        tile_bits = (
            stages * tile_k * (tile_m * a_bits + tile_n * b_bits) + tile_m * tile_n * sum_bits
        )
        again_a = problem.pass_bytes[0] * (across_n - 1)
        again_b = problem.pass_bytes[1] * (across_m - 1)
        steps = batch * across_m * across_n * across_k
        if width:
            array = array + array_cycles(target.matrix, (m, width, n), (tile_m, width, tile_n))
            tile_bits = tile_bits + width * (stages * tile_n * b_bits + tile_m * sum_bits)
            jobs = batch * across_m
            again = np.where(across_n == 1, 0, again_b)
        else:
            jobs = batch * across_m * across_n * split
            # With k in one piece, the outer loop's operand stays on chip through the inner loop.
            again = np.where(across_k == 1, np.minimum(again_a, again_b), again_a + again_b)
        array = divide_up(array * batch, self.rate(problem))
        partial_sums = np.where(split > 1, split, 0) * (batch * m * n)
        dram_bytes = again + problem.once_bytes + 2 * divide_up(partial_sums * sum_bits, 8)
        # The arrays share the jobs, and the last round may leave some of them idle.
        busiest = divide_up(jobs, target.matrix.count) * divide_up(array, jobs)
        depth = np.minimum(divide_up(across_k, split) * tile_k, k)
        longest = array_cycles(target.matrix, (tile_m, tile_n, depth), (tile_m, tile_n, tile_k))
        busiest = np.maximum(busiest, divide_up(longest, self.rate(problem)))
        if problem.is_systolic:
            busiest = np.maximum(busiest, problem.least_cycles)
        else:
            busiest = np.full_like(busiest, problem.least_cycles)
            array = busiest * target.matrix.count
        compute = busiest + problem.vector_cycles + divide_up(partial_sums, target.vector.lanes)
        # Each further buffer lets one more transfer start while the others are under way.
        overlaps = (stages > 1) & target.dma.overlap
        in_flight = np.where(overlaps, stages - 1, 1)
        setups = divide_up((2 * steps + jobs) * target.dma.setup_cycles, in_flight)
        if target.dma.prefetch:  # only the first transfer waits, and nothing waits for it
            setups = np.where(overlaps, target.dma.setup_cycles, setups)
            setups = np.where(dram_bytes > 0, setups, 0)
        dma = divide_up(dram_bytes, self.dram_rate) + setups
        on_chip = divide_up(dram_bytes, self.on_chip_rate)
        # Overlap hides the shorter of the two, but for the first load or the last product.
        core = np.maximum(compute, on_chip)
        overlapped = np.maximum(core, dma)
        if not target.dma.prefetch:
            overlapped = overlapped + divide_up(np.minimum(core, dma), steps)
        return ScheduleCosts(
            cycles=np.where(overlaps, overlapped, compute + on_chip + dma),
            array_cycles=array,
            compute_cycles=compute,
            memory_cycles=np.maximum(dma, on_chip),
            dram_bytes=dram_bytes,
            on_chip_bytes=np.minimum(jobs, target.matrix.count) * divide_up(tile_bits, 8),
        )

    def _integers(self, problem: Problem) -> type:
        """Return int64 if no intermediate result can overflow it, and else `object`."""
        matrix, rate = self.target.matrix, self.rate(problem)
        _, m, n, _ = problem.gemm
        per_mac = 4 * (matrix.rows + matrix.cols + matrix.count) * rate.denominator
        per_mac += 64 * self.target.dma.setup_cycles + 2**12 * problem.accumulator_bits
        traffic = sum(problem.pass_bytes) * (m + n) + problem.once_bytes + 2**14 * problem.macs
        rates = (rate, self.dram_rate, self.on_chip_rate)
        per_byte = max(self.dram_rate.denominator, self.on_chip_rate.denominator)
        bound = problem.macs * per_mac + traffic * per_byte + problem.vector_cycles
        bound += problem.least_cycles * matrix.count
        return np.int64 if max(bound, *(r.numerator for r in rates)) < 2**61 else object


def _tile_sizes(size: int, edge: int, most: int | None) -> list[int]:
    """Return the tile sizes to try: the array's edge times powers of two, and the whole axis."""
    most = min(size, most or size)
    return [*(edge << n for n in range(_DOUBLINGS) if edge << n < most), most]
