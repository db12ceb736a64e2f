"""Finds the names, files and lines that a `loc(...)` holds."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pytest_npucov.mlir.syntax import STRING, Group, Label, Node, String, unquote

if TYPE_CHECKING:  # it loads the parser, which a cached run does without
    from pytest_npucov.mlir.aliases import Aliases

_FILE_AND_LINE = re.compile(rf"\(({STRING}):(\d{{1,18}}):\d+\)")
_NEXT_CALL = "\n"
_MOST_STEPS = 1000  # ends a cycle of aliases


def parts_of(
    location: Node, labels: Sequence[str], aliases: "Aliases", by_call: bool = False
) -> Iterator[str | tuple[str, int]]:
    """Yield each name and each file with its line, through call sites and fused locations.

    `by_call` takes only the first of fused locations, and yields a mark before each caller.
    """
    pending: list[tuple[Sequence[Node], int]] = [((location,), 0)]
    for _ in range(_MOST_STEPS):
        if not pending:
            break
        items, at = pending.pop()
        if at == len(items):
            continue
        pending.append((items, at + 1))
        item = items[at]
        if isinstance(item, Label):
            item = String(labels[item.index])
        match item, items[at + 1 : at + 3]:
            case String(file), (":", int(line)):
                yield file, line
            case String(text), _ if place := _FILE_AND_LINE.fullmatch(text):
                yield unquote(place[1]), int(place[2])
            case String(text), _ if text.startswith("(#"):
                pending.append((aliases.location(text[1:-1]), 0))
            case String(name), _:
                yield name
            case str(name), _ if name.startswith("#"):
                pending.append((aliases.location(name), 0))
            case "at", _ if by_call:
                yield _NEXT_CALL
            case ",", _ if by_call:
                pending.pop()
            case Group(bracket, inner), _ if bracket != "<":
                pending.append((inner, 0))


def call_stack(location: Node, labels: Sequence[str], aliases: "Aliases") -> list[str]:
    """Return the name of each call in `callsite("inner" at "outer")`, the outermost first."""
    frames: list[list[str]] = [[]]
    for part in parts_of(location, labels, aliases, by_call=True):
        if part == _NEXT_CALL:
            frames.append([])
        elif isinstance(part, str):
            frames[-1].append(part)
    return [names[0] for names in reversed(frames) if names]


def as_layer(name: str) -> str:
    """Return a location's name as a layer's path: `/block/conv;/block/relu` is `block.conv`.

    Converters separate modules with `/`, and join the names of the ops that they fuse with `;`.
    """
    return ".".join(re.findall(r"[^/.\s]+", name.partition(";")[0]))


def as_node_layer(name: str) -> str:
    """Return the module in the name of an ONNX node, or "" if the name holds none.

    PyTorch's exporter writes the modules that were called, and then the op with a counter that
    means nothing: `/layer1/layer1.0/conv1/Conv_1` is `layer1.0.conv1`. onnx-mlir joins the names of
    the nodes that it fuses with `-`.
    """
    modules = name.partition("-/")[0].split("/")[:-1]
    pairs = zip(modules, [*modules[1:], ""], strict=False)
    return as_layer("/".join(outer for outer, inner in pairs if not inner.startswith(f"{outer}.")))


def as_weight_name(name: str) -> str:
    """Return a weight's name if it is a path, and "" for one that a compiler made up."""
    path = as_layer(name)
    return path if "." in path else ""
