"""The few figures of a model that a review and a history follow. Baselines alone give them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct

from pytest_npucov.guard.baselines.earlier import is_earlier
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import (
    Baselines,
    CoverageBaseline,
    KernelsBaseline,
    ProfileBaseline,
)
from pytest_npucov.guard.policy import Policy
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.report.made_up import is_made_up
from pytest_npucov.support.figures import UNKNOWN, number, percent, scaled


class Totals(Struct):
    """One call of a model on one target. Null stands for unknown."""

    analysis: int
    """Figures of two versions of the analysis cannot be compared."""
    level: str
    fusion: str = "assumed"
    placed_by: str = "rules"
    """These two are the manifest's `profile.fusion` and `coverage.basis`."""
    uncosted: int = 0
    """How many kernels of unknown cost the figures leave out."""
    flops: int | None = None
    coverage_percent: float | None = None
    on_host: int | None = None
    dispatches: int | None = None
    transient_bytes: int | None = None
    weight_bytes: int | None = None
    simulated_peak_memory_bytes: int | None = None
    simulated_latency_ms: float | None = None
    is_made_up: bool = False
    """The target is the built-in default, which is no real NPU."""


class Column(NamedTuple):
    """One of the totals in a table."""

    field: str
    unit: str = ""
    if_uncosted: str = "{}"
    """How the figure is marked when it leaves out uncosted kernels."""

    def value(self, totals: Totals) -> float | None:
        found: float | None = getattr(totals, self.field)
        return found

    def text(self, totals: Totals | None, floor: float | None = None) -> str:
        if totals is None or (value := self.value(totals)) is None:
            return UNKNOWN if totals and totals.uncosted and self.if_uncosted != "{}" else "-"
        if totals.uncosted and self.unit == "FLOP" and not value:
            return UNKNOWN
        text = percent(value, floor) if self.unit == "%" else _SPELLINGS[self.unit](value)
        return self.if_uncosted.format(text) if totals.uncosted else text

    def growth(self, before: Totals | None, after: Totals | None) -> float:
        """Return the relative change, which is 0 if the two cannot be compared."""
        if not (before and after and before.analysis == after.analysis):
            return 0
        old, new = self.value(before), self.value(after)
        return new / old - 1 if old and new is not None else float(old != new)

    def change(
        self, before: Totals | None, after: Totals | None, floor: float | None = None
    ) -> str:
        """Return the figure with its change, as in `41 -> 42` or `76 kB (+48%)`."""
        if not (before and after and before.analysis == after.analysis):
            return self.text(after or before, floor)
        old, new = self.value(before), self.value(after)
        texts = self.text(before, floor), self.text(after, floor)
        if old == new:
            return texts[1]
        if not old or new is None or not self.unit or (self.unit == "%" and texts[0] != texts[1]):
            return " → ".join(texts)
        if self.unit == "%":
            return f"{texts[1]} ({'+' * (new > old)}{number(new - old, 1)})"
        return f"{texts[1]} ({growth_text(new / old - 1)})"


_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "": number,
    "B": lambda size: scaled(size, "B"),
    "FLOP": lambda count: scaled(count, "FLOP"),
    " ms": lambda time: f"{number(time)} ms",
}
COLUMNS = {
    "FLOPs": Column("flops", "FLOP", ">{}"),
    "on host": Column("on_host"),
    "NPU FLOPs": Column("coverage_percent", "%", "{}?"),
    "dispatches": Column("dispatches"),
    "transient": Column("transient_bytes", "B"),
    "weights": Column("weight_bytes", "B"),
    "simulated peak": Column("simulated_peak_memory_bytes", "B", ">{}"),
    "simulated latency": Column("simulated_latency_ms", " ms", ">{}"),
}


def dispatches_text(more: int) -> str:
    return f"{more:+,} dispatch{'es' * (abs(more) != 1)}"


def growth_text(share: float) -> str:
    """Return a relative change such as `+14%`, which is never rounded to 0."""
    return f"{'+' * (share > 0)}{number(100.0 * share, 2)}%"


def manifest_totals(manifest: Manifest) -> dict[str, Totals]:
    """Return the totals that the manifest's baselines would give, so that both sides agree."""
    found = totals_of(baselines_of(manifest, Policy()))
    for name, target in manifest.targets.items():
        found[name].fusion = target.profile.fusion
    return found


def totals_of(baselines: Baselines) -> dict[str, Totals]:
    """Return the totals on each target that the baselines have."""
    found, kernels = {}, baselines.of(KernelsBaseline)
    for target in baselines.targets:
        coverage = baselines.of(CoverageBaseline, target)
        profile = baselines.of(ProfileBaseline, target)
        if (either := coverage or profile) is None:
            continue
        found[target] = totals = Totals(either.analysis, either.level)
        totals.is_made_up = is_made_up(target, either.target)
        if coverage:
            totals.placed_by, totals.flops = coverage.basis, coverage.total_flops
            totals.on_host = sum(total.count for total in coverage.on_host.values())
            if coverage.total_flops:
                totals.coverage_percent = 100 * coverage.npu_flops / coverage.total_flops
        if profile:
            totals.simulated_peak_memory_bytes = profile.simulated_peak_memory_bytes
            if profile.simulated_cycles is not None and profile.simulated_mhz:
                totals.simulated_latency_ms = profile.simulated_cycles / profile.simulated_mhz / 1e3
        # Dispatches and memory are those of the last level that has them.
        for name in baselines.levels:
            if kernels and (level := kernels.levels.get(name)):
                totals.dispatches = level.totals.get("dispatches", totals.dispatches)
                totals.transient_bytes = level.totals.get("transient_bytes", totals.transient_bytes)
                totals.weight_bytes = level.totals.get("weight_bytes", totals.weight_bytes)
                if name == either.level:
                    totals.uncosted = sum(
                        each.count for each in level.per_call.values() if each.flops is None
                    )
                    if "dispatches" in level.totals and not is_earlier(either):
                        totals.fusion = "compiler"
    return found
