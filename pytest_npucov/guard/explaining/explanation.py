"""Turns each cause into a finding: the kernels, the words, the cost and the line."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines.records import CoverageBaseline, ProfileBaseline
from pytest_npucov.guard.differences.contents import Item
from pytest_npucov.guard.differences.deltas import Delta, LayerDelta, block_of
from pytest_npucov.guard.differences.difference import Difference
from pytest_npucov.guard.differences.fusion import Move
from pytest_npucov.guard.explaining.causes import Cause
from pytest_npucov.guard.findings import Finding, KernelChange
from pytest_npucov.layers.paths import fold_paths
from pytest_npucov.manifest.rows import StoredKernel, level_table
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.support.figures import counted, scaled


class Explainer:
    """Without a manifest, findings have no file, no line and no parts of composites."""

    def __init__(self, difference: Difference, manifest: Manifest | None, target: str) -> None:
        """`target` is the one whose time a finding gives first."""
        self.difference, self._manifest, self._target = difference, manifest, target
        self._targets = difference.new.targets
        self.extra_ms_by_target = {name: difference.extra_ms(name) for name in self._targets}
        self.extra_ms = self.extra_ms_by_target.get(target)
        self.extra_on_host = {name: difference.extra_on_host(name) for name in self._targets}
        profile = difference.new.of(ProfileBaseline, target) or difference.new.of(
            CoverageBaseline, target
        )
        self.cost_level = profile.level if profile else ""
        self._rows = cache(self._rows_by_layer)

    def finding(self, cause: Cause, is_alone: bool) -> Finding:
        """An only cause also has what it costs other layers, in transfers and lost fusion."""
        level, layers = self.difference.levels[cause.level], cause.by_level[cause.level]
        kernels, last = cause.kernels(cause.level), list(cause.by_level.values())[-1].values()
        found = self.placed(
            Finding(cause.kinds[0], cause.level, cause.kinds[1:]), layers, kernels, cause.moves
        )
        found.later_levels, found.layers = list(cause.by_level)[1:], fold_paths(cause.places)
        found.kernels = self.kernel_changes(cause.level, kernels, layers)
        found.details = list(dict.fromkeys(_details(cause)))
        found.flops = kernels.net(lambda item: level.flops_of(item) * (not item.load_time))
        found.dispatches = sum(own.extra("dispatches") for own in last)
        found.traffic_bytes = sum(
            own.dispatches.net(lambda each: each.read + each.written) for own in last
        )
        blocks = set(map(block_of, cause.by_level.get(self.cost_level, ())))
        if found.kind != findings.UNCOSTED:
            self.timed(found, lambda layer: is_alone or block_of(layer) in blocks)
        self._add_fallbacks(found, cause)
        return found

    def timed(self, finding: Finding, is_own: Callable[[str], bool]) -> Finding:
        """Give a finding the simulated time of the layers that pass the test."""
        times = {
            target: float(sum(ms for layer, ms in extra.items() if is_own(layer)))
            for target, extra in self.extra_ms_by_target.items()
            if extra is not None
        }
        finding.simulated_ms = times.get(self._target)
        finding.simulated_ms_by_target = times if len(self._targets) > 1 else {}
        return finding

    def placed(
        self,
        finding: Finding,
        layers: Collection[str] = (),
        kernels: Delta[Item] | None = None,
        moves: Sequence[Move] = (),
    ) -> Finding:
        """Give a finding its file, and the line of the kernel that tells most about it."""
        if self._manifest is None or finding.level not in self._manifest.levels:
            return finding
        level, by_layer = self._manifest.levels[finding.level], self._rows(finding.level)
        delta = self.difference.levels.get(finding.level)
        came = sorted(kernels.came) if kernels else []
        came.sort(key=lambda item: -delta.flops_of(item) if delta is not None else 0)
        wanted = [str(name) for name in (*(m.kernel for m in moves), *(i.name for i in came))][:1]
        rows = sorted(
            (row for layer in layers for row in by_layer.get(layer, ())), key=lambda row: row.line
        )
        named = [row for row in rows if row.work.name in wanted]
        if row := next(iter(named or rows), None):
            is_fusion = moves and row.dispatch is not None
            finding.line = level.all_dispatches[row.dispatch or 0].line if is_fusion else row.line
        finding.file = level.file
        return finding

    def _rows_by_layer(self, level: str) -> dict[str, KernelTable[StoredKernel]]:
        if self._manifest is None or level not in self._manifest.levels:
            return {}
        return level_table(self._manifest.levels[level]).grouped(lambda row: row.layer)

    def kernel_changes(
        self, level: str, delta: Delta[Item], layers: Collection[str]
    ) -> list[KernelChange]:
        """Return the kernels that went and came by name, the most FLOPs first."""
        went, came = (Counter[Item]() for _ in range(2))
        for plain, side in ((went, delta.went), (came, delta.came)):
            for item, count in side.items():
                plain[item._replace(traits=())] += count
        # Of kernels that kept their name and changed a trait, the details tell.
        same = went & came if any(item.traits for item in delta.items) else Counter()
        unknown = {item.name for item in delta.came if item.is_uncosted}
        same = Counter({item: n for item, n in same.items() if item.name not in unknown})
        signed = [*((item, -n) for item, n in (went - same).items()), *(came - same).items()]
        flops = self.difference.levels[level].flops_of
        signed.sort(key=lambda pair: (-flops(pair[0]) * abs(pair[1]), -abs(pair[1]), pair))
        by_layer = self._rows(level)
        rows = {(r.work.name, r.load_time): r for layer in layers for r in by_layer.get(layer, ())}
        changes = []
        for (name, load_time, _), count in signed:
            changes.append(change := KernelChange(str(name), count, load_time))
            if count > 0 and (row := rows.get((change.kernel, load_time))):
                change.uncosted_reason = row.uncosted
                change.parts = [part.work.kind for part in row.parts]
        return changes

    def _add_fallbacks(self, finding: Finding, cause: Cause) -> None:
        """Say which of a cause's kernels are on the host, and whether more are than before."""
        layers = cause.by_level.get(self.cost_level, {})
        held = {str(item.name) for own in layers.values() for item in own.new.kernels}
        for target in sorted(self._targets, key=lambda name: name != self._target):
            more = [change for change in self.newly_on_host(target) if change.kernel in held]
            extra = self.extra_on_host[target]
            # Baselines of the first analysis do not say in which layers their fallbacks are.
            rises = (
                [extra.get(layer, 0) for layer in layers]
                if extra
                else [self._host(target).net(lambda item: 1)]
            )
            has_more = more and max(rises, default=0) > 0
            if has_more and findings.FELL_BACK not in (finding.kind, *finding.also):
                finding.also.append(findings.FELL_BACK)
            reasons = {change.kernel: change for change in more}
            for change in finding.kernels:
                is_untold = change.count > 0 and not (change.load_time or change.host_reason)
                if is_untold and (told := reasons.pop(change.kernel, None)):
                    change.host_reason, change.target = told.host_reason, told.target
            finding.fallbacks += reasons.values() if has_more else ()

    def _host(self, target: str) -> Delta[Item]:
        """Return the change of the kernels that are on a target's host."""
        old, new = (
            side.of(CoverageBaseline, target) for side in (self.difference.old, self.difference.new)
        )
        if old is None or new is None or old.level != new.level:
            return Delta()
        before, after = (
            Counter(
                {Item(KernelName.parse(name)): total.count for name, total in side.on_host.items()}
            )
            for side in (old, new)
        )
        return Delta.between(before, after)

    def newly_on_host(self, target: str) -> list[KernelChange]:
        """Return the kernels of which more are on the host than before, the most FLOPs first."""
        new, level = (
            self.difference.new.of(CoverageBaseline, target),
            self.difference.levels.get(self.cost_level),
        )
        came, named = self._host(target).came, target * (len(self._targets) > 1)
        return [
            KernelChange(name, came[item], host_reason=new.on_host[name].reason, target=named)
            for item in sorted(
                came, key=lambda i: (-level.flops_of(i) if level is not None else 0, i)
            )
            if new and (name := str(item.name)) in new.on_host
        ]


def _details(cause: Cause) -> Iterator[str]:
    """Yield, in words, what the kernels that went and came do not show."""
    firsts = {veto.subject: veto.detail for veto in reversed(cause.vetoes)}
    yield from filter(None, reversed(firsts.values()))
    layers = cause.by_level[cause.level].values()
    yield from _devices(layers)
    counts: Counter[Move] = Counter()
    for move in cause.moves or cause.later_moves:
        counts[move._replace(times=0, layer="", partner_layer="")] += move.times
    for move, count in counts.most_common():
        when = "" if cause.moves else f" at {next(reversed(cause.by_level))}"
        yield f"{f'{count} x ' * (count > 1)}{move.kernel} {_moved(move)}{when}"
    for lone, words in ((cause.lone.came, "now has"), (cause.lone.went, "no longer has")):
        for item, count in lone.most_common(1):
            others = f", like {counted(len(lone) - 1, 'other kernel')}" * (len(lone) > 1)
            yield f"{f'{count} x ' * (count > 1)}{item.name} {words} its own dispatch{others}"
    old, new = (
        sum(own.totals["weight_bytes"] for own in side)
        for side in zip(*((d.old, d.new) for d in layers), strict=True)
    )
    if old != new and (not cause.kernels(cause.level) or findings.LAYER_ADDED in cause.kinds):
        yield f"its weights in memory take {scaled(new, 'B')}, and took {scaled(old, 'B')}"
    yield from filter(None, (veto.detail for veto in cause.vetoes))
    if cause.kinds == [findings.WEIGHTS]:
        weights = Delta.total(own.weights for own in layers)
        for sign, side in (("-", weights.went), ("+", weights.came)):
            for weight, count in sorted(side.items()):
                yield f"{sign}{counted(count, 'weight')} of {weight.elements} x {weight.dtype}"
    if cause.kinds == [findings.DISPATCHES]:
        dispatches = Delta.total(own.dispatches for own in layers)
        for sign, found in (("-", dispatches.went), ("+", dispatches.came)):
            for each, count in sorted(found.items()):
                kinds = " + ".join(
                    [str(each.kernels[0]), *(name.label for name in each.kernels[1:])]
                )
                size = scaled(each.read + each.written, "B")
                yield f"{sign}{count} x the dispatch of {kinds}, which moves {size}"


def _devices(layers: Collection[LayerDelta]) -> Iterator[str]:
    ways: Counter[tuple[str, ...]] = Counter()
    for own in layers:
        before, after = own.devices
        sides = before - after, after - before
        names = (
            ", ".join(f"@{name}" for name in sorted(side)) or "without a name" for side in sides
        )
        ways[tuple(names)] += own.kernels_moved
    for (old, new), count in sorted((+ways).items()):
        yield f"{counted(count, 'kernel')} moved from the device {old} to the device {new}"


def _moved(move: Move) -> str:
    if move.partner is None:
        return f"is split over {'more' if move.way == 'left' else 'fewer'} dispatches"
    if move.origin:
        return f"moved from the dispatch of {move.origin} to that of {move.partner}"
    return f"{move.way} the dispatch of {move.partner}"
