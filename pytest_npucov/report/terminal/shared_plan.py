"""The plan for all models of a project, as a table, CSV and JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from pytest_npucov.npu.checked import reasons_unchecked
from pytest_npucov.npu.plan import SharedStep
from pytest_npucov.npu.simulate import Simulation
from pytest_npucov.npu.target.loading import is_made_up
from pytest_npucov.report.made_up import MADE_UP
from pytest_npucov.report.text import csv_text, table, wrapped
from pytest_npucov.support.errors import some
from pytest_npucov.support.figures import counted, milliseconds, number

_Cells = dict[str, Any]
_MODELS_NAMED = 8


def shared_record(simulations: Mapping[str, Simulation], steps: Sequence[SharedStep]) -> _Cells:
    """Return the models of one target as they are today, and the steps."""
    target = next(iter(simulations.values())).target
    models = {
        name: {
            "latency_ms": each.latency_ms if each.kernels else None,
            "fallbacks": sum(t.placed.kernel.trips for t in each.kernels if not t.placed.on_npu),
            "uncosted": len(each.uncosted),
            "unchecked": len(reasons_unchecked(each)),
        }
        for name, each in simulations.items()
    }
    return {
        "target": target.name,
        "is_made_up": is_made_up(target.name, target.fingerprint),
        "models": models,
        "steps": [asdict(step) for step in steps],
    }


def shared_csv(records: Sequence[_Cells]) -> str:
    """Return a row for each step and each model that it changes."""
    own = ("kernels", "saved_ms", "latency_ms")
    rows = []
    for record in records:
        for at, step in enumerate(record["steps"], start=1):
            what = [record["target"], at, step["kind"], " ".join(step["dtypes"]), step["reason"]]
            changes = step["models"] or {"": {}}
            rows += [[*what, name, *map(change.get, own)] for name, change in changes.items()]
    return csv_text(("target", "step", "kind", "dtypes", "reason", "model", *own), rows)


def shared_text(records: Sequence[_Cells]) -> str:
    return "\n\n".join(block for record in records for block in _blocks(record))


def _blocks(record: _Cells) -> Iterator[str]:
    steps, models = record["steps"], record["models"]
    title = f"What to build next for {record['target']}, over {counted(len(models), 'model')}"
    yield "\n".join(wrapped(f"{title}, by the mean share of their simulated time saved"))
    if steps:
        yield "\n".join(line for at, s in enumerate(steps, 1) for line in _step(at, s, models))
    then = {name: each["latency_ms"] for step in steps for name, each in step["models"].items()}
    rows = [
        (
            name,
            number(today["fallbacks"]),
            milliseconds(today["latency_ms"], today["uncosted"]),
            milliseconds(then.get(name, today["latency_ms"]), today["uncosted"]),
        )
        for name, today in models.items()
    ]
    yield table(("model", "on host", "today", "after these steps"), rows, "lrrr")
    if notes := [line for note in _notes(record) for line in wrapped(note)]:
        yield "\n".join(notes)


def _step(at: int, step: _Cells, models: _Cells) -> Iterator[str]:
    label = f"{step['kind']} {'/'.join(step['dtypes'])}"
    yield from wrapped(f"{at:>2}. {label} saves {number(step['saved_percent'])}%: {step['reason']}")
    shares = {
        name: 100 * change["saved_ms"] / (models[name]["latency_ms"] or 1)
        for name, change in step["models"].items()
    }
    ranked = sorted(shares, key=lambda name: -abs(shares[name]))
    helped = [f"{name} ({number(shares[name])}%)" for name in ranked if shares[name] >= 0]
    slowed = [f"{name} ({number(-shares[name])}%)" for name in ranked if shares[name] < 0]
    for verb, names in (("helps", helped), ("slows", slowed)):
        if names:
            yield from wrapped(f"{verb} {some(names, _MODELS_NAMED)}", "    ")
    if not shares:
        yield "    it moves nothing until a later step does the rest of its dispatch or composite"


def _notes(record: _Cells) -> Iterator[str]:
    models = record["models"]
    if not record["steps"]:
        if any(each["fallbacks"] for each in models.values()):
            yield "No step within --steps saves time."
        else:
            yield "Every kernel of known cost is already on the NPU."
    if partial := [name for name, each in models.items() if each["uncosted"]]:
        yield f"Uncosted kernels are left out of every figure: {some(partial, _MODELS_NAMED)}."
    if outside := [name for name, each in models.items() if each["unchecked"]]:
        names = some(outside, _MODELS_NAMED)
        yield f"Some of the time is outside what that target was checked on, in {names}."
    if record["is_made_up"]:
        yield MADE_UP
