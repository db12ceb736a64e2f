"""A run as tables for the terminal."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from pytest_npucov.guard.findings import Diagnosis
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.manifest.targets import TargetData
from pytest_npucov.report import decoding
from pytest_npucov.report.diagnosis import diagnosis_text, reproducing
from pytest_npucov.report.outcome import Run
from pytest_npucov.report.summary import Summary
from pytest_npucov.report.terminal.estimates import estimates_text
from pytest_npucov.report.text import some_layers, table, wrapped
from pytest_npucov.support.errors import some
from pytest_npucov.support.figures import (
    counted,
    flops,
    milliseconds,
    number,
    percent,
    scaled,
    share_text,
)

LEVEL_HEADERS = ("ops", "kernels", "GEMM", "other", "at load time", "dispatches")
_LAYERS, _UNCOSTED = 2, 5
_CAUSE_LINES, _PROBLEM_LINES, _OTHERS = 16, 4, 6
_COLOURS = {"failed": 31, "passed": 32, "updated": 33, "not checked": 33}


def run_text(
    run: Run, *, missing: bool = False, details: bool = False, colour: bool = False
) -> str:
    """Return the summary. `missing` adds each fallback, and `details` levels, kinds and times."""
    summary, sections = Summary(run), list[str]()
    for outcome in run.outcomes:
        manifest = outcome.load()
        summary.add(outcome, manifest)
        if manifest:
            sections += _sections(manifest, missing, details)
    notes = [
        line
        for models, note in summary.bases + summary.notes
        for line in wrapped(f"{some(models, _OTHERS)}: {note}" if models else note)
    ]
    rows = table(summary.headers, summary.rows, summary.align)
    parts = [*sections, _coloured(rows) if colour else rows]
    if summary.decoding:
        figures = table(decoding.HEADERS, summary.decoding, decoding.ALIGN)
        parts.append(_titled(decoding.TITLE, figures))
    parts.append("\n".join(notes))
    return "\n\n".join(filter(None, parts))


def main_cause_text(run: Run, accepting: Callable[[list[str]], str]) -> str:
    """Return the last words of a failed run: why it failed, and the command that accepts drift.

    `accepting` gives that command for some models. A problem, such as a broken limit, comes before
    drift, because an update does not mend it.
    """
    failed = [outcome for outcome in run.outcomes if outcome.verdict == "failed"]
    problems = [*run.problems, *(problem for outcome in failed for problem in outcome.problems)]
    drifted = {
        outcome.name: outcome.diagnosis
        for outcome in failed
        if outcome.diagnosis and outcome.diagnosis.failed
    }
    lines = []
    if problems:
        owner = next((o.name for o in failed if problems[0] in o.problems), "")
        first, *rest = problems[0].split("\n")
        lines = wrapped(f"{owner}: {first}" if owner not in first else first)
        # What lies between is an excerpt, and the last line is the remedy.
        lines += rest if len(rest) <= _PROBLEM_LINES else ["  ...", *rest[-_PROBLEM_LINES:]]
        if len(problems) > 1:
            lines.append(f"And {counted(len(problems) - 1, 'more problem')}, above.")
    if drifted:
        name, *others = sorted(drifted, key=lambda name: -_slowdown(drifted[name]))
        main = replace(drifted[name], findings=drifted[name].findings[:1])
        story = diagnosis_text(name, main).partition("\n\n")[0].splitlines()
        room = _CAUSE_LINES - len(lines)
        lines += story if len(story) <= room else [*story[: max(room - 1, 3)], "  ..."]
        more = len(drifted[name].findings) - 1
        if more > 0:
            lines.append(f"  and {counted(more, 'more finding')}, above")
        lines += wrapped(f"Also drifted: {some(others, _OTHERS)}") if others else []
        lines.append(f"Intended? {accepting(list(drifted))}")
        lines += reproducing(drifted[name])
    return "\n".join(lines)


def _slowdown(diagnosis: Diagnosis) -> float:
    """Return the largest factor by which a simulated latency grew."""
    latencies = (figure for figure in diagnosis.figures if figure.quantity == "latency")
    return max((f.new / f.old for f in latencies if f.old and f.new), default=1)


def _coloured(summary: str) -> str:
    lines = summary.splitlines()
    for verdict, code in _COLOURS.items():
        paint = f"\x1b[{code}m{verdict}\x1b[0m"
        lines = [
            line.removesuffix(verdict) + paint if line.endswith(verdict) else line for line in lines
        ]
    return "\n".join(lines)


def _sections(manifest: Manifest, missing: bool, details: bool) -> Iterator[str]:
    model = manifest.model
    level_name = next(iter(manifest.targets.values())).level
    level = manifest.levels[level_name]
    if details:
        yield _titled(f"{model}: levels", _levels_table(manifest))
        if len(level.entries) > 1:
            yield _titled(f"{model}: entry points at {level_name}", _entries_table(level))
    if (details or missing) and level.kinds:
        yield _titled(f"{model}: kernels to write, by FLOPs at {level_name}", _kinds_table(level))
    for name, target in manifest.targets.items():
        if details and target.profile.cycles:
            yield _titled(f"{model}: simulated time on {name}", _time_text(target))
        if target.coverage.fallbacks and (missing or details):
            title = f"{model}: on the host with {name}, in {level.file}"
            yield _titled(title, _each_fallback(target) if missing else _reasons_table(target))
    if (details or missing) and level.uncosted:
        yield _titled(f"{model}: uncosted, in {level.file}", _uncosted_text(level, missing))
    if details and manifest.measured:
        yield _titled(f"{model}: measured", _measured_table(manifest))
    for name, estimates in manifest.estimates.items() if details else ():
        yield _titled(f"{model}: the compiler's estimates, {name}", estimates_text(estimates, 10))


def _titled(title: str, body: str) -> str:
    return "\n".join([*wrapped(title), body])


def level_figures(level: LevelData) -> tuple[str, ...]:
    """Return the cells that go under LEVEL_HEADERS."""
    return (
        number(sum(level.op_counts.values())),
        number(sum(kind.count for kind in level.kinds)),
        flops(level.gemm_flops, len(level.uncosted)),
        flops(level.other_flops, len(level.uncosted)),
        number(sum(row.trips for row in level.kernels if row.load_time)),
        "-" if level.dispatches is None else number(level.dispatches),
    )


def _levels_table(manifest: Manifest) -> str:
    rows = [(name, *level_figures(level)) for name, level in manifest.levels.items()]
    lines = [table(("level", *LEVEL_HEADERS), rows, "lrrrrrr")]
    for name, written in manifest.written_levels.items():
        lines.append(f"{name}: {counted(len(written.exports), 'export')}, compared and not costed")
    return "\n".join(lines)


def _entries_table(level: LevelData) -> str:
    unknown = len(level.uncosted)
    rows = [
        (
            name,
            flops(entry.gemm_flops, unknown),
            flops(entry.other_flops, unknown),
            "-" if entry.dispatches is None else entry.dispatches,
        )
        for name, entry in level.entries.items()
    ]
    return table(("entry", "GEMM", "other", "dispatches"), rows, "lrrr")


def _kinds_table(level: LevelData) -> str:
    rows = [
        (
            kind.kind,
            number(kind.count),
            flops(kind.flops, kind.uncosted),
            "-" if kind.uncosted and not kind.flops else percent(kind.percent),
            percent(kind.cumulative_percent),
            f"{len(kind.shapes)}: {next(iter(kind.shapes))}",
        )
        for kind in level.kinds
    ]
    return table(
        ("kind", "count", "FLOPs", "share", "total", "shapes, and the heaviest"), rows, "lrrrrl"
    )


def _time_text(target: TargetData) -> str:
    profile, coverage = target.profile, target.coverage
    total = profile.cycles or 1
    groups = ", ".join(
        f"{group} {cycles / total:.1%}" for group, cycles in profile.cycles_by_group.items()
    )
    lines = [
        f"{milliseconds(profile.latency_ms, profile.uncosted_count)}, "
        f"{number(profile.energy_mj)} mJ, {number(profile.gops)} GOPS, "
        f"peak memory {scaled(profile.peak_memory_bytes, 'B')}",
        f"{percent(coverage.time_percent)} of it on the NPU, in "
        f"{counted(coverage.partitions, 'partition')} "
        f"with {scaled(coverage.transfer_bytes, 'B')} of transfers",
        groups,
    ]
    return "\n".join(part for line in lines for part in wrapped(line, "  "))


def _reasons_table(target: TargetData) -> str:
    totals: dict[str, tuple[int, int, int]] = {}
    for fallback in target.coverage.fallbacks:
        count, known, unknown = totals.get(fallback.reason, (0, 0, 0))
        totals[fallback.reason] = (
            count + fallback.count,
            known + (fallback.flops or 0),
            unknown + (fallback.flops is None),
        )
    ranked = sorted(totals.items(), key=lambda item: (-item[1][1], -item[1][0]))
    lines = [
        f"{count:,} x, {flops(known, unknown)}: {reason}"
        for reason, (count, known, unknown) in ranked
    ]
    return "\n".join(part for line in lines for part in wrapped(line, "  "))


def _each_fallback(target: TargetData) -> str:
    lines = []
    for fallback in target.coverage.fallbacks:
        lines += wrapped(
            f"line {fallback.line}: {fallback.count:,} x {fallback.kernel}, "
            f"{flops(fallback.flops)}",
            "  ",
        )
        lines += wrapped(fallback.reason, "      ")
        lines += wrapped(f"in {some_layers(fallback.layers, _LAYERS)}", "      ")
    return "\n".join(lines)


def _uncosted_text(level: LevelData, every: bool) -> str:
    lines_of: dict[tuple[str, str], list[int]] = {}
    for entry in level.uncosted:
        lines_of.setdefault((entry.op, entry.reason), []).append(entry.line)
    lines = [
        f"line {found[0]}: {len(found):,} x {op}: {reason}"
        for (op, reason), found in lines_of.items()
    ]
    if not every and len(lines) > _UNCOSTED:
        lines[_UNCOSTED:] = [f"and {len(lines) - _UNCOSTED} more, which term-missing lists"]
    return "\n".join(part for line in lines for part in wrapped(line, "  "))


def _measured_table(manifest: Manifest) -> str:
    rows = [
        (
            name,
            data.exact.flow,
            data.exact.attribution,
            milliseconds(data.times.latency_ms),
            share_text(data.times.gemm_share),
        )
        for name, data in manifest.measured.items()
    ]
    return table(("trace", "flow", "time by", "latency", "GEMM share"), rows, "lllrr")
