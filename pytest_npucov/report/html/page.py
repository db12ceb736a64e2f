"""A run as one HTML file that works offline."""

from collections.abc import Sequence

from pytest_npucov.report import decoding, overview
from pytest_npucov.report.change_table import ChangeTable
from pytest_npucov.report.diagnosis import FIGURE_HEADERS
from pytest_npucov.report.html.embedding import page_html
from pytest_npucov.report.html.tables import PageTable
from pytest_npucov.report.html.views import View, view_of
from pytest_npucov.report.outcome import Run
from pytest_npucov.report.summary import Summary
from pytest_npucov.report.totals import manifest_totals

_KERNELS_OF_A_FINDING = 12


def run_html(run: Run) -> str:
    """Return the verdict, findings and summary, then a view of each model on each target."""
    views: list[View] = []
    summary, table = Summary(run), ChangeTable(run)
    reviewed = {change.model: change.diagnosis for change in overview.accepted(run)}
    for outcome in sorted(run.outcomes, key=lambda outcome: outcome.verdict != "failed"):
        manifest = outcome.load()
        summary.add(outcome, manifest)
        if manifest:
            drift = outcome.diagnosis if overview.has_drift(outcome.diagnosis) else None
            changes = drift or reviewed.get(outcome.name)
            totals = manifest_totals(manifest)
            for target in manifest.targets:
                views.append(view_of(outcome, manifest, target, totals[target], changes))
    headers, align, rows = table.laid_out()
    return page_html(
        "run.html",
        run=run,
        tally=overview.tally(run),
        stories=overview.stories(run, _KERNELS_OF_A_FINDING),
        figures_table=_figures_table,
        summary=summary,
        decoding_title=decoding.TITLE,
        decoding_table=PageTable(decoding.HEADERS, decoding.ALIGN, summary.decoding),
        review_table=PageTable(headers, align.replace("c", "l"), rows),
        review_stories=overview.review_stories(run, _KERNELS_OF_A_FINDING),
        legend=overview.UNCOSTED_LEGEND if any(view.left_out for view in views) else "",
        notes=summary.notes if views else summary.notes + table.bases,
        views=views,
        viewed={view.model for view in views},
    )


def _figures_table(rows: Sequence[Sequence[str]]) -> PageTable:
    """The level goes last, since the first column is the one that stays on a narrow screen."""
    headers, *moved = ([*rest, level] for level, *rest in (FIGURE_HEADERS, *rows))
    return PageTable(headers, "crrrl", moved)
