"""Sorts a statement into attributes with a name, and the words and numbers that stand bare.

    acme.copy async %a, 4 {queue = 1} burst(64) mode<fast> : tensor<8xf32>

has the attributes `queue`, `burst` and `mode`, and the bare `async` and `4`.
"""

from collections.abc import Sequence

from pytest_npucov.mlir.flattening import UNIT, Run, key_of
from pytest_npucov.mlir.syntax import Group, Node, Shaped, Slot, is_type, items_of, split

# These words only join the operands, types and regions of a custom form.
_JOINING = frozenset("to into from in as for with of else do cond attributes init".split())
_NO_ATTRIBUTE = (Slot, Shaped)
_NO_KEYWORD = ("array", "affine_set")


class Written:
    def __init__(self, items: Sequence[Node], *, with_bare: bool = True) -> None:
        self.named: list[tuple[str, Run]] = []
        self.bare: list[Node] = []
        self._with_bare = with_bare
        self._add(items)

    def _add(self, items: Sequence[Node]) -> None:
        taken = 0
        for at, item in enumerate(items):
            if at < taken:
                continue
            if isinstance(item, str):
                if item[0].isalpha() or item[0] in "_#?":
                    taken = at + self._add_word(item, items[at + 1 : at + 5])
            elif isinstance(item, Group):
                self._add_group(item)
            elif not isinstance(item, _NO_ATTRIBUTE):
                self._add_bare(item)

    def _add_word(self, word: str, after: Sequence[Node]) -> int:
        """Add a word with the value that follows it, if one does. Return the items taken."""
        following = after[0] if after else None
        if word == "loc":
            return 2
        if word == "x" or is_type(word):  # as in `% x 4`
            return 1
        if following == "=" and len(after) > 1:
            if word == "attrs" or isinstance(after[1], Slot):
                return 2
            self.named.append((word, after[1:2]))
            if len(after) == 4 and after[2] == "x":  # a value for each operand: `dims = [1] x [0]`
                self.named.append((f"{word}.rhs", after[3:]))
                return 5
            return 3
        if isinstance(following, Group) and following.bracket in "([" and not following.name:
            if following.bracket == "[":
                self.named.append((word, (following,)))
            elif following.has_values or not following.items:
                return 1  # it introduces operands, as `ins` does
            else:
                has_one = "," not in following.items
                self.named.append((word, following.items if has_one else (following,)))
            return 2
        if word not in _JOINING:
            self._add_bare(word)
        return 1

    def _add_group(self, group: Group) -> None:
        if not group.items or is_type(group):
            return
        if group.name.startswith("#") or group.name in _NO_KEYWORD or group.bracket == "[":
            self._add_bare(group)
        elif group.name:
            self.named.append((group.name, group.items))
        elif group.has_values or group.bracket == "(":
            if self._with_bare:
                self._add(group.items)
        elif group.bracket == "<" and items_of(group.items[0], "{") is not None:
            self._add(group.items)
        else:
            runs = split(group.items)
            keys = [key_of(run, in_dictionary=group.bracket == "{") for run in runs]
            if all(keys):
                self.named += [(k, run[2:] or (UNIT,)) for k, run in zip(keys, runs, strict=True)]
            else:
                self._add_bare(group)

    def _add_bare(self, node: Node) -> None:
        if self._with_bare:
            self.bare.append(node)
