"""What one execution of a kernel computes, apart from where it stands in the graph."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from pytest_npucov.kernels.kinds import GROUP_OF
from pytest_npucov.support.caching import cached_property

# The scalar operations that formulas are made of, by what they cost. Every dialect's spelling
# is mapped onto these; anything else is "simple".
FREE_STEPS = frozenset({"input", "const", "index", "gemm"})  # a GEMM is counted by its sizes
MOVING_STEPS = frozenset({"cast", "bitcast", "load", "move"})
REDUCING_STEPS = frozenset({"sum", "prod", "reduce_max", "reduce_min", "any", "all", "reduce"})
TRANSCENDENTAL_STEPS = frozenset(
    {"exp", "log", "tanh", "erf", "sin", "cos", "tan", "atan", "pow", "sqrt", "rsqrt", "special"}
)
SIMPLE_STEPS = frozenset(
    "add sub mul div rem neg abs max min cmp select logic shift round floor ceil sign"
    " simple".split()
)
STEPS = MOVING_STEPS | REDUCING_STEPS | TRANSCENDENTAL_STEPS | SIMPLE_STEPS


@cache
def bits_of(dtype: str) -> int | None:
    """The width of an element, or None for a type that does not state one."""
    if dtype.startswith("complex<"):
        part = bits_of(dtype[len("complex<") : -1])
        return part and 2 * part
    if dtype in ("index", "tf32"):
        return 64 if dtype == "index" else 32
    width = re.fullmatch(r"(?:bf|f|ui|i)(\d{1,5})(?:E\w+)?", dtype)
    return int(width[1]) if width else None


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
    """A shape as `1x?x64`."""
    if shape is None:
        return "*"
    return "x".join(["?" if size is None else str(size) for size in shape]) or "1"


class Gemm(NamedTuple):
    """`batch` products of an m x k by a k x n matrix. A convolution is its im2col product."""

    batch: int
    m: int
    n: int
    k: int

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k


class Window(NamedTuple):
    """The sliding window of a convolution or a pool, an entry for each spatial axis."""

    taps: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, taps: Sequence[int], strides: Sequence[int] | None) -> "Window":
        """One stride stands for all axes, and none for strides of 1."""
        given = tuple(strides or (1,))
        return cls(tuple(taps), given * len(taps) if len(given) == 1 else given)


class Step(NamedTuple):
    """One scalar operation of a formula."""

    op: str
    args: tuple[int, ...] = ()
    """Earlier steps, by position."""
    runs: int = 0
    """How often it is done in one execution of the kernel; for a reduction, its inputs."""
    value: float | None = None
    """For "input", which one; for "const", the number, when it is known."""


@dataclass(frozen=True, eq=False)
class Work:
    """Shared by the kernels that do the same thing, so it is cheap to use as a cache key."""

    kind: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    dtype: str
    """That of the data that goes in: a bf16 matmul is bf16 although it returns f32."""
    accumulator: str | None = None
    loops: tuple[int | None, ...] = ()
    """The sizes of the iteration space, parallel and reduced."""
    reduced: int = 1
    """How many elements a reduction, norm or softmax folds into one."""
    gemms: tuple[Gemm, ...] = ()
    """One for a matmul or convolution, whose operands are the first two inputs; QK^T and PV
    for attention, whose first three inputs are Q, K and V."""
    window: Window | None = None
    formula: tuple[Step, ...] = ()
    """The scalar work besides the GEMMs, in dataflow order; the last step is the result."""
    detail: str = ""
    """What tells kernels of one kind apart, such as "add" or "mul+add"."""
    uncosted: str | None = None
    """Why the cost is unknown. The figures of such work mean nothing and are never summed."""
    custom_group: str | None = None
    """The group of a kind that a user defined."""
    transfer_bytes: int | None = None
    """What a DMA moves. It counts once, as written, whatever the tensors at its ends."""

    @cached_property
    def group(self) -> str:
        return self.custom_group or GROUP_OF.get(self.kind, "other")

    @cached_property
    def gemm_flops(self) -> int:
        return sum(gemm.flops for gemm in self.gemms)

    @cached_property
    def other_flops(self) -> int:
        """One for each arithmetic step on each element; moving and casting data is none."""
        return sum(step.runs for step in self.formula if step.op not in MOVING_STEPS)

    @property
    def flops(self) -> int:
        return self.gemm_flops + self.other_flops

    @cached_property
    def read_bytes(self) -> tuple[int, ...]:
        """The least that is read of each input: a lookup or slice reads only what it yields."""
        sizes = tuple(tensor.bytes or 0 for tensor in self.inputs)
        if self.transfer_bytes is not None:
            return (0,) * len(sizes)
        if self.kind in ("slice", "gather", "embedding"):
            return tuple(min(size, self.written_bytes) for size in sizes)
        if self.kind == "insert":  # the second input is updated in place
            return (*sizes[:1], *(0 for _ in sizes[1:]))
        return sizes

    @cached_property
    def written_bytes(self) -> int:
        if self.transfer_bytes is not None:
            return self.transfer_bytes
        written = self.inputs[:1] if self.kind == "insert" else self.outputs
        return sum(tensor.bytes or 0 for tensor in written)

    @cached_property
    def bytes(self) -> int:
        return sum(self.read_bytes) + self.written_bytes

    @cached_property
    def shape(self) -> str:
        """The problem size in words that do not depend on layout or unit dimensions."""
        if self.transfer_bytes is not None:
            return str(self.transfer_bytes)
        if self.gemms:
            first = self.gemms[0]
            sizes = [*([first.batch] if first.batch > 1 else []), first.m, first.n, first.k]
            sizes += [gemm.n for gemm in self.gemms[1:] if gemm.n != first.k]
            return spell_shape(tuple(sizes)) + self._spell_window()
        folds = self.kind in ("reduction", "insert")
        tensors = self.inputs if (folds and self.inputs) or not self.outputs else self.outputs
        shape = tensors[0].shape if tensors else ()
        return spell_shape(shape and tuple(n for n in shape if n != 1)) + self._spell_window()

    def _spell_window(self) -> str:
        if self.window is None or not self.window.taps:
            return ""
        strided = any(stride != 1 for stride in self.window.strides)
        stride = f" stride {spell_shape(self.window.strides)}" if strided else ""
        return f" window {spell_shape(self.window.taps)}{stride}"
