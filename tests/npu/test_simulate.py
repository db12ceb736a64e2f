"""Cycles worked out by hand on the toy target, where an 8x8 bf16 tensor is 128 bytes."""

from pytest_npucov.graph.kernel import Kernel
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Work
from pytest_npucov.npu.simulate import simulate

MATMUL = 10 + (2 * 8 + 8 + 8 - 2) + 384 // 4 + 3 + 384 // 16  # launch, array, DRAM, setups, on chip
UNARY = 10 + 8 + 256 // 4 + 2 + 256 // 16
ON_HOST = 100 + 64 + 256
CROSSING = 50 + 128 // 2


def test_a_matmul_and_its_trips(net, toy):
    net.matmul(net.input(8, 8), 8, trips=5)
    (timed,) = simulate(net.graph, toy).kernels
    assert (timed.cycles, timed.bound, timed.dram_bytes) == (5 * MATMUL, "memory", 5 * 384)
    assert timed.utilisation == 8 / MATMUL


def test_with_fast_memory_a_matmul_is_bound_by_compute(net, toy_with):
    net.matmul(net.input(64, 64), 64)
    target = toy_with("[memory]\ndram_bytes_per_cycle = 1000\non_chip_bytes_per_cycle = 1000")
    assert simulate(net.graph, target).kernels[0].bound == "compute"


def test_overlap_hides_the_shorter_of_transfer_and_compute(net, toy_with):
    net.map("elementwise", "neg", net.input(8, 8))
    assert simulate(net.graph, toy_with("dma.overlap = true")).cycles == 10 + 256 // 4 + 2


def test_a_small_scratchpad_makes_operands_be_read_again(net, toy_with):
    net.matmul(net.input(16, 8), 16)
    # Only 8x8 tiles fit: one operand stays while the other is read for each of its two halves.
    (timed,) = simulate(net.graph, toy_with("memory.on_chip_bytes = 512")).kernels
    assert timed.dram_bytes == 256 + 2 * 256 + 512


def test_attention_never_stores_its_scores(net, toy):
    net.attention(*(net.input(2, 64, 8) for _ in range(3)))
    assert simulate(net.graph, toy).kernels[0].dram_bytes == 4 * 2048


def test_a_row_longer_than_the_scratchpad_is_read_again(net, toy_with):
    net.map("softmax", "reduce_max sub exp sum div", net.input(1, 1000))
    assert (
        simulate(net.graph, toy_with("memory.on_chip_bytes = 2000")).kernels[0].dram_bytes == 4000
    )
    assert (
        simulate(net.graph, toy_with("memory.on_chip_bytes = 1999")).kernels[0].dram_bytes == 8000
    )


def test_an_elementwise_chain_costs_only_its_arithmetic(net, toy, toy_with):
    net.map("elementwise", "abs", net.map("elementwise", "neg", net.matmul(net.input(8, 8), 8)))
    fused = simulate(net.graph, toy)
    assert [timed.fused for timed in fused.kernels] == [False, True, True]
    assert fused.cycles == MATMUL + 8 + 8
    assert simulate(net.graph, toy_with("vector.fuse = false")).cycles == MATMUL + 2 * UNARY


def test_a_result_with_another_reader_is_not_fused_away(net, toy):
    x = net.matmul(net.input(8, 8), 8)
    net.map("elementwise", "neg", x)
    net.graph.outputs.append(x)
    assert simulate(net.graph, toy).cycles == MATMUL + UNARY
    net.map("elementwise", "abs", x)
    assert simulate(net.graph, toy).cycles == MATMUL + 2 * UNARY


def test_a_fallback_in_the_middle_pays_for_two_transfers(net, toy):
    net.matmul(net.map("sort", "cmp", net.matmul(net.input(8, 8), 8)), 8)
    simulation = simulate(net.graph, toy)
    assert [timed.cycles for timed in simulation.kernels] == [
        MATMUL,
        ON_HOST + 2 * CROSSING,
        MATMUL,
    ]
    assert [timed.partition for timed in simulation.kernels] == [0, None, 1]
    assert (simulation.partitions, simulation.transfer_bytes) == (2, 256)


def test_a_slow_link_is_what_bounds_a_fallback(net, toy_with):
    net.map("sort", "cmp", net.matmul(net.input(8, 8), 8))
    assert simulate(net.graph, toy_with("link.latency_us = 1000")).kernels[1].bound == "transfer"


def test_a_buffer_crosses_once_for_all_its_readers_and_trips(net, toy):
    x = net.matmul(net.input(8, 8), 8)
    net.map("sort", "cmp", x, trips=7)
    net.map("sort", "cmp", x)
    assert simulate(net.graph, toy).transfer_bytes == 128


def test_load_time_results_are_resident(net, toy):
    net.matmul(net.map("sort", "cmp", net.input(8, 8, role="weight"), load_time=True), 8)
    simulation = simulate(net.graph, toy)
    assert (simulation.cycles, simulation.transfer_bytes) == (MATMUL, 0)


def test_the_order_of_independent_kernels_changes_nothing(net, toy):
    for _ in range(2):
        net.map("sort", "cmp", net.matmul(net.input(8, 8), 8))
    first = simulate(net.graph, toy)
    net.graph.kernels.sort(key=lambda kernel: kernel.work.kind)
    second = simulate(net.graph, toy)
    assert (first.cycles, first.partitions) == (second.cycles, second.partitions)
    assert first.partitions == 1


def test_uncosted_kernels_are_named_and_left_out(net, toy):
    x = net.map("sort", "cmp", net.input(8, 8), uncosted="no rule")
    net.matmul(x, 8)
    simulation = simulate(net.graph, toy)
    assert simulation.uncosted == (x.producer,)
    assert simulation.cycles == MATMUL + CROSSING


def test_peak_memory_is_the_weights_and_the_live_activations(net, toy, toy_with):
    net.matmul(net.matmul(net.matmul(net.input(8, 8), 32), 16), 8)
    weights = 2 * (8 * 32 + 32 * 16 + 16 * 8)
    simulation = simulate(net.graph, toy)
    assert (simulation.peak_memory_bytes, simulation.fits_in_memory) == (weights + 512 + 256, True)
    assert not simulate(net.graph, toy_with("memory.dram_bytes = 2000")).fits_in_memory


def test_a_composite_runs_as_its_parts_unless_the_target_has_it(net, toy, toy_with):
    net.map("reduction", "sum", net.map("reduction", "sum", net.input(8, 8)))
    net.compose("rms_norm", 2)
    assert [timed.cycles for timed in simulate(net.graph, toy).kernels] == [2 * UNARY]
    assert simulate(net.graph, toy_with('[[kernel]]\nkind = "rms_norm"')).cycles == UNARY + 8


def test_a_composite_takes_its_matrix_rate_from_its_gemm(net, toy_with):
    net.matmul(net.add("quantize", [net.input(8, 8)], Tensor((8, 8), "i8")), 8, result="bf16")
    net.compose("dynamic_int8_matmul", 2)
    target = toy_with('matrix.rate.i8 = 2\n[[kernel]]\nkind = "dynamic_int8_matmul"')
    assert simulate(net.graph, target).cycles == 10 + 15 + 320 // 4 + 3 + 320 // 16


def test_explicit_dma_is_not_paid_for_twice(net, toy):
    net.graph.kernels.append(
        Kernel(Work("dma", (), (Tensor((256,), "i8"),), "i8"), "dma", 1, (), (), lowered=True)
    )
    net.matmul(net.input(8, 8), 8, lowered=True)
    assert [timed.dram_bytes for timed in simulate(net.graph, toy).kernels] == [256, 128]


def test_sizes_beyond_int64_stay_exact(net, toy_with):
    size = 2**40
    net.matmul(net.input(size, size), size)
    (timed,) = simulate(net.graph, toy_with("dma.overlap = true")).kernels
    assert timed.peak_cycles == size**3 // 64
    assert timed.cycles > timed.peak_cycles


def test_an_empty_matmul_costs_its_launch_and_no_arithmetic(net, toy):
    net.matmul(net.input(0, 0), 0)
    assert simulate(net.graph, toy).cycles == 10
