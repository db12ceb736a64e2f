"""Finds the baselines that npucov wrote and that nothing uses. A file in doubt is none of them."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

from pytest_npucov.guard.baselines.store import SNAPSHOTS, Stored, baseline_text, stored_keys
from pytest_npucov.project.config import Config
from pytest_npucov.project.guarded import keys_of
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import folded, read_text


def orphans(config: Config, gone: Collection[str] = ()) -> list[Path]:
    """Return the files of models, targets and traces that the config no longer has.

    A model of a glob that has no dumps may only not have been built, so it keeps its files unless
    it is named in `gone`. So does a model of another config that shares the folder.
    """
    found = list(_unused(config, _in_use(config, gone)))
    for other in config.neighbours if found else ():
        used = _in_use(other, ())
        found = [path for path in found if used.isdisjoint(map(_identity, (path, path.parent)))]
    return found


def _in_use(config: Config, gone: Collection[str]) -> set[str]:
    """Return the identity of each baseline, and of each folder of snapshots, that a model has."""
    return {
        _identity(config.baselines / name / file)
        for name, model in config.models.items()
        if name not in gone
        for file in (SNAPSHOTS, *(f"{key}.json" for key in keys_of(model)))
    }


def _identity(path: Path) -> str:
    """Return the same text for two paths that a link, or macOS or Windows, makes one file."""
    return folded(str(path.resolve()))


def _unused(config: Config, used: set[str]) -> Iterator[Path]:
    for folder in sorted(config.baselines.glob("*/")):
        if folder.is_symlink():  # what it leads to is someone else's
            continue
        path_of = Stored(folder).path
        keys = [key for key in stored_keys(folder) if _identity(path_of(key)) not in used]
        # A file that does not read as a baseline may be a user's own of the same name.
        ours = Stored.read(folder, "", keys).documents
        yield from map(path_of, ours)
        if ours and _identity(folder / SNAPSHOTS) not in used:
            yield from filter(_is_snapshot, sorted(folder.glob(f"{SNAPSHOTS}/*.*.json")))


def _is_snapshot(path: Path) -> bool:
    """Return whether a file is laid out exactly as `npu_snapshot` writes its data."""
    try:
        text = read_text(path)
        return text == baseline_text(json.loads(text))
    except (NpucovError, ValueError, RecursionError):
        return False
