"""The kernels whose cycles lie outside the range that a target's `[[checked]]` tables state."""

from msgspec import Struct

from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.npu.simulate import Simulation
from pytest_npucov.npu.target.kernel_rules import KernelRule, refusal


class Unchecked(Struct, frozen=True):
    """The kernels of one name on the NPU whose simulated cycles nothing vouches for."""

    kernel: str
    reason: str
    line: int
    count: int
    cycles: int


def reasons_unchecked(simulation: Simulation) -> dict[Kernel, str]:
    """Return why each such kernel is out of range. A target that states no range has none, and
    neither has a kernel whose cycles the target gives in a table or by a function."""
    rules: dict[str, list[KernelRule]] = {}
    for rule in simulation.target.checked:
        rules.setdefault(rule.kind, []).append(rule)
    reasons = {}
    for timed in simulation.kernels if rules else ():
        if timed.npu_cycles and timed.source == "analytical":
            kernel = timed.placed.kernel
            if reason := _reason(kernel, rules):
                reasons[kernel] = reason
    return reasons


def _reason(kernel: Kernel, rules: dict[str, list[KernelRule]]) -> str:
    kind = kernel.work.kind
    if kernel.work.is_free or kernel.load_time:
        return ""
    if kind not in rules and kernel.parts:
        return next(filter(None, (_reason(part, rules) for part in kernel.parts)), "")
    if kind not in rules:
        return f"no {kind} kernel was checked"
    why = refusal(rules[kind], kernel)
    return why and f"to be in range, {why}"


def unchecked_kernels(simulation: Simulation) -> list[Unchecked]:
    """Return them by name, the longest first."""
    reasons = reasons_unchecked(simulation)
    alike: dict[tuple[str, str], Unchecked] = {}
    for timed in simulation.kernels if reasons else ():
        kernel = timed.placed.kernel
        if kernel in reasons:
            key = str(KernelName.of(kernel)), reasons[kernel]
            old = alike.get(key) or Unchecked(*key, kernel.line, 0, 0)
            alike[key] = Unchecked(*key, old.line, old.count + 1, old.cycles + timed.npu_cycles)
    return sorted(alike.values(), key=lambda entry: (-entry.cycles, entry.kernel))
