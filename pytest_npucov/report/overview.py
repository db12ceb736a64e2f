"""What the Markdown and HTML reports say before their tables, in the same words."""

import textwrap
from collections import Counter
from dataclasses import dataclass

from pytest_npucov.guard.findings import Finding
from pytest_npucov.report import diagnosis as words
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.support.figures import counted

UNCOSTED_LEGEND = "A figure marked > or ? leaves out kernels whose cost is unknown."


@dataclass(frozen=True)
class FindingText:
    """A finding in words."""

    title: str
    cost: str
    layers: list[str]
    kernels: list[str]
    place: str


@dataclass(frozen=True)
class Story:
    """Why a model failed, or how it differs from its baseline."""

    name: str
    verdict: str
    headline: str
    remarks: list[str]
    problems: list[str]
    causes: list[FindingText]
    figures: list[tuple[str, str, str, str, str]]
    command: str
    """The command that would store the change; empty if there is nothing to store."""


def tally(run: Run) -> str:
    """Return a count of the verdicts, such as `3 models: 1 failed, 2 passed`."""
    counts = Counter(outcome.verdict for outcome in run.outcomes)
    ranked = sorted(counts, key=lambda verdict: (verdict != "failed", verdict))
    each = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in ranked)
    return counted(len(run.outcomes), "model") + f": {each}" * (len(counts) > 1)


def stories(run: Run, most_kernels: int) -> list[Story]:
    """Return a story for each model that drifted or has a problem, the failed ones first."""
    told = filter(None, (_story(outcome, most_kernels) for outcome in run.outcomes))
    return sorted(told, key=lambda story: story.verdict != "failed")


def _story(outcome: Outcome, most_kernels: int) -> Story | None:
    name, verdict, diagnosis = outcome.name, outcome.verdict, outcome.diagnosis
    if not diagnosis or all(figure.status == "ignored" for figure in diagnosis.figures):
        if verdict != "failed" and not outcome.problems:
            return None
        headline, problems = _first_problem(outcome.problems)
        return Story(name, verdict, headline, [], problems, [], [], "")
    headline, problems = words.headline(diagnosis), outcome.problems
    if problems and not diagnosis.failed:  # the drift is not why it failed
        headline, problems = _first_problem(problems)
    where = words.where(diagnosis)
    is_stale = any(figure.status in ("failed", "improved") for figure in diagnosis.figures)
    return Story(
        name=name,
        verdict=verdict,
        headline=headline,
        remarks=[f"{where[:1].upper()}{where[1:]}.", *diagnosis.notes],
        problems=problems,
        causes=[_cause(finding, most_kernels) for finding in diagnosis.findings],
        figures=words.figure_rows(diagnosis),
        command=outcome.update_command * (is_stale and verdict != "updated"),
    )


def _first_problem(problems: list[str]) -> tuple[str, list[str]]:
    """Return the first line of the first problem as a headline, and the remaining text."""
    first, _, rest = (problems or ["a check failed"])[0].partition("\n")
    return first, [textwrap.dedent(rest)] * bool(rest) + problems[1:]


def _cause(finding: Finding, most_kernels: int) -> FindingText:
    return FindingText(
        words.finding_title(finding),
        words.finding_cost(finding),
        finding.layers,
        words.kernel_lines(finding, most_kernels),
        words.finding_place(finding),
    )
