"""What the simulation asks of a cost model, and the form of its answers."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from pytest_npucov.npu.launches import Launch

Bound = Literal["compute", "memory", "host", "transfer"]


class Cost(NamedTuple):
    """One kernel's share of one trip of its launch, in cycles of the NPU's clock."""

    cycles: int
    bound: Bound
    peak_cycles: int = 0
    """What its arithmetic would take at the NPU's peak rate."""
    dram_bytes: int = 0


class CostModel(Protocol):
    """The cycles of launches and transfers on one target in one power state."""

    def launch_costs(self, launch: Launch) -> Sequence[Cost]:
        """Return a cost for each of the launch's kernels. They add up to one trip of it."""

    def transfer_cycles(self, size_bytes: int) -> int:
        """Return the cycles that one transfer over the link takes."""
