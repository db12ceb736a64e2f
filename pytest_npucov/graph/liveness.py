"""Which results of dispatches are in memory at the same time."""

from collections import Counter
from itertools import accumulate

from pytest_npucov.graph.kernel import Buffer, Dispatch, Graph


def live_at_peak(graph: Graph) -> dict[str, int]:
    """Return by layer the bytes that are live when most are. Results are the caller's to hold.

    Dispatches of one step run at once, so none of them can use the memory of another.
    """
    launches = [each for each in graph.all_dispatches if not each.load_time]
    steps = _steps(launches)
    results = set(graph.outputs)
    spans: dict[Buffer, list[int]] = {}
    sizes: dict[Buffer, int] = {}
    for at, dispatch in zip(steps, launches, strict=True):
        for buffer, size in dispatch.writes.items():
            if buffer not in results:
                spans.setdefault(buffer, [at, at])
                sizes[buffer] = size
        for buffer in dispatch.reads:
            if buffer in spans:
                spans[buffer][1] = max(spans[buffer][1], at)
    changes = [0] * (len(launches) + 1)
    for buffer, (first, last) in spans.items():
        changes[first] += sizes[buffer]
        changes[last + 1] -= sizes[buffer]
    totals = list(accumulate(changes))
    peak = totals.index(max(totals))
    live: Counter[str] = Counter()
    for buffer, (first, last) in spans.items():
        if first <= peak <= last and buffer.producer and sizes[buffer]:
            live[buffer.producer.layer] += sizes[buffer]
    return dict(live)


def _steps(launches: list[Dispatch]) -> list[int]:
    """Return the step of each launch, from 0. Before they are scheduled, each has its own."""
    steps = [each.step for each in launches if each.step is not None]
    if len(steps) < len(launches):
        return list(range(len(launches)))
    ranks = {step: rank for rank, step in enumerate(sorted(set(steps)))}
    return [ranks[step] for step in steps]
