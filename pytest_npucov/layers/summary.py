"""What the manifest keeps of one level's layers."""

from collections import Counter
from collections.abc import Iterable
from typing import TypedDict

from pytest_npucov.graph.kernel import Graph, Kernel, leaves
from pytest_npucov.layers.classes import Classes
from pytest_npucov.layers.families import FamilyBlock, families_of, find_blocks
from pytest_npucov.layers.paths import path_order
from pytest_npucov.layers.tree import parent
from pytest_npucov.layers.weights import trace_weights
from pytest_npucov.patterns.candidates import FusionCandidate, fusion_candidates
from pytest_npucov.support.memory import collector_paused

# A module's own figures, without those of the modules below it. FLOPs are for one call and leave
# out what is uncosted. `compute_dtypes` are those in which its weights reach their GEMMs.
LayerSummary = TypedDict(
    "LayerSummary",
    {
        "class": str | None,
        "family": str | None,
        "gemm_flops": int,
        "other_flops": int,
        "weight_bytes": int,
        "resident_bytes": int,
        "expanded_weights": int,
        "stored_dtypes": list[str],
        "compute_dtypes": list[str],
    },
)


class BlockSummary(TypedDict):
    family: str
    path: str
    parent: str
    index: int | None
    gemm_flops: int
    other_flops: int
    kernels: dict[str, int]
    """Executions for one call, by kind."""


class LevelSummary(TypedDict):
    layers: dict[str, LayerSummary]
    """Every module that has kernels or weights, and every module above one; "" is the root."""
    blocks: list[BlockSummary]
    fusion_candidates: list[FusionCandidate]


def summarise(graph: Graph, classes: Classes) -> LevelSummary:
    """Of a graph that has been analysed."""
    with collector_paused():
        blocks = find_blocks(graph.kernels)
        return {
            "layers": _layers(graph, classes, blocks),
            "blocks": [_block(block) for block in blocks],
            "fusion_candidates": fusion_candidates(graph),
        }


def flops_of(kernels: Iterable[Kernel]) -> tuple[int, int]:
    """The costed GEMM FLOPs and other FLOPs of one call."""
    gemm = other = 0
    for kernel in kernels:
        if not (kernel.load_time or kernel.uncosted):
            gemm += kernel.work.gemm_flops * kernel.trips
            other += kernel.work.other_flops * kernel.trips
    return gemm, other


def count_kinds(kernels: Iterable[Kernel]) -> Counter[str]:
    """Executions for one call."""
    counts: dict[str, int] = {}
    for kernel in kernels:
        if not kernel.load_time:
            counts[kernel.work.kind] = counts.get(kernel.work.kind, 0) + kernel.trips
    return Counter(dict(sorted(counts.items())))


def _layers(graph: Graph, classes: Classes, blocks: list[FamilyBlock]) -> dict[str, LayerSummary]:
    own: dict[str, list[Kernel]] = {"": []}
    for kernel in graph.kernels:
        own.setdefault(kernel.layer, []).append(kernel)
    weights = trace_weights(graph, leaves(graph.kernels))
    for path in [*own, *(weight.layer for weight in weights)]:
        own.setdefault(path, [])
        while (path := parent(path)) not in own:
            own[path] = []
    families = families_of(blocks)
    layers: dict[str, LayerSummary] = {}
    for path in sorted(own, key=lambda path: path_order(path) if path else ()):
        gemm_flops, other_flops = flops_of(own[path])
        layers[path] = {
            "class": classes.get(path),
            "family": families.get(path),
            "gemm_flops": gemm_flops,
            "other_flops": other_flops,
            "weight_bytes": 0,
            "resident_bytes": 0,
            "expanded_weights": 0,
            "stored_dtypes": [],
            "compute_dtypes": [],
        }
    for weight in weights:
        layer = layers[weight.layer]
        layer["weight_bytes"] += weight.stored_bytes
        layer["resident_bytes"] += weight.resident_bytes
        layer["expanded_weights"] += weight.expanded
        layer["stored_dtypes"] = sorted({*layer["stored_dtypes"], weight.stored_dtype})
        layer["compute_dtypes"] = sorted({*layer["compute_dtypes"], *weight.compute_dtypes})
    return layers


def _block(block: FamilyBlock) -> BlockSummary:
    gemm_flops, other_flops = flops_of(block.kernels)
    return {
        "family": block.family,
        "path": block.path,
        "parent": block.parent,
        "index": block.index,
        "gemm_flops": gemm_flops,
        "other_flops": other_flops,
        "kernels": dict(count_kinds(block.kernels)),
    }
