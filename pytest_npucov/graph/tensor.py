"""Tensors: a shape and an element type, with any encoding and quantisation."""

import math
import re
from functools import cache, lru_cache
from typing import Literal, NamedTuple

QUANTISED_DTYPES = frozenset({"i4", "ui4", "i8", "ui8", "i16", "ui16"})
"""The whole-number types in which quantised networks keep their activations and weights."""


@cache
def bits_of(dtype: str) -> int | None:
    """Return the width of an element, or None for a type that does not state one."""
    if dtype.startswith("complex<"):
        part = bits_of(dtype[len("complex<") : -1])
        return part and 2 * part
    if dtype in ("index", "tf32"):
        return 64 if dtype == "index" else 32
    # A dialect's own type carries the width that its description gives it: `!acme.fp4:4`.
    width = re.fullmatch(r"(?:bf|f|ui|i|!.*:)(\d{1,5})(?:E\w+)?", dtype)
    return int(width[1]) if width else None


class Quantisation(NamedTuple):
    """How whole numbers stand for real ones. The values of the scales are left out."""

    granularity: Literal["per-tensor", "per-channel", "per-group"]
    group_size: int | None = None
    symmetric: bool | None = None
    """Whether every zero point is zero; None if the dump does not show them."""


class Tensor(NamedTuple):
    """A shape and an element type as MLIR spells it, except that si8 is i8.

    It always unpacks as `shape, dtype`. The few tensors that have an encoding or a quantisation
    come from `annotated`, and equal only those that have the same.
    """

    shape: tuple[int | None, ...] | None
    """None for an unknown size; None as a whole for an unknown rank."""
    dtype: str

    @property
    def encoding(self) -> str:
        """Return the text of the encoding or memory space, without aliases; empty for none."""
        return ""

    @property
    def quantisation(self) -> Quantisation | None:
        return None

    @property
    def memory(self) -> str:
        """Return the memory that it lies in, one of `Graph.memories`; empty where none is known."""
        return ""

    @property
    def tile(self) -> tuple[int, ...]:
        """Return the sizes to whose multiples its last axes are padded in memory."""
        return ()

    def annotated(self, encoding: str = "", quantisation: Quantisation | None = None) -> "Tensor":
        """Return a tensor of this shape and dtype with exactly this encoding and quantisation."""
        notes = encoding, quantisation, self.memory, self.tile
        if any(notes):
            return _Distinct(self.shape, self.dtype, notes)
        return Tensor(self.shape, self.dtype)

    def stored(self, memory: str, tile: tuple[int, ...]) -> "Tensor":
        """Return the tensor as it lies in this memory, padded to this tile."""
        return _Distinct(self.shape, self.dtype, (self.encoding, self.quantisation, memory, tile))

    def with_shape(self, shape: tuple[int | None, ...] | None) -> "Tensor":
        """Return the tensor with another shape, and everything else kept."""
        return Tensor(shape, self.dtype)

    def for_hook(self) -> "Tensor":
        """Return the tensor as a user's hook gets it, which equals its `(shape, dtype)`."""
        return self

    @property
    def elements(self) -> int | None:
        shape = self.shape
        if shape is None or None in shape:
            return None
        return math.prod(shape)  # type: ignore[arg-type]

    @property
    def bytes(self) -> int | None:
        """Booleans take a byte each; other narrow types are packed. Padding to tiles counts."""
        return _bytes(self)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith(("f", "bf", "tf", "complex"))

    def __str__(self) -> str:
        return f"{spell_shape(self.shape)}x{self.dtype}" if self.shape != () else self.dtype


@lru_cache(maxsize=4096)
def _bytes(tensor: Tensor) -> int | None:
    elements, bits = tensor.elements, bits_of(tensor.dtype)
    if elements is None or bits is None:
        return None
    return elements if bits == 1 else -(-elements * bits // 8)


def _padded(shape: tuple[int | None, ...], tile: tuple[int, ...]) -> tuple[int | None, ...]:
    """Return the shape in whole tiles. A vector is one row of a matrix, and is padded as one."""
    rank = max(len(shape), len(tile))
    sizes, steps = ((1,) * (rank - len(each)) + each for each in (shape, tile))
    pairs = zip(sizes, steps, strict=True)
    return tuple(size and step and -(-size // step) * step for size, step in pairs)


_Notes = tuple[str, Quantisation | None, str, tuple[int, ...]]
_NO_NOTES: _Notes = ("", None, "", ())


class _Annotated(Tensor):
    """A tensor with an encoding, a quantisation or a memory. Plain ones do not pay for these."""

    _notes: _Notes = _NO_NOTES

    def __new__(
        cls, shape: tuple[int | None, ...] | None, dtype: str, notes: _Notes = _NO_NOTES
    ) -> "_Annotated":
        self = tuple.__new__(cls, (shape, dtype))
        self._notes = notes
        return self

    @property
    def encoding(self) -> str:
        return self._notes[0]

    @property
    def quantisation(self) -> Quantisation | None:
        return self._notes[1]

    @property
    def memory(self) -> str:
        return self._notes[2]

    @property
    def tile(self) -> tuple[int, ...]:
        return self._notes[3]

    @property
    def bytes(self) -> int | None:
        if self.tile and self.shape is not None:
            return _bytes(Tensor(_padded(self.shape, self.tile), self.dtype))
        return _bytes(self)

    def with_shape(self, shape: tuple[int | None, ...] | None) -> Tensor:
        return type(self)(shape, self.dtype, self._notes)

    def for_hook(self) -> Tensor:
        return _Annotated(self.shape, self.dtype, self._notes)

    def __repr__(self) -> str:
        stored = f".stored{self._notes[2:]!r}" if self.memory or self.tile else ""
        return f"{Tensor(*self)!r}.annotated{self._notes[:2]!r}{stored}"


class _Distinct(_Annotated):
    """An annotated tensor that no memo mistakes for one with other notes, or with none."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Distinct) and (*self, self._notes) == (*other, other._notes)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((*self, self._notes))


def spell_shape(shape: tuple[int | None, ...] | None) -> str:
    """Return a shape written as `1x?x64`."""
    if shape is None:
        return "*"
    return "x".join(["?" if size is None else str(size) for size in shape]) or "1"
