"""The part of `npucov calibrate` that fits an NPU's figures to known cycles."""

import argparse
import json
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_npucov.api.model import Model, manifest_of
from pytest_npucov.cli import common
from pytest_npucov.cli.calibrate_host import Calibration
from pytest_npucov.npu.fitting.fit import HELD_OUT_EVERY, Case, Fit, FittedRow, fit_npu
from pytest_npucov.npu.fitting.references import read_references
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.npu.target.own_costs import OwnCosts
from pytest_npucov.report.text import table
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.figures import number
from pytest_npucov.support.files import shown
from pytest_npucov.support.progress import Progress

_ROWS_SHOWN = 8
_WORSE = "On the rows held out, the fit is worse than its target. Fit to more rows, or do without."


def calibrate_npu(arguments: argparse.Namespace, base: Target) -> Calibration:
    if len(arguments.model) != len(arguments.files):
        remedy = "Give --model PATH once for each CSV: the dumps that hold its kernels."
        cause = f"has {len(arguments.files)} CSV and {len(arguments.model)} --model"
        raise NpucovError("calibrate", cause, remedy)
    if arguments.check:
        remedy = f"Leave it out: one in {HELD_OUT_EVERY} kernels is always kept apart."
        raise NpucovError("--check", "is for traces", remedy)
    pairs = zip(arguments.files, arguments.model, strict=True)
    cases, totals = zip(*(_case(arguments, base, *pair) for pair in pairs), strict=True)
    if len({reference.name for case in cases for reference in case.references}) < HELD_OUT_EVERY:
        remedy = f"Give the cycles of at least {HELD_OUT_EVERY} different kernels."
        raise NpucovError("calibrate", "has too few rows to fit and to try the fit on", remedy)
    with Progress("fitting") as progress:
        fit = fit_npu(cases, progress.update)
    sides = {
        "fitted": [row for row in fit.rows if not row.held_out],
        "held_out": [row for row in fit.rows if row.held_out],
    }
    errors = {name: _errors(rows) for name, rows in sides.items()}
    unused, after = sum(totals) - len(fit.rows), errors["held_out"]["after"]
    comments = [
        "These figures were fitted by npucov calibrate to:",
        *(f"  {path.name}" for path in arguments.files),
        f"Error of the simulated cycles on {len(sides['held_out'])} rows that were not fitted:",
        f"  {after['median']:.1%} median, {after['worst']:.1%} worst",
    ]
    record = {
        "figures": {".".join(key): value for key, value in fit.new.items()},
        "errors": errors,
        "rows": [row._asdict() for row in fit.rows],
        "unused_rows": unused,
    }
    return Calibration(comments, _toml(fit), record, _text(fit, sides, unused))


def _case(arguments: argparse.Namespace, base: Target, file: Path, path: Path) -> tuple[Case, int]:
    """Return a model with the rows of its file, and how many rows the file has."""
    settings = common.settings_from(argparse.Namespace(**vars(arguments) | {"target": []}), path)
    model = Model(replace(settings, targets=(replace(base, own_costs=OwnCosts()),)))
    simulation = model.profile().simulation
    dump = Path(manifest_of(model).levels[model.level].file)
    references, total = read_references(file, simulation, dump, base.kinds)
    if not references:
        remedy = (
            "Check --model, --target and --coverage-level. For Vela's report, convert the "
            "network to TOSA with --emit-debug-info."
        )
        cause = f"has no row for a kernel that {shown(path)} runs on {base.name}"
        raise NpucovError(shown(file), cause, remedy)
    return Case(simulation, references), total


def _errors(rows: Sequence[FittedRow]) -> dict[str, dict[str, float]]:
    found = {}
    for when in ("before", "after"):
        sizes = [abs(getattr(row, when) / row.cycles - 1) for row in rows]
        found[when] = {"median": statistics.median(sizes), "worst": max(sizes)}
    return found


def _toml(fit: Fit) -> str:
    lines = [f"fitted = {json.dumps(['.'.join(key) for key in fit.new])}"]
    for key, value in fit.new.items():
        parts = (part if part.isidentifier() else json.dumps(part) for part in key)
        lines.append(f"{'.'.join(parts)} = {value}")
    return "\n".join(lines) + "\n"


def _text(fit: Fit, sides: dict[str, list[FittedRow]], unused: int) -> str:
    figures = [(".".join(key), f"{fit.old[key]:g}", f"{new:g}") for key, new in fit.new.items()]
    worst = sorted(dict.fromkeys(sides["held_out"]), key=lambda r: -abs(r.after / r.cycles - 1))
    rows = [
        (
            row.name,
            number(row.cycles),
            number(round(row.after)),
            f"{row.after / row.cycles - 1:+.1%}",
        )
        for row in worst[:_ROWS_SHOWN]
    ]
    summary = []
    for name, own in sides.items():
        errors = (f"{e['median']:.1%} ({e['worst']:.1%})" for e in _errors(own).values())
        summary.append((name.replace("_", " "), len(own), *errors))
    before, after = (each["median"] for each in _errors(sides["held_out"]).values())
    blocks = [
        table(("figure", "was", "fitted"), figures, "lrr") if figures else "No figure changed.",
        table(("held out, the worst first", "cycles", "simulated", "error"), rows, "lrrr"),
        "Error of the simulated cycles, median (worst):\n"
        + table(("rows", "count", "before", "after"), summary, "lrrr"),
        _WORSE if after > before else "",
        f"Rows without cycles or without a kernel on the NPU: {unused}." if unused else "",
    ]
    return "\n\n".join(filter(None, blocks))
