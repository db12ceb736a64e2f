"""The functions, globals and initializers of a module, and which functions are entry points."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pytest_npucov.importer.toolkit.printed.affinities import device_of
from pytest_npucov.mlir.census import graph_level_ops
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.mlir.syntax import Label, Node, String, items_of

Scope = tuple[str, ...]

_EXECUTABLES = ("flow.executable", "stream.executable", "hal.executable", "hal.executable.source")
_CONTAINERS = ("builtin.module", "hal.executable.variant", *_EXECUTABLES)
_FUNCTIONS = (
    "func.func",
    "util.func",
    "ml_program.func",
    "flow.func",
    "stream.cmd.func",
    "stream.async.func",
)
_GLOBALS = ("util.global", "ml_program.global", "memref.global")
_HOST_MODULES = ("ttcore.cpu_module",)
_DEFAULT_DEVICE = "stream.affinity.default"
_WRITING = ("util.global.store", "ml_program.global_store", "util.global.address")
ROLES = {
    **dict.fromkeys((*_FUNCTIONS, "util.initializer"), "function"),
    **dict.fromkeys(_GLOBALS, "global"),
    "builtin.module": "module",
}
"""What each declaration is, whichever dialect a release writes it in."""
DEFINITIONS = (*_CONTAINERS, *_FUNCTIONS, *_GLOBALS, "util.initializer")


@dataclass(eq=False)
class Function:
    op: Op
    name: str
    scope: Scope
    in_executable: bool
    on_host: bool = False
    """It is in a module that is compiled for the host."""

    @cached_property
    def arguments(self) -> list[tuple[str, Node]]:
        declared = self.op.regions[0][0].arguments
        return declared or [(self.op.names[slot], type_) for slot, type_ in self.op.form.arguments]

    @property
    def has_body(self) -> bool:
        """Return whether it is defined here. A generic declaration has an empty region."""
        return any(block.ops for region in self.op.regions for block in region)

    @property
    def is_public(self) -> bool:
        return not has_keyword(self.op, "private", "nested")


@dataclass
class Symbols:
    functions: dict[Scope, Function] = field(default_factory=dict)
    globals: dict[Scope, Op] = field(default_factory=dict)
    exports: dict[Scope, str] = field(default_factory=dict)
    initializers: list[Function] = field(default_factory=list)
    loose: list[tuple[Scope, Op]] = field(default_factory=list)
    """Ops outside any function, as a fragment of IR has them."""
    default_device: str = ""

    @classmethod
    def of(cls, module: Module) -> "Symbols":
        symbols = cls()
        for index, part in enumerate(module.parts):
            symbols._collect(part, (str(index),), False)
        return symbols

    def _collect(self, ops: Sequence[Op], scope: Scope, in_executable: bool) -> None:
        for op in ops:
            name, kind = op.symbol_name or "", op.name
            if kind in _CONTAINERS or _wraps_functions(op):
                self.default_device = self.default_device or device_of(op, _DEFAULT_DEVICE)
                # An executable's inner module and variants are transparent to a dispatch.
                inner = scope if in_executable else (*scope, name or f"#{op.line}")
                for region in op.regions[:1]:
                    self._collect(region[0].ops, inner, in_executable or kind in _EXECUTABLES)
                if kind in _HOST_MODULES:
                    for path, function in self.functions.items():
                        function.on_host |= path[: len(inner)] == inner
            elif kind in _FUNCTIONS:
                self.functions[*scope, name] = Function(op, name, scope, in_executable)
            elif kind in _GLOBALS:
                self.globals[*scope, name] = op
            elif kind == "util.initializer":
                self.initializers.append(Function(op, "", scope, False))
            elif kind.endswith("executable.export"):
                alias = items_of(op.form.attributes.get("as"), "(") or ()
                public = alias[0].text if alias and isinstance(alias[0], String) else name
                self.exports[*scope, public] = op.symbols[0] if op.symbols else name
            elif not in_executable:
                self.loose.append((scope, op))

    def find(self, scope: Scope, reference: Sequence[str]) -> Scope | None:
        """Return the full path of what a reference such as `@executable::@export` names."""
        for depth in range(len(scope), 0, -1):
            for names in (reference, [*reference[:1], *reference[-1:]]):
                path = (*scope[:depth], *names)
                path = (*path[:-1], self.exports.get(path, path[-1]))
                if path in self.functions or path in self.globals:
                    return path
        return None

    def definition(self, declared: Function) -> Function | None:
        """Return the one function of another module that a declaration without a body names."""
        found = [
            function
            for function in self.functions.values()
            if (function.name, function.scope[0]) == (declared.name, declared.scope[0])
            and function.has_body
            and not function.in_executable
        ]
        return found[0] if len(found) == 1 else None

    @property
    def names(self) -> set[str]:
        """Return the symbols that only name something which the module defines."""
        defined = [path for path, function in self.functions.items() if function.has_body]
        found = {name for path in (*defined, *self.globals, *self.exports) for name in path}
        for _, op in self.loose:  # such as a mesh
            if op.form.is_generic or isinstance(next(iter(op.form.items), None), Label):
                found.add(op.symbol_name or "")
        return found

    @property
    def devices(self) -> list[str]:
        """Return the names of the globals that are devices."""
        forms = {
            form
            for form in {op.form for op in self.globals.values()}
            if "!hal.device" in (form.attributes.get("type"), *form.items[-2:])
            or any(getattr(item, "name", "").startswith("#hal.device.") for item in form.items)
        }
        return [path[-1] for path, op in self.globals.items() if op.form in forms]

    @cached_property
    def written(self) -> set[str]:
        """Return the names of the globals that a call of some entry point may write."""
        reached = [f for f in self.functions.values() if f.is_public and not f.in_executable]
        reached += [function for function in self.entries() if function not in reached]
        written = {name for _, op in self.loose if op.name in _WRITING for name in op.symbols}
        for function in reached:  # grows as it goes
            for op in graph_level_ops([function.op])[1:]:
                if op.name in _WRITING:
                    written.update(op.symbols)
                elif op.labels:
                    paths = [self.find(function.scope, [name]) for name in op.symbols]
                    called = filter(None, [self.functions.get(path or ()) for path in paths])
                    reached += [callee for callee in called if callee not in reached]
        return written

    def entries(self) -> list[Function]:
        """Return the functions that nothing calls; only the public ones, if there are any."""
        defined = [function for function in self.functions.values() if function.has_body]
        if len(defined) < 2:
            return defined
        called = {
            name
            for function in [*defined, *self.initializers]
            for op in graph_level_ops([function.op])
            if op.labels and op.form.name.endswith(("call", ".composite", "func.constant"))
            for name in op.symbols
            if name != function.name
        }
        hosts = [function for function in defined if not function.in_executable] or defined
        roots = [function for function in hosts if function.name not in called] or hosts
        return [function for function in roots if function.is_public] or roots


def _wraps_functions(op: Op) -> bool:
    """Return whether an op of any dialect holds modules or functions, as a module does."""
    if len(op.regions) != 1 or op.name in DEFINITIONS or "executable" in op.name:
        return False
    inside = [each.name for block in op.regions[0][:1] for each in block.ops]
    return not {*_FUNCTIONS, "builtin.module"}.isdisjoint(inside)


def has_keyword(op: Op, *words: str) -> bool:
    """Return whether a function or global has one of these keywords, such as `private`."""
    attributes = op.form.attributes
    visibility = attributes.get("sym_visibility")
    if isinstance(visibility, String) and visibility.text in words:
        return True
    return any(word in op.form.items[:3] or f"is_{word}" in attributes for word in words)
