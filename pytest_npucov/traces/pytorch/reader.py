"""Chrome traces from PyTorch's profiler."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from pytest_npucov.traces.op_kinds import is_fused, kernel_name, kind_of
from pytest_npucov.traces.profile import CallOrigin
from pytest_npucov.traces.pytorch import shapes as pytorch_shapes
from pytest_npucov.traces.pytorch.iterations import STEP, find_steps
from pytest_npucov.traces.pytorch.tree import LAUNCH, Owner, Tree
from pytest_npucov.traces.recording import (
    MOST_SITES,
    OUTSIDE,
    BadTrace,
    IntColumn,
    Recording,
    Spans,
    covered,
    self_times,
    total_by,
    unread_notes,
    window_of,
)
from pytest_npucov.traces.source import WANTED, Record

# By category in lower case: older releases wrote "Operator", "Runtime" and "Kernel".
_ROLES = {
    **dict.fromkeys(("cpu_op", "operator"), "op"),
    "user_annotation": "mark",
    **dict.fromkeys(("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"), "device"),
    **dict.fromkeys(("runtime", "cuda_runtime", "cuda_driver", "xpu_runtime"), "launch"),
    **dict.fromkeys(("xpu_driver", "privateuse1_runtime", "privateuse1_driver"), "launch"),
    **dict.fromkeys(("python_function", "trace", "gpu_user_annotation"), "ignored"),
    **dict.fromkeys(("cuda_sync", "overhead"), "ignored"),
}


def read(records: Iterable[Record], attribution: Owner, step: str | None) -> Recording:
    events = _Events()
    for record in records:
        events.add(record)
    if not events.has_ops and not len(events.kernels):
        found = ", ".join(sorted(events.unread)[:5])
        raise BadTrace(
            "is a Chrome trace with no op events" + (f" (it has: {found:.100})" if found else ""),
            f"Run the model while the profiler records ProfilerActivity.CPU. {WANTED}",
        )
    tree = Tree.of(events.host, events.sites, events.marks)
    owner = tree.owners(attribution)
    if len(events.kernels):
        return _device_recording(events, tree, owner, step)
    return _host_recording(events, tree, owner, attribution, step)


class _Events:
    """The events that matter, as columns."""

    def __init__(self) -> None:
        self.host, self.kernels = Spans(), Spans()
        self.sites: list[CallOrigin] = []
        self.marks: set[int] = set()
        """The sites that are annotations and not ops."""
        self.unread: Counter[str] = Counter()
        self.has_ops = False
        self._numbers: dict[tuple[str, str, str], int] = {}
        self._threads: dict[tuple[str, str], int] = {}

    def add(self, record: Record) -> None:
        if record.get("ph") != "X":
            if record.get("ph") == "B":  # other phases are instants, arrows and names
                self.unread[f"{record.get('cat')}, written as a begin and an end"] += 1
            return
        # The legacy profiler gives no categories.
        category = "cpu_op" if record.get("pid") == "CPU functions" else str(record.get("cat"))
        role = _ROLES.get(category.lower())
        if role is None:
            self.unread[category] += 1
        if role is None or role == "ignored":
            return
        name, args = str(record.get("name")), record.get("args")
        args = args if isinstance(args, dict) else {}
        place = (str(record.get("pid")), str(record.get("tid")))
        thread = self._threads.setdefault(place, len(self._threads))
        if role in ("op", "mark"):
            if name.startswith(f"{STEP}#"):
                name, role = STEP, "mark"
            self.has_ops |= role == "op"
            self.host.add(record, self._site(name, role, args if role == "op" else {}), thread)
            return
        link = args.get("correlation")
        link = link if type(link) is int and 0 <= link < 2**63 else -1
        if role == "launch":
            self.host.add(record, LAUNCH, thread, link)
        else:
            self.kernels.add(record, self._site(kernel_name(name), role, {}), thread, link)

    def notes(self) -> list[str]:
        return unread_notes(self.unread, len(self._numbers))

    def _site(self, name: str, role: str, args: Record) -> int:
        kind = kind_of(name)
        operands = ""
        if pytorch_shapes.SHAPES_KEY in args:
            operands = f"{args[pytorch_shapes.SHAPES_KEY]}{args.get(pytorch_shapes.TYPES_KEY)}"
            if kind in pytorch_shapes.KINDS_WITH_VALUES:
                operands += str(args.get(pytorch_shapes.VALUES_KEY))
        key = (name, role, operands)
        if key not in self._numbers and len(self._numbers) > MOST_SITES:
            key, args = (name, role, ""), {}
        if key not in self._numbers:
            self._numbers[key] = len(self.sites)
            if role == "mark":
                self.marks.add(len(self.sites))
            work = pytorch_shapes.work_of(name, kind, args)
            self.sites.append(CallOrigin(name, kind, "cpu", is_fused(name), work=work))
        return self._numbers[key]


def _host_recording(
    events: _Events, tree: Tree, owner: IntColumn, attribution: Owner, step: str | None
) -> Recording:
    own_ns = self_times(tree.start, tree.end, tree.parent)
    counted = (owner >= 0) & (~tree.is_mark | (attribution != "self"))
    calls = np.flatnonzero(owner == np.arange(len(owner)))
    time_ns = total_by(owner[counted], own_ns[counted], len(owner))[calls]
    del own_ns, counted
    sites, site = tree.sites_of(calls, "cpu")
    start, end = tree.start[calls], tree.end[calls]
    name, first, last = find_steps(tree.marks(), start, end, step)
    iteration = window_of(start, first, last)
    busy_ns = covered(start, np.minimum(end, last[iteration]), iteration, len(first))
    # An annotation inside an op takes its time from the op, and belongs to none.
    busy_ns = np.minimum(busy_ns, total_by(iteration + 1, time_ns, len(first) + 1)[1:])
    order = np.argsort(start, kind="stable")
    return Recording(
        "pytorch",
        sites,
        site[order],
        iteration[order],
        time_ns[order],
        wall_ns=last - first,
        idle_ns=last - first - busy_ns,
        step=name,
        notes=(*events.notes(), *_unmarked(name)),
    )


def _device_recording(events: _Events, tree: Tree, owner: IntColumn, step: str | None) -> Recording:
    start, end, kernel_site, _, link = events.kernels.take()
    launches = np.flatnonzero(tree.link >= 0)
    launches = launches[np.argsort(tree.link[launches])]
    launch = np.full(len(start), -1)
    if len(launches):
        near = launches[np.searchsorted(tree.link[launches], link) % len(launches)]
        launch = np.where(tree.link[near] == link, near, -1)
    # A place for the -1 of a kernel whose launch is not in the trace.
    op = np.append(owner, -1)[launch]
    issued = np.where(launch >= 0, np.append(tree.start, 0)[launch], start)

    name, first, last = find_steps(tree.marks(), issued, end, step)
    iteration = window_of(issued, first, last)
    # The device lags behind the host: an iteration lasts from the end of the previous one's
    # last kernel to the end of its own.
    inside = iteration != OUTSIDE
    np.maximum.at(last, iteration[inside], end[inside])
    last = np.maximum.accumulate(last)
    first[1:] = np.maximum(first[1:], last[:-1])
    clipped = np.maximum(start, first[iteration]), np.maximum(end, first[iteration])
    busy_ns = covered(*clipped, iteration, len(first))

    owned, orphans = np.flatnonzero(op >= 0), np.flatnonzero(op < 0)
    calls, earliest, call = np.unique(op[owned], return_index=True, return_inverse=True)
    sites, site = tree.sites_of(calls, "gpu")
    rows = np.concatenate((owned[earliest], orphans))
    site = np.concatenate((site, kernel_site[orphans] + len(sites)))
    sites += [kernel._replace(device="gpu") for kernel in events.sites]
    length = end - start
    time_ns = np.concatenate((total_by(call, length[owned], len(calls)), length[orphans]))
    notes = [*events.notes(), *_unmarked(name)]
    if len(orphans):
        notes.append(
            f"{len(orphans)} of {len(start)} device events were launched by no op in the trace, "
            "and go by their own names."
        )
    order = np.argsort(issued[rows], kind="stable")
    return Recording(
        "pytorch",
        sites,
        site[order],
        iteration[rows][order],
        time_ns[order],
        wall_ns=last - first,
        idle_ns=last - first - busy_ns,
        step=name,
        clock="device",
        notes=tuple(notes),
    )


def _unmarked(step: str) -> list[str]:
    if step:
        return []
    return [
        "Nothing marks iterations, so the whole trace counts as one. "
        "Wrap each run in torch.profiler.record_function()."
    ]
