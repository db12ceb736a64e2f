"""Gives findings the compiler's names for their dispatches, and a few lines of the new dump.

CI throws its dumps away, so the report is all that its reader has. None of this is ever stored.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_npucov.guard.findings import Finding
from pytest_npucov.manifest.schema import KernelData, LevelData, Manifest
from pytest_npucov.mlir.excerpts import excerpt, read_lines
from pytest_npucov.report.text import shorten
from pytest_npucov.support.errors import NpucovError

_MOST_LINES, _LINE_WIDTH = 6, 240
_BODY = range(_MOST_LINES + 1)
"""How far from its first line an op's body is read."""
_MOST_FINDINGS = 50
"""No report shows more, and each costs a search of the kernels."""


def add_evidence(found: Sequence[Finding], manifest: Manifest, files: Mapping[str, Path]) -> None:
    """`files` are the dumps that `manifest` was made from, by level. Each is read at most once."""
    wanted: dict[str, list[tuple[Finding, list[int]]]] = {}
    for finding in found[:_MOST_FINDINGS]:
        finding.dispatch_names = _dispatch_names(finding, manifest)
        level = manifest.written_levels.get(finding.level) or manifest.levels.get(finding.level)
        is_in_a_dump = level is not None and finding.file == level.file
        if is_in_a_dump and (lines := _lines_to_quote(finding, manifest)):
            wanted.setdefault(finding.level, []).append((finding, lines))
    for name, quoting in wanted.items():
        numbers = {line + more for _, lines in quoting for line in lines for more in _BODY}
        with suppress(NpucovError):  # the verdict stands although the dump has gone since
            text = read_lines(files[name], numbers)
            for finding, lines in quoting:
                quoted = excerpt(text, lines, with_bodies=len(lines) == 1)
                finding.ir = [shorten(line, _LINE_WIDTH) for line in quoted[:_MOST_LINES]]


def _kernels_of(finding: Finding, level: LevelData) -> list[KernelData]:
    lines = finding.kernel_lines
    return [kernel for kernel in level.kernels if kernel.line in lines.get(kernel.layer, ())]


def _lines_to_quote(finding: Finding, manifest: Manifest) -> list[int]:
    """Return the ops of the finding's kernels in its first layer. Other layers tend to be alike."""
    level = manifest.levels.get(finding.level)
    if level is None or not finding.kernel_lines:
        return [finding.line] if finding.line else []
    layer, starts = next(iter(finding.kernel_lines.items()))
    by_line = {kernel.line: kernel for kernel in level.kernels if kernel.layer == layer}
    lines = []
    for start in starts:
        lines += [part.line for part in by_line[start].parts] or [start]
    return list(dict.fromkeys(lines))[:_MOST_LINES]


def _dispatch_names(finding: Finding, manifest: Manifest) -> list[str]:
    """Return the exports that run the finding's kernels. Earlier levels borrow a later one's."""
    if written := manifest.written_levels.get(finding.level):
        return _distinct(export.name for export in written.exports if export.line == finding.line)
    level = manifest.levels.get(finding.level)
    later = [each for each in manifest.levels.values() if _has_names(each)]
    if level is None or not later:
        return []
    named = level if _has_names(level) else later[-1]
    own = _kernels_of(finding, level)
    if named is level:
        chosen = own
    else:
        alike = {(kernel.layer, level.works[kernel.work].name) for kernel in own}
        nearby = [kernel for kernel in named.kernels if kernel.layer in finding.kernel_lines]
        chosen = [k for k in nearby if (k.layer, named.works[k.work].name) in alike] or nearby
    identities = set(map(id, chosen))
    first = next(iter(finding.kernel_lines), None)
    ranked = sorted(named.all_dispatches, key=lambda each: (each.load_time, each.layer != first))
    return _distinct(
        dispatch.export
        for dispatch in ranked
        if any(id(named.kernels[at]) in identities for at in dispatch.kernels)
    )


def _has_names(level: LevelData) -> bool:
    return any(dispatch.export for dispatch in level.all_dispatches)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))
