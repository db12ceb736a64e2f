"""Aligns two builds of a level, and lists what happened to each node."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pytest_npucov.graph.alignment.aligning import align
from pytest_npucov.graph.stored.nodes import ENDS, INPUT, RESULT, STATE, WEIGHT, Node
from pytest_npucov.graph.stored.parts import arithmetic_of
from pytest_npucov.graph.tensor import Tensor, bits_of
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.attributes import attribute_edits
from pytest_npucov.guard.edits.broadcasts import broadcast_edits
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.edits.fusion import fusion_edits
from pytest_npucov.guard.edits.hoisting import with_hoisting
from pytest_npucov.guard.edits.losses import Losses
from pytest_npucov.guard.edits.movements import cut_edits, result_edits, shuffle_edits
from pytest_npucov.guard.edits.products import product_edits
from pytest_npucov.guard.edits.rewiring import rewiring_edits

_SIGNATURE = "arguments and results that changed"
_UNCOSTED = "uncosted kernels that changed"


class Aligned(NamedTuple):
    """Two builds of one level."""

    old: list[Node]
    new: list[Node]
    partners: dict[Node, Node]
    """The new node of each old one that has one."""
    edits: list[Edit]


def compare_graphs(
    old: list[Node], new: list[Node], *, has_edges: bool = True, is_source: bool = False
) -> Aligned:
    """Without edges, no kernel that goes can be shown to have repeated or joined another."""
    partners = align(old, new)
    losses = Losses(old, new, partners)
    found = []
    if has_edges:
        found = [*losses.edits(), *product_edits(old, new, partners, losses.is_constant)]
        found += shuffle_edits(old, partners)
        found += broadcast_edits(old, new, partners)
    if has_edges and is_source:  # a compiler hides such moves in the loads of its dispatches
        found += cut_edits(old, new, partners, losses.is_constant)
        found += result_edits(partners)
    paired = set(partners.values())
    for node in old:
        if node not in partners and not node.work.is_free:
            found.append(_deleted(node, has_edges))
    found += [_inserted(node) for node in new if node not in paired and not node.work.is_free]
    for node, other in partners.items():
        if not _is_unchanged(node, other) and not (node.work.is_free and other.work.is_free):
            found += _changes(node, other, losses)
    found += fusion_edits(old, new, partners)
    if has_edges:
        found = with_hoisting(found, losses.is_constant, partners)
    found = _with_whole_layers(found, old, new)
    return Aligned(old, new, partners, found or list(rewiring_edits(partners, is_source)))


def _with_whole_layers(edits: list[Edit], old: list[Node], new: list[Node]) -> list[Edit]:
    """Return the edits, with those of a layer that came or went with its weights called so."""
    kinds = {}
    for edit in edits:
        if edit.node.work.is_named and not (edit.old and edit.new):
            kinds[edit.node.layer] = findings.LAYER_ADDED if edit.new else findings.LAYER_REMOVED
    kept = {node.layer for node in old} & {node.layer for node in new} if kinds else set()
    whole = {layer: kind for layer, kind in kinds.items() if layer not in kept}
    return [replace(edit, kind=whole.get(edit.node.layer, edit.kind)) for edit in edits]


def _deleted(node: Node, has_edges: bool) -> Edit:
    work = node.work
    if work.uncosted:
        return Edit(findings.UNCOSTED_GONE, Gravity.UNPRICED, node, None, _UNCOSTED)
    if work.kind in (INPUT, RESULT, STATE):
        detail = f"{node.id} ({_extent(node)}) is gone, or no longer read"
        return Edit(findings.SIGNATURE, Gravity.LOSS, node, None, _SIGNATURE, detail)
    if not has_edges and not work.moves_data and not node.load_time:
        kind = findings.WEIGHT_GONE if work.kind == WEIGHT else findings.ARITHMETIC_GONE
        return Edit(kind, Gravity.LOSS, node, None, "arithmetic or operands that are gone")
    return Edit(_kind_of_count(node, findings.FUSION_GAINED), Gravity.PRICED, node, None)


def _inserted(node: Node) -> Edit:
    if node.work.uncosted:
        return Edit(findings.UNCOSTED, Gravity.UNPRICED, None, node, _UNCOSTED)
    if node.work.kind in (INPUT, RESULT):
        detail = f"{node.id} ({_extent(node)}) is new"
        return Edit(findings.SIGNATURE, Gravity.LOSS, None, node, _SIGNATURE, detail)
    return Edit(_kind_of_count(node, findings.FUSION_LOST), Gravity.PRICED, None, node)


def _kind_of_count(node: Node, of_fusion: str) -> str:
    """A movement of data with a dispatch to itself is one that another kernel could have done."""
    if node.work.kind in (WEIGHT, STATE):
        return findings.WEIGHTS if node.work.kind == WEIGHT else findings.MEMORY
    return of_fusion if node.work.moves_data and node.leads else findings.OP_COUNT


def _is_unchanged(old: Node, new: Node) -> bool:
    return (
        old.work == new.work
        and old.sizes == new.sizes
        and (old.trips, old.load_time, old.device) == (new.trips, new.load_time, new.device)
        and old.engine == new.engine
    )


def _changes(old: Node, new: Node, losses: Losses) -> Iterator[Edit]:
    """Yield each way in which a node differs from what it was."""
    was, now = old.work, new.work
    if was.uncosted or now.uncosted:
        if (old.name, was.ops, was.uncosted) != (new.name, now.ops, now.uncosted):
            kind = findings.UNCOSTED if now.uncosted else findings.UNCOSTED_GONE
            yield Edit(kind, Gravity.UNPRICED, old, new, _UNCOSTED)
    else:
        yield from _retyped(old, new, losses.is_constant(old))
        yield from _resized(old, new, losses)
        yield from _rewritten(old, new)
    yield from _moved(old, new)
    yield from attribute_edits(old, new)


def _widths(node: Node) -> tuple[int, int, int]:
    """Return the bits of the widest input, of the narrowest, and of the accumulator."""
    widths = [bits_of(dtype) or 0 for dtype in node.work.dtypes] or [0]
    return max(widths), min(widths), bits_of(node.work.result or "") or max(widths)


def _has_floats(node: Node) -> bool:
    """An f32 has fewer bits than an i64, but it is no narrower kind of whole number."""
    return any(Tensor((), dtype).is_float for dtype in node.work.dtypes)


def _retyped(old: Node, new: Node, is_constant: bool) -> Iterator[Edit]:
    if (old.work.dtypes, old.work.result) == (new.work.dtypes, new.work.result):
        return
    changes = [now - was for was, now in zip(_widths(old), _widths(new), strict=True)]
    if old.work.kind == INPUT:
        detail = f"{old.id} was {_extent(old)}, and is {_extent(new)}"
        yield Edit(findings.DTYPE, Gravity.LOSS, old, new, _SIGNATURE, detail)
    elif old.work.moves_data or (is_constant and not (old.work.is_named and new.work.is_named)):
        yield Edit(findings.DTYPE, Gravity.PRICED, old, new)  # its bytes tell
    elif max(changes) > 0:
        yield Edit(findings.DTYPE, Gravity.LOSS, old, new, "kernels with a wider dtype")
    elif min(changes) < 0 and (_has_floats(old) or not _has_floats(new)):
        yield Edit(findings.DTYPE, Gravity.GAIN, old, new, "kernels with a narrower dtype")
    else:
        yield Edit(findings.DTYPE, Gravity.UNPRICED, old, new, "kernels with another dtype")


def _resized(old: Node, new: Node, losses: Losses) -> Iterator[Edit]:
    was, now = old.work, new.work
    if old.size == new.size:
        is_alike = was.kind == now.kind or was.group == now.group == "normalisation"
        is_known = is_alike and min(len(was.reduces), 2) == min(len(now.reduces), 2)
        if is_known and was.reduces != now.reduces and not losses.has_other_layout(old):
            detail = f"{new.name} reduces {_axis(new)}, and reduced {_axis(old)}"
            subject = "kernels that reduce another axis"
            yield Edit(findings.AXIS, Gravity.LOSS, old, new, subject, detail)
    elif was.kind in (INPUT, RESULT) or (was.kind == STATE and new.elements < old.elements):
        detail = f"{old.id} was {_extent(old)}, and is {_extent(new)}"
        yield Edit(findings.SIGNATURE, Gravity.LOSS, old, new, _SIGNATURE, detail)
    elif was.is_named and new.elements < old.elements and was.dtypes == now.dtypes:
        yield Edit(findings.SHAPE, Gravity.WORSE, old, new, "weights that shrank")
    else:
        yield Edit(
            findings.WEIGHTS if was.kind == WEIGHT else findings.SHAPE, Gravity.PRICED, old, new
        )


def _axis(node: Node) -> str:
    length, *strides = node.work.reduces
    apart = " and ".join(f"{stride:,}" for stride in strides)
    return f"{length:,} elements that lie {apart} apart" if apart else f"{length:,} elements"


def _extent(node: Node) -> str:
    if node.work.kind == RESULT:
        return f"{node.elements:,} bytes"
    return node.name.removeprefix(f"{node.work.kind} ")


def _rewritten(old: Node, new: Node) -> Iterator[Edit]:
    """Yield the edit of a kernel that does the same job as another kind, or in other ops."""
    was, now = old.work, new.work
    if was.kind in ENDS:
        return
    if was.lowered and not now.lowered:
        yield Edit(findings.FELL_BACK, Gravity.LOSS, old, new, "kernels that are no longer lowered")
    elif was.ops and not now.ops and (was.kind != now.kind or not (new.leads or new.joins)):
        detail = f"{old.name} was one op, and is now a composite of several"
        yield Edit(findings.FUSION_LOST, Gravity.WORSE, old, new, "ops that fell apart", detail)
    elif was.label != now.label:
        kind = findings.FUSION_GAINED if now.ops and not was.ops else findings.OP_COUNT
        yield Edit(kind, Gravity.PRICED, old, new)
    elif was.ops != now.ops:
        spellings = [" ".join(work.ops) or "several ops" for work in (now, was)]
        detail = f"{new.name} is written as {spellings[0]}, and was {spellings[1]}"
        yield Edit(findings.SPELLING, Gravity.PRICED, old, new, "kernels in other ops", detail)
    elif was.addressing != now.addressing:
        steps = [work.addressing or "no arithmetic" for work in (now, was)]
        detail = f"{new.name} works out its indices by {steps[0]}, and did by {steps[1]}"
        yield Edit(findings.SPELLING, Gravity.PRICED, old, new, "kernels in other ops", detail)
    elif not now.ops and arithmetic_of(was) != arithmetic_of(now):
        detail = f"{new.name} is spelt out in other steps"
        yield Edit(findings.SPELLING, Gravity.PRICED, old, new, "kernels in other ops", detail)


def _moved(old: Node, new: Node) -> Iterator[Edit]:
    if old.load_time != new.load_time:
        kind = findings.TO_LOAD_TIME if new.load_time else findings.TO_CALL_TIME
        yield Edit(kind, Gravity.PRICED, old, new)
    elif old.trips != new.trips:
        detail = f"{new.name} runs {new.trips:,} times, and ran {old.trips:,} times"
        gravity = Gravity.LOSS if new.work.computes else Gravity.PRICED
        yield Edit(findings.TRIPS, gravity, old, new, "kernels with another trip count", detail)
    if old.device != new.device and not (old.load_time or new.load_time):
        devices = [f"@{node.device}" if node.device else "the default" for node in (new, old)]
        detail = f"{new.name} is on the device {devices[0]}, and was on {devices[1]}"
        yield Edit(findings.DEVICE, Gravity.WORSE, old, new, "kernels on another device", detail)
    if old.engine != new.engine and old.work.lowered and new.work.lowered:
        yield _on_another_engine(old, new)


def _on_another_engine(old: Node, new: Node) -> Edit:
    was, now = old.engine or "no named engine", new.engine or "no named engine"
    detail = f"{new.name} runs on {now}, and ran on {was}"
    if new.slowness > old.slowness:
        subject = "kernels that moved to a slower engine"
        return Edit(findings.SLOWER_ENGINE, Gravity.WORSE, old, new, subject, detail)
    gravity = Gravity.GAIN if new.slowness < old.slowness and new.engine else Gravity.UNPRICED
    return Edit(findings.ENGINE, gravity, old, new, "kernels on another engine", detail)
