"""Profiles from `trtexec --exportProfile`, with the file of `--exportLayerInfo` if there is one."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from pytest_npucov.graph.kinds import GROUP_OF
from pytest_npucov.graph.work import Work
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.files import shown
from pytest_npucov.traces import shapes
from pytest_npucov.traces.op_kinds import UNKNOWN, is_gemm, kind_of, vector_kind, words_of
from pytest_npucov.traces.profile import CallOrigin
from pytest_npucov.traces.recording import BadTrace, Recording, nanoseconds
from pytest_npucov.traces.shapes import KnownShape, shape_from
from pytest_npucov.traces.source import Record, records

_MS = 1_000_000
_WANTED = "Give the file that trtexec --exportLayerInfo wrote for the same engine."
# Layers that TensorRT puts in are named after the layer that they serve.
_INSERTED = re.compile(r"Reformatting CopyNode|.* (?:in|out)put reformatter|\w+_(?:after|before)_")
_POINTWISE = re.compile(r"PWN\(")
_FOREIGN = re.compile(r"\{ForeignNode\[(.*)\]\}")
_MYELIN = re.compile(r"__myl_(?:bb\d+_\d+_)?([A-Za-z]+)")
_UNNAMED = re.compile(r"\(Unnamed Layer\* \d+\) \[([\w ]+)\]")
_ONNX_LAYER = re.compile(r"\[ONNX Layer: ([^\]]+)\]")
_WEIGHT = re.compile(r"\.weight$|/ReadVariableOp")
# The compiler names a kernel after the first letters of its steps.
_MYELIN_STEPS = {"fc": "matmul"} | dict.fromkeys(
    ("res", "tra", "mov", "sli", "con", "rep", "cas", "gat"), "copy"
)
# Types that do not tell what a layer does, or not all of it.
_VAGUE_TYPES = re.compile(r"kgen|myelin|foreign|plugin|fusion|custom|reformat|point_?wise|scale")
_DTYPES = {"fp16": "f16", "half": "f16", "bf16": "bf16", "int8": "i8", "fp8": "f8E4M3FN"}


def is_profile(first: Record) -> bool:
    return set(first) == {"count"} or {"name", "timeMs"} <= set(first)


def read(rows: Iterable[Record], layer_info: Path | None) -> Recording:
    listed = list(rows)
    layers = [row for row in listed if set(row) != {"count"}]
    if not layers:
        raise BadTrace(
            "is a TensorRT profile with no layers",
            "Run trtexec with --exportProfile and --separateProfileRun.",
        )
    runs = listed[0].get("count")
    if type(runs) is not int or runs < 1:
        raise BadTrace(
            "does not start with the count of its runs", "Use the file as trtexec wrote it."
        )
    names = [str(row.get("name")) for row in layers]
    details = _layer_info(layer_info, names) if layer_info else {}
    totals_us = dict.fromkeys(names, 0.0)
    times_ns = []
    for name, row in zip(names, layers, strict=True):
        total_ns = max(nanoseconds(row, "timeMs", _MS), 0)
        totals_us[name] += total_ns / 1e3
        typical = next((key for key in ("medianMs", "averageMs") if key in row), None)
        times_ns.append(max(nanoseconds(row, typical, _MS), 0) if typical else total_ns // runs)

    sites = [_site(name, details.get(name, {})) for name in names]
    missing = sum(name not in details for name in names) if details else 0
    facts = {
        f"The layer info lacks {missing} of the layers. Is it of the same engine?": missing,
        "This trtexec wrote no medians, so times are means.": "medianMs" not in layers[0],
        "Groups are guessed from layer names. For the types, give the file of trtexec "
        "--exportLayerInfo --profilingVerbosity=detailed.": not any(details.values()),
    }
    return Recording(
        "tensorrt",
        sites,
        site=np.arange(len(sites)),
        iteration=np.zeros(len(sites), np.int64),
        time_ns=np.array(times_ns),
        wall_ns=np.array([sum(times_ns)]),
        idle_ns=None,
        clock="device",
        notes=tuple(note for note, holds in facts.items() if holds),
        runs=runs,
        totals_us=totals_us,
    )


def _layer_info(path: Path, names: list[str]) -> dict[str, Record]:
    """Return the details of each layer, which are none if the engine was built without them."""
    details = {
        str(layer.get("Name") if isinstance(layer, dict) else layer): (
            layer if isinstance(layer, dict) else {}
        )
        for layer in records(path, "Layers", _WANTED)
    }
    missing = [name for name in names if name not in details]
    if 2 * len(missing) > len(names):
        cause = f"lacks {len(missing)} of the profile's {len(names)} layers, such as {missing[0]!r}"
        raise NpucovError(shown(path), cause, _WANTED)
    return details


def _site(name: str, details: Mapping[str, object]) -> CallOrigin:
    sources = _ONNX_LAYER.findall(str(details.get("Metadata", "")))
    parts, fused = _parts(name)
    kinds = [*parts, *map(_kind_of_node, sources)]
    kind = next(filter(is_gemm, kinds), None) or _main_kind(kinds)
    if _FOREIGN.match(name) and not is_gemm(kind) and not sources:
        kind = UNKNOWN  # its name has the first and the last of many layers
    if _INSERTED.match(name):
        kind = "copy"

    types = [str(details[key]) for key in ("ParameterType", "LayerType") if key in details]
    stated = _main_kind([kind_of(type_) for type_ in types])
    vague = _VAGUE_TYPES.search(words_of(" ".join(types)))
    # A vague type still overrules a name that says nothing, or that claims a GEMM.
    name_stands = vague and not is_gemm(stated) and kind != UNKNOWN and not is_gemm(kind)
    if stated != UNKNOWN and not name_stands:
        kind = stated
    elif is_gemm(tactic := kind_of(str(details.get("TacticName", "")))):
        kind = tactic
    if details.get("Origin") == "QDQ" and GROUP_OF[kind] != "quantisation":
        kind = "quantize"
    work = _work(details) if is_gemm(kind) else None
    return CallOrigin(name, kind, "gpu", fused or len(sources) > 1, name, work)


def _parts(name: str) -> tuple[list[str], bool]:
    """Return the kinds of what a layer's name mentions, and whether the layer is a fusion."""
    if _INSERTED.match(name):
        return ["copy"], False
    if foreign := _FOREIGN.match(name):
        return [_kind_of_node(end) for end in re.split(r"\.\.\.| \+ ", foreign[1])], True
    if myelin := _MYELIN.match(name):
        steps = words_of(myelin[1]).split("_")
        return [_MYELIN_STEPS.get(step[:3], "elementwise") for step in steps], len(steps) > 1
    if _POINTWISE.match(name):
        nodes = [node for node in re.split(r"PWN\(|\)|, | \+ ", name) if node]
        return [vector_kind(" ".join(node.rpartition("/")[2] for node in nodes))], len(nodes) > 1
    nodes = re.split(r" \+ | \|\| |(?<=\w)\+(?=/)", name)
    kinds = [_kind_of_node(node) for node in nodes]
    # Exporters may name a convolution after its bias; only a GEMM takes in quantised weights.
    if _WEIGHT.search(nodes[0]) and len(kinds) > 2 and kinds[1] == "quantize":
        kinds.append("conv")
    return kinds, len(nodes) > 1 or "mha" in name


def _kind_of_node(node: str) -> str:
    """Return the kind of `/encoder/MatMul_1`, `Conv_12` or `(Unnamed Layer* 8) [Shuffle]`."""
    if _POINTWISE.match(node):
        return vector_kind(node.rpartition("/")[2])
    if unnamed := _UNNAMED.match(node):
        return kind_of(unnamed[1])
    if node.endswith((".weight", ".bias")):
        return UNKNOWN
    last = node.rpartition("/")[2].removeprefix("node_")
    return kind_of(re.sub(r"(?:_+(?:myl)?\d+|:\d+)+$", "", last))


def _main_kind(kinds: list[str]) -> str:
    """Return the kind that says most. Computing says more than moving data does."""
    ranks = {"other": 4, "memory": 3, "quantisation": 2, "arithmetic": 1, "gemm": -1}
    return min(kinds, key=lambda kind: ranks.get(GROUP_OF[kind], 0), default=UNKNOWN)


def _work(details: Mapping[str, object]) -> Work | None:
    inputs, outputs = _shapes(details.get("Inputs")), _shapes(details.get("Outputs"))
    if not inputs or not outputs:
        return None
    spelt = str(details["Inputs"]).lower().partition("format/datatype")[2].partition("}")[0]
    dtype = next((dtype for word, dtype in _DTYPES.items() if word in spelt), "f32")
    if details.get("ParameterType") != "Convolution":
        return shapes.matmul(inputs[0], inputs[1], dtype) if len(inputs) == 2 else None
    image, result, groups = inputs[0], outputs[0], details.get("Groups")
    taps, strides = shape_from(details.get("Kernel")), shape_from(details.get("Stride"))
    if not (taps and strides and type(groups) is int and groups > 0 and image[1:] and result[1:]):
        return None
    return shapes.convolution(image, (result[1], image[1] // groups, *taps), result, strides, dtype)


def _shapes(tensors: object) -> list[KnownShape]:
    """Return the shapes of these tensors, or none unless every size is known."""
    listed = tensors if isinstance(tensors, list) else []
    found = [shape_from(t.get("Dimensions")) if isinstance(t, dict) else None for t in listed]
    return [] if None in found else [shape for shape in found if shape is not None]
