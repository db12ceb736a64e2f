"""A target: what an NPU takes and how fast it is, resolved from TOML files."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.importer.dialects.declared.dialect import read_dialect
from pytest_npucov.npu.target import data_sheet, hardware
from pytest_npucov.npu.target.hardware import (
    Dma,
    HardwareFigure,
    Host,
    Link,
    Matrix,
    Memory,
    OutputStage,
    Passes,
    PowerState,
    Vector,
    Weights,
    exact,
)
from pytest_npucov.npu.target.kernel_rules import KernelRule
from pytest_npucov.npu.target.own_costs import OwnCosts, read_cycle_table
from pytest_npucov.npu.target.rule_tables import later_keys, read_rules
from pytest_npucov.support.entry_points import entry_points, installed_file
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import read_text, shown
from pytest_npucov.support.hooks import Hook, load_hook
from pytest_npucov.support.tables import Table, read_table

DEFAULT = "default"
BUILT_IN = (DEFAULT, "ee194", "edge-20tops", "edge-llm", "ethos-u55-128", "ethos-u65-256")
_INSTALLED = "npucov.targets"
_FOLDER = Path(__file__).with_name("built_in")
_MARKS = ("published", "fitted", "assumed")
_KEYS = (
    *("name", "description", "extends", *_MARKS, "without"),
    *("kernel", "checked", "dialect", "costs", data_sheet.KEY),
)


@dataclass(frozen=True)
class Target:
    """An NPU with its host."""

    name: str
    fingerprint: str
    """A hash of the resolved figures, rules and dialects; names, comments and paths are not in."""
    description: str = field(repr=False)
    files: tuple[Path, ...] = field(repr=False, compare=False)
    """The user's files that it was read from, its own first."""
    rules: tuple[KernelRule, ...] = field(repr=False)
    checked: tuple[KernelRule, ...] = field(repr=False)
    """The kernels on which its cycles were compared with a reference; empty if it does not say."""
    has_data_sheet: bool = field(repr=False, compare=False)
    dialect: tuple[Table, ...] = field(repr=False, compare=False)
    """The `[[dialect]]` tables; a file's own come before those that it inherits."""
    figures: tuple[HardwareFigure, ...] = field(repr=False, compare=False)
    launch_cycles: int = field(repr=False)
    matrix: Matrix = field(repr=False, hash=False)
    vector: Vector = field(repr=False, hash=False)
    output_stage: OutputStage = field(repr=False)
    passes: Passes = field(repr=False, hash=False)
    efficiency: Mapping[str, float] = field(repr=False, hash=False)
    """For a kind of kernel, how fast its arithmetic is against what the other figures give."""
    memory: Memory = field(repr=False)
    weights: Weights = field(repr=False)
    dma: Dma = field(repr=False)
    host: Host = field(repr=False, hash=False)
    link: Link = field(repr=False)
    power_states: tuple[PowerState, ...] = field(repr=False)
    """The slowest first."""
    power_state: str = field(repr=False)
    own_costs: OwnCosts = field(repr=False, hash=False)
    kinds: frozenset[str] = field(repr=False, compare=False)
    """The kinds of kernel that it may name: the built-in ones, and the user's own."""

    @property
    def has_hooks(self) -> bool:
        """Return whether a function of the user's places or costs kernels."""
        return bool(self.own_costs.hook) or any(rule.hook for rule in (*self.rules, *self.checked))

    @property
    def runs_in_passes(self) -> bool:
        """Return whether it states any of the limits that make an NPU work in small blocks."""
        has_limits = self.matrix.accumulators or self.memory.dram_burst_bytes
        return bool(has_limits) or self.passes != Passes()

    def state(self, name: str | None = None) -> PowerState:
        """Return a power state by its name, or the one that the target runs in."""
        states = {state.name: state for state in self.power_states}
        name = self.power_state if name is None else name
        if name not in states:
            cause = f"has no power state {name!r}"
            raise NpucovError(f"target {self.name}", cause, suggest(str(name), states))
        return states[name]

    def dram_bytes_per_cycle(self, state: PowerState) -> Fraction:
        if gb_per_s := state.dram_gb_per_s or self.memory.dram_gb_per_s:
            return exact(gb_per_s) * 1000 / exact(state.mhz)
        return exact(self.memory.dram_bytes_per_cycle or 1)


class _File(NamedTuple):
    path: Path
    table: Table
    built_in: bool


def target_names() -> tuple[str, ...]:
    """Return the targets that need no path: the built-in ones, and those that packages add."""
    return tuple(dict.fromkeys((*BUILT_IN, *entry_points(_INSTALLED))))


def load_target(name_or_path: str, base: Path = Path(), kinds: Collection[str] = ()) -> Target:
    """Load a target by its name, or a file relative to `base`. `kinds` are the user's own kinds."""
    files = _chain(name_or_path, base)
    own = files[0]
    dialect = tuple(table for file in files for table in file.table.tables("dialect"))
    known = {*GROUP_OF, *kinds, *(read_dialect(dialect, Path()).kinds if dialect else ())}
    # What a chain of the user's files leaves out comes from the default target.
    fallback = [] if files[-1].built_in else _chain(DEFAULT, base)
    lists_kernels = any("kernel" in file.table for file in files)
    rules = _rules(files if lists_kernels else files + fallback, known)
    checked = _rules(files, known, "checked")
    sheets = [sheet for file in files if (sheet := data_sheet.read_data_sheet(file.table))]
    if sheets and fallback and not lists_kernels:
        rules = tuple(sorted(data_sheet.for_its_dtypes(rules, sheets[0]), key=_identity))
    figures = _figures(files, fallback, known)
    values: dict[str, Any] = {}
    for (*sections, key), figure in figures.items():
        section = values
        for name in sections:
            section = section.setdefault(name, {})
        section[key] = figure.value
    if values.get("weights", {}).get("memory") == "own":
        _require_weight_rate(files)
    states = _power_states(values.get("power", {}), files)
    power_state = _power_state(values.get("power_state"), states, files)
    costs = _own_costs(files, known)
    if costs.table or costs.hook:
        values["costs"] = [costs.table, costs.hook and _source_of(costs.hook)]
    if checked:
        values["checked"] = [*map(_identity, checked)]
    resolved = [values | {"power_state": power_state}, [*map(_identity, rules)]]
    text = json.dumps([*resolved, [t.data for t in dialect]], sort_keys=True, default=str)
    return Target(
        name=own.table.text("name") or Path(name_or_path).stem,
        fingerprint=hashlib.sha256(text.encode()).hexdigest()[:16],
        description=" ".join((own.table.text("description") or "").split()),
        files=tuple(file.path for file in files if not file.built_in),
        rules=rules,
        checked=checked,
        has_data_sheet=bool(sheets),
        dialect=dialect,
        figures=tuple(figures[path] for path in sorted(figures, key=_section_order)),
        launch_cycles=values["launch_cycles"],
        matrix=Matrix(**values["matrix"]),
        vector=Vector(**values["vector"]),
        output_stage=OutputStage(**values.get("output_stage", {})),
        passes=Passes(**values.get("passes", {})),
        efficiency=values.get("efficiency", {}),
        memory=Memory(**values["memory"]),
        weights=Weights(**values.get("weights", {})),
        dma=Dma(**values["dma"]),
        host=Host(**values["host"]),
        link=Link(**values["link"]),
        power_states=states,
        power_state=power_state,
        own_costs=costs,
        kinds=frozenset(known),
    )


def _chain(name: str, base: Path) -> list[_File]:
    """Return the file called `name`, then the one that it extends, and so on."""
    files: list[_File] = []
    while True:
        built_in = name in BUILT_IN
        path = _FOLDER / f"{name}.toml" if built_in else (base / name).absolute()
        if not built_in and not name.endswith(".toml") and name in entry_points(_INSTALLED):
            path = installed_file(entry_points(_INSTALLED)[name])
        if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on an overlong name
            raise _not_found(name, path, files)
        if any(path.samefile(file.path) for file in files):
            cycle = " -> ".join([*(file.path.name for file in files), path.name])
            raise files[-1].table.error("extends", f"makes a cycle: {cycle}", "Remove one link.")
        table = read_table(path).allow(*_KEYS, *hardware.SECTIONS)
        if not table.data:
            remedy = 'List what the NPU takes in [[kernel]] tables, or write extends = "default".'
            raise NpucovError(table.file, "is an empty target", remedy)
        files.append(_File(path, table, built_in))
        if (parent := table.text("extends")) is None:
            return files
        name, base = parent, path.parent


def _not_found(name: str, path: Path, files: list[_File]) -> NpucovError:
    cause = f"is neither a built-in target nor a file (looked for {shown(path)})"
    remedy = "Check the path." if name.endswith(".toml") else suggest(name, target_names())
    if files:
        return files[-1].table.error("extends", f"names {name!r}, which {cause}", remedy)
    return NpucovError(f"target {name!r}", cause, remedy)


def _rules(
    files: list[_File], kinds: Collection[str], key: str = "kernel"
) -> tuple[KernelRule, ...]:
    rules: set[KernelRule] = set()
    for _, table, _ in reversed(files):
        own = {rule for entry in table.tables(key) for rule in read_rules(entry, kinds)}
        dropped = table.texts("without", {r.kind for r in rules}) if key == "kernel" else None
        replaced = {*(dropped or ()), *(rule.kind for rule in own)}
        rules = own | {rule for rule in rules if rule.kind not in replaced}
    return tuple(sorted(rules, key=_identity))


def _own_costs(files: list[_File], kinds: Collection[str]) -> OwnCosts:
    """Return the table and the cost model, each from the nearest file that names one."""
    rows, hook = None, None
    for file in files:
        costs = file.table.table("costs").allow("table", "model")
        if rows is None and (name := costs.text("table")) is not None:
            path = file.path.parent / name
            if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on an overlong name
                remedy = "Give its path from the folder of this file."
                raise costs.error("table", f"names {shown(path)}, which is not a file", remedy)
            rows = read_cycle_table(path, kinds)
        if hook is None and "model" in costs:
            hook = load_hook(costs, "model", group="npucov.cost_models")
    return OwnCosts(rows, hook)


def _identity(rule: KernelRule) -> tuple[object, ...]:
    """Return a rule as the fingerprint sees it. A key that it does not use leaves no trace."""
    later = later_keys(rule) | ({"predicate": _source_of(rule.hook)} if rule.hook else {})
    first = rule.kind, rule.dtypes, rule.accumulators, rule.steps, rule.limits
    return (*first, json.dumps(later, sort_keys=True)) if later else first


def _source_of(hook: Hook) -> str:
    """Return a hook's name with a hash of its file, so that an edit changes the fingerprint."""
    text = read_text(hook.file) if hook.file and hook.file.suffix == ".py" else ""
    return f"{hook.name.rpartition(':')[2]} {hashlib.sha256(text.encode()).hexdigest()}"


def _figures(
    files: list[_File], fallback: list[_File], kinds: Collection[str]
) -> dict[hardware.KeyPath, HardwareFigure]:
    figures: dict[hardware.KeyPath, HardwareFigure] = {}
    has_power = any(file.table.table("power").data for file in files)
    for file in reversed(files + fallback):
        own = hardware.read_figures(file.table, kinds)
        if has_power and file in fallback:  # another chip's states would only mislead
            own = {path: value for path, value in own.items() if not path[0].startswith("power")}
        if any(path in own for path in hardware.DRAM_RATES):
            figures = {p: f for p, f in figures.items() if p not in hardware.DRAM_RATES}
        keys = {".".join(path[:n]) for path in own for n in range(1, len(path) + 1)}
        marks = {prefix: mark for mark in _MARKS for prefix in file.table.texts(mark, keys) or ()}
        marked: data_sheet.Marked = {}
        if sheet := data_sheet.read_data_sheet(file.table, own):
            inherited = {path: figure.value for path, figure in figures.items()}
            marked = data_sheet.sheet_figures(sheet, own, inherited)
            figures = {p: f for p, f in figures.items() if not sheet.replaces(p)}
        for path, value in own.items():
            prefixes = (".".join(path[:n]) for n in range(len(path), 0, -1))
            unmarked = "assumed" if file.built_in else "given"
            marked[path] = value, next((marks[p] for p in prefixes if p in marks), unmarked)
        for path, (value, status) in marked.items():
            if file is not files[0]:
                source = file.path.stem if file.built_in else file.path.name
                status += f" in {source}"
            figures[path] = HardwareFigure(path, value, status)
    return figures


def _section_order(path: hardware.KeyPath) -> int:
    return hardware.SECTIONS.index(path[0])


def _require_weight_rate(files: list[_File]) -> None:
    tables = [file.table.table("weights") for file in files]
    if not any("bytes_per_cycle" in table for table in tables):
        next(table for table in tables if "memory" in table).require("bytes_per_cycle")


def _power_states(values: Mapping[str, Any], files: list[_File]) -> tuple[PowerState, ...]:
    for file in _up_to_data_sheet(files):
        power = file.table.table("power")
        for name in power:
            power.table(name).require(
                *(k for k in ("mhz", "watts") if k not in values.get(name, ()))
            )
    states = (PowerState(name, **figures) for name, figures in values.items())
    return tuple(sorted(states, key=lambda state: (state.mhz, state.name)))


def _power_state(name: str | None, states: tuple[PowerState, ...], files: list[_File]) -> str:
    for file in _up_to_data_sheet(files):
        file.table.text("power_state", [state.name for state in states])
    return name or states[-1].name


def _up_to_data_sheet(files: list[_File]) -> Iterable[_File]:
    """Return the files whose power states count: a data sheet replaces those that it inherits."""
    return takewhile(lambda file: data_sheet.KEY not in file.table, files)


def is_made_up(name: str, fingerprint: str) -> bool:
    """Return whether a target is the built-in default, and not a user's `default.toml`."""
    return name == DEFAULT and fingerprint == _default_fingerprint()


@cache
def _default_fingerprint() -> str:
    return load_target(DEFAULT).fingerprint
