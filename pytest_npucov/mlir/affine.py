"""Affine maps: how loop indices turn into the subscripts of an operand."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

# A constant, ("variable", position, 0) or (operator, left, right). Symbols follow dimensions.
Expression: TypeAlias = "int | tuple[str, Expression, Expression]"

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "floordiv": operator.floordiv,
    "ceildiv": lambda left, right: -(-left // right),
    "mod": operator.mod,
}


@dataclass(frozen=True)
class AffineMap:
    dimensions: int
    results: tuple[Expression, ...]

    @classmethod
    def of(cls, dimensions: int, subscripts: Sequence[Sequence[tuple[int, int]]]) -> "AffineMap":
        """Return the map whose results are sums of (dimension, coefficient) terms."""
        results = []
        for terms in subscripts:
            total: Expression = 0
            for dimension, coefficient in terms:
                total = ("+", total, ("*", ("variable", dimension, 0), coefficient))
            results.append(total)
        return cls(dimensions, tuple(results))

    @cached_property
    def terms(self) -> tuple[dict[int, int | None], ...]:
        """Return each result's coefficient of each dimension, with None where it is not linear."""
        return tuple(
            {at: factor for at, factor in _terms(result).items() if at < self.dimensions}
            for result in self.results
        )

    @cached_property
    def plain(self) -> tuple[int | None, ...]:
        """Return the dimension that each result is, with None for any other expression."""
        zeros = self.evaluate([0] * self.dimensions) or (1,) * len(self.results)
        return tuple(
            next(iter(terms)) if list(terms.values()) == [1] and not offset else None
            for terms, offset in zip(self.terms, zeros, strict=True)
        )

    @cached_property
    def used(self) -> frozenset[int]:
        return frozenset(dimension for terms in self.terms for dimension in terms)

    def evaluate(self, values: Sequence[int]) -> tuple[int, ...] | None:
        """Return the results at these dimensions and symbols, or None if they are undefined."""
        try:
            return tuple(_evaluate(result, values) for result in self.results)
        except (IndexError, ZeroDivisionError):
            return None


def _evaluate(expression: Expression, values: Sequence[int]) -> int:
    if isinstance(expression, int):
        return expression
    name, left, right = expression
    if name == "variable":
        return values[_evaluate(left, ())]
    return _OPERATORS[name](_evaluate(left, values), _evaluate(right, values))


def _terms(expression: Expression) -> dict[int, int | None]:
    if isinstance(expression, int):
        return {}
    name, left, right = expression
    if name == "variable":
        return {_evaluate(left, ()): 1}
    first, second = _terms(left), _terms(right)
    if name in "+-":
        for at, factor in second.items():
            earlier = first.get(at, 0)
            known = earlier is not None and factor is not None
            first[at] = _OPERATORS[name](earlier or 0, factor or 0) if known else None
        return first
    if name == "*" and not (first and second):
        scale = AffineMap(0, (right if first else left,)).evaluate(())
        terms = first or second
        return {at: factor * scale[0] if factor and scale else None for at, factor in terms.items()}
    return dict.fromkeys({**first, **second})
