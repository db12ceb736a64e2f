"""What is in the NPU's memory during one call, and when."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from pytest_npucov.graph.kernel import Buffer, Graph, is_constant
from pytest_npucov.npu.launches import Launch


@dataclass(slots=True)
class _Span:
    """The first and the last launch during which a buffer is live."""

    first: int
    last: int


class Lifetimes:
    """The buffers that the NPU's launches use. A value inside a launch takes no memory, and the
    result of an update in place is the buffer that it updates."""

    def __init__(self, launches: Sequence[Launch], graph: Graph) -> None:
        self._end = len(launches)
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
                self._use((*launch.reads, *launch.writes), index)
                continue
            for buffer in map(self.storage, (*launch.reads, *launch.writes)):
                hosts_own.add(buffer)
                if buffer in self._spans and buffer.role == "computed":
                    self._spans[buffer].last = index
        for buffer in map(self.storage, graph.outputs):
            if buffer in self._spans:
                self._spans[buffer].last = self._end
        if any(launch.on_npu for launch in launches):
            self._resident.update(buffer for buffer in graph.state if buffer not in hosts_own)

    def storage(self, buffer: Buffer) -> Buffer:
        """Return the buffer whose memory this one occupies."""
        return self._updated.get(buffer, buffer)

    @property
    def resident_bytes(self) -> int:
        """Return the size of the weights and the state, which stay from call to call."""
        return sum(buffer.tensor.bytes or 0 for buffer in self._resident)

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

    def _use(self, buffers: Iterable[Buffer], index: int) -> None:
        for buffer in buffers:
            buffer = self._updated.get(buffer, buffer)
            span = self._spans.get(buffer)
            if span is not None:
                span.last = index
            elif buffer.role == "state" or is_constant(buffer):
                self._resident.add(buffer)
            else:
                self._spans[buffer] = _Span(0 if buffer.role == "input" else index, index)
