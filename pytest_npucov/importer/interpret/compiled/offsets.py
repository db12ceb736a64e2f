"""Separates where an executable finds its tensors from what it does with them.

At `stream`, the launches of one executable differ in the offsets that they pass as scalars. These
feed only the `stream.binding.subspan` ops at its start. So its body is worked out once without
them, and for each launch only the few ops that compute the offsets are walked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_npucov.mlir.ir import FoldedRegion, Op


@dataclass(eq=False)
class Offsets:
    ops: list[Op]
    """The ops that compute the offsets, in order."""
    needed: set[str]
    """The names of the values that matter for anything else."""
    known: dict[tuple[int, ...], dict[str, int | None]] = field(default_factory=dict)
    """Each offset by its name, for the keys of the arguments that have been passed."""

    @classmethod
    def of(cls, ops: Sequence[Op]) -> "Offsets":
        """Go backwards through a body, marking the values behind offsets and behind the rest."""
        found, offsets = cls([], set()), set[str]()
        for op in reversed(ops):
            results, operands = op.results, op.operands
            if op.name == "stream.binding.subspan":
                offsets.update(operands[1:2])
                found.needed.update(operands[:1], operands[2:])
            elif op.name == "util.assume.int" or (op.name.startswith("arith.") and not op.regions):
                if not offsets.isdisjoint(results):
                    found.ops.insert(0, op)
                for at, result in enumerate(results):
                    sources = operands[at : at + 1] if op.name == "util.assume.int" else operands
                    for marked in (offsets, found.needed):
                        marked.update(sources if result in marked else ())
            else:
                found.needed.update(_names_in(op))
        return found


def _names_in(op: Op) -> list[str]:
    if isinstance(op.regions, FoldedRegion):
        return op.names + op.regions.names
    inner = [each for region in op.regions for block in region for each in block.ops]
    return op.names + [name for each in inner for name in _names_in(each)]
