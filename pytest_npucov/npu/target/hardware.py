"""The hardware figures of a target, and how a target file spells them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from pytest_npucov.graph.kinds import GROUPS
from pytest_npucov.npu.target.dtypes import STEPS, check_dtype
from pytest_npucov.support.tables import Table

DATAFLOWS = ("ws", "os", "is")
OTHER = "other"
"""The key that stands for every dtype, group or step without a figure of its own."""

Setting = int | float | bool | str
KeyPath = tuple[str, ...]


@dataclass(frozen=True)
class Matrix:
    """`count` identical systolic arrays."""

    count: int
    rows: int
    cols: int
    dataflow: str
    rate: Mapping[str, float]
    """Multiply-accumulates for each cell and cycle, by input dtype."""
    max_tile: Mapping[str, int]


@dataclass(frozen=True)
class Vector:
    """The unit that does all scalar work besides GEMMs."""

    lanes: int
    lane_bits: int
    fuse: bool
    cycles: Mapping[str, float]
    """For one step on all lanes, by the step's name or class."""


@dataclass(frozen=True)
class Memory:
    """The scratchpad and the DRAM behind it. Exactly one of the DRAM rates is set."""

    on_chip_bytes: int
    on_chip_bytes_per_cycle: float
    dram_bytes: int
    dram_bytes_per_cycle: float | None = None
    dram_gb_per_s: float | None = None


@dataclass(frozen=True)
class Dma:
    """The engine between DRAM and the scratchpad."""

    setup_cycles: int
    overlap: bool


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


_ANY_DTYPE, _ANY_NAME = "<dtype>", "<name>"
_SCHEMA: dict[str, Any] = {
    "launch_cycles": _whole,
    "power_state": Table.text,
    "matrix": {
        **_each(("count", "rows", "cols"), _whole),
        "dataflow": lambda table, key: table.text(key, DATAFLOWS),
        "rate": {_ANY_DTYPE: _number},
        "max_tile": _each("mnk", _whole),
    },
    "vector": {
        **_each(("lanes", "lane_bits"), _whole),
        "fuse": Table.flag,
        "cycles": _each((*STEPS, "transcendental", OTHER)),
    },
    "memory": {
        **_each(("on_chip_bytes", "dram_bytes"), _whole),
        **_each(("on_chip_bytes_per_cycle", "dram_bytes_per_cycle", "dram_gb_per_s")),
    },
    "dma": {"setup_cycles": _whole, "overlap": Table.flag},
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


def read_figures(table: Table) -> dict[KeyPath, Setting]:
    """Return the hardware figures that one file gives, by their path of keys."""
    figures = dict(_walk(table, _SCHEMA, [key for key in table if key in _SCHEMA]))
    if all(path in figures for path in DRAM_RATES):
        raise table.table("memory").error(
            "dram_gb_per_s", "contradicts dram_bytes_per_cycle", "Give only one of the two."
        )
    return figures


def _walk(
    table: Table, schema: dict[str, Any], keys: list[str]
) -> Iterator[tuple[KeyPath, Setting]]:
    for key in keys:
        if _ANY_DTYPE in schema and key != OTHER:
            check_dtype(table, key, key)
        entry = schema.get(key) or schema.get(_ANY_DTYPE) or schema.get(_ANY_NAME)
        if entry is None:
            table.allow(*schema)
        elif isinstance(entry, dict):
            yield from _walk(table.table(key), entry, list(table.table(key)))
        else:
            yield (*table.keys, key), entry(table, key)
