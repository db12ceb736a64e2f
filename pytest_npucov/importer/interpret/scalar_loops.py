"""Work that a loop does one number at a time. No tensor shows it, and still it is never free."""

from pytest_npucov.importer.interpret.values import Names
from pytest_npucov.importer.interpret.walker import Handler, Walker
from pytest_npucov.importer.toolkit import effects
from pytest_npucov.importer.toolkit.literals import SHORT
from pytest_npucov.importer.toolkit.scalars import step_of
from pytest_npucov.importer.toolkit.site import Effect, Site
from pytest_npucov.mlir.ir import Op
from pytest_npucov.mlir.syntax import is_type

_READS = ("tensor.extract", "flow.tensor.load", "stream.tensor.load", "stream.async.load")


def counted_in_loops(handler: Handler, first: Op) -> Handler:
    """Return a handler that lists an op as uncosted where a loop repeats it on single numbers.

    Counters and sizes are whole numbers, so arithmetic on those is left to `handler`. If a loop
    computes on whole numbers that are data, it has read them from a tensor, and that is listed.
    """
    is_read = first.name in _READS
    if not (is_read or (step_of(first.name) and _is_on_reals(first))):
        return handler

    def counted(walker: Walker, op: Op, names: Names) -> None:
        if walker.in_loop and not (is_read and _reads_a_size(walker.site(op, names))):
            walker.apply(_one_at_a_time, op, names)
        else:
            handler(walker, op, names)

    return counted


def _is_on_reals(op: Op) -> bool:
    types = (each for each in op.form.result_types if isinstance(each, str) and is_type(each))
    return any(each.startswith(("f", "bf")) for each in types)


def _reads_a_size(site: Site) -> bool:
    """A loop's own test and counter may be tensors of one element, and a shape is a short one."""
    tensor = site.operands[0].tensor if site.operands else None
    if tensor is None or tensor.elements is None:
        return False
    return tensor.elements == 1 or (tensor.elements <= SHORT and not tensor.is_float)


def _one_at_a_time(site: Site) -> Effect:
    return effects.uncosted(site, "a loop does it one number at a time")
