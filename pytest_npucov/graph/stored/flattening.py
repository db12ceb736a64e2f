"""Makes the nodes of a graph, as baselines store them."""

import math
from collections.abc import Mapping, Sequence

from pytest_npucov.graph.kernel import Buffer, Dispatch, Graph, Kernel, Transfer, leaves
from pytest_npucov.graph.kernel_name import (
    detail_of,
    dtypes_of,
    is_weight,
    operands_text,
    traits_of,
)
from pytest_npucov.graph.stored.arithmetic import NOT, steps_of
from pytest_npucov.graph.stored.nodes import (
    INPUT,
    MEMORY,
    RESULT,
    STATE,
    TRANSFER,
    WEIGHT,
    Node,
    StoredWork,
    is_constant_given,
)
from pytest_npucov.graph.stored.parts import tell_slices_apart, with_places
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, Step

UNNAMED_DEVICE = "__device_0"
"""What IREE calls a device that was given no name."""
_END_OF_ROLE = {"input": INPUT, "state": STATE, "weight": WEIGHT, "computed": MEMORY}
# Findings show these traits, but the steps, `reduces` and `uncosted` are what is compared.
DERIVED_TRAITS = ("bias", "reduced length", "cost")
_ANCHORING_KINDS = ("pack", "scatter", "sort", "scan", "fft", "unknown")


def flatten(graph: Graph) -> tuple[list[Node], dict[Kernel, Node]]:
    """Return all nodes, producers first, and the node of each kernel and of each of its parts."""
    flat = _Flattening(graph)
    for kernel in graph.kernels:
        flat.add_kernel(kernel)
    for transfer in graph.transfers:
        flat.add_transfer(transfer)
    for position, buffer in enumerate(graph.outputs):
        flat.add_result(position, buffer)
    tell_slices_apart(graph.kernels, flat.of_kernel)
    _set_dispatches(graph, flat.of_kernel)
    _give_ids(flat.nodes)
    return flat.nodes, flat.of_kernel


class _Flattening:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = []
        self.of_kernel: dict[Kernel, Node] = {}
        self._of_end: dict[Buffer, Node] = {}
        self._constants: set[Node] = set()
        self._negated: set[Node | None] = set()
        self._works: dict[object, tuple[StoredWork, bool]] = {}
        self._engines = graph.engines
        self._has_entries = len(graph.entries) > 1

    def add_kernel(self, kernel: Kernel) -> None:
        entry = kernel.entry if self._has_entries and not kernel.load_time else ""
        sources = [self._source(buffer, kernel.layer, entry) for buffer in kernel.inputs]
        varies = tuple([None if each is None else each not in self._constants for each in sources])
        key: tuple[object, ...] = (kernel.work, kernel.op, kernel.lowered, kernel.uncosted)
        key += (kernel.wrapper, kernel.attributes, varies)
        if kernel.work.is_quantised:
            key += tuple(map(is_weight, kernel.inputs))
        negated: frozenset[int] = frozenset()
        if not self._negated.isdisjoint(sources):
            negated = frozenset(at for at, each in enumerate(sources) if each in self._negated)
            key += (negated,)
        known = self._works.get(key)
        if known is None:
            steps, is_negated = steps_of(kernel, varies, negated)
            known = self._works[key] = _work_of(kernel, steps, varies), is_negated
        work, is_negated = with_places(known[0], kernel, varies), known[1]
        sizes = () if work.operands else kernel.work.sizes or ()
        node = Node(work, sizes, kernel.layer, "", 1, tuple(filter(None, sources)))
        node.trips, node.load_time, node.entry = kernel.trips, kernel.load_time, entry
        if kernel.device != UNNAMED_DEVICE:
            node.device = kernel.device
        if kernel.engine:
            node.engine, node.slowness = kernel.engine, self._engines.index(kernel.engine)
        if is_constant_given(work, not any(varies)):
            self._constants.add(node)
        if is_negated:
            self._negated.add(node)
        self.nodes.append(node)
        self.of_kernel[kernel] = node
        if kernel.parts:
            self.of_kernel.update(dict.fromkeys(leaves(kernel.parts), node))

    def add_transfer(self, transfer: Transfer) -> None:
        source = self._source(transfer.buffer, "", "")
        node = Node(StoredWork(TRANSFER, ("i8",)), (transfer.bytes,), "")
        if source:
            node.layer, node.inputs = source.layer, (source,)
        node.trips, node.load_time = transfer.trips, transfer.load_time
        node.device = f"{transfer.source} -> {transfer.destination}"
        self.nodes.append(node)

    def add_result(self, position: int, buffer: Buffer) -> None:
        """A result has only its bytes, since a view or a copy of bytes may stand before it.

        Padding is left out, since the result is the same without it.
        """
        source = self._source(buffer, "", "")
        work = StoredWork(RESULT, ("i8",), steps=(NOT,) if source in self._negated else ())
        node = Node(work, (Tensor(*buffer.tensor).bytes,), "", f"{RESULT} {position}")
        if source:
            node.inputs = (source,)
        self.nodes.append(node)

    def _source(self, buffer: Buffer, layer: str, entry: str) -> Node | None:
        """Return the node that gives a buffer its value. A plain number has none."""
        if buffer.producer in self.of_kernel:
            return self.of_kernel[buffer.producer]
        if buffer.role == "constant" or (buffer.producer and buffer.number is not None):
            return None
        if buffer not in self._of_end:
            self._of_end[buffer] = node = _end(buffer, layer, entry)
            self.nodes.append(node)
            if node.work.kind == WEIGHT:
                self._constants.add(node)
        return self._of_end[buffer]


def _end(buffer: Buffer, layer: str, entry: str) -> Node:
    """Return the node of a buffer that no kernel writes. `layer` is that of its first reader."""
    kind, tensor = _END_OF_ROLE[buffer.role], buffer.tensor
    is_named = kind == WEIGHT and bool(buffer.name)
    work = StoredWork(kind, (tensor.dtype,), is_free=kind == MEMORY, is_named=is_named)
    node = Node(work, tuple(size for size in tensor.shape or () if size != 1), layer)
    if is_named:
        node.layer, _, node.id = buffer.name.rpartition(".")
    elif kind == INPUT:
        node.layer, node.entry, node.sizes = "", entry, tensor.shape or ()
        node.id = f"{entry} {INPUT} {buffer.name}".strip()
    return node


def _work_of(kernel: Kernel, steps: Sequence[str], varies: Sequence[bool | None]) -> StoredWork:
    work = kernel.work
    kept = tuple(words for words, it in zip(steps, varies, strict=True) if it is not None)
    dtypes, result = dtypes_of(kernel)
    traits = traits_of(kernel).items()
    return StoredWork(
        work.kind,
        dtypes,
        result,
        detail=detail_of(work),
        ops=() if kernel.parts else (kernel.op,),
        steps=kept if any(kept) else (),
        addressing=_addressing(work.formula),
        window="" if work.uncosted else work.window_text,
        reduces=_reduces(kernel),
        broadcasts=_broadcasts(kernel),
        attributes=tuple(sorted(item for item in traits if item[0] not in DERIVED_TRAITS)),
        operands=operands_text(work) if work.uncosted else "",
        lowered=kernel.lowered,
        uncosted=bool(kernel.uncosted),
        is_free=work.is_free,
    )


def _addressing(formula: Sequence[Step]) -> str:
    if not any(step.op == "load" for step in formula):
        return ""
    idle = {step.op for step in formula if not step.runs}
    return " ".join(sorted(idle - FREE_STEPS - MOVING_STEPS))


def _reduces(kernel: Kernel) -> tuple[int, ...]:
    """The distance between the elements names an axis in a way that no reshape changes."""
    length = kernel.work.reduced
    if kernel.work.gemms:
        return ()
    for part in leaves([kernel]):
        work = part.work
        if work.traits.axes and work.inputs and (shape := work.inputs[0].shape):
            sizes = [size or 1 for size in shape]
            if length < 2:  # a scan, for one, makes nothing smaller
                length = math.prod([sizes[axis] for axis in work.traits.axes])
            return length, *_strides(sizes, work.traits.axes)
    return (length,) if length > 1 else ()


def _broadcasts(kernel: Kernel) -> tuple[tuple[int, ...], ...]:
    found = []
    for part in leaves([kernel]):
        for axes in part.work.traits.broadcasts:
            sizes = [size or 1 for size in part.work.outputs[0].shape or ()]
            found.append(tuple(_strides(sizes, axes)))
    return tuple(sorted(found))


def _strides(sizes: Sequence[int], axes: Sequence[int]) -> list[int]:
    """Return the stride of each run of adjacent axes, the innermost first."""
    found = []
    stride = 1
    is_in_run = False
    for axis in range(-1, -len(sizes) - 1, -1):
        if sizes[axis] != 1:
            if axis in axes and not is_in_run:
                found.append(stride)
            is_in_run = axis in axes
            stride *= sizes[axis]
    return found


def members_of(dispatch: Dispatch, of_kernel: Mapping[Kernel, Node]) -> list[Node]:
    """Return a dispatch's kernels, first the one that the others are fused into."""

    def rank(part: Kernel) -> tuple[object, ...]:
        work, node = part.work, of_kernel[part]
        anchors = work.reduced > 1 or work.kind in _ANCHORING_KINDS
        size = -work.gemm_flops, not anchors, not work.flops, -work.bytes
        return work.is_free, *size, node.work.kind, node.work.detail, node.layer

    nodes = set(map(of_kernel.get, dispatch.kernels))
    if len(nodes) == 1:  # most are one kernel, or parts of one
        return list(filter(None, nodes))
    parts = sorted([part for part in dispatch.kernels if part in of_kernel], key=rank)
    return list(dict.fromkeys([of_kernel[part] for part in parts]))


def _set_dispatches(graph: Graph, of_kernel: dict[Kernel, Node]) -> None:
    """Those of load time are only counted, among the figures."""
    for dispatch in graph.all_dispatches:
        members = [] if dispatch.load_time else members_of(dispatch, of_kernel)
        if not members:
            continue
        main = members[0]
        if dispatch.is_command:
            main.is_command = True
        else:
            main.leads += 1
        for other in members[1:]:
            other.joins += (main,)
        for buffer, size in dispatch.writes.items():
            writer = of_kernel.get(buffer.producer, main) if buffer.producer else main
            writer.writes += size


def _give_ids(nodes: Sequence[Node]) -> None:
    """Number the like nodes of each layer by their depth, which the order of ops does not move."""
    depths: dict[Node, int] = {}
    alike: dict[tuple[str, str], list[Node]] = {}
    for node in nodes:
        depth = 0
        for source in node.inputs:
            if depths[source] >= depth:
                depth = depths[source] + 1
        depths[node] = depth
        work = node.work
        is_one_step = work.kind == "elementwise" and work.detail.isalpha()
        word = node.id or (work.detail if is_one_step else work.kind)
        alike.setdefault((node.layer, word), []).append(node)
    for (_, word), group in alike.items():
        if len(group) > 1:
            group.sort(key=lambda n: (not n.work.is_named, n.entry, depths[n], n.elements))
        for number, node in enumerate(group, 1):
            node.id, node.number = word, number
