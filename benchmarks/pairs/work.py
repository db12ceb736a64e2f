"""Counts the scalar ops of one call in a `stream` dump: each body's ops times its iterations."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from pairs.counts import ARITHMETIC, INITIALIZER

_EXECUTABLE = re.compile(r"^  stream\.executable private @(\S+)(.*?)^  }", re.MULTILINE | re.DOTALL)
_DISPATCHED = re.compile(r"stream\.cmd\.dispatch @([^:]+)::")
_MAP = re.compile(r"^(#map\d*) = affine_map<\(.*?\) -> \((.*)\)>$", re.MULTILINE)
_KERNEL = re.compile(
    r"^(?P<indent> +)%\S+ = (?:linalg|iree_linalg_ext)\.(?P<name>\w+)(?P<head> .*\bouts\(.*?)"
    r"(?: \{\n(?P<body>(?s:.*?))^(?P=indent)\}|$)",
    re.MULTILINE,
)
_OPERANDS = re.compile(r"\b(?:ins|outs)\([^:]*: ([^)]*)\)")
_TYPE = re.compile(r"tensor<((?:\d+x)*)[^>]*>|\w+")
_CASTS = ("arith.ext", "arith.trunc")
_MOVES = ("fill", "copy", "transpose", "broadcast")
_SOFTMAX_OPS = 5  # A maximum, a difference, an exponential, a sum and a quotient


class Work(NamedTuple):
    in_products: int = 0
    """The scalar ops of matmuls and convolutions, however they are written."""
    elsewhere: int = 0


def work_of(folder: Path) -> Work:
    text = next(folder.glob("*.stream.mlir")).read_text()
    maps = {name: results.split(", ") for name, results in _MAP.findall(text)}
    executables = dict(_EXECUTABLE.findall(text))
    in_products = elsewhere = 0
    for name in _DISPATCHED.findall(INITIALIZER.sub("", text)):
        for kernel in _KERNEL.finditer(executables[name]):
            work = _kernel_work(kernel, maps)
            in_products += work.in_products
            elsewhere += work.elsewhere
    return Work(in_products, elsewhere)


def _kernel_work(kernel: re.Match[str], maps: dict[str, list[str]]) -> Work:
    name, head = kernel["name"], kernel["head"]
    types = ", ".join(_OPERANDS.findall(head))
    shapes = [list(map(int, sizes.split("x")[:-1])) for sizes in _TYPE.findall(types)]
    # Attributes after the operands may repeat the maps.
    indices = [maps[alias] for alias in re.findall(r"#map\d*", head.partition(" outs(")[0])]
    if kernel["body"] is None:
        if indices:  # A matmul that transposes or broadcasts an operand
            return Work(in_products=2 * math.prod(_extents(indices, shapes).values()))
        return _named_work(name, shapes)
    ops = ARITHMETIC.findall(kernel["body"])
    if name not in ("generic", "attention"):  # A scan or a search, which visits its input once
        return Work(elsewhere=len(ops) * math.prod(shapes[0]))
    extents = _extents(indices, shapes)
    if name == "attention":
        return _attention_work(indices, extents)
    iterations = math.prod(extents.values())
    kinds = [op[:-1] for op in ops if not op.startswith(_CASTS)]
    if '"reduction"' in head and len(shapes) == 3 and kinds == ["arith.mul", "arith.add"]:
        return Work(in_products=2 * iterations)  # As for a named matmul, whose casts are implied
    return Work(elsewhere=len(ops) * iterations)


def _extents(indices: list[list[str]], shapes: list[list[int]]) -> dict[str, int]:
    """Return the trip count of each loop, from the axes that it alone indexes."""
    extents = {}
    for own, shape in zip(indices, shapes, strict=True):
        for index, size in zip(own, shape, strict=False):
            if re.fullmatch(r"d\d+", index):
                extents[index] = size
    return extents


def _attention_work(indices: list[list[str]], extents: dict[str, int]) -> Work:
    query, key, value, _scale, *masks, result = map(set, indices)
    scoring, mixing = query | key, value | result
    first, second, scores = (
        math.prod(extents[index] for index in loops)
        for loops in (scoring, mixing, scoring & mixing)
    )
    return Work(2 * (first + second), (1 + len(masks) + _SOFTMAX_OPS) * scores)


def _named_work(name: str, shapes: list[list[int]]) -> Work:
    """Return the work of an op whose body is implied by its name."""
    sizes = [math.prod(shape) for shape in shapes]
    if name in _MOVES:
        return Work()
    if name == "softmax":
        return Work(elsewhere=_SOFTMAX_OPS * sizes[0])
    if name.startswith("pooling"):
        return Work(elsewhere=sizes[1] * sizes[2])
    if "conv_" in name:  # Each result reads one filter, and PyTorch's filters lie along axis 0
        return Work(in_products=2 * sizes[2] * sizes[1] // shapes[1][0])
    if re.search("matmul|mmt4d|matvec|vecmat", name):
        # The three sizes are BMK, BKN and BMN, so their product is B times the square of BMNK.
        batch = shapes[2][0] if name.startswith("batch") else 1
        return Work(in_products=2 * math.isqrt(math.prod(sizes) // batch))
    raise ValueError(f"The scalar ops of {name} are not known. Add them to {__file__}.")
