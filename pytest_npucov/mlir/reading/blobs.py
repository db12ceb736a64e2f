"""Steps over the weights in a stream of MLIR text, at the speed of a search for one byte."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_LEAST = 1024  # shorter lists may be sizes or paddings, which kernels need
_LOOK_BACK = 2 * _LEAST


class _Blob(NamedTuple):
    opening: re.Pattern[bytes]
    """Its group is where the elements start."""
    stops: bytes
    """The byte that closes it, and those that it cannot hold: damage must stay visible."""
    stand_in: bytes


_BLOBS = (
    _Blob(re.compile(rb'"0x()[0-9A-Fa-f]{%d}' % _LEAST), b'"\n', b""),
    _Blob(re.compile(rb"dense<\s{0,99}()\[[-+\w\s.,()\[\]]{%d}" % _LEAST), b"><%/", b'"0x"'),
)
_COMMENT = _Blob(re.compile(b"//"), b"\n", b"")


def without_blobs(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the same lines, with `"0x"` in the place of each blob."""
    held = b""  # the end of the last chunk, where a blob may have begun unnoticed
    inside: list[_Blob] = []
    for chunk in chunks:
        data, position = held + chunk, 0
        openings: dict[_Blob, int] = {}
        while position < len(data):
            if inside:
                end = _first_of(inside[-1].stops, data, position)
                if data.find(b"\n", position, end) >= 0:  # far quicker than counting
                    yield b"\n" * data.count(b"\n", position, end)
                position = end
                if data.startswith(b"/", end):  # a comment within a list may hold any byte
                    inside.append(_COMMENT)
                elif end < len(data):
                    inside.pop()
                continue
            for blob in _BLOBS:
                if openings.get(blob, -1) < position:
                    found = blob.opening.search(data, position)
                    openings[blob] = found.start(1) if found else len(data)
            blob = min(_BLOBS, key=openings.__getitem__)
            start = openings.pop(blob)
            if start == len(data):
                break
            yield data[position:start] + blob.stand_in
            inside.append(_COMMENT if _is_in_comment(data, position, start) else blob)
            position = start + 1
        keep = max(position, len(data) - _LOOK_BACK)
        yield data[position:keep]
        held = data[keep:]
    yield held


def _first_of(stops: bytes, data: bytes, start: int) -> int:
    end = len(data)
    for stop in stops:
        if (found := data.find(stop, start, end)) >= 0:
            end = found
    return end


def _is_in_comment(data: bytes, floor: int, at: int) -> bool:
    line = data[max(data.rfind(b"\n", floor, at), floor) : at]
    return b"//" in line and b"//" in re.sub(rb'"(?>[^"\\]|\\.)*+"?', b"", line)
