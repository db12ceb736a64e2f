"""Takes one dump through the reader, the importer and the analysis. The cache spares all this."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from pytest_npucov.graph.kernel import Graph, leaves
from pytest_npucov.importer.build import Shapes, build_graph
from pytest_npucov.importer.dialects.declared.attributes import attribute_names
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.reports import Reports
from pytest_npucov.importer.signatures import Signatures, read_signatures
from pytest_npucov.importer.unread.tables import known_of
from pytest_npucov.importer.vocabulary import is_bookkeeping
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.mlir.census import census
from pytest_npucov.mlir.ir import Module
from pytest_npucov.mlir.reading.reader import parse_module, read_module
from pytest_npucov.mlir.reading.source import read_source
from pytest_npucov.mlir.statements import parse_statement
from pytest_npucov.patterns.composites import rounds
from pytest_npucov.project.cache import Cache
from pytest_npucov.project.settings import Settings
from pytest_npucov.project.sizes.binding import bind
from pytest_npucov.project.sizes.shapes import Shape
from pytest_npucov.support.checkout import Checkout
from pytest_npucov.support.files import shown

__all__ = ["analyse_dump", "prepare", "read_module"]

_MOST_TOKENS = "% = a.b @(%) {c = [d]} : !e<f> -> affine_map<(d0, d1) -> (d0 * 2, d1)>"
"""Lark compiles a lexer for each place in its grammar when it first gets there."""

OpCounts = tuple[dict[str, int], dict[str, int]]
"""The count of each op, and of each name that ops wrap."""


def prepare(settings: Settings) -> None:
    """Build what every level needs, so that processes forked later do not each build it."""
    rounds(settings.patterns)
    is_bookkeeping("")
    known_of("module")
    parse_statement(_MOST_TOKENS)


def input_shapes(
    settings: Settings, file: Path, dialect: Dialect, cache: Cache
) -> Sequence[Shape] | Mapping[str, Sequence[Shape]]:
    """Return the shapes to analyse a model with. A sweep reads the file's signatures once."""
    if settings.sizing is None:
        return settings.input_shapes
    tables = [table.data for target in settings.load_targets() for table in target.dialect]
    inputs = ("signatures", settings.entries, tables)
    key = None if dialect.has_hooks else cache.key(inputs, [file, *settings.dialect_files])
    if stored := cache.load(key):
        found = msgspec.json.decode(stored, type=Signatures)
    else:
        found = read_signatures(read_module(file), settings.entries, dialect)
        cache.store(key, msgspec.json.encode(found))
    return bind(settings.sizing, found, settings.roles)


def analyse_dump(
    file: Path,
    settings: Settings,
    shapes: Shapes | Mapping[str, Shapes],
    dialect: Dialect,
    earlier: Callable[[], Sequence[Path]],
    source_file: Callable[[], Path | None] | None,
    source_graph: Callable[[], Graph | None] | None,
) -> tuple[OpCounts, Graph]:
    """Return a dump's census and graph. Other dumps are asked for only when they are needed."""
    module = parse_module(text_of(file, settings), shown(file))
    counts = census(module)
    graph = build_graph(
        module,
        entry=settings.entries,
        input_shapes=shapes,
        dialect=dialect,
        earlier=earlier,
        op_names=counts[0],
    )
    graph.attribute_names = _attribute_names(module, dialect)
    graph.readings = Reports(module, dialect, list(counts[0])).readings
    del module
    graph.prefill, graph.decode = (settings.roles.get(role, "") for role in ("prefill", "decode"))

    def source_layers(location: str) -> Mapping[int, str] | None:
        """Return the layer of each line of the exported model, if a location names that file."""
        name, source = location.replace("\\", "/").rpartition("/")[2], source_file and source_file()
        found = name and source and source.name.startswith(name) and source_graph and source_graph()
        return {kernel.line: kernel.layer for kernel in leaves(found.kernels)} if found else None

    return counts, analyse(graph, settings.patterns, source_file and source_layers, source_graph)


def text_of(file: Path, settings: Settings) -> str:
    """An op may name a file by its absolute path, which no baseline may hold."""
    return Checkout(settings.base).relative(read_source(file))


def _attribute_names(module: Module, dialect: Dialect) -> dict[str, list[str]]:
    """Return the attributes that each op has anywhere, if a table names attributes of that op."""
    found: dict[str, set[str]] = {}
    if dialect.names_attributes():
        for form in {id(op.form): op.form for op in module.walk()}.values():
            if dialect.names_attributes(form.name):
                found.setdefault(form.name, set()).update(attribute_names(form.attributes))
    return {op: sorted(found[op]) for op in sorted(found)}
