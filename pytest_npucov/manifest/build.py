"""A level's graph and a simulation as manifest data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, cast

from pytest_npucov.graph.kernel import Graph, Kernel, leaves
from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.importer.vocabulary import is_bookkeeping
from pytest_npucov.layers.paths import fold_paths
from pytest_npucov.layers.summary import LevelSummary
from pytest_npucov.manifest.schema import (
    CoverageData,
    EntryData,
    FallbackData,
    KernelData,
    KindData,
    LevelData,
    PartData,
    PeakData,
    ProfileData,
    TargetData,
    ThroughputData,
    WorkData,
    flops_of,
)
from pytest_npucov.npu.coverage import Coverage, share
from pytest_npucov.npu.placement import Placed

if TYPE_CHECKING:
    from pytest_npucov.npu.profile import Profile
    from pytest_npucov.npu.simulate import Simulation

HEAVIEST_KERNELS = 10


class _Works:
    """The distinct works of a level, in the order in which they first appear."""

    def __init__(self) -> None:
        self.table: list[WorkData] = []
        self._by_identity: dict[object, int] = {}
        self._by_content: dict[str, int] = {}

    def row(self, kernel: Kernel) -> PartData:
        key = (kernel.work, kernel.lowered, kernel.uncosted)
        index = self._by_identity.get(key)
        if index is None:
            data = _work_data(kernel)
            index = self._by_content.setdefault(repr(data), len(self.table))
            self._by_identity[key] = index
            if index == len(self.table):
                self.table.append(data)
        return {"work": index, "op": kernel.op, "line": kernel.line, "trips": kernel.trips}


def _work_data(kernel: Kernel) -> WorkData:
    work, known = kernel.work, not kernel.uncosted
    return {
        "name": str(KernelName.of(kernel)),
        "kind": work.kind,
        "group": work.group,
        "dtype": work.dtype,
        "accumulator": work.accumulator,
        "shape": work.shape,
        "inputs": [str(tensor) for tensor in work.inputs],
        "outputs": [str(tensor) for tensor in work.outputs],
        "gemm_flops": work.gemm_flops if known else None,
        "other_flops": work.other_flops if known else None,
        "bytes": work.bytes if known else None,
    }


def describe_level(
    file: str,
    census: tuple[dict[str, int], dict[str, int]],
    graph: Graph,
    summary: LevelSummary,
    placements: Mapping[str, Sequence[Placed]],
) -> LevelData:
    op_counts, wrapped_counts = census
    works, rows = _Works(), []
    for kernel in graph.kernels:
        row = cast(KernelData, works.row(kernel))
        row["layer"], row["load_time"] = kernel.layer, kernel.load_time
        if kernel.parts:
            row["parts"] = [works.row(part) for part in leaves(kernel.parts)]
        rows.append(row)
    costed = [kernel for kernel in graph.kernels if not kernel.uncosted]
    per_call = [kernel for kernel in costed if not kernel.load_time]
    has_dispatches = bool(graph.dispatches or graph.load_time_dispatches)

    def totals(kernels: Sequence[Kernel], dispatches: int) -> EntryData:
        return {
            "gemm_flops": sum([kernel.work.gemm_flops * kernel.trips for kernel in kernels]),
            "other_flops": sum([kernel.work.other_flops * kernel.trips for kernel in kernels]),
            "dispatches": dispatches if has_dispatches else None,
        }

    at_load = totals([kernel for kernel in costed if kernel.load_time], graph.load_time_dispatches)
    return {
        "file": file,
        "op_counts": op_counts,
        "wrapped_counts": wrapped_counts,
        "bookkeeping_ops": [op for op in (*op_counts, *wrapped_counts) if is_bookkeeping(op)],
        **totals(per_call, sum(graph.dispatches.values())),
        "load_time_gemm_flops": at_load["gemm_flops"],
        "load_time_dispatches": at_load["dispatches"],
        "entries": {
            name: totals([k for k in per_call if k.entry == name], graph.dispatches.get(name, 0))
            for name in graph.entries
        },
        "uncosted": [
            {
                "op": kernel.op,
                "line": kernel.line,
                "layer": kernel.layer,
                "load_time": kernel.load_time,
                "reason": kernel.uncosted,
            }
            for kernel in graph.kernels
            if kernel.uncosted
        ],
        "kinds": _rank_kinds(works.table, rows),
        **summary,
        "works": works.table,
        "kernels": rows,
        "fallback_reasons": {
            target: [None if entry.on_npu else entry.reason for entry in placed]
            for target, placed in placements.items()
        },
    }


def _rank_kinds(works: Sequence[WorkData], rows: Sequence[KernelData]) -> list[KindData]:
    runs: Counter[int] = Counter()
    for row in rows:
        if not row["load_time"]:
            runs[row["work"]] += row["trips"]
    flops = {at: (flops_of(works[at]) or 0) * count for at, count in runs.items()}
    members: dict[str, list[int]] = {}
    for at in sorted(runs, key=lambda at: (-flops[at], -runs[at], works[at]["name"])):
        members.setdefault(works[at]["kind"], []).append(at)
    by_kind = {kind: sum(flops[at] for at in found) for kind, found in members.items()}
    total, so_far = sum(by_kind.values()), 0
    ranked: list[KindData] = []
    for kind in sorted(members, key=lambda kind: (-by_kind[kind], kind)):
        so_far += by_kind[kind]
        shapes: Counter[str] = Counter()
        for at in members[kind]:
            shapes[works[at]["name"].partition(" ")[2]] += runs[at]
        ranked.append(
            {
                "kind": kind,
                "count": shapes.total(),
                "uncosted": sum(runs[at] for at in members[kind] if flops_of(works[at]) is None),
                "flops": by_kind[kind],
                "percent": share(by_kind[kind], total),
                "cumulative_percent": share(so_far, total),
                "shapes": dict(shapes),
            }
        )
    return ranked


def describe_target(level: str, data: LevelData, profile: "Profile[Any]") -> TargetData:
    """`data` describes the graph that was simulated."""
    simulation = profile.simulation
    timed_of = {timed.placed.kernel: timed for timed in simulation.kernels}
    timings = [timed_of.get(entry.kernel) for entry in simulation.placed]
    return {
        "fingerprint": simulation.target.fingerprint,
        "level": level,
        "peak": _peak(simulation),
        "coverage": _coverage(
            Coverage(simulation.placed, simulation), _fallbacks(data, simulation.placed)
        ),
        "profile": _profile(profile),
        "kernel_cycles": [timed.cycles if timed else None for timed in timings],
        "kernel_transfer_cycles": [timed.transfer_cycles if timed else None for timed in timings],
        "kernel_bounds": [timed.bound if timed else None for timed in timings],
        "kernel_dram_bytes": [timed.dram_bytes if timed else None for timed in timings],
    }


def _peak(simulation: "Simulation") -> PeakData:
    target, state = simulation.target, simulation.state
    cells = target.matrix.count * target.matrix.rows * target.matrix.cols
    return {
        "gemm_gops": {
            dtype: 2 * cells * rate * state.mhz / 1e3 for dtype, rate in target.matrix.rate.items()
        },
        "dram_gb_per_s": float(target.dram_bytes_per_cycle(state)) * state.mhz / 1e3,
    }


def _fallbacks(data: LevelData, placed: Sequence[Placed]) -> list[FallbackData]:
    alike: dict[tuple[str, str, bool], list[KernelData]] = {}
    for row, entry in zip(data["kernels"], placed, strict=True):
        if not entry.on_npu and not row["load_time"]:
            name = data["works"][row["work"]]["name"]
            alike.setdefault((name, entry.reason, entry.supported), []).append(row)
    found: list[FallbackData] = []
    for (name, reason, supported), rows in sorted(alike.items(), key=lambda item: item[0]):
        each = [flops_of(data["works"][row["work"]]) for row in rows]
        flops = sum((one or 0) * row["trips"] for one, row in zip(each, rows, strict=True))
        found.append(
            {
                "kernel": name,
                "reason": reason,
                "count": sum(row["trips"] for row in rows),
                "flops": None if None in each else flops,
                "layers": fold_paths({row["layer"] for row in rows}),
                "line": rows[0]["line"],
                "supported": supported,
            }
        )
    return sorted(found, key=lambda fallback: (-(fallback["flops"] or 0), -fallback["count"]))


def _coverage(coverage: Coverage, fallbacks: list[FallbackData]) -> CoverageData:
    return {
        "percent": coverage.percent,
        "npu_flops": coverage.npu_flops,
        "total_flops": coverage.total_flops,
        "lowered": coverage.lowered,
        "supported_percent": coverage.supported_percent,
        "time_percent": coverage.time_percent,
        "kernel_count": sum(entry.kernel.trips for entry in coverage.placed),
        "fallback_count": sum(fallback["count"] for fallback in fallbacks),
        "uncosted_count": len(coverage.uncosted),
        "partitions": coverage.partitions,
        "transfer_bytes": coverage.transfer_bytes,
        "fallbacks": fallbacks,
    }


def _profile(profile: "Profile[Any]") -> ProfileData:
    from pytest_npucov.npu.simulate import COST_MODEL_VERSION

    simulation = profile.simulation
    known = bool(simulation.kernels) or not simulation.uncosted
    by_group: Counter[str] = Counter()
    for timed in simulation.kernels:
        by_group[timed.placed.kernel.work.group] += timed.cycles - timed.transfer_cycles
        by_group["transfer"] += timed.transfer_cycles
    return {
        "cost_model": COST_MODEL_VERSION,
        "power_state": profile.power_state,
        "mhz": simulation.state.mhz,
        "cycles": profile.cycles if known else None,
        "latency_ms": profile.latency_ms if known else None,
        "energy_mj": profile.energy_mj if known else None,
        "gops": profile.gops if known else None,
        "gops_per_watt": profile.gops_per_watt if known else None,
        "utilisation": profile.utilisation if known else None,
        "peak_memory_bytes": simulation.peak_memory_bytes,
        "device_memory_bytes": simulation.device_memory_bytes,
        "uncosted_count": len(simulation.uncosted),
        "cycles_by_group": dict(sorted((+by_group).items(), key=lambda item: (-item[1], item[0]))),
        "cycles_by_bound": profile.cycles_by_bound(),
        "heaviest": [
            cast(ThroughputData, asdict(one)) for one in profile.heaviest(HEAVIEST_KERNELS)
        ],
    }
