"""A run as a pull request comment: the table, then each cause once, and the rest folded away."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.report import decoding, overview
from pytest_npucov.report import diagnosis as words
from pytest_npucov.report.causes import Hit, SharedCause, shared_causes
from pytest_npucov.report.change_table import ChangeTable
from pytest_npucov.report.gfm import code, fenced, folded, head, prose, row, tagged
from pytest_npucov.report.outcome import Run
from pytest_npucov.report.review import ModelChange
from pytest_npucov.report.summary import Note, Summary
from pytest_npucov.report.text import layer_name, outermost
from pytest_npucov.report.totals import dispatches_text, growth_text
from pytest_npucov.support.errors import some
from pytest_npucov.support.figures import counted

MOST_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment; the rest is for what a workflow adds."""

# What the first screen has room for, and what is listed in a fold.
_SCREEN, _OPEN_ROWS, _OPEN_PROBLEMS, _KERNELS, _NAMES = 26, 12, 3, 6, 3
_CAUSES, _HITS, _ROWS = 10, 10, 15
_MARKS = {"failed": "❌ ", "passed": "✅ ", "updated": "📝 ", "not checked": "⚠️ "}
# What is kept longest comes first.
_RANKS = ("table row", "problem", "cause", "note", "folded table row", "folded list")
_ROOM_FOR_THE_REST = 1000


@dataclass(frozen=True, eq=False)
class _Part:
    rank: str
    text: str


def run_markdown(run: Run) -> str:
    """Return the report. If it is too long, what matters least is cut and counted."""
    summary, table, on_host = Summary(run), ChangeTable(run), _OnHost()
    for outcome in run.outcomes:
        manifest = outcome.load()
        summary.add(outcome, manifest)
        table.add(outcome, manifest)
        if manifest:
            on_host.add(outcome.name, manifest)
    headers, align, cells = table.laid_out("**{}**")
    rows = [
        _Part("table row" if at < _OPEN_ROWS else "folded table row", row(_marked(line, align)))
        for at, line in enumerate(cells)
    ]
    drift, accepted = overview.drift(run), overview.accepted(run)
    room = _SCREEN - len(rows[:_OPEN_ROWS])
    parts = [*_problems(run), *_changes(drift, "Drift from the baselines", room)]
    if command := overview.accepting(run):  # whole, since it is there to be copied
        parts.append(_Part("cause", f"Intended? {code(command, len(command) * 10)}"))
    parts += _reproducing(drift)
    if run.review:
        if drift:
            room = 0
        parts += _changes(accepted, f"Changed since {code(run.review.ref)}", room)
    parts += _language_models(summary.decoding, is_open=not (drift or accepted))
    parts += _notes([*table.bases, *summary.notes])
    parts += [*_figures([*drift, *accepted]), *on_host.parts()]
    kept, cut = _fitted([*rows, *parts])

    def texts(some_parts: Iterable[_Part]) -> list[str]:
        return [part.text for part in some_parts if part in kept]

    blocks = [_heading(run)]
    if shown := texts(rows[:_OPEN_ROWS]):
        blocks.append("\n".join([head(headers, align), *shown]))
    if rest := texts(rows[_OPEN_ROWS:]):
        more = "\n".join([head(headers, align), *rest])
        blocks.append(folded(counted(len(rest), "more row"), more))
    if table.has_uncosted:
        blocks.append(overview.UNCOSTED_LEGEND)
    blocks += texts(parts)
    if cut:
        listed = "; ".join(f"{noun} ({count:,})" for noun, count in cut.items())
        blocks.append(f"**Cut to fit GitHub's size limit:** {listed}. The HTML report has them.")
    return "\n\n".join(blocks) + "\n"


def _reproducing(drift: Sequence[ModelChange]) -> Iterator[_Part]:
    """Yield the command that cuts the first cause out of the model where it costs most."""
    commands = {each.model: each.diagnosis.extract_command for each in drift if each.diagnosis}
    models = [model for cause in shared_causes(drift) for model in cause.models]
    if command := next(filter(None, map(commands.get, [*models, *commands])), None):
        yield _Part("cause", f"{words.REPRODUCE} {code(command, len(command) * 10)}")


def _language_models(rows: Sequence[Sequence[str]], is_open: bool) -> Iterator[_Part]:
    """Yield their table. It is folded where it would push changes or notes off the screen."""
    if rows:
        lines = [row([code(name), code(target), *rest]) for name, target, *rest in rows]
        table = "\n".join([head(decoding.HEADERS, decoding.ALIGN), *lines])
        if is_open and len(rows) <= _OPEN_ROWS:
            yield _Part("note", f"**{decoding.TITLE}**\n\n{table}")
        else:
            yield _Part("folded list", folded(decoding.TITLE, table))


def _heading(run: Run) -> str:
    since = f"{run.review.tally} since {code(run.review.since)}" if run.review else ""
    if since and not run.outcomes:
        return f"## npucov: {since}"
    verdict = f"{_MARKS.get(run.verdict, '')}npucov {run.verdict} ({overview.tally(run)})"
    return f"## {verdict}; {since}" if since else f"## {verdict}"


def _marked(cells: Sequence[str], align: str) -> list[str]:
    """Return a table's cells with names as code, and a mark on the result."""
    pairs = zip(cells, align, strict=True)
    return [
        code(c) if side == "c" else _MARKS.get(c.partition(",")[0], "") + c for c, side in pairs
    ]


def _fitted(parts: Sequence[_Part]) -> tuple[set[_Part], Counter[str]]:
    kept, cut, room = set[_Part](), Counter[str](), MOST_BYTES - _ROOM_FOR_THE_REST
    for part in sorted(parts, key=lambda part: _RANKS.index(part.rank)):
        if (size := len(part.text.encode()) + 2) <= room:
            room -= size
            kept.add(part)
        else:
            cut[part.rank] += 1
    return kept, cut


def _names(names: Iterable[str]) -> str:
    return some(list(map(code, names)), _NAMES)


def _problems(run: Run) -> Iterator[_Part]:
    """Yield each failure that is not drift once, after the models that have it."""
    models: dict[str, list[str]] = {text: [] for text in run.problems}
    for outcome in run.outcomes:
        is_unexplained = outcome.verdict == "failed" and not overview.has_drift(outcome.diagnosis)
        problems = outcome.problems
        if is_unexplained and not problems:
            problems = ["a check failed"]
        for text in problems:
            models.setdefault(text, []).append(outcome.name)
    blocks = []
    for text, names in models.items():
        block = fenced(text.splitlines())
        blocks.append(f"❌ {_names(names)}:\n\n{block}" if names else block)
    yield from (_Part("problem", block) for block in blocks[:_OPEN_PROBLEMS])
    if rest := blocks[_OPEN_PROBLEMS:]:
        title = counted(len(rest), "more problem")
        yield _Part("problem", folded(title, *rest[:_ROWS], _more(rest, _ROWS)))


def _changes(changes: Sequence[ModelChange], heading: str, room: int) -> Iterator[_Part]:
    """Yield what the models have in common, then their causes, open as far as `room` lines go."""
    if not (remarks := overview.remarks(changes)) and not any(c.diagnosis for c in changes):
        return
    yield _Part("problem", f"### {heading}")
    said = [_note(models, text) for models, text in remarks[:_HITS]]
    if said:
        yield _Part("cause", "\n".join(f"- {line}" for line in said) if said[1:] else said[0])
    causes = shared_causes(changes)
    for at, cause in enumerate(causes[:_CAUSES]):
        title, blocks = _cause(cause)
        room -= sum(not line.startswith("```") for block in blocks for line in block.split("\n"))
        yield _Part("cause", folded(title, *blocks, is_open=not at or room > len(causes[:_CAUSES])))
    if rest := causes[_CAUSES:]:
        kinds = some([*dict.fromkeys(cause.hits[0].finding.kind for cause in rest)], _HITS)
        yield _Part("cause", prose(f"And {counted(len(rest), 'more cause')}: {kinds}."))


def _cause(cause: SharedCause) -> tuple[str, list[str]]:
    """Return a line of HTML that tells the cause and its cost, and the blocks that go under it."""
    finding, hits, models = cause.finding, cause.hits, cause.models
    where = counted(len(models), "model") if models[_NAMES:] else ", ".join(map(tagged, models))
    cost = words.finding_cost(finding)
    if not cost and len(hits) == 1:
        cost = "".join(finding.details[:1])
    if hits[0].slowdown:
        growth = growth_text(hits[0].slowdown)
        cost += f" (up to {growth})" if len(hits) > 1 else f" ({growth})"
    title = f"<b>{prose(words.finding_title(finding), in_html=True)}</b> in {where}"
    lines = words.kernel_lines(finding, _KERNELS)
    lines = [line if line.startswith(("+", "-")) else f" {line}" for line in lines]
    places = [_hit(hit, len(hits) > 1) for hit in hits[:_HITS]] + [_more(hits, _HITS, "- ")]
    blocks = []
    if lines:
        blocks.append(fenced(lines, "diff"))
    if listed := "\n".join(filter(None, places)):
        blocks.append(listed)
    blocks += _evidence(hits[0], len(hits) > 1)
    if cost:
        title += f": {prose(cost, in_html=True)}"
    return title, blocks


def _evidence(hit: Hit, is_one_of_several: bool) -> Iterator[str]:
    if names := hit.finding.dispatch_names:
        subject = f"In {code(hit.model)} it runs" if is_one_of_several else "It runs"
        yield f"{subject} as {_names(names)}."
    if hit.finding.ir:
        yield fenced(hit.finding.ir, "mlir")


def _hit(hit: Hit, is_one_of_several: bool) -> str:
    """Return where a cause shows in one model, and what it costs there if it shows in others."""
    finding = hit.finding
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    said = []
    if finding.layers:
        said.append(f"in {_names(map(layer_name, outermost(finding.layers)))}")
    if is_one_of_several:
        said.insert(0, code(hit.model))
        costs = []
        if finding.dispatches:
            costs.append(dispatches_text(finding.dispatches))
        if hit.slowdown:
            costs.append(f"{growth_text(hit.slowdown)} simulated")
        if costs:
            said.append(f"({', '.join(costs)})")
    if place:
        said.append(f"at {code(place)}")
    return f"- {' '.join(said)}" if said else ""


def _note(models: Sequence[str], text: str) -> str:
    if models:
        return f"{_names(models)}: {prose(text)}"
    return prose(text)


def _notes(notes: Sequence[Note]) -> Iterator[_Part]:
    lines = [_note(models, text) for models, text in notes]
    yield from (_Part("note", line) for line in lines[:_OPEN_PROBLEMS])
    if rest := lines[_OPEN_PROBLEMS:]:
        title = counted(len(rest), "more note")
        yield _Part("note", folded(title, *rest[:_ROWS], _more(rest, _ROWS)))


def _figures(changes: Sequence[ModelChange]) -> Iterator[_Part]:
    """Yield the changed figures. If there are too many, each model keeps its first ones."""
    figures = [
        (rank, at, (code(change.model), prose(level), prose(what), *values))
        for at, change in enumerate(changes)
        if change.diagnosis
        for rank, (level, what, *values) in enumerate(words.figure_rows(change.diagnosis))
    ]
    if figures:
        listed = [cells for *_, cells in sorted(sorted(figures)[:_ROWS], key=lambda each: each[1])]
        table = "\n".join([head(("model", *words.FIGURE_HEADERS), "lllrrr"), *map(row, listed)])
        title = counted(len(figures), "changed figure")
        yield _Part("folded list", folded(title, table, _more(figures, _ROWS)))


class _OnHost:
    """The fallbacks of all models, by target and by reason."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], Counter[str]] = {}
        self._examples: dict[tuple[str, str], tuple[str, str]] = {}

    def add(self, model: str, manifest: Manifest) -> None:
        for name, target in manifest.targets.items():
            for fallback in target.coverage.fallbacks:
                key, file = (name, fallback.reason), manifest.levels[target.level].file
                self._counts.setdefault(key, Counter())[model] += fallback.count
                self._examples.setdefault(key, (fallback.kernel, f"{file}:{fallback.line}"))

    def parts(self) -> Iterator[_Part]:
        ranked = sorted(self._counts.items(), key=lambda item: -item[1].total())
        rows = [
            (
                code(key[0]),
                prose(key[1]),
                f"{n.total():,}",
                _names(n),
                *map(code, self._examples[key]),
            )
            for key, n in ranked[:_ROWS]
        ]
        if rows:
            headers = ("target", "why", "count", "models", "such as", "at")
            table = "\n".join([head(headers, "llrlll"), *map(row, rows)])
            title = f"{counted(sum(n.total() for _, n in ranked), 'kernel')} on the host"
            yield _Part("folded list", folded(title, table, _more(ranked, _ROWS)))


def _more(items: Sequence[object], shown: int, bullet: str = "") -> str:
    if len(items) <= shown:
        return ""
    return f"{bullet}And {len(items) - shown:,} more."
