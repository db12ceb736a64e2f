"""Every spelling of some patterns, as a grammar over scalar steps.

A symbol stands for a term of a formula, and its rules say which steps compute that term: a
product has a rule for each way to bracket it. A set of symbols is an integer with a bit for each.
"""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple, TypeAlias

from pytest_npucov.graph.formula import parse_formula
from pytest_npucov.graph.work import PREDICATES, TRANSCENDENTAL_STEPS
from pytest_npucov.patterns.definitions import ANY_CONSTANT, ANYTHING, Pattern
from pytest_npucov.patterns.steps import plain_comparison

# What is known of a value, whatever the patterns are.
ANY, CONSTANT, STATIC, WEIGHTED = 1, 2, 4, 8
SAME = "="
"""The op of a rule that makes one symbol another's alternative."""
POINTWISE = "*"
"""The op of a rule that takes any pointwise step with one argument of its choice."""

_POINTWISE_STEPS = TRANSCENDENTAL_STEPS | {*"add sub mul div neg abs round max min select".split()}
_COMMUTATIVE = ("add", "mul", "max", "min", "gemm", "eq", "ne")
_INVERSE = {"add": "sub", "mul": "div"}
_FAMILY = {"add": "add", "sub": "add", "mul": "mul", "div": "mul"}
_MOST_POINTWISE_STEPS = 6
_MOST_OPERANDS = 5  # the rules of a product grow as three to the power of its factors
_MOST_VARIANTS = 16

_Operands: TypeAlias = tuple[tuple[int, int], ...]
"""The operands of a sum or product: each symbol with 1, or -1 if it is subtracted or divides."""


class Operand(NamedTuple):
    """A name in a formula, with what it may stand for."""

    name: str
    static: bool | None
    dtypes: tuple[str, ...]


class Spellings:
    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.rules: dict[int, list[tuple[str, tuple[int, ...]]]] = {ANY: [], CONSTANT: []}
        self.operands: dict[int, Operand] = {}
        self._numbers: dict[int, float] = {}
        self._symbols: dict[Hashable, int] = {}
        self._chains: dict[int, tuple[str, _Operands]] = {}
        self._radicands: dict[int, int] = {}
        self.calls = frozenset().union(*(pattern.calls for pattern in patterns))
        self.roots = [(pattern, self._compile(pattern)) for pattern in patterns]
        self._by_op: dict[str, list[tuple[int, tuple[int, ...]]]] = {}
        for symbol, rules in self.rules.items():
            for op, args in rules:
                self._by_op.setdefault(op, []).append((symbol, args))
        self.of_step = cache(self._of_step)
        self.of_number = cache(self._of_number)
        self.of_data = cache(self._of_data)
        self._closed = cache(self._close)

    def _of_step(self, op: str, args: tuple[int, ...]) -> int:
        """Return the symbols that a step can match, given those that its arguments can."""
        found, every, some = ANY, CONSTANT | STATIC, 0
        for arg in args:
            every, some = every & arg, some | arg
        for symbol, wanted in self._by_op.get(op, ()):
            if args and wanted[0] & args[0] and fits(wanted, args):
                found |= symbol
        if op in _POINTWISE_STEPS:
            for symbol, (inner,) in self._by_op.get(POINTWISE, ()):
                if inner & some:
                    found |= symbol
        return self._closed(found | every)

    def _of_number(self, number: float | None) -> int:
        found = ANY | CONSTANT | STATIC
        for symbol, wanted in self._numbers.items():
            if number is not None and math.isclose(number, wanted, rel_tol=0.004):  # as bf16
                found |= symbol
        return self._closed(found | self._of_data(True, ""))

    def _of_data(self, static: bool, dtype: str) -> int:
        """Return the symbols of the names that a tensor of this sort can match."""
        found = ANY | (STATIC if static else 0)
        for symbol, operand in self.operands.items():
            if operand.static in (None, static) and (
                not operand.dtypes or any(fnmatchcase(dtype, glob) for glob in operand.dtypes)
            ):
                found |= symbol
        return self._close(found)

    def _close(self, found: int) -> int:
        for symbol, (alternative,) in self._by_op.get(SAME, ()):  # inner symbols come first
            if alternative & found:
                found |= symbol
        return found

    def _compile(self, pattern: Pattern) -> int:
        variants: list[list[int]] = []  # for each term; 0 is an operand that is left out
        for term in parse_formula(pattern.formula):
            args = [variants[arg] for arg in term.args]
            if term.op == "name":
                found = [self._name(pattern, str(term.leaf))]
            elif term.op == "const":
                found = [self._number(float(term.leaf or 0))]
            elif term.op == "maybe":
                found = [*args[0], 0]
            elif term.op in _FAMILY:
                found = [self._join(term.op, a, b) for a, b in itertools.product(*args)]
            else:
                found = [self._call(term.op, [self._either(arg) for arg in args])]
            variants.append(found if len(found) <= _MOST_VARIANTS else [self._either(found)])
        return self._either(variants[-1])

    def _symbol(self, *key: Hashable) -> tuple[int, bool]:
        new = key not in self._symbols
        if new:
            self._symbols[key] = WEIGHTED << (len(self._symbols) + 1)
            self.rules[self._symbols[key]] = []
        return self._symbols[key], new

    def _add(self, symbol: int, op: str, *args: int) -> None:
        rules = self.rules[symbol]
        for order in (args, args[::-1]) if op in _COMMUTATIVE else (args,):
            if (op, order) not in rules:
                rules.append((op, order))

    def _name(self, pattern: Pattern, name: str) -> int:
        if name in (ANY_CONSTANT, ANYTHING):
            return CONSTANT if name == ANY_CONSTANT else ANY
        static = True if name in pattern.weights else False if name in pattern.activations else None
        operand = Operand(name, static, dict(pattern.dtypes).get(name, ()))
        symbol, _ = self._symbol(operand)
        self.operands[symbol] = operand
        return symbol

    def _number(self, number: float) -> int:
        symbol, _ = self._symbol("number", number)
        self._numbers[symbol] = number
        return symbol

    def _either(self, options: Sequence[int]) -> int:
        options = [option for option in options if option]
        if len(options) == 1:
            return options[0]
        symbol, _ = self._symbol(SAME, *options)
        for option in options:
            self._add(symbol, SAME, option)
        return symbol

    def _step(self, op: str, *args: int) -> int:
        symbol, _ = self._symbol(op, *args)
        self._add(symbol, op, *args)
        return symbol

    def _call(self, op: str, args: list[int]) -> int:
        first, last = args[0], args[-1]
        if op == "either":
            return self._either(args)
        if op == "neg":
            return self._chain("add", self._inverted("add", ((first, 1),)))
        if op == "rsqrt":
            return self._chain("mul", ((self._call("sqrt", args), -1),))
        if op == "pow" and self._numbers.get(last) in (2, 3):
            return self._chain("mul", ((first, 1),) * int(self._numbers[last]))
        if op == "pointwise":
            symbol = first
            for _ in range(_MOST_POINTWISE_STEPS):
                symbol = self._either([first, self._step(POINTWISE, symbol)])
            return symbol
        if op in PREDICATES:
            op, sides = plain_comparison(op, tuple(args))
            return self._step(op, *sides)
        symbol = self._step(op, *args)
        if op == "cmp":  # by any predicate
            for predicate in PREDICATES:
                plain, sides = plain_comparison(predicate, tuple(args))
                self._add(symbol, plain, *sides)
        elif op == "sqrt":
            self._radicands[symbol] = first
            self._add(symbol, "pow", first, self._number(0.5))
        elif op == "concat":
            for early, late in (args, args[::-1]):
                self._add(symbol, op, early, late)
                begun = self._step("insert", early)
                self._add(begun, "insert", early, ANY)
                self._add(symbol, "insert", late, begun)
        return symbol

    def _join(self, op: str, left: int, right: int) -> int:
        if not (left and right):
            return left or right
        family = _FAMILY[op]
        sides = [self._flattened(family, left), self._flattened(family, right)]
        if sum(map(len, sides)) > _MOST_OPERANDS:
            sides = [((left, 1),), ((right, 1),)]
        operands = sides[0] + (sides[1] if op == family else self._inverted(family, sides[1]))
        if family == "mul":
            operands = tuple(o for o in operands if self._numbers.get(o[0]) != 1) or operands
        return self._chain(family, operands)

    def _flattened(self, family: str, symbol: int) -> _Operands:
        own, operands = self._chains.get(symbol, ("", ()))
        return operands if own == family else ((symbol, 1),)

    def _inverted(self, family: str, operands: _Operands) -> _Operands:
        """Return the operands negated or inverted. A number is worked out: `/ 2` is `* 0.5`."""
        found = []
        for symbol, sign in operands:
            if number := self._numbers.get(symbol):
                found.append((self._number(-number if family == "add" else 1 / number), 1))
            else:
                found.append((symbol, 1 if symbol == CONSTANT else -sign))
        return tuple(found)

    def _chain(self, family: str, operands: _Operands) -> int:
        """Return the symbol of a sum or a product, in any order and with any brackets."""
        operands = tuple(sorted(operands))
        (first, sign), count = operands[0], len(operands)
        if count == 1 and sign == 1:
            return first
        symbol, new = self._symbol(family, operands)
        if not new:
            return symbol
        self._chains[symbol] = family, operands
        for left, right in _splits(operands):
            kept = self._chain(family, left)
            self._add(symbol, family, kept, self._chain(family, right))
            inverse = self._inverted(family, right)
            if any(sign == 1 for _, sign in inverse):
                self._add(symbol, _INVERSE[family], kept, self._chain(family, inverse))
        if all(sign == -1 for _, sign in operands):
            whole = self._chain(family, self._inverted(family, operands))
            self._add(symbol, _INVERSE[family], self._number(float(family == "mul")), whole)
            if family == "add":
                self._add(symbol, "neg", whole)
                self._add(symbol, "mul", whole, self._number(-1.0))
            elif radicand := self._radicands.get(whole):
                self._add(symbol, "rsqrt", radicand)
                self._add(symbol, "pow", radicand, self._number(-0.5))
        elif family == "mul" and len(set(operands)) == 1:
            self._add(symbol, "pow", first, self._number(float(count)))
        return symbol


def fits(wanted: Sequence[int], args: Sequence[int]) -> bool:
    return len(wanted) == len(args) and all(map(int.__and__, wanted, args))


def is_pointwise(op: str) -> bool:
    return op in _POINTWISE_STEPS


def _splits(operands: _Operands) -> Iterator[tuple[_Operands, _Operands]]:
    for choice in itertools.product((True, False), repeat=len(operands)):
        if any(choice) and not all(choice):
            right = tuple(o for o, chosen in zip(operands, choice, strict=True) if not chosen)
            yield tuple(itertools.compress(operands, choice)), right
