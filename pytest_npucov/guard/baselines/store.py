"""A project's baseline files."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct, field, to_builtins

from pytest_npucov.graph.paths import unfold_path
from pytest_npucov.guard.baselines.format_1 import files as format_1
from pytest_npucov.guard.baselines.format_1.migration import migrated
from pytest_npucov.guard.baselines.records import (
    CHECKS,
    TARGET_CHECKS,
    TYPES,
    Baseline,
    Baselines,
    FiguresBaseline,
    KernelsBaseline,
    Key,
)
from pytest_npucov.manifest.storage import versioned_record
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import read_text, shown
from pytest_npucov.support.records import parse_json

SNAPSHOTS = "snapshots"
"""The folder, among a model's baselines, of what its own tests store."""


class Stored(Struct):
    """What a model's folder of baselines holds."""

    folder: Path
    documents: Baselines = field(default_factory=Baselines)
    damaged: dict[Key, NpucovError] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, remedy: str, keys: Iterable[Key] | None = None) -> "Stored":
        """The baselines with these keys, or all that are there."""
        stored, files = cls(folder), {}
        for key in stored_keys(folder) if keys is None else keys:
            path = stored.path(key)
            try:
                if path.exists():
                    files[key] = parse_baseline(read_text(path), key, shown(path), remedy)
            except NpucovError as error:
                stored.damaged[key] = error
        stored.documents = migrated(files)
        return stored

    def path(self, key: Key) -> Path:
        return self.folder / f"{key}.json"

    def predates(self, key: Key) -> bool:
        """Whether the baselines were stored by a release that did not have this check."""
        absent = key not in self.documents and key not in self.damaged
        return absent and any(key.check not in other.checks for other in self.documents.values())


def stored_keys(folder: Path) -> list[Key]:
    return [key for path in sorted(folder.glob("*.json")) if (key := key_of(path.name))]


def key_of(file_name: str) -> Key | None:
    """Return which baseline a file of this name holds, or None if it is no baseline."""
    key = Key.parse(file_name.removesuffix(".json"))
    is_known = key.check in CHECKS and bool(key.target) == (key.check in TARGET_CHECKS)
    return key if is_known and file_name.endswith(".json") else None


_LINE_WIDTH = 240
_flat = json.JSONEncoder(sort_keys=True).encode


def baseline_text(document: object) -> str:
    """Sorted JSON with a line for each fact, so that a pull request shows what changed."""
    if isinstance(document, KernelsBaseline):
        return _graphs_text(document)
    return _pretty(to_builtins(document), 0, 0) + "\n"


def _pretty(value: object, indent: int, used: int) -> str:
    if not value or not isinstance(value, dict | list):
        return _flat(value)
    # The outer tables always open up, so that one count that changes is one line that changes.
    is_inner = isinstance(value, list) or indent >= 6
    is_count = isinstance(value, dict) and isinstance(value.get("count"), int)
    flat = _flat(value) if is_count or is_inner else ""
    if is_count or (is_inner and indent + used + len(flat) <= _LINE_WIDTH):
        return flat
    pad = " " * (indent + 2)
    if isinstance(value, list):
        return (
            "[\n"
            + ",\n".join(pad + _pretty(item, indent + 2, 0) for item in value)
            + f"\n{pad[2:]}]"
        )
    keys = [(f"{_flat(key)}: ", value[key]) for key in sorted(value)]
    lines = [pad + key + _pretty(item, indent + 2, len(key)) for key, item in keys]
    return "{\n" + ",\n".join(lines) + f"\n{pad[2:]}}}"


def parse_baseline(text: str, key: Key, file: str, remedy: str) -> Baseline:
    """Return one file's record. Those of format 1 must go through `migrated` together."""
    data = parse_json(text, file, remedy)
    kind = TYPES[key.check]
    if isinstance(data, dict) and data.get("format") == 1:
        kind = format_1.TYPES.get(key.check, kind)
    document = versioned_record(data, kind, file, remedy)
    try:
        for path in format_1.folded_paths(document):
            unfold_path(path)
        if isinstance(document, FiguresBaseline):
            for figures in (document.figures, *document.entries.values()):
                figures.by_layer()
    except (ValueError, NpucovError) as error:
        cause = f"has layers that cannot be unfolded: {str(error).splitlines()[0]}"
        raise NpucovError(file, cause, remedy) from None
    if isinstance(document, KernelsBaseline):
        document.came_from(file, remedy)
    return document


def _graphs_text(baseline: KernelsBaseline) -> str:
    """Return the stored graphs with a line for each work and each row."""
    data = to_builtins(baseline)
    works, parts = data.pop("works"), data.pop("rows")
    lines = [f" {_flat(key)}: {_flat(data[key])}," for key in sorted(data)]
    texts = []
    for part in parts:
        sections = {name: _table(rows, "   ") for name, rows in part["sections"].items()}
        body = _table(sections, "  ", str)
        texts.append(f'{{"levels": {_flat(part["levels"])}, "sections": {body}}}')
    lines.append(f' "rows": [{", ".join(texts)}],')
    lines.append(f' "works": {_table(works, "  ")}')
    return "{\n" + "\n".join(lines) + "\n}\n"


def _table(items: dict[str, Any], pad: str, spell: Callable[[Any], str] = _flat) -> str:
    lines = ",\n".join(f"{pad}{_flat(key)}: {spell(items[key])}" for key in sorted(items))
    return f"{{\n{lines}\n{pad[1:]}}}" if items else "{}"
