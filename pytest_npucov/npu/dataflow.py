"""What follows from how placed kernels are joined: fusion, crossings, partitions, live memory."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel, leaves
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.placement import Placed

_POINTWISE_KINDS = ("elementwise", "cast", "quantize", "dequantize", "batch_norm")


class Crossing(NamedTuple):
    """A buffer that goes over the link. It is charged to the unit on the host's side."""

    host_unit: int
    size_bytes: int
    times: int


class Dataflow:
    """The per-call kernels as the units that run: a kernel, or its parts if it is taken as those.

    Every list has an entry for each unit. There are tens of thousands of them in a large model,
    which is why they are columns and not objects.
    """

    def __init__(self, placed: Iterable[Placed], results: Iterable[Buffer], fuse: bool) -> None:
        self.units: list[Kernel] = []
        self.owner: list[int] = []
        """The position in `placed`."""
        self.on_npu: list[bool] = []
        for position, entry in enumerate(placed):
            kernel = entry.kernel
            units = _per_call_parts(kernel) if entry.by_parts and entry.on_npu else (kernel,)
            for unit in units:
                self.units.append(unit)
                self.owner.append(position)
                self.on_npu.append(entry.on_npu)
        self.stage: list[int] = []
        """How often control changed sides on the longest path to here; odd on the NPU."""
        self.crossings: list[Crossing] = []
        self.fused = [False] * len(self.units)
        self.spared_bytes = [0] * len(self.units)
        """Traffic that fusion removes, or that the dump's own DMA ops already pay for."""
        self._results = set(results)
        self._producer: dict[Buffer, int] = {}
        self._readers: dict[Buffer, list[int]] = {}
        self._unstored: set[Buffer] = set()
        self._join()
        self._cross()
        if fuse:
            self._fuse()
        self._credit_dma()

    def _join(self) -> None:
        producer, readers, stages = self._producer, self._readers, self.stage
        for index, (unit, on_npu) in enumerate(zip(self.units, self.on_npu, strict=True)):
            stage = 0
            for buffer in unit.inputs:
                users = readers.get(buffer)
                if users is None:
                    readers[buffer] = [index]
                elif users[-1] != index:
                    users.append(index)
                source = producer.get(buffer)
                if source is not None and stages[source] > stage:
                    stage = stages[source]
            stages.append(stage + (stage % 2 != on_npu))
            for buffer in unit.outputs:
                producer[buffer] = index

    def _cross(self) -> None:
        """A buffer crosses once, however many kernels want it on the other side."""
        units, on_npu = self.units, self.on_npu
        for buffer, source in self._producer.items():
            side = on_npu[source]
            far = [user for user in self._readers.get(buffer, ()) if on_npu[user] != side]
            far = far and [user for user in far if not units[user].uncosted]
            if far:
                reader = units[far[0]]
                seen_as = reader.work.inputs[reader.inputs.index(buffer)]
                times = min(units[source].trips, max(units[user].trips for user in far))
                # An uncosted kernel has no entry to charge, but what it made must still cross.
                payer = far[0] if side or units[source].uncosted else source
                size = buffer.tensor.bytes or seen_as.bytes or 0
                self.crossings.append(Crossing(payer, size, times))

    def _fuse(self) -> None:
        """A pointwise kernel joins a producer whose result nothing else reads."""
        units, on_npu = self.units, self.on_npu
        pointwise: dict[Work, tuple[int, ...]] = {}
        for index, unit in enumerate(units):
            work = unit.work
            if work not in pointwise:
                pointwise[work] = _pointwise_inputs(work)
            if not on_npu[index] or unit.lowered or unit.uncosted:
                continue
            for position in pointwise[work]:
                buffer = unit.inputs[position]
                source = self._producer.get(buffer)
                if source is None or not on_npu[source] or len(self._readers[buffer]) > 1:
                    continue
                maker = units[source]
                if maker.trips != unit.trips or buffer in self._results or not _hosts_tail(maker):
                    continue
                self.fused[index] = True
                self._unstored.add(buffer)
                size = work.read_bytes[position]
                self.spared_bytes[index] += size * unit.inputs.count(buffer)
                self.spared_bytes[source] += size
                break

    def _credit_dma(self) -> None:
        """Explicit DMA ops move the data of the lowered kernels after them, so it counts once."""
        moved = 0
        for index, unit in enumerate(self.units):
            if unit.lowered and not unit.uncosted:
                if unit.work.kind == "dma":
                    moved += unit.work.bytes * unit.trips
                elif unit.trips:
                    credit = min(moved // unit.trips, unit.work.bytes)
                    self.spared_bytes[index] += credit
                    moved -= credit * unit.trips

    def peak_bytes(self) -> int:
        """The most that is in the NPU's DRAM at once, in program order, weights included."""
        on_npu, end = self.on_npu, len(self.units)
        change = [0] * (end + 2)
        sizes: dict[object, int] = {}
        for buffer in {**self._producer, **self._readers}:
            source = self._producer.get(buffer)
            users = self._readers.get(buffer, ())
            if source is not None and on_npu[source]:
                first = source
                last = end if buffer in self._results else users[-1] if users else source
            elif here := [user for user in users if on_npu[user]]:
                first, last = here[0], here[-1]
                if source is None:
                    first, last = 0, last if buffer.role == "input" else end
            else:
                continue
            if buffer not in self._unstored:
                size = sizes.get(buffer.tensor)
                if size is None:
                    size = sizes[buffer.tensor] = buffer.tensor.bytes or 0
                change[first] += size
                change[last + 1] -= size
        return max(accumulate(change))


def _per_call_parts(kernel: Kernel) -> list[Kernel]:
    return [leaf for leaf in leaves([kernel]) if not leaf.load_time]


def _pointwise_inputs(work: Work) -> tuple[int, ...]:
    """The inputs of which each element goes into just one element of the result."""
    pointwise = work.kind in _POINTWISE_KINDS or work.group == "activation"
    if not pointwise or work.uncosted or work.gemms or not work.outputs:
        return ()
    size = work.outputs[0].elements
    return tuple(n for n, tensor in enumerate(work.inputs) if tensor.elements == size)


def _hosts_tail(kernel: Kernel) -> bool:
    return not (kernel.lowered or kernel.uncosted or kernel.work.kind in ("insert", "scatter"))
