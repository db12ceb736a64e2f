"""The table of models and its notes, which the terminal, Markdown and HTML all show."""

from collections import Counter
from collections.abc import Iterator

from pytest_npucov.graph.reported import CYCLES
from pytest_npucov.guard.figures import REPORTED, TIMES
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.manifest.targets import TargetData
from pytest_npucov.npu.target.loading import is_made_up
from pytest_npucov.report.decoding import decoding_cells, expansion_notes
from pytest_npucov.report.made_up import MADE_UP
from pytest_npucov.report.outcome import Outcome, Run
from pytest_npucov.report.totals import amount_text
from pytest_npucov.report.unchecked import unchecked_note
from pytest_npucov.support.figures import (
    counted,
    flops,
    milliseconds,
    number,
    percent,
    scaled,
    share_text,
)

Note = tuple[list[str], str]
"""Some models, or none for the whole run, and what there is to say of them."""

_HEADERS = ("model", "target", "kernels", "on host", "FLOPs", "NPU FLOPs", "NPU time", "simulated")
_FUSION = {"compiler": "the compiler's", "assumed": "assumed"}
_PLACEMENT = {
    "reported": "what the compiler reports",
    "devices": "the compiler's",
    "lowered": "what the compiler lowered",
    "rules": "assumed from the target's rules",
}
_SOURCES = {"table": "its table", "python": "its cost model", "analytical": "the analytical model"}
_COMPILER_CHOSE = {
    "devices": "put {} of FLOPs on the NPU's devices",
    "lowered": "lowered {} of FLOPs to the NPU's ops",
}


class Summary:
    """Gathers the rows and the notes one model at a time, so that no manifest has to be kept."""

    def __init__(self, run: Run) -> None:
        # A mere analysis has no column of results.
        self._has_results = any(outcome.verdict != "analysed" for outcome in run.outcomes)
        self.headers: tuple[str, ...] = _HEADERS
        self.align = "llrrrrrr"
        if self._has_results:
            self.headers += ("result",)
            self.align += "l"
        self.rows: list[tuple[str, ...]] = []
        self.decoding: list[tuple[str, ...]] = []
        """The rows of the table of language models."""
        self._run, self._read = run, 0
        self._bases: dict[str, dict[str, None]] = {}
        self._notes: dict[str, dict[str, None]] = {}
        self._is_made_up = False

    def add(self, outcome: Outcome, manifest: Manifest | None) -> None:
        """Add a row for each of the model's targets, and its notes."""
        name = outcome.name
        result = (outcome.verdict,) if self._has_results else ()
        if manifest is None:
            self.rows.append((name, *["-"] * (len(_HEADERS) - 1), *result))
        else:
            self._read += 1
            for target, data in manifest.targets.items():
                self.rows.append((name, target, *_cells(data, outcome.floor), *result))
                if cells := decoding_cells(data):
                    self.decoding.append((name, target, *cells))
                self._bases.setdefault(target_basis(data), {})[name] = None
                self._is_made_up |= is_made_up(target, data.fingerprint)
        for note in [*(_caveats(manifest) if manifest else ()), *outcome.notes]:
            self._notes.setdefault(note, {})[name] = None

    @property
    def bases(self) -> list[Note]:
        """Return what the figures rest on. Models are named only where they differ in that."""
        return [
            (list(models) if len(models) < self._read else [], text)
            for text, models in self._bases.items()
        ]

    @property
    def notes(self) -> list[Note]:
        """Return each note once, however many models it is about."""
        of_models = [([*models], text) for text, models in self._notes.items()]
        notes = [*of_models, *(([], text) for text in self._run.notes)]
        review = self._run.review
        if self._is_made_up or (review and review.has_made_up_figures):
            notes.insert(0, ([], MADE_UP))
        return notes


def basis_text(level: str, fusion: str, placed_by: str) -> str:
    """Return a sentence that says whether figures rest on the compiler's decisions or on ours."""
    placement = _PLACEMENT.get(placed_by, _PLACEMENT["rules"])
    return f"At {level}, fusion is {_FUSION[fusion]}, and placement is {placement}."


def target_basis(target: TargetData) -> str:
    return basis_text(target.level, target.profile.fusion, target.coverage.basis)


def npu_share(share: float | None, uncosted: int, floor: float | None = None) -> str:
    """Return a share of FLOPs or of time, with a question mark if it leaves out uncosted work."""
    text = percent(share, floor)
    if uncosted and share is not None:
        text += "?"
    return text


def _cells(target: TargetData, floor: float | None) -> tuple[str, ...]:
    coverage, unknown = target.coverage, target.coverage.uncosted_count
    return (
        number(coverage.kernel_count),
        number(coverage.fallback_count),
        flops(coverage.total_flops, unknown),
        npu_share(coverage.percent, unknown, floor),
        npu_share(coverage.time_percent, unknown),
        milliseconds(target.profile.latency_ms, unknown),
    )


def _reported(manifest: Manifest) -> Iterator[str]:
    """Yield the figures that were given to npucov, and where from."""
    own, compilers = [], []
    for name, figure in manifest.reported.items():
        amount = amount_text(figure.value, figure.unit)
        if figure.is_own:
            own.append(f"{name} {amount} ({figure.origin})")
        elif figure.value and not figure.explains:
            compilers.append(f"{REPORTED.get(name, name)} {amount}")
    if own:
        yield f"Your own figures: {', '.join(own)}."
    if compilers:
        note = f"The compiler reports {', '.join(compilers)}."
        if CYCLES in manifest.reported and manifest.coverage.fallback_count:
            note += " Its cycles leave out the host."
        yield note
    is_placed = any(level.launches for level in manifest.written_levels.values())
    if is_placed and manifest.reported.keys().isdisjoint(TIMES):
        yield "The compiler reports no cycles, so time is not guarded. Turn its profiling on."
    for target in list(manifest.targets.values())[:1]:
        level = manifest.levels[target.level]
        slower = Counter(row.engine for row in level.kernels if row.engine in level.engines[1:])
        if slower:
            each = (f"{counted(count, 'kernel')} on {engine}" for engine, count in slower.items())
            yield f"Not on {level.engines[0]}, the NPU's fastest engine: {', '.join(each)}."


def _caveats(manifest: Manifest) -> Iterator[str]:
    """Yield what a reader must know to judge the summary's figures, such as what they omit."""
    yield from manifest.notes
    yield from _reported(manifest)
    if levels := [name for name, level in manifest.levels.items() if level.uncosted]:
        name = next((t.level for t in manifest.targets.values() if t.level in levels), levels[-1])
        level, others = manifest.levels[name], ", ".join(each for each in levels if each != name)
        first = level.uncosted[0]
        note = (
            f"{counted(len(level.uncosted), 'op')} at {name} uncosted and in no total, such as "
            f"{first.op} at {level.file}:{first.line}: {first.reason}."
        )
        if others:
            note += f" Also at {others}."
        yield note
    for name, target in manifest.targets.items():
        coverage, profile = target.coverage, target.profile
        if coverage.basis in _COMPILER_CHOSE:
            chose = _COMPILER_CHOSE[coverage.basis].format(percent(coverage.percent))
            yield f"The compiler {chose}; {name} could take {percent(coverage.supported_percent)}."
        if len(sources := profile.cycles_by_source) > 1 and (whole := profile.cycles):
            shares = (f"{share_text(n / whole)} is from {_SOURCES[s]}" for s, n in sources.items())
            yield f"Of the simulated time on {name}, {', '.join(shares)}."
        if profile.unchecked:
            yield unchecked_note(name, profile.unchecked, profile.cycles or 0)
        yield from expansion_notes(name, target)
        if profile.peak_memory_bytes > profile.device_memory_bytes:
            yield (
                f"Simulated peak memory is {scaled(profile.peak_memory_bytes, 'B')}, and "
                f"{name} has {scaled(profile.device_memory_bytes, 'B')}."
            )
        if len(entries := manifest.levels[target.level].entries) > 1:
            yield f"Totals are for one call of each entry point: {', '.join(entries)}."
