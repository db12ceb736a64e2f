"""Tells by their times whether dumps were left over from an earlier build."""

import glob
import shutil
from pathlib import Path

from pytest_npucov.graph.reported import LATENCY
from pytest_npucov.project.discovery import candidates, find_dumps, guarded_levels
from pytest_npucov.project.git.repository import is_tracked
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown

# Copying or unpacking a folder writes its files in any order.
_SLACK_NS = 60 * 10**9
_REMEDY = "Make it again, or give the model a `command` that does."


def written_by_a_build(settings: Settings) -> list[Path]:
    """Return the guarded files that a build writes. Its input counts only if there is no other."""
    source, later, is_exported = _source_and_later(settings)
    # Vela's CSV is all that it writes, but a team's own figure says nothing of the dumps.
    has_output = any(file not in settings.figure_files for file in later)
    return later if has_output and is_exported else [source, *later]


def refuse_stale(settings: Settings, were_just_written: bool) -> None:
    """Raise if a dump is older than a file of `newer_than`, or much older than its source."""
    dumps = [*candidates(settings), *_reports(settings)]
    inputs = [file for pattern in settings.newer_than for file in _files(settings, pattern)]
    if inputs:
        newest, oldest = max(inputs, key=_modified), min(dumps, key=_modified)
        if _modified(oldest) < _modified(newest):
            raise NpucovError(shown(oldest), f"is stale: it is older than {shown(newest)}", _REMEDY)
    traces = [trace.path for trace in settings.traces.values() if trace.path.is_file()]
    times = list(map(_modified, (*dumps, *traces)))
    if were_just_written or max(times) - min(times) <= _SLACK_NS:
        return
    source, later, _ = _source_and_later(settings)
    for file in later:
        _refuse_older(file, source, f"its source, {shown(source)}")
    # Another compiler leaves the source as it was, and writes its dumps anew.
    if built := [file for file in later if file not in _reports(settings)]:
        first, last = min(built, key=_modified), max(built, key=_modified)
        # A report may be written in mid-build, but the model can be timed only once it is built.
        timed = settings.figures.get(LATENCY)
        for file in _reports(settings):
            dump = last if timed and timed.file and file == settings.base / timed.file else first
            _refuse_older(file, dump, f"the dump {shown(dump)}")


def _refuse_older(file: Path, other: Path, called: str) -> None:
    is_old = _modified(other) - _modified(file) > _SLACK_NS
    if is_old and not is_tracked(file) and not is_tracked(other):
        cause = f"is stale: it is over a minute older than {called}"
        raise NpucovError(shown(file), cause, _REMEDY)


def _reports(settings: Settings) -> list[Path]:
    """Return the files of figures. One that is missing is refused when it is read."""
    return [
        file for file in (*settings.estimates.values(), *settings.figure_files) if file.is_file()
    ]


def _source_and_later(settings: Settings) -> tuple[Path, list[Path], bool]:
    """Return the first dump, the guarded files made from it, and whether a build only reads it.

    A first dump that is named as one of the compiler's phases is its output.
    """
    dumps = find_dumps(settings)
    (level, source), *others = dumps.files.items()
    chosen = guarded_levels(settings, dumps)
    guarded = *chosen.levels, *chosen.written
    later = [file for name, file in others if name in guarded]
    later += _reports(settings)
    is_output = level not in dumps.pipeline.sources and dumps.pipeline.level_by_name(source)
    return source, later, not (is_output and level in guarded)


def _files(settings: Settings, pattern: str) -> list[Path]:
    """Return the files that `pattern` names: a file, a folder, a glob or a program on the PATH."""
    base = settings.base
    names = (
        [pattern]
        if (base / pattern).exists()
        else glob.glob(pattern, root_dir=base, recursive=True)
    )
    paths = [base / name for name in names or filter(None, [shutil.which(pattern)])]
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    if not files:
        cause = f"newer_than names {pattern!r}, which is no file and no program on the PATH"
        raise NpucovError(settings.place, cause, "Mend the path, or build that first.")
    return files


def _modified(file: Path) -> int:
    return file.stat().st_mtime_ns
