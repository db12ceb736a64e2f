"""Sizes written as expressions over an op's attributes and shapes, such as `image[1] // group`.

They look like Python, but are never run as such: only the forms below are understood.
"""

import ast
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from pytest_npucov.importer.toolkit.facts import DYNAMIC, Unknown

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "prod": math.prod,
    "len": len,
    "count": operator.countOf,
    "min": min,
    "max": max,
    "transposed": lambda shape: (*shape[:-2], *reversed(shape[-2:])),
}
_PARTS = (
    *(ast.Name, ast.Attribute, ast.List, ast.Starred, ast.Subscript, ast.Slice, ast.Call, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.BoolOp, ast.And, ast.Or, *_OPERATORS),
)
_LONGEST = 500


@cache
def parse_expression(text: str) -> ast.expr:
    """Return the syntax tree, or raise SyntaxError for anything that is not understood."""
    if len(text) > _LONGEST or not text.strip().isprintable():
        raise SyntaxError(f"it must be one line of at most {_LONGEST} characters")
    tree = ast.parse(text.strip(), mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            if ast.unparse(node.func) not in _FUNCTIONS:
                raise SyntaxError(f"it may call only {', '.join(_FUNCTIONS)}")
        elif isinstance(node, ast.Div):
            raise SyntaxError("sizes are whole numbers, so division is written //")
        elif isinstance(node, ast.Compare) and len(node.ops) > 1:
            raise SyntaxError("it may compare only two values at a time")
        elif not isinstance(node, _PARTS) and type(getattr(node, "value", None)) is not int:
            raise SyntaxError(f"{ast.unparse(node) or type(node).__name__} is not understood")
    return tree


def names_in(text: str) -> set[str]:
    return {node.id for node in ast.walk(parse_expression(text)) if isinstance(node, ast.Name)}


def evaluate(text: str, names: Mapping[str, object]) -> tuple[int, ...]:
    """Return an expression's value as a list of whole numbers; one number gives a list of one."""
    value = value_of(text, names)
    numbers = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(number, int) for number in numbers):
        raise Unknown(DYNAMIC if None in numbers else f"{text} gives no whole numbers")
    return tuple(map(int, numbers))


def count(text: str, names: Mapping[str, object]) -> int:
    """Return an expression's value, which must be one whole number that is not negative."""
    numbers = evaluate(text, names)
    if len(numbers) != 1 or numbers[0] < 0:
        raise Unknown(f"{text} gives {list(numbers)}, which is no count")
    return numbers[0]


def value_of(text: str, names: Mapping[str, object]) -> object:
    try:
        return _value(parse_expression(text), names)
    except SyntaxError:  # only an attribute's bare name is not checked when it is read
        raise Unknown(f"it has no attribute {text}") from None
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        used = [names.get(name) for name in names_in(text) - {"constants", "shapes"}]
        is_dynamic = any(map(_is_dynamic, used))
        cause = "an index is past the end of its list" if isinstance(error, IndexError) else error
        raise Unknown(DYNAMIC if is_dynamic else f"{text} cannot be worked out: {cause}") from None


def _is_dynamic(value: object) -> bool:
    return isinstance(value, tuple) and any(item is None or _is_dynamic(item) for item in value)


def _value(node: ast.expr | None, names: Mapping[str, object]) -> Any:
    match node:
        case ast.Constant(value=number):
            return number
        case ast.Name() | ast.Attribute():
            name = ast.unparse(node)
            if name not in names:
                raise Unknown(f"it has no attribute {name}")
            return names[name]
        case ast.List(elts=items):
            return tuple(_spread(items, names))
        case ast.Subscript(value=listed, slice=index):
            whole, picked = _value(listed, names), _value(index, names)
            return tuple(whole[at] for at in picked) if isinstance(picked, tuple) else whole[picked]
        case ast.Slice(lower=lower, upper=upper, step=step):
            return slice(*(part and _value(part, names) for part in (lower, upper, step)))
        case ast.Call(func=function, args=arguments):
            return _FUNCTIONS[ast.unparse(function)](*_spread(arguments, names))
        case ast.BinOp(left=left, op=sign, right=right):
            numbers = _value(left, names), _value(right, names)
            if not all(isinstance(number, int) for number in numbers):
                raise TypeError("arithmetic is on whole numbers")
            return _OPERATORS[type(sign)](*numbers)
        case ast.UnaryOp(op=unary, operand=operand):
            return _OPERATORS[type(unary)](_value(operand, names))
        case ast.Compare(left=left, ops=[comparison], comparators=[right]):
            return _OPERATORS[type(comparison)](_value(left, names), _value(right, names))
        case ast.BoolOp(op=word, values=sides):
            return (all if isinstance(word, ast.And) else any)(_value(s, names) for s in sides)
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            return _value(body if _value(test, names) else otherwise, names)
    raise TypeError("a * belongs inside a list")


def _spread(items: list[ast.expr], names: Mapping[str, object]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, ast.Starred):
            value = _value(item.value, names)
            yield from value if isinstance(value, tuple) else (value,)
        else:
            yield _value(item, names)
