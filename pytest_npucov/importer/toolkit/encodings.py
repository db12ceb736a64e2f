"""Reads what a tensor's type says besides its shape and dtype: encoding and quantisation."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from pytest_npucov.graph.tensor import Quantisation, Tensor
from pytest_npucov.mlir.affine import AffineMap
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import Group, Node, Shaped, items_of, split

_QUOTED_SYMBOL = re.compile(r'"(@[^"\\]*)"')
_TILED = re.compile(r"innerDimsPos = \[([^]]*)\], innerTileSizes = \[([^]]*)\]")
_COUNTS = re.compile(r"(?:\d{1,9}(?:, \d{1,9})*)?")
# These leave the elements as they are. What `padding` adds after each row is never touched.
_UNTILED = ("#iree_encoding.identity", "#iree_encoding.padding")


def encoding_of(type_: Shaped) -> str:
    """Return the text of a tensor's encoding or of a memref's memory space; empty for none."""
    runs = split(type_.items)[1:]
    if type_.name == "memref":  # strides and offsets only address it, and space 0 is the default
        runs = [run[:1] for run in runs if not _is_layout(run[0]) and run[0] != 0]
    text = ", ".join(map(spell, runs))
    return _QUOTED_SYMBOL.sub(r"\1", text) if "@" in text else text


def tiled(tensor: Tensor) -> Tensor:
    """Return the tensor with the tile to which IREE's data tiling pads it, if it has one.

    From `stream` on, an encoding says `innerDimsPos = [1, 0], innerTileSizes = [16, 1]`.
    """
    tile = _tile_of(tensor.encoding, len(tensor.shape or ()))
    return tensor.stored(tensor.memory, tile) if tile and max(tile) > 1 else tensor


def hides_its_size(tensor: Tensor) -> bool:
    """Return whether a back end has chosen a layout for the tensor that is not understood here."""
    text = tensor.encoding
    if "#iree_encoding.packed_storage" in text:
        return tensor.dtype == "i1"  # the other narrow types always count as packed
    if "#iree_encoding.layout" not in text or any(name in text for name in _UNTILED):
        return False
    return _tile_of(text, len(tensor.shape or ())) is None


@lru_cache(1 << 10)
def _tile_of(encoding: str, rank: int) -> tuple[int, ...] | None:
    """Return a size for each axis. With a layout for each of several devices, it is the largest."""
    layouts = _TILED.findall(encoding)
    if not layouts or re.search(r"scalableTiles = \[[^]]*true", encoding):
        return None
    tile = [1] * rank
    for lists in layouts:
        if not all(map(_COUNTS.fullmatch, lists)):  # a size that is chosen at run time
            return None
        axes, sizes = ([int(word) for word in re.findall(r"\d+", text)] for text in lists)
        if len(axes) != len(sizes) or any(axis >= rank for axis in axes):
            return None
        for axis, size in zip(axes, sizes, strict=True):
            tile[axis] = max(tile[axis], size)
    return tuple(tile)


def _is_layout(node: Node) -> bool:
    return isinstance(node, AffineMap) or (isinstance(node, Group) and node.name == "strided")


@lru_cache(1 << 10)
def quantisation_of(element: Node) -> Quantisation | None:
    """Return the quantisation of a `!quant.uniform` type, or None for any other element type.

    Its forms are `<i8:f32, scale:zero>`, `<i8:f32:axis, {scale:zero, ...}>` and
    `<i8:f32:{axis:block, ...}, {{scale:zero, ...}, ...}>`. A zero point of 0 may be left out.
    """
    if not isinstance(element, Group) or element.name != "!quant.uniform":
        return None
    runs = split(element.items)
    if len(runs) != 2:
        return None
    types, symmetric = runs[0], not _has_zero_point(runs[1])
    blocks = [run[-1] for run in split(items_of(types[-1], "{") or ())]
    group = math.prod(size for size in blocks if isinstance(size, int))
    if group > 1:
        return Quantisation("per-group", group, symmetric)
    has_axis = bool(blocks) or isinstance(types[-1], int)
    return Quantisation("per-channel" if has_axis else "per-tensor", None, symmetric)


def _has_zero_point(items: Sequence[Node]) -> bool:
    return any(mark == ":" and zero != 0 for mark, zero in pairwise(items)) or any(
        _has_zero_point(item.items) for item in items if isinstance(item, Group)
    )
