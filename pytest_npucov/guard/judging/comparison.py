"""Judges every figure that differs in the baselines of a model's levels and traces."""

from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction

from msgspec import Struct

from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines.records import (
    ByLevel,
    CensusBaseline,
    KernelsBaseline,
    Key,
    MeasuredBaseline,
)
from pytest_npucov.guard.differences.areas import Spread
from pytest_npucov.guard.differences.contents import Item, flattened, level_counts
from pytest_npucov.guard.differences.deltas import Delta, LevelDelta
from pytest_npucov.guard.differences.difference import Difference
from pytest_npucov.guard.findings import Status
from pytest_npucov.guard.judging.changes import (
    LAYER,
    LEVEL,
    PLACEMENT,
    UNCOSTED,
    VETO,
    Change,
    Subject,
    judged,
    presence,
)
from pytest_npucov.guard.judging.estimates import estimate_changes
from pytest_npucov.guard.judging.on_target import target_changes
from pytest_npucov.guard.policy import MEASURED, Policy

# The tolerance that applies to each of a level's totals, and whether the layers share it out.
_TOTALS = {
    "gemm_flops": ("flops", True),
    "other_flops": ("flops", True),
    "load_time_gemm_flops": ("flops", False),
    "dispatches": ("dispatches", True),
    "load_time_dispatches": ("dispatches", False),
    "weight_bytes": ("memory", True),
    "transient_bytes": ("memory", False),
    "state_bytes": ("memory", False),
    "transfer_bytes": ("memory", False),
}
_MEANS = ("other_flops", "load_time_gemm_flops", "load_time_dispatches")
_ZERO_IF_ABSENT = ("state_bytes", "transfer_bytes")


def find_changes(difference: Difference, policy: Policy) -> list[Change]:
    """Return the changes in the baselines that both sides have."""
    changes: list[Change] = []
    for key, new in difference.new.items():
        old = difference.old.get(key)
        if isinstance(old, MeasuredBaseline) and isinstance(new, MeasuredBaseline):
            changes += _measured(key, old, new, policy)
        elif isinstance(old, ByLevel) and isinstance(new, ByLevel):
            for level in dict.fromkeys([*difference.new.levels, *difference.old.levels]):
                if (level in old.levels) != (level in new.levels):
                    changes.append(
                        presence(Subject(key, level, LEVEL, "level"), level in new.levels)
                    )
                elif level in new.levels:
                    changes += _LevelJudge(difference, policy, key, level).changes(old, new)
    return changes + target_changes(difference, policy)


class _LevelJudge(Struct, frozen=True):
    """Judges one level of the census, the kernels or the layers."""

    difference: Difference
    policy: Policy
    key: Key
    level: str

    def changes(self, old: ByLevel, new: ByLevel) -> Iterator[Change]:
        if isinstance(old, CensusBaseline) and isinstance(new, CensusBaseline):
            yield from self._census(old, new)
            yield from self._idle_attributes(old, new)
            return
        yield from self._vetoes()
        yield from self._devices()
        if isinstance(new, KernelsBaseline):
            yield from self._totals()
            yield from self._uncosted()
        else:
            for layer in sorted(self._delta.added_layers | self._delta.removed_layers):
                yield presence(self._subject(LAYER, layer), layer in self._delta.added_layers)
        yield from self._kernel_counts(whole_level=isinstance(new, KernelsBaseline))

    @property
    def _delta(self) -> LevelDelta:
        return self.difference.levels[self.level]

    @property
    def _has_improved(self) -> bool:
        changed = self.difference.levels.get(self.level)
        return bool(changed and self.difference.improved_layers.intersection(changed.by_layer))

    def _subject(
        self, quantity: str, words: str, kind: str = "", is_detail: bool = False
    ) -> Subject:
        return Subject(self.key, self.level, quantity, words, kind, is_detail)

    def _census(self, old: CensusBaseline, new: CensusBaseline) -> Iterator[Change]:
        policy, delta = self.policy, self.difference.levels.get(self.level)
        before, after = (
            Counter(side.levels[self.level])
            + Counter((side.bookkeeping or {}).get(self.level) if policy.bookkeeping else {})
            for side in (old, new)
        )
        if before == after:
            return
        npu_ops, respelt = {*old.npu_ops, *new.npu_ops}, _respelt(delta)
        for op in sorted({*before, *after}):
            ignored = policy.ignores("ignore_ops", op)
            if op in npu_ops:
                # An NPU op that does no work, such as a wait, shows nowhere but here.
                is_gone = after[op] < before[op]
                subject = self._subject(VETO if is_gone else "ops", op, findings.NPU_OP)
                yield from judged(policy, subject, before[op], after[op], ignored=ignored)
                continue
            # Op counts have no layers. The kernels, which have, show what else changed.
            ignored |= delta is not None and bool(delta.ignored or op in delta.ignored_ops)
            subject, is_means = self._subject("ops", op), self._has_improved and op not in respelt
            for change in judged(
                policy, subject, before[op], after[op], ignored=ignored, is_means=is_means
            ):
                is_waived = (
                    change.status == "failed" and policy.allow_respelling and delta is not None
                )
                yield Change(subject, change.old, change.new, "tolerated") if is_waived else change

    def _idle_attributes(self, old: CensusBaseline, new: CensusBaseline) -> Iterator[Change]:
        """Yield the values that gave way to others. Ops that only come or go are counted above."""
        stored = [side.idle_attributes.get(self.level, {}) for side in (old, new)]
        named = {(op, name) for ops in stored for op, names in ops.items() for name in names}
        for op, name in sorted(named):
            before, after = (
                Counter(ops.get(op, {}).get(name) or {"none": side.levels[self.level].get(op, 0)})
                for ops, side in zip(stored, (old, new), strict=True)
            )
            if before - after and after - before:
                ignored = self.policy.ignores("ignore_ops", op)
                for value in (*sorted(before - after), *sorted(after - before)):
                    words = f"{op} with {name} = {value}"
                    subject = self._subject(VETO, words, findings.ATTRIBUTE)
                    yield from judged(
                        self.policy, subject, before[value], after[value], ignored=ignored
                    )

    def _vetoes(self) -> Iterator[Change]:
        counts: Counter[tuple[str, str]] = Counter()
        for vetoes in self.difference.vetoes[self.level].values():
            for veto in vetoes:
                counts[veto.subject, veto.kind] += veto.times * veto.is_hard
        for (words, kind), count in sorted((+counts).items()):
            yield Change(self._subject(VETO, words, kind), 0, count, "failed")

    def _devices(self) -> Iterator[Change]:
        moved = {layer: own.kernels_moved for layer, own in self._delta.by_layer.items()}
        kept = sum(n for layer, n in moved.items() if layer not in self.difference.improved_layers)
        subject = self._subject("fallbacks", "kernels on another device", findings.DEVICE)
        yield from judged(self.policy, subject, 0, sum(moved.values()), is_means=not kept)

    def _totals(self) -> Iterator[Change]:
        delta, difference = self._delta, self.difference
        for name in sorted({*delta.old.totals, *delta.new.totals}):
            total = name.partition(" ")[0]  # an entry point's is stored as `TOTAL of @ENTRY`
            quantity, has_layers = _TOTALS.get(total, ("flops", False))
            absent = 0 if total in _ZERO_IF_ABSENT else None
            old, new = delta.old.totals.get(name, absent), delta.new.totals.get(name, absent)
            spread, ignored, is_means = (
                None,
                delta.is_excused,
                total in _MEANS and self._has_improved,
            )
            if has_layers and name == total and delta.old.totals.keys() >= {"weight_bytes"}:
                extra = difference.extra(self.level, total)
                spread, ignored = difference.areas.spread(self.level, extra), False
                rest = {k: n for k, n in extra.items() if k not in difference.improved_layers}
                rises = difference.areas.spread(self.level, rest).rises
                is_means &= self.policy.tolerance(quantity).allows(old or 0, rises)
            elif total == "transient_bytes" and old is not None and new is not None:
                spread, ignored = Spread(ignored=_explained(new - old, delta)), False
            subject = self._subject(quantity, name, is_detail=total.startswith("load_time"))
            yield from judged(
                self.policy, subject, old, new, spread, ignored=ignored, is_means=is_means
            )

    def _uncosted(self) -> Iterator[Change]:
        old, new = Counter(self._delta.old.uncosted), Counter(self._delta.new.uncosted)
        is_told = any(item.is_uncosted for item in self._delta.kernels.items)
        for op in sorted({*old, *new}):
            ignored = self.policy.ignores("ignore_ops", op)
            ignored |= op in self._delta.ignored_ops and not is_told
            subject = self._subject(UNCOSTED, f"uncosted {op}")
            yield from judged(self.policy, subject, old[op], new[op], ignored=ignored)

    def _kernel_counts(self, whole_level: bool) -> Iterator[Change]:
        """Kernels of one label are judged together, since a new shape is one gone and one come."""

        def family(item: Item) -> tuple[str, bool]:
            return item.name.label, item.load_time

        delta, difference = self._delta, self.difference
        if not delta:
            return
        improved = difference.improved_layers if self.policy.allow_improvements else ()
        rest = Delta.total(d.kernels for k, d in delta.by_layer.items() if k not in improved)
        vetoed = Delta.total(
            delta.by_layer[layer].kernels for layer in difference.vetoes[self.level]
        )
        by_layer, open_, barred = (each.grouped(family) for each in (delta.kernels, rest, vetoed))
        counts = Delta(level_counts(delta.old)).grouped(family)
        for key, own in (delta.overall.grouped(family) if whole_level else by_layer).items():
            old, first = counts.get(key, Delta()).went, min(own.items)
            left = open_.get(key, Delta()) if key in by_layer else own
            status = self._kernel_status(left, old, key in barred) if left else "improved"
            words = f"{first.name.label} kernels{' at load time' * first.load_time}"
            subject = self._subject("ops", words, is_detail=True)
            yield Change(subject, old.total(), old.total() + own.net(lambda item: 1), status)

    def _kernel_status(self, delta: Delta[Item], old: Counter[Item], is_vetoed: bool) -> Status:
        went, came = delta.went.total(), delta.came.total()
        dtypes = [{item.name.dtypes for item in side} for side in (delta.went, delta.came)]
        if went and came and dtypes[0] != dtypes[1]:
            return "failed"  # another dtype is never a matter of degree
        if self.policy.tolerance("ops").allows(old.total(), max(went, came)):
            return "tolerated"
        flops, size = self.policy.tolerance("flops"), self._size
        if went == came and any(flops) and flops.allows(Delta(came=old).net(size), delta.net(size)):
            return "tolerated"
        return (
            "improved" if self.policy.allow_improvements and not (came or is_vetoed) else "failed"
        )

    def _size(self, item: Item) -> int:
        """Return a kernel's FLOPs or, if it has none, its elements, so that growth always shows."""
        elements = flattened(item.name).shape
        return self._delta.flops_of(item) or (int(elements) if elements.isdecimal() else 1)


def _respelt(delta: LevelDelta | None) -> set[str]:
    """Return the ops in which kernels are now written that were there before in other ops."""
    if delta is None:
        return set()
    phases = (delta.old.per_call, delta.new.per_call), (delta.old.load_time, delta.new.load_time)
    return {
        op
        for old, new in phases
        for name in old.keys() & new.keys()
        if old[name].count >= new[name].count
        for op in set(new[name].op.split()) - set(old[name].op.split())
    }


def _explained(extra_bytes: int, delta: LevelDelta) -> int:
    """Return as much of a change of memory as the buffers of ignored layers can account for."""
    changed = Delta.total(
        Delta.between(own.old.dispatches, own.new.dispatches) for own in delta.ignored.values()
    )
    most = sum(each.written * count for each, count in (changed.went + changed.came).items())
    return max(-most, min(extra_bytes, most))


def _measured(
    key: Key, old: MeasuredBaseline, new: MeasuredBaseline, policy: Policy
) -> Iterator[Change]:
    for name in sorted({*old.traces, *new.traces}):
        before, after = old.traces.get(name), new.traces.get(name)
        if before is None or after is None:
            yield presence(Subject(key, name, LEVEL, "trace"), before is None)
            continue
        yield from estimate_changes(key, name, before.estimates, after.estimates, policy)
        calls = [_calls(side.placement) for side in (before, after)]
        for op, device in sorted({*calls[0], *calls[1]}):
            subject, ignored = (
                Subject(key, name, PLACEMENT, f"{op} on {device}"),
                policy.ignores("ignore_ops", op),
            )
            yield from judged(
                policy, subject, calls[0][op, device], calls[1][op, device], ignored=ignored
            )
        if after.latency_ms is not None:
            was, now = (
                None if ms is None else Fraction(str(ms))
                for ms in (before.latency_ms, after.latency_ms)
            )
            yield from judged(policy, Subject(key, name, MEASURED, "measured latency"), was, now)


def _calls(placement: Mapping[str, Mapping[str, int]]) -> Counter[tuple[str, str]]:
    return Counter({(op, device): n for device, ops in placement.items() for op, n in ops.items()})
