"""Replaces the kernels of each match by one composite kernel."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Graph, Kernel
from pytest_npucov.graph.kinds import GEMM, GROUP_OF
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Step, Work
from pytest_npucov.patterns.definitions import Pattern, built_in_patterns
from pytest_npucov.patterns.fixed_point import recompose
from pytest_npucov.patterns.matching import Match, Matcher
from pytest_npucov.patterns.spellings import Spellings
from pytest_npucov.patterns.steps import Steps


class _Layout(NamedTuple):
    """A composite, with its kernels and buffers given as positions in the match's lists."""

    work: Work
    parts: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[tuple[int, int], ...]


def form_composites(graph: Graph, patterns: Sequence[Pattern] = ()) -> list[Kernel]:
    """Return the graph's kernels with composites in place of their parts, producers first."""
    kernels = recompose(graph)
    steps: dict[tuple[Work, bool], Steps] = {}
    for spellings in rounds(tuple(patterns)):
        if not spellings.calls or not spellings.calls.isdisjoint({k.work.kind for k in kernels}):
            kernels = _Round(Matcher(spellings, kernels, steps), kernels, graph.outputs).run()
    return kernels


@lru_cache(maxsize=8)
def rounds(own: tuple[Pattern, ...]) -> list[Spellings]:
    """Return the patterns of each round. One that calls a kind comes after those that form it."""
    plain = [pattern for pattern in (*own, *built_in_patterns()) if not pattern.calls]
    calling = [pattern for pattern in (*built_in_patterns(), *own) if pattern.calls]
    return [Spellings(plain), *(Spellings([pattern]) for pattern in calling)]


class _Round:
    def __init__(self, matcher: Matcher, kernels: list[Kernel], results: list[Buffer]) -> None:
        self._kernels = kernels
        self._matcher = matcher
        self._readers = Counter(chain(results, *[kernel.inputs for kernel in kernels]))
        self._owners: dict[Kernel, Match] = {}
        self._layouts: dict[object, _Layout] = {}
        self._works: dict[object, Work] = {}

    def run(self) -> list[Kernel]:
        matches = []
        for last in reversed(self._matcher.ends):  # so that the larger of two matches wins
            if last in self._owners:
                continue
            match = self._matcher.match(last)
            if match and self._claim(match):
                matches.append(match)
        composites = [self._composite(match) for match in matches]
        while composites:
            ordered, tangled = _in_order(self._kernels, composites, self._matcher.producers)
            if not tangled:
                return ordered
            composites = [composite for composite in composites if composite not in tangled]
        return self._kernels

    def _claim(self, match: Match) -> bool:
        """Take a match's kernels for it, and return whether they can run as one.

        Kernels that only prepare its weights stay outside if they run at another time.
        """
        when, owners = _when(match.kernels[0]), self._owners
        own = []
        for kernel, optional in zip(match.kernels, match.shape.optional, strict=True):
            if _when(kernel) == when:
                own.append(kernel)
            elif not optional:
                return False
        rival, wins = None, True
        for kernel in own:
            other = owners.get(kernel)
            if other and other is not rival:  # shared work goes by name, not by the order of ops
                rival, wins = other, _weight_names(match) <= _weight_names(other)
            if other is None or wins:
                owners[kernel] = match
        return True

    def _composite(self, match: Match) -> Kernel:
        kernels, owners, readers = match.kernels, self._owners, self._readers
        look: list[object] = [match.shape]
        for kernel in kernels:
            look.append(owners.get(kernel) is match)
            for buffer in kernel.outputs:
                look.append(readers.get(buffer))
        layout = self._layouts.get(key := tuple(look))
        if layout is None:
            layout = self._layouts[key] = self._lay_out(match)
        return Kernel.composite(
            layout.work,
            tuple([kernels[at] for at in layout.parts]),
            tuple([match.buffers[at] for at in layout.inputs]),
            tuple([kernels[at].outputs[slot] for at, slot in layout.outputs]),
        )

    def _lay_out(self, match: Match) -> _Layout:
        kernels, buffers = match.kernels, match.buffers
        parts = _dataflow_order([k for k in kernels if self._owners.get(k) is match])
        made = {buffer for part in parts for buffer in part.outputs}
        read = Counter(buffer for part in parts for buffer in part.inputs)
        wanted = [*(buffers[at] for at in match.shape.operands), *buffers]
        inputs = [b for b in dict.fromkeys(wanted) if b in read and b not in made]
        outputs = [
            (kernels.index(part), slot)
            for part in reversed(parts)
            for slot, buffer in enumerate(part.outputs)
            if part is kernels[0] or self._readers[buffer] > read[buffer]
        ]
        results = tuple(kernels[at].work.outputs[slot] for at, slot in outputs)
        work = _joined(match.shape.pattern, parts, inputs, results)
        key = (work.kind, work.inputs, work.outputs, work.formula, *[part.work for part in parts])
        return _Layout(
            self._works.setdefault(key, work),
            tuple(map(kernels.index, parts)),
            tuple(map(buffers.index, inputs)),
            tuple(outputs),
        )


def _when(kernel: Kernel) -> tuple[object, ...]:
    """Return what all the parts of a composite must have in common."""
    is_costed = not kernel.uncosted
    return kernel.load_time, kernel.trips, kernel.lowered, kernel.on_host, is_costed, kernel.entry


def _weight_names(match: Match) -> list[str]:
    return sorted([buffer.name for buffer in match.buffers if buffer.role == "weight"])


def _dataflow_order(parts: list[Kernel]) -> list[Kernel]:
    """Return the parts, producers first, in an order that does not depend on that of the ops."""
    producers = {buffer: part for part in parts for buffer in part.outputs}
    ordered: dict[Kernel, None] = {}

    def visit(part: Kernel) -> None:
        if part not in ordered:
            for buffer in part.inputs:
                if buffer in producers:
                    visit(producers[buffer])
            ordered[part] = None

    for part in (*parts[:0:-1], parts[0]):
        visit(part)
    return list(ordered)


def _joined(
    pattern: Pattern, parts: list[Kernel], inputs: list[Buffer], outputs: tuple[Tensor, ...]
) -> Work:
    steps = [Step("input", value=at) for at in range(len(inputs))]
    place = {buffer: at for at, buffer in enumerate(inputs)}
    seen: dict[Buffer, Tensor] = {}
    for part in parts:
        seen = dict(zip(part.inputs, part.work.inputs, strict=True)) | seen
        local: list[int] = []
        for step in part.work.formula:
            if step.op == "input":
                local.append(place[part.inputs[int(step.value or 0)]])
            else:
                local.append(len(steps))
                steps.append(Step(step.op, tuple([local[a] for a in step.args]), *step[2:]))
        place.update(dict.fromkeys(part.outputs, local[-1] if local else 0))
    if pattern.kind == "relu" or pattern.detail:  # a compare and a select cost what a maximum does
        steps = [step._replace(runs=0) if step.op == "cmp" else step for step in steps]
    works = [part.work for part in parts]
    tensors = tuple(seen[buffer] for buffer in inputs)
    product = next((work for work in works if work.gemms), None)
    main = max(works, key=lambda work: (work.gemm_flops, work.reduced))
    traits = main.traits if product else Traits(axes=main.traits.axes)
    if pattern.kind == "unfused_attention":
        traits = Traits(mask=_has_mask(parts, inputs))
    group = pattern.group or (GEMM if product else "arithmetic")
    return Work(
        pattern.kind,
        tensors,
        outputs,
        product.dtype if product else (tensors or outputs)[0].dtype,
        accumulator=next((w.accumulator for w in (product, *works) if w and w.accumulator), None),
        loops=product.loops if product else outputs[0].shape or (),
        reduced=max(work.reduced for work in works),
        gemms=tuple(gemm for work in works for gemm in work.gemms),
        window=product.window if product else None,
        formula=tuple(steps),
        detail=pattern.detail,
        uncosted=next((work.uncosted for work in works if work.uncosted), None),
        custom_group=None if pattern.kind in GROUP_OF else group,
        traits=traits,
    )


def _has_mask(parts: list[Kernel], inputs: list[Buffer]) -> bool:
    """Return whether attention reads a tensor besides Q, K and V, which may be one and the same."""
    scores: set[Buffer] = set()
    for part in parts:
        if not part.work.gemms and scores.isdisjoint(part.inputs):
            continue  # it prepares Q, K or V
        others = part.inputs[2:] if part.work.gemms else part.inputs
        if any(b in inputs and b.number is None and b.tensor.elements != 1 for b in others):
            return True
        scores.update(part.outputs)
    return False


def _in_order(
    kernels: list[Kernel], composites: list[Kernel], producers: dict[Buffer, Kernel]
) -> tuple[list[Kernel], set[Kernel]]:
    """Return the kernels in an order that can run, and the composites that prevent one.

    A composite stands where its last part stood, or sooner if something needs an early part.
    It cannot run as a whole if a value leaves it and comes back.
    """
    whole = {part: composite for composite in composites for part in composite.parts}
    late = {buffer: composite for composite in composites for buffer in composite.outputs[1:]}
    lasts = {composite.parts[-1] for composite in composites}
    listed = [whole.get(k, k) for k in kernels if k not in whole or k in lasts]
    if not late:
        return listed, set()
    done: dict[Kernel, None] = {}
    for kernel in listed:
        path = [kernel]
        while path:
            for buffer in path[-1].inputs:
                producer = producers.get(buffer)
                if producer and (producer := whole.get(producer, producer)) not in done:
                    if producer in path:
                        cycle = {*path[path.index(producer) :]} & {*late.values()}
                        return [], cycle or {*composites}
                    path.append(producer)
                    break
            else:
                done[path.pop()] = None
    return list(done), set()
