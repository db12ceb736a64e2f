"""The `npucov` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import os_errors_explained
from pytest_npucov.support.speed import short_process
from pytest_npucov.support.version import __version__

COMMANDS = {
    "init": "write a config for a folder of dumps",
    "analyze": "kernels, coverage and the simulated profile of a model",
    "census": "count the ops in MLIR files",
    "describe": "write a starter description for the ops that have no rule",
    "layers": "a model's layers as a tree",
    "diff": "what changed between dumps, manifests or baselines, or since a commit",
    "show": "a layer's kernels, dispatches, simulated time and IR",
    "extract": "cut out a layer as a reproducer, or each distinct kernel",
    "history": "each commit that changed a baseline, with the figures and the cause",
    "accept": "make the manifests that a failed run left the baselines",
    "prune": "remove baselines that nothing in the config uses",
    "passes": "figures pass by pass, and where two runs part",
    "targets": "list or print the targets",
    "plan": "which kernels to build next, for one model or the whole project",
    "dispatch": "sweep and rank tilings of a matmul or convolution",
    "trace": "GEMM against non-GEMM time in measured profiler files",
    "calibrate": "fit a target's host to traces, or its NPU to known cycles",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 if fine, 1 for drift or a failed limit, 2 for bad input or usage."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="npucov", description="Read an ML compiler's dumps without running pytest."
    )
    parser.add_argument("--version", action="version", version=f"npucov {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # importing the others would only cost time
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    try:
        with os_errors_explained():
            try:
                arguments = parser.parse_args(words)
                status: int = arguments.run(arguments)
            finally:
                sys.stdout.flush()
    except NpucovError as error:
        with suppress(OSError):
            print(f"npucov: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # `npucov ... | head`
        return 141
    except KeyboardInterrupt:
        return 130
    return status


def script() -> int:
    """Run `main` as a whole process, whose standard streams are its own to set up and to close."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a name must not fail in an ASCII locale
            stream.reconfigure(errors="backslashreplace")
    with short_process(keeps_all=sys.argv[1:2] == ["analyze"]):
        status = main()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again on its way out, and change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
