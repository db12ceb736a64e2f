"""Measured profiles as stacked bars, one for each model and flow."""

from collections.abc import Mapping

from pytest_npucov.report.html.embedding import Chart, packed, page_html
from pytest_npucov.report.html.times import measured_breakdowns, shares_chart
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
            "xaxis": "x2",
            "hovertemplate": "%{x:.3f} ms",
        }
        for name, colour, values in lengths
    ]
    chart["layout"]["xaxis"]["domain"] = [0, 0.76]
    chart["layout"]["xaxis2"] = {"domain": [0.8, 1], "title": {"text": "ms in an iteration"}}
    return chart


def chart_html(profiles: Mapping[str, MeasuredData]) -> str:
    """Return the chart as a page that works offline."""
    return page_html("traces.html", data=packed(chart_figure(profiles)))
