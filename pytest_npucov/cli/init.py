"""`npucov init`: writes the config for a folder of dumps, or for a folder of such folders."""

import argparse
import json
import os
import re
import tomllib
from dataclasses import replace
from pathlib import Path

from pytest_npucov.api.loading import settings_for
from pytest_npucov.cli import common
from pytest_npucov.npu.placement import is_one_nameless
from pytest_npucov.patterns.definitions import read_patterns
from pytest_npucov.project.config import OWN_FILE, configured_in
from pytest_npucov.project.discovery import find_dumps, recognised, traces_beside
from pytest_npucov.project.pipelines.iree import IREE, devices_in
from pytest_npucov.project.pipelines.loading import load_pipeline
from pytest_npucov.project.pipelines.pipeline import is_dump
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.files import read_text, shown, write_text
from pytest_npucov.support.tables import Table, read_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="DIR", help="a model's dumps, or a folder of such folders")
    add("--name", help="for the model; by default its folder's")
    add("--target", help="a built-in name or a TOML file")
    add("--pipeline", metavar="NAME", help="a name or a TOML file; by default it is recognised")
    common.add_dialect_argument(parser)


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
    shared_keys = section or Table({}, str(file))
    dialects = (*arguments.dialect, *map(Path, shared_keys.texts("dialects") or ()))
    patterns = read_patterns(shared_keys.tables("patterns"))
    targets = (arguments.target,) if arguments.target else ()
    Settings("", Path(), patterns=patterns, dialects=dialects, targets=targets).load_targets()
    wanted = arguments.pipeline or shared_keys.text("pipeline")
    named = load_pipeline(wanted, Path(), "--pipeline") if wanted else None
    added, lines = "", []
    for folder in folders:
        settings = settings_for(folder)
        name = re.sub(r"[^\w-]+", "_", arguments.name or settings.name)
        pipeline = named or recognised(settings)
        dumps = find_dumps(replace(settings, pipeline=pipeline))
        levels = ", ".join(dumps.files)
        if pipeline is not IREE:
            levels += f" ({pipeline.name})"
        lines.append(f"{name}: {'already there' if name in known else levels}")
        if name not in known:
            known.append(name)
            models = "tool.npucov.models" if prefixed else "models"
            added += f"\n[{models}.{_key(name)}]\n"
            is_implied = pipeline is IREE or (named and not arguments.pipeline)
            keys = {
                "path": _relative(folder),
                "pipeline": None if is_implied else arguments.pipeline or pipeline.name,
                "dialects": list(map(_relative, arguments.dialect)),
                "target": arguments.target,
                **{
                    f"traces.{_key(n)}": _relative(f)
                    for n, f in traces_beside(pipeline, folder).items()
                },
            }
            added += "".join(f"{key} = {_quoted(value)}\n" for key, value in keys.items() if value)
            devices = devices_in([*dumps.files.values()][-1])
            if devices and not is_one_nameless(devices):
                added += "# List the NPU's alone, and coverage is what the compiler put there:\n"
                added += f"# npu_devices = {_quoted(devices)}\n"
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


def _relative(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _quoted(name)


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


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
