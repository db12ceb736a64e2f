"""A kernel's formula as patterns see it: without the steps that change no value."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from pytest_npucov.graph.work import Step, Work

# Kinds whose "move" is more than a change of layout.
_SHAPING = ("slice", "concat", "insert", "pad", "scatter")
# Patterns do not look inside these: the `exp` of a softmax op was never a kernel of its own.
_CLOSED_GROUPS = ("normalisation", "softmax")
# Nor inside these, whose steps join other elements: the `add` of a cumulative sum is no `x + k`.
_CLOSED_KINDS = ("scan", "fft", "sort", "collective")


class PlainStep(NamedTuple):
    op: str
    args: tuple[int, ...] = ()
    value: float | None = None


class Steps(NamedTuple):
    nodes: tuple[PlainStep, ...]
    result: int
    passes: int | None
    """The input that comes out with the same values, if that is all that the kernel does."""


def steps_of(work: Work, calls: Collection[str]) -> Steps:
    """Return a work's steps. A work whose kind is in `calls` is one step, named by that kind."""
    if work.kind in calls and work.inputs:
        return Steps((PlainStep("input", value=0), PlainStep(work.kind, (0,))), 1, None)
    if work.traits.variant == "rescale":  # the same values on another scale
        return Steps((PlainStep("input", value=0),), 0, 0)
    if work.traits.variant == "table":  # only its contents would tell which function it is
        return Steps((PlainStep("input", value=0), PlainStep("special", (0,))), 1, None)
    if _is_closed(work):
        inputs = [PlainStep("input", value=at) for at in range(len(work.inputs))]
        return Steps((*inputs, PlainStep("?", tuple(range(len(inputs))))), len(inputs), None)
    return _of_recipe(work.recipe, work.kind, len(work.outputs))


@lru_cache(maxsize=1024)
def _of_recipe(recipe: tuple[Step, ...], kind: str, outputs: int) -> Steps:
    nodes: list[PlainStep] = []
    known: dict[PlainStep, int] = {}
    places: list[int] = []
    for step in recipe:
        args = tuple(places[a] for a in step.args)
        if step.predicate:
            node = PlainStep(*plain_comparison(step.predicate, args))
        else:
            node = _simplified(PlainStep(step.op, args, step.value), nodes)
        if node.op == "move" and kind in _SHAPING:
            node = PlainStep(kind, node.args)
        if node.op in ("move", "cast", "bitcast") and len(node.args) == 1:
            places.append(node.args[0])
            continue
        places.append(known.setdefault(node, len(nodes)))
        if places[-1] == len(nodes):
            nodes.append(node)
    result = places[-1]
    if outputs > 1:  # a maximum that comes with its position
        result = next((at for at, node in enumerate(nodes) if node.op == "reduce_max"), result)
    last = nodes[result]
    return Steps(tuple(nodes), result, int(last.value or 0) if last.op == "input" else None)


def _is_closed(work: Work) -> bool:
    """Return whether a work is one step to patterns, and a step that none of them has."""
    if work.kind == "pool" and work.inputs and work.outputs:
        # Windows that overlap give local sums, which are not the statistics of a norm.
        taps = (work.outputs[0].elements or 0) * work.reduced
        if taps > (work.inputs[0].elements or taps):
            return True
    if work.group in _CLOSED_GROUPS or work.kind in _CLOSED_KINDS:
        return True
    return not work.formula or len(work.gemms) > 1


def plain_comparison(predicate: str, args: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
    """Return any ordering as `gt`. Where its sides are equal, both choices of a pattern are too."""
    if predicate in ("lt", "le"):
        return "gt", args[::-1]
    return "gt" if predicate == "ge" else predicate, args


def _simplified(node: PlainStep, nodes: list[PlainStep]) -> PlainStep:
    op, args, _ = node
    if op == "load":
        return PlainStep(op, args[:1])
    if op == "mul" and len(args) == 2:
        for kept, other in (args, args[::-1]):
            if nodes[other] == PlainStep("const", value=1):
                return PlainStep("cast", (kept,))
    return node
