"""`npucov calibrate`: fit a target's host to traces, or its NPU to known cycles."""

import argparse
import json
import os
from pathlib import Path

from pytest_npucov.cli import common
from pytest_npucov.cli.calibrate_host import calibrate_host
from pytest_npucov.cli.calibrate_npu import calibrate_npu
from pytest_npucov.cli.trace import add_iteration_arguments
from pytest_npucov.npu.target.loading import Target, target_names
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.files import shown, write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a PyTorch or ONNX Runtime trace from the host CPU, with shapes; or with --model, "
        "a CSV of the NPU's cycles for each kernel, or Vela's per-layer report",
    )
    add(
        "--model",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="the dumps that a CSV is about; one for each CSV, in their order",
    )
    add(
        "--check",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a trace to predict and not to fit; repeatable (default: leave each out in turn)",
    )
    add("-o", "--output", type=Path, required=True, metavar="TOML", help="the target file to write")
    add("--target", help="the target that the new one extends; by default the config's")
    common.add_kernel_arguments(parser)
    add("--force", action="store_true", help="replace the output if it exists")
    add_iteration_arguments(parser)
    add("--format", choices=("term", "json"), default="term")


def run(arguments: argparse.Namespace) -> int:
    arguments.target = arguments.target or _configured_target(arguments)
    base, output = common.target_from(arguments), arguments.output
    _refuse_misuse(arguments, base)
    is_npu = arguments.model or any(path.suffix.lower() == ".csv" for path in arguments.files)
    comments, figures, record, text = (calibrate_npu if is_npu else calibrate_host)(arguments, base)
    head = "".join(f"# {printable(line)}\n" for line in comments)
    parent = json.dumps(_parent(arguments, base), ensure_ascii=False)
    write_text(output, f"{head}\nextends = {parent}\n\n{figures}")
    if arguments.format == "json":
        print(json.dumps({"output": shown(output), **record}, indent=2))
    else:
        wrote = f"Wrote {shown(output)}. Figures that it does not list are {base.name}'s."
        print(f"{text}\n\n{printable(wrote)}")
    return 0


def _configured_target(arguments: argparse.Namespace) -> str:
    """Return the first target of the first model, or of the project, as `--target` takes it."""
    if arguments.model:
        settings = common.settings_from(arguments, arguments.model[0])
    else:
        settings = common.shared_settings(arguments)
    written = str(settings.targets[0])
    return written if written in target_names() else shown(settings.base / written)


def _refuse_misuse(arguments: argparse.Namespace, base: Target) -> None:
    seen = set()
    for path in (*arguments.files, *arguments.check):
        if path.resolve() in seen:
            remedy = "Give each file once: an error on a fitted one would flatter the fit."
            raise NpucovError(shown(path), "is given twice", remedy)
        seen.add(path.resolve())
    output = arguments.output
    if output.resolve() in {*seen, *(file.resolve() for file in (*base.files, *arguments.model))}:
        raise NpucovError(shown(output), "is one of the inputs", "Give --output another name.")
    if os.path.isfile(output) and not arguments.force:  # noqa: PTH113 - never raises
        raise NpucovError(shown(output), "exists", "Give another name, or --force to replace it.")


def _parent(arguments: argparse.Namespace, base: Target) -> str:
    """Return what the new file extends: a target's name, or a path from the new file."""
    if arguments.target in target_names():
        return str(arguments.target)
    relative = os.path.relpath(base.files[0].resolve(), arguments.output.parent.resolve())
    return f"./{Path(relative).as_posix()}"
