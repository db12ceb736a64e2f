"""`npucov passes`: the figures of a compilation pass by pass, and where two runs part."""

import argparse
import json
import sys
from pathlib import Path

from pytest_npucov.cli import common, configs
from pytest_npucov.project.passes import describe_parting, describe_run, first_parting, read_runs
from pytest_npucov.report.terminal.passes import parting_csv, parting_text, run_csv, run_text

_MOST_ERRORS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "first",
        type=Path,
        metavar="LOG_OR_TREE",
        help="a log of --mlir-print-ir-after-all, or a folder of --mlir-print-ir-tree-dir",
    )
    parser.add_argument(
        "second", type=Path, nargs="?", metavar="OTHER", help="a second run to compare it with"
    )
    parser.add_argument("--format", choices=("term", "json", "csv"), default="term")
    common.add_dialect_argument(parser)
    configs.add_config_choice(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = common.shared_settings(arguments)
    dialect = settings.load_dialect(settings.load_targets())
    runs = read_runs([path for path in (arguments.first, arguments.second) if path], dialect)
    errors = [error for one in runs for error in one.errors]
    parting = first_parting(*runs) if arguments.second else None
    if not arguments.second:
        report = describe_run(runs[0])
    elif errors and not parting:
        raise errors[0]  # runs that were not read in full cannot be said to agree
    else:
        report = describe_parting(runs, parting)
    if arguments.format == "json":
        print(json.dumps(report, indent=1))
    elif arguments.format == "csv":
        print(parting_csv(report) if arguments.second else run_csv(report), end="")
    else:
        print(parting_text(report) if arguments.second else run_text(report))
    for error in errors[:_MOST_ERRORS]:
        print(f"npucov: {error}", file=sys.stderr)
    if len(errors) > _MOST_ERRORS:
        print(f"npucov: {len(errors) - _MOST_ERRORS} more dumps cannot be read", file=sys.stderr)
    return 1 if parting else 2 if errors else 0
