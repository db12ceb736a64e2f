"""Reads what the compiler says of a build, from its statistics and its dumps."""

import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

INITIALIZER = re.compile(r"^  util\.initializer.*?^  }", re.MULTILINE | re.DOTALL)
_ALLOCATION = re.compile(r"stream\.resource\.alloca .*!stream\.resource<(\w+)>\{%c(\d+)")
_BOUND_CONSTANT = re.compile(r"(%[\w.]+) as %\w+: !stream\.resource<constant>\{%c(\d+)")
_EXECUTABLE = re.compile(r"^  flow\.executable private @(\S+)(.*?)^  }", re.MULTILINE | re.DOTALL)
_DISPATCHED = re.compile(r"flow\.dispatch @([^:]+)::")
ARITHMETIC = re.compile(r"= ((?:arith|math)\.(?!constant)\w+)")
_EVALUATED = re.compile(r"util\.global private @__hoisted_.* = dense")
_ENCODING = re.compile(r"^#\w+ = (#iree_encoding\..*)", re.MULTILINE)


class Counts(NamedTuple):
    """What one call does, according to the compiler."""

    dispatches: int
    commands: int
    """Copies and fills."""
    transient_bytes: int


def counts_of(folder: Path) -> Counts:
    """Return the compiler's statistics, less the initializers and the results that they include."""
    statistics = json.loads((folder / "statistics.json").read_text())
    whole = statistics["stream-aggregate"]["execution"]
    text = next(folder.glob("*.stream.mlir")).read_text()
    at_load, in_call = "".join(INITIALIZER.findall(text)), INITIALIZER.sub("", text)
    other_bytes = [size for _, size in _ALLOCATION.findall(at_load)]
    other_bytes += [size for kind, size in _ALLOCATION.findall(in_call) if kind != "transient"]
    commands_at_load = at_load.count("stream.cmd.fill ") + at_load.count("stream.cmd.copy ")
    return Counts(
        whole["dispatch-count"] - at_load.count("stream.cmd.dispatch "),
        whole["fill-count"] + whole["copy-count"] - commands_at_load,
        whole["transient-memory-size"] - sum(map(int, other_bytes)),
    )


def constant_bytes(folder: Path) -> int:
    """Return the size of the constant resources that a call binds, with their padding."""
    in_call = INITIALIZER.sub("", next(folder.glob("*.stream.mlir")).read_text())
    return sum(int(size) for _, size in set(_BOUND_CONSTANT.findall(in_call)))


def encodings(folder: Path) -> set[str]:
    """Return the encodings that tensors have at the `stream` level."""
    return set(_ENCODING.findall(next(folder.glob("*.stream.mlir")).read_text()))


def written_elements(folder: Path) -> int:
    """Return how many elements the dispatches of a call give as results, at the `flow` level."""
    in_call = INITIALIZER.sub("", next(folder.glob("*.flow.mlir")).read_text())
    results = re.findall(r"= flow\.dispatch .* -> (.*)", in_call)
    shapes = re.findall(r"tensor<((?:\d+x)*)", "".join(results))
    return sum(math.prod(map(int, shape.split("x")[:-1])) for shape in shapes)


def arithmetic(folder: Path) -> tuple[Counter[str], Counter[str]]:
    """Return the scalar ops in the dispatches of load time, and in those of a call, at `flow`."""
    text = next(folder.glob("*.flow.mlir")).read_text()
    bodies = dict(_EXECUTABLE.findall(text))

    def ops_of(code: str) -> Counter[str]:
        dispatched = "".join(bodies[name] for name in _DISPATCHED.findall(code))
        return Counter(ARITHMETIC.findall(dispatched))

    return ops_of("".join(INITIALIZER.findall(text))), ops_of(INITIALIZER.sub("", text))


def evaluated_constants(folder: Path) -> int:
    """Return how many hoisted values the compiler has computed itself, ahead of load time."""
    return len(_EVALUATED.findall(next(folder.glob("*.flow.mlir")).read_text()))
