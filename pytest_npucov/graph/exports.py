"""What code generation decided for each dispatch, at a level that is compared and not costed."""

from msgspec import Struct

DISPATCH, EXECUTABLE_TARGET = "dispatch", "executable_target"
"""The kinds of node in the stored graph of such a level."""
LANES, OPS = "code.vector_lanes", "code.ops"
"""The mean lanes of an export's multiply-adds, and the number and a hash of its ops."""


class Export(Struct):
    """One entry point of an executable, in one variant. Many dispatches may run it."""

    executable: str
    name: str
    line: int
    attributes: dict[str, str]
    """Its schedule, its workgroups and a summary of its code, as `outer.inner` and text."""


class WrittenLevel(Struct):
    """A level that is compared as it is written. It has no kernels and no figures."""

    file: str
    exports: list[Export]
    targets: dict[str, dict[str, str]]
    """The attributes of each executable target, by the name that exports have as `target`."""
