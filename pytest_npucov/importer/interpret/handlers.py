"""Chooses how each op is walked: by its description, by a handler, or by a built-in rule."""

from pytest_npucov.importer import registry
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.dialects.declared.rules import rule_by
from pytest_npucov.importer.interpret import (
    branches,
    calls,
    constants,
    described,
    loops,
    scalar_loops,
    state,
    xla,
)
from pytest_npucov.importer.interpret.compiled import (
    bodies,
    commands,
    devices,
    dispatches,
    external,
    parameters,
    resources,
    runtime,
)
from pytest_npucov.importer.interpret.regions import bind, run_region
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.site import Rule, Site
from pytest_npucov.mlir.census import has_scalar_body, is_terminator
from pytest_npucov.mlir.ir import Op

_MODULES = (
    *(branches, calls, constants, state, loops, xla),
    *(bodies, commands, devices, dispatches, parameters, resources, runtime),
)
HANDLERS = {name: handler for module in _MODULES for name, handler in module.HANDLERS.items()}
BLOCK_ENDS = (
    "cf.br",
    "cf.cond_br",
    "cf.switch",
    "scf.condition",
    "scf.reduce",
    "torch.prim.Loop.condition",
)


def find(dialect: Dialect, walker: Walker, op: Op) -> Handler | Value:
    found = _unplaced(dialect, walker, op)
    if isinstance(found, Value):
        return found
    return devices.placed(external.followed(dialect, found, op), op)


def _unplaced(dialect: Dialect, walker: Walker, op: Op) -> Handler | Value:
    form = op.form
    handler = HANDLERS.get(registry.name_of(form))
    ends_block = is_terminator(form.name) or form.name in BLOCK_ENDS
    if handler is None and ends_block and not op.regions and not form.result_count:
        return _nothing
    if own := rule_by(dialect, form.name):
        otherwise = handler or _applying(registry.rule_for(form), op)
        return described.handler_for(dialect, own, otherwise, handler is not None)
    if found := handler or _constant(walker, op):
        return found
    return scalar_loops.counted_in_loops(_applying(registry.rule_for(form), op), op)


def _constant(walker: Walker, op: Op) -> Value | None:
    """Return the one value that equal scalar constants share. They are half of a torch dump."""
    if op.form.result_count != 1 or len(op.names) > 1 or op.regions:
        return None
    if any(walker.declared_results(op)):
        return None
    effect = registry.apply(registry.rule_for(op.form), Site(op, (), ()))
    is_scalar = effect.work is None and effect.results and effect.results[0].tensor is None
    return walker.value(effect.results[0]) if is_scalar else None


def _applying(rule: Rule, first: Op) -> Handler:
    def with_regions(walker: Walker, op: Op, names: Names) -> None:
        """Walk an op that has no rule, and list the ops in its regions as uncosted too."""
        walker.apply(rule, op, names)
        if not walker.rehearsing:
            inner = dict(names)
            bind(walker, inner, [(op.names[slot], type_) for slot, type_ in op.form.arguments], ())
            with walker.inside(op, doubt=f"it is inside {op.name}, which has no rule"):
                for region in op.regions:
                    run_region(walker, op, region, inner)

    is_whole = has_scalar_body(first.name) or registry.rule_named(registry.name_of(first.form))
    if first.regions and not is_whole:
        return with_regions
    return lambda walker, op, names: walker.apply(rule, op, names)


def _nothing(walker: Walker, op: Op, names: Names) -> None:
    """Skip a terminator. The handler that runs its block takes its operands."""
