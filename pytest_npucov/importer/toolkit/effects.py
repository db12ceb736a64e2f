"""The building blocks of rules: kernels, views and data movement."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from pytest_npucov.graph.formula import spell_steps
from pytest_npucov.graph.tensor import Tensor, bits_of
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import PREDICATES, Gemm, Step, Window, Work
from pytest_npucov.importer.toolkit.facts import (
    DYNAMIC,
    Content,
    Facts,
    Shape,
    Unknown,
    refined,
    reshaped,
)
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site


def free(site: Site) -> Effect:
    """Return the effect of an op that does no work on tensors."""
    return Effect(tuple(Facts(tensor) for tensor in site.results))


def scalar(value: Hashable) -> Effect:
    return Effect((Facts(None, value),))


def view(site: Site, result: Tensor | None = None, source: int = 0) -> Effect:
    """Return the effect of an op whose result is an operand's data under another type."""
    facts = site.operands[source] if source < len(site.operands) else Facts()
    tensor = result or site.results[0] or facts.tensor
    return Effect((Facts(tensor and reshaped(tensor, facts.tensor), facts.const),), views=(source,))


def same(site: Site) -> Effect:
    """Return the effect of an op that passes its first operands on, with their known sizes."""
    count = len(site.results)
    sources = (site.tensors if len(site.tensors) >= count else range(len(site.operands)))[:count]
    results = []
    for declared, at in zip(site.results, sources, strict=False):
        tensor, const = site.operands[at]
        both = declared and tensor and reshaped(refined(declared, tensor.shape), tensor)
        results.append(Facts(both or declared or tensor, const))
    return Effect(tuple(results), views=tuple(sources))


def kernel(
    site: Site,
    kind: str,
    reads: Sequence[int],
    outputs: Sequence[Tensor] | None = None,
    *,
    formula: tuple[Step, ...] = (),
    gemms: Sequence[Gemm] = (),
    window: Window | None = None,
    loops: Sequence[int | None] | None = None,
    reduced: int = 1,
    dtype: str | None = None,
    writes: Sequence[int] = (),
) -> Effect:
    """Return the effect of one work. `outputs` are the declared results unless they are given."""
    inputs = tuple(tensor for at in reads for tensor in site.items(at))
    made = tuple(filter(None, site.results) if outputs is None else outputs)
    accumulates = gemms or kind in ("reduction", "pool", "scan")
    if loops is None:
        widest = inputs if kind == "reduction" else made
        loops = gemms[0] if gemms else (widest[0].shape if widest else None) or ()
    work = Work(
        kind,
        inputs,
        made,
        dtype or (inputs[0].dtype if gemms and inputs else _data_type(inputs, made)),
        accumulator=made[0].dtype if accumulates and made else None,
        loops=tuple(loops),
        reduced=reduced,
        gemms=tuple(gemms),
        window=window,
        formula=formula,
        detail=_detail(kind, formula, made),
        uncosted=_why_unsized([*inputs, *made]),
    )
    return _effect(site, work, reads, outputs is not None, writes)


def _effect(
    site: Site, work: Work, reads: Sequence[int], is_given: bool, writes: Sequence[int]
) -> Effect:
    """Return an effect whose results are the work's outputs. Others keep their declared types."""
    supply = iter(work.outputs)
    results = [Facts(next(supply, old) if old or is_given else None) for old in site.results]
    read = tuple(at for at in reads if site.items(at))
    return Effect(tuple(results), work, read, writes=tuple(writes))


def with_traits(effect: Effect, traits: Traits) -> Effect:
    """Return the effect with these traits added to those that its work has."""
    if effect.work is None:
        return effect
    given = {name: value for name, value in traits._asdict().items() if value not in ("", (), None)}
    return replace(effect, work=replace(effect.work, traits=effect.work.traits._replace(**given)))


def uncosted(site: Site, reason: str, kind: str = "unknown") -> Effect:
    """Return the effect of work whose cost cannot be told."""
    inputs = tuple(tensor for at in site.tensors for tensor in site.items(at))
    # Some ops in destination-passing style print no result types, only those of their outs.
    outs = (site.operands[at].tensor for at in site.mentioned(site.attribute("outs")))
    results = [declared or next(outs, None) for declared in site.results]
    made = tuple(filter(None, results))
    name = (site.op.form.wrapped_name or site.op.name) if kind == "unknown" else ""
    work = Work(kind, inputs, made, _data_type(inputs, made), detail=name, uncosted=reason)
    return Effect(tuple(map(Facts, results)), work, site.tensors)


def no_rule(site: Site) -> Effect:
    return uncosted(site, "there is no rule for this op")


def moves(kind: str) -> Rule:
    """Return the rule for an op that only rearranges or converts its tensor operands."""
    return lambda site: moved(site, kind, site.tensors)


def moved(
    site: Site,
    kind: str,
    reads: Sequence[int],
    outputs: Sequence[Tensor] | None = None,
    writes: Sequence[int] = (),
) -> Effect:
    made = tuple(filter(None, site.results) if outputs is None else outputs)
    inputs = [tensor for at in reads for tensor in site.items(at)]
    return _effect(site, movement(kind, inputs, made), reads, outputs is not None, writes)


def scattered(effect: Effect, destination: int, updates: int | None) -> Effect:
    """Return a scatter's effect, given the input that it updates and the number of updates."""
    work = effect.work
    if work is None or len(work.outputs) != 1:
        return effect
    work = replace(work, destination=destination, updates=updates)
    *leaves, move = work.formula
    formula = (*leaves, move._replace(runs=work.written[0].elements or 0))
    return replace(effect, work=replace(work, formula=formula))


def movement(kind: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Work:
    """Return work that only rearranges or converts data."""
    moving = Work(kind, tuple(inputs), tuple(outputs), "").written
    op = {"cast": "cast", "gather": "load", "embedding": "load"}.get(kind, "move")
    leaves = tuple(Step("input", value=at) for at in range(len(inputs)))
    last = Step(op, tuple(range(len(inputs))), sum(tensor.elements or 0 for tensor in moving))
    return Work(
        kind,
        tuple(inputs),
        tuple(outputs),
        outputs[0].dtype if outputs and kind != "cast" else _data_type(inputs, outputs),
        loops=(outputs[0].shape if outputs else None) or (),
        formula=(*leaves, last),
        detail=_detail(kind, (), outputs),
        uncosted=_why_unsized([*inputs, *outputs]),
    )


def with_steps(effect: Effect, steps: Sequence[str], runs: int | None = None) -> Effect:
    """Return the effect with further steps, such as those of a body or of a fused activation.

    Each is done `runs` times, or else once for each element that the work writes. For a scatter,
    that is once for each update.
    """
    if effect.work is None or not steps:
        return effect
    if runs is None:
        runs = sum(tensor.elements or 0 for tensor in effect.work.written[:1])
    formula = list(effect.work.formula)
    for step in steps:
        formula.append(Step("cmp" if step in PREDICATES else step, (len(formula) - 1,), runs))
    detail = _detail(effect.work.kind, tuple(formula), effect.work.outputs)
    return replace(effect, work=replace(effect.work, formula=tuple(formula), detail=detail))


def rearranged(
    site: Site, kind: str, result: Tensor, source: int = 0, aligned: Shape | None = None
) -> Effect:
    """Return the effect of a slice or a broadcast. One that keeps every element is a view.

    `aligned` is the source's shape on the result's axes, if those are not simply the last ones.
    """
    keeps_all = result.elements is not None and result.elements == site.tensor(source).elements
    if keeps_all or site.const(source) is Content.UNWRITTEN:
        return view(site, result, source)
    effect = moved(site, kind, [source], [result])
    if kind == "broadcast":
        return broadcasting(effect, [aligned or site.tensor(source).shape])
    return effect


def broadcasting(effect: Effect, shapes: Sequence[Shape | None]) -> Effect:
    """Return the effect with the axes that repeat its inputs, whose shapes align as NumPy's do.

    `8x1` and `1x8` both fill an `8x8`, so the sizes alone do not tell a row from a column.
    """
    work = effect.work
    if work is None or not work.outputs:
        return effect
    result = work.outputs[0].shape or ()
    axes = [axis for axis in range(-len(result), 0) if result[axis] not in (1, None)]
    found = []
    for shape in shapes:
        own = [1] * len(result) + list(shape or ())
        repeated = tuple(axis for axis in axes if own[axis] == 1)
        if any(result[axis] in (shape or ()) for axis in repeated):
            found.append(repeated)
    return with_traits(effect, Traits(broadcasts=tuple(found))) if found else effect


def transposed(site: Site, order: Sequence[int] | None) -> Effect:
    """Return the effect of a permutation of axes. One that moves only unit axes is a view."""
    shape = site.tensor(0).shape
    if order is None or shape is None:
        return moved(site, "transpose", [0], [site.result])
    axes = [axis + len(shape) if axis < 0 else axis for axis in order]
    if sorted(axes) != list(range(len(shape))):
        raise Unknown("its permutation does not fit its operand")
    result = refined(site.result, [shape[axis] for axis in order])
    moving = [axis % len(shape) for axis in order if shape[axis] != 1]
    if moving == sorted(moving):
        return view(site, result)
    return moved(site, "transpose", [0], [result])


def converted(site: Site) -> Effect:
    """Return the effect of converting the first operand to the result's element type."""
    source = site.tensor(0)
    result = refined(site.result, source.shape)
    if result.dtype == source.dtype:
        return view(site, result)
    return moved(site, "cast", [0], [result])


def filled(site: Site, value: Hashable, result: Tensor, writes: Sequence[int] = ()) -> Effect:
    """Return the effect of writing one value everywhere. It is a kernel only if it is read."""
    number = float(value) if isinstance(value, int | float) else None
    formula = (Step("const", value=number),)
    effect = kernel(site, "fill", (), [result], formula=formula, writes=writes)
    known = tuple(
        Facts(facts.tensor, None if number is None else value) for facts in effect.results
    )
    return Effect(known, effect.work, writes=effect.writes)


def _data_type(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> str:
    """Return the dtype of the data and not of its masks or indices: a float first, i1 last."""
    dtypes = [tensor.dtype for tensor in inputs or outputs]
    return min(dtypes, key=lambda dtype: (dtype == "i1", "f" not in dtype), default="?")


def _detail(kind: str, formula: tuple[Step, ...], outputs: Sequence[Tensor]) -> str:
    if kind == "cast" and outputs:
        return f"to {outputs[0].dtype}"
    return spell_steps(formula) if kind in ("elementwise", "reduction", "pool", "scan") else ""


def _why_unsized(tensors: Sequence[Tensor]) -> str | None:
    if any(tensor.elements is None for tensor in tensors):
        return DYNAMIC
    odd = next((tensor.dtype for tensor in tensors if bits_of(tensor.dtype) is None), None)
    return odd and f"the width of the element type {odd} is not known"
