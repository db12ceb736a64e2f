"""Changes of what a back end matches on: a kernel's traits, and attributes that no rule reads."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from pytest_npucov.graph.stored.nodes import Node, StoredWork
from pytest_npucov.graph.traits import NONE, RELATIVE
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Attribute, Edit, Gravity
from pytest_npucov.guard.edits.memories import Moves
from pytest_npucov.importer.vocabulary import is_everywhere

OF_AN_OP = "attribute "
"""What stands before the name of an op's own attribute, to tell it from a trait."""
_SHARDING = "sharding"
_LIST = re.compile(r"\[[-\d?, ]+\]")

LooseAttributes = Mapping[str, Mapping[str, Mapping[str, int]]]
"""For each op that makes no kernel and each of its attributes, how many have each value."""


def attribute_edits(old: Node, new: Node) -> Iterator[Edit]:
    was, now = dict(old.work.attributes), dict(new.work.attributes)
    if old.work.window and new.work.window:
        was["window"] = old.work.window.removeprefix(" window ")
        now["window"] = new.work.window.removeprefix(" window ")
    moves = Moves(old, new)
    yield from moves.edits()
    if old.engine != new.engine and old.work.ops != new.work.ops:
        # Another engine has ops of its own, whose attributes come and go with them.
        for name in was.keys() ^ now.keys():
            if name.startswith(OF_AN_OP):
                was[name] = now[name] = NONE
    for name in sorted({*was, *now}):
        before, after = was.get(name, NONE), now.get(name, NONE)
        if before == after or moves.explain(name, before, after):
            continue
        if _is_comparable(name, old.work, new.work):
            edit = _edit(old, new, name, before, after)
            yield replace(edit, is_form=True) if _is_padded_apart(edit) else edit


def _is_padded_apart(edit: Edit) -> bool:
    """Return whether a kernel's padding became a pad in front of it, or the reverse."""
    if not (edit.attribute and edit.attribute.name == "padding"):
        return False
    has_pad = [any(each.work.kind == "pad" for each in node.inputs) for node in edit.nodes]
    has_none = [edit.attribute.new == NONE, edit.attribute.old == NONE]
    return any(has_pad) and has_pad == has_none


def _is_comparable(name: str, old: StoredWork, new: StoredWork) -> bool:
    is_on_both = all(name in dict(work.attributes) for work in (old, new))
    if name == "weights":  # a dump may not show the zero points, as when they are in a file
        return is_on_both
    # A matmul that took the place of a convolution has no layout, and needs none.
    is_same_kind = old.kind == new.kind and old.lowered == new.lowered
    if not name.startswith(OF_AN_OP):
        return is_same_kind or name in ("composite", "mask", "causal")
    # An op's own attributes come and go with it. One with a dot is a dialect's, or a struct's key,
    # and was put there by a pass or a user.
    is_same_op = (old.ops, old.detail) == (new.ops, new.detail) or old.lowered
    return (
        is_on_both or (is_same_kind and is_same_op) or (old.lowered == new.lowered and "." in name)
    )


def loose_attribute_edits(
    old: LooseAttributes,
    new: LooseAttributes,
    counts: tuple[Mapping[str, int], Mapping[str, int]],
    others: Sequence[Edit],
) -> Iterator[Edit]:
    """Yield the values that gave way to others. An op that only comes or goes is an op count.

    `counts` are those of each side's ops, and `others` the edits of the level's kernels.
    """
    for op in sorted({*old, *new}):
        with_relative = counts[0].get(op) == counts[1].get(op) and _is_left_alone(op, others)
        changes = {}
        for name in sorted({*old.get(op, ()), *new.get(op, ())}):
            is_wanted = with_relative or not name.startswith(RELATIVE)
            # Another release may have the same attribute on an op of another name.
            if is_wanted and _on_any_op(old, name) != _on_any_op(new, name):
                went, came = _exchanged(op, name, old, new)
                if went and came and not (name.startswith(RELATIVE) and _is_reshaped(went, came)):
                    changes[name] = went, came
        count = max([min(a.total(), b.total()) for a, b in changes.values()], default=0)
        node = Node(StoredWork(op, ops=(op,)), (), "", trips=count)
        for name, sides in changes.items():
            values = (" or ".join(sorted(side)) for side in sides)
            attribute = Attribute(name.removeprefix(RELATIVE), *values)
            subject = f"attributes of {op} that changed"
            # Other axes, maps or offsets give another result, which no time pays for.
            gravity = Gravity.LOSS if name.startswith(RELATIVE) else Gravity.UNPRICED
            yield Edit(findings.ATTRIBUTE, gravity, node, node, subject, "", attribute)


def swap_edit() -> Edit:
    """Return the edit of a level in which only the owners of the counted attributes differ."""
    node = Node(StoredWork("module"), (), "")
    detail = "like ops swapped their axes, offsets or maps, or arguments their attributes"
    return Edit(findings.ATTRIBUTE, Gravity.LOSS, node, node, "swaps of attributes", detail)


def _is_reshaped(went: Counter[str], came: Counter[str]) -> bool:
    """Return whether lists of offsets or axes are now those of tensors of another rank."""
    ranks = [
        {value.count(",") for value in side if _LIST.fullmatch(value)} for side in (went, came)
    ]
    return all(ranks) and ranks[0].isdisjoint(ranks[1])


def _is_left_alone(op: str, edits: Sequence[Edit]) -> bool:
    """Return whether no edit of a kernel can be what changed an op's axes, maps or offsets.

    A transpose that is fused changes the maps of its reader, and kernels in other dispatches share
    other executables. An op that is no kernel, or part of a composite, may serve any other.
    """
    for edit in edits:
        if edit.kind == findings.ATTRIBUTE:
            continue
        is_fused_move = any(node.work.moves_data and node.joins for node in edit.nodes)
        if edit.kind in findings.FUSIONS or is_fused_move or is_everywhere(op):
            return False
        for work in (node.work for node in edit.nodes):
            if op in work.ops or (work.computes and not work.ops):
                return False
    return True


def _on_any_op(side: LooseAttributes, name: str) -> Counter[str]:
    found: Counter[str] = Counter()
    for names in side.values():
        found.update(names.get(name, {}))
    del found[NONE]
    return found


def _exchanged(
    op: str, name: str, old: LooseAttributes, new: LooseAttributes
) -> tuple[Counter[str], Counter[str]]:
    """Return the values of an op's attribute that went, and those that came."""
    before, after = (Counter(side.get(op, {}).get(name, {})) for side in (old, new))
    went, came = before - after, after - before
    # A relative attribute is only compared if both sides have as many of the op.
    is_on_both = is_everywhere(op) or (op in old and op in new) or name.startswith(RELATIVE)
    # A sharding is all that its op says, so it is lost with the op.
    if (is_on_both and not (before and after)) or _SHARDING in name:
        del went[NONE], came[NONE]
        if went or came:
            return went or Counter({NONE: came.total()}), came or Counter({NONE: went.total()})
    return went, came


def _edit(old: Node, new: Node, name: str, before: str, after: str) -> Edit:
    kind = findings.TRAIT_KINDS.get(name.partition(" ")[0], findings.ATTRIBUTE)
    attribute = Attribute(name.removeprefix(OF_AN_OP), before, after)
    gravity = Gravity.LOSS if name == "window" else Gravity.UNPRICED
    return Edit(kind, gravity, old, new, f"kernels whose {name} changed", "", attribute)
