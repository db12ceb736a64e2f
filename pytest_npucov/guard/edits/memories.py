"""A kernel whose tensors lie in other memories. The traffic to each memory prices that."""

import re
from collections import Counter
from collections.abc import Iterator

from pytest_npucov.graph.kernel_name import INPUT_MEMORY, RESULT_MEMORY
from pytest_npucov.graph.stored.nodes import Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.edits.edit import Edit, Gravity

_SUBJECT = "kernels with a tensor in another memory"
_ENCODINGS = {"input encoding": INPUT_MEMORY, "result encoding": RESULT_MEMORY}
_VERBS = {INPUT_MEMORY: ("reads from", "read from"), RESULT_MEMORY: ("writes to", "wrote to")}


class Moves:
    """The memories that one kernel's inputs and results left, and those that they went to."""

    def __init__(self, old: Node, new: Node) -> None:
        self._old, self._new = old, new
        self._moves: dict[str, tuple[list[str], list[str]]] = {}
        was, now = dict(old.work.attributes), dict(new.work.attributes)
        for side in (RESULT_MEMORY, INPUT_MEMORY):
            if side in was and side in now:
                before, after = Counter(was[side].split(", ")), Counter(now[side].split(", "))
                if before - after and after - before:
                    self._moves[side] = list(before - after), list(after - before)

    def edits(self) -> Iterator[Edit]:
        """Yield one edit. A result that moved is told by its writer, and not by each reader too."""
        for side, (left, entered) in list(self._moves.items())[:1]:
            is_now, was = _VERBS[side]
            new, old = " and ".join(entered), " and ".join(left)
            is_told = side == INPUT_MEMORY and self._follows_a_writer()
            detail = "" if is_told else f"{self._new.name} {is_now} {new}, and {was} {old}"
            # A kernel of unknown cost is in no figure.
            gravity = Gravity.UNPRICED if self._new.work.uncosted else Gravity.PRICED
            yield Edit(findings.MEMORY_MOVED, gravity, self._old, self._new, _SUBJECT, detail)

    def explain(self, name: str, before: str, after: str) -> bool:
        """Return whether the change of a trait or an attribute only says that a tensor moved.

        An encoding does, with the sharding that goes with a memory. So does an attribute that names
        one of the memories, such as a `memory_config`.
        """
        if name in _VERBS:
            return True
        if name in _ENCODINGS:
            return _ENCODINGS[name] in self._moves
        old_words, new_words = (
            set(re.findall(r"[\w-]+", text.lower())) for text in (before, after)
        )
        for left, entered in self._moves.values():
            if any(memory.lower() in old_words ^ new_words for memory in (*left, *entered)):
                return True
        return False

    def _follows_a_writer(self) -> bool:
        old, new = (
            Counter(dict(source.work.attributes).get(RESULT_MEMORY) for source in node.inputs)
            for node in (self._old, self._new)
        )
        return old != new
