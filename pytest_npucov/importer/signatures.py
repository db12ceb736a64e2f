"""The tensor arguments of each entry point, and what a dump says of their dynamic sizes."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.build import entry_points
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.interpret.symbols import Function, Symbols
from pytest_npucov.importer.toolkit.facts import tensor_of
from pytest_npucov.mlir.affine import AffineMap
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.mlir.syntax import Group, Node, Shaped

_IMPORTS = ("hal.tensor.import", "stream.tensor.import")
_CALLS = ("util.call", "func.call")
_DEEPEST_WRAPPER = 4


class SymbolicSize(Struct, frozen=True):
    """A dynamic size that the exporter wrote as `scale * symbol + offset`."""

    symbol: str
    scale: int
    offset: int
    most: int | None
    """The largest value of the symbol that the model was exported for."""


class Parameter(Struct):
    """One tensor argument of an entry point."""

    shape: tuple[int | None, ...] | None
    symbolic: dict[int, SymbolicSize]
    """By axis, for the dynamic sizes that have a symbol."""


Signatures = dict[str, list[Parameter]]


def read_signatures(module: Module, entries: Sequence[str], dialect: Dialect) -> Signatures:
    """Return the tensor arguments of these functions, or else of every entry point."""
    symbols = Symbols.of(module)
    found = entry_points(module, symbols, entries, dialect)
    return {name: list(_parameters(symbols, function)) for function, name in found}


def _parameters(symbols: Symbols, function: Function) -> Iterator[Parameter]:
    ops = function.op.regions[0][0].ops
    declared = {op.results[0]: op for op in ops if op.name == "torch.symbolic_int" and op.results}
    bound = {op.names[0]: op for op in ops if op.name == "torch.bind_symbolic_shape" and op.names}
    for name, type_ in function.arguments:
        if type_ == "!hal.buffer_view":
            tensor = _imported(symbols, function, name, _DEEPEST_WRAPPER)
            yield Parameter(tensor.shape if tensor else None, {})
        elif tensor := tensor_of(type_):
            yield Parameter(tensor.shape, _symbolic(bound[name], declared) if name in bound else {})


def _imported(symbols: Symbols, function: Function, name: str, depth: int) -> Tensor | None:
    """Return the type that a buffer view is imported as, here or in a function that gets it."""
    for op in function.op.regions[0][0].ops:
        if op.name in _IMPORTS and name in op.operands:
            return next((tensor_of(n) for n in _nodes(op.form.items) if type(n) is Shaped), None)
        if op.name in _CALLS and name in op.operands and depth:
            called = symbols.functions.get(symbols.find(function.scope, op.symbols[:1]) or ())
            at = op.operands.index(name)
            if called and called.has_body and at < len(called.arguments):
                return _imported(symbols, called, called.arguments[at][0], depth - 1)
    return None


def _symbolic(binding: Op, declared: dict[str, Op]) -> dict[int, SymbolicSize]:
    """Return the axes that a `torch.bind_symbolic_shape` makes a linear function of one symbol."""
    sizes = next((n for n in _nodes(binding.form.items) if isinstance(n, AffineMap)), None)
    names, found = binding.operands[1:], {}
    for axis, result in enumerate(sizes.results if sizes else ()):
        size = AffineMap(len(names), (result,))
        terms, start = list(size.terms[0].items()), size.evaluate([0] * len(names))
        if start and len(terms) == 1 and (scale := terms[0][1]):
            symbol = names[terms[0][0]]
            most = declared[symbol].form.attributes.get("max_val") if symbol in declared else None
            limit = most if isinstance(most, int) else None
            found[axis] = SymbolicSize(symbol, scale, start[0], limit)
    return found


def _nodes(items: Sequence[Node]) -> Iterator[Node]:
    for item in items:
        yield item
        if isinstance(item, Group):
            yield from _nodes(item.items)
