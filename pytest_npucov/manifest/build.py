"""Makes the manifest's record of one level from its graph."""

from collections.abc import Mapping, Sequence

from msgspec.structs import asdict

from pytest_npucov.graph.kernel import Graph, Kernel, leaves
from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.importer.vocabulary import is_bookkeeping
from pytest_npucov.layers.summary import LevelSummary
from pytest_npucov.manifest.schema import (
    EntryData,
    KernelData,
    KindData,
    LevelData,
    PartData,
    UncostedData,
    WorkData,
)
from pytest_npucov.npu.coverage import share
from pytest_npucov.npu.placement import Placed


class _Works:
    """The distinct works of a level, in the order in which they first appear."""

    def __init__(self) -> None:
        self.records: list[WorkData] = []
        self._by_identity: dict[object, int] = {}
        self._by_content: dict[str, int] = {}

    def index(self, kernel: Kernel) -> int:
        key = (kernel.work, kernel.lowered, kernel.uncosted)
        index = self._by_identity.get(key)
        if index is None:
            data = _work_data(kernel)
            index = self._by_content.setdefault(repr(data), len(self.records))
            self._by_identity[key] = index
            if index == len(self.records):
                self.records.append(data)
        return index

    def name(self, kernel: Kernel) -> str:
        return self.records[self.index(kernel)].name

    def row(self, kernel: Kernel) -> KernelData:
        own = self.index(kernel), kernel.op, kernel.line, kernel.trips
        parts = [PartData(self.index(p), p.op, p.line, p.trips) for p in leaves(kernel.parts)]
        return KernelData(*own, kernel.layer, kernel.load_time, parts)


def _work_data(kernel: Kernel) -> WorkData:
    work, known = kernel.work, not kernel.uncosted
    return WorkData(
        name=str(KernelName.of(kernel)),
        kind=work.kind,
        group=work.group,
        dtype=work.dtype,
        accumulator=work.accumulator,
        shape=work.shape,
        inputs=[str(tensor) for tensor in work.inputs],
        outputs=[str(tensor) for tensor in work.outputs],
        gemm_flops=work.gemm_flops if known else None,
        other_flops=work.other_flops if known else None,
        bytes=work.bytes if known else None,
    )


def describe_level(
    file: str,
    census: tuple[dict[str, int], dict[str, int]],
    graph: Graph,
    summary: LevelSummary,
    placements: Mapping[str, Sequence[Placed]],
) -> LevelData:
    op_counts, wrapped_counts = census
    works, table = _Works(), KernelTable(graph.kernels)
    rows, per_call = list(map(works.row, table)), table.per_call
    by_entry = per_call.grouped(lambda kernel: kernel.entry)
    has_dispatches = bool(graph.dispatches or graph.load_time_dispatches)

    def entry(name: str) -> EntryData:
        own, dispatches = by_entry.get(name, KernelTable([])), graph.dispatches.get(name, 0)
        return EntryData(own.gemm_flops, own.other_flops, dispatches if has_dispatches else None)

    return LevelData(
        **asdict(summary),
        file=file,
        op_counts=op_counts,
        wrapped_counts=wrapped_counts,
        bookkeeping_ops=[op for op in (*op_counts, *wrapped_counts) if is_bookkeeping(op)],
        gemm_flops=per_call.gemm_flops,
        other_flops=per_call.other_flops,
        load_time_gemm_flops=table.at_load_time.gemm_flops,
        dispatches=sum(graph.dispatches.values()) if has_dispatches else None,
        load_time_dispatches=graph.load_time_dispatches if has_dispatches else None,
        entries={name: entry(name) for name in graph.entries},
        uncosted=[
            UncostedData(k.op, k.line, k.layer, k.load_time, k.uncosted or "")
            for k in table.uncosted
        ],
        kinds=_rank_kinds(per_call, works),
        works=works.records,
        kernels=rows,
        fallback_reasons={
            target: [None if entry.on_npu else entry.reason for entry in placed]
            for target, placed in placements.items()
        },
    )


def _rank_kinds(table: KernelTable[Kernel], works: _Works) -> list[KindData]:
    """Return the kinds of kernel, and the shapes of each, with the most FLOPs first."""
    kinds, total, so_far = table.grouped(lambda kernel: kernel.work.kind), table.flops, 0
    ranked = []
    for kind, own in sorted(kinds.items(), key=lambda item: (-item[1].flops, item[0])):
        so_far += own.flops
        alike = own.grouped(lambda kernel: works.name(kernel).partition(" ")[2])
        order = sorted(
            alike, key=lambda shape: (-alike[shape].flops, -alike[shape].executions, shape)
        )
        counts = own.executions, KernelTable(own.uncosted).executions
        shares = share(own.flops, total), share(so_far, total)
        shapes = {shape: alike[shape].executions for shape in order}
        ranked.append(KindData(kind, *counts, own.flops, *shares, shapes))
    return ranked
