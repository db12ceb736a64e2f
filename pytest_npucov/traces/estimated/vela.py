"""Arm Vela's per-layer CSV: where the compiler put each op, and the cycles that it expects.

Nothing here was measured. The figures are the compiler's estimates, are the same in every run, and
leave out the time of the ops on the CPU.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_npucov.mlir.locations import as_layer
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import read_text, shown
from pytest_npucov.support.sheets import csv_rows, cycles_in
from pytest_npucov.traces.estimated.records import Estimates, LayerEstimate

NPU, CPU = "NPU", "CPU"
_COLUMNS = ("original operator", "target", "op cycles", "name")
_SRAM_COLUMNS = ("staging usage", "sram usage")
_HOW = "Give the file NAME_per-layer.csv that `vela --verbose-performance` writes."


class _Row(NamedTuple):
    op: str
    target: str
    cycles: int
    name: str
    """The tensor that the op writes, as a layer's path."""
    sram_bytes: int | None
    """What is in use while it runs."""


def read_per_layer(path: Path, layers: Mapping[str, str] | None) -> Estimates:
    rows = list(_rows(path))
    if not rows:
        raise NpucovError(shown(path), "lists no op", _HOW)
    joined = _joined(rows, layers or {})
    found: dict[str, LayerEstimate] = {}
    for row, layer in zip(rows, joined, strict=True):
        entry = found.setdefault(row.name if layer is None else layer, LayerEstimate())
        entry.cycles += row.cycles
        ops = entry.on_npu if row.target == NPU else entry.on_cpu
        # One op becomes many steps on the NPU, and stays one on the CPU.
        ops += [row.op] if row.target == CPU or row.op not in ops else []
    strays = list(dict.fromkeys(r.name for r, to in zip(rows, joined, strict=True) if to is None))
    total = sum(row.cycles for row in rows)
    peak = max((row.sram_bytes for row in rows if row.sram_bytes is not None), default=None)
    return Estimates("Vela", total, found, [] if layers is None else strays, sram_bytes=peak)


def _rows(path: Path) -> Iterator[_Row]:
    if "NNG Operator" in (text := read_text(path)) and "Target" not in text:
        cause = "does not say which ops are on the CPU"
        raise NpucovError(shown(path), cause, "Write it with Vela 5.2 or later.")
    # A name may hold commas, and Vela does not quote it.
    for place, cells in csv_rows(path, _COLUMNS, _HOW, open_ended="name"):
        op, target, cycles, name = (cells[column] for column in _COLUMNS)
        if target not in (NPU, CPU):
            raise NpucovError(place, f"has the target {target[:40]!r}, not NPU or CPU", _HOW)
        used = next(filter(None, map(cells.get, _SRAM_COLUMNS)), None)
        sram_bytes = None if used is None else cycles_in(used, place, "bytes")
        yield _Row(op, target, cycles_in(cycles, place), as_layer(name), sram_bytes)


def _joined(rows: Sequence[_Row], layers: Mapping[str, str]) -> list[str | None]:
    """Return the layer of each row.

    The last step of an op writes a tensor of the network, whose name is a layer's. Earlier steps
    write tensors that Vela names after that one (`mean_intermediate`) or after the op's input
    (`input_softmax_3`). Such a row goes to the layer whose name it starts with, unless that layer
    is another op's, and else to the next row of the same op that has a layer.
    """
    op_of = {row.name: row.op for row in reversed(rows) if row.name in layers}
    following: dict[str, str] = {}
    joined: list[str | None] = []
    for row in reversed(rows):
        starts = (
            row.name[:at] for at in range(len(row.name), 0, -1) if row.name[at : at + 1] in "._"
        )
        own = (
            n for n in starts if n in layers and (n == row.name or op_of.get(n, row.op) == row.op)
        )
        if name := next(own, None):
            following[row.op] = layers[name]
        joined.append(following.get(row.op))
    return joined[::-1]
