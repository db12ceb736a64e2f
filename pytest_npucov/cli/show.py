"""`npucov show`: a layer's kernels, dispatches, simulated time, what bounds it, and its IR."""

import argparse
import json

from msgspec import to_builtins

from pytest_npucov.api.model import dumps_of, manifest_of
from pytest_npucov.cli.common import add_model_arguments, model_from
from pytest_npucov.layers.selection import modules_of_kernels
from pytest_npucov.mlir.excerpts import excerpt, read_lines
from pytest_npucov.report.inspection import shown_layers
from pytest_npucov.report.terminal.inspection import layers_text
from pytest_npucov.support.errors import NpucovError, suggest

_LONGEST_BODY = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--layer", required=True, metavar="GLOB", help="a module's path, or a glob of paths")
    add("--level", help="by default the one that is simulated")
    add_model_arguments(parser)
    add("--format", choices=("term", "json"), default="term")
    add("-v", "--verbose", action="store_true", help="every layer, kernel and line")


def run(arguments: argparse.Namespace) -> int:
    if len(arguments.target or ()) > 1:
        raise NpucovError("--target", "is given twice", "A layer is shown on one target.")
    model = model_from(arguments)
    manifest, level = manifest_of(model), arguments.level or model.level
    if level not in manifest.levels:
        cause = f"the model has no kernels at {level!r}"
        raise NpucovError("--level", cause, suggest(level, manifest.levels))
    data, target = manifest.levels[level], next(iter(manifest.targets))
    working = {kernel.layer for kernel in data.kernels if not data.works[kernel.work].is_free}
    modules = modules_of_kernels(arguments.layer, working, "--layer")
    layers = shown_layers(manifest, target, level, modules)
    # Dispatches that share their code have the same lines.
    starts = [list(dict.fromkeys(n for k in layer.kernels for n in k.lines)) for layer in layers]
    wanted = {line + more for own in starts for line in own for more in range(_LONGEST_BODY)}
    text = read_lines(dumps_of(model).files[level], wanted)
    for layer, lines in zip(layers, starts, strict=True):
        layer.ir = excerpt(text, lines, with_bodies=True)
    if arguments.format == "json":
        shown = {"level": level, "file": data.file, "target": target, "layers": layers}
        print(json.dumps(to_builtins(shown), indent=1))
    else:
        print(layers_text(layers, manifest, target, level, arguments.verbose))
    return 0
