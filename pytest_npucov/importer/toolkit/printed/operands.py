"""Finds the operands of IREE's ops, which the custom and the generic form list in different orders.

A position is an index into `Op.operands`. The answers depend only on an op's form.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from pytest_npucov.importer.toolkit.site import Site
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import REGION, Group, Label, Node, Slot, String, items_of, split

_ACCESS_BITS = {"ro": 1, "wo": 2, "rw": 3}
_PARAMETER_ORDERS = {
    "parameter.load": "scope key start size",
    "parameter.read": "scope key start target _ offset size",
    "parameter.gather": "scope key start target _ offset size",
    "tensor.parameter.load": "scope key start _ size",
    "async.parameter.load": "_ scope key start size",
    "async.parameter.read": "target _ offset _ size scope key start",
    "async.parameter.gather": "scope key start target _ offset _ size",
}


@dataclass(frozen=True, eq=False)
class Order:
    """Names for an op's operands, as each form lists them.

    `...` stands for any number of operands, so `"source ... size"` names the first and the last.
    The timepoint in a custom form's `await(...)` is left out. Where the generic form gives the
    sizes of its groups of operands, each name before `...` stands for the first of one group.
    """

    custom: str
    generic: str = ""
    """Empty if it is the same."""

    def __call__(self, op: Op) -> dict[str, int]:
        """Return the position of each named operand that the op has."""
        site = Site(op, (), ())
        awaited = site.mentioned(site.attribute("await"))
        positions = [at for at in range(len(op.operands)) if at not in awaited]
        order = self.generic if op.form.is_generic and self.generic else self.custom
        head, _, tail = (part.split() for part in order.partition("..."))
        found = dict(zip(reversed(tail), reversed(positions), strict=False))
        if site.integers("operandSegmentSizes"):
            return found | {name: at for n, name in enumerate(head) for at in site.segment(n)[:1]}
        return found | dict(zip(head, positions, strict=False))


class Argument(NamedTuple):
    """The positions of a value that a dispatch or a call is given, and of its range of bytes."""

    value: int
    offset: int | None = None
    length: int | None = None
    access: int = 0
    """Bit 1 is set if it is read and bit 2 if it is written; 0 if the op does not say."""


def arguments(op: Op) -> list[Argument]:
    """Return what a dispatch or a call passes in its parentheses, without the workload."""
    site = Site(op, (), ())
    if not op.form.is_generic:
        lists = (items_of(item, "(") for before, item in _with_previous(op) if before != "on")
        runs = split(next((items for items in lists if items is not None), ()))
        return list(filter(None, (_written_argument(site, run) for run in runs)))
    first = 0 if op.name.endswith("call") else 1  # a dispatch starts with its workload
    passed = site.segment(first) if site.segment(0) or site.segment(1) else range(len(op.operands))
    if not op.name.startswith(("stream.async.", "stream.cmd.call")):
        return [Argument(at) for at in passed]
    types = _operand_types(op)
    resources = [at for at in passed if at < len(types) and _is_resource(types[at])]
    lengths = site.segment(first + (3 if op.name == "stream.cmd.call" else 4))
    accesses = _accesses(site.attribute("resource_operand_accesses")) or [0] * len(resources)
    ranges = zip(resources, site.segment(first + 2), lengths, accesses, strict=False)
    ranged = {fields[0]: Argument(*fields) for fields in ranges}
    return [ranged.get(at, Argument(at)) for at in passed]


def bindings(op: Op) -> list[Argument]:
    """Return the resources of a `stream.cmd.dispatch`: `ro %resource[%offset for %length]`."""
    site = Site(op, (), ())
    if op.form.is_generic:
        accesses = _accesses(site.attribute("resource_accesses"))
        listed = zip(site.segment(2), site.segment(4), site.segment(5), accesses, strict=False)
        return [Argument(*fields) for fields in listed]
    runs = [run for run in braced(op) if run[0] in _ACCESS_BITS]
    return list(filter(None, (_written_argument(site, run) for run in runs)))


def ties(op: Op) -> list[int | None]:
    """Return for each result the position of the operand that it updates in place, or None.

    In the custom form that is where the result's type repeats the operand's name.
    """
    site, items, count = Site(op, (), ()), op.form.items, op.form.result_count
    found: list[int | None]
    if op.form.is_generic:
        passed = arguments(op)
        indices = site.integers("tied_operands") or ()
        found = [passed[index].value if 0 <= index < len(passed) else None for index in indices]
    else:
        after = items[items.index("->") + 1 :] if "->" in items else ()
        written = tuple(takewhile(lambda item: item not in ("=", "count", REGION), after))
        runs = split(items_of(written[0], "(") or written) if written else []
        slots = [next((item for item in run if isinstance(item, Slot)), None) for run in runs]
        found = [next(iter(site.mentioned(slot)), None) for slot in slots]
    return [*found, *[None] * count][:count]


def declared_types(op: Op) -> dict[int, Node]:
    """Return the types that an op writes for its operands, in `ins`, `outs` or a signature."""
    site, found = Site(op, (), ()), dict[int, Node]()
    for listed in (site.attribute("ins"), site.attribute("outs")):
        items = items_of(listed, "(") or ()
        types = [run[0] for run in split(items[items.index(":") + 1 :])] if ":" in items else []
        found.update(zip(site.mentioned(listed), types, strict=False))
    types = _operand_types(op)
    return found or (dict(enumerate(types)) if len(types) == len(op.operands) else {})


def braced(op: Op) -> list[Sequence[Node]]:
    """Return the entries that an op lists between braces, or else the whole op as one entry."""
    items = op.form.items
    listed = next((inside for item in items if (inside := items_of(item, "{"))), ())
    return split(listed) if len(listed) > 1 else [items]


def _with_previous(op: Op) -> list[tuple[Node, Node]]:
    return list(pairwise(("", *op.form.items)))


def _written_argument(site: Site, run: Sequence[Node]) -> Argument | None:
    """Read `%value`, or `ro %value[%offset for %length]` with or without `ro` and `to %end`."""
    untyped = tuple(takewhile(lambda item: item != ":", run))
    value, *limits = site.mentioned(Group("[", untyped)) or (-1,)
    access = _ACCESS_BITS.get(run[0], 0) if isinstance(run[0], str) else 0
    if value < 0:
        return None
    return Argument(value, limits[0], limits[-1], access) if limits else Argument(value)


def _accesses(listed: Node | None) -> list[int]:
    """Read the generic form's `[1 : i32, 2 : i32]`."""
    return [run[0] if isinstance(run[0], int) else 0 for run in split(items_of(listed, "[") or ())]


def _operand_types(op: Op) -> list[Node]:
    items = op.form.items
    signature = items[items.index(":") + 1 :] if ":" in items and "->" in items else ()
    before = tuple(takewhile(lambda item: item != "->", signature))
    return [run[0] for run in split((before and items_of(before[0], "(")) or before)]


def _is_resource(type_: Node) -> bool:
    return (type_.name if isinstance(type_, Group) else type_) == "!stream.resource"


class LoadedParameter(NamedTuple):
    """One parameter that an op loads. The numbers are positions of operands."""

    key: Label | String | int
    """Its name: an operand, or in older releases a literal."""
    start: int
    size: int
    target: int | None = None
    """The resource that it is read into; None if it gets one of its own."""
    offset: int | None = None


def parameters(op: Op) -> list[LoadedParameter]:
    """Return what a `parameter.load`, `parameter.read` or `parameter.gather` op loads."""
    site = Site(op, (), ())
    if op.form.is_generic:
        return _generic_parameters(site)
    found = []
    for entry in braced(op):  # `key[%start] : type{%size}` or `key[%start] -> %to[%at for %size]`
        lists = [at for at, item in enumerate(entry) if at and items_of(item, "[")]
        written = entry[lists[0] - 1] if lists else None
        key = site.mentioned(written)[0] if isinstance(written, Slot) else written
        if not isinstance(key, Label | String | int):
            continue
        start, *rest = site.mentioned(Group("[", tuple(entry[lists[0] :]))) or (0,)
        ranged = site.mentioned(entry[lists[1]]) if len(lists) > 1 else ()
        if ranged:
            found.append(LoadedParameter(key, start, ranged[-1], rest[0], ranged[0]))
        elif rest:
            found.append(LoadedParameter(key, start, rest[-1]))
    return found


def _generic_parameters(site: Site) -> list[LoadedParameter]:
    """Read the operands in the order of IREE's definitions of these ops."""
    op, way = site.op, site.op.name.removeprefix("stream.").removeprefix("cmd.")
    written = items_of(site.attribute("source_keys"), "[") or [site.attribute("source_key")]
    literals = [node for node in written if isinstance(node, String)]
    order = _PARAMETER_ORDERS.get(way, "").split()
    order = [name for name in order if not literals or name not in ("scope", "key")]
    if site.integers("operandSegmentSizes"):
        groups = {name: site.segment(n) for n, name in enumerate(order)}
    else:
        groups = dict(zip(order, [(at,) for at in range(len(op.operands))], strict=False))
    keys: Sequence[String | int] = literals or groups.get("key", ())
    listed = zip(keys, groups.get("start", ()), groups.get("size", ()), strict=False)
    target, offsets = next(iter(groups.get("target", ())), None), iter(groups.get("offset", ()))
    return [LoadedParameter(*fields, target, next(offsets, None)) for fields in listed]
