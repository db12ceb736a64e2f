"""Each layer that changed, with its kernels on both sides: how they are launched, and where."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from pytest_npucov.graph.exports import LAUNCHES
from pytest_npucov.graph.stored.nodes import ENDS, TRANSFER, Node
from pytest_npucov.guard.baselines.records import CoverageBaseline
from pytest_npucov.guard.causes.costs import Costs
from pytest_npucov.guard.comparison import Comparison
from pytest_npucov.guard.edits.edit import Edit
from pytest_npucov.guard.findings import LayerChange, PlacedKernel


def layer_changes(
    told: Mapping[str, list[Edit]], changed: Sequence[str], comparison: Comparison, costs: Costs
) -> Iterator[LayerChange]:
    """Yield each changed layer: at a level that decides if it changed there.

    One without edits was only placed or launched otherwise, which shows where that figure is taken.
    """
    levels: dict[str, str] = {}
    for level in sorted(told, key=lambda level: level not in comparison.deciding_levels):
        for edit in told[level]:
            for node in edit.nodes:
                levels.setdefault(node.layer, level)
    for shift in comparison.shifts:
        if shift.row.name in ("on_host", "dispatches") and shift.by_layer:
            for layer in changed:
                if layer in shift.by_layer:
                    levels.setdefault(layer, shift.level)

    for level in dict.fromkeys(levels.values()):
        layers = [layer for layer in levels if levels[layer] == level]
        old, new = (_placed(comparison, level, layers, of_new) for of_new in (False, True))
        for layer in layers:
            counts = _counts(old[layer]), _counts(new[layer])
            dispatches = int(costs.more("dispatches", [layer]))
            change = LayerChange(layer, level, *counts, dispatches, *costs.times([layer]))
            change.old_kernels, change.new_kernels = old[layer], new[layer]
            yield change


def _counts(kernels: Sequence[PlacedKernel]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for each in kernels:
        counts[each.kernel] = counts.get(each.kernel, 0) + each.count
    return counts


def _placed(
    comparison: Comparison, level: str, layers: Collection[str], of_new: bool
) -> dict[str, list[PlacedKernel]]:
    """Return one side's kernels in each of these layers, with like ones as one."""
    own: dict[str, list[Node]] = {layer: [] for layer in layers}
    members: dict[Node, list[Node]] = {}
    for node in comparison.nodes(level, of_new=of_new):
        if node.work.kind in ENDS or node.work.is_free:
            continue
        if node.layer in own:
            own[node.layer].append(node)
        for main in dict.fromkeys(node.joins):
            members.setdefault(main, []).append(node)

    side = comparison.new if of_new else comparison.old
    on_host: dict[str, dict[Node, bool]] = {}
    for target in side.targets:
        coverage = side.of(CoverageBaseline, target)
        if coverage and coverage.level == level:
            on_host[target] = _on_host(coverage, own)

    found = {}
    for layer, nodes in own.items():
        alike: dict[str, PlacedKernel] = {}
        for node in nodes:
            placed = PlacedKernel(
                kernel=_with_traits(node),
                dispatches=node.leads,
                is_command=node.is_command,
                fused_with=sorted(each.work.label for each in members.get(node, ())),
                fused_into=sorted({_as_seen_from(layer, main) for main in node.joins}),
                device=node.device,
                engine=node.engine,
                on_host={target: it[node] for target, it in on_host.items() if node in it},
            )
            alike.setdefault(repr(placed), placed).count += node.trips
        found[layer] = [alike[key] for key in sorted(alike)]
    return found


def _on_host(coverage: CoverageBaseline, layers: Mapping[str, list[Node]]) -> dict[Node, bool]:
    """Return whether each kernel of a call is on the host, where the baseline tells.

    It has only the names of the fallbacks and their number in each layer. If a layer has more
    kernels of those names than that, it is not known which of them fell back.
    """
    counts = coverage.figures.by_layer().get("on_host", {})
    is_by_layer = bool(counts) or not coverage.on_host  # format 1 has no such numbers
    found: dict[Node, bool] = {}
    for layer, nodes in layers.items():
        kernels = [node for node in nodes if not node.load_time and node.work.kind != TRANSFER]
        named = {node for node in kernels if node.name in coverage.on_host}
        count = counts.get(layer, 0)
        for node in kernels:
            if node not in named or (is_by_layer and not count):
                found[node] = False
        if count == sum(node.trips for node in named):
            found |= dict.fromkeys(named, True)
    return found


def _as_seen_from(layer: str, main: Node) -> str:
    return main.name if main.layer in (layer, "") else f"{main.name} in {main.layer}"


def _with_traits(node: Node) -> str:
    if node.work.kind == LAUNCHES:  # their name would repeat the engine
        return node.work.detail
    traits = "".join(f", {name} {value}" for name, value in node.work.attributes)
    return f"{node.name}{traits} (at load time)" if node.load_time else f"{node.name}{traits}"
