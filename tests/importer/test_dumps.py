"""Real compiler output. The expected FLOPs are PyTorch's, or the arithmetic that a case gives."""

import json
import lzma
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from pytest_npucov.importer.build import build_graph
from pytest_npucov.importer.toolkit.facts import DYNAMIC
from pytest_npucov.mlir.reading.reader import parse_module, read_module

DATA = Path(__file__).parent / "data"
CASES = sorted((DATA / "cases").glob("*.mlir"))
DUMPS = {
    **{
        f"net.{form}": (4_555_392, [])
        for form in ("onnx", "onnx_qdq", "tosa", "tosa_old", "stablehlo")
    },
    **{
        f"llama.{form}": (5_025_792, [])
        for form in ("torch", "global-opt", "flow", "stream", "npu_isa")
    },
    **{f"distilbert.{form}": (213_248, [(2, 7)]) for form in ("onnx", "stream")},
    **{f"lstm.{form}": (2 * 6 * 2 * 40 * (6 + 10 + 20 + 10), []) for form in ("onnx", "torch")},
    **{
        f"segmenter.{form}": (
            2 * 2 * (256 * 8 * 27 + 64 * 16 * 8 + 64 * 32 * 9 + 256 * 5 * 36),
            [(2, 3, 16, 16)],
        )
        for form in ("onnx", "torch")
    },
    **{f"scan.{form}": (10_060_416, []) for form in ("stablehlo", "stream")},
}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_small_case_has_the_figures_of_its_arithmetic(path):
    """The JSON file beside a case has its figures, each a number or a range, and says `why`."""
    expected = json.loads(path.with_suffix(".json").read_text())
    shapes = [[*map(int, shape.split("x"))] for shape in expected.get("arguments", [])[1::2]]
    kernels = build_graph(read_module(path), input_shapes=shapes).kernels
    uncosted = [kernel.uncosted for kernel in kernels if kernel.uncosted]
    if expected["gemm_flops"] is None:
        assert uncosted
        return
    assert not (expected.get("all_costed") and uncosted)
    counted = [k for k in kernels if not (k.uncosted or k.load_time)]
    for figure in expected.keys() & {"gemm_flops", "other_flops", "bytes"}:
        bounds = expected[figure] if isinstance(expected[figure], list) else [expected[figure]]
        assert bounds[0] <= sum(getattr(k.work, figure) * k.trips for k in counted) <= bounds[-1]


@pytest.mark.parametrize("name", DUMPS)
def test_a_dump_has_the_flops_of_pytorch(name, dump, flops):
    expected, shapes = DUMPS[name]
    assert flops(dump(name, input_shapes=shapes)) == expected


@pytest.mark.parametrize("name", ["net.onnx", "net.tosa", "net.tosa_old", "net.stablehlo"])
def test_every_front_end_gives_the_same_convolutions(name, dump):
    found = [(k.work.kind, k.work.shape) for k in dump(name).kernels if k.work.window]
    assert found[:2] == [
        ("conv", "256x16x27 window 3x3 stride 2x2"),
        ("depthwise_conv", "16x256x1x9 window 3x3"),
    ]


def test_without_input_shapes_a_dynamic_op_keeps_its_kind(dump):
    uncosted = [k for k in dump("segmenter.torch").kernels if k.uncosted]
    assert {k.uncosted for k in uncosted} == {DYNAMIC}
    assert Counter(k.work.kind for k in uncosted if k.work.group == "gemm") == {
        "conv": 3,
        "depthwise_conv": 1,
    }


def _sources(buffer, seen):
    if buffer not in seen:
        seen.add(buffer)
        for earlier in buffer.producer.inputs if buffer.producer else ():
            _sources(earlier, seen)
    return seen


def test_at_stream_the_output_depends_on_every_input_and_weight(dump):
    graph = dump("llama.stream")
    (output,) = graph.outputs
    reached = _sources(output, set())
    named = {
        weight.name for weight in dump("llama.torch").weights if weight.name.endswith("weight")
    }
    assert len(named) == 21
    assert named <= {buffer.name for buffer in reached if buffer.role == "weight"}
    assert {buffer.name for buffer in reached if buffer.role == "input"} == {"0", "1", "2"}
    assert all(reached.intersection(kernel.outputs) for kernel in graph.kernels)


@pytest.mark.parametrize("name", ["llama.flow", "llama.stream"])
def test_dispatches_at_load_time_are_counted_apart(name, dump):
    graph = dump(name)  # the dump has 57 dispatch ops, 15 of them in initializers
    assert (graph.dispatches, graph.load_time_dispatches) == ({"main": 42}, 15)


@pytest.mark.parametrize("name", DUMPS)
def test_the_generic_form_gives_the_same_kernels(name):
    tools = pytest.importorskip("iree.compiler.tools.binaries")
    path, shapes = DATA / f"{name}.mlir.xz", DUMPS[name][1]
    command = [tools.find_tool("iree-opt"), "--mlir-print-op-generic"]
    printed = subprocess.run(command, input=lzma.decompress(path.read_bytes()), capture_output=True)
    if printed.returncode:
        pytest.skip("this release of IREE does not read the dump")

    def kernels(module):
        graph = build_graph(module, input_shapes=shapes)
        return [
            (k.work.kind, k.work.shape, k.work.flops, k.work.bytes, k.trips) for k in graph.kernels
        ]

    assert kernels(parse_module(printed.stdout.decode())) == kernels(read_module(path))


def test_a_front_end_is_imported_only_for_a_dump_that_uses_it():
    code = f"""
import sys, pathlib
import pytest_npucov.importer.dialects.declared.dialect, pytest_npucov.importer.vocabulary
assert "lark" not in sys.modules
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import read_module
build_graph(read_module(pathlib.Path({str(DATA / "net.tosa.mlir.xz")!r})))
print(*(name for name in sys.modules if ".dialects." in name and "declared" not in name))
"""
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {name.split(".")[3] for name in printed.stdout.split()} == {"tosa"}
