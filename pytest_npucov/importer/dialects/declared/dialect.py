"""A user's own dialect: the `[[dialect]]` tables of a target file, and the hooks that they name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_npucov.importer.dialects.declared.description import (
    KEYS,
    Description,
    DialectOp,
    read_description,
)
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.hooks import Hook, load_hook
from pytest_npucov.support.tables import Table

if TYPE_CHECKING:
    from pytest_npucov.importer.toolkit.site import Rule
    from pytest_npucov.mlir.forms import Form


@dataclass(frozen=True)
class _Hook:
    hook: Hook
    kinds: tuple[str, ...]

    def describe(self, op: DialectOp) -> Description | None:
        remedy = "Mend the hook. It may return None for an op that it cannot describe."
        answer = self.hook.call(op, op.name, remedy)
        if answer is None:
            return None
        place = f"the answer of {self.hook.name} for {op.name}"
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
            answer = _Hook(load_hook(table, "hook", base), table.texts("kind") or ())
            kinds.update(answer.kinds)
            files.update([answer.hook.file] if answer.hook.file else [])
        else:
            answer = read_description(table)
            kinds.update([answer.kind] if answer.group else [])
        ops = table.require("op").texts("op") or ()
        if not ops or not all("." in op for op in ops):
            raise table.error("op", "names no dialect", 'Write it as "acme.gemm" or "acme.*".')
        entries.append(_Entry(ops, table.text("symbol") or "*", answer))
    return Dialect(tuple(sorted(kinds)), tuple(sorted(files)), tuple(entries))
