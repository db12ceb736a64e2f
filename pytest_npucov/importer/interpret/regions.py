"""Walks a region's blocks.

Those on every path count once, and those of a counted loop once for each trip. Whether the others
run is decided at run time.
"""

from collections.abc import Sequence

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.interpret import counting
from pytest_npucov.importer.interpret.blocks import JumpLoop, in_order, loops_of, on_every_path_once
from pytest_npucov.importer.interpret.values import Names, Value
from pytest_npucov.importer.interpret.walker import UNBOUNDED, Handler, Walker
from pytest_npucov.importer.toolkit.facts import Facts, tensor_of
from pytest_npucov.importer.toolkit.integers import LoopTest
from pytest_npucov.importer.toolkit.printed.control import jumps_of
from pytest_npucov.mlir.ir import Block, Op
from pytest_npucov.mlir.syntax import Node

BRANCH = "it is behind a branch that is decided at run time"

_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}

_Arrivals = dict[int | None, list[list[Value]]]
"""What each jump to a block has passed it. What the region returns is under None."""


def with_regions(handler: Handler, count: int = 1) -> Handler:
    """Wrap a handler so that it skips ops with too few regions, and loops being tried out."""

    def guarded(walker: Walker, op: Op, names: Names) -> None:
        if len(op.regions) >= count and not walker.rehearsing:
            handler(walker, op, names)
        else:
            walker.define(op, names)

    return guarded


def bind(
    walker: Walker, names: Names, declared: Sequence[tuple[str, Node]], values: Sequence[Value]
) -> None:
    """Give arguments their values, as far as there are any, and else their declared types."""
    for at, (name, type_) in enumerate(declared):
        tensor = tensor_of(type_)
        if at >= len(values):
            names[name] = walker.opaque(tensor)
        else:
            facts = values[at].facts.typed(tensor)
            is_same = facts == values[at].facts
            names[name] = values[at] if is_same else walker.alias(values[at], facts)


def merged(
    walker: Walker, choices: Sequence[Sequence[Value]], declared: Sequence[Tensor | None] = ()
) -> list[Value]:
    """Merge the values that several branches yield, keeping only the types that they share."""
    if len(choices) == 1:
        return list(choices[0])
    results = []
    for at, (first, *others) in enumerate(zip(*choices, strict=False)):
        agree = all(other.facts.tensor == first.facts.tensor for other in others)
        tensor = first.facts.tensor if agree else next(iter(declared[at:]), None)
        results.append(walker.alias(first, Facts(tensor)))
    return results


def run_region(
    walker: Walker, owner: Op, blocks: Sequence[Block], names: Names, values: Sequence[Value] = ()
) -> list[Value]:
    """Walk a region whose entry block takes `values`, and return what it yields."""
    if blocks[0].label is not None:
        bind(walker, names, blocks[0].arguments, values)
    if len(blocks) == 1:
        return walker.run(blocks[0].ops, names)
    return merged(walker, _Blocks(walker, owner, blocks, names).walk(0).get(None, []))


class _Blocks:
    """Walks the blocks of a region. A loop of jumps is walked as one block that is repeated."""

    def __init__(self, walker: Walker, owner: Op, blocks: Sequence[Block], names: Names) -> None:
        self._walker, self._owner, self._blocks, self._names = walker, owner, blocks, names
        index_of = {block.label.name: at for at, block in enumerate(blocks) if block.label}
        self._jumps = [
            [(index_of[label], used) for label, used in jumps_of(block) if label in index_of]
            for block in blocks
        ]
        self._loops = loops_of(self._targets)

    def _targets(self, at: int) -> list[int]:
        return [to for to, _ in self._jumps[at]]

    def walk(self, start: int, loop: JumpLoop | None = None, trips: int = 1) -> _Arrivals:
        """Walk the region, or one trip of a loop. The blocks after `start` run `trips` times."""

        def onward(at: int) -> list[int]:
            is_inner = at != start and at in self._loops
            targets = [self._loops[at].exit] if is_inner else self._targets(at)
            return [to for to in targets if not loop or (to != start and to in loop.members)]

        walker, order, arrivals = self._walker, in_order(start, onward), _Arrivals()
        certain = on_every_path_once(order, onward)
        for at in order if trips else order[:1]:
            passed = merged(walker, arrivals.get(at, []))
            if at not in certain and at not in self._loops:
                # A jump back, which is not yet walked, may pass anything.
                passed = [walker.alias(value, Facts()) for value in passed]
            runs = trips + 1 if loop and loop.tests_first and at == start else trips
            with walker.inside(self._owner, runs, None if at in certain else BRANCH):
                if at != start and (inner := self._loops.get(at)):
                    arrivals.setdefault(inner.exit, []).append(self._repeat(inner, passed))
                    continue
                if at != start:
                    bind(walker, self._names, self._blocks[at].arguments, passed)
                yielded = walker.run(self._blocks[at].ops, self._names)
            for target, slots in self._jumps[at]:
                arrivals.setdefault(target, []).append(self._passed(at, slots))
            if not self._jumps[at]:
                arrivals.setdefault(None, []).append(yielded)
        return arrivals

    def _passed(self, at: int, slots: Sequence[int]) -> list[Value]:
        jump = self._blocks[at].ops[-1]
        return [self._names.get(jump.names[slot], self._walker.unknown) for slot in slots]

    def _repeat(self, loop: JumpLoop, initial: Sequence[Value]) -> list[Value]:
        """Walk a loop, and return what it passes to the block after it."""
        walker, names, declared = self._walker, self._names, self._blocks[loop.header].arguments

        def trip(values: Sequence[Value], trips: int = 1) -> tuple[object, list[Value]]:
            bind(walker, names, declared, values)
            yielded = merged(walker, self.walk(loop.header, loop, trips).get(loop.header, []))
            flags = walker.operands(self._blocks[loop.tester].ops[-1], names)
            test = flags[0].facts.const if flags else None
            leaves_if_true = self._targets(loop.tester)[0] == loop.exit
            return _negated(test) if leaves_if_true else test, yielded

        if walker.rehearsing:  # of a loop around it, which is not counted by what this one gives
            repeats, carried = None, [walker.varying(value) for value in initial]
        else:
            repeats, carried = counting.counted(walker, initial, trip)
        first, doubt = len(walker.graph.kernels), UNBOUNDED if repeats is None else None
        with walker.inside(self._owner, doubt=doubt):
            _, yielded = trip(carried, 1 if repeats is None else repeats + (not loop.tests_first))
        is_steady = counting.is_steady(walker, first, carried, yielded)
        if loop.tests_first and yielded:  # what follows sees the header as the last trip left it
            kept = [
                new if new.key == old.key else walker.varying(new)
                for old, new in zip(carried, yielded, strict=False)
            ]
            bind(walker, names, declared, kept if is_steady else ())
        (slots,) = [used for to, used in self._jumps[loop.tester] if to == loop.exit]
        return self._passed(loop.tester, slots)


def _negated(test: object) -> object:
    if isinstance(test, LoopTest) and test.relation in _OPPOSITES:
        return test._replace(relation=_OPPOSITES[test.relation])
    return None
