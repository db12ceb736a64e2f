"""The cycles of the scalar work of a kernel, on the vector unit or in the output stage."""

import math
from fractions import Fraction

from pytest_npucov.graph.work import FREE_STEPS, TRANSCENDENTAL_STEPS, Work
from pytest_npucov.npu.cost.loads import Task
from pytest_npucov.npu.cost.problems import efficiency_of, padding_of, width_of
from pytest_npucov.npu.cost.tiling import divide_up
from pytest_npucov.npu.target.hardware import OTHER, exact, label_in
from pytest_npucov.npu.target.kernel_rules import arithmetic
from pytest_npucov.npu.target.loading import Target

# These steps only move data, which is counted as traffic.
_NO_VECTOR_WORK = FREE_STEPS | {"move", "load", "bitcast"}


class VectorUnit:
    """Costs scalar work on one target, once for each distinct work."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._step_cycles = {name: exact(cost) for name, cost in target.vector.cycles.items()}
        self._cycles: dict[Work, int] = {}

    def cycles(self, work: Work) -> int:
        """Return what a work's formula takes on the vector unit."""
        if work not in self._cycles:
            stated = self._stated(work)
            cycles = self._of_steps(work) if stated is None else stated
            efficiency = 1 if work.gemms else efficiency_of(work, self._target)
            self._cycles[work] = 0 if work.is_free else math.ceil(cycles / efficiency)
        return self._cycles[work]

    def split(self, task: Task) -> tuple[int, int]:
        """Return the cycles of one run of a task on the vector unit, and in the output stage."""
        work, stage = task.work, self._target.output_stage
        if task.stage == "prelude" and self._target.weights.dequantise_on_load:
            return 0, 0
        is_late = task.stage == "tail" or bool(work.gemms)
        if not (is_late and stage.steps and arithmetic(work).issubset(stage.steps)):
            return self.cycles(work), 0
        results = sum(tensor.elements or 0 for tensor in work.outputs)
        passing = results / exact(stage.elements_per_cycle) if stage.elements_per_cycle else 0
        return 0, math.ceil(max(passing, self._stated(work) or 0))

    def _stated(self, work: Work) -> Fraction | None:
        """Return the cycles by the target's figure for each element, if it has one for the work."""
        figures = self._target.vector.per_element
        if work.gemms or not (label := label_in(figures, work)):
            return None
        elements = Fraction(
            max((t.elements or 0 for t in (*work.inputs[:1], *work.outputs)), default=0)
        )
        if work.window and work.outputs:
            taps = math.prod(work.window.taps) * (work.outputs[0].elements or 0)
            elements = taps * (padding_of(work, self._target.matrix) or Fraction(1))
        return exact(figures[label]) * elements

    def _of_steps(self, work: Work) -> Fraction:
        vector, cycles = self._target.vector, self._step_cycles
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
        return total
