"""The analysis of one level: composites and layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from pytest_npucov.graph.kernel import Graph, Kernel, leaves
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.layers.attribution import attribute
from pytest_npucov.layers.carrying import carried_layers
from pytest_npucov.layers.nameless import name_layers
from pytest_npucov.layers.quantisation import mark_quantised_weights
from pytest_npucov.layers.tree import enclosing
from pytest_npucov.patterns.composites import form_composites
from pytest_npucov.patterns.definitions import Pattern
from pytest_npucov.support.speed import collector_paused

SourceLayers: TypeAlias = Callable[[str], Mapping[int, str] | None]
"""The layer of each line of the dump that a location names, if that dump is at hand."""


def analyse(
    graph: Graph,
    patterns: Sequence[Pattern] = (),
    source_layers: SourceLayers | None = None,
    source_graph: Callable[[], Graph | None] | None = None,
) -> Graph:
    """Return the graph with its composites formed, and set `layer` on its kernels in place.

    The last two arguments are called only if weights have no names. `source_graph` gives the
    analysed source level, whose layers are carried along the aligned graph.
    """
    with collector_paused():
        mark_quantised_weights(graph.kernels)
        kernels = form_composites(graph, patterns)
        analysed = replace(graph, kernels=kernels)
        given = _described(kernels) if any(kernel.layer for kernel in graph.kernels) else {}
        if not (given or _mostly_named(graph)):
            given = _located(kernels, source_layers) if source_layers else {}
            # In dispatches the alignment comes first, so that printing locations moves nothing.
            if source_graph and (graph.is_dispatched or not given) and (source := source_graph()):
                given = carried_layers(source, analysed) or given
            if not (given or any(weight.name for weight in graph.weights)):
                given = name_layers(kernels)
        attribute(kernels, graph.weights, given)
        for dispatch in graph.all_dispatches:
            dispatch.layer = _busiest_layer(dispatch.kernels)
    return analysed


def _busiest_layer(kernels: Sequence[Kernel]) -> str:
    """Return the layer with most GEMM FLOPs, then most FLOPs, then most bytes, of these kernels."""
    layers = {kernel.layer for kernel in kernels}
    if len(layers) < 2:
        return next(iter(layers), "")
    tables = KernelTable(kernels).grouped(lambda kernel: kernel.layer)
    return max((t.gemm_flops, t.flops, t.bytes, layer) for layer, t in tables.items())[-1]


def _described(kernels: Sequence[Kernel]) -> dict[Kernel, str]:
    """Return the layers that the dump itself names.

    A composite is in the layer around its parts, or in its last part's if that would be the root.
    """
    for part in leaves(kernels):
        part.named = part.layer
    named = {k: [part.layer for part in leaves([k]) if part.layer] for k in kernels}
    return {kernel: enclosing(layers) or layers[-1] for kernel, layers in named.items() if layers}


def _mostly_named(graph: Graph) -> bool:
    """Return whether most weight bytes have a name. Compilers add small nameless constants."""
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
