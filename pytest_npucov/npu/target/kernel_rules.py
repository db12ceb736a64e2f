"""A target's `[[kernel]]` rules: what they accept, and why they refuse."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, Work
from pytest_npucov.npu.target.dtypes import STEPS, check_dtype
from pytest_npucov.support.tables import Table


class _Size(NamedTuple):
    words: str
    of: Callable[[Work], Iterable[int | None]]


def _ranks(work: Work) -> Iterable[int | None]:
    # Unit dimensions come and go between levels, so they must not decide a placement.
    shapes = (tensor.shape for tensor in (*work.inputs, *work.outputs))
    return [None if shape is None else sum(size != 1 for size in shape) for shape in shapes]


def _largest(values: Iterable[int | None]) -> list[int | None]:
    values = list(values)
    return [None] if None in values else [max((value or 0 for value in values), default=0)]


_SIZES = {
    "batch": _Size("a batch", lambda work: [gemm.batch for gemm in work.gemms]),
    "m": _Size("m", lambda work: [gemm.m for gemm in work.gemms]),
    "n": _Size("n", lambda work: [gemm.n for gemm in work.gemms]),
    "k": _Size("k", lambda work: [gemm.k for gemm in work.gemms]),
    "rank": _Size("a rank", lambda work: _largest(_ranks(work))),
    "elements": _Size(
        "a tensor size", lambda work: _largest(t.elements for t in (*work.inputs, *work.outputs))
    ),
    "reduced": _Size("a reduced length", lambda work: [work.reduced]),
    "window": _Size("a window", lambda work: work.window.taps if work.window else ()),
    "stride": _Size("a stride", lambda work: work.window.strides if work.window else ()),
}
_MOST_LISTED = 4
_GEMM_SIZES = ("batch", "m", "n", "k")
_TESTS: dict[str, tuple[str, Callable[[int, int], bool]]] = {
    "min": ("of at least", lambda size, limit: size >= limit),
    "max": ("of at most", lambda size, limit: size <= limit),
    "multiple_of": ("that is a multiple of", lambda size, limit: size % limit == 0),
}


class Limit(NamedTuple):
    """For example ("max", "k", 4096)."""

    test: str
    size: str
    value: int


@dataclass(frozen=True, order=True)
class KernelRule:
    """One way in which the NPU takes one kind of kernel. An empty list allows anything."""

    kind: str
    dtypes: tuple[str, ...] = ()
    accumulators: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    limits: tuple[Limit, ...] = ()

    def takes_dtypes(self, dtypes: Iterable[str]) -> bool:
        return not self.dtypes or all(dtype in self.dtypes for dtype in dtypes)

    def objection(self, work: Work) -> str:
        """What the rule needs of `work` besides its dtype, or "" if it is met."""
        accumulator = work.accumulator
        if self.accumulators and accumulator and accumulator not in self.accumulators:
            return f"needs to accumulate in {either(self.accumulators)}, not {accumulator}"
        if self.steps:
            used = {step.op for step in work.formula} - FREE_STEPS - MOVING_STEPS
            if missing := sorted(used.difference(self.steps)):
                return f"cannot do {either(missing)}"
        for test, size, value in self.limits:
            words, holds = _TESTS[test]
            found = list(_SIZES[size].of(work))
            if work.uncosted and not found and size in _GEMM_SIZES:
                found = [None]
            for actual in found:
                if actual is None:
                    return "has sizes that are not known"
                if not holds(actual, value):
                    return f"needs {_SIZES[size].words} {words} {value}, not {actual}"
        return ""

    def conditions(self) -> list[str]:
        """Everything but the dtypes, in words."""
        said = [f"{_SIZES[s].words} {_TESTS[test][0]} {value}" for test, s, value in self.limits]
        said += [f"accumulates in {either(self.accumulators)}"] if self.accumulators else []
        return said + ([f"steps {' '.join(self.steps)}"] if self.steps else [])


def either(words: Sequence[str]) -> str:
    """`a, b or c`."""
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def refusal(rules: Sequence[KernelRule], work: Work, dtypes: Sequence[str]) -> str:
    """Why none of a kind's rules takes `work` with inputs of `dtypes`; "" if one does."""
    if not rules:
        return f"the target has no {work.kind} kernel"
    objections = [rule.objection(work) for rule in rules if rule.takes_dtypes(dtypes)]
    if objections:
        return "" if "" in objections else f"{work.kind} {objections[0]}"
    allowed = sorted({dtype for rule in rules for dtype in rule.dtypes})
    if wrong := [dtype for dtype in dtypes if dtype not in allowed]:
        if len(allowed) > _MOST_LISTED:
            return f"{work.kind} does not take {' or '.join(wrong)} inputs"
        return f"{work.kind} needs {either(allowed)} inputs, not {' and '.join(wrong)}"
    return f"{work.kind} cannot mix {' and '.join(dtypes)} inputs"


def read_rules(table: Table, kinds: Collection[str]) -> list[KernelRule]:
    """The rules of one `[[kernel]]` table, one for each kind that it names."""
    table.allow("kind", "dtypes", "accumulators", "steps", *_TESTS).require("kind")
    dtypes, accumulators = _names(table, "dtypes"), _names(table, "accumulators")
    for key, names in (("dtypes", dtypes), ("accumulators", accumulators)):
        for name in names:
            check_dtype(table, key, name)
    steps, limits = _names(table, "steps", STEPS), _limits(table)
    return [
        KernelRule(k, dtypes, accumulators, steps, limits) for k in _names(table, "kind", kinds)
    ]


def _names(table: Table, key: str, choices: Collection[str] | None = None) -> tuple[str, ...]:
    names = table.texts(key, choices)
    if names == ():
        raise table.error(key, "is empty, so the rule takes nothing", "Name at least one.")
    return tuple(sorted(set(names or ())))


def _limits(table: Table) -> tuple[Limit, ...]:
    found: dict[tuple[str, str], int] = {}
    for test in _TESTS:
        # As keys of the rule itself, so that an error finds this rule's line and not the first's.
        sizes = replace(table, data={f"{test}.{k}": v for k, v in table.table(test).data.items()})
        for key in sizes.allow(*(f"{test}.{size}" for size in _SIZES)):
            found[test, key.partition(".")[2]] = sizes.integer(key, least=1) or 1
    for size in _SIZES:
        if found.get(("min", size), 0) > found.get(("max", size), math.inf):
            raise table.error("min", f"puts {size} above its max", "Make min the smaller one.")
    return tuple(sorted(Limit(test, size, value) for (test, size), value in found.items()))
