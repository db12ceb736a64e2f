"""The skeleton of a level: its arguments, products and results, and what leads to what.

Lowering splits, fuses, folds and retypes the other kernels, so two levels of one build have few
of them in common. The products stay. Their nodes here hold only what lowering leaves as it is, so
a convolution, its im2col matmul and its integer form are all the same work to the alignment.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Graph, Kernel, leaves
from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.graph.stored.nodes import INPUT, RESULT, Node, StoredWork
from pytest_npucov.graph.work import TRANSCENDENTAL_STEPS
from pytest_npucov.layers.attribution import DATA_ROLES

# Attention is two products of data with data, whether it is one op or spelt out.
_SCORES = StoredWork("attention", detail="scores")
_MIXING = StoredWork("attention", detail="mixing")
_WEIGHTED = StoredWork("matmul")


class _Past(NamedTuple):
    """The most products that data has been through, and the last node on each such way."""

    depth: int = 0
    last: tuple[Node, ...] = ()


class Skeleton:
    def __init__(self, graph: Graph, *, is_sized: bool) -> None:
        """Without `is_sized`, the size of a product is that of its weight and not its FLOPs."""
        self._is_sized = is_sized
        self.kernels = graph.kernels
        self.nodes: list[Node] = []
        self.products: dict[Node, Kernel] = {}
        """The op of each product. It may be a part of a composite."""
        self._pasts: dict[Buffer, _Past] = {}
        self._unbroadcast: dict[Buffer, int] = {}
        self._roles: dict[Kernel, tuple[str, ...]] = {}
        """What each operand of a product is to attention, if it is anything."""
        # Composites may form at one level and not at another, so only their parts count.
        parts = leaves(graph.kernels)
        for part in parts:
            self._add(part)
        for position, buffer in enumerate(graph.outputs):
            last = self.last_before([buffer])
            self.nodes.append(Node(StoredWork(RESULT), (), "", str(position), inputs=last))
        self._tell_siblings_apart(parts)

    def varies(self, buffer: Buffer) -> bool:
        """Return whether a buffer depends on an argument or on state."""
        return buffer in self._pasts

    def last_before(self, buffers: Iterable[Buffer]) -> tuple[Node, ...]:
        """Return the products, or else the arguments, that these buffers last came from."""
        return self._past(buffers).last

    def weight_size(self, buffers: Iterable[Buffer]) -> int:
        """Return the elements of the largest of these buffers that is a constant, or 0."""
        return max([self._size(b) for b in buffers if not self.varies(b)], default=0)

    def _size(self, buffer: Buffer) -> int:
        return self._unbroadcast.get(buffer, buffer.tensor.elements or 0)

    def _add(self, kernel: Kernel) -> None:
        work, inputs = kernel.work, kernel.inputs
        for buffer in inputs:
            if buffer.role in DATA_ROLES and not self.varies(buffer):
                self._add_data(buffer, kernel.entry)
        if work.kind == "attention" and len(work.gemms) == 2:
            past = self._add_attention(kernel)
        elif work.gemms or work.group == GEMM:
            past = self._add_gemm(kernel)
        else:
            past = self._past(inputs)
        if any(map(self.varies, inputs)):
            self._pasts.update(dict.fromkeys(kernel.outputs, past))
        elif inputs and work.kind in ("broadcast", "transpose", "copy"):
            self._unbroadcast.update(dict.fromkeys(kernel.outputs, self._size(inputs[0])))

    def _add_data(self, buffer: Buffer, entry: str) -> None:
        self._pasts[buffer] = _Past()
        if buffer.role == INPUT:
            self.nodes.append(Node(StoredWork(INPUT), (), "", f"{entry} {buffer.name}"))
            self._pasts[buffer] = _Past(0, (self.nodes[-1],))

    def _add_attention(self, kernel: Kernel) -> _Past:
        first, second = (gemm.flops if self._is_sized else 0 for gemm in kernel.work.gemms)
        query, key, value = (self._past(kernel.inputs[at : at + 1]) for at in range(3))
        self._roles[kernel] = "query", "key", "value"
        scores = self._add_product(kernel, _SCORES, first, [query, key])
        return self._add_product(kernel, _MIXING, second, [scores, value])

    def _add_gemm(self, kernel: Kernel) -> _Past:
        operands = [self._past([buffer]) for buffer in kernel.inputs[:2]]
        size = kernel.work.gemm_flops if self._is_sized else self.weight_size(kernel.inputs[:2])
        work = _WEIGHTED
        self._roles[kernel] = ()
        if any(node.work is _SCORES for operand in operands for node in operand.last):
            work, self._roles[kernel] = _MIXING, ("value", "value")
        elif all(operand.depth for operand in operands):
            work, self._roles[kernel] = _SCORES, ("query", "key")
        return self._add_product(kernel, work, size, operands)

    def _add_product(
        self, kernel: Kernel, work: StoredWork, size: int, operands: Sequence[_Past]
    ) -> _Past:
        inputs = tuple(node for operand in operands for node in operand.last)
        node = Node(work, (size,), "", inputs=inputs)
        self.nodes.append(node)
        self.products[node] = kernel
        return _Past(max([operand.depth for operand in operands], default=0) + 1, (node,))

    def _past(self, buffers: Iterable[Buffer]) -> _Past:
        """Only the longest ways count. Otherwise a residual sum would lead to every layer."""
        pasts = [self._pasts[buffer] for buffer in buffers if buffer in self._pasts]
        if len(pasts) == 1:
            return pasts[0]
        depth = max([past.depth for past in pasts], default=0)
        last = [node for past in pasts if past.depth == depth for node in past.last]
        return _Past(depth, tuple(dict.fromkeys(last)))

    def _tell_siblings_apart(self, parts: Sequence[Kernel]) -> None:
        """Note in each product with a weight what becomes of its result before the next one.

        A query and a key differ only in which operand they are, and the halves of a gated MLP
        only in the activation. Their order says nothing, since compilers change it.
        """
        uses: dict[Buffer, set[str]] = {}
        details: dict[Kernel, str] = {}
        for part in reversed(parts):
            after = {use for buffer in part.outputs for use in uses.get(buffer, ())}
            if part in self._roles:
                details[part] = " ".join(sorted(after))
                for buffer, role in zip(part.inputs, self._roles[part], strict=False):
                    uses.setdefault(buffer, set()).add(role)
                continue
            if any(step.op in TRANSCENDENTAL_STEPS for step in part.work.formula):
                after.add("activation")
            for buffer in part.inputs:
                uses.setdefault(buffer, set()).update(after)
        for node, part in self.products.items():
            if node.work is _WEIGHTED:
                node.work = StoredWork(_WEIGHTED.kind, detail=details[part])
