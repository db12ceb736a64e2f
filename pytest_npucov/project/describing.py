"""Puts a model's manifest together from the cache and from levels that are read side by side."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial

import msgspec

from pytest_npucov.graph.kernel import leaves
from pytest_npucov.layers.lowering import Outline, lost_gemm_notes, outline, trace_levels
from pytest_npucov.layers.summary import summarise
from pytest_npucov.manifest.build import describe_level
from pytest_npucov.manifest.build_target import describe_target
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.manifest.targets import TargetData
from pytest_npucov.manifest.versions import ANALYSIS, FORMAT
from pytest_npucov.project.cache import LevelPart
from pytest_npucov.project.levels import Levels
from pytest_npucov.project.reported import add_reports
from pytest_npucov.support import speed
from pytest_npucov.support.files import shown
from pytest_npucov.support.progress import Progress
from pytest_npucov.support.records import from_json, to_json
from pytest_npucov.support.version import __version__
from pytest_npucov.traces.profile import MeasuredProfile
from pytest_npucov.traces.stored import measured_data


def describe(
    levels: Levels,
    names: Sequence[str],
    measured: Mapping[str, MeasuredProfile],
    notes: Sequence[str],
    parallel: bool,
) -> tuple[Manifest, dict[str, LevelPart]]:
    """Return the manifest of these levels with its `levels` left empty, and the part for each."""
    parts, outlines = {}, {}
    with Progress(f"analysing {levels.settings.name}") as progress:
        for name, data in _describe_all(levels, names, parallel):
            parts[name] = LevelPart.decode(data)
            if len(parts) < len(names):
                parts[name].data  # noqa: B018 - decoded while the other levels are being read
            outlines[name] = from_json(parts[name].outline, Outline)
            progress.update(len(parts), len(names))
    simulated = parts[levels.coverage_level]
    targets = from_json(simulated.targets, dict[str, TargetData])
    first = next(iter(targets.values()))
    lowering = trace_levels({name: outlines[name] for name in names})
    manifest = Manifest(
        *(FORMAT, ANALYSIS, __version__, levels.settings.name),
        notes=[*simulated.notes, *lost_gemm_notes(lowering), *notes],
        levels={},
        lowering=lowering,
        targets=targets,
        coverage=first.coverage,
        profile=first.profile,
        measured={name: measured_data(trace) for name, trace in measured.items()},
    )
    parts = {name: parts[name] for name in names}
    add_reports(manifest, levels, parts)
    return manifest, parts


def _describe_all(
    levels: Levels, names: Sequence[str], parallel: bool
) -> Iterator[tuple[str, bytes]]:
    """Yield each level's part as soon as it is ready, so that decoding it overlaps the others."""
    purposes = {name: _purpose(levels, name, names[0]) for name in names}
    missing = [name for name in names if not levels.is_cached(name, purposes[name])]
    job = partial(_describe, levels, names[0])
    # The last level takes longest, so it starts first.
    sizes = {name: levels.files[name].stat().st_size for name in reversed(missing)}
    apart = speed.worth_a_process(sizes) if parallel else []
    if apart:
        levels.prepare()
    with speed.side_by_side(job, apart) as results:
        for name in names:
            if name not in apart:
                yield name, levels.cached(name, purposes[name]) or job(name)
        failed = []
        for name, data in results:
            if data:
                yield name, data
            else:
                failed.append(name)
    # In order, so that the error which is told does not depend on which worker ended first.
    yield from ((name, job(name)) for name in missing if name in failed)


def _purpose(levels: Levels, name: str, first: str) -> object:
    """Return all that a level's part of the manifest depends on, besides its graph."""
    settings = levels.settings
    return (
        (name, name == first, name == levels.coverage_level, shown(levels.files[name])),
        (levels.classes, settings.npu_devices, bool(settings.lowered_only)),
        name == levels.coverage_level and levels.reported_placement,
        [(name, target.fingerprint) for name, target in levels.targets.items()],
    )


@speed.with_roomy_stack
def _describe(levels: Levels, first: str, name: str) -> bytes:
    """Return the encoded LevelPart of the level `name`. `first` names the manifest's first one."""
    census, graph, used_others = levels.analysed(name)
    placements = {target: levels.placement(name, target) for target in levels.targets}
    key = levels.key(name, _purpose(levels, name, first), used_others)
    is_simulated = name == levels.coverage_level
    summary = summarise(graph, levels.classes)
    level = describe_level(shown(levels.files[name]), census, graph, summary, placements)
    if is_simulated and levels.launches:
        level.engines = levels.engines
    if npu_ops := [op for op in level.op_counts if levels.dialect.is_npu_op(op)]:
        working = {kernel.op for kernel in leaves(graph.kernels)}
        level.idle_npu_ops = [op for op in npu_ops if op not in working]
    part = LevelPart(key, to_json(level), to_json(outline(graph, name == first)))
    part.readings = graph.readings
    if is_simulated:
        part.notes = _device_notes(levels, level)
        part.targets = to_json(
            {each: describe_target(name, levels.simulation(name, each)) for each in levels.targets}
        )
    levels.cache.store(key, data := msgspec.msgpack.encode(part))
    return data


def _device_notes(levels: Levels, level: LevelData) -> list[str]:
    """Say where `npu_devices` is needed to tell the NPU from the host, or tells nothing."""
    globs = levels.settings.npu_devices
    used = sorted({row.device for row in level.kernels} - {""})
    if not globs:
        if len(level.devices) < 2:
            return []
        remedy = "Name the NPU's in npu_devices, so that coverage is what the compiler chose."
        return [f"The dump has the devices {_named(level.devices)}. {remedy}"]
    if any(fnmatchcase(device, glob) for device in used for glob in globs):
        return []
    if not used or (len(used) == 1 and used[0].startswith("__")):
        return ["The dump names no device, so npu_devices is not used and the target's rules are."]
    return [f"No kernel is on a device that npu_devices names; they are on {_named(used)}."]


def _named(devices: Sequence[str]) -> str:
    return ", ".join(f"@{device}" for device in devices)
