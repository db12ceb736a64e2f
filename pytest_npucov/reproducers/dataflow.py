"""The values of one function: what defines each, what uses it, and whose data it holds."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from pytest_npucov.importer import cutting
from pytest_npucov.importer.interpret.symbols import Function
from pytest_npucov.importer.toolkit.facts import tensor_of
from pytest_npucov.mlir.census import is_terminator
from pytest_npucov.mlir.ir import Block, Op
from pytest_npucov.mlir.syntax import Group, Node, Slot

ARGUMENT, WEIGHT = "argument", "weight"
Source = Op | str
"""An op that does work, an argument of a function or a block, or a weight."""


@dataclass(eq=False)
class Value:
    name: str
    type: Node | None
    block: Block | None
    op: Op | None = None
    """None for an argument."""
    sources: frozenset[Source] = frozenset({ARGUMENT})
    """Where its data comes from, through ops that do no work. A constant or a size has none."""
    users: list[Op] = field(default_factory=list)
    """In its own block. An op uses all that the ops in its regions use."""

    @property
    def is_tensor(self) -> bool:
        return tensor_of(self.type) is not None


class Dataflow:
    def __init__(
        self, function: Function, does_work: Callable[[Op], bool], is_weight: Callable[[Op], bool]
    ) -> None:
        self._does_work, self._is_weight = does_work, is_weight
        self.uses: dict[Op, list[Value]] = {}
        self.results: dict[Op, list[Value]] = {}
        self.needed: set[Op] = set()
        """The ops that some work, a store or a result of the function takes data from."""
        arguments = {name: Value(name, type_, None) for name, type_ in function.arguments}
        self._follow(function.op.regions[0], ChainMap(arguments))

    def _follow(self, region: Sequence[Block], outer: ChainMap[str, Value]) -> list[Value]:
        """Return the values from outside that a region uses."""
        scope, captured = outer.new_child(), []
        for block in region:
            for name, type_ in block.arguments:
                scope[name] = Value(name, type_, block)
            for op in block.ops:
                self.uses[op] = uses = self._used_by(op, scope)
                for value in uses:
                    if value.block is block:
                        value.users.append(op)
                    if value.name not in scope.maps[0]:
                        captured.append(value)
                self._define(op, block, scope)
        for block in region:
            for op in reversed(block.ops):  # users first
                if self._is_needed(op):
                    self.needed.add(op)
        return captured

    def _used_by(self, op: Op, scope: ChainMap[str, Value]) -> list[Value]:
        uses = [scope[name] for name in op.operands if name in scope]
        if op.regions:
            # A name that is not yet known is one that the op gives to its regions.
            own = {name: Value(name, "index", None) for name in op.operands if name not in scope}
            for name, type_ in _declared(op, op.form.items, scope):
                if name in own:
                    own[name].type = type_
            for region in op.regions:
                inside = self._follow(region, scope.new_child(own))
                uses += [value for value in inside if value.name not in own]
        return list(dict.fromkeys(uses))

    def _define(self, op: Op, block: Block, scope: ChainMap[str, Value]) -> None:
        sources: frozenset[Source] = frozenset()
        if self._does_work(op):
            sources = frozenset({op})
        elif self._is_weight(op):
            sources = frozenset({WEIGHT})
        elif not (cutting.reads_only_sizes(op) or cutting.reads_the_abi(op)):
            sources = sources.union(*(value.sources for value in self.uses[op]))
        self.results[op] = []
        for name, type_ in zip(op.results, cutting.result_types(op), strict=True):
            scope[name] = value = Value(name, type_, block, op, sources)
            self.results[op].append(value)
            if name.endswith("#0"):
                scope[name.removesuffix("#0")] = value

    def _is_needed(self, op: Op) -> bool:
        if self._does_work(op) or is_terminator(op.name) or cutting.writes(op):
            return True
        if cutting.reads_only_sizes(op):
            return False
        return any(user in self.needed for value in self.results[op] for user in value.users)


def _declared(
    op: Op, items: Sequence[Node], scope: ChainMap[str, Value]
) -> Iterator[tuple[str, Node | None]]:
    """Yield the names in `%name: type` and in `%name = %initial`, each with its type."""
    for at, item in enumerate(items):
        match item, items[at + 1 : at + 3]:
            case Group(_, inner), _ if item.has_values:
                yield from _declared(op, inner, scope)
            case Slot(own), ("=", Slot(initial)) if op.names[initial] in scope:
                yield op.names[own], scope[op.names[initial]].type
            case Slot(own), (":", type_):
                yield op.names[own], type_
