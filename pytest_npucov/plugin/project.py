"""The config and the models of one pytest process, shared by the checks and the fixtures."""

import gc
import hashlib
import json
import os
import shlex
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import pytest

from pytest_npucov.guard.baselines.store import Stored
from pytest_npucov.guard.limits import IdleRules
from pytest_npucov.guard.policy import given_floor
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.npu.profile import Profile
from pytest_npucov.project.config import Config, configured_in, find_config, read_config
from pytest_npucov.project.discovery import candidates
from pytest_npucov.project.freshness import refuse_stale, run_command
from pytest_npucov.project.guarded import Guard, as_stored
from pytest_npucov.project.measured import Measured
from pytest_npucov.project.model import Model, level_baselines, manifest_of
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import os_errors_explained, read_text, shown, write_text
from pytest_npucov.support.speed import collector_paused, is_whole_process, leave_to_exit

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
        self.updating: bool = self.option.npucov_update or getattr(
            self.option, "update_snapshots", False
        )
        self._prepared: dict[str, NpucovError | None] = {}
        self._commands: dict[str, list[str] | NpucovError] = {}
        self._models: dict[str, Model] = {}
        self._guards: dict[str, Guard] = {}
        self._is_zoo = self._only_checks = False
        self._process = os.getpid()
        self._idle: IdleRules | None = None
        self.notes: dict[str, list[str]] = {}

    @cached_property
    def config(self) -> Config:
        option = self.option
        floor = given_floor(option.npucov_fail_under, "--npucov-fail-under")
        here, root = self.pytest_config.invocation_params.dir, self.pytest_config.rootpath
        given = option.npucov_config
        # From outside pytest's root, the working directory may be another project altogether.
        folders = [root] * (not here.is_relative_to(root)) + [here, *here.parents, *root.parents]
        with os_errors_explained():
            file = here / given if given else find_config(folders)
            return read_config(file).overridden(option.npucov_target, floor)

    def configs_passed_over(self) -> list[Path]:
        """Return the other configs that the user may have meant, and that this run leaves out."""
        config, found = self.pytest_config, []
        here = config.invocation_params.dir
        given = [here / argument.partition("::")[0] for argument in config.args]
        for folder in () if self.option.npucov_config else (here, config.rootpath, *given):
            with suppress(NpucovError, OSError):
                file = configured_in(folder)
                if file and not file.samefile(self.config.file):
                    found.append(file.resolve())
        return list(dict.fromkeys(found))

    @cached_property
    def selected(self) -> list[str]:
        return self.config.select(self.option.npucov_model)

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
                    if settings.command:
                        self.notes[name] = self._built(settings, request)
                    refuse_stale(settings, candidates(settings))
                    manifest_of(model)  # bad input shows here, not in the middle of a test
                self._prepared[name] = None
            except NpucovError as error:
                self._prepared[name] = error.with_traceback(None)
        if failure := self._prepared[name]:
            raise failure
        return model

    def _built(self, settings: Settings, request: pytest.FixtureRequest) -> list[str]:
        """Run a model's command, once for all the values of its sweep, and return its notes."""
        name = f"{settings.sweep}/" if settings.sweep else settings.name
        if name not in self._commands:
            try:
                notes = _once_among_workers(request, name, lambda: run_command(settings))
                self._commands[name] = notes
            except NpucovError as error:
                self._commands[name] = error
        outcome = self._commands[name]
        if isinstance(outcome, NpucovError):
            raise outcome
        return outcome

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
            manifest, known = manifest_of(model), level_baselines(model)
            self._guards[name] = Guard(self.config, name, manifest, self.repeated_flags(), known)
        return self._guards[name]

    def repeated_flags(self) -> str:
        """Return the flags that make the update command use this run's config and targets."""
        here, file = self.pytest_config.invocation_params.dir, self.config.file
        found_anyway = here.is_relative_to(file.parent) and not self.option.npucov_config
        flags = [("config", shown(file))] * (not found_anyway)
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
            self.selected  # noqa: B018 - a misspelt --npucov-model must not deselect everything
            cases = [*self.config.select(marker.args if marker else ())]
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
        if dropped := {item for item, name in named if name not in self.selected}:
            config.hook.pytest_deselected(items=[item for item in items if item in dropped])
            items[:] = [item for item in items if item not in dropped]
        self._only_checks = all(CHECKED_MODEL in item.stash for item in items)
        self._is_zoo = len({name for item, name in named if item not in dropped}) > _MODELS_KEPT
        if self._is_zoo:  # one model's tests run together, so that it can be let go after them
            order = {name: at for at, name in enumerate(self.selected)}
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


def _once_among_workers(
    request: pytest.FixtureRequest, name: str, job: Callable[[], list[str]]
) -> list[str]:
    """Run a job in the first xdist worker that asks. The others wait, and get its outcome."""
    if not hasattr(request.config, "workerinput"):
        return job()
    from filelock import FileLock

    shared: Path = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
    run = request.config.workerinput["testrunuid"]
    record = shared / f"npucov-{run}-{hashlib.sha256(ascii(name).encode()).hexdigest()}"
    with FileLock(f"{record}.lock"):
        if not record.exists():
            try:
                write_text(record, json.dumps({"notes": job()}))
            except NpucovError as error:
                write_text(record, json.dumps({"error": error.args}))
    outcome = json.loads(read_text(record))
    if "error" in outcome:
        raise NpucovError(*outcome["error"])
    return list(outcome["notes"])
