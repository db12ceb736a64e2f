"""Stored baselines and a new manifest into findings. The old dumps are not needed."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines import (
    Baselines,
    CensusBaseline,
    CoverageBaseline,
    ProfileBaseline,
)
from pytest_npucov.guard.causes import Cause, find_causes
from pytest_npucov.guard.comparison import (
    DTYPE,
    LAYER,
    LEVEL,
    UNCOSTED,
    Change,
    Number,
    find_changes,
    on_targets,
)
from pytest_npucov.guard.deltas import Delta, Item, level_deltas
from pytest_npucov.guard.findings import Diagnosis, Figure, Finding, KernelChange
from pytest_npucov.guard.policy import Policy
from pytest_npucov.layers.paths import fold_paths, unfold_path
from pytest_npucov.manifest.levels import SOURCE_LEVELS, in_order
from pytest_npucov.manifest.rows import kernel_table
from pytest_npucov.manifest.schema import Manifest

_KIND_OF = {
    "ops": findings.OP_COUNT,
    "flops": findings.FLOPS,
    "dispatches": findings.DISPATCHES,
    "coverage": findings.COVERAGE,
    "fallbacks": findings.FELL_BACK,
    "partitions": findings.PARTITIONS,
    "latency": findings.LATENCY,
    "energy": findings.ENERGY,
    "memory": findings.MEMORY,
    DTYPE: findings.DTYPE,
    UNCOSTED: findings.UNCOSTED,
}
_ADDED_OR_REMOVED = {
    LEVEL: (findings.LEVEL_REMOVED, findings.LEVEL_ADDED),
    LAYER: (findings.LAYER_REMOVED, findings.LAYER_ADDED),
}


def diagnose(old: Baselines, new: Baselines, policy: Policy, manifest: Manifest) -> Diagnosis:
    """Compare the baselines that `old` has with `new`, which were made from `manifest`."""
    return _Comparison(old, new, manifest, policy).diagnosis()


class _Comparison:
    def __init__(self, old: Baselines, new: Baselines, manifest: Manifest, policy: Policy) -> None:
        self.old, self.new, self.manifest, self.policy = old, new, manifest, policy
        self.deltas = level_deltas(old, self.new, policy)
        self.changes = find_changes(old, self.new, self.deltas, policy)
        self.outside_causes = list(_outside_causes(old, self.new))
        self.failed = [change for change in self.changes if change.status == "failed"]
        # Costs and reasons are told for one target: the first that fails, or else the first.
        targets = [change.key.target for change in self.failed if change.key.target]
        self.target = next(iter(targets or manifest.targets))
        self.cost_level = manifest.targets[self.target].level

    def diagnosis(self) -> Diagnosis:
        levels = in_order(
            [*self.deltas, *(c.level for c in self.changes if c.key.check != "measured")]
        )
        failing = [level for level in levels if any(c.level == level for c in self.failed)]
        differing = {change.level for change in self.changes}
        causes = find_causes(self.deltas)
        found = [*self._level_findings(), *sorted(map(self._finding, causes), key=_impact)]
        if len(causes) == 1 and found[-1].simulated_ms is not None and not self.outside_causes:
            # An only cause also has what it costs other layers, in transfers and lost fusion.
            found[-1].simulated_ms = self._extra_ms(self._extra_ms_by_layer or ())
        first = failing[0] if failing else None
        earlier = levels[: levels.index(first)] if first else []
        return Diagnosis(
            failed=bool(self.failed),
            first_level=first,
            unchanged_levels=[level for level in earlier if level not in differing],
            layers=self._ranked_layers(),
            findings=found + self._placement_findings(causes),
            figures=[_figure(change) for change in self.changes],
            notes=list(self._notes(first, earlier, differing)) if self.changes else [],
        )

    def _level_findings(self) -> Iterator[Finding]:
        changes = [c for c in self.changes if c.quantity == LEVEL and c.key.check != "measured"]
        for level, kind in dict.fromkeys((c.level, _kind(c)) for c in changes):
            file = self.manifest.levels[level].file if level in self.manifest.levels else None
            yield Finding(kind, level, file=file)

    def _finding(self, cause: Cause) -> Finding:
        delta, level = cause.delta(cause.level), self.deltas[cause.level]
        layers = cause.by_level[cause.level].keys()
        kernels = self._kernel_changes(cause.level, delta, layers)
        costed = cause.by_level.get(self.cost_level, {})
        later = self._kernel_changes(self.cost_level, cause.delta(self.cost_level), costed.keys())
        on_host = [change for change in later if change.host_reason]
        kinds = list(cause.kinds)
        if any(change.uncosted_reason for change in kernels):
            kinds.insert(0, findings.UNCOSTED)
        if on_host and self._is_more_on_host(cause.delta(self.cost_level), on_host):
            kinds.append(findings.FELL_BACK)
        else:
            on_host = []
        kind, *also = dict.fromkeys(kinds)
        touched = {layer for by_layer in cause.by_level.values() for layer in by_layer}
        told = {change.kernel for change in kernels if change.host_reason}
        return Finding(
            kind=kind,
            also=also,
            level=cause.level,
            later_levels=list(cause.by_level)[1:],
            layers=fold_paths(cause.sites),
            kernels=kernels,
            fallbacks=[change for change in on_host if change.kernel not in told],
            flops=level.flops(_per_call(delta.came)) - level.flops(_per_call(delta.went)),
            simulated_ms=None if kind == findings.UNCOSTED else self._extra_ms(touched),
            file=self.manifest.levels[cause.level].file,
            line=self._line(cause.level, layers, [k.kernel for k in kernels if k.count > 0]),
        )

    def _is_more_on_host(self, delta: Delta, came: Sequence[KernelChange]) -> bool:
        """Kernels that only replace others on the host did not fall back."""
        before = stored.on_host if (stored := self.old.of(CoverageBaseline, self.target)) else {}
        went = sum(n for item, n in _per_call(delta.went).items() if str(item.name) in before)
        return sum(change.count for change in came) > went

    def _kernel_changes(
        self, level: str, delta: Delta, layers: Collection[str]
    ) -> list[KernelChange]:
        """The most FLOPs first."""
        if not delta:
            return []
        flops, table = (
            self.deltas[level].flops_each,
            kernel_table(self.manifest, self.target, level),
        )
        arrivals = {
            (row.work.name, row.load_time): (
                row.reason or None,
                row.uncosted,
                [p.work.kind for p in row.parts],
            )
            for row in table
            if row.layer in layers
        }
        signed = [*((item, -count) for item, count in delta.went.items()), *delta.came.items()]
        signed.sort(key=lambda pair: (-flops.get(pair[0], 0) * abs(pair[1]), -abs(pair[1]), pair))
        return [
            KernelChange(
                str(name), count, load_time, *(arrivals[str(name), load_time] if count > 0 else ())
            )
            for (name, load_time), count in signed
        ]

    def _line(self, level: str, layers: Collection[str], names: Sequence[str]) -> int | None:
        """Of the first of these kernels that came, or else of the layers that lost some."""
        data = self.manifest.levels[level]
        rows = [row for row in data.kernels if row.layer in layers]
        named = [row for row in rows if data.works[row.work].name in names[:1]]
        return next((row.line for row in named or rows), None)

    @cached_property
    def _extra_ms_by_layer(self) -> dict[str, float] | None:
        old, new = (side.of(ProfileBaseline, self.target) for side in (self.old, self.new))
        if old is None or new is None or old.level != self.cost_level:
            return None
        extra: dict[str, float] = {}
        for sign, side in ((-1, old), (1, new)):
            for folded, cycles in side.simulated_cycles_by_layer.items():
                for layer in unfold_path(folded):
                    extra[layer] = (
                        extra.get(layer, 0) + sign * cycles / (side.simulated_mhz or 1) / 1e3
                    )
        return extra

    def _extra_ms(self, layers: Collection[str]) -> float | None:
        extra = self._extra_ms_by_layer
        return None if extra is None else sum(extra.get(layer, 0.0) for layer in sorted(layers))

    def _placement_findings(self, causes: Sequence[Cause]) -> list[Finding]:
        """Kernels that are as they were, but which the target no longer takes."""
        before = self.old.of(CoverageBaseline, self.target)
        if before is None or before.level != self.cost_level:
            return []
        told = {str(item.name) for cause in causes for item in cause.delta(self.cost_level).came}
        old_names = {str(item.name) for item in self.deltas[self.cost_level].old_counts}
        by_reason: dict[str, Finding] = {}
        layers: dict[str, set[str]] = {}
        for fallback in self.manifest.targets[self.target].coverage.fallbacks:
            name, reason = fallback.kernel, fallback.reason
            if name in old_names and name not in told and name not in before.on_host:
                place = Finding(findings.FELL_BACK, self.cost_level)
                place.file, place.line = (
                    self.manifest.levels[self.cost_level].file,
                    fallback.line,
                )
                by_reason.setdefault(reason, place).fallbacks.append(
                    KernelChange(name, fallback.count, host_reason=reason)
                )
                layers.setdefault(reason, set()).update(*map(unfold_path, fallback.layers))
        for reason, finding in by_reason.items():
            finding.layers = fold_paths(layers[reason])
            finding.simulated_ms = self._extra_ms(layers[reason])
        return sorted(by_reason.values(), key=_impact)

    def _ranked_layers(self) -> list[str]:
        """By the first level at which each differs, then by the FLOPs and kernels that moved."""
        ranks: dict[str, tuple[int, int, int, str]] = {}
        for position, level in enumerate(self.deltas.values()):
            for layer, delta in level.by_layer.items():
                moved = delta.went + delta.came
                ranks.setdefault(layer, (position, -level.flops(moved), -moved.total(), layer))
        return sorted(ranks, key=ranks.__getitem__)

    def _notes(
        self, first: str | None, earlier: Sequence[str], differing: set[str]
    ) -> Iterator[str]:
        yield from self.outside_causes
        source = next((level for level in earlier if level in SOURCE_LEVELS), None)
        compiled = any(c.level == first and c.quantity != LEVEL for c in self.failed)
        if compiled and source and source not in differing and not self.outside_causes:
            yield (
                f"The model as exported ({source}) is the same, so the compiler or its flags "
                "changed."
            )
        census = self.old.of(CensusBaseline)
        if self.policy.bookkeeping and census and census.bookkeeping is None:
            yield "The baseline was stored without bookkeeping ops, which the config now guards."


def _outside_causes(old: Baselines, new: Baselines) -> Iterator[str]:
    """What changed besides the dumps."""
    now = max(baseline.analysis for baseline in new.values())
    versions = sorted({baseline.analysis for baseline in old.values()} - {now})
    if versions:
        yield (
            f"npucov changed: the baseline is from its analysis version {versions[0]}, and this is "
            f"{now}. Put the difference down to that, not to the "
            "compiler."
        )
    pairs = list(on_targets(old, new))
    for target in dict.fromkeys(key.target for key, a, b in pairs if a.target != b.target):
        yield (
            f"The target {target} changed since the baseline was stored; that is not the "
            "compiler's doing."
        )
    for a, b in dict.fromkeys(
        (a.cost_model, b.cost_model)
        for _, a, b in pairs
        if isinstance(a, ProfileBaseline) and isinstance(b, ProfileBaseline)
    ):
        if a != b:
            yield (
                f"npucov's cost model changed from version {a} to {b}; that is not the "
                "compiler's doing."
            )
    for was, is_now in dict.fromkeys((a.level, b.level) for _, a, b in pairs if a.level != b.level):
        yield f"Coverage and the profile were taken at {was}, and are now taken at {is_now}."


def _per_call(counts: Counter[Item]) -> Counter[Item]:
    return Counter({item: count for item, count in counts.items() if not item.load_time})


def _impact(finding: Finding) -> tuple[bool, float, int, int]:
    """An unknown cost may be the largest."""
    moved = sum(abs(change.count) for change in finding.kernels)
    return (
        finding.kind != findings.UNCOSTED,
        -abs(finding.simulated_ms or 0),
        -abs(finding.flops),
        -moved,
    )


def _kind(change: Change) -> str:
    if change.key.check == "measured":
        return findings.MEASURED
    if change.quantity in _ADDED_OR_REMOVED:
        return _ADDED_OR_REMOVED[change.quantity][bool(change.new)]
    return _KIND_OF[change.quantity]


def _figure(change: Change) -> Figure:
    def plain(number: Number | None) -> float | None:
        return number if number is None or isinstance(number, int) else float(number)

    return Figure(
        kind=_kind(change),
        check=change.key.check,
        target=change.key.target,
        level=change.level,
        quantity=change.quantity,
        subject=change.subject,
        old=plain(change.old),
        new=plain(change.new),
        status=change.status,
    )
