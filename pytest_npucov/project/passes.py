"""The figures of a compilation pass by pass, and the first pass at which two of them part."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.table import KernelTable
from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.dialects.declared.dialect import BUILT_IN, Dialect
from pytest_npucov.importer.vocabulary import is_bookkeeping
from pytest_npucov.mlir.census import census
from pytest_npucov.mlir.ir import Module
from pytest_npucov.mlir.pass_logs import PassDump, dumps_of
from pytest_npucov.mlir.reading.reader import parse_parts
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown

FORMAT_VERSION = 1
_WHOLE = "module"

Compared = frozenset[tuple[str, int]]


@dataclass(frozen=True, slots=True)
class PassFigures:
    """What one dump holds. Dumps with the same text share it."""

    scope: str = ""
    """What was printed: "module", a symbol such as "@main", or the name of an op."""
    totals: Mapping[str, int] = field(default_factory=dict)
    op_counts: Mapping[str, int] = field(default_factory=dict)
    facts: Compared = frozenset()
    """All that is compared, by what it is called in a report."""
    error: NpucovError | None = None


@dataclass(frozen=True, slots=True)
class PassResult:
    """One dump of a run."""

    number: int
    name: str
    when: str
    failed: bool
    place: str
    figures: PassFigures

    @property
    def position(self) -> tuple[str, str, str]:
        return self.figures.scope, self.when, self.name

    @property
    def state(self) -> tuple[Compared, bool, NpucovError | None]:
        return self.figures.facts, self.failed, self.figures.error


@dataclass(frozen=True, slots=True)
class Compilation:
    path: str
    steps: tuple[PassResult, ...]
    module_scope: bool
    is_tree: bool

    def before(self, step: PassResult) -> list[PassResult]:
        return [prior for prior in self.steps if prior.number < step.number]

    @property
    def errors(self) -> list[NpucovError]:
        return list(dict.fromkeys(step.figures.error for step in self.steps if step.figures.error))


@dataclass(frozen=True, slots=True)
class Parting:
    """The dump that one run has and the other lacks, and what each run has at that point."""

    step: PassResult
    first: PassResult | None
    second: PassResult | None


def read_runs(paths: Sequence[Path], dialect: Dialect = BUILT_IN) -> list[Compilation]:
    """Most passes change nothing, so each distinct text is analysed once for all the runs."""
    known: dict[bytes, PassFigures] = {}
    runs = []
    for path in paths:
        steps, module_scope = [], False
        for number, dump in enumerate(dumps_of(path), 1):
            digest = hashlib.sha256(dump.text).digest()
            if digest not in known:
                known[digest] = _figures(dump, dialect)
            place = f"{dump.file}:{dump.line}"
            steps.append(
                PassResult(number, dump.name, dump.when, dump.failed, place, known[digest])
            )
            module_scope |= dump.module_scope
        runs.append(Compilation(shown(path), tuple(steps), module_scope, path.is_dir()))
    return runs


def _figures(dump: PassDump, dialect: Dialect) -> PassFigures:
    try:
        parts = parse_parts(dump.text.decode(errors="replace"), dump.file, dump.line + 1)
        if not parts:
            raise NpucovError(
                f"{dump.file}:{dump.line}", "no IR follows this header", "Make the log again."
            )
        top = parts[0][0]  # anything after it is other output of the compiler
        module = Module(dump.file, [[top]])
        graph = build_graph(module, dialect=dialect)
    except NpucovError as error:
        return PassFigures(error=NpucovError(*error.args))  # a copy, whose frames hold no text
    op_counts, wrapped = census(module)
    table = KernelTable(graph.kernels)
    totals = {
        "ops": sum(op_counts.values()),
        "kernels": table.per_call.executions,
        "gemm_flops": table.per_call.gemm_flops,
        "uncosted": len(table.uncosted),
        "dispatches": sum(graph.dispatches.values()),
    }
    facts = Counter({key: totals[key] for key in ("gemm_flops", "uncosted", "dispatches")})
    facts.update(
        {f"op {op}": n for op, n in (op_counts | wrapped).items() if not is_bookkeeping(op)}
    )
    for kernel in graph.kernels:
        work, prefix = kernel.work, "load-time " if kernel.load_time else ""
        if not kernel.uncosted:
            dtypes = KernelName.of(kernel).dtypes
            facts[f"{prefix}kernel {work.kind} {dtypes} {work.shape}"] += kernel.trips
    scope = f"@{top.symbol_name}" if top.symbol_name else top.name
    is_whole = top.name == "builtin.module"
    return PassFigures(
        _WHOLE if is_whole else scope, totals, op_counts, frozenset((+facts).items())
    )


def first_parting(first: Compilation, second: Compilation) -> Parting | None:
    """The earliest dump whose figures the other run lacks; None if the runs agree.

    Dumps are not paired by their order, since threads print the functions in any order and a
    pipeline may gain a pass that changes nothing.
    """
    _check_comparable(first, second)
    if first.is_tree or second.is_tree:
        first, second = _without_nameless(first), _without_nameless(second)
    pipelines = [Counter(step.position for step in run.steps) for run in (first, second)]
    same_passes = pipelines[0] == pipelines[1]
    lone = [_unmatched(first, second, same_passes), _unmatched(second, first, same_passes)]
    if not any(lone):
        ends = first.steps[-1], second.steps[-1]
        differ = ends[0].figures.scope == ends[1].figures.scope and ends[0].state != ends[1].state
        last = max(ends, key=lambda step: step.number)
        # With the same passes, only threads can have put different dumps last.
        return Parting(last, *ends) if differ and not same_passes else None

    def earliness(side: int) -> tuple[int, bool, bool, int]:
        run, step = (first, second)[side], lone[side][0]
        states_before = len({prior.state for prior in run.before(step)})
        return states_before, not step.figures.error, step.position in pipelines[1 - side], -side

    side = min((side for side in (0, 1) if lone[side]), key=earliness)
    step, own, other = lone[side][0], (first, second)[side], (second, first)[side]
    if step.figures.error:
        raise step.figures.error
    rivals = lone[1 - side] if same_passes else lone[1 - side][:1]
    rival = next((rival for rival in rivals if rival.position == step.position), None)
    rival = rival or _as_before(step, own, other)
    return Parting(step, rival, step) if side else Parting(step, step, rival)


def _check_comparable(first: Compilation, second: Compilation) -> None:
    if first.module_scope != second.module_scope:
        cause = "only one of these was printed with --mlir-print-ir-module-scope"
    elif {step.when for step in first.steps}.isdisjoint(step.when for step in second.steps):
        cause = "one of these was printed before each pass, and the other after"
    else:
        return
    raise NpucovError(f"{first.path} and {second.path}", cause, "Print both with the same flags.")


def _without_nameless(run: Compilation) -> Compilation:
    """In a tree, ops without a name overwrite each other's files. The module shows them later."""
    kept = [
        step
        for step in run.steps
        if step.figures.error or step.figures.scope == _WHOLE or step.figures.scope[0] == "@"
    ]
    return replace(run, steps=tuple(kept) or run.steps)


def _unmatched(run: Compilation, other: Compilation, same_passes: bool) -> list[PassResult]:
    """Where the pipelines differ, it is enough that the other run reaches the state at all."""
    if not same_passes:
        reached = {step.state for step in other.steps}
        return [step for step in run.steps if step.state not in reached]
    spare = Counter((step.position, step.state) for step in other.steps)
    unmatched = []
    for step in run.steps:
        spare[step.position, step.state] -= 1
        if spare[step.position, step.state] < 0:
            unmatched.append(step)
    return unmatched


def _as_before(step: PassResult, own: Compilation, other: Compilation) -> PassResult | None:
    """The other run's dump of the state that this pass started from."""
    scope = step.figures.scope
    earlier = [prior for prior in own.before(step) if prior.figures.scope == scope]
    alike = [rival for rival in other.steps if earlier and rival.state == earlier[-1].state]
    return next((rival for rival in alike if rival.position == step.position), None) or (
        alike[-1] if alike else None
    )


def describe_run(run: Compilation) -> dict[str, Any]:
    """As JSON."""
    dumps = [_describe_step(step) for step in run.steps]
    return {"format_version": FORMAT_VERSION, "path": run.path, "dumps": dumps}


def describe_parting(runs: Sequence[Compilation], parting: Parting | None) -> dict[str, Any]:
    """As JSON."""
    sides = (parting.first, parting.second) if parting else (None, None)
    first, second = (
        {**dict(step.figures.facts), "failed": int(step.failed)} if step else {} for step in sides
    )
    return {
        "format_version": FORMAT_VERSION,
        "first_pass": parting and parting.step.name,
        "when": parting and parting.step.when,
        "scope": parting and parting.step.figures.scope,
        "runs": [
            {"path": run.path, "dumps": len(run.steps), "dump": step and _describe_step(step)}
            for run, step in zip(runs, sides, strict=True)
        ],
        "differences": [
            {"what": what, "first": first.get(what, 0), "second": second.get(what, 0)}
            for what in sorted(first.keys() | second.keys(), key=lambda what: (" " in what, what))
            if first.get(what, 0) != second.get(what, 0)
        ],
    }


def _describe_step(step: PassResult) -> dict[str, Any]:
    figures = step.figures
    return {
        "number": step.number,
        "pass": step.name,
        "when": step.when,
        "failed": step.failed,
        "scope": figures.scope,
        "place": step.place,
        "error": figures.error and f"{figures.error.place}: {figures.error.cause}",
        **figures.totals,
        "op_counts": figures.op_counts,
    }
