"""What layers become: their kernels in rows, and the module tree with alike siblings folded."""

from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.paths import fold_paths, is_index
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.layers.summary import LayerSummary
from pytest_npucov.layers.tree import parent


@dataclass(frozen=True, slots=True)
class KernelRow:
    """Kernels that are alike."""

    kind: str
    detail: str
    shape: str
    dtype: str
    count: int
    """Executions for one call, or at load time."""
    flops: int | None
    """Of all of them; None if they are uncosted."""
    load_time: bool
    on_npu: bool


@dataclass(frozen=True)
class Branch:
    """A module with all that is below it, or several such siblings. Figures are for one."""

    name: str
    """Folded, and relative to the branch above."""
    count: int
    module_class: str | None
    family: str | None
    gemm_flops: int
    flops: int
    npu_flops: int
    uncosted: int
    """Kernels that are in no figure."""
    weight_bytes: int
    resident_bytes: int
    differs: bool
    """More of its siblings of the same class are alike in another way."""
    branches: tuple["Branch", ...]


class _Built(NamedTuple):
    branch: Branch
    likeness: int


def rows_of(kernels: Iterable[Kernel], on_npu: Container[Kernel]) -> list[KernelRow]:
    """The costliest first, and load-time work last."""

    def likeness(kernel: Kernel) -> tuple[str, str, str, str, bool, bool, bool]:
        work, state = kernel.work, (kernel.load_time, kernel in on_npu, bool(kernel.uncosted))
        return work.kind, work.detail, work.shape, work.dtype, *state

    alike = sorted(KernelTable(kernels).grouped(likeness).items(), key=lambda item: item[0])
    rows = [KernelRow(*key[:4], t.executions, t.exact_flops, *key[4:6]) for key, t in alike]
    return sorted(rows, key=lambda row: (row.load_time, -(row.flops or 0)))


def build_tree(
    layers: Mapping[str, LayerSummary], kernels: Iterable[Kernel], on_npu: Container[Kernel]
) -> Branch:
    """`layers` has parents before their children."""
    own: dict[str, list[Kernel]] = {path: [] for path in layers}
    for kernel in kernels:
        if not kernel.load_time:
            own[kernel.layer].append(kernel)
    children: dict[str, list[_Built]] = {path: [] for path in layers}
    likenesses: dict[Hashable, int] = {}
    for path in reversed(list(layers)):
        layer, below, rows = layers[path], children[path][::-1], rows_of(own[path], on_npu)
        parts = [child.branch for child in below]
        branch = Branch(
            name=path.rpartition(".")[2],
            count=1,
            module_class=layer.module_class,
            family=layer.family,
            gemm_flops=layer.gemm_flops + sum(part.gemm_flops for part in parts),
            flops=sum(row.flops or 0 for row in rows) + sum(part.flops for part in parts),
            npu_flops=sum(r.flops or 0 for r in rows if r.on_npu) + sum(p.npu_flops for p in parts),
            uncosted=sum(r.count for r in rows if r.flops is None) + sum(p.uncosted for p in parts),
            weight_bytes=layer.weight_bytes + sum(part.weight_bytes for part in parts),
            resident_bytes=layer.resident_bytes + sum(part.resident_bytes for part in parts),
            differs=False,
            branches=_folded(below),
        )
        if path and len(parts) == 1 and not (rows or layer.weight_bytes):  # a mere wrapper
            branch = replace(parts[0], name=f"{branch.name}.{parts[0].name}")
        # Work that siblings share is counted in one of them, which does not make that one differ.
        shape = sorted((row.kind, row.detail, row.shape, row.dtype, row.count) for row in rows)
        key = (*shape, *layer.stored_dtypes, *((c.branch.name, c.likeness) for c in below))
        placing = frozenset((row.kind, row.on_npu) for row in rows)
        likeness = likenesses.setdefault((key, placing, layer.module_class), len(likenesses))
        if path:
            children[parent(path)].append(_Built(branch, likeness))
    return branch


def _folded(children: list[_Built]) -> tuple[Branch, ...]:
    alike: dict[Hashable, list[Branch]] = {}
    for branch, likeness in children:
        listed = is_index(branch.name.partition(".")[0])
        alike.setdefault(likeness if listed else branch.name, []).append(branch)
    most: dict[str | None, int] = {}
    for key, (first, *others) in alike.items():
        if isinstance(key, int):
            most[first.module_class] = max(most.get(first.module_class, 0), len(others) + 1)
    return tuple(
        replace(
            group[0],
            name=" ".join(fold_paths(branch.name for branch in group)),
            count=len(group),
            differs=isinstance(key, int) and len(group) < most[group[0].module_class],
        )
        for key, group in alike.items()
    )
