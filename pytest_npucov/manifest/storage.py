"""Baselines and manifests as text: written to be reviewed, and checked when they are read."""

import json
from typing import Any, cast

from pytest_npucov.guard.baselines import TYPES, Key
from pytest_npucov.layers.paths import unfold_path
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import FORMAT
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.records import misfit, parse_json

_LINE_WIDTH = 160


class NewerFormat(NpucovError):
    """A file that a later release wrote, which an update must not overwrite."""


def baseline_text(document: object) -> str:
    """Sorted JSON with a line for each fact, so that a pull request shows what changed."""
    return _pretty(document, 0, 0) + "\n"


def _pretty(value: object, indent: int, used: int) -> str:
    flat = json.dumps(value, sort_keys=True)
    if not value or not isinstance(value, dict | list):
        return flat
    # The outer tables always open up, so that one count that changes is one line that changes.
    is_record = isinstance(value, list) or "count" in value or indent >= 6
    if is_record and indent + used + len(flat) <= _LINE_WIDTH:
        return flat
    pad = " " * (indent + 2)
    if isinstance(value, list):
        return (
            "[\n"
            + ",\n".join(pad + _pretty(item, indent + 2, 0) for item in value)
            + f"\n{pad[2:]}]"
        )
    keys = [(f"{json.dumps(key)}: ", value[key]) for key in sorted(value)]
    lines = [pad + key + _pretty(item, indent + 2, len(key)) for key, item in keys]
    return "{\n" + ",\n".join(lines) + f"\n{pad[2:]}}}"


def parse_baseline(text: str, key: Key, file: str, remedy: str) -> Any:
    document = _parse(parse_json(text, file, remedy), TYPES[key.check], file, remedy)
    folded = list(document.get("simulated_cycles_by_layer", ()))
    if key.check == "layers":
        groups = [group for level in document["levels"].values() for group in level]
        folded = [path for group in groups for path in group["layers"]]
    try:
        for path in folded:
            unfold_path(path)
    except (ValueError, NpucovError):
        raise NpucovError(
            file, f"has the layers {path!r}, which cannot be unfolded", remedy
        ) from None
    return document


def parse_manifest(text: str, file: str) -> Manifest:
    """A manifest, or a JSON report that holds just one."""
    remedy = "Give a file that `npucov analyze --format json` wrote."
    data = parse_json(text, file, remedy)
    if isinstance(data, dict) and isinstance(models := data.get("models"), dict):
        if len(models) != 1:
            raise NpucovError(file, f"is a report on {len(models)} models, not on one", remedy)
        (data,) = models.values()
    manifest = cast(Manifest, _parse(data, Manifest, file, remedy))
    if not _hangs_together(manifest):
        raise NpucovError(file, "has parts that do not fit each other", remedy)
    return manifest


def _parse(data: Any, kind: type, file: str, remedy: str) -> Any:
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        cause = f"has format {version}, and this npucov reads up to {FORMAT}"
        raise NewerFormat(file, cause, "Upgrade pytest-npucov.")
    if where := misfit(data, kind):
        raise NpucovError(file, f"is not as npucov writes it: {where.lstrip('. ')}", remedy)
    return data


def _hangs_together(manifest: Manifest) -> bool:
    levels = manifest["levels"]
    return (
        bool(levels and manifest["targets"])
        and all(
            0 <= part["work"] < len(level["works"])
            for level in levels.values()
            for row in level["kernels"]
            for part in (row, *row.get("parts", ()))
        )
        and all(
            target["level"] in levels
            and len(target["kernel_cycles"]) == len(levels[target["level"]]["kernels"])
            and all(
                len(level["fallback_reasons"].get(name, ())) == len(level["kernels"])
                for level in levels.values()
            )
            for name, target in manifest["targets"].items()
        )
    )
