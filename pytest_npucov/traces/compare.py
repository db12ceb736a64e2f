"""Simulated time beside measured time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pytest_npucov.graph.kinds import GEMM
from pytest_npucov.npu.events import Event


@dataclass(frozen=True)
class Pair:
    """The time of one group or shape on both sides; None on a side that does not have it."""

    name: str
    simulated_us: float | None
    measured_us: float | None

    @property
    def error(self) -> float | None:
        """Return how much longer the simulated time is, as a share of the measured."""
        if self.simulated_us is None or not self.measured_us:
            return None
        return self.simulated_us / self.measured_us - 1


@dataclass(frozen=True)
class Comparison:
    """Pairs come longest first."""

    total: Pair
    groups: tuple[Pair, ...]
    gemm_shapes: tuple[Pair, ...]
    """Empty if the trace has no shapes. GEMM time without a shape is under the name ""."""


def compare(simulated: Iterable[Event], measured: Iterable[Event]) -> Comparison:
    """Both sides are the events of one call of the model."""
    sides = list(simulated), list(measured)
    gemms = [[event for event in side if event.group == GEMM] for side in sides]
    has_shapes = any(event.shape for event in gemms[1])
    totals = (sum(event.duration_us for event in side) if side else None for side in sides)
    return Comparison(
        total=Pair("total", *totals),
        groups=_pairs(sides[0], sides[1], lambda event: event.group),
        gemm_shapes=_pairs(gemms[0], gemms[1], lambda event: event.shape) if has_shapes else (),
    )


def _pairs(
    simulated: list[Event], measured: list[Event], key: Callable[[Event], str]
) -> tuple[Pair, ...]:
    left, right = _totals(simulated, key), _totals(measured, key)
    names = sorted({*left, *right}, key=lambda n: (-right.get(n, 0.0), -left.get(n, 0.0), n))
    return tuple(Pair(name, left.get(name), right.get(name)) for name in names)


def _totals(events: list[Event], key: Callable[[Event], str]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for event in events:
        totals[key(event)] = totals.get(key(event), 0.0) + event.duration_us
    return totals
