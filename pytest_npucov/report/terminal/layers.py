"""A model's layers, and what lowering makes of them, as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_npucov.graph.paths import fold_paths
from pytest_npucov.layers.decomposition import Branch, KernelRow
from pytest_npucov.layers.lowering import Lowering, LoweringLink
from pytest_npucov.layers.weights import Weight
from pytest_npucov.npu.coverage import share
from pytest_npucov.patterns.candidates import FusionCandidate
from pytest_npucov.report.text import layer_name, shorten, table
from pytest_npucov.support.errors import printable
from pytest_npucov.support.figures import percent, scaled

_NAME_WIDTH, _TYPE_WIDTH = 41, 24


class Variant(NamedTuple):
    """Layers that are alike, and what the first of them is at each level."""

    paths: Sequence[str]
    rows: Mapping[str, Sequence[KernelRow]]
    weights: Sequence[Weight]


def tree_text(root: Branch, depth: int | None, title: str) -> str:
    shown = list(_walk(root, 0, depth))
    rows = [
        (
            "  " * level + shorten(_name(branch), max(_NAME_WIDTH - 2 * level, 12)),
            shorten(branch.module_class or branch.family or "", _TYPE_WIDTH),
            _gemm_flops(branch),
            _figure(branch.weight_bytes, "B"),
            _on_npu(branch),
        )
        for level, branch in shown
    ]
    headers = ("layer", "type", "GEMM FLOPs", "weights", "NPU")
    kept = [at for at in range(len(headers)) if any(row[at] for row in rows)]
    notes = {
        "A folded row gives the figures of one of its layers.": any(b.count > 1 for _, b in shown),
        "* differs from most of its siblings.": any(branch.differs for _, branch in shown),
        f"+? leaves out uncosted kernels, {root.uncosted} in all.": root.uncosted,
    }
    body = table(
        [headers[at] for at in kept],
        [[row[at] for at in kept] for row in rows],
        "".join("llrrr"[at] for at in kept),
    )
    return "\n".join([printable(title), body, *(note for note, due in notes.items() if due)])


def variants_text(variants: Sequence[Variant]) -> str:
    sections = []
    for at, variant in enumerate(variants):
        levels, count = list(variant.rows), len(variant.paths)
        counts: dict[tuple[str, str, str, bool], Counter[str]] = {}
        latest: dict[tuple[str, str, str, bool], KernelRow] = {}
        for level in reversed(levels):
            for row in variant.rows[level]:
                key = f"{row.kind} {row.detail}".strip(), row.shape, row.dtype, row.load_time
                counts.setdefault(key, Counter())[level] += row.count
                latest.setdefault(key, row)
        rows = [
            (*key[:3], *(counts[key][level] or "" for level in levels), *_cost_and_place(row))
            for key, row in latest.items()
        ]
        headers = ("kernel", "shape", "dtype", *levels, "FLOPs", "runs")
        lines = [layer_name(printable(path)) for path in fold_paths(variant.paths)]
        if count > 1:
            lines[-1] += f"  (each of {count})"
        if at > 0 and count < len(variants[0].paths):
            lines[-1] += "  * differs from the first"
        lines.append(table(headers, rows, f"lll{'r' * len(levels)}rl"))
        sections.append("\n".join(lines))
        sections += [weights_text(variant.weights)] if variant.weights else []
    return "\n\n".join(sections)


def weights_text(weights: Sequence[Weight]) -> str:
    alike: dict[tuple[str, str, str], list[Weight]] = {}
    for weight in weights:
        kept, used = "+".join(weight.resident_dtypes), "+".join(weight.compute_dtypes)
        alike.setdefault((weight.stored_dtype, kept or "-", used or "-"), []).append(weight)
    rows = [
        (
            len(found),
            *dtypes,
            scaled(sum(weight.stored_bytes for weight in found), "B"),
            scaled(sum(weight.resident_bytes for weight in found), "B"),
        )
        for dtypes, found in sorted(alike.items())
    ]
    headers = ("weights", "stored as", "kept as", "in the GEMM", "stored", "resident")
    return table(headers, rows, "rlllrr")


def lowering_text(
    lowering: Lowering, weights: Sequence[Weight], candidates: Sequence[FusionCandidate]
) -> str:
    levels = lowering.levels
    links = [
        (link.source, _outcome(link), link.count, _figure(link.flops)) for link in lowering.links
    ]
    kinds = [
        (kind, *(n or "" for n in data.counts.values()), data.load_time or "", data.fate)
        for kind, data in lowering.kinds.items()
    ]
    changes = [
        line
        for change in lowering.gemm_changes
        for line in (
            f"{' -> '.join(change.levels)}: {change.after - change.before:+,}"
            f" GEMM FLOPs, {change.cause}",
            *(f"  {layer_name(printable(path))}" for path in change.layers),
        )
    ]
    chains = [(" > ".join(c.chain), c.count, scaled(c.saved_bytes, "B")) for c in candidates]
    sections = [
        table((f"op at {levels[0]}", f"at {levels[-1]}", "ops", "FLOPs"), links, "llrr"),
        table(("kind", *levels, "load time", "fate"), kinds, f"l{'r' * len(levels)}rl"),
        "\n".join(changes) or "No layer's GEMM FLOPs differ between levels.",
        weights_text(weights) if weights else "",
        table(("candidate for fusion", "count", "traffic saved"), chains, "lrr") if chains else "",
    ]
    return "\n\n".join(filter(None, sections))


def _walk(branch: Branch, level: int, depth: int | None) -> Iterator[tuple[int, Branch]]:
    pending = [(level, branch)]
    while pending:
        level, branch = pending.pop()
        yield level, branch
        if depth is None or level < depth:
            pending += [(level + 1, child) for child in reversed(branch.branches)]


def _name(branch: Branch) -> str:
    name = layer_name(branch.name)
    return f"{name} *" if branch.differs else name


def _gemm_flops(branch: Branch) -> str:
    text = _figure(branch.gemm_flops)
    return f"{text}+?" if branch.uncosted else text


def _on_npu(branch: Branch) -> str:
    if not branch.flops:
        return ""
    text = percent(share(branch.npu_flops, branch.flops))
    return f"{text}?" if branch.uncosted else text


def _outcome(link: LoweringLink) -> str:
    if link.kind is None:
        return f"({link.fate})"
    if link.fate == "hoisted":
        return f"{link.kind} (load time)"
    return link.kind


def _cost_and_place(row: KernelRow) -> tuple[str, str]:
    place = "at load" if row.load_time else "NPU" if row.on_npu else "host"
    return "?" if row.flops is None else _figure(row.flops), place


def _figure(count: int, unit: str = "") -> str:
    return scaled(count, unit) if count else ""
