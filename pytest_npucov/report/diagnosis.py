"""A diagnosis in words: what changed, where, why and what it costs, on one screen."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.guard import findings
from pytest_npucov.guard.figures import BY_NAME, TIMES
from pytest_npucov.guard.findings import Diagnosis, Figure, Finding, KernelChange
from pytest_npucov.manifest.levels import LATE_LEVELS
from pytest_npucov.report.text import some_layers, table, wrapped
from pytest_npucov.report.totals import dispatches_text
from pytest_npucov.support.errors import printable, some
from pytest_npucov.support.figures import (
    apart,
    counted,
    number,
    old_and_new,
    percents_apart,
    scaled,
)

FIGURE_HEADERS = ("level", "what", "old", "new", "difference")
REPRODUCE = "Cut out a reproducer:"
# What a screen has room for.
_FINDINGS, _KERNELS, _LAYERS, _ROWS = 3, 4, 3, 8
_NAMES, _IR_LINES = 2, 3
_UNITS = {"B": "bytes", "FLOP": "", "%": ""}
# Other figures follow these in a headline, in the order of their table.
_HEADLINE = ("coverage", "dispatches", "latency", "measured_latency")
_NOUNS = {
    *(findings.OP_COUNT, findings.DTYPE, findings.SHAPE, findings.DEVICE, findings.WEIGHTS),
    *(findings.MEMORY, findings.DISPATCHES, findings.FLOPS, findings.NPU_OP, findings.DATAFLOW),
    *(findings.SIGNATURE, findings.TRIPS, findings.AXIS, findings.SPELLING, findings.LATENCY),
    *(findings.ENERGY, findings.PARTITIONS, findings.COVERAGE),
    *(findings.EXECUTABLES, findings.WAITS, findings.CONCURRENCY, findings.PARAMETERS),
    *(findings.RESULTS, findings.GENERATED, findings.ENGINE, findings.FIGURE),
    *findings.TRAIT_KINDS.values(),
}
_PASSING = ("improved", "tolerated")
_TELLING = ("level", "placement", "veto", "dtype")


def diagnosis_text(name: str, diagnosis: Diagnosis, verbose: bool = False) -> str:
    """Without `verbose`, only the first few findings and figures."""
    found = diagnosis.findings
    figures = figure_rows(diagnosis)
    lines = [*wrapped(f"{name}: {headline(diagnosis)}", ""), *wrapped(where(diagnosis), "  ")]
    for note in diagnosis.notes:
        lines += wrapped(note, "  ")
    for finding in found if verbose else found[:_FINDINGS]:
        lines += _finding(finding, verbose)
        if verbose or finding is found[0]:
            lines += _evidence(finding, verbose)
    if figures:
        rows = figures if verbose else figures[:_ROWS]
        lines += [
            "",
            *table(FIGURE_HEADERS, rows, "llrrr", wraps=True).splitlines(),
        ]
    hidden = [(len(found) - _FINDINGS, "more finding"), (len(figures) - _ROWS, "more figure")]
    if not verbose and (more := [counted(*each) for each in hidden if each[0] > 0]):
        lines.append(f"-v shows {' and '.join(more)}.")
    return "\n".join(lines)


def reproducing(diagnosis: Diagnosis) -> list[str]:
    """Return the last line of a failure, if it has one. It is never wrapped: it is to be copied."""
    command = diagnosis.extract_command
    return [f"{REPRODUCE} {printable(command)}"] if command else []


def headline(diagnosis: Diagnosis) -> str:
    """What the change costs."""
    figures = [figure for figure in diagnosis.figures if is_drift(figure)]
    if not figures:
        return "no drift"
    if diagnosis.is_respelling:
        return "only a respelling: ops differ, but no figure does, and nothing is lost"
    targets = {figure.target for figure in diagnosis.figures} - {""}
    targets |= {name for finding in diagnosis.findings for name in finding.simulated_ms_by_target}
    moved = [
        figure
        for figure in figures
        if figure.old != figure.new and not figure.entry
        if figure.quantity == "measured_latency" or (figure.name and figure.name != "on_host")
    ]
    totals = [figure for figure in moved if not figure.is_detail]
    if totals and all(figure.status in _PASSING for figure in totals):
        totals += [figure for figure in moved if figure.status == "failed"][:1]
    if any(figure.name in TIMES for figure in totals):  # it outranks the simulation
        totals = [figure for figure in totals if figure.status != "noted"]
    totals.sort(key=lambda figure: (*_HEADLINE, figure.quantity).index(figure.quantity))
    totals.sort(key=lambda figure: diagnosis.failed and _is_no_cause(figure))
    costs = [_sentence(figure, len(targets) > 1) for figure in totals]
    kinds = dict.fromkeys(entry.kind for entry in diagnosis.findings or figures)
    # What a loss saves is beside the point, so its kind comes before any figure.
    losses = [kind for kind in kinds if kind in findings.LOSSES][:1] if costs else []
    costs[:0] = [f"{kind} changed" if kind in _NOUNS else kind for kind in losses]
    return "; ".join(costs[:4]) or f"drift: {', '.join(list(kinds)[:4])}"


def _is_no_cause(figure: Figure) -> bool:
    """Return whether a figure passes or got better, and so is not what a failure starts with."""
    row = BY_NAME.get(figure.name)
    if row and figure.old is not None and figure.new is not None:
        return figure.status in _PASSING or (figure.new > figure.old) == row.higher_is_better
    return figure.status in _PASSING


def is_drift(figure: Figure) -> bool:
    """Ignored memory alone is only another order of independent ops."""
    return (figure.status, figure.quantity) != ("ignored", "memory")


def where(diagnosis: Diagnosis) -> str:
    """The first level that differs."""
    first, same = diagnosis.first_level, diagnosis.unchanged_levels
    if first is None:
        statuses = {figure.status for figure in diagnosis.figures if is_drift(figure)}
        if "failed" in statuses:
            levels = {figure.level for figure in diagnosis.figures if is_drift(figure)}
            is_same = levels.isdisjoint(diagnosis.levels)
            said = "the dumps are unchanged" if is_same else "what differs in the dumps passes"
            if is_same and not levels.isdisjoint(LATE_LEVELS):
                said = "the levels that the baselines hold are unchanged"
            return said + _hint(diagnosis)
        if "improved" in statuses:
            return "this is an improvement, so it passes; the baseline is stale"
        return "all of it is within tolerance or ignored" if statuses else ""
    unchanged = (
        f" ({', '.join(same)} {'is' if len(same) == 1 else 'are'} unchanged)" if same else ""
    )
    before = (
        diagnosis.levels[: diagnosis.levels.index(first)] if first in diagnosis.levels else same
    )
    verb = "differs" if before == same else "fails"
    return f"first {verb} at {first}{unchanged}{_hint(diagnosis)}"


def _hint(diagnosis: Diagnosis) -> str:
    if diagnosis.is_respelling:
        return "; allow_respelling = true passes it"
    if diagnosis.is_improvement:
        return "; it is an improvement, which allow_improvements and allow_respelling pass"
    return ""


def _sentence(figure: Figure, name_target: bool) -> str:
    subject = figure.subject + (f" on {figure.target}" if name_target and figure.target else "")
    if figure.name == "coverage_percent" and figure.old is not None and figure.new is not None:
        old, new = _values(figure)
        way = "fell" if figure.new < figure.old else "rose"
        return f"{subject} {way} from {old} to {new} of FLOPs"
    return f"{subject} {old_and_new(figure.old, figure.new, figure.unit)}"


def _values(figure: Figure) -> tuple[str, str]:
    old, new = figure.old, figure.new
    if figure.unit == "%" and old is not None and new is not None:
        return percents_apart(old, new)
    if figure.quantity == "level":
        return ("absent", "present") if new else ("present", "absent")
    return apart(old, new)


def figure_rows(diagnosis: Diagnosis) -> list[tuple[str, str, str, str, str]]:
    """Level, what, old, new and difference: what fails first, and the first level's before all."""

    def rank(figure: Figure) -> tuple[bool, bool, bool, int, float]:
        size: float = 0
        if figure.quantity in _TELLING:
            order = 0
        elif figure.name or figure.check == "measured":
            order = 3 if figure.is_detail else 2
        else:
            order = 1 if figure.check == "census" else 4
            size = abs((figure.new or 0) - (figure.old or 0))
        is_later = order < 2 and figure.level != diagnosis.first_level
        return figure.status not in ("failed", "noted"), order > 2, is_later, order, -size

    targets = {figure.target for figure in diagnosis.figures} - {""}
    rows: dict[object, tuple[str, str, str, str, str]] = {}
    for figure in sorted(diagnosis.figures, key=rank):
        unit = _UNITS.get(figure.unit, figure.unit)
        what = figure.subject + (f" ({unit})" if unit and not figure.subject.endswith(unit) else "")
        if len(targets) > 1 and figure.target:
            what += f" on {figure.target}"
        if figure.status != "failed":
            what += f" [{figure.status}]"
        key = figure.level, figure.subject, figure.target
        rows.setdefault(key, (figure.level, what, *_values(figure), _difference(figure)))
    return list(rows.values())


def _difference(figure: Figure) -> str:
    old, new = figure.old, figure.new
    if old is None or new is None or figure.quantity == "level":
        return ""
    return "changed" if old == new else _signed(number(new - old))


def _signed(text: str) -> str:
    return text if text.startswith("-") else f"+{text}"


def finding_title(finding: Finding) -> str:
    """Its kinds, and its level."""
    kinds = [
        f"{kind} changed" if kind in _NOUNS else kind for kind in (finding.kind, *finding.also)
    ]
    return f"{', '.join(kinds)} at {finding.level}"


def finding_cost(finding: Finding) -> str:
    count, size = finding.dispatches, finding.traffic_bytes
    costs = [dispatches_text(count)] if count else []
    costs += [f"{_signed(scaled(size, 'B'))} of traffic"] if size else []
    times = {f" on {name}": ms for name, ms in finding.simulated_ms_by_target.items()}
    for target, time in (times or {"": finding.simulated_ms or 0}).items():
        costs += [f"{_signed(number(time))} ms simulated{target}"] if time else []
    costs += [_signed(scaled(finding.flops, "FLOP"))] if finding.flops else []
    return "cost unknown" if finding.kind == findings.UNCOSTED else ", ".join(costs)


def kernel_lines(finding: Finding, most: int | None = None) -> list[str]:
    """What went, what came, and what fell back at a later level. `most` makes it fit."""
    kernels, fallbacks, details = finding.kernels, finding.fallbacks, finding.details
    hidden = 0
    if most is not None:
        kernels, fallbacks = _without_shapes(kernels, most), _without_shapes(fallbacks, 2)
        hidden = max(len(kernels) - most, 0) + max(len(fallbacks) - 2, 0)
        hidden += max(len(details) - most, 0)
        if finding.kind == findings.GENERATED and len(details) > most:
            details = [*details[: most - 1], details[-1]]  # the last says how to pass it
        details = details[:most]
        kernels, fallbacks = _most_telling(kernels, most), fallbacks[:2]
    unfused = findings.FUSION_LOST in (finding.kind, *finding.also)
    ordered = sorted(kernels, key=lambda change: change.count > 0)
    lines = details + [_kernel_line(change, unfused) for change in ordered]
    for change in fallbacks:
        line = _kernel_line(change, False)
        lines.append(f"then {line}" if kernels else line)
    if hidden:
        lines.append(f"and {hidden} more")
    return lines


def _kernel_line(change: KernelChange, with_parts: bool) -> str:
    text = f"{change.count:+,} {change.kernel}"
    if change.load_time:
        text += " (at load time)"
    if with_parts and change.parts:
        heavy = [
            kind
            for kind in change.parts
            if kind != "elementwise" and GROUP_OF.get(kind) != "memory"
        ]
        text += f" = {' + '.join(heavy)}" if len(heavy) > 1 else ""
    if change.uncosted_reason:
        return f"{text}    uncosted: {change.uncosted_reason}"
    host = f"on the host of {change.target}" if change.target else "on the host"
    return f"{text}    {host}: {change.host_reason}" if change.host_reason else text


def _without_shapes(changes: list[KernelChange], most: int) -> list[KernelChange]:
    """If there are too many, those that differ only in shape become one."""
    if len(changes) <= most:
        return changes
    alike: dict[object, list[KernelChange]] = {}
    for change in changes:
        key = (
            change.kind,
            change.dtypes,
            change.count > 0,
            change.load_time,
            bool(change.host_reason),
            change.target,
        )
        alike.setdefault(key, []).append(change)
    return [
        replace(
            first,
            kernel=f"{first.kernel} and {counted(len(others), 'other shape')}",
            count=first.count + sum(other.count for other in others),
        )
        if others
        else first
        for first, *others in alike.values()
    ]


def _most_telling(kernels: Sequence[KernelChange], most: int) -> list[KernelChange]:
    """The first few, among them always one that went, one that came and one on the host."""
    firsts = {
        (change.count > 0, bool(change.host_reason or change.uncosted_reason)): at
        for at, change in reversed(list(enumerate(kernels)))
    }
    chosen = list(dict.fromkeys([*firsts.values(), *range(len(kernels))]))[:most]
    return [kernels[at] for at in sorted(chosen)]


def finding_place(finding: Finding) -> str:
    """Where to look in the new dump, and the later levels that differ for the same cause."""
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    later = ", ".join(finding.later_levels)
    return f"{place}  (also at {later})" if later else place


def _finding(finding: Finding, verbose: bool) -> Iterator[str]:
    layers = finding.layers
    inside = f" in {some_layers(layers, len(layers) if verbose else _LAYERS)}" if layers else ""
    title = finding_title(finding) + inside
    if cost := finding_cost(finding):
        title += f" ({cost})"
    yield from wrapped(title, "  ")
    for line in [*kernel_lines(finding, None if verbose else _KERNELS), finding_place(finding)]:
        yield from wrapped(line, "    ")


def _evidence(finding: Finding, verbose: bool) -> Iterator[str]:
    if names := finding.dispatch_names:
        yield from wrapped(f"runs as {some(names, len(names) if verbose else _NAMES)}", "    ")
    room = _IR_LINES
    for quoted in finding.ir:
        lines = wrapped(quoted, "      ")
        room -= len(lines)
        if room < 0 and not verbose and quoted != finding.ir[0]:
            break
        yield from lines
