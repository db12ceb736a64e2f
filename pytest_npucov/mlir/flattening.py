"""Takes an attribute apart into dotted names and values that do not depend on how it was printed.

`config = #acme.config<tile = array<i32: 8, 8>, mode = #acme<mode fast>>` gives `config.tile` with
`[8, 8]` and `config.mode` with `fast`.
"""

from collections.abc import Callable, Iterator, Sequence

from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import (
    Dense,
    Group,
    Label,
    Node,
    Shaped,
    String,
    integers,
    items_of,
    split,
)

UNIT = "unit"
"""The value of an attribute that has only a name."""

Run = Sequence[Node]
Symbolic = Callable[[Label | String], str]
"""Returns a symbol as it is compared: with its name, or as a bare `@` if that is noise."""


def flattened(name: str, run: Run, symbolic: Symbolic) -> Iterator[tuple[str, str]]:
    """Yield the leaves of a value. Without a `name`, each `#dialect.struct<...>` names itself.

    What a struct holds besides its keys stays under its own name. A tensor's data is left out.
    """
    run = untyped(run)
    node = run[0]
    own = name or (node.name.lstrip("#!") if isinstance(node, Group) else "")
    if len(run) > 1 or not isinstance(node, Group) or not _has_keys(node):
        if not any(map(_is_data, run)):
            yield own, text_of(run, symbolic)
        return
    others = []
    for member in split(node.items):
        first = member[0]
        if key := key_of(member, in_dictionary=node.bracket == "{"):
            yield from flattened(f"{own}.{key}", member[2:] or (UNIT,), symbolic)
        elif len(member) == 1 and isinstance(first, Group) and _has_keys(first):
            yield from flattened(own if first.bracket == "{" else name, member, symbolic)
        elif not any(map(_is_data, member)):
            others.append(text_of(member, symbolic))
    if others:
        yield own, ", ".join(others)


def key_of(run: Run, *, in_dictionary: bool) -> str:
    """Return the key of `key = value`, or of a dictionary's bare `key`; empty for anything else."""
    key = run[0]
    if len(run) > 2 and run[1] == "=":
        return key.text if isinstance(key, String) else key if isinstance(key, str) else ""
    return key if in_dictionary and len(run) == 1 and isinstance(key, str) else ""


def untyped(run: Run) -> Run:
    """Return `1 : i64` as `1`."""
    is_typed = len(run) == 3 and run[1] == ":" and isinstance(run[2], str | Shaped | Group)
    return run[:1] if is_typed else run


def text_of(run: Run, symbolic: Symbolic) -> str:
    """Spell a value so that `[1, 2]`, `array<i32: 1, 2>` and `dense<[1, 2]>` are the same."""
    run = untyped(run)
    node = run[0]
    if len(run) == 1:
        if isinstance(node, str | int | float):
            return str(node)
        if isinstance(node, String) and not is_symbol(node):
            return node.text
        if (numbers := _numbers(node)) is not None:
            return str(list(numbers))
        if isinstance(node, Group) and _is_enumeration(node):
            return str(node.items[-1])
    return spell([_with_symbols(item, symbolic) for item in run])


def is_symbol(node: Node) -> bool:
    """In the definition of an alias, a symbol is a string that starts with `@`."""
    return isinstance(node, Label) or (isinstance(node, String) and node.text.startswith("@"))


def _with_symbols(node: Node, symbolic: Symbolic) -> Node:
    if isinstance(node, Group | Shaped):
        items = tuple([_with_symbols(item, symbolic) for item in node.items])
        if items == node.items:  # `spell` remembers a node that many ops share
            return node
        if isinstance(node, Shaped):
            return Shaped(node.name, node.shape, items)
        return Group(node.bracket, items, node.name)
    return symbolic(node) if isinstance(node, Label | String) and is_symbol(node) else node


def _numbers(node: Node) -> tuple[int, ...] | None:
    if isinstance(node, Group) and node.name != "array":
        if any(len(untyped(run)) > 1 for run in split(node.items)):  # such as a grid of `8x8`
            return None
        if node.name and not node.items:
            return None
    return integers(node)


def _is_enumeration(node: Group) -> bool:
    """Return whether it is like `#dialect.kind<word>` or `#dialect<kind word>`."""
    is_short = node.name.startswith("#") and 0 < len(node.items) <= 2
    return is_short and all(isinstance(word, str) and word.isidentifier() for word in node.items)


def _has_keys(group: Group) -> bool:
    if items_of(group, "{") == ():
        return True
    return any(
        key_of(run, in_dictionary=group.bracket == "{")
        or (len(run) == 1 and isinstance(run[0], Group) and run[0].items and _has_keys(run[0]))
        for run in split(group.items)
    )


def _is_data(node: Node) -> bool:
    if isinstance(node, Dense):
        return integers(node) is None
    return isinstance(node, Group) and any(map(_is_data, node.items))
