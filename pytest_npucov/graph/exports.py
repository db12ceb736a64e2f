"""What code generation decided for each dispatch, at a level that is compared and not costed."""

from msgspec import Struct

from pytest_npucov.graph.readings import Reading
from pytest_npucov.graph.reported import Launch

DISPATCH, EXECUTABLE_TARGET, LAUNCHES = "dispatch", "executable_target", "launches"
"""The kinds of node in the stored graph of such a level."""
LANES, OPS = "code.vector_lanes", "code.ops"
"""The mean lanes of an export's multiply-adds, and the number and a hash of its ops."""
ORDER = "code.order"
"""A hash of the order of a schedule's starts and waits, where no cycles say what it costs."""
OF_LAUNCHES = "code.launches"
"""The attribute as which a layer's launches are compared."""


def is_op_count(attribute: str) -> bool:
    """Return whether an export's attribute counts an accelerator's op, as `code.acme.wait` does."""
    return attribute.startswith("code.") and attribute.count(".") > 1


class Export(Struct):
    """One entry point of an executable, in one variant. Many dispatches may run it."""

    executable: str
    name: str
    line: int
    attributes: dict[str, str]
    """Its schedule, its workgroups and a summary of its code, as `outer.inner` and text."""


class WrittenLevel(Struct, omit_defaults=True):
    """A level that is compared as it is written. It has no kernels."""

    file: str
    exports: list[Export]
    targets: dict[str, dict[str, str]]
    """The attributes of each executable target, by the name that exports have as `target`."""
    launches: list[Launch] = []
    """What the compiler runs on each engine, if it decides that inside a dispatch."""
    engines: list[str] = []
    """The NPU's, the fastest first."""
    readings: list[Reading] = []
    """In a manifest these are among `reported` instead."""
