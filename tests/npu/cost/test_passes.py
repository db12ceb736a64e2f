"""What a compiler does with windows that the hardware cannot take, with cycles worked out by hand."""

import pytest

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.traits import Traits
from pytest_npucov.graph.work import Gemm, Window
from pytest_npucov.npu.simulate import simulate

# An array of 8 x 8 on patches of 2 x 2, with memory so fast that only its latency shows.
FIGURES = {
    "dma.overlap": "true",
    "memory.dram_bytes_per_cycle": "1e6",
    "memory.on_chip_bytes_per_cycle": "1e6",
    "matrix.dataflow": '"block"',
    "matrix.positions": "{ height = 2, width = 2 }",
    "passes.max_window": 64,
}
OVERHEAD = 10 + 2
"""The launch, and the wait for the first block and the last."""


@pytest.fixture
def run(net, toy_with):
    def simulation(figures=()):
        text = "".join(f"{key} = {value}\n" for key, value in (FIGURES | dict(figures)).items())
        return simulate(net.graph, toy_with(text + '[[kernel]]\nkind = ["conv", "concat"]'))

    return simulation


def add_conv(net, image, edge, taps=3, stride=1, filters=8, **traits):
    k = image.tensor.shape[3] * taps * taps
    work = {
        "gemms": (Gemm(1, edge * edge, filters, k),),
        "window": Window((taps, taps), (stride, stride)),
        "traits": Traits("nhwc_fhwc", **traits),
    }
    weights = net.input(filters, k, dtype="i8", role="weight")
    return net.add("conv", [image, weights], Tensor((1, edge, edge, filters), "i8"), work)


def image(net, edge, channels=8):
    return net.input(1, edge, edge, channels, dtype="i8")


def about(cycles):
    return pytest.approx(cycles, abs=1)


RATE = {"matrix.rate.i8": 1}


@pytest.mark.parametrize(("dilation", "taps"), [(2, 3), (3, 7), (6, 7), (8, 9)])
def test_a_dilation_that_the_hardware_lacks_is_filled_with_zeros(net, run, dilation, taps):
    add_conv(net, image(net, 8), 8, dilations=(dilation, dilation))
    assert run(RATE).cycles == about(OVERHEAD + 16 * 9)
    limited = run(RATE | {"passes.max_dilation": 2})
    assert limited.cycles == about(OVERHEAD + 16 * taps * taps)
    assert limited.kernels[0].peak_cycles == 16 * 9


def test_a_systolic_array_also_pays_for_those_zeros(net, run):
    add_conv(net, image(net, 8), 8, dilations=(3, 3))
    figures = RATE | {"matrix.dataflow": '"ws"', "passes.max_dilation": 2}
    assert run(figures).cycles == about(OVERHEAD + 7 * 7 * (2 * 8 + 8 + 64 - 2))


def test_a_stride_that_the_hardware_lacks_takes_a_pass_for_each_pixel(net, run):
    add_conv(net, image(net, 16), 4, taps=4, stride=4)
    assert run(RATE | {"passes.max_stride": 4}).cycles == about(OVERHEAD + 4 * 16)
    unrolled = run(RATE | {"passes.max_stride": 3})
    assert unrolled.cycles == about(16 * (OVERHEAD + 16))
    pixels, weights, results = 16 * 16 * 8, 16 * 8 * 8, 16 * 8
    assert unrolled.kernels[0].dram_bytes == pixels + 16 * weights + results


def test_a_transposed_convolution_runs_over_its_result(net, run):
    add_conv(net, image(net, 4), 8, stride=2, variant="transposed")
    assert run(RATE).cycles == about(OVERHEAD + 16 * 9)


def test_a_window_is_cut_into_pieces_that_each_round_up(net, run):
    add_conv(net, image(net, 8), 8)
    figures = RATE | {"matrix.step_cycles": 4}
    assert run(figures).cycles == about(OVERHEAD + 16 * 12)
    assert run(figures | {"passes.max_window": 2}).cycles == about(OVERHEAD + 16 * 4 * 4)


def test_a_narrow_image_wastes_bursts(net, run):
    add_conv(net, image(net, 8, channels=3), 8, taps=1)
    pixels, rest = 64 * 3, 8 * 3 + 64 * 8
    assert run().kernels[0].dram_bytes == pixels + rest
    assert run({"memory.dram_burst_bytes": 64}).kernels[0].dram_bytes == pixels * 8 + rest


def test_blocks_fetch_the_pixels_at_their_edges_again(net, run):
    add_conv(net, image(net, 8), 8)
    rest = 8 * 72 + 64 * 8
    assert run({"matrix.accumulators": 4 * 4 * 8}).kernels[0].dram_bytes == 4 * 6 * 6 * 8 + rest


def test_an_image_between_two_passes_is_stored_in_whole_bricks(net, run):
    add_conv(net, add_conv(net, image(net, 8), 8, taps=1, filters=10), 8, taps=1)
    plain, bricked = run(), run({"passes.brick_channels": 16})
    for before, after in zip(plain.kernels, bricked.kernels, strict=True):
        assert after.dram_bytes - before.dram_bytes == 64 * (16 - 10)


def test_a_concat_copies_only_the_part_that_another_kernel_reads(net, run):
    shared = add_conv(net, image(net, 4), 4)
    net.add("concat", [shared, add_conv(net, shared, 4)], Tensor((1, 4, 4, 16), "i8"))
    assert run().kernels[2].dram_bytes == 4 * 128
    assert run({"memory.views": '["concat"]'}).kernels[2].dram_bytes == 2 * 128
