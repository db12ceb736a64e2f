"""The few figures of a model that a review and a history follow. Baselines alone give them."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from pytest_npucov.guard.baselines.extract import figure_baselines
from pytest_npucov.guard.baselines.records import (
    Baselines,
    CoverageBaseline,
    LayersBaseline,
    ProfileBaseline,
)
from pytest_npucov.guard.figures import ROWS, TIMES, RestsOn, Row, limit_key, reported_row
from pytest_npucov.guard.findings import Direction
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.versions import FIRST_ANALYSIS
from pytest_npucov.npu.target.loading import is_made_up
from pytest_npucov.support.figures import UNKNOWN, number, percent, scaled, signed

Totals: TypeAlias = dict[str, Any]
"""One call of a model on one target: each of `KEYS`, and `figures.NAME` for each that is
reported. None stands for unknown."""

# A CSV's columns are only ever appended, so these keep their places.
_FIRST_KEYS = (
    "analysis level fusion placed_by uncosted flops coverage_percent on_host dispatches"
    " transient_bytes weight_bytes simulated_peak_memory_bytes simulated_latency_ms is_made_up"
).split()
KEYS = list(dict.fromkeys([*_FIRST_KEYS, *(row.name for row in ROWS if row.tolerance is not None)]))

EVIDENCE = ("measured", "reported", "dump", "assumed", "simulated")
"""What a figure may rest on, the best first. A placement by the target's rules is assumed."""
MEASURED, REPORTED, DUMP, ASSUMED, SIMULATED = EVIDENCE

_COLUMNS = "columns"
"""The key under which totals have the header, unit and direction of each reported figure."""


def are_comparable(before: Totals, after: Totals) -> bool:
    analyses = {before["analysis"], after["analysis"]}
    return len(analyses) == 1 or FIRST_ANALYSIS not in analyses


class Column(NamedTuple):
    """One of the totals in a table."""

    field: str
    unit: str = ""
    if_uncosted: str = "{}"
    """How the figure is marked when it leaves out uncosted kernels."""
    higher_is_better: bool = False
    rests_on: RestsOn = "dumps"

    @classmethod
    def of(cls, row: Row) -> "Column":
        if row.unit == "%":
            return cls(row.name, row.unit, "{}?", row.higher_is_better, row.evidence)
        is_partial = row.evidence == "simulation" or row.unit == "FLOP"
        marked = ">{}" if is_partial else "{}"
        return cls(row.name, row.unit, marked, row.higher_is_better, row.evidence)

    @property
    def is_reported(self) -> bool:
        return self.rests_on in ("own", "compiler")

    def evidence(self, totals: Totals) -> str:
        """Return the one of `EVIDENCE` that the figure rests on."""
        if self.rests_on == "placement":
            return {"rules": ASSUMED, "reported": REPORTED}.get(totals["placed_by"], DUMP)
        words = {"own": MEASURED, "compiler": REPORTED, "dumps": DUMP, "simulation": SIMULATED}
        return words[self.rests_on]

    def value(self, totals: Totals) -> float | None:
        found: float | None = totals.get(self.field)
        return found

    def text(self, totals: Totals | None, floor: float | None = None) -> str:
        if totals is None or (value := self.value(totals)) is None:
            return UNKNOWN if totals and totals["uncosted"] and self.if_uncosted != "{}" else "-"
        if totals["uncosted"] and self.unit == "FLOP" and not value:
            return UNKNOWN
        is_coverage = self.field == "coverage_percent"
        text = percent(value, floor) if is_coverage else amount_text(value, self.unit)
        return self.if_uncosted.format(text) if totals["uncosted"] else text

    def growth(self, before: Totals | None, after: Totals | None) -> float:
        """Return the relative change, which is 0 if the two cannot be compared."""
        if not (before and after and are_comparable(before, after)):
            return 0
        old, new = self.value(before), self.value(after)
        return (new - old) / abs(old) if old and new is not None else float(old != new)

    def difference(self, before: Totals | None, after: Totals | None) -> str:
        """Return only the change, as in `+1`, `+48%` or `-0.2` of a percentage; or nothing."""
        if not (before and after and are_comparable(before, after)):
            return ""
        old, new = self.value(before), self.value(after)
        if old is None or new is None or old == new:
            return ""
        if self.unit in ("", "%"):
            return signed(new - old)
        return growth_text((new - old) / abs(old)) if old else f"+{self.text(after)}"

    def direction(self, before: Totals | None, after: Totals | None) -> Direction:
        """A figure that leaves out other kernels than before may have gone either way."""
        if not (before and after and are_comparable(before, after)):
            return ""
        old, new = self.value(before), self.value(after)
        is_partial = self.if_uncosted != "{}" and before["uncosted"] != after["uncosted"]
        if old is None or new is None or old == new or is_partial:
            return ""
        if self.is_reported and (after["on_host"] or 0) > (before["on_host"] or 0):
            is_gain = (new > old) == self.higher_is_better
            return "" if is_gain else "worse"  # a fallback saves only what the NPU had done
        return "better" if (new > old) == self.higher_is_better else "worse"

    def change(
        self, before: Totals | None, after: Totals | None, floor: float | None = None
    ) -> str:
        """Return the figure with its change, as in `41 -> 42` or `76 kB (+48%)`."""
        if not (before and after and are_comparable(before, after)):
            return self.text(after or before, floor)
        old, new = self.value(before), self.value(after)
        texts = self.text(before, floor), self.text(after, floor)
        if old == new:
            return texts[1]
        if not old or new is None or not self.unit or (self.unit == "%" and texts[0] != texts[1]):
            return " → ".join(texts)
        if self.unit == "%":
            return f"{texts[1]} ({signed(new - old, 1)})"
        return f"{texts[1]} ({growth_text((new - old) / abs(old))})"


COLUMNS = {row.column: Column.of(row) for row in ROWS if row.column}


def columns_of(sides: Iterable[Totals | None]) -> dict[str, Column]:
    """Return the columns by their headers, with those of the figures that these totals report."""
    reported = {}
    for totals in filter(None, sides):
        for field, (header, unit, higher_is_better) in totals.get(_COLUMNS, {}).items():
            rests_on: RestsOn = "own" if header == field else "compiler"
            reported[header] = Column(field, unit, "{}", higher_is_better, rests_on)
    return reported | COLUMNS


def values_of(totals: Totals) -> Totals:
    """Return the totals without what only says how to show them."""
    return {key: value for key, value in totals.items() if key != _COLUMNS}


def amount_text(value: float | None, unit: str) -> str:
    if value is None:
        return UNKNOWN
    if unit in ("B", "FLOP"):
        return scaled(value, unit)
    return f"{number(value)}{unit}" if unit in ("", "%") else f"{number(value)} {unit}"


def dispatches_text(more: int) -> str:
    noun = "dispatch" if abs(more) == 1 else "dispatches"
    return f"{more:+,} {noun}"


def growth_text(share: float) -> str:
    """Return a relative change such as `+14%`, which is never rounded to 0."""
    return f"{signed(100.0 * share, 2)}%"


def manifest_totals(manifest: Manifest) -> dict[str, Totals]:
    """Return the totals that the manifest's baselines would give, so that both sides agree."""
    return totals_of(figure_baselines(manifest))


def totals_of(baselines: Baselines) -> dict[str, Totals]:
    """Return the totals on each target that the baselines have."""
    found = {}
    for target in baselines.targets:
        coverage = baselines.of(CoverageBaseline, target)
        profile = baselines.of(ProfileBaseline, target)
        if (either := coverage or profile) is None:
            continue
        found[target] = totals = dict.fromkeys(KEYS) | {
            "analysis": either.analysis,
            "level": either.level,
            "fusion": profile.fusion if profile else "assumed",
            "placed_by": coverage.basis if coverage else "rules",
            "uncosted": 0,
            "is_made_up": is_made_up(target, either.target),
        }
        for baseline in filter(None, (baselines.of(LayersBaseline), coverage, profile)):
            totals |= {name: n for name, n in baseline.figures.totals.items() if name in totals}
        if layers := baselines.of(LayersBaseline):
            _add_reported(totals, layers)
    return found


def _add_reported(totals: Totals, layers: LayersBaseline) -> None:
    for name, figure in layers.reported.items():
        value, field = layers.figures.totals.get(name), limit_key(name)
        totals[field] = value
        if figure.is_own or name in TIMES or (value and not figure.explains):
            header = field if figure.is_own else reported_row(name, figure).words
            totals.setdefault(_COLUMNS, {})[field] = [header, figure.unit, figure.higher_is_better]
