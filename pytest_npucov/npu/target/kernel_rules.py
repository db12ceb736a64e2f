"""A target's `[[kernel]]` rules: what they accept, and why they refuse."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel, gemm_parts, input_dtypes, is_constant, leaves
from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, Work
from pytest_npucov.npu.target.choices import CHOICES
from pytest_npucov.npu.target.sizes import SIZES, Values
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.hooks import Hook

_MOST_LISTED = 4
TESTS: dict[str, tuple[str, Callable[[float, int], bool]]] = {
    "min": ("of at least", lambda size, limit: size >= limit),
    "max": ("of at most", lambda size, limit: size <= limit),
    "multiple_of": ("that is a multiple of", lambda size, limit: size % limit == 0),
}
FLAGS = {"constant_weights": "constant weights", "static_shapes": "static shapes"}
# Beside other work in a dispatch, these become the addresses and types of its loads and stores.
_ADDRESSING_KINDS = frozenset(
    {"transpose", "broadcast", "copy", "slice", "insert", "concat", "pad", "pack", "fill", "cast"}
)
Names = tuple[str, ...]


class Limit(NamedTuple):
    """For example ("max", "k", 4096)."""

    test: str
    size: str
    value: int


@dataclass(frozen=True)
class KernelRule:
    """One way in which the NPU takes one kind of kernel. What is left empty allows anything."""

    kind: str
    dtypes: Names = ()
    accumulators: Names = ()
    steps: Names = ()
    limits: tuple[Limit, ...] = ()
    one_of: tuple[tuple[str, Names], ...] = ()
    """For a size, the values that it may have: `2` along any axis, or `3x3` as a whole."""
    choices: tuple[tuple[str, Names], ...] = ()
    """For a key of `CHOICES`, what is allowed."""
    operand_dtypes: tuple[Names, ...] = ()
    flags: Names = ()
    """The keys of `FLAGS` that are true."""
    epilogues: Names | None = None
    """The kinds and steps that may follow it in its launch; None allows any."""
    predicate: str = ""
    hook: Hook | None = field(default=None, compare=False, repr=False)
    """The function that `predicate` names."""

    @property
    def looks_around(self) -> bool:
        """Return whether the answer depends on more than the kernel's work."""
        return bool(self.hook) or self.epilogues is not None or "constant_weights" in self.flags

    def takes_dtypes(self, dtypes: Iterable[str]) -> bool:
        return not self.dtypes or all(dtype in self.dtypes for dtype in dtypes)

    def takes_tail(self, work: Work) -> bool:
        """Return whether `work` may follow this rule's kernel in its launch."""
        if self.epilogues is None or work.kind in self.epilogues:
            return True
        return work.kind == "elementwise" and arithmetic(work).issubset(self.epilogues)

    def objections(self, kernel: Kernel) -> list[str]:
        """Return what the rule needs of a kernel besides its dtype, and does not find."""
        work = kernel.work
        found = [*self._of_choices(work), *self._of_dtypes(kernel), *self._of_sizes(work)]
        found += self._of_surroundings(kernel)
        return found or ([] if self.hook is None else _ask(self.hook, kernel))

    def conditions(self) -> list[str]:
        """Return everything that the rule demands but the dtypes, in words."""
        said = [f"{SIZES[s].words} {TESTS[test][0]} {value}" for test, s, value in self.limits]
        said += [f"{SIZES[size].words} of {either(values)}" for size, values in self.one_of]
        said += [f"the {CHOICES[key].words} {either(values)}" for key, values in self.choices]
        said += [
            f"operand {n} in {either(names)}" for n, names in enumerate(self.operand_dtypes, 1)
        ]
        said += [FLAGS[flag] for flag in self.flags]
        said += [f"accumulates in {either(self.accumulators)}"] if self.accumulators else []
        said += [f"steps {' '.join(self.steps)}"] if self.steps else []
        if self.epilogues is not None:
            said.append(
                f"epilogues {' '.join(self.epilogues)}" if self.epilogues else "no epilogue"
            )
        return said + ([f"what {self.predicate} allows"] if self.predicate else [])

    def _of_choices(self, work: Work) -> Iterator[str]:
        for key, allowed in self.choices:
            choice = CHOICES[key]
            for actual in choice.of(work):
                if actual is None or not any(choice.fits(actual, name) for name in allowed):
                    found = "and its own is not known" if actual is None else f"not {actual}"
                    yield f"needs the {choice.words} {either(allowed)}, {found}"
                    break

    def _of_dtypes(self, kernel: Kernel) -> Iterator[str]:
        work = kernel.work
        if self.accumulators and work.accumulator and work.accumulator not in self.accumulators:
            yield f"needs to accumulate in {either(self.accumulators)}, not {work.accumulator}"
        operands = [*gemm_parts(kernel), work][0].inputs if self.operand_dtypes else ()
        for n, (tensor, allowed) in enumerate(zip(operands, self.operand_dtypes, strict=False), 1):
            if tensor.dtype not in allowed:
                yield f"needs operand {n} in {either(allowed)}, not {tensor.dtype}"
        if self.steps and (missing := sorted(arithmetic(work).difference(self.steps))):
            yield f"cannot do {either(missing)}"

    def _of_sizes(self, work: Work) -> Iterator[str]:
        for test, size, limit in self.limits:
            words, holds = TESTS[test]
            for actual in SIZES[size].of(work):
                if actual is None:
                    yield "has sizes that are not known"
                elif not holds(actual, limit):
                    yield f"needs {SIZES[size].words} {words} {limit}, not {_spell([actual])}"
        for size, allowed in self.one_of:
            values = SIZES[size].of(work)
            if None in values:
                yield "has sizes that are not known"
            elif _spell(values) not in allowed and any(_spell([v]) not in allowed for v in values):
                yield f"needs {SIZES[size].words} of {either(allowed)}, not {_spell(values)}"

    def _of_surroundings(self, kernel: Kernel) -> Iterator[str]:
        work = kernel.work
        if "static_shapes" in self.flags:
            for tensor in [t for t in (*work.inputs, *work.outputs) if t.elements is None][:1]:
                yield f"needs static shapes, not {tensor}"
        if "constant_weights" in self.flags and not has_constant_weights(kernel):
            yield "needs constant weights, and these are worked out in each call"
        if self.epilogues is not None:
            refused = {tail.work.kind for tail in _tails(kernel) if not self.takes_tail(tail.work)}
            if refused:
                yield f"cannot be followed by {either(sorted(refused))} in its dispatch"


def arithmetic(work: Work) -> set[str]:
    """Return the scalar operations of a work, without casts and moves."""
    return {step.op for step in work.formula} - FREE_STEPS - MOVING_STEPS


def only_addresses(kernel: Kernel) -> bool:
    """Return whether a kernel only moves or casts data, or works out positions in it."""
    work = kernel.work
    is_position = work.kind == "elementwise" and (work.dtype == "index" or not work.inputs)
    has_no_indices = work.kind == "gather" and len(work.inputs) == 1 and not work.other_flops
    return not work.uncosted and (work.kind in _ADDRESSING_KINDS or is_position or has_no_indices)


def has_constant_weights(kernel: Kernel) -> bool:
    """Return whether a matrix operand is made from weights and constants alone."""
    part = next((part for part in leaves([kernel]) if part.work.gemms), kernel)
    return any(map(comes_from_constants, part.inputs[:2]))


def comes_from_constants(operand: Buffer) -> bool:
    """Return whether a buffer is constant, or is made from constants as a dequantised weight is."""
    pending, seen = [operand], {operand}
    while pending:
        buffer = pending.pop()
        if not is_constant(buffer):
            if buffer.producer is None or buffer.producer.work.gemms:
                return False
            pending += [source for source in buffer.producer.inputs if source not in seen]
            seen.update(buffer.producer.inputs)
    return True


def either(words: Sequence[str]) -> str:
    """Return the words as `a, b or c`."""
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def refusal(rules: Sequence[KernelRule], kernel: Kernel) -> str:
    """Return why none of a kind's rules takes a kernel, or "" if one does.

    The reason is that of the rule which comes nearest, among those for the kernel's dtypes.
    """
    kind, dtypes = kernel.work.kind, input_dtypes(kernel)
    if not rules:
        return f"the target has no {kind} kernel"
    if fitting := [rule for rule in rules if rule.takes_dtypes(dtypes)]:
        nearest = min((rule.objections(kernel) for rule in fitting), key=_distance)
        return f"{kind} {nearest[0]}" if nearest else ""
    allowed = sorted({dtype for rule in rules for dtype in rule.dtypes})
    if wrong := [dtype for dtype in dtypes if dtype not in allowed]:
        if len(allowed) > _MOST_LISTED:
            return f"{kind} does not take {' or '.join(wrong)} inputs"
        return f"{kind} needs {either(allowed)} inputs, not {' and '.join(wrong)}"
    return f"{kind} cannot mix {' and '.join(dtypes)} inputs"


def _distance(objections: list[str]) -> tuple[bool, bool]:
    """Return how far a rule is from a kernel. One for another variant or mode is farthest."""
    others = tuple(f"needs the {CHOICES[key].words}" for key in ("variants", "resize_modes"))
    return bool(objections), any(text.startswith(others) for text in objections)


def _spell(values: Values) -> str:
    return "x".join(f"{value:.10g}" if isinstance(value, float) else str(value) for value in values)


def _tails(kernel: Kernel) -> Iterator[Kernel]:
    """Yield the kernels that compute on a kernel's result inside its dispatch."""
    own, results = set(leaves([kernel])), set(kernel.outputs)
    for other in kernel.dispatch.kernels if kernel.dispatch else ():
        if other not in own and not results.isdisjoint(other.inputs):
            results.update(other.outputs)
            if not only_addresses(other):
                yield other


def _ask(predicate: Hook, kernel: Kernel) -> list[str]:
    name = str(KernelName.of(kernel))
    remedy = "Return the reason as a string, or None to take the kernel."
    answer = predicate.call(kernel, name, f"Mend the predicate. {remedy}")
    if answer is not None and not isinstance(answer, str):
        raise NpucovError(f"the answer of {predicate.name} for {name}", f"is {answer!r}", remedy)
    return [f"is refused by the target's predicate: {printable(answer)}"] if answer else []
