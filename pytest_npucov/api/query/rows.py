"""The rows that queries give, and the dataflow questions that some filters ask."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from pytest_npucov.graph.kernel import Buffer, Dispatch, Graph, Kernel, input_dtypes, leaves
from pytest_npucov.graph.kernel_name import KernelName, is_weight, traits_of
from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.npu.placement import Placed
from pytest_npucov.support.figures import scaled


@dataclass(frozen=True, eq=False)
class QueriedKernel:
    name: str
    """As baselines and findings write it, such as `matmul bf16->f32 24x64x64`."""
    kind: str
    dtypes: tuple[str, ...]
    """Those of a GEMM's operands, or the one of another kernel's data."""
    accumulator: str | None
    shape: str
    traits: Mapping[str, str]
    layer: str
    device: str
    on_npu: bool
    line: int
    trips: int
    flops: int | None
    """For all its trips; None if it is uncosted."""
    bytes: int | None
    """The size of its largest result; None if that is dynamic."""
    _kernel: Kernel = field(repr=False)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class QueriedDispatch:
    kinds: tuple[str, ...]
    """Those of its kernels in order, with a composite in place of its parts."""
    layer: str
    device: str
    on_npu: bool
    is_command: bool
    line: int
    trips: int
    bytes: int | None
    """What crosses its boundary in one trip; None if one of its kernels is uncosted."""
    _dispatch: Dispatch = field(repr=False)

    def __str__(self) -> str:
        return f"{'command' if self.is_command else 'dispatch'} of {', '.join(self.kinds)}"


@dataclass(frozen=True, eq=False)
class QueriedTransfer:
    tensor: str
    source: str
    destination: str
    """Devices if the compiler wrote the transfer, and `NPU` and `host` if it is simulated."""
    to_host: bool
    layer: str
    """That of the kernel that made the tensor."""
    line: int
    trips: int
    bytes: int | None

    def __str__(self) -> str:
        size = "of unknown size" if self.bytes is None else scaled(self.bytes, "B")
        return f"{self.tensor} ({size}) from {self.source} to {self.destination}"


def nested(kernels: Iterable[Kernel]) -> Iterator[Kernel]:
    """Yield each kernel, and after a composite its parts."""
    for kernel in kernels:
        yield kernel
        yield from nested(kernel.parts)


def dispatches_of(kernel: Kernel) -> set[Dispatch]:
    """Return the dispatches that run a kernel, without those that prepare it at load time."""
    parts = [part for part in leaves([kernel]) if part.load_time == kernel.load_time]
    return {part.dispatch for part in parts if part.dispatch}


def labels(kernel: Kernel) -> tuple[str, ...]:
    """Return the words that name a kernel's kind: `elementwise` and `elementwise:add`, say."""
    work = kernel.work
    return (work.kind, f"{work.kind}:{work.detail}") if work.detail else (work.kind,)


class Level:
    """One level's graph, as it is placed on one target."""

    def __init__(self, graph: Graph, placed: Sequence[Placed], npu_devices: Sequence[str]) -> None:
        self.graph, self._npu_devices = graph, npu_devices
        self._on_npu = {
            kernel: entry.on_npu != (kernel in entry.strays)
            for entry in placed
            for kernel in nested([entry.kernel])
        }
        self.per_call = KernelTable(leaves(graph.kernels)).per_call.rows

    def kernel(self, kernel: Kernel) -> QueriedKernel:
        work, sizes = kernel.work, [tensor.bytes for tensor in kernel.work.outputs]
        return QueriedKernel(
            name=str(KernelName.of(kernel)),
            kind=work.kind,
            dtypes=input_dtypes(kernel),
            accumulator=work.accumulator,
            shape=work.shape,
            traits=traits_of(kernel),
            layer=kernel.layer,
            device=kernel.device,
            on_npu=self._on_npu[kernel],
            line=kernel.line,
            trips=kernel.trips,
            flops=KernelTable([kernel]).exact_flops,
            bytes=None if None in sizes else max(filter(None, sizes), default=0),
            _kernel=kernel,
        )

    def dispatch(self, dispatch: Dispatch) -> QueriedDispatch:
        inside = self.inside[dispatch]
        parts = {part for kernel in inside for part in kernel.parts}
        kinds = tuple(k.work.kind for k in inside if k not in parts and not k.work.is_free)
        on_npu = all(self._on_npu[kernel] for kernel in dispatch.kernels)
        where = dispatch.layer, dispatch.device, on_npu, dispatch.is_command, dispatch.line
        return QueriedDispatch(kinds, *where, dispatch.trips, dispatch.bytes, dispatch)

    def transfers(self) -> list[QueriedTransfer]:
        """Return the compiler's transfers, and each other tensor that changes sides."""
        found, moved = [], set()
        for each in self.graph.transfers:
            if not each.load_time:
                to_host = self._is_npu(each.source) and not self._is_npu(each.destination)
                maker = each.buffer.producer
                way = str(each.buffer.tensor), each.source, each.destination, to_host
                layer = maker.layer if maker else ""
                found.append(QueriedTransfer(*way, layer, each.line, each.trips, each.bytes))
                moved.update([each.buffer] if self._npu_devices else [])
        for kernel in self.per_call:
            for buffer in kernel.inputs:
                maker, to_host = buffer.producer, not self._on_npu[kernel]
                crosses = maker and not maker.load_time and self._on_npu.get(maker) is to_host
                if maker and crosses and buffer not in moved:
                    moved.add(buffer)
                    ends = ("NPU", "host") if to_host else ("host", "NPU")
                    way = str(buffer.tensor), *ends, to_host
                    when = kernel.line, min(maker.trips, kernel.trips)
                    found.append(QueriedTransfer(*way, maker.layer, *when, buffer.tensor.bytes))
        return found

    def _is_npu(self, device: str) -> bool:
        return any(fnmatchcase(device, glob.removeprefix("@")) for glob in self._npu_devices)

    @cached_property
    def inside(self) -> dict[Dispatch, list[Kernel]]:
        """Return the kernels that lie wholly in each dispatch: composites, and their parts too."""
        found: dict[Dispatch, list[Kernel]] = {each: [] for each in self.graph.all_dispatches}
        for kernel in nested(self.graph.kernels):
            if len(own := dispatches_of(kernel)) == 1:
                found[own.pop()].append(kernel)
        return found

    def neighbours(self, kernel: Kernel) -> set[str]:
        """Return the kinds and groups of what shares each of a kernel's dispatches with it.

        `bias` is among them if the kernel adds one itself, or if a neighbour adds a weight.
        """
        own, shared = set(leaves([kernel])), []
        for dispatch in dispatches_of(kernel):
            others = [each for each in self.inside[dispatch] if own.isdisjoint(leaves([each]))]
            words = {word for each in others for word in (*labels(each), each.work.group)}
            shared.append(words | {"bias" for each in others if _adds_a_weight(each)})
        has_bias = "bias" in traits_of(kernel)
        return (set.intersection(*shared) if shared else set()) | ({"bias"} if has_bias else set())

    @cached_property
    def updates(self) -> dict[Kernel, set[str]]:
        """Return the kernels that make a new version of some state or input, with its name.

        From each result of the call, this goes back through tensors of the result's own size. If
        that leads to state or to an input, the kernels on the way have updated it.
        """
        found: dict[Kernel, set[str]] = {}
        for result in self.graph.outputs:
            path, buffer = [], result
            while (maker := buffer.producer) and (older := _older_version(maker, buffer)):
                path.append(maker)
                buffer = older
            for kernel in path if buffer.role in ("state", "input") else ():
                found.setdefault(kernel, set()).add(buffer.name)
        return found

    def weights(self, kernel: Kernel) -> list[tuple[Buffer, Buffer]]:
        """Return each weight that a GEMM multiplies by, as stored and as its dispatch reads it."""
        found = []
        for part in leaves([kernel]):
            for buffer in part.inputs[:2] if len(part.work.gemms) == 1 else ():
                chain = [buffer]
                while buffer not in self._varying and (maker := buffer.producer) and maker.inputs:
                    buffer = max(maker.inputs, key=lambda each: each.tensor.elements or 0)
                    chain.append(buffer)
                if buffer.role == "weight":
                    outside = (
                        b
                        for b in chain
                        if not b.producer or b.producer.dispatch is not part.dispatch
                    )
                    found.append((buffer, next(outside)))
        return found

    @cached_property
    def _varying(self) -> set[Buffer]:
        """Return the computed buffers that depend on an input or on state."""
        found: set[Buffer] = set()
        for kernel in self.per_call:
            if any(b in found or b.role in ("input", "state") for b in kernel.inputs):
                found.update(kernel.outputs)
        return found

    def between(self, first: set[str], second: set[str]) -> set[Kernel]:
        """Return the kernels on the way from the last GEMM of some layers to the first of others.

        In layers without a GEMM, any kernel that does more than move data stands for one.
        """
        starts, ends = self._anchors(first), self._anchors(second)
        on_the_way = self._after(starts) & self._before(ends)
        return on_the_way - starts - ends - self._before(starts) - self._after(ends)

    def feeds(self, first: set[str], second: set[str]) -> bool:
        return not self._after(self._anchors(first)).isdisjoint(self._anchors(second))

    def _anchors(self, layers: set[str]) -> set[Kernel]:
        own = [kernel for kernel in self.per_call if kernel.layer in layers]
        gemms = {kernel for kernel in own if kernel.work.group == GEMM}
        return gemms or {kernel for kernel in own if kernel.work.group != "memory"}

    def _after(self, kernels: set[Kernel]) -> set[Kernel]:
        found: set[Kernel] = set()
        for kernel in self.per_call:
            if any(b.producer in kernels or b.producer in found for b in kernel.inputs):
                found.add(kernel)
        return found

    def _before(self, kernels: set[Kernel]) -> set[Kernel]:
        found: set[Kernel] = set()
        pending = list(kernels)
        while pending:
            makers = {b.producer for b in pending.pop().inputs if b.producer} - found
            found |= makers
            pending += makers
        return found


def is_in_place(kernel: Kernel) -> bool:
    """Return whether a kernel writes only its update, and its dispatch does not copy the rest."""
    if kernel.work.updated is None:
        return False
    writes = kernel.dispatch.writes if kernel.dispatch else {}
    whole = kernel.outputs[0].tensor.bytes
    return whole is None or all(size < whole for size in writes.values())


def _adds_a_weight(kernel: Kernel) -> bool:
    adds = kernel.work.kind == "elementwise" and "add" in kernel.work.detail.split("+")
    return adds and any(is_weight(buffer) and buffer.number is None for buffer in kernel.inputs)


def _older_version(maker: Kernel, buffer: Buffer) -> Buffer | None:
    """Return the input of a kernel from which it made a buffer of the same size, if any."""
    if maker.work.updated is not None:
        return maker.inputs[maker.work.updated]
    size = buffer.tensor.bytes
    alike = [older for older in maker.inputs if older.tensor.bytes == size]
    return max(alike, key=lambda older: older.role in ("state", "input"), default=None)
