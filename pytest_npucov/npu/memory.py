"""What is in the NPU's memory during one call, and when."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from msgspec import Struct

from pytest_npucov.graph.kernel import Buffer, Graph, is_constant, leaves
from pytest_npucov.npu.launches import Launch
from pytest_npucov.npu.target.hardware import Memory, exact

_ROW_BY_ROW_KINDS = ("elementwise", "quantize", "slice", "interpolate")
_MOST_STRIPED = 3
"""Over how many launches in a row an image may pass in stripes, counting the one that makes it."""


class _Span(Struct):
    """The first and the last launch during which a buffer is live."""

    first: int
    last: int


class Lifetimes:
    """The buffers that the NPU's launches use. A value inside a launch takes no memory, and the
    result of an update in place is the buffer that it updates."""

    def __init__(self, launches: Sequence[Launch], graph: Graph) -> None:
        self._end = len(launches)
        self._calls: dict[str, _Span] = {}
        """The launches of each entry point. Its inputs and results are live only during those."""
        for index, launch in enumerate(launches):
            self._calls.setdefault(launch.kernels[0].entry, _Span(index, index)).last = index
        self._updated: dict[Buffer, Buffer] = {}
        self._spans: dict[Buffer, _Span] = {}
        self._resident: set[Buffer] = set()
        hosts_own: set[Buffer] = set()
        for index, launch in enumerate(launches):
            for kernel in launch.kernels:
                position = kernel.work.updated
                if position is not None and position < len(kernel.inputs) and kernel.outputs:
                    self._updated[kernel.outputs[0]] = self.storage(kernel.inputs[position])
            if launch.on_npu:
                call = self._calls[launch.kernels[0].entry]
                self._use((*launch.reads, *launch.writes), index, call)
                if launch.kernels[0].work.kind == "dma":  # its traffic is no read of its source
                    self._use(launch.kernels[0].inputs, index, call)
                continue
            for buffer in map(self.storage, (*launch.reads, *launch.writes)):
                hosts_own.add(buffer)
                if buffer in self._spans and buffer.role == "computed":
                    self._spans[buffer].last = index
        for buffer in map(self.storage, graph.outputs):
            if span := self._spans.get(buffer):
                span.last = self._calls[launches[span.last].kernels[0].entry].last
        if any(launch.on_npu for launch in launches):
            self._resident.update(buffer for buffer in graph.state if buffer not in hosts_own)
        if len(graph.entries) > 1 and graph.transient_bytes is None:
            first = _first_of_equals(graph)
            self._resident = {first.get(buffer, buffer) for buffer in self._resident}

    def storage(self, buffer: Buffer) -> Buffer:
        """Return the buffer whose memory this one occupies."""
        return self._updated.get(buffer, buffer)

    def resident_bytes(self, compression: float) -> int:
        """Return the size of the weights as stored and of the state, which stay between calls."""
        state = sum(b.tensor.bytes or 0 for b in self._resident if b.role == "state")
        weights = sum(buffer.tensor.bytes or 0 for buffer in self._resident) - state
        return state + math.ceil(weights * exact(compression))

    @property
    def peak_activation_bytes(self) -> int:
        """Return the most that inputs, results and the values between launches take at once."""
        change = [0] * (self._end + 2)
        sizes: dict[object, int] = {}
        for buffer, span in self._spans.items():
            size = sizes.get(buffer.tensor)
            if size is None:
                size = sizes[buffer.tensor] = buffer.tensor.bytes or 0
            change[span.first] += size
            change[span.last + 1] -= size
        return max(accumulate(change))

    def _use(self, buffers: Iterable[Buffer], index: int, call: _Span) -> None:
        for buffer in buffers:
            buffer = self._updated.get(buffer, buffer)
            span = self._spans.get(buffer)
            if span is not None:
                span.last = index
            elif buffer.role == "state" or is_constant(buffer):
                self._resident.add(buffer)
            else:
                self._spans[buffer] = _Span(call.first if buffer.role == "input" else index, index)


def _first_of_equals(graph: Graph) -> dict[Buffer, Buffer]:
    """Return, for each load-time result, the first that the same work makes of the same weights.

    Each entry point hoists its own, such as a transposed weight. Until the compiler has allocated
    memory, the entry points are taken to share one.
    """
    first: dict[Buffer, Buffer] = {}
    made: dict[object, tuple[Buffer, ...]] = {}
    for kernel in leaves(kernel for kernel in graph.kernels if kernel.load_time or kernel.parts):
        if kernel.load_time and not kernel.uncosted:
            work = kernel.work
            inputs = (first.get(b, b) if b.number is None else b.number for b in kernel.inputs)
            key = work.kind, work.inputs, work.outputs, work.formula, *inputs
            first.update(zip(kernel.outputs, made.setdefault(key, kernel.outputs), strict=False))
    return first


def keep_as_compiled(launches: Sequence[Launch], graph: Graph) -> None:
    """Tell each launch which of its buffers the compiler put in any memory but the slowest."""
    on_chip = graph.memories[:-1]
    for launch in launches:
        kept: set[Buffer] = set()
        for kernel in launch.kernels if launch.on_npu else ():
            seen_as = (*kernel.work.inputs, *kernel.work.outputs)
            for buffer, tensor in zip((*kernel.inputs, *kernel.outputs), seen_as, strict=False):
                if tensor.memory in on_chip:
                    kept.add(buffer)
        launch.kept = kept


def keep_on_chip(
    launches: Sequence[Launch], graph: Graph, memory: Memory, homes: Mapping[Buffer, Buffer]
) -> None:
    """Choose the activations that stay on chip between launches, and tell each launch.

    Time is counted in depth, the longest chain of launches before one, so that the order of ops
    changes nothing. The buffers that hold the least memory for the least time choose first. With
    `stripes`, an image that does not fit may still pass a few rows at a time to its reader.
    A buffer that is a part of another, by `homes`, goes where that one goes.
    """
    depths: dict[Buffer, int] = {}
    spans: dict[Buffer, _Span] = {}
    users: dict[Buffer, list[Launch]] = {}
    for launch in launches:
        depth = 1 + max((depths.get(buffer, 0) for buffer in launch.reads), default=0)
        for buffer in spans.keys() & {homes.get(buffer, buffer) for buffer in launch.reads}:
            spans[buffer].last = max(spans[buffer].last, depth)
            users[buffer].append(launch)
        for buffer, size in launch.writes.items():
            depths[buffer] = depth
            home = homes.get(buffer, buffer)
            if home in spans:
                spans[home].first = min(spans[home].first, depth)
                spans[home].last = max(spans[home].last, depth)
                users[home].append(launch)
            # An update in place stays where it is.
            elif home.role == "computed" and size >= (buffer.tensor.bytes or 0):
                spans[home], users[home] = _Span(depth, depth), [launch]
    used = [0] * (max((span.last for span in spans.values()), default=0) + 1)
    results, kept = set(graph.outputs), set()

    def demand(buffer: Buffer) -> tuple[int, int, int]:
        span = spans[buffer]
        return (buffer.tensor.bytes or 0) * (span.last - span.first + 1), span.first, span.last

    for buffer in sorted(spans, key=demand):
        touching, size = users[buffer], buffer.tensor.bytes or 0
        if not size or buffer in results or len(touching) < 2:
            continue
        if all(launch.on_npu for launch in touching):
            during = slice(spans[buffer].first, spans[buffer].last + 1)
            if max(used[during]) + size <= memory.on_chip_bytes:
                used[during] = [taken + size for taken in used[during]]
                kept.add(buffer)
            elif memory.keep_activations == "stripes":
                is_brief = during.stop - during.start <= _MOST_STRIPED
                if is_brief and _passes_in_stripes(buffer, touching):
                    kept.add(buffer)
    kept.update([part for part, home in homes.items() if home in kept])
    for launch in launches:
        launch.kept = kept


def _passes_in_stripes(buffer: Buffer, touching: Sequence[Launch]) -> bool:
    """Return whether an image has one reader, and both it and the maker can work row by row."""
    if len(touching) > 2 or buffer in touching[0].row_major:
        return False
    works = [launch.kernels[0].work for launch in touching]
    if any(work.traits.variant == "transposed" for work in works):
        return False
    return all(work.window or work.kind in _ROW_BY_ROW_KINDS for work in works)
