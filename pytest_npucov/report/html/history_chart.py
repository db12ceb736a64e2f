"""A project's history as one page: a chart and a table for each model and target."""

from collections.abc import Sequence

from pytest_npucov.report.history import HistoryStep, figure_cells, made_up_notes, series_of
from pytest_npucov.report.html.colours import BLUE
from pytest_npucov.report.html.embedding import Chart, packed, page_html, tips
from pytest_npucov.report.html.tables import PageTable
from pytest_npucov.report.review import SHORT_ID
from pytest_npucov.report.totals import COLUMNS

_TICKS = 12


def history_html(steps: Sequence[HistoryStep]) -> str:
    cards = []
    for title, own in series_of(steps).items():
        chart = history_chart(own)
        data = packed(chart) if len(own) > 1 and chart["data"] else ""
        cards.append((title, chart["layout"]["height"], data, _table(own)))
    return page_html("history.html", cards=cards, notes=made_up_notes(steps))


def history_chart(steps: Sequence[HistoryStep]) -> Chart:
    """Chart each figure above the next, over the same commits. What is unknown leaves a gap."""
    headers, cells = figure_cells(steps)
    places, ids = list(range(len(steps))), [step.commit[:SHORT_ID] for step in steps]
    every = -(-len(steps) // _TICKS)
    layout: Chart = {
        "height": 110 + 120 * len(headers),
        "showlegend": False,
        "margin": {"t": 12},
        "grid": {"rows": len(headers), "columns": 1, "pattern": "coupled", "ygap": 0.2},
        "xaxis": {"tickvals": places[::every], "ticktext": ids[::every], "zeroline": False},
    }
    data = []
    for at, header in enumerate(headers):
        column, suffix = COLUMNS[header], str(at + 1) if at else ""
        values = [column.value(step.totals) if step.totals else None for step in steps]
        known = [value for value in values if value is not None]
        # Without room around it, a change in the fifth digit would look like a cliff.
        room = max(0.15 * (max(known) - min(known)), 0.03 * max(known)) or 1
        layout[f"yaxis{suffix}"] = {
            "range": [min(known) - room, max(known) + room],
            "title": {"text": header.replace(" ", "<br>")},
            "ticksuffix": " ms" if column.unit == "ms" else column.unit,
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
                "hovertext": [
                    tips(f"{id_} {step.subject}", f"{header} {row[at]}", step.cause)
                    for id_, step, row in zip(ids, steps, cells, strict=True)
                ],
            }
        )
    return {"data": data, "layout": layout}


def _table(steps: Sequence[HistoryStep]) -> PageTable:
    headers, cells = figure_cells(steps)
    rows = [
        (step.commit[:SHORT_ID], step.date[:10], step.subject, *row, step.cause)
        for step, row in zip(steps, cells, strict=True)
    ]
    align = "rrl" + "r" * len(headers) + "l"
    return PageTable(("commit", "date", "subject", *headers, "cause"), align, rows[::-1])
