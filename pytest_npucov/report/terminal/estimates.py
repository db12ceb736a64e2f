"""A compiler's own estimates as text."""

from pytest_npucov.report.text import layer_name, table, wrapped
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import number
from pytest_npucov.traces.estimated.records import Estimates


def estimates_text(estimates: Estimates, top: int = 0) -> str:
    """Return every layer with an op on the CPU, then the `top` with most cycles; 0 lists all."""
    ranked = sorted(
        estimates.layers.items(), key=lambda item: (not item[1].on_cpu, -item[1].cycles)
    )
    listed = ranked[: len(estimates.cpu_layers) + top] if top else ranked
    rows = [
        (layer_name(name), ", ".join(own.on_npu), ", ".join(own.on_cpu), number(own.cycles))
        for name, own in listed
    ]
    lines = [table(("layer", "on the NPU", "on the CPU", "estimated cycles"), rows, "lllr")]
    if len(ranked) > len(listed):
        lines.append(f"and {len(ranked) - len(listed)} more")
    return "\n".join([*lines, *wrapped(printable(estimates.summary))])
