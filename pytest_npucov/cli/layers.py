"""`npucov layers`: a model's layers as a tree, or some of them level by level."""

import argparse
import json
from dataclasses import asdict, replace

from msgspec import to_builtins

from pytest_npucov.api.layers import LayerDecomposition, Layers
from pytest_npucov.api.model import Model, layer_level, manifest_of
from pytest_npucov.cli.common import add_model_arguments, model_from
from pytest_npucov.layers.decomposition import Branch, build_tree
from pytest_npucov.npu.target.loading import is_made_up
from pytest_npucov.report.made_up import MADE_UP
from pytest_npucov.report.terminal.layers import Variant, lowering_text, tree_text, variants_text
from pytest_npucov.support.errors import NpucovError, suggest

_Output = tuple[object, str]
"""What the command shows, both as JSON data and as text."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    view = parser.add_mutually_exclusive_group().add_argument
    view("--depth", type=int, metavar="N", help="show the tree N levels deep")
    view("--select", metavar="GLOB", help="show what these modules become at each level")
    view("--class", dest="class_name", metavar="NAME", help="the same for a class of modules")
    view("--family", help="the same for a family of blocks, such as mlp")
    view("--lowering", action="store_true", help="show what became of each source op and FLOP")
    parser.add_argument("--level", help="of the tree and the weights; by default global-opt")
    parser.add_argument("--format", choices=("term", "json"), default="term")


def run(arguments: argparse.Namespace) -> int:
    if arguments.depth is not None and arguments.depth < 0:
        raise NpucovError("--depth", f"is {arguments.depth}", "Give 0 or more.")
    model = model_from(arguments)
    level = arguments.level or layer_level(model)
    if level not in model.levels:
        raise NpucovError("--level", f"the model has no {level!r}", suggest(level, model.levels))
    layers = LayerDecomposition(model)
    if arguments.lowering:
        data, text = _lowering(model, layers, level)
    elif arguments.select is not None:
        data, text = _variants(model, layers[arguments.select].at(level))
    elif arguments.class_name is not None:
        data, text = _variants(model, layers.of_class(arguments.class_name).at(level))
    elif arguments.family is not None:
        data, text = _variants(model, layers.of_family(arguments.family).at(level))
    else:
        data, text = _tree(model, level, arguments.depth)
    print(json.dumps(to_builtins(data), indent=1) if arguments.format == "json" else text)
    return 0


def _tree(model: Model, level: str, depth: int | None) -> _Output:
    summary = manifest_of(model).levels[level]
    on_npu = {entry.kernel for entry in model.coverage(level=level).placed if entry.on_npu}
    root = build_tree(summary.layers, model.graph(level).kernels, on_npu)
    title = f"{model.name} at {level}, on {model.target().name}"
    data = {"level": level, "tree": asdict(root if depth is None else _cut(root, depth))}
    text = tree_text(root, depth, title)
    if is_made_up(model.target().name, model.target().fingerprint):
        text += f"\n\n{MADE_UP}"
    return data, text


def _cut(branch: Branch, depth: int) -> Branch:
    below = tuple(_cut(child, depth - 1) for child in branch.branches) if depth else ()
    return replace(branch, branches=below)


def _variants(model: Model, chosen: Layers) -> _Output:
    variants = [
        Variant(alike.paths, {level: one.at(level).rows() for level in model.levels}, one.weights)
        for alike in chosen.variants()
        for one in (next(iter(alike)),)
    ]
    data = [
        {
            "layers": paths,
            "levels": {level: [asdict(row) for row in found] for level, found in rows.items()},
            "weights": [asdict(weight) for weight in weights],
        }
        for paths, rows, weights in variants
    ]
    return {"variants": data}, variants_text(variants)


def _lowering(model: Model, layers: LayerDecomposition, level: str) -> _Output:
    weights = layers[""].at(level).weights
    candidates = manifest_of(model).levels[level].fusion_candidates
    data = {
        "lowering": layers.lowering,
        "weights": [asdict(weight) for weight in weights],
        "fusion_candidates": candidates,
    }
    return data, lowering_text(manifest_of(model).lowering, weights, candidates)
