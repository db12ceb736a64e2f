"""Device memory at the `stream` level, where a tensor is only an offset and a size."""

from bisect import bisect_left, bisect_right
from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import replace

from pytest_npucov.graph.kernel import Buffer

_START, _END = attrgetter("start"), attrgetter("end")


class Extent(Struct, frozen=True):
    """A range of bytes, and the buffer that was last written there."""

    start: int
    end: int
    buffer: Buffer

    @property
    def size(self) -> int:
        return self.end - self.start


class Resource(Struct, eq=False):
    """A `stream` resource. It holds many tensors, and its space is used again and again."""

    lifetime: str = ""
    """As its type gives it: `constant`, `variable`, `transient`, `external` or `staging`."""
    size: int | None = None
    device: str = ""
    extents: list[Extent] = field(default_factory=list)
    """In order of their addresses, with no overlap."""


class Place(Struct, frozen=True):
    """An address in a resource. The offset is None if it is known only at run time."""

    memory: Resource
    offset: int | None = 0

    def shifted(self, by: int | None) -> "Place":
        if by == 0:
            return self
        return Place(self.memory, None if self.offset is None or by is None else self.offset + by)

    def write(self, size: int | None, buffer: Buffer) -> None:
        """Put a buffer here. What it covers in part keeps its other bytes."""
        if self.offset is None:
            return
        extents, start, end = self.memory.extents, self.offset, self.offset + (size or 1)
        first, last = self._overlap(start, end)
        new = [Extent(start, end, buffer)]
        if first < last and extents[first].start < start:
            new.insert(0, replace(extents[first], end=start))
        if first < last and extents[last - 1].end > end:
            new.append(replace(extents[last - 1], start=end))
        extents[first:last] = new

    def read(self, size: int | None) -> list[Extent]:
        """Return what lies in these bytes. From an unknown offset, only a sole buffer is found."""
        extents = self.memory.extents
        if self.offset is None:
            is_sole = len(extents) == 1 and self.memory.lifetime != "transient"
            return extents[:] if is_sole else []
        start, end = self.offset, self.offset + (size or 1)
        first, last = self._overlap(start, end)
        if last - first == 1 and start <= extents[first].start and extents[first].end <= end:
            return extents[first:last]
        return [Extent(max(e.start, start), min(e.end, end), e.buffer) for e in extents[first:last]]

    def copy_to(self, target: "Place", size: int | None) -> None:
        """Make the same buffers lie at `target` too."""
        for extent in self.read(size) if self.offset is not None else ():
            target.shifted(extent.start - (self.offset or 0)).write(extent.size, extent.buffer)

    def _overlap(self, start: int, end: int) -> tuple[int, int]:
        extents = self.memory.extents
        return bisect_right(extents, start, key=_END), bisect_left(extents, end, key=_START)
