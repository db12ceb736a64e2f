"""A launch as the sizes that its cost depends on, so that equal launches are costed once."""

import math
from typing import Literal, NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel, is_constant, leaves
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.launches import Launch
from pytest_npucov.npu.target.hardware import DYNAMIC, label_in
from pytest_npucov.npu.target.kernel_rules import has_constant_weights
from pytest_npucov.npu.target.loading import Target

Stage = Literal["prelude", "main", "tail"]
"""A prelude prepares constants for a GEMM of its launch. A tail works on the result of one, or in
a launch without any on the result of another kernel."""


class Product(NamedTuple):
    """Work whose first inputs are the operands of its GEMMs."""

    work: Work
    operand_bytes: tuple[int | None, ...] = ()
    """What it takes to fetch each input again, if that is known. An input that is worked out
    inside the launch, such as a dequantised weight, takes what it is made from."""
    is_dynamic: bool = False
    """Neither operand is constant. It is found out only for a target that tells these apart."""


class Task(NamedTuple):
    """One kernel of a launch. Its bytes are those that cross the launch's boundary."""

    work: Work
    repeats: int
    """How often it runs in one trip of the launch. It is 0 if it is uncosted, or a view."""
    dram_bytes: int = 0
    weight_bytes: int = 0
    """What comes from the weights' own memory, if the target has one."""
    kept_bytes: int = 0
    """The activations that stay on chip."""
    products: tuple[Product, ...] = ()
    stage: Stage = "main"


class Load(NamedTuple):
    """All that one trip of a launch asks of the hardware."""

    tasks: tuple[Task, ...]
    on_npu: bool
    is_command: bool
    streams: int
    """How many buffers it reads or writes."""


class Loads:
    """Works out the loads of launches on one target."""

    def __init__(self, target: Target) -> None:
        self._compression = target.weights.compression
        self._has_weight_memory = target.weights.memory == "own"
        self._stated = target.vector.per_element
        self._has_stages = bool(target.output_stage.steps or target.weights.dequantise_on_load)
        labels = (*target.efficiency, *target.vector.per_element)
        self._tells_dynamic = any(label.endswith(f":{DYNAMIC}") for label in labels)

    def of(self, launch: Launch) -> Load:
        """Return a launch's load. A buffer's traffic goes to the first kernel that touches it."""
        kernels, kept = launch.kernels, launch.kept
        reads, writes = self._as_stored(launch), dict(launch.writes)
        fetched = {buffer: 0 if buffer in kept else size for buffer, size in reads.items()}
        stages = _stages(kernels) if self._has_stages else {}
        has_weight_memory = self._has_weight_memory and launch.on_npu
        tasks, paid = [], launch.paid_bytes
        for kernel in kernels:
            work, is_last = kernel.work, kernel is kernels[-1]
            moved = [(b, reads.pop(b, 0)) for b in (list(reads) if is_last else kernel.inputs)]
            moved += [(b, writes.pop(b, 0)) for b in (list(writes) if is_last else kernel.outputs)]
            dram = weights = on_chip = 0
            # A figure for each element covers the lookup tables too.
            is_stated = self._stated and not work.gemms and label_in(self._stated, work)
            for buffer, size in moved:
                if is_stated and launch.on_npu and is_constant(buffer):
                    continue
                if buffer in kept:
                    on_chip += size
                elif has_weight_memory and is_constant(buffer):
                    weights += size
                else:
                    dram += size
            if not is_last:
                sources = sum([fetched.get(buffer, 0) for buffer in kernel.inputs])
                fetched.update(dict.fromkeys(kernel.outputs, sources))
            if work.kind == "dma":
                dram, weights, on_chip = work.bytes, 0, 0
                ends = (*kernel.inputs[:1], *kernel.outputs[:1])
                if work.bytes_by_memory and len(ends) == 2 and all(end in kept for end in ends):
                    dram, on_chip = 0, work.bytes
            if paid:
                dram, paid = max(dram - paid, 0), max(paid - dram, 0)
            if kernel.uncosted or launch.is_view:
                tasks.append(Task(work, 0))
                continue
            repeats = max(kernel.trips // launch.trips, 1) if launch.trips else 1
            products = self._products(kernel, fetched) if work.gemms else ()
            stage = stages.get(kernel, "main")
            tasks.append(Task(work, repeats, dram, weights, on_chip, products, stage))
        streams = sum([buffer not in kept for buffer in (*launch.reads, *launch.writes)])
        return Load(tuple(tasks), launch.on_npu, launch.is_command, streams)

    def _as_stored(self, launch: Launch) -> dict[Buffer, int]:
        if self._compression == 1 or not launch.on_npu:
            return dict(launch.reads)
        return {
            buffer: math.ceil(size * self._compression) if is_constant(buffer) else size
            for buffer, size in launch.reads.items()
        }

    def _products(self, kernel: Kernel, fetched: dict[Buffer, int]) -> tuple[Product, ...]:
        return tuple(
            Product(
                part.work,
                tuple(map(fetched.get, part.inputs)),
                self._tells_dynamic and not has_constant_weights(part),
            )
            for part in leaves([kernel])
            if part.work.gemms
        )


def _stages(kernels: list[Kernel]) -> dict[Kernel, Stage]:
    has_gemm = any(kernel.work.gemms for kernel in kernels)
    results: set[Buffer] = set()
    prepared: set[Buffer] = set()
    found: dict[Kernel, Stage] = {}
    for kernel in kernels:
        inputs = kernel.inputs
        if kernel.work.gemms:
            results.update(kernel.outputs)
        elif not results.isdisjoint(inputs):
            found[kernel] = "tail"
            results.update(kernel.outputs)
        elif not has_gemm:
            results.update(kernel.outputs)
        elif all(buffer in prepared or is_constant(buffer) for buffer in inputs):
            found[kernel] = "prelude"
            prepared.update(kernel.outputs)
    return found
