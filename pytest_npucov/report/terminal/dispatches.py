"""Ranked dispatches as a table, CSV and JSON."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pytest_npucov.graph.tensor import spell_shape
from pytest_npucov.npu.target.hardware import PowerState
from pytest_npucov.npu.target.loading import Target, is_made_up
from pytest_npucov.report.made_up import MADE_UP
from pytest_npucov.report.text import csv_text, table
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import scaled
from pytest_npucov.tuning.operation import Operation
from pytest_npucov.tuning.sweep import Ranked

if TYPE_CHECKING:
    from pytest_npucov.tuning.execute import CpuRun
    from pytest_npucov.tuning.reference import Check

_WORDS = ("operation", "tile", "tile/stages/split", "bound", "check")


@dataclass(frozen=True)
class Swept:
    """One operation, its best dispatches and whatever was done with them."""

    operation: Operation
    count: int
    """How often the operation runs in one call of the model."""
    tried: int
    ranked: tuple[Ranked, ...]
    refusal: str
    """Why the target's rules would leave it on the host; it is costed on the NPU all the same."""
    checks: tuple["Check", ...] = ()
    file: str | None = None
    cpu_run: "CpuRun | None" = None

    @property
    def passed(self) -> bool:
        checks = [*self.checks, *([self.cpu_run.check] if self.cpu_run else [])]
        return all(check.passed for check in checks)


def dispatches_json(results: Sequence[Swept], target: Target, state: PowerState) -> dict[str, Any]:
    return {
        "target": target.name,
        "power_state": state.name,
        "operations": [
            {
                "name": swept.operation.name,
                "count": swept.count,
                "tried": swept.tried,
                "refusal": swept.refusal or None,
                "file": swept.file,
                "cpu_run": swept.cpu_run
                and {
                    "passed": swept.cpu_run.check.passed,
                    "measured_ms": swept.cpu_run.measured_ms,
                },
            }
            for swept in results
        ],
        "dispatches": list(_records(results)),
    }


def dispatches_csv(results: Sequence[Swept]) -> str:
    records = list(_records(results))
    return csv_text(list(records[0]), [list(record.values()) for record in records])


def _records(results: Sequence[Swept]) -> Iterator[dict[str, Any]]:
    for swept in results:
        operation = swept.operation
        for position, ranked in enumerate(swept.ranked):
            speed = ranked.throughput
            check = swept.checks[position] if swept.checks else None
            yield {
                "name": ranked.dispatch.name,
                "operation": operation.name,
                "rank": position + 1,
                "count": swept.count,
                "kind": operation.kind,
                "dtype": operation.dtype,
                **operation.gemm._asdict(),
                **ranked.dispatch.schedule._asdict(),
                "fused": ranked.dispatch.is_fused,
                "fits": ranked.fits,
                "cycles": speed.cycles,
                "compute_cycles": ranked.compute_cycles,
                "latency_ms": speed.latency_ms,
                "gops": speed.gops,
                "gops_per_watt": speed.gops_per_watt,
                "utilisation": speed.utilisation,
                "bound": ranked.bound,
                "dram_bytes": ranked.dram_bytes,
                "on_chip_bytes": ranked.on_chip_bytes,
                "verified": check and check.passed,
                "max_error": check.max_error if check and math.isfinite(check.max_error) else None,
            }


def dispatches_text(results: Sequence[Swept], target: Target, state: PowerState) -> str:
    matrix, first = target.matrix, results[0]
    arrays = f"{matrix.count} x {matrix.rows}x{matrix.cols} {matrix.dataflow}"
    lines = [f"Simulated on {target.name} ({arrays}, {state.mhz:g} MHz)"]
    if len(results) == 1:
        lines.append(f"{first.operation.name}: the best {len(first.ranked)} of {first.tried}")
    rows = [
        _cells(swept, position, is_alone=len(results) == 1)
        for swept in results
        for position in range(len(swept.ranked))
    ]
    align = "".join("l" if name in _WORDS else "r" for name in rows[0])
    body = table(list(rows[0]), [list(row.values()) for row in rows], align)
    notes = [*dict.fromkeys(note for swept in results for note in _notes(swept))]
    if is_made_up(target.name, target.fingerprint):
        notes.append(MADE_UP)
    blocks = ["\n".join(map(printable, lines)), body, "\n".join(map(printable, notes))]
    return "\n\n".join(filter(None, blocks))


def _cells(swept: Swept, position: int, is_alone: bool) -> dict[str, object]:
    ranked = swept.ranked[position]
    schedule, speed = ranked.dispatch.schedule, ranked.throughput
    cells: dict[str, object] = {}
    if is_alone:
        cells |= {"tile": spell_shape(schedule[:3]), "stages": schedule.stages}
        cells |= {"split": schedule.split_k, "cycles": f"{speed.cycles:,}"}
        cells |= {"GOPS": f"{speed.gops:,.1f}", "DRAM": scaled(ranked.dram_bytes, "B")}
        cells |= {"on chip": scaled(ranked.on_chip_bytes, "B")}
    else:  # the names are long, so they take the place of the details
        tile = f"{spell_shape(schedule[:3])}/{schedule.stages}/{schedule.split_k}"
        cells |= {"operation": swept.operation.name, "runs": swept.count}
        cells |= {"tile/stages/split": tile, "cycles": f"{speed.cycles:,}"}
    cells |= {
        "used": f"{speed.utilisation:.0%}",
        "bound": ranked.bound if ranked.fits else "too big",
    }
    if swept.checks:
        cells["check"] = "ok" if swept.checks[position].passed else "WRONG"
    return cells


def _notes(swept: Swept) -> Iterator[str]:
    if not all(ranked.fits for ranked in swept.ranked):
        yield "too big: the tile does not fit on the target; it is costed as if it did"
    if swept.refusal:
        yield f"Costed on the NPU, although {swept.refusal}"
    if swept.file:
        yield f"Wrote {swept.file}"
    if run := swept.cpu_run:
        verdict = "matches" if run.check.passed else f"is off by {run.check.max_error:.3g} from"
        timing = f"{run.measured_ms:.3g} ms measured on this CPU"
        yield f"IREE's {swept.operation.name} {verdict} numpy; {timing}"
