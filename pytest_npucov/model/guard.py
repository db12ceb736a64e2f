"""One configured model with its baselines: what the checks, and `npucov accept`, ask of it."""

import shlex
from functools import cached_property
from typing import Any

from pytest_npucov.manifest.baseline import Key, baselines_of
from pytest_npucov.manifest.diagnosis import diagnose
from pytest_npucov.manifest.findings import Diagnosis
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.model.config import Config
from pytest_npucov.model.limits import IdleRules
from pytest_npucov.model.store import Stored, keys_of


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
        self.stored.refuse_losses(self.settings, manifest)
        idle = IdleRules(rule for rule in self.settings.policy.ignored if not rule.is_global)
        idle.meet(self.stored.documents)
        idle.meet(self.obtained)
        idle.refuse()

    @cached_property
    def obtained(self) -> dict[Key, Any]:
        """The baselines that an update would store."""
        return baselines_of(self.manifest, self.settings.policy)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.stored.documents, self.manifest, self.settings.policy)

    def has_drifted(self, key: Key) -> bool:
        return any(
            figure["status"] == "failed" and Key(figure["check"], figure["target"]) == key
            for figure in self.diagnosis["figures"]
        )
