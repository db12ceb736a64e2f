"""The dataflow graph of one dump: kernels joined by the buffers that they read and write."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_npucov.kernels.work import Tensor, Work

Role = Literal["input", "weight", "constant", "computed"]


@dataclass(slots=True, eq=False)
class Buffer:
    """Data in memory. Reshapes and other views of it are the same buffer."""

    tensor: Tensor
    role: Role
    name: str = ""
    """A weight's parameter name, when the dump gives one; an input's position."""
    producer: "Kernel | None" = field(default=None, repr=False)
    """Never a composite, always one of its parts. It may have run at load time."""
    number: float | None = None
    """The value of a constant whose elements are all the same."""


@dataclass(slots=True, eq=False)
class Kernel:
    """One op that does work, at one place in the program."""

    work: Work
    op: str
    """For reports only: nothing outside this package decides by it."""
    line: int
    inputs: tuple[Buffer, ...]
    """One for each of `work.inputs`, which gives the shape in which it is seen."""
    outputs: tuple[Buffer, ...]
    trips: int = 1
    """Executions for each call of the entry point, or at load time."""
    load_time: bool = False
    entry: str = ""
    uncosted: str | None = None
    """Why the cost is unknown, be it the work's or the trip count's."""
    lowered: bool = False
    """Written in the accelerator's own dialect: the compiler really put it there."""
    origin: tuple[str, int] | None = None
    """The file and line that the op's location names."""
    layer: str = ""
    """The path of the module that it belongs to; "" is the root."""
    parts: tuple["Kernel", ...] = field(default=(), repr=False)
    """For a composite, the kernels that it stands for, in dataflow order."""


@dataclass(slots=True, eq=False)
class Graph:
    """Everything that one dump does."""

    kernels: list[Kernel] = field(default_factory=list)
    """In program order, so producers come first; load-time work leads."""
    weights: list[Buffer] = field(default_factory=list)
    outputs: list[Buffer] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    dispatches: dict[str, int] = field(default_factory=dict)
    """Dispatches for one call, by entry point. Empty before dispatches are formed."""
    load_time_dispatches: int = 0
