"""Conditionals, and ops that only group others. Work behind a run-time choice is uncosted."""

from collections.abc import Callable

from pytest_npucov.importer.interpret.regions import BRANCH, merged, run_region, with_regions
from pytest_npucov.importer.interpret.values import Names
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.printed.control import assigned, captured, switched_region
from pytest_npucov.importer.toolkit.site import Site
from pytest_npucov.mlir.ir import Op


def _conditional(choose: Callable[[Site, int], int | None]) -> Handler:
    """Return a conditional's handler. `choose` gives the region for a constant condition."""

    def handler(walker: Walker, op: Op, names: Names) -> None:
        site, pairs = walker.site(op, names), assigned(op)
        passed = [names.get(outside, walker.unknown) for _, outside in pairs]
        names.update(zip([inside for inside, _ in pairs], passed, strict=True))
        passed = passed or walker.operands(op, names)[1:]
        selector = site.integer(0)
        chosen = None if selector is None else choose(site, selector)
        regions = op.regions if chosen is None else op.regions[chosen : chosen + 1]
        with walker.inside(op, doubt=BRANCH if chosen is None else None):
            yields = [run_region(walker, op, region, names, passed) for region in regions]
        walker.define(op, names, merged(walker, yields, site.results))

    return with_regions(handler)


def _numbered(site: Site, index: int) -> int:
    """An index that is out of range takes the last region."""
    last = len(site.op.regions) - 1
    return index if 0 <= index < last else last


def _group(walker: Walker, op: Op, names: Names) -> None:
    passed = [names.get(name, walker.unknown) for name in captured(op)]
    names.update(zip([name for _, name in assigned(op, "as")], passed, strict=False))
    with walker.inside(op):
        yielded = run_region(walker, op, op.regions[0], names, passed)
    walker.define(op, names, yielded[: op.form.result_count])


group = with_regions(_group)
"""Walks the first region once."""

_IF = _conditional(lambda site, flag: 0 if flag else 1)

HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(["scf.if", "torch.prim.If", "stablehlo.if", "tosa.cond_if"], _IF),
    # torch-mlir's importer puts the else branch first, and onnx-mlir the then branch.
    "onnx.If": _conditional(lambda site, flag: int(bool(flag) == bool(site.op.form.wrapped_name))),
    "affine.if": _conditional(lambda site, value: None),
    "stablehlo.case": _conditional(_numbered),
    "scf.index_switch": _conditional(switched_region),
    **dict.fromkeys(
        "scf.execute_region scf.forall.in_parallel memref.alloca_scope stream.async.execute"
        " stream.async.concurrent onnx.Fused".split(),
        group,
    ),
}
