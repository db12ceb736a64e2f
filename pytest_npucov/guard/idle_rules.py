"""A rule to ignore that matches nothing is a slip of the pen, and so an error."""

from collections.abc import Iterable, Iterator

from pytest_npucov.graph.exports import LAUNCHES, OF_LAUNCHES
from pytest_npucov.graph.traits import RELATIVE
from pytest_npucov.guard.baselines.extract import baselines_of
from pytest_npucov.guard.baselines.records import (
    Baselines,
    CensusBaseline,
    KernelsBaseline,
    LayersBaseline,
    MeasuredBaseline,
)
from pytest_npucov.guard.edits.attributes import OF_AN_OP
from pytest_npucov.guard.policy import IGNORING, IgnoreRule, Policy
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.support.errors import NpucovError, suggest


class IdleRules:
    """Rules to ignore that have matched nothing so far."""

    def __init__(self, rules: Iterable[IgnoreRule]) -> None:
        self.rules = list(rules)
        self._seen: dict[str, set[str]] = {key: set() for key in IGNORING}

    def meet(self, baselines: Baselines) -> None:
        if self.rules:
            self._seen["ignore_ops"].update(_ops(baselines))
            self._seen["ignore_layers"].update(_layers(baselines))
            self._seen["ignore_attributes"].update(_attributes(baselines))
            self.rules = [
                rule for rule in self.rules if not any(map(rule.matches, self._seen[rule.key]))
            ]

    def meet_model(self, manifest: Manifest) -> None:
        """Bookkeeping ops count here: a rule for them is needless, but no slip of the pen."""
        if self.rules:
            for level in manifest.levels.values():
                self._seen["ignore_layers"].update(level.layers)
            self.meet(baselines_of(manifest, Policy(bookkeeping=True)))

    def refuse(self) -> None:
        for rule in self.rules:
            cause = f"{rule.key} has {rule.pattern!r}, which matches nothing"
            raise NpucovError(rule.place, cause, suggest(rule.pattern, self._seen[rule.key] - {""}))


def _ops(baselines: Baselines) -> Iterator[str]:
    if census := baselines.of(CensusBaseline):
        for counts in (*census.levels.values(), *(census.bookkeeping or {}).values()):
            yield from counts
    if kernels := baselines.of(KernelsBaseline):
        yield from (work.kind for work in kernels.all_works())
    if measured := baselines.of(MeasuredBaseline):
        for trace in measured.traces.values():
            yield from (op for ops in trace.placement.values() for op in ops)
            yield from (op for own in trace.estimates.values() for op in own.on_npu + own.on_cpu)


def _layers(baselines: Baselines) -> Iterator[str]:
    if layers := baselines.of(LayersBaseline):
        for shares in layers.figures.by_layer().values():
            yield from shares


def _attributes(baselines: Baselines) -> Iterator[str]:
    if kernels := baselines.of(KernelsBaseline):
        for work in kernels.all_works():
            yield from (name.removeprefix(OF_AN_OP) for name, _ in work.attributes)
            if work.kind == LAUNCHES:
                yield OF_LAUNCHES
    if census := baselines.of(CensusBaseline):
        for ops in census.idle_attributes.values():
            yield from (name.removeprefix(RELATIVE) for names in ops.values() for name in names)
