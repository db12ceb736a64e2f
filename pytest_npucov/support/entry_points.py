"""What installed packages add through entry points: dialects, pipelines, targets and functions."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_npucov.support.errors import NpucovError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def entry_points(group: str) -> "dict[str, EntryPoint]":
    """Return the entry points of a group such as `npucov.dialects`, sorted by name."""
    return _found(group, tuple(sys.path))


def installed_files(group: str) -> dict[str, Path]:
    """Return the TOML file that each entry point of a group gives as a path."""
    return {name: installed_file(point) for name, point in entry_points(group).items()}


def installed_file(point: "EntryPoint") -> Path:
    found = loaded(point)
    if not (isinstance(found, str | os.PathLike) and Path(found).is_file()):
        remedy = "Make it the path of a TOML file that the package ships."
        raise NpucovError(_place(point), f"is {found!r}, which is not a file", remedy)
    return Path(found)


def loaded(point: "EntryPoint") -> object:
    try:
        return point.load()
    except (Exception, SystemExit) as error:
        remedy = "Mend the package that declares it, or uninstall it."
        raise NpucovError(_place(point), f"cannot be loaded: {error!r}", remedy) from error


def _place(point: "EntryPoint") -> str:
    return f"the entry point {point.name} = {point.value} of {point.group}"


@cache
def _found(group: str, folders: tuple[str, ...]) -> "dict[str, EntryPoint]":
    # importlib.metadata takes longer than a whole cached analysis, and most users need none of it.
    if f"[{group}]" not in _declarations(folders):
        return {}
    from importlib import metadata

    return {point.name: point for point in sorted(metadata.entry_points(group=group), key=str)}


@cache
def _declarations(folders: tuple[str, ...]) -> str:
    """Return the text of every installed package's list of entry points."""
    texts = []
    for folder in map(Path, folders):
        with suppress(OSError):
            for name in os.listdir(folder):  # noqa: PTH208 - a Path for each name costs too much
                if name.endswith((".dist-info", ".egg-info")):
                    with suppress(OSError):
                        texts.append((folder / name / "entry_points.txt").read_bytes())
    return b"\n".join(texts).decode(errors="replace")
