"""The findings of the figures that the compiler or the team reports."""

from collections.abc import Iterator, Sequence

from pytest_npucov.graph.paths import fold_paths
from pytest_npucov.graph.reported import BUSY_CYCLES, CYCLES, DMA_BYTES
from pytest_npucov.guard import findings
from pytest_npucov.guard.causes import direction
from pytest_npucov.guard.comparison import Comparison, Shift
from pytest_npucov.guard.figures import Number
from pytest_npucov.guard.findings import Finding
from pytest_npucov.support.figures import old_and_new, scaled, signed

_MOST_LAYERS = 3
_TELLING_SHARE = 0.1
"""A layer explains a change only if it moved by this much of what the first one did."""


def reported_findings(shifts: Sequence[Shift], comparison: Comparison) -> Iterator[Finding]:
    """Yield one for each figure, with the layers that moved it most. DMA goes with the cycles."""
    by_name = {shift.row.name: shift for shift in shifts if shift.row.is_reported}
    is_falling_back = _falls_back(comparison)
    for name, shift in by_name.items():
        if name == DMA_BYTES and CYCLES in by_name:
            continue
        finding = Finding(findings.FIGURE, shift.level, direction=direction.of_shift(shift))
        told = [shift]
        if name == CYCLES and DMA_BYTES in by_name:
            told.append(by_name[DMA_BYTES])
        finding.details = list(map(_change, told))
        if name == CYCLES and is_falling_back and finding.direction == "better":
            finding.direction = ""
            finding.details.append("that is no gain: the time on the host is in no figure")
        elif shares := (comparison.shift_of(BUSY_CYCLES) if name == CYCLES else shift):
            movers = _movers(shares, is_rise=(shift.new or 0) > (shift.old or 0))
            finding.layers = fold_paths(movers)
            finding.details += [_share(layer, more, shares) for layer, more in movers.items()]
            if name == CYCLES and not movers:
                finding.details.append("no layer's own work accounts for it")
        elif name == CYCLES and shift.old and shift.new and comparison.has_figure(BUSY_CYCLES):
            overlap = "less" if shift.new > shift.old else "more"
            finding.details.append(f"the engines do the same work, and overlap {overlap}")
        yield finding


def _change(shift: Shift) -> str:
    text = f"{shift.row.words} {old_and_new(shift.old, shift.new, shift.row.unit)}"
    if shift.old is None:
        return f"{text}: the baseline does not hold it"
    return f"{text}: this build does not give it" if shift.new is None else text


def _falls_back(comparison: Comparison) -> bool:
    on_host = (shift for shift in comparison.shifts if shift.row.name == "on_host")
    return any((shift.new or 0) > (shift.old or 0) for shift in on_host)


def _movers(shift: Shift, is_rise: bool) -> dict[str, Number]:
    """Return the few layers that moved most in one direction."""
    moved = {k: more for k, more in (shift.by_layer or {}).items() if k and (more > 0) == is_rise}
    ranked = sorted(moved, key=lambda layer: (-abs(moved[layer]), layer))[:_MOST_LAYERS]
    least = _TELLING_SHARE * abs(moved[ranked[0]]) if ranked else 0
    return {layer: moved[layer] for layer in ranked if abs(moved[layer]) >= least}


def _share(layer: str, more: Number, shift: Shift) -> str:
    if shift.row.name == BUSY_CYCLES:
        return f"{layer}: {signed(more)} cycles of work on the engines"
    if shift.row.unit == "B":
        return f"{layer}: {scaled(abs(more), 'B')} {'more' if more > 0 else 'less'}"
    return f"{layer}: {signed(more)} {shift.row.unit}".rstrip()
