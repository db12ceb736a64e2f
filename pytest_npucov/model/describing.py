"""Puts a model's manifest together, reading its levels side by side where that pays."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from pytest_npucov import __version__
from pytest_npucov.analysis.lowering import trace_levels
from pytest_npucov.manifest.describe import describe_target
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import ANALYSIS, FORMAT
from pytest_npucov.model import forks
from pytest_npucov.model.levels import Described, Levels
from pytest_npucov.model.measured import Measured
from pytest_npucov.support.progress import Progress
from pytest_npucov.traces.stored import measured_data

if TYPE_CHECKING:
    from pytest_npucov.model.model import Model

_WORTH_A_PROCESS_BYTES = 50_000


def describe(
    model: "Model", levels: Levels, notes: Sequence[str], measured: Measured, forking: bool
) -> Manifest:
    """The level of coverage stays in this process, because it is simulated as well."""
    others = [level for level in model.levels if level != model.level]
    large = [name for name in others if levels.files[name].stat().st_size > _WORTH_A_PROCESS_BYTES]
    apart = large if forking and forks.can_fork() else []
    described: dict[str, Described] = {}
    with (
        Progress(f"analysing {model.name}") as progress,
        forks.started([partial(levels.describe, level) for level in apart]) as results,
    ):
        for level in model.levels:
            if level not in apart:
                described[level] = levels.describe(level)
                progress.update(len(described), len(model.levels))
        simulated = described[model.level][0]
        targets = {
            name: describe_target(model.level, simulated, model.profile(name))
            for name in levels.targets
        }
        described |= zip(apart, results(), strict=True)
    first = next(iter(targets.values()))
    return {
        "format": FORMAT,
        "analysis": ANALYSIS,
        "npucov": __version__,
        "model": model.name,
        "notes": list(notes),
        "levels": {level: described[level][0] for level in model.levels},
        "lowering": trace_levels({level: described[level][1] for level in model.levels}),
        "targets": targets,
        "coverage": first["coverage"],
        "profile": first["profile"],
        "measured": {name: measured_data(trace) for name, trace in measured.items()},
    }
