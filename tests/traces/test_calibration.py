import json

import pytest

from pytest_npucov.npu.target.loading import load_target
from pytest_npucov.traces.calibration import fit_host, predict
from pytest_npucov.traces.reading import read_host_work


def test_the_fit_finds_the_figures_that_made_the_times(chrome, span):
    """2 us a call, 50 GFLOP/s, 10 GB/s and half an element a nanosecond."""
    events = []

    def call(name, dims, nanoseconds):
        shapes = {"Input Dims": dims, "Input type": ["float"] * len(dims)}
        events.append(span(name, 100_000 * len(events), round(2 + nanoseconds / 1e3, 3), **shapes))

    for m, n, k in [(1, 512, 512), (256, 256, 256), (8, 8, 8), (64, 1024, 32)]:
        call("aten::mm", [[m, k], [k, n]], 2 * m * n * k / 50 + 4 * (m * k + k * n + m * n) / 10)
    for size in (16, 100_000):
        call("aten::gelu", [[size]], size / 0.5 + 8 * size / 10)
    host = fit_host([read_host_work(chrome(*events), None, None)], watts=3)
    assert (host.overhead_us, host.gb_per_s) == pytest.approx((2, 10), rel=0.01)
    assert host.gemm_gflops == pytest.approx({"f32": 50}, rel=0.01)
    assert host.elements_per_ns == pytest.approx({"activation": 0.5}, rel=0.01)


def test_a_real_convolution_is_fitted_with_the_time_of_the_ops_in_it(data, tmp_path):
    truth = json.loads((data / "convnet.truth.json").read_text())["top_level_us"]
    profile = read_host_work(data / "convnet.json.gz", 0, None)
    for op in ("aten::conv2d", "aten::conv_transpose2d"):
        assert profile.ops[op].self_us > 0.8 * truth[op]
    prediction = predict(profile, load_target("default", tmp_path).host)
    assert len(prediction.comparison.gemm_shapes) == 4
    assert 0.8 < prediction.covered_share < 1
