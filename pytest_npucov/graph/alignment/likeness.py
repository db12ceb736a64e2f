"""The ways in which two nodes can be alike, from the strictest to the loosest.

Each is a function to a key that like nodes share, or to None for a node that it says nothing of.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeAlias

from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.graph.stored.nodes import INPUT, RESULT, WEIGHT, Node
from pytest_npucov.graph.stored.parts import parts_in

Likeness: TypeAlias = Callable[[Node], Hashable]


def identity(node: Node) -> Hashable:
    """Arguments and results have a position, and some weights a name."""
    if node.work.kind in (INPUT, RESULT) or node.work.is_named:
        return node.work.kind, node.layer, node.id
    return None


def same_work(node: Node) -> Hashable:
    """The op that it is written as does not count, and neither does a reshape."""
    work = node.work
    when = node.load_time, node.trips, node.entry
    types = work.dtypes, work.result, work.lowered
    detail = work.detail, parts_in(work)
    return work.kind, detail, *types, node.size, work.operands, work.attributes, *when


def same_size(node: Node) -> Hashable:
    """The same job on as much data, in any dtype and at any time."""
    return same_job(node), node.size


def same_job(node: Node) -> Hashable:
    """A convolution may become a matmul, and a sum a smaller sum, but a sum no `tanh`."""
    work = node.work
    if work.uncosted:
        return work.kind, work.ops
    if work.group == GEMM:
        return GEMM, work.kind.endswith("attention")
    if work.kind == WEIGHT or work.moves_data:
        return work.kind
    if work.kind == "group_norm":  # a layer norm is one with a single group
        return "layer_norm", work.detail
    return work.kind, work.detail


def in_layer(likeness: Likeness) -> Likeness:
    return lambda node: (node.layer, likeness(node))


def fingerprints(
    nodes: Sequence[Node], neighbours: Mapping[Node, Sequence[Node]]
) -> dict[Node, int]:
    """Return a hash of each node with all that lies behind it. Neighbours must come first."""
    found: dict[Node, int] = {}
    for node in nodes:
        behind = sum([found[each] for each in neighbours[node]])  # their order is noise
        names = sum([hash(identity(each)) for each in node.inputs if each.work.is_named])
        found[node] = hash((same_work(node), identity(node), behind, names))
    return found
