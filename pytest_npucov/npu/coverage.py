"""How much of a model's work is on the NPU, and what is not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pytest_npucov.graph.kernel import Kernel, input_dtypes
from pytest_npucov.graph.table import KernelTable, Partial
from pytest_npucov.layers.selection import layers_within
from pytest_npucov.npu.placement import Basis, Placed
from pytest_npucov.support.errors import NpucovError

if TYPE_CHECKING:
    from pytest_npucov.npu.simulate import Simulation, Timed

LEAVE_OUT = "Ask within(...) for other layers, or set allow_uncosted = true to leave them out."


@dataclass(frozen=True, slots=True)
class Fallback:
    """The kernels of one layer that are on the host, are alike and have the same reason."""

    kind: str
    shape: str
    dtype: str
    layer: str
    line: int
    """Of the first of them."""
    reason: str
    flops: int | None
    """Of all of them, for one call; None if they are uncosted."""
    count: int
    """Executions for one call."""
    supported: bool = False
    """The target could take them, but the compiler or their dispatch keeps them on the host."""


@dataclass(frozen=True, slots=True)
class Uncosted:
    """A kernel whose cost is unknown, and which is therefore in no total."""

    op: str
    kind: str
    layer: str
    line: int
    reason: str
    on_npu: bool

    @classmethod
    def of(cls, placed: Placed) -> "Uncosted":
        kernel = placed.kernel
        reason = kernel.uncosted or ""
        return cls(kernel.op, kernel.work.kind, kernel.layer, kernel.line, reason, placed.on_npu)


def share(part: int, whole: int) -> float | None:
    """Return a percentage that is 100 only when it is exact, or None if `whole` is zero."""
    if not whole:
        return None
    return 100.0 if part == whole else min(100 * part / whole, math.nextafter(100, 0))


class Coverage:
    """The placement of the kernels of one call. Load-time work does not count."""

    def __init__(
        self,
        placed: Iterable[Placed],
        simulation: "Simulation | None" = None,
        partial: Partial = "allow",
    ) -> None:
        self.placed = tuple(entry for entry in placed if not entry.kernel.load_time)
        self.table = KernelTable(entry.kernel for entry in self.placed)
        self._simulation, self._partial = simulation, partial

    def __repr__(self) -> str:
        percent = Coverage(self.placed).percent
        shown = "no FLOPs" if percent is None else f"{math.floor(percent * 100) / 100}% of FLOPs"
        on_host = sum(fallback.count for fallback in self.fallbacks)
        return f"<Coverage {shown}, {on_host} kernels on the host, {len(self.uncosted)} uncosted>"

    @cached_property
    def total_flops(self) -> int:
        return self._flops(self.placed)

    @cached_property
    def npu_flops(self) -> int:
        return self._flops(entry for entry in self.placed if entry.on_npu)

    @cached_property
    def supported_flops(self) -> int:
        """Return the FLOPs that the target could take, whatever the compiler did with them."""
        return self._flops(entry for entry in self.placed if entry.supported)

    @property
    def percent(self) -> float | None:
        """The NPU's share of the costed FLOPs; None when there are none."""
        return share(self.npu_flops, self.total_flops)

    @property
    def supported_percent(self) -> float | None:
        return share(self.supported_flops, self.total_flops)

    @property
    def lowered(self) -> bool:
        """Whether any of these kernels is in the NPU's own dialect."""
        return any(entry.kernel.lowered for entry in self.placed)

    @property
    def basis(self) -> Basis:
        """Return what decided: the compiler's `devices` or `lowered` ops, or a target's `rules`."""
        return self.placed[0].basis if self.placed else "rules"

    @property
    def fallbacks(self) -> list[Fallback]:
        """Return everything that is on the host, the most FLOPs first."""
        return list(self._fallbacks)

    @property
    def uncosted(self) -> list[Uncosted]:
        return [Uncosted.of(entry) for entry in self.placed if entry.kernel.uncosted]

    def within(self, pattern: str) -> "Coverage":
        """Return the coverage of the modules that a path or glob names, and those below them."""
        layers = layers_within(pattern, (entry.kernel.layer for entry in self.placed))
        return self.only(entry.kernel for entry in self.placed if entry.kernel.layer in layers)

    def only(self, kernels: Iterable[Kernel]) -> "Coverage":
        """Return the coverage of these kernels alone."""
        own = set(kernels)
        return Coverage(
            (e for e in self.placed if e.kernel in own), self._simulation, self._partial
        )

    @property
    def time_percent(self) -> float | None:
        """The NPU's share of simulated time. Transfers count as the host's."""
        on_npu = sum(timed.npu_cycles for timed in self._timed)
        return share(on_npu, sum(timed.cycles for timed in self._timed))

    @property
    def partitions(self) -> int:
        return len({timed.partition for timed in self._timed} - {None})

    @property
    def transfer_bytes(self) -> int:
        """Return the bytes that cross between host and NPU for the sake of these kernels."""
        return sum(timed.transfer_bytes for timed in self._timed)

    @cached_property
    def _timed(self) -> list["Timed"]:
        if self._simulation is None:
            remedy = "Make it with Coverage(simulation.placed, simulation)."
            raise NpucovError("Coverage", "has no simulation to take times from", remedy)
        own = {entry.kernel for entry in self.placed}
        return [timed for timed in self._simulation.kernels if timed.placed.kernel in own]

    @cached_property
    def _fallbacks(self) -> list[Fallback]:
        on_host = {entry.kernel: entry for entry in self.placed if entry.is_fallback}

        def likeness(kernel: Kernel) -> tuple[str, str, str, str, str, bool]:
            work, why = kernel.work, on_host[kernel].reason
            dtype = input_dtypes(kernel)[0] if work.gemms else work.dtype
            return work.kind, work.shape, dtype, kernel.layer, why, bool(kernel.uncosted)

        found = []
        for key, table in KernelTable(on_host).grouped(likeness).items():
            first, figures = table.rows[0], (table.exact_flops, table.executions)
            found.append(Fallback(*key[:4], first.line, key[4], *figures, on_host[first].supported))
        return sorted(found, key=lambda f: (-(f.flops or 0), f.layer, f.kind, f.shape, f.dtype))

    def _flops(self, placed: Iterable[Placed]) -> int:
        self.table.checked(self._partial, "npu_coverage", LEAVE_OUT)
        return KernelTable(entry.kernel for entry in placed).flops
