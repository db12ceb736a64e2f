"""Finds how often a loop runs that only says when to stop, by trying a trip on stand-ins."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pytest_npucov.importer.interpret.values import Value
from pytest_npucov.importer.interpret.walker import Walker
from pytest_npucov.importer.toolkit.facts import Facts
from pytest_npucov.importer.toolkit.integers import LoopCounter, LoopTest, trip_count

_GROWING = "it is in a loop whose sizes change from trip to trip"


@contextmanager
def rehearsal(walker: Walker) -> Iterator[None]:
    outer, walker.rehearsing = walker.rehearsing, True
    yield
    walker.rehearsing = outer


def counted(
    walker: Walker,
    initial: Sequence[Value],
    trip: Callable[[Sequence[Value]], tuple[object, Sequence[Value]]],
) -> tuple[int | None, list[Value]]:
    """Return how often a loop's test holds, and what the loop carries as any trip sees it.

    `trip` walks the loop once, and returns what is known of the test and what is carried on. The
    first trial finds the values that stay fixed, and the second the counter and its bound.
    """
    with rehearsal(walker):
        marked = [
            walker.value(Facts(v.facts.tensor, LoopCounter(n))) for n, v in enumerate(initial)
        ]
        _, yielded = trip(marked)
        fixed = {n for n, value in enumerate(yielded) if value.facts.const == LoopCounter(n)}
        test, yielded = trip([initial[n] if n in fixed else v for n, v in enumerate(marked)])
    carried = [v if n in fixed else walker.varying(v) for n, v in enumerate(initial)]
    return _counted_trips(test, initial, yielded), carried


def _counted_trips(test: object, initial: Sequence[Value], yielded: Sequence[Value]) -> int | None:
    if not isinstance(test, LoopTest) or test.counter.variable >= min(len(initial), len(yielded)):
        return None
    at = test.counter.variable
    start, after = initial[at].facts.const, yielded[at].facts.const
    if not isinstance(start, int) or not isinstance(after, LoopCounter) or after.variable != at:
        return None
    return trip_count(start + test.counter.offset, test.relation, test.limit, after.offset)


def is_steady(walker: Walker, first: int, before: Sequence[Value], after: Sequence[Value]) -> bool:
    """Return whether every trip has the same sizes. If not, uncost the kernels from `first` on."""
    pairs = [(old.facts.tensor, new.facts.tensor) for old, new in zip(before, after, strict=False)]
    if all(old.elements is None or old.shape == new.shape for old, new in pairs if old and new):
        return True
    for kernel in walker.graph.kernels[first:]:
        kernel.uncosted = kernel.uncosted or _GROWING
    return False
