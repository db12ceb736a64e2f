"""Which kernels run on the NPU, and why the others do not.

What the compiler decided comes first: the launches that it reports, its devices if the user named
the NPU's, or else the ops that it lowered. Only without any of these do the target's rules decide.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from pytest_npucov.graph.kernel import Buffer, Dispatch, Kernel, leaves
from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.reported import HOST
from pytest_npucov.npu.engines import Engines
from pytest_npucov.npu.judge import Judge, Support
from pytest_npucov.npu.target.kernel_rules import only_addresses
from pytest_npucov.npu.target.loading import Target

Basis = Literal["reported", "devices", "lowered", "rules"]
"""What decided a placement: the compiler's report, devices or lowered ops, or a target's rules."""

_GENERATED_NAME = "__"


@dataclass(frozen=True, slots=True)
class Placed:
    """A kernel and where it runs."""

    kernel: Kernel
    on_npu: bool
    reason: str
    """Why it is on the host. On the NPU it is empty, unless there is something to add."""
    supported: bool
    """Whether the target could take it, wherever the compiler or its dispatch puts it."""
    by_parts: bool = False
    """The target has no kernel for the whole, but has one for each of its parts."""
    basis: Basis = "rules"
    strays: tuple[Kernel, ...] = ()
    """The parts of a composite that run on the other side, because their dispatch does."""
    engine: str = ""
    """The part of the NPU that runs it; empty on the host, and where none is known."""

    @property
    def is_fallback(self) -> bool:
        """Return whether it works on the host. One that only says where data lies does not."""
        return not (self.on_npu or self.kernel.work.is_free)


def place(
    kernels: Iterable[Kernel],
    target: Target,
    npu_devices: Sequence[str] = (),
    *,
    lowered_only: bool = False,
    engines: Engines | None = None,
) -> tuple[Placed, ...]:
    """Return the placement of every kernel in the order given, load-time ones included.

    `npu_devices` are globs of the NPU's devices. With `lowered_only`, nothing but the ops of the
    NPU's own dialect is on the NPU, even if there are none.
    """
    kernels = list(kernels)
    judge = Judge(target.rules)
    answers = [judge.support(kernel) for kernel in kernels]
    obstacles = _obstacles(kernels, answers, judge)
    answers = [_in_dispatch(*pair, obstacles) for pair in zip(kernels, answers, strict=True)]
    pairs = zip(kernels, answers, strict=True)
    if engines:
        return tuple(_by_report(kernel, answer, engines) for kernel, answer in pairs)
    if not lowered_only and (devices := _chosen_devices(kernels, npu_devices)):
        return tuple(_by_device(kernel, answer, devices) for kernel, answer in pairs)
    if lowered_only or any(kernel.lowered for kernel in kernels):
        return tuple(_by_lowering(kernel, answer) for kernel, answer in pairs)
    blame = {dispatch: _blame(found) for dispatch, found in obstacles.items()}
    return tuple(_with_rescales([_by_rules(kernel, answer, blame) for kernel, answer in pairs]))


def _obstacles(
    kernels: Sequence[Kernel], answers: Sequence[Support], judge: Judge
) -> dict[Dispatch, dict[Kernel, str]]:
    """Return the kernels that keep each dispatch off the NPU, with the target's refusals."""
    found: dict[Dispatch, dict[Kernel, str]] = {}
    for kernel, answer in zip(kernels, answers, strict=True):
        for part, reason in () if answer.supported else _refused(kernel, answer, judge):
            dispatch = part.dispatch
            if dispatch is None:
                continue
            if not only_addresses(part) or all(map(only_addresses, dispatch.kernels)):
                found.setdefault(dispatch, {})[part] = reason
    return found


def _refused(kernel: Kernel, answer: Support, judge: Judge) -> list[tuple[Kernel, str]]:
    """Return the parts of an unsupported kernel that are to blame, or the kernel itself."""
    if not kernel.parts:
        return [(kernel, answer.reason)]
    parts = [(part, judge.support(part)) for part in kernel.parts]
    return [pair for part, own in parts if not own.supported for pair in _refused(part, own, judge)]


def _in_dispatch(
    kernel: Kernel, answer: Support, obstacles: dict[Dispatch, dict[Kernel, str]]
) -> Support:
    """Return the target's answer, given that it need not have kernels that only address."""
    if answer.supported or kernel.dispatch is None:
        return answer
    parts = [part for part in leaves([kernel]) if part.load_time == kernel.load_time]
    if any(part.dispatch is None or part in obstacles.get(part.dispatch, ()) for part in parts):
        return answer
    return Support(True, by_parts=bool(kernel.parts))


def _blame(refusals: dict[Kernel, str]) -> str:
    """Return why a dispatch is on the host, naming the same kernel in any order of ops."""
    _, name, reason = min(
        (-kernel.work.flops, str(KernelName.of(kernel)), reason)
        for kernel, reason in refusals.items()
    )
    return f"it shares a dispatch with {name}, and {reason}"


def _by_rules(kernel: Kernel, answer: Support, blame: dict[Dispatch, str]) -> Placed:
    """Place each dispatch whole. A composite counts where its main part runs."""
    supported, reason, by_parts = answer
    if kernel.dispatch is None:
        return Placed(kernel, supported, reason, supported, by_parts)
    on_npu = supported and kernel.dispatch not in blame
    if supported and not on_npu:
        reason = blame[kernel.dispatch]
    parts = leaves(kernel.parts) if blame else ()
    strays = tuple(p for p in parts if p.dispatch and (p.dispatch in blame) == on_npu)
    return Placed(kernel, on_npu, reason, supported, by_parts, strays=strays)


def _with_rescales(placed: Iterable[Placed]) -> Iterator[Placed]:
    """Keep the rescale and the clamp that finish a quantised GEMM on the host, if that is."""
    sums: dict[Buffer, str] = {}
    for entry in placed:
        kernel, work = entry.kernel, entry.kernel.work
        if work.gemms and not entry.on_npu:
            sums.update(dict.fromkeys(kernel.outputs, work.kind))
        elif work.traits.variant in ("rescale", "clamp") and not kernel.dispatch:
            kind = next((sums[buffer] for buffer in kernel.inputs if buffer in sums), None)
            if kind:
                sums.update(dict.fromkeys(kernel.outputs, kind))
                why = f"it finishes a {kind} on the host" if entry.on_npu else entry.reason
                entry = replace(entry, on_npu=False, reason=why)
        yield entry


def _chosen_devices(kernels: Sequence[Kernel], globs: Sequence[str]) -> dict[str, bool]:
    """Return whether each device is the NPU's, or nothing if the compiler chose no device."""
    names = {kernel.device for kernel in leaves(kernels)} - {""} if globs else set()
    devices = {n: any(fnmatchcase(n, glob.removeprefix("@")) for glob in globs) for n in names}
    return {} if is_one_nameless(names) and not any(devices.values()) else devices


def is_one_nameless(devices: Collection[str]) -> bool:
    """Return whether the compiler was given one device, and made up its name."""
    return len(devices) == 1 and all(name.startswith(_GENERATED_NAME) for name in devices)


def _by_device(kernel: Kernel, answer: Support, devices: dict[str, bool]) -> Placed:
    parts = [p for p in leaves([kernel]) if p.device and p.load_time == kernel.load_time]
    others = sorted({part.device for part in parts if not devices[part.device]})
    if not parts:
        on_npu, reason = kernel.lowered or answer.supported, answer.reason
    elif others:
        what = "it" if len({part.device for part in parts}) == 1 else "a part of it"
        on_npu = False
        reason = _beside(f"the compiler put {what} on the host device @{others[0]}", answer)
    else:
        on_npu = True
        reason = "" if answer.supported else f"on @{parts[0].device}, although {answer.reason}"
    strays = tuple(part for part in parts if devices[part.device] != on_npu)
    return Placed(kernel, on_npu, reason, answer.supported, answer.by_parts, "devices", strays)


def _by_report(kernel: Kernel, answer: Support, engines: Engines) -> Placed:
    launch = engines.launch_of(kernel)
    if launch is None:
        reason = "the compiler lists no launch for it, so it is on the host or was dropped"
        return Placed(kernel, False, reason, answer.supported, answer.by_parts, "reported")
    if launch.engine != HOST:
        return Placed(kernel, True, "", answer.supported, basis="reported", engine=launch.engine)
    reason = "the compiler put it there"
    if kernel.parts:
        reason = "the compiler put it, or a part of it, there"
    if not launch.sources:
        reason = "the compiler put some such kernels there, and no location says which"
    return Placed(kernel, False, reason, answer.supported, answer.by_parts, "reported")


def _by_lowering(kernel: Kernel, answer: Support) -> Placed:
    if kernel.lowered:
        reason = "" if answer.supported else f"lowered, although {answer.reason}"
        about = reason, answer.supported, bool(kernel.parts)
        return Placed(kernel, True, *about, "lowered", engine=kernel.engine)
    reason = _beside("not lowered", answer)
    return Placed(kernel, False, reason, answer.supported, answer.by_parts, "lowered")


def _beside(decision: str, answer: Support) -> str:
    """Return the compiler's decision to leave a kernel on the host, and the target's answer."""
    if answer.supported:
        return f"{decision}, although the target could take it"
    return f"{decision}, and {answer.reason}"
