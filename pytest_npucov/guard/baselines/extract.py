"""Takes from a manifest what is guarded, as the baselines that an update would store."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from pytest_npucov.graph.stored.folding import fold, merge
from pytest_npucov.guard.baselines.format_1.counts import counts_in_manifest
from pytest_npucov.guard.baselines.records import (
    CHECKS,
    Baselines,
    CensusBaseline,
    CoverageBaseline,
    Figures,
    FiguresBaseline,
    HostTotal,
    KernelsBaseline,
    Key,
    LayersBaseline,
    MeasuredBaseline,
    ProfileBaseline,
    TraceBaseline,
)
from pytest_npucov.guard.figures import (
    REPORTED,
    ROWS,
    Number,
    Reading,
    Row,
    Source,
    reported_row,
    source_for,
)
from pytest_npucov.guard.policy import MEASURED, Policy
from pytest_npucov.manifest.rows import HOST
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.manifest.written import written_nodes

_Head = tuple[int, int, list[str]]


def baselines_of(manifest: Manifest, policy: Policy) -> Baselines:
    """Return the baselines that an update would store for this manifest."""
    head = head_of(manifest)
    found = Baselines()
    found[Key("census")] = _census(manifest, head, policy.bookkeeping)
    found[Key("kernels")] = _kernels(manifest, head)
    found |= figure_baselines(manifest)
    if manifest.measured or manifest.estimates:
        found[Key("measured")] = _measured(manifest, head, MEASURED in policy.tolerances)
    return found


def figure_baselines(manifest: Manifest) -> Baselines:
    """Return those of the baselines that hold the table of figures."""
    found = Baselines()
    found[Key("layers")] = layers_at(manifest, list(manifest.levels))
    for name, target in manifest.targets.items():
        source = Source(manifest, target.level, name)
        found[Key("coverage", name)] = coverage_of(source)
        found[Key("profile", name)] = ProfileBaseline(
            *head_of(manifest),
            **_figures("profile", [source]),
            target=target.fingerprint,
            cost_model=target.profile.cost_model,
            fusion=target.profile.fusion,
        )
    return found


def with_figures(manifest: Manifest) -> Manifest:
    """Return the manifest as it is published: with every figure, on the first target."""
    found: dict[str, Number | None] = dict.fromkeys([*(row.name for row in ROWS), *REPORTED])
    keys = ("", next(iter(manifest.targets)))
    for key, baseline in figure_baselines(manifest).items():
        if isinstance(baseline, FiguresBaseline) and key.target in keys:
            found |= baseline.figures.totals
    return replace(manifest, figures=found)


def head_of(manifest: Manifest) -> _Head:
    return manifest.format, manifest.analysis, sorted(CHECKS)


def layers_at(manifest: Manifest, levels: list[str]) -> LayersBaseline:
    """Return the figures of the dumps, each from the last of these levels that has it."""
    sources = [Source(manifest, name) for name in reversed(levels)]
    rows = [reported_row(name, figure) for name, figure in manifest.reported.items()]
    found = LayersBaseline(*head_of(manifest), **_figures("layers", sources, rows))
    for name, figure in manifest.reported.items():
        found.reported[name] = replace(figure, value=None, layers={})
    return found


def coverage_of(source: Source) -> CoverageBaseline:
    """Return the coverage baseline at any of a manifest's levels."""
    target = source.manifest.targets[source.target]
    host = source.kernels.where(lambda row: row.place == HOST)
    on_host = {
        name: HostTotal(alike.executions, min(row.reason for row in alike))
        for name, alike in host.grouped(lambda row: row.work.name).items()
    }
    return CoverageBaseline(
        *head_of(source.manifest),
        **_figures("coverage", [source]),
        target=target.fingerprint,
        basis=target.coverage.basis,
        on_host=on_host,
    )


def _figures(check: str, sources: list[Source], more: Sequence[Row] = ()) -> dict[str, Any]:
    """Return the fields that every baseline of figures has. The last level comes first."""
    readings: dict[str, Reading] = {}
    by_entry: dict[str, dict[str, Reading]] = {}
    levels: dict[str, str] = {}
    for row in (*ROWS, *more):
        if row.check == check and (source := source_for(row, sources)):
            readings[row.name], levels[row.name] = row.read(source), source.name
            for each in source.by_entry if row.by_entry else ():
                by_entry.setdefault(each.entry, {})[row.name] = row.read(each)
    level = next(source.name for source in sources if source.name in levels.values())
    for name, written in sources[0].manifest.written_levels.items():
        if written.launches:  # the kernels are an earlier level's, but their place is decided here
            levels |= {
                row.name: name for row in ROWS if row.name in levels and row.check != "layers"
            }
    return {
        "level": level,
        "figures": Figures.of(readings),
        "entries": {entry: Figures.of(own) for entry, own in by_entry.items()},
        "taken_at": {name: at for name, at in levels.items() if at != level},
    }


def _census(manifest: Manifest, head: _Head, with_bookkeeping: bool) -> CensusBaseline:
    """The ops of generated code are too many to list, so each dispatch has a hash of its own."""
    levels = {k: level for k, level in manifest.levels.items() if k not in manifest.written_levels}
    census = CensusBaseline(*head, {name: _op_counts(levels[name], False) for name in levels})
    if with_bookkeeping:
        census.bookkeeping = {name: _op_counts(levels[name], True) for name in levels}
    census.order = list(levels)
    census.npu_ops = sorted({op for level in levels.values() for op in level.idle_npu_ops})
    for name, level in levels.items():
        if level.idle_attributes:
            census.idle_attributes[name] = level.idle_attributes
            census.attribute_owners[name] = level.attribute_owners
    return census


def _op_counts(level: LevelData, bookkeeping: bool) -> dict[str, int]:
    counts = level.op_counts | level.wrapped_counts
    if level.wrapped_counts:  # what it wraps is counted by name, constants apart
        counts.pop("torch.operator", None)
    return {op: n for op, n in counts.items() if (op in level.bookkeeping_ops) == bookkeeping}


def _kernels(manifest: Manifest, head: _Head) -> KernelsBaseline:
    graphs = {name: level.graph for name, level in manifest.levels.items() if level.graph}
    if len(graphs) < len(manifest.levels):
        return counts_in_manifest(manifest, head)
    for name in manifest.written_levels:
        graphs[name] = fold([node for node, _ in written_nodes(manifest, name)])
    return KernelsBaseline(*head, manifest.guarded_levels, *merge(graphs))


def _measured(manifest: Manifest, head: _Head, is_timed: bool) -> MeasuredBaseline:
    traces = {}
    for name, data in manifest.measured.items():
        latency_ms = data.times.latency_ms if is_timed else None
        traces[name] = TraceBaseline(data.exact.placement, latency_ms)
    for name, estimates in manifest.estimates.items():
        layers = {} if estimates.overlaps else dict(sorted(estimates.layers.items()))
        traces[name] = TraceBaseline({}, estimates=layers)
    return MeasuredBaseline(*head, traces)
