"""What the manifest keeps of one level's layers."""

from operator import attrgetter

from msgspec import Struct, field

from pytest_npucov.graph.kernel import Graph, leaves
from pytest_npucov.graph.paths import fold_paths, path_order
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.layers.classes import Classes
from pytest_npucov.layers.families import FamilyBlock, families_of, find_blocks
from pytest_npucov.layers.tree import parent
from pytest_npucov.layers.weights import Weight, trace_weights
from pytest_npucov.patterns.candidates import FusionCandidate, fusion_candidates


class LayerSummary(Struct):
    """A module's own figures for one call, without the modules below it or what is uncosted."""

    module_class: str | None = field(name="class")
    family: str | None
    gemm_flops: int
    other_flops: int
    weight_bytes: int
    resident_bytes: int
    expanded_weights: int
    stored_dtypes: list[str]
    compute_dtypes: list[str]
    """Those in which its weights reach their GEMMs."""


class BlockSummary(Struct):
    family: str
    path: str
    parent: str
    index: int | None
    gemm_flops: int
    other_flops: int
    kernels: dict[str, int]
    """Executions for one call, by kind."""


class LevelSummary(Struct):
    layers: dict[str, LayerSummary]
    """Every module that has kernels or weights, and every module above one; "" is the root."""
    blocks: list[BlockSummary]
    fusion_candidates: list[FusionCandidate]


def summarise(graph: Graph, classes: Classes) -> LevelSummary:
    """Return the layers, blocks and candidates for fusion of a graph that has been analysed."""
    blocks = find_blocks(graph.kernels)
    candidates = fusion_candidates(graph)
    for candidate in candidates:
        candidate.layers = fold_paths(candidate.layers)
    return LevelSummary(_layers(graph, classes, blocks), list(map(_block, blocks)), candidates)


def _layers(graph: Graph, classes: Classes, blocks: list[FamilyBlock]) -> dict[str, LayerSummary]:
    per_call = KernelTable(graph.kernels).per_call.grouped(attrgetter("layer"))
    weights: dict[str, list[Weight]] = {}
    for weight in trace_weights(graph, leaves(graph.kernels)):
        weights.setdefault(weight.layer, []).append(weight)
    paths = {""}
    for path in {kernel.layer for kernel in graph.kernels}.union(weights):
        while path not in paths:
            paths.add(path)
            path = parent(path)
    families, layers = families_of(blocks), {}
    for path in sorted(paths, key=lambda path: path_order(path) if path else ()):
        layer = layers[path] = LayerSummary(
            classes.get(path), families.get(path), 0, 0, 0, 0, 0, [], []
        )
        if path in per_call:
            layer.gemm_flops = per_call[path].gemm_flops
            layer.other_flops = per_call[path].other_flops
        if path in weights:
            _add_weights(layer, weights[path])
    return layers


def _add_weights(layer: LayerSummary, weights: list[Weight]) -> None:
    stored: set[str] = set()
    computed: set[str] = set()
    for weight in weights:
        layer.weight_bytes += weight.stored_bytes
        layer.resident_bytes += weight.resident_bytes
        layer.expanded_weights += weight.expanded
        stored.add(weight.stored_dtype)
        computed.update(weight.compute_dtypes)
    layer.stored_dtypes, layer.compute_dtypes = sorted(stored), sorted(computed)


def _block(block: FamilyBlock) -> BlockSummary:
    table = KernelTable(block.kernels).per_call
    figures = table.gemm_flops, table.other_flops, table.counts_by_kind()
    return BlockSummary(block.family, block.path, block.parent, block.index, *figures)
