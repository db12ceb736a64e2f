"""Gives each kernel the attributes of its op, and counts those of all that makes no kernel."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.traits import NONE, RELATIVE, Attributes, merged
from pytest_npucov.importer import registry
from pytest_npucov.importer.toolkit.facts import Content, Facts
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.importer.unread.attributes import attributes_of, kept, shaped_types
from pytest_npucov.importer.unread.tables import known_of
from pytest_npucov.importer.unread.written import Written
from pytest_npucov.mlir.census import all_graph_level_ops, has_scalar_body, is_terminator
from pytest_npucov.mlir.forms import Form
from pytest_npucov.mlir.ir import Module, Op, label_text
from pytest_npucov.mlir.syntax import REGION, Label, Node, String, items_of, split

_SIGNATURE = {"arg_attrs": "argument", "res_attrs": "result"}
_DYNAMIC = (("dynamic sizes", "yes"),)
_PREDICATE = f"{RELATIVE}predicate"
_FORM = attrgetter("form")


class Parted(NamedTuple):
    carried: Attributes
    """Those that go with the op's kernels."""
    relative: Attributes
    relative_text: str


@lru_cache(1 << 10)
def _parted(attributes: Attributes) -> Parted:
    relative = tuple(pair for pair in attributes if pair[0].startswith(RELATIVE))
    text = "".join(value for _, value in relative).replace(" ", "")
    return Parted(tuple(pair for pair in attributes if pair not in relative), relative, text)


class Unread:
    """What no rule reads in one module. Each form is taken apart once."""

    def __init__(
        self,
        names: Collection[str],
        roles: dict[str, str],
        noise_of: Callable[[Op], Collection[str]],
    ) -> None:
        """`names` are the symbols that only name something in the module. `roles` says which ops
        are a function, a global or a module, and `noise_of` what descriptions add to the list.
        """
        self._names, self._roles, self._noise_of = names, roles, noise_of
        self.signatures: list[str] = []
        """Those of `Graph.signatures`, once `idle` has counted."""
        self._described: dict[Form, Collection[str]] = {}
        """The noise of the description which was chosen for a form."""
        self._in_kernels: set[Form] = set()
        self._own: dict[Form, Parted] = {}
        """The attributes of the forms that have made kernels, if no symbol is among them."""
        self._of_use: dict[Op, Attributes] = {}
        self._of_form: dict[Form, Attributes] = {}
        self._with_symbols: dict[Hashable, Attributes] = {}
        self._symbol_places: dict[Form, list[int]] = {}

    def of(self, op: Op) -> Attributes:
        """Return the attributes of an op's own statement."""
        form = op.form
        if (found := self._of_form.get(form)) is not None:
            return found
        if (places := self._symbol_places.get(form)) is not None:
            found = self._with_symbols.get(self._key(op, places))
        if found is None:
            found = self._read(op)
        return found

    def add_own(self, kernel: Kernel, op: Op) -> None:
        """Give a kernel the attributes of the op that has made it."""
        work = kernel.work
        if work.is_free:  # it only stands for an address that the op works out
            return
        if work.kind != "fill":  # one that only starts an accumulator will be no kernel
            self._in_kernels.add(op.form)
        own = self._own.get(op.form)
        if own is None:
            own = _parted(self.of(op))
            if op.form in self._of_form:
                self._own[op.form] = own
        kernel.attributes = own.carried
        kernel.relative += own.relative_text

    def of_use(self, site: Site, effect: Effect) -> Parted | None:
        """Return what an op has besides its statement: a body, or operands that are options."""
        op = site.op
        if effect.noise is not None:
            self._described[op.form] = effect.noise
        if effect.work is None:
            return None
        found: list[tuple[str, str]] = []
        if site.in_dispatch and any(None in (t.shape or ()) for t in shaped_types(op.form.items)):
            found += _DYNAMIC
        name = registry.name_of(op.form)
        if has_scalar_body(op.name):
            found += [pair for inner in _inside(op) for pair in self.of(inner)]
            works = filter(None, [effect.work, *[part.work for part in effect.split]])
            # A comparison that only chooses one of its operands has been read as a max or a min.
            if not any(step.op == "cmp" for work in works for step in work.formula):
                found = [pair for pair in found if pair[0] != _PREDICATE]
        elif registry.is_front_end(name) and not site.in_dispatch:
            options = ",".join(filter(None, map(_option, site.operands)))
            if options:
                found += kept([("constants", options)], known_of(name), self._noise(op), None)
        return _parted(merged(found)) if found else None

    def add_use(self, kernel: Kernel, op: Op, use: Parted) -> None:
        """Add what `of_use` found, for this op or for one that looks the same."""
        if use.carried:
            kernel.attributes = merged([*kernel.attributes, *use.carried])
        if use.relative:
            self._of_use[op] = use.relative
            kernel.relative += use.relative_text

    def idle(self, module: Module) -> dict[str, dict[str, dict[str, int]]]:
        """Count the values of each attribute that no kernel carries, once the walk is over."""
        counts: Counter[tuple[str, Attributes]] = Counter()
        plain: Counter[str] = Counter()
        ops = all_graph_level_ops(module)
        forms = list(map(_FORM, ops))
        samples = dict(zip(forms, ops, strict=True))
        for op in samples.values():
            self.of(op)  # which tells whether the ops of its form differ in their symbols
        # One op stands for all that are like it.
        alike = Counter(zip(forms, map(self._of_use.get, ops), strict=True))
        groups = [
            (samples[form], use, count)
            for (form, use), count in alike.items()
            if form not in self._symbol_places
        ]
        groups += [(op, self._of_use.get(op), 1) for op in ops if op.form in self._symbol_places]
        for op, use, count in groups:
            form, attributes = op.form, self.of(op)
            if form in self._in_kernels:
                attributes = _parted(attributes).relative
            if use:
                attributes = merged([*attributes, *use])
            if attributes or form not in self._in_kernels:
                counts[self._owner(form), attributes] += count
            else:
                plain[self._owner(form)] += count
            if self._roles.get(form.name) == "function":
                parts = [(role, self._of_part(op, role, items)) for role, items in _signature(form)]
                for part in parts:
                    counts[part] += count
                if any(attributes for _, attributes in parts):
                    self.signatures += [repr(parts)] * count
        # Kernels without any matter only as the `none` of what others of their op have.
        owners = {owner for owner, _ in counts}
        counts.update({(owner, ()): count for owner, count in plain.items() if owner in owners})
        return _by_value(counts)

    def _owner(self, form: Form) -> str:
        return self._roles.get(form.name) or registry.name_of(form)

    def _noise(self, op: Op) -> Collection[str]:
        return self._described[op.form] if op.form in self._described else self._noise_of(op)

    def _read(self, op: Op) -> Attributes:
        form, owner = op.form, self._owner(op.form)
        places: list[int] = []

        def symbolic(symbol: Label | String) -> str:
            if isinstance(symbol, Label):
                places.append(symbol.index)
            return self._symbol(op, symbol)

        items = form.items
        if owner in self._roles.values() and not form.is_generic:
            items = _declaration(items, owner)
        written = Written(items, with_bare=not known_of(owner).reads_bare)
        if owner == "function":
            written.named = [pair for pair in written.named if pair[0] not in _SIGNATURE]
        found = attributes_of(op, written, owner, symbolic, self._noise(op))
        if places:
            self._symbol_places[form] = places
            self._with_symbols[self._key(op, places)] = found
        else:
            self._of_form[form] = found
        return found

    def _of_part(self, op: Op, role: str, items: Sequence[Node]) -> Attributes:
        if not items:
            return ()
        written = Written(items, with_bare=False)
        noise = self._noise(op)
        return attributes_of(op, written, role, lambda symbol: self._symbol(op, symbol), noise)

    def _key(self, op: Op, places: list[int]) -> Hashable:
        return op.form, *[self._symbol(op, Label(at)) for at in places]

    def _symbol(self, op: Op, symbol: Label | String) -> str:
        label = op.labels[symbol.index] if isinstance(symbol, Label) else symbol.text
        name = label_text(label)
        return f"@{name}" if label[0] == "@" and name not in self._names else "@"


def _by_value(counts: Counter[tuple[str, Attributes]]) -> dict[str, dict[str, dict[str, int]]]:
    """An op that lacks an attribute which others of its name have counts as having `none`."""
    found: dict[str, dict[str, dict[str, int]]] = {}
    for owner, attributes in sorted(counts):
        if attributes or not is_terminator(owner):
            found.setdefault(owner, {}).update({name: {} for name, _ in attributes})
    for (owner, attributes), count in counts.items():
        own = dict(attributes)
        for name, values in found.get(owner, {}).items():
            value = own.get(name, NONE)
            values[value] = values.get(value, 0) + count
    return found


def _declaration(items: Sequence[Node], role: str) -> tuple[Node, ...]:
    """Return a custom form without the symbol that it defines and a function's signature."""
    left = [item for item in items if item != "=" and not isinstance(item, Label)]
    left = [item for item in left if not items_of(item, "(")]
    if role == "function" and "attributes" not in left:  # a dictionary is then a result's
        left = [item for item in left if not items_of(item, "{")]
    return tuple(left)


def _signature(form: Form) -> Iterator[tuple[str, Sequence[Node]]]:
    """Yield `argument` or `result` for each of a function's, with its dictionary if it has one."""
    if form.is_generic:
        type_ = next((run for _, run in Written(form.items).named if "->" in run), ())
        lists = [items_of(form.attributes.get(name), "[") or () for name in _SIGNATURE]
        sides = [split(own) or split(side) for own, side in zip(lists, _sides(type_), strict=True)]
    else:
        sides = [split(side) for side in _sides(form.items)]
    for role, runs in zip(_SIGNATURE.values(), sides, strict=True):
        for run in runs:
            yield role, [item for item in run if items_of(item, "{")]


def _sides(items: Sequence[Node]) -> tuple[Sequence[Node], Sequence[Node]]:
    """Return what is written for the arguments of a function, and for its results."""
    lists = (items_of(item, "(") for item in items)
    arguments = next((inside for inside in lists if inside is not None), ())
    after = items[items.index("->") + 1 :][:1] if "->" in items else ()
    if not after or after[0] == REGION:
        return arguments, ()
    results = items_of(after[0], "(")
    return arguments, after if results is None else results


def _inside(op: Op) -> Iterator[Op]:
    for region in op.regions:
        for block in region:
            for inner in block.ops:
                yield inner
                yield from _inside(inner)


def _option(facts: Facts) -> str:
    """Return an operand that stands for an attribute, as an axis or a mode does in torch.

    A real number is a scale or a bias, and a tensor is data unless it has the type of sizes.
    """
    tensor, const = facts
    if const is None or (tensor and tensor.dtype != "i64") or isinstance(const, float | Content):
        return ""
    if isinstance(const, tuple):
        is_whole = all(isinstance(item, int) for item in const)
        return f"[{','.join(map(str, const))}]" if is_whole else ""
    return str(const)
