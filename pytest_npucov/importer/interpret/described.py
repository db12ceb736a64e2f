"""Walks the ops of described dialects: their regions, calls, weights, layers and placement.

No description hides work. A region or a function that an op's kind does not account for is walked
all the same, and what it holds is listed as uncosted.
"""

from collections.abc import Sequence
from contextlib import nullcontext

from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.dialects.declared.attributes import flat_values, settings_of, shared_by
from pytest_npucov.importer.dialects.declared.description import (
    CALLS,
    CALLSITE,
    LOCATION,
    REGIONS,
    Description,
)
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.dialects.declared.rules import Described
from pytest_npucov.importer.interpret import calls, constants
from pytest_npucov.importer.interpret.compiled.dispatches import launched
from pytest_npucov.importer.interpret.regions import bind, run_region
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.facts import Facts, refined, tensor_of
from pytest_npucov.importer.toolkit.printed.control import assigned
from pytest_npucov.importer.toolkit.site import Declined, Effect, Rule, Site
from pytest_npucov.mlir.census import graph_level_ops, has_scalar_body
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.locations import as_layer, as_node_layer, as_weight_name, call_stack
from pytest_npucov.mlir.syntax import Group, Node, Shaped

_ONNX_NODE = "onnx_node_name"


def handler_for(dialect: Dialect, rule: Rule, otherwise: Handler, is_followed: bool) -> Handler:
    """Return the handler of a described op. `otherwise` takes the ops that the rule declines.

    `is_followed` says that `otherwise` knows how often the op runs its regions or its callee.
    """

    def checked(site: Site) -> Effect:
        effect = rule(site)
        if not isinstance(effect, Described) or effect.description.does_work:
            return effect
        holds_more = site.op.regions or site.op.symbols
        if is_followed and holds_more and effect.description.kind not in ("dispatch", *CALLS):
            raise Declined
        return effect

    def only_shared(op: Op) -> Description:
        """Return what tables without a kind say of an op that a built-in rule costs."""
        return Description("", shared=shared_by(dialect, op))

    def handler(walker: Walker, op: Op, names: Names) -> None:
        first, operands = len(walker.graph.kernels), walker.operands(op, names)
        detail: tuple[object, ...] = tuple(op.symbols)
        if op.regions:
            detail += tuple(inner.form for inner in settings_of(op))
        try:
            effect = walker.apply(checked, op, names, detail)
        except Declined:
            otherwise(walker, op, names)
            description = only_shared(op) if op.symbols else walker.once(only_shared, op)
            _mark(walker.graph.kernels[first:], op, description)
            return
        if not isinstance(effect, Described) or walker.rehearsing:
            return
        kind = "" if effect.work else effect.description.kind
        only_names = kind in ("free", "call") or (kind == "container" and not op.regions)
        only_declares = only_names and _names_an_entry_point(walker, op)
        if kind in (*REGIONS, *CALLS) and not only_declares:
            with launched(walker, op) if kind == "dispatch" else nullcontext():
                _follow(walker, op, names, effect, operands)
        elif op.regions and _may_hold_work(dialect, op):
            reason = f"it is inside {op.name}, which is not described as a container"
            _run_regions(walker, op, dict(names), (), 1, f"{reason}, a dispatch or a loop")
        elif kind and op.labels and not only_declares and (function := calls.callee(walker, op)):
            with walker.inside(op, doubt=f"{op.name} calls it, and is not described as a call"):
                calls.expand(walker, op, function, ())
        if kind == "constant":
            _constant(walker, op, names, effect)
        _mark(walker.graph.kernels[first:], op, effect.description)

    return handler


def _names_an_entry_point(walker: Walker, op: Op) -> bool:
    """Return whether an op outside all functions names one that is walked in its own right."""
    is_loose = not walker.calling and bool(op.symbols)
    return is_loose and calls.callee(walker, op) in walker.symbols.entries()


def _constant(walker: Walker, op: Op, names: Names, effect: Described) -> None:
    """Read a constant as `arith.constant` is read. A weight takes the name of the op's layer."""
    constants.HANDLERS["arith.constant"](walker, op, names)
    if op.form.result_count != 1 or (tensor := effect.results[0].tensor) is None:
        return
    value = names[op.results[0]]
    if value.buffer and value.buffer.role == "weight":
        value.buffer.tensor = tensor
        value.buffer.name = value.buffer.name or as_weight_name(_layer(op, effect.description))
    walker.define(op, names, [walker.alias(value, Facts(tensor, value.facts.const))])


def _follow(
    walker: Walker, op: Op, names: Names, effect: Described, operands: Sequence[Value]
) -> None:
    """Walk the regions of a container, a dispatch or a loop, or the function that it calls."""
    kind = effect.description.kind
    trips = effect.trips if kind == "loop" else 1
    unbounded = f"it is in the loop {op.name}, whose trips are not known: {effect.no_trips}"
    doubt = unbounded if trips is None else None
    if kind == "loop":
        operands = [walker.varying(value) for value in operands]
    yielded: Sequence[Value] = ()
    if op.regions and trips != 0:
        inner = dict(names)
        for inside, outside in (*assigned(op), *((b, a) for a, b in assigned(op, "as"))):
            value = names.get(outside, walker.unknown)
            inner[inside] = walker.varying(value) if kind == "loop" else value
        yielded = _run_regions(walker, op, inner, operands, trips or 1, doubt)
        if not yielded:  # its results are then the memory that it was given to write
            site = walker.site(op, names)
            written = [operands[at] for at in site.mentioned(site.attribute("outs", "outputs"))]
            yielded = [value for value in written if value.facts.tensor]
    elif not op.regions:
        function = calls.callee(walker, op)
        if function is None:
            walker.apply(calls.elsewhere if op.symbols else _hollow, op, names)
            return
        outer, walker.load_time = walker.load_time, walker.load_time or kind == "load_time_call"
        passed = _matched(walker, function.arguments, operands)
        with walker.inside(op, 1 if trips is None else trips, doubt):
            yielded = calls.expand(walker, op, function, passed).results
        walker.load_time = outer
    if yielded and len(effect.results) == len(yielded) + 1 and op.form.result_sizes[0] == 1:
        token_and_results = [walker.unknown, *yielded]  # its type for the token is not printed
        if len(op.form.result_types) == len(yielded):
            walker.define(op, names, token_and_results)
    elif len(yielded) == len(effect.results):
        results = [
            walker.alias(value, Facts(value.facts.tensor).typed(facts.tensor))
            for value, facts in zip(yielded, effect.results, strict=True)
        ]
        walker.define(op, names, results)


def _hollow(site: Site) -> Effect:
    return effects.uncosted(site, "its description needs a region or a function, and it has none")


def _run_regions(
    walker: Walker, op: Op, names: Names, operands: Sequence[Value], trips: int, doubt: str | None
) -> list[Value]:
    """Walk each region in turn, and return what they yield together."""
    declared = [(op.names[slot], type_) for slot, type_ in op.form.arguments]
    bind(walker, names, [pair for pair in declared if pair[0] not in names], ())
    yielded: list[Value] = []
    with walker.inside(op, trips, doubt):
        for region in filter(None, op.regions):
            passed = _matched(walker, region[0].arguments, operands)
            values = run_region(walker, op, region, names, passed)
            ends_with_yield = region[-1].ops and not region[-1].ops[-1].form.result_count
            yielded += values if ends_with_yield else ()
    return yielded


def _matched(
    walker: Walker, arguments: Sequence[tuple[str, Node]], operands: Sequence[Value]
) -> list[Value]:
    """Return a value for each argument: the next operand of its shape, or one of its type alone.

    So a loop's counter takes no operand, and a tile does not pass for the whole tensor.
    """
    left, values = [value for value in operands if value.facts.tensor], []
    for _, type_ in arguments:
        tensor = tensor_of(type_)
        at = next((at for at, value in enumerate(left) if _fits(value, tensor)), None)
        values.append(walker.opaque(tensor) if at is None else left.pop(at))
    return values


def _fits(value: Value, declared: Tensor | None) -> bool:
    given = value.facts.tensor
    return bool(declared and given and refined(declared, given.shape).shape == given.shape)


def _may_hold_work(dialect: Dialect, op: Op) -> bool:
    """Return whether an op's regions are more than the scalar body of its own formula."""
    if has_scalar_body(op.name):
        return False
    return any(
        (inner.names and _names_a_tensor(inner.form.items))
        or (dialect.knows(inner.name) and not inner.operands)
        for inner in graph_level_ops([op])[1:]
    )


def _names_a_tensor(items: Sequence[Node]) -> bool:
    return any(
        isinstance(item, Shaped)
        or tensor_of(item) is not None
        or (isinstance(item, Group) and item.bracket == "(" and _names_a_tensor(item.items))
        for item in items
    )


def _mark(kernels: Sequence[Kernel], op: Op, description: Description) -> None:
    """Give an op's layer, placement and engine to its kernel, and to those inside that lack one."""
    placement = description.shared.placement or ("npu" if description.kind == "dispatch" else "")
    layer = _layer(op, description) if kernels else ""
    for kernel in kernels:
        kernel.layer = kernel.layer or layer
        if not (kernel.lowered or kernel.on_host):
            kernel.lowered, kernel.on_host = placement == "npu", placement == "host"
        if kernel.lowered and placement == "npu":
            kernel.engine = kernel.engine or description.shared.engine or ""


def _layer(op: Op, description: Description) -> str:
    """Return the first name that the op has in the places that its description lists."""
    for place in description.shared.layer or ():
        if place == LOCATION:
            written: object = next(iter(op.location_names), None)
        elif place == CALLSITE:
            where = op.form.location
            written = where and "/".join(
                map(as_layer, call_stack(where, op.labels, op.form.aliases))
            )
        else:
            written = flat_values(op.form.attributes).get(place)
        read = as_node_layer if place == _ONNX_NODE else as_layer
        if isinstance(written, str) and (layer := read(written)):
            return layer
    return ""
