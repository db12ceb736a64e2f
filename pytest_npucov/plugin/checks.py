"""What each check does when it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pytest
from msgspec import Struct, field

from pytest_npucov.guard.baselines.records import Key
from pytest_npucov.guard.limits import broken_expectations, broken_limits
from pytest_npucov.npu.events import Throughput
from pytest_npucov.plugin.benchmarks import record
from pytest_npucov.plugin.junit import properties
from pytest_npucov.plugin.messages import message_of, pack
from pytest_npucov.plugin.project import Project, fail
from pytest_npucov.plugin.snapshots import BaselineExtension, snapshot_at, store
from pytest_npucov.project.guarded import Guard
from pytest_npucov.report.diagnosis import diagnosis_text, reproducing
from pytest_npucov.report.text import wrapped
from pytest_npucov.report.totals import totals_of
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import os_errors_explained, shown
from pytest_npucov.support.records import to_json

Request = pytest.FixtureRequest


class ModelChecks(Struct):
    project: Project
    name: str
    _reported: bool = False
    _told: dict[str, str] = field(default_factory=dict)
    """For each cause of failure, the id of the check that tells it; later ones point there."""

    def baseline(self, request: Request, key: Key) -> None:
        with self._guarded(request) as guard:
            request.node.user_properties += properties(guard.manifest, key)
            is_new = key not in guard.stored.documents and key not in guard.stored.damaged
            if self.project.updating or (self.project.adding and is_new):
                self.project.refuse_update(self.name, request)
            elif note := guard.why_skipped(key):
                message_of(request.node).setdefault("notes", []).append(note)
                pytest.skip(note)
            elif key in guard.stored.damaged:
                raise guard.stored.damaged[key]
            has_drifted = not self.project.updating and guard.has_drifted(key)
            if not self._matches(request, guard, key) or has_drifted:
                self._fail_on_difference(request, guard, key)

    def limits(self, request: Request, target: str) -> None:
        with self._guarded(request) as guard:
            request.node.user_properties += properties(guard.manifest, Key("coverage", target))
            request.node.user_properties += properties(guard.manifest, Key("profile", target))
            policy, evidence = guard.settings.policy, guard.settings.evidence
            self._fail_with(request, broken_limits(guard.manifest, target, policy, evidence))

    def expectations(self, request: Request) -> None:
        with self._guarded(request) as guard:
            census = self.project.model(self.name, request).census
            self._fail_with(request, broken_expectations(census, guard.settings.expectations))

    def benchmark(self, request: Request, target: str, rank: int | None) -> None:
        """Record the whole model or, given a `rank`, that entry of its slowest kernels."""
        with self._guarded(request) as guard:
            heaviest = guard.manifest.targets[target].profile.heaviest
            whole = guard.manifest.targets[target].profile
            if rank is not None and rank < len(heaviest):
                figures = heaviest[rank]
            elif rank is None and whole.cycles and whole.latency_ms:
                ops = guard.manifest.targets[target].coverage.total_flops
                watts = (whole.energy_mj or 0) / whole.latency_ms
                figures = Throughput(
                    "model without what is uncosted" if whole.uncosted_count else "model",
                    whole.cycles,
                    whole.latency_ms,
                    ops,
                    watts,
                    whole.utilisation or 0,
                )
            else:
                pytest.skip("the model has no such kernel of known cost")
            record(request, f"{self.name} on {target}", figures, figures.name)

    @contextmanager
    def _guarded(self, request: Request) -> Iterator[Guard]:
        message = message_of(request.node)
        try:
            with os_errors_explained():
                guard = self.project.guard(self.name, request)
            if not self._reported:
                self._reported = True
                if not self.project.keeps_models:
                    message["manifest"] = pack(self.project.model(self.name, request))
                if guard.diagnosis.failed and not self.project.updating:
                    self.project.explain(self.name, request)
                message["diagnosis"] = to_json(guard.diagnosis)
                message["before"] = to_json(totals_of(guard.stored.documents))
                message["update_command"] = guard.update_command
                message["notes"] = [] if self.project.updating else guard.notes
            yield guard
        except NpucovError as error:
            message["problems"] = [text := str(error)]
            self._fail_once(request, text, lambda: text, "not checked")

    def _matches(self, request: Request, guard: Guard, key: Key) -> bool:
        snapshot = snapshot_at(request, f"{self.name}/{key}")
        extension = snapshot.extension
        assert isinstance(extension, BaselineExtension)
        # An update stores a change that is within tolerance too.
        extension.accepts = lambda: not self.project.updating and not guard.has_drifted(key)
        matches: bool = snapshot == guard.obtained[key]
        extension.accepts = None  # syrupy keeps its assertions, and this would keep the model
        if error := snapshot.executions[0].exception:
            raise error
        try:
            store(request.node)
        except NpucovError:
            snapshot.executions.clear()  # or syrupy and the summary would count it as written
            raise
        return matches

    def _fail_on_difference(self, request: Request, guard: Guard, key: Key) -> None:
        if key not in guard.stored.documents:
            place = guard.stored.path(key) if guard.stored.documents else guard.stored.folder
            remedy = f"Store it, and commit it: {guard.update_command}"
            raise NpucovError(shown(place), "there is no baseline to compare with", remedy)

        def story() -> str:
            verbose = request.config.get_verbosity() > 0
            text = diagnosis_text(self.name, guard.diagnosis, verbose)
            accepting = f"Intended? {guard.update_command}"
            return "\n".join([text, accepting, *reproducing(guard.diagnosis)])

        self._fail_once(request, "drift", story, "differs from its baseline too")

    def _fail_once(
        self, request: Request, cause: str, story: Callable[[], str], otherwise: str
    ) -> None:
        teller = self._told.setdefault(cause, request.node.nodeid)
        fail(story() if teller == request.node.nodeid else f"{otherwise}: see {teller}")

    def _fail_with(self, request: Request, problems: list[str]) -> None:
        if problems:
            message_of(request.node)["problems"] = problems
            fail(
                "\n".join(
                    line for problem in problems for line in wrapped(f"{self.name}: {problem}")
                )
            )


def check_rules(project: Project, request: Request) -> None:
    try:
        project.refuse_idle_rules(request)
    except NpucovError as error:
        message_of(request.node)["problems"] = [str(error)]
        fail(error)
