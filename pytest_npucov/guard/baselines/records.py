"""Baselines: the part of a manifest that is guarded, one small document for each check.

They hold no path, line number, value name or measured time, so only a change that means something
changes them. A field with a default is left out of a file while it has that value.
"""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple, TypeVar

from msgspec import Struct, field

from pytest_npucov.manifest.levels import in_order
from pytest_npucov.traces.vela import LayerEstimate

MODEL_CHECKS = ("census", "kernels", "layers")
TARGET_CHECKS = ("coverage", "profile")
CHECKS = (*MODEL_CHECKS, *TARGET_CHECKS, "measured")
MEMBERS_APART = " + "
"""What stands between the names of a dispatch's kernels."""
UNNAMED_DEVICE = "__device_0"
"""What IREE calls a device that was given no name."""
COMMAND = " (command)"
"""What follows those of a command, which may have the same kernels as a dispatch."""


class Key(NamedTuple):
    """Which of a model's baselines is meant."""

    check: str
    target: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, self))

    @classmethod
    def parse(cls, stem: str) -> "Key":
        check, _, target = stem.partition(".")
        return cls(check, target)


class Baseline(Struct, omit_defaults=True):
    """What every baseline file has."""

    check: ClassVar[str]
    format: int
    analysis: int
    checks: list[str]
    """Those that existed when it was written; a missing baseline of a newer one is no failure."""


class CensusBaseline(Baseline):
    check = "census"
    levels: dict[str, dict[str, int]]
    bookkeeping: dict[str, dict[str, int]] | None = None
    order: list[str] = field(default_factory=list)
    """The levels in the order of lowering, which sorted JSON does not keep."""
    npu_ops: list[str] = field(default_factory=list)
    """Those of the ops that are in the NPU's dialect and make no kernel, such as waits."""
    idle_attributes: dict[str, dict[str, dict[str, dict[str, int]]]] = field(default_factory=dict)
    """For each level, each of those ops and each of its attributes, how many have each value."""


class KernelTotal(Struct, omit_defaults=True):
    """All the kernels of one name at one level."""

    count: int
    flops: int | None
    op: str
    """The ops that they were written as, joined by spaces."""
    traits: dict[str, str] = field(default_factory=dict)
    """Those that most of them have. The layers baseline lists the others as variants."""


class LevelKernels(Struct, omit_defaults=True):
    totals: dict[str, int]
    per_call: dict[str, KernelTotal]
    load_time: dict[str, KernelTotal]
    uncosted: dict[str, int]
    devices: dict[str, int] = field(default_factory=dict)
    """The executions in a call on each device that the dump names."""


class KernelsBaseline(Baseline):
    check = "kernels"
    levels: dict[str, LevelKernels]
    order: list[str] = field(default_factory=list)


class TraitVariant(Struct, omit_defaults=True):
    """Kernels of a layer whose traits are not those of most kernels of their name."""

    kernel: str
    count: int
    traits: dict[str, str]
    load_time: bool = False


class DispatchTotal(Struct, omit_defaults=True):
    """A layer's dispatches that run the same kernels. The bytes are of all of them together."""

    count: int
    read: int | None
    written: int | None


class LayerGroup(Struct, omit_defaults=True):
    """Layers that each hold all of this."""

    layers: list[str]
    per_call: dict[str, int] = field(default_factory=dict)
    load_time: dict[str, int] = field(default_factory=dict)
    variants: list[TraitVariant] = field(default_factory=list)
    totals: dict[str, int] = field(default_factory=dict)
    """The layer's share of the level's `gemm_flops`, `other_flops` and `weight_bytes`."""
    weights: list[str] = field(default_factory=list)
    """Each that a call reads, as `NAME DTYPE ELEMENTS`, with `-` for a weight without a name."""
    devices: dict[str, int] = field(default_factory=dict)
    """This is only given at a level with several devices."""
    dispatches: dict[str, DispatchTotal] = field(default_factory=dict)
    """By the names of their kernels, of which the first is the one that others are fused into."""


class LayersBaseline(Baseline):
    check = "layers"
    levels: dict[str, list[LayerGroup]]
    order: list[str] = field(default_factory=list)


class HostTotal(Struct):
    count: int
    reason: str


class HostShare(Struct):
    count: int
    flops: int


class CoverageBaseline(Baseline):
    check = "coverage"
    target: str
    level: str
    npu_flops: int
    total_flops: int
    on_host: dict[str, HostTotal]
    on_host_by_layer: dict[str, HostShare] = field(default_factory=dict)
    basis: str = "rules"
    """What decided the placement: the compiler's `devices`, its `lowered` ops or the `rules`."""


class ProfileBaseline(Baseline):
    check = "profile"
    target: str
    cost_model: int
    level: str
    simulated_mhz: float
    simulated_cycles: int | None
    simulated_energy_nj: int | None
    simulated_peak_memory_bytes: int | None
    partitions: int
    simulated_cycles_by_layer: dict[str, int]
    simulated_cycles_by_entry: dict[str, int] = {}


class TraceBaseline(Struct, omit_defaults=True):
    placement: dict[str, dict[str, int]]
    latency_ms: float | None = None
    """This is only stored when a tolerance guards it."""
    estimates: dict[str, LayerEstimate] = {}
    """By layer, for a compiler's own account of the model."""


class MeasuredBaseline(Baseline):
    check = "measured"
    traces: dict[str, TraceBaseline]


TYPES = {kind.check: kind for kind in Baseline.__subclasses__()}
ByLevel = CensusBaseline | KernelsBaseline | LayersBaseline
OnTarget = CoverageBaseline | ProfileBaseline
B = TypeVar("B", bound=Baseline)


class Baselines(dict[Key, Baseline]):
    """Some or all of one model's baselines."""

    def of(self, kind: type[B], target: str = "") -> B | None:
        found = self.get(Key(kind.check, target))
        return found if isinstance(found, kind) else None

    @property
    def levels(self) -> list[str]:
        """Return the levels that any of them holds, in the order of lowering."""
        held = [baseline for baseline in self.values() if isinstance(baseline, ByLevel)]
        names = {level for baseline in held for level in baseline.levels}
        listed = [level for baseline in held for level in baseline.order if level in names]
        return list(dict.fromkeys([*listed, *in_order(names)]))

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(key.target for key in self if key.target))


def keys_for(targets: Iterable[str], has_traces: bool) -> list[Key]:
    """Return the baselines that a model has, in the order in which they are checked."""
    return [
        *map(Key, MODEL_CHECKS),
        *(Key(check, target) for target in targets for check in TARGET_CHECKS),
        *([Key("measured")] if has_traces else []),
    ]
