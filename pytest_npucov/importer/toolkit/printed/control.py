"""Reads what loops and branches say, in the custom and the generic form alike."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from pytest_npucov.graph.tensor import bits_of
from pytest_npucov.importer.toolkit.integers import trip_count
from pytest_npucov.importer.toolkit.site import Site
from pytest_npucov.mlir.affine import AffineMap
from pytest_npucov.mlir.ir import Block, Op
from pytest_npucov.mlir.syntax import Node, Slot, items_of, slots, split


def assigned(op: Op, mark: str = "=") -> list[tuple[str, str]]:
    """Return the pairs of names in the custom form's `(%inside = %initial, ...)`."""
    return [
        (op.names[run[0].index], op.names[run[2].index])
        for item in op.form.items
        for run in split(items_of(item, "(") or ())
        if len(run) > 2 and run[1] == mark and isinstance(run[0], Slot) and isinstance(run[2], Slot)
    ]


def carried(op: Op, has_bounds: bool = True) -> list[str]:
    """Return the names of the values with which a loop starts. Any bounds come before them."""
    if op.form.is_generic:
        return op.operands[len(op.operands) - op.form.result_count if has_bounds else 0 :]
    return [outside for _, outside in assigned(op)]


def counters(op: Op, count: int) -> list[str]:
    """Return the names of a loop's counters, unless its block declares them."""
    return [] if op.form.is_generic else op.operands[:count]


def captured(op: Op) -> list[str]:
    """Return the names of the values that an op passes to its region: `with(%a as %b)`."""
    return op.operands if op.form.is_generic else [outside for outside, _ in assigned(op, "as")]


def for_trips(site: Site) -> list[int | None]:
    """Return the trips of an `scf.for`. Bounds are printed with a sign even if they have none."""
    form = site.op.form
    first = 0 if form.is_generic else 1
    bounds = [site.integer(at) for at in range(first, first + 3)]
    if "unsigned" in form.items[:1] or "unsignedCmp" in form.attributes:
        written = _after(site.op, ":")[0]
        width = bits_of(str((items_of(written, "(") or (written,))[0])) or 64
        bounds = [bound and bound % (1 << width) for bound in bounds]
    return [trip_count(bounds[0], "lt", bounds[1], bounds[2])]


def parallel_trips(site: Site) -> list[int | None]:
    """Return the trips along each axis of `(%i) in (8)`, or of `(%i) = (0) to (8) step (2)`."""
    items = site.op.form.items

    def bounds(index: int, attribute: str, *words: str) -> Sequence[int | None] | None:
        if not site.op.form.is_generic:
            written = next((items[at + 1 :] for at, x in enumerate(items) if x in words), ())
            return site.mixed(written[0]) if written else None
        operands = site.segment(index)
        return site.mixed(site.attribute(attribute), operands) or [*map(site.integer, operands)]

    limits = bounds(1, "staticUpperBound", "in", "to") or [None]
    starts = bounds(0, "staticLowerBound", "=") or [0] * len(limits)
    steps = bounds(2, "staticStep", "step") or [1] * len(limits)
    ranges = zip(starts, limits, steps, strict=False)
    return [trip_count(start, "lt", limit, step) for start, limit, step in ranges]


def affine_trips(site: Site) -> list[int | None]:
    start = _affine_bound(site, "=", "lowerBoundMap", 0, max)
    limit = _affine_bound(site, "to", "upperBoundMap", 1, min)
    written = site.attribute("step") if site.op.form.is_generic else _after(site.op, "step")[0]
    return [trip_count(start, "lt", limit, written if isinstance(written, int) else 1)]


def _after(op: Op, word: str) -> list[Node | None]:
    """Return the three items that follow a keyword."""
    items = [item for item in op.form.items if item not in ("min", "max")]
    return [*(items[items.index(word) + 1 :] if word in items else ()), None, None, None][:3]


def _affine_bound(
    site: Site, word: str, attribute: str, segment: int, choose: Callable[[Sequence[int]], int]
) -> int | None:
    """Return a loop's bound, which is written as a number, a value, or a map with operands."""
    if site.op.form.is_generic:
        bound, operands = site.attribute(attribute), site.segment(segment)
    else:
        bound, dimensions, symbols = _after(site.op, word)
        operands = site.mentioned(dimensions)
        operands += site.mentioned(symbols) if items_of(symbols, "[") else ()
    if isinstance(bound, Slot):
        return site.integer(site.mentioned(bound)[0])
    if not isinstance(bound, AffineMap):
        return bound if isinstance(bound, int) else None
    known = [value for value in map(site.integer, operands) if value is not None]
    results = bound.evaluate(known) if len(known) == len(operands) else None
    return choose(results) if results else None


def switched_region(site: Site, value: int) -> int:
    """Return the region for a value. The default is printed last, but first in the generic form."""
    if site.op.form.is_generic:
        cases = site.integers("cases") or ()
        return cases.index(value) + 1 if value in cases else 0
    written = [item for item in site.op.form.items if isinstance(item, int)]
    return written.index(value) if value in written else len(written)


def jumps_of(block: Block) -> list[tuple[str, list[int]]]:
    """Return the blocks that a block's last op may go to, with the slots of their arguments."""
    found = []
    pending = [block.ops[-1].form.items] if block.ops else []
    for items in pending:
        for item, following in pairwise([*items, None]):
            if isinstance(item, str) and item.startswith("^"):
                found.append((item, list(slots(items_of(following, "(") or ()))))
            elif inside := items_of(item, "["):
                pending.append(inside)
    if not found or not block.ops[-1].form.is_generic:
        return found
    last = block.ops[-1]
    if len(found) == 1:
        return [(found[0][0], list(last.form.operands))]
    site = Site(last, (), ())  # the first group of operands is the condition
    two_way = [(to, list(site.segment(n))) for n, (to, _) in enumerate(found, 1)]
    return two_way if last.name == "cf.cond_br" else found
