"""What `npucov extract` wrote, and what to do with it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from pytest_npucov.report.text import some_layers
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import counted, flops

_LAYERS = 2


class Extracted(Struct):
    file: str
    """Relative to the folder."""
    name: str
    """That of its kernel, or the path of its first layer."""
    count: int
    """How often it runs in one call of each entry point."""
    load_time_count: int
    flops: int | None
    """Of one run; null if it is unknown."""
    layers: list[str]
    """Folded, as in `layers.{0..11}.mlp`."""
    line: int
    """Where the first of them starts in the dump."""
    input_shapes: list[str]
    """The sizes that its dynamic arguments have in the model. It is empty if there are none."""

    @property
    def shape_options(self) -> str:
        return "".join(f" --input-shape {shape}" for shape in self.input_shapes)


def extracted_text(files: Sequence[Extracted], level: str, folder: str, are_layers: bool) -> str:
    what = counted(len(files), "distinct layer" if are_layers else "distinct kernel")
    lines = [f"Wrote {what} of {level} to {folder}", f"{'runs':>10}  {'each':>11}  file"]
    for each in files:  # no table, which would cut the names
        line = f"{_runs(each):>10}  {flops(each.flops):>11}  {each.file}"
        if are_layers and each.layers != [each.name]:
            line += f", for {some_layers(each.layers, _LAYERS)}"
        lines.append(line)
    blocks = ["\n".join(map(printable, lines))]
    if are_layers:
        blocks.append(_next_steps(files[0], Path(folder)))
    return "\n\n".join(blocks)


def _runs(file: Extracted) -> str:
    return f"{file.count:,}" if file.count else f"{file.load_time_count:,} at load"


def _next_steps(first: Extracted, folder: Path) -> str:
    file, good, bad = (shlex.quote(str(folder / name)) for name in (first.file, "good", "bad"))
    lines = [
        "Compile it both ways and compare the dumps. With IREE:",
        f"  iree-compile {file} GOOD_FLAGS --dump-compilation-phases-to={good} -o /dev/null",
        f"  iree-compile {file} BAD_FLAGS --dump-compilation-phases-to={bad} -o /dev/null",
        f"  npucov diff {good} {bad}{first.shape_options}",
    ]
    return "\n".join(map(printable, lines))
