"""Result shapes, and arithmetic on the short tensors that hold sizes, for any dialect."""

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import product
from typing import TypeAlias

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.toolkit.computing import applying
from pytest_npucov.importer.toolkit.effects import moved
from pytest_npucov.importer.toolkit.facts import DYNAMIC, Facts, Shape, Unknown, broadcast, refined
from pytest_npucov.importer.toolkit.integers import calculate
from pytest_npucov.importer.toolkit.literals import SHORT
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site

Sizes: TypeAlias = Sequence[int | None]
ShapeRule: TypeAlias = Callable[[Site], Sizes | None]


def result_by(site: Site, rule: ShapeRule) -> Tensor:
    """Return the op's result, with its open sizes worked out by the rule if it can."""
    if site.result.elements is not None:
        return site.result
    try:
        return refined(site.result, rule(site))
    except Unknown:
        return site.result


def source(site: Site, at: int = 0, rank: int | None = None) -> Shape:
    """Return an operand's shape, whose sizes may be open. It must have `rank` axes, if given."""
    shape = site.tensor(at).shape
    if shape is None:
        raise Unknown(DYNAMIC)
    if rank not in (None, len(shape)):
        raise Unknown(f"operand {at} does not have {rank} axes")
    return shape


def along(site: Site, axis: int) -> int | None:
    """Return the size of the first operand along an axis, if it is known."""
    shape = site.tensor(0).shape
    return None if shape is None else shape[from_end(shape, [axis])[0]]


def from_end(shape: Sizes, axes: Sequence[int]) -> tuple[int, ...]:
    """Return the axes in order and counted from the end, so that the last is -1."""
    if any(not -len(shape) <= axis < len(shape) for axis in axes):
        raise Unknown("it names an axis that its operand does not have")
    return tuple(sorted(axis % len(shape) - len(shape) for axis in axes))


def given(at: int) -> ShapeRule:
    return lambda site: site.sizes(at)


def total(sizes: Sizes) -> int | None:
    return None if None in sizes else sum(size or 0 for size in sizes)


def replaced(shape: Sizes, axis: int, sizes: Sizes) -> Shape:
    """Return the shape with one axis, which may count from the end, replaced by `sizes`."""
    axis = len(shape) + from_end(shape, [axis])[0]
    return *shape[:axis], *sizes, *shape[axis + 1 :]


def reduced(shape: Sizes, axes: Sequence[int], keep: bool) -> Shape:
    gone = {len(shape) + axis for axis in from_end(shape, axes)} if shape else set()
    return tuple(1 if n in gone else size for n, size in enumerate(shape) if keep or n not in gone)


def joined(parts: Sequence[Tensor], axis: int | None) -> Shape | None:
    """Return the shape of a concatenation. PyTorch lets an empty vector join any rank."""
    shapes = [part.shape for part in parts if part.shape and part.shape != (0,)]
    if axis is None or not shapes or any(part.shape is None for part in parts):
        return None
    columns = list(zip(*shapes, strict=False))
    sizes = [next((size for size in column if size is not None), None) for column in columns]
    return replaced(sizes, axis, [total(columns[from_end(sizes, [axis])[0]])])


def slid(
    size: int | None, taps: int, stride: int, padding: int, dilation: int, rounds_up: bool = False
) -> int | None:
    """Return the number of places of a window along an axis. `padding` is the sum of both ends."""
    if size is None or stride < 1:
        return None
    span = size + padding - dilation * (taps - 1) - 1
    if rounds_up and span % stride and padding:
        return None  # front ends disagree on a last window that starts in the padding
    return (-(-span // stride) if rounds_up else span // stride) + 1


def contents(site: Site, at: int) -> Sizes | None:
    """Return the elements of a short tensor of whole numbers, if at least one is known."""
    tensor = site.operands[at].tensor
    if tensor and (tensor.is_float or tensor.elements is None or tensor.elements > SHORT):
        return None
    return site.sizes(at)


def holding(tensor: Tensor, numbers: Sequence[Hashable]) -> Effect:
    """Return the effect of making a tensor of sizes. That needs no kernel at call time."""
    return Effect((Facts(tensor, numbers[0] if len(numbers) == 1 else tuple(numbers)),))


def calculated(site: Site, operation: str, operands: Sequence[int]) -> Effect | None:
    """Return the effect of arithmetic on sizes or a loop's counter, or None if it is on data."""
    tensors = [site.tensor(at) for at in operands]
    if not operation or any(tensor.is_float for tensor in (site.result, *tensors)):
        return None
    result = refined(site.result, broadcast([tensor.shape for tensor in tensors]))
    count = result.elements
    if count == 1:
        return holding(result, [calculate(operation, [site.const(at) for at in operands])])
    columns = [contents(site, at) or () for at in operands]
    if not count or any(len(column) not in (1, count) for column in columns):
        return None
    rows = ([column[at % len(column)] for column in columns] for at in range(count))
    return holding(result, [calculate(operation, row) for row in rows])


def arithmetic(text: str, operation: str) -> Rule:
    """Return an elementwise op's rule, which is its formula on data or its operation on sizes."""
    on_data = applying("elementwise", text)
    return lambda site: calculated(site, operation, site.tensors) or on_data(site)


def picked(
    site: Site, result: Tensor, choices: Sequence[Sequence[int]], order: Sequence[int] = ()
) -> Effect | None:
    """Return the effect of indexing a tensor of sizes, with its axes then put in `order`."""
    numbers = contents(site, 0)
    if numbers is None or result.elements is None:
        return None
    shape, axes = site.shape(0), order or range(len(choices))
    steps = [math.prod(shape[axis + 1 :]) for axis in axes]
    indices = product(*(choices[axis] for axis in axes))
    flat = [sum(n * step for n, step in zip(index, steps, strict=True)) for index in indices]
    return holding(result, [numbers[at] for at in flat])


def chained(site: Site, result: Tensor) -> Effect | None:
    """Return the effect of concatenating vectors of sizes, or None if the operands are data."""
    parts = [contents(site, at) for at in site.tensors]
    lengths = [site.tensor(at).elements or 0 for at in site.tensors]
    if len(result.shape or ()) != 1 or (result.elements or SHORT + 1) > SHORT or not any(parts):
        return None
    pairs = zip(parts, lengths, strict=True)
    return holding(result, [n for part, length in pairs for n in part or [None] * length])


def concatenated(site: Site) -> Effect:
    """Return the effect of joining all tensor operands along the axis that an attribute names."""
    axis = (site.integers("dim", "dimension", "axis") or (None,))[0]
    result = refined(site.result, joined([*map(site.tensor, site.tensors)], axis))
    return chained(site, result) or moved(site, "concat", site.tensors, [result])
