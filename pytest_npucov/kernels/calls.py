"""Follows calls and dispatches into the functions that they run."""

from collections.abc import Sequence

from pytest_npucov.kernels import effects
from pytest_npucov.kernels.blocks import bind, run_region, varying
from pytest_npucov.kernels.facts import Content, Facts, tensor_of
from pytest_npucov.kernels.loops import once
from pytest_npucov.kernels.site import Effect, Site
from pytest_npucov.kernels.symbols import Function
from pytest_npucov.kernels.walker import Frame, Handler, Names, Value, Walker
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import Node, Slot, items_of, split

# Each call gets kernels of its own, so that it keeps its own layer and neighbours. Past this many
# ops, calls that look the same share theirs, which keeps a tree of calls that fans out linear.
_OPS_EXPANDED_APART = 200_000


def expand(walker: Walker, op: Op, function: Function, values: Sequence[Value]) -> Frame:
    """Walk a function's body for one call."""
    path = (*function.scope, function.name)
    if path in walker.calling:
        cause = f"@{function.name} calls itself, so its work has no bound"
        raise walker.error(op, cause, "Unroll the recursion before dumping.")
    if walker.walked > _OPS_EXPANDED_APART:
        values = [varying(walker, value) for value in values]
    key = (function, walker.doubt, walker.entry, walker.load_time, *(v.key for v in values))
    frame = walker.expansions.get(key) if walker.walked > _OPS_EXPANDED_APART else None
    if frame is None:
        caller, trips, frame = walker.frame, walker.trips, Frame(function.scope)
        walker.frame, walker.trips = frame, 1
        walker.calling.append(path)
        names: Names = {}
        bind(walker, names, function.arguments, values)
        with walker.inside(op):
            frame.results = run_region(walker, function.op, function.op.regions[0], names, values)
        walker.calling.pop()
        walker.frame, walker.trips = caller, trips
        walker.expansions[key] = frame
        walker.finished.append(frame)
    walker.frame.calls.append((frame, walker.trips))
    return frame


def _callee(walker: Walker, op: Op) -> Function | None:
    symbols = op.symbols
    # The first symbols may be an affinity's; a reference may have up to three parts.
    for start in range(len(symbols)):
        for end in range(min(start + 3, len(symbols)), start, -1):
            path = walker.symbols.find(walker.frame.scope, symbols[start:end])
            function = walker.symbols.functions.get(path or ())
            if function and function.op.regions:
                return function
    return None


def _elsewhere(site: Site) -> Effect:
    return effects.uncosted(site, "it calls a function whose body is not in the dump")


def _call(walker: Walker, op: Op, names: Names) -> None:
    function = _callee(walker, op)
    if function is None:
        walker.apply(_elsewhere, op, names)
    elif walker.rehearsing:
        walker.define(op, names, [])
    else:
        walker.define(op, names, expand(walker, op, function, walker.operands(op, names)).results)


def _count_dispatch(walker: Walker) -> None:
    if not walker.rehearsing:
        walker.frame.dispatches += walker.trips


def _arguments(walker: Walker, op: Op, names: Names) -> list[Value]:
    """What a dispatch passes in, as cells of its own that stores may overwrite."""
    site, values = walker.site(op, names), walker.operands(op, names)
    lists = [
        item
        for at, item in enumerate(op.form.items)
        if items_of(item, "(") is not None and op.form.items[at - 1 : at] != ("on",)
    ]
    chosen = site.segment(1) if op.form.is_generic else site.mentioned(lists[0] if lists else None)
    return [Value(values[at].facts, values[at].key, values[at].buffer) for at in chosen]


def _with_outputs(
    walker: Walker, op: Op, names: Names, declared: Sequence[tuple[str, Node]]
) -> tuple[list[Value], list[Value]]:
    """The cells for all of a dispatch's arguments, and those among them that become results."""
    cells = _arguments(walker, op, names)
    passed = len(cells)
    cells += [
        walker.value(Facts(tensor_of(type_), Content.UNWRITTEN)) for _, type_ in declared[passed:]
    ]
    updated = iter(
        [
            cell
            for cell, (_, type_) in zip(cells[:passed], declared, strict=False)
            if "readonly" not in getattr(type_, "items", ("readonly",))
        ]
    )
    fresh = iter(cells[passed:])
    outputs = [
        next(updated if tied else fresh, walker.unknown) for tied in _tied(walker.site(op, names))
    ]
    return cells, outputs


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
    declared = walker.site(op, names).results
    results = []
    for tensor, output in zip(declared, outputs, strict=True):
        stored = output.facts.tensor
        known = tensor if tensor and (tensor.elements is not None or not stored) else stored
        results.append(walker.value(Facts(known), output.buffer))
    walker.define(op, names, results)


def _workgroups(walker: Walker, op: Op, names: Names) -> None:
    if not op.regions or walker.rehearsing:
        walker.define(op, names, [])
        return
    _count_dispatch(walker)
    body = op.regions[0]
    declared = body[0].arguments or [(op.names[slot], type_) for slot, type_ in op.form.arguments]
    cells, outputs = _with_outputs(walker, op, names, declared)
    inner = dict(zip([name for name, _ in declared], cells, strict=False))
    with walker.inside(op):
        walker.run(body[0].ops, inner)
    _define_outputs(walker, op, names, outputs)


def _dispatch(walker: Walker, op: Op, names: Names) -> None:
    _count_dispatch(walker)
    function = _callee(walker, op)
    if function is None or walker.rehearsing:
        walker.apply(_elsewhere, op, names)
        return
    cells, outputs = _with_outputs(walker, op, names, function.arguments)
    expand(walker, op, function, cells)
    _define_outputs(walker, op, names, outputs)


def _command(walker: Walker, op: Op, names: Names) -> None:
    """`stream.cmd.dispatch`: its scalars go, in order, to the arguments that are no binding."""
    _count_dispatch(walker)
    function = _callee(walker, op)
    if function is None or walker.rehearsing:
        walker.apply(_elsewhere, op, names)
        return
    scalars = iter(_arguments(walker, op, names))
    values = [
        walker.unknown if type_ == "!stream.binding" else next(scalars, walker.unknown)
        for _, type_ in function.arguments
    ]
    expand(walker, op, function, values)


def _region(walker: Walker, op: Op, names: Names) -> None:
    _count_dispatch(walker)
    once(walker, op, names)


def _store(walker: Walker, op: Op, names: Names) -> None:
    operands = walker.operands(op, names)
    if len(operands) >= 2 and operands[1] is not walker.unknown:
        value, cell = operands[:2]
        whole = cell.facts.tensor
        facts = Facts(whole if whole and whole.elements is not None else value.facts.tensor)
        cell.buffer, cell.facts, cell.key = value.buffer, facts, walker.value(facts).key


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(["func.call", "util.call", "flow.call", "stream.cmd.call"], _call),
    **dict.fromkeys(
        ["flow.dispatch", "stream.tensor.dispatch", "stream.async.dispatch"], _dispatch
    ),
    **dict.fromkeys(
        ["flow.dispatch.tensor.store", "iree_tensor_ext.dispatch.tensor.store"], _store
    ),
    "flow.dispatch.workgroups": _workgroups,
    "flow.dispatch.region": _region,
    "stream.cmd.dispatch": _command,
}
