"""Manifests on disk, by the content of all that went into them. A bad entry is only a miss."""

import hashlib
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pytest_npucov import __version__
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import unreadable, write_bytes

MOST_BYTES = 256 << 20
_SUFFIX = ".json.z"


def folder() -> Path:
    if chosen := os.environ.get("NPUCOV_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "npucov")  # noqa: PTH111 - Path's raises without a home


def key_for(settings: object, files: Iterable[Path]) -> str:
    digest = hashlib.sha256(f"{__version__} {_own_code()} {settings!r}".encode(errors="replace"))
    for file in files:
        try:
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        except OSError as error:
            raise unreadable(file, error) from None
    return digest.hexdigest()


def _own_code() -> str:
    """Tells apart two installs from git that have one version number."""
    package, checksum = Path(__file__).parent.parent, 0
    for parent, folders, names in os.walk(package):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(names):
            with suppress(OSError):
                checksum = zlib.crc32(Path(parent, name).read_bytes(), checksum)
    return f"{checksum:x}"


def load(key: str) -> str | None:
    path = folder() / f"{key}{_SUFFIX}"
    try:
        stored_key, _, text = zlib.decompress(path.read_bytes()).decode().partition("\n")
    except (OSError, ValueError, zlib.error):  # zlib's checksum finds damage
        return None
    with suppress(OSError):
        path.touch()
    return text if stored_key == key else None


def store(key: str, text: str) -> None:
    """A cache that cannot be written only costs time."""
    with suppress(NpucovError, OSError):
        write_bytes(folder() / f"{key}{_SUFFIX}", zlib.compress(f"{key}\n{text}".encode(), 1))
        _trim()


def _trim() -> None:
    """Drop the entries that were used longest ago, and what killed writers left."""
    entries = []
    for path in folder().glob(f"*{_SUFFIX}*"):
        with suppress(OSError):  # another process may be trimming too
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
