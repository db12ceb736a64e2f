"""The profile that tests get: a figure that leaves out unknown costs is an error, not a number."""

from collections.abc import Callable
from functools import cached_property

from pytest_npucov.npu.events import Event, ProfileReport
from pytest_npucov.npu.profile import Profile, Throughput
from pytest_npucov.project.measured import Measured
from pytest_npucov.support.errors import NpucovError


class CompleteProfile(Profile[Measured]):
    @cached_property
    def throughput(self) -> Throughput:
        self._refuse_uncosted()
        return super().throughput

    def report(self) -> ProfileReport:
        self._refuse_uncosted()
        return super().report()

    def cycles_by_bound(self) -> dict[str, int]:
        self._refuse_uncosted()
        return super().cycles_by_bound()

    @property
    def peak_memory_bytes(self) -> int:
        """Of the whole model, so what is uncosted in other layers counts too."""
        whole = CompleteProfile(self.simulation)
        whole._refuse_uncosted("Give input_shapes or a rule for the op")
        return super().peak_memory_bytes

    def _by(self, key: Callable[[Event], str]) -> dict[str, ProfileReport]:
        self._refuse_uncosted()
        return super()._by(key)

    def __repr__(self) -> str:
        return (
            f"<Profile with {len(self.uncosted)} uncosted>" if self.uncosted else super().__repr__()
        )

    def _refuse_uncosted(self, remedy: str = "Ask within(...) for other layers") -> None:
        if unknown := self.uncosted:
            raise NpucovError(
                "npu_profile",
                f"has no total with {len(unknown)} uncosted, such as {unknown[0].op} on line "
                f"{unknown[0].line}: {unknown[0].reason}",
                f"{remedy}, or set allow_uncosted = true to leave them out.",
            )
