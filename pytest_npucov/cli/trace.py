"""`npucov trace`: GEMM against non-GEMM time in measured profiler files."""

import argparse
import json
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import to_builtins

from pytest_npucov.cli import configs
from pytest_npucov.project.settings import TraceSettings
from pytest_npucov.report.html.trace_chart import chart_html
from pytest_npucov.report.terminal import traces
from pytest_npucov.report.terminal.estimates import estimates_text
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import write_text
from pytest_npucov.traces.estimated.reading import is_estimates, read_estimates
from pytest_npucov.traces.profile import ATTRIBUTIONS, MeasuredProfile
from pytest_npucov.traces.reading import flow_of, read_trace
from pytest_npucov.traces.stored import MeasuredData, measured_data


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a PyTorch, ONNX Runtime or TensorRT profile, plain or gzipped; or a compiler's CSV",
    )
    parser.add_argument(
        "--attribution",
        choices=ATTRIBUTIONS,
        help="whether time goes to the op that spent it (default) or to the outermost op",
    )
    parser.add_argument(
        "--group",
        action="append",
        default=[],
        metavar="GLOB=GROUP",
        help="put the ops that match into a group; repeatable",
    )
    add_iteration_arguments(parser)
    parser.add_argument(
        "--layer-info",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="from trtexec --exportLayerInfo; once for each TensorRT profile, in their order",
    )
    parser.add_argument(
        "--top", type=_count, default=10, metavar="N", help="ops to list (default 10); 0 for all"
    )
    parser.add_argument("--format", choices=("term", "json", "csv"), default="term")
    configs.add_config_choice(parser)
    parser.add_argument(
        "--chart", type=Path, metavar="HTML", help="also write the stacked bar chart to this file"
    )


def add_iteration_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--warmup",
        type=_count,
        metavar="N",
        help="iterations to leave out (default: the first, if there are several)",
    )
    parser.add_argument(
        "--step", metavar="NAME", help="the PyTorch annotation around each iteration"
    )


def run(arguments: argparse.Namespace) -> int:
    files = list(dict.fromkeys(arguments.files))
    if any(is_estimates(Path(file)) for file in files):
        return _print_estimates(files, arguments)
    groups = _groups(arguments.group)
    layer_info = _layer_info(files, arguments.layer_info)
    if arguments.chart and any(Path(file).resolve() == arguments.chart.resolve() for file in files):
        raise NpucovError(arguments.chart, "is one of the traces", "Give --chart another name.")
    profiles = {}
    for file in files:
        own = _configured(arguments, Path(file))
        profiles[file] = read_trace(
            Path(file),
            attribution=arguments.attribution or own.attribution,
            groups=groups or own.groups,
            warmup=own.warmup if arguments.warmup is None else arguments.warmup,
            layer_info=layer_info.get(file, own.layer_info),
            step=arguments.step or own.step,
        )
    names = {name for profile in profiles.values() for name in profile.ops}
    for glob in groups:
        if glob not in names and not any(fnmatchcase(name, glob) for name in names):
            raise NpucovError(f"--group {glob}", "matches no op", suggest(glob, names))

    data = {file: measured_data(profile) for file, profile in profiles.items()}
    if arguments.format == "json":
        print(json.dumps(_json(data), indent=2))
    elif arguments.format == "csv":
        print(traces.profiles_csv(list(profiles.values())), end="")
    else:
        print(_text(profiles, data, arguments.top))
    if arguments.chart:
        write_text(arguments.chart, chart_html(data))
    return 0


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _configured(arguments: argparse.Namespace, path: Path) -> TraceSettings:
    """Return the settings that the project's config gives a trace, or else the usual ones."""
    if config := configs.project_config(arguments):
        for model in config.models.values():
            for trace in model.traces.values():
                if trace.path.resolve() == path.resolve():
                    configs.tell_config(arguments, config, model)
                    return trace
    return TraceSettings(path)


def _groups(rules: list[str]) -> dict[str, str]:
    groups: dict[str, str] = {}
    for rule in rules:
        glob, _, group = rule.rpartition("=")
        if not glob:
            remedy = "Write it like --group 'mylib::*=gemm'."
            raise NpucovError(f"--group {rule}", "is not GLOB=GROUP", remedy)
        groups.setdefault(glob, group)
    return groups


def _layer_info(files: list[str], given: list[Path]) -> dict[str, Path]:
    engines = [file for file in files if given and flow_of(Path(file)) == "tensorrt"]
    if len(engines) != len(given):
        raise NpucovError(
            "--layer-info",
            f"names {len(given)} for {len(engines)} TensorRT profiles",
            "Give it once for each TensorRT profile, in their order.",
        )
    return dict(zip(engines, given, strict=True))


def _print_estimates(files: list[str], arguments: argparse.Namespace) -> int:
    if len(files) > 1 or arguments.chart or arguments.group or arguments.format == "csv":
        cause = "holds estimated cycles and no times, so it is only listed, as text or JSON"
        estimated = next(file for file in files if is_estimates(Path(file)))
        raise NpucovError(estimated, cause, "Give it alone, without --chart or --group.")
    estimates = read_estimates(Path(files[0]))
    if arguments.format == "json":
        print(json.dumps({"file": files[0], **to_builtins(estimates)}, indent=2))
    else:
        print(estimates_text(estimates, arguments.top))
    return 0


def _json(data: dict[str, MeasuredData]) -> object:
    """Return one object for one file, and a list of them for several."""
    objects = [
        {"file": file, **to_builtins(own.exact), **to_builtins(own.times)}
        for file, own in data.items()
    ]
    return objects if len(objects) > 1 else objects[0]


def _text(profiles: dict[str, MeasuredProfile], data: dict[str, MeasuredData], top: int) -> str:
    parts = [
        traces.profile_text(profile, traces.method_text(data[file]), top)
        for file, profile in profiles.items()
    ]
    bars = traces.bars_text({file: profile.group_shares for file, profile in profiles.items()})
    return "\n\n".join([*parts, bars])
