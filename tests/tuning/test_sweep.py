import pytest

from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.graph.work import Gemm, Window
from pytest_npucov.npu.cost.tiling import Schedule
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.support.errors import NpucovError
from pytest_npucov.tuning.operation import Operation, operations_of
from pytest_npucov.tuning.sweep import (
    DispatchCollection,
    TunedDispatch,
    dispatch_throughput,
    rank,
    sweep,
)

MATMUL = Operation.matmul(20, 8, 12, "bf16")


def test_a_dispatch_is_named_after_its_operation_and_schedule():
    plain = TunedDispatch(MATMUL, Schedule(16, 8, 4, stages=2, split_k=3))
    fused = TunedDispatch(
        Operation.matmul(4, 5, 6, "i8", batch=2, epilogue=["relu"]), Schedule(4, 5, 6)
    )
    assert (plain.name, plain.is_fused) == ("matmul_20x8x12_bf16_tile16x8x4_stages2_split3", False)
    assert (fused.name, fused.is_fused) == (
        "batch_matmul_2x4x5x6_i8_relu_tile4x5x6_stages1_split1",
        True,
    )


def test_a_collection_refuses_another_operation():
    collection = DispatchCollection(MATMUL, [TunedDispatch(MATMUL, Schedule(8, 8, 8))] * 2)
    with pytest.raises(NpucovError, match="does not belong"):
        collection.add(TunedDispatch(Operation.matmul(20, 8, 12, "f32"), Schedule(8, 8, 8)))
    assert len(collection) == 1


def test_k_cannot_be_split_into_more_parts_than_it_has_tiles():
    with pytest.raises(NpucovError, match="only 2 tiles"):
        TunedDispatch(MATMUL, Schedule(8, 8, 8, split_k=3))


def test_each_tile_fills_and_drains_the_array(toy):
    (ranked,) = rank(sweep(MATMUL, toy, [(16, 8, 8)]), toy)
    assert ranked.compute_cycles == 2 * ((22 + 16) + (22 + 4))
    assert ranked.on_chip_bytes == 2 * (16 * 8 + 8 * 8) + 4 * 16 * 8


def test_a_tile_that_does_not_fit_is_costed_but_ranked_last(toy_with):
    target = toy_with("memory.on_chip_bytes = 600")
    small, large = rank(sweep(MATMUL, target, [(20, 8, 12), (8, 8, 8)]), target)
    assert (small.fits, large.fits) == (True, False)
    assert large.throughput.cycles < small.throughput.cycles
    assert all(ranked.fits for ranked in rank(sweep(MATMUL, target), target))
    with pytest.raises(NpucovError, match="does not fit"):
        dispatch_throughput(large.dispatch, target)


def test_split_k_wins_when_there_is_one_tile_for_many_arrays(toy_with):
    target = toy_with(
        "matrix.count = 4\nmemory.dram_bytes_per_cycle = 64\nmemory.on_chip_bytes_per_cycle = 64"
    )
    assert (
        rank(sweep(Operation.matmul(8, 8, 2048, "bf16"), target), target)[
            0
        ].dispatch.schedule.split_k
        == 4
    )


def test_the_best_dispatch_is_what_the_simulator_uses(net, built_in):
    target = built_in("default")
    net.matmul(net.input(1000, 3000), 700, result="f32")
    best, *_ = rank(sweep(Operation.matmul(1000, 700, 3000, "bf16"), target), target)
    assert dispatch_throughput(best.dispatch, target).cycles == simulate(net.graph, target).cycles


@pytest.mark.parametrize("result", [(2, 6, 4, 5), (2, 4, 5, 6)], ids=["NCHW", "NHWC"])
def test_a_models_operations_are_counted_and_the_rest_named(net, result):
    x = net.input(8, 8)
    net.matmul(net.matmul(x, 8, trips=2), 8)
    net.matmul(x, 99, load_time=True)
    net.attention(*[net.input(1, 8, 8)] * 3)
    work = {"gemms": (Gemm(1, 40, 6, 27),), "window": Window((3, 3), (2, 2))}
    net.add("conv", [x, x], Tensor(result, "bf16"), work)
    found, left_out = operations_of(net.graph.kernels)
    assert [(operation.name, count) for operation, count in found.items()] == [
        ("conv_2x9x11x3_filter3x3x6_stride2x2_bf16", 1),
        ("matmul_8x8x8_bf16", 3),
    ]
    assert left_out == {"attention": 1}
