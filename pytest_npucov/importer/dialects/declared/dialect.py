"""Described dialects: `[[dialect]]` tables, be they the user's, an installed package's or ours."""

import glob
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from pytest_npucov.importer.dialects.declared import reporting
from pytest_npucov.importer.dialects.declared.description import (
    KEYS,
    SHARED_KEYS,
    Description,
    DialectOp,
    Shared,
    dotted,
    read_description,
    read_shared,
)
from pytest_npucov.importer.dialects.declared.hooks import Describer
from pytest_npucov.importer.dialects.declared.matching import is_like, is_symbol, looked_up
from pytest_npucov.importer.dialects.declared.reporting import Gauge
from pytest_npucov.importer.dialects.declared.types import (
    TYPE_KEYS,
    joined,
    read_storage,
    read_widths,
)
from pytest_npucov.importer.toolkit.storage import Storage
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.hooks import load_hook
from pytest_npucov.support.tables import Table, read_table

# The files `built_in/VENDOR*.toml` are read when a dump first uses one of that vendor's dialects.
_VENDOR_OF = {
    **dict.fromkeys(["npu_isa", "npu_kernel", "npu_schedule", "gemmini"], "merlin"),
    **dict.fromkeys(["top", "tpu"], "sophgo"),
    **dict.fromkeys(["ttir", "ttnn", "ttcore"], "tenstorrent"),
    **dict.fromkeys(["onnx", "zhigh"], "onnx_mlir"),
    **dict.fromkeys(["IE", "VPU", "VPUIP", "VPURT", "const", "net", "config"], "intel"),
    "async": "async",
    **dict.fromkeys(["torq_hl", "torq_hw"], "torq"),
}
_CHOICE = re.compile(r"\{([^{}]*)\}")
_MOST_SPELLINGS = 10_000
# The keys that need no op.
_LISTS = (*TYPE_KEYS, "engines")
_LIST_THE_ENGINES = 'List all engines in a table, the fastest first: engines = ["array", "dsp"].'
# Losing one of these loses no work and no synchronisation.
_HOLD_DATA_ONLY = ("view", "empty", "constant")

Values = Mapping[str, object]
"""An op's attributes by their dotted names, and the `rank` and `encoding` of its result."""


@dataclass(frozen=True)
class _Entry:
    """One table. Without an answer, it only gives its shared keys to the ops that it fits."""

    ops: tuple[str, ...]
    symbol: str
    when: tuple[tuple[str, tuple[object, ...]], ...]
    shared: Shared
    answer: Description | Describer | None = None
    argument: str | None = None
    """For a table about arguments that are weights, the attribute that holds their name."""
    is_guess: bool = False
    is_built_in: bool = False
    launch: str | None = None
    gauges: tuple[Gauge, ...] = ()

    def names(self, name: str) -> bool:
        return name in self.ops or any(
            fnmatchcase(name, op) for op in self.ops if glob.has_magic(op)
        )

    def is_catch_all_for(self, op: DialectOp) -> bool:
        """Return whether a user's table fits the op without naming it. A hook sees each op."""
        if self.is_built_in or isinstance(self.answer, Describer):
            return False
        if op.symbol:  # what such an op does is told by the name that it wraps or calls
            return glob.has_magic(self.symbol) and op.symbol != self.symbol
        return op.name not in self.ops

    def holds_for(self, op: DialectOp | None, values: Values) -> bool:
        names = (op.symbol, *op.symbols[-1:]) if op else ("",)
        return any(is_symbol(name, self.symbol) for name in names) and all(
            any(is_like(looked_up(values, name), wanted) for wanted in choices)
            for name, choices in self.when
        )


@dataclass(frozen=True)
class Dialect:
    """The ops that tables describe. The first table that fits decides, and ours come last."""

    kinds: tuple[str, ...] = ()
    """The kinds that the tables add to the built-in ones."""
    has_hooks: bool = False
    """A function of the user's describes some ops."""
    widths: tuple[tuple[str, int], ...] = ()
    """Globs of element types, each with its width in bits."""
    engines: tuple[str, ...] = ()
    """The NPU's engines, the fastest first."""
    storage: Storage = field(default_factory=Storage)
    _entries: tuple[_Entry, ...] = ()
    _by_name: dict[str, list[_Entry]] = field(default_factory=dict, compare=False, repr=False)

    def has_table(self, name: str) -> bool:
        """Return whether any table is about ops of this name."""
        return bool(self._fitting(name))

    def describe(self, op: DialectOp, values: Values) -> Description | None:
        """Return what the first table that fits says, completed by the tables without a kind."""
        for entry in self._fitting(op.name):
            if entry.answer is None:
                continue
            shared = entry.shared.over(self.shared(op, values, entry.is_built_in))
            if not entry.holds_for(op, {**shared.defaults, **values}):
                continue
            found = (
                entry.answer.describe(op) if isinstance(entry.answer, Describer) else entry.answer
            )
            if found:
                engines = self.engines_for([op.name]) if found.shared.engine else []
                if found.shared.engine not in (
                    None,
                    "",
                    *engines,
                ):  # a table's was checked when read
                    cause = f"has the engine {found.shared.engine!r}"
                    raise NpucovError(f"a hook's answer for {op.name}", cause, _LIST_THE_ENGINES)
                is_catch_all = entry.is_catch_all_for(op)
                return replace(found, shared=found.shared.over(shared), is_catch_all=is_catch_all)
        return None

    def shared(self, op: DialectOp, values: Values, with_built_in: bool = True) -> Shared:
        """Return what the tables without a kind say of an op.

        A user's description takes nothing from the built-in tables, so that its meaning does not
        change when a release learns its dialect.
        """
        found = Shared()
        for entry in self._fitting(op.name):
            applies = not (entry.answer or entry.is_guess) and with_built_in >= entry.is_built_in
            if applies and entry.holds_for(op, {**found.defaults, **values}):
                found = found.over(entry.shared)
        return found

    def reports(self, name: str) -> bool:
        """Return whether ops of this name may report a launch or a figure."""
        return any(entry.launch or entry.gauges for entry in self._fitting(name))

    def reported_by(self, op: DialectOp, values: Values) -> tuple[str | None, list[Gauge]]:
        """Return what kind of launch an op is, and its figures. The first table decides each."""
        launch = None
        gauges: dict[str, Gauge] = {}
        for entry in self._fitting(op.name):
            if not entry.is_guess and entry.holds_for(op, values):
                launch = launch or entry.launch
                gauges = {gauge.name: gauge for gauge in entry.gauges} | gauges
        return launch, list(gauges.values())

    def has_guess(self, name: str) -> bool:
        return any(entry.is_guess for entry in self._fitting(name))

    def knows(self, name: str) -> bool:
        """Return whether a table may describe ops of this name."""
        return any(entry.answer for entry in self._fitting(name))

    def names_attributes(self, op: str | None = None) -> bool:
        """Return whether a table has `layer` or `noise`, for this op or else for any."""
        entries = [entry for entry in self._entries if entry.shared.layer or entry.shared.noise]
        return any(op is None or entry.names(op) for entry in entries)

    def is_npu_op(self, name: str) -> bool:
        """Return whether ops of this name run on the NPU, even if they do no work, like a wait."""
        op = DialectOp(name, "", (), (), {})
        answering = [entry for entry in self._fitting(name) if entry.answer]
        for entry in answering:
            shared = entry.shared.over(self.shared(op, {}, entry.is_built_in))
            holds_data = getattr(entry.answer, "kind", "") in _HOLD_DATA_ONLY
            if shared.placement in (None, "npu") and not holds_data:
                return True
        return not answering and self.shared(op, {}).placement == "npu"

    def weight_name(self, values: Values) -> str | None:
        """Return the name of an argument with these attributes, or None if it is no weight."""
        for dialect in (self, *map(_built_in, _vendors_of(values))):
            for entry in dialect._entries:
                is_marked = entry.when or entry.argument in values
                if entry.argument and is_marked and entry.holds_for(None, values):
                    return str(values.get(entry.argument, ""))
        return None

    def width_of(self, element: str) -> int | None:
        """Return the bits of an element type of a dialect's own, if a table gives them."""
        vendor = _VENDOR_OF.get(element.lstrip("!").partition(".")[0])
        widths = (*self.widths, *(_built_in(vendor).widths if vendor else ()))
        return next((bits for like, bits in widths if fnmatchcase(element, like)), None)

    def engines_for(self, ops: Iterable[str]) -> list[str]:
        """Return the engines that the tables list, and then those of the vendors of these ops."""
        found = list(self.engines)
        for vendor in _vendors_of(ops):
            found += _built_in(vendor).engines
        return list(dict.fromkeys(found))

    def storage_for(self, ops: Iterable[str]) -> Storage:
        """Return what the tables say of types, and then what the vendors of these ops do."""
        return joined([self.storage, *(_built_in(vendor).storage for vendor in _vendors_of(ops))])

    def _fitting(self, name: str) -> list[_Entry]:
        if name not in self._by_name:
            vendor = _VENDOR_OF.get(name.partition(".")[0])
            entries = (*self._entries, *(_built_in(vendor)._entries if vendor else ()))
            self._by_name[name] = [entry for entry in entries if entry.names(name)]
        return self._by_name[name]


BUILT_IN = Dialect()
"""The dialects that are described without any table of the user's."""


def _vendors_of(names: Iterable[str]) -> list[str]:
    """Return the vendors to whose dialects these ops or attributes belong."""
    return sorted({_VENDOR_OF.get(name.partition(".")[0], "") for name in names} - {""})


@cache
def _built_in(vendor: str) -> Dialect:
    folder = Path(__file__).with_name("built_in")
    tables = [table for file in sorted(folder.glob(f"{vendor}*.toml")) for table in tables_in(file)]
    found = read_dialect(tables, folder)
    return replace(found, _entries=tuple(replace(e, is_built_in=True) for e in found._entries))


def tables_in(file: Path) -> list[Table]:
    """Return the tables of a file that describes a dialect and nothing else."""
    tables = read_table(file).allow("dialect").tables("dialect")
    if not tables:
        remedy = "Add [[dialect]] tables, or let `npucov describe DUMP` write a start."
        raise NpucovError(read_table(file).file, "describes no op", remedy)
    return tables


def read_dialect(tables: Sequence[Table], base: Path) -> Dialect:
    """Check and join tables. `base` is where the modules of hooks are also looked for."""
    widths = tuple(pair for table in tables for pair in read_widths(table))
    engines = tuple(name for table in tables for name in _engines(table))
    about_ops = [table for table in tables if not table.data or set(table) - set(_LISTS)]
    read = [(table, entry) for table in about_ops for entry in _entries(table, base)]
    entries = tuple(entry for _, entry in read)
    answers = [entry.answer for entry in entries]
    hooks = [answer for answer in answers if isinstance(answer, Describer)]
    kinds = {answer.kind for answer in answers if isinstance(answer, Description) and answer.group}
    kinds.update(kind for hook in hooks for kind in hook.kinds)
    storage = joined(map(read_storage, tables))
    dialect = Dialect(tuple(sorted(kinds)), bool(hooks), widths, engines, storage, entries)
    for table, entry in read:
        engine = entry.shared.engine
        if not engine or engine in engines:
            continue
        if engine not in (known := dialect.engines_for(entry.ops)):
            remedy = f"{suggest(engine, [*known, 'host'])} {_LIST_THE_ENGINES}"
            raise table.error("engine", f"cannot be {engine!r}", remedy)
    return dialect


def _engines(table: Table) -> tuple[str, ...]:
    names = table.texts("engines") or ()
    for name in names:
        if name == "host":
            raise table.error("engines", "lists the host", "Leave it out: it is always the last.")
        if not re.fullmatch(r"\w[\w-]*", name) or names.count(name) > 1:
            raise table.error("engines", f"has {name!r}", "Give each engine one word, once.")
    return names


def _entries(table: Table, base: Path) -> list[_Entry]:
    """Return a table as an entry, or as one for each symbol that its `op` names after an `@`."""
    when = tuple(
        (name, tuple(value) if isinstance(value, list) else (value,))
        for name, value in dotted(table.table("when").data)
    )
    if "argument" in table:
        argument = table.allow("argument", "when").text("argument")
        if not argument:
            raise table.error("argument", "is empty", "Name the attribute that holds the name.")
        return [_Entry((), "*", when, Shared(), argument=argument)]
    own = ("kind",) if "hook" in table else KEYS
    besides = (*SHARED_KEYS, *reporting.KEYS)
    table.allow("op", "symbol", "when", "hook", "guess", *_LISTS, *own, *besides)
    is_guess = bool(table.flag("guess"))
    only_shares = not any(key in table for key in KEYS) and any(k in table for k in besides)
    answer: Description | Describer | None = None
    if "hook" in table and not is_guess:
        answer = Describer(load_hook(table, "hook", base), table.texts("kind") or ())
    elif not (is_guess or only_shares):
        answer = read_description(table)
    ops = ops_of(table)
    if not ops or not all("." in op for op in ops):
        raise table.error("op", "names no dialect", 'Write it as "acme.gemm" or "acme.*".')
    by_symbol: dict[str, list[str]] = {}
    for written in _written_ops(table):
        name, _, symbol = written.partition("@")
        by_symbol.setdefault(symbol or table.text("symbol") or "*", []).append(name)
    shared = read_shared(table)
    launch, gauges = table.text("launch", reporting.LAUNCHES), reporting.read_gauges(table)
    entry = _Entry((), "", when, shared, answer, is_guess=is_guess, launch=launch, gauges=gauges)
    return [replace(entry, ops=tuple(names), symbol=symbol) for symbol, names in by_symbol.items()]


def ops_of(table: Table) -> list[str]:
    """Return the names and globs of the ops that a table is about."""
    return [written.partition("@")[0] for written in _written_ops(table)]


def _written_ops(table: Table) -> list[str]:
    return [name for op in table.require("op").texts("op") or () for name in _spellings(table, op)]


def _spellings(table: Table, op: str) -> list[str]:
    """Return each name that braces stand for: `a.{b,c}` is `a.b` and `a.c`."""
    found = [""]
    for at, part in enumerate(_CHOICE.split(op)):
        choices = [choice.strip() for choice in part.split(",")] if at % 2 else [part]
        if len(found) * len(choices) > _MOST_SPELLINGS:
            raise table.error("op", f"stands for over {_MOST_SPELLINGS} names", "Use a glob.")
        found = [start + choice for start in found for choice in choices]
    return found
