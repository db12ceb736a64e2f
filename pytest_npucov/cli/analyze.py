"""`npucov analyze`: kernels, coverage and the simulated profile of one model."""

import argparse
import sys
from pathlib import Path

from pytest_npucov.api.model import Model, manifest_json, manifest_of, settings_of
from pytest_npucov.cli import common
from pytest_npucov.guard.limits import broken_limits
from pytest_npucov.guard.policy import Policy, given_floor
from pytest_npucov.report.formats import TERMINAL_FORMATS, render
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.report.terminal.run import run_text
from pytest_npucov.report.terminal.traces import comparison_text
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.traces.compare import compare

_ASSUMED = (
    "What a data sheet does not give is assumed. "
    "`npucov targets FILE --model PATH` shows what matters."
)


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
    problems = [] if floor is None else _under_floor(model, floor)
    as_stored = arguments.format == "json" and floor is None
    common.put_out(
        arguments, manifest_json(model) if as_stored else _report(arguments, model, problems)
    )
    if arguments.timeline:
        model.profile().write_timeline(arguments.timeline)
    for problem in problems:
        print(f"npucov: {printable(problem)}", file=sys.stderr)
    return int(bool(problems))


def _under_floor(model: Model, floor: float) -> list[str]:
    manifest, settings = manifest_of(model), settings_of(model)
    policy = Policy(fail_under=floor, allow_uncosted=settings.policy.allow_uncosted)
    return [
        line
        for name in manifest.targets
        for line in broken_limits(manifest, name, policy, settings.evidence)
    ]


def _report(arguments: argparse.Namespace, model: Model, problems: list[str]) -> str:

    outcome = Outcome(
        model.name,
        "analysed",
        lambda: manifest_of(model),
        problems=problems,
        floor=arguments.fail_under,
    )
    if arguments.fail_under is not None:
        outcome.verdict = "failed" if problems else "passed"
    if arguments.format == "json":
        return manifest_json(model)
    if arguments.format not in TERMINAL_FORMATS:
        return render(arguments.format, Run([outcome]))
    missing, colour = arguments.format == "term-missing", common.in_colour(arguments)
    text = run_text(Run([outcome]), missing=missing, details=True, colour=colour)
    if any(model.target(name).has_data_sheet for name in settings_of(model).target_names):
        text += f"\n\n{_ASSUMED}"
    return f"{text}\n\n{_beside(model, arguments.measured)}" if arguments.measured else text


def _beside(model: Model, trace: Path) -> str:
    from pytest_npucov.traces.reading import read_trace

    # By self time, a GEMM's own work would be spread over the ops that it calls.
    measured = read_trace(trace, attribution="top-level")
    return comparison_text(compare(model.profile().events, measured.events))
