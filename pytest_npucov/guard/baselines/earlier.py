"""Makes baselines of the first analysis comparable with today's, on what both of them hold.

Those baselines have no traits, weights, devices, memory or contents of dispatches, stop at the
levels that were guarded then, and have the times of another cost model. Their files are left as
they are; only the copies that are compared are cut down.
"""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.kinds import GEMM, GROUP_OF
from pytest_npucov.guard.baselines.extract import coverage_at
from pytest_npucov.guard.baselines.records import (
    Baseline,
    Baselines,
    ByLevel,
    CensusBaseline,
    CoverageBaseline,
    HostTotal,
    KernelsBaseline,
    KernelTotal,
    Key,
    LayerGroup,
    LayersBaseline,
    LevelKernels,
    ProfileBaseline,
)
from pytest_npucov.importer.vocabulary import is_bookkeeping
from pytest_npucov.manifest.schema import Manifest

FIRST_ANALYSIS = 1
_TOTALS = ("gemm_flops", "load_time_gemm_flops", "dispatches", "load_time_dispatches")
# The first analysis spelt a minimum or a maximum as it was written.
_CHOICES = frozenset(
    {"cmp", "select", "max", "min", "reduce", "reduce_max", "reduce_min", "simple"}
)


def is_earlier(baseline: Baseline) -> bool:
    return baseline.analysis == FIRST_ANALYSIS


def comparable(
    old: Baselines, new: Baselines, manifest: Manifest | None
) -> tuple[Baselines, Baselines]:
    """Return both sides as they can be compared. `manifest`, if there is one, is that of `new`."""
    ages = {is_earlier(baseline) for side in (old, new) for baseline in side.values()}
    if True not in ages:
        return old, new
    kernels = [side.of(KernelsBaseline) for side in (old, new)]
    dispatched = {
        name
        for side in kernels
        if side and len(ages) > 1
        for name, level in side.levels.items()
        if "dispatches" in level.totals
    }
    earlier = next(side for side in (old, new) if any(map(is_earlier, side.values())))
    unguarded = dispatched - set(earlier.levels)
    sides = Baselines(), Baselines()
    for key in (key for key in new if key in old):
        pair = [old[key], new[key]]
        if isinstance(pair[0], ByLevel):
            pair = [_cut(baseline, dispatched, unguarded) for baseline in pair]
        elif any(map(is_earlier, pair)):
            pair = _on_target(key, pair, manifest, dispatched)
        for side, baseline in zip(sides, pair, strict=False):
            side[key] = baseline
    return sides


def _cut(baseline: Baseline, dispatched: set[str], unguarded: set[str]) -> Baseline:
    """Inside dispatches, only the GEMMs had the names that they have now."""
    if isinstance(baseline, CensusBaseline):
        levels, others = {}, {}
        for name in baseline.levels.keys() - unguarded:
            counts = baseline.levels[name] | (baseline.bookkeeping or {}).get(name, {})
            levels[name] = {op: n for op, n in counts.items() if not is_bookkeeping(op)}
            others[name] = {op: n for op, n in counts.items() if is_bookkeeping(op)}
        bookkeeping = baseline.bookkeeping and others
        return replace(baseline, levels=levels, bookkeeping=bookkeeping, idle_attributes={})
    if isinstance(baseline, KernelsBaseline):
        kept = baseline.levels.keys() - unguarded
        return replace(
            baseline, levels={n: _kernels(baseline.levels[n], n in dispatched) for n in kept}
        )
    assert isinstance(baseline, LayersBaseline)
    groups = {
        name: []
        if name in dispatched
        else [LayerGroup(g.layers, _counts(g.per_call), _counts(g.load_time)) for g in level]
        for name, level in baseline.levels.items()
        if name not in unguarded
    }
    return replace(baseline, levels=groups)


def _kernels(level: LevelKernels, only_products: bool) -> LevelKernels:
    def by_name(totals: Mapping[str, KernelTotal]) -> dict[str, KernelTotal]:
        found: dict[str, KernelTotal] = {}
        for name, total in totals.items():
            kind = KernelName.parse(name).kind
            if not only_products or (GROUP_OF.get(kind) == GEMM and kind != "unfused_attention"):
                joined = found.setdefault(_coarse(name), KernelTotal(0, total.flops, total.op))
                joined.count += total.count
        return found

    totals = {name: n for name, n in level.totals.items() if name.partition(" ")[0] in _TOTALS}
    return LevelKernels(totals, by_name(level.per_call), by_name(level.load_time), level.uncosted)


def _on_target(
    key: Key, pair: list[Baseline], manifest: Manifest | None, dispatched: set[str]
) -> list[Baseline]:
    """Return a pair of baselines that can be compared, or none."""
    old, new = pair
    if isinstance(old, ProfileBaseline):
        return pair if old.analysis == new.analysis else []
    if not (isinstance(old, CoverageBaseline) and isinstance(new, CoverageBaseline)):
        return pair
    if manifest and old.level != new.level and old.level in manifest.levels:
        new = coverage_at(manifest, key.target, old.level)
    if old.level != new.level or old.level in dispatched:
        return []
    old, new = (
        replace(side, on_host=_on_host(side.on_host), on_host_by_layer={}) for side in (old, new)
    )
    counts = [{name: total.count for name, total in side.on_host.items()} for side in (old, new)]
    # The FLOPs of a minimum or a maximum changed, and the share with them.
    same = replace(new, npu_flops=old.npu_flops, total_flops=old.total_flops)
    return [old, same if counts[0] == counts[1] else new]


def _on_host(totals: Mapping[str, HostTotal]) -> dict[str, HostTotal]:
    counts = _counts({name: total.count for name, total in totals.items()})
    return {_coarse(name): HostTotal(counts[_coarse(name)], t.reason) for name, t in totals.items()}


def _counts(by_name: Mapping[str, int]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for name, count in by_name.items():
        counts[_coarse(name)] += count
    return dict(counts)


def _coarse(text: str) -> str:
    """Return a kernel's name with every way to spell a choice between two values as `select`."""
    name = KernelName.parse(text)
    kind, _, detail = name.label.partition(":")
    steps = {"select" if step in _CHOICES else step for step in detail.split("+")}
    return str(name._replace(label=f"{kind}:{'+'.join(sorted(steps))}")) if detail else text
