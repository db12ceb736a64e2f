"""Groups like edits into causes.

Edits that touch each other are a site. An edit that says what happened, such as a wider dtype or a
lost fusion, joins the cause of its kind. One that only counts, such as a cast that came, goes with
the gravest edit of its site. What a later level shows in the same block, and in the same kernels,
belongs to the cause that an earlier level has begun.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pytest_npucov.graph.exports import EXECUTABLE_TARGET
from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.areas import Groups, block_of, linked_nodes
from pytest_npucov.guard.edits.comparing import Aligned
from pytest_npucov.guard.edits.edit import Attribute, Edit, Gravity

_ONLY_COUNTING = (findings.OP_COUNT, findings.SHAPE, findings.WEIGHTS, findings.MEMORY)
_SECONDARY = (*_ONLY_COUNTING, findings.SPELLING)
_OF_ARITHMETIC = (*findings.LOSSES, findings.DATAFLOW)
_FOLLOWING = (*_SECONDARY, findings.FUSION_LOST, findings.FUSION_GAINED, findings.FUSION_MOVED)


@dataclass(eq=False)
class Cause:
    kind: str
    level: str
    """The first that shows it."""
    edits: dict[str, list[Edit]] = field(default_factory=dict)
    """By level."""

    def add(self, level: str, edits: Iterable[Edit]) -> None:
        self.edits.setdefault(level, []).extend(edits)

    @property
    def all_edits(self) -> list[Edit]:
        return [edit for edits in self.edits.values() for edit in edits]


def find_causes(edits: Mapping[str, list[Edit]], graphs: Mapping[str, Aligned]) -> list[Cause]:
    """`edits` are those to be told, by level in the order of lowering."""
    causes: dict[Hashable, Cause] = {}
    begun: dict[tuple[str, str], Cause] = {}
    """The earlier levels' causes, by a block and by each kind of finding or of kernel in it."""
    for level, own in edits.items():
        for edit in own:
            if edit.kind == findings.GENERATED:  # one flag gives each dispatch other values
                causes.setdefault((level, edit.kind), Cause(edit.kind, level)).add(level, [edit])
            elif attribute := edit.attribute:
                key = _told_earlier(edit, causes) or attribute
                causes.setdefault(key, Cause(edit.kind, level)).add(level, [edit])
        placed: list[tuple[Cause, Edit]] = []
        others = [edit for edit in own if not edit.attribute and edit.kind != findings.GENERATED]
        for site in _sites(others, graphs.get(level)):
            placed += _place(site, level, causes, begun)
        for cause, edit in placed:
            cause.add(level, [edit])
            for mark in _marks(edit):
                begun.setdefault(mark, cause)
    return _with_attributes_joined(causes.values())


def _with_attributes_joined(causes: Iterable[Cause]) -> list[Cause]:
    """Attributes that changed in just the same places are one cause, as a target's keys are."""
    joined: dict[Hashable, Cause] = {}
    for cause in causes:
        key: Hashable = cause
        if cause.kind == findings.ATTRIBUTE:
            key = frozenset(edit.node for edit in cause.edits[cause.level])
        if joined.setdefault(key, cause) is not cause:
            for level, edits in cause.edits.items():
                joined[key].add(level, edits)
    return list(joined.values())


def _told_earlier(edit: Edit, causes: Iterable[Hashable]) -> Attribute | None:
    """A late level repeats the executable target of the earlier ones, in a spelling of its own."""
    if edit.node.work.kind != EXECUTABLE_TARGET or edit.attribute is None:
        return None
    name = edit.attribute.name
    return next((key for key in causes if isinstance(key, Attribute) and key.name == name), None)


def _sites(edits: Sequence[Edit], graph: Aligned | None) -> list[list[Edit]]:
    groups = Groups[Node | str]()
    for one, other in linked_nodes(graph._replace(edits=list(edits))) if graph else ():
        groups.join(one, other)
    for edit in edits:
        groups.join(edit.node.layer, edit.node)
    sites: dict[Node | str, list[Edit]] = {}
    for edit in edits:
        sites.setdefault(groups.of(edit.node), []).append(edit)
    return list(sites.values())


def _place(
    site: list[Edit],
    level: str,
    causes: dict[Hashable, Cause],
    begun: Mapping[tuple[str, str], Cause],
) -> list[tuple[Cause, Edit]]:
    """Return the cause of each edit of a site, and begin those that are new."""
    site = sorted(site, key=_gravest_first)
    placed: list[tuple[Cause, Edit]] = []
    # Where a kernel that computes has changed, the fusion around it only follows.
    main = next(
        (begun[m] for e in site if e.node.work.computes for m in _marks(e) if m in begun), None
    )
    for edit in site:
        cause = next((begun[mark] for mark in _marks(edit) if mark in begun), None)
        if cause is None and edit.kind in _FOLLOWING:
            cause = main if main and main.kind not in _FOLLOWING[len(_SECONDARY) :] else None
        is_same_loss = edit.kind in _OF_ARITHMETIC and site[0].kind in _OF_ARITHMETIC
        if cause is None and placed and (edit.kind in _SECONDARY or is_same_loss):
            cause = placed[0][0]
        if cause is None:
            key: tuple[object, ...] = (level, edit.kind)
            if edit.kind == findings.OP_COUNT:
                key += (frozenset((each.node.work.label, not each.old) for each in site),)
            cause = causes.setdefault(key, Cause(edit.kind, level))
        placed.append((cause, edit))
    return placed


def _gravest_first(edit: Edit) -> tuple[bool, int, bool, bool]:
    is_of_the_model = edit.kind in (findings.SIGNATURE, findings.LAYER_REMOVED)
    gravity = list(Gravity).index(edit.gravity)
    return edit.kind in _SECONDARY, gravity, not is_of_the_model, not edit.node.work.computes


def _marks(edit: Edit) -> list[tuple[str, str]]:
    """Return what a later edit must share with this one to have the same cause."""
    block = block_of(edit.node.layer)
    if edit.kind not in _FOLLOWING:
        return [(block, edit.kind), (block, edit.node.work.label)]
    return [(block, edit.node.work.label)]
