"""Random operands for an operation, and its result worked out without tiles."""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.tuning.operation import Operation

Array = NDArray[Any]

NUMPY_TYPES: dict[str, Any] = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
}
_MOST_ELEMENTS = 2**27


@dataclass(frozen=True)
class Check:
    """How far a result is from the reference."""

    passed: bool
    max_error: float


class Reference:
    """Seeded operands in the operation's own dtype, and their product in float64."""

    def __init__(self, operation: Operation) -> None:
        check_numeric(operation)
        elements = math.prod(operation.result_shape) + sum(
            t.elements or 0 for t in operation.inputs
        )
        if elements > _MOST_ELEMENTS:
            cause = f"has {elements:,} elements, too many to run here"
            raise NpucovError(operation.name, cause, f"Keep it under {_MOST_ELEMENTS:,}.")
        self.operation = operation
        random = np.random.default_rng(0)
        is_integer = operation.accumulator == "i32"
        self.operands: list[Array] = []
        for tensor in operation.inputs:
            shape = [size or 0 for size in tensor.shape or ()]
            values = random.integers(-128, 128, shape) if is_integer else random.normal(size=shape)
            self.operands.append(values.astype(NUMPY_TYPES[tensor.dtype]))
        left, right, *bias = (operand.astype(np.float64) for operand in self.operands)
        self.expected = apply_epilogue(operation, self._product(left, right), bias)
        # Rounding errors of a sum of k terms grow like its root, and with the terms' size.
        rounding = 4 * math.sqrt(operation.gemm.k) * float(np.finfo(np.float32).eps)
        self._tolerance = 0 if is_integer else rounding * (self._product(abs(left), abs(right)) + 1)

    def check(self, result: Array) -> Check:
        if result.shape != self.expected.shape:
            return Check(False, math.inf)
        error = np.abs(result.astype(np.float64) - self.expected)
        return Check(bool(np.all(error <= self._tolerance)), float(error.max()))

    def _product(self, left: Array, right: Array) -> Array:
        conv = self.operation.convolution
        if conv is None:
            return np.asarray(left @ right)
        (height, width), (down, across) = conv.output, conv.window.strides
        total = np.zeros(self.operation.result_shape)
        for y, x in np.ndindex(*conv.window.taps):
            total += left[:, y::down, x::across][:, :height, :width] @ right[y, x]
        return total


def apply_epilogue(operation: Operation, result: Array, bias: list[Array]) -> Array:
    for name in operation.epilogue:
        result = result + bias[0] if name == "bias" else np.maximum(result, 0)
    return result


def check_numeric(operation: Operation) -> None:
    """Refuse an operation in a dtype that numpy cannot compute in."""
    if operation.dtype not in NUMPY_TYPES:
        cause = f"cannot be computed in {operation.dtype}"
        raise NpucovError(operation.name, cause, f"Choose from: {', '.join(NUMPY_TYPES)}.")
