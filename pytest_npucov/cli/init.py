"""`npucov init`: writes the config for a folder of dumps, or for a folder of such folders."""

import argparse
import json
import os
import re
import tomllib
from pathlib import Path

from pytest_npucov.npu.target.loading import load_target
from pytest_npucov.patterns.definitions import read_patterns
from pytest_npucov.project.config import OWN_FILE, configured_in
from pytest_npucov.project.discovery import find_dumps, is_dump
from pytest_npucov.project.loading import settings_for
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.files import read_text, shown, write_text
from pytest_npucov.support.tables import read_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="DIR", help="a model's dumps, or a folder of such folders")
    add("--name", help="for the model; by default its folder's")
    add("--target", help="a built-in name or a TOML file")


def run(arguments: argparse.Namespace) -> int:
    folders = _model_folders(arguments.path)
    if arguments.name and len(folders) > 1:
        raise NpucovError(
            "--name",
            f"is for one model, and {shown(arguments.path)} holds {len(folders)}",
            "Leave it out.",
        )
    shared = Path("pyproject.toml")
    file = configured_in(Path()) or (shared if shared.is_file() else Path(OWN_FILE))
    before = read_table(file) if file.exists() else None
    prefixed = file.name == shared.name or (before is not None and "tool" in before)
    section = before and (before.table("tool").table("npucov") if prefixed else before)
    known = list(section.table("models")) if section else []
    if arguments.target:
        patterns = read_patterns(section.tables("patterns") if section else ())
        load_target(arguments.target, Path(), [pattern.kind for pattern in patterns])
    added, lines = "", []
    for folder in folders:
        settings = settings_for(folder)
        name = re.sub(r"[^\w-]+", "_", arguments.name or settings.name)
        levels = ", ".join(find_dumps(settings).files)
        lines.append(f"{name}: {'already there' if name in known else levels}")
        if name not in known:
            known.append(name)
            key = name if name.isascii() else _quoted(name)
            added += f"\n[{'tool.npucov.' * prefixed}models.{key}]\n"
            added += f"path = {_quoted(Path(os.path.relpath(folder)).as_posix())}\n"
            added += f"target = {_quoted(arguments.target)}\n" if arguments.target else ""
    if added:
        _append(file, added)
    print("\n".join(map(printable, lines)))
    print(f"{'Wrote' if added else 'Nothing to add to'} {shown(file)}. Next, store the baselines:")
    print("  pytest --npucov --npucov-update")
    return 0


def _model_folders(path: Path) -> list[Path]:
    def has_dumps(folder: Path) -> bool:
        return any(map(is_dump, folder.glob("*")))

    inside = [] if has_dumps(path) else sorted(filter(has_dumps, path.glob("*/")))
    return inside or [path]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _append(file: Path, added: str) -> None:
    """Add text to a file, and leave what is there as written, with its comments and line ends."""
    text = (f"{read_text(file).rstrip()}\n{added}" if file.exists() else added).lstrip("\n")
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        remedy = "Its models are an inline table, so add this to them by hand."
        raise NpucovError(shown(file), "cannot take another table", remedy, added.strip()) from None
    crlf = file.exists() and b"\r\n" in file.read_bytes()
    write_text(file, text.replace("\n", "\r\n") if crlf else text)
