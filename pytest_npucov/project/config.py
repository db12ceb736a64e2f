"""Finds and reads `npucov.toml`, or `[tool.npucov]` in `pyproject.toml`."""

import glob
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import cast

from pytest_npucov.graph.kinds import GROUPS
from pytest_npucov.guard import policy
from pytest_npucov.mlir.logged import WHEN, logged, read_moment
from pytest_npucov.patterns.definitions import read_patterns
from pytest_npucov.project.own_figures import refined_figures
from pytest_npucov.project.pipelines.iree import IREE
from pytest_npucov.project.pipelines.loading import (
    check_level_names,
    load_pipeline,
    other_pipelines,
)
from pytest_npucov.project.pipelines.pipeline import is_dump
from pytest_npucov.project.settings import (
    RENAME_TARGET,
    Settings,
    TraceSettings,
    refuse_twins,
    target_name,
)
from pytest_npucov.project.sweeps import sized, without_sizes
from pytest_npucov.project.zoo import members_of
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import folded, read_text, shown
from pytest_npucov.support.tables import Table, read_table
from pytest_npucov.traces.profile import ATTRIBUTIONS, Attribution

OWN_FILE = "npucov.toml"
HOW_TO_START = "Run `npucov init DIR` on a folder of dumps, or see docs/configuration.md."

_SHARED_KEYS = (
    "target",
    "targets",
    "pipeline",
    "dialects",
    "levels",
    "coverage_level",
    "npu_devices",
    "lowered_only",
    "incremental",
    "newer_than",
    "benchmark_kernels",
    "figures",
    *policy.KEYS,
)
_MODEL_KEYS = (
    "path",
    "files",
    "entry",
    "input_shapes",
    "sizes",
    "modules",
    "command",
    "expect",
    "traces",
)
_TRACE_KEYS = ("path", "attribution", "groups", "warmup", "layer_info", "step")
# A name is a folder under baselines/ and a part of test ids.
_UNFIT_FOR_A_NAME = re.compile(r'[\x00-\x1f\x7f/\\\[\]:*?"<>|]|^[. ]|[. ]$|^$')
_LONGEST_NAME_BYTES = 240
_MOST_BENCHMARKS = 10


@dataclass(frozen=True)
class Config:
    file: Path
    baselines: Path
    shared: Settings
    """What the top-level keys say."""
    models: dict[str, Settings]

    def unbuilt(self) -> list[str]:
        """Return the models of a glob that have baselines and no dumps."""
        # A glob that matches nothing stands as one model under its own name.
        members = [m for m in self.models.values() if m.zoo and m.zoo != (m.sweep or m.name)]
        return [model.name for model in members if not (model.path or self.file).exists()]

    def models_at(self, path: Path) -> list[Settings]:
        """Return the models of which a path is the dumps, or else one dump, or the baselines."""
        real, models = path.resolve(), self.models.values()
        if exact := [model for model in models if real in model.places]:
            return exact
        if is_dump(real):
            return [model for model in models if real.parent in model.places]
        return [model for model in models if real == (self.baselines / model.name).resolve()]

    def built_before_listing(self, patterns: Sequence[str]) -> list[Settings]:
        """Return the models whose commands must run before it is known what the patterns mean.

        That is none unless a pattern may mean a model of a glob that has yet to be built.
        """
        exact = {*self.models, *(model.sweep for model in self.models.values())}
        exact -= {model.zoo for model in self.models.values()}
        starts = [re.split(r"[*?\[]", each)[0] for each in patterns or ["*"] if each not in exact]
        zoos = set()
        for zoo in {model.zoo for model in self.models.values()} - {""}:
            if any(start.startswith(f"{zoo}-") or zoo.startswith(start) for start in starts):
                zoos.add(zoo)
        if not zoos:
            return []
        return [
            model
            for name, model in self.models.items()
            if model.zoo in zoos or any(self.is_meant(name, each) for each in patterns or ["*"])
        ]

    @cached_property
    def neighbours(self) -> list["Config"]:
        """Return the other configs that lie beside this one, or beside its folder of baselines."""
        found = []
        for folder in sorted({self.file.parent, self.baselines.parent}):
            for file in sorted(folder.glob("*.toml")):
                with suppress(NpucovError, OSError):  # most are targets, or belong to other tools
                    if not file.samefile(self.file):
                        found.append(read_config(file))
        return found

    def select(self, patterns: Sequence[str]) -> list[str]:
        """Return the models that these names or globs mean, or all of them if none is given.

        The name of a model that has a sweep means each of its values.
        """
        chosen = set() if patterns else set(self.models)
        for pattern in patterns:
            found = [name for name in self.models if self.is_meant(name, pattern)]
            if not found:
                known = {*self.models, *(model.sweep for model in self.models.values())} - {""}
                raise NpucovError(
                    shown(self.file), f"has no model {pattern!r}", suggest(pattern, known)
                )
            chosen.update(found)
        return [name for name in self.models if name in chosen]

    def is_meant(self, name: str, pattern: str) -> bool:
        """Return whether a name or a glob means this model, or the sweep that it is or was in."""
        known = self.models.get(name)
        own = [known.sweep] if known else _sweeps_of(name, self.models.values())
        return any(each == pattern or fnmatchcase(each, pattern) for each in (name, *own) if each)

    def overridden(self, targets: Sequence[str], floor: float | None) -> "Config":
        """Return the config with the targets and the floor that the command line gives."""
        _check_target_names(targets, "--npucov-target")
        models = {
            name: replace(model.with_targets(targets), policy=model.policy.with_floor(floor))
            for name, model in self.models.items()
        }
        return replace(self, models=models)


def _sweeps_of(name: str, models: Iterable[Settings]) -> list[str]:
    """Return the sweeps that a model which the config no longer has may have been in."""
    sweeps = {model.sweep for model in models} - {""}
    return [each for each in sweeps if re.fullmatch(rf"{re.escape(each)}(-\w+-\d+)+", name)]


def find_config(folders: Iterable[Path]) -> Path:
    """Return the config file in the first of these folders that has one."""
    folders = list(dict.fromkeys(folders))
    for folder in folders:
        if file := configured_in(folder):
            return file
    cause = f"no models: there is no {OWN_FILE}, and no [tool.npucov] in a pyproject.toml"
    raise NpucovError(folders[0], cause, HOW_TO_START)


def configured_in(folder: Path) -> Path | None:
    own, shared = folder / OWN_FILE, folder / "pyproject.toml"
    mentions = shared.is_file() and "npucov" in read_text(shared)
    if not mentions or _section(read_table(shared)) is None:
        return own if own.is_file() else None
    if own.is_file():
        raise NpucovError(shown(own), f"and {shown(shared)} both configure npucov", "Keep one.")
    return shared


def _section(top: Table) -> Table | None:
    tool = top.table("tool")
    return tool.table("npucov") if "npucov" in tool else None


def read_config(file: Path) -> Config:
    top, base = read_table(file), file.absolute().parent
    table = _section(top) or (Table({}, top.file) if file.name == "pyproject.toml" else top)
    table.allow("models", "baselines", "patterns", *_SHARED_KEYS)
    shared = _with_shared(
        Settings("", base, patterns=read_patterns(table.tables("patterns"))), table, True
    )
    baselines = base / (table.text("baselines") or "baselines")
    entries = table.table("models")
    if not entries.data:
        raise NpucovError(
            shown(file), "configures no models, so nothing would be checked", HOW_TO_START
        )
    models: dict[str, Settings] = {}
    taken: set[str] = set()
    for name in entries:
        for model in _models(name, entries, shared, baselines):
            if _UNFIT_FOR_A_NAME.search(model.name):
                remedy = "Use a name that can be a folder's, without any of []:/\\*?\"<>|."
                raise entries.error(name, f"gives the model name {model.name!r}", remedy)
            _refuse_long(model.name, model.place)
            _check_levels(model, entries.table(name), table)
            if folded(model.name) in taken:
                remedy = "Rename one. Names that differ only by case are one folder on some disks."
                raise entries.error(name, f"gives a second model named {model.name!r}", remedy)
            taken.add(folded(model.name))
            models[model.name] = model
    return Config(file.absolute(), baselines, shared, models)


def _models(name: str, entries: Table, shared: Settings, baselines: Path) -> list[Settings]:
    """Return one model or, if `path` is a glob, one named `ENTRY-FOLDER` for each match.

    A sweep makes several of each.
    """
    table = entries.table(name).allow(*_MODEL_KEYS, *_SHARED_KEYS)
    if "path" not in table and "files" not in table:
        table.require("path")
    path, base = table.text("path"), shared.base
    model = _with_shared(replace(shared, name=name, place=entries.place(name)), table, False)
    if path is None or not glob.has_magic(path) or (base / path).exists():
        return sized(_with_own(model, table, None if path is None else base / path, name), table)
    model = replace(model, zoo=name)
    # Baselines of another entry, or of a glob with a longer name, are not this one's.
    others = tuple(f"{other}-" for other in entries if len(other) > len(name))
    stored = [folder.name for folder in baselines.glob(f"{glob.escape(name)}-*/")]
    own = [found[len(name) + 1 :] for found in stored if not f"{found}-".startswith(others)]
    members = members_of(path, base, without_sizes(own, table))
    if not members:  # it fails as one model, and does not stop the others
        return sized(_with_own(model, table, base / path, name), table)
    return [
        each
        for member, found in members
        for plain in [replace(model, name=f"{name}-{member}")]
        for each in sized(_with_own(plain, table, found, member), table)
    ]


def _with_shared(settings: Settings, table: Table, is_global: bool) -> Settings:
    """Apply the keys that may stand both at the top and in a model's table."""
    if "target" in table and "targets" in table:
        raise table.error("targets", "is given beside target", "Keep one of them.")
    for key in ("target", "targets", "levels", "npu_devices"):
        if table.texts(key) == ():
            raise table.error(key, "is empty", "List at least one, or leave the key out.")
    targets = table.texts("target") or table.texts("targets")
    _check_target_names(targets or (), table.place("target" if "target" in table else "targets"))
    devices, lowered_only = table.texts("npu_devices") or (), table.flag("lowered_only")
    incremental = table.flag("incremental")
    pipeline, kernels = table.text("pipeline"), table.integer("benchmark_kernels")
    if kernels is not None and kernels > _MOST_BENCHMARKS:
        raise table.error("benchmark_kernels", f"is {kernels}", f"Give at most {_MOST_BENCHMARKS}.")
    return replace(
        settings,
        targets=targets or settings.targets,
        names_target=bool(targets) or settings.names_target,
        pipeline=(
            settings.pipeline
            if pipeline is None
            else load_pipeline(pipeline, settings.base, table.place("pipeline"))
        ),
        dialects=(*_dialect_files(table, settings.base), *settings.dialects),
        levels=table.texts("levels") or settings.levels,
        coverage_level=table.text("coverage_level") or settings.coverage_level,
        npu_devices=tuple(name.removeprefix("@") for name in devices) or settings.npu_devices,
        npu_devices_place=table.place("npu_devices") if devices else settings.npu_devices_place,
        incremental=settings.incremental if incremental is None else incremental,
        lowered_only=settings.lowered_only if lowered_only is None else lowered_only,
        newer_than=(*settings.newer_than, *(table.texts("newer_than") or ())),
        benchmark_kernels=settings.benchmark_kernels if kernels is None else kernels,
        figures=refined_figures(settings.figures, table, is_global),
        policy=settings.policy.refined_by(table, is_global=is_global),
    )


def _dialect_files(table: Table, base: Path) -> list[Path]:
    files = [base / name for name in table.texts("dialects") or ()]
    for file in files:
        if not file.is_file():
            remedy = "Give its path from the folder of the config."
            raise table.error("dialects", f"names {shown(file)}, which is not a file", remedy)
    return files


def _check_levels(model: Settings, own: Table, top: Table) -> None:
    """Refuse a level that none of the model's dumps can have."""
    named = [
        (table, key, name)
        for key in ("levels", "coverage_level")
        for table in [own if key in own else top]
        for name in table.texts(key) or ()
    ]
    named += [(own.table("expect"), name, name) for name in own.table("expect")]
    known = [*model.files, *(model.pipeline or IREE).levels]
    if not (model.pipeline or {name for _, _, name in named} <= set(known)):
        known += [level for pipeline in other_pipelines() for level in pipeline.levels]
    for table, key, name in named:
        if name not in known:
            cause = "is not a known level" if key == name else f"cannot be {name!r}"
            raise table.error(key, cause, suggest(name, set(known)))


def _check_target_names(targets: Sequence[str], place: str) -> None:
    names = [target_name(target) for target in targets]
    refuse_twins(names, place)
    for name in names:
        _refuse_long(name, place)
    for name in filter(_UNFIT_FOR_A_NAME.search, names):
        raise NpucovError(place, f"{name!r} cannot name a target", RENAME_TARGET)


def _refuse_long(name: str, place: str) -> None:
    if len(name.encode(errors="replace")) > _LONGEST_NAME_BYTES:
        cause = f"the name {name[:40]!r}... is too long for a file"
        raise NpucovError(place, cause, f"Give a name of at most {_LONGEST_NAME_BYTES} bytes.")


def _with_own(settings: Settings, table: Table, path: Path | None, member: str) -> Settings:
    """Apply the keys that only a model has. `{name}` is its name, or what its glob matched."""

    def filled(text: str) -> str:
        return text.replace("{name}", member)

    def located(text: str) -> Path:
        return settings.base / filled(text)

    files, modules = table.table("files"), table.text("modules")
    check_level_names(list(files), table.place("files"))
    words = table.texts("command")
    if words is not None and not "".join(words).strip():
        raise table.error("command", "is empty", "Give the command that makes the dumps.")
    in_shell = isinstance(table.data.get("command"), str)
    traces = table.table("traces")
    return replace(
        settings,
        path=path,
        files={level: _dump(files, level, located) for level in files},
        modules=None if modules is None else located(modules),
        command=words and (filled(words[0]) if in_shell else tuple(map(filled, words))),
        newer_than=tuple(map(filled, settings.newer_than)),
        figures={
            name: replace(own, file=own.file and filled(own.file))
            for name, own in settings.figures.items()
        },
        expectations=policy.read_expectations(table.table("expect")),
        traces={name: _trace(traces, name, located) for name in traces},
    )


def _dump(files: Table, level: str, located: Callable[[str], Path]) -> Path:
    if not isinstance(files.data[level], dict):
        return located(files.text(level) or "")
    table = files.table(level).allow("log", *WHEN).require("log")
    return logged(located(table.text("log") or ""), read_moment(table))


def _trace(traces: Table, name: str, located: Callable[[str], Path]) -> TraceSettings:
    if isinstance(traces.data[name], str):
        return TraceSettings(located(traces.data[name]))
    table = traces.table(name).allow(*_TRACE_KEYS).require("path")
    groups, layer_info = table.table("groups"), table.text("layer_info")
    return TraceSettings(
        located(table.text("path") or ""),
        cast(Attribution, table.text("attribution", ATTRIBUTIONS) or "self"),
        {pattern: groups.text(pattern, GROUPS) or "" for pattern in groups},
        table.integer("warmup"),
        None if layer_info is None else located(layer_info),
        table.text("step"),
    )
