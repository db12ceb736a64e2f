"""A matmul, batch matmul or convolution by its sizes: what a kernel author is asked to write."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pytest_npucov.graph.kernel import Kernel, gemm_parts
from pytest_npucov.graph.tensor import Tensor, spell_shape
from pytest_npucov.graph.work import Gemm, Step, Window, Work
from pytest_npucov.npu.target.dtypes import dtype_remedy
from pytest_npucov.support.errors import NpucovError, suggest

EPILOGUES = {"bias": "add", "relu": "max"}
"""What can be fused onto a result, and the scalar step that it takes."""


class Convolution(NamedTuple):
    """A dense 2-D convolution of an NHWC input that is already padded, with an HWCF filter."""

    images: int
    output: tuple[int, int]
    channels: int
    window: Window

    @property
    def input(self) -> tuple[int, ...]:
        axes = zip(self.output, self.window.taps, self.window.strides, strict=True)
        return tuple((size - 1) * stride + taps for size, taps, stride in axes)


@dataclass(frozen=True)
class Operation:
    """A matmul or convolution to tune. Its result is i32 for integers and f32 otherwise."""

    gemm: Gemm
    dtype: str
    epilogue: tuple[str, ...] = ()
    convolution: Convolution | None = None

    def __post_init__(self) -> None:
        if remedy := dtype_remedy(self.dtype):
            raise NpucovError("operation", f"has the unknown dtype {self.dtype!r}", remedy)
        if min(self.gemm) < 1:
            raise NpucovError("operation", f"has the sizes {self.gemm}", "Make each 1 or more.")
        for name in self.epilogue:
            if name not in EPILOGUES:
                raise NpucovError("operation", f"cannot fuse {name!r}", suggest(name, EPILOGUES))

    @classmethod
    def matmul(
        cls, m: int, n: int, k: int, dtype: str, batch: int = 1, epilogue: Iterable[str] = ()
    ) -> "Operation":
        return cls(Gemm(batch, m, n, k), dtype, tuple(epilogue))

    @classmethod
    def conv(
        cls, shape: Convolution, filters: int, dtype: str, epilogue: Iterable[str] = ()
    ) -> "Operation":
        positions = shape.images * math.prod(shape.output)
        depth = shape.channels * math.prod(shape.window.taps)
        return cls(Gemm(1, positions, filters, depth), dtype, tuple(epilogue), shape)

    @property
    def kind(self) -> str:
        return "conv" if self.convolution else "batch_matmul" if self.gemm.batch > 1 else "matmul"

    @property
    def accumulator(self) -> str:
        return "i32" if self.dtype.startswith(("i", "ui")) else "f32"

    @property
    def name(self) -> str:
        if conv := self.convolution:
            taps, strides = map(spell_shape, conv.window)
            sizes = f"{spell_shape(self.inputs[0].shape)}_filter{taps}x{self.gemm.n}"
            sizes += "" if strides == "1x1" else f"_stride{strides}"
        else:
            sizes = spell_shape(self.gemm if self.gemm.batch > 1 else self.gemm[1:])
        return "_".join((self.kind, sizes, self.dtype, *self.epilogue))

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The two operands, and the bias if there is one."""
        batch, m, n, k = self.gemm
        outer = (batch,) if batch > 1 else ()
        shapes = [(*outer, m, k), (*outer, k, n)]
        if conv := self.convolution:
            shapes = [
                (conv.images, *conv.input, conv.channels),
                (*conv.window.taps, conv.channels, n),
            ]
        bias = [Tensor((n,), self.accumulator)] if "bias" in self.epilogue else []
        return (*(Tensor(shape, self.dtype) for shape in shapes), *bias)

    @property
    def result_shape(self) -> tuple[int, ...]:
        batch, m, n, _ = self.gemm
        if conv := self.convolution:
            return (conv.images, *conv.output, n)
        return (batch, m, n) if batch > 1 else (m, n)

    def kernel(self) -> Kernel:
        """Return the operation as a kernel, which placement and the cost model take."""
        elements = math.prod(self.result_shape)
        work = Work(
            self.kind,
            self.inputs,
            (Tensor(self.result_shape, self.accumulator),),
            self.dtype,
            self.accumulator,
            gemms=(self.gemm,),
            window=self.convolution.window if self.convolution else None,
            formula=tuple(Step(EPILOGUES[name], runs=elements) for name in self.epilogue),
        )
        return Kernel(work, self.name, 0, (), ())


def operations_of(kernels: Iterable[Kernel]) -> tuple[dict[Operation, int], dict[str, int]]:
    """Return the distinct operations with their trips, the most FLOPs first, and a count by kind
    of the GEMM kernels that cannot be tuned, such as attention."""
    found: Counter[Operation] = Counter()
    left_out: Counter[str] = Counter()
    known: dict[Work, Operation | None] = {}
    for kernel in kernels:
        if kernel.load_time or not kernel.trips:
            continue
        if kernel.uncosted:
            left_out[f"uncosted {kernel.work.kind}"] += kernel.work.group == "gemm"
            continue
        for work in gemm_parts(kernel):
            if work not in known:
                known[work] = _operation(work)
            if operation := known[work]:
                found[operation] += kernel.trips
            else:
                left_out[work.kind] += kernel.trips
    ranked = sorted(found, key=lambda op: (-op.gemm.flops * found[op], op.name))
    return {operation: found[operation] for operation in ranked}, dict(+left_out)


def _operation(work: Work) -> Operation | None:
    if len(work.gemms) != 1 or not work.gemm_flops or dtype_remedy(work.dtype):
        return None
    (gemm,) = work.gemms
    if work.window is None or not work.window.taps:
        return (
            None if work.kind.endswith("conv") and gemm.batch > 1 else Operation(gemm, work.dtype)
        )
    if work.kind not in ("conv", "quantized_conv") or len(work.window.taps) > 2 or gemm.batch > 1:
        return None
    spatial = len(work.window.taps)
    sizes = [size or 1 for size in work.outputs[0].shape or ()]
    # The filters' axis comes before the spatial ones (NCHW) or after them (NHWC).
    for axis in (-spatial - 1, -1):
        if len(sizes) > spatial and sizes[axis] == gemm.n:
            del sizes[axis]
            break
    height, width = (1, 1, *sizes[-spatial:])[-2:]
    window = Window((1, *work.window.taps)[-2:], (1, *work.window.strides)[-2:])
    images, channels = gemm.m // (height * width), gemm.k // math.prod(window.taps)
    if not images or not channels:
        return None
    operation = Operation.conv(
        Convolution(images, (height, width), channels, window), gemm.n, work.dtype
    )
    return operation if operation.gemm == gemm else None
