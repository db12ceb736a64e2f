"""What one execution of a kernel computes, apart from where it stands in the graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.graph.tensor import Tensor, spell_shape
from pytest_npucov.graph.traits import Traits
from pytest_npucov.support.speed import cached_property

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
    traits: Traits = field(default_factory=Traits)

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
