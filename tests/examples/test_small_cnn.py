"""Tests for a convolutional network, to copy and adapt."""

import pytest

pytestmark = pytest.mark.npucov("small_cnn")


@pytest.mark.parametrize("level", ["torch", "input", "global-opt"])
def test_each_convolution_has_its_norm_and_relu(layer_decomposition, level):
    blocks = layer_decomposition.of_family("convolution").at(level)
    assert blocks.paths == layer_decomposition.of_class("ConvNormRelu").paths
    for block in blocks:
        assert (block.kernels["batch_norm"], block.kernels["relu"]) == (1, 1)


def test_pointwise_convolutions_become_matmuls(layer_decomposition):
    pointwise = layer_decomposition["blocks.*.pointwise.conv"]
    assert pointwise.at("torch").kernels == {"conv": 2}
    assert pointwise.at("global-opt").kernels == {"matmul": 2}
    assert pointwise.at("global-opt").gemm_flops == pointwise.at("torch").gemm_flops


def test_the_only_convolutions_on_the_host_are_depthwise(npu_coverage):
    on_host = {fallback.kind for fallback in npu_coverage.fallbacks if "conv" in fallback.kind}
    assert on_host <= {"depthwise_conv"}
