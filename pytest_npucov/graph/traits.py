"""Traits: what a back end matches on, besides a kernel's kind, dtypes and shape."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from pytest_npucov.graph.tensor import Quantisation

Attributes: TypeAlias = tuple[tuple[str, str], ...]
"""Sorted names and values, without noise."""

NONE = "none"
"""The value of an attribute that an op lacks."""

RELATIVE = "~"
"""Stands before the name of an attribute that has a meaning only beside the shapes and the
neighbours of its op, as an axis or an offset has. Nearly every op has one, so these are counted for
the whole dump, and no kernel carries them."""


def merged(attributes: Iterable[tuple[str, str]]) -> Attributes:
    """Return the attributes of several ops as those of one, with each name's distinct values."""
    values: dict[str, set[str]] = {}
    for name, value in attributes:
        values.setdefault(name, set()).add(value)
    return tuple([(name, "; ".join(sorted(values[name]))) for name in sorted(values)])


class Traits(NamedTuple):
    """A trait that does not apply to a kernel, or that its op does not tell, is left empty."""

    layout: str = ""
    """The order of the axes of the image, and then of the filter, as in `nhwc_hwcf`."""
    dilations: tuple[int, ...] = ()
    """Of the window, for each spatial axis; empty if every dilation is 1."""
    padding: tuple[tuple[int, int], ...] = ()
    """What the op itself adds before and after each spatial axis; empty if it adds nothing."""
    padding_mode: str = ""
    """What a pad fills with: `constant`, `reflect`, `edge` or `wrap`."""
    mask: bool | None = None
    causal: bool | None = None
    variant: str = ""
    """Which one of its kind it is: `max` or `average` for a pool, `argmax`, `transposed`."""
    axes: tuple[int, ...] = ()
    """The axes of the first input that are reduced, counted from the end: -1 is the last."""
    broadcasts: tuple[tuple[int, ...], ...] = ()
    """For each input whose size would fit other axes too, the result's axes that repeat it."""
    scale: tuple[float, ...] = ()
    """The factor by which a resize changes each spatial axis."""
    mode: str = ""
    """How a resize samples: `nearest`, `linear` or `cubic`."""
    quantisation: Quantisation | None = None
    """That of the weights, where the op's operands tell it and their type does not."""
    stored_dtype: str = ""
    """The type in which a GEMM's weights are stored, if they are converted on the way to it."""
