"""Pipelines from TOML files: the built-in ones, those of installed packages and the user's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_npucov.mlir.logged import WHEN, read_moment
from pytest_npucov.project.pipelines.iree import IREE
from pytest_npucov.project.pipelines.pipeline import Clues, Pipeline
from pytest_npucov.support.entry_points import installed_files
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import folded, shown
from pytest_npucov.support.tables import Table, read_table

_BUILT_IN = ("sophgo", "tenstorrent", "onnx-mlir", "intel", "vela")
_KEYS = ("levels", "skipped", "names", "marks", "passes", "traces", "how_to_dump")
_LEVEL_NAME = re.compile(r"\w[\w.+-]{0,63}")


def load_pipeline(name: str, base: Path, place: str) -> Pipeline:
    """Load a pipeline by its name, or from a file relative to `base`. `place` asks for it."""
    if name == IREE.name:
        return IREE
    files = _named_files()
    if name in files:
        return _read(files[name], name)
    if not name.lower().endswith(".toml"):
        remedy = f"{suggest(name, [IREE.name, *files])} A file of your own ends in .toml."
        raise NpucovError(place, f"there is no pipeline {name!r}", remedy)
    if not (base / name).is_file():
        raise NpucovError(
            place, f"the pipeline {shown(base / name)} is not there", "Mend the path."
        )
    return _read(base / name, Path(name).stem)


def other_pipelines() -> Iterator[Pipeline]:
    """Yield each pipeline but IREE's that a folder may be recognised as, installed ones first."""
    return (_read(file, name) for name, file in _named_files().items())


def check_level_names(names: Sequence[str], place: str) -> None:
    seen: set[str] = set()
    for name in names:
        if not _LEVEL_NAME.fullmatch(name):
            remedy = "Use up to 64 letters, digits and the marks _.+-, and start with no mark."
            raise NpucovError(place, f"{name!r} cannot name a level", remedy)
        if folded(name) in seen:
            raise NpucovError(place, f"two levels are named {name!r}", "Rename one.")
        seen.add(folded(name))


def _named_files() -> dict[str, Path]:
    built_in = {name: Path(__file__).with_name(f"{name}.toml") for name in _BUILT_IN}
    installed = installed_files("npucov.pipelines")
    return {name: file for name, file in installed.items() if name not in built_in} | built_in


def _read(file: Path, name: str) -> Pipeline:
    table = read_table(file).allow(*_KEYS)
    levels, skipped = table.require("levels").texts("levels") or (), table.texts("skipped") or ()
    if not levels:
        raise table.error("levels", "is empty", "List the compiler's levels in order.")
    check_level_names([*levels, *skipped], table.place("levels"))
    names, marks = (_clues(table.table(key), (*levels, *skipped)) for key in ("names", "marks"))
    traces, found = table.table("traces"), Pipeline.of(name, levels)
    passes = table.table("passes").allow(*levels)
    return replace(
        found,
        # A file that is called after its level needs no clue.
        names=(*names, *((level, (level, f"*[._-]{level}")) for level in levels)),
        marks=marks,
        skipped=skipped,
        passes=tuple((level, read_moment(passes.table(level).allow(*WHEN))) for level in passes),
        how_to_dump=table.text("how_to_dump") or found.how_to_dump,
        traces=tuple((trace, traces.text(trace) or "") for trace in traces),
    )


def _clues(table: Table, stages: Sequence[str]) -> Clues:
    clues = tuple((stage, table.texts(stage) or ()) for stage in table.allow(*stages))
    for stage, texts in clues:
        if not all(text.strip() for text in texts):
            raise table.error(stage, "holds an empty string, which fits any dump", "Remove it.")
    return clues
