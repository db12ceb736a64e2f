"""A run as JSON or CSV, for other programs."""

from collections.abc import Iterator
from itertools import product

from pytest_npucov.graph.table import KernelTable
from pytest_npucov.manifest.rows import kernel_table
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import FORMAT
from pytest_npucov.report.outcome import Run
from pytest_npucov.report.text import csv_text
from pytest_npucov.support.records import to_json
from pytest_npucov.support.speed import spliced

_COLUMNS = (
    "model level op kind composite shape inputs outputs dtype accumulator line layer layer_class"
    " layer_family phase count gemm_flops flops bytes target placement reason simulated_cycles"
    " dispatch device placed_by"
).split()


def run_json(run: Run) -> str:
    """Return the verdict, and each model's diagnosis and whole manifest."""
    results = {
        outcome.name: {
            "verdict": outcome.verdict,
            "diagnosis": outcome.diagnosis,
            "problems": outcome.problems,
            "notes": outcome.notes,
        }
        for outcome in run.outcomes
    }
    manifests = ((outcome.name, outcome.load()) for outcome in run.outcomes)
    # Each is encoded by itself, so that a zoo's manifests are never all in memory as records.
    models = ((name, to_json(found)) for name, found in manifests if found)
    head = {"format": FORMAT, "verdict": run.verdict, "problems": run.problems, "results": results}
    return spliced(to_json(head | {"models": {}}), "models", models) + "\n"


def run_csv(run: Run) -> str:
    """Return a row for each op that does work, at each level and on each target."""
    manifests = filter(None, (outcome.load() for outcome in run.outcomes))
    return csv_text(_COLUMNS, (row for manifest in manifests for row in _rows(manifest)))


def _rows(manifest: Manifest) -> Iterator[tuple[object, ...]]:
    for (name, level), target in product(manifest.levels.items(), manifest.targets):
        data = manifest.targets[target]
        placed_by = data.coverage.basis if name == data.level else None
        for row in kernel_table(manifest, target, name):
            layer, whole = level.layers.get(row.layer), row.work.kind if row.parts else None
            for position, part in enumerate(row.parts or [row]):
                work, table = part.work, KernelTable([part])
                figures = table.gemm_flops, table.flops, table.bytes
                yield (
                    *(manifest.model, name, part.op, work.kind, whole, work.shape),
                    *(" ".join(work.inputs), " ".join(work.outputs), work.dtype, work.accumulator),
                    *(part.line, row.layer, layer and layer.module_class, layer and layer.family),
                    *("load" if row.load_time else "call", part.trips),
                    *(None if part.uncosted else figure for figure in figures),
                    *(target, "npu" if row.host_reason is None else "host", row.host_reason),
                    None if position else row.cycles,  # a composite's first row has all its time
                    *(row.dispatch, row.device, placed_by),
                )
