"""The files of format 1, as they were written. Its census and traces are still today's."""

from msgspec import Struct, field

from pytest_npucov.graph.paths import unfold_path
from pytest_npucov.guard.baselines.records import Baseline, HostTotal


class KernelTotal(Struct):
    """All the kernels of one name at one level."""

    count: int
    flops: int | None
    op: str
    traits: dict[str, str] = {}
    """Those that most of them have. The layers list the others as variants."""


class LevelKernels(Struct):
    totals: dict[str, int]
    per_call: dict[str, KernelTotal]
    load_time: dict[str, KernelTotal]
    devices: dict[str, int] = {}


class KernelsFile(Baseline):
    check = "kernels"
    levels: dict[str, LevelKernels]
    order: list[str] = field(default_factory=list)


class TraitVariant(Struct):
    kernel: str
    count: int
    traits: dict[str, str]
    load_time: bool = False


class DispatchTotal(Struct):
    count: int
    read: int | None
    written: int | None


class LayerGroup(Struct):
    """Layers that each hold all of this."""

    layers: list[str]
    per_call: dict[str, int] = {}
    load_time: dict[str, int] = {}
    variants: list[TraitVariant] = []
    totals: dict[str, int] = {}
    weights: list[str] = []
    """Each as `NAME DTYPE ELEMENTS`."""
    devices: dict[str, int] = {}
    dispatches: dict[str, DispatchTotal] = {}
    """By the names of their kernels. Those of a command end in `(command)`."""

    @property
    def unfolded(self) -> list[str]:
        return [layer for path in self.layers for layer in unfold_path(path)]


class LayersFile(Baseline):
    check = "layers"
    levels: dict[str, list[LayerGroup]]


class HostShare(Struct):
    count: int
    flops: int


class CoverageFile(Baseline):
    check = "coverage"
    target: str
    level: str
    npu_flops: int
    total_flops: int
    on_host: dict[str, HostTotal]
    on_host_by_layer: dict[str, HostShare] = field(default_factory=dict)
    basis: str = "rules"


class ProfileFile(Baseline):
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
    simulated_cycles_by_entry: dict[str, int] = field(default_factory=dict)


TYPES: dict[str, type[Baseline]] = {
    kind.check: kind for kind in (KernelsFile, LayersFile, CoverageFile, ProfileFile)
}


def folded_paths(file: Baseline) -> list[str]:
    if isinstance(file, LayersFile):
        return [path for level in file.levels.values() for group in level for path in group.layers]
    if isinstance(file, CoverageFile):
        return list(file.on_host_by_layer)
    return list(file.simulated_cycles_by_layer) if isinstance(file, ProfileFile) else []
