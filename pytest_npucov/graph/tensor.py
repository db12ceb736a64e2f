"""Tensors: a shape and an element type."""

import math
import re
from functools import cache
from typing import Literal, NamedTuple


@cache
def bits_of(dtype: str) -> int | None:
    """Return the width of an element, or None for a type that does not state one."""
    if dtype.startswith("complex<"):
        part = bits_of(dtype[len("complex<") : -1])
        return part and 2 * part
    if dtype in ("index", "tf32"):
        return 64 if dtype == "index" else 32
    width = re.fullmatch(r"(?:bf|f|ui|i)(\d{1,5})(?:E\w+)?", dtype)
    return int(width[1]) if width else None


class Quantisation(NamedTuple):
    """How whole numbers stand for real ones. The values of the scales are left out."""

    granularity: Literal["per-tensor", "per-channel", "per-group"]
    group_size: int | None = None
    symmetric: bool | None = None
    """Whether every zero point is zero; None if the dump does not show them."""


class Tensor(NamedTuple):
    """A shape and an element type as MLIR spells it, except that si8 is i8."""

    shape: tuple[int | None, ...] | None
    """None for an unknown size; None as a whole for an unknown rank."""
    dtype: str

    @property
    def elements(self) -> int | None:
        if self.shape is None or None in self.shape:
            return None
        return math.prod(self.shape)  # type: ignore[arg-type]

    @property
    def bytes(self) -> int | None:
        """Booleans take a byte each; other narrow types are packed."""
        elements, bits = self.elements, bits_of(self.dtype)
        if elements is None or bits is None:
            return None
        return elements if bits == 1 else -(-elements * bits // 8)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith(("f", "bf", "tf", "complex"))

    def __str__(self) -> str:
        return f"{spell_shape(self.shape)}x{self.dtype}" if self.shape != () else self.dtype


def spell_shape(shape: tuple[int | None, ...] | None) -> str:
    """Return a shape written as `1x?x64`."""
    if shape is None:
        return "*"
    return "x".join(["?" if size is None else str(size) for size in shape]) or "1"
