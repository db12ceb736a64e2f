"""Compares a compiler's own estimates. They are the same in every run, so any change is drift."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines.records import Key
from pytest_npucov.guard.findings import Finding
from pytest_npucov.guard.judging.changes import PLACEMENT, Change, Subject, judged
from pytest_npucov.guard.policy import Policy
from pytest_npucov.layers.paths import fold_paths
from pytest_npucov.traces.vela import LayerEstimate

CYCLES = "estimated cycles"
"""A quantity that no tolerance covers, and the kind of its finding."""
LEFT_HOST = "left the host"


def estimate_changes(
    key: Key,
    trace: str,
    old: Mapping[str, LayerEstimate],
    new: Mapping[str, LayerEstimate],
    policy: Policy,
) -> Iterator[Change]:
    """Yield each op that came to the CPU or left it, and each layer whose cycles differ."""
    for layer in {**new, **old}:
        before, after = (side.get(layer, LayerEstimate()) for side in (old, new))
        ignored = policy.ignores("ignore_layers", layer)
        found: list[Change] = []
        was, now = Counter(before.on_cpu), Counter(after.on_cpu)
        for op in sorted({*was, *now}):
            # No setting but a rule to ignore passes a fallback, although it saves NPU cycles.
            worse = now[op] > was[op]
            quantity, kind = (PLACEMENT, findings.FELL_BACK) if worse else (LEFT_HOST, LEFT_HOST)
            subject = Subject(key, trace, quantity, f"{op} on the CPU in {layer}", kind)
            is_ignored = ignored or policy.ignores("ignore_ops", op)
            found += judged(policy, subject, was[op], now[op], ignored=is_ignored)
        ops = {*before.on_npu, *after.on_npu}
        ignored |= bool(ops) and all(policy.ignores("ignore_ops", op) for op in ops)
        quantity = CYCLES if layer in new else PLACEMENT  # a file that was cut short is no gain
        subject = Subject(key, trace, quantity, f"{CYCLES} of {layer}", CYCLES)
        found += judged(
            policy, subject, before.cycles, after.cycles, ignored=ignored, is_means=was > now
        )
        yield from (replace(change, layer=layer) for change in found)


def estimate_findings(changes: Sequence[Change]) -> Iterator[Finding]:
    """Yield one finding for each trace and kind of change, the fallbacks first."""
    alike: dict[tuple[str, str], list[Change]] = {}
    for change in sorted(changes, key=_rank):
        if change.layer is not None:
            alike.setdefault((change.subject.kind, change.subject.level), []).append(change)
    for (kind, trace), found in alike.items():
        layers = fold_paths({change.layer or "" for change in found})
        details = [f"{change.subject.words}: {change.old} -> {change.new}" for change in found]
        if kind == CYCLES:
            extra = sum((change.new or 0) - (change.old or 0) for change in found)
            details.insert(
                0, f"{extra:+} NPU cycles by the compiler's estimate, which leaves out the CPU"
            )
        yield Finding(kind, trace, layers=layers, details=details)


def _rank(change: Change) -> tuple[bool, float]:
    extra = float((change.new or 0) - (change.old or 0))
    return change.subject.kind != findings.FELL_BACK, -abs(extra)
