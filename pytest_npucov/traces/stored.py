"""A measured profile as JSON data, with what repeats exactly apart from what is noisy."""

import re

from msgspec import Struct

from pytest_npucov.traces.profile import MeasuredProfile

# Compiling providers and TensorRT put hashes and serial numbers into names, and these change
# with every build.
_VOLATILE = re.compile(r"0x[0-9a-f]{8,}|\d{12,}|(?<=_myl)\d+_\d+")


class ExactData(Struct):
    """The same for every run of one build."""

    flow: str
    attribution: str
    op_counts: dict[str, int]
    """Calls in an iteration."""
    placement: dict[str, dict[str, int]]
    """Those calls by device or execution provider, then by op."""


class OpData(Struct):
    group: str
    fused: bool
    count: int
    devices: dict[str, int]
    self_us: float
    median_us: float
    spread_us: float | None


class TimesData(Struct):
    """Different in every run. The fields mean what those of MeasuredProfile do."""

    clock: str
    step: str
    iterations: int
    warmup: int
    latency_ms: float
    latency_spread_ms: float | None
    op_time_ms: float
    unattributed_ms: float | None
    outside_ms: float
    gemm_share: float
    cpu_fallback_share: float | None
    provider_shares: dict[str, float]
    groups_us: dict[str, float]
    gemm_shapes_us: dict[str, float]
    ops: dict[str, OpData]
    notes: list[str]


class MeasuredData(Struct):
    exact: ExactData
    times: TimesData


def measured_data(profile: MeasuredProfile) -> MeasuredData:
    """Ready for `json.dumps`. It has no path, so it is the same wherever the trace lies."""
    return MeasuredData(exact=_exact(profile), times=_times(profile))


def _exact(profile: MeasuredProfile) -> ExactData:
    counts: dict[str, int] = {}
    placement: dict[str, dict[str, int]] = {}
    for name, op in sorted(profile.ops.items()):
        stable = _VOLATILE.sub("#", name)
        for device, count in op.devices.items():
            for tally in (counts, placement.setdefault(device, {})):
                tally[stable] = tally.get(stable, 0) + count
    return ExactData(
        flow=profile.flow,
        attribution=profile.attribution,
        op_counts=counts,
        placement=dict(sorted(placement.items())),
    )


def _times(profile: MeasuredProfile) -> TimesData:
    return TimesData(
        clock=profile.clock,
        step=profile.step,
        iterations=profile.iterations,
        warmup=profile.warmup,
        latency_ms=round(profile.latency_ms, 6),
        latency_spread_ms=_rounded(profile.latency_spread_ms, 6),
        op_time_ms=round(profile.report().latency_ms, 6),
        unattributed_ms=_rounded(profile.unattributed_ms, 6),
        outside_ms=round(profile.outside_ms, 6),
        gemm_share=profile.gemm_share,
        cpu_fallback_share=profile.cpu_fallback_share,
        provider_shares=profile.provider_shares,
        groups_us={name: round(r.total_time_us, 3) for name, r in profile.by_group().items()},
        gemm_shapes_us={
            shape: round(r.total_time_us, 3) for shape, r in profile.by_gemm_shape().items()
        },
        ops={
            name: OpData(
                group=op.group,
                fused=op.fused,
                count=op.count,
                devices=dict(op.devices),
                self_us=round(op.self_us, 3),
                median_us=round(op.median_us, 3),
                spread_us=_rounded(op.spread_us, 3),
            )
            for name, op in profile.ops.items()
        },
        notes=list(profile.notes),
    )


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
