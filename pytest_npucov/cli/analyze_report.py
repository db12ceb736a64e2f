"""What `npucov analyze` says of a model, in every format but the manifest itself."""

import argparse
from pathlib import Path

from pytest_npucov.api.model import Model, manifest_of, settings_of
from pytest_npucov.cli import common
from pytest_npucov.guard.limits import broken_limits
from pytest_npucov.guard.policy import Policy
from pytest_npucov.report.formats import TERMINAL_FORMATS, render
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.report.terminal.run import run_text
from pytest_npucov.report.terminal.traces import comparison_text
from pytest_npucov.traces.compare import compare

_ASSUMED = (
    "What a data sheet does not give is assumed. "
    "`npucov targets FILE --model PATH` shows what matters."
)


def under_floor(model: Model, floor: float) -> list[str]:
    manifest, settings = manifest_of(model), settings_of(model)
    policy = Policy(fail_under=floor, allow_uncosted=settings.policy.allow_uncosted)
    return [
        line
        for name in manifest.targets
        for line in broken_limits(manifest, name, policy, settings.evidence)
    ]


def report(arguments: argparse.Namespace, model: Model, problems: list[str]) -> str:
    outcome = Outcome(
        model.name,
        "analysed",
        lambda: manifest_of(model),
        problems=problems,
        floor=arguments.fail_under,
    )
    if arguments.fail_under is not None:
        outcome.verdict = "failed" if problems else "passed"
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
