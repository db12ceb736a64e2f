"""The commits that changed a project's baselines, as a table, JSON and CSV."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_npucov.report.diagnosis import finding_title, headline
from pytest_npucov.report.made_up import MADE_UP
from pytest_npucov.report.review import SHORT_ID, ModelChange
from pytest_npucov.report.text import csv_text, some_layers, table, wrapped
from pytest_npucov.report.totals import COLUMNS, KEYS, Totals
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import counted

_FOLLOWED = ("NPU FLOPs", "dispatches", "transient", "simulated peak", "simulated latency")
_LAYERS = 2
_WITHOUT_DRIFT = {
    "added": "first stored",
    "removed": "removed",
    "unchanged": "stored again, without drift",
}


class HistoryStep(NamedTuple):
    """What one commit made of one model on one target."""

    commit: str
    date: str
    subject: str
    model: str
    target: str
    totals: Totals | None
    """It is None once the baselines are gone, and while they cannot be read."""
    cause: str


def steps_of(commit: str, date: str, subject: str, change: ModelChange) -> Iterator[HistoryStep]:
    cause = _cause(change)
    for target in {**change.before, **change.after} or [""]:
        yield HistoryStep(
            commit, date, subject, change.model, target, change.after.get(target), cause
        )


def _cause(change: ModelChange) -> str:
    """Return the costliest finding, with whatever the compiler is not to blame for."""
    diagnosis = change.diagnosis
    if diagnosis is None:
        return " ".join(change.notes) or _WITHOUT_DRIFT[change.status]
    if not diagnosis.findings:
        return " ".join([*diagnosis.notes, *change.notes]) or headline(diagnosis)
    first, *others = diagnosis.findings
    title = finding_title(first)
    if first.layers:
        title += f" in {some_layers(first.layers, _LAYERS)}"
    if others:
        title += f"; and {counted(len(others), 'more finding')}"
    return ". ".join([title, *change.notes])


def series_of(steps: Sequence[HistoryStep]) -> dict[str, list[HistoryStep]]:
    """Return the steps of each model on each target, under a title such as `net on edge`."""
    series: dict[tuple[str, str], list[HistoryStep]] = {}
    for step in steps:
        series.setdefault((step.model, step.target), [])
    for step in steps:  # a step whose baselines cannot be read belongs to all the model's targets
        own = [key for key in series if key[0] == step.model and key[1]] if not step.target else []
        for key in own or [(step.model, step.target)]:
            series[key].append(step)
    return {" on ".join(filter(None, key)): series[key] for key in sorted(series) if series[key]}


def figure_cells(steps: Sequence[HistoryStep]) -> tuple[list[str], list[list[str]]]:
    """Return the headers of the main figures and of those that vary, and each step's cells."""
    known = [step.totals for step in steps if step.totals]
    headers = []
    for header, column in COLUMNS.items():
        values = {column.value(totals) for totals in known} - {None}
        if len(values) > (0 if header in _FOLLOWED else 1):
            headers.append(header)
    return headers, [[COLUMNS[h].text(step.totals) for h in headers] for step in steps]


def history_text(steps: Sequence[HistoryStep]) -> str:
    """Return a table for each model and target. A row has its commit's subject, and the cause."""
    parts = []
    for title, own in series_of(steps).items():
        headers, cells = figure_cells(own)
        rows = [[step.commit[:SHORT_ID], *row] for step, row in zip(own, cells, strict=True)]
        two_lines = ["\n".join(header.split()) for header in ("commit", *headers)]
        lines = table(two_lines, rows, "l" + "r" * len(headers)).splitlines()
        told = [printable(title), *lines[: -len(own)]]
        for step, line in zip(own, lines[-len(own) :], strict=True):
            told.append(f"{line}  {printable(step.subject)}")
            told += wrapped(f"{step.date[:10]}: {step.cause}", " " * (SHORT_ID + 2))
        parts.append("\n".join(told))
    return "\n\n".join([*parts, *made_up_notes(steps)])


def made_up_notes(steps: Sequence[HistoryStep]) -> list[str]:
    return [MADE_UP] if any(step.totals and step.totals["is_made_up"] for step in steps) else []


def _records(steps: Sequence[HistoryStep]) -> list[dict[str, object]]:
    unknown = dict.fromkeys(KEYS)
    return [
        {key: value for key, value in step._asdict().items() if key != "totals"}
        | (step.totals or unknown)
        for step in steps
    ]


def history_json(steps: Sequence[HistoryStep]) -> str:
    return json.dumps(_records(steps), indent=1)


def history_csv(steps: Sequence[HistoryStep]) -> str:
    records = _records(steps)
    return csv_text(list(records[0]), (list(record.values()) for record in records))
