"""Results on disk, by the content of all that went into them. A bad entry is only a miss.

A model has three kinds of entry: the graph of each level, which no target changes; each level's
part of the manifest; and the rest of the manifest, with the keys of its parts. All are plain data.
"""

import functools
import hashlib
import io
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from pytest_npucov.graph.readings import Reading
from pytest_npucov.manifest.schema import LevelData
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import unreadable, write_bytes
from pytest_npucov.support.records import from_json
from pytest_npucov.support.version import __version__

MOST_BYTES = 256 << 20
_SUFFIX = ".npucov.z"
_Stamp = tuple[int, int, int]


def folder() -> Path:
    if chosen := os.environ.get("NPUCOV_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "npucov")  # noqa: PTH111 - Path's raises without a home


class LevelPart(msgspec.Struct, dict=True):
    """One level's part of a manifest, as the cache keeps it and as a worker sends it."""

    key: str | None
    level: str
    """Its LevelData as JSON."""
    outline: str
    """Its Outline as JSON."""
    targets: str = "{}"
    """The TargetData of each target as JSON. Only the level of coverage has these, and notes."""
    notes: list[str] = []
    readings: list[Reading] = []

    @classmethod
    def decode(cls, data: bytes) -> "LevelPart":
        return msgspec.msgpack.decode(data, type=cls)

    @functools.cached_property
    def data(self) -> LevelData:
        return from_json(self.level, LevelData)


@dataclass
class Cache:
    """One model's use of the cache. It reads each file once to learn what is in it."""

    enabled: bool = True
    _seen: dict[Path, tuple[_Stamp, bytes]] = field(default_factory=dict)

    def key(self, settings: object, files: Iterable[Path | None] = ()) -> str | None:
        """Return the key for what these settings and files give, or None if it has no entry."""
        given = list(filter(None, files))
        if not (self.enabled and all(file.is_file() for file in given)):  # a pipe reads only once
            return None
        text = f"{__version__} {_own_code()} {settings!a}".encode()
        return hashlib.sha256(text + b"".join(map(self._digest, given))).hexdigest()

    def has(self, key: str | None) -> bool:
        """Return whether there is such an entry. It may yet turn out to be damaged."""
        return key is not None and os.path.exists(folder() / f"{key}{_SUFFIX}")  # noqa: PTH110 - Path's raises in a closed folder

    def load(self, key: str | None) -> bytes | None:
        if key is None:
            return None
        path = folder() / f"{key}{_SUFFIX}"
        try:
            stored_key, _, data = zlib.decompress(path.read_bytes()).partition(b"\n")
        except (OSError, zlib.error):  # zlib's checksum finds damage
            return None
        with suppress(OSError):
            os.utime(path)
        return data if stored_key == key.encode() else None

    def store(self, key: str | None, data: bytes) -> None:
        """Keep an entry, unless a file has changed since its key was made or the disk refuses."""
        with suppress(NpucovError, OSError):
            if key and all(_stamp(file) == stamp for file, (stamp, _) in self._seen.items()):
                packed = zlib.compress(f"{key}\n".encode() + data, 1)
                write_bytes(folder() / f"{key}{_SUFFIX}", packed, durable=False)

    def load_manifest(self, key: str | None) -> tuple[str, dict[str, LevelPart]] | None:
        """Return what `store_manifest` was given, if its entry and those of its parts are there."""
        if not (data := self.load(key)):
            return None
        rest, keys = msgspec.msgpack.decode(data)
        parts = {name: LevelPart.decode(part) for name in keys if (part := self.load(keys[name]))}
        return (rest, parts) if len(parts) == len(keys) else None

    def store_manifest(self, key: str | None, rest: str, parts: Mapping[str, LevelPart]) -> None:
        """Keep a manifest's JSON without its levels, whose parts have entries of their own."""
        if key:
            self.store(key, msgspec.msgpack.encode((rest, {n: parts[n].key for n in parts})))
            self.trim()

    def trim(self) -> None:
        """Drop the entries that were used longest ago, and what killed writers left."""
        entries = []
        with suppress(OSError), os.scandir(folder()) as found:
            for entry in found:
                with suppress(OSError):  # another process may be trimming too
                    if _is_entry(entry.name):
                        status = entry.stat()
                        entries.append((status.st_mtime_ns, status.st_size, entry.path))
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > MOST_BYTES:
                with suppress(OSError):
                    Path(path).unlink()

    def _digest(self, file: Path) -> bytes:
        if file not in self._seen:
            try:
                with file.open("rb") as stream:
                    self._seen[file] = _stamp(file), hashlib.file_digest(stream, "sha256").digest()
            except OSError as error:
                raise unreadable(file, error) from None
        return self._seen[file][1]


def _is_entry(name: str) -> bool:
    """Return whether a file is an entry or the draft of one. The folder may hold other files."""
    return re.fullmatch(r"[0-9a-f]{64}\.npucov\.z|\.[0-9a-f]{50}\..*\.tmp", name) is not None


def _stamp(file: Path) -> _Stamp:
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def _own_code() -> str:
    """Return a checksum that tells apart two installs from git that have one version number."""
    package, checksum = Path(__file__).parent.parent, 0
    for parent, folders, names in os.walk(package):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(names):
            with suppress(OSError), io.FileIO(f"{parent}/{name}") as file:
                checksum = zlib.crc32(file.readall(), checksum)
    return f"{checksum:x}"
