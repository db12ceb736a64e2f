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
"""Where layers are shown: constants are hoisted, and ops are not yet fused for one device."""
DISPATCH_LEVELS = ("dispatch-creation", "flow", "stream")
"""The levels at which the compiler has decided what runs together."""


def in_order(levels: Iterable[str]) -> list[str]:
    """Return the levels in the order of lowering, each once. An unknown name comes last."""
    return sorted(set(levels), key=lambda name: ((*LEVELS, name).index(name), name))


def nearest_to_usual(levels: Iterable[str]) -> str:
    """Return the level closest to global-opt; on a tie, the earlier one."""
    return min(in_order(levels), key=lambda n: abs(LEVELS.index(n) - LEVELS.index(USUAL_LEVEL)))
