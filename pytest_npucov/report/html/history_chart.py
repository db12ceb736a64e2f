"""A project's history as one page: a chart and a list of commits for each model and target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_npucov.report.history import (
    HistoryStep,
    change_text,
    followed_columns,
    made_up_notes,
    series_of,
)
from pytest_npucov.report.html.colours import BLUE
from pytest_npucov.report.html.embedding import Chart, label, packed, page_html, tips
from pytest_npucov.report.overview import FindingText
from pytest_npucov.report.review import SHORT_ID
from pytest_npucov.report.totals import Column

_TICKS = 12
_OPEN_COMMITS = 10
_CAUSES_IN_A_TIP = 5


@dataclass(frozen=True)
class _Commit:
    id: str
    date: str
    subject: str
    figures: list[tuple[str, str, str]]
    """Each is a name with its evidence, the figure with its change, and that change's direction."""
    causes: list[FindingText]
    remarks: list[str]


@dataclass(frozen=True)
class _Card:
    title: str
    chart: str
    """It is packed, and empty if no figure varies."""
    height: int
    commits: list[_Commit]


def history_html(steps: Sequence[HistoryStep]) -> str:
    cards = []
    for title, own in series_of(steps).items():
        chart, columns = history_chart(own), followed_columns(own)
        commits = [_commit(step, columns) for step in reversed(own)]
        data = packed(chart) if chart["data"] else ""
        cards.append(_Card(title, data, chart["layout"]["height"], commits))
    return page_html("history.html", cards=cards, shown=_OPEN_COMMITS, notes=made_up_notes(steps))


def _commit(step: HistoryStep, columns: Mapping[str, Column]) -> _Commit:
    figures = []
    if totals := step.totals:
        for header, column in columns.items():
            evidence = column.evidence(totals)
            name = header if evidence in header else f"{header} ({evidence})"
            direction: str = column.direction(step.before, totals)
            figures.append((name, change_text(column, step), direction))
    short_id, day = step.commit[:SHORT_ID], step.date[:10]
    return _Commit(short_id, day, step.subject, figures, step.findings, step.remarks)


def history_chart(steps: Sequence[HistoryStep]) -> Chart:
    """Chart each figure that varies, over the same commits. What is unknown leaves a gap."""
    varying = []
    for header, column in followed_columns(steps).items():
        values = [column.value(step.totals) if step.totals else None for step in steps]
        if len(set(values) - {None}) > 1:
            varying.append((header, column, values))
    places, ids = list(range(len(steps))), [step.commit[:SHORT_ID] for step in steps]
    every = -(-len(steps) // _TICKS)
    layout: Chart = {
        "height": 110 + 120 * len(varying),
        "showlegend": False,
        "margin": {"t": 12},
        "grid": {"rows": len(varying), "columns": 1, "pattern": "coupled", "ygap": 0.2},
        "xaxis": {"tickvals": places[::every], "ticktext": ids[::every], "zeroline": False},
    }
    data = []
    for at, (header, column, values) in enumerate(varying):
        suffix = str(at + 1) if at else ""
        known = [value for value in values if value is not None]
        # Without room around it, a change in the fifth digit would look like a cliff.
        room = max(0.15 * (max(known) - min(known)), 0.03 * max(known))
        if all(isinstance(value, int) for value in known):
            room = max(room, 0.9)  # or the ticks would be fractions of a count
        layout[f"yaxis{suffix}"] = {
            "range": [min(known) - room, max(known) + room],
            "title": {"text": label(header).replace(" ", "<br>")},
            "ticksuffix": column.unit
            if column.unit in ("", "B", "%")
            else label(f" {column.unit}"),
            "exponentformat": "SI" if column.unit == "B" else "none",
            "nticks": 4,
            "zeroline": False,
        }
        data.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "line": {"shape": "hv", "color": BLUE},
                "x": places,
                "y": values,
                "yaxis": f"y{suffix}",
                "hoverinfo": "text",
                "hovertext": [_tips(step, header, column) for step in steps],
            }
        )
    return {"data": data, "layout": layout}


def _tips(step: HistoryStep, header: str, column: Column) -> str:
    commit = f"{step.commit[:SHORT_ID]} {step.subject}"
    titles = [finding.title for finding in step.findings[:_CAUSES_IN_A_TIP]]
    return tips(commit, f"{header} {change_text(column, step)}", *titles, *step.remarks)
