"""`npucov calibrate`: fit a target's host section to measured traces."""

import argparse
import json
import os
import statistics
from dataclasses import asdict
from pathlib import Path

from pytest_npucov.cli import common
from pytest_npucov.cli.trace import add_iteration_arguments
from pytest_npucov.npu.cost.host import host_toml
from pytest_npucov.npu.target.hardware import Host
from pytest_npucov.npu.target.loading import DEFAULT, Target
from pytest_npucov.report.terminal.traces import comparison_text
from pytest_npucov.report.text import table
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.figures import share_text
from pytest_npucov.support.files import shown, write_text
from pytest_npucov.traces.calibration import Prediction, completed, fit_host, leave_one_out, predict
from pytest_npucov.traces.compare import Pair
from pytest_npucov.traces.reading import read_host_work

_SHAPES_SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a PyTorch or ONNX Runtime trace from the host CPU, with shapes",
    )
    parser.add_argument(
        "--check",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a trace to predict and not to fit; repeatable (default: leave each out in turn)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="TOML", help="the target file to write"
    )
    parser.add_argument(
        "--target", default=DEFAULT, help="the built-in target or file that the new one extends"
    )
    common.add_dialect_argument(parser)
    common.add_config_argument(parser, "the target may list the kinds of this config's patterns")
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    add_iteration_arguments(parser)
    parser.add_argument("--format", choices=("term", "json"), default="term")


def run(arguments: argparse.Namespace) -> int:
    base = common.target_from(arguments)
    _refuse_misuse(arguments, base)
    fitting, checks = (
        [read_host_work(path, arguments.warmup, arguments.step) for path in paths]
        for paths in (arguments.files, arguments.check)
    )
    fitted = fit_host(fitting, base.host.watts)
    if checks:
        predictions = [predict(profile, completed(fitted, base.host)) for profile in checks]
    else:
        predictions = leave_one_out(fitting, base.host)
    method = "not fitted to" if checks else "each left out of the fit in turn"
    write_text(arguments.output, _target_toml(arguments, base, fitted, predictions, method))
    if arguments.format == "json":
        print(json.dumps(_json(arguments.output, fitted, predictions), indent=2))
    else:
        print(_text(arguments.output, base, predictions, method))
    return 0


def _refuse_misuse(arguments: argparse.Namespace, base: Target) -> None:
    seen = set()
    for path in (*arguments.files, *arguments.check):
        if path.resolve() in seen:
            remedy = "Give each trace once: an error on a fitted trace would flatter the fit."
            raise NpucovError(shown(path), "is given twice", remedy)
        seen.add(path.resolve())
    if len(seen) < 2:
        remedy = "Give a second trace, or one to predict with --check."
        raise NpucovError("calibrate", "has no trace to try the fit on", remedy)
    output = arguments.output
    if output.resolve() in {*seen, *(file.resolve() for file in base.files)}:
        raise NpucovError(shown(output), "is one of the inputs", "Give --output another name.")
    if os.path.isfile(output) and not arguments.force:  # noqa: PTH113 - never raises
        raise NpucovError(shown(output), "exists", "Give another name, or --force to replace it.")


def _error(prediction: Prediction) -> float:
    error = prediction.comparison.total.error
    assert error is not None  # a prediction has measured time
    return error


def _mean_error(predictions: list[Prediction]) -> float:
    return statistics.mean(abs(_error(prediction)) for prediction in predictions)


def _target_toml(
    arguments: argparse.Namespace,
    base: Target,
    fitted: Host,
    predictions: list[Prediction],
    method: str,
) -> str:
    parent = arguments.target
    if base.files:
        relative = os.path.relpath(base.files[0].resolve(), arguments.output.parent.resolve())
        parent = f"./{Path(relative).as_posix()}"
    comments = [
        "The host section was fitted by npucov calibrate to:",
        *(f"  {path.name}" for path in arguments.files),
        f"Error of the simulated time on traces, {method}:",
        *(
            f"  {Path(p.source).name}: {_error(p):+.1%}, "
            f"on ops with {share_text(p.covered_share)} of its op time"
            for p in predictions
        ),
        "A rate of 1000000 means that the other figures explain all of that group's time.",
        "Traces tell nothing of watts, nor of dtypes and groups that are not listed here.",
    ]
    head = "".join(f"# {printable(line)}\n" for line in comments)
    return f"{head}\nextends = {json.dumps(parent, ensure_ascii=False)}\n\n{host_toml(fitted)}"


def _json(output: Path, fitted: Host, predictions: list[Prediction]) -> object:
    def figures(pair: Pair) -> dict[str, float | None]:
        times = {"simulated_us": pair.simulated_us, "measured_us": pair.measured_us}
        return {**times, "error": pair.error}

    held_out = [
        {
            "file": prediction.source,
            **figures(prediction.comparison.total),
            "covered_share": prediction.covered_share,
            "groups": {pair.name: figures(pair) for pair in prediction.comparison.groups},
            "gemm_shapes": {pair.name: figures(pair) for pair in prediction.comparison.gemm_shapes},
        }
        for prediction in predictions
    ]
    return {
        "output": shown(output),
        "host": asdict(fitted),
        "held_out": held_out,
        "mean_error": _mean_error(predictions),
    }


def _text(output: Path, base: Target, predictions: list[Prediction], method: str) -> str:
    details = [
        f"{printable(p.source)}\n{comparison_text(p.comparison, _SHAPES_SHOWN)}"
        for p in predictions
    ]
    rows = [(p.source, f"{_error(p):+.1%}", share_text(p.covered_share)) for p in predictions]
    verdict = (
        f"Simulated against measured time on traces, {method}:\n"
        + table(("trace", "error", "op time with known work"), rows, "lrr")
        + f"\nmean error {_mean_error(predictions):.1%}"
    )
    wrote = printable(f"Wrote {shown(output)}. Figures that it does not list are {base.name}'s.")
    return "\n\n".join([*details, verdict, wrote])
