"""The building blocks of rules for arithmetic: formulas, reductions, pools and sorts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pytest_npucov.graph.formula import bind_formula, parse_formula
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import PREDICATES, Step, Window
from pytest_npucov.importer.toolkit.effects import broadcasting, kernel, with_traits
from pytest_npucov.importer.toolkit.facts import Content, Unknown, broadcast, refined, static
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.toolkit.traits import axes_from_end

_LETTERS = "abcdefgh"
BY_DATA = "the sizes of its regions decide how many points it samples"
NEIGHBOURS = {"nearest": 0, "linear": 2, "cubic": 4}
"""How many elements each mode of interpolation weighs along one axis."""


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
    """Return the effect of a formula whose letters a, b... are `operands`, by default the op's own.

    A reduction runs over its first operand, and other work over its result, unless `elements`
    says otherwise.
    """
    leaves, reads = _leaves(site, range(len(site.operands)) if operands is None else operands)
    if outputs is None:
        shape = broadcast([site.tensor(at).shape for at in reads])
        first, *others = (site.result, *filter(None, site.results[1:]))
        outputs = [first if kind in ("reduction", "pool") else refined(first, shape), *others]
    if elements is None:
        over = site.tensor(reads[0]) if kind == "reduction" and reads else outputs[0]
        elements = over.elements or 0
    if (window or reduced > 1) and (data := leaves["a"]):
        leaves["a"] = data[0], elements  # windows may overlap, or skip some of the data
    formula = bind_formula(text, leaves, elements, reduced)
    effect = kernel(
        site, kind, reads, outputs, formula=formula, reduced=reduced, window=window, writes=writes
    )
    if kind == "elementwise":
        return broadcasting(effect, [site.tensor(at).shape for at in reads])
    return effect


def _leaves(
    site: Site, operands: Sequence[int]
) -> tuple[dict[str, tuple[Step, int] | None], list[int]]:
    """Return the leaves a, b, c... of a formula, and the operands among them that are read."""
    leaves: dict[str, tuple[Step, int] | None] = dict.fromkeys(_LETTERS)
    reads: list[int] = []
    for letter, at in zip(_LETTERS, operands, strict=False):
        tensor, const = site.operands[at] if 0 <= at < len(site.operands) else (None, Content.NONE)
        if tensor is not None:
            leaves[letter] = Step("input", value=len(reads)), tensor.elements or 0
            reads.append(at)
        elif const is not Content.NONE:
            number = float(const) if isinstance(const, int | float) else None
            leaves[letter] = Step("const", value=number), 0
    reads += [at for at in operands[len(_LETTERS) :] if at in site.tensors]
    return leaves, reads


def listed(site: Site, kind: str, op: str, reads: Sequence[int], result: Tensor) -> Effect:
    """Return the effect of one operation over all of `reads`, which may be lists of tensors."""
    tensors = [tensor for at in reads for tensor in site.items(at)]
    elements = (tensors[0] if kind == "reduction" else result).elements or 0
    inputs = tuple(Step("input", value=at) for at in range(len(tensors)))
    last = Step(op, tuple(range(len(tensors))), elements * max(len(tensors) - 1, 1))
    reduced = max(elements // (result.elements or 1), 1)
    return kernel(site, kind, reads, [result], formula=(*inputs, last), reduced=reduced)


def applying(kind: str, text: str) -> Rule:
    """Return the rule that applies a formula. Operands that it does not name are not read."""
    return lambda site: computed(site, kind, text, range(arity(text)))


def comparison(predicate: str) -> str:
    """Return the formula that compares `a` with `b` by a predicate such as `gt`."""
    return f"{predicate}(a, b)" if predicate in PREDICATES else "cmp(a, b)"


def arity(text: str) -> int:
    """Return how many operands a formula takes."""
    named = {term.leaf for term in parse_formula(text)}
    return max((at + 1 for at, letter in enumerate(_LETTERS) if letter in named), default=0)


def generated(site: Site, text: str, result: Tensor) -> Effect:
    """Return the effect of computing a tensor from nothing but its indices."""
    return computed(site, "elementwise", text, [], [result])


def nonzero(site: Site) -> Effect:
    """Return the effect of listing where the first operand is not zero."""
    return computed(site, "gather", "cmp(a)", [0], [site.result], elements=math.prod(site.shape(0)))


def transformed(
    site: Site, length: int, reads: Sequence[int] = (0,), outputs: Sequence[Tensor] | None = None
) -> Effect:
    """Return the effect of Fourier transforms of this length, at 5 n log n real operations."""
    elements = max(math.prod(site.shape(0)), site.result.elements or 0)
    stages = elements * max((length - 1).bit_length(), 1)
    formula = (Step("input", value=0), Step("mul", (0,), 2 * stages), Step("add", (1,), 3 * stages))
    return kernel(site, "fft", reads, outputs, formula=formula, reduced=length)


def formulas(kind: str, names_by_text: Mapping[str, str]) -> dict[str, Rule]:
    """Return rules by op name, given each formula with the names of the ops that apply it."""
    return {name: applying(kind, text) for name, text in by_name(names_by_text).items()}


def by_name(table: Mapping[str, str]) -> dict[str, str]:
    """Turn `{"meaning": "name name"}` into a table of meanings by name."""
    return {name: meaning for meaning, names in table.items() for name in names.split()}


def reduction(site: Site, text: str, outputs: Sequence[Tensor] | None = None) -> Effect:
    """Return the effect of folding the first operand into the result."""
    result = outputs[0] if outputs else site.result
    reduced = math.prod(site.shape(0)) // max(math.prod(static(result.shape)), 1)
    return computed(site, "reduction", text, [0], outputs, reduced=reduced)


def pooled(
    site: Site,
    text: str,
    window: Window,
    outputs: Sequence[Tensor] | None = None,
    reads: Sequence[int] = (0,),
) -> Effect:
    """Return the effect of folding each window of the first operand into one element."""
    result = outputs[0] if outputs else site.result
    taps = math.prod(window.taps)
    elements = math.prod(static(result.shape)) * taps
    return computed(
        site, "pool", text, reads, outputs, reduced=taps, elements=elements, window=window
    )


def refuse_antialiasing(site: Site, result: Tensor) -> None:
    """It widens the window along each axis that shrinks, and changes nothing along the others."""
    sizes = zip(static(site.tensor(0).shape), static(result.shape), strict=False)
    if any(new < old for old, new in sizes):
        raise Unknown("antialiasing widens its window")


def interpolated(
    site: Site, kind: str, neighbours: int, result: Tensor, reads: Sequence[int] = (0,)
) -> Effect:
    """Return the effect of fetching each element, or of a weighted sum of its neighbours."""
    elements = math.prod(static(result.shape))
    reads = site.tensors if kind == "roi" else reads
    steps = [Step("input", value=0), Step("load", (0,), elements * max(neighbours, 1))]
    if neighbours:
        steps += [
            Step("mul", (1,), elements * neighbours),
            Step("add", (2,), elements * (neighbours - 1)),
        ]
    return kernel(site, kind, reads, [result], formula=tuple(steps))


def sampled(site: Site, mode: str, result: Tensor) -> Effect:
    """Return the effect of sampling an image at the places that a grid, its next operand, gives."""
    if mode not in NEIGHBOURS:
        raise Unknown("its mode is not a constant that names an interpolation")
    neighbours = NEIGHBOURS[mode] ** max(len(site.shape(0)) - 2, 1)
    effect = interpolated(site, "interpolate", neighbours, result, [0, 1])
    return with_traits(effect, Traits(mode=mode))


def aligned_regions(site: Site, samples: int | None, result: Tensor) -> Effect:
    """Return the effect of ROI align, which blends `samples` squared points into each element."""
    if samples is None or samples < 1:
        return adaptive_regions(site, result)
    return interpolated(site, "roi", 4 * samples**2, result)


def adaptive_regions(site: Site, result: Tensor) -> Effect:
    """Return the effect of pooling regions whose sizes are data. Only its result is known."""
    effect = interpolated(site, "roi", 0, result)
    return replace(effect, work=effect.work and replace(effect.work, uncosted=BY_DATA))


def sorted_along(
    site: Site, reads: Sequence[int], axis: int | None, outputs: Sequence[Tensor] | None = None
) -> Effect:
    """Return the effect of a sort or top-k, at n log n comparisons."""
    length = axis_size(site, reads[0], axis)
    comparisons = math.prod(site.shape(reads[0])) * max((length - 1).bit_length(), 1)
    formula = (Step("input", value=0), Step("cmp", (0,), comparisons))
    effect = kernel(site, "sort", reads, outputs, formula=formula, reduced=length)
    return along(effect, [axis])


def along(effect: Effect, axes: Iterable[int | None]) -> Effect:
    """Return the effect with the axes of its first input that it reduces, sorts or scans."""
    if effect.work is None or not effect.work.inputs:
        return effect
    known = [axis for axis in axes if axis is not None]
    return with_traits(effect, Traits(axes=axes_from_end(effect.work.inputs[0].shape, known)))


def axis_size(site: Site, at: int, axis: int | None) -> int:
    """Return the size of an operand along an axis that may count from the end."""
    shape = site.shape(at) or (1,)
    if axis is None or not -len(shape) <= axis < len(shape):
        raise Unknown("its axis is not a constant")
    return shape[axis]
