"""The ops of JAX and XLA that a rule cannot follow: Shardy's regions, and custom calls."""

import math

from pytest_npucov.importer import registry
from pytest_npucov.importer.interpret.regions import bind, run_region, with_regions
from pytest_npucov.importer.interpret.values import Names
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.facts import Facts, tensor_of
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import Group, Node, String, split


def _custom_call(walker: Walker, op: Op, names: Names) -> None:
    """Calls of different symbols share a form, so the symbol must be part of the memo's key."""
    walker.apply(registry.rule_for(op.form), op, names, tuple(op.symbols))


def _axes(node: Node | None) -> dict[str, int | None]:
    """Return each axis of a mesh that is named in a node, with its size if that is written."""
    found: dict[str, int | None] = {}
    for run in split(node.items) if isinstance(node, Group) else ():
        if isinstance(run[0], String):
            found[run[0].text] = run[-1] if isinstance(run[-1], int) else None
        for item in run:
            found |= {axis: n for axis, n in _axes(item).items() if n or axis not in found}
    return found


def _devices(walker: Walker, op: Op) -> int | None:
    """Return on how many devices the body runs: the product of the sizes of its manual axes."""
    meshes = [other for _, other in walker.symbols.loose if other.name == "sdy.mesh"]
    named = [mesh for mesh in meshes if mesh.symbol_name in op.symbols] or [op]  # or it is inline
    sizes = _axes(Group("(", named[0].form.items))
    manual = [sizes.get(axis) for axis in _axes(op.form.attributes.get("manual_axes"))]
    return math.prod(size or 0 for size in manual) or None


def _computation(walker: Walker, op: Op, names: Names) -> None:
    """The body of `shard_map` sees one device's part of each tensor, and runs once on each."""
    inner, region = dict(names), op.regions[0]
    listed = [(op.names[slot], type_) for slot, type_ in op.form.arguments]
    arguments = region[0].arguments or listed
    values = [
        walker.alias(value, Facts(part)) if (part := tensor_of(type_)) and part.elements else value
        for value, (_, type_) in zip(walker.operands(op, names), arguments, strict=False)
    ]
    bind(walker, inner, arguments, values)
    devices = _devices(walker, op)
    with walker.inside(op, devices or 1, None if devices else "its mesh is not in the dump"):
        yielded = run_region(walker, op, region, inner, values)
    pairs = zip(yielded, walker.declared_results(op), strict=False)
    whole = [walker.alias(value, Facts(t)) if t and t.elements else value for value, t in pairs]
    walker.define(op, names, whole)


HANDLERS: dict[str, Handler] = {
    "stablehlo.custom_call": _custom_call,
    **dict.fromkeys(
        ["sdy.manual_computation", "sdy.named_computation"], with_regions(_computation)
    ),
}
