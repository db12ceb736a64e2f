"""Tests for a decoder, to copy and adapt."""

import pytest

pytestmark = pytest.mark.npucov("tiny_decoder")


def test_attention_is_four_projections_two_rotations_and_one_kernel(layer_decomposition):
    for attention in layer_decomposition.of_family("attention"):
        kernels = attention.kernels
        assert (kernels["matmul"], kernels["rope"], kernels["attention"]) == (4, 2, 1)


def test_weights_are_transposed_at_load_time(layer_decomposition):
    linears = layer_decomposition.of_class("Linear")
    assert linears.kernels == {"matmul": len(linears)}
    assert linears.load_time_kernels == {"transpose": len(linears)}


def test_lowering_neither_adds_nor_drops_gemm_work(layer_decomposition):
    assert layer_decomposition.lowering["gemm_changes"] == []


def test_every_cost_is_known(npu_coverage):
    assert npu_coverage.uncosted == []
