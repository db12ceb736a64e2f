"""The analysis of one level: composites and layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from pytest_npucov.analysis.attribution import attribute
from pytest_npucov.analysis.composites import form_composites
from pytest_npucov.analysis.nameless import name_layers
from pytest_npucov.analysis.patterns import Pattern
from pytest_npucov.kernels.graph import Graph, Kernel
from pytest_npucov.support.memory import collector_paused

SourceLayers: TypeAlias = Callable[[str], Mapping[int, str] | None]
"""The layer of each line of the dump that a location names, if that dump is at hand."""


def analyse(
    graph: Graph, patterns: Sequence[Pattern] = (), source_layers: SourceLayers | None = None
) -> Graph:
    """The graph with its composites formed. `layer` is set on the kernels, which are shared."""
    with collector_paused():
        kernels = form_composites(graph, patterns)
        named = sum(bool(weight.name) for weight in graph.weights)
        given: dict[Kernel, str] = {}
        if source_layers and 2 * named <= len(graph.weights) and not _mostly_named(graph):
            given = _located(kernels, source_layers)
        if not (given or named):
            given = name_layers(kernels)
        attribute(kernels, graph.weights, given)
    return replace(graph, kernels=kernels)


def _mostly_named(graph: Graph) -> bool:
    """By size, since a compiler adds many small constants of its own."""
    return sum((w.tensor.bytes or 0) * (1 if w.name else -1) for w in graph.weights) > 0


def _located(kernels: Sequence[Kernel], source_layers: SourceLayers) -> dict[Kernel, str]:
    layers_in = cache(source_layers)
    found = {}
    for kernel in kernels:
        if kernel.origin:
            file, line = kernel.origin
            layer = (layers_in(file) or {}).get(line)
            if layer is not None:
                found[kernel] = layer
    return found
