"""Names for the layers of a dump that has none, from the blocks that repeat in it.

They depend on the dataflow and on the sizes of the weights alone, so a change of type or layout
renames nothing.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.layers.attribution import ATTENTION_KINDS, DATA_ROLES

_LONGEST_BLOCK = 64
_ROLES = ("query", "key", "value")


class _Anchor(NamedTuple):
    kernel: Kernel
    name: str
    size: int


def name_layers(kernels: Sequence[Kernel]) -> dict[Kernel, str]:
    """Return a module path for each kernel that would have had parameters."""
    ranks, roles = _ranks(kernels)
    uses = _uses(kernels)
    for rank in ranks:
        rank.sort(key=lambda a: (roles.get(a.kernel, ""), a.name, a.size, uses.get(a.kernel, ())))
    signatures = [tuple(sorted((anchor.name, anchor.size) for anchor in rank)) for rank in ranks]
    prefixes = [""] * len(ranks)
    for number, (start, period, count) in enumerate(_repeats(signatures)):
        blocks = f"blocks_{number}" if number else "blocks"
        for at in range(period * count):
            prefixes[start + at] = f"{blocks}.{at // period}."
    names, taken = {}, Counter[str]()
    for prefix, rank in zip(prefixes, ranks, strict=True):
        for kernel, name, _ in rank:
            role = roles.get(kernel)
            stem = f"{prefix}{role or name}"
            names[kernel] = (
                f"{prefix}attention_{taken[stem]}.{role}" if role else f"{stem}_{taken[stem]}"
            )
            taken[stem] += 1
    return names


def _ranks(kernels: Sequence[Kernel]) -> tuple[list[list[_Anchor]], dict[Kernel, str]]:
    """Return the anchors, grouped by how many come before them, and their roles in attention."""
    ranks: list[list[_Anchor]] = []
    roles: dict[Kernel, str] = {}
    latest: dict[Buffer, tuple[int, Kernel | None]] = {}  # of what depends on an input
    products: dict[Buffer, Kernel | None] = {}
    for kernel in kernels:
        work = kernel.work
        seen = [(latest[b], products[b]) for b in kernel.inputs if b in latest]
        if not seen and all(buffer.role not in DATA_ROLES for buffer in kernel.inputs):
            continue
        (depth, last), product = max(seen, key=lambda s: s[0][0], default=((0, None), None))
        if anchor := _anchor(kernel, latest):
            if depth == len(ranks):
                ranks.append([])
            ranks[depth].append(anchor)
            if work.gemms and product and product.work.kind in ATTENTION_KINDS:
                roles[kernel] = "output"
            depth, last = depth + 1, kernel
        elif work.kind in ATTENTION_KINDS:
            for role, buffer in reversed(list(zip(_ROLES, kernel.inputs, strict=False))):
                if (source := products.get(buffer)) and source.work.kind not in ATTENTION_KINDS:
                    roles[source] = role
        for buffer in kernel.outputs:
            latest[buffer], products[buffer] = (depth, last), kernel if work.gemms else product
    return ranks, roles


def _anchor(kernel: Kernel, latest: dict[Buffer, tuple[int, Kernel | None]]) -> _Anchor | None:
    work = kernel.work
    if work.group == "normalisation":
        return _Anchor(kernel, "norm", 0)
    if work.kind == "embedding" and work.inputs:
        return _Anchor(kernel, "embedding", work.inputs[0].elements or 0)
    if not (work.gemms or work.group == "gemm") or work.kind in ATTENTION_KINDS:
        return None
    slides = work.window and any(taps > 1 for taps in work.window.taps)  # 1x1 becomes a matmul
    slides = slides or any(map(_holds_windows, kernel.inputs[:2]))
    # JAX passes weights as arguments, so a weight is whatever has been through no anchor.
    for buffer, tensor in reversed(list(zip(kernel.inputs[:2], work.inputs, strict=False))):
        if not latest.get(buffer, (0,))[0]:
            return _Anchor(kernel, "conv" if slides else "linear", tensor.elements or 0)
    return None


def _holds_windows(buffer: Buffer) -> bool:
    """Return whether a buffer is an image's windows, gathered so that a matmul can convolve."""
    work = buffer.producer.work if buffer.producer else None
    if work is None or work.kind != "gather" or len(work.inputs) != 1:
        return False
    return (buffer.tensor.elements or 0) > (work.inputs[0].elements or 0)


def _uses(kernels: Sequence[Kernel]) -> dict[Kernel, tuple[str, ...]]:
    """Return the groups that read each kernel's result, past biases and changes of layout."""
    after: dict[Buffer, set[str]] = {}
    found = {}
    for kernel in reversed(kernels):
        kinds = {kind for buffer in kernel.outputs for kind in after.get(buffer, ())}
        found[kernel] = tuple(sorted(kinds))
        passes = kernel.work.group == "memory" or kernel.work.detail == "add"
        # An activation sorts first, so that a gate is named before the branch that it gates.
        own = kinds if passes else {kernel.work.group}
        for buffer in kernel.inputs:
            after.setdefault(buffer, set()).update(own)
    return found


def _repeats(items: Sequence[object]) -> list[tuple[int, int, int]]:
    """Return the start, period and count of each repeating run. Of two, the longer is kept."""
    runs = []
    for period in range(1, min(len(items) // 2, _LONGEST_BLOCK) + 1):
        start = 0
        for at in range(len(items) - period + 1):
            if at + period == len(items) or items[at] != items[at + period]:
                count = (at - start) // period + 1
                if count > 1 and period * count > 2:  # an MLP's two halves are no two blocks
                    runs.append((start, period, count))
                start = at + 1
    chosen: list[tuple[int, int, int]] = []
    covered: set[int] = set()
    for start, period, count in sorted(runs, key=lambda r: (-r[1] * r[2], r[1], r[0])):
        span = range(start, start + period * count)
        if covered.isdisjoint(span):
            covered.update(span)
            chosen.append((start, period, count))
    return sorted(chosen)
