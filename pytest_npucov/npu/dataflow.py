"""What follows from how the launches are joined: partitions, and what crosses the link."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from pytest_npucov.graph.kernel import Buffer, Kernel, Transfer
from pytest_npucov.npu.launches import Launch


class Crossing(NamedTuple):
    """A buffer that goes over the link, and the kernel that is charged for it."""

    payer: Kernel
    size_bytes: int
    times: int


class _Use(NamedTuple):
    kernel: Kernel
    on_npu: bool


def partitions(launches: Iterable[Launch]) -> list[int | None]:
    """Return the NPU partition of each launch, from 0, and None for one on the host.

    A launch's stage is how often control changed sides on the longest path to it. Stages on the NPU
    are odd, and each of them is a partition. The order of independent launches does not matter.
    """
    stages: dict[Buffer, int] = {}
    found: list[int | None] = []
    for launch in launches:
        stage = 0
        for kernel in launch.kernels:
            for buffer in kernel.inputs:
                if stages.get(buffer, 0) > stage:
                    stage = stages[buffer]
        is_on_npu = stage % 2 == 1
        if is_on_npu != launch.on_npu:
            stage += 1
        for kernel in launch.kernels:
            for buffer in kernel.outputs:
                stages[buffer] = stage
        found.append(stage // 2 if launch.on_npu else None)
    return found


def crossings(
    launches: Sequence[Launch], transfers: Iterable[Transfer] = (), *, infer: bool = True
) -> list[Crossing]:
    """Return the compiler's `transfers` and, with `infer`, every other value that changes sides.

    A buffer crosses once, however many kernels want it on the other side. The kernel on the host's
    side is charged for it.
    """
    transfers = [t for t in transfers if not t.load_time and t.source not in ("", t.destination)]
    if not transfers and len({launch.on_npu for launch in launches}) < 2:
        return []
    makers: dict[Buffer, _Use] = {}
    readers: dict[Buffer, list[_Use]] = {}
    for launch in launches:
        for kernel in launch.kernels:
            use = _Use(kernel, launch.on_npu)
            for buffer in kernel.outputs:
                makers[buffer] = use
            for buffer in () if kernel.uncosted else kernel.inputs:
                readers.setdefault(buffer, []).append(use)
    found = []
    costed = (k for launch in launches for k in launch.kernels if not k.uncosted)
    anyone = [_Use(kernel, True) for kernel in islice(costed, 1)]
    for transfer in transfers:
        ends = (transfer.source, transfer.destination)
        near = [*filter(None, [makers.get(transfer.buffer)]), *readers.get(transfer.buffer, ())]
        near = [use for use in near if not use.kernel.uncosted] or anyone
        if near:
            payer = min(near, key=lambda use: (use.kernel.device not in ends, use.on_npu))
            found.append(Crossing(payer.kernel, transfer.bytes or 0, transfer.trips))
    moved = {transfer.buffer for transfer in transfers}
    for buffer, (maker, side) in makers.items() if infer else ():
        far = [use.kernel for use in readers.get(buffer, ()) if use.on_npu != side]
        if far and buffer not in moved:
            seen_as = far[0].work.inputs[far[0].inputs.index(buffer)]
            times = min(maker.trips, max(reader.trips for reader in far))
            # An uncosted kernel has no time to add to, but what it made must still cross.
            charged = far[0] if side or maker.uncosted else maker
            found.append(Crossing(charged, buffer.tensor.bytes or seen_as.bytes or 0, times))
    return found
