"""Profiles from ONNX Runtime's `enable_profiling`."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.support.errors import some
from pytest_npucov.traces import onnx_shapes
from pytest_npucov.traces.op_kinds import UNKNOWN, is_fused, is_gemm, kernel_name, kind_of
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
    unread_notes,
    window_of,
)
from pytest_npucov.traces.shapes import DTYPES, shape_from
from pytest_npucov.traces.source import Record

CATEGORIES = ("Session", "Node")

_RUN = "model_run"
_SUFFIX = "_kernel_time"
_FENCES = ("_fence_before", "_fence_after")
_DEVICE = "gpu"
"""Stands for the provider of a kernel that no node launched."""
# Times are cut to microseconds, so a short node can seem to lie within its neighbour.
# Only these run other nodes.
_WITH_SUBGRAPHS = frozenset(
    {"If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling"}
    | {"WhisperBeamSearch"}
)
_QUEUEING_PROVIDERS = ("CUDA", "ROCM", "Dml", "WebGpu")


def read(records: Iterable[Record], attribution: Attribution) -> Recording:
    events = _Events(records)
    nodes, runs, kernels, sites = events.nodes, events.runs, events.kernels, events.sites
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
        clock="device" if len(kernel_node) or events.orphans else "host",
        notes=_notes(events, step, len(kernel_node) + events.orphans),
    )


class _Events:
    """The events that matter, as columns. A kernel without a node counts as a node itself."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.nodes, self.runs, self.kernels = Spans(), Spans(), Spans()
        self.sites: list[CallOrigin] = []
        self.orphans = 0
        self.unread: Counter[str] = Counter()
        self.sizeless: set[str] = set()
        """The GEMMs whose recorded shapes do not tell their FLOPs."""
        self._numbers: dict[tuple[str, ...], int] = {}
        self._threads: dict[str, int] = {}
        self._latest: dict[str, int] = {}
        for record in records:
            self._add(record)

    def _add(self, record: Record) -> None:
        category, name, args = record.get("cat"), str(record.get("name")), record.get("args")
        args = args if isinstance(args, dict) else {}
        place = _DEVICE if category == "Kernel" else str(record.get("tid"))
        thread = self._threads.setdefault(place, len(self._threads))
        if category == "Session":  # its other events are the loading, or lie within a run
            if name == _RUN:
                self.runs.add(record, 0, thread)
        elif category == "Kernel":
            node = self._latest.get(str(args.get("parent_name")))
            if node is None:
                self.orphans += 1
                self.nodes.add(record, self._site(kernel_name(name), "", _DEVICE, {}), thread)
            else:
                self.kernels.add(record, node, thread)  # the file has it right after its node
        elif category == "Node" and name.endswith(_SUFFIX):
            layer = name.removesuffix(_SUFFIX)
            op, provider = str(args.get("op_name", layer)), str(args.get("provider", "unknown"))
            self._latest[name] = len(self.nodes)
            self.nodes.add(record, self._site(op, layer, provider, args), thread)
        elif not name.endswith(_FENCES):
            self.unread[str(category)] += 1

    def _site(self, op: str, layer: str, provider: str, args: Record) -> int:
        operands = args.get("input_type_shape"), args.get("output_type_shape")
        key = (layer, op, provider, str(operands))
        if key not in self._numbers and len(self._numbers) > MOST_SITES:
            key, operands = (layer, op, provider, ""), (None, None)
        if key not in self._numbers:
            self._numbers[key] = len(self.sites)
            self.sites.append(site := _site(op, layer, provider, *map(_tensors, operands)))
            if operands[0] and is_gemm(site.kind) and not site.work:
                self.sizeless.add(op)
        return self._numbers[key]


def _iterations(
    runs: Spans, start: IntColumn, end: IntColumn, thread: IntColumn
) -> tuple[str, IntColumn, IntColumn, IntColumn]:
    """Return the marking event, each node's iteration, and the start and end of each iteration."""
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


def _notes(events: _Events, step: str, kernels: int) -> tuple[str, ...]:
    sites = events.sites
    providers = {site.device for site in sites}
    queueing = any(provider.startswith(_QUEUEING_PROVIDERS) for provider in providers)
    facts = {
        f"There is no {_RUN} event, so the whole trace counts as one iteration.": not step,
        "There are no kernel events, so GPU nodes show the time to queue their work, not to "
        "do it.": queueing and not kernels,
        f"{events.orphans} of {kernels} device events were launched by no node in the profile, "
        "and go by their own names.": events.orphans,
        f"The profile does not tell the FLOPs of every {some(sorted(events.sizeless), 5)}. It has "
        "the shapes of packed weights only if session.disable_prepacking is set.": events.sizeless,
        "A provider compiled part of the graph into one node. The profile cannot tell what is "
        "in it, so it counts as other.": any(_compiled(s.name, s.device) for s in sites),
    }
    return *filter(facts.get, facts), *unread_notes(events.unread, len(sites))


def _compiled(op: str, provider: str) -> bool:
    """Operators have no digits after an underscore; the names made up for partitions do."""
    is_provider = provider not in (CPU_PROVIDER, _DEVICE)
    return is_provider and (op == "EPContext" or op.rpartition("_")[2].isdecimal())


def _site(
    op: str, layer: str, provider: str, inputs: list[Tensor], outputs: list[Tensor]
) -> CallOrigin:
    if _compiled(op, provider):
        return CallOrigin(op, UNKNOWN, provider, fused=True, layer=layer)
    kind = kind_of(op)
    work = onnx_shapes.work_of(op, kind, inputs, outputs)
    return CallOrigin(op, kind, provider, is_fused(op), layer, work)


def _tensors(listed: object) -> list[Tensor]:
    """Return the tensors in a list such as `[{"float": [1, 64]}]`."""
    entries = [entry for entry in listed if isinstance(entry, dict)] if type(listed) is list else []
    return [
        Tensor(shape, DTYPES.get(spelling.lower(), spelling))
        for entry in entries
        for spelling, dims in entry.items()
        if (shape := shape_from(dims)) is not None
    ]
