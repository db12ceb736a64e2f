"""Runs the commands that make the dumps: all that a run needs before any is read, and each once."""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from msgspec import Struct, field

from pytest_npucov.project.discovery import candidates
from pytest_npucov.project.freshness import refuse_stale, written_by_a_build
from pytest_npucov.project.pipelines.pipeline import is_dump
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError, printable, some
from pytest_npucov.support.records import to_json

_OUTPUT_LINES, _OUTPUT_COLUMNS, _FILES_NAMED = 40, 300, 6
_NOTHING_CHANGED = "Nothing was compared, and no baseline changed."

Command = str | tuple[str, ...]


class Ran(Struct, frozen=True):
    """How a command ended."""

    failure: str = ""
    """Why it failed. It is empty if the command succeeded."""
    output: str = ""
    """The end of what it printed. That may hold a secret, so only the terminal may show it."""


class Builds(Struct):
    """The commands that have run in one pytest run. Its processes share this record."""

    ran: dict[str, Ran] = field(default_factory=dict)
    """By the command, as JSON."""
    found: dict[str, tuple[int, int]] | None = None
    """The times of each dump that was there before the first command ran."""

    def run(self, wanted: Iterable[Settings], models: Collection[Settings]) -> None:
        """Run the commands that the `wanted` models need, in the order of the config's `models`."""
        for maker in _makers(wanted, models):
            if self.found is None:
                self.found = _stamps_of_dumps(_sharing(models, _commanded(models)))
            if maker.command and to_json(maker.command) not in self.ran:
                self.ran[to_json(maker.command)] = _run(maker.command, maker.base)

    def output(self, settings: Settings, models: Collection[Settings]) -> str:
        """Return what the commands that make a model's dumps printed."""
        commands = dict.fromkeys(to_json(maker.command) for maker in _makers([settings], models))
        return "".join(self.ran[command].output for command in commands if command in self.ran)

    def refuse_old_dumps(self, settings: Settings, models: Collection[Settings]) -> None:
        """Raise unless a model's dumps are this build's. Its commands must have run."""
        makers = _makers([settings], models)
        for maker in makers:
            if failure := self.ran[to_json(maker.command)].failure:
                remedy = "Mend the command or the compiler. Only the terminal shows its output."
                raise NpucovError(maker.place, failure, f"{remedy} {_NOTHING_CHANGED}")
        must_rewrite = bool(makers) and not any(each.incremental for each in (settings, *makers))
        if must_rewrite:
            self._refuse_unwritten(settings, settings if settings.command else makers[0])
        refuse_stale(settings, were_just_written=must_rewrite)

    def _refuse_unwritten(self, settings: Settings, maker: Settings) -> None:
        found = self.found or {}
        files = written_by_a_build(settings)
        same = [file.name for file in files if found.get(str(file)) == _stamp(file)]
        if same:
            raise NpucovError(
                maker.place,
                f"`{_spelt(maker.command or '')}` did not rewrite {some(same, _FILES_NAMED)}",
                "Mend the command. If it skips what is up to date, as make does, set "
                f"incremental = true. {_NOTHING_CHANGED}",
            )


def _commanded(models: Iterable[Settings]) -> list[Settings]:
    return [model for model in models if model.command]


def _makers(wanted: Iterable[Settings], models: Iterable[Settings]) -> list[Settings]:
    """Return the models whose commands write where one of the `wanted` models reads."""
    return _sharing(_commanded(models), wanted)


def _sharing(models: Iterable[Settings], others: Iterable[Settings]) -> list[Settings]:
    """Return the `models` that have a file or a folder of dumps in common with one of `others`."""
    places = {place for other in others for place in other.places}
    folders = set(map(_folder_of, places))
    found = []
    for model in models:
        for place in model.places:
            if place in places or place in folders or _folder_of(place) in places:
                found.append(model)
                break
    return found


@cache
def _folder_of(place: Path) -> Path:
    """Return the folder that a dump is in, and a folder as it is."""
    return place.parent if is_dump(place) else place


def _stamps_of_dumps(models: Iterable[Settings]) -> dict[str, tuple[int, int]]:
    stamps = {}
    for model in models:
        files = [*model.files.values(), *(trace.path for trace in model.traces.values())]
        files += model.figure_files
        with suppress(NpucovError, OSError):  # the command may be about to make the folder
            files += candidates(replace(model, files={}))
        for file in files:
            with suppress(OSError):
                stamps[str(file)] = _stamp(file)
    return stamps


def _stamp(file: Path) -> tuple[int, int]:
    """Return the times at which a file was last written.

    A copy that keeps the modification time moves only ctime. On Windows ctime is the time of
    creation, and a file that is rewritten moves only the modification time.
    """
    status = file.stat()
    return status.st_mtime_ns, status.st_ctime_ns


def _spelt(command: Command) -> str:
    return command if isinstance(command, str) else " ".join(command)


def _run(command: Command, folder: Path) -> Ran:
    """Run a string in a shell that stops at any failure, or a list without a shell."""
    words = command
    if isinstance(command, str) and os.name == "posix":
        # Debian's sh has no pipefail. That of BusyBox, where there is no bash, has.
        words = (shutil.which("bash") or "sh", "-e", "-o", "pipefail", "-c", command)
    try:
        done = subprocess.run(
            words,
            shell=isinstance(words, str),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except (OSError, ValueError) as error:
        return Ran(f"`{_spelt(command)}` cannot be started: {error}")
    lines = done.stdout.decode(errors="replace").expandtabs().splitlines()
    if len(lines) > _OUTPUT_LINES:
        lines = [f"({len(lines) - _OUTPUT_LINES} earlier lines)", *lines[-_OUTPUT_LINES:]]
    output = "".join(f"| {printable(line[:_OUTPUT_COLUMNS])}\n" for line in lines)
    if done.returncode:
        return Ran(f"`{_spelt(command)}` failed with status {done.returncode}", output)
    return Ran(output=output)
