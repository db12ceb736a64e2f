"""Measured profiles as text and CSV."""

import textwrap
from collections.abc import Mapping, Sequence

from pytest_npucov.graph.kinds import GEMM, GROUPS
from pytest_npucov.report.text import WIDTH, csv_text, shorten, table
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import share_text
from pytest_npucov.traces.compare import Comparison, Pair
from pytest_npucov.traces.profile import MeasuredProfile
from pytest_npucov.traces.stored import MeasuredData

FLOW_NAMES = {"pytorch": "PyTorch", "onnxruntime": "ONNX Runtime", "tensorrt": "TensorRT"}
NO_OP = "(no op)"

_BAR_WIDTH = 50
_GLYPHS = dict(zip(GROUPS, "#ans+mpierq?", strict=True))


def method_text(data: MeasuredData) -> str:
    """Return how the time was counted, such as `PyTorch, by self time`."""
    flow, attribution = data.exact.flow, data.exact.attribution
    by = "layer" if flow == "tensorrt" else "self time" if attribution == "self" else "top-level op"
    clock = " on the device" if data.times.clock == "device" else ""
    return f"{FLOW_NAMES[flow]}{clock}, by {by}"


def profile_text(profile: MeasuredProfile, method: str, top: int) -> str:
    """Return the breakdown of one trace. `top` is how many ops to list; 0 lists them all."""
    parts = [
        "\n".join(
            [
                printable(f"{profile.source}: measured, {method}"),
                *(_wrapped(line) for line in (*_summary(profile), *profile.notes)),
            ]
        ),
        _group_table(profile),
        *([_provider_table(profile)] if profile.flow == "onnxruntime" else []),
        _op_table(profile, top),
    ]
    return "\n\n".join(parts)


def _wrapped(line: str) -> str:
    return textwrap.fill(printable(line), WIDTH, initial_indent="  ", subsequent_indent="  ")


def _summary(profile: MeasuredProfile) -> list[str]:
    runs = f"the median of {profile.iterations} iterations"
    runs = runs if profile.iterations > 1 else "in one iteration"
    if profile.flow == "tensorrt":
        runs = f"the sum of the layers, {runs}"
    if profile.step:
        runs += f" of {profile.step!r}"
    if profile.warmup:
        runs += f" after {profile.warmup} of warm-up"
    spread = profile.latency_spread_ms
    gemm = profile.gemm_share
    lines = [
        f"latency {profile.latency_ms:.3f} ms"
        + ("" if spread is None else f" (spread {spread:.3f})")
        + f", {runs}",
        f"GEMM {share_text(gemm)} and non-GEMM {share_text(1 - gemm)} "
        f"of the {profile.report().latency_ms:.3f} ms in ops",
    ]
    if profile.cpu_fallback_share is not None:
        lines.append(f"{share_text(profile.cpu_fallback_share)} of that ran on the CPU provider")
    if profile.outside_ms:
        lines.append(f"{profile.outside_ms:.3f} ms of ops ran outside the iterations")
    return lines


def _group_table(profile: MeasuredProfile) -> str:
    shares = profile.group_shares
    rows: list[Sequence[object]] = [
        (group, report.event_count, f"{report.latency_ms:.3f}", share_text(shares[group]))
        for group, report in profile.by_group().items()
    ]
    idle_ms = profile.unattributed_ms
    rows.append((NO_OP, "", "unknown" if idle_ms is None else f"{idle_ms:.3f}", ""))
    return table(("group", "calls", "ms", "share"), rows, "lrrr")


def _provider_table(profile: MeasuredProfile) -> str:
    shares = profile.provider_shares
    rows = [
        (name, report.event_count, f"{report.latency_ms:.3f}", share_text(shares[name]))
        for name, report in profile.by_device().items()
    ]
    return table(("provider", "calls", "ms", "share"), rows, "lrrr")


def _op_table(profile: MeasuredProfile, top: int) -> str:
    ops, total_us = list(profile.ops.values()), profile.report().total_time_us
    listed = ops[: top or None]
    rows = [
        (
            op.name,
            f"{op.group}, fused" if op.fused else op.group,
            op.count,
            f"{op.median_us:.1f}",
            "" if op.spread_us is None else f"{op.spread_us:.1f}",
            share_text(op.median_us / total_us),
        )
        for op in listed
    ]
    text = table(("op", "group", "calls", "median us", "spread us", "share"), rows, "llrrrr")
    if rest := ops[len(listed) :]:
        share = share_text(sum(op.median_us for op in rest) / total_us)
        text += f"\nand {len(rest)} more with {share}; --top 0 lists them"
    if unknown := [op.name for op in rest if op.group == "other" and op.median_us]:
        names = ", ".join(shorten(name, 40) for name in unknown[:5])
        if len(unknown) > 5:
            names += ", ..."
        text += "\n" + textwrap.fill(printable(f"of those, in other: {names}"), WIDTH)
    return text


def bars_text(shares: Mapping[str, Mapping[str, float]]) -> str:
    """Return a stacked bar of group shares for each label."""
    rows = [(label, _bar(own), share_text(own.get(GEMM, 0.0))) for label, own in shares.items()]
    width = min(max(len(printable(label)) for label in shares), WIDTH - _BAR_WIDTH - 16)
    lines = [
        f"{shorten(printable(label), width):{width}}  |{bar}| {gemm:>6} GEMM"
        for label, bar, gemm in rows
    ]
    drawn = {glyph for _, bar, _ in rows for glyph in bar}
    # A no-break space keeps each glyph with its group.
    legend = "  ".join(f"{glyph}\xa0{group}" for group, glyph in _GLYPHS.items() if glyph in drawn)
    return "\n".join([*lines, textwrap.fill(legend, WIDTH).replace("\xa0", " ")])


def _bar(shares: Mapping[str, float]) -> str:
    bar, reached = "", 0.0
    for group, glyph in _GLYPHS.items():
        reached += shares.get(group, 0.0)
        bar += glyph * (round(reached * _BAR_WIDTH) - len(bar))
    return bar


def profiles_csv(profiles: Sequence[MeasuredProfile]) -> str:
    """Return a row for each op of each trace, and one for the time in no op."""
    headers = ("file", "flow", "attribution", "op", "group", "fused", "devices", "count")
    rows: list[Sequence[object]] = []
    for profile in profiles:
        trace = (profile.source, profile.flow, profile.attribution)
        rows += [
            (
                *(*trace, op.name, op.group, str(op.fused).lower(), " ".join(op.devices), op.count),
                *map(_rounded, (op.median_us, op.spread_us, op.self_us)),
            )
            for op in profile.ops.values()
        ]
        idle_us = None if profile.unattributed_ms is None else profile.unattributed_ms * 1e3
        rows.append((*trace, NO_OP, NO_OP, None, None, None, _rounded(idle_us), None, None))
    return csv_text((*headers, "median_us", "spread_us", "self_us"), rows)


def _rounded(microseconds: float | None) -> float | None:
    return None if microseconds is None else round(microseconds, 3)


def comparison_text(comparison: Comparison, top: int = 0) -> str:
    """Return simulated beside measured time, by group and for the `top` longest GEMM shapes."""
    parts = [_pair_table("group", [*comparison.groups, comparison.total])]
    if shapes := comparison.gemm_shapes:
        listed = shapes[: top or None]
        text = _pair_table("GEMM shape", listed)
        if len(listed) < len(shapes):
            text += f"\nand {len(shapes) - len(listed)} more"
        parts.append(text)
    return "\n\n".join(parts)


def _pair_table(title: str, pairs: Sequence[Pair]) -> str:
    rows = [
        (
            pair.name or "(not recorded)",
            *(
                "-" if us is None else f"{us / 1e3:.3f}"
                for us in (pair.simulated_us, pair.measured_us)
            ),
            "" if pair.error is None else f"{pair.error:+.1%}",
        )
        for pair in pairs
    ]
    return table((title, "simulated ms", "measured ms", "error"), rows, "lrrr")
