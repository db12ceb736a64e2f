import json

import pytest


@pytest.fixture
def show(npucov, repository):
    dumps = repository / "tests/data/pad_unfused/after"
    return lambda *options: npucov("show", dumps, "--no-config", *options)


def test_a_layer_has_its_kernels_dispatches_time_bound_and_ir(show):
    status, out, _ = show("--layer", "stem.conv")
    assert status == 0
    assert "main$async_dispatch_1_conv_16x32x32x3x3x3_f32" in out
    assert "shared with stem, stem.norm" in " ".join(out.split())
    assert "linalg.generic" in out
    assert max(map(len, out.splitlines())) <= 100
    (layer,) = json.loads(show("--layer", "stem.conv", "--format", "json")[1])["layers"]
    assert max(kernel["flops"] for kernel in layer["kernels"]) == 2 * 16 * 32 * 32 * 27
    assert set(layer["simulated_ms_by_bound"]) <= {"compute", "memory", "host", "transfer"}


def test_the_time_of_the_root_is_that_of_the_model(show, npucov, repository):
    (root,) = json.loads(show("--layer", "(root)", "--format", "json")[1])["layers"]
    dumps = repository / "tests/data/pad_unfused/after"
    manifest = json.loads(npucov("analyze", dumps, "--no-config", "--format", "json")[1])
    assert root["simulated_ms"] == pytest.approx(manifest["profile"]["latency_ms"])


def test_layers_that_are_alike_are_shown_once(npucov, mlp, tmp_path):
    (tmp_path / "m.mlir").write_text(mlp(3, other={2: "f32"}))
    out = npucov("show", tmp_path / "m.mlir", "--no-config", "--layer", "layers.*")[1]
    assert "layers.0 of m, at input (alike: layers.{0,1})" in out
    assert out.count("linalg.matmul") == 2


def test_an_unknown_layer_or_level_is_bad_input(show):
    assert "Did you mean 'stem.conv'" in show("--layer", "stem.cnov")[2]
    assert show("--layer", "stem", "--level", "flow")[0] == 2
