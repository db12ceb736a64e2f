"""Where a cause is, as plain data: what its evidence and its reproducer are later made from."""

from collections.abc import Iterable, Mapping
from functools import cache

from pytest_npucov.graph.stored.nodes import Node, readers_of
from pytest_npucov.guard.causes.grouping import Cause
from pytest_npucov.guard.edits.comparing import Aligned
from pytest_npucov.guard.findings import Finding
from pytest_npucov.manifest.rows import StoredKernel


def lines_by_layer(rows: Iterable[StoredKernel]) -> dict[str, list[int]]:
    found: dict[str, dict[int, None]] = {}
    for row in rows:
        found.setdefault(row.layer, {})[row.line] = None
    return {layer: list(lines) for layer, lines in found.items()}


def add_neighbours(told: Iterable[tuple[Cause, Finding]], graphs: Mapping[str, Aligned]) -> None:
    """Give each finding the layers that its kernels in the first layer are fused with, or were.

    How data is moved also depends on what is on either side: a producer may write its padding in
    place, and a reader may take in a transpose.
    """

    @cache
    def readers(level: str) -> dict[Node, list[Node]]:
        return readers_of([*graphs[level].old, *graphs[level].new]) if level in graphs else {}

    for cause, finding in told:
        layer = next(iter(finding.kernel_lines), None)
        near: list[Node] = []
        for level, edits in cause.edits.items():
            for edit in (edit for edit in edits if edit.node.layer == layer):
                near += [*edit.nodes, *edit.others]
                for node in (node for node in edit.nodes if node.work.moves_data):
                    beside = [*node.inputs, *readers(level).get(node, ())]
                    near += [other for other in beside if other.work.computes]
        layers = {each.layer for node in near for each in (node, *node.joins)}
        finding.neighbours = sorted(layers - {layer})
