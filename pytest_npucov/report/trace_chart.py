"""Measured profiles as stacked bars, one for each model and flow."""

import html
import importlib
from collections.abc import Mapping
from typing import Any

from pytest_npucov.kernels.kinds import GROUPS
from pytest_npucov.report.text import shorten
from pytest_npucov.report.traces import method_text, share_text
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.traces.stored import MeasuredData

_PALETTE = (
    *("#3b6ea8", "#f28e2b", "#59a14f", "#e15759", "#edc948", "#b07aa1"),
    *("#76b7b2", "#ff9da7", "#9c755f", "#a0cbe8", "#8cd17d", "#79706e"),
)
GROUP_COLOURS = dict(zip(GROUPS, _PALETTE, strict=True))
_LEAST_LABELLED = 0.05

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Measured GEMM and non-GEMM time</title>
<style>body {{ font-family: system-ui, sans-serif; margin: 2rem; max-width: 80rem }}</style>
<h1>Measured GEMM and non-GEMM time</h1>
<script>{library}</script>
{chart}
</html>
"""


def chart_figure(profiles: Mapping[str, MeasuredData]) -> dict[str, Any]:
    """A Plotly figure as plain data: group shares on the left, milliseconds on the right."""
    times = [data["times"] for data in profiles.values()]
    rows = list(range(len(times)))
    # Plotly reads tags in labels.
    labels = [
        f"{html.escape(shorten(printable(label), 44), quote=False)}<br>{method_text(data)}"
        for label, data in profiles.items()
    ]

    def bar(name: str, colour: str, values: list[Any], **more: object) -> dict[str, Any]:
        style = {"type": "bar", "orientation": "h", "marker": {"color": colour}}
        return {**style, "name": name, "x": values, "y": rows, **more}

    def group_bar(group: str) -> dict[str, Any]:
        parts = [own["groups_us"].get(group, 0) / sum(own["groups_us"].values()) for own in times]
        return bar(
            group,
            GROUP_COLOURS[group],
            parts,
            customdata=[own["groups_us"].get(group, 0) / 1e3 for own in times],
            text=[share_text(part) if part >= _LEAST_LABELLED else "" for part in parts],
            textposition="inside",
            insidetextanchor="middle",
            hovertemplate="%{x:.1%}, %{customdata:.3f} ms",
        )

    shares = [group_bar(g) for g in GROUPS if any(g in own["groups_us"] for own in times)]
    right = {"xaxis": "x2", "hovertemplate": "%{x:.3f} ms"}
    lengths = [
        bar("in ops", "#444444", [own["op_time_ms"] for own in times], **right),
        bar("in no op", "#c8c8c8", [own["unattributed_ms"] for own in times], **right),
    ]
    legend = {"orientation": "h", "traceorder": "normal", "y": 1.0, "yanchor": "bottom"}
    layout = {
        "template": {},
        "barmode": "stack",
        "height": 190 + 56 * len(rows),
        "margin": {"t": 70},
        "legend": legend,
        "xaxis": {
            "domain": [0, 0.76],
            "range": [0, 1],
            "tickformat": ".0%",
            "title": {"text": "share of the time in ops"},
        },
        "xaxis2": {"domain": [0.8, 1], "title": {"text": "ms in an iteration"}},
        "yaxis": {
            "tickvals": rows,
            "ticktext": labels,
            "autorange": "reversed",
            "automargin": True,
            "zeroline": False,
            "ticklabelstandoff": 8,
        },
    }
    return {"data": [*shares, *lengths], "layout": layout}


def chart_html(profiles: Mapping[str, MeasuredData]) -> str:
    """A page that works offline."""
    try:
        writer, offline = map(importlib.import_module, ("plotly.io", "plotly.offline"))
    except ImportError:
        remedy = "Install the extra: pip install 'pytest-npucov[html]'"
        raise NpucovError("the chart", "needs Plotly, which is not installed", remedy) from None
    chart = writer.to_html(
        chart_figure(profiles),
        config={"displaylogo": False},
        include_plotlyjs=False,
        full_html=False,
        validate=False,
        div_id="chart",
    )
    return _PAGE.format(library=offline.get_plotlyjs(), chart=chart)
