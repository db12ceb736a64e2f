"""`npucov describe`: a starter description for the ops of a dump that have no rule."""

import argparse
import sys
from pathlib import Path

from pytest_npucov.cli import common
from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.dialects.declared.starter import Starter
from pytest_npucov.mlir.logged import dump_path
from pytest_npucov.mlir.reading.reader import read_module
from pytest_npucov.mlir.type_symbols import restore_type_symbols
from pytest_npucov.project.analysing import input_shapes
from pytest_npucov.project.cache import Cache
from pytest_npucov.project.discovery import candidates, find_dumps
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown, write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=dump_path, metavar="DUMP", help="one dump, or a folder of them")
    add("-o", "--output", type=Path, metavar="FILE", help="a new file; by default standard output")
    add("--target", action="append", help="leave out the ops that this target describes")
    common.add_kernel_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.output and arguments.output.exists():
        remedy = "Name a new file, and pass this one as --dialect to leave out what it describes."
        raise NpucovError(shown(arguments.output), "is there already", remedy)
    settings, starter = common.settings_from(arguments, arguments.path), Starter()
    dialect = settings.load_dialect(settings.load_targets())
    files = [*find_dumps(settings).files.values()] if settings.sizing else candidates(settings)
    shapes = input_shapes(settings, files[0], dialect, Cache(False))
    for file in files:
        module = read_module(file)
        restore_type_symbols(module)
        assumed = starter.with_wrappers(module, dialect)
        graph = build_graph(module, entry=settings.entries, input_shapes=shapes, dialect=assumed)
        starter.add(module, graph)
    if not starter:
        print("Every op has a rule, so there is nothing to describe.", file=sys.stderr)
    elif arguments.output:
        write_text(arguments.output, starter.text())
        print(
            f"Wrote a guess for {len(starter)} ops to {shown(arguments.output)}. Confirm each one."
        )
    else:
        sys.stdout.write(starter.text())
    return 0
