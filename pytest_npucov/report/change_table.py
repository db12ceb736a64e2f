"""The table that opens a comment or a review: each model's totals, and how they changed."""

from dataclasses import dataclass

from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.report.summary import Note, basis_text, npu_share
from pytest_npucov.report.totals import COLUMNS, Totals, columns_of, manifest_totals

# The other columns appear only if some model's figure changed by a notable share.
_ALWAYS = ("on host", "NPU FLOPs", "dispatches", "transient", "simulated latency")
_NOTABLE, _STRIKING = 0.05, 0.01
_TIME = "NPU time"
_FIRST = ("failed", "not compared", "removed", "changed", "updated", "added")


@dataclass
class _Row:
    model: str
    target: str
    before: Totals | None
    after: Totals | None
    result: list[str]
    time_share: str = ""
    floor: float | None = None

    @property
    def has_transient(self) -> bool:
        return self.after is not None and self.after["transient_bytes"] is not None

    @property
    def result_text(self) -> str:
        """Return the verdict and the status, without what the figures show. Room is short."""
        shows = any(COLUMNS[header].growth(self.before, self.after) for header in _ALWAYS)
        evident = ("unchanged", "changed") if shows else ("unchanged",)
        return ", ".join(word for word in self.result if word not in evident)

    @property
    def rank(self) -> tuple[int, float]:
        """Return a sort key: failures first, and then whatever slowed down most."""
        urgency = min((_FIRST.index(word) for word in self.result if word in _FIRST), default=9)
        return urgency, -COLUMNS["simulated latency"].growth(self.before, self.after)


class ChangeTable:
    """Old figures are those of the review if the run has one, and else those of the baselines."""

    def __init__(self, run: Run) -> None:
        self._reviewed = (
            {change.model: change for change in run.review.models} if run.review else {}
        )
        self._rows: dict[str, list[_Row]] = {}
        for name, change in self._reviewed.items():
            self._rows[name] = _rows(name, change.before, change.after, [change.status])

    def add(self, outcome: Outcome, manifest: Manifest | None) -> None:
        name = outcome.name
        result: list[str] = []
        if outcome.verdict != "analysed":
            result.append(outcome.verdict)
        before, after = outcome.before, manifest_totals(manifest) if manifest else {}
        if change := self._reviewed.get(name):
            before, after = change.before, after or change.after
            result.append(change.status)
        self._rows[name] = rows = _rows(name, before if after else {}, after, result)
        for row in rows:
            if manifest and (target := manifest.targets.get(row.target)):
                coverage, row.floor = target.coverage, outcome.floor
                row.time_share = npu_share(coverage.time_percent, coverage.uncosted_count)

    @property
    def has_uncosted(self) -> bool:
        return any(row.after and row.after["uncosted"] for row in self._all())

    @property
    def bases(self) -> list[Note]:
        """Return what the figures rest on. Models are named only where they differ in that."""
        models: dict[str, dict[str, None]] = {}
        for row in self._all():
            if totals := row.after:
                text = basis_text(totals["level"], totals["fusion"], totals["placed_by"])
                if len(self._targets) == 1:
                    text = f"The target is {row.target}. {text}"
                models.setdefault(text, {})[row.model] = None
        return [(list(names) if len(models) > 1 else [], text) for text, names in models.items()]

    def laid_out(self, emphasis: str = "{}") -> tuple[list[str], str, list[tuple[str, ...]]]:
        """Return the headers, the alignment and the rows. `c` aligns a name, which is code.

        A count that changed, and any other figure that changed by 1% or more, is put in `emphasis`.
        """
        rows = sorted(self._all(), key=lambda row: row.rank)
        columns = {"model": [row.model for row in rows]}
        if len(self._targets) > 1:
            columns["target"] = [row.target for row in rows]
        names = len(columns)
        sides = (side for row in rows for side in (row.before, row.after))
        for header, column in columns_of(sides).items():
            sizes = [abs(column.growth(row.before, row.after)) for row in rows]
            cells = [
                emphasis.format(cell) if size and (size >= _STRIKING or not column.unit) else cell
                for row, size in zip(rows, sizes, strict=True)
                for cell in (column.change(row.before, row.after, row.floor),)
            ]
            if header == "simulated peak":  # the compiler's own figure comes first
                sizes = [
                    size for size, row in zip(sizes, rows, strict=True) if not row.has_transient
                ]
            is_wanted = header in _ALWAYS or column.is_reported
            if max(sizes, default=0) >= _NOTABLE or (is_wanted and set(cells) != {"-"}):
                columns[header] = cells
            if header == "NPU FLOPs" and any(row.time_share for row in rows):
                columns[_TIME] = [row.time_share or "-" for row in rows]
        align = "c" * names + "r" * (len(columns) - names)
        if any(results := [row.result_text for row in rows]):
            columns["result"], align = results, f"{align}l"
        return list(columns), align, list(zip(*columns.values(), strict=True))

    @property
    def _targets(self) -> set[str]:
        return {row.target for row in self._all() if row.before or row.after}

    def _all(self) -> list[_Row]:
        return [row for rows in self._rows.values() for row in rows]


def _rows(
    model: str, before: dict[str, Totals], after: dict[str, Totals], result: list[str]
) -> list[_Row]:
    return [
        _Row(model, target, before.get(target), after.get(target), result)
        for target in after or before or ["-"]
    ]
