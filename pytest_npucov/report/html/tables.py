"""The tables of one model on one target."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from pytest_npucov.graph.table import KernelTable
from pytest_npucov.manifest.rows import HOST, LOAD_TIME, StoredKernel
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.targets import CoverageData
from pytest_npucov.report.terminal.run import LEVEL_HEADERS, level_figures
from pytest_npucov.report.text import layer_name, some_layers
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import UNKNOWN, flops, milliseconds, number, share_text

Kernels = KernelTable[StoredKernel]
_LAYERS = 3


@dataclass(frozen=True)
class PageTable:
    headers: Sequence[str]
    align: str
    """For each column: l for words, c for code, r for figures."""
    rows: Sequence[Sequence[str]]


class SearchRow(Struct):
    """A row of a table that the page's script searches, filters and sorts."""

    cells: list[str]
    """The columns of words come first, and are searched."""
    figures: list[float | None]
    """What the remaining columns are sorted by."""
    count: int
    place: str
    layers: list[str]
    tip: str
    """It shows under the pointer, and is searched too."""


def simulated_ms(kernels: Kernels) -> float:
    return sum(row.simulated_ms or 0 for row in kernels)


def flops_text(kernels: Kernels) -> str:
    return flops(kernels.flops, len(kernels.uncosted))


def time_text(kernels: Kernels) -> str:
    """Return the simulated time of some kernels, marked if it leaves out uncosted ones."""
    time_ms, unknown = simulated_ms(kernels), len(kernels.uncosted)
    return UNKNOWN if unknown and not time_ms else milliseconds(time_ms, unknown)


def levels_table(manifest: Manifest) -> PageTable:
    levels = manifest.levels.items()
    rows = [(name, level.file, *level_figures(level)) for name, level in levels]
    return PageTable(("level", "file", *LEVEL_HEADERS), "lc" + "r" * len(LEVEL_HEADERS), rows)


def host_kinds_table(kernels: Kernels) -> PageTable:
    """Return the totals of each kind of kernel on the host, the slowest first, and of all."""
    on_host, whole_ms = kernels.where(lambda row: row.place == HOST), simulated_ms(kernels)
    kinds = on_host.grouped(lambda row: row.work.kind)
    ranked = sorted(kinds.items(), key=lambda item: -simulated_ms(item[1]))
    if len(ranked) > 1:
        ranked.append(("all kinds", on_host))
    rows = [
        (
            kind,
            number(own.executions),
            flops_text(own),
            time_text(own),
            share_text(simulated_ms(own) / whole_ms) if simulated_ms(own) else "-",
        )
        for kind, own in ranked
    ]
    headers = ("kind", "count", "FLOPs", "simulated", "share of the call")
    return PageTable(headers, "crrrr", rows)


def fallbacks_table(coverage: CoverageData, kernels: Kernels) -> PageTable:
    """Return the kernels that run on the host, the slowest first."""
    on_host = kernels.where(lambda row: row.place == HOST)
    alike = on_host.grouped(lambda row: (row.work.name, row.reason))
    timed = [(alike.get((f.kernel, f.reason), Kernels([])), f) for f in coverage.fallbacks]
    rows = [
        (
            fallback.kernel,
            fallback.reason,
            some_layers(fallback.layers, _LAYERS),
            number(fallback.count),
            flops(fallback.flops),
            time_text(own),
            str(fallback.line),
        )
        for own, fallback in sorted(timed, key=lambda pair: -simulated_ms(pair[0]))
    ]
    return PageTable(
        ("kernel", "why", "layers", "count", "FLOPs", "simulated", "line"), "clcrrrr", rows
    )


def uncosted_table(kernels: Kernels) -> PageTable:
    alike = Kernels(kernels.uncosted).grouped(
        lambda row: (f"{row.op} (at load time)" if row.load_time else row.op, row.uncosted or "")
    )
    rows = [(*key, number(own.executions), str(own.rows[0].line)) for key, own in alike.items()]
    return PageTable(("op", "why", "count", "first line"), "clrr", rows)


def _runs_on(row: StoredKernel) -> str:
    return f"{row.place}, {row.engine}" if row.engine and row.place != HOST else row.place


def kernel_rows(kernels: Kernels) -> list[SearchRow]:
    return [
        SearchRow(
            cells=[
                *map(printable, (row.work.name, layer_name(row.layer), _runs_on(row))),
                printable(row.reason) or (f"{row.bound}-bound" if row.bound else ""),
                number(row.trips),
                flops(row.flops),
                "-" if row.place == LOAD_TIME else milliseconds(row.simulated_ms),
                str(row.line),
            ],
            figures=[row.trips, row.flops, row.simulated_ms, row.line],
            count=row.trips,
            place=row.place,
            layers=[printable(layer_name(row.layer))],
            tip=printable(f"{row.op} uncosted" if row.flops is None else row.op),
        )
        for row in kernels
    ]
