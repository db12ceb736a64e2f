"""The config and the models of one pytest process, shared by the checks and the fixtures."""

import gc
import os
import shlex
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import pytest

from pytest_npucov.api.measured import Measured
from pytest_npucov.api.model import Model, dumps_of, manifest_of
from pytest_npucov.guard.baselines.store import Stored
from pytest_npucov.guard.idle_rules import IdleRules
from pytest_npucov.guard.policy import given_floor
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.npu.profile import Profile
from pytest_npucov.plugin.builds import SharedBuilds
from pytest_npucov.plugin.typed import is_typed
from pytest_npucov.project.config import Config, configured_in, find_config, read_config
from pytest_npucov.project.dead_keys import NamingKey, naming_keys
from pytest_npucov.project.guarded import Guard, refuse_broken_limits
from pytest_npucov.project.settings import Settings
from pytest_npucov.project.settled import as_stored
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import os_errors_explained, shown
from pytest_npucov.support.speed import (
    LateModule,
    collector_paused,
    is_whole_process,
    leave_to_exit,
)

if TYPE_CHECKING:
    from pytest_npucov.project.failures import commands, evidence
else:  # a green run needs neither
    commands = LateModule("pytest_npucov.project.failures.commands")
    evidence = LateModule("pytest_npucov.project.failures.evidence")

CHECKED_MODEL = pytest.StashKey[str]()
"""The name of the model, on an item that npucov collected."""

_PROJECT = pytest.StashKey["Project"]()
_MODELS_KEPT = 8


def project_of(config: pytest.Config) -> "Project":
    if _PROJECT not in config.stash:
        config.stash[_PROJECT] = Project(config)
        config.pluginmanager.register(config.stash[_PROJECT], "npucov-project")
    return config.stash[_PROJECT]


def model_of(item: pytest.Item | None) -> str | None:
    """Return the name of the model that a check or a test is about."""
    chosen = getattr(getattr(item, "callspec", None), "params", {}).get("npu_model")
    name = item.stash.get(CHECKED_MODEL, chosen) if item else None
    return name if isinstance(name, str) else None


def fail(message: object) -> NoReturn:
    """Fail the test with this message alone: no traceback, and no exception being handled."""
    raise pytest.fail.Exception(str(message), pytrace=False) from None


class Project:
    def __init__(self, pytest_config: pytest.Config) -> None:
        self.pytest_config = pytest_config
        self.option = pytest_config.option
        # An update that `addopts` gives every run would accept every regression.
        self.updating = is_typed(pytest_config, "--npucov-update", "--snapshot-update")
        self.adding = is_typed(pytest_config, "--snapshot-update-new-only")
        self._builds = SharedBuilds(pytest_config)
        pytest_config.pluginmanager.register(self._builds, "npucov-builds")
        self._listed: set[tuple[str, ...]] = set()
        self._built: set[str] = set()
        self._prepared: dict[str, NpucovError | None] = {}
        self._shown_output: set[str] = set()
        self._models: dict[str, Model] = {}
        self._guards: dict[str, Guard] = {}
        self._is_zoo = self._only_checks = False
        self._process = os.getpid()
        self._idle: IdleRules | None = None
        self._live_keys: set[NamingKey] = set()
        self._may_store: set[str] = set()

    @cached_property
    def config(self) -> Config:
        """The config with what the command line overrides."""
        floor = given_floor(self.option.npucov_fail_under, "--npucov-fail-under")
        return self._written.overridden(self.option.npucov_target, floor)

    @cached_property
    def _written(self) -> Config:
        here, root = self.pytest_config.invocation_params.dir, self.pytest_config.rootpath
        given = self.option.npucov_config
        folders = [here, *here.parents, *root.parents]
        # From outside pytest's root, the working directory may be another project altogether.
        if not here.is_relative_to(root):
            folders.insert(0, root)
        with os_errors_explained():
            return read_config(here / given if given else find_config(folders))

    @property
    def named_paths(self) -> list[Path]:
        here = self.pytest_config.invocation_params.dir
        return [here / argument.partition("::")[0] for argument in self.pytest_config.args]

    def other_configs(self, folders: Iterable[Path]) -> list[Path]:
        """Return the configs in these folders that this run leaves out."""
        found = []
        for folder in () if self.option.npucov_config else folders:
            with suppress(NpucovError, OSError):
                file = configured_in(folder)
                if file and not file.samefile(self.config.file):
                    found.append(file.resolve())
        return list(dict.fromkeys(found))

    @cached_property
    def selected(self) -> list[str]:
        self._list(self.option.npucov_model)
        return self.config.select(self.option.npucov_model)

    def _list(self, patterns: Sequence[str]) -> None:
        """Run the commands of each zoo that the patterns may mean, and list its models again."""
        if tuple(patterns) in self._listed or self.option.collectonly:
            return
        self._listed.add(tuple(patterns))
        # A new model of a zoo may have a command of its own, by `{name}`, so this repeats.
        while self._build(self.config.built_before_listing(patterns)):
            del self.config, self._written

    def _build(self, models: Iterable[Settings]) -> bool:
        """Run the commands that these models need, and return whether any may have run."""
        new = [model for model in models if model.name not in self._built]
        self._built.update(model.name for model in new)
        if not new or not any(model.command for model in self.config.models.values()):
            return False
        self._builds.run(new, self.config.models.values())
        return True

    def model(self, name: str, request: pytest.FixtureRequest) -> Model:
        """Return a model once it is built and analysed. A broken one raises each time."""
        settings = self.config.models[name]
        if name not in self._models:
            stored = as_stored(settings, self.config.baselines / name)
            self._models[name] = Model(stored, parallel=True)
        model = self._models[name]
        if name not in self._prepared:
            try:
                with os_errors_explained():
                    self._refuse_old_dumps(settings, request)
                    manifest_of(model)  # bad input shows here, not in the middle of a test
                self._prepared[name] = None
            except NpucovError as error:
                self._prepared[name] = error.with_traceback(None)
        if failure := self._prepared[name]:
            raise failure
        return model

    def _refuse_old_dumps(self, settings: Settings, request: pytest.FixtureRequest) -> None:
        """Run the commands of all the run's models, since one may write what another reads."""
        models = self.config.models.values()
        if settings.name not in self._built:
            names = {settings.name, *map(model_of, request.session.items)}
            self._build(model for model in models if model.name in names)
        try:
            self._builds.record.refuse_old_dumps(settings, models)
        except NpucovError:
            # pytest prints a section of this name with the failure, and keeps it out of JUnit.
            output = self._builds.record.output(settings, models)
            if output not in self._shown_output:
                self._shown_output.add(output)
                request.node.add_report_section("call", "output of the command", output)
            raise

    @property
    def keeps_models(self) -> bool:
        """Whether the models stay to the end of the run, in the process that writes the reports."""
        apart = hasattr(self.pytest_config, "workerinput") or os.getpid() != self._process
        return not (apart or self._is_zoo)

    def kept_manifest(self, name: str) -> Manifest:
        return manifest_of(self._models[name])

    def guard(self, name: str, request: pytest.FixtureRequest) -> Guard:
        if name not in self._guards:
            model = self.model(name, request)
            guard = Guard(self.config, name, manifest_of(model), self.repeated_flags())
            self._refuse_dead_keys(guard, request)
            self._guards[name] = guard
        return self._guards[name]

    def explain(self, name: str, request: pytest.FixtureRequest) -> None:
        """Give a model's failure its evidence, and the command that cuts out a reproducer."""
        guard, dumps = self.guard(name, request), dumps_of(self.model(name, request))
        diagnosis, options = guard.diagnosis, commands.options_choosing(self.config, name)
        if self._names_config:
            options += ["--config", shown(self.config.file)]
        evidence.add_evidence(diagnosis.findings, guard.manifest, dumps.files)
        commands.add_extract_command(diagnosis, guard.manifest, guard.settings, dumps, options)

    def _refuse_dead_keys(self, guard: Guard, request: pytest.FixtureRequest) -> None:
        """Raise for a key of this model that matches nothing, nor in any model that shares it."""
        for key in naming_keys(guard.settings):
            names = key.names_in(guard.manifest)
            if names is not None and not (self.updating or key.matches(names)):
                # A device that was there and is gone is drift, and no slip of the pen.
                names |= key.names_stored(guard.stored.documents)
            if names is None or key in self._live_keys or key.matches(names):
                continue
            for other, settings in self.config.models.items():
                with suppress(NpucovError):  # that model's own checks tell it
                    if not key.matches(names) and key in naming_keys(settings):
                        names |= key.names_in(manifest_of(self.model(other, request))) or set()
            if not key.matches(names):
                raise key.error(names)
            self._live_keys.add(key)

    def refuse_update(self, name: str, request: pytest.FixtureRequest) -> None:
        """Raise unless a model may be stored. No option lifts the limits that its config sets."""
        if name in self._may_store:
            return
        self.refuse_idle_rules(request)
        model = self.model(name, request)
        self.guard(name, request).refuse_update(model.census)
        written = self._written.models[name]
        if not written.names_target:
            written = written.with_targets(self.option.npucov_target)
        if written.policy.fail_under or written.policy.budgets:
            if written.targets != self.config.models[name].targets:
                model = Model(as_stored(written, self.config.baselines / name), parallel=True)
            refuse_broken_limits(written, manifest_of(model), model.census)
        self._may_store.add(name)

    @property
    def _names_config(self) -> bool:
        """Whether a command that is typed here would not find this run's config by itself."""
        here = self.pytest_config.invocation_params.dir
        return bool(self.option.npucov_config) or not here.is_relative_to(self.config.file.parent)

    def repeated_flags(self) -> str:
        """Return the flags that make the update command use this run's config and targets."""
        flags = []
        if self._names_config:
            flags.append(("config", shown(self.config.file)))
        flags += [("target", target) for target in self.option.npucov_target]
        return "".join(f" --npucov-{flag}={shlex.quote(value)}" for flag, value in flags)

    def profile(self, model: Model, target: str | None) -> Profile[Measured]:
        profile = model.profile(target)
        if self.config.models[model.name].policy.allow_uncosted:
            return profile
        return Profile(profile.simulation, profile.measured, "refuse")

    def refuse_idle_rules(self, request: pytest.FixtureRequest) -> None:
        """Raise if a top-level ignore rule matches nothing in any model."""
        if self._idle is None:
            self._idle = idle = IdleRules(self.config.shared.policy.ignored)
            for name in self.config.models:
                if idle.rules:
                    idle.meet(Stored.read(self.config.baselines / name, "").documents)
            for name in self.config.models:
                if idle.rules:
                    with suppress(NpucovError):  # that model's own checks tell it
                        idle.meet_model(manifest_of(self.model(name, request)))
        self._idle.refuse()

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        """Run a test once for each of its models. A mistake fails that test, not the collection."""
        marker = metafunc.definition.get_closest_marker("npucov")
        cases: list[str | NpucovError]
        try:
            if marker and (
                marker.kwargs.keys() - {"target"}
                or not all(isinstance(a, str) for a in marker.args)
            ):
                remedy = 'Write @pytest.mark.npucov("name", target="name").'
                raise NpucovError(
                    metafunc.definition.nodeid, "has a malformed npucov marker", remedy
                )
            chosen = self.option.npucov_model
            patterns = marker.args if marker else ()
            self._list(chosen or patterns)
            self.config.select(chosen)  # a misspelt --npucov-model must not deselect everything
            cases = [*self.config.select(patterns)]
        except NpucovError as error:
            cases = [error]
        ids = [case if isinstance(case, str) else "no-model" for case in cases]
        metafunc.parametrize("npu_model", cases, ids=ids, indirect=True)

    def model_for(self, request: pytest.FixtureRequest, target: str | None) -> Model:
        chosen = getattr(request, "param", None)
        if chosen is None:
            fail("npu_model must be among the test's arguments, so that it is run for each model.")
        if isinstance(chosen, NpucovError):
            fail(chosen)
        try:
            with collector_paused(lasting=True):
                model = self.model(chosen, request)
            model.target(target)
        except NpucovError as error:
            fail(error)
        return model

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        named = [(item, name) for item in items if (name := model_of(item))]
        dropped = set()
        if named and self.option.npucov_model:
            dropped = {item for item, name in named if name not in self.selected}
        if dropped:
            config.hook.pytest_deselected(items=[item for item in items if item in dropped])
            items[:] = [item for item in items if item not in dropped]
        self._only_checks = all(CHECKED_MODEL in item.stash for item in items)
        self._is_zoo = len({name for item, name in named if item not in dropped}) > _MODELS_KEPT
        if self._is_zoo:  # one model's tests run together, so that it can be let go after them
            order = {name: at for at, name in enumerate(self.config.models)}
            items.sort(key=lambda item: order.get(model_of(item) or "", -1))

    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        name = model_of(item)
        if self._is_zoo and name and name != model_of(nextitem):
            self._models.pop(name, None)
            self._guards.pop(name, None)
            gc.collect()

    def pytest_unconfigure(self) -> None:
        """Spare pytest and Python from searching the models for garbage as they end.

        pytest looks for a user's unclosed files there, so only a run of checks can go without.
        """
        if self._only_checks and is_whole_process(self.pytest_config.invocation_params.args):
            leave_to_exit()
        else:
            self._models.clear()
            self._guards.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self) -> Generator[None, object, object]:
        """Cut the traceback of an NpucovError off at the user's own line."""
        try:
            return (yield)
        except NpucovError as error:
            frame = last = error.__traceback__
            while frame is not None:
                if not frame.tb_frame.f_globals.get("__name__", "").startswith(
                    ("pytest_npucov.", "functools")
                ):
                    last = frame
                frame = frame.tb_next
            if last is not None:
                last.tb_next = None
            raise
