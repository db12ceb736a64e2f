"""Where a cause is, as plain data: what its evidence and its reproducer are later made from."""

from collections.abc import Iterable

from pytest_npucov.guard.causes.grouping import Cause
from pytest_npucov.manifest.rows import StoredKernel


def lines_by_layer(rows: Iterable[StoredKernel]) -> dict[str, list[int]]:
    found: dict[str, dict[int, None]] = {}
    for row in rows:
        found.setdefault(row.layer, {})[row.line] = None
    return {layer: list(lines) for layer, lines in found.items()}


def neighbours(cause: Cause, layer: str | None) -> list[str]:
    """Return the other layers that the cause's kernels in this one are fused with, or were.

    How data is moved also depends on what made it: a producer may write its padding in place.
    """
    found: set[str] = set()
    for edit in cause.all_edits:
        if edit.node.layer == layer:
            moved = [
                source for node in edit.nodes if node.work.moves_data for source in node.inputs
            ]
            near = [*edit.nodes, *(source for source in moved if source.work.computes)]
            near += [*edit.others, *(main for node in near for main in node.joins)]
            found.update(node.layer for node in near)
    return sorted(found - {layer})
