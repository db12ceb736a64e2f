"""Profiles from ONNX Runtime's `enable_profiling`."""

import math
from collections.abc import Iterable

import numpy as np

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.importer.dialects.onnx.ops import OPS as ONNX
from pytest_npucov.importer.op_table import VIEW
from pytest_npucov.traces import shapes
from pytest_npucov.traces.op_kinds import UNKNOWN, is_fused, is_gemm, kind_of
from pytest_npucov.traces.profile import CPU_PROVIDER, Attribution, CallOrigin
from pytest_npucov.traces.recording import (
    MOST_SITES,
    BadTrace,
    IntColumn,
    Recording,
    Spans,
    covered,
    outermost,
    parents,
    self_times,
    total_by,
    window_of,
)
from pytest_npucov.traces.shapes import DTYPES, KnownShape, shape_from, sizes
from pytest_npucov.traces.source import Record

CATEGORIES = ("Session", "Node")

_RUN = "model_run"
_SUFFIX = "_kernel_time"
# Times are cut to microseconds, so a short node can seem to lie within its neighbour.
# Only these run other nodes.
_WITH_SUBGRAPHS = frozenset(
    {"If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling"}
    | {"WhisperBeamSearch"}
)
_MATMULS = frozenset(
    {"MatMul", "FusedMatMul", "TransposeMatMul", "MatMulInteger", "MatMulIntegerToFloat"}
    | {"DynamicQuantizeMatMul", "QLinearMatMul", "MatMulNBits", "GemmFastGelu"}
    | {"Gemm", "FusedGemm", "QGemm"}
)
_CONVOLUTIONS = frozenset({"Conv", "FusedConv", "ConvInteger", "ConvTranspose"})
_QUEUEING_PROVIDERS = ("CUDA", "ROCM", "Dml", "WebGpu")


def read(records: Iterable[Record], attribution: Attribution) -> Recording:
    nodes, runs, kernels, sites = _collect(records)
    if not len(nodes):
        raise BadTrace(
            "is an ONNX Runtime profile with no op events",
            "Call run() on the session before end_profiling().",
        )
    start, end, site, thread, _ = nodes.take()
    kernel_start, kernel_end, kernel_node, _, _ = kernels.take()
    device_ns = total_by(kernel_node, kernel_end - kernel_start, len(start))
    order = np.lexsort((-end, start, thread))
    start, end, site, thread = start[order], end[order], site[order], thread[order]
    holds = np.array([site.name in _WITH_SUBGRAPHS for site in sites])[site]
    parent = parents(start, end, thread, holds)
    # A node on a GPU only queues its kernels. Their time is the op's, when it was recorded.
    time_ns = np.where(device_ns[order], device_ns[order], self_times(start, end, parent))
    step, iteration, first, last = _iterations(runs, start, end, thread)
    busy_ns = covered(start, np.minimum(end, last[iteration]), iteration, len(first))
    if len(kernel_node):
        busy_ns = total_by(iteration + 1, time_ns, len(first) + 1)[1:]

    calls = np.argsort(start, kind="stable")
    if attribution == "top-level":
        time_ns = total_by(outermost(parent, parent < 0), time_ns, len(parent))
        calls = calls[parent[calls] < 0]
    return Recording(
        "onnxruntime",
        sites,
        site[calls],
        iteration[calls],
        time_ns[calls],
        wall_ns=last - first,
        idle_ns=np.maximum(last - first - busy_ns, 0),
        step=step,
        clock="device" if len(kernel_node) else "host",
        notes=_notes(sites, step, has_kernels=bool(len(kernel_node))),
    )


def _collect(records: Iterable[Record]) -> tuple[Spans, Spans, Spans, list[CallOrigin]]:
    nodes, runs, kernels = Spans(), Spans(), Spans()
    sites: list[CallOrigin] = []
    numbers: dict[tuple[str, ...], int] = {}
    threads: dict[str, int] = {}
    latest: dict[str, int] = {}
    for record in records:
        category, name, args = record.get("cat"), str(record.get("name")), record.get("args")
        args = args if isinstance(args, dict) else {}
        thread = threads.setdefault(str(record.get("tid")), len(threads))
        if category == "Session" and name == _RUN:
            runs.add(record, 0, thread)
        elif (
            category == "Kernel" and (node := latest.get(str(args.get("parent_name")))) is not None
        ):
            kernels.add(record, node, thread)  # the file has it right after its node
        elif category == "Node" and name.endswith(_SUFFIX):
            layer = name.removesuffix(_SUFFIX)
            op, provider = str(args.get("op_name", layer)), str(args.get("provider", "unknown"))
            operands = args.get("input_type_shape"), args.get("output_type_shape")
            key = (layer, op, provider, str(operands))
            if key not in numbers and len(numbers) > MOST_SITES:
                key, operands = (layer, op, provider, ""), (None, None)
            if key not in numbers:
                numbers[key] = len(sites)
                sites.append(_site(op, layer, provider, *map(_tensors, operands)))
            latest[name] = len(nodes)
            nodes.add(record, numbers[key], thread)
    return nodes, runs, kernels, sites


def _iterations(
    runs: Spans, start: IntColumn, end: IntColumn, thread: IntColumn
) -> tuple[str, IntColumn, IntColumn, IntColumn]:
    """The marking event, each node's iteration, and the start and end of each iteration."""
    if not len(runs):
        return "", np.zeros_like(start), start.min(keepdims=True), end.max(keepdims=True)
    first, last, _, caller, _ = runs.take()
    order = np.argsort(first, kind="stable")
    first, last, caller = first[order], last[order], caller[order]
    iteration = window_of(start, first, last)
    for own in np.unique(caller):  # threads can run one session at the same time
        its_runs, its_nodes = np.flatnonzero(caller == own), np.flatnonzero(thread == own)
        found = window_of(start[its_nodes], first[its_runs], last[its_runs])
        iteration[its_nodes[found >= 0]] = its_runs[found[found >= 0]]
    return _RUN, iteration, first, last


def _notes(sites: list[CallOrigin], step: str, has_kernels: bool) -> tuple[str, ...]:
    providers = {site.device for site in sites}
    queueing = any(provider.startswith(_QUEUEING_PROVIDERS) for provider in providers)
    facts = {
        f"There is no {_RUN} event, so the whole trace counts as one iteration.": not step,
        "There are no kernel events, so GPU nodes show the time to queue their work, not to "
        "do it.": queueing and not has_kernels,
        "A provider compiled part of the graph into one node. The profile cannot tell what is "
        "in it, so it counts as other.": any(_compiled(s.name, s.device) for s in sites),
    }
    return tuple(note for note, holds in facts.items() if holds)


def _compiled(op: str, provider: str) -> bool:
    """Operators have no digits after an underscore; the names made up for partitions do."""
    return provider != CPU_PROVIDER and (op == "EPContext" or op.rpartition("_")[2].isdecimal())


def _site(
    op: str, layer: str, provider: str, inputs: list[Tensor], outputs: list[Tensor]
) -> CallOrigin:
    if _compiled(op, provider):
        return CallOrigin(op, UNKNOWN, provider, fused=True, layer=layer)
    kind = kind_of(op)
    work = None
    if inputs and outputs and op in _MATMULS:
        work = _matmul(inputs, sizes(outputs[0]))
    elif len(inputs) > 1 and outputs and op in _CONVOLUTIONS:
        work = _convolution(inputs, sizes(outputs[0]), transposed=op == "ConvTranspose")
    elif not is_gemm(kind) and kind != UNKNOWN and ONNX.kinds.get(op) != VIEW:
        work = shapes.plain(kind, inputs, outputs)
    return CallOrigin(op, kind, provider, is_fused(op), layer, work)


def _tensors(listed: object) -> list[Tensor]:
    """From `[{"float": [1, 64]}]`."""
    entries = [entry for entry in listed if isinstance(entry, dict)] if type(listed) is list else []
    return [
        Tensor(shape, DTYPES.get(spelling.lower(), spelling))
        for entry in entries
        for spelling, dims in entry.items()
        if (shape := shape_from(dims)) is not None
    ]


def _matmul(inputs: list[Tensor], result: KnownShape) -> Work | None:
    """From the left operand and the result: packed weights and transposes are not recorded."""
    left = sizes(inputs[0])
    right = sizes(inputs[1]) if len(inputs) > 1 else ()
    if len(left) < 2 or len(result) < len(left) or not all(result):
        return None
    m, n = result[-2:]
    k = left[-1] if left[-2] == m else math.prod(left) // math.prod(result[:-1])
    # Quantised weights have three axes too, but they are blocks and no batch.
    batch = right[:-2] if len(inputs) == 2 and inputs[1].dtype == inputs[0].dtype else ()
    batch = result[:-2] if math.prod(batch) > 1 else ()
    return shapes.matmul((*result[:-1], k), (*batch, k, n), inputs[0].dtype) if k else None


def _convolution(inputs: list[Tensor], result: KnownShape, transposed: bool) -> Work | None:
    image, weight = sizes(inputs[0]), sizes(inputs[1])
    wide, narrow = (result, image) if transposed else (image, result)
    strides = tuple(map(_stride, wide[2:], narrow[2:], weight[2:]))
    return shapes.convolution(image, weight, result, strides, inputs[0].dtype, transposed)


def _stride(before: int, after: int, taps: int) -> int:
    """Attributes are not recorded. This is the stride that fits the sizes with usual padding."""
    ratio = max(round(before / max(after, 1)), 1)
    fitting = (
        stride
        for padding in ((taps - 1) // 2 * 2, 0)
        for stride in (ratio, *range(1, min(taps, 64) + 1))
        if (before + padding - taps) // stride + 1 == after
    )
    return next(fitting, ratio)
