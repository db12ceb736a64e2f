"""The commits that changed a project's baselines, as a table, JSON and CSV."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_npucov.report.diagnosis import headline
from pytest_npucov.report.made_up import MADE_UP
from pytest_npucov.report.overview import FindingText, finding_text
from pytest_npucov.report.review import SHORT_ID, ModelChange
from pytest_npucov.report.text import csv_text, some_layers, table, wrapped
from pytest_npucov.report.totals import KEYS, Column, Totals, columns_of, values_of
from pytest_npucov.support.errors import printable

_FOLLOWED = ("NPU FLOPs", "dispatches", "transient", "simulated peak", "simulated latency")
_LAYERS, _KERNELS = 2, 4
_MOST_COLUMNS = 7
_RECORDED = ("commit", "date", "subject", "model", "target", "cause")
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
    before: Totals | None
    """Those of the commit's first parent, which after a merge need not be the step before."""
    totals: Totals | None
    """It is None once the baselines are gone, and while they cannot be read."""
    findings: list[FindingText]
    """The costliest first."""
    remarks: list[str]
    """What stands in for findings, and whatever the compiler is not to blame for."""

    @property
    def cause(self) -> str:
        titles = "; ".join(map(_title, self.findings))
        return ". ".join(filter(None, [titles, " ".join(self.remarks)]))


def steps_of(commit: str, date: str, subject: str, change: ModelChange) -> Iterator[HistoryStep]:
    found = change.diagnosis.findings if change.diagnosis else []
    told = [finding_text(finding, _KERNELS) for finding in found], _remarks(change)
    for target in {**change.before, **change.after} or [""]:
        sides = change.before.get(target), change.after.get(target)
        yield HistoryStep(commit, date, subject, change.model, target, *sides, *told)


def _remarks(change: ModelChange) -> list[str]:
    diagnosis = change.diagnosis
    if diagnosis is None:
        return change.notes or [_WITHOUT_DRIFT[change.status]]
    if diagnosis.findings:
        return change.notes
    return [*diagnosis.notes, *change.notes] or [headline(diagnosis)]


def _title(finding: FindingText) -> str:
    if finding.layers:
        return f"{finding.title} in {some_layers(finding.layers, _LAYERS)}"
    return finding.title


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


def followed_columns(steps: Sequence[HistoryStep]) -> dict[str, Column]:
    """Return the main figures, and those that vary, by their headers."""
    known = [totals for step in steps for totals in (step.before, step.totals) if totals]
    followed = {}
    for header, column in columns_of(known).items():
        values = {column.value(totals) for totals in known} - {None}
        if len(values) > (0 if header in _FOLLOWED or column.is_reported else 1):
            followed[header] = column
    return followed


def change_text(column: Column, step: HistoryStep) -> str:
    """Return a figure with what the commit changed of it, as in `41 → 42` or `76 kB (+48%)`."""
    return column.change(step.before, step.totals) if step.totals else "-"


def history_text(steps: Sequence[HistoryStep]) -> str:
    """Return a table for each model and target. Under a row are its changes, subject and causes."""
    parts = []
    indent = " " * (SHORT_ID + 2)
    for title, own in series_of(steps).items():
        columns = followed_columns(own)
        if len(columns) > _MOST_COLUMNS:
            columns = _without_constant(columns, own)
        rows = []
        # Beside its figure, a change would make the table too wide. The space keeps a blank row.
        for step in own:
            rows.append([step.commit[:SHORT_ID], *(c.text(step.totals) for c in columns.values())])
            rows.append([" ", *(c.difference(step.before, step.totals) for c in columns.values())])
        two_lines = ["\n".join(header.rsplit(" ", 1)) for header in ("commit", *columns)]
        lines = table(two_lines, rows, "l" + "r" * len(columns)).splitlines()
        head, body = lines[: -len(rows)], lines[-len(rows) :]
        told = [printable(title), *head]
        for step, figures, changes in zip(own, body[::2], body[1::2], strict=True):
            told += [figures, changes.rstrip()] if changes.strip() else [figures]
            told += wrapped(f"{step.date[:10]}: {step.subject}", indent)
            for cause in [*map(_with_cost, step.findings), *step.remarks]:
                told += wrapped(cause, f"{indent}  ")
        parts.append("\n".join(told))
    return "\n\n".join([*parts, *made_up_notes(steps)])


def _without_constant(
    columns: dict[str, Column], steps: Sequence[HistoryStep]
) -> dict[str, Column]:
    """Make room in the terminal. The figures of the best evidence stay in any case."""
    return {
        header: column
        for header, column in columns.items()
        if column.is_reported or any(column.difference(s.before, s.totals) for s in steps)
    }


def _with_cost(finding: FindingText) -> str:
    """A finding without a cost has what changed in its first line."""
    cost = finding.cost or next(iter(finding.kernels), "")
    return f"{_title(finding)} ({cost})" if cost else _title(finding)


def made_up_notes(steps: Sequence[HistoryStep]) -> list[str]:
    return [MADE_UP] if any(step.totals and step.totals["is_made_up"] for step in steps) else []


def _records(steps: Sequence[HistoryStep]) -> list[dict[str, object]]:
    values = [values_of(step.totals or {}) for step in steps]
    unknown = dict.fromkeys([*KEYS, *(key for own in values for key in own)])
    return [
        {key: getattr(step, key) for key in _RECORDED} | unknown | own
        for step, own in zip(steps, values, strict=True)
    ]


def history_json(steps: Sequence[HistoryStep]) -> str:
    return json.dumps(_records(steps), indent=1)


def history_csv(steps: Sequence[HistoryStep]) -> str:
    records = _records(steps)
    return csv_text(list(records[0]), (list(record.values()) for record in records))
