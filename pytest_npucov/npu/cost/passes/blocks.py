"""The block in which a pass works, the array's time for it, and the bytes that it moves."""

import math
from typing import NamedTuple

from pytest_npucov.npu.cost.passes.lowering import Image, Pass, reach
from pytest_npucov.npu.cost.problems import round_up
from pytest_npucov.npu.cost.tiling import array_cycles, divide_up
from pytest_npucov.npu.target.hardware import BLOCK, Matrix
from pytest_npucov.npu.target.loading import Target

_SUM_BYTES = 4
_LARGEST_BLOCK = {"height": 64, "width": 64, "channels": 128}
"""Where the search ends for a target that gives no `max_block`."""
_SMALL_EDGE = 4
_OPERAND_SHARE = 0.4
"""Of the buffer, for each of the two operands of an elementwise pass."""


class Block(NamedTuple):
    """The part of the result that is summed at once, and the part of the source that it takes."""

    result: Image
    source: Image


def choose_block(each: Pass, target: Target) -> Block:
    """Return the block that fits in the array's buffer and fetches the least.

    More channels mean fewer readings of the source. More pixels mean fewer readings of the weights
    and less overlap between neighbours. Where nothing is read twice, a small deep block is taken.
    """
    matrix, limits, result = target.matrix, target.passes, each.result
    patch_height, patch_width = matrix.patch
    most = {**_LARGEST_BLOCK, **limits.max_block}
    tallest = round_up(min(result.height, most["height"]), patch_height)
    widest = round_up(min(result.width, most["width"]), patch_width)
    deepest = round_up(min(result.channels, most["channels"]), matrix.cols)
    step = limits.brick_channels or matrix.cols
    if each.engine in ("vector", "dma"):
        if each.engine == "vector" and limits.buffer_bytes:
            # It is as shallow as it can be while its operands still fill the buffer.
            pixel = math.ceil(limits.buffer_bytes * _OPERAND_SHARE / (tallest * widest))
            deepest = min(round_up(pixel, step), deepest)
        row = Image(1, widest, deepest, result.bits)
        fetched = min(deepest, each.source.channels)
        return Block(row, each.source._replace(height=1, channels=fetched))
    if not matrix.accumulators and not limits.buffer_bytes:
        return _block(each, Image(tallest, widest, deepest, result.bits), target)
    options: list[tuple[float, int, Block]] = []
    for channels in [*range(step, deepest, step), deepest]:
        for height in range(patch_height, tallest + 1, patch_height):
            for width in range(patch_width, widest + 1, patch_width):
                block = _block(each, Image(height, width, channels, result.bits), target)
                if options and not _fits(block, each, target):
                    break
                is_small = max(height, width) <= _SMALL_EDGE
                order = -block.result.elements if is_small else len(options)
                options.append((_fetches(block, each, target), order, block))
    return min(options)[-1]


def _block(each: Pass, result: Image, target: Target) -> Block:
    matrix, most = target.matrix, target.passes.max_window
    edges = []
    axes = zip(result[:2], each.strides, reach(each), matrix.patch, strict=True)
    for size, stride, span, step in axes:
        needed = (size - 1) * stride + min(span, most or span)
        edges.append(round_up(divide_up(needed, each.upscale), step))
    channels = result.channels
    if each.engine == "conv":
        channels = _channels_at_once(each, matrix)
    return Block(result, Image(edges[0], edges[1], channels, each.source.bits))


def _per_step(matrix: Matrix, bits: int) -> int:
    return max(matrix.step_cycles * 8 // bits, 1)


def _steps_over_taps(each: Pass, matrix: Matrix) -> bool:
    """Return whether a step of a convolution takes a few channels of several taps, which wastes
    less than many channels of one tap does."""
    channels, taps = each.source.channels, math.prod(each.taps)
    per_step = _per_step(matrix, each.source.bits)
    over_taps = round_up(channels, matrix.rows) * round_up(taps, per_step)
    return over_taps <= round_up(channels, matrix.rows * per_step) * taps


def _channels_at_once(each: Pass, matrix: Matrix) -> int:
    """Return how many of the source's channels a convolution holds."""
    most = matrix.rows * _per_step(matrix, each.source.bits)
    if _steps_over_taps(each, matrix):
        most = matrix.rows * max(matrix.step_cycles // 2, 1)
    return min(round_up(each.source.channels, max(matrix.rows * 8 // each.source.bits, 1)), most)


def _fits(block: Block, each: Pass, target: Target) -> bool:
    sums, most = block.result.elements, target.matrix.accumulators
    if each.result.height == 1 == each.taps[0]:
        sums //= block.result.height  # the patches of a signal lie along it
    if most:
        if sums > most:
            return False
        sums = round_up(sums, max(most // 2, 1))  # the source can take over half of them
    size = sums * _SUM_BYTES + block.source.elements * block.source.bits // 8
    return size <= (target.passes.buffer_bytes or size)


def _fetches(block: Block, each: Pass, target: Target) -> float:
    """Return the elements that are fetched, counting a block that is cut off by its share."""
    result, (height, width, channels, _) = each.result, block.result
    source = block.source.height * block.source.width * each.source.channels
    source *= window_pieces(reach(each), target) * result.height * result.width
    weights = math.prod(each.taps) * each.source.channels if each.engine != "pool" else 0
    weights *= divide_up(result.height, height) * divide_up(result.width, width)
    if each.engine == "conv":
        source *= divide_up(result.channels, channels)
        weights *= result.channels
    fetches: float = source / (height * width) + weights
    # A source that is held whole is fetched only once.
    return fetches / 2 if each.source.elements < 2 * block.source.elements else fetches


def window_pieces(window: tuple[int, int], target: Target) -> int:
    """Return in how many pieces a window is done. Each fetches the source again."""
    most = target.passes.max_window
    return math.prod(divide_up(size, most or size) for size in window)


def depth_of(each: Pass, target: Target) -> int:
    """Return the products that each sum takes, with those that only fill up a step."""
    matrix, most = target.matrix, target.passes.max_window
    per_step, total = _per_step(matrix, each.source.bits), 0
    for height, down in _cut(each.taps[0], most or each.taps[0]):
        for width, across in _cut(each.taps[1], most or each.taps[1]):
            taps = height * width
            if each.engine == "conv" and _steps_over_taps(each, matrix):
                held = round_up(_channels_at_once(each, matrix), matrix.rows)
                depth = round_up(each.source.channels, held) * round_up(taps, per_step)
            elif each.engine == "conv":
                depth = round_up(each.source.channels, matrix.rows * per_step) * taps
            elif each.engine == "depthwise":
                depth = round_up(taps, (matrix.depthwise_rows or 1) * matrix.step_cycles)
            else:
                depth = max(taps, matrix.step_cycles)
            total += down * across * depth
    return total


def _cut(size: int, most: int) -> list[tuple[int, int]]:
    """Return the lengths of the pieces of an axis, each with how many have it."""
    whole, rest = divmod(size, most)
    return [(length, count) for length, count in ((most, whole), (rest, 1)) if length and count]


def array_time(each: Pass, block: Block, target: Target) -> float:
    """Return the cycles of the arrays for one repeat, at one product for each cell and cycle."""
    matrix, result = target.matrix, each.result
    if each.engine in ("vector", "dma"):
        return 0
    depth = depth_of(each, target)
    if each.engine == "pool":
        taps = _patches(result, matrix.patch) * math.ceil(result.channels / matrix.cols) * depth
        return taps * target.passes.pool_cycles / matrix.count
    if each.engine == "depthwise":
        depth = depth * matrix.rows // (matrix.depthwise_rows or 1)
    height, width = min(block.result.height, result.height), min(block.result.width, result.width)
    if matrix.dataflow != BLOCK:
        sizes = result.height * result.width, result.channels, depth
        tile = height * width, block.result.channels, depth
        return float(array_cycles(matrix, sizes, tile)) / matrix.count
    patch = matrix.patch
    if each.engine == "conv" and result.height == 1 == each.taps[0]:
        patch = 1, math.prod(patch)
    # Weights come no faster than for a product with one vector, however small the block is.
    least = matrix.rows * matrix.cols / (matrix.matvec_macs_per_cycle or math.inf)
    slowdown = max(least / _patches(Image(height, width, 1, 0), patch), 1)
    folds = divide_up(result.channels, matrix.cols) * depth / matrix.rows
    time: float = _patches(result, patch) * folds * slowdown / matrix.count
    return time


def _patches(image: Image, patch: tuple[int, int]) -> int:
    count: int = divide_up(image.height, patch[0]) * divide_up(image.width, patch[1])
    return count


def blocks_across(each: Pass, block: Block) -> int:
    """Return how many blocks cover the result's pixels, which is how often weights are read."""
    return _patches(each.result, (block.result.height, block.result.width))


def fetched_bytes(each: Pass, block: Block, brick: int | None, target: Target) -> int:
    """Return what one repeat reads of a source that is stored in bricks of `brick` channels."""
    source = each.source
    pixels = source.height * source.width
    if each.engine not in ("vector", "dma"):
        pixels = min(block.source.height, source.height) * min(block.source.width, source.width)
        pixels *= blocks_across(each, block) * window_pieces(each.taps, target)
    if each.engine == "conv":
        pixels *= divide_up(each.result.channels, block.result.channels)
    size: int = divide_up(pixels * round_up(source.channels, brick or 1) * source.bits, 8)
    return size
