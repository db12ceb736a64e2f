"""A run as GitHub-flavoured Markdown that fits a pull request comment.

A backslash does not stop GitHub from making mentions and links, but a code span does. So whatever
is not a plain word or a number goes into one.
"""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.report import overview
from pytest_npucov.report.diagnosis import FIGURE_HEADERS
from pytest_npucov.report.outcome import Run
from pytest_npucov.report.overview import FindingText, Story
from pytest_npucov.report.summary import Summary
from pytest_npucov.report.text import layer_name, shorten
from pytest_npucov.support.errors import printable, some
from pytest_npucov.support.figures import counted, flops

MOST_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment; the rest is for what a workflow adds."""

_FINDINGS, _KERNELS, _LAYERS, _ROWS, _LINES = 5, 6, 4, 15, 12
_NAME_WIDTH, _TEXT_WIDTH = 160, 600
_MARKS = {"failed": "❌ ", "passed": "✅ ", "updated": "📝 ", "not checked": "⚠️ ", "analysed": ""}
_PLAIN = re.compile(r"\(?([A-Za-z]+(['-][a-z]+)*|[-+]?[0-9][0-9,]*(\.[0-9]+)?%?|->)\)?[,.;:]?")
_COMMIT = re.compile(r"[0-9a-fA-F]{7}")
# What is kept longest comes first. A part is never ranked before the heading that it is under.
_RANKS = {
    "problem of the run": "problem",
    "headline": "headline",
    "failed row": "table row",
    "first cause": "finding",
    "first problem": "problem",
    "row": "table row",
    "note": "note",
    "command": "update command",
    "problem": "problem",
    "cause": "finding",
    "figures": "list of changed figures",
    "fallbacks": "list of fallbacks",
}
_ORDER = {rank: at for at, rank in enumerate(_RANKS)}
_ROOM_FOR_THE_REST = 1000


@dataclass(frozen=True, eq=False)
class _Part:
    rank: str
    text: str


def run_markdown(run: Run) -> str:
    """Return the report. If it is too long, what matters least is cut and counted."""
    before = [_Part("problem of the run", _fenced(text.splitlines())) for text in run.problems]
    before += (part for story in overview.stories(run, _KERNELS) for part in _story(story))
    fallbacks: list[_Part] = []
    summary, has_uncosted = Summary(run), False
    for outcome in run.outcomes:
        manifest = outcome.load()
        summary.add(outcome, manifest)
        if manifest:
            fallbacks += _fallbacks(outcome.name, manifest)
            has_uncosted |= any(t.coverage.uncosted_count for t in manifest.targets.values())
    rows = [
        _Part(
            "failed row" if "failed" in rest else "row",
            _row(
                [
                    _code(model),
                    target if target == "-" else _code(target),
                    *[_MARKS.get(c, "") + c for c in rest],
                ]
            ),
        )
        for model, target, *rest in summary.rows
    ]
    after = [
        _Part("note", f"{some(list(map(_code, models)), _LAYERS) or 'Note'}: {_prose(note)}")
        for models, note in summary.bases + summary.notes
    ]
    kept, cut = _fitted([*before, *rows, *after, *fallbacks])

    def texts(parts: Iterable[_Part]) -> list[str]:
        return [part.text for part in parts if part in kept]

    blocks = [f"## {_MARKS[run.verdict]}npucov {run.verdict} ({overview.tally(run)})"]
    blocks += texts(before)
    if lines := texts(rows):
        head = _head(summary.headers, summary.align)
        blocks += ["### Summary"] * bool(before) + ["\n".join([head, *lines])]
        blocks += [overview.UNCOSTED_LEGEND] * has_uncosted
    blocks += texts([*after, *fallbacks])
    if cut:
        listed = "; ".join(f"{noun} ({count:,})" for noun, count in cut.items())
        blocks.append(f"**Cut to fit GitHub's size limit:** {listed}. The HTML report has them.")
    return "\n\n".join(blocks) + "\n"


def _fitted(parts: Sequence[_Part]) -> tuple[set[_Part], Counter[str]]:
    kept, cut, room = set[_Part](), Counter[str](), MOST_BYTES - _ROOM_FOR_THE_REST
    for part in sorted(parts, key=lambda part: _ORDER[part.rank]):
        room -= len(part.text.encode()) + 2
        if room >= 0:
            kept.add(part)
        else:
            cut[_RANKS[part.rank]] += 1
    return kept, cut


def _story(story: Story) -> Iterator[_Part]:
    heading = f"### {_MARKS[story.verdict]}{_code(story.name)}: {_prose(story.headline)}"
    yield _Part("headline", heading)
    for at, problem in enumerate(story.problems):
        yield _Part("problem" if at else "first problem", _fenced(problem.splitlines()))
    causes = [_cause(cause) for cause in story.causes[:_FINDINGS]]
    if more := len(story.causes[_FINDINGS:]):
        causes[-1] += f"\n\nAnd {counted(more, 'more finding')}."
    if opening := [_prose(" ".join(story.remarks))] * bool(story.remarks) + causes[:1]:
        yield _Part("first cause", "\n\n".join(opening))
    yield from (_Part("cause", text) for text in causes[1:])
    if story.figures:
        rows = [(_prose(level), _prose(what), *rest) for level, what, *rest in story.figures]
        title = counted(len(rows), "changed figure")
        yield _Part("figures", _folded(title, FIGURE_HEADERS, "llrrr", rows))
    if story.command:  # whole, since it is there to be copied
        yield _Part("command", f"Intended? {_code(story.command, len(story.command) * 10)}")


def _cause(cause: FindingText) -> str:
    layers = some([_code(layer_name(layer)) for layer in cause.layers], _LAYERS)
    title = f"**{_prose(cause.title)}**{f' in {layers}' * bool(layers)}"
    title += f" ({cause.cost})" * bool(cause.cost)
    lines = [line if line.startswith(("+", "-")) else f" {line}" for line in cause.kernels]
    lines += [f" {cause.place}"] * bool(cause.place)
    return f"{title}\n\n{_fenced(lines, 'diff')}" if lines else title


def _fallbacks(model: str, manifest: Manifest) -> Iterator[_Part]:
    for name, target in manifest.targets.items():
        coverage = target.coverage
        rows = [
            (
                _code(f.kernel),
                _prose(f.reason),
                f"{f.count:,}",
                flops(f.flops),
                f.line,
            )
            for f in coverage.fallbacks
        ]
        if rows:
            file = manifest.levels[target.level].file
            count = counted(coverage.fallback_count, "kernel")
            title = f"{_tagged(model)}: {count} on the host with {_tagged(name)}"
            headers = ("kernel", "why", "count", "FLOPs", "line")
            below = f"Lines are those of {_code(file)}."
            yield _Part("fallbacks", _folded(title, headers, "llrrr", rows, below))


def _folded(
    title: str,
    headers: Sequence[str],
    align: str,
    rows: Sequence[Sequence[object]],
    below: str = "",
) -> str:
    table = "\n".join([_head(headers, align), *map(_row, rows[:_ROWS])])
    more = f"And {len(rows) - _ROWS:,} more." * (len(rows) > _ROWS)
    blocks = (f"<details><summary>{title}</summary>", table, more, below, "</details>")
    return "\n\n".join(filter(None, blocks))


def _head(headers: Sequence[str], align: str) -> str:
    return f"{_row(headers)}\n{_row([':--' if side == 'l' else '--:' for side in align])}"


def _row(cells: Iterable[object]) -> str:
    """Return a table row. Pipes are escaped, since one ends a cell even inside a code span."""
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def _prose(text: str) -> str:
    """Return a sentence with each word that could be markup, a link or a mention set as code."""
    pieces = []
    for is_plain, words in groupby(shorten(printable(text), _TEXT_WIDTH).split(), key=_is_plain):
        joined = " ".join(words)
        core = joined.rstrip(",.;:") or joined
        pieces.append(joined if is_plain else _code(core, _TEXT_WIDTH) + joined[len(core) :])
    return " ".join(pieces)


def _is_plain(word: str) -> bool:
    return bool(_PLAIN.fullmatch(word)) and not _COMMIT.search(word)


def _code(text: str, width: int = _NAME_WIDTH) -> str:
    text = shorten(printable(text), width) or " "
    ticks = "`" * (_longest_ticks(text) + 1)
    pad = " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _tagged(text: str) -> str:
    """Return text as code for an HTML block, inside which Markdown is not read."""
    return f"<code>{html.escape(shorten(printable(text), _NAME_WIDTH))}</code>"


def _fenced(lines: Sequence[str], language: str = "text") -> str:
    if len(lines) > _LINES:  # a compiler's last words, and the remedy, are at the end
        lines = [lines[0], f"({len(lines) - _LINES + 1} lines cut)", *lines[2 - _LINES :]]
    text = "\n".join(shorten(printable(line), _TEXT_WIDTH) for line in lines)
    fence = "`" * max(_longest_ticks(text) + 1, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
