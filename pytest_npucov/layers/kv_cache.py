"""Finds a language model's KV cache among the arguments and the state of one call."""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.layers.attribution import DATA_ROLES

_JOINING_KINDS = ("concat", "insert", "scatter")
_CONVERTING_KINDS = ("elementwise", "dequantize", "quantize")
_INDEX_DTYPES = ("i1", "i32", "i64", "ui32", "ui64", "index")


class KvCache(NamedTuple):
    buffers: frozenset[Buffer]
    is_extended: bool
    """The call adds to it, or attends to new keys beside it and leaves the adding to its caller."""

    @property
    def bytes(self) -> int | None:
        """Return its size, or None if none was found or a size is dynamic."""
        sizes = [buffer.tensor.bytes for buffer in self.buffers]
        return None if not sizes or None in sizes else sum(filter(None, sizes))


class _Carried(NamedTuple):
    """The arguments and state whose content a buffer holds."""

    sources: frozenset[Buffer]
    extended: frozenset[Buffer] = frozenset()
    """Those that were joined with something that a GEMM of this call made."""


def find_kv_cache(kernels: Sequence[Kernel]) -> KvCache:
    """Return the cache of one call, given its kernels without composites.

    An argument or a state is followed through copies, conversions and joins. It is part of the
    cache if it reaches a GEMM whose other operand comes from an earlier GEMM, as keys and values
    meet a query or its scores. A mask, a rotary table or a recurrent state does not: each is
    combined with a GEMM's result first, or is multiplied by weights. Once some are found, so are
    those that the call extends and passes on without reading them.
    """
    carried: dict[Buffer, _Carried] = {}
    varying: set[Buffer] = set()
    fresh: set[Buffer] = set()
    attended: set[Buffer] = set()
    extended: set[Buffer] = set()
    attends_to_new = False
    for kernel in kernels:
        work, inputs = kernel.work, kernel.inputs
        for buffer in inputs:
            if buffer.role in DATA_ROLES and buffer not in varying:
                varying.add(buffer)
                if buffer.tensor.dtype not in _INDEX_DTYPES:
                    carried[buffer] = _Carried(frozenset([buffer]))
        if varying.isdisjoint(inputs):
            continue
        varying.update(kernel.outputs)
        is_fresh = not fresh.isdisjoint(inputs)
        if work.gemms:
            operands = inputs[: len(work.gemms) + 1]
            if varying.issuperset(operands) and not fresh.isdisjoint(operands):
                attended.update(*(carried[b].sources for b in operands if b in carried))
                attends_to_new |= fresh.issuperset(operands)
            fresh.update(kernel.outputs)
            continue
        if not carried.keys().isdisjoint(inputs) and (held := _after(kernel, carried, fresh)):
            carried.update(dict.fromkeys(kernel.outputs, held))
            extended |= held.extended
        elif is_fresh:
            fresh.update(kernel.outputs)
    is_extended = not extended.isdisjoint(attended) or (attends_to_new and bool(attended))
    alike = {buffer.tensor for buffer in attended}
    passed_on = {buffer for buffer in extended if buffer.tensor in alike}
    return KvCache(frozenset(attended | passed_on), is_extended)


def _after(kernel: Kernel, carried: dict[Buffer, _Carried], fresh: set[Buffer]) -> _Carried | None:
    """Return what a kernel's results hold of the arguments and state, if they still hold any."""
    work, held = kernel.work, [carried[b] for b in kernel.inputs if b in carried]
    sources = frozenset[Buffer]().union(*(each.sources for each in held))
    extended = frozenset[Buffer]().union(*(each.extended for each in held))
    if not fresh.isdisjoint(kernel.inputs):
        # `where(mask, new, cache)` is how some exporters write into a cache of fixed length.
        joins = work.kind in _JOINING_KINDS or (work.kind, work.detail) == ("elementwise", "select")
        return _Carried(sources, sources) if joins else None
    is_kept = work.group == "memory" or work.kind in (*_CONVERTING_KINDS, "embedding")
    return _Carried(sources, extended) if is_kept else None
