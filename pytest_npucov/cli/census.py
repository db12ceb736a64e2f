"""`npucov census`: count the ops in MLIR files."""

import argparse
import json
import sys
from pathlib import Path

from pytest_npucov.mlir.census import census
from pytest_npucov.mlir.reading.reader import read_module
from pytest_npucov.report.text import csv_text, table
from pytest_npucov.support.errors import NpucovError, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--format", choices=("term", "json", "csv"), default="term")


def run(arguments: argparse.Namespace) -> int:
    counts: dict[str, dict[str, int]] = {}
    status = 0
    for name in arguments.files:
        try:
            counts[name] = census(read_module(Path(name)))[0]
        except NpucovError as error:
            print(f"npucov: {error}", file=sys.stderr)
            status = 2
    if arguments.format == "json":
        print(json.dumps(counts, indent=1))
    elif arguments.format == "csv":
        rows = [(name, *row) for name, ops in counts.items() for row in ops.items()]
        print(csv_text(("file", "op", "count"), rows), end="")
    else:
        for name, ops in counts.items():
            ranked = sorted(ops.items(), key=lambda row: -row[1])
            print(f"{printable(name)}: {sum(ops.values())} ops")
            print(table(("op", "count"), ranked, "lr"), end="\n\n")
    return status
