"""Each optional mechanism of a target, with cycles worked out by hand."""

import pytest

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm, Window
from pytest_npucov.npu.simulate import simulate

# Memory is so fast that only what a test is about takes time, besides the launch of 10 cycles.
QUICK = {
    "dma.overlap": "true",
    "dma.prefetch": "true",
    "memory.dram_bytes_per_cycle": "1e6",
    "memory.on_chip_bytes_per_cycle": "1e6",
}
BLOCK = {"matrix.dataflow": '"block"', "matrix.positions": "{ height = 2, width = 2 }"}
KINDS = '[[kernel]]\nkind = ["conv", "depthwise_conv", "relu", "dequantize", "slice", "concat"]'


@pytest.fixture
def run(net, toy_with):
    def simulation(*figures):
        merged = {key: value for some in (QUICK, *figures) for key, value in some.items()}
        text = "".join(f"{key} = {value}\n" for key, value in merged.items())
        return simulate(net.graph, toy_with(text + KINDS))

    return simulation


def add_conv(net, image, filters, taps=3, depthwise=False):
    _, height, width, channels = image.tensor.shape
    area = taps * taps
    m = height * width
    gemm = Gemm(channels, m, 1, area) if depthwise else Gemm(1, m, filters, channels * area)
    weights = net.input(gemm.batch * gemm.n, gemm.k, role="weight")
    work = {"gemms": (gemm,), "window": Window((taps, taps), (1, 1)), "traits": Traits("nhwc_fhwc")}
    kind = "depthwise_conv" if depthwise else "conv"
    return net.add(kind, [image, weights], Tensor((1, height, width, filters), "bf16"), work)


def test_a_block_array_rounds_up_to_its_blocks_and_has_no_fill_time(net, run):
    add_conv(net, net.input(1, 7, 7, 3), 10)
    patches, columns = 4 * 4, 2
    assert run(BLOCK).cycles == 10 + patches * columns * 9
    assert run(BLOCK, {"matrix.step_cycles": 4}).cycles == 10 + patches * columns * 12


def test_a_depthwise_path_lays_the_channels_along_the_columns(net, run):
    add_conv(net, net.input(1, 8, 8, 16), 16, depthwise=True)
    assert run(BLOCK).cycles == 10 + 16 * 16 * 9
    assert run(BLOCK, {"matrix.depthwise_rows": 1}).cycles == 10 + 16 * 2 * 9
    fill = 2 * 8 + 8 - 2
    assert run({"matrix.depthwise_rows": 8}).cycles == 10 + 2 * 2 * (fill + 64)


@pytest.mark.parametrize(("rows", "cycles"), [(1, 64 * 64 // 32), (2, 8 * 8 * (22 + 2))])
def test_a_matrix_times_one_vector_takes_its_own_path(net, run, rows, cycles):
    net.matmul(net.input(rows, 64), 64)
    assert run({"matrix.matvec_macs_per_cycle": 32}).cycles == 10 + cycles


def test_efficiency_and_cycles_for_each_element_go_by_kind(net, run):
    net.map("elementwise", "add", net.matmul(net.input(8, 8), 8))
    assert run(BLOCK).cycles == 10 + 2 + 8
    assert run(BLOCK, {"efficiency": "{ matmul = 0.1, elementwise = 0.5 }"}).cycles == 10 + 20 + 16
    assert run(BLOCK, {"vector.per_element.elementwise": 3}).cycles == 10 + 2 + 3 * 64


def test_a_product_of_two_activations_can_have_its_own_figure(net, run):
    net.matmul(net.input(8, 8), 8)
    figures = {'vector.per_element."matmul:dynamic"': 1}
    assert run(BLOCK, figures).cycles == 10 + 2
    net.last.inputs[1].role = "input"
    assert run(BLOCK, figures).cycles == 10 + 8 * 8 * 8


def test_the_output_stage_clamps_for_free_at_its_own_rate(net, run):
    net.map("relu", "max", net.matmul(net.input(64, 64), 64))
    array = 16 * 8 * 8
    stage = {"output_stage.steps": '["max"]', "vector.fuse": "false"}
    assert run(BLOCK).cycles == 10 + array + 64 * 64 // 8
    assert run(BLOCK, stage).cycles == 10 + array
    assert run(BLOCK, stage, {"output_stage.elements_per_cycle": 2}).cycles == 10 + 64 * 64 // 2


def test_weights_have_their_own_memory_compression_and_latency(net, run):
    net.matmul(net.input(8, 64), 64)
    flash = {"weights.memory": '"own"', "weights.bytes_per_cycle": 2, "weights.latency_cycles": 30}
    assert run(BLOCK, flash).cycles == 10 + 8192 // 2 + 30
    halved = run(BLOCK, flash, {"weights.compression": 0.5})
    assert (halved.cycles, halved.resident_bytes) == (10 + 4096 // 2 + 30, 4096)
    assert halved.kernels[0].bound == "memory"


def test_prefetch_hides_latency_behind_compute(net, run):
    net.matmul(net.input(64, 64), 64)
    flash = {
        "weights.memory": '"own"',
        "weights.bytes_per_cycle": 64,
        "weights.latency_cycles": 500,
    }
    assert run(BLOCK, flash).cycles == 10 + 1024
    assert run(BLOCK, flash, {"dma.prefetch": "false"}).cycles > 10 + 1024 + 500


def test_weights_are_dequantised_as_they_are_loaded(net, run):
    stored = net.input(64, 64, dtype="i4", role="weight")
    weights = net.add("dequantize", [stored], Tensor((64, 64), "bf16"))
    net.matmul(net.input(1, 64), 64)
    net.last.inputs = (net.last.inputs[0], weights)
    on_load = run({"weights.dequantise_on_load": "true"})
    assert (run().launches, on_load.launches, on_load.peak_activation_bytes) == (2, 1, 256)
    assert sum(timed.dram_bytes for timed in on_load.kernels) == 2048 + 256


@pytest.mark.parametrize(
    ("keep", "room", "is_kept"),
    [("none", 9000, False), ("whole", 8192, True), ("whole", 8191, False), ("stripes", 8191, True)],
)
def test_an_activation_stays_on_chip_if_it_fits(net, run, keep, room, is_kept):
    add_conv(net, add_conv(net, net.input(1, 16, 16, 16), 16, 1), 16, 1)
    simulation = run(BLOCK, {"memory.keep_activations": f'"{keep}"', "memory.on_chip_bytes": room})
    images = 2 if is_kept else 4
    assert sum(timed.dram_bytes for timed in simulation.kernels) == images * 8192 + 2 * 512


def test_activations_that_are_live_together_share_the_chip(net, run):
    sides = [net.map("reduction", "sum", net.input(8, 8)) for _ in range(2)]
    net.map("reduction", "sum", *sides)
    simulation = run({"memory.keep_activations": '"whole"', "memory.on_chip_bytes": 200})
    assert sum(timed.dram_bytes for timed in simulation.kernels) == (3 + 2) * 128


def test_a_concat_is_a_view_only_if_its_parts_can_be_written_in_place(net, run):
    parts = [net.matmul(net.input(8, 8), 8) for _ in range(2)]
    net.add("concat", parts, Tensor((16, 8), "bf16"))
    views = {"memory.views": '["concat"]'}
    assert run(views).kernels[2].cycles == 0 < run().kernels[2].cycles
    net.matmul(parts[0], 8)
    assert run(views).kernels[2].cycles > 0
