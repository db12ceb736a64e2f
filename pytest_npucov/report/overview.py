"""What the reports say of a run's failures and changes, in the same words."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from pytest_npucov.guard.findings import Diagnosis, Direction, Finding
from pytest_npucov.report import diagnosis as words
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.report.review import ModelChange
from pytest_npucov.report.summary import Note
from pytest_npucov.report.text import outermost
from pytest_npucov.support.figures import counted

UNCOSTED_LEGEND = "A figure marked > or ? leaves out kernels whose cost is unknown."


class FindingText(Struct, frozen=True):
    """A finding in words."""

    title: str
    cost: str
    layers: list[str]
    kernels: list[str]
    all_kernels: list[str]
    """The lines of which `kernels` is a choice, if it leaves any out."""
    place: str
    direction: Direction
    dispatch_names: list[str]
    ir: list[str]


class Story(Struct, frozen=True):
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
    extract_command: str = ""


def tally(run: Run) -> str:
    """Return a count of the verdicts, such as `3 models: 1 failed, 2 passed`."""
    counts = Counter(outcome.verdict for outcome in run.outcomes)
    ranked = sorted(counts, key=lambda verdict: (verdict != "failed", verdict))
    each = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in ranked)
    models = counted(len(run.outcomes), "model")
    return f"{models}: {each}" if len(counts) > 1 else models


def has_drift(diagnosis: Diagnosis | None) -> bool:
    return bool(diagnosis and any(figure.status != "ignored" for figure in diagnosis.figures))


def drift(run: Run) -> list[ModelChange]:
    """Return the models that differ from the baselines which the run started with."""
    return [
        ModelChange(outcome.name, "changed", outcome.before, diagnosis=outcome.diagnosis)
        for outcome in run.outcomes
        if has_drift(outcome.diagnosis)
    ]


def accepted(run: Run) -> list[ModelChange]:
    """Return what the review has to tell, without the changes that are told as drift."""
    told = {c.model: c.diagnosis.figures for c in drift(run) if c.diagnosis}
    return [
        change
        for change in (run.review.models if run.review else ())
        if change.notes or (change.diagnosis and change.diagnosis.figures != told.get(change.model))
    ]


def accepting(run: Run) -> str:
    """Return the command that stores all the drift, or nothing if there is none to store."""
    stale = [outcome for outcome in run.outcomes if _is_stale(outcome)]
    if stale and run.accepting:
        return run.accepting([outcome.name for outcome in stale])
    return " && ".join(filter(None, dict.fromkeys(outcome.update_command for outcome in stale)))


def _is_stale(outcome: Outcome) -> bool:
    figures = outcome.diagnosis.figures if outcome.diagnosis else ()
    return outcome.verdict != "updated" and any(f.status in ("failed", "improved") for f in figures)


def remarks(changes: Sequence[ModelChange], with_headlines: bool = True) -> list[Note]:
    """Return what is said of these changes besides their causes, each sentence once.

    Models are named unless it holds for all. A headline is given where no cause would tell it.
    """
    models: dict[str, list[str]] = {}
    for change in changes:
        said = list(change.notes)
        if diagnosis := change.diagnosis:
            said += diagnosis.notes
            if len(changes) == 1 or not diagnosis.failed:
                said.insert(0, _sentence(words.where(diagnosis)))
            if with_headlines and (len(changes) == 1 or not diagnosis.findings):
                said.insert(0, _sentence(words.headline(diagnosis)))
        for text in said:
            models.setdefault(text, []).append(change.model)
    return [(names if len(names) < len(changes) else [], text) for text, names in models.items()]


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def review_stories(run: Run, most_kernels: int) -> list[Story]:
    """Return a story for each model that the review has something to tell of."""
    found = []
    for change in accepted(run):
        as_run = Outcome(change.model, "passed", lambda: None, change.diagnosis)
        story = _story(as_run, most_kernels) or Story(change.model, "", "", [], [], [], [], "")
        found.append(replace(story, verdict=change.status, remarks=story.remarks + change.notes))
    return found


def stories(run: Run, most_kernels: int) -> list[Story]:
    """Return a story for each model that drifted or has a problem, the failed ones first."""
    told = filter(None, (_story(outcome, most_kernels) for outcome in run.outcomes))
    return sorted(told, key=lambda story: story.verdict != "failed")


def _story(outcome: Outcome, most_kernels: int) -> Story | None:
    name, verdict, diagnosis = outcome.name, outcome.verdict, outcome.diagnosis
    if diagnosis is None or not has_drift(diagnosis):
        if verdict != "failed" and not outcome.problems:
            return None
        headline, problems = _first_problem(outcome.problems)
        return Story(name, verdict, headline, [], problems, [], [], "")
    headline, problems = words.headline(diagnosis), outcome.problems
    if problems and not diagnosis.failed:  # the drift is not why it failed
        headline, problems = _first_problem(problems)
    where = words.where(diagnosis)
    return Story(
        name=name,
        verdict=verdict,
        headline=headline,
        remarks=[_sentence(where), *diagnosis.notes],
        problems=problems,
        causes=[finding_text(finding, most_kernels) for finding in diagnosis.findings],
        figures=words.figure_rows(diagnosis),
        command=outcome.update_command if _is_stale(outcome) else "",
        extract_command=diagnosis.extract_command,
    )


def _first_problem(problems: list[str]) -> tuple[str, list[str]]:
    """Return the first line of the first problem as a headline, and the remaining text."""
    first, _, rest = (problems or ["a check failed"])[0].partition("\n")
    if rest:
        return first, [textwrap.dedent(rest), *problems[1:]]
    return first, problems[1:]


def finding_text(finding: Finding, most_kernels: int) -> FindingText:
    chosen, lines = words.kernel_lines(finding, most_kernels), words.kernel_lines(finding)
    return FindingText(
        words.finding_title(finding),
        words.finding_cost(finding),
        outermost(finding.layers),
        chosen,
        [] if lines == chosen else lines,
        words.finding_place(finding),
        finding.direction,
        finding.dispatch_names,
        finding.ir,
    )
