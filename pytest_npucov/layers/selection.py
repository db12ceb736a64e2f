"""Choosing modules by path or glob."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from pytest_npucov.graph.paths import unfold_path
from pytest_npucov.layers.tree import lineage
from pytest_npucov.support.errors import NpucovError, suggest


def layers_within(pattern: str, layers: Iterable[str]) -> set[str]:
    """Those of `layers` that are, or are below, a module whose path matches `pattern`."""
    lineages = {layer: lineage(layer) for layer in set(layers)}
    modules = {path for paths in lineages.values() for path in paths}
    matched = modules_matching(pattern, modules, f"within({pattern!r})")
    return {layer for layer, paths in lineages.items() if not matched.isdisjoint(paths)}


def modules_of_kernels(pattern: str, layers: Iterable[str], place: str) -> set[str]:
    """Return the modules at or above these layers that a typed pattern means.

    The whole model is `(root)`, as reports call it. A mere `*` does not match it.
    """
    modules = {path for layer in layers for path in lineage(layer)}
    if pattern == "(root)" and pattern not in modules:
        pattern = ""
    return modules_matching(pattern, modules - {""} if pattern else modules, place)


def modules_matching(pattern: str, modules: Collection[str], place: str) -> set[str]:
    """Return the modules that a path or glob matches. Each path of a folded one must match."""
    if pattern in modules:
        return {pattern}
    globs = [pattern]
    with suppress(NpucovError):  # then the braces are part of a name
        globs = unfold_path(pattern)
    matched: set[str] = set()
    for glob in globs:
        found = [path for path in modules if path == glob or fnmatchcase(path, glob)]
        if not found:
            cause = f"{'' if glob == pattern else f'{glob!r} '}matches no module that has kernels"
            raise NpucovError(place, cause, _near(glob, {*modules} - {""}))
        matched.update(found)
    return matched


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
