"""Keeps the place where a project is checked out away from baselines and reports."""

import os
import re
from pathlib import Path

_MARKS = (".git", "npucov.toml", "pyproject.toml")
# A path may follow a compiler's flag without a space, as in -I/src/include.
_PATH_STARTS = r"(?:(?<![\w.-])|(?<=-[A-Za-z]))"


def checkout_of(folder: Path) -> Path:
    """Return the top of the repository around a folder, or else of the project, or the folder."""
    for mark in _MARKS:
        for parent in (folder, *folder.parents):
            if os.path.exists(parent / mark):  # noqa: PTH110 - Path's raises in a closed folder
                return parent
    return folder


class Checkout:
    """The absolute spellings of a config's folder and of the checkout around it."""

    def __init__(self, base: Path) -> None:
        ways = {}
        for folder in (Path(os.path.abspath(base)), base.resolve()):  # noqa: PTH100 - keeps links
            for root in (checkout_of(folder), folder):
                if root != root.parent:
                    ways[str(root)] = Path(os.path.relpath(root, folder)).as_posix()
        # The longest comes first, so that a path below `base` is not spelt by way of the top.
        self.roots = sorted(ways, key=lambda root: (-len(root), root))
        self._ways = ways

    def relative(self, text: str) -> str:
        """Return the text with each absolute path into the checkout relative to the config."""
        for root in self.roots:
            if root in text:
                start, way = _PATH_STARTS + re.escape(root), self._ways[root]
                text = re.sub(rf"{start}/", "" if way == "." else f"{way}/", text)
                text = re.sub(rf"{start}(?![\w-]|\.\w)", way, text)
        return text
