"""Baselines: the part of a manifest that is guarded, one document for each check.

They hold no path, line number, value name or measured time, so only a change that means something
changes them. A field with a default is left out of a file while it has that value.
"""

from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple, TypeVar

from msgspec import Struct, field

from pytest_npucov.graph.reported import ReportedFigure
from pytest_npucov.graph.stored.addresses import fold_layers, place_of, unfold_layers
from pytest_npucov.graph.stored.folding import FoldedGraph, SharedRows, Works, level_of, unfold
from pytest_npucov.graph.stored.nodes import Node, StoredWork
from pytest_npucov.guard.figures import Number, Reading, rounded, total_of
from pytest_npucov.manifest.levels import in_order
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.traces.estimated.records import LayerEstimate

MODEL_CHECKS = ("census", "kernels", "layers")
TARGET_CHECKS = ("coverage", "profile")
CHECKS = (*MODEL_CHECKS, *TARGET_CHECKS, "measured")


class Key(NamedTuple):
    """Which of a model's baselines is meant."""

    check: str
    target: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, self))

    @classmethod
    def parse(cls, stem: str) -> "Key":
        check, _, target = stem.partition(".")
        return cls(check, target)


class Baseline(Struct, omit_defaults=True, dict=True):
    """What every baseline file has."""

    check: ClassVar[str]
    format: int
    """That of its file. One of an earlier format holds less than these records have room for."""
    analysis: int
    checks: list[str]
    """Those that existed when it was written; a missing baseline of a newer one is no failure."""


class CensusBaseline(Baseline):
    check = "census"
    levels: dict[str, dict[str, int]]
    bookkeeping: dict[str, dict[str, int]] | None = None
    order: list[str] = field(default_factory=list)
    """The levels in the order of lowering, which sorted JSON does not keep."""
    npu_ops: list[str] = field(default_factory=list)
    """Those of the ops that are in the NPU's dialect and make no kernel, such as waits."""
    idle_attributes: dict[str, dict[str, dict[str, dict[str, int]]]] = field(default_factory=dict)
    """For each level, each op without a kernel and each attribute, how many have each value."""
    attribute_owners: dict[str, str] = field(default_factory=dict)
    """For each level, a hash of which kernel, argument or result has which of those values."""


class DamagedGraph(NpucovError):
    """The rows of a stored graph do not hold together, as after a bad merge."""


class KernelsBaseline(Baseline):
    """The graph of each level."""

    check = "kernels"
    levels: list[str]
    works: Works
    rows: list[SharedRows]

    def graph(self, level: str) -> FoldedGraph | None:
        """Return a level as it is stored, or None if only counts of its kernels were."""
        return level_of(self.works, self.rows, level)

    def nodes(self, level: str) -> list[Node]:
        """Return a level's nodes, which are unfolded once and must not be changed."""
        known: dict[str, list[Node]] = vars(self).setdefault("_nodes", {})
        if level not in known:
            try:
                known[level] = unfold(level_of(self.works, self.rows, level))
            except ValueError as error:
                file, remedy = vars(self).get("_origin", ("the manifest", "Make it again."))
                raise DamagedGraph(
                    file, f"has no whole graph of {level}: {error}", remedy
                ) from None
        return known[level]

    def all_works(self) -> Iterable[StoredWork]:
        return self.works.values()

    def came_from(self, file: str, remedy: str) -> None:
        """Keep what an error needs. A level is only unfolded, and so checked, when it differs."""
        vars(self)["_origin"] = file, remedy


class Figures(Struct, omit_defaults=True):
    """Figures by the names of their rows. Null stands for unknown."""

    totals: dict[str, Number | None] = field(default_factory=dict)
    layers: dict[str, dict[str, dict[str, Number]]] = field(default_factory=dict)
    """The shares of the layers, by section and folded path as in the stored graph."""

    @classmethod
    def of(cls, readings: Mapping[str, Reading]) -> "Figures":
        figures = cls({name: total_of(reading) for name, reading in readings.items()})
        shares: dict[str, list[tuple[str, Number]]] = {}
        for name, reading in readings.items():
            for layer, share in reading.items() if isinstance(reading, Mapping) else ():
                shares.setdefault(layer, []).append((name, rounded(share)))
        alike: dict[tuple[str, tuple[tuple[str, Number], ...]], list[str]] = {}
        for layer, own in shares.items():
            place = place_of(layer)
            alike.setdefault((place.section, tuple(own)), []).append(place.rest)
        for (section, held), rests in alike.items():
            for path in fold_layers(tuple(rests)):
                figures.layers.setdefault(section, {})[path] = dict(held)
        return figures

    def by_layer(self) -> dict[str, dict[str, Number]]:
        """Return for each figure the share of each layer that has one."""
        found: dict[str, dict[str, Number]] = {}
        for section, paths in self.layers.items():
            for path, shares in paths.items():
                layers = unfold_layers(section, path)
                for name, share in shares.items():
                    found.setdefault(name, {}).update(dict.fromkeys(layers, share))
        return found


class FiguresBaseline(Baseline, kw_only=True):
    level: str
    figures: Figures
    entries: dict[str, Figures] = field(default_factory=dict)
    """Those that are also guarded for each entry point, if there are several."""
    taken_at: dict[str, str] = field(default_factory=dict)
    """The level of each figure that `level` lacks."""


class LayersBaseline(FiguresBaseline, kw_only=True):
    """The figures that the dumps show, and those that the compiler or the team gives."""

    check = "layers"
    reported: dict[str, ReportedFigure] = field(default_factory=dict)
    """What the latter are. Their values are among `figures`."""


class HostTotal(Struct):
    count: int
    reason: str


class CoverageBaseline(FiguresBaseline, kw_only=True):
    check = "coverage"
    target: str
    """Its fingerprint."""
    basis: str = "rules"
    """What decided the placement: the compiler's `devices`, its `lowered` ops or the `rules`."""
    on_host: dict[str, HostTotal]
    """By the name of the kernel."""


class ProfileBaseline(FiguresBaseline, kw_only=True):
    check = "profile"
    target: str
    cost_model: int
    fusion: str = "assumed"
    """Whether the launches that were simulated are the `compiler`'s dispatches."""


class TraceBaseline(Struct, omit_defaults=True):
    placement: dict[str, dict[str, int]]
    latency_ms: float | None = None
    """This is only stored when a tolerance guards it."""
    estimates: dict[str, LayerEstimate] = {}
    """By layer, for a compiler's own account of the model."""


class MeasuredBaseline(Baseline):
    check = "measured"
    traces: dict[str, TraceBaseline]


TYPES: dict[str, type[Baseline]] = {
    kind.check: kind
    for kind in (
        *(CensusBaseline, KernelsBaseline, LayersBaseline),
        *(CoverageBaseline, ProfileBaseline, MeasuredBaseline),
    )
}
B = TypeVar("B", bound=Baseline)


class Baselines(dict[Key, Baseline]):
    """Some or all of one model's baselines."""

    def of(self, kind: type[B], target: str = "") -> B | None:
        found = self.get(Key(kind.check, target))
        return found if isinstance(found, kind) else None

    @property
    def levels(self) -> list[str]:
        """Return the levels that they hold, in the order of lowering."""
        found: list[str] = []
        if kernels := self.of(KernelsBaseline):
            found += kernels.levels
        if census := self.of(CensusBaseline):
            found += [level for level in census.order if level in census.levels]
            found += in_order(census.levels)
        return list(dict.fromkeys(found))

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(key.target for key in self if key.target))


def keys_for(targets: Iterable[str], has_traces: bool) -> list[Key]:
    """Return the baselines that a model has, in the order in which they are checked."""
    keys = [Key(check) for check in MODEL_CHECKS]
    keys += [Key(check, target) for target in targets for check in TARGET_CHECKS]
    if has_traces:
        keys.append(Key("measured"))
    return keys
