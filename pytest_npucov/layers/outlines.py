"""A level in outline: small, plain data from which levels are compared."""

from typing import NamedTuple

from pytest_npucov.graph.kernel import Graph, Kernel, leaves
from pytest_npucov.graph.work import Work
from pytest_npucov.layers.tree import modules_of


class Piece(NamedTuple):
    """Ops of one layer that are alike."""

    op: str
    whole: str
    """The kind of the composite that they are part of, or else their own."""
    kind: str
    detail: str
    load_time: bool
    line: int
    """In the dump that their location names; 0 without one."""
    runs: int
    kernels: int
    """Executions of `whole`, which one part of each composite counts."""
    gemm_flops: int
    flops: int
    uncosted: bool

    @property
    def likeness(self) -> tuple[str, str, str]:
        """Return what tells whether pieces of two levels are the same work."""
        return self.whole, self.kind, self.detail


class Outline(NamedTuple):
    alike: list[tuple[Piece, ...]]
    """The pieces of each distinct layer. Most layers repeat."""
    layers: dict[str, int]
    """Which of `alike` each layer is."""
    lines: dict[int, tuple[str, str]]
    """The layer and op on each line, for the locations of later levels to point at."""
    in_use: frozenset[str] = frozenset()
    """The modules whose parameters some kernel reads."""

    def pieces(self, which: int | None) -> tuple[Piece, ...]:
        """Return one of `alike`, or no pieces for a layer that this level lacks."""
        return () if which is None else self.alike[which]


_Key = tuple[str, str, str, str, bool, int, bool]


def outline(graph: Graph, is_first: bool = True) -> Outline:
    """Return the outline of a graph that has been analysed. Only a first level needs `lines`."""
    runs: dict[str, dict[object, int]] = {}
    samples: dict[object, Kernel] = {}
    for kernel in graph.kernels:
        op = kernel.parts[-1].op if kernel.parts else kernel.op
        key = (kernel.work, op, kernel.load_time, kernel.origin, kernel.uncosted)
        samples.setdefault(key, kernel)
        counts = runs.setdefault(kernel.layer, {})
        counts[key] = counts.get(key, 0) + kernel.trips
    known: dict[frozenset[tuple[object, int]], int] = {}
    alike: list[tuple[Piece, ...]] = []
    layers = {}
    for layer, counts in runs.items():
        layers[layer] = known.setdefault(frozenset(counts.items()), len(known))
        if len(alike) < len(known):
            alike.append(_pieces([(samples[key], count) for key, count in counts.items()]))
    lines = {part.line: (part.layer, part.op) for part in leaves(graph.kernels)} if is_first else {}
    read = {buffer for kernel in graph.kernels for buffer in kernel.inputs}
    in_use = modules_of(weight.name for weight in graph.weights if weight in read)
    return Outline(alike, layers, lines, frozenset(in_use.values()))


def _pieces(kernels: list[tuple[Kernel, int]]) -> tuple[Piece, ...]:
    totals: dict[_Key, list[int]] = {}
    for kernel, count in kernels:
        parts = leaves([kernel])
        main = max(reversed(parts), key=lambda part: part.work.gemm_flops)
        for part in parts:
            work: Work = part.work
            line = part.origin[1] if part.origin else 0
            uncosted = bool(kernel.uncosted)
            key = (
                part.op,
                kernel.work.kind,
                work.kind,
                work.detail,
                part.load_time,
                line,
                uncosted,
            )
            total = totals.setdefault(key, [0, 0, 0, 0])
            total[0] += count
            if part is main:
                total[1] += count
            if not uncosted:
                total[2] += count * work.gemm_flops
                total[3] += count * work.flops
    return tuple(
        Piece(*key[:6], runs, wholes, gemm_flops, flops, key[6])
        for key, (runs, wholes, gemm_flops, flops) in sorted(totals.items())
    )
