"""The graph of each of a model's dumps, from the cache if it is there, and its placement."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from pytest_npucov.graph.exports import WrittenLevel
from pytest_npucov.graph.kernel import Graph
from pytest_npucov.graph.reported import Launch
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.npu.engines import Engines, joined, layers_by_source
from pytest_npucov.npu.placement import Placed, place
from pytest_npucov.npu.simulate import Simulation, simulate
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.project.cache import Cache
from pytest_npucov.project.settings import Settings
from pytest_npucov.project.sizes.shapes import Shape
from pytest_npucov.support.checkout import Checkout
from pytest_npucov.support.columns import from_columns, to_columns
from pytest_npucov.support.files import read_text, shown
from pytest_npucov.support.speed import LateModule, collector_paused
from pytest_npucov.traces.estimated.reading import read_estimates
from pytest_npucov.traces.estimated.records import NPU

if TYPE_CHECKING:
    from pytest_npucov.mlir.ir import Module
    from pytest_npucov.project import analysing as _analysing
    from pytest_npucov.project import written as _written
else:
    _analysing = LateModule("pytest_npucov.project.analysing")  # a cached level needs no parser
    _written = LateModule("pytest_npucov.project.written")


class Analysed(NamedTuple):
    """All that one dump says, whatever the targets are."""

    census: tuple[dict[str, int], dict[str, int]]
    graph: Graph
    used_others: bool
    """It depends on earlier dumps, for the names of its layers or the types of external kernels."""


def targets_of(settings: Settings) -> dict[str, Target]:
    loaded = zip(settings.target_names, settings.load_targets(), strict=True)
    return {name: replace(target, name=name) for name, target in loaded}


@dataclass
class Levels:
    """Each level is read when it is first needed, and once."""

    settings: Settings
    targets: Mapping[str, Target]
    files: Mapping[str, Path]
    sources: tuple[str, ...]
    """The levels that are the model as it was exported."""
    classes: Mapping[str, str]
    coverage_level: str
    cache: Cache
    written_names: tuple[str, ...] = ()
    """The guarded levels that are compared as written."""
    _written: dict[str, WrittenLevel] = field(default_factory=dict)
    _analysed: dict[str, Analysed] = field(default_factory=dict)
    _placements: dict[tuple[str, str], tuple[Placed, ...]] = field(default_factory=dict)
    _simulations: dict[tuple[str, str], Simulation] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Callable[..., "Levels"], tuple[Any, ...]]:
        """A process that is spawned loads the targets again, since hooks cannot be sent to it."""
        plain = self.files, self.sources, self.classes, self.coverage_level, self.cache
        return _anew, (self.settings, *plain, self.written_names)

    @cached_property
    def dialect(self) -> Dialect:
        return self._reading.load_dialect(list(self.targets.values()))

    @cached_property
    def _reading(self) -> Settings:
        """Return the settings, with what the last dump says about reading the others."""
        return replace(self.settings, has_launches=self._launching is not None)

    @cached_property
    def _launching(self) -> WrittenLevel | None:
        """Return the last level in which the compiler lists its launches."""
        levels = map(self.written, reversed(self.written_names))
        return next((level for level in levels if level.launches), None)

    @property
    def reported_placement(self) -> object:
        """Return all from which `launches` are made, for a cache key."""
        if self._launching:
            return self._launching.launches, self._launching.engines
        return list(map(read_text, self.settings.estimates.values()))

    @property
    def engines(self) -> list[str]:
        """Return the engines of `launches`, the fastest first."""
        return self._launching.engines if self._launching else [NPU]

    @cached_property
    def launches(self) -> list[Launch]:
        """Return what the compiler says that it runs where, joined to the level of coverage."""
        if not self.reported_placement:
            return []
        kernels = self.analysed(self.coverage_level).graph.kernels
        if self._launching:
            return joined(self._launching.launches, kernels)
        sources = {source: source for source in layers_by_source(kernels)}
        files = self.settings.estimates.values()
        listed = (read_estimates(file, sources).launches() for file in files)
        return joined(next(filter(None, listed), []), kernels)

    def prepare(self) -> None:
        """Load what reading any level needs, so that workers forked later do not each load it."""
        _analysing.prepare(self.settings)

    def module(self, level: str) -> "Module":
        """Parse a level's dump anew, for what its graph does not keep."""
        return _analysing.read_module(self.files[level])

    def analysed(self, level: str) -> Analysed:
        """Return a level's census and graph."""
        if level not in self._analysed:
            with collector_paused():
                self._analysed[level] = self._from_cache(level) or self._from_dump(level)
        return self._analysed[level]

    def written(self, level: str) -> WrittenLevel:
        """Return the exports of a level that is compared as written."""
        if level not in self._written:
            with collector_paused():
                self._written[level] = self._read_written(self.files[level])
        return self._written[level]

    def _read_written(self, file: Path) -> WrittenLevel:
        inputs = "written", shown(file), self._checkout.roots, self._target_tables
        key = self.cache.key(inputs, [file, *self.settings.dialect_files])
        if data := self.cache.load(key):
            return msgspec.msgpack.decode(data, type=WrittenLevel)
        dialect = self.settings.load_dialect(list(self.targets.values()))
        found = _written.read_written(file, self.settings, dialect)
        self.cache.store(key, msgspec.msgpack.encode(found))
        return found

    @property
    def _target_tables(self) -> list[object]:
        return [table.data for target in self.targets.values() for table in target.dialect]

    def placement(self, level: str, target: str) -> tuple[Placed, ...]:
        if (level, target) not in self._placements:
            kernels, engines = self.analysed(level).graph.kernels, None
            if level == self.coverage_level and self.launches:
                engines = Engines(self.launches, self.engines, kernels)
            self._placements[level, target] = place(
                kernels,
                self.targets[target],
                self.settings.npu_devices,
                lowered_only=bool(self.settings.lowered_only) and level == self.coverage_level,
                engines=engines,
            )
        return self._placements[level, target]

    def simulation(self, level: str, target: str) -> Simulation:
        if (level, target) not in self._simulations:
            with collector_paused():
                graph, placed = self.analysed(level).graph, self.placement(level, target)
                found = simulate(graph, self.targets[target], None, placed)
            self._simulations[level, target] = found
        return self._simulations[level, target]

    def cached(self, level: str, purpose: object) -> bytes | None:
        """Return what is stored for this level and purpose, if none of its inputs changed."""
        alone = self.cache.load(self.key(level, purpose, used_others=False))
        return alone or self.cache.load(self.key(level, purpose, used_others=True))

    def is_cached(self, level: str, purpose: object) -> bool:
        return any(self.cache.has(self.key(level, purpose, others)) for others in (False, True))

    def key(self, level: str, purpose: object, used_others: bool) -> str | None:
        """Return the cache key. Every setting that can change a graph must be named here.

        What a hook decides has no key, since a hook may read any file, package or variable.
        """
        if self.dialect.has_hooks:
            return None
        if purpose != "graph" and any(target.has_hooks for target in self.targets.values()):
            return None
        settings, source = self.settings, self._source_file if used_others else None
        inputs = (
            (purpose, level in self.sources, used_others, source and source.name),
            (settings.calls, settings.patterns, len(settings.dialects), self._checkout.roots),
            self._target_tables,
        )
        others = [source, *self._earlier(level)] if used_others else []
        others += [self._first_file] if settings.sizing else []
        files = [self.files[level], *others, *self._reading.dialect_files]
        return self.cache.key((inputs, len(others)), files)

    @cached_property
    def _checkout(self) -> Checkout:
        return Checkout(self.settings.base)

    def _from_cache(self, level: str) -> Analysed | None:
        data = self.cached(level, "graph")
        return Analysed(*from_columns(data, "pytest_npucov.graph")) if data else None

    def _from_dump(self, level: str) -> Analysed:
        used_others = False

        def earlier() -> list[Path]:
            nonlocal used_others
            used_others = True
            return self._earlier(level)

        def source_file() -> Path | None:
            nonlocal used_others
            used_others = True
            return self._source_file

        def source_graph() -> Graph | None:
            return self.analysed(self._source).graph if source_file() and self._source else None

        sources = (None, None) if level in self.sources else (source_file, source_graph)
        census, graph = _analysing.analyse_dump(
            self.files[level], self.settings, self._input_shapes, self.dialect, earlier, *sources
        )
        analysed = Analysed(census, graph, used_others)
        if self.cache.enabled:
            with suppress(OverflowError, ValueError):  # such a graph is read each time
                self.cache.store(self.key(level, "graph", used_others), to_columns(tuple(analysed)))
        return analysed

    @cached_property
    def _input_shapes(self) -> Sequence[Shape] | Mapping[str, Sequence[Shape]]:
        return _analysing.input_shapes(self.settings, self._first_file, self.dialect, self.cache)

    @property
    def _first_file(self) -> Path:
        """Return the dump that says most of the arguments. Every level gets the same shapes."""
        return next(iter(self.files.values()))

    def _earlier(self, level: str) -> list[Path]:
        return list(self.files.values())[: list(self.files).index(level)]

    @property
    def _source(self) -> str | None:
        return next((level for level in self.sources if level in self.files), None)

    @property
    def _source_file(self) -> Path | None:
        return self.files[self._source] if self._source else None


def _anew(settings: Settings, *others: Any) -> Levels:
    return Levels(settings, targets_of(settings), *others)
