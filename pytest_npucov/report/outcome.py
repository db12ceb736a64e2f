"""What a run found for each model: all that the reports are made from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pytest_npucov.guard.findings import Diagnosis
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.report.review import Review
from pytest_npucov.report.totals import Totals

Verdict = Literal["passed", "failed", "updated", "not checked", "analysed"]


@dataclass
class Outcome:
    name: str
    verdict: Verdict
    load: Callable[[], Manifest | None]
    """Returns the manifest, or None if the model was not read. Hold one at a time: they are big."""
    diagnosis: Diagnosis | None = None
    problems: list[str] = field(default_factory=list)
    """Failures that are not drift: bad input, missing baselines, broken limits, users' tests."""
    notes: list[str] = field(default_factory=list)
    floor: float | None = None
    update_command: str = ""
    before: dict[str, Totals] = field(default_factory=dict)
    """The totals of the baselines that the diagnosis compared with, by target."""


@dataclass(frozen=True)
class Run:
    outcomes: Sequence[Outcome]
    notes: Sequence[str] = ()
    problems: Sequence[str] = ()
    """Failures that belong to no one model."""
    review: Review | None = None
    """What changed since an earlier commit. It has no part in the verdict."""
    accepting: Callable[[list[str]], str] | None = None
    """Returns the one command that stores the baselines of several models."""

    @property
    def verdict(self) -> Verdict:
        verdicts = {outcome.verdict for outcome in self.outcomes}
        order: tuple[Verdict, ...] = ("failed", "updated", "passed", "analysed")
        return (
            "failed" if self.problems else next((v for v in order if v in verdicts), "not checked")
        )
