"""All that a manifest knows of some layers, for `npucov show`."""

from collections import Counter
from collections.abc import Collection

from msgspec import Struct, field

from pytest_npucov.graph.paths import fold_paths, path_order
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.layers.tree import lineage
from pytest_npucov.manifest.rows import StoredKernel, kernel_table
from pytest_npucov.manifest.schema import LevelData, Manifest


class ShownKernel(Struct):
    name: str
    layer: str
    runs: int
    flops: int | None
    """Of all its runs; null if it is uncosted."""
    place: str
    reason: str
    """Why it is on the host, or uncosted."""
    simulated_ms: float | None
    bound: str
    engine: str
    lines: list[int]
    """Those of its ops in the dump. A composite has several."""
    dispatches: list[int]
    """Positions in the layer's `dispatches`."""


class ShownDispatch(Struct):
    name: str
    """The compiler's own. It is empty for a command, and before the code is outlined."""
    line: int
    is_command: bool
    load_time: bool
    read_bytes: int | None
    written_bytes: int | None
    shared_with: list[str]
    """The layers outside this one that have kernels in it."""


class ShownLayer(Struct):
    """One layer with all that is below it. It stands for those that have the same kernels."""

    layer: str
    alike: list[str]
    """Folded, and with this one."""
    kernels: list[ShownKernel]
    dispatches: list[ShownDispatch]
    simulated_ms: float | None
    """Of one call, at the level that is simulated; null if none of its kernels has a cost there."""
    simulated_ms_by_bound: dict[str, float]
    uncosted: int
    """How many kernels that time leaves out."""
    reported: dict[str, int | float] = field(default_factory=dict)
    """Its share of each figure that the compiler reports by layer."""
    ir: list[str] = field(default_factory=list)


def shown_layers(
    manifest: Manifest, target: str, level: str, modules: Collection[str]
) -> list[ShownLayer]:
    rows = kernel_table(manifest, target, level).rows
    below = _by_module(rows, modules)
    timed_rows = kernel_table(manifest, target).rows
    timed = _by_module(timed_rows, modules)
    alike: dict[object, list[str]] = {}
    for module in sorted(below, key=path_order):
        own = [rows[at] for at in below[module]]
        looks = Counter((row.work.name, row.trips, row.place, row.cycles) for row in own)
        alike.setdefault(frozenset(looks.items()), []).append(module)
    found = []
    for first, *others in alike.values():
        kernels, dispatches = _kernels_and_dispatches(manifest.levels[level], rows, below[first])
        in_a_call = KernelTable(timed_rows[at] for at in timed.get(first, ())).per_call
        by_bound: dict[str, float] = {}
        for row in in_a_call:
            if row.simulated_ms is not None:
                by_bound[row.bound] = by_bound.get(row.bound, 0) + row.simulated_ms
        time = sum(by_bound.values()) if by_bound else None
        by_bound = dict(sorted(by_bound.items(), key=lambda item: -item[1]))
        paths, uncosted = fold_paths([first, *others]), len(in_a_call.uncosted)
        found.append(ShownLayer(first, paths, kernels, dispatches, time, by_bound, uncosted))
        for name, figure in manifest.reported.items():
            shares = [share for layer, share in figure.layers.items() if first in lineage(layer)]
            if shares:
                found[-1].reported[name] = sum(shares)
    return found


def _by_module(rows: list[StoredKernel], modules: Collection[str]) -> dict[str, list[int]]:
    """Return the positions of the rows in each of the outermost of these modules."""
    found: dict[str, list[int]] = {}
    for at, row in enumerate(rows):
        module = next((path for path in lineage(row.layer) if path in modules), None)
        if module is not None and (row.cycles or not row.work.is_free):
            found.setdefault(module, []).append(at)
    return found


def _kernels_and_dispatches(
    level: LevelData, rows: list[StoredKernel], positions: list[int]
) -> tuple[list[ShownKernel], list[ShownDispatch]]:
    runs_in: dict[int, list[int]] = {at: [] for at in positions}
    layers = {rows[at].layer for at in positions}
    dispatches: list[ShownDispatch] = []
    for each in sorted(level.all_dispatches, key=lambda each: each.load_time):
        if own := [at for at in each.kernels if at in runs_in]:
            for at in own:
                runs_in[at].append(len(dispatches))
            others = fold_paths({rows[at].layer for at in each.kernels} - layers)
            when, sizes = (each.is_command, each.load_time), (each.read_bytes, each.written_bytes)
            dispatches.append(ShownDispatch(each.export, each.line, *when, *sizes, others))
    kernels = []
    for at in sorted(positions, key=lambda at: rows[at].load_time):
        row = rows[at]
        kernels.append(
            ShownKernel(
                name=row.work.name,
                layer=row.layer,
                runs=row.trips,
                flops=row.flops,
                place=row.place,
                reason=row.uncosted or row.reason,
                simulated_ms=row.simulated_ms,
                bound=row.bound,
                engine=row.engine,
                lines=[part.line for part in row.parts] or [row.line],
                dispatches=runs_in[at],
            )
        )
    return kernels, dispatches
