"""What the reports of a model's checks and tests add up to."""

from collections.abc import Iterator

from msgspec import Struct, field

from pytest_npucov.report.diagnosis import headline, is_drift
from pytest_npucov.report.outcome import Outcome, Verdict


class Tally(Struct):
    outcome: Outcome
    ran: set[str] = field(default_factory=set)
    """The names of the checks that ran."""
    seen: bool = False
    """Whether anything about the model ran, be it only a user's test or a benchmark."""
    passed: bool = False
    failed: bool = False
    wrote: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if self.failed:
            return "failed"
        return "updated" if self.wrote else "passed" if self.passed else "not checked"

    def notes(self, planned: int, folder: str) -> Iterator[str]:
        """Yield what the verdict alone would hide, such as checks that did not run."""
        if 0 < len(self.ran) < planned:
            yield f"Only {len(self.ran)} of its {planned} checks ran."
        if self.wrote:
            yield f"Wrote {', '.join(sorted(self.wrote))} in {folder}."
        diagnosis = self.outcome.diagnosis
        if self.verdict != "passed" or diagnosis is None or diagnosis.failed:
            return
        statuses = {figure.status for figure in diagnosis.figures if is_drift(figure)}
        if "improved" in statuses:
            command = self.outcome.update_command
            yield f"Improved, so the baseline is stale ({headline(diagnosis)}). Store it: {command}"
        elif statuses:
            how = (
                "in what is ignored" if "ignored" in statuses else "in figures that decide nothing"
            )
            if "tolerated" in statuses:
                how = "within tolerance"
            yield f"Differs from the baseline {how} ({headline(diagnosis)})."
