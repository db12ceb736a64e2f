"""What each report for people says of kernels outside what their target was checked on."""

from collections.abc import Sequence

from pytest_npucov.npu.checked import Unchecked
from pytest_npucov.support.figures import counted, share_text


def unchecked_note(target: str, unchecked: Sequence[Unchecked], cycles: int) -> str:
    """Return a sentence about the kernels, the longest of which comes first."""
    count, first = sum(entry.count for entry in unchecked), unchecked[0]
    share = share_text(sum(entry.cycles for entry in unchecked) / max(cycles, 1))
    return (
        f"{share} of the simulated time on {target} is outside what that target was checked on, "
        f"and may be far off: {counted(count, 'kernel')}, such as {first.kernel} on line "
        f"{first.line} ({first.reason})."
    )
