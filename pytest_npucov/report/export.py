"""A run as JSON or CSV, for other programs."""

from collections.abc import Iterator, Mapping
from itertools import product

import msgspec

from pytest_npucov.graph.paths import unfold_path
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.guard.baselines.extract import with_figures
from pytest_npucov.guard.findings import Diagnosis
from pytest_npucov.layers.tree import lineage
from pytest_npucov.manifest.rows import kernel_table
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import FORMAT
from pytest_npucov.report.diagnosis import finding_title
from pytest_npucov.report.outcome import Run
from pytest_npucov.report.review import ModelChange
from pytest_npucov.report.text import csv_text
from pytest_npucov.support.records import to_json

_COLUMNS = (
    "model level op kind composite shape inputs outputs dtype accumulator line layer layer_class"
    " layer_family phase count gemm_flops flops bytes target placement reason simulated_cycles"
    " dispatch device placed_by change kernel unchecked"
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
    models = {name: msgspec.Raw(to_json(with_figures(found))) for name, found in manifests if found}
    head = {"format": FORMAT, "verdict": run.verdict, "problems": run.problems, "results": results}
    review = {"compared_to": run.review} if run.review else {}
    return to_json({**head, **review, "models": models}) + "\n"


def run_csv(run: Run) -> str:
    """Return a row for each op that does work, at each level and on each target."""
    reviewed = {change.model: change for change in run.review.models} if run.review else {}
    rows = (
        row
        for outcome in run.outcomes
        if (manifest := outcome.load())
        for row in _rows(manifest, _layer_causes(reviewed.get(outcome.name)))
    )
    return csv_text(_COLUMNS, rows)


def _layer_causes(change: ModelChange | None) -> dict[str, str]:
    """Return for each layer that changed the title of the costliest finding around it."""
    if change is None or change.diagnosis is None:
        return {}
    places = [
        (set(unfold_path(folded)), finding_title(finding))
        for finding in change.diagnosis.findings
        for folded in finding.layers
    ]
    return {
        layer: next((title for at, title in places if not at.isdisjoint(lineage(layer))), "changed")
        for layer in change.diagnosis.layers
    }


def figures_csv(diagnoses: Mapping[str, Diagnosis]) -> str:
    """Return a row for each changed figure of each model."""
    columns = ("level", "kind", "check", "target", "subject", "old", "new", "status")
    rows = (
        [*(getattr(figure, name) for name in columns), model]
        for model, diagnosis in diagnoses.items()
        for figure in diagnosis.figures
    )
    return csv_text((*columns, "model"), rows)


def _rows(manifest: Manifest, causes: Mapping[str, str]) -> Iterator[tuple[object, ...]]:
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
                    *(row.dispatch, row.device, placed_by, causes.get(row.layer), row.work.name),
                    row.unchecked,
                )
