"""Compares a model's traces, and a compiler's own estimates, with their baselines."""

from collections import Counter
from collections.abc import Iterator, Mapping

from pytest_npucov.graph import reported
from pytest_npucov.graph.paths import fold_paths
from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines.records import Baselines, MeasuredBaseline, TraceBaseline
from pytest_npucov.guard.figures import limit_key
from pytest_npucov.guard.findings import Figure, Finding, Status
from pytest_npucov.guard.policy import MEASURED, Policy
from pytest_npucov.traces.estimated.records import LayerEstimate

CYCLES = "estimated cycles"
"""The quantity of a layer's cycles, and the kind of its finding."""
LEFT_HOST = "left the host"
PLACEMENT = "placement"
_OWN_TOLERANCE = limit_key(reported.CYCLES)


def measured_figures(
    old: Baselines, new: Baselines, policy: Policy, time: str = ""
) -> Iterator[Figure]:
    """`time` names the model's time. A team's latency outranks a compiler's cycles."""
    for name, before, after in _traces(old, new):
        if before is None or after is None:
            sides = int(after is None), int(before is None)
            yield _figure(name, "level", "trace", *sides, "failed")
            continue
        is_outranked = time == reported.LATENCY and _OWN_TOLERANCE not in policy.tolerances
        for kind, layer, figure in _estimates(name, before.estimates, after.estimates, policy):
            if is_outranked and kind == CYCLES and layer in after.estimates:
                figure.status = "ignored" if figure.status == "ignored" else "noted"
            yield figure
        was, now = _calls(before.placement), _calls(after.placement)
        for op, device in sorted({*was, *now}):
            if was[op, device] != now[op, device]:
                status: Status = "ignored" if policy.ignores("ignore_ops", op) else "failed"
                counts = was[op, device], now[op, device]
                yield _figure(name, PLACEMENT, f"{op} on {device}", *counts, status)
        if after.latency_ms is not None and before.latency_ms != after.latency_ms:
            status = _time_status(before.latency_ms, after.latency_ms, policy)
            times = before.latency_ms, after.latency_ms
            yield _figure(name, MEASURED, "measured latency", *times, status, "ms")


def measured_findings(old: Baselines, new: Baselines, policy: Policy) -> Iterator[Finding]:
    """Yield one finding for each trace and kind of change, the fallbacks first."""
    alike: dict[tuple[str, str], list[tuple[str, Figure]]] = {}
    for name, before, after in _traces(old, new):
        if before is None or after is None:
            continue
        for kind, layer, figure in _estimates(name, before.estimates, after.estimates, policy):
            if figure.status != "ignored":
                alike.setdefault((kind, name), []).append((layer, figure))
    for kind, trace in sorted(alike, key=lambda key: key[0] != findings.FELL_BACK):
        figures = sorted((figure for _, figure in alike[kind, trace]), key=lambda f: -abs(_more(f)))
        details = [f"{figure.subject}: {figure.old} -> {figure.new}" for figure in figures]
        if kind == CYCLES:
            more = sum(map(_more, figures))
            said = f"{more:+} NPU cycles by the compiler's estimate, which leaves out the CPU"
            details.insert(0, said)
        layers = fold_paths(layer for layer, _ in alike[kind, trace])
        yield Finding(kind, trace, layers=layers, details=details)


def _more(figure: Figure) -> float:
    return (figure.new or 0) - (figure.old or 0)


def _traces(
    old: Baselines, new: Baselines
) -> Iterator[tuple[str, TraceBaseline | None, TraceBaseline | None]]:
    before, after = old.of(MeasuredBaseline), new.of(MeasuredBaseline)
    if before and after:
        for name in sorted({*before.traces, *after.traces}):
            yield name, before.traces.get(name), after.traces.get(name)


def _figure(
    trace: str,
    quantity: str,
    subject: str,
    old: float | None,
    new: float | None,
    status: Status,
    unit: str = "",
) -> Figure:
    where = findings.MEASURED, "measured", "", trace
    return Figure(*where, quantity, subject, old, new, status, unit=unit)


def _time_status(old: float | None, new: float, policy: Policy) -> Status:
    if old is None:
        return "failed"
    if policy.tolerance(MEASURED).allows(old, new - old):
        return "tolerated"
    return "improved" if new < old and policy.allow_improvements else "failed"


def _calls(placement: Mapping[str, Mapping[str, int]]) -> Counter[tuple[str, str]]:
    return Counter({(op, device): n for device, ops in placement.items() for op, n in ops.items()})


def _estimates(
    trace: str, old: Mapping[str, LayerEstimate], new: Mapping[str, LayerEstimate], policy: Policy
) -> Iterator[tuple[str, str, Figure]]:
    """Yield the kind and the layer of each change: ops on the CPU, and the NPU's cycles."""
    gain: Status = "improved" if policy.allow_improvements else "failed"
    is_tolerated = _are_cycles_tolerated(old, new, policy)
    for layer in {**new, **old}:
        before, after = old.get(layer, LayerEstimate()), new.get(layer, LayerEstimate())
        is_ignored = policy.ignores("ignore_layers", layer)
        was, now = Counter(before.on_cpu), Counter(after.on_cpu)
        for op in sorted(op for op in {*was, *now} if was[op] != now[op]):
            # No setting but a rule to ignore passes a fallback, although it saves NPU cycles.
            kind, quantity, status = LEFT_HOST, LEFT_HOST, gain
            if now[op] > was[op]:
                kind, quantity, status = findings.FELL_BACK, PLACEMENT, "failed"
            if is_ignored or policy.ignores("ignore_ops", op):
                status = "ignored"
            subject = f"{op} on the CPU in {layer}"
            yield kind, layer, _figure(trace, quantity, subject, was[op], now[op], status)
        if before.cycles != after.cycles:
            # A file that was cut short is no gain.
            is_gain = layer in new and (after.cycles < before.cycles or was > now)
            status = gain if is_gain else "failed"
            if layer in new and is_tolerated:
                status = "tolerated"
            ops = {*before.on_npu, *after.on_npu}
            if is_ignored or (ops and all(policy.ignores("ignore_ops", op) for op in ops)):
                status = "ignored"
            cycles = before.cycles, after.cycles
            yield CYCLES, layer, _figure(trace, CYCLES, f"{CYCLES} of {layer}", *cycles, status)


def _are_cycles_tolerated(
    old: Mapping[str, LayerEstimate], new: Mapping[str, LayerEstimate], policy: Policy
) -> bool:
    """A tolerance is on the whole model, where one layer's gain pays for no other's loss."""
    changes = [
        new[layer].cycles - old.get(layer, LayerEstimate()).cycles
        for layer in new
        if not policy.ignores("ignore_layers", layer)
    ]
    rises = sum(change for change in changes if change > 0)
    falls = rises - sum(changes)
    tolerance = policy.tolerances.get(_OWN_TOLERANCE, policy.tolerance("latency"))
    return tolerance.allows(sum(layer.cycles for layer in old.values()), max(rises, falls))
