"""A review: how each model differs from its baselines at a commit, or in another folder."""

from typing import Literal

from msgspec import Struct, field

from pytest_npucov.guard.baselines.records import Baselines
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.findings import Diagnosis
from pytest_npucov.guard.policy import Policy
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import FIRST_ANALYSIS
from pytest_npucov.report.diagnosis import is_drift
from pytest_npucov.report.totals import Totals, totals_of
from pytest_npucov.support.figures import counted

SHORT_ID = 8


class ModelChange(Struct):
    """One model before and after. The totals are by target."""

    model: str
    status: Literal["changed", "added", "removed", "not compared", "unchanged"]
    before: dict[str, Totals] = field(default_factory=dict)
    after: dict[str, Totals] = field(default_factory=dict)
    diagnosis: Diagnosis | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def is_drift(self) -> bool:
        """Return whether it differs by more than the policy allows, or came or went as a whole."""
        return self.status in ("added", "removed") or bool(self.diagnosis and self.diagnosis.failed)


class Review(Struct):
    ref: str
    """The earlier side, as the user named it."""
    commit: str | None
    """The commit that was read; null for a folder."""
    is_merge_base: bool
    models: list[ModelChange]

    @property
    def since(self) -> str:
        """Return the earlier side in words, such as `main (merge base 1a2b3c4d)`."""
        if self.commit is None or self.commit.startswith(self.ref):
            return self.ref
        commit = self.commit[:SHORT_ID]
        if self.is_merge_base:
            return f"{self.ref} (merge base {commit})"
        return f"{self.ref} ({commit})"

    @property
    def has_made_up_figures(self) -> bool:
        return any(each["is_made_up"] for change in self.models for each in change.after.values())

    @property
    def tally(self) -> str:
        """Return a count such as `2 models changed, 1 added`, to be followed by `since`."""
        statuses = [change.status for change in self.models]
        said: list[str] = []
        for status in ("changed", "added", "removed", "not compared"):
            if count := statuses.count(status):
                said.append(f"{f'{count:,}' if said else counted(count, 'model')} {status}")
        return ", ".join(said) or "no model changed"


def compare_baselines(
    model: str, old: Baselines, new: Baselines, policy: Policy, manifest: Manifest | None = None
) -> ModelChange:
    """Return how a model changed. `manifest` is that of `new`, and gives findings their lines."""
    change = ModelChange(model, "unchanged", totals_of(old), totals_of(new))
    if not (old and new):
        change.status = "added" if new else "removed" if old else "not compared"
        if not old and not new:
            change.notes.append("There are no baselines on either side.")
        return change
    for way, keys in (("gone", old.keys() - new.keys()), ("new", new.keys() - old.keys())):
        if keys:
            change.status = "changed"
            change.notes.append(f"Baselines that are {way}: {', '.join(sorted(map(str, keys)))}.")
    if old != new and not old.keys().isdisjoint(new):
        diagnosis = diagnose(old, new, policy, manifest)
        if any(map(is_drift, diagnosis.figures)):
            change.status, change.diagnosis = "changed", diagnosis
    was, now = (min(baseline.analysis for baseline in side.values()) for side in (old, new))
    if was != now and FIRST_ANALYSIS in (was, now):
        change.notes.append(
            f"npucov's analysis went from version {was} to {now}, so the totals are not compared."
        )
    return change
