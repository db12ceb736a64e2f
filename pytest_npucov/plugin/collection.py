"""Collects the checks from the config file: `pyproject.toml::MODEL::TARGET::coverage`."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_npucov.guard.baselines.records import MODEL_CHECKS, TARGET_CHECKS, Key
from pytest_npucov.plugin.benchmarks import clock_marker, original_benchmark
from pytest_npucov.plugin.checks import ModelChecks, check_rules
from pytest_npucov.plugin.messages import message_of
from pytest_npucov.plugin.project import CHECKED_MODEL, Project
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import printable
from pytest_npucov.support.files import shown
from pytest_npucov.support.speed import collector_paused

_CheckBody = Callable[[pytest.FixtureRequest], None]
Children = Callable[[pytest.Collector], Iterator[pytest.Item | pytest.Collector]]


def planned(settings: Settings) -> list[Key]:
    """Return a model's checks, in the order in which they run."""
    own = list(MODEL_CHECKS)
    if settings.expectations:
        own.append("expectations")
    if settings.traces:
        own.append("measured")
    on_target = list(TARGET_CHECKS)
    if settings.policy.fail_under is not None or settings.policy.budgets:
        on_target.append("limits")
    return [
        *map(Key, own),
        *(Key(check, target) for target in settings.target_names for check in on_target),
    ]


class CheckItem(pytest.Function):
    def runtest(self) -> None:
        with collector_paused(lasting=True):  # the project collects when it lets a model go
            super().runtest()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.nodeid.partition("::")[2]


class CheckGroup(pytest.Collector):
    """The collector of one model's checks, or of those on one of its targets."""

    def __init__(self, *, children: Children, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._children = children

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        return self._children(self)


class ConfigFile(pytest.Module):
    """The config as a test module. A user's module-scoped fixture needs one around each test."""

    def __init__(self, *, children: Children, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.obj = ModuleType("npucov_checks")
        self._children = children
        # The nearest fixture of a name wins, so the checks never get a project's own `benchmark`.
        self.obj.benchmark = pytest.fixture(name="benchmark")(original_benchmark)

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        yield from super().collect()  # this registers the fixture, and finds no tests
        yield from self._children(self)


class Collection:
    def __init__(self, project: Project, models: Sequence[str]) -> None:
        self._project, self._models = project, models
        self._file = project.config.file.resolve()
        self._collected = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Add the config to the paths. Under `testpaths` pytest would never come by it."""
        config = session.config
        paths = [
            (config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args
        ]
        if self._file not in paths and self._file.parent not in paths:
            config.args.append(str(self._project.config.file))
        # pytest takes a bracket in a path for the start of a test's parameters, as in `job[1]`.
        for at, argument in enumerate(config.args):
            path, colons, rest = argument.partition("::")
            if "[" in path and Path(path).is_absolute():
                relative = os.path.relpath(path, config.invocation_params.dir)
                if "[" in relative:
                    raise pytest.UsageError(
                        f"{printable(path)}: pytest cannot collect a path with a bracket in it\n"
                        "  Run pytest from inside that folder."
                    )
                config.args[at] = relative + colons + rest

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> ConfigFile | None:
        if file_path.name != self._project.config.file.name or file_path.resolve() != self._file:
            return None
        self._collected = True
        return ConfigFile.from_parent(parent, path=file_path, children=self._top)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if (
            not self._collected
            and not session.testsfailed
            and not session.config.getoption("lf", False)
        ):
            raise pytest.UsageError(
                f"{shown(self._file)}: pytest did not collect it, so --npucov would check nothing\n"
                "  Take it out of --ignore and collect_ignore, or leave out --npucov."
            )

    def _top(self, parent: pytest.Collector) -> Iterator[pytest.Item | pytest.Collector]:
        for name in self._models:
            yield CheckGroup.from_parent(
                parent,
                name=name,
                children=partial(self._of_model, ModelChecks(self._project, name)),
            )
        if self._project.config.shared.policy.ignored:
            yield _check(parent, "ignore_rules", "", partial(check_rules, self._project))

    def _of_model(
        self, checks: ModelChecks, parent: pytest.Collector
    ) -> Iterator[pytest.Item | pytest.Collector]:
        settings = self._project.config.models[checks.name]
        yield from self._checks(checks, "", parent)
        for target in settings.target_names:
            yield CheckGroup.from_parent(
                parent, name=target, children=partial(self._checks, checks, target)
            )

    def _checks(
        self, checks: ModelChecks, target: str, parent: pytest.Collector
    ) -> Iterator[pytest.Item]:
        settings = self._project.config.models[checks.name]
        others: dict[str, _CheckBody] = {
            "limits": partial(checks.limits, target=target),
            "expectations": checks.expectations,
        }
        for key in planned(settings):
            if key.target == target:
                body = others.get(key.check) or partial(checks.baseline, key=key)
                yield _check(parent, key.check, checks.name, body, str(key))
        if target and parent.config.pluginmanager.hasplugin("benchmark"):
            for rank in (None, *range(settings.benchmark_kernels)):
                name = "benchmark_model" if rank is None else f"benchmark_kernel_{rank + 1}"
                yield _benchmark(
                    parent, name, checks.name, partial(checks.benchmark, target=target, rank=rank)
                )


def _check(
    parent: pytest.Collector, name: str, model: str, body: _CheckBody, check: str = ""
) -> CheckItem:
    def run(request: pytest.FixtureRequest) -> None:
        message_of(request.node)["check"] = check
        body(request)

    return _item(parent, name, model, run)


def _benchmark(parent: pytest.Collector, name: str, model: str, body: _CheckBody) -> CheckItem:
    def run(request: pytest.FixtureRequest, benchmark: object) -> None:
        """Naming the fixture lets --benchmark-skip and --benchmark-only see it."""
        message_of(request.node)["check"] = ""
        body(request)

    item = _item(parent, name, model, run)
    item.add_marker(clock_marker())
    # A model that cannot be read has nothing to record, and its failure says so.
    item.add_marker(pytest.mark.filterwarnings("ignore:Benchmark fixture was not used"))
    return item


def _item(parent: pytest.Collector, name: str, model: str, run: Callable[..., None]) -> CheckItem:
    run.__name__ = name  # syrupy relates a snapshot to its test by this
    item = CheckItem.from_parent(parent, name=name, callobj=run)
    if model:
        item.add_marker(pytest.mark.npucov(model))
        item.stash[CHECKED_MODEL] = model
    else:
        item.add_marker(pytest.mark.npucov())
    return item
