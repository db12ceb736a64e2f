"""A level in outline: small, plain data from which levels are compared."""

from collections import Counter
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


class Outline(NamedTuple):
    layers: dict[str, tuple[Piece, ...]]
    lines: dict[int, tuple[str, str]]
    """The layer and op on each line, for the locations of later levels to point at."""
    in_use: frozenset[str] = frozenset()
    """The modules whose parameters some kernel reads."""


_Key = tuple[str, str, str, str, bool, int, bool]


def outline(graph: Graph) -> Outline:
    """Return the outline of a graph that has been analysed."""
    runs: dict[str, dict[object, int]] = {}
    samples: dict[object, Kernel] = {}
    for kernel in graph.kernels:
        op = kernel.parts[-1].op if kernel.parts else kernel.op
        key = (kernel.work, op, kernel.load_time, kernel.origin, kernel.uncosted)
        samples.setdefault(key, kernel)
        counts = runs.setdefault(kernel.layer, {})
        counts[key] = counts.get(key, 0) + kernel.trips
    known: dict[frozenset[tuple[object, int]], tuple[Piece, ...]] = {}
    layers = {}
    for layer, counts in runs.items():
        alike = frozenset(counts.items())
        if alike not in known:
            known[alike] = _pieces([(samples[key], count) for key, count in counts.items()])
        layers[layer] = known[alike]
    places: dict[tuple[str, str], tuple[str, str]] = {}  # shared, so that pickles stay small
    lines = {
        part.line: places.setdefault(place := (part.layer, part.op), place)
        for part in leaves(graph.kernels)
    }
    read = {buffer for kernel in graph.kernels for buffer in kernel.inputs}
    in_use = modules_of(weight.name for weight in graph.weights if weight in read)
    return Outline(layers, lines, frozenset(in_use.values()))


def _pieces(kernels: list[tuple[Kernel, int]]) -> tuple[Piece, ...]:
    totals: dict[_Key, Counter[str]] = {}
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
            total = totals.setdefault(key, Counter())
            total["count"] += count
            total["kernels"] += count * (part is main)
            total["gemm_flops"] += 0 if uncosted else count * work.gemm_flops
            total["flops"] += 0 if uncosted else count * work.flops
    return tuple(
        Piece(*key[:6], t["count"], t["kernels"], t["gemm_flops"], t["flops"], key[6])
        for key, t in sorted(totals.items())
    )
