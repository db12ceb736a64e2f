"""Writes attributes and types back as text that does not depend on how they were printed."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

from pytest_npucov.mlir.affine import AffineMap, Expression
from pytest_npucov.mlir.syntax import Dense, Group, Label, Node, Shaped, Slot, String, split

_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_NEXT_SIZE = re.compile(r"x(?:\d|$|[a-z]+\d)")  # `8x8xf32` is read as 8 and `x8xf32`


def spell(items: Sequence[Node]) -> str:
    """Return the items with aliases written out, single spaces and sorted dictionaries."""
    pieces, previous = [], ""
    for item in items:
        text = _spell_nested(item) if isinstance(item, Group | Shaped) else _spell_leaf(item)
        is_size = previous[-1:] == "?" or previous[-1:].isdigit()
        is_attached = text == "," or (is_size and _NEXT_SIZE.match(text))
        pieces.append(f" {text}" if previous and not is_attached else text)
        previous = text
    return "".join(pieces)


@lru_cache(1 << 12)  # the uses of an alias share one node
def _spell_nested(node: Group | Shaped) -> str:
    if isinstance(node, Shaped):
        sizes = ("*",) if node.shape is None else ("?" if n is None else n for n in node.shape)
        return f"{node.name}<{''.join(f'{size}x' for size in sizes)}{spell(node.items)}>"
    runs = [spell(run) for run in split(node.items)]
    if node.bracket == "{" and all(" = " in run or run.isidentifier() for run in runs):
        runs.sort()
    return f"{node.name}{node.bracket}{', '.join(runs)}{_CLOSING[node.bracket]}"


def _spell_leaf(node: Node) -> str:
    match node:
        case String(text):
            return json.dumps(text, ensure_ascii=False)
        case Dense(text, is_resource):
            name = "dense_resource" if is_resource else "dense"
            return f"{name}<{''.join(text.split())}>"
        case AffineMap(dimensions, results):
            inputs = ", ".join(f"d{at}" for at in range(dimensions))
            outputs = ", ".join(_spell_expression(result, dimensions) for result in results)
            return f"affine_map<({inputs}) -> ({outputs})>"
        case Slot() | Label():  # names are no part of what is compared
            return "%" if isinstance(node, Slot) else "@"
    return str(node)


def _spell_expression(expression: Expression, dimensions: int, nested: bool = False) -> str:
    if isinstance(expression, int):
        return str(expression)
    name, left, right = expression
    if name == "variable" and isinstance(left, int):
        return f"d{left}" if left < dimensions else f"s{left - dimensions}"
    text = f" {name} ".join(_spell_expression(side, dimensions, True) for side in (left, right))
    return f"({text})" if nested else text
