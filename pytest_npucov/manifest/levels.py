"""The compiler levels, in the order in which a model passes through them."""

from collections.abc import Iterable

SOURCE_LEVELS = ("torch", "tosa", "stablehlo")
LEVELS = (
    *SOURCE_LEVELS,
    "input",
    "abi",
    "preprocessing",
    "global-opt",
    "dispatch-creation",
    "flow",
    "stream",
)
USUAL_LEVEL = "global-opt"
"""Where coverage is taken: constants are hoisted, and ops are not yet fused for one device."""


def in_order(levels: Iterable[str]) -> list[str]:
    """Without repeats. A name that is no level comes last."""
    return sorted(set(levels), key=lambda name: ((*LEVELS, name).index(name), name))


def nearest_to_usual(levels: Iterable[str]) -> str:
    """Of two that are as near, the earlier."""
    return min(in_order(levels), key=lambda n: abs(LEVELS.index(n) - LEVELS.index(USUAL_LEVEL)))
