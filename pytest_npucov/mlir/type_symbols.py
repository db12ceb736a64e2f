"""Puts the symbols that stand inside types, such as the memory space `@SRAM`, back in their place.

The reader lifts every symbol out of a statement, so `memref<8xf16, @SRAM>` and
`memref<8xf16, @DDR>` have one form. They are different types to a dialect that names its memories.
"""

from collections.abc import Iterator, Sequence

from pytest_npucov.mlir.census import graph_level_ops
from pytest_npucov.mlir.forms import Form
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.mlir.syntax import Group, Label, Node, Shaped, String

_USED = "-"
"""Keeps the place of a label that is now in the form. It is no symbol."""


def restore_type_symbols(module: Module) -> None:
    """Give each op whose types hold symbols a form with them written out, as in an alias."""
    places: dict[Form, list[int]] = {}
    forms: dict[tuple[Form, tuple[str, ...]], Form] = {}
    for op in _with_labels(module):
        if op.form not in places:
            places[op.form] = list(_in_types(op.form.items, False))
        symbols = {at: op.labels[at] for at in places[op.form] if op.labels[at][0] == "@"}
        if not symbols:
            continue
        key = op.form, tuple(symbols.values())
        if key not in forms:
            forms[key] = op.form.with_items(_restored(op.form.items, symbols))
        op.form = forms[key]
        op.labels = [_USED if at in symbols else label for at, label in enumerate(op.labels)]


def _with_labels(module: Module) -> Iterator[Op]:
    for part in module.parts:
        for op in graph_level_ops(part):
            if op.labels:
                yield op
            for region in op.regions:
                yield from (block.label for block in region if block.label and block.label.labels)


def _in_types(items: Sequence[Node], is_in_type: bool) -> Iterator[int]:
    for item in items:
        if isinstance(item, Label) and is_in_type:
            yield item.index
        elif isinstance(item, Group | Shaped):
            is_type = isinstance(item, Shaped) or item.name.startswith("!")
            yield from _in_types(item.items, is_in_type or is_type)


def _restored(items: Sequence[Node], symbols: dict[int, str]) -> tuple[Node, ...]:
    found = []
    for item in items:
        if isinstance(item, Label) and item.index in symbols:
            item = String(symbols[item.index])
        elif isinstance(item, Group):
            item = Group(item.bracket, _restored(item.items, symbols), item.name, item.has_values)
        elif isinstance(item, Shaped):
            item = Shaped(item.name, item.shape, _restored(item.items, symbols))
        found.append(item)
    return tuple(found)
