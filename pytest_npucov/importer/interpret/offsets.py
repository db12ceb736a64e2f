"""Separates where an executable finds its tensors from what it does with them.

At `stream`, the launches of one executable differ in the offsets that they pass as scalars. These
feed only the `stream.binding.subspan` ops at its start. So its body is worked out once without
them, and for each launch only the few ops that compute the offsets are walked.
"""

from collections.abc import Sequence

from msgspec import Struct, field

from pytest_npucov.mlir.ir import FoldedRegion, Op

_PASSING_ON = ("util.assume.int", "arith.index_castui", "arith.index_cast", "arith.extui")


class Offsets(Struct, eq=False):
    sources: dict[str, str] = field(default_factory=dict)
    """For each offset, the value that it is a copy of: mostly an argument or a constant."""
    ops: list[Op] = field(default_factory=list)
    """The ops that compute those sources, in order."""
    needed: set[str] = field(default_factory=set)
    """The names of the values that matter for anything else."""

    @classmethod
    def of(cls, ops: Sequence[Op]) -> "Offsets":
        """Go backwards through a body, marking the values behind offsets and behind the rest."""
        found, computed = cls(), set[str]()
        for op in reversed(ops):
            results, operands = op.results, op.operands
            if op.name == "stream.binding.subspan":
                found.sources.update({name: name for name in operands[1:2]})
                found.needed.update(operands[:1], operands[2:])
                continue
            if op.name in _PASSING_ON:
                copied = dict(zip(results, operands, strict=False))
                found.sources = {k: copied.get(name, name) for k, name in found.sources.items()}
                found.needed.update([copied[name] for name in found.needed & copied.keys()])
            elif op.name.startswith("arith.") and not op.regions:
                found.needed.update(() if found.needed.isdisjoint(results) else operands)
            else:
                found.needed.update(_names_in(op))
                continue
            if any(name in computed or name in found.sources.values() for name in results):
                found.ops.insert(0, op)
                computed.update(operands)
        return found


def _names_in(op: Op) -> list[str]:
    if isinstance(op.regions, FoldedRegion):
        return op.names + op.regions.names
    inner = [each for region in op.regions for block in region for each in block.ops]
    return op.names + [name for each in inner for name in _names_in(each)]
