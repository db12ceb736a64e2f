"""Every figure that differs between two sets of baselines, each judged by the policy."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.guard.baselines import (
    Baselines,
    CensusBaseline,
    CoverageBaseline,
    KernelsBaseline,
    Key,
    LayersBaseline,
    MeasuredBaseline,
    ProfileBaseline,
)
from pytest_npucov.guard.deltas import Delta, LevelDelta
from pytest_npucov.guard.findings import Status
from pytest_npucov.guard.policy import MEASURED, Policy
from pytest_npucov.manifest.levels import in_order

OnTarget = CoverageBaseline | ProfileBaseline
Number = int | Fraction

# Quantities that no tolerance covers.
LEVEL, LAYER, DTYPE, UNCOSTED, PLACEMENT = "level", "layer", "dtype", "uncosted", "placement"
_COSTS = ("coverage", "fallbacks", "latency", "dispatches")


@dataclass(frozen=True)
class Change:
    key: Key
    level: str
    quantity: str
    subject: str
    old: Number | None
    new: Number | None
    status: Status
    is_share: bool = False
    """It is one kind's share of a total, which may rise while the total falls."""
    is_lowered: bool = False

    @property
    def is_better(self) -> bool:
        return _is_better(self.quantity, self.old, self.new)


def _is_better(quantity: str, old: Number | None, new: Number | None) -> bool:
    if old is None or new is None or quantity in (LEVEL, LAYER, DTYPE, PLACEMENT):
        return False
    return new > old if quantity == "coverage" else new < old


def find_changes(
    old: Baselines, new: Baselines, deltas: Mapping[str, LevelDelta], policy: Policy
) -> list[Change]:
    """For the baselines that both sides have."""
    judge = _Judge(deltas, policy)
    changes = [
        change
        for key in new
        if key in old
        for change in getattr(judge, key.check)(key, old[key], new[key])
    ]
    same_target = all(a.target == b.target for _, a, b in on_targets(old, new))
    return _as_a_whole(changes) if policy.allow_improvements and same_target else changes


def on_targets(old: Baselines, new: Baselines) -> Iterator[tuple[Key, OnTarget, OnTarget]]:
    """Yield the coverage and profile baselines that both sides have."""
    for key in new:
        if isinstance(before := old.get(key), OnTarget) and isinstance(after := new[key], OnTarget):
            yield key, before, after


def _as_a_whole(changes: list[Change]) -> list[Change]:
    """Fusing ops makes some counts rise and others fall; the costs tell which way it went."""
    gains = {change.quantity for change in changes if change.is_better}.intersection(_COSTS)
    # Work that moves onto the NPU takes the NPU's memory, and may start a partition there.
    means = ("ops", *(("memory", "partitions") if gains & {"coverage", "fallbacks"} else ()))

    def is_a_means(change: Change) -> bool:
        if change.is_better and change.is_lowered:
            return False  # fewer of the NPU's own ops: what the target could take is no comfort
        return change.quantity in means or change.is_share

    if not gains or not all(is_a_means(change) for change in changes if change.status == "failed"):
        return changes
    return [replace(c, status="improved") if c.status == "failed" else c for c in changes]


@dataclass(frozen=True)
class _Judge:
    """A method for each check."""

    deltas: Mapping[str, LevelDelta]
    policy: Policy

    def figure(
        self,
        where: tuple[Key, str],
        quantity: str,
        subject: str,
        old: Number | None,
        new: Number | None,
        ignored: bool = False,
        is_share: bool = False,
    ) -> Iterator[Change]:
        if old == new:
            return
        status: Status = "failed"
        if ignored:
            status = "ignored"
        elif (
            old is not None
            and new is not None
            and self.policy.tolerance(quantity).allows(old, new - old)
        ):
            status = "tolerated"
        elif self.policy.allow_improvements and _is_better(quantity, old, new):
            status = "improved"
        yield Change(*where, quantity, subject, old, new, status, is_share)

    def excuses(self, level: str) -> bool:
        return level in self.deltas and self.deltas[level].is_excused

    def levels(
        self, key: Key, old: Mapping[str, object], new: Mapping[str, object]
    ) -> Iterator[Change]:
        for level in in_order(old.keys() ^ new.keys()):
            yield Change(key, level, LEVEL, "level", int(level in old), int(level in new), "failed")

    def census(self, key: Key, old: CensusBaseline, new: CensusBaseline) -> Iterator[Change]:
        yield from self.levels(key, old.levels, new.levels)
        for level in in_order(old.levels.keys() & new.levels.keys()):
            before, after = (
                side.levels[level]
                | ((side.bookkeeping or {}).get(level, {}) if self.policy.bookkeeping else {})
                for side in (old, new)
            )
            # Views belong to no layer, so op counts cannot be split by layer.
            excused = self.excuses(level) and self.deltas[level].in_ignored_layers
            for op in sorted({*before, *after}):
                ignored = excused or self.policy.ignores("ignore_ops", op)
                yield from self.figure(
                    (key, level), "ops", op, before.get(op, 0), after.get(op, 0), ignored
                )

    def kernels(self, key: Key, old: KernelsBaseline, new: KernelsBaseline) -> Iterator[Change]:
        yield from self.levels(key, old.levels, new.levels)
        for level in in_order(old.levels.keys() & new.levels.keys()):
            before, after, where = old.levels[level], new.levels[level], (key, level)
            yield from self.kernel_counts(where, self.deltas[level].overall)
            for name in sorted({*before.totals, *after.totals}):
                quantity = "dispatches" if "dispatches" in name.split()[0] else "flops"
                figures = before.totals.get(name), after.totals.get(name)
                yield from self.figure(
                    where, quantity, name, *figures, self.excuses(level), name == "other_flops"
                )
            for op in sorted({*before.uncosted, *after.uncosted}):
                figures = before.uncosted.get(op, 0), after.uncosted.get(op, 0)
                ignored = self.excuses(level) or self.policy.ignores("ignore_ops", op)
                yield from self.figure(where, UNCOSTED, f"uncosted {op}", *figures, ignored)

    def layers(self, key: Key, old: LayersBaseline, new: LayersBaseline) -> Iterator[Change]:
        yield from self.levels(key, old.levels, new.levels)
        for level in in_order(old.levels.keys() & new.levels.keys()):
            delta = self.deltas[level]
            yield from self.kernel_counts((key, level), Delta.total(delta.by_layer.values()))
            for layer in sorted(delta.added_layers | delta.removed_layers):
                added = layer in delta.added_layers
                yield Change(key, level, LAYER, layer, int(not added), int(added), "failed")

    def kernel_counts(self, where: tuple[Key, str], delta: Delta) -> Iterator[Change]:
        """Kernels of one kind are judged together, since a new shape is one gone and one come."""
        level = self.deltas[where[1]]
        for label, load_time in sorted({(i.name.label, i.load_time) for i in delta.items}):
            family = [
                i
                for i in {*level.old_counts, *delta.items}
                if (i.name.label, i.load_time) == (label, load_time)
            ]
            own, old = delta.only(family), Counter({i: level.old_counts[i] for i in family})
            went, came = own.went.total(), own.came.total()
            dtypes = [{item.name.dtypes for item in side} for side in (own.went, own.came)]
            flops = self.policy.tolerance("flops")
            resized = (
                went == came
                and any(flops)
                and flops.allows(level.flops(old), level.flops(own.came) - level.flops(own.went))
            )
            status: Status = "failed"
            if went and came and dtypes[0] != dtypes[1]:
                status = "failed"  # a lost fp8 is never a matter of degree
            elif resized or self.policy.tolerance("ops").allows(old.total(), max(went, came)):
                status = "tolerated"
            elif self.policy.allow_improvements and not came and not family[0].name.is_lowered:
                status = "improved"
            subject = f"{label} kernels{' at load time' * load_time}"
            quantity = DTYPE if _is_widened(own) else "ops"
            counts = old.total(), old.total() - went + came
            yield Change(
                *where, quantity, subject, *counts, status, False, family[0].name.is_lowered
            )

    def coverage(self, key: Key, old: CoverageBaseline, new: CoverageBaseline) -> Iterator[Change]:
        where = (key, new.level)
        ignored = self.excuses(new.level) and old.target == new.target
        percents = [
            Fraction(100 * side.npu_flops, side.total_flops) if side.total_flops else None
            for side in (old, new)
        ]
        yield from self.figure(where, "coverage", "NPU coverage", percents[0], percents[1], ignored)
        before, after = _host_counts(old), _host_counts(new)
        yield from self.figure(
            where, "fallbacks", "fallbacks", before.total(), after.total(), ignored
        )
        for label in sorted({*before, *after}):
            subject = f"{label} on the host"
            yield from self.figure(
                where, "fallbacks", subject, before[label], after[label], ignored, is_share=True
            )

    def profile(self, key: Key, old: ProfileBaseline, new: ProfileBaseline) -> Iterator[Change]:
        where, level = (key, new.level), self.deltas.get(new.level)
        same_target = (old.target, old.cost_model) == (new.target, new.cost_model)
        ignored = same_target and self.excuses(new.level)
        yield from self.figure(
            where, "latency", "simulated latency", latency_ms(old), latency_ms(new), ignored
        )
        energies = [
            None if side.simulated_energy_nj is None else Fraction(side.simulated_energy_nj, 10**6)
            for side in (old, new)
        ]
        yield from self.figure(
            where, "energy", "simulated energy", energies[0], energies[1], ignored
        )
        yield from self.figure(
            where, "partitions", "NPU partitions", old.partitions, new.partitions, ignored
        )
        # With the same kernels, the peak moves only with the order of independent ops.
        reordered = same_target and level is not None and not level.overall and not level.by_layer
        peaks = old.simulated_peak_memory_bytes, new.simulated_peak_memory_bytes
        yield from self.figure(
            where, "memory", "simulated peak memory", *peaks, ignored or reordered
        )

    def measured(self, key: Key, old: MeasuredBaseline, new: MeasuredBaseline) -> Iterator[Change]:
        for name in sorted({*old.traces, *new.traces}):
            before, after, where = old.traces.get(name), new.traces.get(name), (key, name)
            if before is None or after is None:
                yield Change(
                    *where, LEVEL, "trace", int(after is None), int(before is None), "failed"
                )
                continue
            calls = [
                {(op, device): n for device, ops in side.placement.items() for op, n in ops.items()}
                for side in (before, after)
            ]
            for op, device in sorted({*calls[0], *calls[1]}):
                counts = calls[0].get((op, device), 0), calls[1].get((op, device), 0)
                ignored = self.policy.ignores("ignore_ops", op)
                yield from self.figure(where, PLACEMENT, f"{op} on {device}", *counts, ignored)
            if after.latency_ms is not None:
                stored = Fraction(str(before.latency_ms)) if before.latency_ms is not None else None
                now = Fraction(str(after.latency_ms))
                yield from self.figure(where, MEASURED, "measured latency", stored, now)


def _is_widened(delta: Delta) -> bool:
    """Whether a kernel that computes came back in the same shape with wider inputs."""
    went = {item.name.shape: item.name.input_bits for item in sorted(delta.went)}
    return any(
        item.name.input_bits > went.get(item.name.shape, item.name.input_bits)
        for item in delta.came
        if GROUP_OF.get(item.name.kind) != "memory"
    )


def latency_ms(profile: ProfileBaseline) -> Fraction | None:
    cycles, mhz = profile.simulated_cycles, Fraction(str(profile.simulated_mhz))
    return None if cycles is None or not mhz else cycles / mhz / 1000


def _host_counts(coverage: CoverageBaseline) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, total in coverage.on_host.items():
        counts[KernelName.parse(name).label] += total.count
    return counts
