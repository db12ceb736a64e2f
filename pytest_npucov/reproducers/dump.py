"""One dump, with all that is worked out once however many reproducers are cut from it."""

from functools import cache
from itertools import chain

from pytest_npucov.graph.kernel import Graph
from pytest_npucov.importer import cutting
from pytest_npucov.importer.interpret.symbols import Function, Symbols
from pytest_npucov.importer.value_shapes import ValueShapes
from pytest_npucov.mlir.census import graph_level_ops
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.reading.reader import parse_module
from pytest_npucov.reproducers.dataflow import Dataflow
from pytest_npucov.reproducers.listing import Listing
from pytest_npucov.reproducers.sites import Sites
from pytest_npucov.reproducers.weights import Weights


class Surroundings:
    """The module that a function is in."""

    def __init__(self, container: Op | None, ops: list[Op], listing: Listing) -> None:
        self.frame = "module {", "}"
        """The text before and after its ops."""
        if container and cutting.is_module(container):
            self.frame = listing.frame(container)
        self.symbols = {name: op for op in ops if (name := op.symbol_name)}
        self.initializers: dict[str, list[Op]] = {}
        """By the globals that they store."""
        for op in ops:
            if op.regions and not op.symbol_name:
                for store in filter(cutting.is_store, graph_level_ops([op])):
                    self.initializers.setdefault(store.symbols[0], []).append(op)


class Dump:
    def __init__(self, text: str, file: str, graph: Graph) -> None:
        """`graph` is the analysed graph of `text`."""
        self.graph, self.module = graph, parse_module(text, file)
        self.shapes: ValueShapes = {}
        """It stays empty unless the model is dynamic, and has been given sizes."""
        self.listing = Listing(text, self.module)
        self.weights = Weights(self.module)
        self.sites = Sites(file, Symbols.of(self.module), graph)
        self.names = {name for op in self.module.walk() for name in (*op.names, *op.symbols)}
        self.dataflow = cache(self._dataflow)
        self._around: dict[Op, Surroundings] = {}

    @property
    def is_for_iree(self) -> bool:
        return any(map(cutting.is_iree, self.module.walk()))

    def _dataflow(self, function: Function) -> Dataflow:
        return Dataflow(function, self.sites.does_work, self.weights.is_weight)

    def surroundings(self, function: Function) -> Surroundings:
        """All the functions of a module share theirs, and it may have thousands of initializers."""
        if function.op not in self._around:
            parts = [(None, ops) for ops in self.module.parts]
            inner = (
                (op, op.regions[0][0].ops)
                for op in self.module.walk()
                if op.regions and op.regions[0]
            )
            container, ops = next(each for each in chain(parts, inner) if function.op in each[1])
            self._around |= dict.fromkeys(ops, Surroundings(container, ops, self.listing))
        return self._around[function.op]
