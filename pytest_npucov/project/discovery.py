"""Finds a model's dumps, tells which level each is, and chooses the levels to guard."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from pytest_npucov.manifest.levels import LEVELS
from pytest_npucov.mlir.logged import logged, moment_of
from pytest_npucov.mlir.reading.source import read_start
from pytest_npucov.project.pipelines.iree import IREE, START
from pytest_npucov.project.pipelines.loading import other_pipelines
from pytest_npucov.project.pipelines.pipeline import Pipeline, is_dump
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError, some, suggest
from pytest_npucov.support.files import shown, unreadable

_FILES_NAMED = 6

_ByLevel = dict[str | None, list[Path]]
"""The files of each level, and under None those that no level claims."""


class Dumps(Struct, frozen=True):
    files: dict[str, Path]
    """By level, in order."""
    notes: tuple[str, ...]
    pipeline: Pipeline
    is_foreign: bool = False
    """The dumps are another compiler's, although they are read as levels of IREE."""


def candidates(settings: Settings) -> list[Path]:
    """Return every file that may be one of the model's dumps. Only a log is opened."""
    found, how_to_dump = list(settings.files.values()), _named_pipeline(settings).how_to_dump
    for file in found:
        if not file.is_file():
            raise NpucovError(shown(file), f"is not there{_asked_by(settings)}", how_to_dump)
    path = settings.path
    if path is None:
        return found
    if not path.exists():
        remedy = f"{how_to_dump} If it is gone for good, take it out of the config and run "
        remedy += f"`npucov prune`, or for a model of a glob `npucov prune {settings.name}`."
        raise NpucovError(
            shown(path),
            f"is not there{_asked_by(settings)}",
            remedy if settings.place else how_to_dump,
        )
    if not path.is_dir():
        return [*found, *(_levels_in_log(_named_pipeline(settings), path) or [path])]
    try:
        inside = sorted(filter(is_dump, path.iterdir()))
    except OSError as error:
        raise unreadable(path, error) from None
    if not inside and not found:
        raise NpucovError(shown(path), f"holds no .mlir files{_asked_by(settings)}", how_to_dump)
    return [*found, *(file for file in inside if file not in found)]


def _levels_in_log(pipeline: Pipeline, file: Path) -> list[Path]:
    """Return a dump for each level that the pipeline finds in logs, if the file is one."""
    if not pipeline.passes or moment_of(file):
        return []
    # Imported late, because most runs read no log.
    from pytest_npucov.mlir.pass_logs import is_log

    if not is_log(read_start(file, is_log)):
        return []
    return [logged(file, moment) for _, moment in pipeline.passes]


def _asked_by(settings: Settings) -> str:
    return f" (the model {settings.name} at {settings.place})" if settings.place else ""


def _named_pipeline(settings: Settings) -> Pipeline:
    """Return the pipeline that the settings name or spell out level by level, or else IREE's."""
    written = list(settings.files)
    is_own = settings.path is None and not set(written) <= set(IREE.levels)
    return settings.pipeline or (Pipeline.of("own", written) if is_own else IREE)


def find_dumps(settings: Settings) -> Dumps:
    pipeline, notes, is_foreign = _named_pipeline(settings), [], False
    unnamed = candidates(settings)[len(settings.files) :]
    by_level = _sorted_out(pipeline, unnamed)
    if pipeline is IREE and not settings.pipeline and (other := _recognised(by_level)):
        # A lone dump keeps the name of IREE's level, under which its baselines may be stored.
        if len(by_level.get(IREE.otherwise, ())) > 1 or _asks_for_more(settings):
            pipeline, by_level = other, _sorted_out(other, unnamed)
        else:
            is_foreign = True
            notes.append(
                f'Read as the level input. pipeline = "{other.name}" gives it its own name.'
            )
    is_foreign |= bool(settings.dialects and _strangers(by_level))
    pipeline = pipeline.including(list(settings.files))
    by_level |= {level: [file] for level, file in settings.files.items()}
    files = {name: _only(name, by_level[name]) for name in pipeline.levels if name in by_level}
    skipped = [file.name for level, left in by_level.items() if level not in files for file in left]
    what = "that is guarded" if pipeline.name == IREE.name else f"of the pipeline {pipeline.name}"
    if not files:
        cause = f"has no dump of a level {what}, only {some(skipped, _FILES_NAMED)}"
        remedy = f"Give a dump of one of these: {some(pipeline.levels, 12)}."
        raise NpucovError(shown(settings.path or settings.base), cause, remedy)
    # IREE dumps every phase, and those that are skipped add nothing to its last written level.
    if skipped and not (pipeline.written and pipeline.written[-1] in files):
        notes.append(f"Not read, as they are no level {what}: {some(skipped, _FILES_NAMED)}.")
    return Dumps(files, tuple(notes), pipeline, is_foreign)


def recognised(settings: Settings) -> Pipeline:
    """Return the pipeline that a model's dumps look like, even if there is only one dump."""
    by_level = _sorted_out(IREE, candidates(settings))
    if other := _recognised(by_level):
        return other
    # A compiler that writes no MLIR of its own is known by the trace that it leaves.
    for other in other_pipelines():
        if set(by_level) <= set(other.levels) and traces_beside(other, settings.path):
            return other
    return IREE


def traces_beside(pipeline: Pipeline, path: Path | None) -> dict[str, Path]:
    """Return the pipeline's traces that are in a folder of dumps, or one folder further down."""
    folder = path if path is None or path.is_dir() else path.parent
    found = {
        name: sorted([*folder.glob(glob), *folder.glob(f"*/{glob}")])
        for name, glob in pipeline.traces
        if folder and glob and not Path(glob).is_absolute()
    }
    return {name: files[0] for name, files in found.items() if files}


def _sorted_out(pipeline: Pipeline, files: Sequence[Path]) -> _ByLevel:
    by_level: _ByLevel = {}
    for file in files:
        level = next((name for name, moment in pipeline.passes if moment == moment_of(file)), None)
        level = level or pipeline.level_by_name(file) or pipeline.level_by_content(file)
        by_level.setdefault(level, []).append(file)
    for file in by_level.pop(START, ()) if pipeline is IREE else ():
        by_level.setdefault(pipeline.level_by_content(file), [file])
    return by_level


def _strangers(by_level: _ByLevel) -> list[Path]:
    """Return the dumps in which neither the name nor the content is a clue for IREE."""
    return [file for file in by_level.get(IREE.otherwise, ()) if not IREE.level_by_name(file)]


def _recognised(by_level: _ByLevel) -> Pipeline | None:
    """Return another pipeline that has its marks in the dumps that are strangers to IREE."""
    strangers = _strangers(by_level)
    for pipeline in other_pipelines() if strangers else ():
        own = set(pipeline.levels) - set(IREE.levels)
        if own and any(pipeline.level_by_content(file) in own for file in strangers):
            return pipeline
    return None


def _asks_for_more(settings: Settings) -> bool:
    """Return whether the settings name a level that IREE lacks."""
    expected = [expectation.level for expectation in settings.expectations]
    named = {*(settings.levels or ()), settings.coverage_level, *expected, *settings.files}
    return not named <= {None, *IREE.levels}


def _only(level: str, files: list[Path]) -> Path:
    if len(files) > 1:
        raise NpucovError(
            shown(files[0].parent),
            f"has {len(files)} files for the level {level}: "
            f"{some([file.name for file in files], _FILES_NAMED)}",
            f'Remove the stale one, or name the right one in the config: files.{level} = "...". '
            "For levels of your own, give each as files.NAME or as --level NAME=FILE, or list "
            "them in a file for --pipeline.",
        )
    return files[0]


class Guarded(Struct, frozen=True):
    """The levels that are guarded, and the part that some of them play."""

    levels: tuple[str, ...]
    """Those that are walked for kernels."""
    written: tuple[str, ...]
    """Those that are compared as written."""
    coverage: str
    """Where coverage and the profile are taken: the last level that tells what was decided."""
    layers: str
    """Where layers are shown unless another level is asked for."""
    notes: tuple[str, ...]
    """What is not guarded."""


def guarded_levels(settings: Settings, dumps: Dumps) -> Guarded:
    """Choose the levels that the settings list, or else the usual ones and the last."""
    pipeline, found = dumps.pipeline, list(dumps.files)
    wanted = [*(settings.levels or ()), *filter(None, [settings.coverage_level])]
    for level in wanted:
        if level not in found:
            place = shown(settings.path) if settings.path else settings.place or "--level"
            remedy = pipeline.how_to_dump if level in pipeline.levels else suggest(level, found)
            cause = f"has no dump of the level {level}, only {', '.join(found)}"
            raise NpucovError(place, cause, remedy)
    written = [n for n in found if n in pipeline.written and n in (settings.levels or found)]
    listed = [name for name in settings.levels or () if name not in written]
    walked = [name for name in found if name not in pipeline.written]
    if not (listed if settings.levels else walked):
        # With nothing earlier, only the host's program in a late dump tells what is launched.
        listed = walked = written[-1:]
    elif settings.coverage_level in pipeline.written:
        cause = f"coverage_level is {settings.coverage_level}, which has no costs"
        remedy = f"Choose one of {', '.join(walked)}."
        raise NpucovError(settings.place or "--coverage-level", cause, remedy)
    found, wanted = walked, [*listed, *filter(None, [settings.coverage_level])]
    usual = [name for name in found if name in (*pipeline.guarded, *settings.files)]
    chosen = listed or (found if settings.every_level else usual or found)
    early = pipeline.in_order([*chosen, *wanted])
    last = [] if settings.levels else [name for name in found if name in pipeline.decisive][-1:]
    levels = pipeline.in_order([*early, *last])
    at = pipeline.levels.index
    usual_at = at(pipeline.layers) if pipeline.layers else 0
    layers = settings.coverage_level or min(early, key=lambda name: abs(at(name) - usual_at))
    decisive = [name for name in levels if name in pipeline.decisive]
    coverage = settings.coverage_level or (decisive[-1] if decisive else layers)
    notes = (
        _unguarded(levels, found)
        if pipeline.name == IREE.name and not (dumps.is_foreign or settings.estimates)
        else ()
    )
    return Guarded(tuple(levels), tuple(written), coverage, layers, notes)


def _unguarded(levels: list[str], found: list[str]) -> tuple[str, ...]:
    if "stream" in levels or levels[-1] not in LEVELS:
        return ()
    what = "Allocated memory is" if levels[-1] in IREE.decisive else "Fusion and memory are"
    how = 'add "stream" to levels' if "stream" in found else "compile with --compile-to=stream"
    return (f"{what} not guarded: {how}.",)
