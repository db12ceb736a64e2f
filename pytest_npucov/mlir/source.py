"""Streams a file into text, stepping over weight blobs so that they are never held."""

import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.bytecode import BYTECODE_MAGIC, disassemble
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import encoding_of, shown, unreadable
from pytest_npucov.support.progress import Progress

_CHUNK_BYTES = 1 << 22
_START_BYTES = 1 << 22
_LEAST_BLOB = 256
# How each kind of blob opens, the byte that ends it, and what is left in its place.
_BLOBS = (
    (re.compile(rb'"0x[0-9A-Fa-f]{%d}' % _LEAST_BLOB), b'"', b'"0x'),
    (re.compile(rb"dense<\[[-+\w\s.,()\[\]]{%d}" % _LEAST_BLOB), b">", b'dense<"0x"'),
)


def read_source(path: Path) -> str:
    """The text of a plain, gzip, xz or bytecode file, with every line where it was."""
    return _gather(path, stream_source(path))


def read_start(path: Path, enough: Callable[[str], bool]) -> str:
    """As much of the text as it takes for `enough` to hold, and at most 4 MiB."""
    data, due = bytearray(), 0
    with closing(stream_source(path)) as pieces:
        for piece in pieces:
            data += piece
            while due < len(data):
                due = min(max(4 * due, 1 << 14), _START_BYTES)
                text = data[:due].decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
                if enough(text) or due == _START_BYTES:
                    return text
    return data.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def stream_source(path: Path) -> Generator[bytes, None, None]:
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(path.open("rb"))
            progress = stack.enter_context(Progress(f"reading {shown(path)}"))
            stream: IO[bytes] | gzip.GzipFile | lzma.LZMAFile = raw
            if raw.peek(6).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(raw))
            elif raw.peek(6).startswith(b"\xfd7zXZ"):
                stream = stack.enter_context(lzma.open(raw))
            size = path.stat().st_size

            def chunks() -> Iterator[bytes]:
                total = 0
                while chunk := stream.read(_CHUNK_BYTES):
                    total += len(chunk)
                    if stream is not raw and total > limits.DECOMPRESSED_BYTES:
                        raise _too_large(path, limits.DECOMPRESSED_BYTES, "when decompressed")
                    progress.update(raw.tell() if size else 0, size)
                    yield chunk

            yield from _without_blobs(_as_utf8(path, chunks()))
    except (EOFError, lzma.LZMAError, zlib.error, gzip.BadGzipFile) as error:
        raise NpucovError(
            shown(path), f"cannot be decompressed: {error}", "Copy or compress it again."
        ) from None
    except OSError as error:
        raise unreadable(path, error) from None


def _as_utf8(path: Path, chunks: Iterator[bytes]) -> Iterator[bytes]:
    head = next(chunks, b"")
    if head.startswith(BYTECODE_MAGIC):
        yield from disassemble(shown(path), head, chunks)
        return
    encoding = encoding_of(head)
    if encoding.startswith("utf-8"):
        if b"\0" in head[:4096]:
            raise NpucovError(
                shown(path), "is neither MLIR text nor MLIR bytecode", "Give a dump of the IR."
            )
        yield head.removeprefix(codecs.BOM_UTF8)
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    yield decoder.decode(head).encode()
    for chunk in chunks:
        yield decoder.decode(chunk).encode()


def _without_blobs(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = b""  # the end of the last chunk, where a blob may have begun unnoticed
    closing = b""
    for chunk in chunks:
        data, position = held + chunk if held else chunk, 0
        openings: list[re.Match[bytes] | None] | None = None
        while True:
            if closing:
                end = data.find(closing, position)
                stop = end if end >= 0 else len(data)
                if data.find(b"\n", position, stop) >= 0:  # far quicker than counting
                    yield b"\n" * data.count(b"\n", position, stop)
                position = stop
                if end < 0:
                    break
                closing = b""
            openings = [
                blob[0].search(data, position)
                if openings is None or ((seen := openings[n]) and seen.start() < position)
                else openings[n]
                for n, blob in enumerate(_BLOBS)
            ]
            starts = [(found.start(), n) for n, found in enumerate(openings) if found]
            if not starts:
                break
            start, which = min(starts)
            _, closing, stand_in = _BLOBS[which]
            yield data[position:start] + stand_in
            position = start + len(stand_in) // 2 + 1
        keep = max(position, len(data) - 2 * _LEAST_BLOB)
        yield data[position:keep]
        held = data[keep:]
    yield held


def _gather(path: Path, pieces: Iterable[bytes]) -> str:
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) > limits.TEXT_CHARACTERS:
            raise _too_large(path, limits.TEXT_CHARACTERS, "without its weights")
        last = len(data) - limits.STATEMENT_CHARACTERS - 2 * _CHUNK_BYTES
        if len(piece) > 1 << 16 and last > 0 and max(data.find(c, last) for c in b"\n\r") < 0:
            raise NpucovError(
                f"{shown(path)}:{data.count(10) + 1}",
                "this line is too long to be MLIR without weights",
                "Check that this file is MLIR as the compiler wrote it.",
            )
    text = data.decode(errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _too_large(path: Path, limit: int, how: str) -> NpucovError:
    return NpucovError(
        shown(path),
        f"is larger than {limit / 2**30:g} GiB {how}",
        "Dump one model a file, with its weights kept outside the IR.",
    )
