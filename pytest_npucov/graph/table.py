"""The kernel table. Every total of FLOPs or executions in the package is made here."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Generic, Literal, Protocol, Self, TypeVar

from pytest_npucov.support.errors import NpucovError

Partial = Literal["refuse", "warn", "allow"]
"""What happens when someone asks for a total that would leave out an unknown cost."""


class Row(Protocol):
    """A kernel of a graph, or the same kernel as a manifest holds it."""

    work: Any
    op: str
    line: int
    trips: int
    load_time: bool
    uncosted: str | None


R = TypeVar("R", bound=Row)
K = TypeVar("K", bound=Hashable)


class KernelTable(Generic[R]):
    """Some kernels. Totals are for all their trips, and leave out the uncosted ones."""

    def __init__(self, rows: Iterable[R]) -> None:
        self.rows = list(rows)

    def __iter__(self) -> Iterator[R]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, test: Callable[[R], object]) -> Self:
        return type(self)(filter(test, self.rows))

    def grouped(self, key: Callable[[R], K]) -> dict[K, Self]:
        """Return a table for each value of `key`, in the order in which the values first come."""
        groups: dict[K, list[R]] = {}
        for row in self.rows:
            groups.setdefault(key(row), []).append(row)
        return {value: type(self)(rows) for value, rows in groups.items()}

    @property
    def per_call(self) -> Self:
        return type(self)([row for row in self.rows if not row.load_time])

    @property
    def at_load_time(self) -> Self:
        return type(self)([row for row in self.rows if row.load_time])

    @property
    def uncosted(self) -> list[R]:
        return [row for row in self.rows if row.uncosted]

    @property
    def executions(self) -> int:
        return sum([row.trips for row in self.rows])

    @property
    def gemm_flops(self) -> int:
        return self._total("gemm_flops")

    @property
    def other_flops(self) -> int:
        return self._total("other_flops")

    @property
    def flops(self) -> int:
        return self._total("flops")

    @property
    def bytes(self) -> int:
        return self._total("bytes")

    @property
    def exact_flops(self) -> int | None:
        """Return the FLOPs, or None if they would leave out an unknown cost."""
        return None if self.uncosted else self.flops

    def counts_by_kind(self) -> dict[str, int]:
        kinds = self.grouped(lambda row: row.work.kind)
        return {kind: kinds[kind].executions for kind in sorted(kinds)}

    def checked(self, partial: Partial, place: str, remedy: str) -> Self:
        """Return the table, after raising or warning if its totals leave out an unknown cost."""
        if partial != "allow" and (unknown := self.uncosted):
            first = unknown[0]
            which = f"{len(unknown)} uncosted, such as {first.op} on line {first.line}"
            if partial == "refuse":
                raise NpucovError(place, f"has no total with {which}: {first.uncosted}", remedy)
            text = NpucovError(place, f"leaves out {which}: {first.uncosted}", remedy)
            warnings.warn(str(text), UserWarning, stacklevel=3)
        return self

    def _total(self, figure: str) -> int:
        return sum([getattr(row.work, figure) * row.trips for row in self.rows if not row.uncosted])
