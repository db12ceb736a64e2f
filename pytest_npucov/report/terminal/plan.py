"""Plans, and targets side by side, as tables, CSV and JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pytest_npucov.npu.coverage import Coverage
from pytest_npucov.npu.plan import PlanStep
from pytest_npucov.npu.profile import Profile
from pytest_npucov.npu.simulate import Simulation
from pytest_npucov.npu.target.loading import is_made_up
from pytest_npucov.report.made_up import MADE_UP
from pytest_npucov.report.text import csv_text, table
from pytest_npucov.report.unchecked import unchecked_note
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import rounded_down, scaled

_Cells = dict[str, Any]
_AFTER = ("latency_ms", "percent", "partitions", "transfer_bytes")


def plan_record(simulation: Simulation, steps: Sequence[PlanStep]) -> _Cells:
    """Return the figures of a model on one target as it is today, and after each step."""
    coverage = Coverage(simulation.placed, simulation)
    profile: Profile[None] = Profile(simulation)
    outside = profile.unchecked
    note = outside and unchecked_note(simulation.target.name, outside, simulation.cycles)
    return {
        "target": simulation.target.name,
        "is_made_up": is_made_up(simulation.target.name, simulation.target.fingerprint),
        "power_state": simulation.state.name,
        "latency_ms": simulation.latency_ms,
        "energy_mj": profile.energy_mj,
        "percent": coverage.percent,
        "time_percent": coverage.time_percent,
        "partitions": simulation.partitions,
        "transfer_bytes": simulation.transfer_bytes,
        "peak_memory_bytes": simulation.peak_memory_bytes,
        "fits_in_memory": simulation.fits_in_memory,
        "fallbacks": sum(fallback.count for fallback in coverage.fallbacks),
        "uncosted": len(simulation.uncosted),
        "unchecked": note or None,
        "steps": [asdict(step) for step in steps],
    }


def plans_csv(records: Sequence[_Cells]) -> str:
    """Return a row for each step of each plan. Step 0 is the model as it is today."""
    own = ("kind", "dtypes", "reason", "kernels", "saved_ms")
    rows = [
        [record["target"], number, *map(state.get, (*own, *_AFTER)), record["uncosted"]]
        for record in records
        for number, state in enumerate(
            [record, *(step | {"dtypes": " ".join(step["dtypes"])} for step in record["steps"])]
        )
    ]
    return csv_text(("target", "step", *own, *_AFTER, "uncosted"), rows)


def plans_text(records: Sequence[_Cells]) -> str:
    comparison = [_comparison(records)] if len(records) > 1 else []
    return "\n\n".join([*comparison, *map(_plan, records)])


def _comparison(records: Sequence[_Cells]) -> str:
    headers = ("target", "ms", "mJ", "FLOPs on NPU", "time on NPU", "partitions", "transfers")
    rows = [
        (
            record["target"],
            *(_figure(record[key]) for key in ("latency_ms", "energy_mj")),
            *(_percent(record[key]) for key in ("percent", "time_percent")),
            record["partitions"],
            scaled(record["transfer_bytes"], "B"),
            scaled(record["peak_memory_bytes"], "B")
            + ("" if record["fits_in_memory"] else " too big"),
        )
        for record in records
    ]
    return "One call, simulated\n\n" + table((*headers, "memory"), rows, "lrrrrrrr")


def _plan(record: _Cells) -> str:
    steps = record["steps"]
    blocks = [printable(f"What to build next for {record['target']}, by simulated time saved")]
    rows = [("", "today", "", "", *_after(record))] + [
        (number, _label(step), step["kernels"], _figure(step["saved_ms"]), *_after(step))
        for number, step in enumerate(steps, start=1)
    ]
    headers = ("", "build", "kernels", "saves ms", "then ms", "coverage", "partitions")
    blocks.append(table((*headers, "transfers"), rows, "rlrrrrrr"))
    notes = [f"{number:>2}. {step['reason']}" for number, step in enumerate(steps, start=1)]
    if not record["fallbacks"]:
        notes.append("Every kernel is already on the NPU.")
    elif not steps:
        notes.append("No step within --steps saves time.")
    if record["is_made_up"]:
        notes.append(MADE_UP)
    if record["unchecked"]:
        notes.append(record["unchecked"])
    if record["uncosted"]:
        notes.append(f"{record['uncosted']} uncosted kernels are left out of every figure.")
    if not record["fits_in_memory"]:
        need = scaled(record["peak_memory_bytes"], "B")
        notes.append(f"The model needs {need} on the NPU, which is more than it has.")
    return "\n\n".join([*blocks, "\n".join(map(printable, notes))])


def _label(step: _Cells) -> str:
    return f"{step['kind']} {'/'.join(step['dtypes'])}"


def _after(state: _Cells) -> tuple[object, ...]:
    latency_ms, percent, partitions, transfer_bytes = map(state.__getitem__, _AFTER)
    return _figure(latency_ms), _percent(percent), partitions, scaled(transfer_bytes, "B")


def _figure(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def _percent(value: float | None) -> str:
    return "-" if value is None else rounded_down(value, 2)
