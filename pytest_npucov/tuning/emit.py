"""Writes the function that a collection's dispatches must compute as an MLIR file."""

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.tuning.operation import Operation
from pytest_npucov.tuning.reference import check_numeric
from pytest_npucov.tuning.sweep import DispatchCollection

_NAMED_OPS = {
    "matmul": "linalg.matmul",
    "batch_matmul": "linalg.batch_matmul",
    "conv": "linalg.conv_2d_nhwc_hwcf",
}
_SCALAR_OPS = {
    ("bias", "f32"): "arith.addf {}, %b",
    ("bias", "i32"): "arith.addi {}, %b",
    ("relu", "f32"): "arith.maximumf {}, %zero",
    ("relu", "i32"): "arith.maxsi {}, %zero",
}


def emit(collection: DispatchCollection) -> str:
    """Return MLIR in upstream dialects, with the schedules in an attribute of the function."""
    operation = collection.operation
    check_numeric(operation)
    left, right, *bias = (f"tensor<{tensor}>" for tensor in operation.inputs)
    wide = operation.accumulator
    result = f"tensor<{Tensor(operation.result_shape, wide)}>"
    arguments = [f"%lhs: {left}", f"%rhs: {right}", *(f"%bias: {type_}" for type_ in bias)]
    schedules = ",\n".join(
        f"    {{tile = array<i64: {m}, {n}, {k}>, stages = {stages}, split_k = {split}}}"
        for m, n, k, stages, split in (dispatch.schedule for dispatch in collection)
    )
    attributes = ""
    if conv := operation.convolution:
        attributes = f" {{strides = dense<{list(conv.window.strides)}> : tensor<2xi64>}}"
    lines = [
        "// Written by `npucov dispatch --emit`. Tiles are m, n, k of the (im2col) product.",
        f"func.func @{operation.name}({', '.join(arguments)}) -> {result}",
        f"  attributes {{npucov.schedules = [\n{schedules}\n  ]}} {{",
        f"  %zero = arith.constant {'0' if wide == 'i32' else '0.0'} : {wide}",
        f"  %empty = tensor.empty() : {result}",
        f"  %init = linalg.fill ins(%zero : {wide}) outs(%empty : {result}) -> {result}",
        f"  %product = {_NAMED_OPS[operation.kind]}{attributes}"
        f" ins(%lhs, %rhs : {left}, {right}) outs(%init : {result}) -> {result}",
        *(_epilogue(operation, result, bias) if operation.epilogue else ()),
        f"  return {'%fused' if operation.epilogue else '%product'} : {result}",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _epilogue(operation: Operation, result: str, bias: list[str]) -> list[str]:
    wide = operation.accumulator
    axes = [f"d{axis}" for axis in range(len(operation.result_shape))]
    whole, last = (
        f"affine_map<({', '.join(axes)}) -> ({to})>" for to in (", ".join(axes), axes[-1])
    )
    maps = ", ".join([whole, *[last] * len(bias), whole])
    iterators = ", ".join(['"parallel"'] * len(axes))
    operands = f"%product, %bias : {result}, {bias[0]}" if bias else f"%product : {result}"
    scalars = ", ".join(f"{name}: {wide}" for name in ("%v0", *["%b"] * len(bias), "%out"))
    return [
        f"  %fused = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"
        f" ins({operands}) outs(%empty : {result}) {{",
        f"  ^bb0({scalars}):",
        *(
            f"    %v{step + 1} = {_SCALAR_OPS[name, wide].format(f'%v{step}')} : {wide}"
            for step, name in enumerate(operation.epilogue)
        ),
        f"    linalg.yield %v{len(operation.epilogue)} : {wide}",
        f"  }} -> {result}",
    ]
