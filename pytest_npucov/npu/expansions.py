"""Quantised weights that the compiler turns into wider ones in memory, and what that costs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import filterfalse
from typing import NamedTuple

from msgspec import Struct

from pytest_npucov.graph.kernel import Buffer, Kernel, is_constant, leaves
from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.npu.launches import Launch
from pytest_npucov.npu.simulate import Simulation

_CONVERTING_KINDS = ("cast", "elementwise", "dequantize")
_LOOKUPS = ("embedding", "gather")
_NONE = frozenset[Buffer]()


class Expansion(Struct, frozen=True):
    """The quantised weights of one entry point that are written out wider before they are used."""

    entry: str
    load_time: bool
    """They are expanded once and kept so. Otherwise each call expands them again."""
    weights: int
    stored_bytes: int
    """With their scales and zero points."""
    expanded_bytes: int
    extra_ms: float | None
    """Simulated, for one call, against products that read them as stored; null if unknown."""
    line: int
    """Of the op that writes the largest."""
    own_copy: bool = False
    """The compiler has allocated another copy of the same weights for another entry point."""


class _Derived(NamedTuple):
    """What a buffer is made from, if that is a quantised weight and other constants alone."""

    weight: Buffer
    sources: frozenset[Buffer]
    """The weight with its scales and zero points."""
    is_converted: bool

    @property
    def stored_bytes(self) -> int:
        return sum(map(_size, self.sources))


def expansions_of(simulation: Simulation) -> list[Expansion]:
    """Return what is expanded at load time and in each call, for each entry point.

    Before dispatches are formed the compiler may still fuse a dequantisation with its product, so
    only load-time work counts there.
    """
    if not any(map(_is_quantised, simulation.graph.weights)):
        return []
    kernels = leaves(simulation.graph.kernels)
    derived = _derive(kernels)
    groups: dict[tuple[str, bool], dict[Buffer, Kernel]] = {}
    for kernel in kernels:
        for buffer in _expanded_operands(kernel, derived):
            if maker := buffer.producer:
                groups.setdefault((kernel.entry, maker.load_time), {})[buffer] = maker
    copies = Counter(
        derived[buffer].weight
        for buffer in {b for (_, load_time), group in groups.items() if load_time for b in group}
    )
    is_allocated = simulation.graph.transient_bytes is not None
    found = []
    for (entry, load_time), makers in groups.items():
        origins = [derived[buffer] for buffer in makers]
        sources = frozenset[Buffer]().union(*(origin.sources for origin in origins))
        own = Counter(origin.weight for origin in origins)
        cycles = _extra_cycles(simulation, entry, {buffer: derived[buffer] for buffer in makers})
        found.append(
            Expansion(
                entry=entry,
                load_time=load_time,
                weights=len(own),
                stored_bytes=sum(map(_size, sources)),
                expanded_bytes=sum(map(_size, makers)),
                extra_ms=None if cycles is None else cycles / simulation.state.mhz / 1e3,
                line=makers[max(makers, key=_size)].line,
                own_copy=load_time
                and is_allocated
                and all(copies[o.weight] > own[o.weight] for o in origins),
            )
        )
    return found


def _is_quantised(buffer: Buffer) -> bool:
    """Return whether it is a weight of narrow numbers, be they packed into wider whole ones."""
    tensor = buffer.tensor
    widest = 8 if tensor.is_float else 32
    return buffer.role == "weight" and 1 < (bits_of(tensor.dtype) or 0) <= widest


def _size(buffer: Buffer) -> int:
    return buffer.tensor.bytes or 0


def _derive(kernels: Iterable[Kernel]) -> dict[Buffer, _Derived]:
    derived: dict[Buffer, _Derived] = {}
    fixed: dict[Buffer, frozenset[Buffer]] = {}  # the weights in each result that no call changes
    for kernel in kernels:
        inputs = kernel.inputs
        if kernel.work.gemms or not all(map(is_constant, filterfalse(fixed.__contains__, inputs))):
            continue
        sources, before, own = _NONE, [], []
        for buffer in inputs:
            if buffer in fixed:
                sources = sources | fixed[buffer] if sources else fixed[buffer]
                before += [derived[buffer]] if buffer in derived else []
            elif buffer.producer is None and buffer.role == "weight":
                sources |= {buffer}
                own += [_Derived(buffer, sources, False)] if _is_quantised(buffer) else []
        for buffer in kernel.outputs:
            fixed[buffer] = sources
        if before := before + own:
            main = max(before, key=lambda each: _size(each.weight)) if before[1:] else before[0]
            converts = main.is_converted or kernel.work.kind in _CONVERTING_KINDS
            derived.update(dict.fromkeys(kernel.outputs, _Derived(main.weight, sources, converts)))
    return derived


def _expanded_operands(kernel: Kernel, derived: dict[Buffer, _Derived]) -> Iterator[Buffer]:
    """Yield the wider forms of quantised weights that a product or a lookup reads from memory."""
    work = kernel.work
    if kernel.load_time or not (work.gemms or work.kind in _LOOKUPS):
        return
    pending = [buffer for buffer in kernel.inputs[:2] if buffer in derived]
    seen = set(pending)
    while pending:
        buffer = pending.pop()
        maker, origin = buffer.producer, derived[buffer]
        if maker and not maker.load_time and maker.dispatch is kernel.dispatch:
            earlier = [b for b in maker.inputs if b in derived and b not in seen]
            earlier = [b for b in earlier if derived[b].weight is origin.weight]
            seen.update(earlier)
            pending += earlier
        elif origin.is_converted and _size(buffer) > origin.stored_bytes:
            yield buffer


def _extra_cycles(
    simulation: Simulation, entry: str, expanded: dict[Buffer, _Derived]
) -> int | None:
    """Return what a call would save if its products read these buffers' weights as stored.

    The launches that only expand them would go, and so would their transfers. The others would
    move fewer bytes. That is unknown for a kernel whose cycles the target gives itself.
    """
    making = _makers(expanded)
    launches = [each for each in simulation.schedule if each.kernels[0].entry == entry]
    sides = {buffer: launch.on_npu for launch in launches for buffer in launch.writes}
    given = set(leaves(t.placed.kernel for t in simulation.kernels if t.source != "analytical"))
    model, extra, crossing = simulation.cost_model, 0, Counter[Buffer]()
    for launch in launches:
        only_expands = making.issuperset(launch.kernels)
        if not only_expands and expanded.keys().isdisjoint([*launch.reads, *launch.writes]):
            continue
        if any(kernel.uncosted or kernel in given for kernel in launch.kernels):
            return None
        lean = 0 if only_expands else _cycles(simulation, _as_stored(launch, expanded))
        extra += max(launch.cycles - lean, 0) * launch.trips
        for buffer in launch.reads:
            if buffer.producer in making and sides.get(buffer, launch.on_npu) != launch.on_npu:
                crossing[buffer] = model.transfer_cycles(_size(buffer))
    return extra + crossing.total()


def _makers(buffers: Iterable[Buffer]) -> set[Kernel]:
    """Return the kernels that run in each call to make these buffers."""
    found: set[Kernel] = set()
    pending = list(buffers)
    while pending:
        maker = pending.pop().producer
        if maker and not maker.load_time and maker not in found:
            found.add(maker)
            pending += maker.inputs
    return found


def _as_stored(launch: Launch, expanded: dict[Buffer, _Derived]) -> Launch:
    def lean(moved: dict[Buffer, int]) -> dict[Buffer, int]:
        return {
            b: size * expanded[b].stored_bytes // _size(b) if b in expanded else size
            for b, size in moved.items()
        }

    return replace(launch, reads=lean(launch.reads), writes=lean(launch.writes))


def _cycles(simulation: Simulation, launch: Launch) -> int:
    return sum(cost.cycles for cost in simulation.cost_model.launch_costs(launch))
