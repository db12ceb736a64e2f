"""External kernels. data/external.mlir has four, each a product of the sizes below."""

import shutil

import pytest

from pytest_npucov import load_model

SIZES = [(8, 32, 64), (8, 16, 32), (8, 48, 16), (8, 24, 48)]
TARGET = """
extends = "default"

[[dialect]]
op = "flow.dispatch"
symbol = "library"
kind = "matmul"

[[dialect]]
op = ["hal.dispatch.extern", "flow.call", "util.call"]
symbol = "acme_*"
kind = "matmul"
"""


@pytest.fixture
def described(tmp_path):
    (tmp_path / "acme.toml").write_text(TARGET)
    return lambda path: load_model(path, str(tmp_path / "acme.toml"))


@pytest.mark.parametrize("level", ["input", "global-opt", "flow", "stream"])
def test_one_description_holds_at_every_level(compiled, described, level):
    graph = described(compiled("external")).graph(level)
    products = [kernel for kernel in graph.kernels if kernel.work.gemms]
    assert [kernel.work.gemms[0][1:] for kernel in products] == SIZES
    assert [kernel.layer for kernel in products] == ["fc0", "fc1", "fc2", "fc3"]
    assert not any(kernel.uncosted for kernel in graph.kernels)
    if level in ("flow", "stream"):
        assert graph.dispatches == {"main": 5}
        result_widths = (2, 2, 2, 4)
        assert [kernel.dispatch.bytes for kernel in products] == [
            2 * (m * k + k * n) + width * m * n
            for (m, n, k), width in zip(SIZES, result_widths, strict=True)
        ]


def test_without_an_earlier_dump_each_is_an_uncosted_dispatch(compiled, described, tmp_path):
    (tmp_path / "alone").mkdir()
    shutil.copy(compiled("external") / "m.7.stream.mlir", tmp_path / "alone")
    graph = described(tmp_path / "alone").graph()
    first, second, third, _ = [kernel for kernel in graph.kernels if kernel.uncosted]
    assert "keep that dump beside this one" in first.uncosted
    assert graph.dispatches == {"main": 5}
    assert [buffer.name or buffer.producer for buffer in third.inputs] == [second, "fc2.weight"]
    assert first.dispatch.bytes is None


@pytest.mark.parametrize("level", ["input", "global-opt", "flow", "stream"])
def test_without_a_description_none_is_free(compiled, level):
    graph = load_model(compiled("external")).graph(level)
    assert len([kernel for kernel in graph.kernels if kernel.uncosted]) == 4
