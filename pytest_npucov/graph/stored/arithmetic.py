"""The arithmetic that each input of a kernel goes through, in words that outlast a respelling.

`relu(x) + y - bias` takes `x` through `max`, `add` and `shift`, and `y` through `add` and `shift`.
A sum with a constant is a `shift` and a product with one a `scale`, so `x / 8` and `x * 0.125`
agree, and so do `rsqrt(x)` and `1 / sqrt(x)`. Casts and moves have no word. The words are the same
however the steps are grouped into kernels, which is how a fused kernel is told from a lost one.
"""

from collections import Counter
from collections.abc import Sequence, Set
from typing import TypeAlias

from pytest_npucov.graph.kernel import Buffer, Kernel, leaves
from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, Step, Work

Words: TypeAlias = Counter[str]
_Flow: TypeAlias = dict[int, Words]
"""For each input that reaches a value, the words on its way there. A number has no inputs."""

# Spellings differ in how often they use these, so each counts once.
_UNCOUNTED = frozenset({"neg", "invert", "choose", "index"})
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


def followed_by(first: Words, then: Words) -> Words:
    """Return the words of two stretches of one path."""
    if not (first and then):
        return first or then
    both = first + then
    for word in _UNCOUNTED.intersection(both):
        both[word] = 1
    return both


def steps_of(kernel: Kernel, varies: Sequence[bool | None]) -> list[str]:
    """Return the words of each input. `varies` is False for a weight, and None for a number.

    A weight has only the words of what is done to it before it meets data.
    """
    data = {at for at, it in enumerate(varies) if it}
    own: list[_Flow] = [{} if it is None else {at: Counter()} for at, it in enumerate(varies)]
    if kernel.parts:
        flows: dict[Buffer, _Flow] = dict(zip(kernel.inputs, own, strict=True))
        for part in leaves(kernel.parts):
            result = _through(part.work, [flows.get(buffer, {}) for buffer in part.inputs], data)
            flows.update(dict.fromkeys(part.outputs, result))
    else:
        result = _through(kernel.work, own, data)
    if kernel.work.kind == "relu":  # it may be spelt as a comparison and a choice
        result = {at: Counter(["max"]) for at in result}
    return [" ".join(sorted(result.get(at, Counter()).elements())) for at in range(len(varies))]


def _through(work: Work, inputs: Sequence[_Flow], data: Set[int]) -> _Flow:
    """Return the flow into a work's result. `data` has the kernel's inputs that vary."""
    values: list[_Flow] = []
    used: set[int] = set()
    for step in work.formula:
        value: _Flow = {}
        if step.op == "input" and (at := int(step.value or 0)) < len(inputs):
            used.add(at)
            value = inputs[at]
        arguments = [values[argument] for argument in step.args]
        worked_on = _worked_on(arguments, data)
        has_constant = any(worked_on.isdisjoint(argument) for argument in arguments)
        for position, argument in enumerate(arguments):
            words = _words(work.formula, step, position, has_constant)
            _join(value, argument, words, worked_on)
        values.append(value)
    # A body may yield several values, so every step that no other uses is a result.
    result: _Flow = {}
    is_used = {argument for step in work.formula for argument in step.args}
    for at, value in enumerate(values):
        if at not in is_used:
            _join(result, value, Counter(), data)
    for at, flow in enumerate(inputs):
        if at not in used:
            _join(result, flow, _unspelt(work, at), _worked_on(inputs, data))
    return result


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
    if op in MOVING_STEPS or not (step.runs or op == "gemm"):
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


def _unspelt(work: Work, at: int) -> Words:
    """Return the words of an input that the formula does not name."""
    if work.kind == "attention":
        return _ATTENTION[at] if at < len(_ATTENTION) else _MASK
    if work.gemms:
        return Counter(["product"])
    if work.group == "memory" or work.kind == "embedding":
        return Counter()
    idle = FREE_STEPS | MOVING_STEPS
    return Counter({step.op for step in work.formula if step.op not in idle} or [work.kind])
