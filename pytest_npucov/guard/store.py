"""A project's baseline files."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_npucov.guard.baselines import CHECKS, TARGET_CHECKS, Key, keys_for
from pytest_npucov.manifest.levels import in_order
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.storage import NewerFormat, parse_baseline
from pytest_npucov.project.config import Config
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import read_text, shown

SNAPSHOTS = "snapshots"
"""The folder, among a model's baselines, of what its own tests store."""


@dataclass
class Stored:
    """What a model's folder of baselines holds."""

    folder: Path
    documents: dict[Key, Any] = field(default_factory=dict)
    damaged: dict[Key, NpucovError] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, remedy: str, keys: Iterable[Key] | None = None) -> "Stored":
        """The baselines with these keys, or all that are there."""
        stored = cls(folder)
        for key in stored_keys(folder) if keys is None else keys:
            path = stored.path(key)
            try:
                if path.exists():
                    stored.documents[key] = parse_baseline(
                        read_text(path), key, shown(path), remedy
                    )
            except NpucovError as error:
                stored.damaged[key] = error
        return stored

    def path(self, key: Key) -> Path:
        return self.folder / f"{key}.json"

    def predates(self, key: Key) -> bool:
        """Whether the baselines were stored by a release that did not have this check."""
        absent = key not in self.documents and key not in self.damaged
        return absent and any(key.check not in other["checks"] for other in self.documents.values())

    def refuse_losses(self, settings: Settings, manifest: Manifest) -> None:
        """Raise if an update would drop what nobody asked to drop."""
        for error in self.damaged.values():
            if isinstance(error, NewerFormat):
                raise error
        held = {
            level for document in self.documents.values() for level in document.get("levels", ())
        }
        lost = in_order(held - manifest["levels"].keys())
        if lost and settings.levels is None:
            kept = ", ".join(f'"{level}"' for level in manifest["levels"])
            raise NpucovError(
                shown(settings.path) if settings.path else settings.place,
                f"has no dump of the level {' or '.join(lost)}, which the baseline holds",
                f"Make that dump again. To stop guarding it, set levels = [{kept}] and update.",
            )


def stored_keys(folder: Path) -> list[Key]:
    keys = (Key.parse(path.stem) for path in sorted(folder.glob("*.json")))
    return [
        key
        for key in keys
        if key.check in CHECKS and bool(key.target) == (key.check in TARGET_CHECKS)
    ]


def keys_of(settings: Settings) -> list[Key]:
    return keys_for(settings.target_names, bool(settings.traces))


def orphans(config: Config) -> list[Path]:
    """Baselines of models, targets and traces that the config no longer has. No other file is."""
    found: list[Path] = []
    vanished = config.vanished()
    for folder in sorted(config.baselines.glob("*/")):
        model = None if folder.name in vanished else config.models.get(folder.name)
        unused = [key for key in stored_keys(folder) if model is None or key not in keys_of(model)]
        found += map(Stored(folder).path, unused)
        if model is None and unused:
            found += sorted(folder.glob(f"{SNAPSHOTS}/*.json"))
    return found
