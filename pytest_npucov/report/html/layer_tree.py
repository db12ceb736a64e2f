"""The rows of the page's module tree."""

from collections import Counter
from collections.abc import Collection

from msgspec import Struct

from pytest_npucov.layers.paths import path_order
from pytest_npucov.layers.tree import lineage, parent
from pytest_npucov.manifest.rows import HOST, StoredKernel
from pytest_npucov.manifest.schema import LevelData
from pytest_npucov.report.html.tables import Kernels, flops_text, simulated_ms, time_text
from pytest_npucov.report.text import layer_name
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import number, scaled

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
    is_changed: bool
    is_open: bool


def tree_rows(level: LevelData, kernels: Kernels, changed: Collection[str]) -> list[TreeRow]:
    """Return the root and every module, parents first. The way to a few changed layers is open."""
    below: dict[str, list[StoredKernel]] = {"": []}
    weights = Counter[str]()
    own = kernels.per_call.grouped(lambda row: row.layer)
    for path in {*level.layers, *own}:
        for above in lineage(path):
            below.setdefault(above, []).extend(own.get(path, ()))
            weights[above] += level.layers[path].weight_bytes if path in level.layers else 0
    paths = sorted(below, key=lambda path: path_order(path) if path else ())
    places = {path: at for at, path in enumerate(paths)}
    opened = {above for path in changed for above in lineage(path)[:-1]}
    whole_ms = simulated_ms(kernels) or 1

    def row(path: str) -> TreeRow:
        table, layer = Kernels(below[path]), level.layers.get(path)
        on_host = table.where(lambda row: row.place == HOST).executions
        return TreeRow(
            path=printable(path),
            name=layer_name(printable(path.rpartition(".")[2])),
            parent=places[parent(path)] if path else None,
            module_class=printable((layer and (layer.module_class or layer.family)) or ""),
            cells=[
                number(table.executions),
                number(on_host) * bool(on_host),
                scaled(weights[path], "B") * bool(weights[path]),
                flops_text(table),
                time_text(table),
            ],
            share=round(simulated_ms(table) / whole_ms, 4),
            is_changed=path in changed,
            is_open=path in opened and len(opened) <= _MOST_OPENED,
        )

    return [row(path) for path in paths]
