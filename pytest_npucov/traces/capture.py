"""Profile a model in one call. PyTorch and ONNX Runtime are imported only here, when asked for."""

import gzip
import importlib
import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown, unwritable
from pytest_npucov.traces.profile import CPU_PROVIDER, Attribution, MeasuredProfile
from pytest_npucov.traces.reading import read_trace

_STEP = "iteration"
# ONNX Runtime packs the filters of these ops, and then leaves their shapes out of a profile.
_PACKING = ("QLinearConv", "ConvTranspose", "NhwcFusedConv")
_INPUTS = "input_type_shape"


def profile_torch(
    module: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] = MappingProxyType({}),
    *,
    iterations: int = 10,
    warmup: int = 1,
    threads: int | None = None,
    attribution: Attribution = "self",
    groups: Mapping[str, str] = MappingProxyType({}),
    save_to: Path | str | None = None,
) -> MeasuredProfile:
    """Profile `module(*args, **kwargs)` in evaluation mode, without gradients.

    One tensor stands for a tuple of one. The module's mode and PyTorch's thread count are put
    back. `save_to` keeps the trace, gzipped if the name ends in `.gz`.
    """
    torch = _imported("torch", "profile_torch")
    runs = _runs("profile_torch", iterations, warmup)
    args = args if isinstance(args, tuple) else (args,)
    on_gpu = torch.cuda.is_initialized()
    activity = torch.profiler.ProfilerActivity
    activities = [activity.CPU, activity.CUDA] if on_gpu else [activity.CPU]
    modes = [(part, part.training) for part in module.modules()]
    threads_before = torch.get_num_threads()
    try:
        for part, _ in modes:  # an exported module refuses eval()
            part.training = False
        torch.set_num_threads(threads or threads_before)
        with (
            torch.no_grad(),
            torch.profiler.profile(activities=activities, record_shapes=True) as p,
        ):
            for _ in range(runs):
                with torch.profiler.record_function(_STEP):
                    module(*args, **kwargs)
                    if on_gpu:
                        torch.cuda.synchronize()
    finally:
        torch.set_num_threads(threads_before)
        for part, training in modes:
            part.training = training
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        p.export_chrome_trace(str(trace))
        source = _saved(trace, save_to) or type(module).__name__
        read = read_trace(trace, attribution=attribution, groups=groups, warmup=warmup, step=_STEP)
    return replace(read, source=source)


def profile_onnx(
    model: Any,
    inputs: Mapping[str, Any],
    *,
    providers: Sequence[Any] = (CPU_PROVIDER,),
    iterations: int = 10,
    warmup: int = 1,
    threads: int | None = None,
    groups: Mapping[str, str] = MappingProxyType({}),
    save_to: Path | str | None = None,
) -> MeasuredProfile:
    """Profile an ONNX file, its bytes or a ModelProto in ONNX Runtime, on arrays by input name."""
    runtime = _imported("onnxruntime", "profile_onnx")
    runs = _runs("profile_onnx", iterations, warmup)
    is_file = isinstance(model, (str, Path))
    name = shown(Path(model)) if is_file else "ONNX model"
    content = (
        str(model) if is_file else model if type(model) is bytes else model.SerializeToString()
    )

    def profiled(folder: str, count: int, packs_weights: bool) -> Path:
        options = runtime.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(folder, "trace" if packs_weights else "shapes"))
        options.intra_op_num_threads = threads or 0
        if not packs_weights:
            options.add_session_config_entry("session.disable_prepacking", "1")
        session = runtime.InferenceSession(content, options, providers=list(providers))
        try:
            for _ in range(count):
                session.run(None, dict(inputs))
        finally:
            trace = Path(session.end_profiling())
        return trace

    with tempfile.TemporaryDirectory() as folder:
        trace = profiled(folder, runs, packs_weights=True)
        if any(s.site.name in _PACKING and not s.site.work for s in read_trace(trace).stints):
            _add_filter_shapes(trace, profiled(folder, 1, packs_weights=False))
        source = _saved(trace, save_to) or name
        return replace(read_trace(trace, groups=groups, warmup=warmup), source=source)


def _add_filter_shapes(trace: Path, unpacked: Path) -> None:
    """Give the trace's convolutions the shapes that they have in a run without packed filters."""
    events, others = (json.loads(path.read_text("utf-8", "replace")) for path in (trace, unpacked))
    shapes = {
        event["name"]: event["args"][_INPUTS]
        for event in others
        if event["args"].get("op_name") in _PACKING and _INPUTS in event["args"]
    }
    for event in events:
        if event["name"] in shapes and _INPUTS in event["args"]:
            event["args"][_INPUTS][1:] = shapes[event["name"]][1:]
    trace.write_text(json.dumps(events), "utf-8")


def _imported(package: str, helper: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        cause = f"needs {package}, which cannot be imported: {error}"
        raise NpucovError(helper, cause, f"Install it: pip install {package}") from None


def _runs(helper: str, iterations: int, warmup: int) -> int:
    if iterations < 1 or warmup < 0:
        cause = f"cannot run {iterations} iterations after a warm-up of {warmup}"
        raise NpucovError(helper, cause, "Give at least 1 iteration, and a warm-up of 0 or more.")
    return warmup + iterations


def _saved(trace: Path, save_to: Path | str | None) -> str | None:
    if save_to is None:
        return None
    path = Path(save_to)
    draft = path.with_name(f".{path.name}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with trace.open("rb") as source, draft.open("wb") as file:
                if path.suffix == ".gz":
                    with gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
                        shutil.copyfileobj(source, packed)
                else:
                    shutil.copyfileobj(source, file)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from None
    return shown(path)
