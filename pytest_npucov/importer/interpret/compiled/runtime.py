"""What a call asks of the runtime besides its dispatches: submissions, waits, loads and memory."""

from pytest_npucov.graph.kernel import Buffer, Request, RequestKind
from pytest_npucov.importer.interpret.values import Allocation, Names
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.mlir.forms import entries
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import items_of

_SCRATCH_SIZE = "iree.abi.transients.size.constant"


def request(
    walker: Walker,
    op: Op,
    kind: RequestKind,
    size: int | None = None,
    buffer: Buffer | None = None,
) -> Request:
    """Note that the op being walked asks something of the runtime."""
    asked = Request(kind, op.line, None if walker.doubt else size, walker.trips, walker.load_time)
    asked.entry, asked.buffer = walker.entry, buffer
    if not walker.rehearsing:
        asked.after = next(reversed(walker.graph.all_dispatches), None)
        walker.requests.append(asked)
        walker.frame.repeated.append(asked)
    return asked


def next_step(walker: Walker) -> int | None:
    """Return the step of a launch, and put whatever follows it into the next one."""
    step = walker.step
    if step is not None and not walker.rehearsing:
        walker.step = step + 1
    return step


def allocate_transient(walker: Walker, size: int | None) -> None:
    if not (walker.load_time or walker.rehearsing):
        allocation = Allocation(None if walker.doubt else size, walker.trips)
        walker.allocations.append(allocation)
        walker.frame.repeated.append(allocation)


def scratch_size(walker: Walker) -> int | None:
    """Return the bytes of scratch that the caller must give, if the compiler found them constant.

    The import of that buffer has only its length at run time, so the function's reflection tells.
    """
    for path in reversed(walker.calling):
        if function := walker.symbols.functions.get(path):
            reflection = items_of(function.op.form.attributes.get("iree.reflection"), "{")
            size = dict(entries(reflection or ())).get(_SCRATCH_SIZE)
            if isinstance(size, int):
                return size
    return None


def _asking(kind: RequestKind) -> Handler:
    def handler(walker: Walker, op: Op, names: Names) -> None:
        request(walker, op, kind)
        walker.define(op, names)

    return handler


HANDLERS: dict[str, Handler] = {
    "hal.fence.await": _asking("wait"),
    "stream.resource.load": _asking("readback"),
}
