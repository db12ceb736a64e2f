"""What the compiler reports of a model, in its dumps or beside them, joined to the layers."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from pytest_npucov.graph.kernel import Kernel, leaves
from pytest_npucov.graph.readings import Reading
from pytest_npucov.graph.reported import CYCLES, ReportedFigure
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.npu.engines import is_guessed, joined, layers_by_source
from pytest_npucov.project.cache import LevelPart
from pytest_npucov.project.levels import Levels
from pytest_npucov.support.errors import NpucovError, some
from pytest_npucov.support.figures import counted
from pytest_npucov.support.files import shown
from pytest_npucov.traces.estimated.reading import read_estimates
from pytest_npucov.traces.estimated.records import Estimates

_NO_LOCATIONS = (
    "The compiler's launches name no op of the model, so whatever may be on a slower engine counts "
    "as being there. Dump it with its locations, as --mlir-print-debuginfo does."
)


def add_reports(manifest: Manifest, levels: Levels, parts: Mapping[str, LevelPart]) -> None:
    """Give the manifest its written levels, its estimates and the compiler's figures."""
    written = {name: levels.written(name) for name in levels.written_names}
    readings = {name: part.readings for name, part in parts.items() if part.readings}
    readings |= {name: level.readings for name, level in written.items() if level.readings}
    manifest.written_levels = written
    if not (readings or levels.reported_placement):
        return
    graph = levels.analysed(levels.coverage_level).graph
    layers = layers_by_source(graph.kernels)
    calls: dict[str, int] = {}
    for dispatch in graph.all_dispatches:
        trips = 0 if dispatch.load_time else dispatch.trips
        calls[dispatch.export] = calls.get(dispatch.export, 0) + trips
    for name, file in levels.settings.estimates.items():
        manifest.estimates[name] = estimates = read_estimates(file, layers)
        manifest.reported |= estimates.figures(name)
    for name, own in readings.items():  # the last level that has a figure decides
        manifest.reported |= _figures(name, own, layers, calls)
    _refuse_other_builds(manifest, levels)
    _refuse_other_networks(manifest, levels, graph.kernels)
    for name, level in written.items():
        launches = joined(level.launches, graph.kernels)
        written[name] = replace(level, launches=launches, readings=[])
    if is_guessed(levels.launches) and any(level.launches for level in written.values()):
        manifest.notes.append(_NO_LOCATIONS)
    manifest.notes += _estimate_notes(manifest.estimates)


def _figures(
    level: str, readings: Sequence[Reading], layers: Mapping[str, str], calls: Mapping[str, int]
) -> dict[str, ReportedFigure]:
    """Put the functions together. `calls` says how often a call of the model runs each."""
    figures: dict[str, ReportedFigure] = {}
    for reading in readings:
        if reading.name not in figures:
            about = reading.unit, reading.higher_is_better, level
            figures[reading.name] = ReportedFigure(0, *about, explains=reading.explains)
        figure = figures[reading.name]
        if figure.value is None or reading.by_source is None:
            figure.value, figure.layers = None, {}
        elif reading.how == "max":
            figure.value = max(figure.value, *reading.by_source.values())
        else:
            for source, amount in reading.by_source.items():
                amount *= calls.get(reading.function, 1)
                figure.value += amount
                if reading.how == "sum":
                    layer = layers.get(source, "")
                    figure.layers[layer] = figure.layers.get(layer, 0) + amount
    for figure in figures.values():
        figure.layers = {layer: share for layer, share in figure.layers.items() if share}
    return figures


def _refuse_other_builds(manifest: Manifest, levels: Levels) -> None:
    cycles = manifest.reported.get(CYCLES)
    if cycles is None or cycles.origin not in manifest.written_levels:
        return
    for name, estimates in manifest.estimates.items():
        if estimates.cycles != cycles.value:
            cause = f"is of another build: it has {estimates.cycles:,} cycles"
            cause += f", and {cycles.origin} has {cycles.value or 0:,}"
            place = shown(levels.settings.estimates[name])
            raise NpucovError(place, cause, "Make both with one run of the compiler.")


def _refuse_other_networks(manifest: Manifest, levels: Levels, kernels: Sequence[Kernel]) -> None:
    """Where no name joins a list of ops to the dump, only its length shows whose it is."""
    products = sum(1 for part in leaves(kernels) if part.work.gemms and not part.load_time)
    for name, estimates in manifest.estimates.items():
        listed = len(estimates.launches())
        if len(estimates.unjoined) == len(estimates.layers) and listed < products:
            cause = f"is cut short or of another network: it lists {counted(listed, 'op')}"
            cause += f", and the dump has {counted(products, 'product')}"
            place = shown(levels.settings.estimates[name])
            raise NpucovError(place, cause, "Make both from the same network.")


def _estimate_notes(estimates: Mapping[str, Estimates]) -> Iterator[str]:
    remedy = "Convert the network that it compiled, with --emit-debug-info."
    for each in estimates.values():
        if not each.overlaps:
            yield each.summary
        if each.unjoined:
            yield f"The dump has no layer for {each.compiler}'s {some(each.unjoined, 3)}. {remedy}"
