"""Checks the sizes of a dispatch's tensors against the ranges of memory that it is bound to.

The compiler works out those ranges by itself, so they are a second opinion on the bytes. IREE often
binds a whole slab of tensors, so a range that is larger than its tensor shows nothing wrong.
"""

from collections.abc import Sequence

from pytest_npucov.importer.interpret.ports import Body, Port
from pytest_npucov.importer.toolkit.encodings import hides_its_size

_ALIGNMENT = 64


def check_bindings(body: Body, lengths: Sequence[int | None]) -> None:
    """Make the body's kernels uncosted if its bytes do not fit the lengths of its arguments."""
    for port in body.ports.values():
        length = lengths[port.argument] if port.argument < len(lengths) else None
        if reason := _misfit(port, length):
            for kernel in body.kernels:
                kernel.uncosted = kernel.uncosted or reason
            return


def _misfit(port: Port, length: int | None) -> str | None:
    if length is not None and port.size > length:
        return f"its {port.tensor} would take {port.size:,} bytes, but is bound to {length:,}"
    fills_its_range = length is not None and length - port.size < _ALIGNMENT
    if hides_its_size(port.tensor) and not fills_its_range:
        return f"the encoding of its {port.tensor} does not tell how many bytes that takes"
    return None
