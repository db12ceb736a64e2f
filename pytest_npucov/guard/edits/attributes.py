"""Changes of what a back end matches on: a kernel's traits, and attributes that no rule reads."""

from collections import Counter
from collections.abc import Iterator, Mapping

from pytest_npucov.graph.stored.nodes import Node, StoredWork
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Attribute, Edit, Gravity

NONE = "none"
OF_AN_OP = "attribute "
"""What stands before the name of an op's own attribute, to tell it from a trait."""

LooseAttributes = Mapping[str, Mapping[str, Mapping[str, int]]]
"""For each op that makes no kernel and each of its attributes, how many have each value."""


def attribute_edits(old: Node, new: Node) -> Iterator[Edit]:
    was, now = dict(old.work.attributes), dict(new.work.attributes)
    if old.work.window and new.work.window:
        was["window"] = old.work.window.removeprefix(" window ")
        now["window"] = new.work.window.removeprefix(" window ")
    for name in sorted({*was, *now}):
        before, after = was.get(name, NONE), now.get(name, NONE)
        if before != after and _is_comparable(name, old.work, new.work):
            yield _edit(old, new, name, before, after)


def _is_comparable(name: str, old: StoredWork, new: StoredWork) -> bool:
    if name == "weights":  # a dump may not show the zero points, as when they are in a file
        return all(name in dict(work.attributes) for work in (old, new))
    # A matmul that took the place of a convolution has no layout, and needs none.
    is_same_op = old.kind == new.kind and old.lowered == new.lowered
    return is_same_op or name in ("composite", "mask", "causal")


def loose_attribute_edits(
    old: LooseAttributes, new: LooseAttributes, counts: tuple[Mapping[str, int], Mapping[str, int]]
) -> Iterator[Edit]:
    """Yield the values that gave way to others. An op that only comes or goes is an op count."""
    named = {(op, name) for side in (old, new) for op, names in side.items() for name in names}
    for op, name in sorted(named):
        before, after = (
            Counter(side.get(op, {}).get(name) or {NONE: count.get(op, 0)})
            for side, count in zip((old, new), counts, strict=True)
        )
        went, came = before - after, after - before
        if went and came:
            node = Node(StoredWork(op, ops=(op,)), (), "", trips=min(went.total(), came.total()))
            values = " or ".join(sorted(went)), " or ".join(sorted(came))
            yield _edit(node, node, OF_AN_OP + name, *values)


def _edit(old: Node, new: Node, name: str, before: str, after: str) -> Edit:
    kind = findings.TRAIT_KINDS.get(name.partition(" ")[0], findings.ATTRIBUTE)
    attribute = Attribute(name.removeprefix(OF_AN_OP), before, after)
    return Edit(kind, Gravity.UNPRICED, old, new, f"kernels whose {name} changed", "", attribute)
