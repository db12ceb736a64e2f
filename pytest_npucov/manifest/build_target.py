"""Makes the manifest's records of one target from a simulation."""

from collections import Counter

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.paths import fold_paths
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.manifest.targets import (
    CoverageData,
    FallbackData,
    PeakData,
    ProfileData,
    TargetData,
)
from pytest_npucov.npu.checked import reasons_unchecked, unchecked_kernels
from pytest_npucov.npu.coverage import Coverage
from pytest_npucov.npu.decoding import decoding_of
from pytest_npucov.npu.expansions import expansions_of
from pytest_npucov.npu.profile import Profile
from pytest_npucov.npu.simulate import COST_MODEL_VERSION, Simulation, Timed

HEAVIEST_KERNELS = 10


def describe_target(level: str, simulation: Simulation) -> TargetData:
    timed_of = {timed.placed.kernel: timed for timed in simulation.kernels}
    timings = [timed_of.get(entry.kernel) for entry in simulation.placed]
    reasons = reasons_unchecked(simulation)
    placed = enumerate(simulation.placed) if reasons else ()
    return TargetData(
        fingerprint=simulation.target.fingerprint,
        level=level,
        peak=_peak(simulation),
        coverage=_coverage(Coverage(simulation.placed, simulation)),
        profile=_profile(simulation),
        kernel_cycles=[timed.cycles if timed else None for timed in timings],
        kernel_transfer_cycles=[timed.transfer_cycles if timed else None for timed in timings],
        kernel_bounds=[timed.bound if timed else None for timed in timings],
        kernel_dram_bytes=[timed.dram_bytes if timed else None for timed in timings],
        decoding=decoding_of(simulation),
        expansions=expansions_of(simulation),
        unchecked_kernels={at: reasons[e.kernel] for at, e in placed if e.kernel in reasons},
        guessed_kernels=_guessed(timings) if len(simulation.target.own_costs.sources) > 1 else None,
    )


def _guessed(timings: list[Timed | None]) -> list[int]:
    on_npu = [(at, timed) for at, timed in enumerate(timings) if timed and timed.npu_cycles]
    return [at for at, timed in on_npu if timed.source == "analytical"]


def _peak(simulation: Simulation) -> PeakData:
    target, state = simulation.target, simulation.state
    macs = float(target.matrix.macs_per_cycle)
    return PeakData(
        gemm_gops={
            dtype: 2 * macs * rate * state.mhz / 1e3 for dtype, rate in target.matrix.rate.items()
        },
        dram_gb_per_s=float(target.dram_bytes_per_cycle(state)) * state.mhz / 1e3,
    )


def _fallbacks(coverage: Coverage) -> list[FallbackData]:
    why = {e.kernel: (e.reason, e.supported) for e in coverage.placed if e.is_fallback}
    alike = KernelTable(why).grouped(lambda kernel: (str(KernelName.of(kernel)), *why[kernel]))
    found = []
    for (name, reason, supported), table in sorted(alike.items(), key=lambda item: item[0]):
        place = fold_paths(kernel.layer for kernel in table), table.rows[0].line
        found.append(
            FallbackData(name, reason, table.executions, table.exact_flops, *place, supported)
        )
    return sorted(found, key=lambda fallback: (-(fallback.flops or 0), -fallback.count))


def _coverage(coverage: Coverage) -> CoverageData:
    fallbacks = _fallbacks(coverage)
    return CoverageData(
        percent=coverage.percent,
        npu_flops=coverage.npu_flops,
        total_flops=coverage.total_flops,
        lowered=coverage.lowered,
        supported_percent=coverage.supported_percent,
        time_percent=coverage.time_percent,
        kernel_count=coverage.table.executions,
        fallback_count=sum(fallback.count for fallback in fallbacks),
        uncosted_count=len(coverage.uncosted),
        partitions=coverage.partitions,
        transfer_bytes=coverage.transfer_bytes,
        fallbacks=fallbacks,
        basis=coverage.basis,
    )


def _profile(simulation: Simulation) -> ProfileData:
    profile: Profile[None] = Profile(simulation)
    known = bool(simulation.kernels) or not simulation.uncosted
    by_group: Counter[str] = Counter()
    by_entry: Counter[str] = Counter()
    for timed in simulation.kernels:
        by_entry[timed.placed.kernel.entry] += timed.cycles
        by_group[timed.placed.kernel.work.group] += timed.cycles - timed.transfer_cycles
        by_group["transfer"] += timed.transfer_cycles
    return ProfileData(
        cost_model=COST_MODEL_VERSION,
        power_state=profile.power_state,
        mhz=simulation.state.mhz,
        cycles=profile.cycles if known else None,
        latency_ms=profile.latency_ms if known else None,
        energy_mj=profile.energy_mj if known else None,
        gops=profile.gops if known else None,
        gops_per_watt=profile.gops_per_watt if known else None,
        utilisation=profile.utilisation if known else None,
        peak_memory_bytes=simulation.peak_memory_bytes,
        device_memory_bytes=simulation.device_memory_bytes,
        uncosted_count=len(simulation.uncosted),
        cycles_by_group=dict(sorted((+by_group).items(), key=lambda item: (-item[1], item[0]))),
        cycles_by_bound=profile.cycles_by_bound(),
        heaviest=profile.heaviest(HEAVIEST_KERNELS),
        cycles_by_entry=dict(by_entry) if len(simulation.graph.entries) > 1 else {},
        fusion=simulation.fusion,
        cycles_by_source=profile.cycles_by_source(),
        unchecked=unchecked_kernels(simulation),
        launches=simulation.launches,
        peak_activation_bytes=simulation.peak_activation_bytes,
    )
