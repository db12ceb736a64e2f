"""Arithmetic on whole numbers that are known: sizes, loop bounds and loop counters."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

_LARGEST = 1 << 128

_OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "div": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: -(-a // b),
    "align": lambda a, b: -(-a // b) * b,
    "rem": operator.mod,
    "max": max,
    "min": min,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.not_,
    "shl": lambda a, b: a << min(b, 128),
    "shr": operator.rshift,
    "exp2": lambda a: 1 << min(a, 128),
    "log2_floor": lambda a: a.bit_length() - 1,
    "log2_ceil": lambda a: (a - 1).bit_length(),
    "cast": lambda a: a,
    "select": lambda flag, a, b: a if flag else b,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "ne": "ne"}


class LoopCounter(NamedTuple):
    """A loop's variable number `variable` as it was at the start of a trip, plus `offset`."""

    variable: int
    offset: int = 0


class LoopTest(NamedTuple):
    """The truth of `counter <relation> limit`."""

    counter: LoopCounter
    relation: str
    limit: int


def calculate(operation: str, args: Sequence[Hashable]) -> Hashable:
    """Return the result of an operation, or None when it is not known."""
    if operation not in _OPERATIONS or not args:
        return None
    if all(isinstance(arg, int) for arg in args):
        try:
            result = _OPERATIONS[operation](*args)
        except (ArithmeticError, TypeError, ValueError):
            return None
        return result if abs(result) < _LARGEST else None
    match operation, args:
        case "cast", [value]:
            return value
        case "add", [LoopCounter(at, offset), int(step)] | [int(step), LoopCounter(at, offset)]:
            return LoopCounter(at, offset + step)
        case "sub", [LoopCounter(at, offset), int(step)]:
            return LoopCounter(at, offset - step)
        case relation, [LoopCounter() as counter, int() as limit] if relation in _MIRRORED:
            return LoopTest(counter, relation, limit)
        case relation, [int() as limit, LoopCounter() as counter] if relation in _MIRRORED:
            return LoopTest(counter, _MIRRORED[relation], limit)
    return None


def trip_count(start: int | None, relation: str, limit: int | None, step: int | None) -> int | None:
    """Return how often `while i <relation> limit: i += step` runs; None if unknown or endless."""
    if start is None or limit is None or not step:
        return None
    if not _OPERATIONS[relation](start, limit):
        return 0
    distance = limit - start + {"le": 1, "ge": -1}.get(relation, 0)
    if distance * step < 0 or (relation == "ne" and distance % step):
        return None
    return -(-distance // step)
