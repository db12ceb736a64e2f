"""The `npucov extract` command that a failure ends with."""

import glob
import re
import shlex
from collections.abc import Sequence

from pytest_npucov.graph.paths import unfold_path
from pytest_npucov.guard.findings import Diagnosis, Finding
from pytest_npucov.layers.tree import lineage, repeated
from pytest_npucov.manifest.levels import LEVELS, USUAL_LEVEL
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.project.config import Config
from pytest_npucov.project.discovery import Dumps
from pytest_npucov.project.settings import Settings
from pytest_npucov.report.text import layer_name
from pytest_npucov.support.files import shown

_BEFORE_DISPATCHES = LEVELS[: LEVELS.index(USUAL_LEVEL) + 1]


def levels_to_cut(dumps: Dumps) -> list[str]:
    """Return the levels at which ops still pass plain tensors, so that a part can stand alone."""
    return [name for name in dumps.files if name in (*dumps.pipeline.sources, *_BEFORE_DISPATCHES)]


def options_choosing(config: Config, name: str) -> list[str]:
    """Return the options that tell a model from the others of the config that have its dumps."""
    model = config.models[name]
    same = [other for other in config.models.values() if other.places == model.places]
    options = []
    if model.entry and len({other.entry for other in same}) > 1:
        options += ["--entry", model.entry]
    if model.sizing:
        for size in model.sizing.swept:
            options += ["--size", f"{size}={model.sizing.values[size]}"]
    return options


def add_extract_command(
    diagnosis: Diagnosis,
    manifest: Manifest,
    settings: Settings,
    dumps: Dumps,
    options: Sequence[str],
) -> None:
    """Choose the earliest level that has the layer, since every flag of the compiler acts later.

    A cause that is in no layer of those levels gets the whole model, without its weights.
    """
    names = [name for name in levels_to_cut(dumps) if name in manifest.levels]
    levels = {name: _modules(manifest.levels[name]) for name in names}
    levels = {name: modules for name, modules in levels.items() if modules}
    if not (levels and diagnosis.findings):
        return
    finding = diagnosis.findings[0]
    if diagnosis.first_level is None and not finding.layers:  # no part of the dumps is to blame
        return
    # A layer that only a later level knows is inside some module that an earlier one knows.
    choices = [
        (level, layer)
        for layer in reversed(lineage(_main_layer(finding)))
        for level, modules in levels.items()
        if layer in modules
    ]
    level, layer = choices[0]
    words = ["npucov", "extract", _not_an_option(shown(settings.path or dumps.files[level]))]
    layer, *others = _with_neighbours(layer, finding.neighbours, levels[level])
    words += _option("--level", level) + _option("--layer", _typed(layer))
    for other in others:
        words += _option("--with", _typed(other))
    folder = re.sub(r"[^\w.-]+", "_", manifest.model).lstrip(".") or "model"
    diagnosis.extract_command = shlex.join([*words, *options, "-o", f"reproducers/{folder}"])


def _with_neighbours(layer: str, neighbours: Sequence[str], modules: set[str]) -> list[str]:
    """Return the layer, or a neighbour around it, and then the neighbours outside that.

    The root, or a wrapper around all blocks, would bring the whole model for a kernel of its own.
    """
    wrappers = {""} | {o for m in modules if repeated(m) for o in lineage(m) if not repeated(o)}
    chosen = [layer, *(other for other in neighbours if other in modules - wrappers)]
    outermost = [next(outer for outer in lineage(each) if outer in chosen) for each in chosen]
    return list(dict.fromkeys(outermost))


def _modules(level: LevelData) -> set[str]:
    layers = {kernel.layer for kernel in level.kernels}
    return {module for layer in layers for module in lineage(layer)}


def _main_layer(finding: Finding) -> str:
    """Return the layer that the evidence is from. The root would be the whole model."""
    named = [*finding.kernel_lines, *finding.neighbours]
    named += [unfold_path(folded)[0] for folded in finding.layers]
    return next(filter(None, named), "")


def _typed(layer: str) -> str:
    """Return a layer as it can be typed: a character that no report prints becomes a wildcard."""
    if layer.isprintable():
        return layer_name(layer)
    return "".join(mark if mark.isprintable() else "?" for mark in glob.escape(layer))


def _option(name: str, value: str) -> list[str]:
    return [f"{name}={value}"] if value.startswith("-") else [name, value]


def _not_an_option(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
