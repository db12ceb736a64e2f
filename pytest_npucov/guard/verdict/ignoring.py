"""What the rules to ignore cover."""

from functools import cached_property, partial

from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard.baselines.records import MeasuredBaseline
from pytest_npucov.guard.comparison import Comparison
from pytest_npucov.guard.edits.edit import Edit
from pytest_npucov.guard.policy import Policy
from pytest_npucov.traces.estimated.records import LayerEstimate


class Ignoring:
    def __init__(self, comparison: Comparison, policy: Policy) -> None:
        self._comparison, self._policy = comparison, policy

    def covers(self, edit: Edit) -> bool:
        """A kernel that changed its layer or its op must be ignored on both sides."""
        if not self._policy.ignored:
            return False
        if edit.attribute and self._policy.ignores("ignore_attributes", edit.attribute.name):
            return True
        return all(map(self._covers_node, edit.nodes))

    def covers_layer(self, layer: str) -> bool:
        """Return whether a layer's share of each figure is left out."""
        return self._policy.ignores("ignore_layers", layer) or layer in self._excused_layers

    def _covers_node(self, node: Node) -> bool:
        names = node.work.kind, *node.work.ops
        by_op = any(self._policy.ignores("ignore_ops", name) for name in names)
        return by_op or self._policy.ignores("ignore_layers", node.layer)

    @cached_property
    def _excused_layers(self) -> set[str]:
        """Return the layers that changed only in ops that are ignored."""
        ignored, others = set(), set()
        for level in self._comparison.deciding_levels:
            for edit in self._comparison.edits.get(level, ()):
                layers = [node.layer for node in (*edit.nodes, *edit.others, *edit.node.joins)]
                if not self.covers(edit):
                    others.update(layers)
                elif not edit.attribute and not self._is_in_ignored_layer(edit):
                    ignored.update(layers)
        return (ignored | self._placed_otherwise()) - others

    def _placed_otherwise(self) -> set[str]:
        """Return the layers in which a compiler's estimates moved only ops that are ignored."""
        old, new = (
            side.of(MeasuredBaseline) for side in (self._comparison.old, self._comparison.new)
        )
        moved: dict[str, set[str]] = {}
        for name in old.traces.keys() & new.traces.keys() if old and new else ():
            was, now = (side.traces[name].estimates for side in (old, new) if side)
            for layer in {*was, *now}:
                before, after = (
                    set(side.get(layer, LayerEstimate()).on_cpu) for side in (was, now)
                )
                moved.setdefault(layer, set()).update(before ^ after)
        is_ignored = partial(self._policy.ignores, "ignore_ops")
        return {layer for layer, ops in moved.items() if ops and all(map(is_ignored, ops))}

    def _is_in_ignored_layer(self, edit: Edit) -> bool:
        """Such an edit excuses no other layer, not even one whose dispatch it joins."""
        return self._policy.ignores("ignore_layers", edit.node.layer)
