"""A manifest's kernels on one target, each joined with its work, place and time."""

from dataclasses import dataclass

from pytest_npucov.manifest.schema import Manifest, WorkData, flops_of

NPU, HOST, LOAD_TIME = "NPU", "host", "load time"
TRANSFER = "transfer"


@dataclass(frozen=True, slots=True)
class Row:
    """Figures are for all of its trips. None is unknown, or not part of a call."""

    work: WorkData
    op: str
    layer: str
    line: int
    trips: int
    place: str
    reason: str
    flops: int | None
    simulated_ms: float | None
    """With the transfers that it causes."""
    transfer_ms: float
    bound: str
    dram_bytes: int

    @property
    def own_ms(self) -> float:
        return (self.simulated_ms or 0) - self.transfer_ms


def place_of(load_time: bool, reason: str | None) -> str:
    return LOAD_TIME if load_time else NPU if reason is None else HOST


def kernel_rows(manifest: Manifest, target_name: str) -> list[Row]:
    """In program order, at the level that was simulated."""
    target = manifest["targets"][target_name]
    level, khz = manifest["levels"][target["level"]], target["profile"]["mhz"] * 1e3
    rows = []
    for at, kernel in enumerate(level["kernels"]):
        work, reason = level["works"][kernel["work"]], level["fallback_reasons"][target_name][at]
        each, cycles = flops_of(work), target["kernel_cycles"][at]
        rows.append(
            Row(
                work=work,
                op=kernel["op"],
                layer=kernel["layer"],
                line=kernel["line"],
                trips=kernel["trips"],
                place=place_of(kernel["load_time"], reason),
                reason="" if kernel["load_time"] else reason or "",
                flops=None if each is None else each * kernel["trips"],
                simulated_ms=None if cycles is None else cycles / khz,
                transfer_ms=(target["kernel_transfer_cycles"][at] or 0) / khz,
                bound=target["kernel_bounds"][at] or "",
                dram_bytes=target["kernel_dram_bytes"][at] or 0,
            )
        )
    return rows
