"""Running a dispatch's schedule tile by tile in numpy, against the untiled reference."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pytest_npucov.npu.cost.tiling import divide_up
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.tuning.operation import Operation
from pytest_npucov.tuning.reference import NUMPY_TYPES, Array, Check, Reference, apply_epilogue
from pytest_npucov.tuning.sweep import TunedDispatch

_MOST_STEPS = 2_000_000


class TileLoad(NamedTuple):
    """Fetch a tile of each operand into one of the `stages` buffers."""

    buffer: int
    batch: int
    m: slice
    n: slice
    k: slice


class Multiply(NamedTuple):
    """Add the product of a buffer's tiles to one of the `split_k` partial sums."""

    buffer: int
    batch: int
    m: slice
    n: slice
    split: int


def program(dispatch: TunedDispatch) -> Iterator[TileLoad | Multiply]:
    """Yield the schedule as instructions, with loads `stages - 1` tiles ahead of the products."""
    batch, m, n, k = dispatch.operation.gemm
    tile_m, tile_n, tile_k, stages, splits = dispatch.schedule
    count = batch * divide_up(m, tile_m) * divide_up(n, tile_n) * divide_up(k, tile_k)
    if count > _MOST_STEPS:
        cause = f"takes {count:,} tile products, too many to run here"
        raise NpucovError(dispatch.name, cause, "Verify it with larger tiles or smaller sizes.")
    depths = _cuts(k, tile_k)
    tiles = product(range(batch), _cuts(m, tile_m), _cuts(n, tile_n), range(len(depths)))
    waiting: list[Multiply] = []
    for step, (which, rows, columns, depth) in enumerate(tiles):
        yield TileLoad(step % stages, which, rows, columns, depths[depth])
        waiting.append(Multiply(step % stages, which, rows, columns, depth * splits // len(depths)))
        if len(waiting) == stages:
            yield waiting.pop(0)
    yield from waiting


def verify(
    dispatch: TunedDispatch,
    reference: Reference | None = None,
    instructions: Iterable[TileLoad | Multiply] | None = None,
) -> Check:
    """Run the schedule, or else `instructions`, in numpy and compare it with the reference."""
    operation = dispatch.operation
    reference = reference or Reference(operation)
    left, right, *bias = reference.operands
    left, right = _as_matrices(operation, left, right)
    batch, m, n, _ = operation.gemm
    wide = NUMPY_TYPES[operation.accumulator]
    # Integers are multiplied as float64, which holds them exactly and has a fast product.
    carrier = np.float64 if operation.accumulator == "i32" else wide
    sums = np.zeros((dispatch.schedule.split_k, batch, m, n), wide)
    buffers: dict[int, tuple[Array, Array]] = {}
    for step in program(dispatch) if instructions is None else instructions:
        if isinstance(step, TileLoad):
            tiles = left[step.batch, step.m, step.k], right[step.batch, step.k, step.n]
            buffers[step.buffer] = tiles[0].astype(carrier), tiles[1].astype(carrier)
            continue
        place = sums[step.split, step.batch, step.m, step.n]
        held = buffers.get(step.buffer)
        if held is None or (held[0].shape[0], held[1].shape[1]) != place.shape:
            return Check(False, float("inf"))
        place += (held[0] @ held[1]).astype(wide)
    result = sums.sum(axis=0, dtype=wide).reshape(operation.result_shape)
    return reference.check(apply_epilogue(operation, result, bias))


def _cuts(size: int, tile: int) -> list[slice]:
    return [slice(start, min(start + tile, size)) for start in range(0, size, tile)]


def _as_matrices(operation: Operation, left: Array, right: Array) -> tuple[Array, Array]:
    batch, m, n, k = operation.gemm
    if conv := operation.convolution:
        down, across = conv.window.strides
        bits = left.view(f"u{left.itemsize}")  # strided views fail on some of ml_dtypes' types
        windows = np.lib.stride_tricks.sliding_window_view(bits, conv.window.taps, axis=(1, 2))
        left = np.moveaxis(windows[:, ::down, ::across], 3, -1).view(left.dtype)
    return left.reshape(batch, m, k), right.reshape(batch, k, n)
