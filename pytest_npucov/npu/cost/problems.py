"""Turns the GEMMs of a kernel into the problems that the tiler takes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.graph.work import Gemm, Work
from pytest_npucov.npu.cost.loads import Product
from pytest_npucov.npu.cost.tiling import Problem, divide_up
from pytest_npucov.npu.target.hardware import BLOCK, Matrix, by_name, exact, label_in
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.npu.target.sizes import along

_USUAL_BITS = 32


def width_of(dtype: str | None) -> int:
    """Return the bits of an element, and the usual number for a type that does not state them."""
    return (dtype and bits_of(dtype)) or _USUAL_BITS


def efficiency_of(work: Work, target: Target, *, dynamic: bool = False) -> Fraction:
    label = label_in(target.efficiency, work, dynamic=dynamic)
    return exact(target.efficiency[label]) if label else Fraction(1)


def padding_of(work: Work, matrix: Matrix) -> Fraction | None:
    """Return by how much whole patches outgrow the image of a result; None if it is no image."""
    layout = work.traits.layout
    sizes = along(work.outputs[0], layout, "hw") if work.outputs and layout else [None]
    if not all(sizes):
        return None
    image = math.prod(size or 1 for size in sizes)
    patch = matrix.patch if sizes[0] != 1 or work.kind == "pool" else (1, math.prod(matrix.patch))
    return Fraction(math.prod(map(round_up, sizes, patch)), image)


def problems_of(whole: Work, products: Sequence[Product], target: Target) -> list[Problem]:
    """Return the GEMMs of a kernel, without its traffic or scalar work. The two products of
    attention become one problem, whose scores never leave the chip."""
    dynamic = any(product.is_dynamic for product in products)
    efficiency = efficiency_of(whole, target, dynamic=dynamic)
    problems = [
        _on_its_path(replace(problem, efficiency=efficiency), product.work, target.matrix)
        for product in products
        for problem in (_problem(product, n) for n in range(len(product.work.gemms)))
        if problem.macs
    ]
    if label := label_in(target.vector.per_element, whole, dynamic=dynamic):
        each = exact(target.vector.per_element[label]) / efficiency
        for index, problem in enumerate(problems):
            cycles = math.ceil(problem.macs * each) + problem.gemm.n * target.passes.column_cycles
            problems[index] = replace(problem, least_cycles=cycles, is_systolic=False)
    if whole.kind.endswith("attention") and len(problems) == 2:
        scores, mixing = problems
        if scores.gemm.batch * scores.gemm.m * scores.gemm.n * mixing.gemm.n == mixing.macs:
            passes = (scores.pass_bytes[0], scores.pass_bytes[1] + mixing.pass_bytes[1])
            least = scores.least_cycles + mixing.least_cycles
            width = mixing.gemm.n
            return [replace(scores, pass_bytes=passes, value_width=width, least_cycles=least)]
    return problems


def _on_its_path(problem: Problem, work: Work, matrix: Matrix) -> Problem:
    """Return the problem as it is run: in blocks, depthwise or as a matrix times a vector."""
    batch, m, n, k = problem.gemm
    rate = exact(by_name(matrix.rate, problem.dtype))
    taps = _taps(work)
    is_depthwise = bool(work.window) and k == taps and batch > 1
    if is_depthwise and matrix.depthwise_rows:
        # Each channel has its own column, so no input is read twice.
        batch, n, rows = 1, batch * n, matrix.depthwise_rows
        depth = round_up(k, rows * _per_step(matrix, rate)) * Fraction(matrix.rows, rows)
        problem = replace(problem, gemm=Gemm(1, m, n, k), pass_bytes=(0, problem.pass_bytes[1]))
        if matrix.dataflow != BLOCK:
            slower = Fraction(divide_up(k, matrix.rows), divide_up(k, min(rows, matrix.rows)))
            return replace(problem, efficiency=problem.efficiency * slower)
    else:
        depth = Fraction(_block_depth(k, taps, matrix.rows, _per_step(matrix, rate)))
    rate *= problem.efficiency
    least, is_systolic = 0, matrix.dataflow != BLOCK
    if not is_systolic:
        padding = padding_of(work, matrix)
        positions = m * padding if padding else round_up(m, math.prod(matrix.patch))
        macs = batch * positions * round_up(n, matrix.cols) * depth
        least = math.ceil(macs / rate / matrix.macs_per_cycle)
    if matrix.matvec_macs_per_cycle and not is_depthwise:
        # No product takes in its matrix faster than a product with one vector does.
        one_row = divide_up(batch * n * k, rate * exact(matrix.matvec_macs_per_cycle))
        least, is_systolic = (one_row, False) if m == 1 else (max(least, one_row), is_systolic)
    return replace(problem, least_cycles=least, is_systolic=is_systolic)


def _taps(work: Work) -> int:
    """Return how many taps are part of k. Those of a transposed convolution are part of n."""
    return max(math.prod(work.window.taps), 1) if work.window and not is_transposed(work) else 1


def is_transposed(work: Work) -> bool:
    return "transposed" in (work.traits.variant, work.kind.removesuffix("_conv"))


def _per_step(matrix: Matrix, rate: Fraction) -> int:
    """Return how many products one cell adds up before a block array can move on."""
    return max(math.floor(matrix.step_cycles * rate), 1)


def _block_depth(k: int, taps: int, rows: int, per_step: int) -> int:
    """Return k as a block array pads it. One step takes more channels of one tap, or the same
    channels of several taps, whichever wastes less.

    With 8 rows and 4 products a step, a 3x3 window on 3 channels takes 8 x 12 and not 32 x 9.
    """
    channels = divide_up(k, taps)
    deep = round_up(channels, rows * per_step) * taps
    return min(deep, round_up(channels, rows) * round_up(taps, per_step))


def round_up(size: int | None, step: int) -> int:
    return -(-(size or 0) // step) * step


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
