"""The work of a call, from the operand shapes that a profiler recorded.

Work made here has tensors and GEMMs but no formula: a trace does not tell the scalar steps.
Shapes that do not fit together give None, since the time of such a call is still good.
"""

import math
from collections.abc import Sequence

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Gemm, Window, Work

KnownShape = tuple[int, ...]

# PyTorch prints C++ types, ONNX Runtime its own names. Both are looked up in lower case.
_SPELLINGS = {
    "f64": ("double",),
    "f32": ("float",),
    "f16": ("c10::half", "float16", "mlfloat16"),
    "bf16": ("c10::bfloat16", "bfloat16"),
    "f8E4M3FN": ("c10::float8_e4m3fn", "float8e4m3fn"),
    "f8E5M2": ("c10::float8_e5m2", "float8e5m2"),
    "i64": ("long int", "long", "long long", "__int64", "int64"),
    "i32": ("int", "int32", "c10::qint32"),
    "i16": ("short int", "short", "int16"),
    "i8": ("signed char", "int8", "c10::qint8"),
    "ui8": ("unsigned char", "uint8", "c10::quint8"),
    "i1": ("bool",),
}
DTYPES = {spelling: dtype for dtype, spellings in _SPELLINGS.items() for spelling in spellings}


def shape_from(sizes: object) -> KnownShape | None:
    if isinstance(sizes, list) and all(type(size) is int and 0 <= size < 2**48 for size in sizes):
        return tuple(sizes) if math.prod(sizes) < 2**63 else None
    return None


def sizes(tensor: Tensor) -> KnownShape:
    return tuple(size or 0 for size in tensor.shape or ())


def broadcast(*shapes: KnownShape) -> KnownShape:
    rank = max(map(len, shapes), default=0)
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(max(axis) if all(axis) else 0 for axis in zip(*padded, strict=True))


def plain(kind: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Work | None:
    tensors = (*inputs, *outputs)
    return Work(kind, tuple(inputs), tuple(outputs), tensors[0].dtype) if tensors else None


def matmul(left: KnownShape, right: KnownShape, dtype: str) -> Work | None:
    """By numpy's rules. A single right-hand matrix takes the left's batch as more rows."""
    if not left or not right:
        return None
    k, n = (right[0], 1) if len(right) == 1 else right[-2:]
    if left[-1] != k:
        return None
    if math.prod(right[:-2]) == 1:
        gemm = Gemm(1, math.prod(left[:-1]), n, k)
    else:
        gemm = Gemm(math.prod(broadcast(left[:-2], right[:-2])), math.prod(left[-2:-1]), n, k)
    kind = "batch_matmul" if gemm.batch > 1 else "matmul"
    operands = (Tensor(left, dtype), Tensor(right, dtype))
    return Work(kind, operands, (Tensor(gemm[:3], dtype),), dtype, gemms=(gemm,))


def attention(query: KnownShape, key: KnownShape, value: KnownShape, dtype: str) -> Work | None:
    """For operands laid out as (..., positions, features)."""
    if min(map(len, (query, key, value))) < 2 or query[-1] != key[-1]:
        return None
    batch, rows, columns = math.prod(query[:-2]), query[-2], key[-2]
    gemms = (Gemm(batch, rows, columns, query[-1]), Gemm(batch, rows, value[-1], columns))
    operands = tuple(Tensor(shape, dtype) for shape in (query, key, value))
    result = Tensor((*query[:-1], value[-1]), dtype)
    return Work("attention", operands, (result,), dtype, gemms=gemms)


def convolution(
    image: KnownShape,
    weight: KnownShape,
    result: KnownShape,
    strides: KnownShape,
    dtype: str,
    transposed: bool = False,
) -> Work | None:
    """Channels come first. A transposed one does the work of the convolution it reverses."""
    wide, narrow = (result, image) if transposed else (image, result)
    if not len(image) == len(weight) == len(result) == len(strides) + 2 or not all(weight):
        return None
    groups = wide[1] // weight[1]
    if not groups or wide[1] % weight[1] or weight[0] % groups or min(result) < 0:
        return None
    taps, positions = weight[2:], narrow[0] * math.prod(narrow[2:])
    n, k = weight[0] // groups, weight[1] * math.prod(taps)
    return Work(
        "transposed_conv" if transposed else "conv",
        (Tensor(image, dtype), Tensor(weight, dtype)),
        (Tensor(result, dtype),),
        dtype,
        gemms=(Gemm(groups, positions, *((k, n) if transposed else (n, k))),),
        window=Window(taps, strides),
    )
