"""What the manifest holds of one target: coverage and the simulated profile."""

from typing import Literal

from msgspec import Struct

from pytest_npucov.npu.checked import Unchecked
from pytest_npucov.npu.decoding import Decoding
from pytest_npucov.npu.events import Throughput
from pytest_npucov.npu.expansions import Expansion


class FallbackData(Struct):
    """The per-call kernels of one name that are on the host for one reason."""

    kernel: str
    reason: str
    count: int
    flops: int | None
    layers: list[str]
    """Folded, as in `layers.{0..11}.mlp`."""
    line: int
    supported: bool
    """The target could take them, but the compiler or their dispatch keeps them on the host."""


class CoverageData(Struct):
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
    basis: Literal["reported", "devices", "lowered", "rules"] = "rules"
    """What decided: the compiler's report, its devices, its lowered ops, or the target's rules."""


class ProfileData(Struct):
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
    heaviest: list[Throughput]
    fusion: Literal["compiler", "assumed"] = "assumed"
    """Whether the launches are the dump's own dispatches."""
    launches: int | None = None
    """In one call, on either side. Copies and fills that the runtime does are not counted."""
    peak_activation_bytes: int | None = None
    """The part of `peak_memory_bytes` that is neither weights nor state."""
    cycles_by_source: dict[str, int] = {}
    """From the target's own `table` and `python` model, if it has them, and `analytical`."""
    cycles_by_entry: dict[str, int] = {}
    """Empty unless there are several entry points."""
    unchecked: list[Unchecked] = []
    """The kernels outside the range that the target was checked on. Their cycles are in the
    totals, but pass no budget."""


class PeakData(Struct):
    """The most that the NPU can do in the simulated power state."""

    gemm_gops: dict[str, float]
    """By input dtype; `other` stands for those that are not listed."""
    dram_gb_per_s: float


class TargetData(Struct):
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
    decoding: Decoding | None = None
    """Null unless it is a language model. Like the profile, it leaves out uncosted kernels."""
    expansions: list[Expansion] = []
    """The quantised weights that the compiler writes out in a wider type."""
    unchecked_kernels: dict[int, str] = {}
    """Why each of the level's `kernels` that is in the profile's `unchecked` is there."""
    guessed_kernels: list[int] | None = None
    """Those of the level's `kernels` that the target's own costs lack; null if it has none."""
