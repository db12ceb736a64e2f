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

Status = Literal["failed", "tolerated", "improved", "ignored"]


class KernelChange(Struct):
    kernel: str
    count: int = 0
    """Negative for kernels that went."""
    load_time: bool = False
    host_reason: str | None = None
    uncosted_reason: str | None = None
    parts: list[str] = field(default_factory=list)
    """For a composite that came, the kinds that it is made of."""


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
