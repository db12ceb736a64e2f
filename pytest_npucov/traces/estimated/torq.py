"""The timeline that Synaptics Torq writes with `--torq-dump-profiling`. Its "us" are cycles."""

import re
from collections.abc import Mapping
from pathlib import Path

from pytest_npucov.mlir.locations import as_layer
from pytest_npucov.support.sheets import csv_rows, cycles_in
from pytest_npucov.traces.estimated.records import Estimates, LayerEstimate

ELAPSED = "elapsed_time(us)"
_COLUMNS = (ELAPSED, "timestamp(us)", "event", "location", "bytes")
_HOW = "Give the file that `torq-compile --torq-dump-profiling=FILE` writes."
_CALLEE = re.compile(r'"(?P<name>[^"]*)"(?::(?P<line>\d+))?')
_OFF_CHIP = ("DMA In", "DMA Out")


def read_timeline(path: Path, layers: Mapping[str, str] | None) -> Estimates:
    """What belongs to no op of the model, such as loading its input, is the root layer's."""
    found: dict[str, LayerEstimate] = {}
    end = moved = 0
    # A fused location holds commas, and the compiler does not quote it.
    for place, cells in csv_rows(path, _COLUMNS, _HOW, open_ended="location"):
        cycles, event = cycles_in(cells[ELAPSED], place), cells["event"]
        end = max(end, cycles_in(cells["timestamp(us)"], place) + cycles)
        if event in _OFF_CHIP:
            moved += cycles_in(cells["bytes"], place, "bytes")
        source = _source(cells["location"])
        layer = source if layers is None else layers.get(source, "")
        entry = found.setdefault(layer, LayerEstimate())
        entry.cycles += cycles
        if event not in entry.on_npu:
            entry.on_npu.append(event)
    return Estimates("Torq", end, found, dma_bytes=moved, overlaps=True)


def _source(location: str) -> str:
    callee = _CALLEE.search(location)
    if callee is None:
        return ""
    return f"{callee['name']}:{callee['line']}" if callee["line"] else as_layer(callee["name"])
