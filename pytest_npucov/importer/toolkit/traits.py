"""Spells traits in one way, whichever front end's operands and attributes they come from."""

from collections.abc import Iterable, Sequence

from pytest_npucov.graph.tensor import Quantisation
from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.toolkit.facts import Content, Shape
from pytest_npucov.importer.toolkit.site import Site


def layout_of(pattern: str, rank: int) -> str:
    """Return a layout with its spatial axes in place of `*`: `nc*_fc*` gives `nchw_fchw` in 2-D."""
    return pattern.replace("*", "dhw"[-rank:] if 0 < rank <= 3 else "s" * rank)


def of_window(
    layout: str, rank: int, dilations: Sequence[int], padding: Iterable[tuple[int, int]]
) -> Traits:
    """Return the traits of a convolution or a pool. `layout` is a pattern of `layout_of`."""
    pairs = tuple(padding)
    return Traits(
        layout=layout_of(layout, rank),
        dilations=tuple(dilations) if any(gap != 1 for gap in dilations) else (),
        padding=pairs if any(map(any, pairs)) else (),
    )


def same_padding(size: int, taps: int, stride: int, dilation: int) -> tuple[int, int]:
    """Return what an axis needs before and after it to shrink only by the stride."""
    steps = -(-size // max(stride, 1)) - 1
    needed = max(steps * stride + dilation * (taps - 1) + 1 - size, 0)
    return needed // 2, needed - needed // 2


def axes_from_end(shape: Shape | None, axes: Iterable[int]) -> tuple[int, ...]:
    """Return reduced axes as negative numbers. An axis of size 1 is left out, since it is idle."""
    rank = len(shape or ())
    ends = {axis % rank - rank for axis in axes} if rank else set()
    return tuple(sorted(axis for axis in ends if shape and shape[axis] != 1))


def of_resize(mode: str, before: Shape | None, after: Shape | None) -> Traits:
    """Return the traits of a resize. The shapes are those of its spatial axes."""
    pairs = list(zip(before or (), after or (), strict=False))
    factors = tuple(round(new / old, 4) for old, new in pairs if old and new)
    return Traits(mode=mode, scale=factors if len(factors) == len(pairs) else ())


def quantisation_by(
    site: Site, scales: int, zero_points: int | None, group_size: int | None = None
) -> Quantisation | None:
    """Return the quantisation that the operands at these positions stand for.

    Only the number of scales matters. Zero points that are left out are zero.
    """
    tensor = site.operands[scales].tensor if scales < len(site.operands) else None
    count = tensor.elements if tensor else 1
    if count is None:
        return None
    symmetric = is_symmetric(site, zero_points)
    if count == 1:
        return Quantisation("per-tensor", None, symmetric)
    return Quantisation("per-group" if group_size else "per-channel", group_size or None, symmetric)


def is_symmetric(site: Site, zero_points: int | None) -> bool | None:
    """Tell whether an operand's zero points are all zero; None if the dump does not show them."""
    if zero_points is None or zero_points >= len(site.operands):
        return True
    const = site.const(zero_points)
    if const is Content.NONE:
        return True
    values = const if type(const) is tuple else (const,)
    return not any(values) if all(isinstance(value, int | float) for value in values) else None
