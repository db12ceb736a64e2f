"""Fit the host's cost model to traces, and try it on traces that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_npucov.npu.cost.host import HostLoad, host_load, host_us
from pytest_npucov.npu.target.hardware import Host
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.traces.compare import Comparison, compare
from pytest_npucov.traces.profile import HOST_DEVICES, MeasuredProfile, Stint

_ROUNDS = 5000
# The fit can find that an amount costs nothing, but a target's figures are finite and above zero.
_LEAST_NS = 1e-6
_LEAST_OVERHEAD_NS = 1.0


@dataclass(frozen=True)
class Prediction:
    """A host's simulated time for the ops of one trace whose work is known."""

    source: str
    comparison: Comparison
    covered_share: float
    """How much of the trace's CPU op time those ops have. The rest is views and unknown work."""


class _Sample(NamedTuple):
    load: HostLoad
    stint: Stint


def fit_host(profiles: Sequence[MeasuredProfile], watts: float) -> Host:
    """Return a host with the dtypes and groups that the traces hold, and no others.

    Each trace counts the same, however long it is. Profiles come from `read_host_work`.
    """
    traces = [_samples(profile) for profile in profiles]
    samples = [sample for trace in traces for sample in trace]
    totals_us = [sum(sample.stint.time_us for sample in trace) for trace in traces]
    dtypes = sorted({load.dtype for load, _ in samples if load.gemm_flops})
    groups = sorted({load.group for load, _ in samples if load.elements})
    amounts = [
        [
            1,
            load.bytes,
            *(load.gemm_flops if load.dtype == dtype else 0 for dtype in dtypes),
            *(load.elements if load.group == group else 0 for group in groups),
        ]
        for load, _ in samples
    ]
    calls = np.array([stint.calls for _, stint in samples])
    overhead_ns, *unit_ns = _solve(
        np.array(amounts, float) * calls[:, None],
        np.array([stint.time_us * 1e3 for _, stint in samples]),
        np.repeat(1 / np.array(totals_us), [len(trace) for trace in traces]),
    ).tolist()
    gb_per_s, *rates = (1 / max(ns, _LEAST_NS) for ns in unit_ns)
    return Host(
        overhead_us=max(overhead_ns, _LEAST_OVERHEAD_NS) / 1e3,
        gb_per_s=gb_per_s,
        gemm_gflops=dict(zip(dtypes, rates[: len(dtypes)], strict=True)),
        elements_per_ns=dict(zip(groups, rates[len(dtypes) :], strict=True)),
        watts=watts,
    )


def completed(fitted: Host, base: Host) -> Host:
    """Return the fit with the base's figures for whatever the traces did not hold."""
    return replace(
        fitted,
        gemm_gflops={**base.gemm_gflops, **fitted.gemm_gflops},
        elements_per_ns={**base.elements_per_ns, **fitted.elements_per_ns},
    )


def predict(profile: MeasuredProfile, host: Host) -> Prediction:
    samples = _samples(profile)
    measured = [stint.event(calls=stint.calls) for _, stint in samples]
    simulated = [
        replace(event, duration_us=host_us(load, host) * stint.calls)
        for event, (load, stint) in zip(measured, samples, strict=True)
    ]
    on_host_us = sum(s.time_us for s in profile.stints if s.site.device in HOST_DEVICES)
    covered_share = sum(event.duration_us for event in measured) / on_host_us
    return Prediction(profile.source, compare(simulated, measured), covered_share)


def leave_one_out(profiles: Sequence[MeasuredProfile], base: Host) -> list[Prediction]:
    """Return the prediction of each trace by a fit to all the others."""
    predictions = []
    for index, profile in enumerate(profiles):
        fitted = fit_host([*profiles[:index], *profiles[index + 1 :]], base.watts)
        predictions.append(predict(profile, completed(fitted, base)))
    return predictions


def _samples(profile: MeasuredProfile) -> list[_Sample]:
    samples = [
        _Sample(host_load(stint.site.work), stint)
        for stint in profile.stints
        if stint.site.work and not stint.site.part_of and stint.site.device in HOST_DEVICES
    ]
    if not any(stint.time_us for _, stint in samples):
        raise NpucovError(
            profile.source,
            "has no CPU op with shapes, so the work that took the time is unknown",
            "In PyTorch, profile with record_shapes=True.",
        )
    return samples


def _solve(
    amounts: NDArray[np.float64], times: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the cost of a unit of each amount, by the updates of a Poisson regression.

    Least squares would follow the few longest ops and could make a cost negative. This allows
    an op an error that grows with its time, and keeps the fitted total equal to the measured.
    """
    totals = np.maximum(weights @ amounts, np.finfo(float).tiny)
    equal_shares = np.where(weights @ amounts > 0, weights @ times, 0.0) / len(totals)
    costs: NDArray[np.float64] = equal_shares / totals
    for _ in range(_ROUNDS):
        costs *= (weights * times / np.maximum(amounts @ costs, _LEAST_NS)) @ amounts / totals
    return costs
