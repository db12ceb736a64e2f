"""Finds which of a target's assumed figures move a model's simulated time most."""

from collections.abc import Sequence

from msgspec import Struct

from pytest_npucov.npu.cost.analytical import AnalyticalModel
from pytest_npucov.npu.simulate import Simulation, time_kernels
from pytest_npucov.npu.target.hardware import HardwareFigure, KeyPath, Setting
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.npu.target.varying import with_figures

_CHOICES = {
    "matrix.dataflow": ("ws", "os", "is"),
    "memory.keep_activations": ("none", "whole"),
}
_TRADED_FOR = {"matrix.rows": "cols", "matrix.cols": "rows", "matrix.count": "rows"}
_TAKE_NO_TIME = ("watts", "dram_bytes")
_LEAST_SHARE = 0.001


class Trial(Struct, frozen=True):
    """The model's time if one figure had another value."""

    value: Setting
    latency_ms: float


class Assumption(Struct, frozen=True):
    key: str
    value: Setting
    trials: tuple[Trial, ...]
    swing: float
    """The largest change of the time among the trials, as a share of the time."""


def weigh_assumptions(simulation: Simulation) -> list[Assumption]:
    """Return the assumed figures that matter to a model, the weightiest first.

    Each number is halved and doubled by itself, and each choice is made otherwise.
    """
    target, found = simulation.target, []
    uses_host = not all(timed.placed.on_npu for timed in simulation.kernels)
    assumed = {figure.key for figure in target.figures if figure.is_assumed}
    for figure in target.figures:
        is_unused = figure.path[0] == "host" and not uses_host
        if figure.key not in assumed or is_unused or figure.path[-1] in _TAKE_NO_TIME:
            continue
        if target.has_data_sheet and figure.key == "matrix.cols" and "matrix.rows" in assumed:
            continue  # trying other rows tries other columns
        trials = tuple(
            Trial(value, _latency_ms(simulation, _changed(target, figure, value)))
            for value in _other_values(figure)
        )
        changes = [abs(trial.latency_ms - simulation.latency_ms) for trial in trials]
        swing = max(changes, default=0) / (simulation.latency_ms or 1)
        if swing >= _LEAST_SHARE:
            found.append(Assumption(figure.key, figure.value, trials, swing))
    return sorted(found, key=lambda assumption: (-assumption.swing, assumption.key))


def _other_values(figure: HardwareFigure) -> Sequence[Setting]:
    value = figure.value
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [other for other in (value // 2, value * 2) if other]
    if isinstance(value, float):
        most = 1 if figure.key == "weights.compression" else 2 * value
        return [value / 2, min(value * 2, most)]
    return [other for other in _CHOICES.get(figure.key, ()) if other != value]


def _changed(target: Target, figure: HardwareFigure, value: Setting) -> Target:
    """Return the target with one figure changed. Arrays of another shape keep the stated TOPS."""
    figures: dict[KeyPath, Setting] = {figure.path: value}
    if target.has_data_sheet and figure.key in _TRADED_FOR and isinstance(value, int):
        matrix, own, other = target.matrix, figure.path[1], _TRADED_FOR[figure.key]
        cells = getattr(matrix, own) * getattr(matrix, other)
        figures["matrix", other] = max(cells // value, 1)
    return with_figures(target, figures)


def _latency_ms(simulation: Simulation, target: Target) -> float:
    state = target.state(simulation.state.name)
    model = AnalyticalModel(target, state)
    kernels = time_kernels(simulation.graph, simulation.placed, target, model)
    return sum(timed.cycles for timed in kernels) / state.mhz / 1e3
