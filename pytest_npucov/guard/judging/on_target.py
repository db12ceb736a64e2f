"""Judges the figures that depend on a target: coverage, fallbacks and the simulated profile."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from msgspec.structs import replace

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.guard.baselines.records import CoverageBaseline, Key, OnTarget, ProfileBaseline
from pytest_npucov.guard.differences.areas import Number, Spread
from pytest_npucov.guard.differences.difference import Difference, milliseconds
from pytest_npucov.guard.judging.changes import Change, Subject, judged
from pytest_npucov.guard.policy import Policy

ORDER_SHARE = Fraction(1, 10)
"""How far the simulated peak memory may move through the order of independent ops alone."""


def target_changes(difference: Difference, policy: Policy) -> list[Change]:
    changes: list[Change] = []
    for key, old, new in difference.on_targets:
        if old != new:
            judge = _TargetJudge(difference, policy, key, old, new)
            if isinstance(old, CoverageBaseline) and isinstance(new, CoverageBaseline):
                changes += judge.coverage(old, new)
            elif isinstance(old, ProfileBaseline) and isinstance(new, ProfileBaseline):
                changes += judge.profile(old, new)
    return changes


class _TargetJudge:
    def __init__(
        self, difference: Difference, policy: Policy, key: Key, old: OnTarget, new: OnTarget
    ) -> None:
        self._difference, self._policy, self._key, self._level = difference, policy, key, new.level
        self._delta = difference.levels.get(new.level)
        versions = [
            (side.target, side.level, getattr(side, "cost_model", 0)) for side in (old, new)
        ]
        self._is_like = versions[0] == versions[1] and self._delta is not None
        """Only the dumps differ, so the layers that changed account for the figures."""
        self._is_excused = self._is_like and self._delta is not None and self._delta.is_excused
        self._on_host = self._spread(difference.extra_on_host(key.target))

    def _spread(self, extra: dict[str, Number]) -> Spread:
        return self._difference.areas.spread(self._level, extra) if self._is_like else Spread()

    def _judged(
        self,
        quantity: str,
        words: str,
        old: Number | None,
        new: Number | None,
        spread: Spread | None = None,
        is_means: bool = False,
        is_detail: bool = False,
    ) -> list[Change]:
        subject = Subject(self._key, self._level, quantity, words, is_detail=is_detail)
        return judged(
            self._policy, subject, old, new, spread, ignored=self._is_excused, is_means=is_means
        )

    def coverage(self, old: CoverageBaseline, new: CoverageBaseline) -> Iterator[Change]:
        if (old.basis, new.basis) == ("lowered", "rules"):  # nothing is lowered any more
            new = replace(new, npu_flops=0)
        was, now = (
            _percent(old.npu_flops, old.total_flops),
            _percent(new.npu_flops, new.total_flops),
        )
        host_flops = self._spread(self._difference.extra_on_host(self._key.target, "flops"))
        flops = self._ignored_flops()
        rest = _percent(new.npu_flops - flops + host_flops.ignored, new.total_flops - flops)
        spread = Spread(ignored=now - rest) if now is not None and rest is not None else None
        # With less work on the NPU and no more on the host, the share falls for the better.
        is_lighter = new.total_flops - new.npu_flops <= old.total_flops - old.npu_flops
        # A call that only moves data has no share. The kernels tell whether its work could go.
        only_moves = now is None and self._delta is not None and not self._delta.new.uncosted
        if not (only_moves and self._policy.allow_improvements):
            yield from self._judged("coverage", "NPU coverage", was, now, spread, is_lighter)

        before, after = _host_counts(old), _host_counts(new)
        totals = self._judged(
            "fallbacks", "fallbacks", before.total(), after.total(), self._on_host
        )
        yield from totals
        is_means = any(change.status == "improved" for change in totals)
        is_same_elsewhere = not (self._on_host.rises or self._on_host.falls)
        ignored = self._ignored_labels() if self._on_host.ignored and is_same_elsewhere else ()
        for label in sorted({*before, *after}):
            spread = Spread(ignored=(after[label] - before[label]) * (label in ignored))
            words = f"{label} on the host"
            yield from self._judged(
                "fallbacks", words, before[label], after[label], spread, is_means, True
            )

    def _ignored_flops(self) -> int:
        layers = self._delta.ignored.values() if self._is_like and self._delta is not None else ()
        return sum(own.extra("gemm_flops") + own.extra("other_flops") for own in layers)

    def _ignored_labels(self) -> set[str]:
        layers = self._delta.ignored.values() if self._delta is not None else ()
        return {item.name.label for own in layers for item in own.old.kernels | own.new.kernels}

    def profile(self, old: ProfileBaseline, new: ProfileBaseline) -> Iterator[Change]:
        was, now = (milliseconds(side.simulated_cycles, side) for side in (old, new))
        time = self._spread(self._difference.extra_ms(self._key.target) or {})
        yield from self._judged("latency", "simulated latency", was, now, time)
        # A long prefill would hide a slower decode step inside a tolerance on their sum.
        before, after = old.simulated_cycles_by_entry, new.simulated_cycles_by_entry
        for entry in () if time.ignored else sorted(before.keys() & after.keys()):
            own = milliseconds(before[entry], old), milliseconds(after[entry], new)
            yield from self._judged("latency", f"simulated latency of @{entry}", *own)

        was_mj, now_mj = (
            None if side.simulated_energy_nj is None else Fraction(side.simulated_energy_nj, 10**6)
            for side in (old, new)
        )
        # Energy is not stored by layer, so each area is taken to draw the mean power. Where no
        # area gained time, the total itself shows all that rose.
        watts = now_mj / now if now and now_mj else 0
        energy = Spread(time.rises * watts * bool(time.falls), 0, time.ignored * watts)
        yield from self._judged("energy", "simulated energy", was_mj, now_mj, energy)

        # Work that moves onto the NPU takes the NPU's memory, and may start a partition there.
        is_means = bool(self._on_host.falls) and not self._on_host.rises
        yield from self._judged(
            "partitions", "NPU partitions", old.partitions, new.partitions, None, is_means
        )
        peaks = old.simulated_peak_memory_bytes, new.simulated_peak_memory_bytes
        for change in self._judged("memory", "simulated peak memory", *peaks, None, is_means):
            is_noise = change.status == "failed" and self._is_only_order(*peaks)
            yield Change(change.subject, *peaks, "ignored") if is_noise else change

    def _is_only_order(self, old: int | None, new: int | None) -> bool:
        """Return whether the peak moved a little, and no layer changed for the worse."""
        if old is None or new is None or self._delta is None or not self._is_like:
            return False
        improved = self._difference.improved_layers if self._policy.allow_improvements else set()
        is_same = improved.issuperset(self._delta.by_layer) and (improved or not self._delta)
        return bool(is_same) and abs(new - old) <= ORDER_SHARE * old


def _percent(part: Number, whole: Number) -> Fraction | None:
    return Fraction(100 * part, whole) if whole else None


def _host_counts(coverage: CoverageBaseline) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, total in coverage.on_host.items():
        counts[KernelName.parse(name).label] += total.count
    return counts
