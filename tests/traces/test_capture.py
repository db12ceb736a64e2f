import gzip
import json
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.traces.capture import profile_onnx, profile_torch
from pytest_npucov.traces.reading import read_trace


@pytest.fixture
def onnx_model():
    weights = {"w": (32, 16), "b": (16,), "v": (16, 8)}
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["x", "w", "b"], ["h"]),
            helper.make_node("Relu", ["h"], ["r"]),
            helper.make_node("MatMul", ["r", "v"], ["s"]),
            helper.make_node("Softmax", ["s"], ["y"]),
        ],
        "mlp",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [64, 32])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [64, 8])],
        [
            numpy_helper.from_array(np.ones(shape, np.float32), name)
            for name, shape in weights.items()
        ],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def test_onnx_runtime_is_profiled_live_with_its_fusions(onnx_model, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    inputs = {"x": np.ones((64, 32), np.float32)}
    profile = profile_onnx(onnx_model, inputs, iterations=3, threads=1, save_to="mlp.json.gz")
    assert {n: (op.group, op.fused, op.count) for n, op in profile.ops.items()} == {
        "FusedGemm": ("gemm", True, 1),
        "MatMul": ("gemm", False, 1),
        "Softmax": ("softmax", False, 1),
    }
    assert (profile.iterations, profile.cpu_fallback_share) == (3, 1)
    assert set(profile.by_gemm_shape()) == {"64x16x32", "64x8x16"}
    assert [path.name for path in tmp_path.iterdir()] == ["mlp.json.gz"]
    assert read_trace("mlp.json.gz") == profile
    events = json.loads(gzip.decompress((tmp_path / "mlp.json.gz").read_bytes()))
    durations = [
        e["dur"]
        for e in events
        if e["args"].get("op_name") == "MatMul" and e["name"].endswith("_kernel_time")
    ]
    assert (profile.ops["MatMul"].self_us, profile.ops["MatMul"].median_us) == (
        sum(durations),
        sorted(durations[1:])[1],
    )


def test_a_module_is_profiled_live_and_left_as_it_was():
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(32, 16), torch.nn.BatchNorm1d(16), torch.nn.GELU())
    module[2].eval()
    threads = torch.get_num_threads()
    profile = profile_torch(
        module, torch.randn(8, 32), iterations=3, threads=1, attribution="top-level"
    )
    assert [(e.name, e.group, e.shape) for e in profile.events] == [
        ("aten::linear", "gemm", "8x16x32"),
        ("aten::batch_norm", "normalisation", ""),
        ("aten::gelu", "activation", ""),
    ]
    assert (profile.iterations, profile.source, torch.get_num_threads()) == (
        3,
        "Sequential",
        threads,
    )
    assert [part.training for part in module] == [True, True, False]
    assert module[1].num_batches_tracked == 0


@pytest.mark.parametrize("with_stack", [False, True])
def test_the_installed_pytorch_agrees_on_self_times(tmp_path, with_stack):
    torch = pytest.importorskip("torch")
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], with_stack=with_stack
    ) as profiler:
        layer(torch.randn(1, 4, 16)).sum().backward()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    ops = read_trace(tmp_path / "trace.json").ops
    truth = [op for op in profiler.key_averages() if op.key.startswith("aten::")]
    assert {op.key: ops[op.key].count for op in truth} == {op.key: op.count for op in truth}
    assert [ops[op.key].self_us for op in truth] == pytest.approx(
        [op.self_cpu_time_total for op in truth], abs=0.1
    )


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(NpucovError, match="pip install torch"):
        profile_torch(object())


def test_no_iterations_is_refused(onnx_model):
    pytest.importorskip("onnxruntime")
    with pytest.raises(NpucovError, match="cannot run 0 iterations"):
        profile_onnx(onnx_model, {}, iterations=0)


def test_convolutions_whose_filters_the_runtime_packs_still_have_their_flops(tmp_path):
    pytest.importorskip("onnxruntime")
    model = parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        net (uint8[1,4,7,7] x) => (float[1,2,6,6] y) <float s = {1}, uint8 z = {0}> {
            q = QLinearConv <strides = [2, 2]> (x, s, z, w, s, z, s, z)
            f = Cast <to = 1> (q)
            y = ConvTranspose <strides = [2, 2]> (f, t)
        }"""
    )
    filters = {"w": np.ones((6, 4, 3, 3), np.uint8), "t": np.ones((6, 2, 2, 2), np.float32)}
    model.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in filters.items())
    inputs, saved = {"x": np.ones((1, 4, 7, 7), np.uint8)}, tmp_path / "trace.json"
    profile = profile_onnx(model, inputs, iterations=3, threads=1, save_to=saved)
    expected = 2 * 9 * 6 * 36 + 2 * 9 * 6 * 8
    assert profile.by_group()["gemm"].total_ops == expected
    assert read_trace(saved).by_group()["gemm"].total_ops == expected
