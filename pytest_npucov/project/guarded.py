"""One configured model with its baselines: what the checks, and `npucov accept`, ask of it."""

import shlex
from collections.abc import Mapping
from functools import cached_property

from pytest_npucov.guard.baselines.comparable import comparable, is_format_1
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import (
    Baselines,
    DamagedGraph,
    Key,
    keys_for,
)
from pytest_npucov.guard.baselines.store import Stored
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.findings import Diagnosis
from pytest_npucov.guard.idle_rules import IdleRules
from pytest_npucov.guard.limits import broken_expectations, broken_limits
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.storage import NewerFormat
from pytest_npucov.manifest.versions import FIRST_ANALYSIS
from pytest_npucov.mlir.logged import moment_of
from pytest_npucov.project.config import Config
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import folded, shown

_OF_THE_GRAPHS = (Key("kernels"), Key("layers"))


class Guard:
    def __init__(self, config: Config, name: str, manifest: Manifest, flags: str = "") -> None:
        """`flags` are those that the command which accepts a change must repeat."""
        self._config = config
        self.settings = config.models[name]
        self.manifest = manifest
        self.update_command = (
            f"pytest --npucov --npucov-update --npucov-model {shlex.quote(name)}{flags}"
        )
        remedy = f"Restore it from version control, or write it again: {self.update_command}"
        self.stored = Stored.read(config.baselines / name, remedy, keys_of(self.settings))
        self._refuse_losses()
        idle = IdleRules(rule for rule in self.settings.policy.ignored if not rule.is_global)
        idle.meet(self.stored.documents)
        idle.meet_model(manifest)
        idle.refuse()

    @cached_property
    def obtained(self) -> Baselines:
        """The baselines that an update would store."""
        return baselines_of(self.manifest, self.settings.policy)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        stored, policy = self.stored, self.settings.policy
        try:
            return diagnose(stored.documents, self.obtained, policy, self.manifest)
        except DamagedGraph as error:  # its own check tells of it, and an update repairs it
            del stored.documents[Key("kernels")]
            stored.damaged[Key("kernels")] = error
            return diagnose(stored.documents, self.obtained, policy, self.manifest)

    @property
    def notes(self) -> list[str]:
        """Return what the summary must say of baselines that hold less than today's."""
        documents = self.stored.documents
        if not is_format_1(documents.values()):
            return []
        lacking = "no edges or attributes"
        if any(baseline.analysis == FIRST_ANALYSIS for baseline in documents.values()):
            levels = ", ".join(documents.levels)
            lacking = f"no edges, fusion, devices, memory or traits, and only {levels}"
        return [
            f"The baselines are from an earlier npucov, so they guard {lacking}. "
            "An update gives the full check: pytest --npucov --npucov-update"
        ]

    def why_skipped(self, key: Key) -> str | None:
        """Return why a check cannot run until the next update, or None if it can."""
        if self.stored.predates(key):
            return (
                f"The baselines predate the {key.check} check, so it did not run. "
                f"Add it with: {self.update_command}"
            )
        stored = self.stored.documents.get(key)
        if stored and stored.format == 1:
            compared, _ = comparable(self.stored.documents, self.obtained, self.manifest)
            if key not in compared:
                return (
                    f"The {key.check} check did not run, since npucov now works it out otherwise."
                )
        return None

    def refuse_update(self, census: Mapping[str, Mapping[str, int]]) -> None:
        """Raise unless the baselines may be stored. Every way of storing them asks here first."""
        refuse_broken_limits(self.settings, self.manifest, census)
        self._refuse_without_costs()
        self._refuse_overwriting()

    def _refuse_without_costs(self) -> None:
        """Baselines of nothing but unknowns would pass whatever became of the model."""
        manifest = self.manifest
        if manifest.measured or manifest.estimates or manifest.written_levels:
            return
        for level in manifest.levels.values():
            if level.has_known_work or any(own.resident_bytes for own in level.layers.values()):
                return
        cause = "is not stored, since no kernel or weight of it has a known cost"
        for level in manifest.levels.values():
            if level.uncosted:
                first = level.uncosted[0]
                raise NpucovError(
                    self.settings.name,
                    f"{cause}: {first.op} at {level.file}:{first.line} ({first.reason})",
                    "Give a dynamic model its sizes or input_shapes, and describe the ops that "
                    "have no rule: npucov describe DUMP",
                )
        remedy = "Its dumps compute nothing. Check the build, `path` and `entry`."
        raise NpucovError(self.settings.name, cause, remedy)

    def _refuse_overwriting(self) -> None:
        """Raise if an update would change a file that another config uses for something else."""
        name, stored = self.settings.name, self.stored.documents
        changed = [key for key in stored if stored[key] != self.obtained.get(key)]
        for other in self._config.neighbours if changed else ():
            if other.baselines.resolve() != self._config.baselines.resolve():
                continue
            for rival in other.models.values():
                if folded(rival.name) != folded(name):
                    continue
                for key in set(changed).intersection(keys_of(rival)):
                    if _made_from(rival, key) != _made_from(self.settings, key):
                        raise NpucovError(
                            shown(self.stored.folder),
                            f"is left as it was, since {shown(other.file)} keeps the baselines "
                            f"of another {rival.name} there",
                            f"Give each config a folder of its own, as with baselines = "
                            f'"baselines-{self._config.file.stem}" in {shown(self._config.file)}.',
                        )

    def _refuse_losses(self) -> None:
        """Raise if an update would drop what nobody asked to drop."""
        for error in self.stored.damaged.values():
            if isinstance(error, NewerFormat):
                raise error
        settings, manifest = self.settings, self.manifest
        guarded = manifest.guarded_levels
        lost = [level for level in self.stored.documents.levels if level not in guarded]
        if lost and settings.levels is None:
            kept = ", ".join(f'"{level}"' for level in guarded)
            raise NpucovError(
                shown(settings.path) if settings.path else settings.place,
                f"has no dump of the level {' or '.join(lost)}, which the baseline holds",
                f"Make that dump again. To stop guarding it, set levels = [{kept}] and update.",
            )

    def has_drifted(self, key: Key) -> bool:
        """The graphs and their figures are two views of one thing, so both checks guard both."""
        keys = _OF_THE_GRAPHS if key in _OF_THE_GRAPHS else (key,)
        failed = (figure for figure in self.diagnosis.figures if figure.status == "failed")
        return any(Key(figure.check, figure.target) in keys for figure in failed)


def refuse_broken_limits(
    settings: Settings, manifest: Manifest, census: Mapping[str, Mapping[str, int]]
) -> None:
    """A model that breaks its floor, a budget or an expected count keeps its baselines."""
    broken = [
        line
        for target in settings.target_names
        for line in broken_limits(manifest, target, settings.policy, settings.evidence)
    ]
    broken += broken_expectations(census, settings.expectations)
    if broken:
        cause = f"its baselines are left as they were: {broken[0]}"
        raise NpucovError(settings.name, cause, "Mend that, or change the limit in the config.")


def _made_from(settings: Settings, key: Key) -> object:
    """Return what decides a baseline's content. Configs that agree on it may share the file."""
    moments = list(map(moment_of, settings.files.values()))
    dumps = settings.places, moments, settings.command, settings.pipeline, settings.levels
    calls = settings.entries, settings.input_shapes, settings.sizing and settings.sizing.values
    reading = settings.dialects, settings.patterns, settings.policy.bookkeeping
    if not key.target:
        return dumps, calls, reading, settings.traces if key.check == "measured" else None
    target = settings.targets[settings.target_names.index(key.target)]
    return dumps, calls, reading, target, settings.coverage_level, settings.npu_devices


def keys_of(settings: Settings) -> list[Key]:
    return keys_for(settings.target_names, bool(settings.traces))
