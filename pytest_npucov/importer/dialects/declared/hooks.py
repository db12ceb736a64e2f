"""A function of the user's that describes the ops which a table cannot."""

from collections.abc import Mapping
from dataclasses import dataclass

from pytest_npucov.importer.dialects.declared.description import (
    KEYS,
    SHARED_KEYS,
    Description,
    DialectOp,
    read_description,
)
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.hooks import Hook
from pytest_npucov.support.tables import Table


@dataclass(frozen=True)
class Describer:
    hook: Hook
    kinds: tuple[str, ...]
    """The new kinds that the hook may return."""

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
        found = read_description(Table(data, place).allow(*KEYS, *SHARED_KEYS))
        if found.group and found.kind not in self.kinds:
            remedy = f'Add kind = "{found.kind}" to the [[dialect]] table that names the hook.'
            raise NpucovError(place, f"has the new kind {found.kind!r}", remedy)
        return found
