"""`npucov plan`: which kernels to build next, and one model across targets."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path

from pytest_npucov.api.model import Model
from pytest_npucov.cli import common
from pytest_npucov.npu.plan import plan
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.report.terminal.plan import plan_record, plans_csv, plans_text
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown
from pytest_npucov.support.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="a folder of dumps, or one file")
    add("--target", action="append", help="a built-in name or a TOML file; repeat it to compare")
    common.add_kernel_arguments(parser)
    add("--steps", type=int, default=10, metavar="N", help="at most this many (default 10)")
    add("--power-state", metavar="NAME")
    add("--format", choices=("term", "json", "csv"), default="term")


def run(arguments: argparse.Namespace) -> int:
    if arguments.steps < 0:
        raise NpucovError("--steps", f"is {arguments.steps}", "Give 0 or more.")
    settings, records = common.settings_from(arguments, arguments.path), []
    for target in settings.load_targets():
        usual = Model(replace(settings, targets=(target,))).profile().simulation
        simulation = simulate(usual.graph, target, arguments.power_state, usual.placed)
        if not simulation.kernels:
            remedy = "`npucov analyze` lists what is uncosted, and why."
            raise NpucovError(shown(arguments.path), "has no kernel of known cost", remedy)
        with Progress(f"planning for {target.name}") as progress:
            records.append(
                plan_record(simulation, plan(simulation, arguments.steps, progress.update))
            )
    if arguments.format == "json":
        print(json.dumps({"targets": records}, indent=2))
    elif arguments.format == "csv":
        sys.stdout.write(plans_csv(records))
    else:
        print(plans_text(records))
    return 0
