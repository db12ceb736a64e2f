"""Loops and conditionals: constant trip counts multiply work, and anything else is a doubt."""

import math
from collections.abc import Sequence

from pytest_npucov.kernels.blocks import BRANCH, bind, run_region, varying
from pytest_npucov.kernels.facts import Facts
from pytest_npucov.kernels.folding import Bound, Counter, trip_count
from pytest_npucov.kernels.site import Site
from pytest_npucov.kernels.walker import Handler, Names, Value, Walker
from pytest_npucov.mlir.affine import AffineMap
from pytest_npucov.mlir.ir import Block, Op
from pytest_npucov.mlir.syntax import Group, Node, Slot, items_of, split

_UNBOUNDED = "it is in a loop whose trip count is only known at run time"


def _carried(op: Op) -> list[tuple[str, str]]:
    """The pairs in the custom form's `(%inside = %initial, ...)`."""
    return [
        (op.names[run[0].index], op.names[run[2].index])
        for item in op.form.items
        for run in split(items_of(item, "(") or ())
        if len(run) > 2 and run[1] == "=" and isinstance(run[0], Slot) and isinstance(run[2], Slot)
    ]


def _repeat(
    walker: Walker,
    op: Op,
    names: Names,
    trips: int | None,
    counters: int,
    initial: Sequence[Value],
    skip: int = 0,
) -> None:
    """Walk a loop's body once. It takes `counters` indices, then the values that it carries."""
    carried = [varying(walker, value) for value in initial]
    names.update(zip([inside for inside, _ in _carried(op)], carried, strict=False))
    yielded = carried
    if trips != 0 and not walker.rehearsing:
        with walker.inside(op, trips or 1, _UNBOUNDED if trips is None else None):
            arguments = [*[walker.unknown] * counters, *carried]
            yielded = run_region(walker, op, op.regions[0], names, arguments)[skip:]
    results = (
        yielded if len(yielded) >= op.form.result_count and op.name != "scf.parallel" else carried
    )
    walker.define(op, names, [varying(walker, value) for value in results])


def _initial(walker: Walker, op: Op, names: Names) -> list[Value]:
    if op.form.is_generic:
        return walker.operands(op, names)[len(op.operands) - op.form.result_count :]
    return [names.get(outside, walker.unknown) for _, outside in _carried(op)]


def _forget_counters(op: Op, names: Names, count: int) -> None:
    """A sibling region may have left a constant under the name of a loop's counter."""
    for name in () if op.form.is_generic else op.operands[:count]:
        names.pop(name, None)


def _scf_for(walker: Walker, op: Op, names: Names) -> None:
    _forget_counters(op, names, 1)
    site, first = walker.site(op, names), 0 if op.form.is_generic else 1
    start, limit, step = (site.integer(at) for at in range(first, first + 3))
    _repeat(walker, op, names, trip_count(start, "lt", limit, step), 1, _initial(walker, op, names))


def _scf_parallel(walker: Walker, op: Op, names: Names) -> None:
    """`scf.forall` and `scf.parallel`: `(%i) in (8)` or `(%i) = (0) to (8) step (2)`."""
    site = walker.site(op, names)
    if op.form.is_generic:
        keys = ("staticLowerBound", "staticUpperBound", "staticStep")
        lists = [
            site.mixed(site.attribute(key), site.segment(n))
            or tuple(map(site.integer, site.segment(n)))
            for n, key in enumerate(keys)
        ]
    else:
        groups = [item for item in op.form.items if items_of(item, "(") is not None]
        _forget_counters(op, names, len(site.mentioned(groups[0])) if groups else 0)
        lists = [site.mixed(group) or () for group in groups[1 : 2 if "in" in op.form.items else 4]]
    if len(lists) == 1:
        lists = [(0,) * len(lists[0]), lists[0], (1,) * len(lists[0])]
    counts = (
        [trip_count(start, "lt", limit, step) for start, limit, step in zip(*lists, strict=False)]
        if len(lists) == 3
        else [None]
    )
    trips = None if None in counts or not counts else math.prod(count or 0 for count in counts)
    _repeat(walker, op, names, trips, len(counts), _initial(walker, op, names))


def _affine_for(walker: Walker, op: Op, names: Names) -> None:
    _forget_counters(op, names, 1)
    site, items = walker.site(op, names), op.form.items

    def after(word: str, attribute: str, default: Node | None = None) -> int | None:
        written = items[items.index(word) + 1 :][:1] if word in items else ()
        return _bound(
            site, site.attribute(attribute) if op.form.is_generic else next(iter(written), default)
        )

    start, limit, step = (
        after("=", "lowerBoundMap"),
        after("to", "upperBoundMap"),
        after("step", "step", 1),
    )
    _repeat(walker, op, names, trip_count(start, "lt", limit, step), 1, _initial(walker, op, names))


def _bound(site: Site, node: Node | None) -> int | None:
    if isinstance(node, AffineMap):
        results = node.evaluate(()) or ()
        return results[0] if len(results) == 1 else None
    return site.mixed(Group("[", (node,)))[0] if node is not None else None  # type: ignore[index]


def _torch_loop(walker: Walker, op: Op, names: Names) -> None:
    site, ops = walker.site(op, names), op.regions[0][0].ops
    again = ops[-1].operands[:1] if ops else []
    inner = {name: part for part in ops for name in part.results}
    goes_on = again and (
        "true" in (inner[again[0]].form.items[:1] or [""])
        if again[0] in inner
        else names.get(again[0], walker.unknown).facts.const is True
    )
    trips = site.integer(0) if goes_on and site.const(1) is True else None
    _repeat(walker, op, names, trips and max(trips, 0), 1, walker.operands(op, names)[2:], skip=1)


def _while(walker: Walker, op: Op, names: Names) -> None:
    """`scf.while` and `stablehlo.while`. A rehearsal of one trip finds a counter and its bound."""
    if len(op.regions) != 2 or walker.rehearsing:
        walker.define(op, names, [])
        return
    inside = [name for name, _ in _carried(op)]
    initial = walker.operands(op, names) if op.form.is_generic else _initial(walker, op, names)

    def trip(
        values: Sequence[Value], tests: int, trips: int, doubt: str | None
    ) -> tuple[list[Value], list[Value]]:
        names.update(zip(inside, values, strict=False))
        with walker.inside(op, tests, doubt):
            tested = run_region(walker, op, op.regions[0], names, values)
        passed = tested[1:] if op.name == "scf.while" else values
        with walker.inside(op, trips, doubt):
            return tested, run_region(walker, op, op.regions[1], names, passed) if trips else list(
                values
            )

    counters = [
        walker.value(Facts(value.facts.tensor, Counter(n))) for n, value in enumerate(initial)
    ]
    walker.rehearsing = True
    tested, yielded = trip(counters, 1, 1, None)
    walker.rehearsing = False
    trips = _counted_trips(tested[0].facts.const if tested else None, initial, yielded)
    carried = [varying(walker, value) for value in initial]
    doubt = _UNBOUNDED if trips is None else None
    tested, yielded = trip(carried, (trips or 0) + 1, 1 if trips is None else trips, doubt)
    same = len(yielded) == op.form.result_count
    walker.define(
        op, names, [varying(walker, value) for value in (yielded if same else tested[1:])]
    )


def _counted_trips(test: object, initial: Sequence[Value], yielded: Sequence[Value]) -> int | None:
    if not isinstance(test, Bound) or test.counter.variable >= min(len(initial), len(yielded)):
        return None
    at = test.counter.variable
    start, after = initial[at].facts.const, yielded[at].facts.const
    if not isinstance(start, int) or not isinstance(after, Counter) or after.variable != at:
        return None
    return trip_count(start + test.counter.offset, test.relation, test.limit, after.offset)


def _conditional(walker: Walker, op: Op, names: Names) -> None:
    operands = walker.operands(op, names)
    decided = (
        operands[0].facts.const
        if operands and op.name.lower().endswith((".if", "cond_if"))
        else None
    )
    regions: Sequence[Sequence[Block]] = op.regions
    if walker.rehearsing:
        walker.define(op, names, [])
    elif isinstance(decided, int) and op.name != "affine.if":
        taken = regions[:1] if decided else regions[1:2]
        with walker.inside(op):
            walker.define(
                op, names, run_region(walker, op, taken[0], names, operands[1:]) if taken else []
            )
    else:
        with walker.inside(op, doubt=BRANCH):
            yields = [run_region(walker, op, region, names, operands[1:]) for region in regions]
        agree = all(
            [v.facts.tensor for v in y] == [v.facts.tensor for v in yields[0]] for y in yields
        )
        walker.define(
            op, names, [varying(walker, v) for v in yields[0]] if yields and agree else []
        )


def once(walker: Walker, op: Op, names: Names) -> None:
    """An op that only groups the ops in its first region."""
    items, yielded = op.form.items, []
    for item in items:
        for run in split(items_of(item, "(") or ()):
            if (
                len(run) > 2
                and run[1] == "as"
                and isinstance(run[0], Slot)
                and isinstance(run[2], Slot)
            ):
                names[op.names[run[2].index]] = names.get(op.names[run[0].index], walker.unknown)
    if op.regions and not walker.rehearsing:
        with walker.inside(op):
            yielded = run_region(walker, op, op.regions[0], names)
    walker.define(op, names, yielded if len(yielded) == op.form.result_count else [])


def _unknown_region(walker: Walker, op: Op, names: Names) -> None:
    """What an op without a rule holds is listed too, so that nothing in it goes unseen."""
    if walker.rehearsing:
        return
    inner = dict(names)
    bind(walker, inner, [(op.names[slot], type_) for slot, type_ in op.form.arguments], ())
    with walker.inside(op, doubt=f"it is inside {op.name}, which has no rule"):
        for region in op.regions:
            run_region(walker, op, region, inner)


def _looping(handler: Handler) -> Handler:
    return lambda walker, op, names: (
        handler(walker, op, names) if op.regions else walker.define(op, names, [])
    )


HANDLERS: dict[str, Handler] = {
    "scf.for": _looping(_scf_for),
    "scf.forall": _looping(_scf_parallel),
    "scf.parallel": _looping(_scf_parallel),
    "affine.for": _looping(_affine_for),
    "torch.prim.Loop": _looping(_torch_loop),
    **dict.fromkeys(["scf.while", "stablehlo.while", "tosa.while_loop"], _while),
    **dict.fromkeys(
        [
            "scf.if",
            "scf.index_switch",
            "affine.if",
            "torch.prim.If",
            "stablehlo.if",
            "stablehlo.case",
            "tosa.cond_if",
        ],
        _conditional,
    ),
    **dict.fromkeys(
        [
            "scf.execute_region",
            "scf.forall.in_parallel",
            "stream.cmd.execute",
            "stream.cmd.concurrent",
            "stream.cmd.serial",
            "stream.async.execute",
            "stream.async.concurrent",
        ],
        once,
    ),
    "<unknown region>": _unknown_region,
}
