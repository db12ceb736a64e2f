"""What is true of a pair of builds. The product has no say in it."""

from collections.abc import Mapping
from pathlib import Path

from pairs.builds import Build
from pairs.counts import (
    Counts,
    arithmetic,
    constant_bytes,
    counts_of,
    encodings,
    evaluated_constants,
    written_elements,
)
from pairs.flags import PRINTING
from pairs.suite import BREAKING, Pair
from pairs.work import work_of

# Whether a pair with each label must fail by default, and with the lenient policy. None is either.
EXPECTED = {
    "worse": (True, True),
    "harmful": (True, True),
    "unmoved": (True, None),  # Harmful, but it only drops data movement, which may always go
    "costlier": (True, None),  # The compiler's counts are the same, but see `is_costlier`
    "mixed": (True, None),
    "rearranged": (True, None),
    "better": (True, False),
    "same": (None, False),
    "respelt": (None, False),
    "harmless": (False, False),
}
_INLINED_BYTES = 1024  # IREE may write small constants into dispatches, and then binds none
_MORE_ARITHMETIC = 0.01  # Of the arithmetic outside products


def labelled(pair: Pair, dumps: Mapping[Build, Path]) -> Pair:
    """Return the pair with its label. The compiler may make a harmless edit better or worse."""
    if pair.label in BREAKING or pair.after.flags in PRINTING:
        return pair
    before, after = (dumps[build] for build in pair[:2])
    label = label_of(counts_of(before), counts_of(after))
    # Work that is not hoisted may fuse into a dispatch of the call, and then raises no count.
    if moves_into_call(before, after):
        label = "worse" if label in ("same", "worse") else "mixed"
    if moves_into_call(after, before):
        label = "better" if label in ("same", "better") else "mixed"
    more_constants = constant_bytes(after) - constant_bytes(before)
    # Data tiling gives tensors encodings, and a change of encoding is never only an improvement.
    if label == "better" and (more_constants > 0 or pair.before.flags == "data-tiling"):
        label = "mixed"
    is_alike = written_elements(before) == written_elements(after)
    if label == "same" and (abs(more_constants) > _INLINED_BYTES or not is_alike):
        label = "rearranged"
    if label == "same":
        label = pair.label or label
    if label in ("same", "respelt") and is_costlier(before, after):
        label = "costlier"
    return pair._replace(label=label)


def is_costlier(before: Path, after: Path) -> bool:
    """Return whether a call does more arithmetic, binds more constants, or has other encodings."""
    old, new = work_of(before), work_of(after)
    return (
        sum(new) - sum(old) > _MORE_ARITHMETIC * old.elsewhere
        or constant_bytes(after) > constant_bytes(before)
        or encodings(after) != encodings(before)
    )


def moves_into_call(before: Path, after: Path) -> bool:
    """Return whether a call now does arithmetic that was done at load time, or by the compiler."""
    old_load, old_call = arithmetic(before)
    new_load, new_call = arithmetic(after)
    added = new_call - old_call
    if added & (old_load - new_load):
        return True
    # What the compiler evaluated leaves no ops to match, so nothing else may explain the new ones.
    is_less_evaluated = evaluated_constants(after) < evaluated_constants(before)
    return bool(added) and is_less_evaluated and counts_of(before) == counts_of(after)


def label_of(before: Counts, after: Counts) -> str:
    """Return what the compiler's counts say of a change of flags or of release."""
    ways = {(new > old) - (new < old) for old, new in zip(before, after, strict=True)} - {0}
    return "mixed" if len(ways) > 1 else {0: "same", 1: "worse", -1: "better"}[sum(ways)]
