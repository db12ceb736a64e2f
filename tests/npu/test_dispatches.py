"""Placement and cost where the compiler has formed dispatches, on the toy target."""

import pytest

from pytest_npucov.graph.kernel import Transfer
from pytest_npucov.graph.tensor import Tensor
from pytest_npucov.npu.coverage import Coverage
from pytest_npucov.npu.placement import place
from pytest_npucov.npu.plan import plan
from pytest_npucov.npu.profile import Profile
from pytest_npucov.npu.simulate import simulate

MATMUL = 10 + (2 * 8 + 8 + 8 - 2) + 384 // 4 + 3 + 384 // 16  # launch, array, DRAM, setups, on chip
UNARY = 10 + 8 + 256 // 4 + 2 + 256 // 16
CROSSING = 50 + 128 // 2


def matmuls_on(net, *devices):
    x = net.input(8, 8)
    for device in devices:
        net.matmul(x, 8)
        x = net.dispatch(device=device)


def test_a_dispatch_is_placed_whole_and_the_reason_names_the_obstacle(net, toy):
    net.map("sort", "cmp", net.matmul(net.input(8, 8), 8))
    net.dispatch(2)
    matmul, sort = place(net.graph.kernels, toy)
    assert (matmul.on_npu, matmul.supported, sort.supported) == (False, True, False)
    assert matmul.reason == (
        "it shares a dispatch with sort bf16 8x8, and the target has no sort kernel"
    )
    assert [(step.kind, step.kernels) for step in plan(simulate(net.graph, toy))] == [("sort", 2)]


@pytest.mark.parametrize("kind", ["transpose", "cast"])
def test_what_only_addresses_keeps_no_dispatch_off_the_npu_unless_it_is_alone(net, toy, kind):
    net.matmul(net.map(kind, "move", net.input(8, 8)), 8)
    net.map(kind, "move", net.dispatch(2))
    net.dispatch()
    assert [entry.on_npu for entry in place(net.graph.kernels, toy)] == [True, True, False]


def test_the_named_devices_decide_whatever_the_target_takes(net, toy):
    matmuls_on(net, "npu0", "cpu")
    net.map("sort", "cmp", net.last.outputs[0])
    net.dispatch(device="npu1")
    placed = place(net.graph.kernels, toy, ["npu*"])
    assert [(entry.on_npu, entry.supported, entry.reason) for entry in placed] == [
        (True, True, ""),
        (
            False,
            True,
            "the compiler put it on the host device @cpu, although the target could take it",
        ),
        (True, False, "on @npu1, although the target has no sort kernel"),
    ]
    assert Coverage(placed).basis == "devices"
    assert Coverage(place(net.graph.kernels, toy)).basis == "rules"


@pytest.mark.parametrize(
    ("device", "percent", "basis"),
    [
        ("cpu", 0, "devices"),
        ("npu", 100, "devices"),
        ("__device_0", 100, "rules"),
        ("", 100, "rules"),
    ],
)
def test_one_device_decides_only_if_someone_named_it(net, toy, device, percent, basis):
    matmuls_on(net, device)
    coverage = Coverage(place(net.graph.kernels, toy, ["@npu"]))
    assert (coverage.percent, coverage.basis) == (percent, basis)


def test_coverage_can_be_held_to_what_was_lowered(net, toy):
    net.matmul(net.input(8, 8), 8)
    coverage = Coverage(place(net.graph.kernels, toy, lowered_only=True))
    assert (coverage.percent, coverage.supported_percent, coverage.basis) == (0, 100, "lowered")


def test_the_transfers_are_those_that_the_compiler_wrote(net, toy):
    matmuls_on(net, "npu", "cpu", "npu")
    first, second, _ = net.graph.kernels
    net.graph.transient_bytes = 0
    net.graph.transfers = [
        Transfer(1, "cpu", "npu", first.inputs[0], 128),
        Transfer(2, "npu", "cpu", first.outputs[0], 128),
        Transfer(3, "cpu", "npu", second.inputs[1], 128, load_time=True),
    ]
    simulation = simulate(net.graph, toy, placed=place(net.graph.kernels, toy, ["npu"]))
    assert [timed.transfer_cycles for timed in simulation.kernels] == [CROSSING, CROSSING, 0]
    assert (simulation.partitions, simulation.transfer_bytes) == (2, 256)


def test_each_dispatch_is_one_launch_and_nothing_more_is_fused(new_net, toy):
    fused, apart = new_net(), new_net()
    fused.map("elementwise", "neg", fused.matmul(fused.input(8, 8), 8))
    fused.dispatch(2)
    matmuls_on(apart, "")
    apart.map("elementwise", "neg", apart.last.outputs[0])
    apart.dispatch()
    one, two = simulate(fused.graph, toy), simulate(apart.graph, toy)
    assert (one.cycles, one.launches, one.fusion) == (MATMUL + 8, 1, "compiler")
    assert (two.cycles, two.launches) == (MATMUL + UNARY, 2)
    assert all(timed.cycles > 0 for timed in one.kernels)


def test_a_command_pays_no_launch(net, toy_with):
    net.map("copy", "move", net.input(8, 8))
    net.dispatch(is_command=True)
    simulation = simulate(net.graph, toy_with('[[kernel]]\nkind = "copy"'))
    assert (simulation.cycles, simulation.launches) == (256 // 4 + 2, 0)


def test_a_weight_that_is_expanded_inside_a_dispatch_is_never_stored(net, toy_with):
    packed = net.input(64, 64, dtype="i4", role="weight")
    weights = net.add("cast", [packed], Tensor((64, 64), "bf16"))
    net.matmul(net.input(1, 64), 64)
    net.last.inputs = (net.last.inputs[0], weights)
    net.dispatch(2)
    simulation = simulate(net.graph, toy_with("memory.on_chip_bytes = 1500"))
    assert (simulation.resident_bytes, simulation.peak_activation_bytes) == (2048, 128 + 128)
    assert sum(timed.dram_bytes for timed in simulation.kernels) == 2048 + 128 + 128


def test_an_assumed_chain_holds_its_input_and_its_output_together(net, toy):
    net.map("elementwise", "abs", net.map("elementwise", "neg", net.input(8, 8)))
    simulation = simulate(net.graph, toy)
    assert (simulation.peak_memory_bytes, simulation.fusion) == (256, "assumed")


def test_the_order_of_operands_does_not_change_an_assumed_fusion(new_net, toy_with):
    def cycles(step):
        net = new_net()
        sides = [net.matmul(net.input(8, 512), 8), net.map("elementwise", "neg", net.input(8, 8))]
        net.map("elementwise", "add", *sides[::step])
        return simulate(net.graph, toy_with("dma.overlap = true")).cycles

    assert cycles(1) == cycles(-1)


@pytest.mark.parametrize("rows", [16, 4096])
def test_an_update_of_state_costs_what_it_writes_and_takes_no_second_buffer(net, toy_with, rows):
    cache = net.input(rows, 64, role="state")
    net.graph.state = [cache]
    net.add("scatter", [cache, net.input(1, dtype="i32"), net.input(1, 64)], cache.tensor)
    simulation = simulate(net.graph, toy_with('[[kernel]]\nkind = "scatter"'))
    assert simulation.kernels[0].dram_bytes == 4 + 128 + 128
    assert (simulation.resident_bytes, simulation.peak_activation_bytes) == (rows * 128, 4 + 128)


def test_a_composite_costs_only_the_parts_that_run_in_a_call(net, toy_with):
    hoisted = net.map("elementwise", "exp", net.input(8, 8, role="weight"), load_time=True)
    net.map("elementwise", "neg", hoisted)
    net.compose("rope", 2)
    assert simulate(net.graph, toy_with('[[kernel]]\nkind = "rope"')).cycles == UNARY


def test_a_composite_that_is_split_runs_where_each_of_its_dispatches_does(net, toy):
    net.map("elementwise", "neg", net.map("sort", "cmp", net.input(8, 8)))
    net.map("elementwise", "abs", net.dispatch(2))
    net.dispatch()
    net.compose("rope", 2)
    simulation = simulate(net.graph, toy)
    sort, rope = simulation.kernels
    assert (rope.placed.on_npu, rope.npu_cycles, rope.transfer_cycles) == (True, UNARY, CROSSING)
    assert sort.cycles + rope.cycles == (100 + 64 + 64 + 256) + CROSSING + UNARY
    profile = Profile(simulation)
    assert profile.report().energy_mj == pytest.approx(profile.energy_mj)
