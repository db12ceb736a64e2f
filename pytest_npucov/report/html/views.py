"""A view: all that the page shows of one model on one target. It does not keep the manifest."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.guard.findings import Diagnosis
from pytest_npucov.manifest.rows import StoredKernel, kernel_table
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.manifest.targets import TargetData
from pytest_npucov.report.html import charts, compiled, figures, tables, times
from pytest_npucov.report.html.embedding import Chart, packed
from pytest_npucov.report.html.layer_tree import tree_rows
from pytest_npucov.report.html.sankey import sankey
from pytest_npucov.report.html.tables import PageTable
from pytest_npucov.report.outcome import Outcome
from pytest_npucov.report.summary import npu_share, target_basis
from pytest_npucov.report.totals import Totals
from pytest_npucov.support.figures import counted, flops, milliseconds, number, scaled, share_text
from pytest_npucov.traces.stored import MeasuredData


@dataclass(frozen=True)
class TraceView:
    name: str
    sentences: list[str]
    groups: PageTable
    shapes: PageTable | None
    ops: PageTable
    is_unlike: bool
    """Whether the trace has GEMM shapes and the dump has none of them."""


@dataclass(frozen=True)
class View:
    model: str
    target: str
    level: str
    file: str
    tiles: list[tuple[str, str, str]]
    """The headline figures. Each is a title, a figure and a remark."""
    basis: str
    left_out: str
    """The warning that stands under every total and chart when some kernels are uncosted."""
    heights: dict[str, int]
    """The height of each chart that has data. The page keeps that room, so it never jumps."""
    lowering: Sequence[str]
    gemm_share: str
    off_roofline: int
    dram_gb_per_s: str
    levels: PageTable
    host_kinds: PageTable
    fallbacks: PageTable
    uncosted: PageTable
    figures: PageTable
    memory: PageTable
    transfers: PageTable
    has_dispatches: bool
    traces: list[TraceView]
    data: str
    """Charts, layers and kernels, which the script unpacks when the view is chosen."""


def view_of(
    outcome: Outcome, manifest: Manifest, name: str, totals: Totals, changes: Diagnosis | None
) -> View:
    """Return the view on the target `name`. `changes` are those that the module tree marks."""
    target = manifest.targets[name]
    level, kernels = manifest.levels[target.level], kernel_table(manifest, name)
    rows = kernels.rows
    simulated = times.Breakdown(name, "simulated", times.simulated_groups_us(rows), True)
    bars = times.measured_breakdowns(manifest.measured)
    if simulated.groups_us:
        bars = [simulated, *bars]
    drawn: dict[str, Chart | None] = {
        "pareto": charts.pareto(level.kinds, rows),
        "sankey": sankey(manifest, name, by_flops=False),
        "sankey-flops": sankey(manifest, name, by_flops=True),
        "roofline": charts.roofline(target.peak, rows),
        "groups": times.shares_chart(bars) if bars else None,
        "timeline": charts.timeline(rows),
    }
    layers = tree_rows(level, kernels, changes, name)
    records = {"kernels": tables.kernel_rows(kernels)}
    if level.all_dispatches:
        records["dispatches"] = compiled.dispatch_rows(level, kernels)
    unknown = target.coverage.uncosted_count
    return View(
        model=outcome.name,
        target=name,
        level=target.level,
        file=level.file,
        tiles=figures.time_tiles(manifest) + _tiles(target, level, outcome.floor),
        basis=target_basis(target),
        left_out=f"Leaves out {counted(unknown, 'uncosted kernel')}." if unknown else "",
        heights={key: chart["layout"]["height"] for key, chart in drawn.items() if chart},
        lowering=manifest.lowering.levels,
        gemm_share=share_text(simulated.share(GEMM)) if simulated.groups_us else "",
        off_roofline=kernels.per_call.where(lambda row: not charts.is_on_roofline(row)).executions,
        dram_gb_per_s=number(target.peak.dram_gb_per_s),
        levels=tables.levels_table(manifest),
        host_kinds=tables.host_kinds_table(kernels),
        fallbacks=tables.fallbacks_table(target.coverage, kernels),
        uncosted=tables.uncosted_table(kernels),
        figures=figures.figures_table(manifest, totals),
        memory=compiled.memory_table(level, target.profile),
        transfers=compiled.transfers_table(level),
        has_dispatches=bool(level.all_dispatches),
        traces=[_trace(trace, data, rows) for trace, data in manifest.measured.items()],
        data=packed({"charts": drawn, "layers": layers, "records": records}),
    )


def _trace(name: str, data: MeasuredData, rows: Sequence[StoredKernel]) -> TraceView:
    beside = times.beside_by_group(rows, data), times.beside_by_shape(rows, data)
    shapes = data.times.gemm_shapes_us
    is_unlike = bool(shapes) and not any(
        row.work.group == GEMM and row.work.shape in shapes for row in rows
    )
    return TraceView(name, times.trace_summary(data), *beside, times.measured_ops(data), is_unlike)


def _tiles(target: TargetData, level: LevelData, floor: float | None) -> list[tuple[str, str, str]]:
    coverage, profile = target.coverage, target.profile
    unknown, energy = coverage.uncosted_count, profile.energy_mj
    least = ">" if unknown else ""
    return [
        (
            "FLOPs on the NPU",
            npu_share(coverage.percent, unknown, floor),
            f"of {flops(coverage.total_flops, unknown)}",
        ),
        (
            "Time on the NPU",
            npu_share(coverage.time_percent, unknown),
            "of the simulated time",
        ),
        (
            "Kernels on the host",
            number(coverage.fallback_count),
            f"of {coverage.kernel_count:,}; {counted(coverage.partitions, 'NPU partition')}",
        ),
        (
            "Dispatches",
            number(level.dispatches if level.is_dispatched else profile.launches),
            "the compiler's" if level.is_dispatched else "assumed",
        ),
        (
            "Simulated latency",
            milliseconds(profile.latency_ms, unknown),
            ("" if energy is None else f"{least}{number(energy)} mJ; ")
            + f"{profile.power_state}, {number(profile.mhz, 5)} MHz",
        ),
        (
            "Simulated memory",
            least + scaled(profile.peak_memory_bytes, "B"),
            f"at its peak, of {scaled(profile.device_memory_bytes, 'B')}",
        ),
    ]
