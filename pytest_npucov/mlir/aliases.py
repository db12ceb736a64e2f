"""Puts back into a statement what was lifted out of it, and what its aliases stand for."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.statements import parse_definition, parse_items
from pytest_npucov.mlir.syntax import BadSyntax, Group, Node, Shaped, Slot, String

_LOCATION = re.compile(r"\s*+loc\b")


class BadAlias(BadSyntax):
    """A fault in a definition. Its offset is in the whole text, not in the statement."""


class _Definition(NamedTuple):
    text: str
    labels: Sequence[str]
    offset: int


class _Expansion(NamedTuple):
    items: tuple[Node, ...]
    characters: int
    depth: int


class Aliases:
    """The `#name = ...` and `!name = ...` definitions of a file, each parsed when first used."""

    def __init__(self) -> None:
        self._definitions: dict[str, _Definition] = {}
        # Kept apart and never written out: a call stack makes a long chain of them.
        self._locations: dict[str, _Definition] = {}
        self._expansions: dict[str, _Expansion] = {}
        self._open: set[str] = set()

    def define(self, statement: str, labels: Sequence[str], offset: int) -> None:
        left, _, text = statement.partition("=")
        name, new = left.strip(), _Definition(text, labels, offset + len(left) + 1)
        table = self._locations if _LOCATION.match(text) else self._definitions
        old = table.setdefault(name, new)
        if old is not new and table is self._definitions and old[:2] != new[:2]:
            raise BadAlias(f"the alias {name} is defined twice", offset)

    def resolve(self, name: str) -> Node:
        """Return what the alias stands for, or the name itself if no alias has that name."""
        expansion = self.expand(name, 0)
        return expansion.items[0] if expansion else name

    def location(self, name: str) -> tuple[Node, ...]:
        """Return the items of a location alias, or none if it is missing or cannot be read."""
        if name not in self._locations:
            return ()
        text, labels, _ = self._locations[name]
        try:
            return Filler(self, iter(()), map(String, labels)).fill(parse_items(text))
        except BadSyntax:  # a location changes nothing that is counted
            return ()

    def expand(self, name: str, depth: int) -> _Expansion | None:
        if name in self._expansions or name not in self._definitions:
            return self._expansions.get(name)
        text, labels, offset = self._definitions[name]
        start = offset + len(text) - len(text.lstrip())
        if name in self._open:
            raise BadAlias(f"the alias {name} is defined in terms of itself", start)
        try:
            parsed, atoms = parse_definition(text)
        except BadSyntax as error:
            raise BadAlias(error.cause, offset + error.offset) from None
        filler = Filler(self, iter(atoms), map(String, labels))
        self._open.add(name)
        try:
            items = filler.fill(parsed, depth)
        finally:
            self._open.remove(name)
        characters = len(text) + filler.alias_characters
        if characters > limits.STATEMENT_CHARACTERS:
            megabytes = limits.STATEMENT_CHARACTERS >> 20
            raise BadAlias(f"the alias {name} stands for more than {megabytes} MiB", start)
        is_typed = items[1:2] == (":",)  # as in `dense<1> : tensor<4xi32>`
        kept = items if is_typed else items[:1] or (name,)
        self._expansions[name] = _Expansion(kept, characters, filler.deepest - depth)
        return self._expansions[name]


class Filler:
    """Fills the placeholders of one statement, in the order in which they are written."""

    def __init__(
        self, aliases: Aliases, atoms: Iterator[Node], labels: Iterator[Node], first_slot: int = -1
    ) -> None:
        self._aliases, self._atoms, self._labels = aliases, atoms, labels
        self._next_slot = first_slot  # negative in an alias, which has no values
        self.alias_characters = self.deepest = 0

    def fill(self, items: Sequence[Node], depth: int = 0) -> tuple[Node, ...]:
        if depth > self.deepest:
            self._reach(depth)
        filled: list[Node] = []
        for item in items:
            if isinstance(item, str):
                if item[0] not in "§%@#!":
                    filled.append(item)
                    continue
                if item == "§":
                    item = next(self._atoms)
                if item == "%":
                    if self._next_slot < 0:
                        raise BadSyntax("an alias holds no value")
                    item = Slot(self._next_slot)
                    self._next_slot += 1
                elif item == "@":
                    item = next(self._labels)
                elif isinstance(item, str) and item[0] in "#!":
                    filled += self._expanded(item, depth + 1)
                    continue
            elif isinstance(item, Group):
                before, inner = self._next_slot, self.fill(item.items, depth + 1)
                if self._next_slot != before and item.name.startswith(("#", "!")):
                    raise BadSyntax(f"{item.name} is an attribute or a type, and holds no value")
                item = Group(item.bracket, inner, item.name, self._next_slot != before)
            elif isinstance(item, Shaped):
                item = Shaped(item.name, item.shape, self.fill(item.items, depth + 1))
            filled.append(item)
        return tuple(filled)

    def _expanded(self, name: str, depth: int) -> tuple[Node, ...]:
        expansion = self._aliases.expand(name, depth)
        if expansion is None:
            return (name,)
        self._reach(depth + expansion.depth)
        self.alias_characters += expansion.characters
        return expansion.items

    def _reach(self, depth: int) -> None:
        if depth > self.deepest:
            self.deepest = depth
            if depth > limits.NESTING_DEPTH:
                cause = f"brackets and aliases are nested more than {limits.NESTING_DEPTH} deep"
                raise BadSyntax(cause)
