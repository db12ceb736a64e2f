"""Sibling paths written as one, such as `layers.{0..11}.mlp`. Baselines store this form.

A name between dots that is a whole number may be replaced by a set in braces, whose items are
numbers and ranges. A brace that is part of a name is written twice.
"""

import itertools
import math
import re
from collections.abc import Iterable
from functools import lru_cache

from pytest_npucov.support.errors import NpucovError

_NUMBER = r"(?:0|[1-9][0-9]{0,8})"
_ITEM = rf"{_NUMBER}(?:\.\.{_NUMBER})?"
_TOKEN = re.compile(rf"\{{\{{|\}}\}}|\{{{_ITEM}(?:,{_ITEM})*\}}|[^{{}}]+|.", re.DOTALL)
_INDEX = re.compile(_NUMBER)
_MOST_PATHS = 1_000_000

_Indices = tuple[tuple[int, ...], ...]


@lru_cache(maxsize=4096)
def is_index(name: str) -> bool:
    """Whether a name between dots is a position in a list of modules."""
    return name.isdigit() and _INDEX.fullmatch(name) is not None


@lru_cache(maxsize=1 << 14)
def path_order(path: str) -> tuple[tuple[int, str], ...]:
    """A sort key that puts parents first and `layers.2` before `layers.10`."""
    return tuple(map(_name_order, path.split(".")))


@lru_cache(maxsize=4096)
def _name_order(name: str) -> tuple[int, str]:
    return (int(name), "") if is_index(name) else (10**9, name)


def fold_paths(paths: Iterable[str]) -> list[str]:
    """The paths with siblings folded, each named once, whatever order they come in."""
    alike: dict[tuple[str | None, ...], list[_Indices]] = {}
    for path in set(paths):
        outline, indices = _apart(path)
        alike.setdefault(outline, []).append(indices)
    folded = []
    for outline, rows in alike.items():
        for row in _merge(rows):
            sets, firsts = iter(row), iter(row)
            text = ".".join(_spell(next(sets)) if n is None else _escape(n) for n in outline)
            first = ".".join(str(next(firsts)[0]) if n is None else n for n in outline)
            folded.append((path_order(first), text))
    return [text for _, text in sorted(folded)]


@lru_cache(maxsize=1 << 14)
def _apart(path: str) -> tuple[tuple[str | None, ...], _Indices]:
    """Return a path's names with None for each index, and those indices."""
    names = path.split(".")
    outline = tuple([None if is_index(name) else name for name in names])
    return outline, tuple([(int(name),) for name in filter(is_index, names)])


def unfold_path(text: str) -> list[str]:
    """Every path that a folded one stands for."""
    if "{" not in text and "}" not in text:
        return [text]
    choices: list[list[range] | str] = []
    for token in _TOKEN.findall(text):
        if token in ("{", "}"):
            remedy = "Write sets as {0,2,5..7}, and a brace that is part of a name twice."
            raise NpucovError(repr(text), "is not a folded path: it has a stray brace", remedy)
        if token in ("{{", "}}"):
            choices.append(token[0])
        elif token[0] == "{":
            ends = [item.split("..") for item in token[1:-1].split(",")]
            choices.append([range(int(end[0]), int(end[-1]) + 1) for end in ends])
        else:
            choices.append(token)
    sets = [choice for choice in choices if not isinstance(choice, str)]
    if not all(map(all, sets)) or math.prod(sum(map(len, s)) for s in sets) > _MOST_PATHS:
        remedy = f"Write ranges from low to high, for at most {_MOST_PATHS:,} paths."
        raise NpucovError(repr(text), "has a range that is empty or too long", remedy)
    pieces = [[c] if isinstance(c, str) else [str(n) for run in c for n in run] for c in choices]
    return ["".join(path) for path in itertools.product(*pieces)]


def _merge(rows: list[_Indices]) -> list[_Indices]:
    """Join rows that differ in one place, the innermost first, so each result is a product."""
    for place in reversed(range(len(rows[0]))):
        joined: dict[tuple[_Indices, _Indices], list[int]] = {}
        for row in rows:
            joined.setdefault((row[:place], row[place + 1 :]), []).extend(row[place])
        rows = [(*head, tuple(sorted(found)), *tail) for (head, tail), found in joined.items()]
    return rows


def _spell(numbers: tuple[int, ...]) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    items = []
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in pairs]
        items += [f"{run[0]}..{run[-1]}"] if len(run) > 2 else run
    return f"{{{','.join(items)}}}"


def _escape(name: str) -> str:
    return name.replace("{", "{{").replace("}", "}}")
