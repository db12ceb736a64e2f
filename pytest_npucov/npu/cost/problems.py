"""Turns the GEMMs of a kernel into the problems that the tiler takes."""

from collections.abc import Iterable
from dataclasses import replace

from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.graph.work import Gemm
from pytest_npucov.npu.cost.loads import Product
from pytest_npucov.npu.cost.tiling import Problem, divide_up

_USUAL_BITS = 32


def width_of(dtype: str | None) -> int:
    """Return the bits of an element, and the usual number for a type that does not state them."""
    return (dtype and bits_of(dtype)) or _USUAL_BITS


def problems_of(products: Iterable[Product], kind: str) -> list[Problem]:
    """Return the GEMMs of a kernel of this kind, without traffic or scalar work. The two products
    of attention become one problem, whose scores never leave the chip."""
    problems = [
        _problem(product, position)
        for product in products
        for position in range(len(product.work.gemms))
    ]
    if kind.endswith("attention") and len(problems) == 2:
        scores, mixing = problems
        if scores.gemm.batch * scores.gemm.m * scores.gemm.n * mixing.gemm.n == mixing.macs:
            passes = (scores.pass_bytes[0], scores.pass_bytes[1] + mixing.pass_bytes[1])
            problems = [replace(scores, pass_bytes=passes, value_width=mixing.gemm.n)]
    return [problem for problem in problems if problem.macs]


def _problem(product: Product, position: int) -> Problem:
    """Return one of a work's GEMMs. Input n + 1 is the right-hand operand of GEMM n."""
    work = product.work
    batch, m, n, k = gemm = work.gemms[position]
    bits, elements = [width_of(work.dtype)] * 2, [batch * m * k, batch * n * k]
    operands = [0, position + 1] if position + 1 < len(work.inputs) else []
    if operands and not position:
        first, second = (tensor.elements for tensor in work.inputs[:2])
        if first == batch * n * k != second:  # the weights come first
            operands.reverse()
    # A convolution's windows are gathered by the DMA engine, and a shared operand is stored
    # once, so a pass reads the tensor and not the matrix that it stands for.
    for side, operand in enumerate(operands):
        tensor = work.inputs[operand]
        bits[side] = width_of(tensor.dtype)
        elements[side] = min(elements[side], tensor.elements or elements[side])
    passes = [divide_up(count * width, 8) for count, width in zip(elements, bits, strict=True)]
    for side, operand in enumerate(operands if product.operand_bytes else ()):
        if (fetched := product.operand_bytes[operand]) is not None:
            passes[side] = min(passes[side], fetched)
    if len(work.gemms) == 1 and batch > 1 and elements[1] == n * k:
        gemm = Gemm(1, batch * m, n, k)
    sum_bits = width_of(work.accumulator)
    return Problem(gemm, work.dtype, (bits[0], bits[1]), sum_bits, (passes[0], passes[1]), 0)
