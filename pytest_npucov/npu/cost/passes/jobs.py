"""A launch as all that the cost of its passes depends on, so that equal ones are costed once."""

from typing import Literal, NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.cost.passes.lowering import Pass, passes_of
from pytest_npucov.npu.launches import Launch
from pytest_npucov.npu.target.hardware import has_slopes
from pytest_npucov.npu.target.kernel_rules import comes_from_constants, has_constant_weights
from pytest_npucov.npu.target.loading import Target

MemoryName = Literal["dram", "on_chip", "weights"]


class Place(NamedTuple):
    """Where an image lies, and in bricks of how many channels. Without bricks it is row-major."""

    memory: MemoryName
    brick: int | None = None


class Job(NamedTuple):
    """One main kernel, with those that prepare its weights or finish its results."""

    works: tuple[Work, ...]
    main: int
    passes: tuple[Pass, ...]
    sources: tuple[Place | None, ...]
    """For each operand that the passes name; None for one that need not be read."""
    result: Place
    weight_count: int
    """The elements of a GEMM's constant operand."""
    constant_bytes: int
    other_bytes: int
    """What it reads besides those operands: of constants, and of activations."""

    @property
    def between(self) -> Place:
        """Return where one pass leaves an image for the next: like the source, if that is read."""
        return self.sources[0] or self.result


def constants_memory(target: Target) -> MemoryName:
    return "weights" if target.weights.memory == "own" else "dram"


def job_of(launch: Launch, target: Target) -> Job | None:
    """Return a launch's job, or None if it does not run in passes."""
    main = _main_kernel(launch)
    passes = passes_of(main.work, target.passes) if main else []
    if main is None or not passes:
        return None
    kind, images = main.work.kind, main.inputs[:1]
    weight_count = 0
    if main.work.gemms:
        weights = 1 if len(main.inputs) > 1 and comes_from_constants(main.inputs[1]) else 0
        weight_count = main.work.inputs[weights].elements or 0
        images = main.inputs[1 - weights : 2 - weights]
    elif kind in ("concat", "elementwise") or has_slopes(main.work):
        images = main.inputs
    sources: list[Place | None] = []
    for buffer in images:
        is_there_already = kind in ("concat", "pad") and buffer in launch.in_place
        is_scalar = buffer.tensor.elements == 1 and passes[0].engine == "vector"
        is_read = buffer in launch.reads and not is_there_already and not is_scalar
        sources.append(_place(buffer, launch, target) if is_read else None)
    if kind == "pad":
        sources.append(Place(constants_memory(target)))
    if kind in ("concat", "pad"):
        passes = [each for each in passes if sources[each.operand or 0]]
    rest = {buffer: size for buffer, size in launch.reads.items() if buffer not in images}
    constant_bytes = sum(size for buffer, size in rest.items() if comes_from_constants(buffer))
    (result,) = launch.writes
    return Job(
        works=tuple(kernel.work for kernel in launch.kernels),
        main=launch.kernels.index(main),
        passes=tuple(passes),
        sources=tuple(sources) or (None,),
        result=_place(result, launch, target),
        weight_count=weight_count,
        constant_bytes=constant_bytes,
        other_bytes=sum(rest.values()) - constant_bytes,
    )


def _main_kernel(launch: Launch) -> Kernel | None:
    """Return the one GEMM with constant weights, or else the first kernel if there is no GEMM."""
    kernels = launch.kernels
    if launch.is_command or len(launch.writes) != 1:
        return None
    if any(k.uncosted or k.lowered or k.trips != launch.trips for k in kernels):
        return None
    products = [kernel for kernel in kernels if kernel.work.gemms]
    if not products:
        return kernels[0]
    return products[0] if len(products) == 1 and has_constant_weights(products[0]) else None


def _place(buffer: Buffer, launch: Launch, target: Target) -> Place:
    if comes_from_constants(buffer):
        return Place(constants_memory(target))
    brick = None if buffer in launch.row_major else target.passes.brick_channels
    return Place("on_chip" if buffer in launch.kept else "dram", brick)
