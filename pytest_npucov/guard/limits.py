"""What must hold whatever the baseline says: the floor, budgets, expected counts."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from msgspec import Struct, structs

from pytest_npucov.graph.reported import CYCLES
from pytest_npucov.guard.figures import (
    ROWS,
    RestsOn,
    Row,
    limit_key,
    reported_row,
    source_for,
    sources_of,
    total_of,
)
from pytest_npucov.guard.policy import Evidence, Expectation, Policy
from pytest_npucov.manifest.schema import LevelData, Manifest
from pytest_npucov.npu.decoding import NAME_THE_ENTRIES, Decoding
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.figures import apart, counted, percent

_BY_BUDGET = {row.budget: row for row in ROWS if row.budget}
_OF_THE_DUMPS = ("measured_latency_ms", "kv_cache_bytes")
"""Every other budget outside the table of figures rests on the simulation."""
_OF_CYCLES = (
    *("latency_ms", "energy_mj", "tokens_per_second", "first_token_ms"),
    *("prefill_bound", "decode_bound"),
)
_UNITS = {"": "", "B": " bytes"}


class _Spending(Struct, frozen=True):
    what: str
    amount: float | str | None
    unit: str = ""
    unknown: str = "no kernel has a known cost"
    simulated: bool = True
    is_gain: bool = False
    """More is better, so its budget is the least that is allowed."""
    limit: str = "the budget of"
    level: LevelData | None = None
    """Where a figure of the table was taken."""


def broken_limits(manifest: Manifest, target: str, policy: Policy, evidence: Evidence) -> list[str]:
    """A sentence for each limit that fails, or that cannot be shown to hold."""
    broken: list[str] = []
    if policy.fail_under:
        limit = f"the floor of {policy.fail_under:.15g}%"
        if lacking := _lacking(manifest, target, evidence, "placement"):
            broken.append(f"{limit} cannot be checked: {lacking}")
            policy = replace(policy, fail_under=None)
    broken += _floor(manifest, target, policy)
    for name in policy.budgets:
        if name.startswith(limit_key("")):
            broken += _reported_budget(manifest, target, policy, name.removeprefix(limit_key("")))
        elif lacking := _lacking(manifest, target, evidence, _rests_on(name)):
            broken.append(f"budget.{name} cannot be checked: {lacking}")
        else:
            broken += _budget(manifest, target, policy, name)
    return broken


def _rests_on(budget: str) -> RestsOn:
    if row := _BY_BUDGET.get(budget):
        return row.evidence
    return "dumps" if budget in _OF_THE_DUMPS else "simulation"


def _lacking(manifest: Manifest, target: str, evidence: Evidence, rests_on: RestsOn) -> str | None:
    """Return what the config must say before a figure is evidence, or None if it says enough."""
    if rests_on == "dumps":
        return None
    data = manifest.targets[target]
    is_placed_by_compiler = data.coverage.basis != "rules"
    for name, level in reversed(manifest.levels.items()):
        if len(level.devices) < 2:
            continue
        devices = ", ".join(f"@{device}" for device in level.devices)
        if not evidence.names_npu_devices:
            return (
                f"the compiler uses the devices {devices}. "
                'Say which is the NPU: add npu_devices = ["NAME"] to the config'
            )
        if not is_placed_by_compiler:
            return (
                f"the compiler chooses among {devices} at {name}, and coverage is taken at "
                f'{data.level}. Set coverage_level = "{name}"'
            )
    if evidence.names_target or (rests_on == "placement" and is_placed_by_compiler):
        return None
    return (
        "no target is named, and the default NPU is made up. "
        'Add target = "NAME" to the config; `npucov targets` lists them'
    )


def _floor(manifest: Manifest, target: str, policy: Policy) -> Iterator[str]:
    data = manifest.targets[target]
    floor, reached = policy.fail_under, data.coverage.percent
    if floor is None:
        return
    if reached is None:
        yield f"the floor of {floor:g}% cannot be checked: there are no FLOPs of known cost"
    elif reached < floor:
        yield (
            f"NPU coverage is {percent(reached, floor)} of FLOPs, under the floor of {floor:.15g}%"
        )
    elif floor:
        level = manifest.levels[data.level]
        yield from _unless_costed(level, policy, f"the floor of {floor:.15g}%")


def _budget(manifest: Manifest, target: str, policy: Policy, name: str) -> Iterator[str]:
    data, limit = manifest.targets[target], f"budget.{name}"
    budget = data.profile.device_memory_bytes if name == "fits_in_memory" else policy.budgets[name]
    level = manifest.levels[data.level]
    untimed = data.profile.cycles is None
    for spending in _spendings(manifest, target, name):
        if spending.amount is None or (spending.simulated and untimed):
            # What is uncosted, as for want of a size, may be why no decode step was found.
            causes = _unless_costed(level, policy, limit)
            cause = next(causes, "") if spending.simulated and not untimed else ""
            yield cause or f"{limit} cannot be checked: {spending.unknown}"
        elif excess := _excess(spending, spending.amount, budget):
            yield excess
        elif name in _OF_CYCLES and data.profile.unchecked:
            first = data.profile.unchecked[0]
            yield (
                f"{limit} cannot be checked: {first.kernel} at {level.file}:{first.line} is "
                f"outside what {target} was checked on ({first.reason}). In a target that extends "
                "it, give its cycles in a [costs] table, or widen the range with [[checked]]"
            )
        elif spending.simulated:
            yield from _unless_costed(level, policy, limit)
        elif spending.level:
            # An uncosted kernel may be in a loop of unknown length, or launch dispatches itself.
            yield from _unless_costed(spending.level, policy, limit)


def _reported_budget(manifest: Manifest, target: str, policy: Policy, name: str) -> Iterator[str]:
    figure, limit = manifest.reported.get(name), f"the budget of figures.{name}"
    if figure is None or figure.value is None:
        yield f"{limit} cannot be checked: the compiler does not report that figure"
        return
    row = reported_row(name, figure)
    unit = _UNITS.get(row.unit, f" {row.unit}")
    spending = _Spending(row.words, figure.value, unit, is_gain=row.higher_is_better)
    on_host = manifest.targets[target].coverage.fallback_count
    if excess := _excess(spending, figure.value, policy.budgets[row.budget]):
        yield excess
    elif name == CYCLES and on_host and not policy.allow_uncosted:
        yield (
            f"{limit} cannot be checked: it leaves out {counted(on_host, 'kernel')} on the host; "
            "allow_uncosted = true checks the rest"
        )


def _excess(spending: _Spending, amount: float | str, budget: float | str) -> str | None:
    """Return how an amount breaks its budget, or None if it keeps to it."""
    what, unit = spending.what, spending.unit
    if isinstance(amount, str) or isinstance(budget, str):
        return None if amount == budget else f"{what} is {amount}{unit}, not {budget}{unit}"
    if amount >= budget if spending.is_gain else amount <= budget:
        return None
    spent, allowed = apart(amount, budget)
    side = "under" if spending.is_gain else "over"
    return f"{what} is {spent}{unit}, {side} {spending.limit} {allowed}{unit}"


def _of_decoding(found: Decoding | None) -> dict[str, list[_Spending]]:
    """Return the figures of a language model, each with why it may be unknown."""
    known = found or Decoding(None, None, None, None, None, False, None, None)
    prefill, decode = (
        f"no kernel of @{entry} has a known cost"
        if entry
        else f"no entry point is known to be the {role}. {NAME_THE_ENTRIES.removesuffix('.')}"
        for role, entry in (("prefill", known.prefill), ("decode step", known.decode))
    )
    cache = f"no KV cache of known size is found in @{known.decode}" if known.decode else decode
    speed = known.tokens_per_second, " tokens/s", decode
    figures = {
        "tokens_per_second": _Spending("simulated decoding", *speed, is_gain=True),
        "first_token_ms": _Spending(
            "simulated time to the first token", known.first_token_ms, " ms", prefill
        ),
        "kv_cache_bytes": _Spending("the KV cache", known.kv_cache_bytes, " bytes", cache),
        "prefill_bound": _Spending("simulated prefill", known.prefill_bound, "-bound", prefill),
        "decode_bound": _Spending("simulated decoding", known.decode_bound, "-bound", decode),
    }
    return {name: [spending] for name, spending in figures.items()}


def _spendings(manifest: Manifest, target: str, budget: str) -> list[_Spending]:
    if row := _BY_BUDGET.get(budget):
        return [_of_row(manifest, target, row)]
    if budget == "fits_in_memory":
        peak = _of_row(manifest, target, _BY_BUDGET["memory_bytes"])
        return [structs.replace(peak, limit="the device's")]
    if budget == "measured_latency_ms":
        measured = [
            _Spending(f"measured latency of {name}", data.times.latency_ms, " ms", simulated=False)
            for name, data in manifest.measured.items()
        ]
        return measured or [_Spending("", None, unknown="the model names no traces")]
    return _of_decoding(manifest.targets[target].decoding)[budget]


def _of_row(manifest: Manifest, target: str, row: Row) -> _Spending:
    what = row.words if row.unit else f"the number of {row.words}"
    source = source_for(row, sources_of(manifest, target, row.check))
    if source is None:
        lacking = f"no guarded level has {row.words}; add a later one to levels"
        return _Spending(what, None, unknown=lacking, simulated=False)
    unit, amount = _UNITS.get(row.unit, f" {row.unit}"), total_of(row.read(source))
    return _Spending(what, amount, unit, simulated=row.evidence != "dumps", level=source.level)


def _unless_costed(level: LevelData, policy: Policy, limit: str) -> Iterator[str]:
    unknown = [entry for entry in level.uncosted if not entry.load_time]
    if unknown and not policy.allow_uncosted:
        first = unknown[0]
        yield (
            f"{limit} cannot be checked with {len(unknown)} uncosted, such as {first.op} at "
            f"{level.file}:{first.line} ({first.reason}); allow_uncosted = true "
            "checks the rest"
        )


def broken_expectations(
    census: Mapping[str, Mapping[str, int]], expectations: Iterable[Expectation]
) -> list[str]:
    broken = []
    for level, op, least, most, place in expectations:
        try:
            count = census[level][op]
        except NpucovError as error:
            hint = error.remedy.partition(" To assert")[0]
            broken.append(f"{place}: {error.place} {error.cause}. {hint}")
            continue
        if count < least or (most is not None and count > most):
            wanted = (
                f"at least {least}"
                if most is None
                else f"{least} to {most}"
                if least < most
                else str(most)
            )
            broken.append(f"{place}: {level} has {count} of {op}, and the config expects {wanted}")
    return broken
