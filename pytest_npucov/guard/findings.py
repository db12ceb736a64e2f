"""What a comparison found. Plain data, so that it travels in a test report and into JSON."""

from typing import Literal, TypedDict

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


class KernelChange(TypedDict):
    kernel: str
    count: int
    """Negative for kernels that went."""
    load_time: bool
    host_reason: str | None
    uncosted_reason: str | None
    parts: list[str]
    """For a composite that came, the kinds that it is made of."""


class Finding(TypedDict):
    """One cause, told once: where it first shows, and what it costs."""

    kind: str
    also: list[str]
    """Further kinds that describe the same cause."""
    level: str
    later_levels: list[str]
    """Where the same layers differ too."""
    layers: list[str]
    """Folded, as in `layers.{0..11}.mlp`."""
    kernels: list[KernelChange]
    fallbacks: list[KernelChange]
    """What is newly on the host because of it, if that shows only at a later level."""
    flops: int
    simulated_ms: float | None
    """How much longer these layers take; null if it is not known."""
    file: str | None
    line: int | None


class Figure(TypedDict):
    """A number that differs. Null stands for unknown."""

    kind: str
    check: str
    target: str
    level: str
    quantity: str
    subject: str
    old: float | None
    new: float | None
    status: Status


class Diagnosis(TypedDict):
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
