"""What descriptions say of types: which hold a tensor, in which memory, and padded to what."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import Group, Node, Shaped, is_type

_SHAPE = re.compile(r"((?:(?:\d{1,18}|\?)x)+)(.*)")


class Storage(NamedTuple):
    memories: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The fastest first, each with the globs of the encodings that lie in it."""
    tiles: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """Globs of encodings, each with the tile to which the last axes are padded."""
    tensor_types: tuple[str, ...] = ()
    """Globs of the types that stand for the first tensor among their parameters."""

    def placed(self, tensor: Tensor) -> Tensor:
        """Return the tensor with the memory and the tile that its encoding stands for."""
        text = tensor.encoding
        memory = next((name for name, globs in self.memories if _fits(text, globs)), "")
        tile = next((sizes for glob, sizes in self.tiles if fnmatchcase(text, glob)), ())
        return tensor.stored(memory, tile) if memory or tile else tensor

    def wraps_a_tensor(self, type_: Group) -> bool:
        return _fits(type_.name, self.tensor_types)


def _fits(text: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(text, glob) for glob in globs)


def as_shaped(type_: Group) -> Shaped | None:
    """Return a dialect's type as a builtin one, if it starts like one: `!a.buffer<4x8xf16, ...>`.

    The lexer knows no shape there, and cuts `4x8x!a.fp4` into `4`, `x8x` and `!a.fp4`.
    """
    items = type_.items
    if type_.name[:1] != "!" or not (isinstance(items[0], int) or items[0] == "?"):
        return None
    end = items.index(",") if "," in items else len(items)
    last = items[end - 1]
    word = last.name if isinstance(last, Group) else last
    shape = _SHAPE.fullmatch(f"{spell(items[: end - 1])}{word}".replace(" ", ""))
    if shape is None:
        return None
    element: Node = Group("<", last.items, shape[2]) if isinstance(last, Group) else shape[2]
    if not is_type(element):  # as in `!a.grid<8x8>`
        return None
    sizes = tuple(None if size == "?" else int(size) for size in shape[1].split("x")[:-1])
    return Shaped(type_.name, sizes, (element, *items[end:]))
