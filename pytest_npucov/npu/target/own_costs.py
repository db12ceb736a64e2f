"""A team's own cycles, from a table or a Python function. They beat the analytical model."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from numbers import Real
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.kernel_name import LOWERED, KernelName
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import shown
from pytest_npucov.support.hooks import Hook
from pytest_npucov.support.sheets import MOST_CYCLES, csv_rows, cycles_in

Source = Literal["table", "python", "analytical"]
"""Where a kernel's cycles come from."""

_COLUMNS = "Begin it with the line kernel,cycles."


class CycleRow(NamedTuple):
    """The cycles of one trip of the kernels of one name, in the layers that a glob matches."""

    kernel: str
    layer: str
    cycles: int


@dataclass(frozen=True)
class OwnCosts:
    """The `[costs]` section of a target. The table is asked first."""

    table: Mapping[str, tuple[CycleRow, ...]] | None = None
    """The rows for each kernel name."""
    hook: Hook | None = field(default=None, compare=False)

    @property
    def sources(self) -> list[Source]:
        """Return the sources that the target has, in the order in which they are asked."""
        given: dict[Source, object] = {"table": self.table, "python": self.hook}
        return [*(source for source, found in given.items() if found), "analytical"]

    def cycles(self, kernel: Kernel) -> tuple[int, Source] | None:
        """Return the cycles of one trip on the NPU and their source, or None if there are none."""
        if self.table and (row := row_for(self.table, kernel)):
            return row.cycles, "table"
        if self.hook is None:
            return None
        name = str(KernelName.of(kernel))
        remedy = "Return the cycles of one trip as a number, or None to leave it to npucov."
        answer = self.hook.call(kernel, name, f"Mend the cost model. {remedy}")
        if answer is None:
            return None
        is_number = isinstance(answer, Real) and not isinstance(answer, bool)
        if not (is_number and 0 <= answer <= MOST_CYCLES):
            raise NpucovError(
                f"the answer of {self.hook.name} for {name}", f"is {answer!r}", remedy
            )
        return math.ceil(answer), "python"


def row_for(table: Mapping[str, tuple[CycleRow, ...]], kernel: Kernel) -> CycleRow | None:
    """Return the first row that names a kernel and its layer, or else the one for every layer."""
    rows = table.get(str(KernelName.of(kernel)), ())
    return next((r for r in rows if not r.layer or fnmatchcase(kernel.layer, r.layer)), None)


def read_cycle_table(path: Path, kinds: Collection[str]) -> dict[str, tuple[CycleRow, ...]]:
    """Read a CSV with the columns `kernel`, `cycles` and, optionally, `layer`.

    Other columns are ignored, and so are rows whose cycles are left empty.
    """
    found: dict[tuple[str, str], CycleRow] = {}
    for place, cells in csv_rows(path, ("kernel", "cycles"), _COLUMNS):
        if not cells["cycles"]:
            continue
        name = " ".join(cells["kernel"].split())
        label, *others = name.split(" ", 2)
        kind = label.removeprefix(LOWERED).partition(":")[0]
        if len(others) < 2 or kind not in kinds:
            like = 'Write it as the CSV report does, as in "matmul bf16->f32 8x64x64".'
            remedy = like if len(others) < 2 else suggest(kind, kinds)
            raise NpucovError(place, f"{name!r} is not the name of a kernel", remedy)
        row = CycleRow(name, cells.get("layer", ""), cycles_in(cells["cycles"], place))
        if (other := found.setdefault(row[:2], row)) != row:
            cause = f"gives {name} {row.cycles} cycles, and an earlier row gives {other.cycles}"
            raise NpucovError(place, cause, "Keep one, or tell them apart with a layer column.")
    if not found:
        raise NpucovError(shown(path), "has no row with cycles", "Give the cycles of a kernel.")
    table: dict[str, tuple[CycleRow, ...]] = {}
    for row in sorted(found.values(), key=lambda row: (row.kernel, not row.layer)):
        table[row.kernel] = (*table.get(row.kernel, ()), row)
    return table
