"""Measured profiles as stacked bars, one for each model and flow."""

from collections.abc import Mapping

from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.report.html.embedding import Chart, packed, page_html
from pytest_npucov.report.html.tables import PageTable
from pytest_npucov.report.html.times import BAR_WIDTH, measured_breakdowns, shares_chart
from pytest_npucov.report.terminal.traces import method_text
from pytest_npucov.support.figures import milliseconds, number, share_text
from pytest_npucov.traces.stored import MeasuredData


def chart_figure(profiles: Mapping[str, MeasuredData]) -> Chart:
    """Chart each trace's shares by group on the left, and its milliseconds on the right."""
    chart = shares_chart(measured_breakdowns(profiles))
    times = [data.times for data in profiles.values()]
    lengths = (
        ("in ops", "#5f6774", [own.op_time_ms for own in times]),
        ("in no op", "#c2c7cf", [own.unattributed_ms for own in times]),
    )
    chart["data"] += [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "marker": {"color": colour},
            "x": values,
            "y": list(range(len(times))),
            "width": BAR_WIDTH,
            "xaxis": "x2",
            "hovertemplate": "%{x:.3f} ms",
        }
        for name, colour, values in lengths
    ]
    chart["layout"]["xaxis"]["domain"] = [0, 0.72]
    chart["layout"]["xaxis2"] = {"domain": [0.82, 1], "tickangle": 0, "title": {"text": "ms"}}
    return chart


def chart_html(profiles: Mapping[str, MeasuredData]) -> str:
    """Return the table and the chart as a page that works offline."""
    data = packed(chart_figure(profiles))
    return page_html("traces.html", traces=_traces_table(profiles), data=data)


def _traces_table(profiles: Mapping[str, MeasuredData]) -> PageTable:
    rows = []
    for name, data in profiles.items():
        times = data.times
        others = {group: us for group, us in times.groups_us.items() if group != GEMM and us}
        top = max(others, key=others.__getitem__, default=None)
        whole_us = sum(times.groups_us.values())
        rows.append(
            (
                *(name, method_text(data), number(times.iterations)),
                *map(milliseconds, (times.latency_ms, times.op_time_ms, times.unattributed_ms)),
                *map(share_text, (times.gemm_share, 1 - times.gemm_share)),
                f"{top}, {share_text(others[top] / whole_us)}" if top else "-",
            )
        )
    headers = ("trace", "measured with", "iterations", "latency", "in ops", "in no op", "GEMM")
    return PageTable((*headers, "non-GEMM", "largest non-GEMM group"), "clrrrrrrl", rows)
