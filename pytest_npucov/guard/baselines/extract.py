"""Takes from a manifest what is guarded, as the baselines that an update would store."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from pytest_npucov.graph.table import KernelTable
from pytest_npucov.guard.baselines.records import (
    CHECKS,
    COMMAND,
    MEMBERS_APART,
    UNNAMED_DEVICE,
    Baselines,
    CensusBaseline,
    CoverageBaseline,
    DispatchTotal,
    HostShare,
    HostTotal,
    KernelsBaseline,
    KernelTotal,
    Key,
    LayerGroup,
    LayersBaseline,
    LevelKernels,
    MeasuredBaseline,
    ProfileBaseline,
    TraceBaseline,
    TraitVariant,
)
from pytest_npucov.guard.policy import MEASURED, Policy
from pytest_npucov.layers.paths import fold_paths
from pytest_npucov.manifest.rows import HOST, StoredKernel, kernel_table, level_table
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.manifest.versions import FORMAT
from pytest_npucov.support.records import to_json

_Table = KernelTable[StoredKernel]
_Value = TypeVar("_Value")


class OfLevel(NamedTuple):
    """One level's part of the kernels baseline and of the layers baseline."""

    kernels: LevelKernels
    layers: list[LayerGroup]


def baselines_of(
    manifest: Manifest, policy: Policy, known: Mapping[str, OfLevel] | None = None
) -> Baselines:
    """Return the baselines that an update would store for this manifest.

    `known` has what `of_level` gives for each level, where the cache has kept that.
    """
    head, levels, order = _head(manifest), manifest.levels.items(), list(manifest.levels)
    counts, others = ({name: _op_counts(level, b) for name, level in levels} for b in (False, True))
    kernels, layers = {}, {}
    for name, level in levels:
        kernels[name], layers[name] = known[name] if known else of_level(level)
    found = Baselines()
    npu_ops = sorted({op for _, level in levels for op in level.idle_npu_ops})
    bookkeeping = others if policy.bookkeeping else None
    attributes = {name: level.idle_attributes for name, level in levels if level.idle_attributes}
    found[Key("census")] = CensusBaseline(*head, counts, bookkeeping, order, npu_ops, attributes)
    found[Key("kernels")] = KernelsBaseline(*head, kernels, order)
    found[Key("layers")] = LayersBaseline(*head, layers, order)
    for name, target in manifest.targets.items():
        found[Key("coverage", name)] = coverage_at(manifest, name, target.level)
        found[Key("profile", name)] = _profile(manifest, name)
    if manifest.measured or manifest.estimates:
        timed = MEASURED in policy.tolerances
        traces = {
            name: TraceBaseline(data.exact.placement, data.times.latency_ms if timed else None)
            for name, data in manifest.measured.items()
        }
        for name, estimates in manifest.estimates.items():
            traces[name] = TraceBaseline({}, estimates=dict(sorted(estimates.layers.items())))
        found[Key("measured")] = MeasuredBaseline(*head, traces)
    return found


def of_level(level: LevelData) -> OfLevel:
    table = level_table(level).where(lambda row: not row.work.is_free)
    kernels = _kernels(level, table)
    return OfLevel(kernels, _layers(level, table, kernels))


def _head(manifest: Manifest) -> tuple[int, int, list[str]]:
    return FORMAT, manifest.analysis, sorted(CHECKS)


def _op_counts(level: LevelData, bookkeeping: bool) -> dict[str, int]:
    counts = level.op_counts | level.wrapped_counts
    if level.wrapped_counts:  # what it wraps is counted by name, constants apart
        counts.pop("torch.operator", None)
    return {op: n for op, n in counts.items() if (op in level.bookkeeping_ops) == bookkeeping}


def _kernels(level: LevelData, table: _Table) -> LevelKernels:
    def by_name(phase: _Table) -> dict[str, KernelTotal]:
        found = {}
        for name, alike in phase.grouped(lambda row: row.work.name).items():
            ops, variants = {row.op for row in alike if not row.parts}, _by_traits(alike)
            usual = dict(min(variants, key=lambda traits: (-variants[traits], traits)))
            found[name] = KernelTotal(
                alike.executions, alike.exact_flops, " ".join(sorted(ops)), usual
            )
        return found

    transfers = [(each.bytes or 0) * each.trips for each in level.transfers if not each.load_time]
    totals = {
        "gemm_flops": level.gemm_flops,
        "other_flops": level.other_flops,
        "load_time_gemm_flops": level.load_time_gemm_flops,
        "dispatches": level.dispatches,
        "load_time_dispatches": level.load_time_dispatches,
        "transient_bytes": level.transient_bytes,
        "weight_bytes": sum(layer.resident_bytes for layer in level.layers.values()),
        "state_bytes": level.state_bytes or None,
        "transfer_bytes": sum(transfers) or None,
    }
    if len(level.entries) > 1:  # the name of an only entry point means nothing
        for name, entry in level.entries.items():
            totals[f"gemm_flops of @{name}"] = entry.gemm_flops
            totals[f"dispatches of @{name}"] = entry.dispatches
    devices = _devices(table)
    return LevelKernels(
        {name: total for name, total in totals.items() if total is not None},
        by_name(table.per_call),
        by_name(table.at_load_time),
        dict(Counter(entry.op for entry in level.uncosted)),
        {} if devices.keys() == {UNNAMED_DEVICE} else devices,
    )


def _by_traits(table: _Table) -> dict[tuple[tuple[str, str], ...], int]:
    alike = table.grouped(lambda row: tuple(sorted(row.work.traits.items())))
    return {traits: alike[traits].executions for traits in sorted(alike)}


def _devices(table: _Table) -> dict[str, int]:
    alike = table.per_call.grouped(lambda row: row.device)
    return {device: alike[device].executions for device in sorted(alike) if device}


def _layers(level: LevelData, table: _Table, kernels: LevelKernels) -> list[LayerGroup]:
    held = {path: LayerGroup([]) for path in level.layers}

    def group_of(path: str) -> LayerGroup:
        return held.get(path) or held.setdefault(path, LayerGroup([]))

    for path, own in table.grouped(lambda row: row.layer).items():
        group, by_name = group_of(path), own.grouped(lambda row: (row.load_time, row.work.name))
        for (load_time, name), alike in sorted(by_name.items(), key=lambda item: item[0]):
            (group.load_time if load_time else group.per_call)[name] = alike.executions
            usual = (kernels.load_time if load_time else kernels.per_call)[name].traits
            if any(row.work.traits != usual for row in alike):
                variants = ((dict(traits), count) for traits, count in _by_traits(alike).items())
                group.variants += [
                    TraitVariant(name, n, t, load_time) for t, n in variants if t != usual
                ]
        if len(kernels.devices) > 1:
            group.devices = _devices(own)
    for path, layer in level.layers.items():
        figures = layer.gemm_flops, layer.other_flops, layer.resident_bytes
        names = "gemm_flops", "other_flops", "weight_bytes"
        held[path].totals = {name: n for name, n in zip(names, figures, strict=True) if n}
    for weight in sorted(level.weights, key=lambda w: (w.name, w.dtype, w.elements or 0)):
        name = weight.name.removeprefix(f"{weight.layer}.") or "-"
        group_of(weight.layer).weights.append(f"{name} {weight.dtype} {weight.elements or '?'}")
    for path, name, total in _dispatches(level):
        group_of(path).dispatches[name] = total
    groups: dict[str, LayerGroup] = {}
    for path, group in held.items():
        if group != LayerGroup([]):
            groups.setdefault(to_json(group), group).layers.append(path)
    for group in groups.values():
        group.layers = fold_paths(group.layers)
    return sorted(groups.values(), key=lambda group: group.layers)


def _dispatches(level: LevelData) -> list[tuple[str, str, DispatchTotal]]:
    """Return the dispatches of one call by layer and by the names of their kernels, sorted."""
    totals: dict[tuple[str, str], DispatchTotal] = {}
    for each in level.all_dispatches:
        if not each.load_time:
            works = [level.works[level.kernels[at].work] for at in each.kernels]
            names = [work.name for work in works if not work.is_free] or ["copy"]
            members = MEMBERS_APART.join([names[0], *sorted(names[1:])]) + COMMAND * each.is_command
            total = totals.setdefault((each.layer, members), DispatchTotal(0, 0, 0))
            total.count += each.trips
            total.read = _plus(total.read, each.read_bytes, each.trips)
            total.written = _plus(total.written, each.written_bytes, each.trips)
    return [(*key, totals[key]) for key in sorted(totals)]


def _plus(total: int | None, each: int | None, trips: int) -> int | None:
    return None if total is None or each is None else total + each * trips


def coverage_at(manifest: Manifest, target: str, level: str) -> CoverageBaseline:
    """Return the coverage baseline of any of the manifest's levels."""
    data, table = manifest.targets[target], kernel_table(manifest, target, level).per_call
    host = table.where(lambda row: row.place == HOST)
    on_host = {
        name: HostTotal(alike.executions, min(row.reason for row in alike))
        for name, alike in host.grouped(lambda row: row.work.name).items()
    }
    by_layer = host.grouped(lambda row: row.layer).items()
    shares = _folded({layer: (own.executions, own.flops) for layer, own in by_layer})
    return CoverageBaseline(
        *(
            *_head(manifest),
            data.fingerprint,
            level,
            table.flops - host.flops,
            table.flops,
            on_host,
        ),
        on_host_by_layer={path: HostShare(*share) for path, share in shares.items()},
        basis=data.coverage.basis,
    )


def _profile(manifest: Manifest, name: str) -> ProfileBaseline:
    target, by_layer = (
        manifest.targets[name],
        kernel_table(manifest, name).grouped(lambda row: row.layer),
    )
    cycles = {layer: sum(row.cycles or 0 for row in own) for layer, own in by_layer.items()}
    profile, energy_mj = target.profile, target.profile.energy_mj
    return ProfileBaseline(
        *(*_head(manifest), target.fingerprint, profile.cost_model, target.level, profile.mhz),
        simulated_cycles=profile.cycles,
        simulated_energy_nj=None if energy_mj is None else round(energy_mj * 1e6),
        simulated_peak_memory_bytes=None if energy_mj is None else profile.peak_memory_bytes,
        partitions=target.coverage.partitions,
        simulated_cycles_by_layer=_folded({layer: n for layer, n in cycles.items() if n}),
        simulated_cycles_by_entry=profile.cycles_by_entry,
    )


def _folded(by_layer: Mapping[str, _Value]) -> dict[str, _Value]:
    """Return the same figures, with siblings that have the same one under a folded path."""
    alike: dict[_Value, list[str]] = {}
    for layer, value in by_layer.items():
        alike.setdefault(value, []).append(layer)
    return {path: value for value, layers in alike.items() for path in fold_paths(layers)}
