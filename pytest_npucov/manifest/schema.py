"""The manifest: all that is known of a model, as JSON. Keys are only ever added."""

from typing import NotRequired, TypedDict

from pytest_npucov.analysis.lowering import Lowering
from pytest_npucov.analysis.summary import LevelSummary
from pytest_npucov.traces.stored import MeasuredData


class WorkData(TypedDict):
    """What one execution of a kernel does. The figures are null when they are unknown."""

    name: str
    """Kind, dtypes and shape: how baselines and findings tell kernels apart."""
    kind: str
    group: str
    dtype: str
    accumulator: str | None
    shape: str
    inputs: list[str]
    outputs: list[str]
    gemm_flops: int | None
    other_flops: int | None
    bytes: int | None


class PartData(TypedDict):
    work: int
    """An index into the level's `works`."""
    op: str
    line: int
    trips: int
    """Executions for one call of the entry point, or at load time."""


class KernelData(PartData):
    layer: str
    load_time: bool
    parts: NotRequired[list[PartData]]
    """The ops that a composite stands for."""


class UncostedData(TypedDict):
    op: str
    line: int
    layer: str
    load_time: bool
    reason: str


class KindData(TypedDict):
    """All per-call kernels of one kind."""

    kind: str
    count: int
    uncosted: int
    flops: int
    percent: float | None
    cumulative_percent: float | None
    shapes: dict[str, int]
    """Executions by dtypes and shape, the most FLOPs first."""


class EntryData(TypedDict):
    gemm_flops: int
    other_flops: int
    dispatches: int | None


class LevelData(LevelSummary):
    """Totals are for one call of each entry point, and leave out what is in `uncosted`."""

    file: str
    op_counts: dict[str, int]
    wrapped_counts: dict[str, int]
    bookkeeping_ops: list[str]
    gemm_flops: int
    other_flops: int
    load_time_gemm_flops: int
    dispatches: int | None
    """Null at a level that has no dispatches yet."""
    load_time_dispatches: int | None
    entries: dict[str, EntryData]
    uncosted: list[UncostedData]
    kinds: list[KindData]
    works: list[WorkData]
    kernels: list[KernelData]
    fallback_reasons: dict[str, list[str | None]]
    """By target, for each of `kernels`: why it is on the host, or null on the NPU."""


class FallbackData(TypedDict):
    """The per-call kernels of one name that are on the host for one reason."""

    kernel: str
    reason: str
    count: int
    flops: int | None
    layers: list[str]
    """Folded, as in `layers.{0..11}.mlp`."""
    line: int
    supported: bool
    """The target could take them, but the compiler did not lower them."""


class CoverageData(TypedDict):
    percent: float | None
    npu_flops: int
    total_flops: int
    lowered: bool
    """The dump holds the NPU's own ops, so `percent` is what the compiler really put there."""
    supported_percent: float | None
    time_percent: float | None
    kernel_count: int
    fallback_count: int
    uncosted_count: int
    partitions: int
    transfer_bytes: int
    fallbacks: list[FallbackData]


class ThroughputData(TypedDict):
    name: str
    cycles: int
    latency_ms: float
    ops: int
    watts: float
    utilisation: float


class ProfileData(TypedDict):
    """Simulated. With uncosted kernels the totals are lower bounds; with only those, null."""

    cost_model: int
    power_state: str
    mhz: float
    cycles: int | None
    latency_ms: float | None
    energy_mj: float | None
    gops: float | None
    gops_per_watt: float | None
    utilisation: float | None
    peak_memory_bytes: int
    device_memory_bytes: int
    uncosted_count: int
    cycles_by_group: dict[str, int]
    cycles_by_bound: dict[str, int]
    heaviest: list[ThroughputData]


class TargetData(TypedDict):
    fingerprint: str
    level: str
    coverage: CoverageData
    profile: ProfileData
    kernel_cycles: list[int | None]
    """For each of the level's `kernels`, transfers included; null if load-time or uncosted."""
    kernel_transfer_cycles: list[int | None]
    kernel_bounds: list[str | None]


class Manifest(TypedDict):
    format: int
    analysis: int
    npucov: str
    model: str
    notes: list[str]
    levels: dict[str, LevelData]
    lowering: Lowering
    targets: dict[str, TargetData]
    coverage: CoverageData
    """The first target's."""
    profile: ProfileData
    """The first target's."""
    measured: dict[str, MeasuredData]


def flops_of(work: WorkData) -> int | None:
    """Of one execution; None if it is uncosted."""
    return None if work["gemm_flops"] is None else work["gemm_flops"] + (work["other_flops"] or 0)
