"""Which kernels run on the NPU, and why the others do not."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_npucov.graph.kernel import Kernel, input_dtypes
from pytest_npucov.graph.work import FREE_STEPS, MOVING_STEPS, REDUCING_STEPS, Step, Work
from pytest_npucov.npu.target.kernel_rules import KernelRule, refusal
from pytest_npucov.npu.target.loading import Target

# One op at the torch level and several after it. Both forms must get the same answer.
_GROUPS_WITH_A_FORMULA = ("activation", "normalisation", "softmax")


@dataclass(frozen=True, slots=True)
class Placed:
    """A kernel and where it runs."""

    kernel: Kernel
    on_npu: bool
    reason: str
    """Why it is on the host. On the NPU it is empty, unless there is something to add."""
    supported: bool
    """Whether the target could take it: `on_npu`, unless the dump holds the NPU's own ops."""
    by_parts: bool = False
    """The target has no kernel for the whole, but has one for each of its parts."""


class _Verdict(NamedTuple):
    supported: bool
    reason: str = ""
    by_parts: bool = False


def place(kernels: Iterable[Kernel], target: Target) -> tuple[Placed, ...]:
    """Every kernel in the order given, load-time and uncosted ones included."""
    kernels = list(kernels)
    judge = _Judge(target.rules)
    if any(kernel.lowered for kernel in kernels):
        return tuple(_as_compiled(kernel, judge.verdict(kernel)) for kernel in kernels)
    return tuple(
        Placed(kernel, supported, reason, supported, by_parts)
        for kernel in kernels
        for supported, reason, by_parts in (judge.verdict(kernel),)
    )


def _as_compiled(kernel: Kernel, verdict: _Verdict) -> Placed:
    lowered = kernel.lowered
    if lowered:
        reason = "" if verdict.supported else f"lowered, although {verdict.reason}"
    elif verdict.supported:
        reason = "not lowered, although the target could take it"
    else:
        reason = f"not lowered, and {verdict.reason}"
    by_parts = bool(kernel.parts) if lowered else verdict.by_parts
    return Placed(kernel, lowered, reason, verdict.supported, by_parts)


class _Judge:
    """Applies the rules once for each distinct work."""

    def __init__(self, rules: Iterable[KernelRule]) -> None:
        # Every NPU has a DMA engine, whether or not its target lists it.
        self._rules: dict[str, list[KernelRule]] = {"dma": [KernelRule("dma")]}
        for rule in rules:
            self._rules.setdefault(rule.kind, []).append(rule)
        self._verdicts: dict[object, _Verdict] = {}

    def verdict(self, kernel: Kernel) -> _Verdict:
        key = (kernel.work, *[part.work for part in kernel.parts]) if kernel.parts else kernel.work
        verdict = self._verdicts.get(key)
        if verdict is None:
            verdict = self._verdicts[key] = self._decide(kernel)
        return verdict

    def _decide(self, kernel: Kernel) -> _Verdict:
        work = kernel.work
        whole = self._refusal(work, input_dtypes(kernel))
        if not whole:
            return _Verdict(True)
        if work.kind == "unknown":
            return _Verdict(False, "it is not known what this op computes")
        if kernel.parts:
            verdicts = map(self.verdict, kernel.parts)
            refusals = ["" if part.supported else part.reason for part in verdicts]
        else:
            refusals = [self._refusal(step, (step.dtype,)) for step in _formula_parts(work)]
        if not refusals:
            return _Verdict(False, whole)
        if part := next(filter(None, refusals), ""):
            return _Verdict(False, f"{whole}; of its parts, {part}")
        return _Verdict(True, f"as its parts, since {whole}", by_parts=True)

    def _refusal(self, work: Work, dtypes: tuple[str, ...]) -> str:
        return refusal(self._rules.get(work.kind, ()), work, dtypes)


def _formula_parts(work: Work) -> list[Work]:
    """A single op as the elementwise kernels and reductions that it would be lowered to."""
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
