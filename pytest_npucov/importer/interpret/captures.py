"""Tells when two ops have the same scalar body, and which values from outside it uses."""

from collections.abc import Hashable
from itertools import count

from pytest_npucov.mlir.ir import FoldedRegion, Op


class Captures:
    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[object, tuple[int, ...]]] = {}

    def of(self, op: Op) -> tuple[object, list[str]]:
        """Return a token that equal ops share, and the names of operands and captured values."""
        if isinstance(op.regions, FoldedRegion):
            written, forms = op.names + op.regions.names, op.regions.forms
        else:
            inner = _body_ops(op)
            written = op.names + [name for part in inner for name in part.names]
            forms = tuple([part.form for part in inner])
        # Where each name first appears says how the ops are wired, whatever the names are.
        first: dict[str, int] = {}
        key = (op.form, forms, tuple(map(first.setdefault, written, count())))
        known = self._known.get(key)
        if known is None:
            known = self._known[key] = object(), _places(op, _body_ops(op), written)
        token, places = known
        return token, [written[at] for at in places]


def _places(op: Op, inner: list[Op], written: list[str]) -> tuple[int, ...]:
    local = {op.names[slot] for slot, _ in op.form.arguments}
    own = range(len(op.form.result_sizes), len(op.names))
    operands = [at for at in own if written[at] not in local]
    for part in inner:
        is_label = part.name.startswith("^")
        local.update(part.names if is_label else part.names[: len(part.form.result_sizes)])
        local.update(part.results)
    outside = {written[at]: at for at in range(own.stop, len(written)) if written[at] not in local}
    return *operands, *outside.values()


def _body_ops(op: Op) -> list[Op]:
    found = []
    for region in op.regions:
        for block in region:
            if block.label:
                found.append(block.label)
            for inner in block.ops:
                found.append(inner)
                if inner.regions:
                    found += _body_ops(inner)
    return found
