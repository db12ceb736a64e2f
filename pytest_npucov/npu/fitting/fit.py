"""Finds the launch cost, memory rates and efficiencies that best explain known cycles.

A launch takes the longer of its compute and its traffic, so a figure has no effect while another
holds the launch back. A coarse search, one figure at a time, first finds which of them matter.
Gauss-Newton steps on the logarithms of the figures then refine them together.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_npucov.npu.fitting.references import KnownCycles, main_of
from pytest_npucov.npu.simulate import Simulation, simulate
from pytest_npucov.npu.target.hardware import KeyPath, label_in
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.npu.target.own_costs import OwnCosts
from pytest_npucov.npu.target.varying import with_figures

Vector = NDArray[Any]
Figures = dict[KeyPath, float]

HELD_OUT_EVERY = 4
_COARSE_FACTORS = (1 / 16, 1 / 4, 1 / 2, 2, 4, 16)
_ROUNDS, _PROBE, _WIDEST = 12, 0.05, math.log(1000)
# A slight pull towards the starting figures leaves alone those that the rows say nothing about.
_PULL = 0.005
_LAUNCH = ("launch_cycles",)


class Case(NamedTuple):
    """A model as the target that is being fitted runs it, and its known cycles."""

    simulation: Simulation
    references: Sequence[KnownCycles]


class FittedRow(NamedTuple):
    """One reference with its simulated cycles, by the old figures and by the new."""

    name: str
    cycles: int
    before: float
    after: float
    held_out: bool


@dataclass(frozen=True)
class Fit:
    old: Figures
    new: Figures
    """Only those that changed."""
    rows: list[FittedRow]


def fit_npu(cases: Sequence[Case], progress: Callable[[int, int], None] | None = None) -> Fit:
    """Fit to three in four of the references, and predict the others."""
    base = replace(cases[0].simulation.target, own_costs=OwnCosts())
    references = [reference for case in cases for reference in case.references]
    held_out = _held_out(references)
    old = _free_figures(base, [r for r in references if r.name not in held_out])
    known = np.array([reference.cycles for reference in references], dtype=float)
    # Long kernels matter most to a network's time, but short ones tell the cost of a launch.
    weights = np.array([r.name not in held_out for r in references]) * known**0.25
    weights /= np.linalg.norm(weights)

    def figures_at(shifts: Vector) -> Figures:
        pairs = zip(old.items(), shifts, strict=True)
        return {key: _rounded(key, value * math.exp(shift)) for (key, value), shift in pairs}

    def residuals(shifts: Vector) -> Vector:
        simulated = _simulated(cases, with_figures(base, figures_at(shifts)))
        return np.concatenate([weights * np.log(np.maximum(simulated, 1) / known), _PULL * shifts])

    shifts = _minimise(residuals, len(old), progress)
    new = {key: v for key, v in figures_at(shifts).items() if abs(v / old[key] - 1) > 0.005}
    before, after = (_simulated(cases, with_figures(base, found)) for found in ({}, new))
    rows = [
        FittedRow(reference.name, reference.cycles, was, now, reference.name in held_out)
        for reference, was, now in zip(references, before.tolist(), after.tolist(), strict=True)
    ]
    return Fit(old, new, rows)


def _held_out(references: Sequence[KnownCycles]) -> set[str]:
    """Return every fourth name by kind and cycles, so that equal kernels are on one side."""
    ranked = sorted(references, key=lambda r: (main_of(r.kernels).work.kind, r.cycles, r.name))
    names = list(dict.fromkeys(reference.name for reference in ranked))
    return set(names[HELD_OUT_EVERY - 2 :: HELD_OUT_EVERY])


def _free_figures(target: Target, references: Sequence[KnownCycles]) -> Figures:
    memory, state = target.memory, target.state()
    figures: Figures = {_LAUNCH: target.launch_cycles}
    if state.dram_gb_per_s:
        figures["power", state.name, "dram_gb_per_s"] = state.dram_gb_per_s
    elif memory.dram_gb_per_s:
        figures["memory", "dram_gb_per_s"] = memory.dram_gb_per_s
    else:
        figures["memory", "dram_bytes_per_cycle"] = memory.dram_bytes_per_cycle or 1
    if target.weights.memory == "own":
        figures["weights", "bytes_per_cycle"] = target.weights.bytes_per_cycle or 1
    works = (main_of(reference.kernels).work for reference in references)
    for label in sorted({label_in(target.efficiency, work) or work.kind for work in works}):
        figures["efficiency", label] = target.efficiency.get(label, 1)
    return figures


def _rounded(key: KeyPath, value: float) -> float:
    """Return a figure as the file will hold it."""
    return max(round(value), 1) if key == _LAUNCH else float(f"{value:.4g}")


def _simulated(cases: Sequence[Case], target: Target) -> Vector:
    found = []
    for simulation, references in cases:
        timed = simulate(simulation.graph, target, placed=simulation.placed).kernels
        cycles = {each.placed.kernel: each.npu_cycles for each in timed}
        found += [sum(cycles[kernel] for kernel in r.kernels) / r.trips for r in references]
    return np.array(found)


def _minimise(
    residuals: Callable[[Vector], Vector], size: int, progress: Callable[[int, int], None] | None
) -> Vector:
    def best_of(candidates: Sequence[Vector]) -> Vector:
        bounded = [np.clip(shifts, -_WIDEST, _WIDEST) for shifts in candidates]
        return min(bounded, key=lambda shifts: float(np.sum(residuals(shifts) ** 2)))

    shifts: Vector = np.zeros(size)
    axes = np.eye(size)
    for done in range(_ROUNDS):
        start = shifts
        for axis in axes if done % (_ROUNDS // 3) == 0 else ():
            shifts = best_of([shifts, *(shifts + axis * math.log(f) for f in _COARSE_FACTORS)])
        here = residuals(shifts)
        slopes = np.stack([(residuals(shifts + _PROBE * a) - here) / _PROBE for a in axes], axis=1)
        step = np.linalg.lstsq(slopes, -here, rcond=None)[0]
        step /= max(float(np.abs(step).max()), 1)
        shifts = best_of([shifts, shifts + step, shifts + step / 2, shifts + step / 8])
        if progress:
            progress(done + 1, _ROUNDS)
        if done % (_ROUNDS // 3) == 0 and np.allclose(start, shifts, atol=1e-3):
            break
    return shifts
