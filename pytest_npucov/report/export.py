"""A run as JSON or CSV, for other programs."""

import json
from collections.abc import Iterator

from pytest_npucov.manifest.schema import Manifest, flops_of
from pytest_npucov.manifest.versions import FORMAT
from pytest_npucov.report.outcome import Run
from pytest_npucov.report.text import csv_text

_COLUMNS = (
    "model level op kind composite shape inputs outputs dtype accumulator line layer layer_class"
    " layer_family phase count gemm_flops flops bytes target placement reason simulated_cycles"
).split()


def run_json(run: Run) -> str:
    """Each model's whole manifest, and what the run made of it."""
    results = {
        outcome.name: {
            "verdict": outcome.verdict,
            "diagnosis": outcome.diagnosis,
            "problems": outcome.problems,
            "notes": outcome.notes,
        }
        for outcome in run.outcomes
    }
    head = json.dumps(
        {
            "format": FORMAT,
            "verdict": run.verdict,
            "problems": list(run.problems),
            "results": results,
        }
    )
    manifests = ((outcome.name, outcome.load()) for outcome in run.outcomes)
    models = ", ".join(
        f"{json.dumps(name)}: {json.dumps(manifest)}" for name, manifest in manifests if manifest
    )
    return f'{head[:-1]}, "models": {{{models}}}}}\n'


def run_csv(run: Run) -> str:
    """A row for each op that does work, at each level and on each target."""
    manifests = filter(None, (outcome.load() for outcome in run.outcomes))
    return csv_text(_COLUMNS, (row for manifest in manifests for row in _rows(manifest)))


def _rows(manifest: Manifest) -> Iterator[tuple[object, ...]]:
    for level_name, level in manifest["levels"].items():
        for target_name, target in manifest["targets"].items():
            timed = target["level"] == level_name
            for at, kernel in enumerate(level["kernels"]):
                reason, layer = (
                    level["fallback_reasons"][target_name][at],
                    level["layers"].get(kernel["layer"]),
                )
                whole = level["works"][kernel["work"]]["kind"] if "parts" in kernel else None
                for position, part in enumerate(kernel.get("parts", [kernel])):
                    work, trips = level["works"][part["work"]], part["trips"]
                    figures = work["gemm_flops"], flops_of(work), work["bytes"]
                    yield (
                        *(
                            manifest["model"],
                            level_name,
                            part["op"],
                            work["kind"],
                            whole,
                            work["shape"],
                        ),
                        *(" ".join(work["inputs"]), " ".join(work["outputs"])),
                        *(work["dtype"], work["accumulator"], part["line"], kernel["layer"]),
                        *(layer and layer["class"], layer and layer["family"]),
                        *("load" if kernel["load_time"] else "call", trips),
                        *(None if figure is None else figure * trips for figure in figures),
                        *(target_name, "npu" if reason is None else "host", reason),
                        # A composite runs as one, so its first row has all of its time.
                        target["kernel_cycles"][at] if timed and not position else None,
                    )
