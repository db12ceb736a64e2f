"""What one execution of a kernel computes, apart from where it stands in the graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.graph.tensor import Tensor, spell_shape
from pytest_npucov.graph.traits import Traits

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
PREDICATES = ("eq", "ne", "gt", "ge", "lt", "le")
_INDEX_DTYPES = ("i1", "i32", "ui32", "i64", "ui64", "index")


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
    """For "input", which one; for "const", the number, when it is known; for "cmp", the place
    of its predicate in `PREDICATES`, if it has one of those."""

    @property
    def predicate(self) -> str:
        """Return how a "cmp" compares its first argument with its second, or "" if unknown."""
        if self.op != "cmp" or self.value is None:
            return ""
        return PREDICATES[int(self.value)]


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
    is_free: bool = False
    """It only says where data lies, as a join of parts that were written side by side does."""
    destination: int | None = None
    """The input that a scatter updates, where its rule knows that."""
    updates: int | None = None
    """How many elements a scatter writes, where its rule knows that."""
    scale_bytes: int = 0
    """The size of a rescale's multipliers and shifts. They are no inputs, because one version of
    the op has them as operands and another as attributes."""

    @cached_property
    def group(self) -> str:
        return self.custom_group or GROUP_OF.get(self.kind, "other")

    @cached_property
    def recipe(self) -> tuple[Step, ...]:
        """Return the formula with `runs` of 0 or 1. It is the same at every size."""
        return tuple([Step(op, args, int(runs != 0), n) for op, args, runs, n in self.formula])

    @cached_property
    def gemm_flops(self) -> int:
        return sum(gemm.flops for gemm in self.gemms)

    @cached_property
    def other_flops(self) -> int:
        """One for each arithmetic step on each element; moving and casting data is none."""
        return sum(step.runs for step in self.formula if step.op not in MOVING_STEPS)

    @cached_property
    def flops(self) -> int:
        return self.gemm_flops + self.other_flops

    @cached_property
    def updated(self) -> int | None:
        """Return the position of the input that an insert or a scatter updates in place.

        Front ends order a scatter's operands differently, so unless the rule says which it is,
        it is the one as large as the result.
        """
        if self.destination is not None:
            return self.destination
        if self.kind == "insert":
            return 1 if len(self.inputs) > 1 else None
        if self.kind != "scatter" or len(self.outputs) != 1 or len(self.inputs) < 2:
            return None
        whole = self.outputs[0].elements, self.outputs[0].dtype
        alike = [n for n, t in enumerate(self.inputs) if (t.elements, t.dtype) == whole]
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def read_bytes(self) -> tuple[int, ...]:
        """Return the least that is read of each input.

        A lookup or a slice reads only what it yields. An update in place reads nothing of what it
        updates, unless it combines the old values with the new.
        """
        sizes = [tensor.bytes or 0 for tensor in self.inputs]
        if self.transfer_bytes is not None or self.is_free:
            return (0,) * len(sizes)
        if self.kind == "insert":
            return (*sizes[:1], *(0 for _ in sizes[1:]))
        for position, elements in (self._picked_from() | self._looked_up()).items():
            picked = Tensor((elements,), self.inputs[position].dtype)
            sizes[position] = min(sizes[position], picked.bytes or 0)
        if self.updated is not None:
            sizes[self.updated] = self.written_bytes if self.other_flops else 0
        return tuple(sizes)

    @cached_property
    def written(self) -> tuple[Tensor, ...]:
        """Return the tensors that it writes: its results, or the update of one in place."""
        if self.kind == "scatter" and self.updated is not None:
            dtype = self.outputs[0].dtype
            if self.updates is not None:
                return (Tensor((self.updates,), dtype),)
            # Without a tensor of updates, one number is written at each of the indices.
            others = [t for n, t in enumerate(self.inputs) if n != self.updated]
            count = max(tensor.elements or 0 for tensor in others)
            if alike := [tensor for tensor in others if tensor.dtype == dtype]:
                # Indices may have that dtype too. They stand next to what is updated.
                count = alike[-1 if self.updated == 0 else 0].elements or 0
            return (Tensor((count,), dtype),)
        return self.inputs[:1] if self.kind == "insert" else self.outputs

    @cached_property
    def written_bytes(self) -> int:
        if self.transfer_bytes is not None or self.is_free:
            return self.transfer_bytes or 0
        size = sum(tensor.bytes or 0 for tensor in self.written)
        if self.kind == "scatter" and self.updated is not None:  # updates may share a place
            return min(size, self.outputs[0].bytes or size)
        return size

    def _picked_from(self) -> dict[int, int]:
        """Return how many elements a slice, a crop or a gather takes at most from each input."""
        if self.kind not in ("slice", "pad", "gather", "embedding") or not self.outputs:
            return {}
        if self.other_flops:  # it looks at more than it yields, as a search or a sum of rows does
            return {}
        yielded = sum(tensor.elements or 0 for tensor in self.outputs)
        picked = {}
        for position, tensor in enumerate(self.inputs):
            # An element of the result may need several indices, and a mask is read in full.
            may_be_table = self.kind != "gather" and tensor.dtype == self.outputs[0].dtype
            if position == 0 or may_be_table or tensor.dtype not in _INDEX_DTYPES:
                picked[position] = yielded
        return picked

    def _looked_up(self) -> dict[int, int]:
        """Return how many elements are loaded from each input that is used only as a table."""
        loads: dict[int, int] = {}
        for step in self.formula:
            if step.op == "load" and step.args:
                loads[step.args[0]] = loads.get(step.args[0], 0) + step.runs
        for step in self.formula if loads else ():
            for arg in step.args[1:] if step.op == "load" else step.args:
                loads.pop(arg, None)
        tables = ((self.formula[at], runs) for at, runs in loads.items())
        return {
            int(step.value): runs
            for step, runs in tables
            if step.op == "input" and step.value is not None and step.value < len(self.inputs)
        }

    @cached_property
    def bytes(self) -> int:
        return sum(self.read_bytes) + self.scale_bytes + self.written_bytes

    @cached_property
    def bytes_by_memory(self) -> dict[str, int]:
        """Return what it reads from and writes to each memory. A transfer counts at both ends."""
        if self.transfer_bytes is not None:
            ends = [(end, self.transfer_bytes) for end in (*self.inputs[:1], *self.outputs[:1])]
        else:
            ends = list(zip(self.inputs, self.read_bytes, strict=True))
            ends += [(tensor, self.written_bytes) for tensor in self.outputs[:1]]
            if len(self.outputs) > 1:
                ends[-1:] = [(tensor, tensor.bytes or 0) for tensor in self.outputs]
        found: dict[str, int] = {}
        for tensor, size in ends:
            if tensor.memory and not self.is_free:
                found[tensor.memory] = found.get(tensor.memory, 0) + size
        return found

    @cached_property
    def is_quantised(self) -> bool:
        return bool(self.traits.quantisation or any(each.quantisation for each in self.inputs))

    @cached_property
    def sizes(self) -> tuple[int | None, ...] | None:
        """Return the problem size in a form that does not depend on layout or unit dimensions."""
        if self.transfer_bytes is not None:
            return (self.transfer_bytes,)
        if self.gemms:
            first = self.gemms[0]
            sizes = [*([first.batch] if first.batch > 1 else []), first.m, first.n, first.k]
            sizes += [gemm.n for gemm in self.gemms[1:] if gemm.n != first.k]
            return tuple(sizes)
        folds = self.kind in ("reduction", "insert")
        tensors = self.inputs if (folds and self.inputs) or not self.outputs else self.outputs
        shape = tensors[0].shape if tensors else ()
        return shape and tuple(n for n in shape if n != 1)

    @cached_property
    def shape(self) -> str:
        return spell_shape(self.sizes) + self.window_text

    @property
    def window_text(self) -> str:
        if self.window is None or not self.window.taps or self.transfer_bytes is not None:
            return ""
        strided = any(stride != 1 for stride in self.window.strides)
        stride = f" stride {spell_shape(self.window.strides)}" if strided else ""
        return f" window {spell_shape(self.window.taps)}{stride}"
