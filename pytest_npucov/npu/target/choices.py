"""The properties of a kernel for which a rule can list what it allows, and the words for them."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from pytest_npucov.graph.work import Work
from pytest_npucov.npu.target.dtypes import dtype_remedy
from pytest_npucov.npu.target.sizes import along, quantisations
from pytest_npucov.support.errors import suggest

PLAIN = "plain"
_PADDING_MODES = ("valid", "same", "explicit", "constant", "reflect", "edge", "wrap")
_VARIANTS = (
    *(PLAIN, "max", "min", "average", "mean", "argmax", "argmin", "transposed"),
    *("half_pixel", "align_corners", "depthwise", "grouped", "rescale", "clamp", "table"),
)


class Choice(NamedTuple):
    words: str
    """What the property is called after "the", as in "needs the layout nhwc"."""
    of: Callable[[Work], Sequence[str | None]]
    """The kernel's values. None is unknown, and no values means that it does not apply."""
    remedy: Callable[[str], str | None]
    """None for a value that a kernel can have, and else what the user may have meant."""
    fits: Callable[[str, str], bool] = str.__eq__
    """Whether a kernel's value is the allowed one."""


def _among(names: Collection[str]) -> Callable[[str], str | None]:
    return lambda name: None if name in names else suggest(name, names)


def _spelt(pattern: str, remedy: str) -> Callable[[str], str | None]:
    return lambda text: None if re.fullmatch(pattern, text) else remedy


def _padding_mode(work: Work) -> list[str]:
    """Return what a pad fills with, or how a window is padded: `valid`, `same` or `explicit`."""
    traits = work.traits
    if traits.padding_mode or work.kind == "pad":
        return [traits.padding_mode or "constant"]
    if work.window is None:
        return []
    if not any(before or after for before, after in traits.padding):
        return ["valid"]
    axes = "dhw"[-len(work.window.strides) :]
    sizes = (along(side[0], traits.layout, axes) for side in (work.inputs, work.outputs))
    keeps = (i and o == -(-i // s) for i, o, s in zip(*sizes, work.window.strides, strict=False))
    return ["same" if all(keeps) else "explicit"]


def _axes(work: Work) -> list[str | None]:
    """Return the reduced axes. Those of size 1 are left out, since reducing them does nothing."""
    shape, axes = work.inputs[0].shape if work.inputs else None, work.traits.axes
    if not axes:
        return [None] if work.reduced > 1 else []
    return [str(axis) for axis in axes if not shape or shape[axis] != 1]


CHOICES = {
    "result_dtypes": Choice("result dtype", lambda w: [t.dtype for t in w.outputs], dtype_remedy),
    "layouts": Choice(
        "layout",
        lambda work: [work.traits.layout or None],
        _spelt(r"[ndhwcg]{2,6}(_[dhwcfgq]{2,6})?", 'Write it as "nhwc" or "nhwc_hwcf".'),
        lambda actual, allowed: allowed in (actual, actual.partition("_")[0]),
    ),
    "padding_modes": Choice("padding mode", _padding_mode, _among(_PADDING_MODES)),
    "variants": Choice("variant", lambda work: [work.traits.variant or PLAIN], _among(_VARIANTS)),
    "resize_modes": Choice(
        "resize mode",
        lambda work: [work.traits.mode or None] if work.kind == "interpolate" else [],
        _among(("nearest", "linear", "cubic")),
    ),
    "granularities": Choice(
        "quantisation granularity",
        lambda work: [found.granularity for found in quantisations(work)],
        _among(("per-tensor", "per-channel", "per-group")),
    ),
    "axes": Choice("reduced axis", _axes, _spelt(r"-[1-9]\d?", "Count from the end: -1 is last.")),
}
