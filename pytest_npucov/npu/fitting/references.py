"""Joins the rows of a table of cycles, or of Vela's report, to the kernels of a model."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_npucov.graph.kernel import Kernel, leaves
from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.mlir.reading.reader import read_module
from pytest_npucov.npu.simulate import Simulation
from pytest_npucov.npu.target.own_costs import CycleRow, read_cycle_table, row_for
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import read_text, shown
from pytest_npucov.support.sheets import csv_rows, cycles_in

_VELA_COLUMNS = ("op cycles", "name")
# The ops whose multiply-accumulates Vela counts as we do.
_VELA_PRODUCTS = ("Conv2D", "DepthwiseConv2D", "FullyConnected")
_VELA_REMEDY = "Give the *_per-layer.csv that vela --verbose-performance writes."


class KnownCycles(NamedTuple):
    """Known cycles of some kernels of one model."""

    name: str
    cycles: int
    kernels: tuple[Kernel, ...]
    trips: int = 1
    """By how much the kernels' simulated cycles are divided, where the row is for one trip."""


def read_references(
    path: Path, simulation: Simulation, dump: Path, kinds: Collection[str]
) -> tuple[list[KnownCycles], int]:
    """Return the rows that describe kernels on the NPU, and how many there are in all."""
    if _VELA_COLUMNS[0] in read_text(path).lower():
        found, count = _from_vela(path, simulation, dump)
    else:
        table = read_cycle_table(path, kinds)
        found, count = _from_table(table, simulation), sum(map(len, table.values()))
    return [reference for reference in found if reference.cycles], count


def _from_table(
    table: Mapping[str, tuple[CycleRow, ...]], simulation: Simulation
) -> list[KnownCycles]:
    members: dict[CycleRow, list[Kernel]] = {}
    for timed in simulation.kernels:
        kernel = timed.placed.kernel
        if timed.npu_cycles and (row := row_for(table, kernel)):
            members.setdefault(row, []).append(kernel)
    return [
        KnownCycles(row.kernel, row.cycles, tuple(kernels), sum(k.trips for k in kernels))
        for row, kernels in members.items()
    ]


def _from_vela(path: Path, simulation: Simulation, dump: Path) -> tuple[list[KnownCycles], int]:
    """Join by the name of each op's result, which the TOSA converter writes as its location.

    Vela splits some ops, and names only the last piece after the op. It fuses others, and names
    the whole after the last. So a row or a kernel without a partner goes with the next one.
    """
    names = {op.line: op.location_names[0] for op in read_module(dump).walk() if op.location_names}
    known = set(names.values())
    cycles: Counter[str] = Counter()
    macs: dict[object, list[int]] = {}
    on_cpu, pending = set(), 0
    for place, cells in csv_rows(path, _VELA_COLUMNS, _VELA_REMEDY, open_ended="name"):
        if cells.get("original operator") in _VELA_PRODUCTS and cells.get("mac count"):
            macs.setdefault(cells["name"], []).append(cycles_in(cells["mac count"], place))
        pending += cycles_in(cells["op cycles"], place)
        if cells["name"] in known:
            cycles[cells["name"]] += pending
            pending = 0
            on_cpu.update([cells["name"]] if cells.get("target") == "CPU" else [])
    groups = _Groups()
    readers = {b: t.placed.kernel for t in simulation.kernels for b in t.placed.kernel.inputs}
    for timed in simulation.kernels:
        kernel = timed.placed.kernel
        own = {names[part.line] for part in leaves([kernel]) if part.line in names}
        groups.join(kernel, *own)
        if own and own.isdisjoint(cycles):
            groups.join(kernel, *(readers[b] for b in kernel.outputs if b in readers))
        if timed.fused:
            makers = (buffer.producer for buffer in kernel.inputs[:1] if buffer.producer)
            groups.join(kernel, *(names.get(maker.line, kernel) for maker in makers))
    off_npu = {timed.placed.kernel for timed in simulation.kernels if not timed.placed.on_npu}
    found, agreements, sets = [], [], groups.sets()
    for members in sets:
        kernels = [member for member in members if isinstance(member, Kernel)]
        if kernels and off_npu.isdisjoint(kernels) and on_cpu.isdisjoint(members):
            total = sum(cycles[member] for member in members if isinstance(member, str))
            found.append(KnownCycles(str(KernelName.of(main_of(kernels))), total, tuple(kernels)))
            theirs = [count for member in members for count in macs.get(member, ()) if count]
            ours = [kernel.work for kernel in kernels if kernel.work.gemms]
            # Vela does more work, or names it otherwise, where it splits or dilates a product.
            if len(theirs) == len(ours) == 1 and not ours[0].traits.dilations:
                agreements.append(2 * theirs[0] == ours[0].gemm_flops)
    if agreements.count(False) > max(agreements.count(True), 1):
        cause = (
            f"is not of the network in {shown(dump)}: {agreements.count(False)} of the "
            f"{len(agreements)} products that they both name differ in size"
        )
        raise NpucovError(shown(path), cause, "Give each CSV its own --model, in the same order.")
    return found, max(len(sets), 1)


def main_of(kernels: Sequence[Kernel]) -> Kernel:
    """Return the kernel that a group is known by: its GEMM, or else its first."""
    return max(kernels, key=lambda kernel: kernel.work.gemm_flops)


class _Groups:
    """Disjoint sets of kernels and names, each in the order in which its members came."""

    def __init__(self) -> None:
        self._parents: dict[object, object] = {}

    def join(self, first: object, *others: object) -> None:
        root = self._root(first)
        for other in others:
            self._parents[self._root(other)] = root

    def sets(self) -> list[list[object]]:
        members: dict[object, list[object]] = {}
        for member in list(self._parents):
            members.setdefault(self._root(member), []).append(member)
        return list(members.values())

    def _root(self, member: object) -> object:
        while (parent := self._parents.setdefault(member, member)) != member:
            member = parent
        return member
