"""Follows on which device each op runs, and the transfers between devices.

At `stream` each op says where it runs. Before that, this follows IREE's own rule: an op runs
where its operands are, an input is on the default device unless it says otherwise, and a transfer
or a barrier puts its result on the device that it names.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from pytest_npucov.graph.kernel import Buffer, Graph, Transfer
from pytest_npucov.importer.interpret.values import Names
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit.printed.affinities import running_device, target_device
from pytest_npucov.mlir.ir import Op


def placed(handler: Handler, first: Op) -> Handler:
    """Return the handler, made to run on the op's device if ops of this form name one."""
    if first.name in HANDLERS or not running_device(first):
        return handler

    def on_device(walker: Walker, op: Op, names: Names) -> None:
        outer = walker.device
        walker.device = running_device(op) or outer
        handler(walker, op, names)
        walker.device = outer

    return on_device


def transfer(walker: Walker, op: Op, way: Sequence[str], buffer: Buffer, size: int | None) -> None:
    """Note that bytes of a buffer move from the first device of `way` to the second."""
    moved = Transfer(op.line, way[0], way[1], buffer, None if walker.doubt else size)
    moved.trips, moved.load_time = walker.trips, walker.load_time
    walker.graph.transfers.append(moved)
    walker.frame.repeated.append(moved)


def _tie(walker: Walker, op: Op, names: Names) -> None:
    """Tie a tensor to a device. A weight is loaded where it is needed, so it never moves."""
    source, device = next(iter(walker.operands(op, names)), walker.unknown), target_device(op)
    tensor, buffer = source.facts.tensor, source.buffer
    moves = op.name.endswith("transfer") and device and device != source.device
    if moves and tensor and buffer and not walker.rehearsing:
        is_ready = buffer.producer.load_time if buffer.producer else buffer.role == "weight"
        if source.device or not is_ready:
            transfer(walker, op, (source.device, device), buffer, tensor.bytes)
    walker.define(op, names, [replace(source, device=device or source.device)])


def settle(graph: Graph, default: str, follows_readers: bool) -> None:
    """Give a device to the work that nothing tied to one, if the dump has a default device.

    With `follows_readers`, such work goes where its result is first needed. It depends on no
    input: it is a fill, say, or it prepares a weight.
    """
    needed: dict[object, str] = {}
    for moved in graph.transfers:
        if not moved.source and (kernel := moved.buffer.producer) and default and follows_readers:
            needed[kernel.dispatch or kernel] = moved.destination
    for kernel in reversed(graph.kernels) if default else ():
        unit = kernel.dispatch or kernel
        device = kernel.device = unit.device or needed.get(unit, default)
        if kernel.dispatch:
            kernel.dispatch.device = device
        for buffer in kernel.inputs if follows_readers else ():
            if producer := buffer.producer:
                needed[producer.dispatch or producer] = device
    for dispatch in graph.all_dispatches:
        dispatch.device = dispatch.device or default
    for moved in graph.transfers:
        producer = moved.buffer.producer
        moved.source = moved.source or (producer.device if producer else default)
    graph.transfers = [moved for moved in graph.transfers if moved.source != moved.destination]


HANDLERS: dict[str, Handler] = dict.fromkeys(["flow.tensor.transfer", "flow.tensor.barrier"], _tie)
