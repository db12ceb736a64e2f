"""Products that get the same values in another order. With square operands, no shape shows it."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.graph.stored.nodes import Node, readers_of
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.edits.losses import OTHER_DATA
from pytest_npucov.importer.vocabulary import has_fixed_axes


class _Operand(NamedTuple):
    source: Node
    """The nearest node before it that a transpose cannot simply be moved past."""
    transposes: int


def product_edits(
    old: list[Node],
    new: list[Node],
    partners: Mapping[Node, Node],
    is_constant: Callable[[Node], bool],
) -> Iterator[Edit]:
    transposed = [_read_by_a_transpose(nodes) for nodes in (old, new)]
    for was, now in partners.items():
        if was.work.group != GEMM or (was.work, was.sizes) != (now.work, now.sizes):
            continue
        if is_constant(was) or len(was.inputs) != len(now.inputs):
            continue
        before, after = ([_operand(n, is_constant) for n in node.inputs[:2]] for node in (was, now))
        detail = ""
        if _are_swapped(before, after, partners):
            # `a @ b` may be written as `(b.T @ a.T).T`.
            if (was in transposed[0]) == (now in transposed[1]):
                detail = f"{now.name} has its operands the other way round"
        elif any(map(has_fixed_axes, was.work.ops)):
            for one, other in zip(before, after, strict=True):
                if not is_constant(one.source) and _is_turned(one, other, partners):
                    verb = "now" if other.transposes else "no longer"
                    detail = f"{now.name} {verb} gets {other.source.name} transposed"
        if detail:
            yield Edit(findings.DATAFLOW, Gravity.LOSS, was, now, OTHER_DATA, detail)


def _read_by_a_transpose(nodes: list[Node]) -> set[Node]:
    readers = readers_of(nodes)
    return {n for n in nodes if any(each.work.kind == "transpose" for each in readers[n])}


def _is_pointwise(node: Node) -> bool:
    return node.work.kind == "elementwise" or node.work.group in ("activation", "quantisation")


def _operand(node: Node, is_constant: Callable[[Node], bool]) -> _Operand:
    transposes = 0
    while node.work.kind in ("transpose", "cast", "copy") or _is_pointwise(node):
        data = {each for each in node.inputs if not is_constant(each)}
        if len(data) != 1:
            break
        if node.work.kind == "transpose":
            transposes += 1
        node = data.pop()
    return _Operand(node, transposes)


def _are_swapped(
    before: list[_Operand], after: list[_Operand], partners: Mapping[Node, Node]
) -> bool:
    sources = [each.source for each in after]
    expected = [partners.get(each.source) for each in before]
    return expected != sources and expected == sources[::-1]


def _is_turned(old: _Operand, new: _Operand, partners: Mapping[Node, Node]) -> bool:
    """Return whether one transpose came or went between a product and a source that is as it was.

    Several may cancel, and a sum or a slice may have had its own inputs transposed instead.
    """
    was, now = old.source, new.source
    is_same = partners.get(was) is now and (was.work, was.sizes) == (now.work, now.sizes)
    is_fixed = not (_is_pointwise(was) or was.work.moves_data)
    return is_same and is_fixed and old.transposes + new.transposes == 1
