"""Figures that the ops of a dump carry in their attributes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

How: TypeAlias = Literal["sum", "max", "end"]
"""An `end` is a time since its function began: the largest counts, and functions add up."""


@dataclass(slots=True, eq=False)
class Reading:
    """What the ops of one function say of one figure."""

    name: str
    how: How
    unit: str
    higher_is_better: bool
    explains: bool
    function: str
    by_source: dict[str, int | float] | None
    """By the op of the model that they were made from. It is None if the figure is unknown."""
