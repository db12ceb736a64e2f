"""What each cause costs, and the findings of figures that no edit explains."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from pytest_npucov.graph.paths import fold_paths
from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines.records import (
    CoverageBaseline,
    ProfileBaseline,
)
from pytest_npucov.guard.causes import direction
from pytest_npucov.guard.causes.grouping import Cause
from pytest_npucov.guard.causes.memory import memory_finding
from pytest_npucov.guard.causes.telling import Teller, kernel_change
from pytest_npucov.guard.comparison import Comparison, Shift
from pytest_npucov.guard.figures import Number
from pytest_npucov.guard.findings import Finding, KernelChange
from pytest_npucov.guard.verdict.ignoring import Ignoring
from pytest_npucov.support.figures import old_and_new

_DIGITS = 12
"""Beyond these, a sum of floats has only what rounding left."""


class Costs:
    """Shares out the figures of the layers. A layer's are given to one finding only."""

    def __init__(
        self, comparison: Comparison, ignoring: Ignoring, teller: Teller, targets: Sequence[str]
    ) -> None:
        """The first of `targets` is the one whose time a finding gives first."""
        self._comparison, self._teller, self._targets = comparison, teller, targets
        self._ignoring = ignoring
        self._claimed: set[str] = set()

    def more(self, name: str, layers: Collection[str], target: str = "") -> Number:
        shift = self._comparison.shift_of(name, target)
        by_layer = shift.by_layer or {} if shift else {}
        return round(sum(by_layer.get(layer, 0) for layer in layers), _DIGITS)

    def times(self, layers: Collection[str]) -> tuple[float | None, dict[str, float]]:
        """Return how much longer these layers take on the first target, and on each of several."""
        known = {
            target: float(self.more("simulated_latency_ms", layers, target))
            for target in self._targets
            if self._is_timed(target)
        }
        first = known.get(self._targets[0]) if self._targets else None
        return first, known if len(self._targets) > 1 else {}

    def _is_timed(self, target: str) -> bool:
        sides = self._comparison.old, self._comparison.new
        profiles = [side.of(ProfileBaseline, target) for side in sides]
        return all(p and p.figures.totals.get("simulated_latency_ms") is not None for p in profiles)

    def charge_causes(self, found: Sequence[tuple[Cause, Finding]]) -> None:
        """A layer goes to a cause that edited it at a level that decides, if there is one."""
        deciding = self._comparison.deciding_levels
        claims: dict[Cause, set[str]] = {cause: set() for cause, _ in found}
        for is_direct, levels in ((True, deciding), (False, deciding), (True, None)):
            for cause in sorted(claims, key=lambda cause: bool(cause.all_edits[0].attribute)):
                edits = [e for at in levels or cause.edits for e in cause.edits.get(at, ())]
                nodes = [n for e in edits for n in (e.nodes if is_direct else _beside(e.nodes))]
                layers = {node.layer for node in nodes} - self._claimed
                layers = {layer for layer in layers if not self._ignoring.covers_layer(layer)}
                claims[cause] |= layers
                self._claimed |= layers
        counted: set[Node] = set()
        for cause, finding in found:
            self.charge(finding, claims[cause])
            edits = [
                e for e in cause.edits.get(self._level_of("dispatches"), ()) if not e.attribute
            ]
            signs = {node: 1 if node is edit.new else -1 for edit in edits for node in edit.nodes}
            if any(node.leads for node in signs):  # two causes may share a layer, but no kernel
                own = signs.keys() - counted
                finding.dispatches = sum(signs[node] * node.leads * node.trips for node in own)
                counted |= own
            finding.direction = direction.of_cause(cause, finding)

    def _level_of(self, name: str) -> str:
        shift = self._comparison.shift_of(name)
        return shift.level if shift else ""

    def charge(self, finding: Finding, layers: Collection[str]) -> None:
        self._claimed.update(layers)
        finding.flops = int(self.more("gemm_flops", layers) + self.more("other_flops", layers))
        finding.dispatches = int(self.more("dispatches", layers))
        finding.traffic_bytes = int(self.more("traffic_bytes", layers))
        finding.simulated_ms, finding.simulated_ms_by_target = self.times(layers)
        for target in self._targets:
            self._add_fallbacks(finding, layers, target)

    def _add_fallbacks(self, finding: Finding, layers: Collection[str], target: str) -> None:
        fallen = [layer for layer in layers if self.more("on_host", [layer], target) > 0]
        newly = {change.kernel: change for change in self._newly_on_host(target, fallen or layers)}
        for change in finding.kernels:
            is_untold = change.count > 0 and not (change.load_time or change.host_reason)
            if is_untold and (told := newly.pop(change.kernel, None)):
                change.host_reason, change.target = told.host_reason, told.target
        if fallen:
            finding.fallbacks += newly.values()
            if findings.FELL_BACK not in (finding.kind, *finding.also):
                finding.also.append(findings.FELL_BACK)

    def _newly_on_host(self, target: str, layers: Collection[str] | None) -> list[KernelChange]:
        """Return the kernels of these layers, or of any, of which more are on the host now."""
        sides = self._comparison.old, self._comparison.new
        old, new = (side.of(CoverageBaseline, target) for side in sides)
        if not (old and new and old.level == new.level and old.on_host != new.on_host):
            return []
        held: dict[str, Node] = {}
        for node in self._comparison.nodes(new.level):
            if layers is None or node.layer in layers:
                held.setdefault(node.name, node)
        changes = []
        for name in sorted(
            new.on_host.keys() & held, key=lambda name: (-held[name].elements, name)
        ):
            more = new.on_host[name].count - (old.on_host[name].count if name in old.on_host else 0)
            if more > 0:
                changes.append(change := kernel_change(held[name]))
                change.count, change.load_time = more, False
                change.host_reason = new.on_host[name].reason
                change.target = target if len(self._targets) > 1 else ""
        return changes

    def of_figures(self, shifts: Iterable[Shift], has_cause: bool) -> list[Finding]:
        """Return a finding for each figure that moved where nothing else tells why.

        A weak or simulated figure follows from any other change, so it is the last resort.
        """
        areas = self._comparison.areas
        found: list[Finding] = []
        following = []
        for shift in (shift for shift in shifts if not shift.row.is_reported):
            row, told = shift.row, set(map(areas.of, self._claimed))
            if row.name == "on_host":
                found += self._fallbacks(shift, has_cause)
            if row.name == "transient_bytes":
                found.append(memory_finding(shift, self._comparison, self._teller))
            elif row.told_with:
                found.append(self._plain(shift, list(shift.by_layer or ())))
            elif row.is_detail or row.evidence != "dumps":
                following.append(shift)
            elif shift.by_layer is None:
                found.append(self._plain(shift, []))
            elif layers := [layer for layer in self._moved(shift) if areas.of(layer) not in told]:
                found.append(self._plain(shift, layers))
        if following and not (found or has_cause):
            shift = max(following, key=lambda shift: bool(shift.by_layer))
            found.append(self._plain(shift, self._moved(shift)))
        return found

    def _moved(self, shift: Shift) -> list[str]:
        return [layer for layer in shift.by_layer or () if not self._ignoring.covers_layer(layer)]

    def _plain(self, shift: Shift, layers: list[str]) -> Finding:
        row = shift.row
        finding = Finding(row.kind, shift.level, layers=fold_paths(layers))
        finding.direction = direction.of_shift(shift)
        if row.name == "dispatches" and layers and not self._comparison.edits:
            more = self.more("dispatches", layers)
            finding.kind = findings.FUSION_LOST if more > 0 else findings.FUSION_GAINED
            finding.direction = "worse" if more > 0 else "better"
        for each in filter(None, [shift, *map(self._comparison.shift_of, row.told_with)]):
            if each is shift or each.old != each.new:
                change = old_and_new(each.old, each.new, each.row.unit)
                finding.details.append(f"{each.row.words} {change}")
        self.charge(finding, [layer for layer in layers if layer not in self._claimed])
        self._teller.place(finding, layers=layers)
        return finding

    def _fallbacks(self, shift: Shift, has_cause: bool) -> Iterator[Finding]:
        """Yield the kernels that are as they were, but which a target no longer takes."""
        by_layer = shift.by_layer or {}
        layers = [k for k in self._moved(shift) if by_layer[k] > 0 and k not in self._claimed]
        finding = Finding(findings.FELL_BACK, shift.level, layers=fold_paths(layers))
        finding.direction = "worse"
        if layers:
            self.charge(finding, layers)
        elif shift.by_layer is None and not has_cause:
            finding.fallbacks = self._newly_on_host(shift.key.target, None)
        if layers or finding.fallbacks:
            names = {change.kernel for change in finding.fallbacks}
            nodes = [
                n
                for n in self._comparison.nodes(shift.level)
                if n.layer in layers and n.name in names
            ]
            self._teller.place(finding, nodes, layers)
            yield finding


def _beside(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield the kernels whose time an edit of these moves: their dispatches' and their inputs."""
    for node in nodes:
        yield from node.joins
        yield from node.inputs
