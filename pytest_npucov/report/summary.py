"""The table of models and its notes, which the terminal, Markdown and HTML all show."""

from collections.abc import Iterator

from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.support.figures import counted, flops, milliseconds, number, percent, scaled

SUMMARY_HEADERS = ("model", "target", "kernels", "on host", "FLOPs", "NPU", "simulated", "result")


def summary_columns(run: Run) -> int:
    """Return how many of SUMMARY_HEADERS apply. A mere analysis has no column of results."""
    return len(SUMMARY_HEADERS) - all(outcome.verdict == "analysed" for outcome in run.outcomes)


def notes_of(outcome: Outcome, manifest: Manifest | None) -> list[str]:
    return list(dict.fromkeys([*(_caveats(manifest) if manifest else ()), *outcome.notes]))


def summary_rows(outcome: Outcome, manifest: Manifest | None) -> list[tuple[str, ...]]:
    """Return a row under SUMMARY_HEADERS for each of the model's targets."""
    if manifest is None:
        return [(outcome.name, *["-"] * (len(SUMMARY_HEADERS) - 2), outcome.verdict)]
    return [
        (
            outcome.name,
            name,
            number(coverage.kernel_count),
            number(coverage.fallback_count),
            flops(coverage.total_flops, coverage.uncosted_count),
            percent(coverage.percent, outcome.floor)
            + "?" * bool(coverage.uncosted_count and coverage.total_flops),
            milliseconds(target.profile.latency_ms, coverage.uncosted_count),
            outcome.verdict,
        )
        for name, target in manifest.targets.items()
        for coverage in (target.coverage,)
    ]


def _caveats(manifest: Manifest) -> Iterator[str]:
    """Yield what a reader must know to judge the summary's figures, such as what they omit."""
    yield from manifest.notes
    for name, level in manifest.levels.items():
        if unknown := level.uncosted:
            first = unknown[0]
            yield (
                f"{counted(len(unknown), 'op')} at {name} uncosted and in no total, such as "
                f"{first.op} at {level.file}:{first.line}: {first.reason}."
            )
    for name, target in manifest.targets.items():
        coverage, profile = target.coverage, target.profile
        if coverage.lowered:
            yield (
                f"The compiler lowered {percent(coverage.percent)} of FLOPs to the NPU's ops; "
                f"{name} could take {percent(coverage.supported_percent)}."
            )
        if profile.peak_memory_bytes > profile.device_memory_bytes:
            yield (
                f"Simulated peak memory is {scaled(profile.peak_memory_bytes, 'B')}, and "
                f"{name} has {scaled(profile.device_memory_bytes, 'B')}."
            )
        if len(entries := manifest.levels[target.level].entries) > 1:
            yield f"Totals are for one call of each entry point: {', '.join(entries)}."
