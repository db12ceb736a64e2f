"""Findings for failures that no change of a layer's kernels explains, so that each has a cause."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.guard import findings
from pytest_npucov.guard.differences.contents import Item
from pytest_npucov.guard.differences.deltas import Delta, LevelDelta
from pytest_npucov.guard.explaining.explanation import Explainer
from pytest_npucov.guard.findings import Finding
from pytest_npucov.guard.judging.changes import LEVEL, Change
from pytest_npucov.layers.paths import fold_paths
from pytest_npucov.support.figures import apart, counted, scaled

_MOST_BUFFERS = 3
_SAME_BUFFERS = "no buffer came or went, so the compiler orders, aligns or packs them otherwise"
_MEMORY_WORDS = {
    "transient_bytes": "transient memory",
    "state_bytes": "state memory",
    "transfer_bytes": "data moved between devices",
}


def level_findings(changes: Sequence[Change], explainer: Explainer) -> list[Finding]:
    """Return a finding for each level that came or went."""
    levels = {
        c.subject.level: c.new
        for c in changes
        if c.subject.quantity == LEVEL and c.subject.key.check != "measured"
    }
    return [
        explainer.placed(
            Finding(findings.LEVEL_ADDED if is_there else findings.LEVEL_REMOVED, level)
        )
        for level, is_there in levels.items()
    ]


def placement_findings(explainer: Explainer, told: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the kernels that are as they were, but which a target no longer takes."""
    seen = {(k.kernel, k.target) for f in told for k in (*f.kernels, *f.fallbacks) if k.host_reason}
    level = explainer.difference.levels.get(explainer.cost_level)
    changed = {**level.by_layer, **level.ignored} if level is not None else {}
    for target, extra in explainer.extra_on_host.items():
        layers = {layer for layer, count in extra.items() if count > 0 and layer not in changed}
        fallbacks = [k for k in explainer.newly_on_host(target) if (k.kernel, k.target) not in seen]
        if fallbacks and (layers or not changed):
            found = Finding(
                findings.FELL_BACK,
                explainer.cost_level,
                layers=fold_paths(layers),
                fallbacks=fallbacks,
            )
            came = Delta(came=Counter([Item(KernelName.parse(fallbacks[0].kernel))]))
            yield explainer.timed(explainer.placed(found, layers, came), layers.__contains__)


def memory_findings(
    changes: Sequence[Change], explainer: Explainer, has_cause: bool
) -> Iterator[Finding]:
    """Yield a finding for each kind of memory that changed, at the first level where it did."""
    first: dict[str, Change] = {}
    for change in changes:
        subject = change.subject
        is_peak = subject.key.check == "profile"
        # The layers tell of their weights, and the simulated peak follows from any other change.
        if subject.quantity == "memory" and (
            not has_cause if is_peak else subject.words in _MEMORY_WORDS
        ):
            first.setdefault(subject.words, change)
    for words, change in first.items():
        if words == "transfer_bytes" and has_cause:
            continue
        level = explainer.difference.levels.get(change.subject.level)
        details = [f"{_MEMORY_WORDS.get(words, words)} {_in_bytes(change)}"]
        layers: list[str] = []
        if words == "transient_bytes" and level is not None:
            grew = (change.new or 0) > (change.old or 0)
            buffers, layers = _largest_buffers(level, grew)
            details += buffers or [_SAME_BUFFERS]
        elif change.subject.key.check == "profile" and len(first) == 1:
            details.append(
                "the kernels are the same, so their order keeps other buffers live at once"
            )
        found = Finding(
            findings.MEMORY, change.subject.level, layers=fold_paths(layers), details=details
        )
        yield explainer.placed(found, layers)


def _in_bytes(change: Change) -> str:
    old, new = (None if size is None else int(size) for size in (change.old, change.new))
    if old is None or new is None or scaled(old) == scaled(new):
        return "{} -> {} bytes".format(*apart(old, new))
    return f"{scaled(old, 'B')} -> {scaled(new, 'B')}"


def _largest_buffers(level: LevelDelta, came: bool) -> tuple[list[str], list[str]]:
    """Return in words the largest results of dispatches that came, or went, and their layers."""
    counts: Counter[tuple[int, KernelName]] = Counter()
    layers: dict[tuple[int, KernelName], list[str]] = {}
    for layer, own in level.by_layer.items():
        more, fewer = (own.dispatches.came, own.dispatches.went)[:: 1 if came else -1]
        replaced = Counter(each.written for each in fewer.elements())
        for each in sorted(more.elements()):
            replaced[each.written] -= 1
            if each.written and replaced[each.written] < 0:
                counts[key := (each.written, each.kernels[0])] += 1
                layers.setdefault(key, []).append(layer)
    largest = sorted(counts, reverse=True)[:_MOST_BUFFERS]
    sign = "+" if came else "-"
    lines = [
        f"{sign}{counted(counts[size, maker], 'buffer')} of {scaled(size, 'B')}, written by {maker}"
        for size, maker in largest
    ]
    return lines, [layer for key in largest for layer in layers[key]]


def counted_findings(changes: Sequence[Change], explainer: Explainer) -> Iterator[Finding]:
    """Yield what only counts show: the NPU's ops that do no work, and the ops of traces."""
    alike: dict[tuple[str, str], list[str]] = {}
    for change in changes:
        subject = change.subject
        is_measured = subject.key.check == "measured" and change.layer is None
        if is_measured or (subject.key.check == "census" and subject.kind):
            old, new = apart(
                *(
                    n if n is None or isinstance(n, int) else float(n)
                    for n in (change.old, change.new)
                )
            )
            kind = findings.MEASURED if is_measured else subject.kind
            alike.setdefault((kind, subject.level), []).append(f"{subject.words}: {old} -> {new}")
    for (kind, level), details in alike.items():
        yield explainer.placed(Finding(kind, level, details=details))


def leftover_finding(change: Change, explainer: Explainer) -> Finding:
    """Return the finding for a figure that changed although every layer holds what it held."""
    subject, level = change.subject, explainer.difference.levels.get(change.subject.level)
    layers = explainer.difference.extra_ms(subject.key.target) or {}
    if level is not None and level.overall:  # only the baselines of the whole level can be compared
        found = Finding(findings.OP_COUNT, subject.level)
        found.kernels = explainer.kernel_changes(subject.level, level.overall, ())
    elif subject.key.target:
        detail = "the kernels are the same, but they are placed, or pass their results, otherwise"
        found = Finding(
            findings.DATAFLOW, subject.level, layers=fold_paths(layers), details=[detail]
        )
    else:
        detail = f"{subject.words} changed, although each layer runs the same kernels in a call"
        found = Finding(
            findings.KIND_OF.get(subject.quantity, findings.FLOPS), subject.level, details=[detail]
        )
    return explainer.timed(explainer.placed(found, layers), lambda layer: True)
