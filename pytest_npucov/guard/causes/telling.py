"""Words a cause as a finding: its kernels, what they do not show, and a line in the new dump."""

import glob
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import takewhile

from pytest_npucov.graph.exports import DISPATCH, LAUNCHES, OF_LAUNCHES, is_op_count
from pytest_npucov.graph.kernel_name import spell_dtypes
from pytest_npucov.graph.paths import fold_paths
from pytest_npucov.graph.stored.nodes import ENDS, INPUT, RESULT, Node
from pytest_npucov.guard import findings
from pytest_npucov.guard.causes.grouping import Cause
from pytest_npucov.guard.causes.sites import lines_by_layer
from pytest_npucov.guard.edits.edit import Edit, Gravity
from pytest_npucov.guard.findings import Finding, KernelChange
from pytest_npucov.manifest.levels import SOURCE_LEVELS
from pytest_npucov.manifest.rows import StoredKernel, level_table
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.written import written_nodes
from pytest_npucov.support.errors import some
from pytest_npucov.support.figures import counted, differing

_VALUE_WIDTH = 60
_MOST_ATTRIBUTES = 3
"""With the line that passes them, they fill a finding."""
_NO_PRICE = "it has no price"
_EMPTY = '""'


class Teller:
    def __init__(self, manifest: Manifest | None, is_timed: bool = False) -> None:
        """`manifest` is that of the new side. Without it, findings have no files and lines.

        `is_timed` says that the model has a time, which prices attributes and schedules.
        """
        self._manifest, self._is_timed = manifest, is_timed
        self._rows = cache(self._rows_by_layer)

    def finding(self, cause: Cause) -> Finding:
        first, *later = cause.edits
        edits = cause.edits[first]
        kinds = [edit.kind for edit in cause.all_edits if _is_worth_naming(edit)]
        found = Finding(
            cause.kind,
            first,
            also=[kind for kind in dict.fromkeys(kinds) if kind != cause.kind],
            later_levels=later,
            layers=fold_paths(edit.node.layer for edit in edits if _has_layer(edit.node)),
            kernels=self._kernels(first, edits),
            details=list(_details(cause)),
        )
        is_unpriced = cause.all_edits[0].gravity is Gravity.UNPRICED
        if self._is_timed and is_unpriced and first not in SOURCE_LEVELS:
            found.details = [line for line in found.details if not line.startswith(_NO_PRICE)]
        own = [edit for edit in edits if edit.kind == cause.kind]
        nodes = [edit.new for edit in (*own, *edits) if edit.new]
        self.place(found, nodes, [edit.node.layer for edit in edits if edit.node.id])
        return found

    def place(
        self, finding: Finding, nodes: Iterable[Node] = (), layers: Collection[str] = ()
    ) -> None:
        """Give a finding its file, and the line of the first of these nodes, or of these layers."""
        if self._manifest and finding.level in self._manifest.written_levels:
            _place_export(finding, self._manifest, nodes)
            return
        if self._manifest is None or finding.level not in self._manifest.levels:
            return
        level, by_layer = self._manifest.levels[finding.level], self._rows(finding.level)
        rows = list(filter(None, (self.row(finding.level, node) for node in nodes)))
        nearby = (row for layer in layers for row in by_layer.get(layer, ()))
        finding.file = level.file
        rows = rows or sorted(nearby, key=lambda row: row.line)
        rows.sort(key=lambda row: not row.layer)  # the root is the last place to look
        finding.kernel_lines = lines_by_layer(rows)
        for row in rows[:1]:
            finding.line = row.line
            if finding.kind in findings.FUSIONS and row.dispatch is not None:
                finding.line = level.all_dispatches[row.dispatch].line

    def row(self, level: str, node: Node) -> StoredKernel | None:
        """Return the manifest's row of a node. A count of format 1 has only a name to go by."""
        rows = self._rows(level).get(node.layer, ())
        exact = (row for row in rows if row.node == node.key and row.work.kind == node.work.kind)
        return next(exact, None) or next((r for r in rows if r.work.name == node.name), None)

    def _rows_by_layer(self, level: str) -> dict[str, list[StoredKernel]]:
        if self._manifest is None or level not in self._manifest.levels:
            return {}
        table = level_table(self._manifest.levels[level])
        return {layer: own.rows for layer, own in table.grouped(lambda row: row.layer).items()}

    def _kernels(self, level: str, edits: Iterable[Edit]) -> list[KernelChange]:
        """Return the kernels that went and came by name, the largest first."""
        signs: dict[Node, int] = {}
        for edit in edits:
            is_same = edit.old and edit.new and _looks(edit.old) == _looks(edit.new)
            is_launch = edit.node.work.kind == LAUNCHES
            if not (is_same or edit.attribute or edit.kind == findings.GENERATED or is_launch):
                signs |= {node: -1 if node is edit.old else 1 for node in edit.nodes}
        # The details tell of arguments and results, and a kernel that changed tells of its weights.
        unlisted = ENDS if any(node.work.computes for node in signs) else (INPUT, RESULT)
        signs = {node: sign for node, sign in signs.items() if node.work.kind not in unlisted}
        changes: dict[tuple[str, bool, int], KernelChange] = {}
        for node in sorted(signs, key=lambda n: (not n.work.computes, -n.elements, n.name)):
            key = node.name, node.load_time, signs[node]
            if key not in changes:
                changes[key] = change = kernel_change(node)
                if signs[node] > 0 and (row := self.row(level, node)):
                    change.uncosted_reason = row.uncosted
                    change.parts = [part.work.kind for part in row.parts]
            changes[key].count += signs[node] * node.trips
        return list(changes.values())


def _place_export(finding: Finding, manifest: Manifest, nodes: Iterable[Node]) -> None:
    """Give a finding at a written level the line of the largest of these dispatches."""
    finding.file = manifest.written_levels[finding.level].file
    if largest := max(nodes, key=lambda node: node.elements, default=None):
        found = written_nodes(manifest, finding.level)
        lines = {(node.layer, node.key): line for node, line in found}
        finding.line = lines.get((largest.layer, largest.key))


def kernel_change(node: Node) -> KernelChange:
    work = node.work
    dtypes = spell_dtypes(work.dtypes, work.result)
    return KernelChange(node.name, 0, node.load_time, kind=work.kind, dtypes=dtypes)


def _has_layer(node: Node) -> bool:
    """Arguments, results and ops that make no kernel are of the whole model."""
    return bool(node.layer) or (bool(node.id) and node.work.kind not in (*ENDS, DISPATCH))


def _looks(node: Node) -> tuple[object, ...]:
    """Return what the name of a kernel shows, apart from a reshape."""
    work = node.work
    shape = node.size, work.window, work.operands
    return work.label, work.dtypes, work.result, shape, node.load_time, work.uncosted


def _is_worth_naming(edit: Edit) -> bool:
    return edit.kind not in (findings.OP_COUNT, findings.SPELLING, findings.WEIGHTS, findings.SHAPE)


def _details(cause: Cause) -> Iterator[str]:
    """Yield what the kernels do not show. Of a later level, only what is of another kind."""
    if cause.kind == findings.GENERATED:
        yield from _generated_details(cause.all_edits)
        return
    if cause.all_edits[0].attribute:
        yield from _attribute_details(cause.edits[cause.level])
        return
    told: set[str] = set()
    for level, edits in cause.edits.items():
        new = [edit for edit in edits if edit.kind not in told]
        new.sort(key=lambda edit: (edit.kind != cause.kind, edit.gravity is Gravity.PRICED))
        texts = Counter(filter(None, map(_detail, new)))
        when = "" if level == cause.level else f" at {level}"
        for text, count in texts.items():
            yield f"{count} x {text}{when}" if count > 1 else f"{text}{when}"
        told.update(edit.kind for edit in edits)


def _detail(edit: Edit) -> str:
    if edit.kind in (findings.LAYER_ADDED, findings.LAYER_REMOVED):
        return ""
    if edit.detail or edit.kind not in findings.FUSIONS:
        return edit.detail
    if edit.old and edit.new:
        return ""
    verb = "now has" if edit.new else "no longer has"
    return f"{edit.node.name} {verb} a dispatch of its own"


def _attribute_details(edits: list[Edit]) -> Iterator[str]:
    """One line names an attribute, old and new, however many kernels share it."""
    first = max(edits, key=lambda edit: (edit.node.work.computes, edit.node.elements))
    where = first.node.name
    if not first.node.id:  # it is no kernel
        where = ", ".join(dict.fromkeys(edit.node.work.kind for edit in edits))
    elif others := len({edit.node for edit in edits}) - 1:
        where += f" and {counted(others, 'more kernel')}"
    attributes = list(dict.fromkeys([edit.attribute for edit in edits if edit.attribute]))
    shown = (
        attributes if len(attributes) <= _MOST_ATTRIBUTES else attributes[: _MOST_ATTRIBUTES - 1]
    )
    for attribute in shown:
        old, new = differing(attribute.old, attribute.new, _VALUE_WIDTH)
        yield f"{where}: {attribute.name} {old or _EMPTY} -> {new or _EMPTY}"
    if rest := attributes[len(shown) :]:
        yield f"also {', '.join(attribute.name.rpartition('.')[2] for attribute in rest)}"
    if first.kind == findings.ATTRIBUTE:
        yield _how_to_pass([attribute.name for attribute in attributes])


def _generated_details(edits: list[Edit]) -> Iterator[str]:
    """One line for each attribute gives its values in the largest dispatch where it changed."""
    unpriced = [edit for edit in edits if edit.gravity is Gravity.UNPRICED]
    alike: dict[str, list[Edit]] = {}
    for edit in sorted(unpriced or edits, key=lambda edit: -edit.node.elements):
        alike.setdefault(edit.attribute.name if edit.attribute else "", []).append(edit)
    counts = sorted(filter(is_op_count, alike))
    if len(counts) <= _MOST_ATTRIBUTES:
        counts = []
    names = [name for name in alike if name not in counts]
    # The code follows from the schedule, so the schedule comes first.
    for name in sorted(names, key=lambda name: name.startswith("code.") and name != OF_LAUNCHES):
        first, *others = alike[name]
        more = f" and {len(others):,} more" if others else ""
        if first.attribute:
            old, new = differing(first.attribute.old, first.attribute.new, _VALUE_WIDTH)
            where = first.node.work.operands
            if first.node.work.kind == LAUNCHES:
                where = f"{first.node.layer or 'the model'} on {where}"
            yield f"{name} {old} -> {new} in {where}{more}"
        else:
            yield first.detail + more
    if counts:
        changes = [edit.attribute for name in counts for edit in alike[name][:1] if edit.attribute]
        texts = [f"{each.name.removeprefix('code.')} {each.old} -> {each.new}" for each in changes]
        yield f"ops: {some(texts, _MOST_ATTRIBUTES)}"
    if unpriced and alike.keys() - {""}:
        yield _how_to_pass(sorted(_attribute_names(edits)))


def ignoring_all(causes: Iterable[Cause]) -> Iterator[str]:
    """A config takes the key only once, so yield one line if several findings offer theirs."""
    kinds = findings.ATTRIBUTE, findings.GENERATED
    names = [_attribute_names(cause.all_edits) for cause in causes if cause.kind in kinds]
    if len(set(map(_ignoring, filter(None, names)))) > 1:
        yield f"To pass all the attributes below: {_ignoring(sorted(set().union(*names)))}"


def _attribute_names(edits: Iterable[Edit]) -> list[str]:
    return [edit.attribute.name for edit in edits if edit.attribute]


def _how_to_pass(names: list[str]) -> str:
    return f"{_NO_PRICE}; to pass it: {_ignoring(names)}"


def _ignoring(names: list[str]) -> str:
    families: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        families.setdefault(name.partition(".")[0], []).append(name)
    globs = json.dumps([_glob_of(family) for family in families.values()], ensure_ascii=False)
    return f"ignore_attributes = {globs}"


def _glob_of(names: list[str]) -> str:
    """Return the glob of one name, or of the innermost struct that has all of these keys."""
    if len(names) == 1:
        return glob.escape(names[0])
    by_depth = zip(*(name.split(".") for name in names), strict=False)
    struct = ".".join(parts[0] for parts in takewhile(lambda p: len(set(p)) == 1, by_depth))
    return glob.escape(struct) + ("*" if struct in names else ".*")
