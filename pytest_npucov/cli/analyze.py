"""`npucov analyze`: kernels, coverage and the simulated profile of one model."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_npucov.api.model import manifest_json
from pytest_npucov.cli import common
from pytest_npucov.guard.policy import given_floor
from pytest_npucov.report.formats import TERMINAL_FORMATS
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.speed import LateModule

if TYPE_CHECKING:
    from pytest_npucov.cli import analyze_report
else:
    analyze_report = LateModule("pytest_npucov.cli.analyze_report")  # a manifest needs no reports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_path_or_levels(parser)
    common.add_analysis_arguments(parser)
    common.add_report_arguments(parser)
    add = parser.add_argument
    add("--fail-under", type=float, metavar="PERCENT", help="exit 1 below this NPU coverage")
    add("--timeline", type=Path, metavar="FILE", help="write the simulated run for Perfetto")
    add(
        "--measured", type=Path, metavar="TRACE", help="set a profiler's file beside the simulation"
    )


def run(arguments: argparse.Namespace) -> int:
    floor = given_floor(arguments.fail_under, "--fail-under")
    if arguments.measured and arguments.format not in TERMINAL_FORMATS:
        raise NpucovError(
            "--measured", "is for the terminal", "Name the trace in a config to have it in reports."
        )
    model = common.model_from(arguments)
    problems = [] if floor is None else analyze_report.under_floor(model, floor)
    if arguments.format == "json":
        common.put_out(arguments, manifest_json(model))
    else:
        common.put_out(arguments, analyze_report.report(arguments, model, problems))
    if arguments.timeline:
        model.profile().write_timeline(arguments.timeline)
    for problem in problems:
        print(f"npucov: {printable(problem)}", file=sys.stderr)
    return int(bool(problems))
