"""Cuts two sets of baselines down to what both hold, when one of them is of format 1.

Format 1 has no edges, and so no arithmetic along them. Its first analysis also has no traits,
weights, devices, memory or contents of dispatches, stops at the levels that were guarded then, and
has the times of another cost model.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping

from msgspec.structs import replace

from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.graph.stored.nodes import ENDS, TRANSFER, WEIGHT, Node, StoredWork
from pytest_npucov.graph.traits import NONE
from pytest_npucov.guard.baselines.extract import coverage_of, layers_at
from pytest_npucov.guard.baselines.format_1.counts import KERNELS, KernelCounts, on_device
from pytest_npucov.guard.baselines.records import (
    Baseline,
    Baselines,
    CensusBaseline,
    CoverageBaseline,
    Figures,
    FiguresBaseline,
    KernelsBaseline,
    Key,
    LayersBaseline,
    MeasuredBaseline,
    ProfileBaseline,
)
from pytest_npucov.guard.edits.attributes import OF_AN_OP
from pytest_npucov.guard.figures import Source
from pytest_npucov.importer.vocabulary import is_bookkeeping
from pytest_npucov.manifest.levels import LATE_LEVELS
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import FIRST_ANALYSIS

_FIRST_FIGURES = ("gemm_flops", "load_time_gemm_flops", "dispatches", "load_time_dispatches")
# The first analysis spelt a minimum or a maximum as it was written.
_CHOICES = frozenset("cmp select max min reduce reduce_max reduce_min simple".split())


def is_format_1(baselines: Iterable[Baseline]) -> bool:
    return any(baseline.format == 1 for baseline in baselines)


def comparable(
    old: Baselines, new: Baselines, manifest: Manifest | None
) -> tuple[Baselines, Baselines]:
    """Return both sides as they can be compared. `manifest`, if there is one, is that of `new`."""
    both = [*old.values(), *new.values()]
    if not is_format_1(both):
        return old, new
    analyses = {baseline.analysis for baseline in both}
    is_first = FIRST_ANALYSIS in analyses
    dispatched = _dispatched(old) | _dispatched(new) if is_first and len(analyses) > 1 else set()
    earlier = min(old, new, key=lambda side: sorted((b.format, b.analysis) for b in side.values()))
    unguarded = dispatched.union(LATE_LEVELS) - set(earlier.levels)
    by_layer = len(analyses) == 1 or _names_its_layers(new)
    newly_reported = [
        name for name in new.targets if _is_reported(new, name) != _is_reported(old, name)
    ]
    has_estimates = _has_estimates(old)
    sides = Baselines(), Baselines()
    for key in filter(old.__contains__, new):
        was, now = old[key], new[key]
        pair = [was, now]
        if isinstance(was, CensusBaseline) and isinstance(now, CensusBaseline):
            held = _held(_idle_values(was), _idle_values(now), was.format, now.format)
            pair = [_census(side, unguarded, set() if is_first else held) for side in (was, now)]
        elif isinstance(was, KernelsBaseline) and isinstance(now, KernelsBaseline):
            pair = _kernels(was, now, unguarded, dispatched if is_first else None, by_layer)
        elif isinstance(was, LayersBaseline) and isinstance(now, LayersBaseline) and is_first:
            pair = _first_layers(was, now, manifest)
        elif key.target in newly_reported:  # the target's rules then stood in for the compiler
            pair = pair if _covers_less(was, now) and not has_estimates else []
        elif FIRST_ANALYSIS in (was.analysis, now.analysis):
            pair = _first_on_target(key, was, now, manifest, dispatched)
        for side, baseline in zip(sides, pair, strict=False):
            if isinstance(baseline, FiguresBaseline) and not by_layer:
                entries = {name: Figures(each.totals) for name, each in baseline.entries.items()}
                figures = Figures(baseline.figures.totals)
                baseline = replace(baseline, figures=figures, entries=entries)
            side[key] = baseline
    return sides


def _is_reported(side: Baselines, target: str) -> bool:
    coverage = side.of(CoverageBaseline, target)
    return coverage is not None and coverage.basis == "reported"


def _has_estimates(side: Baselines) -> bool:
    """Return whether the `measured` check already holds the compiler's placement."""
    measured = side.of(MeasuredBaseline)
    return measured is not None and any(trace.estimates for trace in measured.traces.values())


def _covers_less(old: Baseline, new: Baseline) -> bool:
    """Nothing shows that such a fallback was there before, so it must not pass unseen."""
    if not (isinstance(old, CoverageBaseline) and isinstance(new, CoverageBaseline)):
        return False
    was, now = (side.figures.totals.get("coverage_percent") or 0 for side in (old, new))
    return now < was


def _names_its_layers(side: Baselines) -> bool:
    """Return whether most weights have names at every level.

    Elsewhere each analysis works the layers out otherwise, so only the whole can be compared.
    """
    kernels = side.of(KernelsBaseline)
    for level in kernels.levels if kernels else ():
        weights = [n for n in kernels.nodes(level) if n.work.kind == WEIGHT] if kernels else []
        if sum(n.elements if n.work.is_named else -n.elements for n in weights) < 0:
            return False
    return True


def _dispatched(side: Baselines) -> set[str]:
    kernels = side.of(KernelsBaseline)
    if isinstance(kernels, KernelCounts):
        return set(kernels.dispatched)
    levels = kernels.levels if kernels else []
    return {name for name in levels if kernels and any(n.leads for n in kernels.nodes(name))}


def _census(census: CensusBaseline, unguarded: set[str], held: set[str]) -> CensusBaseline:
    levels, others = {}, {}
    for name in census.levels.keys() - unguarded:
        counts = census.levels[name] | (census.bookkeeping or {}).get(name, {})
        levels[name] = {op: n for op, n in counts.items() if not is_bookkeeping(op)}
        others[name] = {op: n for op, n in counts.items() if is_bookkeeping(op)}
    attributes = {}
    for level in census.levels:
        ops = census.idle_attributes.get(level, {})
        attributes[level] = {
            op: {name: values for name, values in ops.get(op, {}).items() if name in held}
            for op in census.npu_ops
            if op in census.levels[level]
        }
    bookkeeping = census.bookkeeping and others
    return replace(census, levels=levels, bookkeeping=bookkeeping, idle_attributes=attributes)


def _kernels(
    old: KernelsBaseline,
    new: KernelsBaseline,
    unguarded: set[str],
    first: set[str] | None,
    by_layer: bool,
) -> list[Baseline]:
    """Keep of each level only what differs. `first` has the first analysis's dispatched levels."""
    if not is_format_1([old, new]):
        return [old, new]
    sides = []
    for side in (old, new):
        levels = [name for name in side.levels if name not in unguarded]
        sides.append(KernelCounts(side.format, side.analysis, side.checks, levels, {}, [], {}, []))
    for name in filter(sides[0].levels.__contains__, sides[1].levels):
        held = _held(_lowered_values(old, name), _lowered_values(new, name), old.format, new.format)
        went, came = _leftovers(
            _counts(old, name, first, held), _counts(new, name, first, held), _in_layer
        )
        if not by_layer:
            went, came = _leftovers(went, came, _anywhere)
        sides[0].counted[name], sides[1].counted[name] = _telling(went, came)
    return [*sides]


def _counts(
    side: KernelsBaseline, level: str, first: set[str] | None, held: set[str]
) -> list[Node]:
    """Return what format 1 holds of a level's nodes."""
    found = []
    for node in side.nodes(level):
        work = node.work
        if work.is_free or work.kind == TRANSFER or (work.kind in ENDS and work.kind != WEIGHT):
            continue
        reduces = work.reduces[:1] if work.group in ("softmax", "normalisation") else ()
        attributes = tuple(
            (name, value)
            for name, value in work.attributes
            if not name.startswith(OF_AN_OP) or (_had_attributes(work) and name in held)
        )
        work = replace(work, steps=(), addressing="", broadcasts=())
        work = replace(work, reduces=reduces, attributes=attributes)
        plain = Node(work, node.sizes, node.layer, node.id, trips=node.trips)
        plain.load_time = node.load_time
        if work.kind == KERNELS:
            plain.device = node.device
        elif node.device and not node.load_time and first is None:
            found.append(on_device(node.layer, node.device, node.trips))
        if first is None or _first_node(plain, level in first):
            found.append(plain)
    return found


def _had_attributes(work: StoredWork) -> bool:
    """Format 1 has those of NPU ops, and none for a composite of them."""
    return work.lowered and bool(work.ops)


def _lowered_values(side: KernelsBaseline, level: str) -> set[tuple[str, str]]:
    works = {node.work for node in side.nodes(level) if _had_attributes(node.work)}
    return {pair for work in works for pair in work.attributes}


def _idle_values(census: CensusBaseline) -> set[tuple[str, str]]:
    by_op = [ops.get(op, {}) for ops in census.idle_attributes.values() for op in census.npu_ops]
    return {(name, value) for names in by_op for name in names for value in names[name]}


def _held(
    old: set[tuple[str, str]], new: set[tuple[str, str]], old_format: int, new_format: int
) -> set[str]:
    """Return the names of the attributes of NPU ops that both sides spell in the same way.

    Format 1 has no symbols, bare words or parameters of types, so only its own names count. It
    kept whole some structs that now are keys, and some values in their brackets.
    """
    if old_format == new_format:
        return {name for name, _ in old | new}
    earlier, later = (old, new) if old_format == 1 else (new, old)
    styles: list[dict[str, set[tuple[bool, ...]]]] = [{}, {}]
    for pairs, style in zip((earlier, later), styles, strict=True):
        for name, value in pairs - {(name, NONE) for name, _ in pairs}:
            marks = value.startswith("["), value.startswith("("), " = " in value, "@" in value
            style.setdefault(name, set()).add(marks)
    whole = {name for name, value in earlier if " = " in value}
    return {name for name, own in styles[0].items() if styles[1].get(name, own) == own} - whole


def _first_node(node: Node, is_dispatched: bool) -> bool:
    """Cut a node down to what the first analysis had of it, and return whether it had any."""
    work = node.work
    steps = {"select" if step in _CHOICES else step for step in work.detail.split("+")}
    node.work = replace(work, detail="+".join(sorted(steps)), reduces=(), attributes=())
    if is_dispatched:  # only the products had the names that they have now, and none had a layer
        node.layer, node.work = "", replace(node.work, ops=())
        return work.group == GEMM and work.kind != "unfused_attention"
    return work.kind not in (WEIGHT, KERNELS)


def _leftovers(
    old: list[Node], new: list[Node], key_of: Callable[[Node], Hashable]
) -> tuple[list[Node], list[Node]]:
    """Return the nodes of which one side has more than the other."""
    samples: tuple[dict[Hashable, Node], ...] = ({}, {})
    counts: tuple[Counter[Hashable], ...] = (Counter(), Counter())
    for nodes, sample, count in zip((old, new), samples, counts, strict=True):
        for node in nodes:
            sample.setdefault(key := key_of(node), node)
            count[key] += node.trips
    return _nodes(samples[0], counts[0] - counts[1]), _nodes(samples[1], counts[1] - counts[0])


def _telling(went: list[Node], came: list[Node]) -> tuple[list[Node], list[Node]]:
    # Format 1 lists only the weights that reach a call, so one more need not be new.
    if not any(node.work.kind == WEIGHT for node in went):
        came = [node for node in came if node.work.kind != WEIGHT]
    # Other counts on a device follow from kernels that came or went, unless another's rose.
    moved = {n.layer for n in went if n.device} & {n.layer for n in came if n.device}
    went, came = ([n for n in side if not n.device or n.layer in moved] for side in (went, came))
    return went, came


def _anywhere(node: Node) -> Hashable:
    if node.work.kind == WEIGHT:  # its name is noise
        return node.work.dtypes, node.elements
    return replace(node.work, ops=()), node.size, node.load_time, node.device


def _in_layer(node: Node) -> Hashable:
    return _anywhere(node), "" if node.work.kind == WEIGHT else node.layer


def _nodes(samples: Mapping[Hashable, Node], counts: Counter[Hashable]) -> list[Node]:
    return [replace(samples[key], trips=count) for key, count in counts.items()]


def _first_layers(
    old: LayersBaseline, new: LayersBaseline, manifest: Manifest | None
) -> list[Baseline]:
    if manifest and old.level != new.level and old.level in manifest.levels:
        levels = list(manifest.levels)
        new = layers_at(manifest, levels[: levels.index(old.level) + 1])
    pair: list[Baseline] = []
    for side in (old, new):
        names = _FIRST_FIGURES if old.level == new.level else ()
        totals = {name: side.figures.totals[name] for name in names if name in side.figures.totals}
        pair.append(replace(side, figures=Figures(totals), entries={}))
    return pair


def _first_on_target(
    key: Key, old: Baseline, new: Baseline, manifest: Manifest | None, dispatched: set[str]
) -> list[Baseline]:
    """Return a pair of baselines that can be compared, or none."""
    if isinstance(old, ProfileBaseline):
        return [old, new] if old.analysis == new.analysis else []
    if not (isinstance(old, CoverageBaseline) and isinstance(new, CoverageBaseline)):
        return [old, new]
    if manifest and old.level != new.level and old.level in manifest.levels:
        new = coverage_of(Source(manifest, old.level, key.target))
    if old.level != new.level or old.level in dispatched:
        return []
    was, now = old.figures.totals, new.figures.totals
    # The FLOPs of a minimum or a maximum changed, and the share with them.
    totals = was if was.get("on_host") == now.get("on_host") else now
    return [replace(old, figures=Figures(was)), replace(new, figures=Figures(totals))]
