"""Joins the launches that a compiler reports to the kernels that they were made from.

Both carry the location of the model's op. A product runs where the products of its location do, and
any other kernel where the rest do. Of several engines the slowest counts. A kernel without a launch
was fused into another, or folded away. A product cannot be, so nothing shows that the NPU runs it.

In a dump without locations every launch may be any kernel's, so the coverage is a lower bound.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pytest_npucov.graph.kernel import Kernel, leaves
from pytest_npucov.graph.reported import HOST, Launch, source_of


def layers_by_source(kernels: Iterable[Kernel]) -> dict[str, str]:
    """Return the layer of each op of the model that a location names."""
    found = {source_of(part): part.layer for part in leaves(kernels)}
    found.pop("", None)
    return found


def joined(launches: Sequence[Launch], kernels: Iterable[Kernel]) -> list[Launch]:
    """Return the launches, each with its layer and only those sources that a kernel has.

    One that names no kernel, such as a copy that the compiler added, goes with the launch before
    it. So none has a source unless all have.
    """
    layers = layers_by_source(kernels)
    known = [tuple(filter(layers.__contains__, launch.sources)) for launch in launches]
    sources = next(filter(None, known), ())
    found = []
    for launch, own in zip(launches, known, strict=True):
        sources = own or sources
        found.append(replace(launch, sources=sources, layer=layers[sources[0]] if sources else ""))
    return found


def is_guessed(launches: Sequence[Launch]) -> bool:
    """Return whether joined launches are on several engines, and none says whose it is."""
    return len({launch.engine for launch in launches}) > 1 and not launches[0].sources


class Engines:
    """Tells where each kernel runs."""

    def __init__(
        self, launches: Sequence[Launch], order: Sequence[str], kernels: Sequence[Kernel]
    ) -> None:
        """`launches` are joined, and `order` has the NPU's engines, the fastest first."""
        self._order = [*order, HOST]
        self._by_source: dict[str, list[Launch]] = {}
        for launch in launches:
            for source in launch.sources or [""]:
                self._by_source.setdefault(source, []).append(launch)
        of_gemms = {source_of(part) for part in leaves(kernels) if part.work.gemms}
        self._stray_gemms = [
            launch for launch in launches if launch.is_gemm and of_gemms.isdisjoint(launch.sources)
        ]
        self._fastest = min(launches, key=self._slowness)

    def launch_of(self, kernel: Kernel) -> Launch | None:
        """Return the launch that decides where a kernel runs, or None if a product has none."""
        parts = leaves([kernel])
        products = [source_of(part) for part in parts if part.work.gemms]
        is_gemm = bool(products)
        is_listed = all(source in self._by_source for source in products if source)
        if not (is_listed or self._stray_gemms or "" in self._by_source):
            return None
        sources = dict.fromkeys(["", *map(source_of, parts)])
        own = [launch for source in sources for launch in self._by_source.get(source, ())]
        # A composite such as attention is off the array if any of it is.
        alike = own if kernel.parts else [launch for launch in own if launch.is_gemm == is_gemm]
        if is_gemm and not alike:  # a fusion may have given it the location of its neighbour
            alike = own or self._stray_gemms
        return max(alike or own or [self._fastest], key=self._slowness)

    def _slowness(self, launch: Launch) -> int:
        return self._order.index(launch.engine)
