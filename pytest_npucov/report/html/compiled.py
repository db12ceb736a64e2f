"""The page's tables of what the compiler decided: dispatches, transfers and memory."""

from collections import Counter

from pytest_npucov.manifest.rows import LOAD_TIME
from pytest_npucov.manifest.schema import DispatchData, LevelData
from pytest_npucov.manifest.targets import ProfileData
from pytest_npucov.report.html.tables import Kernels, PageTable, SearchRow, simulated_ms, time_text
from pytest_npucov.report.text import layer_name
from pytest_npucov.support.errors import printable, some
from pytest_npucov.support.figures import UNKNOWN, number, scaled

_FUSED_KINDS = 5


def dispatch_rows(level: LevelData, kernels: Kernels) -> list[SearchRow]:
    """Return a row for each dispatch, and one that counts for none for each copy and fill."""

    def row(at: int, dispatch: DispatchData) -> SearchRow:
        held = [kernels.rows[position] for position in dispatch.kernels]
        # A composite that is split over dispatches has all its time in that of its main part.
        timed = Kernels(kernel for kernel in held if kernel.dispatch == at)
        kinds = Counter(kernel.work.kind for kernel in held[1:])
        fused = [f"{count} x {kind}" if count > 1 else kind for kind, count in kinds.items()]
        place = LOAD_TIME if dispatch.load_time else held[0].place if held else ""
        sizes = [dispatch.read_bytes, dispatch.written_bytes]
        name = held[0].work.name if held else "nothing"
        if dispatch.is_command:
            name += " (command)"
        words = (
            name,
            some(fused, _FUSED_KINDS),
            layer_name(dispatch.layer),
            place,
            dispatch.device,
            dispatch.export,
        )
        return SearchRow(
            cells=[
                *map(printable, words),
                number(dispatch.trips),
                *map(_bytes, sizes),
                time_text(timed) if timed and place != LOAD_TIME else "-",
                str(dispatch.line),
            ],
            figures=[
                *(dispatch.trips, *sizes),
                *(None if timed.uncosted else simulated_ms(timed), dispatch.line),
            ],
            count=0 if dispatch.is_command else dispatch.trips,
            place=place,
            layers=[
                printable(layer_name(layer)) for layer in {dispatch.layer, *(k.layer for k in held)}
            ],
            tip=printable(", ".join(dict.fromkeys(kernel.work.name for kernel in held))),
        )

    return [row(at, dispatch) for at, dispatch in enumerate(level.all_dispatches)]


def transfers_table(level: LevelData) -> PageTable:
    """Return the buffers that the compiler moves between devices in a call, the largest first."""
    moved = [transfer for transfer in level.transfers if not transfer.load_time]
    rows = [
        (one.source or "-", one.destination, number(one.trips), _bytes(one.bytes), str(one.line))
        for one in sorted(moved, key=lambda one: -(one.bytes or 0) * one.trips)
    ]
    return PageTable(("transfer from", "to", "trips", "bytes", "line"), "ccrrr", rows)


def memory_table(level: LevelData, profile: ProfileData) -> PageTable:
    layers = level.layers.values()
    least = ">" if profile.uncosted_count else ""
    stored = sum(layer.weight_bytes for layer in layers)
    resident = sum(layer.resident_bytes for layer in layers)
    activations = profile.peak_activation_bytes
    rows = [
        ("Transient", _bytes(level.transient_bytes), "What the compiler allocates in one call"),
        ("Stored weights", _bytes(stored), "As the dump declares them"),
        ("Resident weights", _bytes(resident), "As the calls read them, after load-time work"),
        ("State", _bytes(level.state_bytes), "Mutable globals, such as a KV cache"),
        ("Simulated activations", least + _bytes(activations), "At the simulated peak"),
        (
            "Simulated peak",
            least + _bytes(profile.peak_memory_bytes),
            "Those, and the weights and state on the NPU",
        ),
        ("The target has", _bytes(profile.device_memory_bytes), ""),
    ]
    return PageTable(("memory", "bytes", "is"), "lrl", rows)


def _bytes(size: int | None) -> str:
    return UNKNOWN if size is None else scaled(size, "B")
