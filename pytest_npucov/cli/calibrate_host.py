"""The part of `npucov calibrate` that fits a target's host section to measured traces."""

import argparse
import statistics
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from pytest_npucov.npu.cost.host import host_toml
from pytest_npucov.npu.target.hardware import Host
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.report.terminal.traces import comparison_text
from pytest_npucov.report.text import table
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.figures import share_text
from pytest_npucov.traces.calibration import Prediction, completed, fit_host, leave_one_out, predict
from pytest_npucov.traces.compare import Pair
from pytest_npucov.traces.reading import read_host_work

_SHAPES_SHOWN = 8


class Calibration(NamedTuple):
    """The result of a fit: the comments and the figures of the new target file, and the report."""

    comments: list[str]
    toml: str
    record: Mapping[str, object]
    text: str


def calibrate_host(arguments: argparse.Namespace, base: Target) -> Calibration:
    if len(arguments.files) + len(arguments.check) < 2:
        remedy = "Give a second trace, or one to predict with --check."
        raise NpucovError("calibrate", "has no trace to try the fit on", remedy)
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
    comments = _comments(arguments.files, predictions, method)
    record, text = _json(fitted, predictions), _text(predictions, method)
    return Calibration(comments, host_toml(fitted), record, text)


def _error(prediction: Prediction) -> float:
    error = prediction.comparison.total.error
    assert error is not None  # a prediction has measured time
    return error


def _mean_error(predictions: list[Prediction]) -> float:
    return statistics.mean(abs(_error(prediction)) for prediction in predictions)


def _comments(files: list[Path], predictions: list[Prediction], method: str) -> list[str]:
    return [
        "The host section was fitted by npucov calibrate to:",
        *(f"  {path.name}" for path in files),
        f"Error of the simulated time on traces, {method}:",
        *(
            f"  {Path(p.source).name}: {_error(p):+.1%}, "
            f"on ops with {share_text(p.covered_share)} of its op time"
            for p in predictions
        ),
        "A rate of 1000000 means that the other figures explain all of that group's time.",
        "Traces tell nothing of watts, nor of dtypes and groups that are not listed here.",
    ]


def _json(fitted: Host, predictions: list[Prediction]) -> Mapping[str, object]:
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
        "host": asdict(fitted),
        "held_out": held_out,
        "mean_error": _mean_error(predictions),
    }


def _text(predictions: list[Prediction], method: str) -> str:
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
    return "\n\n".join([*details, verdict])
