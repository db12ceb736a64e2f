"""A review as text: what each model's change costs, and then each cause once."""

from collections.abc import Iterator, Sequence

from pytest_npucov.report import diagnosis as words
from pytest_npucov.report import overview
from pytest_npucov.report.causes import SharedCause, shared_causes
from pytest_npucov.report.review import ModelChange, Review
from pytest_npucov.report.text import some_layers, wrapped
from pytest_npucov.support.errors import some
from pytest_npucov.support.figures import counted

_CAUSES, _KERNELS, _NAMES = 5, 4, 3


def review_text(review: Review, told: Sequence[ModelChange], verbose: bool) -> str:
    """Return the review, with the causes of the changes in `told`. `verbose` tells all of each."""
    lines = wrapped(f"Since {review.since}: {review.tally}.")
    for change in review.models:
        if change.status != "unchanged":
            cost = words.headline(change.diagnosis) if change.diagnosis else change.status
            lines += wrapped(f"{change.model}: {cost}", "  ")
    for models, text in overview.remarks(told, with_headlines=False):
        lines += wrapped(f"{some(models, _NAMES)}: {text}" if models else text)
    if verbose:
        each = [words.diagnosis_text(c.model, c.diagnosis, True) for c in told if c.diagnosis]
        return "\n\n".join(["\n".join(lines), *each])
    causes = shared_causes(told)
    lines += (line for cause in causes[:_CAUSES] for line in _cause(cause))
    if rest := causes[_CAUSES:]:
        lines.append(f"-v shows {counted(len(rest), 'more cause')}.")
    return "\n".join(lines)


def _cause(cause: SharedCause) -> Iterator[str]:
    finding = cause.finding
    title = words.finding_title(finding)
    if cost := words.finding_cost(finding):
        title += f" ({cost})"
    yield ""
    yield from wrapped(title)
    for line in words.kernel_lines(finding, _KERNELS):
        yield from wrapped(line, "    ")
    for hit in cause.hits[:_NAMES]:
        layers, place = some_layers(hit.finding.layers, _NAMES), words.finding_place(hit.finding)
        where = f"{hit.model}: {layers}" if layers else hit.model
        yield from wrapped(f"in {where}  {place.strip()}", "  ")
    if others := cause.models[_NAMES:]:
        yield from wrapped(f"and in {some(others, 2 * _NAMES)}", "  ")
