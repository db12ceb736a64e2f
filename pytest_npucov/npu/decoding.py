"""What a simulation says of a language model: its two entry points, their speed and its cache."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from pytest_npucov.graph.kernel import Buffer, Graph, Kernel, is_constant, leaves
from pytest_npucov.layers.kv_cache import KvCache, find_kv_cache
from pytest_npucov.npu.cost.protocol import Bound
from pytest_npucov.npu.simulate import Simulation

NAME_THE_ENTRIES = 'Name them in the config: entry = { prefill = "...", decode = "..." }.'


class Decoding(Struct, frozen=True):
    """The simulated figures of a language model. One that cannot be known is null."""

    prefill: str | None
    """The entry point that reads the prompt."""
    decode: str | None
    """The entry point that makes one more token."""
    tokens_per_second: float | None
    """Calls of `decode` in a second, so it is for each sequence of a batch."""
    first_token_ms: float | None
    """The latency of one call of `prefill`."""
    kv_cache_bytes: int | None
    """The keys and values that `decode` is given, as arguments or as state."""
    fits_in_memory: bool
    """The device holds the weights once, the state, and the larger of the two calls."""
    prefill_bound: Bound | None
    decode_bound: Bound | None
    """What holds back most of the call's cycles: `compute`, `memory`, `host` or `transfer`."""


class _Call(NamedTuple):
    latency_ms: float | None
    bound: Bound | None


def decoding_of(simulation: Simulation) -> Decoding | None:
    """Return the figures, or None if no entry point is known to be a prefill or a decode step."""
    graph = simulation.graph
    kernels: dict[str, list[Kernel]] = {entry: [] for entry in graph.entries}
    for kernel in leaves(graph.kernels):
        if not kernel.load_time and kernel.entry in kernels:
            kernels[kernel.entry].append(kernel)
    caches = {entry: find_kv_cache(own) for entry, own in kernels.items()}
    prefill, decode = _entry_points(graph, kernels, caches)
    if not (prefill or decode):
        return None
    reading, stepping = _call(simulation, prefill), _call(simulation, decode)
    return Decoding(
        prefill=prefill,
        decode=decode,
        tokens_per_second=1e3 / stepping.latency_ms if stepping.latency_ms else None,
        first_token_ms=reading.latency_ms,
        kv_cache_bytes=caches[decode].bytes if decode else None,
        fits_in_memory=simulation.fits_in_memory,
        prefill_bound=reading.bound,
        decode_bound=stepping.bound,
    )


def _entry_points(
    graph: Graph, kernels: dict[str, list[Kernel]], caches: dict[str, KvCache]
) -> tuple[str | None, str | None]:
    """Return the prefill and the decode step: those that the config names, or the only ones.

    Names are not trusted, since an autoencoder has a `decode` too. A decode step adds one token
    for each sequence to a KV cache. A prefill is another entry point that multiplies by the same
    weights, and is no decode step.
    """
    if graph.prefill or graph.decode:
        return graph.prefill or None, graph.decode or None
    steps = [e for e, own in kernels.items() if caches[e].is_extended and _takes_one_token(own)]
    if len(steps) != 1:
        return None, None
    (decode,) = steps
    others = [entry for entry in kernels if entry != decode]
    weights = _weights(kernels[decode]) if others else set()
    sharing = [e for e in others if 2 * len(_weights(kernels[e]) & weights) > len(weights)]
    return sharing[0] if len(sharing) == 1 else None, decode


def _takes_one_token(kernels: Sequence[Kernel]) -> bool:
    """Return whether most matrix products have one row for each sequence of the batch."""
    works = [kernel.work for kernel in kernels if len(kernel.work.gemms) == 1]
    rows = Counter(
        min(w.gemms[0].m * w.gemms[0].batch, w.gemms[0].n) for w in works if not w.window
    )
    shapes = [b.tensor.shape or () for k in kernels for b in k.inputs if b.role == "input"]
    # An argument such as `4x1` has one token for each of four sequences.
    batches = {1, *(shape[0] for shape in shapes if shape[1:2] == (1,) and len(shape) < 4)}
    return bool(rows) and rows.most_common(1)[0][0] in batches


def _weights(kernels: Sequence[Kernel]) -> set[Buffer]:
    """Return the weights that these kernels read, be it through load-time work."""
    reached = list(
        {buffer for kernel in kernels for buffer in kernel.inputs if is_constant(buffer)}
    )
    seen = set(reached)
    for buffer in reached:  # grows as it goes
        sources = set(buffer.producer.inputs if buffer.producer else ()) - seen
        seen |= sources
        reached += sources
    return {buffer for buffer in seen if buffer.role == "weight"}


def _call(simulation: Simulation, entry: str | None) -> _Call:
    cycles: Counter[Bound] = Counter()
    for timed in simulation.kernels:
        if timed.placed.kernel.entry == entry:
            cycles[timed.bound] += timed.cycles
    if not cycles.total():
        return _Call(None, None)
    return _Call(
        cycles.total() / simulation.state.mhz / 1e3, max(sorted(cycles), key=cycles.__getitem__)
    )
