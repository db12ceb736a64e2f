"""Runs through ops in order, keeping what is known of each value and emitting kernels."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any, TypeAlias, TypeVar

from pytest_npucov.graph.kernel import Buffer, Dispatch, Graph, Kernel, Request
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.importer import registry
from pytest_npucov.importer.interpret.captures import Captures
from pytest_npucov.importer.interpret.memory import Resource
from pytest_npucov.importer.interpret.offsets import Offsets
from pytest_npucov.importer.interpret.ports import Body
from pytest_npucov.importer.interpret.symbols import ROLES, Function, Scope, Symbols
from pytest_npucov.importer.interpret.values import Allocation, External, Frame, Names, Value
from pytest_npucov.importer.toolkit.facts import Facts
from pytest_npucov.importer.toolkit.printed.operands import Order
from pytest_npucov.importer.toolkit.site import Effect, Rule, Site
from pytest_npucov.importer.unread.collecting import Parted, Unread
from pytest_npucov.mlir.census import has_scalar_body
from pytest_npucov.mlir.forms import Form
from pytest_npucov.mlir.ir import Module, Op
from pytest_npucov.support.errors import NpucovError

DEPTH_LIMIT = 128
"""How deep calls and regions may be nested."""
UNBOUNDED = "it is in a loop whose trip count is only known at run time"

_Answer = TypeVar("_Answer")

Handler: TypeAlias = Callable[["Walker", Op, Names], object]
"""Walks one op. Unlike a rule it may look beyond the op: into regions, callees and globals."""


def _declared_results(op: Op) -> tuple[Tensor | None, ...]:
    return Site(op, (), ()).results


class Walker:
    def __init__(
        self,
        module: Module,
        find: Callable[["Walker", Op], Handler | Value],
        noise_of: Callable[[Op], Collection[str]],
    ) -> None:
        """`find` gives the handler for all ops of one form, or their value if it is constant.

        `noise_of` gives the attributes of an op that descriptions add to the list of noise.
        """
        self.module = module
        self.symbols = Symbols.of(module)
        self.unread = Unread(self.symbols.names, ROLES, noise_of)
        self.graph = Graph()
        self.frame = Frame((), runs=1)
        self.finished: list[Frame] = []
        self.trips = 1
        self.doubt: str | None = None
        """Why the number of runs of the ops being walked is unknown."""
        self.in_loop = False
        self.load_time = False
        self.entry = ""
        self.dispatch: Dispatch | None = None
        self.device = ""
        """The device that the op being walked, or one around it, names."""
        self.wrapper = ""
        self.body: Body | None = None
        """The body of the dispatch that is being worked out."""
        self.rehearsing = False
        """A loop is being tried out to find its trips: constants are followed, and nothing else."""
        self.walked = 0
        self.globals: dict[Scope, Value] = {}
        self.state: dict[Scope, Value] = {}
        """What each global that is state holds when a call starts."""
        self.current: dict[Scope, Value] = {}
        """What those hold now that this call has used."""
        self.weights: dict[str, Buffer] = {}
        self.expansions: dict[Hashable, Frame] = {}
        self.callees: dict[Hashable, Function | None] = {}
        self.calling: list[Scope] = []
        self.bodies: dict[Hashable, Body] = {}
        self.offsets: dict[Op, Offsets] = {}
        self.inlined: dict[Op, Value] = {}
        """The constants inside executables. Each is there once, however often it is launched."""
        self.allocations: list[Allocation] = []
        self.requests: list[Request] = []
        self.lasting: dict[Request, Resource] = {}
        """The memory that each request for a result got."""
        self.step: int | None = None
        """The serial step that the next launch runs in; None until a list of commands begins."""
        self.command_steps: dict[Kernel, int] = {}
        """That of each copy and fill, whose launches are made when the walk ends."""
        self.consumed: set[Buffer] = set()
        """The buffers in resources that have been read."""
        self.untyped: set[Buffer] = set()
        """The buffers in resources of which only the size is known so far."""
        self.preloaded: list[Buffer] = []
        """The weights that initializers put into resources, whether or not a call uses them."""
        self.ways: dict[Op, tuple[str, str]] = {}
        """The two devices of each copy that says where it comes from or goes to."""
        self.externals: list[External] = []
        self.earlier: Callable[[], Sequence[External]] = tuple
        """Returns the external kernels of the model's dump before this one."""
        self.found: set[External] = set()
        """Those of them that have been met here."""
        self._depth = 0
        self._answers: dict[Hashable, Any] = {}
        self._find = find
        self._handlers: dict[Form, Handler | Value] = {}
        self._keys: dict[Facts, int] = {}
        self._effects: dict[Hashable, tuple[Effect, tuple[Value, ...], Parted | None]] = {}
        self._captures = Captures()
        self.unknown = self.value(Facts())

    def value(self, facts: Facts, buffer: Buffer | None = None) -> Value:
        return Value(facts, self._keys.setdefault(facts, len(self._keys)), buffer)

    def opaque(self, tensor: Tensor | None) -> Value:
        """Return a value of which only the type is known."""
        return self.value(Facts(tensor), tensor and Buffer(tensor, "computed"))

    def alias(self, value: Value, facts: Facts) -> Value:
        """Return a value with the same buffer as `value`, but with other facts."""
        other = self.value(facts, value.buffer)
        other.place, other.device = value.place, value.device
        return other

    def varying(self, value: Value) -> Value:
        """Return the value as a later trip of a loop sees it, with its content unknown."""
        return self.alias(value, Facts(value.facts.tensor))

    def overwrite(self, target: Value, facts: Facts, buffer: Buffer | None) -> None:
        """Change what a piece of memory holds, under every name that it has."""
        if (old := target.buffer) and old.role == "weight" and not self.load_time:
            old.role = "state"
            self.graph.state.append(old)
        target.facts, target.key, target.buffer = facts, self.value(facts).key, buffer

    def weight(self, tensor: Tensor, name: str) -> Buffer:
        """Return the buffer of a weight. A name has one buffer, however often it is loaded."""
        buffer = self.weights.get(name) or Buffer(tensor, "weight", name)
        if name not in self.weights and not self.rehearsing:
            self.graph.weights.append(buffer)
            if name:
                self.weights[name] = buffer
        return buffer

    def operands(self, op: Op, names: Names) -> list[Value]:
        return list(map(names.get, op.operands, repeat(self.unknown)))

    def once(self, question: Callable[[Op], _Answer], op: Op) -> _Answer:
        """Return the answer to a question about an op, asking it only once for each form."""
        answer: _Answer
        try:
            answer = self._answers[question, op.form]
        except KeyError:
            answer = self._answers[question, op.form] = question(op)
        return answer

    def named(self, order: Order, op: Op, names: Names) -> dict[str, Value]:
        """Return an op's operands by name. One that the op lacks is unknown."""
        given = self.operands(op, names)
        found = {name: given[at] for name, at in self.once(order, op).items()}
        return defaultdict(lambda: self.unknown, found)

    def site(self, op: Op, names: Names) -> Site:
        facts = tuple([value.facts for value in self.operands(op, names)])
        return Site(op, facts, tuple(op.operands))

    def declared_results(self, op: Op) -> tuple[Tensor | None, ...]:
        """Return the results as the op declares them, with None for one that is no tensor."""
        return self.once(_declared_results, op)

    def define(self, op: Op, names: Names, values: Sequence[Value] = ()) -> None:
        """Bind the op's results. Those that `values` lacks get their declared types."""
        if values and op.form.result_sizes == (1,):
            names[op.names[0]] = values[0]
            return
        if len(values) < op.form.result_count:
            values = [*values, *map(self.opaque, self.declared_results(op)[len(values) :])]
        for at, name in enumerate(op.results):
            names[name] = value = values[at]
            if name.endswith("#0"):
                names[name[:-2]] = value

    def error(self, op: Op, cause: str, remedy: str) -> NpucovError:
        return NpucovError(f"{self.module.file}:{op.line}", cause, remedy)

    @contextmanager
    def inside(self, op: Op, trips: int = 1, doubt: str | None = None) -> Iterator[None]:
        """Walk a region or a callee that runs `trips` times, or an unknown number."""
        if self._depth >= DEPTH_LIMIT:
            cause = f"calls and regions are nested more than {DEPTH_LIMIT} deep"
            raise self.error(op, cause, "Inline some of the calls before dumping.")
        outer = self.trips, self.doubt, self.in_loop
        self.trips, self.doubt = self.trips * trips, self.doubt or doubt
        self.in_loop = self.in_loop or trips > 1 or doubt == UNBOUNDED
        self._depth += 1
        yield
        self._depth -= 1
        self.trips, self.doubt, self.in_loop = outer

    @contextmanager
    def apart(self, body: Body, frame: Frame) -> Iterator[None]:
        """Walk the body of a dispatch for one trip. Its kernels go to `body`, not to the graph."""
        outer = self.body, self.frame, self.finished, self.expansions, self.trips, self.doubt
        kernels, self.graph.kernels = self.graph.kernels, body.kernels
        self.body, self.frame, self.finished, self.expansions = body, frame, [], {}
        self.trips, self.doubt = 1, None
        in_loop, self.in_loop = self.in_loop, False
        yield
        self.in_loop = in_loop
        self.body, self.frame, self.finished, self.expansions, self.trips, self.doubt = outer
        self.graph.kernels = kernels

    def run(self, ops: Sequence[Op], names: Names) -> list[Value]:
        """Walk a block, and return what its last op yields."""
        handlers = self._handlers
        self.walked += len(ops)
        for op in ops:
            handler = handlers.get(op.form)
            if handler is None:
                handler = handlers[op.form] = self._find(self, op)
            if callable(handler):
                handler(self, op, names)
            else:
                names[op.names[0]] = handler
        return self.operands(ops[-1], names) if ops else []

    def walked_ops(self) -> set[str]:
        """Return the names of the ops that have been walked."""
        return {form.name for form in self._handlers}

    def apply(self, rule: Rule, op: Op, names: Names, detail: Hashable = None) -> Effect:
        """Do what the rule says of this op, asking it only if no op looked the same before.

        `detail` is whatever else the rule looks at, besides the form and the operands' facts.
        """
        form = op.form
        look: object = form
        if op.regions and has_scalar_body(form.name):
            look, used = self._captures.of(op)
        else:
            used = op.names[len(form.result_sizes) :]
        inside = self.body is not None
        values, keys = [], [look, rule, detail, inside]
        for name in used:
            value = names.get(name, self.unknown)
            values.append(value)
            keys.append(value.key)
        key = tuple(keys)
        known = self._effects.get(key)
        if known is None:
            facts = tuple([value.facts for value in values])
            site = Site(op, facts, tuple(used), resources=self.module.resources, in_dispatch=inside)
            effect = registry.apply(rule, site)
            besides = self.unread.of_use(site, effect)
            known = self._effects[key] = effect, tuple(map(self.value, effect.results)), besides
        effect, results, besides = known
        if effect.split and not self.rehearsing:
            for part in effect.split:
                if part.work:
                    own = [self.value(facts) for facts in part.results]
                    values += self._perform(part, part.work, own, op, values, besides)
            made = self._view(effect, results, values)
        elif effect.work and not self.rehearsing:
            made = self._perform(effect, effect.work, results, op, values, besides)
        elif effect.views:
            made = self._view(effect, results, values)
        else:  # a tensor gets a value of its own, since it may be given a buffer later
            made = [Value(r.facts, r.key) if r.facts.tensor else r for r in results]
        if len(made) == 1 == form.result_count:
            names[op.names[0]] = made[0]
        elif form.result_count:
            self.define(op, names, made)
        return effect

    def emit(self, work: Work, op: Op, inputs: Sequence[Buffer], lowered: bool = False) -> Kernel:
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
            lowered,
            op.origin if op.form.location else None,
        )
        outputs = []
        for tensor in work.outputs:
            outputs.append(Buffer(tensor, "computed", "", kernel))
        kernel.outputs = tuple(outputs)
        if work.kind == "fill" and work.formula and work.outputs:
            kernel.outputs[0].number = work.formula[0].value
        kernel.dispatch, kernel.device, kernel.wrapper = self.dispatch, self.device, self.wrapper
        self.unread.add_own(kernel, op)
        self.add(kernel)
        return kernel

    def add(self, kernel: Kernel) -> None:
        self.graph.kernels.append(kernel)
        self.frame.repeated.append(kernel)

    def _perform(
        self,
        effect: Effect,
        work: Work,
        results: Sequence[Value],
        op: Op,
        values: list[Value],
        besides: Parted | None,
    ) -> list[Value]:
        inputs = []
        for at in effect.reads:
            for item in values[at].items or (values[at],):
                if item.facts.tensor and (buffer := item.buffer or item.materialised()):
                    inputs.append(buffer)
        kernel = self.emit(work, op, inputs, effect.lowered)
        if besides:
            self.unread.add_use(kernel, op, besides)
        outputs, device = kernel.outputs, kernel.device
        if not device:
            for value in values:
                if value.device:
                    device = kernel.device = value.device
                    break
        if effect.writes:
            for at, buffer in zip(effect.writes, outputs, strict=False):
                self.overwrite(values[at], Facts(values[at].facts.tensor, buffer.number), buffer)
        if len(results) == 1 == len(outputs) and (only := results[0]).facts.tensor:  # as most have
            return [Value(only.facts, only.key, outputs[0], (), None, device)]
        supply = iter(outputs)
        return [
            Value(r.facts, r.key, next(supply, None), device=device) if r.facts.tensor else r
            for r in results
        ]

    def _view(self, effect: Effect, results: Sequence[Value], values: list[Value]) -> list[Value]:
        made = []
        for result, at in zip(results, effect.views, strict=False):
            source = values[at] if at < len(values) else self.unknown
            if (buffer := source.buffer) and buffer.tensor.dtype == "handle":
                buffer.tensor = result.facts.tensor or buffer.tensor  # now its type is known
            device = self.device or source.device
            made.append(Value(result.facts, result.key, buffer, source.items, source.place, device))
        return made
