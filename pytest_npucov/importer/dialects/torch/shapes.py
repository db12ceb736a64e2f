"""The result shapes of torch ops, for dumps that leave sizes dynamic."""

from collections.abc import Sequence

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.importer.toolkit import shapes
from pytest_npucov.importer.toolkit.facts import Shape, Unknown, broadcast, static
from pytest_npucov.importer.toolkit.shapes import replaced, source
from pytest_npucov.importer.toolkit.site import Site


def _constant(site: Site, at: int) -> int:
    value = site.integer(at)
    if value is None:
        raise Unknown(f"operand {at} is not a constant")
    return value


def expanded(site: Site) -> Shape:
    wanted, old = site.sizes(1) or (), source(site)
    padded = (*[None] * (len(wanted) - len(old)), *old)
    return tuple(kept if size == -1 else size for size, kept in zip(wanted, padded, strict=False))


def repeated(site: Site) -> Shape:
    times, old = site.sizes(1) or (), source(site)
    padded = (*[1] * (len(times) - len(old)), *old)
    return tuple(n and size and n * size for n, size in zip(times, padded, strict=False))


def interleaved(site: Site) -> Shape:
    """Return the shape after `repeat_interleave`. Without an axis, the input is flattened first."""
    times, axis, sizes = _constant(site, 1), site.integer(2), source(site)
    if axis is None:
        sizes, axis = (Tensor(sizes, "").elements,), 0
    size = sizes[axis]
    return replaced(sizes, axis, (size and size * times,))


def unsqueezed(site: Site) -> Shape:
    sizes = list(source(site))
    sizes.insert(_constant(site, 1) % (len(sizes) + 1), 1)
    return tuple(sizes)


def flattened(site: Site) -> Shape:
    sizes = source(site)
    first, last = (_constant(site, at) % len(sizes) for at in (1, 2))
    return *sizes[:first], Tensor(sizes[first : last + 1], "").elements, *sizes[last + 1 :]


def unflattened(site: Site) -> Shape:
    return replaced(source(site), _constant(site, 1), site.sizes(2) or ())


def without_axis(site: Site) -> Shape:
    return replaced(source(site), _constant(site, 1), ())


def squeezed(site: Site) -> Shape:
    sizes = source(site)
    axes = static(site.sizes(1)) if len(site.operands) > 1 else range(len(sizes))
    return shapes.reduced(sizes, [axis for axis in axes if sizes[axis] == 1], keep=False)


def permutation(site: Site) -> Sequence[int] | None:
    """Return the order of axes after `permute`, `transpose` or `t`, if it is a constant."""
    order = list(range(len(site.tensor(0).shape or ())))
    axes = [axis for at in range(1, len(site.operands)) for axis in site.sizes(at) or (None,)]
    if None in axes or not order:
        return None
    if len(site.operands) != 3:
        return static(axes) or order[::-1]
    first, second = static(axes)
    order[first], order[second] = order[second], order[first]
    return order


def sliced(site: Site) -> Shape:
    sizes, axis = list(source(site)), _constant(site, 1)
    size = sizes[axis]
    known = size is not None and None not in map(site.const, (2, 3, 4))
    chosen = slice(*map(site.integer, (2, 3, 4)))
    sizes[axis] = len(range(size or 0)[chosen]) if known else None
    return tuple(sizes)


def narrowed(site: Site) -> Shape:
    return replaced(source(site), _constant(site, 1), [site.integer(3)])


def concatenated(site: Site) -> Shape | None:
    return shapes.joined(site.items(0), site.integer(1))


def stacked(site: Site) -> Shape:
    sizes = list(site.items(0)[0].shape or ())
    sizes.insert(_constant(site, 1) % (len(sizes) + 1), len(site.items(0)))
    return tuple(sizes)


def indexed(site: Site) -> Shape | None:
    """Return the shape after indexing with a list of tensors, in which None keeps an axis."""
    sizes, listed = source(site), site.const(1)
    axes = [n for n, item in enumerate(listed) if item.tensor] if type(listed) is tuple else []
    common = broadcast([tensor.shape for tensor in site.items(1)])
    if common is None or any(tensor.dtype == "i1" for tensor in site.items(1)):
        return None
    kept = shapes.reduced(sizes, axes, keep=False)
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    return *kept[:first], *common, *kept[first:]


def shuffled(site: Site) -> Shape:
    *batch, channels, height, width = site.shape(0)
    factor = _constant(site, 1)
    return *batch, channels // factor**2, height * factor, width * factor


def reduced_axes(site: Site) -> Shape | None:
    """Return the axes of a reduction: the list among its operands, or else the second operand."""
    lists = [at for at in range(len(site.operands)) if type(site.const(at)) is tuple]
    return site.sizes(lists[-1] if lists else 1)


def reduced(site: Site) -> Shape:
    sizes, axes = source(site), static(reduced_axes(site))
    keep = len(site.result.shape or ()) == len(sizes)
    return shapes.reduced(sizes, axes or range(len(sizes)), keep)


def looked_up(site: Site) -> Shape:
    return *(site.tensor(1).shape or ()), source(site)[-1]


def selected(site: Site) -> Shape:
    sizes = list(source(site))
    sizes[_constant(site, 1)] = site.tensor(2).elements
    return tuple(sizes)


def gathered(site: Site) -> Shape:
    """Return the shape after `all_gather`, which joins every device's tensor along axis 0."""
    return replaced(source(site), 0, [site.shape(0)[0] * _constant(site, 1)])


def scattered(site: Site) -> Shape:
    """Return the shape after `reduce_scatter`, which leaves each device a share of axis 0."""
    return replaced(source(site), 0, [site.shape(0)[0] // _constant(site, 2)])


def padded(site: Site) -> Shape:
    sizes, amounts = list(source(site)), site.sizes(1) or ()
    for at, amount in enumerate(amounts):
        size = sizes[-1 - at // 2]
        sizes[-1 - at // 2] = None if size is None or amount is None else size + amount
    return tuple(sizes) if amounts else ()


def counted(site: Site) -> Shape:
    """Return the shape of `arange`, whose arguments are those of Python's `range`."""
    arguments = len(site.operands) - 4
    return (len(range(*(_constant(site, at) for at in range(arguments)))),)


def slid(
    site: Site,
    channels: int | None,
    taps: Sequence[int],
    operands: Sequence[int],
    rounds_up: bool = False,
) -> Shape:
    """Return the shape after a window. `operands` hold its strides, padding and any dilations."""
    sizes, rank = source(site), len(taps)
    stride_at, padding_at, *dilation_at = operands
    if site.const(padding_at) == "same":
        return *sizes[: -rank - 1], channels, *sizes[-rank:]
    strides = static(site.sizes(stride_at)) * rank or taps
    pads = ((0,) if site.const(padding_at) == "valid" else static(site.sizes(padding_at))) * rank
    gaps = (static(site.sizes(dilation_at[0])) if dilation_at else (1,)) * rank
    spatial = [
        shapes.slid(size, taps[n], strides[n], 2 * pads[n], gaps[n], rounds_up)
        for n, size in enumerate(sizes[-rank:])
    ]
    return *sizes[: -rank - 1], channels, *spatial


def spread(site: Site, operands: Sequence[int]) -> Shape:
    """Return the shape after a transposed convolution.

    `operands` hold its strides, padding, output padding, dilations and groups.
    """
    (_, filters, *taps), sizes = site.shape(1), site.shape(0)
    strides, pads, extra, gaps = (static(site.sizes(at)) * len(taps) for at in operands[:4])
    spatial = [
        (size - 1) * strides[n] - 2 * pads[n] + gaps[n] * (taps[n] - 1) + extra[n] + 1
        for n, size in enumerate(sizes[-len(taps) :])
    ]
    return *sizes[: -len(taps) - 1], filters * _constant(site, operands[4]), *spatial
