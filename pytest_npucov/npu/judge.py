"""Whether a target could take a kernel, judged by its kernel rules alone."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, REDUCING_STEPS, Step, Work
from pytest_npucov.npu.target.kernel_rules import KernelRule, refusal

# One op at the torch level and several after it. Both forms must get the same answer.
_GROUPS_WITH_A_FORMULA = ("activation", "normalisation", "softmax")


class Support(NamedTuple):
    """A target's answer for one kernel."""

    supported: bool
    reason: str = ""
    by_parts: bool = False


class Judge:
    """Applies a target's kernel rules, once for each distinct work."""

    def __init__(self, rules: Iterable[KernelRule]) -> None:
        # Every NPU has a DMA engine, whether or not its target lists it.
        self._rules: dict[str, list[KernelRule]] = {"dma": [KernelRule("dma")]}
        for rule in rules:
            self._rules.setdefault(rule.kind, []).append(rule)
        self._answers: dict[object, Support] = {}
        self._by_place = {r.kind for own in self._rules.values() for r in own if r.looks_around}

    def support(self, kernel: Kernel) -> Support:
        if kernel.on_host:
            return Support(False, "the compiler left it to the host")
        key = (kernel.work, *[part.work for part in kernel.parts]) if kernel.parts else kernel.work
        answer = self._answers.get(key)
        if answer is None:
            answer = self._decide(kernel)
            if not self._by_place or self._by_place.isdisjoint(_kinds(kernel)):
                self._answers[key] = answer
        return answer

    def takes_tail(self, head: Kernel, tail: Work) -> bool:
        """Return whether a rule that takes `head` lets `tail` follow it in its launch."""
        rules = self._rules.get(head.work.kind, ())
        if all(rule.takes_tail(tail) for rule in rules):
            return True
        return not refusal([rule for rule in rules if rule.takes_tail(tail)], head)

    def _decide(self, kernel: Kernel) -> Support:
        work = kernel.work
        whole = self._refusal(kernel)
        if not whole or work.is_free:
            return Support(True)
        if work.kind == "unknown":
            return Support(False, "it is not known what this op computes")
        if kernel.parts:
            answers = [self.support(part) for part in kernel.parts if not part.load_time]
            refusals = ["" if part.supported else part.reason for part in answers]
        else:
            refusals = [self._refusal(replace(kernel, work=step)) for step in _formula_parts(work)]
        if not refusals:
            return Support(False, whole)
        if part := next(filter(None, refusals), ""):
            return Support(False, whole if part == whole else f"{whole}; of its parts, {part}")
        return Support(True, f"as its parts, since {whole}", by_parts=True)

    def _refusal(self, kernel: Kernel) -> str:
        return refusal(self._rules.get(kernel.work.kind, ()), kernel)


def _kinds(kernel: Kernel) -> set[str]:
    """Return the kinds whose rules may decide about a kernel."""
    own = {work.kind for work in (kernel.work, *_formula_parts(kernel.work))}
    return own.union(*map(_kinds, kernel.parts))


def _formula_parts(work: Work) -> list[Work]:
    """Return the elementwise kernels and reductions that a single op would be lowered to."""
    if work.gemms or not (work.group in _GROUPS_WITH_A_FORMULA or work.kind == "rope"):
        return []
    ops = dict.fromkeys(step.op for step in work.formula)
    return [
        replace(work, kind="reduction", formula=(Step(op),))
        if op in REDUCING_STEPS
        else replace(work, kind="elementwise", formula=(Step(op),), reduced=1)
        for op in ops
        if op not in FREE_STEPS and op not in MOVING_STEPS
    ]
