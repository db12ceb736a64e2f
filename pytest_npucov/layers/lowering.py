"""What became of each source op, each kind of kernel and each GEMM FLOP on the way down.

Locations say exactly which op a kernel came from. Without them, kernels are paired with the
source ops of their own layer that are most like them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, TypeAlias

from msgspec import Struct

from pytest_npucov.graph.kinds import GEMM, GROUP_OF
from pytest_npucov.graph.paths import fold_paths
from pytest_npucov.layers.outlines import Outline, Piece, outline
from pytest_npucov.support.figures import flops as spell_flops

__all__ = [
    "GemmChange",
    "KindFate",
    "Lowering",
    "LoweringLink",
    "Outline",
    "lost_gemm_notes",
    "outline",
    "trace_levels",
]

Fate: TypeAlias = Literal["to implement", "hoisted", "fused", "eliminated"]
ADDED = "(added by the compiler)"

_SPELLED_AS = {"insert": ("concat", "pad"), "gather": ("interpolate",), "slice": ("concat",)}
_SPELLED_OUT = ("activation", "pool", "interpolate", "embedding", "scan", "sort", "unknown")


class LoweringLink(Struct):
    source: str
    """An op of the first level."""
    kind: str | None
    """A kind of kernel at the last level; None if nothing there is left of the op."""
    fate: Fate
    count: int
    """Executions of ops at the last level, or where there are none, of the source op."""
    flops: int


class KindFate(Struct):
    fate: Fate
    counts: dict[str, int]
    """Executions for one call, by level."""
    load_time: int
    """Executions at load time at the last level."""


class GemmChange(Struct):
    """Layers whose GEMM FLOPs for one call change alike from one level to the next."""

    levels: list[str]
    layers: list[str]
    """Folded paths."""
    before: int
    after: int
    """Of all of them together."""
    cause: Literal["dead", "hoisted", "moved", "uncosted", "grew", "shrank"]


class Lowering(Struct):
    levels: list[str]
    links: list[LoweringLink]
    kinds: dict[str, KindFate]
    gemm_changes: list[GemmChange]


def trace_levels(outlines: Mapping[str, Outline]) -> Lowering:
    """Compare the levels, whose outlines are given in the order of lowering."""
    ordered = list(outlines.values())
    links = _links(ordered[0], ordered[-1]) if ordered else []
    return Lowering(
        levels=list(outlines),
        links=links,
        kinds=_kinds(outlines, links),
        gemm_changes=[
            change
            for before, after in pairwise(outlines)
            for change in _gemm_changes([before, after], outlines[before], outlines[after])
        ],
    )


def lost_gemm_notes(lowering: Lowering) -> list[str]:
    """Return a note for each level that has fewer GEMM FLOPs than the last, for no known reason."""
    notes = []
    for before, after in pairwise(lowering.levels):
        changes = [change for change in lowering.gemm_changes if change.levels == [before, after]]
        lost = sum(c.before - c.after for c in changes if c.cause in ("shrank", "grew"))
        if lost > 0 and all(change.cause != "dead" for change in changes):
            first = next(change for change in changes if change.cause == "shrank").layers[0]
            notes.append(
                f"{spell_flops(lost)} of GEMM work at {before} is gone at {after}, such as in "
                f"{first or 'the root'}, and no layer is dead. Either the compiler saved it, or "
                "it is in a form that npucov does not read as a GEMM. "
                "`npucov layers --lowering` lists the layers."
            )
    return notes


def _links(first: Outline, last: Outline) -> list[LoweringLink]:
    counts, flops = (Counter[tuple[str, str | None, Fate]]() for _ in range(2))
    elsewhere = {(p.kind, p.detail): p for p in sorted(set[Piece]().union(*first.alike))}
    repeats = Counter[tuple[int | None, int | None, tuple[str | None, ...]]]()
    for layer in {*first.layers, *last.layers}:
        pieces = last.pieces(last.layers.get(layer))
        # A location counts only if it points into this layer, since it may name another file.
        places = [first.lines.get(piece.line) for piece in pieces]
        located = tuple([place[1] if place and place[0] == layer else None for place in places])
        if first is last:
            located = tuple(piece.op for piece in pieces)
        repeats[first.layers.get(layer), last.layers.get(layer), located] += 1
    for (before, after, located), times in repeats.items():
        paired = _pair(first.pieces(before), last.pieces(after), located, elsewhere)
        for source, kind, fate, count, cost in paired:
            counts[source, kind, fate] += count * times
            flops[source, kind, fate] += cost * times
    links: list[LoweringLink] = [
        LoweringLink(source=key[0], kind=key[1], fate=key[2], count=count, flops=flops[key])
        for key, count in counts.items()
    ]
    return sorted(links, key=lambda link: (link.source, link.kind or "", link.fate))


def _pair(
    own: Sequence[Piece],
    pieces: Sequence[Piece],
    located: Sequence[str | None],
    elsewhere: Mapping[tuple[str, str], Piece],
) -> list[tuple[str, str | None, Fate, int, int]]:
    found: list[tuple[str, str | None, Fate, int, int]] = []
    used: set[Piece] = set()
    by_op: dict[str | None, list[Piece]] = defaultdict(list, {None: list(own)})
    for source in own:
        by_op[source.op].append(source)
    for piece, op in zip(pieces, located, strict=True):
        options = by_op[op]
        sources = _likest(piece, options) or (options if op else [])
        if not sources and (moved := elsewhere.get((piece.kind, piece.detail))):
            sources = [moved]  # what layers have in common is done once, in the module above them
        used.update(sources)
        fate: Fate = "hoisted" if piece.load_time else "to implement"
        counts = list(_shared(piece.runs, [source.runs for source in sources] or [1]))
        for at, flops in enumerate(_shared(piece.flops, counts)):
            if counts[at]:
                op = sources[at].op if sources else ADDED
                found.append((op, piece.whole, fate, counts[at], flops))
    for source in own:
        if source not in used:
            fate = "fused" if _is_inside(source, pieces) else "eliminated"
            found.append((source.op, None, fate, source.runs, source.flops))
    return found


def _likest(piece: Piece, sources: Sequence[Piece]) -> list[Piece]:
    """Return the source ops that have the best claim to a piece, if any has one."""
    likeness, load_time = piece.likeness, piece.load_time
    claims = [_claim(likeness, load_time, source.likeness) for source in sources]
    best = max(claims, default=0)
    return [source for source, claim in zip(sources, claims, strict=True) if claim == best > 0]


@lru_cache(maxsize=4096)
def _claim(piece: tuple[str, str, str], load_time: bool, source: tuple[str, str, str]) -> int:
    """Return how sure it is that a piece came from a source op of its layer; 0 for not at all."""
    (whole, kind, detail), (source_whole, source_kind, source_detail) = piece, source
    in_composite = whole != kind
    together = whole == source_whole or (load_time and not in_composite)
    product = GROUP_OF.get(source_kind) == GEMM
    steps, source_steps = _steps(detail), _steps(source_detail)
    signs = (
        together and (kind, steps) == (source_kind, source_steps),
        product and GROUP_OF.get(kind) == GEMM,
        together and steps and steps <= source_steps,
        together and in_composite and source_kind == source_whole,
        together and in_composite and product,  # a bias, or the cast of a result
        together and in_composite and kind == source_kind,
        source_kind in _SPELLED_AS.get(kind, ()),
        not steps.isdisjoint(source_steps),
        together and in_composite,
        product and not in_composite,  # a weight's transpose
        not in_composite and source_kind in _SPELLED_OUT,
    )
    return next((len(signs) - at for at, sign in enumerate(signs) if sign), 0)


@lru_cache(maxsize=1024)
def _steps(detail: str) -> frozenset[str]:
    """A maximum may be written as a comparison and a choice."""
    spelled = {"max": ("cmp", "select"), "min": ("cmp", "select")}
    steps = filter(None, detail.split("+"))
    return frozenset(part for step in steps for part in spelled.get(step, (step,)))


def _shared(total: int, weights: Sequence[int]) -> Iterator[int]:
    """Yield whole numbers that add up to `total`, in proportion to the weights."""
    given, seen = 0, 0
    for weight in weights:
        seen += weight
        share = total * seen // max(sum(weights), 1) - given
        given += share
        yield share


def _is_inside(source: Piece, pieces: Sequence[Piece]) -> bool:
    """Whether a kernel that does more has taken over the op's work."""
    steps = _steps(source.detail)
    return any(
        source.whole == piece.whole != source.kind or (steps and steps < _steps(piece.detail))
        for piece in pieces
    )


def _kinds(outlines: Mapping[str, Outline], links: Sequence[LoweringLink]) -> dict[str, KindFate]:
    counts: dict[str, dict[str, int]] = {}
    ops: dict[str, set[str]] = {}
    load_time = Counter[str]()
    for level, level_outline in outlines.items():
        load_time = Counter()
        for which, repeats in Counter(level_outline.layers.values()).items():
            for piece in level_outline.alike[which]:
                by_level = counts.setdefault(piece.whole, dict.fromkeys(outlines, 0))
                if piece.load_time:
                    load_time[piece.whole] += piece.kernels * repeats
                else:
                    by_level[level] += piece.kernels * repeats
                ops.setdefault(piece.whole, set()).add(piece.op)
    return {
        kind: KindFate(
            fate=_fate([*by_level.values()][-1], load_time[kind], links, ops[kind]),
            counts=by_level,
            load_time=load_time[kind],
        )
        for kind, by_level in sorted(counts.items())
    }


def _fate(count: int, load_time: int, links: Sequence[LoweringLink], ops: set[str]) -> Fate:
    """A kind is fused if its `ops` live on in kernels of other kinds."""
    if count or load_time:
        return "to implement" if count else "hoisted"
    lives = any(link.source in ops and link.fate != "eliminated" for link in links)
    return "fused" if lives else "eliminated"


def _gemm_changes(levels: list[str], before: Outline, after: Outline) -> list[GemmChange]:
    alike: dict[tuple[int, int, int, bool, bool], list[str]] = {}
    olds, news = _gemm_totals(before), _gemm_totals(after)
    for layer in {*before.layers, *after.layers}:
        old, new = olds.get(layer, (0, 0, False)), news.get(layer, (0, 0, False))
        if old[0] != new[0]:
            dead = not new[0] and layer not in after.in_use
            key = old[0], new[0], new[1] - old[1], old[2] or new[2], dead
            alike.setdefault(key, []).append(layer)
    balanced = not sum((new - old) * len(layers) for (old, new, *_), layers in alike.items())
    changes: list[GemmChange] = []
    for (was, now, hoisted, uncosted, dead), layers in alike.items():
        change = GemmChange(
            levels=levels,
            layers=fold_paths(layers),
            before=was * len(layers),
            after=now * len(layers),
            cause="grew" if now > was else "dead" if dead else "shrank",
        )
        if uncosted or balanced:
            change.cause = "uncosted" if uncosted else "moved"
        elif hoisted > 0 and now < was:
            change.cause = "hoisted"
        changes.append(change)
    return sorted(changes, key=lambda c: (-abs(c.after - c.before), c.layers))


def _gemm_totals(level: Outline) -> dict[str, tuple[int, int, bool]]:
    """Return each layer's GEMM FLOPs in a call and at load time, and if any cost is unknown."""
    totals = [
        (
            sum(piece.gemm_flops for piece in pieces if not piece.load_time),
            sum(piece.gemm_flops for piece in pieces if piece.load_time),
            any(piece.uncosted for piece in pieces),
        )
        for pieces in level.alike
    ]
    return {layer: totals[which] for layer, which in level.layers.items()}
