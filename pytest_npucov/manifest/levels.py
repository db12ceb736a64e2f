"""IREE's levels in order. Baselines that store no order of their own have this one."""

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
LATE_LEVELS = ("executable-configurations", "executable-targets")
"""What code generation decided for each dispatch. They are compared as written, and not costed."""
USUAL_LEVEL = "global-opt"
"""Where layers are shown: constants are hoisted, and ops are not yet fused for one device."""
DISPATCH_LEVELS = ("dispatch-creation", "flow", "stream")
"""The levels at which the compiler has decided what runs together."""


def in_order(levels: Iterable[str]) -> list[str]:
    """Return the levels in the order of lowering, each once. An unknown name comes last."""
    return sorted(set(levels), key=lambda name: ((*LEVELS, *LATE_LEVELS, name).index(name), name))


def is_as_exported(first_level: str) -> bool:
    """IREE's first dump may be past the exported model. Another pipeline starts with its source."""
    return first_level in SOURCE_LEVELS or first_level not in (*LEVELS, *LATE_LEVELS)
