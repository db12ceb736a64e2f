"""A launch as the sizes that its cost depends on, so that equal launches are costed once."""

from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel, leaves
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.launches import Launch


class Product(NamedTuple):
    """Work whose first inputs are the operands of its GEMMs."""

    work: Work
    operand_bytes: tuple[int | None, ...] = ()
    """What it takes to fetch each input again, if that is known. An input that is worked out
    inside the launch, such as a dequantised weight, takes what it is made from."""


class Task(NamedTuple):
    """One kernel of a launch."""

    work: Work
    repeats: int
    """How often it runs in one trip of the launch. It is 0 for an uncosted kernel."""
    traffic_bytes: int
    """What crosses the launch's boundary for this kernel."""
    products: tuple[Product, ...]


class Load(NamedTuple):
    """All that one trip of a launch asks of the hardware."""

    tasks: tuple[Task, ...]
    on_npu: bool
    is_command: bool
    streams: int
    """How many buffers it reads or writes."""


def load_of(launch: Launch) -> Load:
    """Return the load of a launch. A buffer's traffic goes to the first kernel that touches it."""
    reads, writes = launch.reads, launch.writes
    unclaimed_reads, unclaimed_writes = dict(reads), dict(writes)
    fetched = dict(reads)
    tasks, paid = [], launch.paid_bytes
    for kernel in launch.kernels:
        work, traffic, sources = kernel.work, 0, 0
        for buffer in kernel.inputs:
            traffic += unclaimed_reads.pop(buffer, 0)
            sources += fetched.get(buffer, 0)
        for buffer in kernel.outputs:
            traffic += unclaimed_writes.pop(buffer, 0)
            fetched[buffer] = sources
        if kernel is launch.kernels[-1]:
            traffic += sum(unclaimed_reads.values()) + sum(unclaimed_writes.values())
        if work.kind == "dma":
            traffic = work.bytes
        if paid:
            traffic, paid = max(traffic - paid, 0), max(paid - traffic, 0)
        if kernel.uncosted:
            tasks.append(Task(work, 0, 0, ()))
        else:
            repeats = max(kernel.trips // launch.trips, 1) if launch.trips else 1
            products = _products(kernel, fetched) if work.gemms else ()
            tasks.append(Task(work, repeats, traffic, products))
    return Load(tuple(tasks), launch.on_npu, launch.is_command, len(reads) + len(writes))


def _products(kernel: Kernel, fetched: dict[Buffer, int]) -> tuple[Product, ...]:
    parts = [part for part in leaves([kernel]) if part.work.gemms]
    return tuple(Product(part.work, tuple(map(fetched.get, part.inputs))) for part in parts)
