"""Applies `entry`, `input_shapes` and `sizes` to a model. A list of sizes makes several models."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from pytest_npucov.project.settings import Settings
from pytest_npucov.project.sizes.shapes import names_in, plain_shapes, read_sizings
from pytest_npucov.support.tables import Table


def sized(settings: Settings, table: Table, may_be_open: bool = False) -> list[Settings]:
    """Return the model, or one named `MODEL-SIZE-VALUE` for each value of a sweep.

    With `may_be_open`, a plain shape may leave a size dynamic as `?`.
    """
    settings, sizings = _with_entries(settings, table), read_sizings(table)
    if not sizings:
        return [replace(settings, input_shapes=plain_shapes(table, may_be_open))]
    return [
        replace(
            settings,
            name=settings.name + sizing.suffix,
            sweep=settings.name if sizing.swept else "",
            sizing=sizing,
        )
        for sizing in sizings
    ]


def resized(settings: Settings, shapes: Sequence[str], values: Mapping[str, int]) -> Settings:
    """Return a model with the shapes and the sizes of a command line in place of its own."""
    own = settings.sizing
    if not (shapes or values):
        return settings
    keys: dict[str, object] = {"input_shapes": list(shapes)}
    if own and not shapes:
        each = {entry: list(texts) for entry, texts in own.shapes.items()}
        keys["input_shapes"] = each.get("", each)
    kept = {
        name: n
        for name, n in (own.values if own else {}).items()
        if not shapes or name in names_in(shapes)
    }
    if sizes := {**kept, **values}:
        keys["sizes"] = sizes
    table = Table(keys, "--input-shape" if shapes else "--size")
    sizing = next(iter(read_sizings(table)), None)
    if sizing and own and not shapes and sizing.values == own.values:
        return settings
    plain = () if sizing else plain_shapes(table, False)
    return replace(
        settings, name=settings.sweep or settings.name, sizing=sizing, input_shapes=plain
    )


def without_sizes(names: Collection[str], table: Table) -> list[str]:
    """Return the names of a glob's stored models without what a sweep added to them."""
    sizes = "|".join(map(re.escape, table.table("sizes")))
    return [re.sub(rf"(-({sizes})-\d+)+$", "", name) if sizes else name for name in names]


def _with_entries(settings: Settings, table: Table) -> Settings:
    if not isinstance(table.data.get("entry"), dict):
        return replace(settings, entry=_function(table, "entry") or None)
    entries = table.table("entry").allow("prefill", "decode")
    prefill, decode = _function(entries, "prefill"), _function(entries, "decode")
    if not (prefill or decode):
        remedy = 'Write entry = { prefill = "...", decode = "..." }, or give one of the two.'
        raise table.error("entry", "names no function", remedy)
    return replace(settings, prefill=prefill, decode=decode)


def _function(table: Table, key: str) -> str:
    return (table.text(key) or "").removeprefix("@")
