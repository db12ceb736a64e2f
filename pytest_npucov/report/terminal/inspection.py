"""A layer's kernels, dispatches, time and IR as text."""

from collections.abc import Iterator, Sequence

from pytest_npucov.guard.figures import REPORTED
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.npu.target.loading import is_made_up
from pytest_npucov.report.inspection import ShownDispatch, ShownKernel, ShownLayer
from pytest_npucov.report.made_up import MADE_UP
from pytest_npucov.report.text import layer_name, some_layers, table, wrapped
from pytest_npucov.report.totals import amount_text
from pytest_npucov.report.unchecked import unchecked_note
from pytest_npucov.support.errors import printable, some
from pytest_npucov.support.figures import counted, milliseconds, number, scaled, share_text

_LAYERS, _ROWS, _IR_LINES, _NAMES = 3, 20, 24, 3
_ALIGN = {"kernel": "l", "FLOPs": "r", "on": "l", "ms": "r", "bound": "l", "dispatch": "l"}


def layers_text(
    layers: Sequence[ShownLayer], manifest: Manifest, target: str, level: str, verbose: bool
) -> str:
    """Without `verbose`, only the first few layers, and the first rows and lines of each."""
    data, blocks = manifest.targets[target], []
    for layer in layers if verbose else layers[:_LAYERS]:
        title = f"{layer_name(layer.layer)} of {manifest.model}, at {level}"
        if len(layer.alike) > 1 or "{" in layer.alike[0]:
            title += f" (alike: {some_layers(layer.alike, _NAMES)})"
        time = _time(layer, target, data.profile.latency_ms)
        if level != data.level:
            time += f" It is simulated at {data.level}."
        blocks.append(
            "\n".join([*wrapped(title), *_reported(layer, manifest), *wrapped(time, "  ")])
        )
        blocks += _sections(layer, manifest.levels[level].file, verbose)
    if not verbose and (rest := layers[_LAYERS:]):
        names = some_layers([layer.layer for layer in rest], _NAMES)
        blocks.append("\n".join(wrapped(f"-v also shows {names}.")))
    if data.profile.unchecked:
        note = unchecked_note(target, data.profile.unchecked, data.profile.cycles or 0)
        blocks.append("\n".join(wrapped(note)))
    if is_made_up(target, data.fingerprint):
        blocks.append(MADE_UP)
    return "\n\n".join(blocks)


def _reported(layer: ShownLayer, manifest: Manifest) -> list[str]:
    said = []
    for name, share in layer.reported.items():
        figure = manifest.reported[name]
        text = f"{REPORTED.get(name, name)} {amount_text(share, figure.unit)}"
        said.append(f"{text} ({share_text(share / figure.value)})" if figure.value else text)
    return wrapped(f"The compiler reports {', '.join(said)}.", "  ") if said else []


def _time(layer: ShownLayer, target: str, whole_ms: float | None) -> str:
    time = layer.simulated_ms
    if time is None:
        return "Its time is unknown." if layer.uncosted else "A call spends no time in it."
    text = f"{milliseconds(time, layer.uncosted)} simulated on {target}"
    if time and whole_ms:
        bounds = layer.simulated_ms_by_bound.items()
        shares = ", ".join(f"{bound} ({share_text(ms / time)})" for bound, ms in bounds)
        text += f", {share_text(time / whole_ms)} of a call. Bound by {shares}"
    return f"{text}."


def _sections(layer: ShownLayer, file: str, verbose: bool) -> Iterator[str]:
    most = None if verbose else _ROWS
    rows = [_cells(kernel) for kernel in layer.kernels[:most]]
    headers = [header for header in _ALIGN if any(row[header] != "-" for row in rows)]
    cells = [[row[header] for header in headers] for row in rows]
    lines = [table(headers, cells, "".join(map(_ALIGN.__getitem__, headers)), wraps=True)]
    lines += _rest(layer.kernels, most, "kernel")
    reasons = dict.fromkeys(_reason(kernel) for kernel in layer.kernels[:most] if kernel.reason)
    yield "\n".join([*lines, *(line for reason in reasons for line in wrapped(reason))])
    if layer.dispatches:
        lines = [line for at, d in enumerate(layer.dispatches[:most]) for line in _dispatch(at, d)]
        yield "\n".join(["Dispatches", *lines, *_rest(layer.dispatches, most, "dispatch")])
    most = None if verbose else _IR_LINES
    lines = [line for quoted in layer.ir[:most] for line in wrapped(quoted, "  ")]
    yield "\n".join([printable(f"IR, in {file}"), *lines, *_rest(layer.ir, most, "line")])


def _cells(kernel: ShownKernel) -> dict[str, str]:
    return {
        "kernel": kernel.name if kernel.runs == 1 else f"{kernel.runs:,} x {kernel.name}",
        "FLOPs": "?" if kernel.flops is None else scaled(kernel.flops),
        "on": kernel.engine or kernel.place,
        "ms": "-" if kernel.simulated_ms is None else number(kernel.simulated_ms),
        "bound": kernel.bound or "-",
        "dispatch": some([str(at + 1) for at in kernel.dispatches], _NAMES) or "-",
    }


def _reason(kernel: ShownKernel) -> str:
    state = "uncosted" if kernel.flops is None else "on the host"
    return f"{kernel.name} is {state}: {kernel.reason}"


def _dispatch(at: int, dispatch: ShownDispatch) -> list[str]:
    name = "a copy or fill of the runtime" if dispatch.is_command else dispatch.name or "unnamed"
    facts = [f"line {dispatch.line}"]
    if dispatch.read_bytes is not None and dispatch.written_bytes is not None:
        facts.append(f"reads {scaled(dispatch.read_bytes, 'B')}")
        facts.append(f"writes {scaled(dispatch.written_bytes, 'B')}")
    if dispatch.load_time:
        facts.append("at load time")
    if dispatch.shared_with:
        facts.append(f"shared with {some(list(map(layer_name, dispatch.shared_with)), _NAMES)}")
    return wrapped(f"{at + 1}. {name}: {', '.join(facts)}", "  ")


def _rest(items: Sequence[object], shown: int | None, noun: str) -> list[str]:
    hidden = 0 if shown is None else len(items) - shown
    return [f"-v shows {counted(hidden, f'more {noun}')}."] if hidden > 0 else []
