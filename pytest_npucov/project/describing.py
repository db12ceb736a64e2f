"""Puts a model's manifest together, reading its levels side by side where that pays."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from pytest_npucov import __version__
from pytest_npucov.layers.lowering import Outline, trace_levels
from pytest_npucov.manifest.build import describe_target
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import ANALYSIS, FORMAT
from pytest_npucov.project.levels import Levels
from pytest_npucov.project.measured import Measured
from pytest_npucov.support import forks
from pytest_npucov.support.progress import Progress
from pytest_npucov.traces.stored import measured_data

if TYPE_CHECKING:
    from pytest_npucov.project.model import Model

_WORTH_A_PROCESS_BYTES = 50_000


def describe(
    model: "Model", levels: Levels, notes: Sequence[str], measured: Measured, forking: bool
) -> str:
    """The manifest as JSON. The level of coverage stays in this process, to be simulated."""
    others = [level for level in model.levels if level != model.level]
    large = [name for name in others if levels.files[name].stat().st_size > _WORTH_A_PROCESS_BYTES]
    apart = large if forking and forks.can_fork() else []
    if apart:
        levels.prepare()
    described: dict[str, tuple[str, Outline]] = {}
    with (
        Progress(f"analysing {model.name}") as progress,
        forks.started([partial(_encoded, levels, level) for level in apart]) as results,
    ):
        for level in model.levels:
            if level == model.level:
                simulated, outline = levels.describe(level)
                described[level] = _json(simulated), outline
            elif level not in apart:
                described[level] = _encoded(levels, level)
            progress.update(len(described), len(model.levels))
        targets = {
            name: describe_target(model.level, simulated, model.profile(name))
            for name in levels.targets
        }
        described |= zip(apart, results(), strict=True)
    first = next(iter(targets.values()))
    manifest: Manifest = {
        "format": FORMAT,
        "analysis": ANALYSIS,
        "npucov": __version__,
        "model": model.name,
        "notes": list(notes),
        "levels": {},
        "lowering": trace_levels({level: described[level][1] for level in model.levels}),
        "targets": targets,
        "coverage": first["coverage"],
        "profile": first["profile"],
        "measured": {name: measured_data(trace) for name, trace in measured.items()},
    }
    members = {key: _json(value) for key, value in manifest.items()}
    members["levels"] = _object({level: described[level][0] for level in model.levels})
    return _object(members)


def _encoded(levels: Levels, level: str) -> tuple[str, Outline]:
    """A level is encoded where it is read, and its text costs nothing to hand over."""
    data, outline = levels.describe(level)
    return _json(data), outline


def _json(value: object) -> str:
    return json.dumps(value, check_circular=False)


def _object(members: Mapping[str, str]) -> str:
    """A JSON object of values that are JSON already."""
    return f"{{{', '.join(f'{_json(key)}: {text}' for key, text in members.items())}}}"
