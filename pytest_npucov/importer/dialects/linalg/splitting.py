"""Splits one `linalg.generic` into the kernels that were fused to make it.

A compiler merges the ops of a dispatch into few bodies, and merges others with each release. So
inside a dispatch each scalar op on data is a kernel of its own, as it was before fusion. The body
`max(x * scale + bias, 0)` is a `mul`, an `add` and a `max`, joined by buffers that stay in the
dispatch. Patterns and layers then find the same kernels at every level, however they are fused.

Outside a dispatch those buffers would be traffic that does not exist, so there a generic is split
only between its results, and only if one of them is a GEMM. A GEMM itself is never split.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from msgspec import structs

from pytest_npucov.graph.tensor import Tensor, bits_of
from pytest_npucov.graph.work import FREE_STEPS, Step
from pytest_npucov.importer.toolkit.contractions import as_contraction
from pytest_npucov.importer.toolkit.facts import Content, Facts
from pytest_npucov.importer.toolkit.nests import Nest
from pytest_npucov.importer.toolkit.scalars import Body
from pytest_npucov.importer.toolkit.site import Effect
from pytest_npucov.importer.toolkit.structured import classify
from pytest_npucov.mlir.affine import AffineMap

_MOST_STEPS = 256
"""A longer body is one function that was spelt out, such as a random number generator."""


def classify_fused(nest: Nest, body: Body) -> Effect:
    """Return the effect of a generic, with `split` set if it is several kernels."""
    whole = classify(nest, body)
    if not whole.work or whole.work.uncosted or len(body.yielded) != len(nest.outs):
        return whole
    by_steps = nest.site.in_dispatch and not (nest.written or whole.work.window)
    if whole.work.gemms or not (by_steps or len(nest.outs) > 1):
        return whole
    splitter = _Splitter(nest, body)
    groups = splitter.coupled_results()
    products = [group for group in groups if as_contraction(*splitter.results(group))]
    if not (by_steps or products):
        return whole
    for group in groups:
        if by_steps and group not in products and len(body.steps) <= _MOST_STEPS:
            splitter.add_steps_before(group)
        splitter.add_results(group)
    parts = tuple(splitter.parts)
    if len(parts) == 1:
        return whole
    work = max((part.work for part in parts if part.work), key=lambda work: work.flops)
    views = tuple(splitter.places[result] for result in range(len(whole.results)))
    return Effect(whole.results, work, views=views, split=parts)


@lru_cache(1 << 10)  # a map keeps what it has worked out about itself
def _projection(loops: int, axes: tuple[int, ...]) -> AffineMap:
    return AffineMap.of(loops, [[(axis, 1)] for axis in axes])


class _Splitter:
    """Makes kernels from a body one by one. The outputs of each become further operands."""

    def __init__(self, nest: Nest, body: Body) -> None:
        self._nest = nest
        self._own_operands = len(nest.site.operands)
        self._body = structs.replace(body, steps=list(body.steps))
        """A step that has been made a kernel is replaced by an input that reads its output."""
        self.parts: list[Effect] = []
        self.places: dict[int, int] = {}
        """The operand that holds each result of the op."""

    def coupled_results(self) -> list[list[int]]:
        """Return the results in groups that need each other, as a maximum and its position do."""
        outs, groups = self._nest.outs, list[list[int]]()
        needs = [{*self._body.inputs([root])} & {*outs} for root in self._body.yielded]
        for result, out in enumerate(outs):
            near = [
                g for g in groups if any(out in needs[n] or outs[n] in needs[result] for n in g)
            ]
            groups = [group for group in groups if group not in near]
            groups.append([*sorted(n for group in near for n in group), result])
        return groups

    def results(self, group: Sequence[int]) -> tuple[Nest, Body]:
        """Return the nest and the body that give just these results."""
        nest, outs = self._nest, tuple(self._nest.outs[n] for n in group)
        maps = [nest.map_of(at) for at in (*nest.ins, *outs)]
        body = structs.replace(self._body, yielded=[self._body.yielded[n] for n in group])
        if not any(body.steps[at].op != "const" for at in body.yielded):
            nest = structs.replace(nest, reduced=frozenset())
        return structs.replace(nest, outs=outs, maps=maps), body

    def add_results(self, group: Sequence[int]) -> None:
        nest, body = self.results(group)
        op, _, _, place = body.steps[body.yielded[0]]
        if len(group) == 1 and op == "input" and self._is_made_as(int(place or 0), nest):
            self.places[group[0]] = int(place or 0)
            return
        places = self._add(nest, body)
        self.places.update(zip(group, places, strict=True))
        if not nest.reduced and len(group) == 1 and body.steps[body.yielded[0]].args:
            self._body.steps[body.yielded[0]] = Step("input", value=places[0])

    def _is_made_as(self, operand: int, nest: Nest) -> bool:
        """Return whether an earlier kernel has made this operand just as the nest's result."""
        tensor, axes = nest.site.tensor(operand), nest.map_of(nest.outs[0]).plain
        is_made = operand >= self._own_operands and tensor == nest.outputs[0]
        return is_made and nest.map_of(operand).plain == axes

    def add_steps_before(self, group: Sequence[int]) -> None:
        """Add a kernel for each step that leads to these results and works on data.

        Arithmetic on indices, and steps on a running result, stay with the step that uses them.
        """
        body = self._body
        roots = [body.yielded[n] for n in group]
        running = set(self._nest.outs if self._nest.reduced else ())
        for at in sorted(body.reach(roots, subscripts=False).difference(roots)):
            if body.steps[at].op not in FREE_STEPS and bits_of(body.dtypes[at]):
                reads = body.inputs([at])
                if reads and running.isdisjoint(reads):
                    self._add_step(at)

    def _add_step(self, at: int) -> None:
        """The step's output has the loops that it depends on, in the order of the op's result."""
        nest, body = self._nest, self._body
        used: set[int] = set()
        for op, args, _, value in (body.steps[n] for n in body.reach([at])):
            if op == "index" and not args:
                used.add(int(value or 0))
            elif op == "input" and value in nest.operands:
                used |= nest.map_of(int(value or 0)).used
        widest = max(nest.maps[::-1], key=lambda map_: len(map_.used))
        order = dict.fromkeys([*widest.plain, *range(len(nest.sizes))])
        axes = [axis for axis in order if axis is not None and axis in used]
        tensor = Tensor(tuple(nest.sizes[axis] for axis in axes), body.dtypes[at])
        site = nest.site
        own = Nest(
            replace(site, operands=(*site.operands, Facts(tensor, Content.UNWRITTEN))),
            nest.operands,
            (len(site.operands),),
            [*nest.maps, _projection(len(nest.sizes), tuple(axes))],
            tuple(size if axis in used else 1 for axis, size in enumerate(nest.sizes)),
            frozenset(),
        )
        (place,) = self._add(own, structs.replace(body, yielded=[at]))
        body.steps[at] = Step("input", value=place)

    def _add(self, own: Nest, body: Body) -> tuple[int, ...]:
        """Add the kernel of a nest, and return the operands that now hold its outputs."""
        nest, made = self._nest, tuple(Facts(tensor) for tensor in own.outputs)
        self.parts.append(replace(classify(own, body), results=made))
        first = len(nest.site.operands)
        places = tuple(range(first, first + len(made)))
        maps = [*map(nest.map_of, nest.ins), *map(own.map_of, own.outs)]
        self._nest = structs.replace(
            nest,
            site=replace(nest.site, operands=(*nest.site.operands, *made)),
            ins=(*nest.ins, *places),
            maps=[*maps, *map(nest.map_of, nest.outs)],
        )
        return places
