"""`npucov accept`: baselines from the manifests that a failed run left, without compiling again."""

import argparse
from functools import partial
from pathlib import Path

from pytest_npucov.api.census import Census, census_at
from pytest_npucov.cli import configs
from pytest_npucov.guard.baselines.store import baseline_text
from pytest_npucov.manifest.storage import parse_manifest
from pytest_npucov.manifest.versions import ANALYSIS
from pytest_npucov.project.config import Config
from pytest_npucov.project.guarded import Guard, keys_of
from pytest_npucov.report.diagnosis import diagnosis_text
from pytest_npucov.support.errors import NpucovError, printable, suggest
from pytest_npucov.support.files import read_text, shown, write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", type=Path, metavar="PATH", help="the --npucov-obtained folder, or one manifest"
    )
    configs.add_config_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    config, path = configs.config_from(arguments), arguments.path
    files = sorted(path.glob("*.json")) if path.is_dir() else [path]
    if not files:
        raise NpucovError(
            shown(path), "holds no manifests", "Give the folder that --npucov-obtained filled."
        )
    # Everything is read before anything is written, so that a bad file changes nothing.
    for guard in [_guard(config, file) for file in files]:
        name = guard.settings.name
        if guard.diagnosis.figures:
            print(diagnosis_text(name, guard.diagnosis))
        changed = [
            key
            for key, document in guard.obtained.items()
            if document != guard.stored.documents.get(key)
        ]
        for key in changed:
            write_text(guard.stored.path(key), baseline_text(guard.obtained[key]))
            print(f"wrote {printable(shown(guard.stored.path(key)))}")
        if not changed:
            print(f"{printable(name)}: the baselines already agree")
    return 0


def _guard(config: Config, file: Path) -> Guard:
    manifest = parse_manifest(read_text(file), shown(file))
    name = manifest.model
    if name not in config.models:
        cause = f"is of the model {name!r}, which {shown(config.file)} does not have"
        raise NpucovError(shown(file), cause, suggest(name, config.models))
    if manifest.analysis != ANALYSIS:
        cause = f"was made by npucov {manifest.npucov}, which analyses differently from this one"
        raise NpucovError(shown(file), cause, "Install the version that CI uses.")
    guard = Guard(config, name, manifest)
    if set(guard.obtained) != set(keys_of(guard.settings)):
        cause = f"has other targets or traces than the config gives {name}"
        raise NpucovError(shown(file), cause, "Check out the commit that the run was of.")
    guard.refuse_update(Census(name, list(manifest.levels), partial(census_at, manifest)))
    return guard
