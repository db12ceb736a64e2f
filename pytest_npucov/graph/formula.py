"""Formulas: scalar dataflow written as Python expressions, such as `a / (1 + exp(-a))`."""

import ast
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, PREDICATES, REDUCING_STEPS, Step

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.Mod: "rem",
    ast.LShift: "shift",
    ast.USub: "neg",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Lt: "lt",
    ast.LtE: "le",
}

# Work that some front ends write as one op. The letters are its operands: data, scale, bias.
WHOLE = {
    "softmax": "e = exp(a - reduce_max(a)); e / sum(e)",
    "log_softmax": "s = a - reduce_max(a); s - log(sum(exp(s)))",
    "layer_norm": "s = a - sum(a) / k; s * rsqrt(sum(s * s) / k + k) * b + c",
    "rms_norm": "a * rsqrt(sum(a * a) / k + k) * b",
    "batch_norm": "(a - d) * rsqrt(e + k) * b + c",
    "gelu": "a * (0.5 * (1 + erf(a / k)))",
    "gelu_tanh": "0.5 * a * (1 + tanh(k * (a + k * a ** 3)))",
    "silu": "a / (1 + exp(-a))",
    "sigmoid": "1 / (1 + exp(-a))",
    "relu": "max(a, 0)",
    "quantize": "cast(min(max(round(a / b) + c, k), k))",
    "dequantize": "cast(a - c) * b",
}
ACTIVATIONS = {
    "relu6": "min(max(a, 0), 6)",
    "hardtanh": "min(max(a, b), c)",
    "hardsigmoid": "min(max(a + 3, 0), 6) / 6",
    "hardswish": "a * min(max(a + 3, 0), 6) / 6",
    "leaky_relu": "max(a, 0) + b * min(a, 0)",
    "prelu": "max(a, 0) + b * min(a, 0)",
    "elu": "select(cmp(a), a, k * (exp(a) - 1))",
    "celu": "select(cmp(a), a, k * (exp(a / k) - 1))",
    "selu": "k * select(cmp(a), a, k * (exp(a) - 1))",
    "softplus": "log(1 + exp(a * k)) / k",
    "mish": "a * tanh(log(1 + exp(a)))",
    "log_sigmoid": "-log(1 + exp(-a))",
    "threshold": "select(a > b, a, c)",
    "softsign": "a / (1 + abs(a))",
    "hardshrink": "select(cmp(abs(a)), a, 0)",
    "softshrink": "sign(a) * max(abs(a) - k, 0)",
}


class Term(NamedTuple):
    """A node of a written formula: an operation, a "name" or a "const"."""

    op: str
    args: tuple[int, ...] = ()
    leaf: str | float | None = None


@cache
def parse_formula(text: str) -> tuple[Term, ...]:
    """The terms in dataflow order, equal ones shared. Raises SyntaxError."""
    terms: dict[Term, int] = {}
    assigned: dict[str, int] = {}

    def add(node: ast.expr) -> int:
        match node:
            case ast.Name(id=name) if name in assigned:
                return assigned[name]
            case ast.Name(id=name):
                term = Term("name", leaf=name)
            case ast.Constant(value=int() | float() as number):
                term = Term("const", leaf=number)
            case (
                ast.BinOp(left=left, op=op, right=right)
                | ast.Compare(left=left, ops=[op], comparators=[right])
            ) if type(op) in _OPERATORS:
                term = Term(_OPERATORS[type(op)], (add(left), add(right)))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                term = Term("neg", (add(operand),))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                term = Term(name, tuple(map(add, args)))
            case _:
                raise SyntaxError(f"{ast.unparse(node)} is no name, number, arithmetic or call")
        return terms.setdefault(term, len(terms))

    *assignments, last = ast.parse(text.strip()).body or [ast.Pass()]
    for statement in assignments:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                assigned[name] = add(value)
            case _:
                raise SyntaxError("only `name = expression` may come before the result")
    if not isinstance(last, ast.Expr):
        raise SyntaxError("the last line must be an expression")
    result = add(last.value)
    return tuple(terms)[: result + 1]


def bind_formula(
    text: str,
    leaves: Mapping[str, tuple[Step, int] | None],
    elements: int,
    reduced: int = 1,
) -> tuple[Step, ...]:
    """The steps of a formula over `elements` values, folded in runs of `reduced`.

    A leaf is a step with its number of elements. An operation with a leaf that is None, such as
    a bias that is not there, is left out. Other names are constants of unknown value.
    """
    steps: list[Step] = []
    sizes: list[int] = []
    places: list[int | None] = []
    for term in parse_formula(text):
        if term.op == "name":
            leaf = leaves.get(str(term.leaf), (Step("const"), 0))
        elif term.op == "const":
            leaf = Step("const", value=float(term.leaf or 0)), 0
        else:
            args = tuple(place for arg in term.args if (place := places[arg]) is not None)
            if len(args) < len(term.args):
                places.append(args[0] if args else None)
                continue
            # `load(table, index)` is done for each index, however large the table is.
            walked = args[1:] if term.op == "load" and len(args) > 1 else args
            size = max((sizes[arg] for arg in walked), default=0) or elements
            folds = term.op in REDUCING_STEPS
            step = Step(term.op, args, size)
            if term.op in PREDICATES:
                step = Step("cmp", args, size, PREDICATES.index(term.op))
            leaf = step, size // max(reduced, 1) if folds else size
        places.append(None if leaf is None else len(steps))
        if leaf is not None:
            steps.append(leaf[0])
            sizes.append(leaf[1])
    last = places[-1]
    steps = steps[: 0 if last is None else last + 1]
    if steps and steps[-1].runs and not any(step.op in REDUCING_STEPS for step in steps):
        steps[-1] = steps[-1]._replace(runs=elements)  # broadcasting can outgrow every input
    return tuple(steps)


def steps_in(text: str) -> list[str]:
    """The operations of a formula in dataflow order, without its names and numbers."""
    return [term.op for term in parse_formula(text) if term.args]


def spell_steps(formula: Sequence[Step]) -> str:
    """The distinct arithmetic in a formula, as `add+mul`."""
    idle = FREE_STEPS | MOVING_STEPS
    return "+".join(sorted({step.op for step in formula if step.runs and step.op not in idle}))
