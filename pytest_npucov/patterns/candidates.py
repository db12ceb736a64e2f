"""Chains of kernels that recur and match no pattern: candidates for fusion."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from msgspec import Struct

from pytest_npucov.graph.kernel import Buffer, Graph, Kernel
from pytest_npucov.graph.work import Work

_FOLLOWING_KINDS = (
    "elementwise",
    "cast",
    "reduction",
    "transpose",
    "copy",
    "quantize",
    "dequantize",
)
_LONGEST_CHAIN = 6
_MOST_CANDIDATES = 12


class FusionCandidate(Struct):
    chain: list[str]
    """Kinds in dataflow order. Each result but the last is read by the next kernel alone."""
    count: int
    """Executions for one call."""
    saved_bytes: int
    """The writing and reading of the results in between, for one call."""
    layers: list[str]
    """Folded paths."""


def fusion_candidates(graph: Graph) -> list[FusionCandidate]:
    """Those that would save the most traffic first."""
    kernels = [k for k in graph.kernels if not (k.load_time or k.uncosted) and k.outputs]
    readers = Counter(chain(graph.outputs, *[kernel.inputs for kernel in graph.kernels]))
    open_chains: dict[Buffer, list[Kernel]] = {}
    chains = []
    for kernel in kernels:
        found = None
        if kernel.work.kind in _FOLLOWING_KINDS or kernel.work.group == "activation":
            for buffer in kernel.inputs:
                before = open_chains.get(buffer)
                if before and before[-1].trips == kernel.trips and len(before) < _LONGEST_CHAIN:
                    found = before
                    break
        if found is None:
            found = []
            chains.append(found)
        found.append(kernel)
        if readers[kernel.outputs[0]] == 1:
            open_chains[kernel.outputs[0]] = found
    alike: dict[tuple[str, ...], list[list[Kernel]]] = {}
    for found in chains:
        if len(found) > 1:
            alike.setdefault(tuple([_label(kernel.work) for kernel in found]), []).append(found)
    candidates = [_candidate(labels, found) for labels, found in alike.items()]
    frequent = [candidate for candidate in candidates if candidate.count > 1]
    return sorted(frequent, key=lambda c: (-c.saved_bytes, c.chain))[:_MOST_CANDIDATES]


def _label(work: Work) -> str:
    """A kind, or for plain arithmetic what it computes."""
    return work.detail if work.kind in ("elementwise", "reduction") and work.detail else work.kind


def _result_bytes(work: Work) -> int:
    return work.written_bytes if len(work.outputs) == 1 else work.outputs[0].bytes or 0


def _candidate(labels: tuple[str, ...], chains: Sequence[list[Kernel]]) -> FusionCandidate:
    return FusionCandidate(
        chain=list(labels),
        count=sum(found[0].trips for found in chains),
        saved_bytes=sum(2 * _result_bytes(k.work) * k.trips for c in chains for k in c[:-1]),
        layers=[found[0].layer for found in chains],
    )
