"""The building blocks of rules: views, data movement and work that a formula describes."""

import math
from collections.abc import Hashable, Mapping, Sequence

from pytest_npucov.kernels.facts import (
    DYNAMIC,
    Content,
    Facts,
    Unknown,
    broadcast,
    refined,
    reshaped,
    static,
)
from pytest_npucov.kernels.formula import bind_formula, spell_steps
from pytest_npucov.kernels.site import Effect, Rule, Site
from pytest_npucov.kernels.work import Gemm, Step, Tensor, Window, Work, bits_of

_LETTERS = "abcdefgh"


def free(site: Site) -> Effect:
    """An op that does no work on tensors."""
    return Effect(tuple(Facts(tensor) for tensor in site.results))


def scalar(value: Hashable) -> Effect:
    return Effect((Facts(None, value),))


def view(site: Site, result: Tensor | None = None, source: int = 0) -> Effect:
    """The first result is an operand's data under another type."""
    facts = site.operands[source] if source < len(site.operands) else Facts()
    tensor = result or site.results[0] or facts.tensor
    return Effect((Facts(tensor and reshaped(tensor, facts.tensor), facts.const),), views=(source,))


def same(site: Site) -> Effect:
    """Each result is one of the first operands, and keeps what is known of its shape."""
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
    detail: str | None = None,
    writes: Sequence[int] = (),
) -> Effect:
    """Work of one kind. `outputs` are the declared tensor results unless they are given."""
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
        detail=_detail(kind, formula, made) if detail is None else detail,
        uncosted=_why_unsized([*inputs, *made]),
    )
    supply = iter(made)
    tensors = [next(supply, None) if old or outputs is not None else None for old in site.results]
    reads = tuple(at for at in reads if site.items(at))
    return Effect(tuple(map(Facts, tensors)), work, reads, writes=tuple(writes))


def uncosted(site: Site, reason: str, kind: str = "unknown") -> Effect:
    """Work whose cost cannot be told."""
    inputs = tuple(tensor for at in site.tensors for tensor in site.items(at))
    made = tuple(filter(None, site.results))
    name = (site.op.form.wrapped_name or site.op.name) if kind == "unknown" else ""
    work = Work(kind, inputs, made, _data_type(inputs, made), detail=name, uncosted=reason)
    return Effect(tuple(map(Facts, site.results)), work, site.tensors)


def no_rule(site: Site) -> Effect:
    return uncosted(site, "there is no rule for this op")


def moves(kind: str) -> Rule:
    """The rule for an op that only rearranges or converts the data of its tensor operands."""
    return lambda site: moved(site, kind, site.tensors)


def moved(
    site: Site,
    kind: str,
    reads: Sequence[int],
    outputs: Sequence[Tensor] | None = None,
    writes: Sequence[int] = (),
) -> Effect:
    made = tuple(filter(None, site.results) if outputs is None else outputs)
    count = sum(len(site.items(at)) for at in reads)
    source = site.items(reads[0])[:1] if count else ()
    elements = sum(tensor.elements or 0 for tensor in (source if kind == "insert" else made))
    op = {"cast": "cast", "gather": "load", "embedding": "load"}.get(kind, "move")
    inputs = tuple(Step("input", value=at) for at in range(count))
    formula = (*inputs, Step(op, tuple(range(count)), elements))
    dtype = made[0].dtype if made and kind != "cast" else None
    return kernel(site, kind, reads, outputs, formula=formula, dtype=dtype, writes=writes)


def filled(site: Site, value: Hashable, result: Tensor, writes: Sequence[int] = ()) -> Effect:
    """A tensor with one value everywhere. It is a kernel only if something reads it."""
    number = float(value) if isinstance(value, int | float) else None
    formula = (Step("const", value=number),)
    effect = kernel(site, "fill", (), [result], formula=formula, writes=writes)
    known = tuple(
        Facts(facts.tensor, None if number is None else value) for facts in effect.results
    )
    return Effect(known, effect.work, writes=effect.writes)


def computed(
    site: Site,
    kind: str,
    text: str,
    operands: Sequence[int] | None = None,
    outputs: Sequence[Tensor] | None = None,
    *,
    reduced: int = 1,
    elements: int | None = None,
    window: Window | None = None,
    writes: Sequence[int] = (),
) -> Effect:
    """Work by a formula whose letters a, b, c... are `operands`, by default the op's own.

    A reduction runs over its first operand, and other work over its result, unless `elements`
    says otherwise.
    """
    leaves, reads = leaves_of(site, range(len(site.operands)) if operands is None else operands)
    if outputs is None:
        shape = broadcast([site.tensor(at).shape for at in reads])
        first, *others = (site.result, *filter(None, site.results[1:]))
        outputs = [first if kind in ("reduction", "pool") else refined(first, shape), *others]
    if elements is None:
        over = site.tensor(reads[0]) if kind == "reduction" and reads else outputs[0]
        elements = over.elements or 0
    if (data := leaves.get("a")) and data[0].op == "input":
        leaves["a"] = data[0], max(elements, data[1]) if window or reduced > 1 else data[1]
    formula = bind_formula(text, leaves, elements, reduced)
    return kernel(
        site, kind, reads, outputs, formula=formula, reduced=reduced, window=window, writes=writes
    )


def leaves_of(
    site: Site, operands: Sequence[int]
) -> tuple[dict[str, tuple[Step, int] | None], list[int]]:
    """The leaves a, b, c... of a formula, and the operands among them that are read."""
    leaves: dict[str, tuple[Step, int] | None] = dict.fromkeys(_LETTERS[:5])
    reads: list[int] = []
    for letter, at in zip(_LETTERS, operands, strict=False):
        tensor, const = site.operands[at] if 0 <= at < len(site.operands) else (None, Content.NONE)
        if tensor is not None:
            leaves[letter] = Step("input", value=len(reads)), tensor.elements or 0
            reads.append(at)
        elif const is not Content.NONE:
            number = float(const) if isinstance(const, int | float) else None
            leaves[letter] = Step("const", value=number), 0
    return leaves, reads


def listed(site: Site, kind: str, op: str, reads: Sequence[int], result: Tensor) -> Effect:
    """One operation over all of `reads`, which may be lists of tensors."""
    tensors = [tensor for at in reads for tensor in site.items(at)]
    elements = (tensors[0] if kind == "reduction" else result).elements or 0
    inputs = tuple(Step("input", value=at) for at in range(len(tensors)))
    last = Step(op, tuple(range(len(tensors))), elements * max(len(tensors) - 1, 1))
    reduced = max(elements // (result.elements or 1), 1)
    return kernel(site, kind, reads, [result], formula=(*inputs, last), reduced=reduced)


def formulas(kind: str, texts: Mapping[str, str]) -> dict[str, Rule]:
    """Rules for ops that apply a formula to each element, by op name."""

    def rule(text: str) -> Rule:
        return lambda site: computed(site, kind, text)

    return {name: rule(text) for name, text in texts.items()}


def reduction(site: Site, text: str, outputs: Sequence[Tensor] | None = None) -> Effect:
    """Folds the first operand into the result."""
    result = outputs[0] if outputs else site.result
    reduced = math.prod(site.shape(0)) // max(math.prod(static(result.shape)), 1)
    return computed(site, "reduction", text, [0], outputs, reduced=reduced)


def pooled(
    site: Site, text: str, window: Window, outputs: Sequence[Tensor] | None = None
) -> Effect:
    """Folds each window of the first operand into an element of the result."""
    result = outputs[0] if outputs else site.result
    taps = math.prod(window.taps)
    elements = math.prod(static(result.shape)) * taps
    return computed(
        site, "pool", text, [0], outputs, reduced=taps, elements=elements, window=window
    )


def interpolated(site: Site, kind: str, neighbours: int) -> Effect:
    """Each element of the result is fetched, or is a weighted sum of its neighbours."""
    elements = math.prod(static(site.result.shape))
    steps = [Step("input", value=0), Step("load", (0,), elements * max(neighbours, 1))]
    if neighbours:
        steps += [
            Step("mul", (1,), elements * neighbours),
            Step("add", (2,), elements * (neighbours - 1)),
        ]
    return kernel(site, kind, site.tensors, [site.result], formula=tuple(steps))


def sorted_along(
    site: Site, reads: Sequence[int], axis: int | None, outputs: Sequence[Tensor] | None = None
) -> Effect:
    """A sort or top-k, at n log n comparisons."""
    length = axis_size(site, reads[0], axis)
    comparisons = math.prod(site.shape(reads[0])) * max((length - 1).bit_length(), 1)
    formula = (Step("input", value=0), Step("cmp", (0,), comparisons))
    return kernel(site, "sort", reads, outputs, formula=formula, reduced=length)


def axis_size(site: Site, at: int, axis: int | None) -> int:
    """The size of an operand along an axis that may count from the end."""
    shape = site.shape(at) or (1,)
    if axis is None or not -len(shape) <= axis < len(shape):
        raise Unknown("its axis is not a constant")
    return shape[axis]


def _data_type(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> str:
    """Masks and indices ride along with the data, so a float comes first and a flag last."""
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
