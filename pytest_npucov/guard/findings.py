"""What a comparison found. Plain data, so that it travels in a test report and into JSON."""

from typing import Literal

from msgspec import Struct, field

FELL_BACK = "fell back to the host"
COVERAGE = "coverage"
OP_COUNT = "op count"
DTYPE = "dtype"
SHAPE = "shape"
FUSION_LOST = "fusion lost"
FUSION_GAINED = "fusion gained"
TO_CALL_TIME = "moved to call time"
TO_LOAD_TIME = "moved to load time"
FLOPS = "FLOPs"
LATENCY = "latency"
ENERGY = "energy"
MEMORY = "memory"
PARTITIONS = "partitions"
DISPATCHES = "dispatches"
UNCOSTED = "newly uncosted"
LEVEL_ADDED = "level added"
LEVEL_REMOVED = "level removed"
LAYER_ADDED = "layer added"
LAYER_REMOVED = "layer removed"
MEASURED = "measured"
FUSION_MOVED = "fusion changed"
DEVICE = "device"
WEIGHTS = "weights"
WEIGHT_GONE = "weight gone"
OPERAND_GONE = "operand gone"
NPU_OP = "NPU op count"
ATTRIBUTE = "attribute"
UNCOSTED_GONE = "uncosted work gone"
DATAFLOW = "dataflow"
ARITHMETIC_GONE = "arithmetic gone"
SIGNATURE = "signature"
TRIPS = "trip count"
AXIS = "axis"
SPELLING = "spelling"
GUESSED = "cost guessed"
EXECUTABLES = "executable count"
WAITS = "host waits"
CONCURRENCY = "concurrency"
PARAMETERS = "weight loading at call time"
RESULTS = "result memory"
GENERATED = "code generation"
MEMORY_MOVED = "moved to another memory"
MEMORY_TRAFFIC = "memory traffic"
ENGINE = "engine"
SLOWER_ENGINE = "fell back to a slower engine"
FIGURE = "figure"
FUSIONS = (FUSION_LOST, FUSION_GAINED, FUSION_MOVED)
LOSSES = (ARITHMETIC_GONE, OPERAND_GONE, WEIGHT_GONE, SIGNATURE, LAYER_REMOVED)

TIMED = (ATTRIBUTE, GENERATED, UNCOSTED, UNCOSTED_GONE, "layout", "encoding", "rank", "composite")
"""The unpriced changes that a model's time can price. Others, such as a mask, change its result."""

LEVEL, VETO = "level", "veto"
"""The quantities of the figures that no tolerance covers."""

TRAIT_KINDS = {
    **{trait: trait for trait in ("layout", "dilation", "padding", "mask", "rank", "composite")},
    **dict.fromkeys(("quantisation", "group", "weights"), "quantisation"),
    **dict.fromkeys(("input", "result"), "encoding"),
    **dict.fromkeys(("variant", "mode"), "variant"),
    "causal": "causality",
    "attribute": ATTRIBUTE,
}
"""The kind of finding for a change of a trait, by the first word of the trait's name."""

Status = Literal["failed", "tolerated", "improved", "ignored", "noted"]
"""A figure that is `noted` decides nothing, as those of a made-up target do."""
Direction = Literal["worse", "better", ""]


class KernelChange(Struct):
    kernel: str
    count: int = 0
    """Negative for kernels that went."""
    load_time: bool = False
    host_reason: str | None = None
    uncosted_reason: str | None = None
    parts: list[str] = field(default_factory=list)
    """For a composite that came, the kinds that it is made of."""
    target: str = ""
    """The target that `host_reason` is of, if the model has several."""
    kind: str = ""
    dtypes: str = ""
    """These two are parts of the name, and empty where only the name is known."""


class Finding(Struct):
    """One cause, told once: where it first shows, and what it costs."""

    kind: str
    level: str
    also: list[str] = field(default_factory=list)
    """Further kinds that describe the same cause."""
    later_levels: list[str] = field(default_factory=list)
    """Where the same layers differ too."""
    layers: list[str] = field(default_factory=list)
    """Folded, as in `layers.{0..11}.mlp`."""
    kernels: list[KernelChange] = field(default_factory=list)
    fallbacks: list[KernelChange] = field(default_factory=list)
    """What is newly on the host because of it, if that shows only at a later level."""
    flops: int = 0
    simulated_ms: float | None = None
    """How much longer these layers take; null if it is not known."""
    file: str | None = None
    line: int | None = None
    details: list[str] = field(default_factory=list)
    """What the kernels do not show, such as `add f32 24x64 left the dispatch of ...`."""
    dispatches: int = 0
    traffic_bytes: int = 0
    """How many more dispatches these layers have, and how much more crosses their boundaries."""
    simulated_ms_by_target: dict[str, float] = field(default_factory=dict)
    """This is only given if the model has several targets."""
    direction: Direction = ""
    """It is empty if nothing tells, or if the costs disagree. It has no part in the verdict."""
    kernel_lines: dict[str, list[int]] = field(default_factory=dict)
    """Where its kernels are in `file`, by layer. The first layer is the one to look at."""
    neighbours: list[str] = field(default_factory=list)
    """The other layers that a reproducer of the first needs, such as those it is fused with."""
    dispatch_names: list[str] = field(default_factory=list)
    ir: list[str] = field(default_factory=list)
    """The compiler's names for its dispatches, and a few numbered lines of `file`. Only a failure
    whose dumps are at hand has these two."""


class PlacedKernel(Struct, omit_defaults=True):
    """Like kernels of one layer, with how they are launched and where they run."""

    kernel: str
    count: int = 0
    dispatches: int = 0
    """The number of dispatches of which each is the main kernel."""
    is_command: bool = False
    fused_with: list[str] = field(default_factory=list)
    """The kinds of the other kernels in those dispatches."""
    fused_into: list[str] = field(default_factory=list)
    """The main kernel of each other dispatch that it is in."""
    device: str = ""
    on_host: dict[str, bool] = field(default_factory=dict)
    """By target, where that is known."""
    engine: str = ""


class LayerChange(Struct):
    """A layer that changed, with the executions of its kernels by name on both sides."""

    layer: str
    level: str
    old: dict[str, int]
    new: dict[str, int]
    dispatches: int
    simulated_ms: float | None
    """How many more dispatches it has, and how much longer it takes."""
    simulated_ms_by_target: dict[str, float] = field(default_factory=dict)
    """This is only given if the model has several targets."""
    old_kernels: list[PlacedKernel] = field(default_factory=list)
    new_kernels: list[PlacedKernel] = field(default_factory=list)


class Figure(Struct):
    """A number that differs. Null stands for unknown."""

    kind: str
    check: str
    target: str
    level: str
    quantity: str
    subject: str
    old: int | float | None
    new: int | float | None
    status: Status
    is_detail: bool = False
    """It is a count of edits, or a figure that a headline leaves out."""
    unit: str = ""
    name: str = ""
    """Its row in the table of figures, if it has one."""
    entry: str = ""
    """The entry point that it is of, unless it is of all."""


class Diagnosis(Struct):
    failed: bool
    first_level: str | None
    """The first at which anything fails; null without drift."""
    unchanged_levels: list[str]
    """Those before it."""
    layers: list[str]
    """Unfolded, the most changed first."""
    findings: list[Finding]
    """The largest impact first."""
    figures: list[Figure]
    notes: list[str]
    """Causes that are not the compiler's, and what a reader should know."""
    is_respelling: bool = False
    """The ops or an earlier level differ, but no figure does and nothing is lost."""
    levels: list[str] = field(default_factory=list)
    """All that were compared, in the order of lowering."""
    layer_changes: list[LayerChange] = field(default_factory=list)
    is_improvement: bool = False
    """It fails only because the policy allows no improvements or respellings."""
    extract_command: str = ""
    """The shell command that cuts out a reproducer of the main cause, if there can be one."""
