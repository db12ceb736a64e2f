"""What a walk keeps for each value, for each piece of device memory and for each call."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.importer.interpret.symbols import Scope
from pytest_npucov.importer.toolkit.facts import Content, Facts


class Extent(NamedTuple):
    start: int
    end: int
    content: Buffer | str
    """What a kernel wrote there, or the name of the parameter that was loaded there."""


@dataclass(eq=False)
class Resource:
    """A `stream` resource. It holds many tensors, and its space is used again and again."""

    holds_weights: bool = False
    extents: list[Extent] = field(default_factory=list)


class Place(NamedTuple):
    memory: Resource
    offset: int | None = 0

    def shifted(self, by: int | None) -> "Place":
        return Place(self.memory, None if self.offset is None or by is None else self.offset + by)

    def write(self, size: int | None, content: Buffer | str) -> None:
        if self.offset is not None:
            start, end = self.offset, self.offset + (size or 1)
            kept = [old for old in self.memory.extents if old.start < start or old.end > end]
            self.memory.extents = [*kept, Extent(start, end, content)]

    def read(self, size: int | None) -> list[Extent]:
        """Return what lies in these bytes, newest first, leaving out what was overwritten."""
        gaps = [] if self.offset is None else [(self.offset, self.offset + (size or 1))]
        found = []
        for extent in reversed(self.memory.extents):
            if any(start < extent.end and extent.start < end for start, end in gaps):
                found.append(extent)
                before = [(start, min(end, extent.start)) for start, end in gaps]
                after = [(max(start, extent.end), end) for start, end in gaps]
                gaps = [(start, end) for start, end in before + after if start < end]
                if not gaps:
                    break
        return found


@dataclass(slots=True, eq=False)
class Value:
    facts: Facts
    key: int
    """A number that stands for the facts, and is quicker to hash."""
    buffer: Buffer | None = None
    items: "tuple[Value, ...]" = ()
    """The items, if the value is a list of tensors."""
    place: Place | None = None
    """Where the value lies, if it is a resource or a tensor in one."""

    def materialised(self) -> Buffer | None:
        """Return the buffer. A constant or unwritten memory gets one when it is first read."""
        tensor, const = self.facts
        if self.buffer is None and tensor is not None:
            is_constant = const is not None and const is not Content.UNWRITTEN
            number = float(const) if isinstance(const, int | float) else None
            self.buffer = Buffer(tensor, "constant" if is_constant else "computed", number=number)
        return self.buffer


Names: TypeAlias = dict[str, Value]


@dataclass(eq=False)
class Frame:
    """One walk of a function's body. Its counts are for one run until the whole walk ends."""

    scope: Scope
    kernels: list[Kernel] = field(default_factory=list)
    calls: "list[tuple[Frame, int]]" = field(default_factory=list)
    results: Sequence[Value] = ()
    dispatches: int = 0
    runs: int = 0
