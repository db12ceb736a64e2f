"""Tells each GEMM how its weights are stored, from the kernels that dequantise them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.graph.tensor import Quantisation, bits_of
from pytest_npucov.graph.work import Work

_COPYING_KINDS = ("cast", "copy", "broadcast", "transpose")
_CONVERTING_KINDS = ("elementwise", "dequantize")


class _Stored(NamedTuple):
    """What has been done to stored numbers on their way to a buffer."""

    dtype: str
    is_weight: bool
    """If not, they are an input, as weights are in a function that is tested alone."""
    scales: int = 0
    """How many scales they have been multiplied by; 0 before they are scaled."""
    shifted: bool = False
    """A zero point that is not known to be zero has been subtracted."""
    told: Quantisation | None = None
    """What a dequantising op has said itself."""


def mark_quantised_weights(kernels: Sequence[Kernel]) -> None:
    """Set the traits `quantisation` and `stored_dtype` of the GEMMs among these plain kernels.

    Weights of a whole-number or 8-bit float type are followed through copies, casts and
    arithmetic, always as the largest operand. What multiplies them is their scales, and what is
    subtracted is their zero points. With 64 x 256 weights, 64 scales are one for each channel,
    and 512 are one for each group of 32.
    """
    stored: dict[Buffer, _Stored] = {}
    marked = cache(_marked)
    for kernel in kernels:
        for buffer in kernel.inputs:
            if buffer.producer is None and (found := _source(buffer.role, buffer.tensor.dtype)):
                stored[buffer] = found
        work = kernel.work
        if stored.keys().isdisjoint(kernel.inputs) or work.uncosted:
            continue
        if len(work.gemms) == 1:
            sides = [at for at, buffer in enumerate(kernel.inputs[:2]) if buffer in stored]
            at = max(sides, key=lambda at: (stored[kernel.inputs[at]].is_weight, at), default=0)
            if sides and (at or stored[kernel.inputs[at]].is_weight):
                kernel.work = marked(work, at, _after(kernel, at, stored[kernel.inputs[at]]))
        elif work.group == "memory" or work.kind in _CONVERTING_KINDS:
            at = max(range(len(kernel.inputs)), key=lambda at: _count(kernel.inputs[at]))
            if kernel.inputs[at] in stored and work.kind not in ("gather", "scatter"):
                made = _after(kernel, at, stored[kernel.inputs[at]])
                stored.update(dict.fromkeys(kernel.outputs, made))


@cache
def _source(role: str, dtype: str) -> _Stored | None:
    bits = bits_of(dtype) or 0
    is_weight, is_whole = role in ("weight", "constant"), dtype.startswith(("i", "ui"))
    packed = role == "weight" and is_whole and bits <= 32  # several small numbers in each word
    if (is_weight or role == "input") and bits > 1 and (bits <= 8 or packed):
        return _Stored(dtype, is_weight)
    return None


def _copies(buffer: Buffer) -> list[Buffer]:
    """Return a buffer and those that it is a cast, a copy or a broadcast of."""
    found = [buffer]
    while (maker := found[-1].producer) and maker.work.kind in _COPYING_KINDS and maker.inputs:
        found.append(maker.inputs[0])
    return found


def _count(buffer: Buffer) -> int:
    """Return how many different numbers a buffer can hold."""
    return min(1 if b.number is not None else b.tensor.elements or 0 for b in _copies(buffer))


def _after(kernel: Kernel, at: int, before: _Stored) -> _Stored:
    """Return what has been done to the numbers of an input once the kernel's formula has run."""
    formula, scales, shifted = kernel.work.formula, before.scales, before.shifted
    reads: list[set[int]] = []
    multiplied = False
    for step in formula:
        own = [{int(step.value or 0)}] if step.op == "input" else [reads[n] for n in step.args]
        reads.append(set().union(*own))
        multiplied |= step.op == "gemm"
        others = [n for n in step.args if at not in reads[n]]
        if at not in reads[-1] or len(others) != 1:
            continue
        buffers = [kernel.inputs[n] for n in reads[others[0]]]
        if step.op in ("mul", "div"):
            scales = max(scales, 1, *map(_count, buffers))
        elif step.op in ("add", "sub") and not multiplied:  # after the product it is a bias
            shifted |= any(
                n != 0
                for n in [_copies(b)[-1].number for b in buffers] or [formula[others[0]].value]
            )
    told = kernel.work.traits.quantisation or before.told
    return before._replace(scales=scales, shifted=shifted, told=told)


def _marked(work: Work, at: int, stored: _Stored) -> Work:
    """Return the work of a GEMM whose input `at` is these stored numbers."""
    quantisation, elements = stored.told, work.inputs[at].elements or 0
    if stored.scales and not quantisation:
        if stored.scales == 1:
            quantisation = Quantisation("per-tensor", None, not stored.shifted)
        elif stored.scales * work.gemms[0].k <= elements:
            quantisation = Quantisation("per-channel", None, not stored.shifted)
        else:
            quantisation = Quantisation("per-group", elements // stored.scales, not stored.shifted)
    dtype = "" if stored.dtype == work.inputs[at].dtype else stored.dtype
    traits = work.traits._replace(quantisation=quantisation, stored_dtype=dtype)
    return work if traits == work.traits else replace(work, traits=traits)
