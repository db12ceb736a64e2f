"""Finds where patterns are computed, on the scalar dataflow across kernels.

One pass notes which terms each buffer may be, without asking whether a name is the same tensor
throughout. Only where a whole pattern may end is that searched for, and what the search finds is
kept as a `Wiring`, which is quick to lay over the next layer.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from msgspec import Struct, field

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.graph.work import Work
from pytest_npucov.patterns.definitions import Pattern
from pytest_npucov.patterns.spellings import (
    ANY,
    CONSTANT,
    POINTWISE,
    SAME,
    STATIC,
    WEIGHTED,
    Spellings,
    fits,
    is_pointwise,
)
from pytest_npucov.patterns.steps import Steps, steps_of

_MOST_PREPARING_KERNELS = 64
_MOST_TRIES = 20_000


class _Reading(Struct, eq=False):
    """The terms of patterns that each step of a work may compute, as sets of symbols."""

    steps: Steps
    symbols: tuple[int, ...]
    outputs: tuple[int, ...]
    ends: tuple[tuple[Pattern, int], ...]
    """The patterns that may end here."""
    shapes: "list[Wiring]"


class Wiring(Struct, eq=False):
    """How the kernels of a match are connected, listed from the result backwards."""

    pattern: Pattern
    links: list[tuple[int, int, _Reading | None]] = field(default_factory=list)
    """For each input of each kernel: which kernel and slot, and the reading of its producer
    if that is the next kernel of the match."""
    repeats: list[tuple[int, int]] = field(default_factory=list)
    """Links that carry the same buffer."""
    operands: list[int] = field(default_factory=list)
    """The links on the way to each name of the pattern, in the order of the names."""
    optional: list[bool] = field(default_factory=list)
    """For each kernel, whether it only prepares weights or constants."""


class Match(Struct, eq=False):
    shape: Wiring
    kernels: list[Kernel]
    buffers: list[Buffer]
    """One for each link."""


class _Found(NamedTuple):
    """The kernels and names that a search has matched so far."""

    kernels: tuple[Kernel, ...]
    names: Mapping[str, tuple[Buffer, ...]]
    """For each name, the buffer that is read, and then those that it is a cast or copy of."""
    detours: tuple[Buffer, ...] = ()
    """Casts and copies of a name that only some of its readers use. They join the composite."""
    constants: tuple[str, ...] = ()
    """Names that stand for a number written inside a kernel."""


_Search: TypeAlias = Iterator[_Found]


class Matcher:
    def __init__(
        self, spellings: Spellings, kernels: Sequence[Kernel], steps: dict[tuple[Work, bool], Steps]
    ) -> None:
        """`steps` caches `steps_of` between rounds, by work and by whether a pattern calls it."""
        self._spellings = spellings
        self._steps = steps
        self._symbols: dict[Buffer, int] = {}
        self._readings: dict[Kernel, _Reading] = {}
        self._tries = 0
        self._dispatched = all(kernel.dispatch for kernel in kernels)
        self.producers: dict[Buffer, Kernel] = {}
        self.ends: list[Kernel] = []
        """The kernels at which a pattern may end, in program order."""
        known: dict[tuple[object, ...], _Reading] = {}
        symbols, readings, producers = self._symbols, self._readings, self.producers
        for kernel in kernels:
            parts: list[object] = [kernel.work]
            for buffer in kernel.inputs:
                parts.append(symbols.get(buffer) or self._source(buffer))
            reading = known.get(key := tuple(parts))
            if reading is None:
                reading = known[key] = self._read(kernel)
            readings[kernel] = reading
            for at, buffer in enumerate(kernel.outputs):
                symbols[buffer], producers[buffer] = reading.outputs[at], kernel
            if reading.ends:
                self.ends.append(kernel)

    def match(self, last: Kernel) -> Match | None:
        """Return the match of the first pattern that ends at this kernel, if there is one."""
        reading = self._readings[last]
        for pattern, symbol in reading.ends:
            for shape in reading.shapes:
                if shape.pattern is pattern and (match := self._lay(shape, last)):
                    return match
            self._tries = 0
            start = _Found((last,), {})
            for found in self._at_node(symbol, last, reading.steps.result, start):
                if self._holds(pattern, found):
                    match = self._describe(pattern, found)
                    reading.shapes.append(match.shape)
                    return match
        return None

    def _takes_casts(self, pattern: Pattern) -> bool:
        """An activation op may widen its data, and in a dispatch those casts are kernels."""
        is_activation = GROUP_OF.get(pattern.kind, pattern.group) == "activation"
        return pattern.with_casts or (self._dispatched and is_activation)

    def _source(self, buffer: Buffer) -> int:
        found = self._spellings.of_data(buffer.role in ("weight", "constant"), buffer.tensor.dtype)
        if buffer.role == "weight":
            found |= WEIGHTED
        if buffer.number is not None or (found & STATIC and buffer.tensor.elements == 1):
            found |= self._spellings.of_number(buffer.number)
        self._symbols[buffer] = found
        return found

    def _read(self, kernel: Kernel) -> _Reading:
        spellings, work = self._spellings, kernel.work
        steps = self._steps.get(key := (work, work.kind in spellings.calls))
        if steps is None:
            steps = self._steps[key] = steps_of(work, spellings.calls)
        inputs = tuple([self._symbols[buffer] for buffer in kernel.inputs])
        symbols = _symbols_of(steps, inputs, spellings)
        result = symbols[steps.result]
        static = all(found & STATIC for found in inputs)
        kept = result if static else result & ~(CONSTANT | STATIC)
        if static and any(found & WEIGHTED for found in inputs):
            kept |= WEIGHTED
        outputs = tuple([kept | spellings.of_data(static, t.dtype) for t in work.outputs])
        narrows = work.kind == "cast" and _widening(work) < 0
        ends = [
            (pattern, symbol)
            for pattern, symbol in spellings.roots
            if outputs
            and symbol & result
            and (steps.passes is None or (narrows and self._takes_casts(pattern)))
        ]
        return _Reading(steps, symbols, outputs, tuple(ends), [])

    def _at_node(self, symbol: int, kernel: Kernel, at: int, found: _Found) -> _Search:
        reading = self._readings[kernel]
        self._tries += 1
        if not symbol & reading.symbols[at] or self._tries > _MOST_TRIES:
            return
        op, args, value = reading.steps.nodes[at]
        if op == "input":
            yield from self._at_buffer(symbol, kernel.inputs[int(value or 0)], found)
            return
        rules = self._spellings.rules[symbol]
        if operand := self._spellings.operands.get(symbol):
            if operand.name not in found.names:
                yield found._replace(constants=(*found.constants, operand.name))
        elif not rules:
            yield found
        given = [reading.symbols[arg] for arg in args]
        for rule, wanted in rules:
            if rule == SAME:
                yield from self._at_node(wanted[0], kernel, at, found)
            elif rule == POINTWISE and is_pointwise(op):
                for arg in args:
                    yield from self._at_node(wanted[0], kernel, arg, found)
            elif rule == op and fits(wanted, given):
                yield from self._at_nodes(wanted, kernel, args, found)

    def _at_nodes(
        self, symbols: Sequence[int], kernel: Kernel, places: Sequence[int], found: _Found
    ) -> _Search:
        for further in self._at_node(symbols[0], kernel, places[0], found):
            if len(symbols) == 1:
                yield further
            else:
                yield from self._at_nodes(symbols[1:], kernel, places[1:], further)

    def _at_buffer(self, symbol: int, buffer: Buffer, found: _Found) -> _Search:
        if not symbol & self._symbols[buffer]:
            return
        rules, operand = self._spellings.rules[symbol], self._spellings.operands.get(symbol)
        if rules and rules[0][0] == SAME:
            for _, (option,) in rules:
                yield from self._at_buffer(option, buffer, found)
            return
        if not rules and not operand:
            yield found
            return
        way, passed = [buffer], []
        while producer := self.producers.get(way[-1]):
            passed.append(producer)
            steps = self._readings[producer].steps
            if steps.passes is None:
                if rules:
                    further = found._replace(kernels=(*found.kernels, *passed))
                    yield from self._at_node(symbol, producer, steps.result, further)
                break
            way.append(producer.inputs[steps.passes])
        if operand and operand.name not in found.constants:
            before = found.names.get(operand.name)
            if before is None:
                yield found._replace(names={**found.names, operand.name: tuple(way)})
            elif before[0] is buffer:
                yield found
            elif _is_same(before[-1], way[-1]):
                apart = [b for b in (*way, *before) if b not in way or b not in before]
                yield found._replace(detours=(*found.detours, *apart))

    def _holds(self, pattern: Pattern, found: _Found) -> bool:
        works = [kernel.work for kernel in found.kernels]
        last = works[0]
        if last.kind == "cast":  # only the cast that gives back the type that went in
            data = self._data_way(pattern, found)
            dtype = next((w.dtype for w in works if w.gemms), data and data[-1].tensor.dtype)
            if len(works) < 2 or works[1].kind == "cast" or last.outputs[0].dtype != dtype:
                return False
        elif len(works) == 1 and last.kind not in ("elementwise", "reduction") and not last.gemms:
            return False  # it has its name already
        reduced = max(work.reduced for work in works)
        sources = [found.names[name][-1] for name in pattern.along_reduction if name in found.names]
        return any(work.uncosted for work in works) or all(
            source.number is not None or source.tensor.elements == reduced for source in sources
        )

    def _data_way(self, pattern: Pattern, found: _Found) -> tuple[Buffer, ...]:
        """Return the buffer of the first name, and the one before if a cast widened it."""
        way = next((found.names[name] for name in pattern.names if name in found.names), ())
        if (
            self._takes_casts(pattern)
            and len(way) > 1
            and not any(k.work.gemms for k in found.kernels)
        ):
            work = self.producers[way[0]].work
            if work.kind == "cast" and _widening(work) > 0:
                return way[:2]
        return way[:1]

    def _describe(self, pattern: Pattern, found: _Found) -> Match:
        inner = (*self._data_way(pattern, found)[:-1], *found.detours)
        members = {*found.kernels, *map(self.producers.get, inner)}
        pending = [found.names[name][0] for name in pattern.weights if name in found.names]
        most = len(members) + _MOST_PREPARING_KERNELS
        while pending and len(members) < most:
            producer = self.producers.get(buffer := pending.pop())
            if producer and producer not in members and self._symbols[buffer] & WEIGHTED:
                members.add(producer)
                pending += producer.inputs
        shape, kernels = Wiring(pattern), [found.kernels[0]]
        buffers: list[Buffer] = []
        for at, kernel in enumerate(kernels):  # it grows as producers are met
            shape.optional.append(at > 0 and bool(self._symbols[kernel.outputs[0]] & STATIC))
            for slot, buffer in enumerate(kernel.inputs):
                producer = self.producers.get(buffer)
                if buffer in buffers:
                    shape.repeats.append((buffers.index(buffer), len(buffers)))
                if producer and producer in members and producer not in kernels:
                    shape.links.append((at, slot, self._readings[producer]))
                    kernels.append(producer)
                else:
                    shape.links.append((at, slot, None))
                buffers.append(buffer)
        for name in pattern.names:
            way = found.names.get(name, ())
            shape.operands += [buffers.index(buffer) for buffer in way if buffer in buffers]
        return Match(shape, kernels, buffers)

    def _lay(self, shape: Wiring, last: Kernel) -> Match | None:
        kernels, buffers = [last], []
        producers, readings = self.producers, self._readings
        for at, slot, reading in shape.links:
            buffer = kernels[at].inputs[slot]
            buffers.append(buffer)
            if reading:
                producer = producers.get(buffer)
                if producer is None or readings[producer] is not reading:
                    return None
                kernels.append(producer)
        for first, again in shape.repeats:
            if buffers[first] is not buffers[again]:
                return None
        if len(set(buffers)) + len(shape.repeats) != len(buffers):
            return None
        return Match(shape, kernels, buffers)


@lru_cache(maxsize=1024)
def _symbols_of(steps: Steps, inputs: tuple[int, ...], spellings: Spellings) -> tuple[int, ...]:
    symbols: list[int] = []
    for op, args, value in steps.nodes:
        if op == "input":
            symbols.append(inputs[int(value or 0)])
        elif op == "const":
            symbols.append(spellings.of_number(value))
        elif args:
            symbols.append(spellings.of_step(op, tuple([symbols[arg] for arg in args])))
        else:
            symbols.append(ANY)
    return tuple(symbols)


def _is_same(first: Buffer, second: Buffer) -> bool:
    """At `stream`, each dispatch that reads parts lying side by side joins them for itself."""
    one, other = first.producer, second.producer
    if one and other and one.work.is_free and other.work.is_free:
        return one.inputs == other.inputs
    return first is second


def _widening(cast: Work) -> int:
    """Return how many bits a cast adds to each element."""
    if not (cast.inputs and cast.outputs):
        return 0
    return (bits_of(cast.outputs[0].dtype) or 0) - (bits_of(cast.inputs[0].dtype) or 0)
