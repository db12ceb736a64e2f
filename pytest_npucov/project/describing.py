"""Puts a model's manifest together, reading its levels side by side where that pays."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial

from pytest_npucov import __version__
from pytest_npucov.layers.lowering import lost_gemm_notes, trace_levels
from pytest_npucov.manifest.build_target import describe_target
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.manifest.versions import ANALYSIS, FORMAT
from pytest_npucov.project.levels import Levels
from pytest_npucov.project.measured import Measured
from pytest_npucov.support import speed
from pytest_npucov.support.progress import Progress
from pytest_npucov.traces.stored import measured_data

_WORTH_A_PROCESS_BYTES = 50_000


def describe(
    levels: Levels, names: Sequence[str], simulated: str, measured: Measured, forking: bool
) -> Manifest:
    """Return the manifest of these levels. The one that is simulated is read in this process."""
    model, others = levels.settings.name, [name for name in names if name != simulated]
    large = [name for name in others if levels.files[name].stat().st_size > _WORTH_A_PROCESS_BYTES]
    apart = large if forking and speed.can_fork() else []
    if apart:
        levels.prepare()
    described = {}
    with (
        Progress(f"analysing {model}") as progress,
        speed.started([partial(levels.describe, name) for name in apart]) as results,
    ):
        for name in (name for name in names if name not in apart):
            described[name] = levels.describe(name)
            progress.update(len(described), len(names))
        targets = {
            name: describe_target(simulated, levels.simulation(simulated, name))
            for name in levels.targets
        }
        described |= zip(apart, results(), strict=True)
    first = next(iter(targets.values()))
    lowering = trace_levels({name: described[name][1] for name in names})
    notes = [*_device_notes(levels, described[simulated][0]), *lost_gemm_notes(lowering)]
    return Manifest(
        *(FORMAT, ANALYSIS, __version__, model, notes),
        levels={name: described[name][0] for name in names},
        lowering=lowering,
        targets=targets,
        coverage=first.coverage,
        profile=first.profile,
        measured={name: measured_data(trace) for name, trace in measured.items()},
    )


def _device_notes(levels: Levels, level: LevelData) -> list[str]:
    """Say where `npu_devices` is needed to tell the NPU from the host, or tells nothing."""
    devices, globs = (
        sorted({row.device for row in level.kernels} - {""}),
        levels.settings.npu_devices,
    )
    named = ", ".join(f"@{device}" for device in devices)
    if not globs:
        remedy = "Name the NPU's in npu_devices, so that coverage is what the compiler chose."
        return [f"The dump has the devices {named}. {remedy}"] if len(devices) > 1 else []
    if not devices:
        return ["The dump names no device, so npu_devices is not used and the target's rules are."]
    if not any(fnmatchcase(device, glob) for device in devices for glob in globs):
        return [f"No kernel is on a device that npu_devices names; they are on {named}."]
    return []
