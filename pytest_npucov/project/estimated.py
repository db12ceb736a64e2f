"""The compiler's estimates that a model's config names, joined to the model's layers."""

from pytest_npucov.graph.kernel import leaves
from pytest_npucov.mlir.locations import as_layer
from pytest_npucov.project.levels import Levels
from pytest_npucov.support.errors import some
from pytest_npucov.traces.vela import Estimates, read_estimates


def estimates_of(levels: Levels) -> dict[str, Estimates]:
    files = levels.settings.estimates
    layers = _layers_by_name(levels) if files else {}
    return {name: read_estimates(file, layers) for name, file in files.items()}


def estimate_notes(estimates: dict[str, Estimates]) -> list[str]:
    notes = [each.summary for each in estimates.values()]
    remedy = "Convert the network that it compiled, with --emit-debug-info."
    return notes + [
        f"The dump has no layer for {each.compiler}'s {some(each.unjoined, 3)}. {remedy}"
        for each in estimates.values()
        if each.unjoined
    ]


def _layers_by_name(levels: Levels) -> dict[str, str]:
    """Return the layer for each name in the first dump's locations. A composite has several."""
    level = next(iter(levels.files))
    by_line = {kernel.line: kernel.layer for kernel in leaves(levels.analysed(level).graph.kernels)}
    return {
        as_layer(name): by_line[op.line]
        for op in levels.module(level).walk()
        if op.line in by_line
        for name in op.location_names[:1]
    }
