"""Classifies a loop nest by its indexing maps, its iterator types and the dataflow of its body."""

import math
from collections.abc import Hashable, Sequence

from msgspec import structs

from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, REDUCING_STEPS, Step
from pytest_npucov.importer.toolkit import gemms, shapes
from pytest_npucov.importer.toolkit.contractions import as_contraction
from pytest_npucov.importer.toolkit.effects import filled, kernel, moved, with_traits
from pytest_npucov.importer.toolkit.facts import Content
from pytest_npucov.importer.toolkit.literals import SHORT
from pytest_npucov.importer.toolkit.nests import Nest
from pytest_npucov.importer.toolkit.scalars import FOLDS, Body, evaluate
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.mlir.affine import AffineMap

# linalg has no average pool: it sums the windows, and a division follows.
POOL_VARIANTS = {"sum": "average", "reduce_max": "max", "reduce_min": "min"}
_POSITIONS = {"reduce_max": "argmax", "reduce_min": "argmin"}


def written(site: Site) -> tuple[int, ...]:
    """Return the outs of an op on memrefs, which it writes in place."""
    return () if site.results else site.ins_and_outs[1]


def classify(nest: Nest, body: Body) -> Effect:
    """Return the one kernel that runs this body at each point of the loops."""
    if found := as_contraction(nest, body):
        return found
    if nest.reduced:
        return _reduction(nest, body)
    reads = [at for at in body.inputs(body.yielded) if _holds_data(nest.site, at)]
    return _parallel(nest, body, reads)


def on_sizes(nest: Nest) -> Effect | None:
    """Work out arithmetic on a short tensor of sizes or on a loop's counter, if that is known."""
    site, (result, *others) = nest.site, nest.outputs
    ins, count = site.ins_and_outs[0], result.elements or 0
    is_short = 0 < count <= SHORT and len(nest.sizes) < 2 and not result.is_float
    if others or nest.reduced or not (is_short and site.results):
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


def _reduction(nest: Nest, body: Body) -> Effect:
    site, steps = nest.site, list(body.steps)
    roots = [body.uncast(root) for root in body.yielded]
    terms = [body.folded(root, out) for root, out in zip(roots, nest.outs, strict=False)]
    for at, term in zip(roots, terms, strict=False):
        step = body.steps[at]
        if term is not None:
            steps[at] = Step(FOLDS[step.op], (term,))
        elif not any(found is not None for found in terms) and step.op != "input":
            steps[at] = Step("reduce", step.args)
    folding = structs.replace(body, steps=steps)
    unused = set(nest.outs) - set(nest.started)
    reads = [at for at in folding.inputs(body.yielded) if at not in unused]
    window = gemms.window_of(nest.maps[0], nest.sizes, nest.reduced) if nest.ins else None
    # The data comes first, before a scale or a mean that is the same all along the reduction.
    if not window:
        reads.sort(key=lambda at: not (at in nest.ins and nest.reduced_axes(at)))
    effect = kernel(
        site if window else nest.reached(),
        "pool" if window else "reduction",
        reads,
        nest.outputs,
        formula=folding.formula(reads, math.prod(nest.sizes)),
        loops=nest.sizes,
        reduced=gemms.product(nest.sizes, nest.reduced),
        window=window,
        writes=nest.written,
    )
    fold = next((steps[at].op for at in roots if steps[at].op in REDUCING_STEPS), "")
    if window:
        traits = nest.window_traits(nest.ins[0])._replace(variant=POOL_VARIANTS.get(fold, ""))
        return with_traits(effect, traits)
    ranked = any(steps[at].op == "index" for at in body.reach(roots, subscripts=False))
    variant = _POSITIONS.get(fold, "") if ranked and len(roots) > 1 else ""
    axes = nest.reduced_axes(reads[0]) if reads and reads[0] in nest.ins else ()
    return with_traits(effect, Traits(variant=variant, axes=axes))


def _parallel(nest: Nest, body: Body, reads: list[int]) -> Effect:
    site, writes = nest.site, nest.written
    formula = body.formula(reads, math.prod(nest.sizes))
    done = {step.op for step in formula if step.runs}
    if not done and len(reads) == 1 and reads[0] in nest.operands:
        kind = _movement(nest, reads[0])
        seen = nest.reached() if kind == "broadcast" else site  # it may repeat just one row
        return moved(seen, kind, reads, nest.outputs, writes)
    if not done and formula[-1].op == "const":
        return filled(site, formula[-1].value, nest.outputs[0], writes)
    kind, dtype = "elementwise", None
    if "load" in done:
        kind = "embedding" if _looks_up_rows(body) and done <= MOVING_STEPS else "gather"
        dtype = nest.outputs[0].dtype
    elif done and done <= MOVING_STEPS and reads:
        kind = "cast"
    return kernel(
        nest.reached(),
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
    if nest.reached().tensor(source).elements != nest.site.tensor(source).elements:
        return "slice"
    return "copy" if order(read) == order(write) else "transpose"


def _looks_up_rows(body: Body) -> bool:
    """Whether whole rows of a matrix are picked by data."""
    loads = [body.steps[at] for at in body.reach(body.yielded) if body.steps[at].op == "load"]
    if len(loads) != 1 or len(loads[0].args) != 3:
        return False
    _, row, column = loads[0].args
    return bool(body.inputs([row])) and body.steps[column].op in FREE_STEPS - {"input", "const"}
