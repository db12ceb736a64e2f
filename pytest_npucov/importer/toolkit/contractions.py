"""Finds the matmul or convolution in a scalar body, with the work that is fused into it."""

import math
from dataclasses import replace

from msgspec import structs

from pytest_npucov.graph.work import Step
from pytest_npucov.importer.toolkit.nests import Nest
from pytest_npucov.importer.toolkit.scalars import Body
from pytest_npucov.importer.toolkit.site import Effect

_MOST_FACTORS = 16


def as_contraction(nest: Nest, body: Body) -> Effect | None:
    """Return the nest as a matmul or convolution, if it sums products of two different operands."""
    if len(nest.outs) != 1:
        return None
    terms = {at: body.folded(at, nest.outs[0]) for at in body.reach(body.yielded)}
    sums = [(at, t) for at, t in terms.items() if t is not None and body.steps[at].op == "add"]
    if len(sums) != 1:
        return None
    total, term = sums[0]
    if sides := _sides(nest, body, _factors(body, term)):
        others = [at for at in body.inputs(body.yielded) if at not in (*sides, *nest.outs)]
        return _with_fused_work(nest, body, nest.contraction(*sides, others), total)
    return None


def _factors(body: Body, term: int) -> list[int]:
    factors: list[int] = []
    pending = [term]
    while pending and len(factors) < _MOST_FACTORS:
        step = body.steps[at := body.uncast(pending.pop())]
        if step.op == "mul":
            pending += step.args
        else:
            factors.append(at)
    return factors


def _sides(nest: Nest, body: Body, factors: list[int]) -> tuple[int, int] | None:
    """Return the two operands that are the matrices. The others are scales and zero points."""
    site = nest.site

    def rank(operand: int) -> tuple[int, int, int]:
        """A scale has one element for a whole block: it lacks a reduced loop, or divides it."""
        map_ = nest.map_of(operand)
        stepped = {axis for terms in map_.terms for axis, factor in terms.items() if factor}
        return len(stepped & nest.reduced), len(map_.used), -operand

    widest = {
        max(used, key=rank)
        for factor in factors
        if (used := [at for at in body.inputs([factor]) if at in nest.ins])
    }
    along = [at for at in widest if nest.map_of(at).used & nest.reduced or not nest.reduced]
    along.sort(key=rank, reverse=True)
    if len(along) < 2:
        return None
    first, second, *others = (nest.map_of(at).used for at in along)
    if not nest.reduced:
        # Dropping unit loops takes the reduction out of an outer product, but leaves its zero.
        zeroed = site.const(nest.outs[0]) == 0
        if not (zeroed and len(factors) == 2 and first - second and second - first):
            return None
    elif first == second and any(body.steps[factor].op != "input" for factor in factors):
        return None  # a fused row statistic, such as a covariance, is no matrix product
    elif others and rank(along[2])[0] == len(nest.reduced) and first == second | others[0]:
        return None  # the partial products of blocks, times the scales of both sides
    return min(along[:2]), max(along[:2])


def _with_fused_work(nest: Nest, body: Body, effect: Effect, total: int) -> Effect:
    """Give the kernel the body's other steps, such as the dequantisation of its weights.

    A step on one side alone is done once for each element of that side, and any other at each
    point of the loops. The casts and the scalar zero points that a named op has too are free.
    """
    sides = set(effect.reads[:2])
    used = {at: body.inputs([at]) for at in sorted(body.reach(body.yielded))}
    product = next((at for at in used if body.steps[at].op == "mul" and sides <= {*used[at]}), None)
    fused = [at for at in used if at not in (product, total) and _is_work(body, at)]
    if effect.work is None or product is None or not fused:
        return effect
    steps = list(body.steps)
    steps[product] = Step("gemm", steps[product].args)
    steps[total] = Step("move", (body.folded(total, nest.outs[0]) or 0,))
    runs = {
        at: math.prod(nest.sizes)
        if sides <= {*operands}
        else max((nest.site.tensor(operand).elements or 0 for operand in operands), default=1)
        for at, operands in used.items()
    }
    formula = structs.replace(body, steps=steps).formula(effect.reads, runs | {total: 0})
    return replace(effect, work=replace(effect.work, formula=formula))


def _is_work(body: Body, at: int) -> bool:
    op, args, *_ = body.steps[at]
    if op == "sub" and body.dtypes[at].startswith("i"):
        return bool(body.inputs(args[1:]))
    return op not in ("input", "const", "index", "cast")
