"""arith, math, index and affine: arithmetic on sizes, or on whole tensors."""

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.toolkit import computing, effects
from pytest_npucov.importer.toolkit.facts import Facts, refined
from pytest_npucov.importer.toolkit.scalars import calculate_op, predicate_of, step_of
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.mlir.affine import AffineMap


def _arithmetic(site: Site) -> Effect:
    step = step_of(site.op.name) or "simple"
    if not site.tensors:
        return _fold(site)
    result = site.results[0] or site.tensor(site.tensors[0])
    if step in ("cast", "bitcast"):
        return effects.moved(site, "cast", site.tensors, [refined(result, site.tensor(0).shape)])
    letters = ", ".join("abc"[: len(site.operands)])
    text = "a * b + c" if step == "fma" else f"{step}({letters})"
    if step == "cmp" and len(site.operands) == 2:
        text = computing.comparison(predicate_of(site.op)[-2:])
    outputs = [Tensor(refined(result, site.tensor(0).shape).shape, "i1")] if step == "cmp" else None
    return computing.computed(site, "elementwise", text, outputs=outputs)


def _fold(site: Site) -> Effect:
    if len(site.results) != 1:
        return effects.free(site)
    return effects.scalar(calculate_op(site.op, [facts.const for facts in site.operands]))


def _affine(site: Site) -> Effect:
    written = [site.attribute("map"), *site.op.form.items]
    map_ = next((item for item in written if isinstance(item, AffineMap)), None)
    values = [facts.const for facts in site.operands if isinstance(facts.const, int)]
    results = map_.evaluate(values) if map_ and len(values) == len(site.operands) else None
    choose = min if site.op.name == "affine.min" else max
    return Effect((Facts(None, choose(results) if results else None),))


def rule_for(name: str) -> Rule | None:
    if name in ("affine.apply", "affine.min", "affine.max"):
        return _affine
    return _arithmetic if step_of(name) else None
