"""Classifies a loop nest by its indexing maps, its iterator types and the dataflow of its body."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, Step
from pytest_npucov.importer.toolkit import gemms, shapes
from pytest_npucov.importer.toolkit.effects import filled, kernel, moved
from pytest_npucov.importer.toolkit.facts import Content
from pytest_npucov.importer.toolkit.literals import SHORT
from pytest_npucov.importer.toolkit.scalars import Body, evaluate
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.mlir.affine import AffineMap
from pytest_npucov.support.speed import cached_property

_FOLDS = {"add": "sum", "mul": "prod", "max": "reduce_max", "min": "reduce_min", "logic": "any"}


@dataclass(frozen=True)
class Nest:
    """The loops of a structured op. `maps` has one for each of its ins, then of its outs."""

    site: Site
    maps: Sequence[AffineMap]
    reduced: frozenset[int]

    @classmethod
    def of(cls, site: Site, maps: Sequence[AffineMap], reduced: frozenset[int]) -> "Nest":
        """Return the nest. A size that one operand leaves open is taken from another operand."""
        nest = cls(site, maps, reduced)
        if all(site.tensor(at).elements is not None for at in site.tensors):
            return nest
        shapes = {
            at: [None if axis is None else nest.sizes[axis] for axis in map_.plain]
            for at, map_ in zip(nest.operands, maps, strict=True)
        }
        return cls(site.knowing(shapes), maps, reduced)

    @cached_property
    def operands(self) -> tuple[int, ...]:
        ins, outs = self.site.ins_and_outs
        return *ins, *outs

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return gemms.loop_sizes(self.site, self.operands, self.maps)

    @cached_property
    def outputs(self) -> list[Tensor]:
        return [self.site.tensor(at) for at in self.site.ins_and_outs[1]]

    def map_of(self, operand: int) -> AffineMap:
        return self.maps[self.operands.index(operand)]

    def contraction(self, left: int, right: int, others: Sequence[int] = ()) -> Effect:
        reads = [left, right, *others, *started(self.site)]
        sides = self.map_of(left), self.map_of(right)
        return gemms.contraction(
            self.site,
            reads,
            sides,
            self.sizes,
            self.reduced,
            self.outputs,
            scaled=any(at in self.site.tensors for at in others),
            writes=written(self.site),
        )


def started(site: Site) -> list[int]:
    """Return the outs that hold data to build on, such as a bias, and no mere starting value."""
    return [at for at in site.ins_and_outs[1] if isinstance(site.const(at), tuple | None)]


def written(site: Site) -> tuple[int, ...]:
    """The outs of an op on memrefs, which it writes in place."""
    return () if site.results else site.ins_and_outs[1]


def classify(nest: Nest, body: Body) -> Effect:
    site = nest.site
    outs = site.ins_and_outs[1]
    folds = [_folded(body, root, out) for root, out in zip(body.yielded, outs, strict=False)]
    if folds[0] is not None and len(outs) == 1 and (found := _contraction(nest, body, folds[0])):
        return found
    if nest.reduced:
        return _reduction(nest, body, folds)
    reads = [at for at in body.inputs(body.yielded) if _holds_data(site, at)]
    return _on_sizes(nest) or _parallel(nest, body, reads)


def _on_sizes(nest: Nest) -> Effect | None:
    """Work out arithmetic on a short tensor of sizes or on a loop's counter, if that is known."""
    site, (result, *others) = nest.site, nest.outputs
    ins, count = site.ins_and_outs[0], result.elements or 0
    is_short = 0 < count <= SHORT and len(nest.sizes) < 2 and not result.is_float
    if others or not (is_short and site.results and site.op.name == "linalg.generic"):
        return None
    if any(None in map_.plain and map_.used for map_ in nest.maps):
        return None
    columns: list[Sequence[Hashable]] = [shapes.contents(site, at) or [None] for at in ins]
    numbers = [
        evaluate(site, [column[n % len(column)] for column in columns]) for n in range(count)
    ]
    return None if None in numbers else shapes.holding(result, numbers)


def _holds_data(site: Site, operand: int) -> bool:
    return site.const(operand) is not Content.UNWRITTEN


def _folded(body: Body, root: int, out: int) -> int | None:
    """Return the step that `root` accumulates into `out`: the product in `out + a * b`."""
    step = body.steps[body.uncast(root)]
    if step.op not in _FOLDS or len(step.args) != 2:
        return None
    running = [body.steps[body.uncast(arg)] == Step("input", value=out) for arg in step.args]
    return step.args[running.index(False)] if running.count(True) == 1 else None


def _contraction(nest: Nest, body: Body, term: int) -> Effect | None:
    """Return the nest as a matmul or convolution, if it sums products of two different operands."""
    site = nest.site
    if body.steps[body.uncast(body.yielded[0])].op != "add":
        return None
    factors: list[int] = []
    pending = [term]
    while pending and len(factors) < 16:
        step = body.steps[at := body.uncast(pending.pop())]
        if step.op == "mul":
            pending += step.args
        else:
            factors.append(at)

    def reach(operand: int) -> int:
        return len(nest.map_of(operand).used)

    ins = site.ins_and_outs[0]
    widest = {
        max(used, key=reach)
        for factor in factors
        if (used := [at for at in body.inputs([factor]) if at in ins])
    }
    along = [at for at in widest if nest.map_of(at).used & nest.reduced or not nest.reduced]
    if len(along) < 2:
        return None
    left, right = sorted(sorted(along, key=lambda at: (-reach(at), at))[:2])
    first, second = nest.map_of(left).used, nest.map_of(right).used
    if not nest.reduced:
        # Dropping unit loops takes the reduction out of an outer product, but leaves its zero.
        zeroed = site.const(site.ins_and_outs[1][0]) == 0
        if not (zeroed and len(factors) == 2 and first - second and second - first):
            return None
    elif first == second and any(body.steps[factor].op != "input" for factor in factors):
        return None  # a fused row statistic, such as a covariance, is no matrix product
    others = [at for at in body.inputs([term]) if at not in (left, right)]
    return nest.contraction(left, right, others)


def _reduction(nest: Nest, body: Body, folds: Sequence[int | None]) -> Effect:
    site = nest.site
    ins, outs = site.ins_and_outs
    for root, term in zip(body.yielded, folds, strict=False):
        at = body.uncast(root)
        step = body.steps[at]
        if term is not None:
            body.steps[at] = Step(_FOLDS[step.op], (term,))
        elif not any(found is not None for found in folds) and step.op != "input":
            body.steps[at] = Step("reduce", step.args)
    unused = set(outs) - set(started(site))
    reads = [at for at in body.inputs(body.yielded) if at not in unused]
    window = gemms.window_of(nest.maps[0], nest.sizes, nest.reduced) if ins else None
    return kernel(
        site,
        "pool" if window else "reduction",
        reads,
        nest.outputs,
        formula=body.formula(reads, math.prod(nest.sizes)),
        loops=nest.sizes,
        reduced=gemms.product(nest.sizes, nest.reduced),
        window=window,
        writes=written(site),
    )


def _parallel(nest: Nest, body: Body, reads: list[int]) -> Effect:
    site, writes = nest.site, written(nest.site)
    formula = body.formula(reads, math.prod(nest.sizes))
    done = {step.op for step in formula if step.runs}
    if not done and len(reads) == 1 and reads[0] in nest.operands:
        return moved(site, _movement(nest, reads[0]), reads, nest.outputs, writes)
    if not done and formula[-1].op == "const":
        return filled(site, formula[-1].value, nest.outputs[0], writes)
    kind, dtype = "elementwise", None
    if "load" in done:
        kind = "embedding" if _looks_up_rows(site, body) and done <= MOVING_STEPS else "gather"
        dtype = nest.outputs[0].dtype
    elif done and done <= MOVING_STEPS and reads:
        kind = "cast"
    return kernel(
        site,
        kind,
        reads,
        nest.outputs,
        formula=formula,
        loops=nest.sizes,
        dtype=dtype,
        writes=writes,
    )


def _movement(nest: Nest, source: int) -> str:
    """Return the kind of a nest that only copies elements. Loops of size 1 move nothing."""

    def order(map_: AffineMap) -> list[int]:
        return [axis for terms in map_.terms for axis in terms if nest.sizes[axis] != 1]

    read, write = nest.map_of(source), nest.maps[-1]
    subscripts = zip(read.terms, read.plain, strict=True)
    if any(terms and axis is None for terms, axis in subscripts):
        return "gather"
    if len(order(read)) < len(order(write)):
        return "broadcast"
    return "copy" if order(read) == order(write) else "transpose"


def _looks_up_rows(site: Site, body: Body) -> bool:
    """Whether whole rows of a matrix are picked by data."""
    loads = [step for step in body.steps if step.op == "load"]
    if len(loads) != 1 or len(loads[0].args) != 3:
        return False
    _, row, column = loads[0].args
    return bool(body.inputs([row])) and body.steps[column].op in FREE_STEPS - {"input", "const"}
