"""The hardware figures of a target, and how a target file spells them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

from pytest_npucov.graph.kinds import GROUPS
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.target.dtypes import STEPS, check_dtype
from pytest_npucov.support.errors import suggest
from pytest_npucov.support.tables import Table

BLOCK = "block"
DATAFLOWS = ("ws", "os", "is", BLOCK)
_PATCH_AXES = ("height", "width")
DYNAMIC = "dynamic"
"""The variant of a GEMM without a constant operand, in a table by kind."""
OTHER = "other"
"""The key that stands for every dtype, group or step without a figure of its own."""

Setting = int | float | bool | str | tuple[str, ...]
KeyPath = tuple[str, ...]


class HardwareFigure(NamedTuple):
    """A resolved hardware figure, and where it came from."""

    path: KeyPath
    value: Setting
    origin: str

    @property
    def key(self) -> str:
        return ".".join(self.path)

    @property
    def is_assumed(self) -> bool:
        return self.origin.startswith("assumed")


@dataclass(frozen=True)
class Matrix:
    """`count` identical arrays: systolic ones, or MAC arrays that work in blocks."""

    count: int
    rows: int
    cols: int
    dataflow: str
    rate: Mapping[str, float]
    """Multiply-accumulates for each cell and cycle, by input dtype."""
    max_tile: Mapping[str, int] = field(default_factory=dict)
    positions: Mapping[str, int] = field(default_factory=dict)
    """The `height` and `width` of the patch of results that a block array works on at once."""
    step_cycles: int = 1
    """For how many cycles a block array stays on the same sums before it can move on."""
    depthwise_rows: int | None = None
    """How many rows work on a depthwise convolution, whose channels then lie along the columns."""
    accumulators: int | None = None
    """How many sums it holds, which limits the blocks of a pass."""
    matvec_macs_per_cycle: float | None = None
    peak_macs_per_cycle: float | None = None

    @property
    def patch(self) -> tuple[int, int]:
        is_block = self.dataflow == BLOCK
        height, width = (self.positions.get(axis, 1) if is_block else 1 for axis in _PATCH_AXES)
        return height, width

    @property
    def macs_per_cycle(self) -> Fraction:
        """Return the peak of all arrays together, for a dtype whose rate is 1."""
        cells = self.count * self.rows * self.cols * self.patch[0] * self.patch[1]
        return exact(min(self.peak_macs_per_cycle or cells, cells))


@dataclass(frozen=True)
class Vector:
    """The unit that does all scalar work besides GEMMs."""

    lanes: int
    lane_bits: int
    fuse: bool
    cycles: Mapping[str, float]
    """For one step on all lanes, by the step's name or class."""
    per_element: Mapping[str, float] = field(default_factory=dict)
    """The cycles for each element of a kind of kernel, in place of those of its steps."""


@dataclass(frozen=True)
class OutputStage:
    """What results pass through on their way out. It works while the next are computed."""

    steps: tuple[str, ...] = ()
    elements_per_cycle: float | None = None


@dataclass(frozen=True)
class Passes:
    """The limits of an NPU that works through images in blocks. Its compiler works around them."""

    buffer_bytes: int | None = None
    """What holds a block's sums and the pixels that they are made from."""
    max_block: Mapping[str, int] = field(default_factory=dict)
    max_dilation: int | None = None
    max_stride: int | None = None
    max_window: int | None = None
    brick_channels: int | None = None
    pool_cycles: float = 1
    """For one tap of one patch and one block of channels."""
    column_cycles: int = 0
    """For each column of a product that `vector.per_element` has a figure for."""


@dataclass(frozen=True)
class Weights:
    """How weights reach the NPU."""

    memory: str = "dram"
    """With `own`, they have a memory of their own, with this rate and latency."""
    bytes_per_cycle: float | None = None
    latency_cycles: int = 0
    burst_bytes: int | None = None
    compression: float = 1
    """The stored size as a share of the plain one."""
    gap_bits: float = 0
    """What a stored weight grows by each time that zeros between the weights double their span."""
    dequantise_on_load: bool = False


@dataclass(frozen=True)
class Memory:
    """The scratchpad and the DRAM behind it. Exactly one of the DRAM rates is set."""

    on_chip_bytes: int
    on_chip_bytes_per_cycle: float
    dram_bytes: int
    dram_bytes_per_cycle: float | None = None
    dram_gb_per_s: float | None = None
    dram_burst_bytes: int | None = None
    on_chip_burst_bytes: int | None = None
    on_chip_latency_cycles: int = 0
    keep_activations: str = "none"
    views: tuple[str, ...] = ()
    """The kinds that the NPU does by addressing alone, without moving data."""


@dataclass(frozen=True)
class Dma:
    """The engine between DRAM and the scratchpad."""

    setup_cycles: int
    overlap: bool
    prefetch: bool = False


@dataclass(frozen=True)
class Host:
    """The CPU that runs whatever the NPU does not."""

    overhead_us: float
    gb_per_s: float
    gemm_gflops: Mapping[str, float]
    """By input dtype."""
    elements_per_ns: Mapping[str, float]
    """By group."""
    watts: float


@dataclass(frozen=True)
class Link:
    """The path between the host's memory and the NPU's."""

    latency_us: float
    gb_per_s: float


@dataclass(frozen=True)
class PowerState:
    """A clock and what the NPU draws at it while it works."""

    name: str
    mhz: float
    watts: float
    dram_gb_per_s: float | None = None


def exact(number: float) -> Fraction:
    """Return the number as the decimal that was written, so that 0.1 is exactly a tenth."""
    return Fraction(str(number))


def by_name(figures: Mapping[str, float], name: str) -> float:
    """Return the figure for a dtype or group, or else the one for `other`."""
    return figures.get(name) or figures[OTHER]


def has_slopes(work: Work) -> bool:
    """Return whether a work is an activation with a tensor of slopes, which no table can do."""
    if work.kind != "activation" or work.traits.variant:
        return False
    return any(tensor.elements != 1 for tensor in work.inputs[1:])


def label_in(figures: Mapping[str, float], work: Work, *, dynamic: bool = False) -> str | None:
    """Return the key that a work has in a table by kind: `pool:max` if it is there, or `pool`."""
    details = [work.traits.mode, work.traits.variant, work.detail]
    if dynamic:
        details.insert(0, DYNAMIC)
    if has_slopes(work):
        details.insert(0, "prelu")
    labels = (*(f"{work.kind}:{detail}" for detail in details if detail), work.kind)
    return next((label for label in labels if label in figures), None)


# Outside these limits a figure is a slip of the unit, and times would overflow a float.
_LEAST, _MOST = 1e-9, 1e18


def _whole(table: Table, key: str) -> Setting | None:
    _number(table, key)
    return table.integer(key, least=1)


def _number(table: Table, key: str) -> Setting | None:
    given = table.data[key]
    if isinstance(given, int | float) and given > 0 and not _LEAST <= given <= _MOST:
        raise table.error(key, f"is {given}", f"Give a number from {_LEAST:g} to {_MOST:g}.")
    value = table.number(key, positive=True)
    return None if value is None else float(value)


_Reader = Callable[[Table, str], Setting | None]


def _each(names: Collection[str], reader: _Reader = _number) -> dict[str, _Reader]:
    return dict.fromkeys(names, reader)


def _some_of(names: Collection[str]) -> _Reader:
    return lambda table, key: tuple(sorted(set(table.texts(key, names) or ())))


def _share(table: Table, key: str) -> Setting | None:
    table.number(key, positive=True, most=1)
    return _number(table, key)


_ANY_DTYPE, _ANY_KIND, _ANY_NAME = "<dtype>", "<kind>", "<name>"
_SCHEMA: dict[str, Any] = {
    "launch_cycles": _whole,
    "power_state": Table.text,
    "matrix": {
        **_each(("count", "rows", "cols"), _whole),
        "dataflow": lambda table, key: table.text(key, DATAFLOWS),
        "rate": {_ANY_DTYPE: _number},
        "max_tile": _each("mnk", _whole),
        "positions": _each(_PATCH_AXES, _whole),
        **_each(("step_cycles", "depthwise_rows", "accumulators"), _whole),
        **_each(("matvec_macs_per_cycle", "peak_macs_per_cycle")),
    },
    "vector": {
        **_each(("lanes", "lane_bits"), _whole),
        "fuse": Table.flag,
        "cycles": _each((*STEPS, "transcendental", OTHER)),
        "per_element": {_ANY_KIND: _number},
    },
    "output_stage": {
        "steps": _some_of(STEPS),
        "elements_per_cycle": _number,
    },
    "passes": {
        **_each(("buffer_bytes", "max_dilation", "max_stride", "max_window"), _whole),
        "max_block": _each((*_PATCH_AXES, "channels"), _whole),
        **_each(("brick_channels", "column_cycles"), _whole),
        "pool_cycles": _number,
    },
    "efficiency": {_ANY_KIND: _number},
    "memory": {
        **_each(("on_chip_bytes", "dram_bytes", "dram_burst_bytes"), _whole),
        **_each(("on_chip_burst_bytes", "on_chip_latency_cycles"), _whole),
        "keep_activations": lambda table, key: table.text(key, ("none", "whole", "stripes")),
        "views": _some_of(("slice", "concat", "pad", "broadcast")),
        **_each(("on_chip_bytes_per_cycle", "dram_bytes_per_cycle", "dram_gb_per_s")),
    },
    "weights": {
        "memory": lambda table, key: table.text(key, ("dram", "own")),
        "bytes_per_cycle": _number,
        **_each(("latency_cycles", "burst_bytes"), _whole),
        "compression": _share,
        "gap_bits": _number,
        "dequantise_on_load": Table.flag,
    },
    "dma": {"setup_cycles": _whole, "overlap": Table.flag, "prefetch": Table.flag},
    "host": {
        **_each(("overhead_us", "gb_per_s", "watts")),
        "gemm_gflops": {_ANY_DTYPE: _number},
        "elements_per_ns": _each(GROUPS),
    },
    "link": _each(("latency_us", "gb_per_s")),
    "power": {_ANY_NAME: _each(("mhz", "watts", "dram_gb_per_s"))},
}
SECTIONS = tuple(_SCHEMA)
DRAM_RATES = (("memory", "dram_bytes_per_cycle"), ("memory", "dram_gb_per_s"))


def read_figures(table: Table, kinds: Collection[str]) -> dict[KeyPath, Setting]:
    """Return the hardware figures that one file gives, by their path of keys."""
    figures = dict(_walk(table, _SCHEMA, [key for key in table if key in _SCHEMA], kinds))
    if all(path in figures for path in DRAM_RATES):
        raise table.table("memory").error(
            "dram_gb_per_s", "contradicts dram_bytes_per_cycle", "Give only one of the two."
        )
    return figures


def _walk(
    table: Table, schema: dict[str, Any], keys: list[str], kinds: Collection[str]
) -> Iterator[tuple[KeyPath, Setting]]:
    for key in keys:
        if _ANY_DTYPE in schema and key != OTHER:
            check_dtype(table, key, key)
        if _ANY_KIND in schema and (kind := key.partition(":")[0]) not in kinds:
            raise table.error(key, "names no kind of kernel", suggest(kind, kinds))
        names = (key, _ANY_DTYPE, _ANY_KIND, _ANY_NAME)
        entry = next((schema[name] for name in names if name in schema), None)
        if entry is None:
            table.allow(*schema)
        elif isinstance(entry, dict):
            yield from _walk(table.table(key), entry, list(table.table(key)), kinds)
        else:
            yield (*table.keys, key), entry(table, key)
