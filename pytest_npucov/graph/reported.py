"""What a compiler says of its own work, and the figures that a team reads from files."""

from msgspec import Struct

from pytest_npucov.graph.kernel import Kernel

HOST = "host"
"""The engine that is slower than all of the NPU's."""
LATENCY, CYCLES, BUSY_CYCLES = "latency", "cycles", "busy_cycles"
DMA_BYTES, SRAM_BYTES = "dma_bytes", "sram_bytes"


class Launch(Struct, frozen=True):
    """One program that the compiler starts on an engine."""

    engine: str
    program: str
    """Its name, which may end in a serial number. The tiles of one op share a program."""
    is_gemm: bool = False
    sources: tuple[str, ...] = ()
    """The ops of the model that it was made from, as `source_of` names them."""
    line: int = 0
    layer: str = ""
    """This is set once it is joined to the model's kernels."""


class ReportedFigure(Struct, omit_defaults=True):
    """A figure that npucov did not work out: the compiler's, or one from a file of the team's."""

    value: int | float | None = None
    unit: str = ""
    higher_is_better: bool = False
    origin: str = ""
    """The level or the trace in which the compiler gives it, or the name of the team's file."""
    is_own: bool = False
    explains: bool = False
    """It decides nothing by itself."""
    layers: dict[str, int | float] = {}
    """Each layer's share, if the figure is a sum."""


def source_of(kernel: Kernel) -> str:
    """Return the name in a kernel's location or else its file and line, which later ops inherit."""
    if kernel.named:
        return kernel.named
    return "{}:{}".format(*kernel.origin) if kernel.origin else ""
