"""The settings that a model's baselines decide."""

from dataclasses import replace
from pathlib import Path

from pytest_npucov.guard.baselines.records import CoverageBaseline, Key
from pytest_npucov.guard.baselines.store import Stored
from pytest_npucov.project.settings import Settings


def as_stored(settings: Settings, folder: Path) -> Settings:
    """Return the settings with what the model's baselines in `folder` have settled.

    Once coverage has meant what the compiler lowered, it goes on meaning that. Otherwise a compiler
    that lowers nothing would be judged by what the target could take, and look better.
    """
    keys = [Key("census"), *(Key("coverage", target) for target in settings.target_names)]
    stored = Stored.read(folder, "", keys).documents
    bases = [each.basis for each in stored.values() if isinstance(each, CoverageBaseline)]
    lowered_only = "lowered" in bases if settings.lowered_only is None else settings.lowered_only
    return replace(settings, lowered_only=lowered_only, stored_levels=tuple(stored.levels))
