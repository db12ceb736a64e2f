"""`npucov extract`: a file for each distinct kernel, or a layer as a module of its own."""

import argparse
import json
import sys
from pathlib import Path
from typing import get_args

from msgspec import to_builtins

from pytest_npucov.api.model import Model, dumps_of, manifest_of, settings_of
from pytest_npucov.cli import common
from pytest_npucov.graph.paths import fold_paths
from pytest_npucov.importer.value_shapes import value_shapes
from pytest_npucov.layers.selection import modules_of_kernels
from pytest_npucov.mlir.reading.source import read_source
from pytest_npucov.project.analysing import input_shapes
from pytest_npucov.project.cache import Cache
from pytest_npucov.project.failures.commands import levels_to_cut
from pytest_npucov.project.pipelines.iree import IREE
from pytest_npucov.report.terminal.extracted import Extracted, extracted_text
from pytest_npucov.report.text import layer_name
from pytest_npucov.reproducers.catalogue import Reproducer, kernel_reproducers, layer_reproducers
from pytest_npucov.reproducers.dump import Dump
from pytest_npucov.reproducers.weights import WeightsAs
from pytest_npucov.support.checkout import Checkout
from pytest_npucov.support.errors import NpucovError, printable, some, suggest
from pytest_npucov.support.files import shown, write_text
from pytest_npucov.support.speed import collector_paused

_MARK = "Cut out by npucov extract"
_LINES_NAMED = 5
_ONES = "The weights that it holds as constants are all ones."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="a folder of dumps, or one file")
    add("--level", help="the dump to cut from; by default the first")
    add("--layer", metavar="GLOB", help="a file for each distinct layer that matches")
    add(
        "--with",
        action="append",
        default=[],
        dest="added",
        metavar="GLOB",
        help="put these layers into each file too; may be repeated",
    )
    add(
        "--weights",
        choices=get_args(WeightsAs),
        help="by default arguments; a layer has IREE's parameters, or ones for Torq and Vela",
    )
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write to")
    add("--format", choices=("term", "json"), default="term")
    common.add_kernel_arguments(parser)
    add("--no-cache", action="store_true", help="neither read nor write the cache")
    parser.set_defaults(target=None)


def run(arguments: argparse.Namespace) -> int:
    if arguments.added and arguments.layer is None:
        raise NpucovError("--with", "adds to a layer", "Give --layer too.")
    model = common.model_from(arguments)
    level = _level_to_cut(model, arguments.level, arguments.path)
    file = dumps_of(model).files[level]
    with collector_paused():
        dump = _read(model, level)
        found = _reproducers(arguments, model, dump)
    _refuse_overwriting(arguments.output, found, model)
    files = [_write(each, arguments.output, file.name) for each in found]
    if lost := dump.sites.lost:
        lines = some(list(map(str, lost)), _LINES_NAMED)
        note = f"{shown(file)}: no file has the kernels of line {lines}, which no function holds"
        print(printable(f"npucov: {note}"), file=sys.stderr)
    if arguments.format == "json":
        print(json.dumps({"level": level, "files": to_builtins(files)}, indent=1))
    else:
        print(extracted_text(files, level, shown(arguments.output), arguments.layer is not None))
    return 0


def _read(model: Model, level: str) -> Dump:
    settings, files = settings_of(model), dumps_of(model).files
    text = Checkout(settings.base).relative(read_source(files[level]))
    dump = Dump(text, shown(files[level]), model.graph(level))
    if settings.sizing or settings.input_shapes:
        dialect = settings.load_dialect(settings.load_targets())
        given = input_shapes(settings, next(iter(files.values())), dialect, Cache(False))
        dump.shapes = value_shapes(dump.module, settings.entries, given, dialect)
    return dump


def _write(found: Reproducer, folder: Path, source: str) -> Extracted:
    counts, layers = (found.count, found.load_time_count), fold_paths(found.layers)
    shapes = found.draft.input_shapes
    told = Extracted(found.file, found.name, *counts, found.flops, layers, found.line, shapes)
    comments = [f"{_MARK}: {layer_name(found.name)}, from {source}:{found.line}"]
    if shapes:
        comments.append(f"Its sizes in the model:{told.shape_options}")
    if found.draft.has_ones:
        comments.append(_ONES)
    write_text(folder / found.file, found.draft.text(list(map(printable, comments))))
    return told


def _level_to_cut(model: Model, wanted: str | None, path: Path) -> str:
    dumps = dumps_of(model)
    possible = levels_to_cut(dumps)
    if wanted is not None and wanted not in dumps.files:
        cause = f"{shown(path)} has no dump of the level {wanted!r}"
        raise NpucovError("--level", cause, suggest(wanted, possible or dumps.files))
    level = wanted or next(iter(dumps.files))
    if level in possible:
        return level
    if possible:
        remedy = f"Use --level {possible[-1]}, and compile the file from there."
    else:
        early = "input" if dumps.pipeline.name == IREE.name else dumps.pipeline.levels[0]
        remedy = f"Dump the level {early} too, and cut that. {dumps.pipeline.how_to_dump}"
    cause = f"cannot be cut at {level}: its ops are already bound to dispatches or to memory"
    raise NpucovError(shown(path), cause, remedy)


def _reproducers(arguments: argparse.Namespace, model: Model, dump: Dump) -> list[Reproducer]:
    if arguments.layer is None:
        return kernel_reproducers(dump, arguments.weights or "arguments")
    layers = {kernel.layer for kernel in dump.graph.kernels}
    modules = modules_of_kernels(arguments.layer, layers, "--layer")
    added = {m for glob in arguments.added for m in modules_of_kernels(glob, layers, "--with")}
    return layer_reproducers(dump, modules, added, arguments.weights or _usual(model, dump))


def _usual(model: Model, dump: Dump) -> WeightsAs:
    """A compiler hoists and packs only what it knows to be constant, and an argument is not.

    One that lays out its own launches packs the weights into them, and so needs their values.
    """
    if manifest_of(model).coverage.basis == "reported":
        return "ones"
    dumps = dumps_of(model)
    has_phases = dumps.pipeline.name == IREE.name and len(dumps.files) > 1
    return "parameters" if has_phases or dump.is_for_iree else "arguments"


def _refuse_overwriting(folder: Path, found: list[Reproducer], model: Model) -> None:
    if folder.resolve() in {file.resolve().parent for file in dumps_of(model).files.values()}:
        cause = "holds the dumps, and new files there would be taken for dumps too"
        raise NpucovError(shown(folder), cause, "Give -o a folder of its own.")
    mark = f"// {_MARK}".encode()
    for path in (folder / each.file for each in found):
        if path.exists():
            with path.open("rb") as stream:
                if stream.read(len(mark)) != mark:
                    cause = "is there already, and npucov did not write it"
                    raise NpucovError(shown(path), cause, "Move it, or give -o another folder.")
