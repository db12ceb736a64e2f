"""The profile that tests get: a time that leaves out unknown costs is an error, not a number."""

from functools import cached_property

from pytest_npucov.model.measured import Measured
from pytest_npucov.npu.events import ProfileReport
from pytest_npucov.npu.profile import Profile, Throughput
from pytest_npucov.support.errors import NpucovError


class CompleteProfile(Profile[Measured]):
    @cached_property
    def throughput(self) -> Throughput:
        self._refuse_uncosted()
        return super().throughput

    def report(self) -> ProfileReport:
        self._refuse_uncosted()
        return super().report()

    def __repr__(self) -> str:
        return (
            f"<Profile with {len(self.uncosted)} uncosted>" if self.uncosted else super().__repr__()
        )

    def _refuse_uncosted(self) -> None:
        if unknown := self.uncosted:
            raise NpucovError(
                "npu_profile",
                f"has no total with {len(unknown)} uncosted, such as {unknown[0].op} on line "
                f"{unknown[0].line}: {unknown[0].reason}",
                "Ask within(...) for other layers, or set allow_uncosted = true to leave them out.",
            )
