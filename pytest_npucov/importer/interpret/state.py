"""Loads and stores of globals. A mutable global that calls write is state, and no weight."""

from msgspec.structs import replace

from pytest_npucov.graph.kernel import Buffer
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.interpret.compiled import resources
from pytest_npucov.importer.interpret.constants import constant_value
from pytest_npucov.importer.interpret.memory import Extent, Resource
from pytest_npucov.importer.interpret.symbols import Scope, has_keyword
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.facts import Facts, tensor_of
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import Node, is_type


def _declared(walker: Walker, op: Op) -> tuple[Scope, Op] | None:
    """Return the path and the declaration of the global that an op names."""
    path = walker.symbols.find(walker.frame.scope, op.symbols[:1])
    declaration = walker.symbols.globals.get(path or ())
    return (path, declaration) if path and declaration else None


def _type(declaration: Op, op: Op) -> Node | None:
    types = [declaration.form.attributes.get("type"), *op.form.result_types, *op.form.items[-1:]]
    return next(filter(is_type, filter(None, types)), None)


def _is_mutable(declaration: Op) -> bool:
    return has_keyword(declaration, "mutable")


def _as_state(walker: Walker, op: Op, path: Scope, declaration: Op) -> Value | None:
    """Return what a global holds when a call starts, if it is state. Earlier calls wrote that."""
    if walker.load_time or path in walker.state:
        return walker.state.get(path)
    initial = walker.globals.get(path)
    if walker.once(resources.lifetime_of, op) == "variable":
        value = initial if initial and initial.place else resources.allocated(walker, "variable")
        _hold_state(walker, value.place.memory if value.place else Resource(), path[-1])
    elif (
        walker.once(_is_mutable, declaration)
        and (tensor := tensor_of(_type(declaration, op)))
        and path[-1] in walker.symbols.written
    ):
        value = walker.value(Facts(tensor), Buffer(tensor, "state", path[-1]))
        walker.graph.state += value.buffers
        walker.preloaded += initial.buffers if initial else ()
    else:
        return None
    walker.state[path] = value
    return value


def _hold_state(walker: Walker, memory: Resource, name: str) -> None:
    """Put state in place of a resource's initial content. Several globals may share it."""
    extents = memory.extents or [Extent(0, memory.size or 1, _bytes(memory.size))]
    memory.extents = []
    for extent in extents:
        old = buffer = extent.buffer
        if old.role != "state":
            is_whole = old.tensor.bytes in (None, extent.size)
            tensor = old.tensor if is_whole else _bytes(extent.size).tensor
            buffer = Buffer(tensor, "state", old.name or name)
            walker.graph.state.append(buffer)
            walker.untyped.update([buffer] if tensor.dtype == "i8" else [])
        memory.extents.append(replace(extent, buffer=buffer))


def _bytes(size: int | None) -> Buffer:
    return Buffer(Tensor((size,), "i8"), "computed")


def _load(walker: Walker, op: Op, names: Names) -> None:
    found = _declared(walker, op)
    if found is None:
        walker.define(op, names)
        return
    path, declaration = found
    if state := _as_state(walker, op, path, declaration):
        value = walker.current.setdefault(path, resources.updatable(state))
    elif (held := walker.globals.get(path)) is None:
        value = constant_value(walker, declaration, _type(declaration, op))
        if not walker.rehearsing:
            walker.globals[path] = value
    else:
        value = held
    is_variable = op.name == "memref.get_global" and not has_keyword(declaration, "constant")
    if is_variable or walker.once(_is_mutable, declaration):
        # An earlier call may have left other content there, and other sizes.
        value = walker.alias(value, Facts(next(iter(walker.declared_results(op)), None)))
    walker.define(op, names, [value])


def _store(walker: Walker, op: Op, names: Names) -> None:
    found, operands = _declared(walker, op), walker.operands(op, names)
    if found and operands and not walker.rehearsing:
        value = operands[0]
        stored = walker.varying(value) if value.facts.tensor or walker.doubt else value
        if _as_state(walker, op, *found):
            walker.current[found[0]] = stored
        else:
            walker.globals[found[0]] = replace(stored, device="") if stored.device else stored
        if value.buffer and not walker.load_time:
            walker.graph.outputs.append(value.buffer)


def end_call(walker: Walker) -> None:
    """Count what a call has written into resources of state among its outputs."""
    places = filter(None, [value.place for value in walker.current.values()])
    written = [extent.buffer for place in places for extent in place.memory.extents]
    walker.graph.outputs += [buffer for buffer in dict.fromkeys(written) if buffer.producer]
    walker.current.clear()


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(
        "util.global.load ml_program.global_load ml_program.global_load_const"
        " memref.get_global".split(),
        _load,
    ),
    **dict.fromkeys(["util.global.store", "ml_program.global_store"], _store),
}
