"""The work of a call, from the operand shapes that a profiler recorded.

GEMMs are sized by the rules that size them in a dump. Shapes that do not fit give None, since the
time of such a call is still good.
"""

import math
from collections.abc import Sequence
from typing import cast

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.importer.dialects.torch.ops import OPS as TORCH
from pytest_npucov.importer.op_table import Retyped
from pytest_npucov.importer.toolkit.facts import Facts, Unknown
from pytest_npucov.mlir.ir import Op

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


def plain(kind: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Work | None:
    tensors = (*inputs, *outputs)
    return Work(kind, tuple(inputs), tuple(outputs), tensors[0].dtype) if tensors else None


def by_rule(op: str, operands: Sequence[Facts], result: Tensor) -> Work | None:
    """Return the work that the ATen op of this name would be in a dump."""
    # A profiled call has no op. The rules that are asked here look only at the operands.
    site = Retyped(cast(Op, None), tuple(operands), (), returns=(result,))
    try:
        work = TORCH.rules[op](site).work if op in TORCH.rules else None
    except (Unknown, LookupError, ValueError, ArithmeticError):
        return None
    return None if work is None or work.uncosted else work


def matmul(left: KnownShape, right: KnownShape, dtype: str) -> Work | None:
    operands = [Facts(Tensor(shape, dtype)) for shape in (left, right)]
    fits = left[-1:] == right[-2:][:1]
    return by_rule("matmul", operands, Tensor(None, dtype)) if fits else None


def convolution(
    image: KnownShape,
    weight: KnownShape,
    result: KnownShape,
    strides: KnownShape,
    dtype: str,
    transposed: bool = False,
) -> Work | None:
    """Return the work of a convolution whose tensors have their channels first."""
    if not len(image) == len(weight) == len(result) == len(strides) + 2 or not all(weight):
        return None
    groups, rest = divmod((result if transposed else image)[1], weight[1])
    operands = [Facts(Tensor(image, dtype)), Facts(Tensor(weight, dtype))]
    operands += [Facts(None, n) for n in (None, strides, None, None, transposed, None, groups)]
    return None if rest else by_rule("convolution", operands, Tensor(result, dtype))
