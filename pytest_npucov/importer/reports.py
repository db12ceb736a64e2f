"""Reads the launches and the figures that a dump's ops report, as descriptions point them out."""

from collections.abc import Iterator, Sequence

from pytest_npucov.graph.readings import Reading
from pytest_npucov.graph.reported import HOST, Launch
from pytest_npucov.importer.dialects.declared.attributes import symbol_of, values_of
from pytest_npucov.importer.dialects.declared.description import DialectOp
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.dialects.declared.printed import bare_numbers
from pytest_npucov.importer.dialects.declared.reporting import Gauge
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.mlir.locations import as_layer

_LOOPS = ("scf.for", "scf.forall", "scf.parallel", "scf.while", "affine.for", "affine.parallel")


class Reports:
    """All that one module reports."""

    def __init__(self, module: Module, dialect: Dialect, op_names: Sequence[str]) -> None:
        """`op_names` are those of the module's ops. Most dumps have none that reports anything."""
        self.launches: list[Launch] = []
        self.order: list[str] = []
        """The names of the ops that report anything, as they are written."""
        self._readings: dict[tuple[str, str], Reading] = {}
        self._dialect = dialect
        self._reporting = set(filter(dialect.reports, op_names))
        self.engines = dialect.engines_for(self._reporting)
        if self._reporting:
            for op, function, parent, is_repeated in _in_context(module):
                if op.name in self._reporting:
                    self.order.append(op.name)
                    self._read(op, function, parent, is_repeated)

    @property
    def readings(self) -> list[Reading]:
        return list(self._readings.values())

    def _read(self, op: Op, function: str, parent: Op | None, is_repeated: bool) -> None:
        described = DialectOp(op.name, symbol_of(op), (), (), {}, tuple(op.symbols))
        values = values_of(op)
        values.setdefault("inside", (parent and parent.symbol_name) or "")
        if numbers := bare_numbers(op.form):
            values.setdefault("number", numbers[0])
        launch, gauges = self._dialect.reported_by(described, values)
        if launch in ("gemm", "other"):
            engine = self._dialect.shared(described, values).engine or HOST
            program = (described.symbol or op.name).rpartition(".")[2]
            self.launches.append(Launch(engine, program, launch == "gemm", _sources(op), op.line))
        for gauge in gauges:
            amount = values.get(gauge.amount) if isinstance(gauge.amount, str) else gauge.amount
            if amount is not None or gauge.how == "sum":  # a sum with a gap is unknown
                self._add(gauge, function, op, amount, is_repeated)

    def _add(self, gauge: Gauge, function: str, op: Op, amount: object, is_repeated: bool) -> None:
        about = gauge.name, gauge.how, gauge.unit, gauge.higher_is_better, gauge.explains
        reading = self._readings.setdefault((gauge.name, function), Reading(*about, function, {}))
        amounts = reading.by_source
        if amounts is None:
            return
        if not isinstance(amount, int | float) or (is_repeated and gauge.how != "max"):
            reading.by_source = None
        elif gauge.how == "sum":
            source = next(iter(_sources(op)), "")
            amounts[source] = amounts.get(source, 0) + amount
        else:
            amounts[""] = max(amounts.get("", amount), amount)


def _sources(op: Op) -> tuple[str, ...]:
    names = tuple(filter(None, map(as_layer, op.location_names)))
    if names or op.origin is None:
        return names
    return ("{}:{}".format(*op.origin),)


def _in_context(module: Module) -> Iterator[tuple[Op, str, Op | None, bool]]:
    """Yield each op in order, with its function, the op around it, and whether it is in a loop."""
    pending: list[tuple[Op, str, Op | None, bool]]
    pending = [(op, "", None, False) for part in reversed(module.parts) for op in reversed(part)]
    while pending:
        op, function, parent, is_repeated = pending.pop()
        yield op, function, parent, is_repeated
        if op.name.endswith(".func"):
            function = op.symbol_name or ""
        is_repeated = is_repeated or op.name in _LOOPS
        for region in reversed(op.regions):
            for block in reversed(region):
                pending += [(inner, function, op, is_repeated) for inner in reversed(block.ops)]
