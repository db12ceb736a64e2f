"""The records of a JSON file, one at a time, however large it is."""

import gzip
import io
import os
import zlib
from collections.abc import Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import ijson
import numpy as np

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import ENCODING, refuse_unless_text, shown, unreadable
from pytest_npucov.support.progress import Progress

Record = dict[str, Any]

WANTED = (
    "Give a Chrome trace from PyTorch's profiler, an ONNX Runtime profile "
    "or the file of trtexec --exportProfile."
)
_CHUNK_CHARACTERS = 1 << 16
# The parser's memory grows with the square of the nesting. Brackets in names count here too,
# so the limit is far above any real depth.
_DEEPEST = 2000
_NESTING = bytes(1 if byte in b"[{" else 255 if byte in b"]}" else 0 for byte in range(256))
_NOT_BRACKETS = bytes(byte for byte in range(256) if not _NESTING[byte])
_GZIP_MAGIC = b"\x1f\x8b"
_WRITE_AGAIN = "Write or copy it again, and let the profiler finish before its process ends."


def records(path: Path, key: str, wanted: str = WANTED) -> Generator[Any, None, None]:
    """The items of the list that is the whole file, or that the file holds under `key`."""
    chunks = _chunks(path)
    head = next((chunk.lstrip() for chunk in chunks if not chunk.isspace()), b"")
    if not head:
        raise NpucovError(shown(path), "is empty", _WRITE_AGAIN)
    if head[:1] not in b"[{":
        start = head[:24].decode(errors="replace")
        raise NpucovError(shown(path), f"is not a JSON list or object: it starts {start!r}", wanted)

    found = ijson.sendable_list()
    parser = ijson.items_coro(found, "item" if head[:1] == b"[" else f"{key}.item")
    count = unyielding = 0
    waiting = bytearray()
    try:
        for chunk in chain([head], chunks, [b""]):
            steps = np.frombuffer(chunk.translate(_NESTING, _NOT_BRACKETS), np.int8)
            if steps.cumsum().max(initial=0) > _DEEPEST:
                raise NpucovError(shown(path), "nests deeper than any profile does", wanted)
            waiting += chunk
            # The parser reads an unfinished string again with each piece that it is sent. So the
            # pieces grow while no record ends, which keeps the time linear.
            if not waiting or (chunk and len(waiting) < unyielding // 4):
                continue
            parser.send(bytes(waiting))
            count, unyielding = count + len(found), 0 if found else unyielding + len(waiting)
            waiting.clear()
            yield from found
            found.clear()
    except (ijson.JSONError, ArithmeticError, ValueError) as error:
        cause = f"is not valid JSON after {count + len(found)} records: {_first_line(error)}"
        raise NpucovError(shown(path), cause, wanted) from None
    finally:
        complete = _finish(parser)
    if not complete:
        cause = f"is truncated: the JSON stops after {count} records"
        raise NpucovError(shown(path), cause, _WRITE_AGAIN)
    if not count:
        cause = "is an empty list" if head[:1] == b"[" else f"is JSON with no records in {key!r}"
        raise NpucovError(shown(path), cause, wanted)


def _finish(parser: Any) -> bool:
    try:
        parser.close()
    except ijson.JSONError:
        return False
    return True


def _first_line(error: Exception) -> str:
    message = error.args[0] if error.args else ""
    if isinstance(message, bytes):
        message = message.decode(errors="replace")
    return message.partition("\n")[0] if isinstance(message, str) else "a number is out of range"


def _chunks(path: Path) -> Iterator[bytes]:
    """The text as UTF-8. Profilers copy raw bytes into names, so bad ones are replaced."""
    try:
        with path.open("rb") as file, Progress(f"reading {shown(path)}") as progress:
            size = os.fstat(file.fileno()).st_size if file.seekable() else 0
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MAGIC else file
            with io.TextIOWrapper(stream, ENCODING, errors="replace") as reader:
                text = reader.read(_CHUNK_CHARACTERS)
                refuse_unless_text(shown(path), text)
                while text:
                    yield text.encode()
                    if size:
                        progress.update(file.tell(), size)
                    text = reader.read(_CHUNK_CHARACTERS)
    except EOFError:
        cause = "is truncated: the gzip data stops early"
        raise NpucovError(shown(path), cause, _WRITE_AGAIN) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise NpucovError(shown(path), f"is damaged gzip data: {error}", _WRITE_AGAIN) from None
    except OSError as error:
        raise unreadable(path, error) from None
