"""What the config says about one model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pytest_npucov.guard.policy import Evidence, Expectation, Policy
from pytest_npucov.importer.dialects.declared.dialect import Dialect, read_dialect, tables_in
from pytest_npucov.npu.target.loading import BUILT_IN, DEFAULT, Target, load_target
from pytest_npucov.patterns.definitions import Pattern
from pytest_npucov.project.own_figures import OwnFigure
from pytest_npucov.project.pipelines.pipeline import Pipeline
from pytest_npucov.project.sizes.shapes import Shape, Sizing
from pytest_npucov.support.entry_points import installed_files
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import folded
from pytest_npucov.traces.estimated.reading import is_estimates
from pytest_npucov.traces.profile import Attribution

RENAME_TARGET = "A target is named after its file; rename that."
_LOCATION_LAYERS = Path(__file__).with_name("pipelines") / "location_layers.toml"


@dataclass(frozen=True)
class TraceSettings:
    path: Path
    attribution: Attribution = "self"
    groups: Mapping[str, str] = field(default_factory=dict)
    warmup: int | None = None
    layer_info: Path | None = None
    step: str | None = None


@dataclass(frozen=True)
class Settings:
    name: str
    base: Path
    """What relative paths start from, and where the command runs."""
    place: str = ""
    """The file and line of the model's table."""
    path: Path | None = None
    files: Mapping[str, Path] = field(default_factory=dict)
    """Levels given one by one. They come before those found at `path`."""
    pipeline: Pipeline | None = None
    """None leaves it to `files`, or to what the dumps look like."""
    dialects: tuple[Path, ...] = ()
    """Files of `[[dialect]]` tables. They come before those of the targets."""
    levels: tuple[str, ...] | None = None
    """The levels to guard, or None for the usual ones."""
    stored_levels: tuple[str, ...] = ()
    """Those that the baselines hold. They stay guarded when a later level is dumped too."""
    every_level: bool = False
    coverage_level: str | None = None
    targets: tuple[str | Target, ...] = (DEFAULT,)
    names_target: bool = False
    """The user chose `targets`. A target that nobody chose is no evidence for a limit."""
    npu_devices: tuple[str, ...] = ()
    """Globs of the devices that are the NPU."""
    npu_devices_place: str = ""
    lowered_only: bool | None = None
    """Whether coverage counts only the NPU's own ops; None leaves it to the baselines."""
    entry: str | None = None
    prefill: str = ""
    decode: str = ""
    """The functions of a language model, where `entry` is a table that names them."""
    input_shapes: tuple[Shape, ...] = ()
    sizing: Sizing | None = None
    """It takes the place of `input_shapes` when sizes have names, or entry points their own."""
    sweep: str = ""
    """The name that the config gives the model, if this is one value of its sweep."""
    zoo: str = ""
    """The name that the config gives the model, if its `path` is a glob."""
    modules: Path | None = None
    patterns: tuple[Pattern, ...] = ()
    traces: Mapping[str, TraceSettings] = field(default_factory=dict)
    figures: Mapping[str, OwnFigure] = field(default_factory=dict)
    has_launches: bool = False
    """A dump reports what runs where. No config says so: it is set once that dump is read."""
    command: str | tuple[str, ...] | None = None
    incremental: bool = False
    """The command may leave dumps that are up to date as they were."""
    newer_than: tuple[str, ...] = ()
    expectations: tuple[Expectation, ...] = ()
    policy: Policy = field(default_factory=Policy)
    benchmark_kernels: int = 3

    @cached_property
    def places(self) -> list[Path]:
        """Return the folder and the files where the dumps are, or will be once they are made."""
        return [Path(os.path.realpath(path)) for path in (self.path, *self.files.values()) if path]

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.names_target, bool(self.npu_devices))

    def with_targets(self, given: Sequence[str]) -> "Settings":
        """Return the settings with the targets of a command line, if it has any."""
        if not given:
            return self
        return replace(self, targets=tuple(map(given_target, given)), names_target=True)

    @property
    def entries(self) -> list[str]:
        """Return the functions to analyse. An empty list stands for every entry point."""
        return [name for name in (self.entry, self.prefill, self.decode) if name]

    @property
    def calls(self) -> object:
        """Return all that says which functions are called with which shapes, for cache keys."""
        return self.entry, self.prefill, self.decode, self.input_shapes, self.sizing

    @property
    def roles(self) -> dict[str, str]:
        """Return the entry points of `prefill` and `decode`. One function may serve as both."""
        decode = self.decode
        if decode and decode == self.prefill:
            decode += "#2"
        return {k: v for k, v in {"prefill": self.prefill, "decode": decode}.items() if v}

    @property
    def target_names(self) -> list[str]:
        return [target_name(target) for target in self.targets]

    @property
    def dialect_files(self) -> list[Path]:
        located = [_LOCATION_LAYERS] if self.estimates or self.has_launches else []
        return [*self.dialects, *installed_files("npucov.dialects").values(), *located]

    @property
    def estimates(self) -> dict[str, Path]:
        """Return the traces that are a compiler's estimates, and no profiler's files."""
        return {name: trace.path for name, trace in self.traces.items() if is_estimates(trace.path)}

    @property
    def figure_files(self) -> list[Path]:
        return [self.base / own.file for own in self.figures.values() if own.file is not None]

    def moved_to(self, folder: Path) -> "Settings":
        """Return the settings for a copy of the model's folder, with its own traces and figures."""
        home = (self.path or folder).resolve()

        def moved(file: Path) -> Path:
            if not file.resolve().is_relative_to(home):
                return file
            return folder.absolute() / file.resolve().relative_to(home)

        traces = {name: replace(own, path=moved(own.path)) for name, own in self.traces.items()}
        figures = dict(self.figures)
        for name, own in self.figures.items():
            if own.file is not None:
                figures[name] = replace(own, file=str(moved(self.base / own.file).absolute()))
        return replace(self, path=folder, traces=traces, figures=figures)

    def with_reports_in(self, folder: Path) -> "Settings":
        """Return the settings without the traces and figures whose files are not in a folder."""

        def is_there(file: Path) -> bool:
            return file.resolve().is_relative_to(folder.resolve()) and file.exists()

        traces = {name: own for name, own in self.traces.items() if is_there(own.path)}
        figures = {
            name: own
            for name, own in self.figures.items()
            if own.file is None or is_there(self.base / own.file)
        }
        return replace(self, traces=traces, figures=figures)

    def load_dialect(self, targets: Sequence[Target] = ()) -> Dialect:
        """Join the user's dialect files, the targets' tables and the installed dialects.

        An op means the same whichever target it is placed on, so all targets share the result.
        """
        files = [tables_in(file) for file in self.dialect_files]
        files.insert(len(self.dialects), [table for each in targets for table in each.dialect])
        return read_dialect([table for tables in files for table in tables], Path())

    def own_kinds(self) -> list[str]:
        """Return the kinds of kernel that patterns and dialects add, which a target may list."""
        return [*(pattern.kind for pattern in self.patterns), *self.load_dialect().kinds]

    def load_targets(self) -> list[Target]:
        kinds = self.own_kinds()
        return [
            given if isinstance(given, Target) else load_target(given, self.base, kinds)
            for given in self.targets
        ]


def target_name(target: str | Target) -> str:
    """Return the name for test ids and baseline paths, without reading the target's file."""
    return target.name if isinstance(target, Target) else Path(target).stem


def refuse_twins(names: Sequence[str], place: str) -> None:
    """Raise if two targets have one name, since only one of them would be checked."""
    taken: dict[str, str] = {}
    for name in names:
        if other := taken.get(folded(name)):
            cause = f"two targets are named {other!r}"
            if name != other:
                cause += f" and {name!r}, which are one file on some disks"
            raise NpucovError(place, cause, RENAME_TARGET)
        taken[folded(name)] = name


def given_target(text: str) -> str:
    """Return a target from the command line, where a file is relative to the working directory."""
    return text if text in BUILT_IN or not Path(text).exists() else str(Path(text).absolute())
