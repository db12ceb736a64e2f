"""Reads stored manifests, and refuses those that are damaged or from a later release."""

from typing import Any

from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import FORMAT
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.records import Record, as_record, parse_json


class NewerFormat(NpucovError):
    """A file that a later release wrote, which an update must not overwrite."""


def parse_manifest(text: str, file: str) -> Manifest:
    """A manifest, or a JSON report that holds just one."""
    remedy = "Give a file that `npucov analyze --format json` wrote."
    data = parse_json(text, file, remedy)
    if isinstance(data, dict) and isinstance(models := data.get("models"), dict):
        if len(models) != 1:
            raise NpucovError(file, f"is a report on {len(models)} models, not on one", remedy)
        (data,) = models.values()
    manifest = versioned_record(data, Manifest, file, remedy)
    if not _hangs_together(manifest):
        raise NpucovError(file, "has parts that do not fit each other", remedy)
    return manifest


def versioned_record(data: Any, kind: type[Record], file: str, remedy: str) -> Record:
    """Return a stored file's data as a record, unless a later release wrote it."""
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        cause = f"has format {version}, and this npucov reads up to {FORMAT}"
        raise NewerFormat(file, cause, "Upgrade pytest-npucov.")
    return as_record(data, kind, file, remedy)


def _hangs_together(manifest: Manifest) -> bool:
    levels = manifest.levels
    return (
        bool(levels and manifest.targets)
        and all(
            0 <= part.work < len(level.works)
            for level in levels.values()
            for row in level.kernels
            for part in (row, *row.parts)
        )
        and all(
            0 <= at < len(level.kernels)
            for level in levels.values()
            for dispatch in level.all_dispatches
            for at in dispatch.kernels
        )
        and all(
            target.level in levels
            and len(target.kernel_cycles) == len(levels[target.level].kernels)
            and all(
                len(level.fallback_reasons.get(name, ())) == len(level.kernels)
                for level in levels.values()
            )
            for name, target in manifest.targets.items()
        )
    )
