"""Takes one dump through the reader, the importer and the analysis. The cache spares all this."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pytest_npucov.graph.kernel import Graph, leaves
from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.vocabulary import is_bookkeeping
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.mlir.census import census
from pytest_npucov.mlir.grammar import parser
from pytest_npucov.mlir.reading.reader import read_module
from pytest_npucov.patterns.composites import rounds
from pytest_npucov.project.settings import Settings

__all__ = ["analyse_dump", "prepare", "read_module"]

OpCounts = tuple[dict[str, int], dict[str, int]]
"""The count of each op, and of each name that ops wrap."""


def prepare(settings: Settings) -> None:
    """Build what every level needs, so that processes forked later do not each build it."""
    parser()
    rounds(settings.patterns)
    is_bookkeeping("")


def analyse_dump(
    file: Path,
    settings: Settings,
    dialect: Dialect,
    earlier: Callable[[], Sequence[Path]],
    source_file: Callable[[], Path | None] | None,
    source_graph: Callable[[], Graph | None] | None,
) -> tuple[OpCounts, Graph]:
    """Return a dump's census and graph. Other dumps are asked for only when they are needed."""
    module = read_module(file)
    counts = census(module)
    graph = build_graph(
        module,
        entry=settings.entry,
        input_shapes=settings.input_shapes,
        dialect=dialect,
        earlier=earlier,
    )
    del module

    def source_layers(location: str) -> Mapping[int, str] | None:
        """Return the layer of each line of the exported model, if a location names that file."""
        name, source = location.replace("\\", "/").rpartition("/")[2], source_file and source_file()
        found = name and source and source.name.startswith(name) and source_graph and source_graph()
        return {kernel.line: kernel.layer for kernel in leaves(found.kernels)} if found else None

    return counts, analyse(graph, settings.patterns, source_file and source_layers, source_graph)
