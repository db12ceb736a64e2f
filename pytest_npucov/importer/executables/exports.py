"""Finds the exports of a module's `hal.executable` ops, with all that was decided for each."""

from collections.abc import Iterator, Sequence
from functools import cache

from pytest_npucov.graph.exports import Export, WrittenLevel
from pytest_npucov.importer.executables.code import summary_of
from pytest_npucov.importer.executables.schedules import (
    Settings,
    export_settings,
    op_settings,
    target_of,
)
from pytest_npucov.mlir.census import graph_level_ops
from pytest_npucov.mlir.ir import Module, Op

_MODULES = ("builtin.module", "spirv.module", "vm.module")
_FUNCTIONS = ("func.func", "llvm.func", "spirv.func", "vm.func", "util.func")


def read_exports(module: Module) -> WrittenLevel:
    level = WrittenLevel(module.file, [], {})
    known_target = cache(target_of)
    for executable in _named(_contents([op for part in module.parts for op in part]), "executable"):
        for variant in _named(_inside(executable), "executable.variant"):
            target = _add_target(level, *known_target(variant.form))
            for op, settings in _exports(variant):
                names = executable.symbol_name or "", op.symbol_name or ""
                level.exports.append(Export(*names, op.line, {"target": target, **settings}))
    return level


def _add_target(level: WrittenLevel, name: str, settings: Settings) -> str:
    """Return the name under which a target is listed. Two devices may share a back end."""
    listed, number = name, 1
    while level.targets.setdefault(listed, settings) != settings:
        number += 1
        listed = f"{name} {number}"
    return listed


def _exports(variant: Op) -> Iterator[tuple[Op, Settings]]:
    """Yield each export, or without any, each function. A lone one has the variant's whole code."""
    contents = list(_contents(_inside(variant)))
    functions = [op for op in contents if op.name in _FUNCTIONS and _inside(op)]
    exports = _named(contents, "executable.export") or functions
    for export in exports:
        own = [op for op in functions if op.symbol_name == export.symbol_name]
        code = graph_level_ops(own if own and len(exports) > 1 else functions)
        settings = {} if export in functions else export_settings(export)
        yield (own[0] if own else export), settings | op_settings(code) | summary_of(code)


def _named(ops: Sequence[Op] | Iterator[Op], name: str) -> list[Op]:
    return [op for op in ops if op.name == f"hal.{name}"]


def _inside(op: Op) -> list[Op]:
    return [each for region in op.regions for block in region for each in block.ops]


def _contents(ops: Sequence[Op]) -> Iterator[Op]:
    """Yield these ops, with the contents of each module in its place."""
    for op in ops:
        if op.name in _MODULES:
            yield from _contents(_inside(op))
        else:
            yield op
