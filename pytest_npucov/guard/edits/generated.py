"""What code generation decided otherwise for the dispatches that two builds share."""

from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from pytest_npucov.graph.exports import (
    DISPATCH,
    EXECUTABLE_TARGET,
    LANES,
    LAUNCHES,
    OF_LAUNCHES,
    OPS,
    is_op_count,
)
from pytest_npucov.graph.reported import HOST
from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.graph.traits import NONE
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.attributes import OF_AN_OP, attribute_edits
from pytest_npucov.guard.edits.comparing import Aligned
from pytest_npucov.guard.edits.edit import Attribute, Edit, Gravity

_SAME_LANES = 0.1
"""The share by which the mean lanes may move when only the edges of loops are written otherwise."""
_LOST_LANES = 1 / 3
"""A fall of this share is more than other kernels in the same dispatch can account for."""
_UNCOUNTED = "executables that came or went"


def is_generated(nodes: list[Node]) -> bool:
    """Return whether these are the nodes of a level that is compared as written."""
    return bool(nodes) and nodes[0].work.kind in (DISPATCH, EXECUTABLE_TARGET, LAUNCHES)


def compare_generated(old: list[Node], new: list[Node]) -> Aligned:
    """A dispatch with other contents is priced where dispatches are costed, if any level does."""
    partners: dict[Node, Node] = {}
    for likeness in (_unchanged, _in_layer, _contents, _main_kernel):
        paired = set(partners.values())
        waiting: dict[Hashable, list[Node]] = {}
        for node in reversed(new):
            if node not in paired:
                waiting.setdefault(likeness(node), []).append(node)
        for node in old:
            if node not in partners and (alike := waiting.get(likeness(node))):
                partners[node] = alike.pop()
    edits = [edit for pair in partners.items() for edit in _changes(*pair)]
    paired = {*partners, *partners.values()}
    edits += [_unpaired(node, None) for node in old if node not in paired and not node.leads]
    edits += [_unpaired(None, node) for node in new if node not in paired and not node.leads]
    return Aligned(old, new, partners, edits)


def _unchanged(node: Node) -> Hashable:
    return node.work, node.layer, node.load_time


def _in_layer(node: Node) -> Hashable:
    return _contents(node), node.layer


def _contents(node: Node) -> Hashable:
    return node.work.kind, node.work.operands, node.work.detail, node.load_time


def _main_kernel(node: Node) -> Hashable:
    return node.work.kind, node.work.operands, node.layer, node.load_time


def _unpaired(old: Node | None, new: Node | None) -> Edit:
    work = next(node.work for node in (old, new) if node)
    if work.kind == LAUNCHES:
        return _launched_otherwise(old, new)
    detail = f"the {work.kind.replace('_', ' ')} {work.operands} is {'new' if new else 'gone'}"
    return Edit(findings.GENERATED, Gravity.UNPRICED, old, new, _UNCOUNTED, detail)


def _changes(old: Node, new: Node) -> Iterator[Edit]:
    if old.work == new.work and (old.work.kind != LAUNCHES or old.sizes == new.sizes):
        return
    if old.work.kind == LAUNCHES:
        yield _launched_otherwise(old, new)
        return
    edits = list(attribute_edits(old, new))
    if old.work.kind == EXECUTABLE_TARGET:
        yield from edits
        return
    was, now = _lanes(old), _lanes(new)
    for edit in edits:
        name = edit.attribute.name if edit.attribute else ""
        if old.work.detail != new.work.detail:  # other loops rightly get other tiles
            if name != LANES or not now or now > was * (1 - _LOST_LANES):
                continue
        elif name == OPS and len(edits) > 1:  # the others say why
            continue
        is_spelling = name == OPS or (name == LANES and abs(now - was) < was * _SAME_LANES)
        gravity = Gravity.PRICED if is_spelling or new.load_time else Gravity.UNPRICED
        subject = "changes of the NPU's op counts" if is_op_count(name) else f"changes of {name}"
        yield replace(edit, kind=findings.GENERATED, gravity=gravity, subject=subject)


def _launched_otherwise(old: Node | None, new: Node | None) -> Edit:
    """More programs on a slower engine are a fallback, even in a layer that had some before."""
    node = next(node for node in (new, old) if node)
    was, now = (each.work.detail if each else NONE for each in (old, new))
    more = (new.elements if new else 0) - (old.elements if old else 0)
    if not (node.slowness and more):
        attribute = Attribute(OF_LAUNCHES, was, now)
        subject = f"changes of {attribute.name}"
        return Edit(findings.GENERATED, Gravity.UNPRICED, old, new, subject, "", attribute)
    engine = "the host" if node.engine == HOST else node.engine
    detail = f"on {engine}: {was} -> {now}"
    if more < 0:
        subject = f"layers with fewer programs on {engine}"
        return Edit(findings.ENGINE, Gravity.PRICED, old, new, subject, detail)
    kind = findings.FELL_BACK if node.engine == HOST else findings.SLOWER_ENGINE
    return Edit(kind, Gravity.WORSE, old, new, f"layers with more programs on {engine}", detail)


def _lanes(node: Node) -> float:
    """Return the mean lanes of its multiply-adds, or 0 if it has none."""
    text = dict(node.work.attributes).get(OF_AN_OP + LANES, "")
    return float(text) if text.replace(".", "", 1).isdecimal() else 0
