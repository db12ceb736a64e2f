"""A figure that differs, and the one way in which the policy judges any such figure."""

from typing import NamedTuple

from msgspec import Struct

from pytest_npucov.guard.baselines.records import Key
from pytest_npucov.guard.differences.areas import Number, Spread
from pytest_npucov.guard.findings import Status
from pytest_npucov.guard.policy import Policy

# Quantities that no tolerance covers, and that no direction makes better.
LEVEL, LAYER, UNCOSTED, PLACEMENT, VETO = "level", "layer", "uncosted", "placement", "veto"
_NEVER_BETTER = (LEVEL, LAYER, UNCOSTED, PLACEMENT, VETO)


class Subject(NamedTuple):
    """What a figure is of."""

    key: Key
    level: str
    quantity: str
    """The name of the tolerance that applies to it."""
    words: str
    kind: str = ""
    """The kind of finding, where the quantity does not give it."""
    is_detail: bool = False
    """It is one kind's share of a total, or a figure of load time."""


class Change(Struct, frozen=True):
    subject: Subject
    old: Number | None
    new: Number | None
    status: Status
    layer: str | None = None
    """The layer that a compiler's estimate is of. No other figure has one."""


def judged(
    policy: Policy,
    subject: Subject,
    old: Number | None,
    new: Number | None,
    spread: Spread | None = None,
    *,
    ignored: bool = False,
    is_means: bool = False,
) -> list[Change]:
    """Return the change of a figure with its status, or nothing if it did not change.

    `spread` takes out what is ignored, and keeps a fall in one area from hiding a rise in another.
    `is_means` says that a rise is only the way to an improvement, such as the NPU's memory for work
    that moved there.
    """
    rises, falls, left_out = spread or Spread()
    if old == new and not (rises or falls):
        return []
    if ignored or old is None or new is None:
        return [Change(subject, old, new, "ignored" if ignored else "failed")]
    worse, better = max(new - left_out - old, rises), max(old - new + left_out, falls)
    if subject.quantity == "coverage":
        worse, better = better, worse
    tolerance = policy.tolerance(subject.quantity)
    may_improve = policy.allow_improvements and subject.quantity not in _NEVER_BETTER
    status: Status = "failed"
    if not (worse or better):
        status = "ignored"
    elif tolerance.allows(old, max(worse, better)):
        status = "tolerated"
    elif may_improve and (is_means or tolerance.allows(old, worse)):
        status = "improved"
    return [Change(subject, old, new, status)]


def presence(subject: Subject, is_there: bool) -> Change:
    """Return the change for a level, a layer or a trace that came or went."""
    return Change(subject, int(not is_there), int(is_there), "failed")
