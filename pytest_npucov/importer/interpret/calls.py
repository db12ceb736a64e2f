"""Follows calls into the functions that they run."""

from collections.abc import Sequence

from pytest_npucov.importer.interpret.regions import bind, run_region
from pytest_npucov.importer.interpret.symbols import Function
from pytest_npucov.importer.interpret.values import Frame, Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.mlir.ir import Op

# Each call gets kernels of its own, so that it keeps its own layer and neighbours. Past this many
# ops, calls that look the same share theirs, which keeps a tree of calls that fans out linear.
_OPS_EXPANDED_APART = 200_000


def expand(walker: Walker, op: Op, function: Function, values: Sequence[Value]) -> Frame:
    """Walk a function's body for one call."""
    path = (*function.scope, function.name)
    if path in walker.calling:
        cause = f"@{function.name} calls itself, so its work has no bound"
        raise walker.error(op, cause, "Unroll the recursion before dumping.")
    shares = walker.walked > _OPS_EXPANDED_APART and walker.dispatch is None
    if shares:
        values = [walker.varying(value) for value in values]
    key = (function, walker.doubt, walker.entry, walker.load_time, *(v.key for v in values))
    frame = walker.expansions.get(key) if shares else None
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


def callee(walker: Walker, op: Op) -> Function | None:
    symbols = op.symbols
    # The first symbols may be an affinity's; a reference may have up to three parts.
    for start in range(len(symbols)):
        for end in range(min(start + 3, len(symbols)), start, -1):
            path = walker.symbols.find(walker.frame.scope, symbols[start:end])
            function = walker.symbols.functions.get(path or ())
            if function and function.op.regions:
                return function
    return None


def elsewhere(site: Site) -> Effect:
    return effects.uncosted(site, "it calls a function whose body is not in the dump")


def _indirect(site: Site) -> Effect:
    return effects.uncosted(site, "the function that it calls is chosen at run time")


def _call(walker: Walker, op: Op, names: Names) -> None:
    function = callee(walker, op)
    if function is None or walker.rehearsing:
        walker.apply(elsewhere, op, names)
    else:
        walker.define(op, names, expand(walker, op, function, walker.operands(op, names)).results)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(
        ["func.call", "util.call", "flow.call", "stream.cmd.call", "stream.async.call"], _call
    ),
    "stablehlo.composite": _call,
    "func.call_indirect": lambda walker, op, names: walker.apply(_indirect, op, names),
}
