"""Choosing the kernels of a module, and of everything below it."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from pytest_npucov.support.errors import NpucovError, suggest


def layers_within(pattern: str, layers: Iterable[str]) -> set[str]:
    """Those of `layers` that are, or are below, a module whose path matches `pattern`."""
    lineage = {layer: _lineage(layer) for layer in set(layers)}
    modules = {path for paths in lineage.values() for path in paths}
    matched = {path for path in modules if path == pattern or fnmatchcase(path, pattern)}
    if not matched:
        cause = "matches no module that has kernels"
        raise NpucovError(f"within({pattern!r})", cause, _near(pattern, modules - {""}))
    return {layer for layer, paths in lineage.items() if not matched.isdisjoint(paths)}


def _lineage(layer: str) -> list[str]:
    names = layer.split(".")
    return [".".join(names[:depth]) for depth in range(len(names) + 1)]


def _near(pattern: str, modules: set[str]) -> str:
    # People leave out the wrappers that an export puts in front, so compare the ends too.
    tail = pattern.removeprefix("*.")
    if any(fnmatchcase(path, f"*.{tail}") for path in modules):
        return f"Did you mean '*.{tail}'?"
    depth = tail.count(".") + 1
    ends = {
        "*." + ".".join(path.split(".")[-depth:]) for path in modules if path.count(".") >= depth
    }
    return suggest(pattern, modules | ends if pattern.startswith("*") else modules)
