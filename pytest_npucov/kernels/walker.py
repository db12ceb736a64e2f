"""Runs through ops in order, keeping what is known of each value and emitting kernels."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from pytest_npucov.kernels import rules
from pytest_npucov.kernels.facts import Content, Facts
from pytest_npucov.kernels.graph import Buffer, Graph, Kernel, Role
from pytest_npucov.kernels.site import Declined, Effect, Rule, Site
from pytest_npucov.kernels.symbols import Scope, Symbols
from pytest_npucov.kernels.work import Tensor
from pytest_npucov.mlir.census import has_scalar_body, is_terminator
from pytest_npucov.mlir.forms import Form
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.support.errors import NpucovError

DEPTH_LIMIT = 128
"""Of calls and regions inside each other."""

_JUMPS = ("cf.br", "cf.cond_br", "cf.switch", "scf.condition", "torch.prim.Loop.condition")


@dataclass(slots=True, eq=False)
class Value:
    facts: Facts
    key: int
    """The same for equal facts, and quicker to hash."""
    buffer: Buffer | None = None
    items: "tuple[Value, ...]" = ()
    """Of a list of tensors."""


Names: TypeAlias = dict[str, Value]
Handler: TypeAlias = Callable[["Walker", Op, Names], None]


@dataclass(eq=False)
class Frame:
    """One expansion of a function. Its counts are for one run until the walk is over."""

    scope: Scope
    kernels: list[Kernel] = field(default_factory=list)
    calls: "list[tuple[Frame, int]]" = field(default_factory=list)
    results: Sequence[Value] = ()
    dispatches: int = 0
    runs: int = 0


class Walker:
    def __init__(
        self,
        module: Module,
        handlers: Mapping[str, Handler],
        own_rule: Callable[[Form], Rule | None],
    ) -> None:
        self.file = module.file
        self.symbols = Symbols.of(module)
        self.graph = Graph()
        self.frame = Frame(())
        self.finished: list[Frame] = []
        self.trips = 1
        self.doubt: str | None = None
        """Why the number of runs of the ops being walked is unknown."""
        self.load_time = False
        self.entry = ""
        self.rehearsing = False
        """Only constants are followed; no kernel is emitted and no region entered."""
        self.walked = 0
        self.globals: dict[Scope, Value] = {}
        self.weights: dict[str, Buffer] = {}
        self.expansions: dict[Hashable, Frame] = {}
        self.calling: list[Scope] = []
        self._depth = 0
        self._handlers = handlers
        self._own_rule = own_rule
        self._keys: dict[Facts, int] = {}
        self._handler_of: dict[Form, Handler | Value] = {}
        self._effects: dict[Hashable, tuple[Effect, tuple[Value, ...]]] = {}
        self._captures: dict[Hashable, tuple[object, tuple[int, ...]]] = {}
        self.unknown = self.value(Facts())

    def value(self, facts: Facts, buffer: Buffer | None = None) -> Value:
        return Value(facts, self._keys.setdefault(facts, len(self._keys)), buffer)

    def opaque(self, tensor: Tensor | None) -> Value:
        """A value of which only the type is known."""
        return self.value(Facts(tensor), tensor and Buffer(tensor, "computed"))

    def operands(self, op: Op, names: Names) -> list[Value]:
        return [names.get(name, self.unknown) for name in op.operands]

    def site(self, op: Op, names: Names) -> Site:
        return Site(
            op, tuple(value.facts for value in self.operands(op, names)), tuple(op.operands)
        )

    def define(self, op: Op, names: Names, values: Sequence[Value]) -> None:
        """Bind the op's results. Those that `values` lacks get their declared types."""
        missing = (
            Site(op, (), ()).results[len(values) :] if len(values) < op.form.result_count else ()
        )
        for name, value in zip(op.results, [*values, *map(self.opaque, missing)], strict=False):
            names[name] = value
            if name.endswith("#0"):
                names[name[:-2]] = value

    def error(self, op: Op, cause: str, remedy: str) -> NpucovError:
        return NpucovError(f"{self.file}:{op.line}", cause, remedy)

    @contextmanager
    def inside(self, op: Op, trips: int = 1, doubt: str | None = None) -> Iterator[None]:
        """Walk a region or a callee that runs `trips` times, or an unknown number."""
        if self._depth >= DEPTH_LIMIT:
            cause = f"calls and regions are nested more than {DEPTH_LIMIT} deep"
            raise self.error(op, cause, "Inline some of the calls before dumping.")
        outer = self.trips, self.doubt
        self.trips, self.doubt = self.trips * trips, self.doubt or doubt
        self._depth += 1
        yield
        self._depth -= 1
        self.trips, self.doubt = outer

    def run(self, ops: Sequence[Op], names: Names) -> list[Value]:
        """Walk a block, and return what its last op yields."""
        handler_of = self._handler_of
        self.walked += len(ops)
        for op in ops:
            handler = handler_of.get(op.form) or self._find_handler(op)
            if isinstance(handler, Value):
                names[op.names[0]] = handler
            else:
                handler(self, op, names)
        return self.operands(ops[-1], names) if ops else []

    def _find_handler(self, op: Op) -> Handler | Value:
        form = op.form
        found: Handler | Value | None = self._handlers.get(rules.name_of(form))
        ends_block = is_terminator(form.name) or form.name in _JUMPS
        if found is None and ends_block and not op.regions and not form.result_count:
            found = _nothing
        if own := self._own_rule(form):
            found = _trying(own, found if callable(found) else _applying(rules.rule_for(form)))
        if found is None:
            rule = rules.rule_for(form)
            found = _applying(rule)
            if form.result_count == 1 and not form.operands and not op.regions:
                effect = rules.apply(rule, Site(op, (), ()))
                if effect.work is None and effect.results and effect.results[0].tensor is None:
                    found = self.value(effect.results[0])  # half of a torch dump is constants
        self._handler_of[form] = found
        return found

    def apply(self, rule: Rule, op: Op, names: Names, tag: Hashable = None) -> None:
        """Do what the rule says of this op, asking it only if no op looked the same before."""
        form = op.form
        shape: object = form
        used = op.names[len(form.result_sizes) :]
        if op.regions and has_scalar_body(form.name):
            shape, used = self._captured(op)
        values = [names.get(name, self.unknown) for name in used]
        key = (shape, tag, *[value.key for value in values])
        known = self._effects.get(key)
        if known is None:
            effect = rules.apply(
                rule, Site(op, tuple(value.facts for value in values), tuple(used))
            )
            known = self._effects[key] = effect, tuple(map(self.value, effect.results))
        effect, results = known
        made = (
            self._emit(effect, results, op, values)
            if effect.work
            else self._pass_on(effect, results, values)
        )
        if len(made) == 1 == form.result_count:
            names[op.names[0]] = made[0]
        elif form.result_count:
            self.define(op, names, made)
        if op.regions and shape is form and effect.work and effect.work.kind == "unknown":
            self._handlers["<unknown region>"](self, op, names)

    def _pass_on(
        self, effect: Effect, results: Sequence[Value], values: list[Value]
    ) -> Sequence[Value]:
        if effect.views:
            sources = [values[at] if at < len(values) else self.unknown for at in effect.views]
            if (buffer := sources[0].buffer) and buffer.tensor.dtype == "handle":
                buffer.tensor = results[0].facts.tensor or buffer.tensor  # now its type is known
            return [
                Value(result.facts, result.key, source.buffer, source.items)
                for result, source in zip(results, sources, strict=False)
            ]
        return [
            Value(result.facts, result.key) if result.facts.tensor else result for result in results
        ]

    def _emit(
        self, effect: Effect, results: Sequence[Value], op: Op, values: list[Value]
    ) -> Sequence[Value]:
        work = effect.work
        if work is None or self.rehearsing:
            return results
        inputs = [
            item.buffer or _materialise(item)
            for at in effect.reads
            for item in values[at].items or (values[at],)
            if item.facts.tensor
        ]
        kernel = Kernel(
            work,
            op.form.wrapped_name or op.form.name,
            op.line,
            tuple(inputs),
            (),
            self.trips,
            self.load_time,
            self.entry,
            work.uncosted or self.doubt,
            effect.lowered,
            op.origin if op.form.location else None,
        )
        kernel.outputs = outputs = tuple([Buffer(t, "computed", "", kernel) for t in work.outputs])
        self.graph.kernels.append(kernel)
        self.frame.kernels.append(kernel)
        if work.kind == "fill":
            outputs[0].number = work.formula[0].value
        for at, buffer in zip(effect.writes, outputs, strict=False):
            target = values[at]
            target.buffer, target.facts = buffer, Facts(target.facts.tensor, buffer.number)
            target.key = self.value(target.facts).key
        supply = iter(outputs)
        return [Value(r.facts, r.key, next(supply, None)) if r.facts.tensor else r for r in results]

    def _captured(self, op: Op) -> tuple[object, list[str]]:
        """What the op looks like with its scalar body, and the outside values that it uses."""
        written, forms = op.names.copy(), [op.form]
        inner = _body_ops(op)
        for part in inner:
            written += part.names
            forms.append(part.form)
        if len(written) > 64:
            first = {name: at for at, name in reversed(list(enumerate(written)))}
            key = (*forms, *map(first.__getitem__, written))
        else:
            key = (*forms, *map(written.index, written))
        plan = self._captures.get(key)
        if plan is None:
            own = range(len(op.form.result_sizes), len(op.names))
            declared = {op.names[slot] for slot, _ in op.form.arguments}
            local = declared | {
                n
                for part in inner
                for n in (
                    part.names
                    if part.name[0] == "^"
                    else [*part.results, *part.names[: len(part.form.result_sizes)]]
                )
            }
            outside = {
                n: at for at, n in enumerate(written) if at >= len(op.names) and n not in local
            }
            places = [*(at for at in own if written[at] not in declared), *outside.values()]
            plan = self._captures[key] = object(), tuple(places)
        return plan[0], [written[at] for at in plan[1]]


def _body_ops(op: Op) -> list[Op]:
    found = []
    for region in op.regions:
        for block in region:
            if block.label:
                found.append(block.label)
            for inner in block.ops:
                found.append(inner)
                if inner.regions:
                    found += _body_ops(inner)
    return found


def _materialise(value: Value) -> Buffer:
    """The buffer of a tensor that no kernel made: a constant, or memory not yet written."""
    tensor, const = value.facts
    role: Role = "computed" if const is None or const is Content.UNWRITTEN else "constant"
    number = float(const) if isinstance(const, int | float) else None
    value.buffer = Buffer(tensor or Tensor(None, "?"), role, number=number)
    return value.buffer


def _applying(rule: Rule) -> Handler:
    return lambda walker, op, names: walker.apply(rule, op, names)


def _trying(own: Rule, otherwise: Handler) -> Handler:
    def handler(walker: Walker, op: Op, names: Names) -> None:
        try:
            walker.apply(own, op, names, tuple(op.symbols))
        except Declined:
            otherwise(walker, op, names)

    return handler


def _nothing(walker: Walker, op: Op, names: Names) -> None:
    """A terminator's operands are taken by whatever runs its block."""
