"""The attributes that say how a dispatch is tiled, by which pipeline and for which target."""

import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from pytest_npucov.importer.executables.code import is_machine_op
from pytest_npucov.importer.unread.tables import Treatment, known_of
from pytest_npucov.mlir.flattening import flattened
from pytest_npucov.mlir.forms import Form
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.spelling import spell
from pytest_npucov.mlir.syntax import Group, Node, String, items_of

Settings: TypeAlias = dict[str, str]

_OF_AN_OP = ("lowering_config", "translation_info", "compilation_info", "llvm_func_attrs")
_IREES_OWN = ("iree_codegen.", "iree_cpu.", "iree_gpu.")
# The bindings follow from the dispatch, which `stream` guards. The rest are words of the syntax.
_NO_SETTINGS = frozenset(
    "sym_name sym_visibility ordinal layout count condition source_locs public private nested "
    "attributes".split()
)
_PIPELINE = re.compile(r"^(?:CPU|LLVMGPU|SPIRV)(?=[A-Z])|^#[\w.]+<(\w+)>")
"""`CPUDoubleTilingExpert` became `#iree_cpu.pipeline<DoubleTilingExpert>`."""


def target_of(variant: Form) -> tuple[str, Settings]:
    """Return the back end and format of a variant's target, and the settings that it has."""
    items = _unwrapped(variant.attributes.get("target"))
    name = " ".join(item.text for item in items if isinstance(item, String))
    settings = {}
    known = known_of("module")  # which holds the same attribute at the earlier levels
    for listed in (item for item in items if items_of(item, "{")):
        for key, value in _flattened("hal.executable.target", listed):
            if key.endswith("features"):  # a set, in an order that differs between releases
                value = ",".join(sorted(value.split(",")))
            if known.treatment(key, value) is not Treatment.SKIPPED:
                settings[key] = value
    return name, settings


def _unwrapped(node: Node | None) -> Sequence[Node]:
    """Return the items of `#hal.executable.target<...>`, which may stand in `target(...)`."""
    items = node.items if isinstance(node, Group) else ()
    return _unwrapped(items[0]) if len(items) == 1 else items


def export_settings(export: Op) -> Settings:
    settings: Settings = {}
    for name, node in export.form.attributes.items():
        if name not in _NO_SETTINGS:
            settings.update(_flattened(name, node))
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
    for form in dict.fromkeys([op.form for op in code]):
        for name, node in () if is_machine_op(form.name) else form.attributes.items():
            if name in _OF_AN_OP or name.startswith(_IREES_OWN):
                for key, value in _flattened(name, node):
                    values.setdefault(key, set()).add(value)
    return {key: "; ".join(sorted(own, key=_main_first)) for key, own in values.items()}


def _main_first(value: str) -> tuple[int, str]:
    return -value.count(","), value


def _flattened(name: str, node: Node) -> Iterator[tuple[str, str]]:
    """Yield an attribute's members, with a pipeline spelt the same in every release."""
    for key, value in flattened(name, [node], lambda symbol: "@"):
        if key.endswith(".pipeline"):
            value = _PIPELINE.sub(lambda found: found[1] or "", value)
        yield key, value
