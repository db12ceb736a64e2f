"""Sums of products that are written as an equation, such as `bij,bjk->bik`."""

import math
from collections.abc import Sequence

from pytest_npucov.graph.work import Gemm
from pytest_npucov.importer.toolkit import computing, effects, gemms
from pytest_npucov.importer.toolkit.facts import Unknown, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Site

_UNNAMED = 0x100  # where the letters for the axes behind `...` start


def einsum(site: Site, equation: object, reads: Sequence[int]) -> Effect:
    """Return the effect of contracting the operands from left to right, as PyTorch does."""
    if not isinstance(equation, str):
        raise Unknown("its equation is not a constant")
    shapes = [static(tensor.shape) for at in reads for tensor in site.items(at)]
    terms, output = _spelt_out(equation.replace(" ", ""), [len(shape) for shape in shapes])
    operands = [dict(zip(*pair, strict=True)) for pair in zip(terms, shapes, strict=True)]
    # An axis of size 1 is broadcast, so the operand does not depend on it.
    sizes = {x: n for operand in operands for x, n in operand.items() if n != 1}
    result = refined(site.result, [sizes.get(letter, 1) for letter in output])
    products, held = [], operands[0]
    for at, operand in enumerate(operands[1:], 1):
        needed = set(output).union(*operands[at + 1 :])
        if gemm := _product(held, operand, needed):
            products.append(gemm)
        both = {x: max(held.get(x, 0), operand.get(x, 0)) for x in (*held, *operand)}
        held = {letter: size for letter, size in both.items() if letter in needed}
    if products:
        return gemms.with_more(gemms.matmul(site, reads, products[0], [result]), products[1:])
    if len(terms) > 1:
        return computing.listed(site, "elementwise", "mul", reads, result)
    if result.elements != math.prod(shapes[0]):
        return computing.listed(site, "reduction", "sum", reads, result)
    return effects.moved(site, "transpose", reads, [result])


def _spelt_out(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """Return the subscripts of the operands and of the result, with a letter for every axis."""
    left, arrow, output = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise Unknown("its equation does not fit its operands")
    counts = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    dots = "".join(chr(_UNNAMED + n) for n in range(max(counts)))
    terms = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, counts, strict=True)]
    once = "".join(sorted(x for x in set(left) if x.isalpha() and left.count(x) == 1))
    return terms, output.replace("...", dots) if arrow else dots + once


def _product(left: dict[str, int], right: dict[str, int], needed: set[str]) -> Gemm | None:
    """Return the GEMM of two operands, or None if no axis is summed over both."""
    first, second = ({x: n for x, n in side.items() if n != 1} for side in (left, right))
    summed = (first.keys() & second.keys()) - needed
    if not summed:
        return None
    return Gemm(
        batch=math.prod(n for x, n in first.items() if x in needed and x in second),
        m=math.prod(n for x, n in first.items() if x in needed and x not in second),
        n=math.prod(n for x, n in second.items() if x in needed and x not in first),
        k=math.prod(first[x] for x in summed),
    )
