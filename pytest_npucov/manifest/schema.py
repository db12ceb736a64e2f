"""The manifest: all that is known of a model, as JSON. Keys are only ever added."""

from msgspec import Struct, field

from pytest_npucov.graph.exports import WrittenLevel
from pytest_npucov.graph.kernel import RequestKind
from pytest_npucov.graph.reported import ReportedFigure
from pytest_npucov.graph.stored.folding import FoldedGraph
from pytest_npucov.layers.lowering import Lowering
from pytest_npucov.layers.summary import LevelSummary
from pytest_npucov.manifest.targets import CoverageData, ProfileData, TargetData
from pytest_npucov.traces.estimated.records import Estimates
from pytest_npucov.traces.stored import MeasuredData


class WorkData(Struct, omit_defaults=True):
    """What one execution of a kernel does. The figures are null when they are unknown."""

    name: str
    """Kind, dtypes and shape: how baselines and findings tell kernels apart."""
    kind: str
    group: str
    dtype: str
    accumulator: str | None
    shape: str
    inputs: list[str]
    outputs: list[str]
    gemm_flops: int | None
    other_flops: int | None
    bytes: int | None
    traits: dict[str, str] = field(default_factory=dict)
    """What else a back end matches on, such as `layout` or `mask`."""
    is_free: bool = False
    """It only says where data lies. It costs nothing, and is not guarded."""
    bytes_by_memory: dict[str, int] = field(default_factory=dict)
    """What it reads and writes in each of the level's `memories`."""

    @property
    def flops(self) -> int | None:
        return None if self.gemm_flops is None else self.gemm_flops + (self.other_flops or 0)


class PartData(Struct):
    work: int
    """An index into the level's `works`."""
    op: str
    line: int
    trips: int
    """Executions for one call of the entry point, or at load time."""


class KernelData(PartData, omit_defaults=True):
    layer: str
    """A key of the level's `layers`."""
    load_time: bool
    """It runs once when the model is loaded, and is in no figure for one call."""
    parts: list[PartData] = field(default_factory=list)
    """The ops that a composite stands for."""
    device: str = ""
    """The device that the compiler chose, where the dump names one."""
    dispatch: int | None = None
    """An index into the level's `all_dispatches`. A composite has that of its main part."""
    entry: str = ""
    """The entry point that runs it, if the model has several."""
    node: str = ""
    """Its name within its layer in the level's `graph`, such as `add~2`."""
    engine: str = ""
    """The one of the level's `engines` that runs it; empty on the host, or if none is known."""


class DispatchData(Struct):
    """One launch on a device, as the compiler formed it."""

    line: int
    layer: str
    device: str
    trips: int
    load_time: bool
    is_command: bool
    """It is a copy or a fill that the runtime does, and is not counted as a dispatch."""
    kernels: list[int]
    """Indices into the level's `kernels`, with the one that does most of its work first."""
    read_bytes: int | None
    written_bytes: int | None
    """What crosses its boundary in one trip; null if one of its kernels is uncosted."""
    entry: str = ""
    executable: str = ""
    export: str = ""
    """The names of its code. They are empty before the compiler has outlined it."""
    step: int | None = None
    """Those with the same number may run at once. It is null before they are scheduled."""


class RequestData(Struct):
    """Something that a call asks of the runtime, besides a dispatch or a command."""

    kind: RequestKind
    line: int
    layer: str
    """That of its buffer, or else of the last launch before it."""
    bytes: int | None
    """What a `parameter` loads or a `result` allocates in one trip; null if it is unknown."""
    trips: int
    entry: str = ""


class TransferData(Struct):
    """A buffer that the compiler moves from one device to another."""

    line: int
    source: str
    destination: str
    bytes: int | None
    trips: int
    load_time: bool
    layer: str = ""
    """That of the kernel which wrote the buffer, or else of the first that reads it."""


class WeightData(Struct):
    """A weight, as it is stored, whose values reach a call."""

    name: str
    """Empty for a constant that the dump does not name."""
    layer: str
    dtype: str
    elements: int | None


class UncostedData(Struct):
    """An op whose cost is unknown, and which no total includes."""

    op: str
    line: int
    layer: str
    load_time: bool
    reason: str


class KindData(Struct):
    """All per-call kernels of one kind."""

    kind: str
    count: int
    uncosted: int
    flops: int
    percent: float | None
    cumulative_percent: float | None
    shapes: dict[str, int]
    """Executions by dtypes and shape, the most FLOPs first."""


class EntryData(Struct):
    gemm_flops: int
    other_flops: int
    dispatches: int | None


class LevelData(LevelSummary):
    """Totals are for one call of each entry point, and leave out what is in `uncosted`."""

    file: str
    op_counts: dict[str, int]
    wrapped_counts: dict[str, int]
    bookkeeping_ops: list[str]
    gemm_flops: int
    other_flops: int
    load_time_gemm_flops: int
    dispatches: int | None
    """Null at a level that has no dispatches yet."""
    load_time_dispatches: int | None
    entries: dict[str, EntryData]
    uncosted: list[UncostedData]
    kinds: list[KindData]
    works: list[WorkData]
    kernels: list[KernelData]
    fallback_reasons: dict[str, list[str | None]]
    """By target, for each of `kernels`: why it is on the host, or null on the NPU."""
    is_dispatched: bool = False
    """The compiler has put all the work into dispatches, so the fusion here is its own."""
    transient_bytes: int | None = None
    """The sum of the compiler's transient allocations in one call; null before there are any."""
    state_bytes: int | None = 0
    """The size of the mutable globals, such as a KV cache; null if one of them is dynamic."""
    all_dispatches: list[DispatchData] = field(default_factory=list)
    transfers: list[TransferData] = field(default_factory=list)
    weights: list[WeightData] = field(default_factory=list)
    idle_npu_ops: list[str] = field(default_factory=list)
    """The ops of the NPU's dialect that make no kernel, such as waits."""
    idle_attributes: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    """For each such op and each of its attributes, how many have each value."""
    attribute_owners: str = ""
    """A hash of which kernel, argument or result has which of those values."""
    has_known_work: bool = True
    """One trip of some kernel of a call has a known cost, even if its trips are unknown."""
    devices: list[str] = field(default_factory=list)
    """The devices that the dump declares or uses, whether or not a kernel runs on them."""
    memories: list[str] = field(default_factory=list)
    """The fastest first, if the compiler has said where tensors lie."""
    attribute_names: dict[str, list[str]] = field(default_factory=dict)
    """The attributes of each op for which a description has `layer` or `noise`."""
    live_bytes: dict[str, int] = field(default_factory=dict)
    """By layer, the results of dispatches that are live when their sum is largest."""
    graph: FoldedGraph | None = None
    """The kernels with their edges, as the baselines store them. Format 1 has none."""
    requests: list[RequestData] | None = None
    """In program order; null at a level that is not yet scheduled."""
    engines: list[str] = field(default_factory=list)
    """The NPU's, the fastest first. It is empty unless the compiler chooses among them."""


class Manifest(Struct):
    """All that pytest-npucov knows of one model. Later releases may add keys."""

    format: int
    """The version of this layout."""
    analysis: int
    """Raised whenever the same dump would give other kernels, layers or placement."""
    npucov: str
    """The release that wrote it."""
    model: str
    notes: list[str]
    levels: dict[str, LevelData]
    """In the order of lowering."""
    lowering: Lowering
    targets: dict[str, TargetData]
    coverage: CoverageData
    """The first target's."""
    profile: ProfileData
    """The first target's."""
    measured: dict[str, MeasuredData]
    """The profilers' traces that the config names."""
    estimates: dict[str, Estimates] = {}
    """Its traces that are a compiler's own account, such as Vela's."""
    figures: dict[str, int | float | None] = {}
    """Each figure of the model from the best evidence, on the first target. Null is unknown."""
    reported: dict[str, ReportedFigure] = {}
    """Those of the figures that the compiler gives, or the team's own files."""
    written_levels: dict[str, WrittenLevel] = {}
    """The guarded levels that are compared as written and not costed. They follow `levels`."""

    @property
    def guarded_levels(self) -> list[str]:
        """Return all levels in order. With nothing earlier, a written level is walked as well."""
        walked = [name for name in self.levels if name not in self.written_levels]
        return [*walked, *self.written_levels]
