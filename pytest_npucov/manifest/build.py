"""Makes the manifest's record of one level from its graph."""

from collections.abc import Mapping, Sequence

from msgspec.structs import asdict

from pytest_npucov.graph.kernel import Buffer, Dispatch, Graph, Kernel, Request, leaves
from pytest_npucov.graph.kernel_name import KernelName, is_weight, traits_of
from pytest_npucov.graph.liveness import live_at_peak
from pytest_npucov.graph.stored.flattening import flatten, members_of
from pytest_npucov.graph.stored.folding import fold
from pytest_npucov.graph.stored.nodes import TRANSFER, Node
from pytest_npucov.graph.stored.owners import owners_hash
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.importer.vocabulary import is_bookkeeping, is_everywhere
from pytest_npucov.layers.summary import LevelSummary
from pytest_npucov.layers.tree import modules_of
from pytest_npucov.manifest.schema import (
    DispatchData,
    EntryData,
    KernelData,
    KindData,
    LevelData,
    PartData,
    RequestData,
    TransferData,
    UncostedData,
    WeightData,
    WorkData,
)
from pytest_npucov.npu.coverage import share
from pytest_npucov.npu.placement import Placed
from pytest_npucov.support.records import to_json


class _Works:
    """The distinct works of a level, in the order in which they first appear."""

    def __init__(self) -> None:
        self.records: list[WorkData] = []
        self._by_identity: dict[object, int] = {}
        self._by_content: dict[str, int] = {}

    def index(self, kernel: Kernel) -> int:
        work = kernel.work
        weights = tuple(map(is_weight, kernel.inputs)) if work.is_quantised else ()
        key = (work, kernel.lowered, kernel.uncosted, kernel.wrapper, kernel.attributes, weights)
        index = self._by_identity.get(key)
        if index is None:
            data = _work_data(kernel)
            index = self._by_content.setdefault(to_json(data), len(self.records))
            self._by_identity[key] = index
            if index == len(self.records):
                self.records.append(data)
        return index

    def row(self, kernel: Kernel, node: Node, dispatch: int | None) -> KernelData:
        row = KernelData(
            self.index(kernel), kernel.op, kernel.line, kernel.trips, kernel.layer, kernel.load_time
        )
        row.device, row.dispatch = kernel.device, dispatch
        row.entry, row.node = node.entry, node.key
        for part in leaves(kernel.parts) if kernel.parts else ():
            row.parts.append(PartData(self.index(part), part.op, part.line, part.trips))
        return row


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
        traits=traits_of(kernel),
        is_free=work.is_free,
        bytes_by_memory=work.bytes_by_memory if known else {},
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
    numbers: dict[Dispatch | None, int] = {each: n for n, each in enumerate(graph.all_dispatches)}
    nodes, node_of = flatten(graph)
    rows = [works.row(k, node_of[k], numbers.get(k.dispatch)) for k in table]
    # An engine is the compiler's choice, so it is the same on every target.
    for row, placed in zip(rows, next(iter(placements.values()), ()), strict=False):
        row.engine = placed.engine
    per_call, parts = table.per_call, leaves(graph.kernels)
    names = {k: works.records[row.work].name for k, row in zip(table, rows, strict=True)}
    state = [buffer.tensor.bytes for buffer in graph.state]
    by_entry = per_call.grouped(lambda kernel: kernel.entry)
    has_dispatches = bool(graph.dispatches or graph.load_time_dispatches)

    def entry(name: str) -> EntryData:
        own, dispatches = by_entry.get(name, KernelTable([])), graph.dispatches.get(name, 0)
        return EntryData(own.gemm_flops, own.other_flops, dispatches if has_dispatches else None)

    return LevelData(
        **asdict(summary),
        file=file,
        op_counts=op_counts,
        idle_attributes={
            op: names
            for op, names in graph.idle_attributes.items()
            if names or not is_everywhere(op)
        },
        attribute_owners=owners_hash(node_of, graph.signatures),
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
        kinds=_rank_kinds(per_call, names),
        works=works.records,
        kernels=rows,
        fallback_reasons={
            target: [None if entry.on_npu else entry.reason for entry in placed]
            for target, placed in placements.items()
        },
        is_dispatched=graph.is_dispatched,
        transient_bytes=graph.transient_bytes,
        state_bytes=None if None in state else sum(filter(None, state)),
        all_dispatches=_dispatches(graph, node_of),
        transfers=_transfers(graph, nodes),
        weights=_weights(graph, parts),
        has_known_work=any(not (k.work.uncosted or k.work.is_free) for k in per_call),
        devices=_devices(graph, parts),
        memories=graph.memories,
        attribute_names=graph.attribute_names,
        live_bytes=live_at_peak(graph),
        graph=fold(nodes),
        requests=None if graph.requests is None else _requests(graph.requests, graph),
        engines=graph.engines,
    )


def _devices(graph: Graph, parts: Sequence[Kernel]) -> list[str]:
    names = {*graph.devices, *[kernel.device for kernel in parts]}
    for transfer in graph.transfers:
        names.update((transfer.source, transfer.destination))
    return sorted(names - {""})


def _transfers(graph: Graph, nodes: Sequence[Node]) -> list[TransferData]:
    layers = [node.layer for node in nodes if node.work.kind == TRANSFER]
    return [
        TransferData(t.line, t.source, t.destination, t.bytes, t.trips, t.load_time, layer)
        for t, layer in zip(graph.transfers, layers, strict=True)
    ]


def _dispatches(graph: Graph, node_of: Mapping[Kernel, Node]) -> list[DispatchData]:
    position = {node_of[kernel]: at for at, kernel in enumerate(graph.kernels)}
    found = []
    for each in graph.all_dispatches:
        known = each.bytes is not None
        found.append(
            DispatchData(
                *(each.line, each.layer, each.device, each.trips, each.load_time, each.is_command),
                kernels=[position[node] for node in members_of(each, node_of)],
                read_bytes=sum(each.reads.values()) if known else None,
                written_bytes=sum(each.writes.values()) if known else None,
                entry=each.entry,
                executable=each.executable,
                export=each.export,
                step=each.step,
            )
        )
    return found


def _requests(requests: Sequence[Request], graph: Graph) -> list[RequestData]:
    """Return those of a call.

    A submission before its first launch and a wait after its last belong to the whole model, since
    the order of independent ops decides which launch that is.
    """
    lasts = {each.entry: each for each in graph.all_dispatches if not each.load_time}
    found = []
    for each in (each for each in requests if not each.load_time):
        layer, after = "", each.after
        if buffer := each.buffer:
            layer = buffer.producer.layer if buffer.producer else buffer.name.rpartition(".")[0]
        elif after and not after.load_time and after not in lasts.values():
            layer = after.layer
        found.append(RequestData(each.kind, each.line, layer, each.bytes, each.trips, each.entry))
    return found


def _weights(graph: Graph, parts: Sequence[Kernel]) -> list[WeightData]:
    """Return the weights that a call reads, be it through load-time work."""
    layer_of: dict[Buffer, str] = {}
    for kernel in reversed(parts):
        if not kernel.load_time or not layer_of.keys().isdisjoint(kernel.outputs):
            for buffer in kernel.inputs:
                if kernel.layer < layer_of.setdefault(buffer, kernel.layer):
                    layer_of[buffer] = kernel.layer
    modules = modules_of(weight.name for weight in graph.weights)
    return [
        WeightData(w.name, modules.get(w.name, layer_of[w]), w.tensor.dtype, w.tensor.elements)
        for w in graph.weights
        if w in layer_of and (w.name or w.tensor.elements != 1)
    ]


def _rank_kinds(table: KernelTable[Kernel], names: Mapping[Kernel, str]) -> list[KindData]:
    """Return the kinds of kernel, and the shapes of each, with the most FLOPs first."""
    kinds, total, so_far = table.grouped(lambda kernel: kernel.work.kind), table.flops, 0
    ranked = []
    for kind, own in sorted(kinds.items(), key=lambda item: (-item[1].flops, item[0])):
        so_far += own.flops
        alike = own.grouped(lambda kernel: names[kernel].partition(" ")[2])
        order = sorted(
            alike, key=lambda shape: (-alike[shape].flops, -alike[shape].executions, shape)
        )
        counts = own.executions, KernelTable(own.uncosted).executions
        shares = share(own.flops, total), share(so_far, total)
        shapes = {shape: alike[shape].executions for shape in order}
        ranked.append(KindData(kind, *counts, own.flops, *shares, shapes))
    return ranked
