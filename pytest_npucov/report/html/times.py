"""GEMM against non-GEMM time, and simulated time beside measured time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.manifest.rows import StoredKernel
from pytest_npucov.npu.events import TRANSFER
from pytest_npucov.report.html.charts import LEGEND
from pytest_npucov.report.html.colours import GREY, GROUP_COLOURS
from pytest_npucov.report.html.embedding import Chart, label, tips
from pytest_npucov.report.html.tables import PageTable
from pytest_npucov.report.terminal.traces import NO_OP, method_text
from pytest_npucov.support.figures import milliseconds, number, share_text
from pytest_npucov.traces.compare import Pair
from pytest_npucov.traces.stored import MeasuredData

_LEAST_LABELLED = 0.05
BAR_WIDTH = 0.4
"""The share of its row that a bar takes. Its name stands above it."""
_NO_SHAPE = "(not recorded)"


@dataclass(frozen=True)
class Breakdown:
    """One bar: the time of one call by group."""

    name: str
    method: str
    groups_us: Mapping[str, float]
    is_simulated: bool = False

    def share(self, group: str) -> float:
        return self.groups_us.get(group, 0) / (sum(self.groups_us.values()) or 1)


def measured_breakdowns(traces: Mapping[str, MeasuredData]) -> list[Breakdown]:
    return [Breakdown(n, method_text(d), d.times.groups_us) for n, d in traces.items()]


def simulated_groups_us(rows: Sequence[StoredKernel]) -> dict[str, float]:
    groups: dict[str, float] = {}
    for row in rows:
        for group, time_ms in ((row.work.group, row.own_ms), (TRANSFER, row.transfer_ms)):
            if time_ms > 0:
                groups[group] = groups.get(group, 0) + time_ms * 1e3
    return groups


def shares_chart(bars: Sequence[Breakdown]) -> Chart:
    """Chart each breakdown as a stacked bar. GEMM comes first, so all to its right is non-GEMM."""
    places = list(range(len(bars)))
    present = [group for bar in bars for group in bar.groups_us]
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": label(group),
            "marker": {"color": GROUP_COLOURS.get(group, GREY), "line": {"width": 0}},
            "x": (shares := [bar.share(group) for bar in bars]),
            "y": places,
            "width": BAR_WIDTH,
            "text": [share_text(share) if share >= _LEAST_LABELLED else "" for share in shares],
            "textposition": "inside",
            "insidetextanchor": "middle",
            "hoverinfo": "text",
            "hovertext": [
                tips(
                    f"{group}: {share_text(bar.share(group))}",
                    milliseconds(bar.groups_us.get(group, 0) / 1e3)
                    + (" simulated" if bar.is_simulated else " measured"),
                )
                for bar in bars
            ],
        }
        for group in dict.fromkeys([*GROUP_COLOURS, *present])
        if group in present
    ]
    layout = {
        "barmode": "stack",
        "height": 130 + 76 * len(bars),
        "uniformtext": {"minsize": 10, "mode": "hide"},
        "showlegend": True,
        "legend": LEGEND,
        "xaxis": {
            "range": [0, 1],
            "tickformat": ".0%",
            "title": {"text": "share of the time in ops"},
        },
        "yaxis": {
            # Beside the bars, the names would leave them no room on a narrow screen.
            "tickvals": [place - 0.45 for place in places],
            "ticklabelposition": "inside",
            "ticklabeloverflow": "allow",
            "ticktext": [f"{label(bar.name, 44)}<br>{label(bar.method)}" for bar in bars],
            "range": [len(bars) - 0.7, -0.7],
            **dict.fromkeys(("showgrid", "zeroline"), False),
        },
    }
    return {"data": data, "layout": layout}


def trace_summary(data: MeasuredData) -> list[str]:
    times = data.times
    spread, idle, cpu = (
        times.latency_spread_ms,
        times.unattributed_ms,
        times.cpu_fallback_share,
    )
    runs = times.iterations
    sentences = [
        f"Measured with {method_text(data)}: {milliseconds(times.latency_ms)}"
        + ("" if spread is None else f" (spread {milliseconds(spread)})")
        + (f", the median of {runs} iterations." if runs > 1 else ", in one iteration."),
        f"GEMM is {share_text(times.gemm_share)} of the {milliseconds(times.op_time_ms)} "
        f"in ops; the time in no op is {milliseconds(idle)}.",
        "" if cpu is None else f"{share_text(cpu)} of the time in ops ran on the CPU provider.",
    ]
    if times.outside_ms:
        sentences.append(f"{milliseconds(times.outside_ms)} of ops ran outside the iterations.")
    return [" ".join(filter(None, sentences)), *times.notes]


def beside_by_group(rows: Sequence[StoredKernel], data: MeasuredData) -> PageTable:
    simulated, measured = simulated_groups_us(rows), data.times.groups_us
    total = Pair("total", sum(simulated.values()) or None, sum(measured.values()))
    return _pair_table("group", [*_pairs(simulated, measured), total])


def beside_by_shape(rows: Sequence[StoredKernel], data: MeasuredData) -> PageTable | None:
    """Return simulated beside measured time for each GEMM shape, or None if the trace has none."""
    measured = dict(data.times.gemm_shapes_us)
    if not measured:
        return None
    # Each stored time is rounded to a nanosecond, so a smaller rest is no GEMM.
    rest = data.times.groups_us.get(GEMM, 0) - sum(measured.values())
    if rest > len(measured) / 1e3:
        measured[_NO_SHAPE] = rest
    simulated: dict[str, float] = {}
    for row in rows:
        if row.work.group == GEMM and row.simulated_ms is not None:
            simulated[row.work.shape] = simulated.get(row.work.shape, 0) + row.own_ms * 1e3
    return _pair_table("GEMM shape", _pairs(simulated, measured))


def _pairs(simulated: Mapping[str, float], measured: Mapping[str, float]) -> list[Pair]:
    pairs = [
        Pair(name, simulated.get(name), measured.get(name)) for name in {*simulated, *measured}
    ]
    return sorted(pairs, key=lambda p: (-(p.measured_us or 0), -(p.simulated_us or 0), p.name))


def _pair_table(title: str, pairs: Sequence[Pair]) -> PageTable:
    rows = [
        (
            pair.name,
            *(_ms(time_us) for time_us in (pair.simulated_us, pair.measured_us)),
            "" if pair.error is None else f"{pair.error:+,.1%}",
        )
        for pair in pairs
    ]
    return PageTable((title, "simulated ms", "measured ms", "error"), "crrr", rows)


def measured_ops(data: MeasuredData) -> PageTable:
    times = data.times
    rows = [
        (
            name,
            f"{op.group}, fused" if op.fused else op.group,
            ", ".join(op.devices),
            number(op.count),
            _ms(op.median_us),
            _ms(op.spread_us),
        )
        for name, op in sorted(times.ops.items(), key=lambda item: -item[1].median_us)
    ]
    rows.append((NO_OP, "", "", "", number(times.unattributed_ms), "-"))
    return PageTable(("op", "group", "on", "calls", "median ms", "spread ms"), "cllrrr", rows)


def _ms(time_us: float | None) -> str:
    return "-" if time_us is None else number(time_us / 1e3)
