from dataclasses import replace

import pytest

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.npu.cost.host import HostLoad, host_load, host_toml, host_us
from pytest_npucov.npu.target.hardware import Host

HOST = Host(2.0, 10.0, {"f32": 50.0, "other": 5.0}, {"softmax": 0.5, "other": 2.0}, 5.0)


@pytest.mark.parametrize(
    ("load", "microseconds"),
    [
        (HostLoad("f32", "gemm", gemm_flops=1_000_000, bytes=30_000), 2 + 20 + 3),
        (HostLoad("bf16", "gemm", gemm_flops=1_000_000), 2 + 200),
        (HostLoad("f32", "softmax", elements=4000), 2 + 8),
        (HostLoad("f32", "pooling", elements=4000), 2 + 2),
    ],
)
def test_the_time_is_a_sum_of_terms(load, microseconds):
    assert host_us(load, HOST) == pytest.approx(microseconds)


def test_attention_pays_for_its_softmax(net):
    net.attention(net.input(2, 4, 8), net.input(2, 6, 8), net.input(2, 6, 8))
    assert host_load(net.last.work) == HostLoad("bf16", "softmax", 2 * 2 * (2 * 4 * 6 * 8), 48, 640)


def test_a_lookup_does_not_walk_its_table(net):
    net.add("embedding", [net.input(1000, 8), net.input(3, dtype="i32")], Tensor((3, 8), "bf16"))
    assert host_load(net.last.work).elements == 24


def test_a_written_host_section_reads_back(toy, toy_with):
    host = replace(toy.host, overhead_us=1.5e-5, gemm_gflops={"complex<f32>": 3.0, "other": 2.0})
    read = toy_with(host_toml(host)).host
    assert (read.overhead_us, read.gemm_gflops["complex<f32>"]) == (1.5e-5, 3.0)
