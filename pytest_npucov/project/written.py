"""Reads a dump whose executables are compared as written."""

from pathlib import Path

from pytest_npucov.graph.exports import ORDER, WrittenLevel
from pytest_npucov.graph.reported import CYCLES
from pytest_npucov.importer.dialects.declared.dialect import Dialect
from pytest_npucov.importer.executables.code import short_hash
from pytest_npucov.importer.executables.exports import read_exports
from pytest_npucov.importer.executables.repeats import without_repeats
from pytest_npucov.importer.reports import Reports
from pytest_npucov.mlir.census import census
from pytest_npucov.mlir.reading.reader import parse_module
from pytest_npucov.project.analysing import text_of
from pytest_npucov.project.settings import Settings
from pytest_npucov.support.files import shown


def read_written(file: Path, settings: Settings, dialect: Dialect) -> WrittenLevel:
    text = text_of(file, settings)
    module = parse_module(without_repeats(text), shown(file))
    level = read_exports(module)
    reports = Reports(module, dialect, list(census(module)[0]))
    level.launches, level.readings = reports.launches, reports.readings
    level.engines = reports.engines if reports.launches else []
    if level.launches and all(reading.name != CYCLES for reading in level.readings):
        for export in level.exports:
            export.attributes[ORDER] = short_hash(reports.order)
    return level
