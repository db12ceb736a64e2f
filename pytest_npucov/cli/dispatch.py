"""`npucov dispatch`: sweep, rank, verify and emit the schedules of matmuls and convolutions."""

import argparse
import json
import math
import re
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

from pytest_npucov.api.model import Model
from pytest_npucov.cli import common
from pytest_npucov.graph.work import Window
from pytest_npucov.npu.placement import place
from pytest_npucov.npu.target.hardware import DATAFLOWS
from pytest_npucov.npu.target.loading import Target
from pytest_npucov.project.settings import Settings
from pytest_npucov.report.terminal.dispatches import (
    Swept,
    dispatches_csv,
    dispatches_json,
    dispatches_text,
)
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.files import shown, write_text
from pytest_npucov.support.progress import Progress
from pytest_npucov.tuning.emit import emit
from pytest_npucov.tuning.execute import run_on_cpu
from pytest_npucov.tuning.operation import EPILOGUES, Convolution, Operation, operations_of
from pytest_npucov.tuning.reference import Reference
from pytest_npucov.tuning.sweep import DispatchCollection, rank, sweep
from pytest_npucov.tuning.verify import verify

_SIZES = {
    "matmul": ("m", "n", "k"),
    "batch_matmul": ("batch", "m", "n", "k"),
    "conv": ("height", "width", "channels", "filters"),
}
_ALL_SIZES = tuple(dict.fromkeys(name for names in _SIZES.values() for name in names))
_CONV_EXTRAS = ("batch", "window", "stride")
_MOST_OPERATIONS = 4096
_TOP_ON_TERMINAL = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=list(_SIZES), help="with --model, only these")
    add = parser.add_argument_group(
        "operations", "A size is a number, a list (64,96) or a range with its end (64:1024:128)."
    ).add_argument
    add("--model", type=Path, metavar="PATH", help="every distinct shape in these dumps")
    for name in _ALL_SIZES:
        kinds = [kind for kind, names in _SIZES.items() if name in names]
        add(f"--{name}", type=_sizes, metavar="SIZE", help=", ".join(kinds))
    add("--window", type=_pair, metavar="HxW", help="conv, of a padded input (default 3x3)")
    add("--stride", type=_pair, metavar="HxW", help="conv (default 1x1)")
    add("--dtype", help="of the operands (default: bf16, or one that the target takes)")
    add("--fuse", action="append", choices=list(EPILOGUES), help="add an epilogue; repeatable")
    add = parser.add_argument_group("hardware").add_argument
    add("--target", nargs=1, help="a built-in name or a TOML file")
    add("--array", type=_pair, metavar="RxC", help="in place of the target's rows and columns")
    add("--dataflow", choices=DATAFLOWS, help="in place of the target's")
    add("--power-state", metavar="NAME")
    add = parser.add_argument_group("schedules", "What is not given is swept.").add_argument
    add("--tile", type=_tile, action="append", metavar="MxNxK", help="repeatable")
    add("--stages", type=_few, metavar="SIZE", help="buffers for each operand")
    add("--split-k", type=_few, metavar="SIZE")
    add("--filter", type=_regex, metavar="REGEX", help="keep the dispatches whose name matches")
    add("--top", type=_size, metavar="N", help="the best N of each (default: all in json and csv)")
    add = parser.add_argument_group("output").add_argument
    add("--verify", action="store_true", help="run each listed schedule in numpy")
    add("--emit", type=Path, metavar="DIR", help="write an MLIR file for each operation")
    add("--run", dest="on_cpu", action="store_true", help="check and time that MLIR with IREE")
    add("--format", choices=("term", "json", "csv"), default="term")
    common.add_kernel_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = common.settings_from(arguments, arguments.model or Path())
    target = settings.load_targets()[0]
    operations = (
        _from_model(arguments, replace(settings, targets=(target,)))
        if arguments.model
        else _given(arguments, target)
    )
    rows, cols = arguments.array or (target.matrix.rows, target.matrix.cols)
    dataflow = arguments.dataflow or target.matrix.dataflow
    target = replace(target, matrix=replace(target.matrix, rows=rows, cols=cols, dataflow=dataflow))
    top = arguments.top
    if top is None and arguments.format == "term":
        top = _TOP_ON_TERMINAL if len(operations) == 1 else 1
    results = []
    with Progress("sweeping") as progress:
        for done, (operation, count) in enumerate(operations.items()):
            progress.update(done, len(operations))
            choices = (arguments.tile or (), arguments.stages or (), arguments.split_k or ())
            collection = sweep(operation, target, *choices).matching(arguments.filter or "")
            if ranked := rank(collection, target, arguments.power_state):
                (placed,) = place([operation.kernel()], target)
                swept = Swept(operation, count, len(ranked), tuple(ranked[:top]), placed.reason)
                results.append(_checked(swept, arguments))
    if not results:
        example = next(iter(sweep(next(iter(operations)), target))).name
        raise NpucovError("--filter", "matches no dispatch", f"A name looks like {example}.")
    state = target.state(arguments.power_state)
    if arguments.format == "json":
        print(json.dumps(dispatches_json(results, target, state), indent=2))
    elif arguments.format == "csv":
        sys.stdout.write(dispatches_csv(results))
    else:
        print(dispatches_text(results, target, state))
    return 0 if all(swept.passed for swept in results) else 1


def _checked(swept: Swept, arguments: argparse.Namespace) -> Swept:
    if not (arguments.verify or arguments.emit or arguments.on_cpu):
        return swept

    listed = swept.ranked
    source = emit(DispatchCollection(swept.operation, (entry.dispatch for entry in listed)))
    if arguments.emit:
        path = arguments.emit / f"{swept.operation.name}.mlir"
        write_text(path, source)
        swept = replace(swept, file=shown(path))
    if arguments.verify or arguments.on_cpu:
        reference = Reference(swept.operation)
        checks = tuple(verify(entry.dispatch, reference) for entry in listed if arguments.verify)
        cpu_run = run_on_cpu(source, reference) if arguments.on_cpu else None
        swept = replace(swept, checks=checks, cpu_run=cpu_run)
    return swept


def _given(arguments: argparse.Namespace, target: Target) -> dict[Operation, int]:
    kind, fuse = arguments.kind, tuple(arguments.fuse or ())
    if kind is None:
        remedy = "For example: npucov dispatch matmul --m 256 --n 256 --k 256"
        raise NpucovError("dispatch", "needs an operation or --model PATH", remedy)
    if arguments.input_shape or arguments.size or arguments.entry or arguments.coverage_level:
        place = "--input-shape, --size, --entry and --coverage-level"
        raise NpucovError(place, "apply only with --model", "Leave them out.")
    _refuse_others(arguments, kind, _SIZES[kind] + (_CONV_EXTRAS if kind == "conv" else ()))
    if missing := [f"--{name}" for name in _SIZES[kind] if getattr(arguments, name) is None]:
        raise NpucovError(kind, "has sizes missing", f"Give {', '.join(missing)}.")
    axes = [arguments.batch or [1], *(getattr(arguments, n) for n in _SIZES[kind] if n != "batch")]
    if (count := math.prod(map(len, axes))) > _MOST_OPERATIONS:
        remedy = f"Use larger steps, to make {_MOST_OPERATIONS} or fewer."
        raise NpucovError(kind, f"has {count:,} combinations of sizes", remedy)
    dtype = arguments.dtype or _usual_dtype(kind, target)
    if kind != "conv":
        return {
            Operation.matmul(m, n, k, dtype, batch, fuse): 1 for batch, m, n, k in product(*axes)
        }
    (taps_y, taps_x), (down, across) = window = Window(
        arguments.window or (3, 3), arguments.stride or (1, 1)
    )
    found = {}
    for images, height, width, channels, filters in product(*axes):
        if height < taps_y or width < taps_x:
            cause = f"has a {taps_y}x{taps_x} window over a {height}x{width} input"
            raise NpucovError(kind, cause, "Give the input's size with its padding.")
        output = ((height - taps_y) // down + 1, (width - taps_x) // across + 1)
        found[
            Operation.conv(Convolution(images, output, channels, window), filters, dtype, fuse)
        ] = 1
    return found


def _from_model(arguments: argparse.Namespace, settings: Settings) -> dict[Operation, int]:
    _refuse_others(arguments, "--model", ())
    found, left_out = operations_of(Model(settings).graph().kernels)
    if left_out:
        counts = ", ".join(f"{count} {kind}" for kind, count in left_out.items())
        print(f"npucov: not swept: {printable(counts)}", file=sys.stderr)
    chosen: dict[Operation, int] = {}
    for operation, count in found.items():
        if arguments.kind in (None, operation.kind):
            dtype = arguments.dtype or operation.dtype
            variant = replace(operation, dtype=dtype, epilogue=tuple(arguments.fuse or ()))
            chosen[variant] = chosen.get(variant, 0) + count
    if not chosen:
        cause = f"has no {arguments.kind or 'matmul or convolution'} of known size"
        raise NpucovError(shown(arguments.model), cause, "`npucov analyze` lists its kernels.")
    return chosen


def _refuse_others(arguments: argparse.Namespace, subject: str, allowed: tuple[str, ...]) -> None:
    for name in (*_ALL_SIZES, *_CONV_EXTRAS):
        if getattr(arguments, name) is not None and name not in allowed:
            raise NpucovError(f"--{name}", f"does not apply to {subject}", "Leave it out.")


def _usual_dtype(kind: str, target: Target) -> str:
    taken = [dtype for rule in target.rules if rule.kind == kind for dtype in rule.dtypes]
    return "bf16" if "bf16" in taken or not taken else taken[0]


def _size(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 10^18")
    return int(text)


def _sizes(text: str) -> list[int]:
    if ":" not in text:
        return [_size(part) for part in text.split(",")]
    bounds = [_size(part) for part in text.split(":")]
    if len(bounds) != 3 or bounds[0] > bounds[1]:
        raise argparse.ArgumentTypeError(f"{text!r} is not a range FIRST:LAST:STEP that goes up")
    sizes = range(bounds[0], bounds[1] + 1, bounds[2])
    if len(sizes) > _MOST_OPERATIONS:
        raise argparse.ArgumentTypeError(f"{text!r} has over {_MOST_OPERATIONS} sizes")
    return list(sizes)


def _few(text: str) -> list[int]:
    sizes = _sizes(text)
    if max(sizes) > 64:
        raise argparse.ArgumentTypeError(f"{text!r} goes above 64")
    return sizes


def _pair(text: str) -> tuple[int, int]:
    sizes = [_size(part) for part in text.split("x")]
    if len(sizes) > 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not two sizes, such as 32x32")
    return sizes[0], sizes[-1]


def _tile(text: str) -> tuple[int, ...]:
    if text.count("x") != 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not three sizes, such as 128x64x64")
    return tuple(map(_size, text.split("x")))


def _regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None
