"""Arguments that several subcommands share."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_npucov.api.loading import settings_for
from pytest_npucov.api.model import Model
from pytest_npucov.cli.configs import add_config_choice, project_config, tell_config
from pytest_npucov.mlir.logged import dump_path, logged, moment_of
from pytest_npucov.npu.target.loading import Target, load_target
from pytest_npucov.project.config import Config
from pytest_npucov.project.pipelines.iree import IREE
from pytest_npucov.project.pipelines.loading import check_level_names, load_pipeline
from pytest_npucov.project.pipelines.pipeline import Pipeline
from pytest_npucov.project.settings import Settings, refuse_twins
from pytest_npucov.project.settled import as_stored
from pytest_npucov.project.sweeps import resized
from pytest_npucov.report.formats import FORMATS, write_report
from pytest_npucov.support.errors import NpucovError, some
from pytest_npucov.support.files import shown


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", type=dump_path, metavar="PATH", help="a folder of dumps, or one file"
    )
    add_analysis_arguments(parser)


def add_path_or_levels(parser: argparse.ArgumentParser) -> None:
    dumps = parser.add_mutually_exclusive_group(required=True)
    dumps.add_argument(
        "path", type=dump_path, nargs="?", metavar="PATH", help="a folder of dumps, or one file"
    )
    dumps.add_argument(
        "--level",
        action="append",
        dest="level_files",
        metavar="NAME=FILE",
        help="in place of PATH: the dump of each level, in order; FILE may be LOG@PASS",
    )


def add_analysis_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", action="append", help="a built-in name or a TOML file; may be repeated")
    add_kernel_arguments(parser)
    add("--modules", type=Path, metavar="FILE", help="the output of print(model)")
    add("--no-cache", action="store_true", help="neither read nor write the cache")


def add_kernel_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that decide a model's kernels. `settings_from` needs these and `target`."""
    add = parser.add_argument
    add("--input-shape", action="append", default=[], metavar="1x96", help="one for each argument")
    add("--size", action="append", default=[], metavar="NAME=N", help="sets a dynamic size")
    add("--entry", metavar="FUNCTION", help="the entry point, when there are several")
    add("--coverage-level", metavar="LEVEL", help="by default the last that decides placement")
    add("--pipeline", metavar="NAME", help="the compiler's levels: a name or a TOML file")
    add_dialect_argument(parser)
    add_config_choice(parser)
    parser.set_defaults(modules=None)


def add_dialect_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dialect",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="[[dialect]] tables that describe your ops; may be repeated",
    )


def repeated_options(arguments: argparse.Namespace) -> list[str]:
    """Return the options with which another command finds the same kernels and layers."""
    options = ["--no-config"] if arguments.no_config else []
    for name in ("config", "input_shape", "size", "entry", "pipeline", "dialect"):
        given = getattr(arguments, name)
        for value in given if isinstance(given, list) else filter(None, [given]):
            options += [f"--{name.replace('_', '-')}", str(value)]
    return options


def shared_settings(arguments: argparse.Namespace) -> Settings:
    """Return the top-level settings of the project, with the files of `--dialect` first."""
    shared = Settings("", Path())
    if config := project_config(arguments):
        shared = config.shared
        tell_config(arguments, config)
    return replace(shared, dialects=(*getattr(arguments, "dialect", ()), *shared.dialects))


def target_from(arguments: argparse.Namespace) -> Target:
    """Load the target that `--target` names. It may list kinds that the config defines."""
    return load_target(arguments.target, Path(), shared_settings(arguments).own_kinds())


def settings_from(
    arguments: argparse.Namespace, path: Path, alike: Sequence[Path] = ()
) -> Settings:
    """Return the settings for a path: those of the config's model there, or its top-level ones.

    If no model is at `path`, one that is at a path of `alike` lends its settings.
    """
    settings, entry = settings_for(path), (arguments.entry or "").removeprefix("@") or None
    sizes = _sizes(arguments.size)
    if config := project_config(arguments):
        model = _chosen_model(arguments, config, [path, *alike], entry, sizes)
        if model is None:
            settings = replace(config.shared, name=settings.name, path=path, every_level=True)
        else:
            settings = _reading(as_stored(model, config.baselines / model.name), path)
        tell_config(arguments, config, model)
    settings = resized(settings, arguments.input_shape, sizes)
    if entry and entry != settings.entry:
        settings = _narrowed(settings, entry, not arguments.input_shape)
    pipeline = arguments.pipeline and load_pipeline(arguments.pipeline, Path(), "--pipeline")
    return replace(
        settings.with_targets(arguments.target or ()),
        pipeline=pipeline or settings.pipeline,
        dialects=(*arguments.dialect, *settings.dialects),
        coverage_level=arguments.coverage_level or settings.coverage_level,
        modules=arguments.modules or settings.modules,
    )


def _chosen_model(
    arguments: argparse.Namespace,
    config: Config,
    paths: Sequence[Path],
    entry: str | None,
    sizes: dict[str, int],
) -> Settings | None:
    """Return the model at the first of the paths that has any. `entry` and `sizes` choose."""
    for path in paths:
        same = config.models_at(path)
        same = [model for model in same if model.entry == entry] or same
        if len({model.entry for model in same}) > 1:
            cause = f"is the path of the models {', '.join(model.name for model in same)}"
            raise NpucovError(shown(path), cause, "Choose one with --entry.")
        same = [m for m in same if m.sizing and sizes.items() <= m.sizing.values.items()] or same
        if same:
            if not arguments.input_shape:
                _refuse_sweep(same, sizes, path)
            return same[0]
    return None


def _reading(model: Settings, path: Path) -> Settings:
    """Return a model's settings for the dumps at `path`, be they its own, one of them or others."""
    real = path.resolve()
    if model.path and model.path.resolve() == real and not moment_of(path):
        return model
    levels = [level for level, file in model.files.items() if file.resolve() == real]
    if moment_of(path):
        levels = [level for level in levels if moment_of(model.files[level]) == moment_of(path)]
    elif path.is_file() and model.files and all(map(moment_of, model.files.values())):
        in_this_log = {level: logged(path, moment_of(file)) for level, file in model.files.items()}
        return replace(model, path=None, files=in_this_log)
    if path.is_dir() and not model.files:
        return model.moved_to(path)
    # The levels that the model names need not be among these dumps.
    some_dumps = replace(model, levels=None, coverage_level=None, every_level=True)
    if path.is_file() and len(model.files) == 1 and model.path is None:
        levels = list(model.files)
    if levels:
        return replace(some_dumps, path=None, files={levels[0]: path})
    return replace(some_dumps, path=path, files={})


def _sizes(texts: list[str]) -> dict[str, int]:
    sizes = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not re.fullmatch("[0-9]{1,18}", value) or name in sizes:
            remedy = "Give each name one whole number, as in context=1024."
            raise NpucovError("--size", f"cannot be {text!r}", remedy)
        sizes[name] = int(value)
    return sizes


def _refuse_sweep(models: list[Settings], sizes: dict[str, int], path: Path) -> None:
    """Raise if the command line leaves several values of a sweep to choose from."""
    sweep = [model for model in models if model.sweep == models[0].sweep]
    each = [model.sizing for model in sweep if model.sizing]
    for name in each[0].swept if each else ():
        if name not in sizes and len({sizing.values[name] for sizing in each}) > 1:
            cause = f"is the path of the models {some([model.name for model in sweep], 6)}"
            remedy = f"Choose one, as with --size {name}={each[0].values[name]}."
            raise NpucovError(shown(path), cause, remedy)


def _narrowed(settings: Settings, entry: str, has_own_shapes: bool) -> Settings:
    """Return the settings for one function. It stays the prefill or the decode step if it was."""
    sizing = settings.sizing
    if sizing and has_own_shapes and any(sizing.shapes.values()):
        sizing = replace(sizing, is_narrowed=True)
    prefill = entry if settings.prefill == entry else ""
    decode = entry if settings.decode == entry else ""
    plain = None if prefill or decode else entry
    return replace(settings, entry=plain, prefill=prefill, decode=decode, sizing=sizing)


def model_from(
    arguments: argparse.Namespace,
    path: Path | None = None,
    alike: Sequence[Path] = (),
    *,
    alone: bool = False,
) -> Model:
    """With `alone`, figures and traces count only if their files lie among these dumps."""
    path = path or arguments.path
    settings = settings_from(arguments, path, alike) if path else _level_by_level(arguments)
    refuse_twins(settings.target_names, "--target")
    if alone and path:
        settings = settings.with_reports_in(path)
    return Model(settings, cached=not arguments.no_cache, parallel=True)


def _level_by_level(arguments: argparse.Namespace) -> Settings:
    """Return the settings for `--level NAME=FILE`. The model is named after the first file."""
    pairs = [text.partition("=") for text in arguments.level_files]
    for text, (_, _, file) in zip(arguments.level_files, pairs, strict=True):
        if not file:
            raise NpucovError("--level", f"{text!r} names no file", "Write it as top=model.mlir.")
    names = [name for name, _, _ in pairs]
    check_level_names(names, "--level")
    files = {name: dump_path(file) for name, _, file in pairs}
    settings = settings_from(arguments, files[names[0]])
    own = None if IREE.in_order(names) == names else Pipeline.of("own", names)
    return replace(settings, path=None, files=files, pipeline=settings.pipeline or own)


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=FORMATS, default="term")
    add("-o", "--output", type=Path, metavar="FILE", help="by default standard output")
    add("--color", choices=("auto", "yes", "no"), default="auto")


def in_colour(arguments: argparse.Namespace) -> bool:
    suits = sys.stdout.isatty() and not arguments.output and not os.environ.get("NO_COLOR")
    return bool(arguments.color == "yes" or (arguments.color == "auto" and suits))


def put_out(arguments: argparse.Namespace, text: str) -> None:
    text = text if text.endswith("\n") else f"{text}\n"
    if arguments.output:
        write_report(arguments.format, arguments.output, text)
    else:
        sys.stdout.write(text)
