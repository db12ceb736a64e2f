"""arith, math, index and affine: arithmetic on sizes, or on whole tensors."""

from pytest_npucov.kernels import effects
from pytest_npucov.kernels.facts import Facts
from pytest_npucov.kernels.folding import fold
from pytest_npucov.kernels.scalars import step_of
from pytest_npucov.kernels.site import Effect, Rule, Site
from pytest_npucov.kernels.work import Tensor
from pytest_npucov.mlir.affine import AffineMap

# Where one step covers several operations on whole numbers.
_EXACT = {
    "andi": "and",
    "ori": "or",
    "xori": "xor",
    "shli": "shl",
    "shrsi": "shr",
    "shrui": "shr",
    "ceildivsi": "ceildiv",
    "ceildivui": "ceildiv",
    "floordivsi": "floordiv",
}
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def _arithmetic(site: Site) -> Effect:
    step = step_of(site.op.name) or "simple"
    if not site.tensors:
        return _fold(site, step)
    result = site.results[0] or site.tensor(site.tensors[0])
    if step in ("cast", "bitcast"):
        return effects.moved(site, "cast", site.tensors, [result])
    letters = ", ".join("abc"[: len(site.operands)])
    text = "a * b + c" if step == "fma" else f"{step}({letters})"
    outputs = [Tensor(result.shape, "i1")] if step == "cmp" else None
    return effects.computed(site, "elementwise", text, outputs=outputs)


def _fold(site: Site, step: str) -> Effect:
    name = site.op.name.partition(".")[2]
    if len(site.results) != 1 or name.endswith("f") or "fp" in name:
        return effects.free(site)
    operation = _EXACT.get(name, step)
    if name == "cmpi":
        predicate = site.attribute("predicate")
        written = _PREDICATES[predicate] if isinstance(predicate, int) else site.op.form.items[0]
        operation = str(written)[-2:]
    value = fold(operation, [facts.const for facts in site.operands])
    if name == "trunci" and isinstance(value, int) and not 0 <= value < 1 << 31:
        value = None
    return effects.scalar(value)


def _affine(site: Site) -> Effect:
    written = [site.attribute("map"), *site.op.form.items]
    map_ = next((item for item in written if isinstance(item, AffineMap)), None)
    values = [facts.const for facts in site.operands if isinstance(facts.const, int)]
    results = map_.evaluate(values) if map_ and len(values) == len(site.operands) else None
    choose = min if site.op.name == "affine.min" else max
    return Effect((Facts(None, choose(results) if results else None),))


def rule_for(name: str) -> Rule | None:
    return _arithmetic if step_of(name) and not name.startswith("tosa.") else None


RULES: dict[str, Rule] = dict.fromkeys(["affine.apply", "affine.min", "affine.max"], _affine)
