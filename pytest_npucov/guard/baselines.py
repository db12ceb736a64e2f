"""Baselines: the part of a manifest that is guarded, one small document for each check.

They hold no path, line number, value name or time, so only a change that means something
changes them.
"""

from collections import Counter
from collections.abc import Iterable
from typing import ClassVar, NamedTuple, TypeVar

from msgspec import Struct, field

from pytest_npucov.graph.table import KernelTable
from pytest_npucov.guard.policy import MEASURED, Policy
from pytest_npucov.layers.paths import fold_paths
from pytest_npucov.manifest.levels import in_order
from pytest_npucov.manifest.rows import StoredKernel, kernel_table, level_table
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.manifest.targets import TargetData
from pytest_npucov.manifest.versions import FORMAT

MODEL_CHECKS = ("census", "kernels", "layers")
TARGET_CHECKS = ("coverage", "profile")
CHECKS = (*MODEL_CHECKS, *TARGET_CHECKS, "measured")


class Key(NamedTuple):
    """Which baseline of a model."""

    check: str
    target: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, self))

    @classmethod
    def parse(cls, stem: str) -> "Key":
        check, _, target = stem.partition(".")
        return cls(check, target)


class Baseline(Struct, omit_defaults=True):
    """What every baseline file starts with."""

    check: ClassVar[str]
    format: int
    analysis: int
    checks: list[str]
    """Those that existed when it was written; a missing baseline of a newer one is no failure."""


class CensusBaseline(Baseline):
    check = "census"
    levels: dict[str, dict[str, int]]
    bookkeeping: dict[str, dict[str, int]] | None = None


class KernelTotal(Struct):
    count: int
    flops: int | None
    op: str
    """The ops that they were written as, joined by spaces."""


class LevelKernels(Struct):
    totals: dict[str, int]
    per_call: dict[str, KernelTotal]
    load_time: dict[str, KernelTotal]
    uncosted: dict[str, int]


class KernelsBaseline(Baseline):
    check = "kernels"
    levels: dict[str, LevelKernels]


class LayerGroup(Struct, omit_defaults=True):
    """Layers that each hold these kernels."""

    layers: list[str]
    per_call: dict[str, int] = field(default_factory=dict)
    load_time: dict[str, int] = field(default_factory=dict)


class LayersBaseline(Baseline):
    check = "layers"
    levels: dict[str, list[LayerGroup]]


class HostTotal(Struct):
    count: int
    reason: str


class CoverageBaseline(Baseline):
    check = "coverage"
    target: str
    level: str
    npu_flops: int
    total_flops: int
    on_host: dict[str, HostTotal]


class ProfileBaseline(Baseline):
    check = "profile"
    target: str
    cost_model: int
    level: str
    simulated_mhz: float
    simulated_cycles: int | None
    simulated_energy_nj: int | None
    simulated_peak_memory_bytes: int | None
    partitions: int
    simulated_cycles_by_layer: dict[str, int]


class TraceBaseline(Struct, omit_defaults=True):
    placement: dict[str, dict[str, int]]
    latency_ms: float | None = None
    """Only when a tolerance guards it."""


class MeasuredBaseline(Baseline):
    check = "measured"
    traces: dict[str, TraceBaseline]


TYPES = {kind.check: kind for kind in Baseline.__subclasses__()}
B = TypeVar("B", bound=Baseline)


class Baselines(dict[Key, Baseline]):
    """Some or all of one model's baselines."""

    def of(self, kind: type[B], target: str = "") -> B | None:
        found = self.get(Key(kind.check, target))
        return found if isinstance(found, kind) else None

    @property
    def levels(self) -> list[str]:
        held = (self.of(CensusBaseline), self.of(KernelsBaseline), self.of(LayersBaseline))
        return in_order(level for baseline in held if baseline for level in baseline.levels)


def keys_for(targets: Iterable[str], has_traces: bool) -> list[Key]:
    """The baselines that a model has, in the order in which they are checked."""
    return [
        *map(Key, MODEL_CHECKS),
        *(Key(check, target) for target in targets for check in TARGET_CHECKS),
        *([Key("measured")] if has_traces else []),
    ]


def baselines_of(manifest: Manifest, policy: Policy) -> Baselines:
    """Return the baselines that an update would store for this manifest."""
    head, levels = (FORMAT, manifest.analysis, sorted(CHECKS)), manifest.levels.items()
    counts, others = ({name: _op_counts(level, b) for name, level in levels} for b in (False, True))
    found = Baselines()
    found[Key("census")] = CensusBaseline(*head, counts, others if policy.bookkeeping else None)
    found[Key("kernels")] = KernelsBaseline(*head, {name: _kernels(lv) for name, lv in levels})
    found[Key("layers")] = LayersBaseline(*head, {name: _layers(level) for name, level in levels})
    for name, target in manifest.targets.items():
        found[Key("coverage", name)] = _coverage(head, target)
        found[Key("profile", name)] = _profile(head, target, kernel_table(manifest, name))
    if manifest.measured:
        timed = MEASURED in policy.tolerances
        traces = {
            name: TraceBaseline(data.exact.placement, data.times.latency_ms if timed else None)
            for name, data in manifest.measured.items()
        }
        found[Key("measured")] = MeasuredBaseline(*head, traces)
    return found


def _op_counts(level: LevelData, bookkeeping: bool) -> dict[str, int]:
    counts = level.op_counts | level.wrapped_counts
    if level.wrapped_counts:  # what it wraps is counted by name, constants apart
        counts.pop("torch.operator", None)
    return {op: n for op, n in counts.items() if (op in level.bookkeeping_ops) == bookkeeping}


def _kernels(level: LevelData) -> LevelKernels:
    def by_name(table: KernelTable[StoredKernel]) -> dict[str, KernelTotal]:
        return {
            name: KernelTotal(alike.executions, alike.exact_flops, " ".join(sorted(ops)))
            for name, alike in table.grouped(lambda row: row.work.name).items()
            for ops in ({row.op for row in alike if not row.parts},)
        }

    totals = {
        "gemm_flops": level.gemm_flops,
        "other_flops": level.other_flops,
        "load_time_gemm_flops": level.load_time_gemm_flops,
        "dispatches": level.dispatches,
        "load_time_dispatches": level.load_time_dispatches,
    }
    if len(level.entries) > 1:  # the name of an only entry point means nothing
        for name, entry in level.entries.items():
            totals[f"gemm_flops of @{name}"] = entry.gemm_flops
            totals[f"dispatches of @{name}"] = entry.dispatches
    table, uncosted = level_table(level), dict(Counter(entry.op for entry in level.uncosted))
    known = {name: total for name, total in totals.items() if total is not None}
    return LevelKernels(known, by_name(table.per_call), by_name(table.at_load_time), uncosted)


def _layers(level: LevelData) -> list[LayerGroup]:
    def counts(table: KernelTable[StoredKernel]) -> tuple[tuple[str, int], ...]:
        alike = table.grouped(lambda row: row.work.name)
        return tuple((name, alike[name].executions) for name in sorted(alike))

    alike: dict[tuple[tuple[tuple[str, int], ...], ...], list[str]] = {}
    for layer, table in level_table(level).grouped(lambda row: row.layer).items():
        alike.setdefault((counts(table.per_call), counts(table.at_load_time)), []).append(layer)
    groups = [LayerGroup(fold_paths(paths), *map(dict, held)) for held, paths in alike.items()]
    return sorted(groups, key=lambda group: group.layers)


_Head = tuple[int, int, list[str]]


def _coverage(head: _Head, target: TargetData) -> CoverageBaseline:
    coverage, on_host = target.coverage, dict[str, HostTotal]()
    for fallback in coverage.fallbacks:
        on_host.setdefault(fallback.kernel, HostTotal(0, fallback.reason)).count += fallback.count
    flops = coverage.npu_flops, coverage.total_flops
    return CoverageBaseline(*head, target.fingerprint, target.level, *flops, on_host)


def _profile(head: _Head, target: TargetData, table: KernelTable[StoredKernel]) -> ProfileBaseline:
    alike: dict[int, list[str]] = {}
    for layer, own in table.grouped(lambda row: row.layer).items():
        if cycles := sum(row.cycles or 0 for row in own):
            alike.setdefault(cycles, []).append(layer)
    profile, energy_mj = target.profile, target.profile.energy_mj
    return ProfileBaseline(
        *(*head, target.fingerprint, profile.cost_model, target.level, profile.mhz, profile.cycles),
        simulated_energy_nj=None if energy_mj is None else round(energy_mj * 1e6),
        simulated_peak_memory_bytes=None if energy_mj is None else profile.peak_memory_bytes,
        partitions=target.coverage.partitions,
        simulated_cycles_by_layer={
            path: cycles for cycles, layers in alike.items() for path in fold_paths(layers)
        },
    )
