"""Follows calls into the functions that they run."""

from collections.abc import Sequence

from pytest_npucov.importer.interpret.regions import bind, run_region
from pytest_npucov.importer.interpret.symbols import Function
from pytest_npucov.importer.interpret.values import Frame, Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.printed.affinities import running_device
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import String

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
    key = (
        function,
        walker.doubt,
        walker.entry,
        walker.load_time,
        walker.wrapper,
        walker.device,
        *((v.key, v.device) for v in values),
    )
    frame = walker.expansions.get(key) if shares else None
    if frame is None:
        caller, trips, frame = walker.frame, walker.trips, Frame(function.scope)
        outer, first = walker.device, len(walker.graph.kernels)
        walker.frame, walker.trips, walker.device = frame, 1, running_device(function.op) or outer
        walker.calling.append(path)
        names: Names = {}
        bind(walker, names, function.arguments, values)
        with walker.inside(op):
            frame.results = run_region(walker, function.op, function.op.regions[0], names, values)
        walker.calling.pop()
        if function.on_host:
            for kernel in walker.graph.kernels[first:]:
                kernel.on_host = True
        walker.frame, walker.trips, walker.device = caller, trips, outer
        walker.expansions[key] = frame
        walker.finished.append(frame)
    walker.frame.calls.append((frame, walker.trips))
    return frame


def callee(walker: Walker, op: Op) -> Function | None:
    """Return the function with a body that an op names, if there is one."""
    key = (walker.frame.scope, *op.labels)
    if key not in walker.callees:
        walker.callees[key] = _named_function(walker, op.symbols)
    return walker.callees[key]


def _named_function(walker: Walker, symbols: Sequence[str]) -> Function | None:
    # The first symbols may be an affinity's; a reference may have up to three parts.
    for start in range(len(symbols)):
        for end in range(min(start + 3, len(symbols)), start, -1):
            path = walker.symbols.find(walker.frame.scope, symbols[start:end])
            function = walker.symbols.functions.get(path or ())
            if function and function.has_body:
                return function
            if function and (defined := walker.symbols.definition(function)):
                return defined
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


def _composite(walker: Walker, op: Op, names: Names) -> None:
    """Walk a composite's decomposition. A back end matches the outermost name, so that is kept."""
    written = [op.form.attributes.get("composite_name", op.form.attributes.get("name"))]
    texts = [node.text for node in (*written, *op.form.items) if isinstance(node, String)]
    outer = walker.wrapper
    walker.wrapper = outer or next(iter(texts), "")
    _call(walker, op, names)
    walker.wrapper = outer


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(
        ["func.call", "util.call", "flow.call", "stream.cmd.call", "stream.async.call"], _call
    ),
    **dict.fromkeys(["stablehlo.composite", "mhlo.composite", "ttcore.composite"], _composite),
    "func.call_indirect": lambda walker, op, names: walker.apply(_indirect, op, names),
}
