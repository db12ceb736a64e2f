"""A model's figures as the table of figures has them, each with what it rests on."""

from pytest_npucov.guard.figures import ROWS, TIMES, reported_row
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.report.html.tables import PageTable
from pytest_npucov.report.totals import EVIDENCE, Column, Totals, amount_text


def figures_table(manifest: Manifest, totals: Totals) -> PageTable:
    """Return the figures that apply to the model, those of the best evidence first."""
    rows = []
    for name, figure in manifest.reported.items():
        row = reported_row(name, figure)
        amount = amount_text(figure.value, figure.unit)
        rows.append((row.words, amount, Column.of(row).evidence(totals), figure.origin))
    for row in ROWS:
        column = Column.of(row)
        if column.value(totals) is not None and row.name != "uncosted":
            rows.append((row.words, column.text(totals), column.evidence(totals), ""))
    rows.sort(key=lambda cells: EVIDENCE.index(cells[2]))
    if manifest.reported:
        return PageTable(("figure", "value", "evidence", "from"), "lrlc", rows)
    return PageTable(("figure", "value", "evidence"), "lrl", [cells[:3] for cells in rows])


def time_tiles(manifest: Manifest) -> list[tuple[str, str, str]]:
    """Return a tile for each time that was measured or reported, since those outrank the rest."""
    tiles = []
    for name in TIMES:
        if figure := manifest.reported.get(name):
            words = reported_row(name, figure).words
            title = f"Measured {words}" if figure.is_own else words[0].upper() + words[1:]
            remark = f"from {figure.origin}"
            if not figure.is_own and manifest.coverage.fallback_count:
                remark = "without the host's work"
            tiles.append((title, amount_text(figure.value, figure.unit), remark))
    return tiles
