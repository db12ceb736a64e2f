"""The op census as tests see it: a misspelt name is an error, never a zero."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pytest_npucov.importer.vocabulary import is_known_op
from pytest_npucov.support.errors import NpucovError, suggest

if TYPE_CHECKING:
    from pytest_npucov.manifest.schema import Manifest


class LevelCensus(Mapping[str, int]):
    """The count of each op at one level, and of each name that ops wrap, such as `onnx.Conv`.

    A real op that is absent counts 0. `get` and `in` do not check the spelling.
    """

    def __init__(
        self, place: str, counts: Mapping[str, int], is_real: Callable[[str], bool]
    ) -> None:
        self._place, self._counts, self._is_real = place, counts, is_real

    def __getitem__(self, op: str) -> int:
        __tracebackhide__ = True
        if op in self._counts:
            return self._counts[op]
        overloads = [
            name for name in self._counts if _without_overload(name) == _without_overload(op)
        ]
        if self._is_real(op) and not overloads:
            return 0
        hint = (
            f"Did you mean {' or '.join(map(repr, overloads))}?"
            if overloads
            else suggest(op, self._counts)
        )
        remedy = f"{hint} To assert that it is absent, use .get({op!r}, 0) or `not in`."
        raise NpucovError(self._place, f"has no op {op!r}", remedy)

    def get(self, op: str, default: Any = None) -> Any:
        return self._counts.get(op, default)

    def __contains__(self, op: object) -> bool:
        return op in self._counts

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return f"<LevelCensus of {self._place}: {len(self)} distinct ops>"


def _without_overload(op: str) -> str:
    """Return `torch.aten.softmax` for `torch.aten.softmax.int`, and other ops as they are."""
    return ".".join(op.split(".")[:3]) if op.startswith("torch.") else op


class Census(Mapping[str, LevelCensus]):
    """The op counts of a model, by level."""

    def __init__(
        self, model: str, levels: Sequence[str], of_level: Callable[[str], LevelCensus]
    ) -> None:
        self._model, self._levels, self._of_level = model, levels, of_level

    def __getitem__(self, level: str) -> LevelCensus:
        __tracebackhide__ = True
        if level not in self._levels:
            raise NpucovError(self._model, f"has no level {level!r}", suggest(level, self._levels))
        return self._of_level(level)

    def get(self, level: str, default: Any = None) -> Any:
        return self._of_level(level) if level in self else default

    def __contains__(self, level: object) -> bool:
        return level in self._levels

    def __iter__(self) -> Iterator[str]:
        return iter(self._levels)

    def __len__(self) -> int:
        return len(self._levels)

    def __repr__(self) -> str:
        return f"<Census of {self._model}: {', '.join(self._levels)}>"


def census_at(
    manifest: "Manifest", level: str, counts: Mapping[str, int] | None = None
) -> LevelCensus:
    """Return the census of a level in the manifest or, given its `counts`, of any other."""

    levels = manifest.levels

    def is_real(op: str) -> bool:
        return any(op in other.op_counts for other in levels.values()) or is_known_op(op)

    if counts is None:
        counts = levels[level].op_counts | levels[level].wrapped_counts
    return LevelCensus(f"{manifest.model} at {level}", counts, is_real)
