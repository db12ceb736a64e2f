"""The kernels of format 1 as nodes without edges. Only here is a name read back as data."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec.structs import replace

from pytest_npucov.graph.kernel_name import LOWERED
from pytest_npucov.graph.stored.flattening import DERIVED_TRAITS, UNNAMED_DEVICE
from pytest_npucov.graph.stored.nodes import WEIGHT, Node, StoredWork
from pytest_npucov.guard.baselines.format_1.files import LayerGroup, LevelKernels
from pytest_npucov.guard.baselines.records import KernelsBaseline
from pytest_npucov.manifest.rows import level_table
from pytest_npucov.manifest.schema import LevelData, Manifest

KERNELS = "kernels"
"""The kind of a node that only says how many kernels of its layer are on a device."""


class KernelCounts(KernelsBaseline):
    """A node stands for all kernels of one name in its layer, and `trips` is their number."""

    counted: dict[str, list[Node]]
    dispatched: list[str]
    """The levels that have dispatches."""

    def graph(self, level: str) -> None:
        return None

    def nodes(self, level: str) -> list[Node]:
        return self.counted[level]

    def all_works(self) -> set[StoredWork]:
        return {node.work for nodes in self.counted.values() for node in nodes}


def counts_in_files(level: LevelKernels, groups: list[LayerGroup] | None) -> list[Node]:
    """Without the file of the layers, all kernels are in the root."""
    if groups is None:
        whole = LayerGroup([""], devices=level.devices)
        whole.per_call = {name: total.count for name, total in level.per_call.items()}
        whole.load_time = {name: total.count for name, total in level.load_time.items()}
        groups = [whole]
    found = []
    for group in groups:
        nodes = list(_group_nodes(level, group))
        found += [replace(node, layer=layer) for layer in group.unfolded for node in nodes]
    return found


def counts_in_manifest(manifest: Manifest, head: tuple[int, int, list[str]]) -> KernelCounts:
    levels = manifest.levels
    counted = {name: list(_manifest_nodes(level)) for name, level in levels.items()}
    dispatched = [name for name, level in levels.items() if level.dispatches is not None]
    return KernelCounts(*head, list(levels), {}, [], counted, dispatched)


def on_device(layer: str, device: str, count: int) -> Node:
    return Node(StoredWork(KERNELS), (), layer, trips=count, device=device)


def _group_nodes(level: LevelKernels, group: LayerGroup) -> Iterator[Node]:
    for load_time, counts in ((False, group.per_call), (True, group.load_time)):
        totals = level.load_time if load_time else level.per_call
        for name, count in counts.items():
            ops = tuple(totals[name].op.split()) if name in totals else ()
            for variant in group.variants:
                if (variant.kernel, variant.load_time) == (name, load_time):
                    count -= variant.count
                    yield _node(name, variant.traits, ops, variant.count, load_time)
            if count > 0:
                yield _node(
                    name, totals[name].traits if name in totals else {}, ops, count, load_time
                )
    for text in group.weights:
        name, dtype, elements = ["", "", *text.rsplit(" ", 2)][-3:]
        yield _weight(name, dtype, int(elements) if elements.isdecimal() else None)
    devices = group.devices
    if len(level.devices) == 1:
        devices = dict.fromkeys(level.devices, sum(group.per_call.values()))
    for device, count in devices.items():
        yield on_device("", device, count)


def _manifest_nodes(level: LevelData) -> Iterator[Node]:
    for row in level_table(level):
        if not row.work.is_free:
            ops = () if row.parts else (row.op,)
            node = _node(row.work.name, row.work.traits, ops, row.trips, row.load_time)
            yield replace(node, layer=row.layer)
            if row.device not in ("", UNNAMED_DEVICE) and not row.load_time:
                yield on_device(row.layer, row.device, row.trips)
    for weight in level.weights:
        name = weight.name.removeprefix(f"{weight.layer}.") or "-"
        yield replace(_weight(name, weight.dtype, weight.elements), layer=weight.layer)


def _weight(name: str, dtype: str, elements: int | None) -> Node:
    return Node(StoredWork(WEIGHT, (dtype,), is_named=name != "-"), (elements,), "", name)


def _node(
    name: str, traits: Mapping[str, str], ops: tuple[str, ...], count: int, load_time: bool
) -> Node:
    work, sizes = _parsed(name)
    attributes = tuple(sorted(item for item in traits.items() if item[0] not in DERIVED_TRAITS))
    work = replace(work, ops=ops, attributes=attributes, uncosted=work.uncosted or "cost" in traits)
    if (length := traits.get("reduced length", "")).isdecimal():
        work = replace(work, reduces=(int(length),))
    return Node(work, sizes, "", trips=count, load_time=load_time)


@lru_cache(maxsize=4096)
def _parsed(name: str) -> tuple[StoredWork, tuple[int | None, ...]]:
    """Read a name such as `npu.conv:relu i8*i4->i32 64x8x27 window 3x3`."""
    label, dtypes, shape = [*name.split(" ", 2), "", ""][:3]
    kind, _, detail = label.removeprefix(LOWERED).partition(":")
    inputs, _, result = dtypes.partition("->")
    work = StoredWork(kind, tuple(inputs.split("*")), result, detail)
    work = replace(work, lowered=label.startswith(LOWERED))
    if shape.startswith("("):
        return replace(work, operands=shape, uncosted=True), ()
    sizes, space, window = shape.partition(" ")
    numbers = tuple(int(n) if re.fullmatch(r"\d{1,30}", n) else None for n in sizes.split("x"))
    return replace(work, window=space + window), numbers
