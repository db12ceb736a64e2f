"""What the policy makes of a comparison: a status for each figure, edit and op count.

1. What is ignored is taken out.
2. A loss or an unpriced edit fails.
3. A figure that rose in any area fails beyond its tolerance, unless it is weak and a stronger one
   fell in that area. One that only fell is an improvement.
4. Whatever else differs is a respelling, or the means of an improvement in its area.

Edits count at the levels that decide. An earlier level only explains, so its edits are respellings,
except that nothing may be lost of the model as it was exported.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.baselines.records import CensusBaseline, KernelsBaseline
from pytest_npucov.guard.comparison import Comparison, Shift
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.edits.fusion import REGROUPED
from pytest_npucov.guard.figures import Number
from pytest_npucov.guard.findings import Figure, Status
from pytest_npucov.guard.measured import measured_figures
from pytest_npucov.guard.policy import Policy
from pytest_npucov.manifest.levels import is_as_exported
from pytest_npucov.npu.target.loading import is_made_up

LEVEL, LOSS = "level", "veto"
"""The quantities of what no tolerance covers."""
_WHOLE_MODEL = None
"""The area of a figure that has no layers."""


class _Spread(NamedTuple):
    worse: dict[str | None, Number]
    """By how much the figure got worse in each area. A gain is negative."""
    ignored: Number = 0


class Judge:
    def __init__(self, comparison: Comparison, policy: Policy) -> None:
        self._comparison, self._policy = comparison, policy

    def figures(self) -> list[Figure]:
        comparison = self._comparison
        found = list(self._levels())
        for level in comparison.shared_levels:
            found += self._op_counts(level)
            found += self._edits(level)
        for shift in comparison.shifts:
            if shift.row.tolerance is not None and (status := self._shift_status(shift)):
                found.append(_figure(shift, status))
        return found + list(measured_figures(comparison.old, comparison.new, self._policy))

    def ignores(self, edit: Edit) -> bool:
        policy = self._policy
        if not policy.ignored:
            return False
        if edit.attribute and policy.ignores("ignore_attributes", edit.attribute.name):
            return True
        return all(map(self._ignores_node, edit.nodes))

    def _ignores_node(self, node: Node) -> bool:
        names = node.work.kind, *node.work.ops
        by_op = any(self._policy.ignores("ignore_ops", name) for name in names)
        return by_op or self._policy.ignores("ignore_layers", node.layer)

    # Figures

    @cached_property
    def _excused_layers(self) -> set[str]:
        """Return the layers that changed only in ops that are ignored."""
        ignored, others = set(), set()
        for level in self._comparison.deciding_levels:
            for edit in self._comparison.edits.get(level, ()):
                layers = [node.layer for node in (*edit.nodes, *edit.others, *edit.node.joins)]
                if not self.ignores(edit):
                    others.update(layers)
                elif not edit.attribute:
                    ignored.update(layers)
        return ignored - others

    def ignores_layer(self, layer: str) -> bool:
        return layer in self._excused_layers or self._policy.ignores("ignore_layers", layer)

    def _decides(self, shift: Shift) -> bool:
        """A made-up target decides nothing, unless the policy sets a tolerance on its figure."""
        row, baseline = shift.row, self._comparison.new[shift.key]
        if row.name == "traffic_bytes":  # a tolerance on time covers what only stands for time
            return "latency" not in self._policy.tolerances
        if row.evidence == "dumps" or row.tolerance in self._policy.tolerances:
            return True
        coverage = self._comparison.new.get(shift.key._replace(check="coverage"))
        if row.evidence == "placement" and getattr(coverage, "basis", "rules") != "rules":
            return True
        return not is_made_up(shift.key.target, getattr(baseline, "target", ""))

    def _spread(self, shift: Shift) -> _Spread:
        sign = -1 if shift.row.higher_is_better else 1
        rest = (shift.new or 0) - (shift.old or 0)
        worse: dict[str | None, Number] = {}
        ignored: Number = 0
        for layer, more in (shift.by_layer or {}).items():
            rest -= more
            if self.ignores_layer(layer):
                ignored += abs(more)
            else:
                area: str | None = self._comparison.areas.of(layer)
                if shift.row.evidence == "simulation" and area not in self._comparison.edited_areas:
                    area = _WHOLE_MODEL  # it only feels what happened elsewhere, as in its memory
                worse[area] = worse.get(area, 0) + sign * more
        if shift.by_layer is None and self._policy.ignored:
            ignored = min(abs(rest), self._ignorable(shift))
            rest -= ignored if rest > 0 else -ignored
        worse[_WHOLE_MODEL] = sign * rest
        kept = {area: amount for area, amount in worse.items() if shift.beyond_rounding(amount)}
        return _Spread(kept, ignored)

    def _ignorable(self, shift: Shift) -> Number:
        """Return how far ignored layers may have moved a figure that has no layers."""
        most: Number = 0
        for name in shift.row.follows:
            followed = self._comparison.shift_of(name, shift.key.target)
            if followed and (ignored := self._spread(followed).ignored):
                most += ignored if followed.row.unit == shift.row.unit else float("inf")
        return most

    @cached_property
    def _gains(self) -> list[tuple[Shift, set[str | None]]]:
        """Return each figure that improved, with the areas where it did."""
        found = []
        for shift in self._comparison.shifts:
            is_known = shift.old is not None and shift.new is not None
            if shift.row.tolerance is not None and is_known and self._decides(shift):
                worse = self._spread(shift).worse
                if areas := {area for area, amount in worse.items() if amount < 0}:
                    found.append((shift, areas))
        return found

    def _is_outvoted(self, shift: Shift, area: str | None) -> bool:
        for gain, areas in self._gains:
            is_stronger = gain.row.name in shift.row.outvoted_by and gain.entry in ("", shift.entry)
            is_same_run = not shift.key.target or gain.key.target in ("", shift.key.target)
            if is_stronger and is_same_run and (area is _WHOLE_MODEL or area in areas):
                return True
        return False

    def _shift_status(self, shift: Shift) -> Status | None:
        row, policy = shift.row, self._policy
        if shift.old is None or shift.new is None:
            # A call that only moves data has no coverage. Its edits tell whether the work could go.
            flops = self._comparison.shift_of("flops", shift.key.target)
            is_idle = row.unit == "%" and flops is not None and not flops.new
            return "failed" if self._decides(shift) and not is_idle else "noted"
        worse, ignored = self._spread(shift)
        if not worse:
            return "ignored" if ignored else None
        if not self._decides(shift):
            return "noted"
        rises = sum(amount for amount in worse.values() if amount > 0)
        falls = -sum(amount for amount in worse.values() if amount < 0)
        if max(rises, falls) <= row.noise * shift.old:
            return "ignored"
        tolerance = policy.tolerance(row.tolerance or "")
        if tolerance.allows(shift.old, max(rises, falls)):
            return "tolerated"
        unpaid = [n for area, n in worse.items() if n > 0 and not self._is_outvoted(shift, area)]
        if self._may_improve(shift) and tolerance.allows(shift.old, sum(unpaid)):
            return "improved"
        return "failed"

    def _may_improve(self, shift: Shift) -> bool:
        """Without edges, less arithmetic or fewer weights cannot be told from a loss."""
        is_of_work = shift.row.unit == "FLOP" or shift.row.name == "weight_bytes"
        return self._policy.allow_improvements and (self._has_edges or not is_of_work)

    @cached_property
    def _has_edges(self) -> bool:
        sides = (side.of(KernelsBaseline) for side in (self._comparison.old, self._comparison.new))
        return all(side is not None and side.format > 1 for side in sides)

    # Edits

    def _has_improved(self, edit: Edit | None = None, figure: str = "") -> bool:
        """Return whether the policy takes a gain in an edit's area as its reason."""
        gains = [areas for shift, areas in self._gains if figure in ("", shift.row.name)]
        improved = set[str | None]().union(*gains)
        if not (self._policy.allow_improvements and improved):
            return False
        if edit is None or improved == {_WHOLE_MODEL}:
            return True
        return any(self._comparison.areas.of(node.layer) in improved for node in edit.nodes)

    def gravity(self, edit: Edit, level: str) -> Gravity:
        comparison = self._comparison
        is_hard = edit.gravity in (Gravity.LOSS, Gravity.UNPRICED)
        is_first = level == comparison.shared_levels[0] and is_as_exported(level)
        if level in comparison.deciding_levels or (is_hard and is_first):
            return edit.gravity
        return Gravity.PRICED

    def _edits(self, level: str) -> Iterator[Figure]:
        """Yield a row for each kind of edit. Priced ones count among their kind of kernel."""
        groups: dict[tuple[Gravity, str, bool], list[Edit]] = {}
        for edit in self._comparison.edits.get(level, ()):
            node, gravity = edit.node, self.gravity(edit, level)
            subject = edit.subject or f"{node.work.label} kernels"
            if not edit.subject and node.load_time:
                subject += " at load time"
            groups.setdefault((gravity, subject, self.ignores(edit)), []).append(edit)
        for (gravity, subject, is_ignored), edits in groups.items():
            first = edits[0]
            quantity = "fallbacks" if first.kind == findings.DEVICE else "ops"
            if gravity in (Gravity.LOSS, Gravity.UNPRICED):
                quantity = "dtype" if first.kind == findings.DTYPE else LOSS
            old, new = 0, sum(node.trips for node in {edit.node for edit in edits})
            if not first.subject:
                old = self._count(level, first.node)
                new = old + sum(map(_more, edits))
            status = "ignored" if is_ignored else self._status(level, gravity, quantity, edits)
            is_detail = gravity is Gravity.PRICED
            yield Figure(
                first.kind, "kernels", "", level, quantity, subject, old, new, status, is_detail
            )

    def _count(self, level: str, like: Node) -> int:
        """Return how many kernels of a node's kind the old side has."""
        return self._counts[level][like.work.label, like.load_time]

    @cached_property
    def _counts(self) -> dict[str, Counter[tuple[str, bool]]]:
        found: dict[str, Counter[tuple[str, bool]]] = {}
        for level in self._comparison.edits:
            counts = found[level] = Counter()
            graph = self._comparison.graphs.get(level)
            for node in graph.old if graph else ():
                counts[node.work.label, node.load_time] += node.trips
        return found

    def _status(self, level: str, gravity: Gravity, quantity: str, edits: list[Edit]) -> Status:
        policy = self._policy
        if gravity in (Gravity.LOSS, Gravity.UNPRICED):
            return "failed"
        if gravity is Gravity.GAIN:
            return "improved" if policy.allow_improvements else "failed"
        if gravity is Gravity.PRICED:
            if policy.allow_respelling:
                return "tolerated"
            left = [edit for edit in edits if not self._has_improved(edit)]
        else:  # a kernel may go to another device to get onto the NPU
            moves = [edit for edit in edits if edit.kind == findings.DEVICE]
            left = [e for e in edits if not (e in moves and self._has_improved(e, "on_host"))]
        if not left:
            return "improved"
        went = sum(edit.old.trips for edit in left if edit.old)
        came = sum(edit.new.trips for edit in left if edit.new)
        if policy.tolerance(quantity).allows(self._count(level, left[0].node), max(went, came)):
            return "tolerated"
        return "tolerated" if all(map(self._is_covered, left)) else "failed"

    def _is_covered(self, edit: Edit) -> bool:
        """Return whether a tolerance on a figure speaks for an edit, so that the figure decides."""
        tolerances = self._policy.tolerances
        if edit.subject == REGROUPED:
            return "dispatches" in tolerances
        is_resized = edit.kind in (findings.SHAPE, findings.WEIGHTS) and edit.old and edit.new
        return bool(is_resized) and "flops" in tolerances

    # Levels and op counts

    def _levels(self) -> Iterator[Figure]:
        old, new = self._comparison.old, self._comparison.new
        for level in self._comparison.levels:
            if level not in self._comparison.shared_levels:
                is_there = level in new.levels
                kind = findings.LEVEL_ADDED if is_there else findings.LEVEL_REMOVED
                for key in (key for key in old if key.check in ("census", "kernels")):
                    sides = int(not is_there), int(is_there)
                    yield Figure(kind, key.check, "", level, LEVEL, "level", *sides, "failed")

    def _op_counts(self, level: str) -> Iterator[Figure]:
        old, new = (
            side.of(CensusBaseline) for side in (self._comparison.old, self._comparison.new)
        )
        if not (old and new and level in old.levels and level in new.levels):
            return
        before, after = Counter(old.levels[level]), Counter(new.levels[level])
        if self._policy.bookkeeping:
            before.update((old.bookkeeping or {}).get(level, {}))
            after.update((new.bookkeeping or {}).get(level, {}))
        # Op counts have no layers. Beside an ignored edit, the other edits show what else changed.
        is_excused = any(map(self.ignores, self._comparison.edits.get(level, ())))
        for op in sorted({*before, *after}):
            if before[op] == after[op]:
                continue
            kind, quantity = findings.OP_COUNT, "ops"
            if op in old.npu_ops or op in new.npu_ops:  # one that does no work shows only here
                kind = findings.NPU_OP
                quantity = LOSS if after[op] < before[op] else quantity
            status = self._op_status(before[op], after[op], kind, quantity)
            if self._policy.ignores("ignore_ops", op) or (is_excused and kind != findings.NPU_OP):
                status = "ignored"
            yield Figure(kind, "census", "", level, quantity, op, before[op], after[op], status)

    def _op_status(self, old: int, new: int, kind: str, quantity: str) -> Status:
        if self._policy.tolerance(quantity).allows(old, new - old):
            return "tolerated"
        if kind == findings.NPU_OP:
            return "failed"
        if self._policy.allow_respelling:
            return "tolerated"
        return "improved" if self._has_improved() else "failed"


def _more(edit: Edit) -> int:
    """Return how many more kernels of its node's kind an edit makes."""
    if edit.old and edit.new:
        is_same = (edit.old.work.label, edit.old.load_time) == (
            edit.new.work.label,
            edit.new.load_time,
        )
        return 0 if is_same else edit.new.trips
    return edit.new.trips if edit.new else -edit.node.trips


def _figure(shift: Shift, status: Status) -> Figure:
    row = shift.row
    subject = f"{row.words} of @{shift.entry}" if shift.entry else row.words
    where = row.kind, shift.key.check, shift.key.target, shift.level, row.tolerance or ""
    figure = Figure(*where, subject, shift.old, shift.new, status, row.is_detail)
    figure.unit, figure.name, figure.entry = row.unit, row.name, shift.entry
    return figure
