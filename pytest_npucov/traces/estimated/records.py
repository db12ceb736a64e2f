"""A compiler's own account of a model, whichever compiler wrote it."""

import re

from msgspec import Struct

from pytest_npucov.graph.reported import (
    BUSY_CYCLES,
    CYCLES,
    DMA_BYTES,
    HOST,
    SRAM_BYTES,
    Launch,
    ReportedFigure,
)
from pytest_npucov.support.errors import some

NPU = "npu"
"""The one engine of a compiler that tells only the NPU from the CPU."""


class LayerEstimate(Struct, omit_defaults=True):
    """What the compiler made of one layer. The ops are named as in its file."""

    cycles: int = 0
    on_npu: list[str] = []
    on_cpu: list[str] = []


class Estimates(Struct):
    compiler: str
    cycles: int
    """The time of the NPU's work."""
    layers: dict[str, LayerEstimate]
    """In the order in which they run."""
    unjoined: list[str] = []
    """Those of the layers that the model's dump does not have."""
    sram_bytes: int | None = None
    dma_bytes: int | None = None
    overlaps: bool = False
    """It is a timeline of engines that work side by side. It lists nothing of the host."""

    @property
    def cpu_layers(self) -> list[str]:
        return [name for name, layer in self.layers.items() if layer.on_cpu]

    @property
    def summary(self) -> str:
        text = f"{self.compiler} estimates {self.cycles:,} NPU cycles"
        if self.cpu_layers:
            on_cpu = some(self.cpu_layers, 3)
            text += f", and leaves {on_cpu} to the CPU, whose time is not in that figure"
        if self.overlaps:
            text += ". Its engines overlap, and the host's time is left out"
        return f"{text}."

    def figures(self, origin: str) -> dict[str, ReportedFigure]:
        """Where the layers add up to the whole, the `measured` check guards each one's cycles."""
        found = {CYCLES: ReportedFigure(self.cycles, origin=origin, explains=not self.overlaps)}
        if self.overlaps:
            shares: dict[str, int | float] = {k: own.cycles for k, own in self.layers.items()}
            found[BUSY_CYCLES] = ReportedFigure(
                sum(shares.values()), origin=origin, explains=True, layers=shares
            )
        for name, size in ((SRAM_BYTES, self.sram_bytes), (DMA_BYTES, self.dma_bytes)):
            if size is not None:
                found[name] = ReportedFigure(size, "B", origin=origin)
        return found

    def launches(self) -> list[Launch]:
        """Return where each op runs, with the name of its layer as its source."""
        found = []
        for name, layer in () if self.overlaps else self.layers.items():
            found += [Launch(NPU, op, _is_product(op), (name,)) for op in layer.on_npu]
            found += [Launch(HOST, op, _is_product(op), (name,)) for op in layer.on_cpu]
        return found


def _is_product(op: str) -> bool:
    return bool(re.search("conv|connected|matmul", op, re.IGNORECASE))
