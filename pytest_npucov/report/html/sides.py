"""A changed layer's old and new kernels in words, with what differs between them."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from pytest_npucov.graph.reported import HOST
from pytest_npucov.guard.findings import LayerChange, PlacedKernel
from pytest_npucov.report.text import shorten
from pytest_npucov.support.errors import printable, some

_NAME_WIDTH = 160
_MOST_FUSED = 6


class SideKernel(Struct):
    name: str
    name_differs: bool
    how: str
    """Its dispatch, and where that runs."""
    how_differs: bool


class Side(Struct):
    title: str
    kernels: list[SideKernel]


def sides_of(change: LayerChange, target: str) -> tuple[Side, Side]:
    old, new = change.old_kernels, change.new_kernels
    has_dispatches = any(each.dispatches or each.fused_into for each in (*old, *new))

    def side(age: str, own: list[PlacedKernel], other: list[PlacedKernel]) -> Side:
        title = f"{age}, at {printable(change.level)}"
        if not own:
            title += ": no kernels"
        elif has_dispatches:
            title += f": {_dispatches(sum(each.count * each.dispatches for each in own))}"
        return Side(title, _compared(_tally(own, target), _tally(other, target)))

    return side("Old", old, new), side("New", new, old)


def _tally(kernels: Sequence[PlacedKernel], target: str) -> Counter[tuple[str, str]]:
    """Return the executions by name and by how they run. Other targets set none apart."""
    counts = Counter[tuple[str, str]]()
    for each in kernels:
        how = "; ".join(filter(None, (_launch(each), _place(each, target))))
        counts[each.kernel, how] += each.count
    return counts


def _compared(own: Counter[tuple[str, str]], other: Counter[tuple[str, str]]) -> list[SideKernel]:
    more = Counter[str]()
    for name, how in {*own, *other}:
        more[name] += own[name, how] - other[name, how]
    hows = {how for _, how in other}
    found = []
    for (name, how), count in own.items():
        # A kernel of another dtype or shape may well run as the one before it did.
        how_differs = how not in hows if more[name] else other[name, how] != count
        is_counted = count == 1 and name[:1].isdigit()  # a list of launches has its own counts
        text = shorten(printable(name if is_counted else f"{count:,} x {name}"), _NAME_WIDTH)
        found.append(SideKernel(text, bool(more[name]), printable(how), how_differs))
    return found


def _launch(kernel: PlacedKernel) -> str:
    if kernel.is_command:
        return "a command of the runtime"
    parts = []
    if kernel.dispatches:
        own = f"its own {_dispatches(kernel.dispatches).removeprefix('1 ')}"
        counts = Counter(kernel.fused_with)
        fused = [f"{count} x {kind}" if count > 1 else kind for kind, count in counts.items()]
        parts.append(f"{own}, with {some(fused, _MOST_FUSED)}" if fused else own)
    if kernel.fused_into:
        how = "partly fused" if kernel.dispatches else "fused"
        parts.append(f"{how} into {some(kernel.fused_into, _MOST_FUSED)}")
    return "; ".join(parts)


def _place(kernel: PlacedKernel, target: str) -> str:
    parts = []
    if target in kernel.on_host:
        parts.append("on the host" if kernel.on_host[target] else "on the NPU")
    if kernel.engine and kernel.engine != HOST:
        parts.append(f"engine {kernel.engine}")
    elif kernel.engine and not parts:
        parts.append("on the host")
    if kernel.device:
        parts.append(f"device @{kernel.device}".replace(" -> ", " -> @"))  # a transfer has two
    return ", ".join(parts)


def _dispatches(count: int) -> str:
    return "1 dispatch" if count == 1 else f"{count:,} dispatches"
