"""The rows of the page's module tree."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from pytest_npucov.graph.paths import path_order
from pytest_npucov.guard.findings import Diagnosis, LayerChange
from pytest_npucov.layers.tree import lineage, parent
from pytest_npucov.manifest.rows import HOST, StoredKernel
from pytest_npucov.manifest.schema import LevelData
from pytest_npucov.report.html.sides import Side, sides_of
from pytest_npucov.report.html.tables import Kernels, flops_text, simulated_ms, time_text
from pytest_npucov.report.text import layer_name
from pytest_npucov.report.totals import dispatches_text
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import counted, number, scaled, signed

_MOST_OPENED = 12


class TreeRow(Struct):
    """A module, with the totals of one call of all that is below it."""

    path: str
    name: str
    parent: int | None
    """The position of the row above it in the tree."""
    module_class: str
    cells: list[str]
    share: float
    """Its part of the simulated time, from 0 to 1."""
    is_open: bool
    change: str
    """How the module's own kernels changed, if they did."""
    change_below: str
    """How all that is below it changed, which shows while it is closed."""
    sides: tuple[Side, Side] | None
    """Its old and its new kernels."""


def tree_rows(
    level: LevelData, kernels: Kernels, diagnosis: Diagnosis | None, target: str
) -> list[TreeRow]:
    """Return the root and every module, parents first. The way to a few changed layers is open."""
    below: dict[str, list[StoredKernel]] = {"": []}
    weights = Counter[str]()
    own = kernels.per_call.grouped(lambda row: row.layer)
    changed = {change.layer: change for change in diagnosis.layer_changes} if diagnosis else {}
    changed_below: dict[str, list[str]] = {}
    marked = {*changed, *(diagnosis.layers if diagnosis else ())}
    for path in marked:
        for above in lineage(path)[:-1]:
            changed_below.setdefault(above, []).append(path)

    def cost(paths: Sequence[str]) -> str:
        return _cost([changed[path] for path in sorted(paths) if path in changed], target)

    for path in {*level.layers, *own, *marked}:
        for above in lineage(path):
            below.setdefault(above, []).extend(own.get(path, ()))
            weights[above] += level.layers[path].weight_bytes if path in level.layers else 0
    paths = sorted(below, key=lambda path: path_order(path) if path else ())
    places = {path: at for at, path in enumerate(paths)}
    whole_ms = simulated_ms(kernels) or 1

    def row(path: str) -> TreeRow:
        table, layer = Kernels(below[path]), level.layers.get(path)
        on_host = table.where(lambda row: row.place == HOST).executions
        inside = changed_below.get(path, [])
        return TreeRow(
            path=printable(path),
            name=layer_name(printable(path.rpartition(".")[2])),
            parent=places[parent(path)] if path else None,
            module_class=printable((layer and (layer.module_class or layer.family)) or ""),
            cells=[
                number(table.executions),
                number(on_host) if on_host else "",
                scaled(weights[path], "B") if weights[path] else "",
                flops_text(table),
                time_text(table),
            ],
            share=round(simulated_ms(table) / whole_ms, 4),
            is_open=bool(inside) and len(changed_below) <= _MOST_OPENED,
            change=f"changed{cost([path])}" if path in marked else "",
            change_below=f"{counted(len(inside), 'layer')} changed below{cost(inside)}"
            if inside
            else "",
            sides=sides_of(changed[path], target) if path in changed else None,
        )

    return [row(path) for path in paths]


def _cost(changes: Sequence[LayerChange], target: str) -> str:
    """Return what some changes cost together, after a colon, or nothing if they cost nothing."""
    time_ms = sum(
        change.simulated_ms_by_target.get(target, change.simulated_ms) or 0 for change in changes
    )
    dispatches = sum(change.dispatches for change in changes)
    costs = []
    if dispatches:
        costs.append(dispatches_text(dispatches))
    if round(time_ms, 12):
        costs.append(f"{signed(time_ms)} ms simulated")
    return f": {', '.join(costs)}" if costs else ""
