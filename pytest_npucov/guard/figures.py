"""The table of figures. The baselines, the verdict, the budgets, reports and history all read it.

To guard one more figure, add a row.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

from pytest_npucov.graph.kernel import RequestKind
from pytest_npucov.graph.reported import (
    BUSY_CYCLES,
    CYCLES,
    DMA_BYTES,
    LATENCY,
    SRAM_BYTES,
    ReportedFigure,
)
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.guard import findings
from pytest_npucov.manifest.rows import HOST, StoredKernel, kernel_table, level_table
from pytest_npucov.manifest.schema import DispatchData, LevelData, Manifest
from pytest_npucov.manifest.targets import ProfileData

Number: TypeAlias = int | float
Reading: TypeAlias = Number | Mapping[str, Number] | None
"""A model's figure, each layer's share of it, or None if it is unknown."""
RestsOn: TypeAlias = Literal["own", "compiler", "dumps", "placement", "simulation"]
"""What a figure rests on, the best first: a file of the team's, the compiler's report, the dumps
alone, where the kernels run, or the target's speed."""


@dataclass(frozen=True)
class Source:
    """What a row reads its figure from: one call at one level, of all entry points or of one."""

    manifest: Manifest
    name: str
    """The level's."""
    target: str = ""
    entry: str = ""

    @property
    def level(self) -> LevelData:
        return self.manifest.levels[self.name]

    @property
    def profile(self) -> ProfileData:
        return self.manifest.targets[self.target].profile

    @cached_property
    def kernels(self) -> KernelTable[StoredKernel]:
        """Return the kernels of the call. Composites count whole, so their parts are left out."""
        if self.target:
            table = kernel_table(self.manifest, self.target, self.name, with_parts=False)
        else:
            table = level_table(self.level, with_parts=False)
        return table.where(lambda row: not row.load_time and self.entry in ("", row.entry))

    @cached_property
    def dispatches(self) -> list[DispatchData]:
        """Return the dispatches and the commands."""
        found = [each for each in self.level.all_dispatches if not each.load_time]
        return [each for each in found if self.entry in ("", each.entry)]

    @cached_property
    def by_entry(self) -> "list[Source]":
        """Return a source for each entry point, if there are several and the manifest tells."""
        entries = self.level.entries if self.level.graph else {}
        return [replace(self, entry=name) for name in entries] if len(entries) > 1 else []

    def by_layer(self, amount: Callable[[StoredKernel], Number | None]) -> Mapping[str, Number]:
        """Return each layer's sum over the trips of its kernels."""
        return _summed((row.layer, (amount(row) or 0) * row.trips) for row in self.kernels)


@dataclass(frozen=True)
class Row:
    name: str
    """Its key in the manifest's `figures`, in the baselines and in the history."""
    words: str
    unit: str
    read: Callable[[Source], Reading]
    check: str = "layers"
    """The baseline that stores it."""
    evidence: RestsOn = "dumps"
    applies: Callable[[Source], bool] = lambda source: True
    """Whether a level has this figure. It is taken at the last one that does."""
    tolerance: str | None = None
    """Its key under `tolerance`, or "" if none covers it. With None it only explains others."""
    budget: str = ""
    """Its key under `budget`."""
    kind: str = ""
    """The kind of finding that it makes if no edit explains it."""
    higher_is_better: bool = False
    outvoted_by: tuple[str, ...] = ()
    """It is weak: where one of these improved, its own rise is only the price of that."""
    follows: tuple[str, ...] = ()
    """It has no layers, so what is ignored of these figures is ignored of it."""
    is_shared: bool = False
    """Layers share what it counts, so a change in one may hand a share to another."""
    told_with: tuple[str, ...] = ()
    """No edit shows it, so it always has a finding of its own, which gives these figures too."""
    noise: float = 0
    """The share by which it moves for no reason."""
    stray: int = 0
    """By how much it moves for no reason, where no kernel changed."""
    by_entry: bool = False
    """It is also guarded for each entry point, since a long prefill would hide a decode step."""
    column: str = ""
    """Its header in the table of a comment and of the history."""
    is_detail: bool = False
    """Headlines leave it out."""

    @property
    def is_reported(self) -> bool:
        """Return whether it was given to npucov. It is then judged for the model as a whole."""
        return self.evidence in ("own", "compiler")


def _summed(amounts: Iterable[tuple[str, Number]]) -> Mapping[str, Number]:
    totals: dict[str, Number] = Counter()  # type: ignore[assignment]
    for layer, amount in amounts:
        if amount:
            totals[layer] += amount
    return totals


def _has_dispatches(source: Source) -> bool:
    return source.level.dispatches is not None


def _launches(source: Source, commands: bool) -> Reading:
    return _summed((d.layer, d.trips) for d in source.dispatches if d.is_command == commands)


def _traffic(source: Source) -> Reading:
    """Before dispatches are formed, each kernel counts by itself."""
    if not source.level.is_dispatched:
        return source.by_layer(lambda row: row.work.bytes)
    sizes = ((d, (d.read_bytes or 0) + (d.written_bytes or 0)) for d in source.dispatches)
    return _summed((dispatch.layer, size * dispatch.trips) for dispatch, size in sizes)


def _traffic_in(source: Source, which: slice) -> Reading:
    """Return what kernels read and write in these of the level's memories."""
    memories = source.level.memories[which]
    return source.by_layer(lambda row: sum(row.work.bytes_by_memory.get(m, 0) for m in memories))


def _transfers(source: Source) -> Reading:
    per_call = [each for each in source.level.transfers if not each.load_time]
    return _summed((each.layer, (each.bytes or 0) * each.trips) for each in per_call)


def _is_scheduled(source: Source) -> bool:
    return source.level.requests is not None


def _has_executables(source: Source) -> bool:
    return _is_scheduled(source) or any(each.executable for each in source.level.all_dispatches)


def _executables(source: Source) -> Reading:
    """Those of load time count too, since the module holds them. Shared ones are the root's."""
    layers: dict[str, set[str]] = {}
    for each in source.level.all_dispatches:
        if each.executable:
            layers.setdefault(each.executable, set()).add(each.layer)
    return _summed((own.pop() if len(own) == 1 else "", 1) for own in layers.values())


def _serial_steps(source: Source) -> Reading:
    """A step is its largest dispatch's. One of only copies and fills counts among those."""
    steps: dict[int, list[DispatchData]] = {}
    for each in source.dispatches:
        if each.step is not None and not each.is_command:
            steps.setdefault(each.step, []).append(each)
    largest = [max(own, key=lambda d: (d.read_bytes or 0, d.layer)) for own in steps.values()]
    return _summed((each.layer, each.trips) for each in largest)


def _requests(source: Source, kind: RequestKind) -> Reading:
    found = [each for each in source.level.requests or () if each.kind == kind]
    return _summed((each.layer, each.trips) for each in found)


def _requested_bytes(source: Source, kind: RequestKind) -> Reading:
    found = [each for each in source.level.requests or () if each.kind == kind]
    if any(each.bytes is None for each in found):
        return None
    return _summed((each.layer, (each.bytes or 0) * each.trips) for each in found)


def _coverage(source: Source) -> Reading:
    whole = source.kernels.flops
    on_host = source.kernels.where(lambda row: row.place == HOST).flops
    return 100 * (whole - on_host) / whole if whole else None


def _latency(source: Source) -> Reading:
    if source.profile.cycles is None:
        return None
    cycles = _summed((row.layer, row.cycles or 0) for row in source.kernels)
    return {layer: milliseconds(count, source.profile.mhz) for layer, count in cycles.items()}


def milliseconds(cycles: Number, mhz: float) -> float:
    return cycles / mhz / 1e3


def _energy(source: Source) -> Reading:
    energy_mj = source.profile.energy_mj
    return None if energy_mj is None else round(energy_mj * 1e6) / 1e6


def _peak(source: Source) -> Reading:
    return None if source.profile.cycles is None else source.profile.peak_memory_bytes


def _guesses(source: Source) -> Reading:
    guessed = source.manifest.targets[source.target].guessed_kernels
    rows = [source.level.kernels[at] for at in guessed or ()]
    return _summed((row.layer, row.trips) for row in rows)


def _on_slower_engine(source: Source) -> Reading:
    slower = source.level.engines[1:]
    return source.by_layer(lambda row: row.engine in slower and row.work.kind != "dma")


TIMES = (LATENCY, CYCLES)
"""The figures that are a model's time, the better evidence first."""
FALLBACKS = ("on_host", "on_slower_engine")
_COUNTS = ("dispatches", "commands", *FALLBACKS)
_TIME = (*_COUNTS, *TIMES, "simulated_latency_ms")
_WORK = (*_TIME, "traffic_bytes", "gemm_flops", "other_flops")
_COMPILERS = (*_COUNTS, "transient_bytes")
_BUFFERS = ("traffic_bytes", "weight_bytes")

# fmt: off
ROWS = (
    Row("flops", "FLOPs", "FLOP", lambda s: s.kernels.flops, "coverage", column="FLOPs"),
    Row("uncosted", "uncosted kernels", "",
        lambda s: sum(row.trips for row in s.kernels.uncosted), "coverage"),
    Row("on_host", "fallbacks", "",
        lambda s: s.by_layer(lambda row: row.place == HOST), "coverage", "placement",
        tolerance="fallbacks", budget="fallbacks", kind=findings.FELL_BACK, column="on host"),
    Row("on_slower_engine", "kernels on a slower engine", "", _on_slower_engine, "coverage",
        "placement", applies=lambda s: len(s.level.engines) > 1, tolerance="fallbacks",
        budget="slower_engine", kind=findings.ENGINE, outvoted_by=("on_host",),
        column="on a slower engine"),
    Row("host_flops", "FLOPs on the host", "FLOP",
        lambda s: s.by_layer(lambda row: row.work.flops if row.place == HOST else 0),
        "coverage", "placement"),
    Row("coverage_percent", "NPU coverage", "%", _coverage, "coverage", "placement",
        tolerance="coverage", kind=findings.COVERAGE, higher_is_better=True,
        outvoted_by=("gemm_flops", "other_flops"), follows=("host_flops", "gemm_flops"),
        column="NPU FLOPs"),
    Row("dispatches", "dispatches", "", lambda s: _launches(s, commands=False),
        applies=_has_dispatches, tolerance="dispatches", budget="dispatches",
        kind=findings.DISPATCHES, by_entry=True, column="dispatches"),
    Row("commands", "copies and fills", "", lambda s: _launches(s, commands=True),
        applies=_has_dispatches, tolerance="ops", kind=findings.OP_COUNT),
    Row("transient_bytes", "transient memory", "B", lambda s: s.level.transient_bytes,
        applies=lambda s: s.level.transient_bytes is not None, tolerance="memory",
        budget="transient_bytes", kind=findings.MEMORY, follows=_BUFFERS, column="transient"),
    Row("live_bytes", "buffers that are live at the peak", "B", lambda s: s.level.live_bytes,
        applies=lambda s: s.level.is_dispatched),
    Row("weight_bytes", "weights in memory", "B",
        lambda s: _summed((path, own.resident_bytes) for path, own in s.level.layers.items()),
        tolerance="memory", budget="weight_bytes", kind=findings.WEIGHTS, column="weights"),
    Row("state_bytes", "state", "B", lambda s: s.level.state_bytes,
        tolerance="memory", kind=findings.MEMORY),
    Row("transfer_bytes", "data moved between devices", "B", _transfers,
        tolerance="memory", kind=findings.DEVICE, outvoted_by=("on_host",)),
    Row("result_bytes", "memory that each call allocates for results", "B",
        lambda s: _requested_bytes(s, "result"), applies=_is_scheduled, tolerance="memory",
        budget="result_bytes", kind=findings.RESULTS, follows=_BUFFERS, is_shared=True),
    Row("parameter_bytes", "parameters loaded in each call", "B",
        lambda s: _requested_bytes(s, "parameter"), applies=_is_scheduled, tolerance="memory",
        budget="parameter_bytes", kind=findings.PARAMETERS),
    Row("waits", "host waits", "", lambda s: _requests(s, "wait"), applies=_is_scheduled,
        tolerance="dispatches", budget="waits", kind=findings.WAITS, outvoted_by=("on_host",),
        told_with=("readbacks", "submissions")),
    Row("readbacks", "values that the host reads back in mid-call", "",
        lambda s: _requests(s, "readback"), applies=_is_scheduled),
    Row("submissions", "submissions to a device", "", lambda s: _requests(s, "submission"),
        applies=_is_scheduled, tolerance="dispatches", budget="submissions", kind=findings.WAITS,
        outvoted_by=("on_host",), is_detail=True),
    Row("executables", "distinct executables", "", _executables, applies=_has_executables,
        tolerance="dispatches", budget="executables", kind=findings.EXECUTABLES,
        outvoted_by=(*_COMPILERS, *TIMES, "gemm_flops", "other_flops"),
        follows=(*_COUNTS, *_BUFFERS), is_shared=True,
        stray=1),  # one block may have a constant, or an order of operands, of its own
    Row("serial_steps", "serial steps", "", _serial_steps, applies=_is_scheduled,
        tolerance="dispatches", budget="serial_steps", kind=findings.CONCURRENCY,
        outvoted_by=(*_COMPILERS, *TIMES),
        noise=0.1),  # the order of independent ops moves it
    Row("traffic_bytes", "traffic", "B", _traffic,
        tolerance="memory", kind=findings.DATAFLOW, outvoted_by=_TIME, is_detail=True),
    Row("off_chip_bytes", "traffic to the slowest memory", "B",
        lambda s: _traffic_in(s, slice(-1, None)), applies=lambda s: bool(s.level.memories),
        tolerance="memory", budget="off_chip_bytes", kind=findings.MEMORY_TRAFFIC,
        outvoted_by=("on_host",)),
    Row("mid_memory_bytes", "traffic to the memories between the fastest and the slowest", "B",
        lambda s: _traffic_in(s, slice(1, -1)), applies=lambda s: len(s.level.memories) > 2,
        tolerance="memory", kind=findings.MEMORY_TRAFFIC,
        outvoted_by=("on_host", "off_chip_bytes"), is_detail=True),
    Row("gemm_flops", "GEMM FLOPs", "FLOP", lambda s: s.by_layer(lambda row: row.work.gemm_flops),
        tolerance="flops", kind=findings.FLOPS, by_entry=True, is_detail=True),
    Row("other_flops", "other FLOPs", "FLOP",
        lambda s: s.by_layer(lambda row: row.work.other_flops), tolerance="flops",
        kind=findings.FLOPS, outvoted_by=(*_TIME, "traffic_bytes"), is_detail=True),
    Row("load_time_gemm_flops", "GEMM FLOPs at load time", "FLOP",
        lambda s: s.level.load_time_gemm_flops, tolerance="flops", kind=findings.FLOPS,
        outvoted_by=_WORK, follows=_BUFFERS, is_detail=True),
    Row("load_time_dispatches", "dispatches at load time", "",
        lambda s: s.level.load_time_dispatches, applies=_has_dispatches, tolerance="dispatches",
        kind=findings.DISPATCHES, outvoted_by=_WORK, follows=_BUFFERS, is_detail=True),
    Row("partitions", "NPU partitions", "",
        lambda s: s.manifest.targets[s.target].coverage.partitions, "profile", "placement",
        tolerance="partitions", budget="partitions", kind=findings.PARTITIONS,
        outvoted_by=("on_host",), follows=("on_host",), is_detail=True),
    Row("simulated_peak_memory_bytes", "simulated peak memory", "B", _peak, "profile", "simulation",
        tolerance="memory", budget="memory_bytes", kind=findings.MEMORY,
        outvoted_by=_COMPILERS, follows=_BUFFERS,
        noise=0.1,  # the order of independent ops moves it
        column="simulated peak", is_detail=True),
    Row("simulated_latency_ms", "simulated latency", "ms", _latency, "profile", "simulation",
        tolerance="latency", budget="latency_ms", kind=findings.LATENCY, outvoted_by=_COUNTS,
        by_entry=True, column="simulated latency"),
    Row("simulated_energy_mj", "simulated energy", "mJ", _energy, "profile", "simulation",
        tolerance="energy", budget="energy_mj", kind=findings.ENERGY, outvoted_by=_TIME,
        follows=("simulated_latency_ms",), is_detail=True),
    # A guess that is lower than the team's own figure was is no speed-up.
    Row("guessed_kernels", "kernels that the target's own costs lack", "", _guesses, "profile",
        "simulation", applies=lambda s: s.manifest.targets[s.target].guessed_kernels is not None,
        tolerance="ops", kind=findings.GUESSED, is_detail=True),
)
# fmt: on
BY_NAME = {row.name: row for row in ROWS}
REPORTED = {
    CYCLES: "NPU cycles",
    BUSY_CYCLES: "cycles of all engines",
    DMA_BYTES: "DMA traffic",
    SRAM_BYTES: "peak SRAM",
}
"""The words for the figures that compilers commonly report."""


def reported_row(name: str, figure: ReportedFigure) -> Row:
    """Return the row of a figure of the compiler or the team."""
    row = Row(
        name,
        name if figure.is_own else f"reported {REPORTED.get(name, name.replace('_', ' '))}",
        figure.unit,
        lambda source: figure.layers or figure.value,
        evidence="own" if figure.is_own else "compiler",
        tolerance="latency" if name in TIMES else "",
        budget=limit_key(name),
        kind=findings.FIGURE,
        higher_is_better=figure.higher_is_better,
    )
    if name == CYCLES:  # work that leaves the host takes cycles, and the host's time was in none
        row = replace(row, outvoted_by=FALLBACKS, follows=(BUSY_CYCLES,))
    elif name == DMA_BYTES and not figure.is_own:
        row = replace(row, outvoted_by=(*FALLBACKS, *TIMES))
    if figure.unit == "B" and not figure.is_own:
        row = replace(row, tolerance="memory")
    return replace(row, tolerance=None) if figure.explains else row


def limit_key(name: str) -> str:
    """Return the key of a reported figure's own tolerance and budget in a policy."""
    return f"figures.{name}"


def sources_of(manifest: Manifest, target: str, check: str) -> list[Source]:
    """Return where the figures of a check may be read, the last level first."""
    if check == "layers":
        return [Source(manifest, name) for name in reversed(manifest.levels)]
    return [Source(manifest, manifest.targets[target].level, target)]


def source_for(row: Row, sources: Iterable[Source]) -> Source | None:
    return next((source for source in sources if row.applies(source)), None)


def total_of(reading: Reading) -> Number | None:
    if not isinstance(reading, Mapping):
        return reading
    return rounded(sum(reading.values()))


def rounded(number: Number) -> Number:
    """Return a number without the digits that only the order of a sum decides."""
    return number if isinstance(number, int) else float(f"{number:.12g}")
