"""Loops: a constant trip count multiplies the work, and any other leaves it uncosted."""

import math
from collections.abc import Callable, Sequence

from pytest_npucov.importer.interpret import counting
from pytest_npucov.importer.interpret.regions import run_region, with_regions
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import UNBOUNDED, Handler, Walker
from pytest_npucov.importer.toolkit.facts import Content, Facts, refined
from pytest_npucov.importer.toolkit.printed import control
from pytest_npucov.importer.toolkit.printed.control import assigned
from pytest_npucov.importer.toolkit.site import Site
from pytest_npucov.mlir.ir import Op


def _repeat(
    walker: Walker,
    op: Op,
    names: Names,
    trips: int | None,
    leading: Sequence[Value],
    initial: Sequence[Value],
    skip: int = 0,
) -> list[Value]:
    """Walk a body once and return the loop's results, as far as they are known.

    The body takes `leading`, then what it carries. It yields `skip` values, then what it carries.
    """
    carried = [walker.varying(value) for value in initial]
    if trips == 0:
        return carried
    names.update(zip([inside for inside, _ in assigned(op)], carried, strict=False))
    first = len(walker.graph.kernels)
    with walker.inside(op, trips or 1, UNBOUNDED if trips is None else None):
        yielded = run_region(walker, op, op.regions[0], names, [*leading, *carried])[skip:]
    if len(yielded) < len(carried):  # the body wrote into them
        return carried
    is_steady = trips == 1 or counting.is_steady(walker, first, carried, yielded)
    return [walker.varying(value) for value in yielded] if is_steady else []


def _values(walker: Walker, listed: Sequence[str], names: Names) -> list[Value]:
    return [names.get(name, walker.unknown) for name in listed]


def _counted(trips_of: Callable[[Site], Sequence[int | None]]) -> Handler:
    """Return the handler of a loop with counters. `trips_of` gives the trips of each."""

    def handler(walker: Walker, op: Op, names: Names) -> None:
        counts = trips_of(walker.site(op, names))
        trips = None if None in counts else math.prod(count or 0 for count in counts)
        names.update(dict.fromkeys(control.counters(op, len(counts)), walker.unknown))
        leading, initial = (
            [walker.unknown] * len(counts),
            _values(walker, control.carried(op), names),
        )
        walker.define(op, names, _repeat(walker, op, names, trips, leading, initial))

    return with_regions(handler)


def _limited(passes_flag: bool) -> Handler:
    """`torch.prim.Loop` and `onnx.Loop` run up to a limit, for as long as a flag holds."""

    def handler(walker: Walker, op: Op, names: Names) -> None:
        site, initial = walker.site(op, names), walker.operands(op, names)[2:]
        leading = [walker.unknown, *([walker.value(Facts(None, True))] if passes_flag else [])]
        with counting.rehearsal(walker), walker.inside(op):
            arguments = [*leading, *map(walker.varying, initial)]
            flags = run_region(walker, op, op.regions[0], names, arguments)[:1]
        limit, trips = site.integer(0), None
        goes_on = site.const(1) == 1 and [flag.facts.const for flag in flags] == [1]
        if goes_on or site.const(1) is Content.NONE:
            trips = None if limit is None else max(limit, 0)
        results = _repeat(walker, op, names, trips, leading, initial, skip=1)
        # Whatever else the body yields is stacked, a row for each trip.
        for at, (value, declared) in enumerate(zip(results, site.results, strict=False)):
            if at >= len(initial) and declared and (row := value.facts.tensor):
                shape = None if row.shape is None else (trips, *row.shape)
                results[at] = walker.alias(value, Facts(refined(declared, shape)))
        walker.define(op, names, results)

    return handler


def _while(walker: Walker, op: Op, names: Names) -> None:
    """Walk a while loop, whose test runs once more than its body."""
    initial = _values(walker, control.carried(op, has_bounds=False), names)
    test, body = op.regions[:2]

    def trip(values: Sequence[Value], trips: int | None) -> tuple[list[Value], list[Value]]:
        names.update(zip([inside for inside, _ in assigned(op)], values, strict=False))
        doubt = UNBOUNDED if trips is None else None
        with walker.inside(op, (trips or 0) + 1, doubt):
            tested = run_region(walker, op, test, names, values)
        if trips == 0:
            return tested, list(values)
        with walker.inside(op, trips or 1, doubt):
            passed = tested[1:] if op.name == "scf.while" else values
            return tested, run_region(walker, op, body, names, passed)

    def trial(values: Sequence[Value]) -> tuple[object, list[Value]]:
        tested, yielded = trip(values, 1)
        return tested[0].facts.const if tested else None, yielded

    trips, carried = counting.counted(walker, initial, trial)
    first = len(walker.graph.kernels)
    tested, yielded = trip(carried, trips)
    # The test may pass on other values than the loop carries.
    alike = [v.facts.tensor for v in tested[1:]] == [v.facts.tensor for v in yielded]
    results = tested[1:] if op.name == "scf.while" and not alike else yielded
    is_steady = counting.is_steady(walker, first, carried, yielded)
    walker.define(op, names, [walker.varying(value) for value in results] if is_steady else [])


HANDLERS: dict[str, Handler] = {
    "scf.for": _counted(control.for_trips),
    "affine.for": _counted(control.affine_trips),
    "torch.prim.Loop": with_regions(_limited(passes_flag=False)),
    "onnx.Loop": with_regions(_limited(passes_flag=True)),
    **dict.fromkeys(
        ["scf.forall", "scf.parallel", "affine.parallel"], _counted(control.parallel_trips)
    ),
    **dict.fromkeys(["scf.while", "stablehlo.while", "tosa.while_loop"], with_regions(_while, 2)),
}
