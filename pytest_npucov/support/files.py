"""Reading text, and writing it so that nothing is lost."""

import glob
import os
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pytest_npucov.support.checkout import checkout_of
from pytest_npucov.support.errors import NpucovError

ENCODING = "utf-8-sig"
"""Of every file that is read: UTF-8, with or without a byte order mark."""
SAVE_AS_UTF8 = "Save it as UTF-8. In Windows PowerShell, `>` writes UTF-16."
_START_CHARACTERS = 4096


def shown(path: Path) -> str:
    """Return a path as a user would type it: relative, if it is in the same checkout."""
    try:
        whole, here = path.absolute(), Path.cwd()
        if whole.is_relative_to(here):
            return str(whole.relative_to(here))
        return os.path.relpath(whole) if whole.is_relative_to(checkout_of(here)) else str(path)
    except OSError:
        return str(path)


def folded(name: str) -> str:
    """Return the same text for names that are one file on macOS or Windows."""
    return unicodedata.normalize("NFC", name).casefold()


@contextmanager
def os_errors_explained() -> Iterator[None]:
    """Turn what the system refuses, such as a path that is too long, into an NpucovError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        place = shown(Path(os.fsdecode(error.filename))) if error.filename else "the output"
        remedy = "Check the path, its rights and the free space."
        raise NpucovError(place, f"cannot be used: {error.strerror or error}", remedy) from None


def unreadable(path: Path, error: OSError) -> NpucovError:
    """Return the error for a file that the system would not let us read."""
    return NpucovError(
        shown(path), f"cannot be read: {error.strerror or error}", "Check the path and its rights."
    )


def refuse_unless_text(file: str, start: str, remedy: str = SAVE_AS_UTF8) -> None:
    """Raise an error if a file that starts like this is binary, or never came from Git LFS."""
    if start.startswith("version https://git-lfs"):
        raise NpucovError(file, "is a Git LFS pointer, not the file itself", "Run: git lfs pull")
    if "\0" in start[:_START_CHARACTERS]:
        raise NpucovError(file, "is not UTF-8 text", remedy)


def read_text(path: Path) -> str:
    """Return the text of a small file, with line feeds for its line endings."""
    try:
        text = path.read_text(encoding=ENCODING)
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise NpucovError(f"{shown(path)}:{line}", "is not UTF-8 text", SAVE_AS_UTF8) from None
    refuse_unless_text(shown(path), text)
    return text


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def update_text(path: Path, text: str) -> None:
    """Write a file unless it holds this text already."""
    with suppress(NpucovError):
        if read_text(path) == text:
            return
    write_text(path, text)


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step: a reader, a crash or a full disk sees the old or the new.

    Unless it is `durable`, this does not wait for the disk, and a power cut may damage the file.
    """
    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe cannot be replaced
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data, durable)
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> NpucovError:
    """Return the error for a file that the system would not let us write."""
    return NpucovError(
        shown(path),
        f"cannot be written: {error.strerror or error}",
        "Check the folder, its rights and the free space. What was there is unchanged.",
    )


def _replace(path: Path, data: bytes, durable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    stem = f".{path.name[:50]}"  # a draft's name must fit wherever the file's does
    draft = path.with_name(f"{stem}.{os.getpid()}-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(data)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    for left in path.parent.glob(f"{glob.escape(stem)}.*.tmp") if durable else ():
        with suppress(OSError):
            if not _is_running(left.name.split(".")[-2].partition("-")[0]):
                left.unlink()  # a writer that was killed left it


def _is_running(process: str) -> bool:
    if os.name != "posix" or not process.isdecimal():
        return True
    try:
        os.kill(int(process), 0)
    except ProcessLookupError:
        return False
    return True


class Spool:
    """Keeps data in a temporary file until it is wanted, or in memory if the disk is full."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None

    def put(self, data: bytes) -> Callable[[], bytes]:
        """Return a function that gives the data back."""
        size = len(data)
        try:
            file = self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            start = file.seek(0, os.SEEK_END)
            whole = file.write(data) == size
        except OSError:
            whole = False

        def read() -> bytes:
            file.seek(start)
            return file.read(size)

        return read if whole else lambda: data

    def close(self) -> None:
        if self._file:
            self._file.close()
