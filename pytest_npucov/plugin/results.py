"""Gathers what the checks said, prints the summary and writes the reports, on the controller."""

import json
import shlex
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from msgspec import to_builtins

from pytest_npucov.guard.findings import Diagnosis
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.plugin.asked import shortfalls
from pytest_npucov.plugin.benchmarks import trim_tables
from pytest_npucov.plugin.collection import planned
from pytest_npucov.plugin.messages import ATTRIBUTE, Message, unpack
from pytest_npucov.plugin.project import Project
from pytest_npucov.plugin.tally import Tally
from pytest_npucov.plugin.typed import is_typed, untyped_updates
from pytest_npucov.project.git.changes import review_since
from pytest_npucov.project.orphans import orphans
from pytest_npucov.report.diagnosis import diagnosis_text
from pytest_npucov.report.formats import Destination, render, write_report
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.report.overview import accepted
from pytest_npucov.report.portable import portable
from pytest_npucov.report.terminal.review import review_text
from pytest_npucov.report.terminal.run import main_cause_text, run_text
from pytest_npucov.report.totals import Totals
from pytest_npucov.support.checkout import Checkout
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.figures import counted
from pytest_npucov.support.files import Spool, os_errors_explained, shown, update_text, write_text
from pytest_npucov.support.records import from_json

_OBTAINED = "obtained"
"""The key that marks a manifest as one that a failed run left."""
_MODELS_NAMED = 5


class Results:
    def __init__(self, project: Project) -> None:
        self._project = project
        option, self._here = project.option, project.pytest_config.invocation_params.dir
        self._destinations = [
            Destination.parse(text, self._here, "--npucov-report") for text in option.npucov_report
        ]
        outputs = [destination.path for destination in self._destinations if destination.path]
        outputs += [self._here / option.npucov_obtained] if option.npucov_obtained else []
        for path in outputs:
            if path.resolve().is_relative_to(project.config.baselines.resolve()):
                raise NpucovError(shown(path), "is among the baselines", "Write it somewhere else.")
        # Manifests wait on disk, so that a zoo's do not add up in memory.
        self._spool = Spool()
        project.pytest_config.add_cleanup(self._spool.close)
        self._tallies = {
            name: Tally(
                Outcome(
                    name,
                    "not checked",
                    lambda: None,
                    floor=project.config.models[name].policy.fail_under,
                )
            )
            for name in project.selected
        }
        self._problems: list[str] = []
        self._after_summary: list[str] = []
        self._run: Run | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        message: Message | None = vars(report).pop(ATTRIBUTE, None)
        if message and message["model"] in self._tallies:
            self._take(self._tallies[message["model"]], message, report)
        elif message:
            self._problems += message.get("problems", ())
        return (yield)

    def _take(self, tally: Tally, message: Message, report: pytest.TestReport) -> None:
        outcome, problems = tally.outcome, message.get("problems", [])
        if "diagnosis" in message:
            if "manifest" in message:
                outcome.load = partial(_unspool, self._spool.put(message["manifest"].encode()))
            else:
                outcome.load = partial(self._project.kept_manifest, outcome.name)
            outcome.diagnosis, outcome.update_command = (
                from_json(message["diagnosis"], Diagnosis),
                message["update_command"],
            )
            outcome.before = from_json(message["before"], dict[str, Totals])
        try:
            for name, text in message["wrote"].items():
                # A worker on this machine has written it already, and one on another has not.
                update_text(self._project.config.baselines / name, text)
                tally.wrote.append(name.partition("/")[2])
        except NpucovError as error:
            report.outcome, report.longrepr, problems = "failed", str(error), [str(error)]
        if report.failed and "check" not in message:
            problems = [f"{report.nodeid} failed"]
        outcome.problems += [problem for problem in problems if problem not in outcome.problems]
        outcome.notes += message.get("notes", ())
        tally.seen |= not report.skipped
        tally.failed |= report.failed
        if (check := message.get("check")) and not report.skipped:
            tally.ran.add(check)
            tally.passed |= report.passed

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        listing = ("--collect-only", "--collectonly", "--co")
        if session.config.option.collectonly and is_typed(session.config, *listing):
            return
        trim_tables(session.config)
        config = self._project.config
        for name, tally in self._tallies.items():
            tally.outcome.verdict = tally.verdict
            checks = len(planned(config.models[name]))
            tally.outcome.notes += tally.notes(checks, shown(config.baselines / name))
        unmet = []
        for shortfall in shortfalls(self._project, self._tallies.values()):
            self._after_summary.append(printable(f"ERROR: {shortfall}"))
            unmet.append(shortfall)
            session.exitstatus = session.exitstatus or pytest.ExitCode.NO_TESTS_COLLECTED
        outcomes = [tally.outcome for tally in self._tallies.values()]
        notes, review = list(self._run_notes()), None
        if (ref := self._project.option.npucov_compare_to) is not None:
            try:
                with os_errors_explained():
                    analysed = {outcome.name: outcome.load for outcome in outcomes}
                    all_targets = not self._project.option.npucov_target
                    review = review_since(config, ref, analysed, all_targets)
            except NpucovError as error:  # the reports must not look as if nothing had changed
                notes.insert(0, f"Nothing was compared with {ref}. {' '.join(str(error).split())}")
                self._after_summary.append(f"ERROR: --npucov-compare-to {error}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
        self._run = run = Run(outcomes, notes, self._problems, review, self._accepting)
        # The terminal has told what was not done. A file must not say that such a run passed.
        if run.verdict != "not checked":
            run = replace(run, problems=[*run.problems, *unmet])
        run = portable(run, Checkout(config.file.parent))
        jobs = [partial(self._write, run, d.format, d.path) for d in self._destinations if d.path]
        for job in [*jobs, partial(self._leave_obtained, run)]:
            try:
                with os_errors_explained():
                    self._after_summary += job()
            except NpucovError as error:
                self._after_summary.append(f"ERROR: {error}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def _run_notes(self) -> Iterator[str]:
        if not any(tally.ran for tally in self._tallies.values()):
            yield "No check ran, so nothing was compared with a baseline."
        config = self._project.config
        pytest_config = self._project.pytest_config
        for flag in untyped_updates(pytest_config):
            yield f"{flag} stores no baseline unless it is typed. Take it out of addopts."
        meant = [self._here, pytest_config.rootpath, *self._project.named_paths]
        for other in self._project.other_configs(meant):
            yield (
                f"This run used {shown(config.file)}, and checked no model of {shown(other)}. "
                "--npucov-config chooses one."
            )
        unused = []
        if not self._project.option.npucov_target:
            with suppress(OSError):  # the checks have told of a folder that cannot be read
                unused = orphans(config)
        if unused:
            folders = sorted({path.relative_to(config.baselines).parts[0] for path in unused})
            yield (
                f"{counted(len(unused), 'baseline file')} of {', '.join(folders)} in "
                f"{shown(config.baselines)} "
                "no longer match the config. `npucov prune` removes them."
            )

    def _write(self, run: Run, format_: str, path: Path) -> list[str]:
        write_report(format_, path, render(format_, run))
        return [printable(f"Wrote the {format_} report to {shown(path)}")]

    def _leave_obtained(self, run: Run) -> list[str]:
        folder, left = self._project.option.npucov_obtained, 0
        for outcome in run.outcomes if folder else ():
            path = self._here / folder / f"{outcome.name}.json"
            if outcome.verdict == "failed" and (manifest := outcome.load()):
                write_text(path, json.dumps(to_builtins(manifest) | {_OBTAINED: True}) + "\n")
                left += 1
            else:  # `npucov accept` would take an earlier run's for this one's
                with suppress(OSError):
                    if path.read_bytes().endswith(f'"{_OBTAINED}": true}}\n'.encode()):
                        path.unlink()
        said = f"Left {counted(left, 'manifest')} in {folder}. To accept: npucov accept {folder}"
        return [printable(said)] if left else []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: "pytest.TerminalReporter"
    ) -> Generator[None, None, None]:
        """Print after pytest's list of failures, which would push the cause off the screen."""
        try:
            return (yield)
        finally:
            self._summarise(terminalreporter)

    def _summarise(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._run is None:
            return
        formats = {destination.format for destination in self._destinations}
        verbose = terminalreporter.config.get_verbosity() > 0
        terminalreporter.write_sep("=", "npucov")
        for outcome in self._run.outcomes:
            if (
                self._tallies[outcome.name].wrote
                and outcome.diagnosis
                and outcome.diagnosis.figures
            ):
                terminalreporter.write_line(
                    diagnosis_text(outcome.name, outcome.diagnosis, verbose) + "\n"
                )
        if review := self._run.review:
            terminalreporter.write_line(review_text(review, accepted(self._run), verbose) + "\n")
        text = run_text(
            self._run,
            missing="term-missing" in formats,
            details=verbose,
            colour=terminalreporter.hasmarkup,
        )
        terminalreporter.write_line("\n".join([text, *self._after_summary]))
        if cause := main_cause_text(self._run, self._accepting):
            terminalreporter.write_line(f"\n{cause}")

    def _accepting(self, models: list[str]) -> str:
        """Return the command that updates these models. For many, it updates all of this run's."""
        chosen = models if len(models) <= _MODELS_NAMED else self._project.option.npucov_model
        flags = "".join(f" --npucov-model {shlex.quote(name)}" for name in chosen)
        return f"pytest --npucov --npucov-update{flags}{self._project.repeated_flags()}"


def _unspool(read: Callable[[], bytes]) -> Manifest:
    return unpack(read().decode())
