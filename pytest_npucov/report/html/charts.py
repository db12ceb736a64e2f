"""The Pareto chart, the roofline and the timeline of one model on one target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_npucov.manifest.rows import HOST, NPU, StoredKernel
from pytest_npucov.manifest.schema import KindData
from pytest_npucov.manifest.targets import PeakData
from pytest_npucov.npu.events import TRANSFER
from pytest_npucov.report.html.colours import BLUE, GREEN, GREY, GROUP_COLOURS, ORANGE, translucent
from pytest_npucov.report.html.embedding import Chart, label, tips
from pytest_npucov.report.html.tables import Kernels, simulated_ms
from pytest_npucov.support.figures import counted, flops, milliseconds, number, percent, scaled

LEGEND = {"orientation": "h", "traceorder": "normal", "x": 0, "y": 1.02, "yanchor": "bottom"}
MOST_SPANS = 3000
_SLOTS = 500
_TRACKS = (NPU, TRANSFER, HOST)


def pareto(kinds: Sequence[KindData], rows: Sequence[StoredKernel]) -> Chart | None:
    """Chart the kinds by FLOPs, with time beside them, since a kind without FLOPs can be slow."""
    by_kind = Kernels(rows).grouped(lambda row: row.work.kind)
    times = {kind: simulated_ms(own) for kind, own in by_kind.items()}
    if not (total_ms := sum(times.values())):
        return None
    unknown = [kind.uncosted == kind.count for kind in kinds]
    hover = [
        tips(
            f"{kind.count:,} x {kind.kind}, {counted(len(kind.shapes), 'shape')}",
            flops(kind.flops, kind.uncosted),
            "" if gap else f"{milliseconds(times[kind.kind], kind.uncosted)} simulated",
            f"{percent(kind.cumulative_percent)} of FLOPs up to here",
            f"{kind.uncosted:,} uncosted and left out" if kind.uncosted else "",
        )
        for kind, gap in zip(kinds, unknown, strict=True)
    ]
    places = list(range(len(kinds)))
    names = []
    for kind in kinds:
        name = label(kind.kind, 24)
        names.append(f"{name} (uncosted)" if kind.uncosted else name)

    def series(name: str, colour: str, values: Sequence[float | None], **more: object) -> Chart:
        known = [None if gap else value for value, gap in zip(values, unknown, strict=True)]
        shown = {"x": places, "y": known, "hovertext": hover, "hoverinfo": "text"}
        return {"type": "bar", "name": name, "marker": {"color": colour}, **shown, **more}

    so_far = [kind.cumulative_percent for kind in kinds]
    return {
        "data": [
            series("FLOPs", BLUE, [kind.percent for kind in kinds]),
            series("simulated time", ORANGE, [100 * times[k.kind] / total_ms for k in kinds]),
            series("FLOPs, cumulative", GREEN, so_far, type="scatter", mode="lines+markers"),
        ],
        "layout": {
            "height": 380,
            "meta": {"least_width": 90 + 17 * len(kinds)},
            "legend": LEGEND,
            "xaxis": {
                "tickvals": places,
                "ticktext": names,
                "autotickangles": [0, -40, -90],
                "ticklabeloverflow": "allow",
                **dict.fromkeys(("showgrid", "zeroline"), False),
            },
            "yaxis": {"range": [0, 104], "ticksuffix": "%", "title": {"text": "share of one call"}},
        },
    }


def is_on_roofline(row: StoredKernel) -> bool:
    return bool(row.place == NPU and row.flops and row.dram_bytes and row.own_ms > 0)


def roofline(peak: PeakData, rows: Sequence[StoredKernel]) -> Chart | None:
    """Chart a point for each distinct kernel, as large as its share of the time."""
    alike = Kernels(filter(is_on_roofline, rows)).grouped(lambda row: row.work.name)
    if not alike:
        return None
    longest = max(sum(row.own_ms for row in same) for same in alike.values())
    groups: dict[str, Chart] = {}
    for name, same in alike.items():
        work, time_ms = same.flops, sum(row.own_ms for row in same)
        intensity, gops = work / sum(row.dram_bytes for row in same), work / time_ms / 1e6
        group = same.rows[0].work.group
        points = groups.setdefault(group, _points(group))
        points["x"].append(intensity)
        points["y"].append(gops)
        points["marker"]["size"].append(round(7 + 22 * math.sqrt(time_ms / longest), 1))
        points["hovertext"].append(
            tips(
                f"{same.executions:,} x {name}",
                f"{milliseconds(time_ms)} and {number(gops)} GOPS, simulated",
                f"{number(intensity)} FLOPs for each byte",
            )
        )
    intensities = [x for points in groups.values() for x in points["x"]]
    log = {"type": "log", "dtick": 1, "exponentformat": "SI"}
    return {
        "data": [*_roofs(peak, min(intensities), max(intensities)), *groups.values()],
        "layout": {
            "height": 420,
            "legend": {"itemsizing": "constant"},
            "xaxis": {**log, "title": {"text": "FLOPs for each simulated DRAM byte"}},
            "yaxis": {**log, "title": {"text": "simulated GOPS"}},
        },
    }


def _points(group: str) -> Chart:
    marker = {"color": GROUP_COLOURS.get(group, GREY), "size": [], "opacity": 0.8}
    empty: Chart = {"x": [], "y": [], "hovertext": [], "hoverinfo": "text"}
    return {"type": "scatter", "mode": "markers", "name": label(group), "marker": marker, **empty}


def _roofs(peak: PeakData, least: float, most: float) -> list[Chart]:
    dtypes: dict[float, list[str]] = {}
    for dtype, gops in peak.gemm_gops.items():
        dtypes.setdefault(gops, []).append(dtype)
    rate, dashes = peak.dram_gb_per_s, ("solid", "dash", "dot", "dashdot")
    left, right = min(least, min(dtypes) / rate) / 2, max(most, max(dtypes) / rate) * 2
    return [
        {
            "type": "scatter",
            "mode": "lines",
            "name": label(f"{scaled(gops * 1e9, 'OPS')}: {', '.join(dtypes[gops])}", 44),
            "x": [left, gops / rate, right],
            "y": [left * rate, gops, gops],
            "line": {"color": GREY, "width": 1.5, "dash": dashes[at % len(dashes)]},
            "hoverinfo": "skip",
        }
        for at, gops in enumerate(sorted(dtypes, reverse=True))
    ]


@dataclass
class _Span:
    start_ms: float
    length_ms: float
    first: StoredKernel
    kernels: int = 1


def timeline(rows: Sequence[StoredKernel]) -> Chart | None:
    """Chart one call. Beyond MOST_SPANS kernels, short neighbours of one group share a bar."""
    timed = [row for row in rows if row.simulated_ms]
    if not timed:
        return None
    total_ms = sum(row.simulated_ms or 0 for row in timed)
    slot_ms = total_ms / _SLOTS if len(timed) > MOST_SPANS else 0
    spans: dict[str, dict[tuple[str, object], _Span]] = {}
    clock = 0.0
    for at, row in enumerate(timed):
        parts = (TRANSFER, TRANSFER, row.transfer_ms), (row.work.group, row.place, row.own_ms)
        for group, track, length in (part for part in parts if part[2] > 0):
            key = (track, int(clock / slot_ms) if length < slot_ms else f"kernel {at}")
            span = spans.setdefault(group, {}).setdefault(key, _Span(clock, 0, row, 0))
            span.length_ms += length
            span.kernels += 1
            clock += length
    lengths = {group: sum(s.length_ms for s in own.values()) for group, own in spans.items()}
    return {
        "data": [_bars(group, spans[group]) for group in sorted(spans, key=lambda g: -lengths[g])],
        "layout": {
            "height": 260,
            "barmode": "overlay",
            "showlegend": True,
            "legend": LEGEND,
            "xaxis": {"range": [0, total_ms], "title": {"text": "simulated ms"}},
            "yaxis": {
                "tickvals": list(range(len(_TRACKS))),
                "ticktext": _TRACKS,
                "range": [len(_TRACKS) - 0.5, -0.5],
                **dict.fromkeys(("showgrid", "zeroline"), False),
                "fixedrange": True,
            },
        },
    }


def _bars(group: str, spans: dict[tuple[str, object], _Span]) -> Chart:
    return {
        "type": "bar",
        "orientation": "h",
        "name": label(group),
        # Plotly widens an opaque bar to a whole pixel, so that short kernels would hide long ones.
        "marker": {
            "color": translucent(GROUP_COLOURS.get(group, GREY), 0.99),
            "line": {"width": 0},
        },
        "width": 0.7,
        "y": [_TRACKS.index(track) for track, _ in spans],
        "base": [float(f"{span.start_ms:.9g}") for span in spans.values()],
        "x": [float(f"{span.length_ms:.6g}") for span in spans.values()],
        "hoverinfo": "text",
        "hovertext": [
            tips(
                f"transfer for {span.first.work.name}"
                if group == TRANSFER
                else span.first.work.name,
                span.first.layer,
                f"and {counted(span.kernels - 1, 'more kernel')}" if span.kernels > 1 else "",
                f"{milliseconds(span.length_ms)} simulated",
            )
            for span in spans.values()
        ],
    }
