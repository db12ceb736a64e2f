"""The arithmetic that each input of a kernel goes through, in words that outlast a respelling.

`relu(x) + y - bias` takes `x` through `max`, `add` and `shift`, and `y` through `add` and `shift`.
A sum with a constant is a `shift` and a product with one a `scale`, so `x / 8` and `x * 0.125`
agree, and so do `rsqrt(x)` and `1 / sqrt(x)`. Casts and moves have no word. The words are the same
however the steps are grouped into kernels, which is how a fused kernel is told from a lost one.

In `select(a > b, c, d)`, `a` is `above` and `b` is `below`, `c` is `then` and `d` is `else`.
Compilers turn that into `select(a <= b, d, c)` and move a `not` about at will. So `a <= b` is read
as `a > b` negated, and a negation has no word until the value is used: a select swaps its choices
for it, and any other step takes the value through `not`.

Steps that only work out which element to load have their words in brackets: `[scale] index`.
"""

from collections import Counter
from collections.abc import Sequence, Set
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from pytest_npucov.graph.kernel import Kernel, leaves
from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, Step

Words: TypeAlias = Counter[str]
_Flow: TypeAlias = dict[int, Words]
"""For each input that reaches a value, the words on its way there. A number has no inputs."""

NOT = "not"
DIRECTIONS = frozenset({"above", "below", "then", "else", NOT})
_SIDES = {
    **dict.fromkeys(["gt", "le"], ("above", "below")),
    **dict.fromkeys(["lt", "ge"], ("below", "above")),
}
_NEGATIONS = ("le", "ge", "eq")
# Spellings differ in how often they use these, so each counts once.
_UNCOUNTED = frozenset({"neg", "invert", "choose", "index", *DIRECTIONS})
_POWERS = {0.5: ("sqrt",), -0.5: ("sqrt", "invert"), -1.0: ("invert",), 3.0: ("mul", "mul")}
_SAME_AS = {
    "rsqrt": ("sqrt", "invert"),
    "gemm": ("product",),
    "cmp": ("choose",),
    "select": ("choose",),
    "logic": ("choose",),
    "shift": ("scale",),
}
_SCORES = Counter(product=2, exp=1)
_ATTENTION = (_SCORES, _SCORES, Counter(product=1))
_MASK = Counter(product=1, exp=1, add=1)


class _Value(NamedTuple):
    flow: _Flow
    is_negated: bool = False


class _Part(NamedTuple):
    """One of a kernel's works without its sizes, and where its buffers are among the kernel's."""

    formula: tuple[Step, ...]
    kind: str
    group: str
    is_product: bool
    inputs: tuple[int | None, ...]
    """The kernel's inputs count first, and then the result of each part. A number has no place."""


_NUMBER = _Value({})


def followed_by(first: Words, then: Words) -> Words:
    """Return the words of two stretches of one path."""
    if not (first and then):
        return first or then
    both = first + then
    for word in _UNCOUNTED.intersection(both):
        both[word] = 1
    return both


def difference(ours: Words, theirs: Words) -> Words:
    """Return the words that only `ours` has, and that have not become a subscript's in `theirs`.

    A subscript's own words do not count, since releases guard their indices in different ways.
    """
    only_ours = ours - theirs
    if not only_ours:
        return only_ours
    fused = Counter({word[1:-1]: n for word, n in (theirs - ours).items() if word[0] == "["})
    return Counter({word: n for word, n in (only_ours - fused).items() if word[0] != "["})


def steps_of(
    kernel: Kernel, varies: Sequence[bool | None], negated: Set[int]
) -> tuple[list[str], bool]:
    """Return the words of each input, and whether the result is negated.

    `varies` is False for a weight, and None for a number. `negated` has the inputs that are.
    A weight has only the words of what is done to it before it meets data.
    """
    work, parts = kernel.work, []
    places = {buffer: at for at, buffer in enumerate(kernel.inputs)}
    for place, part in enumerate(leaves([kernel]), len(varies)):
        inputs = tuple(map(places.get, part.inputs) if kernel.parts else range(len(varies)))
        own = part.work
        parts.append(_Part(own.recipe, own.kind, own.group, bool(own.gemms), inputs))
        for buffer in part.outputs:
            places[buffer] = place
    only_word = ""
    # These may be spelt as comparisons and choices, and their patterns have checked the direction.
    if work.kind == "relu" or (kernel.parts and work.detail in ("max", "min")):
        only_word = work.detail or "max"
    skipped = DIRECTIONS if work.group == "activation" else frozenset()
    steps, is_negated = _of_parts((*parts,), (*varies,), frozenset(negated), only_word, skipped)
    return list(steps), is_negated


@lru_cache(maxsize=1024)  # a model does few things, in many sizes
def _of_parts(
    parts: tuple[_Part, ...],
    varies: tuple[bool | None, ...],
    negated: frozenset[int],
    only_word: str,
    skipped: frozenset[str],
) -> tuple[list[str], bool]:
    data = {at for at, it in enumerate(varies) if it}
    values = [
        _Value({} if it is None else {at: Counter()}, at in negated) for at, it in enumerate(varies)
    ]
    for part in parts:
        operands = [_NUMBER if at is None else values[at] for at in part.inputs]
        values.append(_through(part, operands, data))
    flow, is_negated = values[-1]
    if only_word:
        flow = {at: Counter([only_word]) for at in flow}
    words = (flow.get(at, Counter()).elements() for at in range(len(varies)))
    steps = [" ".join(sorted(word for word in each if word not in skipped)) for each in words]
    return steps, is_negated


def _through(work: _Part, operands: Sequence[_Value], data: Set[int]) -> _Value:
    """Return a work's result. `data` has the kernel's inputs that vary."""
    values: list[_Value] = []
    used: set[int] = set()
    for step in work.formula:
        if step.op == "input" and (at := int(step.value or 0)) < len(operands):
            used.add(at)
            values.append(operands[at])
        else:
            values.append(_step(work.formula, step, [values[at] for at in step.args], data))
    inputs = [operand.flow for operand in operands]
    # A body may yield several values, so every step that no other uses is a result.
    result: _Flow = {}
    is_used = {argument for step in work.formula for argument in step.args}
    for at, value in enumerate(values):
        if at not in is_used:
            _join(result, value.flow, Counter(), data)
    for at, flow in enumerate(inputs):
        if at not in used:
            _join(result, flow, _unspelt(work, at), _worked_on(inputs, data))
    return _Value(result, bool(values) and values[-1].is_negated)


def _step(
    formula: Sequence[Step], step: Step, arguments: Sequence[_Value], data: Set[int]
) -> _Value:
    flows = [argument.flow for argument in arguments]
    worked_on = _worked_on(flows, data)
    has_constant = any(worked_on.isdisjoint(flow) for flow in flows)
    is_not = step.op == "logic" and len(arguments) == 1
    is_move = step.op in MOVING_STEPS and len(arguments) == 1
    is_negated = is_not or step.predicate in _NEGATIONS
    result: _Flow = {}
    for position, argument in enumerate(arguments):
        words = _words(formula, step, position, has_constant)
        words.update(_direction(step, position, arguments[0], data))
        if argument.is_negated:
            # `x == 0` is one more way to write `not x`.
            if is_not or is_move or step.predicate in ("eq", "ne"):
                is_negated = not is_negated
            elif step.op != "select" or position:
                words[NOT] = 1
        if not step.runs and step.op not in ("gemm", "load"):
            words = Counter({f"[{word}]": count for word, count in words.items()})
        _join(result, argument.flow, words, worked_on)
    return _Value(result, is_negated and not data.isdisjoint(result))


def _direction(step: Step, position: int, first: _Value, data: Set[int]) -> list[str]:
    """Return which side of an ordering, or which choice of a select, an argument is."""
    if step.predicate in _SIDES:
        return [_SIDES[step.predicate][position]]
    # The compiler may fold a negation into a constant mask, whose values are not compared.
    if step.op == "select" and position and not data.isdisjoint(first.flow):
        is_first_choice = position == 1
        return ["else" if is_first_choice == first.is_negated else "then"]
    return []


def _worked_on(flows: Sequence[_Flow], data: Set[int]) -> Set[int]:
    """Return the inputs that a step works on: the data or, if it sees none, the weights."""
    seen = {at for flow in flows for at in flow}
    return seen & data or seen


def _join(into: _Flow, flow: _Flow, then: Words, worked_on: Set[int]) -> None:
    """Where several paths lead from one input, each word counts as on the path that has most."""
    for at, words in flow.items():
        onward = followed_by(words, then) if at in worked_on else words
        into[at] = into[at] | onward if at in into else onward


def _words(formula: Sequence[Step], step: Step, position: int, has_constant: bool) -> Words:
    """Return what a step does to its argument at `position`."""
    op, is_second = step.op, position == 1
    if op == "load" and position:
        return Counter(["index"])
    if op in MOVING_STEPS or (op in FREE_STEPS and op != "gemm"):
        return Counter()
    if op in ("add", "sub"):
        words = ["shift" if has_constant else "add"]
        if op == "sub" and is_second:
            words.append("neg")
    elif op == "div" and is_second:
        words = ["invert"] if has_constant else ["invert", "mul"]
    elif op in ("mul", "div"):
        words = ["scale" if has_constant else "mul"]
    elif op == "pow" and has_constant and not is_second:
        words = list(_POWERS.get(formula[step.args[-1]].value or 0, ("mul",)))
    else:
        words = list(_SAME_AS.get(op, (op,)))
    return Counter(words)


def _unspelt(work: _Part, at: int) -> Words:
    """Return the words of an input that the formula does not name."""
    if work.kind == "attention":
        return _ATTENTION[at] if at < len(_ATTENTION) else _MASK
    if work.is_product:
        return Counter(["product"])
    if work.group == "memory" or work.kind == "embedding":
        return Counter()
    idle = FREE_STEPS | MOVING_STEPS
    return Counter({step.op for step in work.formula if step.op not in idle} or [work.kind])
