"""The traits of sliding windows and of padding, in the same form for every dialect."""

from collections.abc import Sequence

from pytest_npucov.graph.traits import Traits
from pytest_npucov.importer.toolkit import effects, shapes
from pytest_npucov.importer.toolkit.facts import refined, static
from pytest_npucov.importer.toolkit.site import Effect, Site


def traits(layout: str, dilations: Sequence[int], pads: Sequence[int], variant: str = "") -> Traits:
    """Return a window's traits. `pads` has the two ends of each axis in turn."""
    gaps = tuple(dilations) if any(gap != 1 for gap in dilations) else ()
    padding = tuple(zip(pads[::2], pads[1::2], strict=False)) if any(pads) else ()
    return Traits(layout, gaps, padding, variant=variant)


def padded(site: Site, low: shapes.Sizes, high: shapes.Sizes, between: shapes.Sizes = ()) -> Effect:
    """Return the effect of putting a constant around, and between, the first operand's elements.

    The trait runs from the first padded axis to the last, so it does not change when a compiler
    drops the unit axes around them.
    """
    old = site.tensor(0).shape or ()
    inner = [size and gap and (size - 1) * gap for size, gap in zip(old, between, strict=False)]
    sizes = map(shapes.total, zip(old, low, high, inner or [0] * len(old), strict=False))
    effect = effects.moved(site, "pad", [0], [refined(site.result, [*sizes] or None)])
    is_known = None not in (*low, *high)
    pairs = tuple(zip(static(low), static(high), strict=False)) if is_known else ()
    used = [at for at, pair in enumerate(pairs) if any(pair)]
    padding = pairs[used[0] : used[-1] + 1] if used else ()
    return effects.with_traits(effect, Traits(padding=padding, padding_mode="constant"))
