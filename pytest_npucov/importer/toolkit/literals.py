"""Reads the numbers in constants: scalars, splats, and tensors short enough to hold sizes."""

import re
import struct
from collections.abc import Hashable, Mapping

from pytest_npucov.graph.tensor import Tensor, bits_of
from pytest_npucov.mlir.syntax import Dense, Node

SHORT = 16
"""The most elements that are followed one by one."""

_FLOAT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d"}
_TRUTHS = {"true": True, "false": False}
_WHOLE = re.compile(r"-?\d{1,64}|0x[0-9A-Fa-f]{1,16}")
_REAL = re.compile(r"-?\d+\.\d*(?:[eE][-+]?\d+)?")


def number_of(content: Node | None, dtype: str) -> Hashable:
    """Return a scalar, the one value of a splat, or the elements of a short list."""
    if not isinstance(content, Dense):
        return _scalar(content, dtype)
    if content.is_resource:
        return None
    words = re.findall(r"[^\s,\[\]]+", content.text)
    return _collapsed([_scalar(word, dtype) for word in words[: SHORT + 1]])


def resource_numbers(content: Dense, tensor: Tensor, resources: Mapping[str, bytes]) -> Hashable:
    data, count = resources.get(content.text.strip('"')), tensor.elements
    if not data or not count or len(data) != tensor.bytes or len(data) % count:
        return None
    width, signed = len(data) // count, tensor.dtype.startswith("i") and tensor.dtype != "i1"
    starts = range(0, len(data), width)
    raw = [int.from_bytes(data[at : at + width], "little", signed=signed) for at in starts]
    return _collapsed([_scalar(bits, tensor.dtype) for bits in raw])


def _collapsed(numbers: list[float | None]) -> Hashable:
    if None in numbers or len(numbers) > SHORT:
        return None
    return numbers[0] if len(numbers) == 1 else tuple(numbers)


def _scalar(written: Node | None, dtype: str) -> float | None:
    if isinstance(written, str):
        if _REAL.fullmatch(written):
            return float(written)
        if not _WHOLE.fullmatch(written):
            return _TRUTHS.get(written)
        written = int(written, 16 if "x" in written else 10)
    if isinstance(written, int) and dtype.startswith(("f", "bf")):
        return _from_bits(written, dtype)
    return written if isinstance(written, int | float) else None


def _from_bits(bits: int, dtype: str) -> float | None:
    """Return the float with these bits. MLIR prints an infinity and the like that way."""
    if dtype == "bf16":
        bits, dtype = bits << 16, "f32"
    width = bits_of(dtype) or 0
    if dtype not in _FLOAT_CODES or not 0 <= bits < 1 << width:
        return None if bits else 0.0
    number: float = struct.unpack(_FLOAT_CODES[dtype], bits.to_bytes(width // 8, "little"))[0]
    return number if number == number else None  # a NaN would never equal itself as a key
