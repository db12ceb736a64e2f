"""A manifest's kernels as a kernel table, each joined with its work, its place and its time."""

from msgspec import Struct

from pytest_npucov.graph.table import KernelTable
from pytest_npucov.manifest.schema import LevelData, Manifest, WorkData

NPU, HOST, LOAD_TIME = "NPU", "host", "load time"


class StoredKernel(Struct, eq=False):
    """Times are simulated, for all its trips. They are None at a level that was not simulated."""

    work: WorkData
    op: str
    line: int
    trips: int
    layer: str
    load_time: bool
    uncosted: str | None
    parts: "list[StoredKernel]"
    device: str = ""
    dispatch: int | None = None
    entry: str = ""
    node: str = ""
    engine: str = ""
    host_reason: str | None = None
    """Why the target does not take it; None on the NPU."""
    cycles: int | None = None
    simulated_ms: float | None = None
    """This includes `transfer_ms`, the time of the transfers that it causes."""
    transfer_ms: float = 0
    bound: str = ""
    dram_bytes: int = 0
    unchecked: str = ""
    """Why its cycles are outside the range that the target was checked on."""

    @property
    def flops(self) -> int | None:
        return KernelTable([self]).exact_flops

    @property
    def place(self) -> str:
        return LOAD_TIME if self.load_time else NPU if self.host_reason is None else HOST

    @property
    def reason(self) -> str:
        return "" if self.load_time else self.host_reason or ""

    @property
    def own_ms(self) -> float:
        return (self.simulated_ms or 0) - self.transfer_ms


def level_table(level: LevelData, *, with_parts: bool = True) -> KernelTable[StoredKernel]:
    """Return a level's kernels in program order, without a target."""
    reasons = {entry.line: entry.reason for entry in level.uncosted}
    rows, works = [], level.works
    for kernel in level.kernels:
        work, layer, load_time = works[kernel.work], kernel.layer, kernel.load_time
        why = reasons.get(kernel.line, "unknown") if work.bytes is None else None
        row = StoredKernel(work, kernel.op, kernel.line, kernel.trips, layer, load_time, why, [])
        row.device, row.dispatch = kernel.device, kernel.dispatch
        row.entry, row.node, row.engine = kernel.entry, kernel.node, kernel.engine
        for part in kernel.parts if with_parts else ():
            own = works[part.work]
            row.parts.append(
                StoredKernel(own, part.op, part.line, part.trips, layer, load_time, why, [])
            )
        rows.append(row)
    return KernelTable(rows)


def kernel_table(
    manifest: Manifest, target: str, level: str = "", *, with_parts: bool = True
) -> KernelTable[StoredKernel]:
    """Return a level's kernels as placed on a target, by default those that were simulated."""
    data = manifest.targets[target]
    chosen, khz = manifest.levels[level or data.level], data.profile.mhz * 1e3
    table = level_table(chosen, with_parts=with_parts)
    for at, row in enumerate(table):
        row.host_reason = None if row.work.is_free else chosen.fallback_reasons[target][at]
        if level in ("", data.level) and (cycles := data.kernel_cycles[at]) is not None:
            row.cycles, row.simulated_ms = cycles, cycles / khz
            row.unchecked = data.unchecked_kernels.get(at, "")
            row.transfer_ms = (data.kernel_transfer_cycles[at] or 0) / khz
            row.bound, row.dram_bytes = (
                data.kernel_bounds[at] or "",
                data.kernel_dram_bytes[at] or 0,
            )
    return table
