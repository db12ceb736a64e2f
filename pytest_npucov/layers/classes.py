"""The class of each module, from what `print(model)` writes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import read_text, shown

Classes: TypeAlias = Mapping[str, str]
"""Class names by module path; "" is the root."""

_ROOT = re.compile(r"\s*(\w+)\(\s*$")
_CHILD = re.compile(r"(\s+)\((?:(\d{1,5})-(\d{1,5})|([^()\s]+))\): (?:\d+ x )?(\w+)")
_MOST_MODULES = 1_000_000


def read_classes(path: Path) -> dict[str, str]:
    """The largest printed model in a text file, which may be a README with other text."""
    trees: list[dict[str, str]] = []
    open_modules: list[tuple[int, list[str]]] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if root := _ROOT.match(line):
            trees.append({"": root[1]})
            open_modules = [(root.start(1), [""])]
        elif open_modules and (child := _CHILD.match(line)):
            indent, first, last, name, class_name = child.groups()
            while len(open_modules) > 1 and open_modules[-1][0] >= len(indent):
                open_modules.pop()
            names = [name] if name else [str(n) for n in range(int(first), int(last) + 1)]
            parents = open_modules[-1][1]
            if len(trees[-1]) + len(parents) * len(names) > _MOST_MODULES:
                cause = f"describes more than {_MOST_MODULES:,} modules"
                raise NpucovError(f"{shown(path)}:{number}", cause, "Check this range.")
            paths = [f"{parent}.{n}" if parent else n for parent in parents for n in names]
            open_modules.append((len(indent), paths))
            if class_name != "None":
                trees[-1].update(dict.fromkeys(paths, class_name))
    largest = max(trees, key=len, default={})
    if len(largest) < 2:
        raise NpucovError(
            shown(path),
            "holds no printed model",
            "Save what print(model) writes, with lines such as `  (fc1): Linear(...)`.",
        )
    return largest
