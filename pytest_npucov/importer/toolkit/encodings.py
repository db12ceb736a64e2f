"""Reads what a tensor's type says besides its shape and dtype: encoding and quantisation."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from pytest_npucov.graph.tensor import Quantisation
from pytest_npucov.mlir.affine import AffineMap
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import Group, Node, Shaped, items_of, split

_QUOTED_SYMBOL = re.compile(r'"(@[^"\\]*)"')


def encoding_of(type_: Shaped) -> str:
    """Return the text of a tensor's encoding or of a memref's memory space; empty for none."""
    runs = split(type_.items)[1:]
    if type_.name == "memref":  # strides and offsets only address it, and space 0 is the default
        runs = [run[:1] for run in runs if not _is_layout(run[0]) and run[0] != 0]
    text = ", ".join(map(spell, runs))
    return _QUOTED_SYMBOL.sub(r"\1", text) if "@" in text else text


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
