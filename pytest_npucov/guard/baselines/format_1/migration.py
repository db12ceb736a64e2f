"""Turns the files of format 1 into today's records. The files themselves are left as they are."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeVar

from pytest_npucov.graph.paths import unfold_path
from pytest_npucov.guard.baselines.format_1.counts import KernelCounts, counts_in_files
from pytest_npucov.guard.baselines.format_1.files import (
    CoverageFile,
    KernelsFile,
    LayerGroup,
    LayersFile,
    LevelKernels,
    ProfileFile,
)
from pytest_npucov.guard.baselines.records import (
    Baseline,
    Baselines,
    CoverageBaseline,
    Figures,
    Key,
    LayersBaseline,
    ProfileBaseline,
)
from pytest_npucov.guard.figures import Reading, milliseconds, rounded
from pytest_npucov.manifest.levels import in_order
from pytest_npucov.manifest.versions import FIRST_ANALYSIS

_Value = TypeVar("_Value")


def migrated(files: Mapping[Key, Baseline]) -> Baselines:
    """Return a model's baselines, of which any may be of format 1."""
    kernels, layers = files.get(Key("kernels")), files.get(Key("layers"))
    totals = kernels if isinstance(kernels, KernelsFile) else None
    groups = layers if isinstance(layers, LayersFile) else None
    found = Baselines()
    for key, file in files.items():
        if isinstance(file, KernelsFile):
            found[key] = _kernels(file, groups)
        elif isinstance(file, LayersFile):
            found[key] = _layers(file, totals)
        elif isinstance(file, CoverageFile):
            found[key] = _coverage(file, totals)
        elif isinstance(file, ProfileFile):
            found[key] = _profile(file, totals)
        else:
            found[key] = file
    return found


def _head(file: Baseline) -> tuple[int, int, list[str]]:
    return file.format, file.analysis, file.checks


def _order(file: KernelsFile) -> list[str]:
    return list(dict.fromkeys([*filter(file.levels.get, file.order), *in_order(file.levels)]))


def _kernels(file: KernelsFile, layers: LayersFile | None) -> KernelCounts:
    counted = {}
    for name, level in file.levels.items():
        counted[name] = counts_in_files(level, layers.levels.get(name) if layers else None)
    dispatched = [name for name in _order(file) if "dispatches" in file.levels[name].totals]
    return KernelCounts(*_head(file), _order(file), {}, [], counted, dispatched)


def _layers(file: LayersFile, kernels: KernelsFile | None) -> LayersBaseline:
    order = _order(kernels) if kernels else in_order(file.levels)
    level = order[-1] if order else ""
    readings = _shares(file.levels.get(level, []))
    baseline = LayersBaseline(*_head(file), level=level, figures=Figures.of(readings))
    if kernels:
        for name in order:
            _add_totals(baseline, name, kernels.levels[name])
    baseline.taken_at = {name: at for name, at in baseline.taken_at.items() if at != level}
    return baseline


def _add_totals(baseline: LayersBaseline, name: str, level: LevelKernels) -> None:
    """A later level's totals replace an earlier one's."""
    totals = dict(level.totals)
    if "weight_bytes" in totals:  # these were left out when they were 0
        totals = {"state_bytes": 0, "transfer_bytes": 0} | totals
    for key, total in totals.items():
        figure, _, entry = key.partition(" of @")
        figures = baseline.entries.setdefault(entry, Figures()) if entry else baseline.figures
        figures.totals[figure] = total
        baseline.taken_at[figure] = name


def _shares(groups: list[LayerGroup]) -> dict[str, Reading]:
    shares: dict[str, Counter[str]] = {}
    for group in groups:
        own = Counter(group.totals)
        for members, total in group.dispatches.items():
            is_command = members.endswith(" (command)")
            own["commands"] += total.count if is_command else 0
            own["dispatches"] += 0 if is_command else total.count
            own["traffic_bytes"] += (total.read or 0) + (total.written or 0)
        for name, amount in own.items():
            layers = shares.setdefault(name, Counter())
            layers.update(dict.fromkeys(group.unfolded, amount) if amount else {})
    return dict(shares)


def _coverage(file: CoverageFile, kernels: KernelsFile | None) -> CoverageBaseline:
    shares, whole = _unfolded(file.on_host_by_layer), file.total_flops
    figures = Figures.of(
        {
            "on_host": {layer: share.count for layer, share in shares.items()},
            "host_flops": {layer: share.flops for layer, share in shares.items() if share.flops},
        }
    )
    figures.totals |= {
        "flops": whole,
        "on_host": sum(total.count for total in file.on_host.values()),
        "host_flops": whole - file.npu_flops,
        "coverage_percent": 100 * file.npu_flops / whole if whole else None,
    }
    if kernels and (level := kernels.levels.get(file.level)):
        unknown = [total.count for total in level.per_call.values() if total.flops is None]
        figures.totals["uncosted"] = sum(unknown)
    return CoverageBaseline(
        *_head(file),
        level=file.level,
        figures=figures,
        target=file.target,
        basis=file.basis,
        on_host=file.on_host,
    )


def _profile(file: ProfileFile, kernels: KernelsFile | None) -> ProfileBaseline:
    mhz, energy_nj = file.simulated_mhz or 1, file.simulated_energy_nj
    cycles = _unfolded(file.simulated_cycles_by_layer)
    time = {layer: milliseconds(count, mhz) for layer, count in cycles.items()}
    readings: dict[str, Reading] = {
        "partitions": file.partitions,
        "simulated_peak_memory_bytes": file.simulated_peak_memory_bytes,
        "simulated_latency_ms": None if file.simulated_cycles is None else time,
        "simulated_energy_mj": None if energy_nj is None else energy_nj / 1e6,
    }
    entries = {
        entry: Figures({"simulated_latency_ms": rounded(milliseconds(count, mhz))})
        for entry, count in file.simulated_cycles_by_entry.items()
    }
    figures = Figures.of(readings)
    if file.simulated_cycles is not None:
        figures.totals["simulated_latency_ms"] = rounded(milliseconds(file.simulated_cycles, mhz))
    level = kernels.levels.get(file.level) if kernels else None
    is_dispatched = level and "dispatches" in level.totals and file.analysis != FIRST_ANALYSIS
    return ProfileBaseline(
        *_head(file),
        level=file.level,
        figures=figures,
        entries=entries,
        target=file.target,
        cost_model=file.cost_model,
        fusion="compiler" if is_dispatched else "assumed",
    )


def _unfolded(by_path: Mapping[str, _Value]) -> dict[str, _Value]:
    return {layer: value for path, value in by_path.items() for layer in unfold_path(path)}
