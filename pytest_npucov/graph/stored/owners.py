"""Who has which of the attributes that a level only counts."""

import hashlib
from collections.abc import Mapping, Sequence

from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.stored.nodes import Node

_DIGITS = 8


def owners_hash(node_of: Mapping[Kernel, Node], signatures: Sequence[str]) -> str:
    """Return a hash that changes if two kernels, arguments or results swap such attributes.

    It names kernels as the stored graph does, so it compares only between equal graphs.
    """
    lines = [
        f"{node.layer} {node.id} {node.number} {kernel.relative}"
        for kernel, node in node_of.items()
        if kernel.relative
    ]
    text = "\n".join(sorted([*lines, *signatures]))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGITS]
