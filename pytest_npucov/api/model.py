"""One model: everything about it is worked out when it is first asked for, and once."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from pytest_npucov.api.census import Census, LevelCensus, census_at
from pytest_npucov.api.measured import Measured
from pytest_npucov.graph.kernel import Graph
from pytest_npucov.graph.table import Partial
from pytest_npucov.guard.baselines.extract import with_figures
from pytest_npucov.layers.classes import read_classes
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.npu.coverage import Coverage
from pytest_npucov.npu.profile import Profile
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.project.cache import Cache, LevelPart
from pytest_npucov.project.describing import describe
from pytest_npucov.project.discovery import Dumps, Guarded, candidates, find_dumps, guarded_levels
from pytest_npucov.project.levels import Levels, targets_of
from pytest_npucov.project.own_figures import with_own_figures
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.checkout import Checkout
from pytest_npucov.support.entry_points import installed_files
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import shown
from pytest_npucov.support.records import from_json, to_json
from pytest_npucov.support.speed import collector_paused


class Model:
    """A model's dumps, as the `npu_model` fixture gives them."""

    def __init__(self, settings: Settings, *, cached: bool = True, parallel: bool = False) -> None:
        self.name = settings.name
        self._settings = settings
        self._cache = Cache(cached)
        self._parallel = parallel
        self._partial: Partial = "allow" if settings.policy.allow_uncosted else "warn"

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    @property
    def levels(self) -> tuple[str, ...]:
        """The names of the levels that are guarded and costed, in order."""
        return self._guarded.levels

    @property
    def level(self) -> str:
        """The level at which coverage and the profile are taken."""
        return self._guarded.coverage

    @property
    def sizes(self) -> dict[str, int]:
        """The value of each named size, such as `{"context": 1024}` for one model of a sweep."""
        return dict(self._settings.sizing.values) if self._settings.sizing else {}

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """All that is known of the model, as `npucov analyze --format json` prints it."""
        return dict(json.loads(self._json))

    @cached_property
    def figures(self) -> Mapping[str, int | float | None]:
        """Each figure by its name, from the best evidence. None stands for unknown."""
        return with_figures(self._manifest).figures

    @cached_property
    def census(self) -> Census:
        """Op counts by level, for every level that has a dump."""
        return Census(self.name, list(self._dumps.files), self._level_census)

    @cached_property
    def classes(self) -> Mapping[str, str]:
        """The class of each module, if the model has `print(model)` output."""
        return read_classes(self._modules_file) if self._modules_file else {}

    def graph(self, level: str | None = None) -> Graph:
        """Return the kernels of a level, by default of `level`."""
        return self._levels.analysed(self._known_level(level)).graph

    def coverage(self, target: str | None = None, level: str | None = None) -> Coverage:
        """Return what runs on the NPU of one of the model's targets, by default the first."""
        name, level = self.target(target).name, self._known_level(level)
        simulation = self._levels.simulation(level, name)
        return Coverage(simulation.placed, simulation, self._partial)

    def profile(self, target: str | None = None) -> Profile[Measured]:
        """Return the simulated run on one of the model's targets, by default the first."""
        simulation = self._levels.simulation(self.level, self.target(target).name)
        return Profile(simulation, self._measured, self._partial)

    def target(self, name: str | None = None) -> Target:
        """Return one of the model's targets, by default the first."""
        name = self._settings.target_names[0] if name is None else name
        if name not in self._targets:
            raise NpucovError(self.name, f"has no target {name!r}", suggest(name, self._targets))
        return self._targets[name]

    @cached_property
    def _dumps(self) -> Dumps:
        return find_dumps(self._settings)

    @cached_property
    def _guarded(self) -> Guarded:
        return guarded_levels(self._settings, self._dumps)

    @cached_property
    def _targets(self) -> dict[str, Target]:
        return targets_of(self._settings)

    @cached_property
    def _modules_file(self) -> Path | None:
        beside = self._settings.path and self._settings.path / "modules.txt"
        return self._settings.modules or (beside if beside and beside.is_file() else None)

    @cached_property
    def _measured(self) -> Measured:
        return Measured(self._settings)

    @cached_property
    def _levels(self) -> Levels:
        dumps = self._dumps.files, self._dumps.pipeline.sources
        plain = *dumps, self.classes, self.level, self._cache, self._guarded.written
        return Levels(self._settings, self._targets, *plain)

    def _known_level(self, level: str | None) -> str:
        if level is not None and level not in self._dumps.files:
            raise NpucovError(
                self.name, f"has no level {level!r}", suggest(level, self._dumps.files)
            )
        if level in self._dumps.pipeline.written and level not in self.levels:
            remedy = f"Choose one of {', '.join(self.levels)}."
            raise NpucovError(self.name, f"has no kernels at {level}, which is not costed", remedy)
        return level or self.level

    def _level_census(self, level: str) -> LevelCensus:
        if level in self._manifest.levels:
            return census_at(self._manifest, level)
        ops, wrapped = self._levels.analysed(level).census
        return census_at(self._manifest, level, ops | wrapped)

    def _cache_key(self) -> str | None:
        """Return the manifest's key. What a hook decides has none, as in `Levels.key`."""
        settings, dumps = self._settings, candidates(self._settings)
        targets = list(self._targets.values())
        if settings.load_dialect(targets).has_hooks or any(each.has_hooks for each in targets):
            return None
        traces = [
            file for trace in settings.traces.values() for file in (trace.path, trace.layer_info)
        ]
        inputs = (
            [self.name, *map(shown, dumps), *settings.files],
            (settings.pipeline, settings.levels, settings.every_level, settings.coverage_level),
            [expectation.level for expectation in settings.expectations],
            (settings.npu_devices, bool(settings.lowered_only), settings.stored_levels),
            (settings.calls, settings.patterns, settings.traces, Checkout(settings.base).roots),
            [(name, target.fingerprint) for name, target in self._targets.items()],
        )
        described = [*settings.dialect_files, *installed_files("npucov.pipelines").values()]
        return self._cache.key(inputs, [*dumps, self._modules_file, *described, *traces])

    @cached_property
    def _parts(self) -> tuple[str, dict[str, LevelPart]]:
        """The manifest's JSON without its levels, and the part for each level."""
        key = self._cache_key()
        if stored := self._cache.load_manifest(key):
            rest, parts = stored
        else:
            notes = [*self._dumps.notes, *self._guarded.notes]
            with collector_paused():
                made, parts = describe(
                    self._levels, self.levels, self._measured, notes, self._parallel
                )
            self._cache.store_manifest(key, rest := to_json(made), parts)
        return rest, parts

    @cached_property
    def _json(self) -> str:
        levels: Any = {name: Raw(part.level) for name, part in self._parts[1].items()}
        return to_json(replace(with_figures(self._manifest), levels=levels))

    @cached_property
    def _manifest(self) -> Manifest:
        rest, parts = self._parts
        with collector_paused():
            manifest = from_json(rest, Manifest)
            manifest.levels = {name: part.data for name, part in parts.items()}
        # The team's files are small and change by themselves, so no cache holds their figures.
        settings = self._settings
        manifest.reported = with_own_figures(manifest.reported, settings.figures, settings.base)
        return manifest


def manifest_of(model: Model) -> Manifest:
    """Return a model's manifest as typed records, from the cache if it is there."""
    return model._manifest


def settings_of(model: Model) -> Settings:
    return model._settings


def dumps_of(model: Model) -> Dumps:
    return model._dumps


def layer_level(model: Model) -> str:
    """Return the level at which a model's layers are shown by default."""
    return model._guarded.layers


def manifest_json(model: Model) -> str:
    return model._json
