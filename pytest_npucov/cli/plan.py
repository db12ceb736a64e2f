"""`npucov plan`: which kernels to build next, for one model or for all of the config."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_npucov.api.model import Model
from pytest_npucov.cli import common, configs
from pytest_npucov.npu.plan import plan, shared_plan
from pytest_npucov.npu.simulate import Simulation, simulate
from pytest_npucov.project.settings import Settings
from pytest_npucov.project.settled import as_stored
from pytest_npucov.report.terminal.plan import plan_record, plans_csv, plans_text
from pytest_npucov.report.terminal.shared_plan import shared_csv, shared_record, shared_text
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown
from pytest_npucov.support.progress import Progress

_WHY_UNCOSTED = "`npucov analyze` lists what is uncosted, and why."
_FOR_ONE_MODEL = (
    "input_shape",
    "size",
    "entry",
    "coverage_level",
    "pipeline",
    "dialect",
    "no_config",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "path",
        type=Path,
        nargs="?",
        metavar="PATH",
        help="dumps; by default all models of the config",
    )
    add("--target", action="append", help="a built-in name or a TOML file; repeat it to compare")
    common.add_kernel_arguments(parser)
    add("--steps", type=int, default=10, metavar="N", help="at most this many (default 10)")
    add("--power-state", metavar="NAME")
    add("--format", choices=("term", "json", "csv"), default="term")


def run(arguments: argparse.Namespace) -> int:
    if arguments.steps < 0:
        raise NpucovError("--steps", f"is {arguments.steps}", "Give 0 or more.")
    if arguments.path:
        records, as_csv, as_text = _of_one_model(arguments), plans_csv, plans_text
    else:
        records, as_csv, as_text = _of_the_project(arguments), shared_csv, shared_text
    if arguments.format == "json":
        print(json.dumps({"targets": records}, indent=2))
    elif arguments.format == "csv":
        sys.stdout.write(as_csv(records))
    else:
        print(as_text(records))
    return 0


def _simulations(settings: Settings, power_state: str | None) -> Iterator[Simulation]:
    for target in settings.load_targets():
        usual = Model(replace(settings, targets=(target,))).profile().simulation
        yield simulate(usual.graph, target, power_state, usual.placed)


def _of_one_model(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    settings, records = common.settings_from(arguments, arguments.path), []
    for simulation in _simulations(settings, arguments.power_state):
        if not simulation.kernels:
            raise NpucovError(shown(arguments.path), "has no kernel of known cost", _WHY_UNCOSTED)
        with Progress(f"planning for {simulation.target.name}") as progress:
            steps = plan(simulation, arguments.steps, progress.update)
        records.append(plan_record(simulation, steps))
    return records


def _of_the_project(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    """Return a plan for each target, over the models that have it."""
    for name in filter(vars(arguments).get, _FOR_ONE_MODEL):
        flag = f"--{name.replace('_', '-')}"
        raise NpucovError(flag, "is for one model", "Give its PATH, or say this in the config.")
    config = configs.config_from(arguments)
    by_target: dict[tuple[str, str], dict[str, Simulation]] = {}
    for name, model in config.models.items():
        settings = as_stored(model, config.baselines / name).with_targets(arguments.target or ())
        for simulation in _simulations(settings, arguments.power_state):
            target = simulation.target
            by_target.setdefault((target.name, target.fingerprint), {})[name] = simulation
    if not any(each.kernels for models in by_target.values() for each in models.values()):
        cause = "has no model with a kernel of known cost"
        raise NpucovError(shown(config.file), cause, _WHY_UNCOSTED)
    records = []
    for (target_name, _), models in by_target.items():
        costed = {name: simulation for name, simulation in models.items() if simulation.kernels}
        with Progress(f"planning for {target_name}") as progress:
            steps = shared_plan(costed, arguments.steps, progress.update)
        records.append(shared_record(models, steps))
    return records
