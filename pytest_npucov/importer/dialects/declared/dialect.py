"""A user's own dialect: the `[[dialect]]` tables of a target file, and the hooks that they name."""

import importlib
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from pytest_npucov.importer.dialects.declared.description import (
    KEYS,
    Description,
    DialectOp,
    read_description,
)
from pytest_npucov.support.errors import NpucovError, suggest
from pytest_npucov.support.files import read_text, shown
from pytest_npucov.support.tables import Table

if TYPE_CHECKING:
    from pytest_npucov.importer.toolkit.site import Rule
    from pytest_npucov.mlir.forms import Form


@dataclass(frozen=True)
class _Hook:
    name: str
    function: Callable[[DialectOp], object]
    file: Path | None
    kinds: tuple[str, ...]

    def describe(self, op: DialectOp) -> Description | None:
        try:
            answer = self.function(op)
        except (Exception, SystemExit) as error:
            cause = f"the hook {self.name} raised {error!r} on {op.name}"
            remedy = "Mend the hook. It may return None for an op that it cannot describe."
            raise NpucovError(_raised_at(error, self.file, self.name), cause, remedy) from error
        if answer is None:
            return None
        place = f"the answer of {self.name} for {op.name}"
        if not isinstance(answer, Mapping):
            remedy = 'Return a dict such as {"kind": "matmul"}, or None.'
            raise NpucovError(place, f"is {answer!r}", remedy)
        data = {str(key): list(v) if isinstance(v, tuple) else v for key, v in answer.items()}
        found = read_description(Table(data, place).allow(*KEYS))
        if found.group and found.kind not in self.kinds:
            remedy = f'Add kind = "{found.kind}" to the [[dialect]] table that names the hook.'
            raise NpucovError(place, f"has the new kind {found.kind!r}", remedy)
        return found


@dataclass(frozen=True)
class _Entry:
    ops: tuple[str, ...]
    symbol: str
    answer: Description | _Hook

    def describe(self, op: DialectOp) -> Description | None:
        if not fnmatchcase(op.symbol, self.symbol):
            return None
        return self.answer.describe(op) if isinstance(self.answer, _Hook) else self.answer


@dataclass(frozen=True)
class Dialect:
    """The ops that a target describes. The first table that fits an op decides."""

    kinds: tuple[str, ...]
    """The kinds that the tables add to the built-in ones."""
    files: tuple[Path, ...]
    """The sources of the hooks."""
    _entries: tuple[_Entry, ...]

    def rule_for(self, form: "Form") -> "Rule | None":
        """Return the rule that the tables give for ops of this form, or None if none fits."""
        fitting = [e for e in self._entries if any(fnmatchcase(form.name, op) for op in e.ops)]
        if not fitting:
            return None
        # Imported late, because a run that is answered from the cache needs no parser.
        from pytest_npucov.importer.dialects.declared.rules import rule_by

        return rule_by(lambda op: next(filter(None, (e.describe(op) for e in fitting)), None))


def read_dialect(tables: Sequence[Table], base: Path) -> Dialect:
    """Hook files are beside their target file; hook modules are also looked for in `base`."""
    entries = []
    kinds: set[str] = set()
    files: set[Path] = set()
    for table in tables:
        table.allow("op", "symbol", "hook", *(("kind",) if "hook" in table else KEYS))
        answer: Description | _Hook
        if "hook" in table:
            answer = _read_hook(table, base)
            kinds.update(answer.kinds)
            files.update([answer.file] if answer.file else [])
        else:
            answer = read_description(table)
            kinds.update([answer.kind] if answer.group else [])
        ops = table.require("op").texts("op") or ()
        if not ops or not all("." in op for op in ops):
            raise table.error("op", "names no dialect", 'Write it as "acme.gemm" or "acme.*".')
        entries.append(_Entry(ops, table.text("symbol") or "*", answer))
    return Dialect(tuple(sorted(kinds)), tuple(sorted(files)), tuple(entries))


def _read_hook(table: Table, base: Path) -> _Hook:
    written = table.text("hook") or ""
    source, _, name = written.rpartition(":")
    if not source or not name.isidentifier():
        remedy = 'Write it as "file.py:function" or "module:function".'
        raise table.error("hook", f"cannot be {written!r}", remedy)
    folder = Path(table.file).absolute().parent
    path = folder / source if source.endswith(".py") else None
    if path and not path.is_file():
        remedy = "Give its path from the folder of the target file."
        raise table.error("hook", f"names {shown(path)}, which is not a file", remedy)
    before = sys.path.copy()
    sys.path += [str(folder), str(base)]
    try:
        module = _run_file(path) if path else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        cause = f"cannot be loaded: {_raised_at(error, path, source)} raised {error!r}"
        raise table.error("hook", cause, "Mend the hook's file, or its name here.") from error
    finally:
        sys.path[:] = before
    function = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if callable(value)]
        raise table.error("hook", f"names {name}, which {source} lacks", suggest(name, known))
    file = getattr(module, "__file__", None)
    return _Hook(written, function, Path(file) if file else None, table.texts("kind") or ())


def _run_file(path: Path) -> ModuleType:
    """Run a file as a module. An import could use bytecode that misses an edit just made."""
    module = ModuleType(f"npucov_hook_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(read_text(path), path, "exec"), vars(module))
    return module


def _raised_at(error: BaseException, file: Path | None, otherwise: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    return f"{shown(file)}:{lines[-1]}" if file and lines else otherwise
