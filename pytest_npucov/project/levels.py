"""Takes each of a model's dumps through the reader, the kernels and the analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_npucov.graph.kernel import Graph, leaves
from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.vocabulary import is_bookkeeping
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.layers.lowering import Outline, outline
from pytest_npucov.layers.summary import summarise
from pytest_npucov.manifest.build import describe_level
from pytest_npucov.manifest.schema import LevelData
from pytest_npucov.mlir.census import census
from pytest_npucov.mlir.grammar import parser
from pytest_npucov.mlir.reading.reader import read_module
from pytest_npucov.npu.placement import Placed, place
from pytest_npucov.npu.simulate import Simulation, simulate
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.patterns.composites import rounds
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.files import shown
from pytest_npucov.support.speed import collector_paused


@dataclass(frozen=True)
class Analysed:
    census: tuple[dict[str, int], dict[str, int]]
    graph: Graph
    placements: dict[str, tuple[Placed, ...]]
    """By target."""


@dataclass
class Levels:
    """Each level is read when it is first needed, and once."""

    settings: Settings
    files: Mapping[str, Path]
    sources: tuple[str, ...]
    """The levels that are the model as it was exported."""
    targets: Mapping[str, Target]
    dialect: Dialect
    classes: Mapping[str, str]
    coverage_level: str
    _analysed: dict[str, Analysed] = field(default_factory=dict)

    _simulations: dict[tuple[str, str], Simulation] = field(default_factory=dict)

    def prepare(self) -> None:
        """Build what every level needs, so that processes forked later do not each build it."""
        parser()
        rounds(self.settings.patterns)
        is_bookkeeping("")

    def analysed(self, level: str) -> Analysed:
        if level not in self._analysed:
            with collector_paused():
                self._analysed[level] = self._analyse(level)
        return self._analysed[level]

    def simulation(self, level: str, target: str) -> Simulation:
        if (level, target) not in self._simulations:
            found = self.analysed(level)
            placed = found.placements[target]
            self._simulations[level, target] = simulate(
                found.graph, self.targets[target], None, placed
            )
        return self._simulations[level, target]

    def _analyse(self, level: str) -> Analysed:
        settings = self.settings
        module = read_module(self.files[level])
        counts = census(module)
        graph = build_graph(
            module,
            entry=settings.entry,
            input_shapes=settings.input_shapes,
            dialect=self.dialect,
            earlier=list(self.files.values())[: list(self.files).index(level)],
        )
        del module
        sources = () if level in self.sources else (self._source_layers, self._source_graph)
        graph = analyse(graph, settings.patterns, *sources)
        lowered_only = bool(settings.lowered_only) and level == self.coverage_level
        placements = {
            name: place(graph.kernels, target, settings.npu_devices, lowered_only=lowered_only)
            for name, target in self.targets.items()
        }
        return Analysed(counts, graph, placements)

    @property
    def _source(self) -> str | None:
        return next((level for level in self.sources if level in self.files), None)

    def _source_graph(self) -> Graph | None:
        return self.analysed(self._source).graph if self._source else None

    def _source_layers(self, file: str) -> Mapping[int, str] | None:
        """The layer of each line of the exported model, if a location names that file."""
        name = file.replace("\\", "/").rpartition("/")[2]
        if not (name and self._source and self.files[self._source].name.startswith(name)):
            return None
        kernels = self.analysed(self._source).graph.kernels
        return {kernel.line: kernel.layer for kernel in leaves(kernels)}

    def describe(self, level: str) -> tuple[LevelData, Outline]:
        with collector_paused():
            found = self.analysed(level)
            summary = summarise(found.graph, self.classes)
            data = describe_level(
                shown(self.files[level]), found.census, found.graph, summary, found.placements
            )
            return data, outline(found.graph)
