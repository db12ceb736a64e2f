"""A model from a path alone, for scripts."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_npucov.api.model import Model
from pytest_npucov.npu.target.loading import DEFAULT, Target
from pytest_npucov.project.pipelines.loading import load_pipeline
from pytest_npucov.project.settings import Settings
from pytest_npucov.project.sweeps import sized
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.tables import Table

_Shapes = str | Sequence[str | Sequence[int]]


def load_model(
    path: str | Path,
    target: str | Target | None = None,
    *,
    modules: str | Path | None = None,
    entry: str | Mapping[str, str] | None = None,
    input_shapes: _Shapes | Mapping[str, _Shapes] = (),
    sizes: Mapping[str, int] | None = None,
    dialects: Sequence[str | Path] = (),
    pipeline: str | None = None,
) -> Model:
    """Load every level in a folder of dumps, or one file. `target` is a built-in name or a file.

    `entry`, `input_shapes` and `sizes` are as in the config, with one value for each size. A shape
    may also be a sequence of numbers.
    """
    settings = replace(
        settings_for(Path(path)),
        targets=(target or DEFAULT,),
        modules=None if modules is None else Path(modules),
        dialects=tuple(map(Path, [dialects] if isinstance(dialects, str) else dialects)),
        pipeline=load_pipeline(pipeline, Path(), "load_model") if pipeline else None,
    )
    if isinstance(input_shapes, Mapping):
        shapes: object = {str(name): _spelt(own) for name, own in input_shapes.items()}
    else:
        shapes = _spelt(input_shapes)
    keys = {"entry": dict(entry) if isinstance(entry, Mapping) else entry, "input_shapes": shapes}
    if sizes:
        keys["sizes"] = _one_value_each(sizes)
    return Model(sized(settings, Table(keys, "load_model"), may_be_open=True)[0])


def _spelt(shapes: object) -> list[str]:
    """Return shapes as the config spells them."""
    remedy = 'Give a list with a shape for each argument, such as ["1x128"] or [(1, 128)].'
    if not isinstance(shapes, Iterable):
        raise NpucovError("load_model", f"input_shapes is {shapes!r}", remedy)
    texts = []
    for shape in [shapes] if isinstance(shapes, str) else shapes:
        try:
            texts.append(
                shape if isinstance(shape, str) else "x".join(map(_size, shape)) or "scalar"
            )
        except TypeError:
            cause = f"input_shapes holds {shape!r}, which is not a shape"
            raise NpucovError("load_model", cause, remedy) from None
    return texts


def _size(size: int | None) -> str:
    return "?" if size is None else str(operator.index(size))


def _one_value_each(sizes: object) -> dict[str, int]:
    try:
        return {str(name): operator.index(value) for name, value in dict(sizes).items()}  # type: ignore[call-overload]
    except (TypeError, ValueError):
        remedy = 'Give one whole number for each name, such as {"context": 1024}.'
        raise NpucovError("load_model", f"sizes is {sizes!r}", remedy) from None


def settings_for(path: Path) -> Settings:
    name = path.resolve().name
    name = name if path.is_dir() else name.partition(".")[0] or name
    return Settings(name, Path(), path=path, every_level=True)
