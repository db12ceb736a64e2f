"""Decides what goes with the chosen ops, and where the cut is.

No other work ever does. Constants, sizes, empty tensors and the views between two chosen ops are
copied, so that the compiler sees what it saw in the model. Any other tensor becomes an argument,
and a value that the rest of the model reads becomes a result.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from pytest_npucov.importer import cutting
from pytest_npucov.mlir.ir import Op
from pytest_npucov.reproducers.dataflow import WEIGHT, Dataflow, Value
from pytest_npucov.reproducers.sites import Selection


@dataclass
class Slice:
    layers: dict[Op, str] = field(default_factory=dict)
    """The ops, each after those that it needs, with the layer that it was taken for. Two slices
    that compute the same have the same order here, wherever the dump has its constants."""
    arguments: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)


def slice_of(selection: Selection, flow: Dataflow, *, keeps_weights: bool) -> Slice:
    """With `keeps_weights`, weights and state stay globals. Without, they are arguments."""
    chosen, found = selection.layers, Slice()
    copied: set[object] = {WEIGHT} if keeps_weights else set()

    def is_copied(value: Value) -> bool:
        if value.op is None or cutting.reads_the_abi(value.op):
            return False
        if value.op in value.sources:
            return value.op in chosen
        is_own = not value.sources.isdisjoint(chosen)
        return is_own or value.sources <= copied or not value.is_tensor

    def take(first: Op, layer: str) -> None:
        pending = [first]
        while pending:
            op, waiting = pending[-1], []
            for value in flow.uses[op]:
                if not is_copied(value):
                    if value not in found.arguments:
                        found.arguments.append(value)
                elif value.op and value.op not in found.layers:
                    waiting.append(value.op)
            if waiting:
                pending += reversed(waiting)
            else:
                found.layers.setdefault(pending.pop(), layer)

    for op in sorted(chosen, key=lambda op: op.line):
        take(op, chosen[op])
        for user in _unpacking(op, flow):
            take(user, chosen[op])
    if keeps_weights and selection.function.name:  # what an initializer stores is a result
        for op in filter(cutting.is_store, selection.block.ops):
            if any(value.sources and value.sources <= set(chosen) for value in flow.uses[op]):
                take(op, "")
    for op in _shape_hints(found, flow):
        take(op, "")
    found.results = _results(found.layers, chosen, flow)
    return found


def _unpacking(op: Op, flow: Dataflow) -> list[Op]:
    """Return the ops that take the tensors out of a list or a tuple that an op gives."""
    packed = [value for value in flow.results[op] if not value.is_tensor]
    users = [user for value in packed for user in value.users]
    return [user for user in users if any(each.sources == {op} for each in flow.results[user])]


def _shape_hints(found: Slice, flow: Dataflow) -> list[Op]:
    values = [*found.arguments, *(value for op in found.layers for value in flow.results[op])]
    hints = (user for value in values for user in value.users if cutting.is_shape_hint(user))
    known = set(values)
    return [hint for hint in hints if flow.uses[hint][0] in known]


def _results(ops: Collection[Op], chosen: Collection[Op], flow: Dataflow) -> list[Value]:
    """A chosen op that nothing reads gives results too, or a compiler would drop it."""
    found = []
    for op in ops:
        own = [value for value in flow.results[op] if not value.sources.isdisjoint(chosen)]
        is_read = any(user in flow.needed for value in own for user in value.users)
        for value in own:
            is_read_outside = any(u in flow.needed and u not in ops for u in value.users)
            if is_read_outside or (op in chosen and value.is_tensor and not is_read):
                found.append(value)
    return found
