"""Two sets of baselines into a verdict with its findings. The old dumps are not needed."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines.earlier import FIRST_ANALYSIS, comparable
from pytest_npucov.guard.baselines.records import Baselines, CensusBaseline, ProfileBaseline
from pytest_npucov.guard.differences.areas import Number
from pytest_npucov.guard.differences.contents import Contents
from pytest_npucov.guard.differences.deltas import Delta
from pytest_npucov.guard.differences.difference import Difference
from pytest_npucov.guard.explaining import other_findings
from pytest_npucov.guard.explaining.causes import find_causes
from pytest_npucov.guard.explaining.explanation import Explainer
from pytest_npucov.guard.findings import Diagnosis, Figure, Finding, LayerChange
from pytest_npucov.guard.judging.changes import LAYER, LEVEL, VETO, Change
from pytest_npucov.guard.judging.comparison import find_changes
from pytest_npucov.guard.judging.estimates import estimate_findings
from pytest_npucov.guard.policy import Policy
from pytest_npucov.manifest.levels import LEVELS, SOURCE_LEVELS
from pytest_npucov.manifest.schema import Manifest

_NOT_THE_COMPILER = "that is not the compiler's doing."
_CAME_OR_WENT = {
    LEVEL: (findings.LEVEL_REMOVED, findings.LEVEL_ADDED),
    LAYER: (findings.LAYER_REMOVED, findings.LAYER_ADDED),
}


def diagnose(
    old: Baselines, new: Baselines, policy: Policy, manifest: Manifest | None = None
) -> Diagnosis:
    """Compare the baselines that both sides have. The caller decides whether one may be missing.

    `manifest` is the one that `new` was made from. It gives the findings their files and lines.
    """
    difference = Difference(*comparable(old, new, manifest), policy)
    changes = find_changes(difference, policy)
    if not changes:
        return Diagnosis(False, None, [], [], [], [], [])
    failed = [change for change in changes if change.status == "failed"]
    levels = list(dict.fromkeys([*difference.new.levels, *difference.old.levels]))
    of_levels = [change for change in changes if change.subject.key.check != "measured"]
    failing = {change.subject.level for change in of_levels if change.status == "failed"}
    first = next((level for level in levels if level in failing), None)
    differing = {change.subject.level for change in of_levels}
    unchanged = [
        level
        for level in (levels[: levels.index(first)] if first else [])
        if level not in differing
    ]

    # Costs are told first for the first target that fails, or else for the first.
    targets = [change.subject.key.target for change in failed if change.subject.key.target]
    explainer = Explainer(difference, manifest, next(iter([*targets, *new.targets]), ""))
    told = [change for change in changes if change.status != "ignored"]
    outside = list(_outside_causes(difference, changes))
    is_respelling = (
        bool(told) and not any(difference.levels.values()) and all(map(_is_spelling, told))
    )
    notes = [*outside, *_notes(difference, policy)]
    # IREE's first dump may be past the exported model; another pipeline starts with its source.
    sources = [level for level in levels[:1] if level not in LEVELS] or SOURCE_LEVELS
    source = next((level for level in unchanged if level in sources), None)
    if (
        source
        and not outside
        and any(c.subject.level == first and c.subject.quantity != LEVEL for c in failed)
    ):
        notes.append(
            f"The model as exported ({source}) is the same, so the compiler or its flags changed."
        )
    return Diagnosis(
        failed=bool(failed),
        first_level=first,
        unchanged_levels=unchanged,
        layers=_ranked_layers(difference),
        findings=[] if is_respelling else _findings(explainer, told, bool(outside)),
        figures=list(map(_figure, changes)),
        notes=notes,
        is_respelling=is_respelling,
        levels=levels,
        layer_changes=list(_layer_changes(explainer)),
    )


def _is_spelling(change: Change) -> bool:
    subject = change.subject
    return subject.key.check == "census" and subject.quantity == "ops" and not subject.kind


def _findings(
    explainer: Explainer, told: Sequence[Change], has_outside_cause: bool
) -> list[Finding]:
    causes = find_causes(explainer.difference)
    is_alone = len(causes) == 1 and not has_outside_cause
    found = [explainer.finding(cause, is_alone) for cause in causes]
    found += other_findings.placement_findings(explainer, found[:])
    found.sort(key=_impact)
    found += other_findings.memory_findings(told, explainer, bool(found) or has_outside_cause)
    found += other_findings.counted_findings(told, explainer)
    estimated = list(estimate_findings(told))  # a fallback that the compiler reports comes first
    found = [*estimated[:1], *found, *estimated[1:]]
    found[:0] = other_findings.level_findings(told, explainer)
    unexplained = [change for change in told if not _is_spelling(change)]
    if unexplained and not (found or has_outside_cause):
        found.append(other_findings.leftover_finding(unexplained[0], explainer))
    return found


def _impact(finding: Finding) -> tuple[bool, float, int, int, int]:
    """Return a sort key that puts the costliest first. An unknown cost may be the largest."""
    time = max(map(abs, [finding.simulated_ms or 0, *finding.simulated_ms_by_target.values()]))
    moved = sum(abs(change.count) for change in finding.kernels)
    return (
        finding.kind != findings.UNCOSTED,
        -time,
        -abs(finding.dispatches),
        -abs(finding.flops),
        -moved,
    )


def _ranked_layers(difference: Difference) -> list[str]:
    """Return the layers by the first level at which each differs, then by how much did."""
    ranks: dict[str, tuple[int, int, int, int, str]] = {}
    for position, level in enumerate(difference.levels.values()):
        for layer, own in level.by_layer.items():
            moved = own.kernels.went + own.kernels.came
            sizes = (
                Delta(came=moved).net(level.flops_of),
                moved.total(),
                abs(own.extra("dispatches")),
            )
            ranks.setdefault(layer, (position, -sizes[0], -sizes[1], -sizes[2], layer))
    fallen = (
        k for t in difference.new.targets for k, n in difference.extra_on_host(t).items() if n > 0
    )
    ignored = {layer for level in difference.levels.values() for layer in level.ignored}
    return list(
        dict.fromkeys([*sorted(ranks, key=ranks.__getitem__), *sorted(set(fallen) - ignored)])
    )


def _layer_changes(explainer: Explainer) -> Iterator[LayerChange]:
    """Yield each layer that changed: at the level that is simulated if it did there."""
    levels, seen = explainer.difference.levels, set()
    extra_ms, targets = explainer.extra_ms, explainer.extra_ms_by_target

    def kernels(contents: Contents) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for item, count in sorted(contents.kernels.items()):
            traits = "".join(f", {name} {value}" for name, value in item.traits)
            counts[f"{item.name}{traits}{' (at load time)' * item.load_time}"] += count
        return dict(counts)

    for name in sorted(levels, key=lambda name: name != explainer.cost_level):
        for layer, own in levels[name].by_layer.items():
            if layer not in seen:
                seen.add(layer)
                time = None if extra_ms is None else float(extra_ms.get(layer, 0))
                times = {t: float(ms.get(layer, 0)) for t, ms in targets.items() if ms is not None}
                costs = own.extra("dispatches"), time, times if len(targets) > 1 else {}
                yield LayerChange(layer, name, kernels(own.old), kernels(own.new), *costs)


def _notes(difference: Difference, policy: Policy) -> Iterator[str]:
    census = difference.old.of(CensusBaseline)
    if policy.bookkeeping and census and census.bookkeeping is None:
        yield "The baseline was stored without bookkeeping ops, which the config now guards."


def _outside_causes(difference: Difference, changes: Sequence[Change]) -> Iterator[str]:
    """Yield what changed besides the dumps."""
    now = max(baseline.analysis for baseline in difference.new.values())
    versions = sorted({baseline.analysis for baseline in difference.old.values()} - {now})
    # Op counts do not depend on the analysis, so if they differ, the dumps do.
    has_other_ops = any(change.subject.key.check == "census" for change in changes)
    if versions and not (versions == [FIRST_ANALYSIS] and has_other_ops):
        yield (
            f"npucov changed: the baseline is from its analysis version {versions[0]}, and this is "
            f"{now}. If the dumps are the same, put the difference down to that, not to the "
            "compiler."
        )
    said = []
    for key, old, new in difference.on_targets:
        if old.target != new.target:
            said.append(
                f"The target {key.target} changed since the baseline was stored; "
                f"{_NOT_THE_COMPILER}"
            )
        if (
            isinstance(old, ProfileBaseline)
            and isinstance(new, ProfileBaseline)
            and old.cost_model != new.cost_model
        ):
            said.append(
                f"npucov's cost model changed from version {old.cost_model} to "
                f"{new.cost_model}; {_NOT_THE_COMPILER}"
            )
        if old.level != new.level:
            said.append(
                f"Coverage and the profile were taken at {old.level}, "
                f"and are now taken at {new.level}."
            )
    yield from dict.fromkeys(said)


def _figure(change: Change) -> Figure:
    def plain(number: Number | None) -> float | None:
        return number if number is None or isinstance(number, int) else float(number)

    key, level, quantity, words, kind, is_detail = change.subject
    if key.check == "measured":
        kind = findings.MEASURED
    elif quantity in _CAME_OR_WENT:
        kind = _CAME_OR_WENT[quantity][bool(change.new)]
    kind = kind or findings.KIND_OF[quantity]
    quantity = "dtype" if (quantity, kind) == (VETO, findings.DTYPE) else quantity
    return Figure(
        kind,
        *key,
        level,
        quantity,
        words,
        plain(change.old),
        plain(change.new),
        change.status,
        is_detail,
    )
