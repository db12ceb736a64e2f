"""Counts dispatches, and follows them into their regions and executables."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pytest_npucov.importer.interpret import stream
from pytest_npucov.importer.interpret.branches import group
from pytest_npucov.importer.interpret.calls import callee, elsewhere, expand
from pytest_npucov.importer.interpret.regions import with_regions
from pytest_npucov.importer.interpret.symbols import Function
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.facts import Content, Facts, tensor_of
from pytest_npucov.importer.toolkit.site import Site
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import Group, Node, Slot, items_of, split


def _count(walker: Walker) -> None:
    if not walker.rehearsing:
        walker.frame.dispatches += walker.trips


def _arguments(walker: Walker, site: Site, names: Names) -> list[Value]:
    """What a dispatch passes in, as cells of its own that stores may overwrite."""
    lists = [
        item
        for before, item in pairwise(("", *site.op.form.items))
        if items_of(item, "(") is not None and before != "on"
    ]
    chosen = site.segment(1) if site.op.form.is_generic else site.mentioned(next(iter(lists), None))
    values = walker.operands(site.op, names)
    return [replace(values[at]) for at in chosen]


def _with_outputs(
    walker: Walker, op: Op, names: Names, declared: Sequence[tuple[str, Node]]
) -> tuple[list[Value], list[Value]]:
    """The cells for all of a dispatch's arguments, and those among them that become results."""
    site = walker.site(op, names)
    passed = _arguments(walker, site, names)
    added = [Facts(tensor_of(type_), Content.UNWRITTEN) for _, type_ in declared[len(passed) :]]
    cells = [*passed, *map(walker.value, added)]
    for at, (cell, (_, type_)) in enumerate(zip(passed, declared, strict=False)):
        cells[at] = walker.alias(cell, cell.facts.typed(tensor_of(type_)))
    updated = (cell for cell, (_, type_) in zip(cells, declared, strict=False) if _writable(type_))
    fresh = iter(cells[len(passed) :])
    return cells, [next(updated if tied else fresh, walker.unknown) for tied in _tied(site)]


def _writable(type_: Node) -> bool:
    return isinstance(type_, Group) and "readonly" not in type_.items


def _tied(site: Site) -> list[bool]:
    """For each result, whether it is an operand that is updated in place."""
    items, count = site.op.form.items, site.op.form.result_count
    if site.op.form.is_generic:
        flags = [index >= 0 for index in site.integers("tied_operands") or ()]
    else:
        after = items[items.index("->") + 1 :] if "->" in items else ()
        runs = split(items_of(after[0], "(") or after[:1]) if after else []
        flags = [isinstance(run[0], Slot) for run in runs]
    return (flags + [False] * count)[:count]


def _define_outputs(walker: Walker, op: Op, names: Names, outputs: Sequence[Value]) -> None:
    results = [
        walker.value(Facts(output.facts.tensor).typed(tensor), output.buffer)
        for tensor, output in zip(Site(op, (), ()).results, outputs, strict=True)
    ]
    walker.define(op, names, results)


def _workgroups(walker: Walker, op: Op, names: Names) -> None:
    _count(walker)
    body = op.regions[0][0]
    declared = body.arguments or [(op.names[slot], type_) for slot, type_ in op.form.arguments]
    cells, outputs = _with_outputs(walker, op, names, declared)
    with walker.inside(op):
        walker.run(body.ops, dict(zip([name for name, _ in declared], cells, strict=False)))
    _define_outputs(walker, op, names, outputs)


def _region(walker: Walker, op: Op, names: Names) -> None:
    _count(walker)
    group(walker, op, names)


def _launched(walker: Walker, op: Op, names: Names) -> Function | None:
    """Count a dispatch of an executable, and find its function."""
    _count(walker)
    function = None if walker.rehearsing else callee(walker, op)
    if function and function.in_executable:
        return function
    walker.apply(elsewhere, op, names)
    return None


def _dispatch(walker: Walker, op: Op, names: Names) -> None:
    if function := _launched(walker, op, names):
        cells, outputs = _with_outputs(walker, op, names, function.arguments)
        expand(walker, op, function, cells)
        _define_outputs(walker, op, names, outputs)


def _command(walker: Walker, op: Op, names: Names) -> None:
    """Its resources go to the function's bindings, and its scalars to the other arguments."""
    if function := _launched(walker, op, names):
        site = walker.site(op, names)
        scalars = iter(_arguments(walker, site, names))
        bindings = iter(stream.bindings(walker, site, names))
        values = [
            next(bindings if type_ == "!stream.binding" else scalars, walker.unknown)
            for _, type_ in function.arguments
        ]
        expand(walker, op, function, values)


def _store(walker: Walker, op: Op, names: Names) -> None:
    value, cell, *_ = *walker.operands(op, names), walker.unknown, walker.unknown
    if walker.rehearsing or cell is walker.unknown:
        return
    part, whole, buffer = value.facts.tensor, cell.facts.tensor, value.materialised()
    if part and whole and buffer and 0 < (part.elements or 0) < (whole.elements or 0):
        inputs = [buffer, cell.buffer] if cell.buffer else [buffer]
        work = effects.movement("insert", [part, whole][: len(inputs)], [whole])
        buffer = walker.emit(work, op, inputs).outputs[0]
    stored = Facts(part).typed(whole)
    walker.overwrite(cell, stored, buffer)
    if cell.place and buffer and stored.tensor:
        cell.place.write(stored.tensor.bytes, buffer)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(
        ["flow.dispatch", "stream.tensor.dispatch", "stream.async.dispatch"], _dispatch
    ),
    **dict.fromkeys(
        ["flow.dispatch.tensor.store", "iree_tensor_ext.dispatch.tensor.store"], _store
    ),
    "flow.dispatch.workgroups": with_regions(_workgroups),
    "flow.dispatch.region": _region,
    "stream.cmd.dispatch": _command,
}
