"""A profiler's file into a measured profile."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from types import MappingProxyType

from pytest_npucov.graph.kinds import GROUPS
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import shown
from pytest_npucov.traces import onnx_runtime, tensorrt
from pytest_npucov.traces.estimated.reading import is_estimates
from pytest_npucov.traces.profile import (
    ATTRIBUTIONS,
    HOST_DEVICES,
    Attribution,
    Flow,
    MeasuredProfile,
)
from pytest_npucov.traces.pytorch import reader as pytorch
from pytest_npucov.traces.recording import BadTrace
from pytest_npucov.traces.source import WANTED, Record, records
from pytest_npucov.traces.summary import summarise

_EVENTS_KEY = "traceEvents"
_RECORDS_TO_TELL = 20


def read_trace(
    path: Path | str,
    *,
    attribution: Attribution = "self",
    groups: Mapping[str, str] = MappingProxyType({}),
    warmup: int | None = None,
    layer_info: Path | str | None = None,
    step: str | None = None,
) -> MeasuredProfile:
    """Read a PyTorch, ONNX Runtime or TensorRT profile, plain or gzipped.

    `groups` maps globs of op names to groups; the first that matches decides. `warmup` is how
    many iterations to leave out: by default the first, if there are several. `layer_info` is
    TensorRT's. `step` names the PyTorch annotation around each iteration, if the guess is wrong.
    """
    path = Path(path)
    place = shown(path)
    if is_estimates(path):
        remedy = "A compiler's CSV is read by `npucov trace`, or as traces.NAME in a config."
        raise NpucovError(place, "is a CSV, and no profiler's file", remedy)
    if attribution not in ATTRIBUTIONS:
        cause = f"cannot be read by {attribution!r} time"
        raise NpucovError(place, cause, suggest(attribution, ATTRIBUTIONS))
    for glob, group in groups.items():
        if group not in GROUPS:
            cause = f"{glob!r} cannot go into {group!r}, which is not a group"
            raise NpucovError(place, cause, suggest(group, GROUPS))
    with _opened(path) as (flow, events):
        if layer_info is not None and flow != "tensorrt":
            raise BadTrace("is not a TensorRT profile, so it has no layer info", "Leave it out.")
        if flow == "pytorch":
            recording = pytorch.read(events, attribution, step)
        elif flow == "onnxruntime":
            recording = onnx_runtime.read(events, attribution)
        else:
            recording = tensorrt.read(events, Path(layer_info) if layer_info else None)
        return summarise(recording, place, attribution, groups, warmup)


def read_host_work(path: Path, warmup: int | None, step: str | None) -> MeasuredProfile:
    """Return a CPU trace with its time on the ops whose work is known, each counted once."""
    with _opened(path) as (flow, events):
        if flow != "tensorrt":
            by_torch = flow == "pytorch"
            recording = (
                pytorch.read(events, "work", step)
                if by_torch
                else onnx_runtime.read(events, "self")
            )
            if any(site.device in HOST_DEVICES for site in recording.sites):
                return summarise(recording, shown(path), "top-level", {}, warmup)
        raise BadTrace("has no op that ran on the CPU", "Profile the model on the host CPU alone.")


def flow_of(path: Path) -> Flow:
    """Return which profiler wrote a file, from its first records."""
    with _opened(path) as (flow, _):
        return flow


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Flow, Iterator[Record]]]:
    try:
        with closing(records(path, _EVENTS_KEY)) as items:
            yield _tell(items)
    except BadTrace as error:
        raise NpucovError(shown(path), *error.args) from None


def _tell(items: Iterator[object]) -> tuple[Flow, Iterator[Record]]:
    first = [item for item in islice(items, _RECORDS_TO_TELL) if isinstance(item, dict)]
    events = chain(first, (item for item in items if isinstance(item, dict)))
    if first and tensorrt.is_profile(first[0]):
        return "tensorrt", events
    if any(record.get("cat") in onnx_runtime.CATEGORIES for record in first):
        return "onnxruntime", events
    if any("ph" in record for record in first):
        return "pytorch", events
    if first and "latencyMs" in first[0]:
        raise BadTrace("is the file of trtexec --exportTimes, which has no layers", WANTED)
    raise BadTrace("is JSON, but its records are not a profiler's", WANTED)
