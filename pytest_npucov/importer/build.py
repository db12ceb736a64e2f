"""Turns a module into the dataflow graph of its kernels."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from pytest_npucov.graph.kernel import Buffer, Graph, Kernel
from pytest_npucov.graph.tensor import Tensor, spell_shape
from pytest_npucov.importer.dialects.declared.attributes import argument_values, shared_by
from pytest_npucov.importer.dialects.declared.dialect import BUILT_IN, Dialect
from pytest_npucov.importer.interpret import calls, handlers, state
from pytest_npucov.importer.interpret.finishing import finish
from pytest_npucov.importer.interpret.symbols import Function, Symbols
from pytest_npucov.importer.interpret.tiles import join_tiles
from pytest_npucov.importer.interpret.values import External, Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.facts import Facts, described_types, refined, tensor_of
from pytest_npucov.importer.toolkit.printed.affinities import argument_devices
from pytest_npucov.importer.toolkit.printed.operands import declared_types
from pytest_npucov.mlir.census import census, graph_level_ops
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.mlir.locations import as_weight_name
from pytest_npucov.mlir.reading.reader import read_module
from pytest_npucov.mlir.type_symbols import restore_type_symbols
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.speed import collector_paused

Shapes = Sequence[Sequence[int | None]]
"""A shape for each tensor argument of a function."""
Finder = Callable[[Dialect, Walker, Op], Handler | Value]


def build_graph(
    module: Module,
    *,
    entry: str | Sequence[str] | None = None,
    input_shapes: Shapes | Mapping[str, Shapes] = (),
    dialect: Dialect = BUILT_IN,
    earlier: Callable[[], Sequence[Path]] = tuple,
    op_names: Collection[str] | None = None,
    find: Finder = handlers.find,
) -> Graph:
    """Return the graph of the load-time work and one call of `entry`, or of each entry point.

    `entry` may list several functions, and `input_shapes` may have those of each entry point.
    What `dialect` says of an op comes before any built-in rule. `earlier` gives the model's dumps
    before this one, in order. It is asked only to find the types of an external kernel.
    `op_names` are those in the module's census, if that has been taken. `find` chooses how each
    op is walked.
    """
    entries = [entry] if isinstance(entry, str) else entry or ()
    op_names = census(module)[0] if op_names is None else op_names
    described = [name for name in op_names if dialect.has_table(name)]
    storage = dialect.storage_for(described)
    if described or any(storage):
        restore_type_symbols(module)
    with collector_paused(), described_types(dialect.width_of, storage):
        walker = _walk(module, entries, input_shapes, dialect, earlier, find)
        finish(walker)
        if described:
            join_tiles(walker.graph)
        walker.graph.engines = dialect.engines_for(described)
        memories = [name for name, _ in storage.memories]
        if memories and any(_has_chosen(kernel, memories) for kernel in walker.graph.kernels):
            walker.graph.memories = memories
        walker.graph.idle_attributes = walker.unread.idle(module)
        walker.graph.signatures = walker.unread.signatures
    return walker.graph


def _has_chosen(kernel: Kernel, memories: Sequence[str]) -> bool:
    """Return whether a kernel's memories are a choice. Before lowering, the slowest is none."""
    chosen = memories if kernel.lowered else memories[:-1]
    return any(tensor.memory in chosen for tensor in (*kernel.work.inputs, *kernel.work.outputs))


def _walk(
    module: Module,
    entries: Sequence[str],
    input_shapes: Shapes | Mapping[str, Shapes],
    dialect: Dialect,
    earlier: Callable[[], Sequence[Path]],
    find: Finder = handlers.find,
) -> Walker:
    def noise_of(op: Op) -> Collection[str]:
        return shared_by(dialect, op).all_noise if dialect.has_table(op.form.name) else ()

    walker = Walker(module, partial(find, dialect), noise_of)

    @cache
    def external_kernels() -> list[External]:
        if not (files := earlier()):
            return []
        before = read_module(files[-1])
        return _walk(before, entries, input_shapes, dialect, lambda: files[:-1]).externals

    walker.earlier = external_kernels
    walker.load_time = True
    for initializer in walker.symbols.initializers:
        if initializer.op.regions:
            calls.expand(walker, initializer.op, initializer, ())
    walker.load_time = False
    found = entry_points(module, walker.symbols, entries, dialect)
    for function, name in found:
        walker.entry = name
        inputs = _inputs(walker, function, _shapes_of(name, len(found), input_shapes), dialect)
        for value in calls.expand(walker, function.op, function, inputs).results:
            walker.graph.outputs += value.buffers
        state.end_call(walker)
        walker.graph.entries.append(name)
    if walker.symbols.loose:
        walker.entry, walker.frame.scope = "", walker.symbols.loose[0][0]
        ops = [op for _, op in walker.symbols.loose]
        walker.run(ops, _undefined(walker, ops))
    return walker


def _undefined(walker: Walker, ops: Sequence[Op]) -> Names:
    """Return an input for each tensor that a pasted fragment uses, with the type that it writes."""
    names: Names = {}
    for op in ops:
        for at, type_ in declared_types(op).items():
            if tensor := tensor_of(type_):
                names.setdefault(
                    op.operands[at], walker.value(Facts(tensor), Buffer(tensor, "input"))
                )
    return names


def _shapes_of(entry: str, count: int, given: Shapes | Mapping[str, Shapes]) -> Shapes:
    """Return the shapes of one of `count` entry points. A lone one may have been renamed."""
    if not isinstance(given, Mapping):
        return given
    return next(iter(given.values())) if len(given) == count == 1 else given.get(entry, ())


def entry_points(
    module: Module, symbols: Symbols, wanted: Sequence[str], dialect: Dialect
) -> list[tuple[Function, str]]:
    """Return the wanted functions, or else every entry point, each with a name of its own."""
    found = []
    if not wanted:
        found = symbols.entries()
        if len(found) > 1:  # a described op may launch a public function
            ops = (op for op in graph_level_ops([each.op for each in found]) if op.labels)
            launched = {name for op in ops if dialect.knows(op.name) for name in op.symbols}
            found = [function for function in found if function.name not in launched] or found
    for name in wanted:
        same = [each for each in symbols.functions.values() if each.has_body and each.name == name]
        if not same:
            known = [function.name for function in symbols.entries()]
            raise NpucovError(module.file, f"has no function @{name}", suggest(name, known))
        found += same
    seen: dict[str, int] = {}
    named = []
    for function in found:  # the pieces of a file with separators may repeat a name
        seen[function.name] = count = seen.get(function.name, 0) + 1
        named.append((function, function.name if count == 1 else f"{function.name}#{count}"))
    return named


def _inputs(walker: Walker, function: Function, shapes: Shapes, dialect: Dialect) -> list[Value]:
    tensors = [
        Tensor(None, "handle") if type_ == "!hal.buffer_view" else tensor_of(type_)
        for _, type_ in function.arguments
    ]
    count = sum(tensor is not None for tensor in tensors)
    if shapes and len(shapes) != count:
        raise walker.error(
            function.op,
            f"@{function.name} takes {count} tensors, but {len(shapes)} input shapes are given",
            "Give one shape for each, in order. With several entry points, choose one as well, "
            "or name the dynamic size in `sizes`.",
        )
    supply, values, marks = iter(shapes), [], argument_values(function.op)
    for at, tensor in enumerate(tensors):
        shape = next(supply, None) if tensor else None
        if tensor and shape is not None:
            if refined(tensor, shape).shape != tuple(shape):
                raise walker.error(
                    function.op,
                    f"input {at} is {spell_shape(tensor.shape)}, not {spell_shape(tuple(shape))}",
                    "Give input shapes that agree with the sizes that the dump fixes.",
                )
            tensor = refined(tensor, shape)
        buffer = tensor and Buffer(tensor, "input", str(at))
        if tensor and at in marks and (name := dialect.weight_name(marks[at])) is not None:
            buffer = walker.weight(tensor, as_weight_name(name))
        values.append(walker.value(Facts(tensor), buffer))
    for value, device in zip(values, argument_devices(function.op), strict=False):
        value.device = device
    for value in values:
        value.device = (value.device or walker.symbols.default_device) if value.buffer else ""
    return values
