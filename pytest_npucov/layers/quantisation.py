"""Tells each GEMM how its weights are stored, from the kernels that dequantise them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from msgspec import Struct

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


class _Numbers(Struct, frozen=True):
    distinct: int
    """How many different numbers a buffer can hold."""
    value: float | None
    """The one number, if it is known."""


def mark_quantised_weights(kernels: Sequence[Kernel]) -> None:
    """Set the traits `quantisation` and `stored_dtype` of the GEMMs among these plain kernels.

    Weights of a whole-number or 8-bit float type are followed through copies, casts and
    arithmetic, always as the largest operand. What multiplies them is their scales, and what is
    subtracted is their zero points. With 64 x 256 weights, 64 scales are one for each channel,
    and 512 are one for each group of 32.
    """
    stored: dict[Buffer, _Stored] = {}
    after, marked = cache(_after), cache(_marked)
    for kernel in kernels:
        work, inputs = kernel.work, kernel.inputs
        reads_stored = False
        for buffer in inputs:
            if buffer.producer is None and (found := _source(buffer.role, buffer.tensor.dtype)):
                stored[buffer] = found
            if buffer in stored:
                reads_stored = True
        if not reads_stored or work.uncosted:
            continue
        if len(work.gemms) == 1:
            sides = [(stored[b].is_weight, at) for at, b in enumerate(inputs[:2]) if b in stored]
            is_weight, at = max(sides, default=(False, 0))
            if is_weight or at:
                seen = after(work, at, stored[inputs[at]], tuple(map(_numbers, inputs)))
                kernel.work = marked(work, at, seen)
        elif work.kind in _CONVERTING_KINDS:
            numbers = tuple(map(_numbers, inputs))
            sizes = [each.distinct for each in numbers]
            at = sizes.index(max(sizes))
            if inputs[at] in stored:
                seen = after(work, at, stored[inputs[at]], numbers)
                for buffer in kernel.outputs:
                    stored[buffer] = seen
        elif work.group == "memory" and inputs[0] in stored and work.kind != "scatter":
            for buffer in kernel.outputs:
                stored[buffer] = stored[inputs[0]]


@cache
def _source(role: str, dtype: str) -> _Stored | None:
    bits = bits_of(dtype) or 0
    is_weight, is_whole = role in ("weight", "constant"), dtype.startswith(("i", "ui"))
    packed = role == "weight" and is_whole and bits <= 32  # several small numbers in each word
    if (is_weight or role == "input") and bits > 1 and (bits <= 8 or packed):
        return _Stored(dtype, is_weight)
    return None


def _numbers(buffer: Buffer) -> _Numbers:
    """Return what a buffer holds, seen through the casts, copies and broadcasts that made it."""
    while (maker := buffer.producer) and maker.work.kind in _COPYING_KINDS and maker.inputs:
        buffer = maker.inputs[0]
    is_scalar = buffer.number is not None and buffer.role != "weight"
    return _Numbers(1 if is_scalar else buffer.tensor.elements or 0, buffer.number)


def _after(work: Work, at: int, before: _Stored, inputs: tuple[_Numbers, ...]) -> _Stored:
    """Return what has been done to the numbers of input `at` once the work's formula has run."""
    scales, shifted, multiplied = before.scales, before.shifted, False
    reads: list[set[int]] = []
    for step in work.formula:
        own = [{int(step.value or 0)}] if step.op == "input" else [reads[n] for n in step.args]
        reads.append(set().union(*own))
        multiplied |= step.op == "gemm"
        others = [n for n in step.args if at not in reads[n]]
        if at not in reads[-1] or len(others) != 1:
            continue
        constant = _Numbers(1, work.formula[others[0]].value)
        operands = [inputs[n] for n in reads[others[0]]] or [constant]
        if step.op in ("mul", "div"):
            scales = max(scales, *(operand.distinct for operand in operands))
        elif step.op in ("add", "sub") and not multiplied:  # after the product it is a bias
            shifted |= any(operand.value != 0 for operand in operands)
    told = work.traits.quantisation or before.told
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
