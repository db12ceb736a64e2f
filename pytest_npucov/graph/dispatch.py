"""Dispatches and transfers: what the compiler decided runs together, and on which device."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_npucov.graph.kernel import Buffer, Kernel


@dataclass(slots=True, eq=False)
class Dispatch:
    """One launch on a device, at one place in the program. It runs one or more kernels."""

    line: int
    device: str = ""
    """The device's name without its `@`; empty where the dump names none."""
    trips: int = 1
    load_time: bool = False
    entry: str = ""
    is_command: bool = False
    """It is a copy or a fill that the runtime does. The compiler counts those as no dispatch."""
    layer: str = ""
    """The layer of the kernel that does most of its work."""
    kernels: "list[Kernel]" = field(default_factory=list, repr=False)
    """In program order. A composite is here as those of its parts that run in this dispatch."""
    reads: "dict[Buffer, int]" = field(default_factory=dict, repr=False)
    writes: "dict[Buffer, int]" = field(default_factory=dict, repr=False)
    """The bytes of each buffer that cross its boundary in one trip."""

    @property
    def bytes(self) -> int | None:
        """Return what one trip reads and writes, or None if one of its kernels is uncosted."""
        unknown = any(kernel.uncosted for kernel in self.kernels)
        return None if unknown else sum(self.reads.values()) + sum(self.writes.values())


@dataclass(slots=True, eq=False)
class Transfer:
    """A buffer that the compiler moves from one device to another."""

    line: int
    source: str
    destination: str
    buffer: "Buffer" = field(repr=False)
    bytes: int | None
    trips: int = 1
    load_time: bool = False
