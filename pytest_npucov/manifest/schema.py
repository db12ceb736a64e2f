"""The manifest: all that is known of a model, as JSON. Keys are only ever added."""

from typing import NotRequired, TypedDict

from pytest_npucov.layers.lowering import Lowering
from pytest_npucov.layers.summary import LevelSummary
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
    """A key of the level's `layers`."""
    load_time: bool
    """It runs once when the model is loaded, and is in no figure for one call."""
    parts: NotRequired[list[PartData]]
    """The ops that a composite stands for."""


class UncostedData(TypedDict):
    """An op whose cost is unknown, and which no total includes."""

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
    """Of one call. FLOPs and percentages leave out the `uncosted_count` kernels."""

    percent: float | None
    """The share of FLOPs on the NPU, from 0 to 100; null if it is unknown."""
    npu_flops: int
    total_flops: int
    lowered: bool
    """The dump holds the NPU's own ops, so `percent` is what the compiler really put there."""
    supported_percent: float | None
    time_percent: float | None
    """The share of the simulated time that is on the NPU."""
    kernel_count: int
    fallback_count: int
    uncosted_count: int
    partitions: int
    """The fewest separate stays on the NPU that the dependencies allow."""
    transfer_bytes: int
    fallbacks: list[FallbackData]


class ThroughputData(TypedDict):
    """The simulated figures of all kernels of one kind, dtype and shape."""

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


class PeakData(TypedDict):
    """The most that the NPU can do in the simulated power state."""

    gemm_gops: dict[str, float]
    """By input dtype; `other` stands for those that are not listed."""
    dram_gb_per_s: float


class TargetData(TypedDict):
    """Coverage and the simulated profile on one target."""

    fingerprint: str
    """A hash of the target's figures, rules and dialects."""
    level: str
    """The one that was placed and simulated."""
    peak: PeakData
    coverage: CoverageData
    profile: ProfileData
    kernel_cycles: list[int | None]
    """For each of the level's `kernels`, transfers included; null if load-time or uncosted."""
    kernel_transfer_cycles: list[int | None]
    kernel_bounds: list[str | None]
    """What holds each back: `compute`, `memory`, `host` or `transfer`."""
    kernel_dram_bytes: list[int | None]
    """Each one's simulated traffic to the NPU's DRAM, for all its trips; 0 on the host."""


class Manifest(TypedDict):
    """All that pytest-npucov knows of one model. Later releases may add keys."""

    format: int
    """The version of this layout."""
    analysis: int
    """Raised whenever the same dump would give other kernels, layers or placement."""
    npucov: str
    """The release that wrote it."""
    model: str
    notes: list[str]
    levels: dict[str, LevelData]
    """In the order of lowering."""
    lowering: Lowering
    targets: dict[str, TargetData]
    coverage: CoverageData
    """The first target's."""
    profile: ProfileData
    """The first target's."""
    measured: dict[str, MeasuredData]
    """The traces that the config names."""


def flops_of(work: WorkData) -> int | None:
    """Of one execution; None if it is uncosted."""
    return None if work["gemm_flops"] is None else work["gemm_flops"] + (work["other_flops"] or 0)
