"""The one rule that tells a loss from a gain.

A kernel that computes may go only if it repeated a survivor, moved to load time, or became part of
another kernel. All three come to this: *every survivor still gets each of its sources through the
same arithmetic.* A survivor is a result, or a kernel that does the same in both graphs.

So from each survivor whose inputs changed, both graphs are followed backwards until they meet at
the same nodes, and the words on the way (see `graph.stored.arithmetic`) are compared:

    old:  a -> tanh -> transpose -> b          a reaches b through `tanh`
    new:  a ----------------------> b          a reaches b through nothing: a loss

Data movement has no words, so it may always go. A fused kernel has the words of its parts. A kernel
that repeated another counts as that one, or is followed to the sources that both had. Work on
constants may be done by the compiler, and then a constant without a name stands in its place.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import lru_cache

from msgspec.structs import replace

from pytest_npucov.graph.stored.arithmetic import Words, difference, followed_by
from pytest_npucov.graph.stored.nodes import (
    ENDS,
    MEMORY,
    RESULT,
    WEIGHT,
    Node,
    StoredWork,
    constants_of,
    readers_of,
)
from pytest_npucov.graph.stored.parts import arithmetic_of, have_changed_places, parts_in
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.edits.spellings import PICKING_KINDS, excused_words

OTHER_DATA = "kernels that get other data"
_MOST_SURVIVORS_PASSED = 48
"""How far two graphs are followed past their survivors before they are taken not to meet."""
_MOST_NODES = 2048
_STORING_KINDS = ("insert", "scatter", "dma", "copy")
_PLAINLY = {
    "shift": "a sum with a constant",
    "scale": "a product with a constant",
    "neg": "a negation",
    "invert": "a reciprocal",
    "choose": "a choice",
}
_CALL = Node(StoredWork(RESULT), (), "")
"""It stands for the end of the call, which reads whatever no kernel does."""


class _Graph:
    def __init__(self, nodes: list[Node], partners: Mapping[Node, Node]) -> None:
        self.partners = partners
        self.order = {node: at for at, node in enumerate(nodes)}
        self.constants = constants_of(nodes)
        self.readers = readers_of(nodes)
        self.survivors = {node for node, other in partners.items() if _does_the_same(node, other)}
        self.parts = {word for work in {node.work for node in nodes} for word in parts_in(work)}
        self.originals = _repeated(nodes, self.survivors)
        """For each kernel that only repeats a survivor, that survivor."""

    def unread(self) -> list[Node]:
        """Return the kernels whose only effect is on memory, such as the update of a cache."""
        return [
            node
            for node, readers in self.readers.items()
            if not readers and node not in self.survivors and node not in self.constants
            if node.work.computes or node.work.kind in _STORING_KINDS
        ]


class _Paths:
    """The ways that lead to a node, followed backwards as far as the nearest survivors."""

    def __init__(self, graph: _Graph, end: Node, inputs: Iterable[Node] = ()) -> None:
        self.graph = graph
        self.sources: dict[Node, Words] = {}
        self.inside: list[Node] = []
        self._open: list[tuple[int, Node]] = []
        for node in inputs:
            self._reach(node, Counter())
        self.follow(end)

    def follow(self, node: Node) -> None:
        """Replace a node by its inputs, and so on with whatever is no survivor."""
        self._step(node)
        while self._open and len(self.inside) < _MOST_NODES:
            self._step(heapq.heappop(self._open)[1])

    def _step(self, node: Node) -> None:
        constants, later = self.graph.constants, self.sources.pop(node, Counter())
        self.inside.append(node)
        for at, source in enumerate(node.inputs):
            own = _words(node.work.steps[at]) if node.work.steps else Counter()
            # Once a weight has met data, the data's own words tell what becomes of it.
            has_met_data = source in constants and node not in constants
            self._reach(source, own if has_met_data else followed_by(own, later))

    def _reach(self, node: Node, words: Words) -> None:
        node = self.graph.originals.get(node, node)
        if node in self.sources:
            self.sources[node] = self.sources[node] | words
        elif node.work.kind != MEMORY:
            self.sources[node] = words
            if node not in self.graph.survivors and node.work.kind not in ENDS:
                heapq.heappush(self._open, (-self.graph.order[node], node))

    def lone_survivors(self, other: "_Paths") -> list[Node]:
        """Return the kernels among the sources that the other graph has not reached."""
        partners, survivors = self.graph.partners, self.graph.survivors
        kernels = [n for n in self.sources if n in survivors and n.work.kind not in ENDS]
        return [node for node in kernels if partners[node] not in other.sources]

    @property
    def has_nameless_weight(self) -> bool:
        return any(n.work.kind == WEIGHT and not n.work.is_named for n in self.sources)

    @property
    def changed(self) -> list[Node]:
        """Return the kernels on the way that compute on data, and are not as they were."""
        kept, constants = self.graph.survivors, self.graph.constants
        return [n for n in self.inside if n.work.computes and n not in kept and n not in constants]


class Losses:
    """Finds where the arithmetic of two aligned graphs differs."""

    def __init__(self, old: list[Node], new: list[Node], partners: Mapping[Node, Node]) -> None:
        self._old = _Graph(old, partners)
        self._new = _Graph(new, {other: node for node, other in partners.items()})

    def is_constant(self, node: Node) -> bool:
        return node in self._old.constants or node in self._new.constants

    def edits(self) -> list[Edit]:
        """Several survivors may miss the same kernel, which is told once."""
        return list({(e.old, e.new, e.kind): e for e in self._all_edits()}.values())

    def _all_edits(self) -> Iterator[Edit]:
        old, new = self._old, self._new
        settled: set[Node] = set()
        for node in old.order:
            other = old.partners.get(node)
            if other is None:
                if node.work.computes and node not in old.constants and not node.inputs:
                    yield _gone(node, None, f"{node.name} is gone")
                continue
            is_known = all(each in settled or each in old.survivors for each in node.inputs)
            if is_known and _is_wired_alike(node, other, old.partners):
                settled.add(node)
            elif node in old.survivors and node.work.kind != WEIGHT:
                yield from self._compare(_Paths(old, node), _Paths(new, other))
            is_used = node.work.computes and old.readers[node] and node not in old.constants
            if is_used and node in old.survivors and not new.readers[other]:
                yield _gone(node, other, f"the result of {other.name} is no longer used")
        yield from self._compare(_Paths(old, _CALL, old.unread()), _Paths(new, _CALL, new.unread()))

    def has_other_layout(self, node: Node) -> bool:
        """Return whether data now comes to a kernel through other transposes or packs."""
        sides = _Paths(self._old, node), _Paths(self._new, self._old.partners[node])
        moves = [
            Counter((n.work.kind, n.sizes) for n in side.inside[1:] if n.work.moves_data)
            for side in sides
        ]
        return moves[0] != moves[1]

    def _compare(self, before: _Paths, after: _Paths) -> list[Edit]:
        """The nearest difference is the one to tell, unless the graphs agree further back."""
        nearest = found = _differences(before, after)
        for _ in range(_MOST_SURVIVORS_PASSED):
            lone = [(node, before, node) for node in before.lone_survivors(after)]
            lone += [(self._new.partners[n], after, n) for n in after.lone_survivors(before)]
            if not (found and lone):
                break
            _, paths, node = max(lone, key=lambda each: self._old.order[each[0]])
            paths.follow(node)
            found = _differences(before, after)
        return nearest if found else []


def _is_wired_alike(old: Node, new: Node, partners: Mapping[Node, Node]) -> bool:
    """Return whether two nodes do the same to the same inputs, in any order."""
    inputs = tuple(map(partners.get, old.inputs))
    if inputs == new.inputs and old.work.steps == new.work.steps:
        return True
    steps = [node.work.steps or ("",) * len(node.inputs) for node in (old, new)]
    ours, theirs = zip(inputs, steps[0], strict=True), zip(new.inputs, steps[1], strict=True)
    return Counter(ours) == Counter(theirs)


def _repeated(nodes: list[Node], survivors: set[Node]) -> dict[Node, Node]:
    """Two kernels have the same value if they do the same to inputs that have the same values."""
    values: dict[Node, Node] = {}
    firsts: dict[object, Node] = {}
    for node in nodes:
        inputs = tuple([values[each] for each in node.inputs])
        is_known = inputs and not node.work.uncosted
        key: object = node.work, node.size, inputs
        if node.work.kind == "elementwise" and node.work.steps:  # `a + b` is `b + a`
            operands = frozenset(Counter(zip(inputs, node.work.steps, strict=True)).items())
            key = replace(node.work, steps=()), node.size, operands
        values[node] = firsts.setdefault(key, node) if is_known else node
    kept = {values[node]: node for node in nodes if node in survivors}
    gone = [node for node in nodes if node not in survivors]
    return {node: kept[values[node]] for node in gone if values[node] in kept}


def _does_the_same(one: Node, other: Node) -> bool:
    if one.work.kind in ENDS:
        return True
    is_same = one.work is other.work or arithmetic_of(one.work) == arithmetic_of(other.work)
    return one.work.computes and is_same


@lru_cache(maxsize=1024)
def _words(steps: str) -> Words:
    return Counter(steps.split())


def _differences(before: _Paths, after: _Paths) -> list[Edit]:
    found = []
    partners, constants = before.graph.partners, before.graph.constants
    is_folded = after.has_nameless_weight
    parts = before.graph.parts | after.graph.parts
    excused = parts | excused_words(before.inside, after.inside, (before.changed, after.changed))
    for source, words in before.sources.items():
        other = partners.get(source)
        is_nameless = source.work.kind == WEIGHT and not source.work.is_named
        if source in constants and (is_folded or is_nameless):
            continue
        if other not in after.sources:
            found += _without_source(source, words, before)
            continue
        lost = difference(words, after.sources[other])
        gained = difference(after.sources[other], words)
        shared = before.graph.parts & after.graph.parts
        if have_changed_places(lost.keys() & shared, gained.keys() & shared):
            found.append(_other_part(before.inside[0], source, partners))
        lost, gained = _without(lost, excused), _without(gained, excused)
        if lost:
            found += _without_words(lost, before)
        elif gained and source not in constants:
            found += _with_words(gained, after)
    for source in after.sources:
        is_data = source not in after.graph.constants
        if is_data and after.graph.partners.get(source) not in before.sources:
            found += _with_words(_without(after.sources[source], after.graph.parts), after)
    return found or _without_heir(before, after)


def _without_heir(before: _Paths, after: _Paths) -> list[Edit]:
    """Return the kernels that went from a stretch in which no other came or changed.

    Words miss these where a parallel path has the same ones, or where a spelling would excuse them.
    """
    partners = before.graph.partners
    gone = [node for node in before.changed if node.inputs and node not in partners]
    if not gone:
        return []
    earlier = {partners[node]: node.work for node in before.inside if node in partners}
    for node in after.inside:
        was, now = earlier.get(node), node.work
        is_kept = was and (was.label, arithmetic_of(was)) == (now.label, arithmetic_of(now))
        does_work = now.computes or arithmetic_of(now) or now.kind in PICKING_KINDS
        if does_work and not is_kept and node not in after.graph.constants:
            return []
    return list(map(_dropped, gone))


def _without(words: Words, unwanted: Set[str]) -> Words:
    return Counter({word: count for word, count in words.items() if word not in unwanted})


def _culprits(words: Words, paths: _Paths) -> list[Node]:
    """Return the kernels on the way that do any of this arithmetic, and are not as they were."""
    changed = [node for node in paths.inside if node not in paths.graph.survivors]
    return [n for n in changed if any(_words(steps).keys() & words for steps in n.work.steps)]


def _gone(old: Node, new: Node | None, detail: str, kind: str = findings.ARITHMETIC_GONE) -> Edit:
    return Edit(kind, Gravity.LOSS, old, new, "arithmetic or operands that are gone", detail)


def _dropped(node: Node) -> Edit:
    return _gone(node, None, f"{node.name} is gone, and no other kernel does its work")


def _other_part(reader: Node, source: Node, partners: Mapping[Node, Node]) -> Edit:
    detail = f"{reader.name} now gets another part of {source.name}, or gets it in another place"
    return Edit(findings.DATAFLOW, Gravity.LOSS, reader, partners.get(reader), OTHER_DATA, detail)


def _without_source(source: Node, words: Words, before: _Paths) -> list[Edit]:
    partners = before.graph.partners
    if source.work.kind == WEIGHT:
        detail = f"the weight {source.path!r} is no longer read"
        return [_gone(source, None, detail, findings.WEIGHT_GONE)]
    if source in before.graph.constants and not source.inputs:
        return []  # a table of indices, which the compiler may work out in place
    readers = [node for node in before.inside if source in node.inputs] or [source]
    found = []
    for reader in readers:
        verb = "no longer reads" if reader in partners else "is gone, and with it the use of"
        where = f" of {source.layer}" if source.layer not in ("", reader.layer) else ""
        detail = f"{reader.name} {verb} {source.name}{where}"
        found.append(_gone(reader, partners.get(reader), detail, findings.OPERAND_GONE))
    return found


def _without_words(lost: Words, before: _Paths) -> list[Edit]:
    partners, found = before.graph.partners, []
    for node in _culprits(lost, before) or before.inside[:1]:
        if node in partners:
            detail = f"{node.name} no longer takes an operand through {_spelt(lost)}"
            found.append(_gone(node, partners[node], detail))
        else:
            found.append(_dropped(node))
    return found


def _with_words(gained: Words, after: _Paths) -> list[Edit]:
    """Arithmetic in a kernel of its own is more work. In an old kernel it is another function."""
    partners, found = after.graph.partners, []
    culprits = _culprits(gained, after)
    inserted = [node for node in culprits if node not in partners]
    for node in inserted:
        found.append(
            Edit(findings.OP_COUNT, Gravity.WORSE, None, node, "kernels of new arithmetic")
        )
    for node in () if inserted else culprits or after.inside[:1]:
        if node in partners:
            detail = f"{node.name} now takes an operand through {_spelt(gained)}"
            subject = "kernels that compute something else"
            found.append(
                Edit(findings.DATAFLOW, Gravity.LOSS, partners[node], node, subject, detail)
            )
    return found


def _spelt(words: Words) -> str:
    return ", ".join(_PLAINLY.get(word, word) for word in sorted(words)) or "no arithmetic"
