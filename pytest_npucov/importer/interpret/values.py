"""What a walk keeps for each value and for each call."""

from collections.abc import Sequence
from typing import TypeAlias

from msgspec import Struct, field

from pytest_npucov.graph.kernel import Buffer, Dispatch, Kernel, Request, Transfer
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.interpret.memory import Place
from pytest_npucov.importer.interpret.symbols import Scope
from pytest_npucov.importer.toolkit.facts import Content, Facts
from pytest_npucov.mlir.ir import Op


class Value(Struct, eq=False):
    facts: Facts
    key: int
    """A number that stands for the facts, and is quicker to hash."""
    buffer: Buffer | None = None
    items: "tuple[Value, ...]" = ()
    """The items, if the value is a list of tensors."""
    place: Place | None = None
    """Where the value lies, if it is a resource."""
    device: str = ""
    """The device that the program ties it to, if any."""

    @property
    def integer(self) -> int | None:
        const = self.facts.const
        return const if isinstance(const, int) else None

    @property
    def buffers(self) -> list[Buffer]:
        """Return its own buffer, or those of its items."""
        return [value.buffer for value in self.items or (self,) if value.buffer]

    def materialised(self) -> Buffer | None:
        """Return the buffer. A constant or unwritten memory gets one when it is first read."""
        tensor, const = self.facts
        if self.buffer is None and tensor is not None:
            is_constant = const is not None and const is not Content.UNWRITTEN
            number = float(const) if isinstance(const, int | float) else None
            self.buffer = Buffer(tensor, "constant" if is_constant else "computed", number=number)
        return self.buffer


Names: TypeAlias = dict[str, Value]


class External(Struct, frozen=True, eq=False):
    """An op that runs an external kernel which a table describes, with its types."""

    op: Op
    facts: tuple[Facts, ...]
    results: tuple[Tensor | None, ...]
    weights: frozenset[str]
    """The names of the weights that it is given."""


class Allocation(Struct, eq=False):
    """A transient resource that a call allocates."""

    size: int | None
    trips: int


_Repeated: TypeAlias = Kernel | Dispatch | Transfer | Request | Allocation


class Frame(Struct, eq=False):
    """One walk of a function's body. Its counts are for one run until the whole walk ends."""

    scope: Scope
    repeated: list[_Repeated] = field(default_factory=list)
    """All that it does which has trips."""
    calls: "list[tuple[Frame, int]]" = field(default_factory=list)
    results: Sequence[Value] = ()
    runs: int = 0


def multiply(finished: Sequence[Frame]) -> None:
    """Turn the trips for one run of each function into trips for one call. Callees come first."""
    for frame in reversed(finished):
        for callee, trips in frame.calls:
            callee.runs += frame.runs * trips
        if frame.runs != 1:
            for done in frame.repeated:
                done.trips *= frame.runs
