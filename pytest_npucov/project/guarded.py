"""One configured model with its baselines: what the checks, and `npucov accept`, ask of it."""

import shlex
from functools import cached_property

from pytest_npucov.guard.baselines import Baselines, Key, baselines_of, keys_for
from pytest_npucov.guard.diagnosis import diagnose
from pytest_npucov.guard.findings import Diagnosis
from pytest_npucov.guard.limits import IdleRules, broken_expectations, broken_limits
from pytest_npucov.guard.store import Stored
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.storage import NewerFormat
from pytest_npucov.project.census import Census
from pytest_npucov.project.config import Config
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown


class Guard:
    def __init__(self, config: Config, name: str, manifest: Manifest, flags: str = "") -> None:
        """`flags` are those that the command which accepts a change must repeat."""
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
        idle.meet(self.obtained)
        idle.refuse()

    @cached_property
    def obtained(self) -> Baselines:
        """The baselines that an update would store."""
        return baselines_of(self.manifest, self.settings.policy)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.stored.documents, self.obtained, self.settings.policy, self.manifest)

    def refuse_update_over_limits(self, census: Census) -> None:
        """A model that breaks its floor, a budget or an expected count keeps its baselines."""
        settings = self.settings
        broken = [
            line
            for target in settings.target_names
            for line in broken_limits(self.manifest, target, settings.policy)
        ]
        broken += broken_expectations(census, settings.expectations)
        if broken:
            cause = f"its baselines are left as they were: {broken[0]}"
            raise NpucovError(settings.name, cause, "Mend that, or change the limit in the config.")

    def _refuse_losses(self) -> None:
        """Raise if an update would drop what nobody asked to drop."""
        for error in self.stored.damaged.values():
            if isinstance(error, NewerFormat):
                raise error
        settings, manifest = self.settings, self.manifest
        lost = [level for level in self.stored.documents.levels if level not in manifest.levels]
        if lost and settings.levels is None:
            kept = ", ".join(f'"{level}"' for level in manifest.levels)
            raise NpucovError(
                shown(settings.path) if settings.path else settings.place,
                f"has no dump of the level {' or '.join(lost)}, which the baseline holds",
                f"Make that dump again. To stop guarding it, set levels = [{kept}] and update.",
            )

    def has_drifted(self, key: Key) -> bool:
        return any(
            figure.status == "failed" and Key(figure.check, figure.target) == key
            for figure in self.diagnosis.figures
        )


def keys_of(settings: Settings) -> list[Key]:
    return keys_for(settings.target_names, bool(settings.traces))
