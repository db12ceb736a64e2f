"""What is kept of the body of a dispatch: its kernels, and the tensors at its boundary."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.interpret.memory import Resource
from pytest_npucov.importer.interpret.values import Value


@dataclass(eq=False)
class Port:
    """A tensor outside a dispatch that its body loads from or stores to."""

    argument: int
    offset: str
    """The name of the value that says where it starts in that argument; empty for the start."""
    tensor: Tensor
    cell: Value
    """The value through which the body names it."""
    whole: Buffer
    """The stand-in for what it holds when the dispatch starts."""
    stand_ins: list[Buffer] = field(default_factory=list)
    is_loaded: bool = False
    reads: dict[Hashable, int] = field(default_factory=dict)
    """The bytes that are read of each part. Empty if no kernel uses what the port held."""
    content: Buffer | None = None
    """What it holds after the body's stores; None if there are none."""
    written: int = 0

    @cached_property
    def size(self) -> int:
        """Return its bytes once the body has been walked, or 0 if they are unknown."""
        return self.tensor.bytes or 0

    @cached_property
    def read_bytes(self) -> int:
        """Return the sum of `reads`, once the body has been walked."""
        return sum(self.reads.values())


class Load(NamedTuple):
    port: Port
    part: Hashable
    """Equal for loads of the same slice, and None for the whole tensor."""
    trips: int


@dataclass(eq=False)
class Body:
    kernels: list[Kernel] = field(default_factory=list)
    ports: dict[Buffer, Port] = field(default_factory=dict)
    loads: dict[Buffer, Load] = field(default_factory=dict)
    """Where each stand-in comes from."""
    bindings: dict[Resource, int] = field(default_factory=dict)
    """The position of each argument that is a `!stream.binding`."""
    inlined: dict[Buffer, int] = field(default_factory=dict)
    """The bytes that are read of each constant in the body. They cost what a port's would."""
    is_checked: bool = False
    """Its sizes have been compared with the bindings of a launch."""

    def open(self, argument: int, offset: str, cell: Value) -> None:
        """Make a port of a value that is a tensor."""
        tensor = cell.facts.tensor or Tensor(None, "?")
        whole = cell.buffer = Buffer(tensor, "computed")
        port = self.ports[whole] = Port(argument, offset, tensor, cell, whole, [whole])
        self.loads[whole] = Load(port, None, 1)

    def load(self, port: Port, part: Hashable, tensor: Tensor, trips: int) -> Buffer:
        """Return a new stand-in for a part of a port."""
        buffer = Buffer(tensor, "computed")
        port.stand_ins.append(buffer)
        self.loads[buffer] = Load(port, part, trips)
        return buffer
