"""The sizes that a dynamic model's values have once its inputs are given theirs."""

from collections.abc import Mapping, Sequence

from pytest_npucov.importer.build import Shapes, build_graph
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.interpret import handlers
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.mlir.ir import Module, Op

ValueShapes = dict[tuple[Op, str], tuple[int | None, ...]]
"""By an op, and the name of a tensor that it reads or gives."""


def value_shapes(
    module: Module, entries: Sequence[str], given: Shapes | Mapping[str, Shapes], dialect: Dialect
) -> ValueShapes:
    """An op that runs with several shapes has those of its first run."""
    shapes: ValueShapes = {}

    def find(dialect: Dialect, walker: Walker, first: Op) -> Handler | Value:
        handler = handlers.find(dialect, walker, first)
        if isinstance(handler, Value):
            return handler

        def watched(walker: Walker, op: Op, names: Names) -> None:
            handler(walker, op, names)
            for name in (*op.results, *op.operands):
                tensor = names[name].facts.tensor if name in names else None
                if tensor and tensor.shape is not None:
                    shapes.setdefault((op, name), tensor.shape)

        return watched

    build_graph(module, entry=entries, input_shapes=given, dialect=dialect, find=find)
    return shapes
