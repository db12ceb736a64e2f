"""The dataflow graph of one dump: kernels, the buffers that join them, and their dispatches."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pytest_npucov.graph.readings import Reading
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Attributes, merged
from pytest_npucov.graph.work import Work

Role = Literal["input", "weight", "state", "constant", "computed"]
RequestKind = Literal["submission", "wait", "readback", "parameter", "result"]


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
    """The name of the op, for reports and for rules to ignore."""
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
    dispatch: "Dispatch | None" = field(default=None, repr=False)
    """None before dispatches are formed. A composite has that of its main part."""
    device: str = ""
    """The device that the compiler chose, without its `@`; empty where the dump names none."""
    wrapper: str = ""
    """The name of the `stablehlo.composite`, or a like op, that it is inside."""
    on_host: bool = False
    """The description of its dialect says that the compiler left it to the host."""
    attributes: Attributes = ()
    """What its op says besides the work. A composite has those of its parts."""
    relative: str = ""
    """The values of its op's relative attributes, such as the part that a slice takes."""
    engine: str = ""
    """The part of the NPU that runs it, one of `Graph.engines`; empty where none is known."""
    named: str = ""
    """The layer that the dump itself gives its op. In a composite, `layer` may be a wider one."""

    @classmethod
    def composite(
        cls,
        work: Work,
        parts: tuple["Kernel", ...],
        inputs: tuple[Buffer, ...],
        outputs: tuple[Buffer, ...],
    ) -> "Kernel":
        """Return the kernel that stands for `parts`. It is uncosted if one of them is."""
        last = parts[-1]
        main = max(reversed(parts), key=lambda part: part.work.gemm_flops) if work.gemms else last
        uncosted, lowered = None, True
        attributes: list[tuple[str, str]] = []
        for part in parts:
            uncosted = part.uncosted or uncosted
            lowered = lowered and part.lowered
            attributes += part.attributes
        when = last.trips, last.load_time, last.entry
        return cls(
            *(work, work.kind, last.line, inputs, outputs, *when, uncosted),
            *(lowered, last.origin, "", parts),
            *(main.dispatch, main.device, main.wrapper, main.on_host),
            attributes=merged(attributes) if attributes else (),
            engine=main.engine,
        )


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
    kernels: list[Kernel] = field(default_factory=list, repr=False)
    """In program order. A composite is here as those of its parts that run in this dispatch."""
    reads: dict[Buffer, int] = field(default_factory=dict, repr=False)
    writes: dict[Buffer, int] = field(default_factory=dict, repr=False)
    """The bytes of each buffer that cross its boundary in one trip."""
    executable: str = ""
    export: str = ""
    """The names of its code. They are empty before the compiler has outlined it."""
    step: int | None = None
    """Those with the same number may run at once. It is None before they are scheduled."""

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
    buffer: Buffer = field(repr=False)
    bytes: int | None
    trips: int = 1
    load_time: bool = False


@dataclass(slots=True, eq=False)
class Request:
    """Something that the program asks of the runtime, besides a dispatch or a command.

    It submits a list of commands, makes the host wait, reads a value back to the host, loads a
    parameter from its file, or allocates memory that outlives the call.
    """

    kind: RequestKind
    line: int
    bytes: int | None
    """What it loads or allocates in one trip, if it does and that is known."""
    trips: int = 1
    load_time: bool = False
    entry: str = ""
    buffer: Buffer | None = field(default=None, repr=False)
    """The parameter, or the largest buffer in the allocation."""
    after: Dispatch | None = field(default=None, repr=False)
    """The last launch before it."""


@dataclass(slots=True, eq=False)
class Graph:
    """Everything that one dump does."""

    kernels: list[Kernel] = field(default_factory=list)
    """In program order, so producers come first; load-time work leads."""
    weights: list[Buffer] = field(default_factory=list)
    outputs: list[Buffer] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    all_dispatches: list[Dispatch] = field(default_factory=list)
    """Each dispatch and command in program order, load-time ones included."""
    devices: list[str] = field(default_factory=list)
    """The devices that the dump declares, whether or not anything runs on them."""
    transfers: list[Transfer] = field(default_factory=list)
    state: list[Buffer] = field(default_factory=list)
    """The mutable globals that calls read or write, such as a KV cache. They are no weights."""
    transient_bytes: int | None = None
    """What the compiler allocates for one call's own use; None at a level that does not say."""
    requests: list[Request] | None = None
    """In program order; None at a level that is not yet scheduled."""
    idle_attributes: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    """How often each attribute has each value, on each op that makes no kernel, such as a wait,
    and on a `function`, `argument`, `result`, `global` or `module`. Relative attributes are here
    for all ops."""
    signatures: list[str] = field(default_factory=list)
    """For each function whose arguments or results have attributes, those in their order."""
    attribute_names: dict[str, list[str]] = field(default_factory=dict)
    """The attributes of each op for which a description has `layer` or `noise`."""
    prefill: str = ""
    decode: str = ""
    """The entry points of a language model, if the config names them."""
    engines: list[str] = field(default_factory=list)
    """The NPU's engines, the fastest first. The host is slower than all of them."""
    memories: list[str] = field(default_factory=list)
    """The fastest first, if the compiler has said where tensors lie. The last is off the chip."""
    readings: list[Reading] = field(default_factory=list)
    """The figures that the compiler wrote into the ops."""

    @property
    def is_dispatched(self) -> bool:
        """Return whether the compiler has put all the work into dispatches.

        An earlier level may have some too, such as those of external kernels.
        """
        return bool(self.all_dispatches) and all(kernel.dispatch for kernel in self.kernels)

    @property
    def dispatches(self) -> dict[str, int]:
        """Return the number of dispatches in one call of each entry point, without commands."""
        counts: dict[str, int] = {}
        for each in self.all_dispatches:
            if not (each.is_command or each.load_time):
                counts[each.entry] = counts.get(each.entry, 0) + each.trips
        return counts

    @property
    def load_time_dispatches(self) -> int:
        return sum(d.trips for d in self.all_dispatches if d.load_time and not d.is_command)


def is_constant(buffer: Buffer) -> bool:
    """Return whether a buffer is known before any call, as weights and load-time results are."""
    maker = buffer.producer
    return buffer.role in ("weight", "constant") or (maker is not None and maker.load_time)


def leaves(kernels: Iterable[Kernel]) -> list[Kernel]:
    """The kernels as the dump has them, with the parts in place of each composite."""
    found = []
    for kernel in kernels:
        if kernel.parts:
            found += leaves(kernel.parts)
        else:
            found.append(kernel)
    return found


def gemm_parts(kernel: Kernel) -> list[Work]:
    """The works inside a kernel whose first inputs are the operands of their GEMMs."""
    if kernel.parts:
        return [work for part in kernel.parts for work in gemm_parts(part)]
    return [kernel.work] if kernel.work.gemms else []


def input_dtypes(kernel: Kernel) -> tuple[str, ...]:
    """The dtypes that a rule must allow: the matrix operands', if there are any."""
    found = [
        dtype
        for work in gemm_parts(kernel)
        for dtype in (work.dtype, *(t.dtype for t in work.inputs[: len(work.gemms) + 1]))
    ]
    return tuple(dict.fromkeys(found or [kernel.work.dtype]))
