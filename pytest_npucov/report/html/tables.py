"""The tables of one model on one target."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_npucov.layers.paths import path_order
from pytest_npucov.layers.tree import lineage, parent
from pytest_npucov.manifest.rows import HOST, LOAD_TIME, StoredKernel
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.manifest.targets import CoverageData
from pytest_npucov.report.terminal.run import LEVEL_HEADERS, level_figures
from pytest_npucov.report.text import layer_name, some_layers
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import UNKNOWN, flops, milliseconds, number, scaled

_LAYERS = 3


@dataclass(frozen=True)
class PageTable:
    headers: Sequence[str]
    align: str
    """For each column: l for words, c for code, r for figures."""
    rows: Sequence[Sequence[str]]


def levels_table(manifest: Manifest) -> PageTable:
    levels = manifest.levels.items()
    rows = [(name, level.file, *level_figures(level)) for name, level in levels]
    return PageTable(("level", "file", *LEVEL_HEADERS), "lcrrrrrr", rows)


def fallbacks_table(coverage: CoverageData, kernels: Sequence[StoredKernel]) -> PageTable:
    """Return the kernels that run on the host, the slowest first."""
    times: dict[tuple[str, str], float] = {}
    for row in kernels:
        if row.place == HOST and row.simulated_ms is not None:
            key = row.work.name, row.reason
            times[key] = times.get(key, 0) + row.simulated_ms
    timed = [(times.get((f.kernel, f.reason)), f) for f in coverage.fallbacks]
    rows = [
        (
            fallback.kernel,
            fallback.reason,
            some_layers(fallback.layers, _LAYERS),
            number(fallback.count),
            flops(fallback.flops),
            milliseconds(time_ms),
            str(fallback.line),
        )
        for time_ms, fallback in sorted(timed, key=lambda pair: -(pair[0] or 0))
    ]
    return PageTable(
        ("kernel", "why", "layers", "count", "FLOPs", "simulated", "line"), "clcrrrr", rows
    )


def uncosted_table(level: LevelData) -> PageTable:
    lines: dict[tuple[str, str], list[int]] = {}
    for entry in level.uncosted:
        op = entry.op + " (at load time)" * entry.load_time
        lines.setdefault((op, entry.reason), []).append(entry.line)
    rows = [(*key, number(len(found)), str(found[0])) for key, found in lines.items()]
    return PageTable(("op", "why", "count", "first line"), "clrr", rows)


def kernel_records(rows: Sequence[StoredKernel]) -> list[dict[str, Any]]:
    """Return the kernels for the page's script, with `cells` to show and `keys` to sort by."""
    return [
        {
            "cells": [
                *map(printable, (row.work.name, layer_name(row.layer), row.place)),
                printable(row.reason) or f"{row.bound}-bound" * bool(row.bound),
                number(row.trips),
                flops(row.flops),
                "-" if row.place == LOAD_TIME else milliseconds(row.simulated_ms),
                str(row.line),
            ],
            "keys": [row.trips, row.flops, row.simulated_ms, row.line],
            "op": printable(row.op) + " uncosted" * (row.flops is None),
            "layer": printable(row.layer),
        }
        for row in rows
    ]


def layer_records(
    level: LevelData, rows: Sequence[StoredKernel], changed: Collection[str]
) -> list[dict[str, Any]]:
    """Return each module with the totals of all that is below it, parents before children."""
    own: dict[str, Counter[str]] = {path: Counter() for path in level.layers}
    times: dict[str, float] = {}
    for path, layer in level.layers.items():
        own[path]["weights"] = layer.weight_bytes
    for row in rows:
        if row.place != LOAD_TIME:
            own.setdefault(row.layer, Counter()).update(
                kernels=row.trips,
                host=row.trips * (row.place == HOST),
                flops=row.flops or 0,
                uncosted=row.flops is None,
            )
            times[row.layer] = times.get(row.layer, 0) + (row.simulated_ms or 0)
    totals, total_ms = {"": Counter[str]()}, {"": 0.0}
    for path, figures in own.items():
        for above in lineage(path):
            totals.setdefault(above, Counter()).update(figures)
            total_ms[above] = total_ms.get(above, 0) + times.get(path, 0)
    paths = sorted(totals, key=lambda path: path_order(path) if path else ())
    places = {path: at for at, path in enumerate(paths)}
    leads_to_change = {above for path in changed for above in lineage(path)}

    def record(path: str) -> dict[str, Any]:
        total, layer = totals[path], level.layers.get(path)
        is_unknown = total["uncosted"] and not total_ms[path]
        return {
            "path": printable(path),
            "name": layer_name(printable(path.rpartition(".")[2])),
            "parent": places[parent(path)] if path else None,
            "class": printable((layer and (layer.module_class or layer.family)) or ""),
            "cells": [
                number(total["kernels"]),
                number(total["host"]) * bool(total["host"]),
                scaled(total["weights"], "B") * bool(total["weights"]),
                flops(total["flops"], total["uncosted"]),
                UNKNOWN if is_unknown else milliseconds(total_ms[path], total["uncosted"]),
            ],
            "share": round(total_ms[path] / (total_ms[""] or 1), 4),
            "changed": path in changed,
            "open": path in leads_to_change and path not in changed,
        }

    return [record(path) for path in paths]
