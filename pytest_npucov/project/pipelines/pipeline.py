"""One compiler's levels, and the names and the content by which its dumps are told apart."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_npucov.mlir.logged import Moment
from pytest_npucov.mlir.reading.source import read_start

_DUMP = re.compile(r"(?P<stem>[^.].*?)\.mlir(?:bc)?(?:\.(?:gz|xz))?", re.IGNORECASE)
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"(?!\s*\()|//.*')

Clues = tuple[tuple[str, tuple[str, ...]], ...]
"""Levels, each with the texts that point to it. The first that fits decides."""


@dataclass(frozen=True)
class Pipeline:
    name: str
    levels: tuple[str, ...]
    names: Clues = ()
    """Globs of a dump's name without its extension, in which `#` is a number."""
    marks: Clues = ()
    """Text that a dump holds outside comments and, unless it is in quotes, outside strings."""
    skipped: tuple[str, ...] = ()
    """Stages that the clues may name, and whose dumps are not read."""
    guarded: tuple[str, ...] = ()
    """The levels that are guarded by default, besides the last of `decisive`."""
    decisive: tuple[str, ...] = ()
    """The levels that tell what the compiler decided. Coverage is taken at the last of them."""
    sources: tuple[str, ...] = ()
    """The levels that are the model as it was exported."""
    written: tuple[str, ...] = ()
    """The levels whose executables are compared as written. They are not walked for kernels."""
    layers: str | None = None
    """Layers are shown at the level closest to this one."""
    how_to_dump: str = "Make the compiler write them, or mend the path."
    traces: tuple[tuple[str, str], ...] = ()
    """The name and glob of each trace that the compiler writes beside its dumps."""
    passes: tuple[tuple[str, Moment], ...] = ()
    """Where each level is in a log of passes."""
    otherwise: str | None = None
    """The level of a dump that has no mark."""
    leftovers: tuple[str, ...] = ()
    """Text that looks like a mark, but that later levels keep."""
    read_until: tuple[str, ...] = ()
    """Text by which a dump has shown its marks, so that the rest need not be read."""

    @classmethod
    def of(cls, name: str, levels: Sequence[str]) -> "Pipeline":
        """Return a pipeline whose levels are all guarded, and whose first is the source."""
        every = tuple(levels)
        return cls(name, every, guarded=every, decisive=every, sources=every[:1])

    def including(self, written: Sequence[str]) -> "Pipeline":
        """Return the pipeline with the user's own levels too, each after the one written before.

        One that is written first goes before the next known one, or else last.
        """
        levels = list(self.levels)
        own = [name for name in written if name not in levels]
        for at, name in enumerate(written):
            if name not in own:
                continue
            known = [levels.index(other) for other in written[at:] if other in levels]
            place = levels.index(written[at - 1]) + 1 if at else next(iter(known), len(levels))
            levels.insert(place, name)
        added = {"guarded": (*self.guarded, *own), "decisive": (*self.decisive, *own)}
        return replace(self, levels=tuple(levels), **added)  # type: ignore[arg-type]

    def in_order(self, levels: Sequence[str]) -> list[str]:
        return [name for name in self.levels if name in levels]

    def level_by_name(self, file: Path) -> str | None:
        found = _DUMP.fullmatch(file.name)
        stem = found["stem"].lower() if found else ""
        return next((level for level, globs in self.names if _is_named(stem, globs)), None)

    def level_by_content(self, file: Path) -> str | None:
        def is_enough(text: str) -> bool:
            is_shown = any(word in text for word in self.read_until)
            return is_shown or bool(self.read_until and self._marked(text) in self.sources)

        return (self.marks and self._marked(read_start(file, is_enough))) or self.otherwise

    def _marked(self, text: str) -> str | None:
        fitting = (level for level, marks in self.marks if any(self._holds(text, m) for m in marks))
        return next(fitting, None)

    def _holds(self, text: str, mark: str) -> bool:
        if '"' in mark:
            return mark in text
        at = -1
        while (at := text.find(mark, at + 1)) >= 0:
            start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
            end = len(text) if end < 0 else end
            code = _STRING_OR_COMMENT.sub("", text[start:end])
            for leftover in self.leftovers:
                code = code.replace(leftover, "")
            if re.search(rf"(?<![\w.%]){re.escape(mark)}", code):
                return True
            at = end
        return False


def is_dump(file: Path) -> bool:
    return _DUMP.fullmatch(file.name) is not None and not file.is_dir()


def _is_named(stem: str, globs: Sequence[str]) -> bool:
    numbered = re.sub(r"\d+", "#", stem)
    for glob in map(str.lower, globs):
        name = numbered if "#" in glob else stem
        # Compiling a glob is slow, and most are ruled out by their first word.
        first_word = re.split(r"[*?[]", glob.lstrip("*"))[0]
        if first_word in name and fnmatch.fnmatchcase(name, glob):
            return True
    return False
