"""The result shapes of torch ops, for dumps that leave sizes dynamic."""

from collections.abc import Callable, Sequence

from pytest_npucov.kernels.dialects.tensor import joined
from pytest_npucov.kernels.facts import Shape, refined
from pytest_npucov.kernels.site import Site
from pytest_npucov.kernels.work import Tensor

ShapeRule = Callable[[Site], Sequence[int | None] | None]


def result_by(site: Site, rule: ShapeRule) -> Tensor:
    """The op's result, with sizes that it leaves open worked out by the rule."""
    result = site.result
    if result.elements is not None:
        return result
    try:
        return refined(result, rule(site))
    except (IndexError, TypeError, ZeroDivisionError):  # an argument is not a constant
        return result


def source(site: Site) -> Shape:
    return site.tensor(0).shape or ()


def _constant(site: Site, at: int) -> int:
    value = site.integer(at)
    if value is None:
        raise TypeError
    return value


def given(at: int) -> ShapeRule:
    return lambda site: site.sizes(at)


def expanded(site: Site) -> Shape:
    wanted, old = site.sizes(1) or (), source(site)
    padded = (*[None] * (len(wanted) - len(old)), *old)
    return tuple(kept if size == -1 else size for size, kept in zip(wanted, padded, strict=False))


def repeated(site: Site) -> Shape:
    times, old = site.sizes(1) or (), source(site)
    padded = (*[1] * (len(times) - len(old)), *old)
    return tuple(n and size and n * size for n, size in zip(times, padded, strict=False))


def unsqueezed(site: Site) -> Shape:
    sizes = list(source(site))
    sizes.insert(_constant(site, 1) % (len(sizes) + 1), 1)
    return tuple(sizes)


def flattened(site: Site) -> Shape:
    sizes = source(site)
    first, last = (_constant(site, at) % len(sizes) for at in (1, 2))
    return *sizes[:first], Tensor(sizes[first : last + 1], "").elements, *sizes[last + 1 :]


def unflattened(site: Site) -> Shape:
    sizes = source(site)
    axis = _constant(site, 1) % len(sizes)
    return *sizes[:axis], *(site.sizes(2) or ()), *sizes[axis + 1 :]


def without_axis(site: Site) -> Shape:
    sizes = list(source(site))
    del sizes[_constant(site, 1)]
    return tuple(sizes)


def permutation(site: Site) -> list[int]:
    """Of `permute`, `transpose` and `t`."""
    order = list(range(len(source(site))))
    if type(site.const(1)) is tuple:
        return [order[axis] for axis in site.sizes(1) or () if axis is not None]
    if len(site.operands) == 1:
        return order[::-1]
    first, second = _constant(site, 1), _constant(site, 2)
    order[first], order[second] = order[second], order[first]
    return order


def permuted(site: Site) -> Shape:
    return tuple(source(site)[axis] for axis in permutation(site))


def sliced(site: Site) -> Shape:
    sizes, axis = list(source(site)), _constant(site, 1)
    size = sizes[axis]
    known = size is not None and None not in map(site.const, (2, 3, 4))
    chosen = slice(*map(site.integer, (2, 3, 4)))
    sizes[axis] = len(range(size or 0)[chosen]) if known else None
    return tuple(sizes)


def concatenated(site: Site) -> Shape | None:
    return joined(site.result, site.items(0), site.integer(1)).shape


def reduced(site: Site) -> Shape:
    sizes = source(site)
    axes = {axis % len(sizes) for axis in site.sizes(1) or () if axis is not None}
    kept = len(site.result.shape or ()) == len(sizes)
    if not axes:
        raise TypeError
    return tuple(1 if n in axes else size for n, size in enumerate(sizes) if kept or n not in axes)


def looked_up(site: Site) -> Shape:
    return *(site.tensor(1).shape or ()), source(site)[-1]


def selected(site: Site) -> Shape:
    sizes = list(source(site))
    sizes[_constant(site, 1)] = site.tensor(2).elements
    return tuple(sizes)


def padded(site: Site) -> Shape:
    sizes, amounts = list(source(site)), site.sizes(1) or ()
    for at, amount in enumerate(amounts):
        size = sizes[-1 - at // 2]
        sizes[-1 - at // 2] = None if size is None or amount is None else size + amount
    return tuple(sizes) if amounts else ()


def counted(site: Site) -> Shape:
    """Of `arange`, which takes an end, a start and an end, or those and a step."""
    arguments = len(site.operands) - 4
    return (len(range(*(_constant(site, at) for at in range(arguments)))),)


def slid(site: Site, channels: int | None, taps: Sequence[int | None], at: Sequence[int]) -> Shape:
    """After a window; `at` are the operands that hold strides, padding and dilations."""
    sizes, rank = source(site), len(taps)
    lists = [site.sizes(operand) for operand in at]
    strides, pads, dilations = [(*(each or ()),) * rank for each in [*lists, (1,)][:3]]
    strides = strides or tuple(taps)
    spatial = []
    for axis, size in enumerate(sizes[-rank:]):
        n, tap, stride, pad, gap = size, taps[axis], strides[axis], pads[axis], dilations[axis]
        if n is None or tap is None or stride is None or pad is None or gap is None:
            raise TypeError
        spatial.append((n + 2 * pad - gap * (tap - 1) - 1) // stride + 1)
    return *sizes[: -rank - 1], channels, *spatial
