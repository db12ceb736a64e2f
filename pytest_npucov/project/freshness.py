"""Makes sure that the dumps are this build's: runs the command, or compares file times."""

import glob
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from pytest_npucov.project.discovery import compiled
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown

_OUTPUT_LINES = 40


def run_command(settings: Settings) -> list[str]:
    """Run the model's command, and give a note if it left compiled dumps as they were.

    That is no error, since an incremental build leaves what is up to date.
    """
    before = _stamps(settings)
    if settings.command:
        _run(settings, settings.command)
    same = [file.name for file, _ in _stamps(settings).items() & before.items()]
    if not same or settings.newer_than:
        return []
    return [
        f"Its command did not rewrite {', '.join(sorted(same))}. To fail on stale dumps, set "
        "newer_than."
    ]


def _stamps(settings: Settings) -> dict[Path, tuple[int, int]]:
    """Return the times at which each dump of a compiler phase was last written.

    A copy that keeps the modification time moves only ctime. On Windows ctime is the time of
    creation, and a file that is rewritten moves only the modification time.
    """
    try:
        found = {file: file.stat() for file in compiled(settings)}
    except NpucovError:
        return {}
    return {file: (status.st_mtime_ns, status.st_ctime_ns) for file, status in found.items()}


def _run(settings: Settings, command: str | tuple[str, ...]) -> None:
    """Run a command in the config's folder: a string in the shell, and a list without one."""
    spelt = command if isinstance(command, str) else " ".join(command)
    remedy = "Mend the command or the compiler. Nothing was compared, and no baseline changed."
    try:
        done = subprocess.run(
            command,
            shell=isinstance(command, str),
            cwd=settings.base,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except (OSError, ValueError) as error:
        raise NpucovError(settings.place, f"`{spelt}` cannot be started: {error}", remedy) from None
    if done.returncode:
        lines = done.stdout.decode(errors="replace").expandtabs().splitlines()
        cut = [f"({len(lines) - _OUTPUT_LINES} earlier lines)"] * (len(lines) > _OUTPUT_LINES)
        excerpt = "\n".join(f"| {line[:300]}" for line in [*cut, *lines[-_OUTPUT_LINES:]])
        cause = f"`{spelt}` failed with status {done.returncode}"
        raise NpucovError(settings.place, cause, remedy, excerpt)


def refuse_stale(settings: Settings, dumps: Iterable[Path]) -> None:
    sources = [file for pattern in settings.newer_than for file in _files(settings, pattern)]
    if not sources:
        return
    newest, oldest = max(sources, key=_modified), min(dumps, key=_modified)
    if _modified(oldest) < _modified(newest):
        raise NpucovError(
            shown(oldest),
            f"is stale: it is older than {shown(newest)}",
            "Make the dumps again, or give the model a `command` that does.",
        )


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
