"""Streams a file into text, without ever holding its weights."""

import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from io import BufferedIOBase, BufferedReader
from itertools import chain
from pathlib import Path

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.reading.blobs import without_blobs
from pytest_npucov.mlir.reading.bytecode import disassemble
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import SAVE_AS_UTF8, refuse_unless_text, shown, unreadable
from pytest_npucov.support.progress import Progress

_CHUNK_BYTES = 1 << 18  # stays in the processor's cache while it is searched several times
_START_BYTES = 1 << 22
_BYTECODE = b"ML\xefR"
_GZIP = b"\x1f\x8b"
_XZ = b"\xfd7zXZ"


def read_source(path: Path) -> str:
    """Return the text of a plain, gzip, xz or bytecode file, with every line where it was."""
    data = bytearray()
    with closing(stream_source(path)) as pieces:
        for piece in pieces:
            data += piece
            if len(data) > limits.TEXT_CHARACTERS:
                raise too_much_text(shown(path))
    return data.decode(errors="replace")


def read_start(path: Path, enough: Callable[[str], bool]) -> str:
    """Return as much of the text as it takes for `enough` to hold, and at most 4 MiB."""
    data, due = bytearray(), 1 << 14
    with closing(stream_source(path)) as pieces:
        for piece in pieces:
            data += piece
            while due < len(data):
                text = data[:due].decode(errors="replace")
                if enough(text) or due >= _START_BYTES:
                    return text
                due *= 2
    return data.decode(errors="replace")


def stream_source(path: Path) -> Generator[bytes, None, None]:
    """Yield the text in pieces: UTF-8, with line feeds, and without weight blobs."""
    file = shown(path)
    try:
        with closing(_chunks(path)) as chunks:
            yield from _short_lines(file, without_blobs(_line_feeds(_as_text(file, chunks))))
    except (EOFError, lzma.LZMAError, zlib.error, gzip.BadGzipFile) as error:
        cause = f"cannot be decompressed: {error}"
        raise NpucovError(file, cause, "Copy or compress it again.") from None
    except OSError as error:
        raise unreadable(path, error) from None


def too_much_text(place: str) -> NpucovError:
    cause = f"is larger than {limits.TEXT_CHARACTERS >> 20} MiB without its weights"
    remedy = "Dump one model a file. A log of many passes is for `npucov passes`."
    return NpucovError(place, cause, remedy)


def _chunks(path: Path) -> Generator[bytes, None, None]:
    with (
        path.open("rb") as raw,
        _decompressed(raw) as stream,
        Progress(f"reading {shown(path)}") as progress,
    ):
        size, total = path.stat().st_size, 0
        while chunk := stream.read(_CHUNK_BYTES):
            total += len(chunk)
            if stream is not raw and _is_too_large(total, raw, size):
                raise NpucovError(
                    shown(path),
                    f"grows past {limits.DECOMPRESSED_BYTES >> 30} GiB and"
                    f" {limits.COMPRESSION_RATIO} times its size when decompressed",
                    "Keep the weights outside the IR, or decompress the file first.",
                )
            progress.update(raw.tell() if size else 0, size)  # a pipe has neither
            yield chunk


def _is_too_large(total: int, raw: BufferedReader, size: int) -> bool:
    """Tell whether a file that has given `total` bytes so far passes both limits at that rate."""
    rate_is_known = size and total > limits.DECOMPRESSED_BYTES // 8
    whole = total * size // max(raw.tell(), 1) if rate_is_known else total
    return whole > max(limits.DECOMPRESSED_BYTES, limits.COMPRESSION_RATIO * size)


def _decompressed(raw: BufferedReader) -> BufferedIOBase:
    """Open a gzip or xz stream. Its content tells which, since a file's name may not."""
    head = raw.peek(len(_XZ))
    if head.startswith(_GZIP):
        return gzip.open(raw)
    return lzma.open(raw) if head.startswith(_XZ) else raw


def _as_text(file: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    head = next(chunks, b"")
    if head.startswith(_BYTECODE):
        return disassemble(file, chain([head], chunks), _CHUNK_BYTES)
    remedy = f"Give a dump of the IR: text or bytecode, plain or in gzip or xz. {SAVE_AS_UTF8}"
    refuse_unless_text(file, head.decode(errors="replace"), remedy)
    # The text stays bytes until its weights are gone, since they may be gigabytes.
    return chain([head.removeprefix(codecs.BOM_UTF8)], chunks)


def _line_feeds(chunks: Iterable[bytes]) -> Iterator[bytes]:
    after_return = False
    for chunk in chunks:
        rest = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in rest else rest


def _short_lines(file: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Refuse a line that is too long. No piece is long enough to hold one whole."""
    line, length = 1, 0
    for piece in pieces:
        first = piece.find(b"\n")
        length += len(piece) if first < 0 else first
        if length > limits.STATEMENT_CHARACTERS:
            raise NpucovError(
                f"{file}:{line}",
                f"this line is longer than {limits.STATEMENT_CHARACTERS >> 20} MiB without weights",
                "Check that this file is MLIR as the compiler wrote it.",
            )
        if first >= 0:
            line += piece.count(b"\n")
            length = len(piece) - 1 - piece.rfind(b"\n")
        yield piece
