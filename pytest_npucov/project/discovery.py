"""Finds a model's dumps, and tells which level each is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_npucov.manifest.levels import (
    DISPATCH_LEVELS,
    LEVELS,
    SOURCE_LEVELS,
    in_order,
    nearest_to_usual,
)
from pytest_npucov.mlir.reading.source import read_start
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError, some
from pytest_npucov.support.files import shown, unreadable

_DUMP = re.compile(r"(?P<stem>[^.].*?)\.mlir(?:bc)?(?:\.(?:gz|xz))?", re.IGNORECASE)
_PHASE = re.compile(r"\.\d+\.([a-z][a-z-]*)$", re.IGNORECASE)
_RENAMED = {"global-optimization": "global-opt"}
_PAST_STREAM = ("executable-", "hal", "vm", "end")
# The first of these that a file holds outside comments and strings gives its level.
_MARKS = (
    ("vm", ("vm.module",)),
    ("hal", ("hal.executable.variant", "hal.executable.binary")),
    ("stream", ("stream.executable", "stream.cmd.", "stream.async.")),
    ("flow", ("flow.executable",)),
    ("dispatch-creation", ("flow.dispatch.workgroups", "flow.dispatch.region")),
    ("torch", ("torch.vtensor", "torch.tensor", "torch.aten.", "torch.operator")),
    ("stablehlo", ("stablehlo.",)),
    ("tosa", ("tosa.",)),
    ("global-opt", ("__hoisted_", "iree_tensor_ext.compute_barrier", "stream.affinity.default")),
)
# Lowered dumps keep these: attribute names, and the one TOSA op that lives on in linalg bodies.
_LEFTOVERS = ("tosa.apply_scale", "tosa.description", "tosa.target_env", "stablehlo.precision")
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"(?!\s*\()|//.*')
_FILES_NAMED = 6
_HOW_TO_DUMP = "Dump them with iree-compile --dump-compilation-phases-to=DIR, or mend the path."


@dataclass(frozen=True)
class Dumps:
    files: dict[str, Path]
    """By level, in order."""
    notes: tuple[str, ...]


def is_dump(file: Path) -> bool:
    return _DUMP.fullmatch(file.name) is not None and not file.is_dir()


def candidates(settings: Settings) -> list[Path]:
    """Every file that may be one of the model's dumps, without opening any."""
    found = list(settings.files.values())
    for file in found:
        if not file.is_file():
            raise NpucovError(shown(file), f"is not there{_asked_by(settings)}", _HOW_TO_DUMP)
    path = settings.path
    if path is None:
        return found
    if not path.exists():
        remedy = f"{_HOW_TO_DUMP} If it is gone for good, take it out of the config and run "
        remedy += f"`npucov prune`, or for a model of a glob `npucov prune {settings.name}`."
        raise NpucovError(
            shown(path),
            f"is not there{_asked_by(settings)}",
            remedy if settings.place else _HOW_TO_DUMP,
        )
    if not path.is_dir():
        return [*found, path]
    try:
        inside = sorted(filter(is_dump, path.iterdir()))
    except OSError as error:
        raise unreadable(path, error) from None
    if not inside and not found:
        raise NpucovError(shown(path), f"holds no .mlir files{_asked_by(settings)}", _HOW_TO_DUMP)
    return [*found, *(file for file in inside if file not in found)]


def _asked_by(settings: Settings) -> str:
    return f" (the model {settings.name} at {settings.place})" if settings.place else ""


def find_dumps(settings: Settings) -> Dumps:
    by_level: dict[str, list[Path]] = {}
    for file in candidates(settings)[len(settings.files) :]:
        by_level.setdefault(phase_of(file) or _level_by_content(file), []).append(file)
    # IREE's `start` phase is a copy of the exported model.
    for file in by_level.pop("start", ()):
        by_level.setdefault(_level_by_content(file), [file])
    by_level |= {level: [file] for level, file in settings.files.items()}
    skipped = [
        file.name for level, files in by_level.items() if level not in LEVELS for file in files
    ]
    files = {
        level: _only(level, by_level[level]) for level in in_order(by_level) if level in LEVELS
    }
    if not files:
        cause = f"has only dumps from after the stream phase: {some(skipped, _FILES_NAMED)}"
        raise NpucovError(shown(settings.path or settings.base), cause, "Give a dump up to stream.")
    notes = (
        [f"Not read, as no level up to stream: {some(skipped, _FILES_NAMED)}."] if skipped else []
    )
    return Dumps(files, tuple(notes))


@dataclass(frozen=True)
class Guarded:
    """The levels that are guarded, and the part that some of them play."""

    levels: tuple[str, ...]
    coverage: str
    """Where coverage and the profile are taken: the last level with dispatches, if there is one."""
    layers: str
    """Where layers are shown unless another level is asked for."""
    notes: tuple[str, ...]
    """What is not guarded."""


def guarded_levels(settings: Settings, found: Iterable[str]) -> Guarded:
    """Choose the levels that the settings list, or else the usual ones and the last."""
    found = list(found)
    wanted = [*(settings.levels or ()), *filter(None, [settings.coverage_level])]
    for level in wanted:
        if level not in found:
            place = shown(settings.path) if settings.path else settings.place
            raise NpucovError(
                place, f"has no dump of the level {level}, only {', '.join(found)}", _HOW_TO_DUMP
            )
    usual = [n for n in found if n in (*SOURCE_LEVELS, "input", "global-opt", *settings.files)]
    chosen = settings.levels or (found if settings.every_level else usual or found)
    early = in_order([*chosen, *wanted])
    last = [] if settings.levels else [name for name in found if name in DISPATCH_LEVELS][-1:]
    levels = in_order([*early, *last])
    layers = settings.coverage_level or nearest_to_usual(early)
    dispatched = [name for name in levels if name in DISPATCH_LEVELS]
    coverage = settings.coverage_level or (dispatched[-1] if dispatched else layers)
    return Guarded(tuple(levels), coverage, layers, _unguarded(levels, found))


def _unguarded(levels: list[str], found: list[str]) -> tuple[str, ...]:
    if "stream" in levels:
        return ()
    what = "Allocated memory is" if levels[-1] in DISPATCH_LEVELS else "Fusion and memory are"
    how = 'add "stream" to levels' if "stream" in found else "compile with --compile-to=stream"
    return (f"{what} not guarded: {how}.",)


def _only(level: str, files: list[Path]) -> Path:
    if len(files) > 1:
        raise NpucovError(
            shown(files[0].parent),
            f"has {len(files)} files for the level {level}: "
            f"{some([file.name for file in files], _FILES_NAMED)}",
            f'Remove the stale one, or name the right one in the config: files.{level} = "...".',
        )
    return files[0]


def phase_of(file: Path) -> str | None:
    name = _DUMP.fullmatch(file.name)
    suffix = _PHASE.search(name["stem"]) if name else None
    phase = suffix[1].lower() if suffix else ""
    phase = _RENAMED.get(phase, phase)
    return phase if phase in (*LEVELS, "start") or phase.startswith(_PAST_STREAM) else None


def _level_by_content(file: Path) -> str:
    text = read_start(file, lambda text: "linalg." in text or _marked(text) in SOURCE_LEVELS)
    return _marked(text) or "input"


def _marked(text: str) -> str | None:
    return next((level for level, marks in _MARKS if any(_holds(text, m) for m in marks)), None)


def _holds(text: str, mark: str) -> bool:
    at = -1
    while (at := text.find(mark, at + 1)) >= 0:
        start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
        end = len(text) if end < 0 else end
        code = _STRING_OR_COMMENT.sub("", text[start:end])
        for leftover in _LEFTOVERS:
            code = code.replace(leftover, "")
        if re.search(rf"(?<![\w.%]){re.escape(mark)}", code):
            return True
        at = end
    return False
