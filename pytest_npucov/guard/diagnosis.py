"""Two sets of baselines into a verdict with its findings. The old dumps are not needed.

stored graph + new graph -> alignment -> edits -> verdict (with the figures and the policy)
                                               -> findings (like edits, by block and level)
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_npucov.graph.reported import BUSY_CYCLES, CYCLES
from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines.comparable import is_format_1
from pytest_npucov.guard.baselines.records import (
    Baselines,
    CensusBaseline,
    CoverageBaseline,
    ProfileBaseline,
)
from pytest_npucov.guard.causes.costs import Costs
from pytest_npucov.guard.causes.grouping import find_causes
from pytest_npucov.guard.causes.reported import reported_findings
from pytest_npucov.guard.causes.sides import layer_changes
from pytest_npucov.guard.causes.sites import add_neighbours
from pytest_npucov.guard.causes.telling import Teller, ignoring_all
from pytest_npucov.guard.comparison import Comparison
from pytest_npucov.guard.edits.edit import Edit
from pytest_npucov.guard.figures import FALLBACKS
from pytest_npucov.guard.findings import Diagnosis, Figure, Finding
from pytest_npucov.guard.policy import Policy
from pytest_npucov.guard.verdict.ignoring import Ignoring
from pytest_npucov.guard.verdict.judge import judge
from pytest_npucov.guard.verdict.measured import measured_findings
from pytest_npucov.manifest.levels import is_as_exported
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.support.figures import old_and_new

_NOT_THE_COMPILER = "that is not the compiler's doing."


def diagnose(
    old: Baselines, new: Baselines, policy: Policy, manifest: Manifest | None = None
) -> Diagnosis:
    """Compare the baselines that both sides have. The caller decides whether one may be missing.

    `manifest` is the one that `new` was made from. It gives the findings their files and lines.
    """
    comparison = Comparison(old, new, manifest)
    figures = judge(comparison, policy)
    if not figures:
        return Diagnosis(False, None, [], [], [], [], [])
    failed = [figure for figure in figures if figure.status == "failed"]
    first, unchanged = _first_failing(comparison.levels, figures)
    ignoring, told = Ignoring(comparison, policy), {}
    for level, edits in comparison.edits.items():
        if kept := [edit for edit in edits if not ignoring.covers(edit)]:
            told[level] = kept
    outside = list(dict.fromkeys(_outside_causes(comparison, figures)))

    # Costs are told first for the first target that fails, or else for the first.
    targets = [*(figure.target for figure in failed if figure.target), *comparison.new.targets]
    teller = Teller(manifest, is_timed=bool(comparison.time))
    costs = Costs(comparison, ignoring, teller, list(dict.fromkeys(targets)))
    causes = [(cause, teller.finding(cause)) for cause in find_causes(told, comparison.graphs)]
    add_neighbours(causes, comparison.graphs)
    costs.charge_causes(causes)
    found = sorted((finding for _, finding in causes), key=_impact)
    moved = {(f.name, f.target) for f in figures if f.status not in ("ignored", "noted")}
    shifts = [s for s in comparison.shifts if (s.row.name, s.key.target) in moved and not s.entry]
    # The compiler's cycles explain a failure, even where a better time outranks them.
    noted = {figure.name for figure in figures if figure.status == "noted" and failed} & {CYCLES}
    outranked = [shift for shift in comparison.shifts if shift.row.name in noted]
    reported = list(reported_findings([*shifts, *outranked], comparison))
    found += costs.of_figures(shifts, bool(found or reported or outside))
    if reported:  # they say what a new schedule costs, so they come before its details
        found = sorted([*found, *reported], key=lambda finding: finding.kind == findings.GENERATED)
    found = _with_counted(found, figures, measured_findings(comparison.old, comparison.new, policy))
    for finding in found:
        if finding.file is None:
            teller.place(finding)

    layers = _ranked_layers(told, comparison, ignoring)
    diagnosis = Diagnosis(
        failed=bool(failed),
        first_level=first,
        unchanged_levels=unchanged,
        layers=layers,
        findings=found,
        figures=figures,
        notes=[*outside, *_notes(comparison, policy, unchanged, bool(outside))],
        levels=comparison.levels,
        layer_changes=list(layer_changes(told, layers, comparison, costs)),
    )
    _say_what_would_pass(diagnosis, comparison, policy)
    if failed and not comparison.time:
        diagnosis.notes += ignoring_all(cause for cause, _ in causes)
    return diagnosis


def _first_failing(levels: list[str], figures: Sequence[Figure]) -> tuple[str | None, list[str]]:
    """Return the first level at which anything fails, and those before it that do not differ."""
    of_levels = [figure for figure in figures if figure.check != "measured"]
    failing = {figure.level for figure in of_levels if figure.status == "failed"}
    differing = {figure.level for figure in of_levels}
    for at, level in enumerate(levels):
        if level in failing:
            return level, [earlier for earlier in levels[:at] if earlier not in differing]
    return None, []


def _say_what_would_pass(diagnosis: Diagnosis, comparison: Comparison, policy: Policy) -> None:
    def passes(lenient: Policy) -> bool:
        return all(each.status != "failed" for each in judge(comparison, lenient))

    told = [figure for figure in diagnosis.figures if figure.status not in ("ignored", "noted")]
    respelling = replace(policy, allow_respelling=True)
    if told and all(figure.check in ("census", "kernels") for figure in told):
        diagnosis.is_respelling = passes(
            replace(respelling, tolerances={}, allow_improvements=False)
        )
    if diagnosis.failed and not (diagnosis.is_respelling or passes(respelling)):
        diagnosis.is_improvement = passes(replace(respelling, allow_improvements=True))


def _impact(finding: Finding) -> tuple[bool, bool, float, int, int, int]:
    """Return a sort key that puts losses first, then the costliest. An unknown may be largest."""
    time = max(map(abs, [finding.simulated_ms or 0, *finding.simulated_ms_by_target.values()]))
    moved = sum(abs(change.count) for change in finding.kernels)
    first = finding.kind != findings.UNCOSTED, finding.kind not in findings.LOSSES
    return *first, -time, -abs(finding.dispatches), -abs(finding.flops), -moved


def _with_counted(
    found: list[Finding], figures: Sequence[Figure], measured: Iterator[Finding]
) -> list[Finding]:
    """Add what only counts show: levels, the NPU's ops that do no work, and the ops of traces."""
    levels = {
        f.level: f.kind for f in figures if f.quantity == findings.LEVEL and f.check != "measured"
    }
    estimated = list(measured)
    explained = {finding.level for finding in estimated}
    fallen = next((finding for finding in found if finding.kind == findings.FELL_BACK), None)
    if fallen and estimated and estimated[0].kind == findings.FELL_BACK:
        fallen.details += estimated.pop(0).details  # the same fallback, in the compiler's words
        found = [fallen, *(finding for finding in found if finding is not fallen)]
    alike: dict[tuple[str, str], list[str]] = {}
    for figure in figures:
        is_traced = figure.check == "measured" and figure.level not in explained
        if figure.status != "ignored" and (is_traced or figure.kind == findings.NPU_OP):
            detail = f"{figure.subject}: {old_and_new(figure.old, figure.new, figure.unit)}"
            alike.setdefault((figure.kind, figure.level), []).append(detail)
    return [
        *(Finding(kind, level) for level, kind in levels.items()),
        *(finding for finding in estimated if finding.kind == findings.FELL_BACK),
        *found,
        *(Finding(kind, level, details=details) for (kind, level), details in alike.items()),
        *(finding for finding in estimated if finding.kind != findings.FELL_BACK),
    ]


def _ranked_layers(
    told: dict[str, list[Edit]], comparison: Comparison, ignoring: Ignoring
) -> list[str]:
    """Return the layers by the first level at which each differs, then by how much does."""
    ranked: list[str] = []
    for edits in told.values():
        sizes: Counter[str] = Counter()
        for edit in edits:
            weight = 1 + edit.node.elements if edit.node.work.computes else 1
            sizes.update({node.layer: weight for node in edit.nodes})
        ranked += sorted(sizes, key=lambda layer: (-sizes[layer], layer))
    for shift in comparison.shifts:
        if shift.row.name in (*FALLBACKS, "dispatches", BUSY_CYCLES):
            rises = [layer for layer, more in (shift.by_layer or {}).items() if more > 0]
            ranked += sorted(layer for layer in rises if not ignoring.covers_layer(layer))
    return list(dict.fromkeys(ranked))


def _notes(
    comparison: Comparison, policy: Policy, unchanged: list[str], has_outside_cause: bool
) -> Iterator[str]:
    census = comparison.old.of(CensusBaseline)
    if policy.bookkeeping and census and census.bookkeeping is None:
        yield "The baseline was stored without bookkeeping ops, which the config now guards."
    source = comparison.levels[0] if comparison.levels else ""
    is_whole = comparison.levels == comparison.shared_levels
    if source in unchanged and is_as_exported(source) and is_whole and not has_outside_cause:
        yield f"The model as exported ({source}) is the same, so the compiler or its flags changed."
    if policy.allow_improvements and is_format_1(comparison.old.values()) and comparison.edits:
        yield "The baselines have no edges, so less arithmetic cannot be told from a loss."


def _outside_causes(comparison: Comparison, figures: Sequence[Figure]) -> Iterator[str]:
    """Yield what changed besides the dumps."""
    now = max(baseline.analysis for baseline in comparison.new.values())
    versions = sorted({baseline.analysis for baseline in comparison.old.values()} - {now})
    # Op counts do not depend on the analysis, so if they differ, the dumps do.
    if versions and all(figure.check != "census" for figure in figures):
        yield (
            f"npucov changed: the baseline is from its analysis version {versions[0]}, and this is "
            f"{now}. If the dumps are the same, put the difference down to that, not to the "
            "compiler."
        )
    on_target = CoverageBaseline | ProfileBaseline
    for key, new in comparison.new.items():
        old = comparison.old[key]
        if not (isinstance(old, on_target) and isinstance(new, on_target)):
            continue
        if old.target != new.target:
            changed = f"The target {key.target} changed since the baseline was stored"
            yield f"{changed}; {_NOT_THE_COMPILER}"
        models = [side.cost_model for side in (old, new) if isinstance(side, ProfileBaseline)]
        if len(set(models)) > 1:
            yield (
                f"npucov's cost model changed from version {models[0]} to {models[1]}; "
                f"{_NOT_THE_COMPILER}"
            )
        if old.level != new.level:
            yield (
                f"Coverage and the profile were taken at {old.level}, "
                f"and are now taken at {new.level}."
            )
