"""IREE's phases. It is the pipeline of a model unless another is named or recognised."""

import re
from pathlib import Path

from pytest_npucov.manifest.levels import (
    DISPATCH_LEVELS,
    LATE_LEVELS,
    LEVELS,
    SOURCE_LEVELS,
    USUAL_LEVEL,
)
from pytest_npucov.mlir.reading.source import stream_source
from pytest_npucov.project.pipelines.pipeline import Pipeline

_DEVICE = re.compile(rb'#hal\.device\.(?:affinity|promise)<@"?([\w$.-]{1,200})[",>]')
_LONGEST_MENTION = 256

START = "start"
"""The phase that is a copy of the exported model."""

IREE = Pipeline(
    "iree",
    (*LEVELS, *LATE_LEVELS),
    names=(
        *((level, (f"*.#.{level}",)) for level in (*LEVELS, START)),
        ("global-opt", ("*.#.global-optimization",)),
        *((level, (level, f"*.{level}")) for level in LATE_LEVELS),
        ("hal", ("*.#.executable-*", "*.#.hal*")),
        ("vm", ("*.#.vm*", "*.#.end*")),
    ),
    marks=(
        ("vm", ("vm.module",)),
        ("hal", ("hal.executable.variant", "hal.executable.binary")),
        ("stream", ("stream.executable", "stream.cmd.", "stream.async.")),
        ("flow", ("flow.executable",)),
        ("dispatch-creation", ("flow.dispatch.workgroups", "flow.dispatch.region")),
        ("torch", ("torch.vtensor", "torch.tensor", "torch.aten.", "torch.operator")),
        ("stablehlo", ("stablehlo.",)),
        ("tosa", ("tosa.",)),
        (
            "global-opt",
            ("__hoisted_", "iree_tensor_ext.compute_barrier", "stream.affinity.default"),
        ),
    ),
    skipped=("hal", "vm"),
    guarded=(*SOURCE_LEVELS, "input", "global-opt", *LATE_LEVELS),
    decisive=DISPATCH_LEVELS,
    sources=SOURCE_LEVELS,
    written=LATE_LEVELS,
    layers=USUAL_LEVEL,
    how_to_dump="Dump them with iree-compile --dump-compilation-phases-to=DIR, or mend the path.",
    otherwise="input",
    # Attribute names, and the one TOSA op that lives on in linalg bodies.
    leftovers=("tosa.apply_scale", "tosa.description", "tosa.target_env", "stablehlo.precision"),
    read_until=("linalg.",),
)


def devices_in(file: Path) -> list[str]:
    """Return the names of the devices that a dump puts anything on, without parsing it."""
    found: dict[bytes, None] = {}
    tail = b""
    for piece in stream_source(file):
        found.update(dict.fromkeys(_DEVICE.findall(tail + piece)))
        tail = piece[-_LONGEST_MENTION:]
    return sorted(name.decode() for name in found)
