"""Finds the op of each kernel, and the calls and regions that lead to it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_npucov.graph.kernel import Graph, Kernel, leaves
from pytest_npucov.importer.interpret.symbols import Function, Symbols
from pytest_npucov.mlir.census import graph_level_ops
from pytest_npucov.mlir.ir import Block, Op
from pytest_npucov.support.errors import NpucovError

_MOST_OPS = 2_000_000


class Step(NamedTuple):
    function: Function
    block: Block
    op: Op


Site = tuple[Step, ...]
"""From an op of an entry point or an initializer, through calls and regions, to a kernel's op."""


@dataclass(frozen=True)
class Selection:
    """Ops of one block, and how often the block runs there."""

    function: Function
    block: Block
    layers: dict[Op, str]
    """The ops, each with the layer of a kernel in it."""
    kernels: list[Kernel]
    runs: int


class Sites:
    """A kernel knows only its line. A function that is called twice has two kernels on each, so
    this follows the calls as the importer did, and pairs the visits of a line with its kernels."""

    def __init__(self, file: str, symbols: Symbols, graph: Graph) -> None:
        self._file, self._symbols, self._met = file, symbols, 0
        kernels: dict[int, list[Kernel]] = {}
        outlined = [each.op for each in symbols.functions.values() if each.in_executable]
        in_executables = {op.line for op in graph_level_ops(outlined)}
        for kernel in leaves(graph.kernels):
            line = kernel.line
            if kernel.dispatch and line in in_executables:  # it is cut out with its launch
                line = kernel.dispatch.line
            kernels.setdefault(line, []).append(kernel)
        self._lines = set(kernels)
        visits: dict[int, list[Site]] = {}
        names = {entry.partition("#")[0] for entry in graph.entries}
        entries = [f for f in symbols.functions.values() if f.name in names and not f.in_executable]
        for function in [*symbols.initializers, *entries]:
            for site in self._visit(function, function.op, ()):
                visits.setdefault(site[-1].op.line, []).append(site)
        self.of: dict[Kernel, Site] = {}
        """A kernel is missing if it is `lost`, or inside the op of another."""
        for line, sites in visits.items():
            for at, kernel in enumerate(kernels[line]):
                self.of[kernel] = sites[at * len(sites) // len(kernels[line])]
        self._below: dict[Site, set[Site]] = {}
        for site in self.of.values():
            for depth in range(1, len(site) + 1):
                self._below.setdefault(site[:depth], set()).add(site)
        self._working = {way[-1].op for way in self._below}
        self._runs: dict[tuple[Site, Block], int] = {}
        """A block runs as often as the rarest of its kernels, on each way that leads to it."""
        for kernel, site in self.of.items():
            for depth, step in enumerate(site):
                way = site[:depth], step.block
                self._runs[way] = min(self._runs.get(way, kernel.trips), kernel.trips)
        inner = graph_level_ops([site[-1].op for site in self.of.values()])
        taken = {op.line for op in inner}.union(visits)
        self.lost = sorted(self._lines - taken)
        """The lines of kernels that are in no function which an entry point calls."""

    def does_work(self, op: Op) -> bool:
        return op in self._working

    def _visit(self, function: Function, parent: Op, way: Site) -> Iterator[Site]:
        for block in (block for region in parent.regions for block in region):
            self._count(block)
            for op in block.ops:
                site = (*way, Step(function, block, op))
                if op.line in self._lines:
                    yield site
                    continue
                yield from self._visit(function, op, site)
                for name in op.symbols:
                    callee = self._callee(function, name)
                    if callee and all(step.function is not callee for step in site):
                        yield from self._visit(callee, callee.op, site)

    def _callee(self, caller: Function, name: str) -> Function | None:
        """A declaration may have its body in another module, such as one for the host."""
        functions = self._symbols.functions
        found = functions.get(self._symbols.find(caller.scope, [name]) or ())
        if found is None or found.has_body:
            return found
        return next((f for f in functions.values() if f.name == name and f.has_body), None)

    def _count(self, block: Block) -> None:
        self._met += len(block.ops)
        if self._met > _MOST_OPS:
            cause = f"has more than {_MOST_OPS:,} ops once its calls are followed"
            raise NpucovError(self._file, cause, "Choose a smaller function with --entry.")

    def select(self, kernels: Sequence[Kernel]) -> list[Selection]:
        """Return the ops that hold these kernels and no others. Mostly they are of one block.

        A call or a loop is taken whole if it holds nothing else, and is entered otherwise.
        """
        own: dict[Site, list[Kernel]] = {}
        for kernel in kernels:
            for part in leaves([kernel]):
                if site := self.of.get(part):
                    own.setdefault(site, []).append(kernel)
        return list(self._selections(own, 0))

    def _selections(self, own: dict[Site, list[Kernel]], depth: int) -> Iterator[Selection]:
        """All of these sites are alike up to `depth`."""
        blocks: dict[Block, dict[Op, dict[Site, list[Kernel]]]] = {}
        for site, kernels in own.items():
            _, block, op = site[depth]
            blocks.setdefault(block, {}).setdefault(op, {})[site] = kernels
        for ops in blocks.values():
            whole: dict[Site, list[Kernel]] = {}
            for sites in ops.values():
                first = next(iter(sites))
                is_alone = len(ops) == 1 and _in_one_block(sites, depth + 1)
                if is_alone or len(sites) < len(self._below[first[: depth + 1]]):
                    yield from self._selections(sites, depth + 1)
                else:
                    whole |= sites
            if whole:
                yield self._selection(whole, depth)

    def _selection(self, own: dict[Site, list[Kernel]], depth: int) -> Selection:
        first = next(iter(own))
        function, block, _ = first[depth]
        layers = {site[depth].op: kernels[0].layer for site, kernels in own.items()}
        kernels = list(dict.fromkeys(kernel for each in own.values() for kernel in each))
        runs = self._runs[first[:depth], block] if depth else 1
        return Selection(function, block, layers, kernels, runs)


def _in_one_block(sites: Collection[Site], depth: int) -> bool:
    if any(len(site) <= depth for site in sites):
        return False
    return len({site[depth].block for site in sites}) == 1
