"""The pieces that statements are made of. Words and punctuation are plain strings."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from pytest_npucov.mlir.affine import AffineMap

_SCALAR_TYPE = re.compile(r"[su]?i\d+|(?:b|t)?f\d+(?:E\w+)?|index|none")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")


class String(Struct, frozen=True):
    text: str


class Slot(Struct, frozen=True):
    """The place of a value name: an index into `Op.names`."""

    index: int


class Label(Struct, frozen=True):
    """The place of a symbol, a parameter name or a location: an index into `Op.labels`."""

    index: int


class Dense(Struct, frozen=True):
    """`dense<...>` or `dense_resource<...>`. A large one has lost its elements."""

    text: str
    is_resource: bool


class Group(Struct, eq=False):
    """Items in brackets. `name` is what stands directly before a `<`, as in `!torch.list<int>`."""

    bracket: str
    items: "tuple[Node, ...]"
    name: str = ""
    has_values: bool = True
    """False where it is known to hold none, which spares a search through shared aliases."""


class Shaped(Struct, eq=False):
    """A builtin tensor, memref or vector type. The element type is the first item."""

    name: str
    shape: tuple[int | None, ...] | None
    items: "tuple[Node, ...]"


Node: TypeAlias = str | int | float | String | Slot | Label | Dense | Group | Shaped | AffineMap


class Statement(NamedTuple):
    """A parsed statement. Its items still hold placeholders and the names of aliases."""

    result_sizes: tuple[int, ...]
    name: str
    items: tuple[Node, ...]


REGION = "¶"
# A possessive repeat takes an atomic group: before 3.11.5, Python matches `(?:...)*+` wrongly.
STRING = r'"(?>[^"\\\n]++|\\.)*+"'
TRAILER = re.compile(r"\{-#")
"""Opens the resources at a file's end. Searching for it is three times as quick as `str.find`."""
# Marks that would be taken for code are masked within strings, each by one character.
MASK = str.maketrans("%@#:", "\x01\x02\x03\x04")
_UNMASK = {mask: mark for mark, mask in MASK.items()}


class BadSyntax(Exception):
    """Text that is not MLIR, and where in it the fault is."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause, offset)
        self.cause = cause
        self.offset = offset


def unquote(literal: str) -> str:
    """Return the text of a string literal."""
    text = literal[1:-1] if literal.isprintable() else literal[1:-1].translate(_UNMASK)
    if "\\" not in text:
        return text

    def unescape(match: re.Match[bytes]) -> bytes:
        code, named = match[1], {b"n": b"\n", b"t": b"\t"}
        return bytes.fromhex(code.decode()) if len(code) == 2 else named.get(code, code)

    return _ESCAPE.sub(unescape, text.encode()).decode(errors="replace")


def is_type(node: Node) -> bool:
    if isinstance(node, str):
        return node.startswith("!") or _SCALAR_TYPE.fullmatch(node) is not None
    if isinstance(node, Group):
        return node.name.startswith("!") or node.name in ("complex", "tuple")
    return isinstance(node, Shaped)


def items_of(node: Node | None, bracket: str) -> tuple[Node, ...] | None:
    """Return the items of an unnamed group in this kind of bracket, or None for any other node."""
    if isinstance(node, Group) and node.bracket == bracket and not node.name:
        return node.items
    return None


def split(items: Sequence[Node]) -> list[Sequence[Node]]:
    """Return the runs of items between commas."""
    runs, start = [], 0
    for at, item in enumerate(items):
        if item == ",":
            if at > start:
                runs.append(items[start:at])
            start = at + 1
    if start < len(items):
        runs.append(items[start:])
    return runs


def slots(items: Sequence[Node]) -> Iterator[int]:
    """Yield the slot of every value in these items, at any depth."""
    for item in items:
        if isinstance(item, Slot):
            yield item.index
        elif isinstance(item, Group) and item.has_values:
            yield from slots(item.items)


def integers(node: Node | None) -> tuple[int, ...] | None:
    """Return the whole numbers in `[1, 2]`, `array<i64: 1, 2>`, `dense<1>` or `1`, or else None."""
    if isinstance(node, int):
        return (node,)
    if isinstance(node, Dense):
        words = re.findall(r"[^\s,\[\]]+", node.text)
        whole = all(re.fullmatch(r"-?\d{1,64}", word) for word in words)
        return tuple(map(int, words)) if whole and not node.is_resource else None
    if not isinstance(node, Group):
        return None
    items = node.items[2:] if node.name == "array" else node.items
    firsts = [run[0] for run in split(items)]
    numbers = tuple(first for first in firsts if isinstance(first, int))
    return numbers if len(numbers) == len(firsts) else None
