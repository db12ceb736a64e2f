"""What the `npu_graph` fixture gives: a level to query, and the rows that a query selects."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, NoReturn, TypeVar

from pytest_npucov.api.model import Model, manifest_of
from pytest_npucov.api.query import filters
from pytest_npucov.api.query.rows import Level, QueriedDispatch, QueriedKernel, QueriedTransfer
from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.layers.tree import lineage
from pytest_npucov.report.text import layer_name
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.files import shown

Row = TypeVar("Row", QueriedKernel, QueriedDispatch, QueriedTransfer)
_ROWS_SHOWN = 20
_EMPTY = "matches nothing, so nothing was checked"


class GraphQuery:
    """A model's kernels, dispatches and transfers at one level, for one call."""

    def __init__(self, model: Model, target: str | None = None, level: str | None = None) -> None:
        self._model, self._target = model, target
        self.level = model._known_level(level)

    def __repr__(self) -> str:
        return f"<GraphQuery {self._model.name} at {self.level}>"

    def at(self, level: str) -> "GraphQuery":
        """Return the same model at another level."""
        __tracebackhide__ = True
        return GraphQuery(self._model, self._target, level)

    def kernels(self, *, load_time: bool = False, **given: Any) -> "Selection[QueriedKernel]":
        """Select kernels. The parts of a composite are tried too, unless it matches as a whole."""
        __tracebackhide__ = True
        names = self._names("kernels", given, load_time=load_time)
        tests = filters.compiled(filters.KERNEL_FILTERS, names, given).values()

        def matching(kernels: Iterable[Kernel]) -> Iterator[QueriedKernel]:
            for kernel in kernels:
                is_real = not kernel.work.is_free or "updates" in given
                row = self._level.kernel(kernel) if kernel.load_time == load_time else None
                if row and is_real and all(test.selects(row) for test in tests):
                    yield row
                else:
                    yield from matching(kernel.parts)

        rows = list(matching(self._level.graph.kernels))
        return Selection(rows, self, names, filters.KERNEL_FILTERS)

    def dispatches(
        self, *, load_time: bool = False, commands: bool = False, **given: Any
    ) -> "Selection[QueriedDispatch]":
        """Select dispatches, and with `commands=True` the runtime's copies and fills too."""
        __tracebackhide__ = True
        names = self._names("dispatches", given, load_time=load_time, commands=commands)
        if names.undispatched:
            raise names.undispatched
        found = [each for each in self._level.graph.all_dispatches if each.load_time == load_time]
        rows = [self._level.dispatch(each) for each in found if commands or not each.is_command]
        return self._selection(rows, names, filters.DISPATCH_FILTERS, given)

    def transfers(self, **given: Any) -> "Selection[QueriedTransfer]":
        """Select the tensors that move between devices, or between the NPU and the host."""
        __tracebackhide__ = True
        names = self._names("transfers", given)
        return self._selection(self._level.transfers(), names, filters.TRANSFER_FILTERS, given)

    def _selection(
        self,
        rows: Sequence[Row],
        names: filters.Names,
        table: Mapping[str, filters.Filter],
        given: Mapping[str, Any],
    ) -> "Selection[Row]":
        __tracebackhide__ = True
        tests = filters.compiled(table, names, given).values()
        chosen = [row for row in rows if all(test.selects(row) for test in tests)]
        return Selection(chosen, self, names, table)

    @cached_property
    def _level(self) -> Level:
        model = self._model
        placed = model._levels.placement(self.level, model.target(self._target).name)
        return Level(model.graph(self.level), placed, model._settings.npu_devices)

    def _names(self, rows: str, given: Mapping[str, Any], **flags: object) -> filters.Names:
        """Return what a query's filters may name. A kernel of unknown kind could be anything."""
        __tracebackhide__ = True
        model, graph = self._model, self._level.graph
        written = _written({**given, **{key: value for key, value in flags.items() if value}})
        place = f"{model.name} at {self.level}: {rows}({written})"
        if not all(isinstance(flag, bool) for flag in flags.values()):
            raise NpucovError(
                place, f"has no truth value for {' or '.join(flags)}", "Give True or False."
            )
        unknown = KernelTable(self._level.per_call).where(lambda k: k.work.kind == "unknown")
        remedy = "Describe the op, or set allow_uncosted = true to query without it."
        if unknown and model._partial != "allow" and rows != "dispatches":
            first = unknown.rows[0]
            cause = f"cannot tell what {first.op} on line {first.line} does: {first.uncosted}"
            raise NpucovError(place, cause, remedy)
        manifest = manifest_of(model)
        own = (pattern.kind for pattern in model._settings.patterns)
        kinds = {*GROUP_OF, *own, *model._levels.dialect.kinds, *manifest.lowering.kinds}
        modules = {path for data in manifest.levels.values() for path in data.layers}
        modules.update(path for kernel in graph.kernels for path in lineage(kernel.layer))
        remedy = 'Compile with --compile-to=stream, and ask at("stream") or at("flow").'
        undispatched = NpucovError(place, "is at a level that has no dispatches", remedy)
        return filters.Names(
            self._level, place, kinds, modules, None if graph.is_dispatched else undispatched
        )


class Selection(Generic[Row]):
    """Some rows in program order. A loop over none is an error, since `all(...)` would pass."""

    def __init__(
        self,
        rows: Sequence[Row],
        query: GraphQuery,
        names: filters.Names,
        table: Mapping[str, filters.Filter],
    ) -> None:
        self.rows: list[Row] = list(rows)
        self._query, self._names, self._table = query, names, table

    def __repr__(self) -> str:
        return f"<{self._names.place}: {len(self.rows)} rows>"

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        __tracebackhide__ = True
        self._refuse_if_empty()
        return iter(self.rows)

    @property
    def count(self) -> int:
        """Return how often the rows run in one call. That is their number, if no loop is around."""
        return sum(row.trips for row in self.rows)

    def assert_none(self) -> None:
        """Fail if there is any row."""
        __tracebackhide__ = True
        if self.rows:
            self._fail(f"expected none, found {len(self.rows)}", dict.fromkeys(self.rows, ""))

    def assert_at_most(self, most: int) -> None:
        """Fail if the rows run more than `most` times in a call, or if there are none."""
        __tracebackhide__ = True
        self._refuse_if_empty()
        if self.count > most:
            self._fail(f"expected at most {most}, found {self.count}", dict.fromkeys(self.rows, ""))

    def assert_all(self, test: Callable[[Row], object] | None = None, /, **given: Any) -> None:
        """Fail unless there are rows, and each passes the filters and the function given."""
        __tracebackhide__ = True
        if not (given or callable(test)):
            remedy = "Give it filters, or a function of a row."
            raise NpucovError(self._names.place, "has nothing to check in assert_all()", remedy)
        tests = filters.compiled(self._table, self._names, given)
        self._refuse_if_empty()
        offending = {}
        for row in self.rows:
            broken = {
                key: each for key, each in tests.items() if not (each.holds or each.selects)(row)
            }
            if broken or (test and not test(row)):
                offending[row] = "; ".join(f"{key}: {t.shown(row)}" for key, t in broken.items())
        if offending:
            wanted = " and ".join(filter(None, [_written(given), test and "the function"]))
            self._fail(f"{len(offending)} of {len(self.rows)} do not meet {wanted}", offending)

    def _refuse_if_empty(self) -> None:
        __tracebackhide__ = True
        if not self.rows:
            remedy = "If that is what the test should say, use assert_none()."
            raise AssertionError(printable(f"{self._names.place} {_EMPTY}. {remedy}"))

    def _fail(self, cause: str, rows: Mapping[Row, str]) -> NoReturn:
        __tracebackhide__ = True
        file = shown(self._query._model._dumps.files[self._query.level])
        lines = [f"{self._names.place}: {cause}"]
        for row, note in list(rows.items())[:_ROWS_SHOWN]:
            told = f"{row} in {layer_name(row.layer)}"
            if row.trips != 1:
                told += f", {row.trips} times"
            if note:
                told += f" ({note})"
            lines.append(f"  {file}:{row.line}: {told}")
        if len(rows) > _ROWS_SHOWN:
            lines.append(f"  and {len(rows) - _ROWS_SHOWN} more")
        raise AssertionError("\n".join(map(printable, lines)))


def _written(given: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in given.items())
