"""The attributes that say how a dispatch is tiled, by which pipeline and for which target."""

import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from pytest_npucov.importer.executables.code import is_machine_op
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import Group, Node, String, integers, items_of, split

Settings: TypeAlias = dict[str, str]

_OF_AN_OP = ("lowering_config", "translation_info", "compilation_info", "llvm_func_attrs")
_IREES_OWN = ("iree_codegen.", "iree_cpu.", "iree_gpu.")
# The bindings follow from the dispatch, which `stream` guards. The rest are words of the syntax.
_NO_SETTINGS = frozenset(
    "sym_name sym_visibility ordinal layout count condition source_locs public private nested "
    "attributes".split()
)
_TARGET_NOISE = ("debug_symbols", "data_layout")
"""Symbols are no code, and the data layout follows from the triple and the release of LLVM."""
_PIPELINE_PREFIX = re.compile(r"^(CPU|LLVMGPU|SPIRV)(?=[A-Z])")
"""Later releases name the back end in the attribute around the pipeline instead."""


def target_of(variant: Op) -> tuple[str, Settings]:
    """Return the back end and format of a variant's target, and the settings that it has."""
    items = _unwrapped(variant.form.attributes.get("target"))
    name = " ".join(item.text for item in items if isinstance(item, String))
    settings = {}
    for key, value in _keyed([item for item in items if items_of(item, "{")]):
        if key.endswith("features"):  # a set, in an order that differs between releases
            value = ",".join(sorted(value.split(",")))
        if key not in _TARGET_NOISE:
            settings[f"hal.executable.target.{key}"] = value
    return name, settings


def _unwrapped(node: Node | None) -> Sequence[Node]:
    """Return the items of `#hal.executable.target<...>`, which may stand in `target(...)`."""
    items = node.items if isinstance(node, Group) else ()
    return _unwrapped(items[0]) if len(items) == 1 else items


def export_settings(export: Op) -> Settings:
    settings: Settings = {}
    for name, node in export.form.attributes.items():
        if name not in _NO_SETTINGS:
            settings.update(_flattened(name, [node]))
    if count := _workgroup_count(export):
        settings["workgroup_count"] = count
    return settings


def _workgroup_count(export: Op) -> str:
    """Return the three counts, with `?` for one that depends on the call. Empty if all do."""
    ops = [op for region in export.regions[:1] for block in region for op in block.ops]
    constants = {}
    for op in ops:
        if op.name == "arith.constant" and op.form.items:
            constants[op.names[0]] = spell([op.form.attributes.get("value", op.form.items[0])])
    returned = ops[-1].operands if ops else []
    if constants.keys().isdisjoint(returned):
        return ""
    return f"[{', '.join(constants.get(name, '?') for name in returned)}]"


def op_settings(code: Sequence[Op]) -> Settings:
    """Return each setting's values. The longest is first: it is the main op's, with all loops."""
    values: dict[str, set[str]] = {}
    for form in {op.form for op in code}:
        for name, node in () if is_machine_op(form.name) else form.attributes.items():
            if name in _OF_AN_OP or name.startswith(_IREES_OWN):
                for key, value in _flattened(name, [node]):
                    values.setdefault(key, set()).add(value)
    return {key: "; ".join(sorted(own, key=_main_first)) for key, own in values.items()}


def _main_first(value: str) -> tuple[int, str]:
    return -value.count(","), value


def _flattened(name: str, value: Sequence[Node]) -> list[tuple[str, str]]:
    """Return an attribute's members as `name.key`, or else the attribute itself."""
    node = value[0]
    if name.rpartition(".")[2] == "pipeline":
        return [(name, _pipeline(node))]
    members: list[tuple[str, str]] = []
    if len(value) == 1 and isinstance(node, Group) and node.bracket in "{<":
        members += _keyed(node.items if node.bracket == "<" else value)
    return [(f"{name}.{key}", text) for key, text in members] or [(name, _text(value))]


def _keyed(items: Sequence[Node]) -> Iterator[tuple[str, str]]:
    """Yield the members of `a = 1 b = 2, {c = 3, d}`. Not all attributes put commas between."""
    for run in split(items):
        starts = [at - 1 for at, item in enumerate(run) if at and item == "="]
        for start, end in zip(starts, [*starts[1:], len(run)], strict=False):
            if value := run[start + 2 : end]:
                yield from _flattened(_text(run[start : start + 1]), value)
        for entry in split(items_of(run[0], "{") or ()):
            yield from _keyed(entry) if len(entry) > 1 else [(_text(entry), "unit")]


def _pipeline(node: Node) -> str:
    """Return `DoubleTilingExpert` for `CPUDoubleTilingExpert` and `#iree_cpu.pipeline<...>`."""
    word = spell(node.items if isinstance(node, Group) else [node])
    return _PIPELINE_PREFIX.sub("", word)


def _text(value: Sequence[Node]) -> str:
    """Spell a value without its type, and a list of numbers the same however it is written."""
    node = value[0]
    if isinstance(node, String):
        return node.text
    if isinstance(node, Group) and node.items and (numbers := integers(node)) is not None:
        return str(list(numbers))
    is_typed = len(value) > 1 and value[1] == ":"
    return spell(value[:1] if is_typed else value)
