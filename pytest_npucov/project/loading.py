"""A model from a path alone, for scripts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_npucov.npu.target.loading import DEFAULT, Target
from pytest_npucov.project.model import Model
from pytest_npucov.project.pipelines.loading import load_pipeline
from pytest_npucov.project.settings import Settings


def load_model(
    path: str | Path,
    target: str | Target | None = None,
    *,
    modules: str | Path | None = None,
    entry: str | None = None,
    input_shapes: Sequence[Sequence[int]] = (),
    dialects: Sequence[str | Path] = (),
    pipeline: str | None = None,
) -> Model:
    """Load every level in a folder of dumps, or one file. `target` is a built-in name or a file."""
    return Model(
        replace(
            settings_for(Path(path)),
            targets=(target or DEFAULT,),
            modules=None if modules is None else Path(modules),
            entry=entry,
            dialects=tuple(map(Path, [dialects] if isinstance(dialects, str) else dialects)),
            pipeline=load_pipeline(pipeline, Path(), "load_model") if pipeline else None,
            input_shapes=tuple(map(tuple, input_shapes)),
        )
    )


def settings_for(path: Path) -> Settings:
    name = path.resolve().name
    name = name if path.is_dir() else name.partition(".")[0] or name
    return Settings(name, Path(), path=path, every_level=True)
