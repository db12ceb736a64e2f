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
    """Return the other layers that the cause's kernels in this one are fused with, or were."""
    found: set[str] = set()
    for edit in cause.all_edits:
        if edit.node.layer == layer:
            mains = [*edit.others, *(main for node in edit.nodes for main in node.joins)]
            found.update(main.layer for main in mains)
    return sorted(found - {layer})
