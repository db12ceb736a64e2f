"""Arm Vela's per-layer CSV: where the compiler put each op, and the cycles that it expects.

Nothing here was measured. The figures are the compiler's estimates, are the same in every run, and
leave out the time of the ops on the CPU.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from pytest_npucov.mlir.locations import as_layer
from pytest_npucov.support.errors import NpucovError, some
from pytest_npucov.support.files import read_text, shown
from pytest_npucov.support.sheets import csv_rows, cycles_in

NPU, CPU = "NPU", "CPU"
_COLUMNS = ("original operator", "target", "op cycles", "name")
_HOW = "Give the file NAME_per-layer.csv that `vela --verbose-performance` writes."


class LayerEstimate(Struct, omit_defaults=True):
    """What Vela made of one layer. The ops are named as in the network that it was given."""

    cycles: int = 0
    on_npu: list[str] = []
    on_cpu: list[str] = []


class Estimates(Struct):
    """A compiler's own account of a model."""

    compiler: str
    cycles: int
    """The sum over the NPU's ops."""
    layers: dict[str, LayerEstimate]
    """In the order in which they run."""
    unjoined: list[str] = []
    """Those of the layers that the model's dump does not have."""

    @property
    def cpu_layers(self) -> list[str]:
        return [name for name, layer in self.layers.items() if layer.on_cpu]

    @property
    def summary(self) -> str:
        text = f"{self.compiler} estimates {self.cycles:,} NPU cycles"
        if self.cpu_layers:
            on_cpu = some(self.cpu_layers, 3)
            text += f", and leaves {on_cpu} to the CPU, whose time is not in that figure"
        return f"{text}."


class _Row(NamedTuple):
    op: str
    target: str
    cycles: int
    name: str
    """The tensor that the op writes, as a layer's path."""


def is_estimates(path: Path) -> bool:
    """Return whether a trace is a compiler's estimates. Every profiler's file is JSON."""
    return path.suffix.lower() == ".csv"


def read_estimates(path: Path, layers: Mapping[str, str] | None = None) -> Estimates:
    """Read the CSV. `layers` gives the model's layer for each name in the dump's locations."""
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
    return Estimates("Vela", total, found, [] if layers is None else strays)


def _rows(path: Path) -> Iterator[_Row]:
    if "NNG Operator" in (text := read_text(path)) and "Target" not in text:
        cause = "does not say which ops are on the CPU"
        raise NpucovError(shown(path), cause, "Write it with Vela 5.2 or later.")
    # A name may hold commas, and Vela does not quote it.
    for place, cells in csv_rows(path, _COLUMNS, _HOW, open_ended="name"):
        op, target, cycles, name = (cells[column] for column in _COLUMNS)
        if target not in (NPU, CPU):
            raise NpucovError(place, f"has the target {target[:40]!r}, not NPU or CPU", _HOW)
        yield _Row(op, target, cycles_in(cycles, place), as_layer(name))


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
